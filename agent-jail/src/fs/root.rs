//! What a jail is made of.

use std::os::fd::OwnedFd;
use std::path::PathBuf;
use std::sync::Arc;

use super::authored::Authored;
use super::deny::DenyList;
use crate::git::index::Indexes;
use crate::write_sets::WriteSets;

#[derive(Debug, Clone)]
pub(super) struct Root {
    pub dir: Arc<OwnedFd>,
    pub canonical: PathBuf,
    /// The root as the host spelled it, which is how absolute paths tend to arrive.
    pub alias: PathBuf,
    pub deny: DenyList,
    pub openat2: bool,
    pub read_only: bool,
    /// These three are shared by every handle on the root, and by its sandboxes.
    pub authored: Arc<Authored>,
    pub write_sets: Arc<WriteSets>,
    pub indexes: Arc<Indexes>,
}
