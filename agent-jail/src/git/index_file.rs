//! The format of git's index.

use sha1::Sha1;
use sha2::{Digest, Sha256};

/// The limit on the file's size, and also on the total length of its paths. It allows about two million entries.
pub const MAX_BYTES: usize = 256 << 20;
/// An entry gives the length of its path in this many bits, which are all set for a longer one.
const LENGTH_BITS: usize = 0xFFF;

/// One tracked path.
#[derive(Debug, PartialEq)]
#[cfg_attr(not(feature = "process"), allow(dead_code))]
pub struct Tracked {
    /// From the top of the worktree.
    pub path: Box<[u8]>,
    pub mode: u32,
    /// The size and the time that git last saw. They prove nothing, as anyone who can commit can set them.
    pub size: u32,
    pub modified: u32,
    hash: Box<[u8]>,
}

impl Tracked {
    /// Whether `content` is git's stored copy, with or without the CRLF that a checkout can add.
    pub fn equals(&self, content: &[u8]) -> bool {
        let without_cr = || {
            let lines = content.split_inclusive(|byte| *byte == b'\n');
            let pieces = lines.flat_map(|line| match line.strip_suffix(b"\r\n") {
                Some(text) => [text, b"\n"],
                None => [line, b""],
            });
            pieces.flatten().copied().collect::<Vec<_>>()
        };
        self.is_hash_of(content) || (content.contains(&b'\r') && self.is_hash_of(&without_cr()))
    }

    fn is_hash_of(&self, content: &[u8]) -> bool {
        fn blob<D: Digest>(content: &[u8]) -> Vec<u8> {
            let header = D::new_with_prefix(format!("blob {}\0", content.len()));
            header.chain_update(content).finalize().to_vec()
        }
        match self.hash.len() {
            20 => *self.hash == blob::<Sha1>(content),
            _ => *self.hash == blob::<Sha256>(content),
        }
    }
}

#[derive(Default)]
pub(super) struct IndexFile {
    pub entries: Vec<Tracked>,
    /// The file that holds the other entries of a split index.
    pub shared: Option<String>,
}

/// Reads versions 2 to 4 of the format that `gitformat-index(5)` describes.
///
/// Git goes by the lengths and offsets in the file. If they could lead it to other entries, this gives `None`.
pub(super) fn parse(bytes: &[u8], hash_bytes: usize) -> Option<IndexFile> {
    let mut input = Input(bytes.strip_prefix(b"DIRC")?);
    let version = input.number().filter(|it| (2..=4).contains(it))?;
    let mut file = IndexFile::default();
    let mut path = Vec::new();
    let mut path_bytes = 0;
    // The offset of each entry that borrows nothing from the one before.
    let mut starts = Vec::new();
    for _ in 0..input.number()? {
        let start = input.0.len();
        let mut stat = [0; 10];
        for field in &mut stat {
            *field = input.number()?;
        }
        let [_, _, modified, _, _, _, mode, _, _, size] = stat;
        let hash = input.take(hash_bytes)?.into();
        let flags = u16::from_be_bytes(input.take(2)?.try_into().ok()?);
        let has_more_flags = flags & 0x4000 != 0;
        if has_more_flags {
            input.take(2)?;
        }
        let kept = match version {
            4 => path.len().checked_sub(input.varint()?)?,
            _ => 0,
        };
        path.truncate(kept);
        path.extend(input.until_nul()?);
        if version < 4 {
            let length = start - input.0.len();
            input.take(length.next_multiple_of(8) - length)?;
        }
        path_bytes += path.len();
        if path_bytes > MAX_BYTES || usize::from(flags) & LENGTH_BITS != path.len().min(LENGTH_BITS)
        {
            return None;
        }
        starts.push((kept == 0).then_some(bytes.len() - start));
        file.entries.push(Tracked {
            path: path.as_slice().into(),
            mode,
            size,
            modified,
            hash,
        });
    }
    let end_of_entries = bytes.len() - input.0.len();
    if extensions_offset(bytes, hash_bytes).is_some_and(|it| it != end_of_entries) {
        return None;
    }
    while input.0.len() > hash_bytes {
        let name = input.take(4)?;
        let length = input.number()?;
        let extension = input.take(length as usize)?;
        if name == b"IEOT" {
            check_blocks(extension, &starts)?;
        } else if name == b"link" {
            let hash = extension.get(..hash_bytes)?;
            file.shared = Some(format!("sharedindex.{}", hex::encode(hash)));
        }
    }
    Some(file)
}

/// Where the extensions start, if the last of them says so.
fn extensions_offset(bytes: &[u8], hash_bytes: usize) -> Option<usize> {
    let start = bytes.len().checked_sub(12 + 2 * hash_bytes)?;
    let mut input = Input(bytes[start..].strip_prefix(b"EOIE")?);
    input.take(4)?;
    input.number().map(|offset| offset as usize)
}

/// Git's threads each read a block of entries, from the offset that `table` gives.
fn check_blocks(table: &[u8], mut starts: &[Option<usize>]) -> Option<()> {
    let mut input = Input(table.get(4..)?);
    while let Some(offset) = input.number() {
        let block = starts.split_off(..input.number()? as usize)?;
        if block.first().is_some_and(|it| *it != Some(offset as usize)) {
            return None;
        }
    }
    Some(())
}

/// What is left to parse.
struct Input<'a>(&'a [u8]);

impl<'a> Input<'a> {
    fn take(&mut self, count: usize) -> Option<&'a [u8]> {
        self.0.split_off(..count)
    }

    fn number(&mut self) -> Option<u32> {
        self.take(4)?.try_into().ok().map(u32::from_be_bytes)
    }

    fn until_nul(&mut self) -> Option<&'a [u8]> {
        let text = self.take(self.0.iter().position(|byte| *byte == 0)?)?;
        self.take(1).map(|_| text)
    }

    fn varint(&mut self) -> Option<usize> {
        let mut value = 0usize;
        loop {
            let byte = self.take(1)?[0];
            value += usize::from(byte & 0x7F);
            if byte & 0x80 == 0 {
                return Some(value);
            }
            value = value.checked_add(1)?.checked_mul(128)?;
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Version 4, in which the second path borrows the start of the first.
    fn sample() -> Vec<u8> {
        let entry = |path: &[u8]| [&[0; 61][..], &[9], path, b"\0"].concat();
        let entries = [entry(b"\0app/a.env"), entry(b"\x05b.env")].concat();
        [b"DIRC\0\0\0\x04\0\0\0\x02", &*entries, &[0; 20]].concat()
    }

    #[test]
    fn paths_are_spelled_out() {
        let entries = parse(&sample(), 20).unwrap().entries;
        let paths: Vec<_> = entries.iter().map(|it| &*it.path).collect();
        assert_eq!(paths, [b"app/a.env", b"app/b.env"]);
    }

    #[test]
    fn no_length_or_offset_leads_git_to_other_entries() {
        let entries = &sample()[..sample().len() - 20];
        let with = |name: &[u8], numbers: &[u32]| {
            let data: Vec<_> = numbers.iter().flat_map(|it| it.to_be_bytes()).collect();
            let length = (data.len() as u32).to_be_bytes();
            parse(&[entries, name, &length, &data, &[0; 20]].concat(), 20).is_some()
        };
        assert!(with(b"IEOT", &[1, 12, 2]));
        assert!(!with(b"IEOT", &[1, 13, 2]));
        assert!(!with(b"IEOT", &[1, 12, 1, 85, 1]));
        assert!(with(b"EOIE", &[entries.len() as u32, 0, 0, 0, 0, 0]));
        assert!(!with(b"EOIE", &[12, 0, 0, 0, 0, 0]));

        let mut shortened = sample();
        shortened[12 + 61] = 3;
        assert!(parse(&shortened, 20).is_none());
    }

    #[test]
    fn a_damaged_index_yields_no_more_than_its_bytes_can_hold() {
        let mut random = fastrand::Rng::with_seed(3);
        for _ in 0..20_000 {
            let mut bytes = sample();
            for _ in 0..random.usize(1..6) {
                let at = random.usize(4..bytes.len());
                bytes[at] = [0, 2, 0x40, 0xFF, random.u8(..)][random.usize(..5)];
            }
            bytes.truncate(random.usize(100..200));
            assert!(parse(&bytes, 20).is_none_or(|file| file.entries.len() <= 2));
        }
    }
}
