//! Patches in git's format, which also holds modes, empty files and bytes that are not text.

use std::io::Read;
use std::path::Path;
use std::time::Instant;

use agent_jail::diff;
use flate2::{Compression, read::ZlibEncoder};
use sha1::{Digest, Sha1};

const BASE85: &[u8; 85] =
    b"0123456789ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz!#$%&()*+-;<=>?@^_`{|}~";
/// A line of a binary patch begins with the letter for how many bytes it holds.
const LENGTHS: &[u8; 52] = b"ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz";

/// A file before or after.
#[derive(Clone, Copy, PartialEq)]
pub(super) struct Side<'a> {
    pub content: &'a [u8],
    pub is_executable: bool,
}

/// `None` stands for no file.
pub(super) fn of_file(path: &Path, old: Option<Side>, new: Option<Side>) -> String {
    if old == new {
        return String::new();
    }
    let [from, to] = ["a", "b"].map(|side| diff::label(side, path, true));
    let mode = |side: Side| if side.is_executable { 100755 } else { 100644 };
    let modes = match (old.map(mode), new.map(mode)) {
        (None, Some(new)) => format!("new file mode {new}\n"),
        (Some(old), None) => format!("deleted file mode {old}\n"),
        (Some(old), Some(new)) if old != new => format!("old mode {old}\nnew mode {new}\n"),
        _ => String::new(),
    };
    let [old, new] = [old, new].map(|side| side.map(|side| side.content));
    format!("diff --git {from} {to}\n{modes}{}", body(path, old, new))
}

fn body(path: &Path, old: Option<&[u8]>, new: Option<&[u8]>) -> String {
    if old.unwrap_or_default() == new.unwrap_or_default() {
        return String::new();
    }
    let texts = [old, new].map(|content| content.map(text_of));
    if !texts.contains(&Some(None)) {
        let [old, new] = texts.map(Option::flatten);
        return diff::of_file(path, old, new, Instant::now() + diff::TIME_LIMIT);
    }
    let [from, to] = [old, new].map(|content| content.map_or_else(|| "0".repeat(40), blob_id));
    let [forward, reverse] = [new, old].map(|content| literal(content.unwrap_or_default()));
    format!("index {from}..{to}\nGIT binary patch\n{forward}\n{reverse}\n")
}

fn text_of(content: &[u8]) -> Option<&str> {
    let text = str::from_utf8(content).ok();
    text.filter(|text| !text.contains('\0'))
}

fn blob_id(content: &[u8]) -> String {
    let header = Sha1::new_with_prefix(format!("blob {}\0", content.len()));
    hex::encode(header.chain_update(content).finalize())
}

/// The whole content, deflated and in base 85.
fn literal(content: &[u8]) -> String {
    let mut deflated = Vec::new();
    // Reading from memory cannot fail.
    _ = ZlibEncoder::new(content, Compression::fast()).read_to_end(&mut deflated);
    let mut text = format!("literal {}\n", content.len());
    for line in deflated.chunks(LENGTHS.len()) {
        text.push(LENGTHS[line.len() - 1].into());
        for group in line.chunks(4) {
            let mut padded = [0; 4];
            padded[..group.len()].copy_from_slice(group);
            let number = u32::from_be_bytes(padded);
            let digit = |place| BASE85[(number / 85_u32.pow(place) % 85) as usize];
            text.extend((0..5).rev().map(digit).map(char::from));
        }
        text.push('\n');
    }
    text
}
