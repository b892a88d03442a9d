//! Decides the overmounts of one command: the mounts on top of its root that hide paths or make them read-only.

use std::collections::{BTreeMap, BTreeSet};
use std::ffi::CString;
use std::path::{Path, PathBuf};

use super::root::Root;
use crate::process::error::SandboxError;
use crate::process::plan::{Layout, PRIVATE, PrivateFile, Restriction, Restrictions, check_count};
use crate::process::tier::linux::c_string::c_string;

/// The fields are in the order in which they are applied.
#[derive(Default)]
pub struct Overmounts<'a> {
    /// `/.sandbox` is made anew to hold `files`. These are the mounts in it to carry over, such as `/home`.
    pub kept: Vec<CString>,
    pub files: Vec<(CString, &'a PrivateFile)>,
    /// Each writable folder, with the folders in it that may not be renamed, deepest first.
    pub pins: Vec<(CString, Vec<CString>)>,
    pub paths: Vec<(CString, Overmount)>,
    /// Whether a broker judges each open, so that a path which has vanished need not be hidden.
    pub has_broker: bool,
}

pub enum Overmount {
    /// What is already there, made read-only.
    ReadOnly,
    /// A notice in place of a file, or an empty folder in place of a folder.
    Hide,
    /// A file or folder of the sandbox's own in place of what is there.
    Replace(CString),
}

impl<'a> Overmounts<'a> {
    pub fn new(
        layout: &Layout,
        root: &Root,
        restrictions: &'a Restrictions,
        has_broker: bool,
    ) -> Result<Self, SandboxError> {
        let Restrictions { paths, files, .. } = restrictions;
        let kept = root
            .0
            .keys()
            .filter_map(|path| path.strip_prefix(PRIVATE).ok());
        let pins = pins(layout, paths.keys().chain(root.0.keys()), paths.len())?;
        let overmount = |restriction: &Restriction| match restriction {
            Restriction::ReadOnly => Overmount::ReadOnly,
            Restriction::Hidden => Overmount::Hide,
            Restriction::ReplacedBy(source) => Overmount::Replace(c_string(source)),
        };
        Ok(Self {
            kept: kept
                .map(|name| c_string(Path::new("/").join(name)))
                .collect(),
            files: files
                .iter()
                .map(|(path, file)| (c_string(path), file))
                .collect(),
            pins: by_writable_folder(layout, &pins),
            paths: paths
                .iter()
                .map(|(path, it)| (c_string(path), overmount(it)))
                .collect(),
            has_broker,
        })
    }

    pub fn is_empty(&self) -> bool {
        self.files.is_empty() && self.pins.is_empty() && self.paths.is_empty()
    }
}

/// The folders that a command could otherwise rename, carrying one of `paths` away from its rule.
fn pins<'a>(
    layout: &Layout,
    paths: impl Iterator<Item = &'a PathBuf>,
    restricted: usize,
) -> Result<BTreeSet<&'a Path>, SandboxError> {
    let is_movable =
        |folder: &&Path| layout.is_writable(folder) && !layout.writable.contains(*folder);
    let mut pins = BTreeSet::new();
    for path in paths {
        for folder in path.ancestors().skip(1).filter(is_movable) {
            if !pins.insert(folder) {
                break;
            }
        }
        check_count(layout, restricted + pins.len())?;
    }
    Ok(pins)
}

fn by_writable_folder(layout: &Layout, pins: &BTreeSet<&Path>) -> Vec<(CString, Vec<CString>)> {
    let mut groups = BTreeMap::<_, Vec<_>>::new();
    for pin in pins.iter().rev() {
        // Sorted, so this is the outermost.
        if let Some(folder) = layout
            .writable
            .iter()
            .find(|folder| pin.starts_with(folder))
        {
            groups
                .entry(c_string(folder))
                .or_default()
                .push(c_string(pin));
        }
    }
    groups.into_iter().collect()
}
