//! Gathers, afresh for each command, the paths that are read-only, scrubbed or hidden.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use super::config_copies::ConfigCopies;
use super::controls::Controls;
use super::protection::Protection;
use super::secrets::Secrets;
use super::tracer::Tracer;
use super::unlocker::Unlocker;
use crate::disk;
use crate::fs::scrub::without_credentials;
use crate::git::config::MAX_CONFIG_BYTES;
use crate::process::error::SandboxError;
use crate::process::plan::{Layout, System, check_count};

/// By absolute path. None lies beneath a hidden one.
pub(super) type Protections = BTreeMap<PathBuf, Protection>;

pub(super) fn find(
    secrets: &Secrets,
    git: &Controls,
    copies: &mut ConfigCopies,
    system: &System,
    unlocker: &mut Unlocker<'_>,
) -> Result<Protections, SandboxError> {
    let layout = unlocker.layout;
    let mut tracer = Tracer {
        unlocker,
        links: Vec::new(),
        locked: Vec::new(),
    };
    let controls = tracer.trace_all(&git.read_only);
    let configs = tracer.trace_all(&git.configs);
    let read_only_by_spec = tracer.trace_all(&layout.read_only);
    let masked = tracer.trace_all(&layout.masked);
    let Tracer { links, locked, .. } = tracer;
    let shared = || system.folders.iter().chain(layout.granted());
    let is_shared = |path: &PathBuf| shared().any(|root| path.starts_with(root));

    // For the same path, a later step overrides an earlier one, except that the last skips what is already withheld.
    // First, what is only read-only.
    let read_only = [
        controls,
        links,
        beneath(read_only_by_spec.clone(), layout.writable.iter()),
    ]
    .concat();
    let read_only = read_only
        .into_iter()
        .filter(|path| layout.is_writable(path));
    let mut protections: Protections = read_only.map(|path| (path, Protection::ReadOnly)).collect();

    // The workspace's sensitive files.
    for (path, protection) in secrets.protections() {
        let path = layout.workspace.join(path);
        if *protection != Protection::ReadOnly || layout.is_writable(&path) {
            protections.insert(path, protection.clone());
        }
    }
    // What the spec masks, what could not be searched, and the system's own secrets.
    let masked = beneath([masked, locked].concat(), shared());
    let of_system = system
        .secrets
        .iter()
        .filter(|it| it.exists() && shared().all(|root| root != *it));
    let hidden = masked
        .into_iter()
        .chain(of_system.cloned())
        .filter(is_shared);
    protections.extend(hidden.map(|path| (path, Protection::Hidden)));

    // Git's configuration files, which commands get without their credentials.
    for config in configs
        .into_iter()
        .filter(|it| is_shared(it) && it.is_file())
    {
        let is_withheld = |step| {
            protections
                .get(step)
                .is_some_and(|it| *it != Protection::ReadOnly)
        };
        if config.ancestors().any(is_withheld) {
            continue;
        }
        let is_copied = git.copied.contains(&config)
            && layout.is_writable(&config)
            && !read_only_by_spec
                .iter()
                .any(|path| config.starts_with(path));
        let protection = protection_for_config(&config, is_copied.then_some(&mut *copies), layout)?;
        protections.extend(protection.map(|protection| (config, protection)));
    }

    drop_needless(&mut protections, |path| {
        layout.granted().any(|root| root == path)
    });
    check_count(layout, protections.len())?;
    Ok(protections)
}

fn protection_for_config(
    config: &Path,
    copies: Option<&mut ConfigCopies>,
    layout: &Layout,
) -> Result<Option<Protection>, SandboxError> {
    let text = disk::read_exact(config, MAX_CONFIG_BYTES);
    let Some(text) = text.map_err(SandboxError::os("read git's configuration"))? else {
        return Ok(Some(Protection::Hidden));
    };
    let scrubbed = without_credentials(&text);
    let content = scrubbed.clone().unwrap_or(text);
    match copies.and_then(|copies| copies.provide(config, content, layout)) {
        Some(copy) => Ok(Some(Protection::Link(copy))),
        None => Ok(scrubbed.map(Protection::Scrubbed)),
    }
}

/// Drops each path that a folder above it already protects. A grant has a mount of its own, so it must be made
/// read-only by itself.
fn drop_needless(protections: &mut Protections, is_grant: impl Fn(&Path) -> bool) {
    let mut hidden: Option<PathBuf> = None;
    let mut read_only: Option<PathBuf> = None;
    protections.retain(|path, protection| {
        let is_beneath =
            |above: &Option<PathBuf>| above.as_ref().is_some_and(|it| path.starts_with(it));
        match protection {
            _ if is_beneath(&hidden) => return false,
            Protection::ReadOnly if is_beneath(&read_only) => return is_grant(path),
            Protection::ReadOnly => read_only = Some(path.clone()),
            Protection::Hidden => hidden = Some(path.clone()),
            Protection::Scrubbed(_) | Protection::Link(_) => {}
        }
        true
    });
}

/// Each of `paths`, along with those of `roots` that lie beneath one.
fn beneath<'a>(paths: Vec<PathBuf>, roots: impl Iterator<Item = &'a PathBuf>) -> Vec<PathBuf> {
    let inner = roots
        .filter(|root| paths.iter().any(|path| root.starts_with(path)))
        .cloned()
        .collect();
    [paths, inner].concat()
}
