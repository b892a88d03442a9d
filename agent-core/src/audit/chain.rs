//! The hash chain of an audit log: writing it and checking it.

use std::fs::File;
use std::io;
use std::path::Path;

use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;

use crate::stored::{LineFile, Version, naming, read_lines, sha256};

/// One line of a chained log.
#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
struct Link<'a> {
    version: Version,
    number: u64,
    #[serde(borrow)]
    record: &'a RawValue,
    hash: String,
}

/// The end of a chain, which vouches for every record up to it.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct ChainHead {
    /// How many records there are.
    pub records: u64,
    /// The last one's hash: SHA-256 over the hash before it, its number and its JSON, each followed by a NUL.
    pub hash: String,
}

impl ChainHead {
    fn after(&self, record: &RawValue) -> Self {
        let records = self.records.saturating_add(1);
        Self {
            records,
            hash: sha256([&self.hash, &records.to_string(), record.get()]),
        }
    }
}

#[derive(Debug)]
pub(super) struct Chain {
    file: LineFile,
    head: ChainHead,
}

impl Chain {
    pub(super) fn open(path: &Path) -> io::Result<Self> {
        let mut head = ChainHead::default();
        let file = LineFile::open(path, |line| {
            let link: Link = serde_json::from_slice(line).map_err(|error| {
                format!("not a chained audit record ({error}); start a new file")
            })?;
            head = ChainHead {
                records: link.number,
                hash: link.hash,
            };
            Ok(())
        })?;
        Ok(Self { file, head })
    }

    pub(super) fn head(&self) -> &ChainHead {
        &self.head
    }

    pub(super) fn append(&mut self, record: &RawValue) -> io::Result<()> {
        let head = self.head.after(record);
        let link = Link {
            version: Version,
            number: head.records,
            record,
            hash: head.hash.clone(),
        };
        self.file.append(serde_json::to_vec(&link)?)?;
        self.head = head;
        Ok(())
    }
}

/// The first fault in a chained log. Records count from 1.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum ChainError {
    /// The record differs from what was written.
    #[error("audit record {0} was altered")]
    Altered(u64),
    /// The record is nowhere in the log.
    #[error("audit record {0} is missing")]
    Missing(u64),
    /// The record is in the log, but not in its place.
    #[error("audit record {0} is out of order")]
    Reordered(u64),
    /// The log could not be read, or is of a newer format.
    #[error(transparent)]
    Io(#[from] io::Error),
}

/// Checks a log written by [`JsonLinesSink::open_chained`](super::JsonLinesSink::open_chained), and returns its head.
///
/// The hashes have no key: whoever can write the file can drop its last records or compute a new chain. To
/// detect that too, pass as `anchor` an earlier head that was kept out of their reach. This call blocks.
pub fn verify_chain(
    path: impl AsRef<Path>,
    anchor: Option<&ChainHead>,
) -> Result<ChainHead, ChainError> {
    #[derive(Deserialize)]
    struct Versioned {
        #[serde(rename = "version")]
        _version: Option<Version>,
    }

    let (mut head, mut fault) = (ChainHead::default(), None);
    let visit = |line: &[u8]| {
        if fault.is_none()
            && let Err(newer) = serde_json::from_slice::<Versioned>(line)
            && newer.is_data()
            && line.starts_with(b"{")
        {
            return Err(newer.to_string());
        }
        let expected = head.records + 1;
        match (serde_json::from_slice::<Link>(line), &fault) {
            (Ok(link), Some(ChainError::Missing(_))) if link.number == expected => {
                fault = Some(ChainError::Reordered(expected));
            }
            (_, Some(_)) => {}
            (Ok(link), None) => match check(&link, &head, anchor) {
                Ok(next) => head = next,
                Err(error) => fault = Some(error),
            },
            (Err(_), None) => fault = Some(ChainError::Altered(expected)),
        }
        Ok(())
    };
    File::open(&path)
        .and_then(|file| read_lines(&file, visit))
        .map_err(naming(path.as_ref()))?;
    match fault {
        Some(fault) => Err(fault),
        None if anchor.is_some_and(|anchor| anchor.records > head.records) => {
            Err(ChainError::Missing(head.records + 1))
        }
        None => Ok(head),
    }
}

fn check(
    link: &Link,
    head: &ChainHead,
    anchor: Option<&ChainHead>,
) -> Result<ChainHead, ChainError> {
    let next = head.after(link.record);
    let anchored = anchor.is_none_or(|anchor| anchor.records != next.records || *anchor == next);
    match (link.number.cmp(&next.records), link.hash == next.hash) {
        (std::cmp::Ordering::Equal, true) if anchored => Ok(next),
        (std::cmp::Ordering::Greater, false) => Err(ChainError::Missing(next.records)),
        (std::cmp::Ordering::Less, false) => Err(ChainError::Reordered(link.number)),
        _ => Err(ChainError::Altered(next.records)),
    }
}
