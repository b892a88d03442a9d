//! Telling one state of a file from another.

use std::fs::Metadata;
use std::os::unix::fs::MetadataExt;
use std::time::{Duration, SystemTime};

use sha2::{Digest, Sha256};

/// A hash of a file's content. A modification time would miss quick changes, and can change while the content does not.
pub(super) type Fingerprint = [u8; 32];

pub(super) fn fingerprint(content: &[u8]) -> Fingerprint {
    Sha256::digest(content).into()
}

/// When the file last changed in any way. Unlike its modification time, no program can set this.
pub(super) fn changed_at(metadata: &Metadata) -> SystemTime {
    let seconds = u32::try_from(metadata.ctime()).unwrap_or(0);
    SystemTime::UNIX_EPOCH + Duration::new(seconds.into(), metadata.ctime_nsec() as u32)
}
