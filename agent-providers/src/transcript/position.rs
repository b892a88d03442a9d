//! How far a file has been read, and whether it is still the same file.

use std::fs::File;
use std::io::{self, Read, Seek, SeekFrom};

use serde::de::Error as _;
use serde::{Deserialize, Deserializer, Serialize};
use sha2::{Digest, Sha256};

const VERSION: u32 = 1;
/// Saved fingerprints depend on this.
const WINDOW: usize = 1024;

/// Where a [`Tailer`](super::Tailer) is, to store and [resume](super::Tailer::resume) from. It holds none
/// of the session's content.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Position {
    #[serde(deserialize_with = "known_version")]
    version: u32,
    pub(super) offset: u64,
    pub(super) fingerprint: String,
    pub(super) wrapper_session_id: String,
    pub(super) next_seq: u64,
}

impl Position {
    pub(super) fn start() -> Self {
        let fingerprint = Trail::default().fingerprint();
        Self {
            version: VERSION,
            offset: 0,
            fingerprint,
            wrapper_session_id: String::new(),
            next_seq: 0,
        }
    }

    /// The byte at which the next record begins.
    pub fn offset(&self) -> u64 {
        self.offset
    }
}

fn known_version<'de, D: Deserializer<'de>>(deserializer: D) -> Result<u32, D::Error> {
    match u32::deserialize(deserializer)? {
        VERSION => Ok(VERSION),
        other => Err(D::Error::custom(format_args!(
            "a position of version {other} needs a newer release"
        ))),
    }
}

/// The first and last bytes read. Comparing these notices a file that was truncated and has regrown, which
/// its length and inode would not show.
#[derive(Debug, Default, PartialEq, Eq)]
pub(super) struct Trail {
    pub offset: u64,
    head: Vec<u8>,
    tail: Vec<u8>,
}

impl Trail {
    /// The trail that reading `file` up to `offset` would leave. A shorter file gives one that equals no other.
    pub fn of(file: &File, offset: u64) -> io::Result<Self> {
        let window = offset.min(WINDOW as u64);
        Ok(Self {
            offset,
            head: read_at(file, 0, window)?,
            tail: read_at(file, offset - window, window)?,
        })
    }

    pub fn is_in(&self, file: &File) -> io::Result<bool> {
        Ok(Self::of(file, self.offset)? == *self)
    }

    pub fn extend(&mut self, bytes: &[u8]) {
        self.offset += bytes.len() as u64;
        self.head
            .extend(bytes.iter().take(WINDOW - self.head.len()));
        self.tail
            .extend(&bytes[bytes.len().saturating_sub(WINDOW)..]);
        self.tail.drain(..self.tail.len().saturating_sub(WINDOW));
    }

    pub fn fingerprint(&self) -> String {
        let digest = Sha256::new()
            .chain_update(&self.head)
            .chain_update(&self.tail)
            .finalize();
        hex::encode(digest)
    }
}

/// Up to `length` bytes from `offset`.
pub(super) fn read_at(mut file: &File, offset: u64, length: u64) -> io::Result<Vec<u8>> {
    let mut bytes = Vec::with_capacity(length as usize);
    file.seek(SeekFrom::Start(offset))?;
    file.take(length).read_to_end(&mut bytes)?;
    Ok(bytes)
}
