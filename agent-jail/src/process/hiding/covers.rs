//! Decides, afresh for each command, which paths are frozen and which are hidden.

use std::collections::BTreeMap;
use std::io::ErrorKind;
use std::path::{Path, PathBuf};

use super::scan::Scanner;
use super::visit::Visit;
use crate::fs::Jail;
use crate::process::error::SandboxError;
use crate::process::plan::{Layout, Restriction, System};
use crate::process::program::follow;

/// The paths to freeze or hide, less those that lie beneath a hidden one.
pub(super) type Covers = BTreeMap<PathBuf, Restriction>;

pub(super) fn find(
    jail: &Jail,
    layout: &Layout,
    system: &System,
    scanner: &mut Scanner,
) -> Result<Covers, SandboxError> {
    let mut visit = Visit::begin(layout).map_err(SandboxError::os("set capabilities aside"))?;
    let found = scanner.scan(jail, &mut visit)?;
    let mut tracer = Tracer {
        visit,
        links: Vec::new(),
        locked: Vec::new(),
    };
    // With commits allowed, the workspace's own `.git` is among the writable folders.
    let git: Vec<_> = found
        .git
        .into_iter()
        .filter(|git| !layout.writable.contains(git))
        .collect();
    let repositories: Vec<_> = git.iter().filter_map(|path| tracer.trace(path)).collect();
    let read_only: Vec<_> = layout
        .read_only
        .iter()
        .filter_map(|path| tracer.trace(path))
        .collect();
    let masked: Vec<_> = layout
        .masked
        .iter()
        .filter_map(|path| tracer.trace(path))
        .collect();
    let Tracer { links, locked, .. } = tracer;

    let frozen = [
        git,
        repositories,
        links,
        beneath(read_only, layout.writable.iter()),
    ];
    let frozen = frozen
        .into_iter()
        .flatten()
        .filter(|path| layout.is_writable(path));
    let shared = || system.folders.iter().chain(layout.granted());
    let secrets = system
        .secrets
        .iter()
        .filter(|secret| secret.exists() && shared().all(|it| it != *secret));
    let masked = beneath([masked, locked].concat(), shared())
        .into_iter()
        .chain(secrets.cloned());
    let hidden = masked
        .filter(|path| shared().any(|root| path.starts_with(root)))
        .chain(found.denied);

    let mut covers: Covers = frozen.map(|path| (path, Restriction::ReadOnly)).collect();
    covers.extend(hidden.map(|path| (path, Restriction::Hidden)));
    let mut last_hidden: Option<PathBuf> = None;
    covers.retain(|path, what| {
        let is_reachable = !last_hidden
            .as_ref()
            .is_some_and(|hidden| path.starts_with(hidden));
        if is_reachable && matches!(what, Restriction::Hidden) {
            last_hidden = Some(path.clone());
        }
        is_reachable
    });
    Ok(covers)
}

struct Tracer<'a> {
    visit: Visit<'a>,
    /// Links that a command could otherwise replace, so that a protected path leads elsewhere.
    links: Vec<PathBuf>,
    /// Folders that could not be searched, and so may hold a protected path.
    locked: Vec<PathBuf>,
}

impl Tracer<'_> {
    /// Where a protected path leads, if it exists.
    fn trace(&mut self, path: &Path) -> Option<PathBuf> {
        let (layout, mut route) = (self.visit.layout, Vec::new());
        let real = loop {
            route.clear();
            let real = follow(PathBuf::new(), path, &mut route);
            match (&real, route.last()) {
                (Err(error), Some((folder, _))) if error.kind() == ErrorKind::PermissionDenied => {
                    if !self.visit.unlock(folder) {
                        self.locked.push(folder.clone());
                        break None;
                    }
                }
                _ => break real.ok(),
            }
        };
        let links = route
            .iter()
            .filter(|(step, metadata)| metadata.is_symlink() && layout.is_writable(step));
        let links: Vec<_> = links.map(|(step, _)| step.clone()).collect();
        // The agent may have planted the link, to have the whole workspace or the system covered.
        let is_misled = |real: &PathBuf| {
            layout.workspace.starts_with(real)
                || !layout.granted().any(|root| real.starts_with(root))
        };
        let real = real.filter(|real| links.is_empty() || !is_misled(real));
        self.links.extend(links);
        real
    }
}

/// Each of `paths`, along with those of `roots` that lie beneath one.
fn beneath<'a>(paths: Vec<PathBuf>, roots: impl Iterator<Item = &'a PathBuf>) -> Vec<PathBuf> {
    let inner = roots
        .filter(|root| paths.iter().any(|path| root.starts_with(path)))
        .cloned()
        .collect();
    [paths, inner].concat()
}
