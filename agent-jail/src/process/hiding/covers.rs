//! Gathers, afresh for each command, the paths that are frozen, scrubbed or hidden.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use super::config_copies::ConfigCopies;
use super::controls::Controls;
use super::protection::Cover;
use super::secrets::Secrets;
use super::tracer::Tracer;
use super::visit::Visit;
use crate::disk;
use crate::fs::scrub::without_credentials;
use crate::git::config::MAX_CONFIG_BYTES;
use crate::process::error::SandboxError;
use crate::process::plan::{Layout, System, check_count};

/// By absolute path. None lies beneath a hidden one.
pub(super) type Covers = BTreeMap<PathBuf, Cover>;

pub(super) fn find(
    secrets: &Secrets,
    git: &Controls,
    copies: &mut ConfigCopies,
    system: &System,
    visit: &mut Visit<'_>,
) -> Result<Covers, SandboxError> {
    let layout = visit.layout;
    let mut tracer = Tracer {
        visit,
        links: Vec::new(),
        locked: Vec::new(),
    };
    let controls = tracer.trace_all(&git.frozen);
    let configs = tracer.trace_all(&git.configs);
    let read_only = tracer.trace_all(&layout.read_only);
    let masked = tracer.trace_all(&layout.masked);
    let Tracer { links, locked, .. } = tracer;
    let shared = || system.folders.iter().chain(layout.granted());
    let is_shared = |path: &PathBuf| shared().any(|root| path.starts_with(root));

    let frozen = [
        controls,
        links,
        beneath(read_only.clone(), layout.writable.iter()),
    ]
    .concat();
    let frozen = frozen.into_iter().filter(|path| layout.is_writable(path));
    let mut covers: Covers = frozen.map(|path| (path, Cover::ReadOnly)).collect();

    for (path, cover) in secrets.covers() {
        let path = layout.workspace.join(path);
        if *cover != Cover::ReadOnly || layout.is_writable(&path) {
            covers.insert(path, cover.clone());
        }
    }
    let masked = beneath([masked, locked].concat(), shared());
    let of_system = system
        .secrets
        .iter()
        .filter(|it| it.exists() && shared().all(|root| root != *it));
    let hidden = masked
        .into_iter()
        .chain(of_system.cloned())
        .filter(is_shared);
    covers.extend(hidden.map(|path| (path, Cover::Hidden)));

    for config in configs
        .into_iter()
        .filter(|it| is_shared(it) && it.is_file())
    {
        let is_withheld = |step| covers.get(step).is_some_and(|it| *it != Cover::ReadOnly);
        if config.ancestors().any(is_withheld) {
            continue;
        }
        let is_copied = git.copied.contains(&config)
            && layout.is_writable(&config)
            && !read_only.iter().any(|path| config.starts_with(path));
        let cover = cover_for_config(&config, is_copied.then_some(&mut *copies), layout)?;
        covers.extend(cover.map(|cover| (config, cover)));
    }

    drop_needless(&mut covers, |path| {
        layout.granted().any(|root| root == path)
    });
    check_count(layout, covers.len())?;
    Ok(covers)
}

fn cover_for_config(
    config: &Path,
    copies: Option<&mut ConfigCopies>,
    layout: &Layout,
) -> Result<Option<Cover>, SandboxError> {
    let text = disk::read_exact(config, MAX_CONFIG_BYTES);
    let Some(text) = text.map_err(SandboxError::os("read git's configuration"))? else {
        return Ok(Some(Cover::Hidden));
    };
    let scrubbed = without_credentials(&text);
    let content = scrubbed.clone().unwrap_or(text);
    match copies.and_then(|copies| copies.provide(config, content, layout)) {
        Some(copy) => Ok(Some(Cover::Link(copy))),
        None => Ok(scrubbed.map(Cover::Scrubbed)),
    }
}

/// Drops what a cover above it already does. A grant has a mount of its own, so it keeps its own freeze.
fn drop_needless(covers: &mut Covers, is_grant: impl Fn(&Path) -> bool) {
    let mut hidden: Option<PathBuf> = None;
    let mut frozen: Option<PathBuf> = None;
    covers.retain(|path, cover| {
        let is_beneath =
            |above: &Option<PathBuf>| above.as_ref().is_some_and(|it| path.starts_with(it));
        match cover {
            _ if is_beneath(&hidden) => return false,
            Cover::ReadOnly if is_beneath(&frozen) => return is_grant(path),
            Cover::ReadOnly => frozen = Some(path.clone()),
            Cover::Hidden => hidden = Some(path.clone()),
            Cover::Scrubbed(_) | Cover::Link(_) => {}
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
