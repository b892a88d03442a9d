//! Decides what a command's private root holds.

use std::collections::{BTreeMap, BTreeSet};
use std::ffi::{CStr, CString};
use std::path::{Path, PathBuf};

use super::spawn::c_string;
use crate::process::plan::{
    DEVICES, Layout, PrivateFile, Restriction, Restrictions, System, check_count,
};
use crate::process::{SandboxError, Tier};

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
    Fresh(
        &'static CStr,
        &'static [(&'static CStr, &'static CStr)],
        Access,
    ),
    Link(CString),
    File(PrivateFile),
    /// What is already there, made read-only.
    Freeze,
    /// A notice in place of a file, or an empty folder in place of a folder.
    Hide,
    /// A file or folder of the new root in place of what is there.
    Replace(CString),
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
    restrictions: &Restrictions,
    fresh_proc: bool,
) -> Result<Vec<Mount>, SandboxError> {
    let mut shared: Vec<&Path> = system
        .folders
        .iter()
        .chain(layout.granted())
        .map(PathBuf::as_path)
        .collect();
    shared.extend(program.filter(|program| !is_under(program, &shared)));

    // Sorted by path, so each mount follows those that it lies in.
    let mut tree = private_parts(layout, fresh_proc);
    let covers = &restrictions.paths;
    let files = restrictions.files.iter();
    tree.extend(files.map(|(path, content)| (path.clone(), What::File(content.clone()))));
    for (name, real) in system.links.iter().chain(&layout.aliases) {
        if !is_under(name, &shared) && !tree.keys().any(|other| other.starts_with(name)) {
            tree.insert(name.clone(), What::Link(c_string(real)));
        }
    }
    for path in &shared {
        let access = if layout.is_writable(path) {
            Access::Write
        } else {
            Access::Read
        };
        tree.insert(path.to_path_buf(), What::Bind(c_string(path), access));
    }
    let links: Vec<_> = tree
        .iter()
        .filter(|(_, what)| matches!(what, What::Link(_)))
        .map(|(path, _)| path.clone())
        .collect();
    tree.retain(|path, _| {
        !links
            .iter()
            .any(|link| path != link && path.starts_with(link))
    });

    let pins = pins(layout, covers.keys().chain(tree.keys()), covers.len())?;

    // A folder cannot be renamed while anything in the namespace is mounted on it, even out of sight.
    // So pins go on first, deepest first, and a second copy of the writable folders goes over them.
    // Commands then meet no mount boundary, across which links and renames would fail.
    let mount = |(path, what): (&PathBuf, &What)| Mount {
        target: c_string(path),
        what: what.clone(),
    };
    let mut mounts: Vec<_> = tree.iter().map(mount).collect();
    if !pins.is_empty() {
        mounts.extend(pins.iter().rev().map(|pin| mount((pin, &What::Hide))));
        mounts.extend(
            tree.iter()
                .filter(|(path, _)| layout.is_writable(path))
                .map(mount),
        );
    }
    for (path, restriction) in covers {
        let what = match restriction {
            Restriction::ReadOnly => What::Freeze,
            Restriction::Hidden => What::Hide,
            Restriction::ReplacedBy(source) => What::Replace(c_string(source)),
        };
        mounts.push(mount((path, &what)));
    }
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
        (
            "/dev/shm".into(),
            What::Fresh(c"tmpfs", &[(c"size", c"1g")], Access::Write),
        ),
        (
            "/dev/pts".into(),
            What::Fresh(c"devpts", &[(c"ptmxmode", c"0666")], Access::Device),
        ),
        (
            layout.home_in(Tier::Namespaces),
            bind(&layout.home, Access::Write),
        ),
        (
            layout.tmp_in(Tier::Namespaces),
            bind(&layout.tmp, Access::Write),
        ),
    ]);
    let devices = DEVICES
        .map(Path::new)
        .into_iter()
        .filter(|device| device.exists());
    parts.extend(devices.map(|device| (device.to_owned(), bind(device, Access::Device))));
    parts.extend(DEVICE_LINKS.map(|(name, target)| (name.into(), What::Link(target.into()))));
    parts
}

/// The folders that a command could otherwise rename, carrying one of `paths` away from its rule.
fn pins<'a>(
    layout: &Layout,
    paths: impl Iterator<Item = &'a PathBuf>,
    covers: usize,
) -> Result<BTreeSet<PathBuf>, SandboxError> {
    let is_movable =
        |folder: &&Path| layout.is_writable(folder) && !layout.writable.contains(*folder);
    let mut pins = BTreeSet::new();
    for path in paths {
        for folder in path.ancestors().skip(1).filter(is_movable) {
            if !pins.insert(folder.to_owned()) {
                break;
            }
        }
        check_count(layout, covers + pins.len())?;
    }
    Ok(pins)
}

fn is_under(path: &Path, roots: &[&Path]) -> bool {
    roots.iter().any(|root| path.starts_with(root))
}
