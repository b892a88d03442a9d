//! Systems without a sandbox, where a command has the host's rights and no folder needs unlocking.

use std::path::Path;

use crate::process::error::SandboxError;
use crate::process::plan::Layout;

pub(super) struct Unlocker<'a> {
    pub layout: &'a Layout,
}

impl<'a> Unlocker<'a> {
    pub fn begin(layout: &'a Layout) -> Result<Self, SandboxError> {
        Ok(Self { layout })
    }

    pub fn unlock(&mut self, _: &Path) -> bool {
        false
    }

    pub fn make_writable(&mut self, _: &Path) {}
}
