//! Decides what a command's private root holds.

use std::collections::{BTreeMap, BTreeSet};
use std::ffi::{CStr, CString};
use std::path::{Path, PathBuf};

use super::scan::Found;
use super::spawn::c_string;
use super::system::{DEVICES, System};
use crate::process::layout::Layout;
use crate::process::{SandboxError, Tier};

/// Each cover is a mount, and the kernel allows 100,000 of those in a namespace.
const MAX_COVERS: usize = 20_000;
const DEVICE_LINKS: [(&str, &CStr); 5] = [
    ("/dev/fd", c"/proc/self/fd"),
    ("/dev/stdin", c"/proc/self/fd/0"),
    ("/dev/stdout", c"/proc/self/fd/1"),
    ("/dev/stderr", c"/proc/self/fd/2"),
    ("/dev/ptmx", c"pts/ptmx"),
];

/// One step in building the root. Steps run in order.
pub(super) struct Mount {
    pub target: CString,
    pub what: What,
}

#[derive(Clone)]
pub(super) enum What {
    /// A file or folder of the host.
    Bind(CString, Access),
    /// A new file system, by its type and options.
    Fresh(&'static CStr, &'static [(&'static CStr, &'static CStr)], Access),
    Link(CString),
    /// What is already there, made read-only.
    Freeze,
    /// A notice in place of a file, or an empty folder in place of a folder.
    Hide,
}

#[derive(Clone, Copy)]
pub(super) enum Access {
    Read,
    Write,
    /// Devices work, and nothing else can be changed.
    Device,
}

pub(super) fn plan(
    layout: &Layout,
    system: &System,
    program: Option<&Path>,
    found: Found,
    fresh_proc: bool,
) -> Result<Vec<Mount>, SandboxError> {
    let mut shared: Vec<&Path> =
        system.folders.iter().chain(&layout.readable).chain(&layout.writable).map(PathBuf::as_path).collect();
    shared.extend(program.filter(|program| !is_under(program, &shared)));

    // Sorted by path, so each mount follows those that it lies in.
    let mut tree = private_parts(layout, fresh_proc);
    for (name, real) in system.links.iter().chain(&layout.aliases) {
        if !is_under(name, &shared) && !tree.keys().any(|other| other.starts_with(name)) {
            tree.insert(name.clone(), What::Link(c_string(real)));
        }
    }
    for path in &shared {
        let access = if layout.is_writable(path) { Access::Write } else { Access::Read };
        tree.insert(path.to_path_buf(), What::Bind(c_string(path), access));
    }
    let links: Vec<_> =
        tree.iter().filter(|(_, what)| matches!(what, What::Link(_))).map(|(path, _)| path.clone()).collect();
    tree.retain(|path, _| !links.iter().any(|link| path != link && path.starts_with(link)));

    let covers = covers(layout, system, found, &shared);
    let pins = pins(layout, covers.keys().chain(tree.keys()));
    if covers.len() + pins.len() > MAX_COVERS {
        let advice =
            format!("it holds over {MAX_COVERS} paths to hide; remove some or shorten the deny list");
        return Err(SandboxError::path(&layout.workspace, advice));
    }

    // A folder cannot be renamed while anything in the namespace is mounted on it, even out of sight.
    // So pins go on first, deepest first, and a second copy of the writable folders goes over them.
    // Commands then meet no mount boundary, across which links and renames would fail.
    let mount = |(path, what): (&PathBuf, &What)| Mount { target: c_string(path), what: what.clone() };
    let mut mounts: Vec<_> = tree.iter().map(mount).collect();
    if !pins.is_empty() {
        mounts.extend(pins.iter().rev().map(|pin| mount((pin, &What::Hide))));
        mounts.extend(tree.iter().filter(|(path, _)| layout.is_writable(path)).map(mount));
    }
    mounts.extend(covers.iter().map(mount));
    Ok(mounts)
}

fn private_parts(layout: &Layout, fresh_proc: bool) -> BTreeMap<PathBuf, What> {
    let bind = |source: &Path, access| What::Bind(c_string(source), access);
    // Read-only, because root needs no capability to write most of `/proc/sys`.
    let proc = if fresh_proc {
        What::Fresh(c"proc", &[], Access::Read)
    } else {
        bind("/proc".as_ref(), Access::Read)
    };
    let mut parts = BTreeMap::from([
        ("/proc".into(), proc),
        ("/dev/shm".into(), What::Fresh(c"tmpfs", &[(c"size", c"1g")], Access::Write)),
        ("/dev/pts".into(), What::Fresh(c"devpts", &[(c"ptmxmode", c"0666")], Access::Device)),
        (layout.home(Tier::Namespaces), bind(&layout.scratch.home, Access::Write)),
        (layout.tmp(Tier::Namespaces), bind(&layout.scratch.tmp, Access::Write)),
    ]);
    let devices = DEVICES.map(Path::new).into_iter().filter(|device| device.exists());
    parts.extend(devices.map(|device| (device.to_owned(), bind(device, Access::Device))));
    parts.extend(DEVICE_LINKS.map(|(name, target)| (name.into(), What::Link(target.into()))));
    parts
}

/// The paths to freeze or hide, less those that lie beneath a hidden one.
fn covers(layout: &Layout, system: &System, found: Found, shared: &[&Path]) -> BTreeMap<PathBuf, What> {
    let existing = |path: &PathBuf| path.canonicalize().ok();
    // With commits allowed, the workspace's own `.git` is among the writable folders.
    let git = found.git.into_iter().filter(|git| !layout.writable.contains(git));
    let git = git.flat_map(|git| [existing(&git), Some(git)]).flatten();
    let frozen = beneath(layout.read_only.iter().filter_map(existing), &layout.writable);
    let frozen = git.chain(frozen).filter(|path| layout.is_writable(path));

    let secrets = system.secrets.iter().filter(|secret| !shared.contains(&secret.as_path()));
    let masked = beneath(layout.masked.iter().filter_map(existing), shared);
    let masked = masked.chain(secrets.filter(|secret| secret.exists()).cloned());
    let hidden = masked.filter(|path| is_under(path, shared)).chain(found.denied);

    let mut covers: BTreeMap<_, _> = frozen.map(|path| (path, What::Freeze)).collect();
    covers.extend(hidden.map(|path| (path, What::Hide)));
    let mut last_hidden: Option<PathBuf> = None;
    covers.retain(|path, what| {
        let is_reachable = !last_hidden.as_ref().is_some_and(|hidden| path.starts_with(hidden));
        if is_reachable && matches!(what, What::Hide) {
            last_hidden = Some(path.clone());
        }
        is_reachable
    });
    covers
}

/// Each of `paths`, along with those of `roots` that lie beneath it.
fn beneath(
    paths: impl Iterator<Item = PathBuf>,
    roots: impl IntoIterator<Item = impl AsRef<Path>> + Copy,
) -> impl Iterator<Item = PathBuf> {
    paths.flat_map(move |path| {
        let roots = roots.into_iter().map(|root| root.as_ref().to_owned());
        let mut all: Vec<_> = roots.filter(|root| root.starts_with(&path)).collect();
        all.push(path);
        all
    })
}

/// The folders that a command could otherwise rename, carrying one of `paths` away from its rule.
fn pins<'a>(layout: &Layout, paths: impl Iterator<Item = &'a PathBuf>) -> BTreeSet<PathBuf> {
    let is_movable = |folder: &&Path| layout.is_writable(folder) && !layout.writable.contains(*folder);
    paths.flat_map(|path| path.ancestors().skip(1).filter(is_movable)).map(Path::to_owned).collect()
}

fn is_under(path: &Path, roots: &[&Path]) -> bool {
    roots.iter().any(|root| path.starts_with(root))
}
