//! Checks a chained log.

use std::fs::File;
use std::io;
use std::path::Path;

use serde::Deserialize;

use super::chain::{ChainHead, Link};
use crate::stored::lines::read_lines;
use crate::stored::version::ChainVersion;
use crate::stored::with_path;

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

/// Checks a [chained](super::JsonLinesSink::open_chained) log from its first record, and returns its head.
///
/// The hashes have no key: whoever can write the file can drop its last records or compute a new chain. To
/// detect that too, pass as `anchor` an earlier head that was kept out of their reach. This call blocks.
pub fn verify_chain(
    path: impl AsRef<Path>,
    anchor: Option<&ChainHead>,
) -> Result<ChainHead, ChainError> {
    verify_rotated_chain(&ChainHead::default(), [path], anchor)
}

/// Like [`verify_chain`], for a chain that runs through several files, given oldest first.
///
/// `start` is the head before the first of them: the default if none has been deleted, and otherwise what
/// [`rotate`](super::JsonLinesSink::rotate) returned for the last one that was.
pub fn verify_rotated_chain(
    start: &ChainHead,
    paths: impl IntoIterator<Item: AsRef<Path>>,
    anchor: Option<&ChainHead>,
) -> Result<ChainHead, ChainError> {
    #[derive(Deserialize)]
    struct Versioned {
        #[serde(rename = "version")]
        _version: Option<ChainVersion>,
    }

    if anchor.is_some_and(|anchor| anchor.records <= start.records && anchor != start) {
        let cause =
            "the anchor lies before these files, so it cannot vouch for them; pass a later one";
        return Err(io::Error::new(io::ErrorKind::InvalidInput, cause).into());
    }
    let mut head = start.clone();
    let mut fault = None;
    let mut visit = |line: &[u8]| {
        if fault.is_none()
            && let Err(newer) = serde_json::from_slice::<Versioned>(line)
            && newer.is_data()
            && line.starts_with(b"{")
        {
            return Err(newer.to_string());
        }
        let expected = head.records.saturating_add(1);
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
    for path in paths {
        let read = File::open(&path).and_then(|file| read_lines(&file, &mut visit));
        read.map_err(with_path(path.as_ref()))?;
    }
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
