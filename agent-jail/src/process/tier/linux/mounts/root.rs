//! Decides what a private root holds.

use std::collections::BTreeMap;
use std::ffi::{CStr, CString};
use std::path::{Path, PathBuf};

use crate::process::plan::{DEVICES, Layout, PROCESSORS, Plan, System};
use crate::process::report::Tier;
use crate::process::tier::linux::c_string::c_string;

const DEVICE_LINKS: [(&str, &CStr); 5] = [
    ("/dev/fd", c"/proc/self/fd"),
    ("/dev/stdin", c"/proc/self/fd/0"),
    ("/dev/stdout", c"/proc/self/fd/1"),
    ("/dev/stderr", c"/proc/self/fd/2"),
    ("/dev/ptmx", c"pts/ptmx"),
];

/// Sorted by path, so each part follows those that it lies in.
pub type Parts = BTreeMap<PathBuf, MountKind>;

#[derive(Debug)]
pub struct Root(pub(super) Parts);

/// One step in building a root.
pub struct Mount {
    pub target: CString,
    pub kind: MountKind,
}

#[derive(Debug, Clone)]
pub enum MountKind {
    /// A file or folder of the host.
    Bind(CString, Access),
    /// A new file system, by its type and options.
    Fresh(
        &'static CStr,
        &'static [(&'static CStr, &'static CStr)],
        Access,
    ),
    Link(CString),
    /// A folder that cannot be renamed.
    Fixed,
}

#[derive(Debug, Clone, Copy)]
pub enum Access {
    Read,
    Write,
    /// Devices work, and nothing else can be changed.
    Device,
}

impl Root {
    /// All that a command may reach. `parts` come from [`kernel_parts`] or [`session_parts`].
    pub fn new(plan: &Plan, program: Option<&Path>, mut parts: Parts) -> Self {
        let Plan { layout, system, .. } = plan;
        let folders = system.folders.iter().chain(layout.granted());
        let mut shared: Vec<&Path> = folders.map(PathBuf::as_path).collect();
        shared.extend(program.filter(|program| !plan.is_readable(program)));

        parts.extend(private_parts(layout));
        for (name, real) in system.links.iter().chain(&layout.aliases) {
            if !is_under(name, &shared) && !parts.keys().any(|other| other.starts_with(name)) {
                parts.insert(name.clone(), MountKind::Link(c_string(real)));
            }
        }
        for path in &shared {
            let access = if layout.is_writable(path) {
                Access::Write
            } else {
                Access::Read
            };
            parts.insert(path.to_path_buf(), bind(path, access));
        }
        let links = parts
            .iter()
            .filter(|(_, kind)| matches!(kind, MountKind::Link(_)));
        let links: Vec<_> = links.map(|(path, _)| path.clone()).collect();
        parts.retain(|path, _| {
            !links
                .iter()
                .any(|link| path != link && path.starts_with(link))
        });

        // A command could otherwise rename the way to a workspace in `/tmp`, and so escape the mounts that hide its
        // secrets.
        let tmp = layout.tmp_in(Tier::Namespaces);
        let is_private = |folder: &&Path| is_under(folder, &[&tmp, Path::new("/dev/shm")]);
        for folder in shared
            .iter()
            .flat_map(|path| path.ancestors())
            .filter(is_private)
        {
            if !is_under(folder, &shared) {
                parts.entry(folder.to_owned()).or_insert(MountKind::Fixed);
            }
        }
        Self(parts)
    }

    /// Just enough to run a program of the system.
    pub fn bare(system: &System) -> Self {
        let null = Path::new("/dev/null");
        let mut parts = Parts::from([(null.to_owned(), bind(null, Access::Device))]);
        for folder in &system.folders {
            parts.insert(folder.clone(), bind(folder, Access::Read));
        }
        for (name, real) in &system.links {
            parts.insert(name.clone(), MountKind::Link(c_string(real)));
        }
        Self(parts)
    }

    pub fn mounts(&self) -> Vec<Mount> {
        in_order(self.0.clone())
    }
}

pub fn in_order(parts: Parts) -> Vec<Mount> {
    let mount = |(path, kind): (PathBuf, MountKind)| Mount {
        target: c_string(path),
        kind,
    };
    parts.into_iter().map(mount).collect()
}

/// The file systems that belong with a set of namespaces.
pub fn kernel_parts(fresh_proc: bool) -> Parts {
    // Read-only, because root needs no capability to write most of `/proc/sys`.
    let proc = if fresh_proc {
        MountKind::Fresh(c"proc", &[], Access::Read)
    } else {
        bind("/proc".as_ref(), Access::Read)
    };
    let shm = MountKind::Fresh(c"tmpfs", &[(c"size", c"1g")], Access::Write);
    let pts = MountKind::Fresh(c"devpts", &[(c"ptmxmode", c"0666")], Access::Device);
    Parts::from([
        ("/proc".into(), proc),
        ("/dev/shm".into(), shm),
        ("/dev/pts".into(), pts),
    ])
}

/// The [`kernel_parts`] that are already mounted beneath `stage`, and the other paths that common tools expect.
pub fn session_parts(layout: &Layout, stage: &Path) -> Parts {
    let staged = [
        ("proc", Access::Read),
        ("dev/shm", Access::Write),
        ("dev/pts", Access::Device),
    ];
    let mut parts = Parts::new();
    for (name, access) in staged {
        parts.insert(Path::new("/").join(name), bind(&stage.join(name), access));
    }
    let processors = Path::new(PROCESSORS);
    if processors.exists() {
        parts.insert(processors.to_owned(), bind(processors, Access::Read));
    }
    let var_tmp = Path::new("/var/tmp");
    let mut names = layout
        .granted()
        .chain(layout.aliases.iter().map(|(name, _)| name));
    if !names.any(|name| name.starts_with(var_tmp) || var_tmp.starts_with(name)) {
        parts.insert(
            var_tmp.to_owned(),
            MountKind::Link(c_string(layout.tmp_in(Tier::Namespaces))),
        );
    }
    parts
}

fn private_parts(layout: &Layout) -> Parts {
    let mut parts = Parts::from([
        (
            layout.home_in(Tier::Namespaces),
            bind(&layout.home, Access::Write),
        ),
        (
            layout.tmp_in(Tier::Namespaces),
            bind(&layout.tmp, Access::Write),
        ),
    ]);
    for device in DEVICES
        .map(Path::new)
        .into_iter()
        .filter(|device| device.exists())
    {
        parts.insert(device.to_owned(), bind(device, Access::Device));
    }
    parts.extend(DEVICE_LINKS.map(|(name, target)| (name.into(), MountKind::Link(target.into()))));
    parts
}

fn bind(source: &Path, access: Access) -> MountKind {
    MountKind::Bind(c_string(source), access)
}

fn is_under(path: &Path, roots: &[&Path]) -> bool {
    roots.iter().any(|root| path.starts_with(root))
}
