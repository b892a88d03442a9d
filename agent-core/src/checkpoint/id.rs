//! The name of a checkpoint.

use std::fmt;

use serde::{Deserialize, Serialize};

/// Names a checkpoint of one conversation. A later one is greater.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct CheckpointId(u64);

impl CheckpointId {
    /// An id, for an implementation to return.
    pub fn new(number: u64) -> Self {
        Self(number)
    }

    /// The number that it was made from.
    pub fn number(self) -> u64 {
        self.0
    }
}

impl fmt::Display for CheckpointId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "checkpoint {}", self.0)
    }
}
