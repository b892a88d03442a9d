//! The name of a blob.

use std::fmt;

use serde::{Deserialize, Serialize};

use crate::stored::sha256;

/// The SHA-256 of a blob's content, as 64 hex digits in lower case.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(try_from = "String")]
pub struct BlobId(String);

impl BlobId {
    /// The id that `content` has in every store.
    pub fn of(content: &[u8]) -> Self {
        Self(sha256(content))
    }

    /// The id as text.
    pub fn as_str(&self) -> &str {
        &self.0
    }
}

impl fmt::Display for BlobId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

impl TryFrom<String> for BlobId {
    type Error = InvalidBlobId;

    fn try_from(text: String) -> Result<Self, InvalidBlobId> {
        let is_hex = text
            .bytes()
            .all(|byte| matches!(byte, b'0'..=b'9' | b'a'..=b'f'));
        if is_hex && text.len() == 64 {
            Ok(Self(text))
        } else {
            Err(InvalidBlobId)
        }
    }
}

/// A text is not a [`BlobId`].
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[error("a blob's id is 64 hex digits in lower case")]
#[non_exhaustive]
pub struct InvalidBlobId;
