//! Finds where protected paths lead, and notes the links and locked folders on the way.

use std::collections::BTreeSet;
use std::io::ErrorKind;
use std::path::{Path, PathBuf};

use super::unlocker::Unlocker;
use crate::disk;
use crate::process::program::follow;

pub(super) struct Tracer<'a, 'b> {
    pub unlocker: &'a mut Unlocker<'b>,
    /// Links that a command could otherwise replace, so that a protected path leads elsewhere.
    pub links: Vec<PathBuf>,
    /// Folders that could not be searched, and so may hold a protected path.
    pub locked: Vec<PathBuf>,
}

impl Tracer<'_, '_> {
    pub fn trace_all(&mut self, paths: &BTreeSet<PathBuf>) -> Vec<PathBuf> {
        paths.iter().filter_map(|path| self.trace(path)).collect()
    }

    /// Where a protected path leads, if it exists.
    fn trace(&mut self, path: &Path) -> Option<PathBuf> {
        if let Some(exists) = disk::exists_without_links(path) {
            return exists.then(|| path.components().collect());
        }
        let layout = self.unlocker.layout;
        let mut route = Vec::new();
        let real = loop {
            route.clear();
            let real = follow(PathBuf::new(), path, &mut route);
            let is_denied = real
                .as_ref()
                .is_err_and(|error| error.kind() == ErrorKind::PermissionDenied);
            let Some((folder, _)) = route.last().filter(|_| is_denied) else {
                break real.ok();
            };
            if !self.unlocker.unlock(folder) {
                self.locked.push(folder.clone());
                break None;
            }
        };
        let links = route
            .iter()
            .filter(|(step, metadata)| metadata.is_symlink() && layout.is_writable(step));
        let links: Vec<_> = links.map(|(step, _)| step.clone()).collect();
        // The agent may have planted the link, to have the whole workspace or the system hidden or made read-only.
        let is_misled = |real: &PathBuf| {
            layout.workspace.starts_with(real)
                || !layout.granted().any(|root| real.starts_with(root))
        };
        let real = real.filter(|real| links.is_empty() || !is_misled(real));
        self.links.extend(links);
        real
    }
}
