//! What a command may reach and what stands in for what, by name alone. It mirrors a private root's mounts.

use std::borrow::Cow;
use std::collections::{BTreeMap, BTreeSet, HashSet};
use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use super::tmp_links::TmpLinks;
use crate::disk::Identity;
use crate::process::plan::{
    DEVICES, HIDDEN_FILE, HIDDEN_FOLDER, PRIVATE, PROCESSORS, Plan, Restriction, Restrictions,
};
use crate::process::report::Tier;
use crate::process::spec::Limit;
use crate::wildcard::fold;
use crate::write_sets::WriteSet;

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Permission {
    None,
    Read,
    Write,
}

/// Every name here is absolute, and free of links and dots.
pub struct View {
    /// With a private root, whatever is there may be read.
    pub has_private_root: bool,
    readable: Vec<PathBuf>,
    writable: Vec<PathBuf>,
    /// By name in lower case, since the file system may ignore case. Names that differ only in case share a list.
    restricted: BTreeMap<Vec<u8>, Vec<Restricted>>,
    /// The last parts of the names that have a stand-in, in lower case.
    replaced_names: HashSet<Vec<u8>>,
    /// Hidden files that have other names.
    hidden_links: HashSet<Identity>,
    aliases: Vec<Alias>,
    pub repositories: BTreeSet<PathBuf>,
    pub tmp_links: Option<TmpLinks>,
    pub write_set: Option<Arc<WriteSet>>,
    pub max_file_bytes: u64,
    pub starts_in_stand_in: bool,
}

struct Restricted {
    name: PathBuf,
    /// `None` if it is only read-only.
    stand_in: Option<PathBuf>,
}

/// A folder such as `/tmp`, which leads to a private one.
struct Alias {
    name: &'static Path,
    real: PathBuf,
    /// Its real entries that lead to a grant, and so stay.
    kept: HashSet<OsString>,
}

impl View {
    /// For a command whose mounts already say all this, and can be lost when a file is saved.
    pub fn over_mounts(plan: &Plan, restrictions: &Restrictions) -> Self {
        let layout = &plan.layout;
        let private = [
            layout.home_in(Tier::Namespaces),
            layout.tmp_in(Tier::Namespaces),
            "/dev/shm".into(),
        ];
        let mut view = Self::new(plan, restrictions, private, PRIVATE.as_ref());
        view.has_private_root = true;
        view
    }

    /// For a command on the host's own file system. `stand_ins` is the folder that it sees as `/.sandbox`.
    pub fn alone(
        plan: &Plan,
        restrictions: &Restrictions,
        program: Option<&Path>,
        stand_ins: &Path,
        tmp_links: TmpLinks,
    ) -> Self {
        let layout = &plan.layout;
        let mut view = Self::new(
            plan,
            restrictions,
            [layout.home.clone(), layout.tmp.clone(), layout.shm()],
            stand_ins,
        );
        let others = [stand_ins, "/proc".as_ref(), PROCESSORS.as_ref()]
            .into_iter()
            .chain(program)
            .map(Path::to_owned);
        view.readable
            .extend(plan.system.folders.iter().cloned().chain(others));
        for (name, real) in [
            ("/tmp", &*layout.tmp),
            ("/var/tmp", &layout.tmp),
            ("/dev/shm", &layout.shm()),
            (PRIVATE, stand_ins),
        ] {
            view.add_alias(
                name.as_ref(),
                real,
                layout.aliases.iter().map(|(name, _)| name),
            );
        }
        view.tmp_links = Some(tmp_links);
        view
    }

    /// For a command that starts in `folder`.
    pub fn starting_in(self, folder: &Path) -> Self {
        Self {
            starts_in_stand_in: self.stand_in(folder).is_some(),
            ..self
        }
    }

    fn new(
        plan: &Plan,
        restrictions: &Restrictions,
        private: [PathBuf; 3],
        stand_ins: &Path,
    ) -> Self {
        let megabytes = plan.spec.limit(Limit::FileSizeMb);
        let mut view = Self {
            has_private_root: false,
            readable: plan.layout.readable.iter().cloned().collect(),
            writable: plan
                .layout
                .writable
                .iter()
                .cloned()
                .chain(private)
                .collect(),
            restricted: BTreeMap::new(),
            replaced_names: HashSet::new(),
            hidden_links: HashSet::new(),
            aliases: Vec::new(),
            repositories: restrictions.repositories.clone(),
            tmp_links: None,
            write_set: restrictions.write_set.clone(),
            max_file_bytes: megabytes.map_or(u64::MAX, |limit| limit.saturating_mul(1 << 20)),
            starts_in_stand_in: false,
        };
        for (name, restriction) in &restrictions.paths {
            view.add_restriction(name, restriction, stand_ins);
        }
        view
    }

    fn add_restriction(&mut self, name: &Path, restriction: &Restriction, stand_ins: &Path) {
        let stand_in = match restriction {
            Restriction::ReadOnly => None,
            Restriction::ReplacedBy(stand_in) => Some(stand_in.as_path()),
            Restriction::Hidden if name.is_dir() && !name.is_symlink() => {
                Some(HIDDEN_FOLDER.as_ref())
            }
            Restriction::Hidden => Some(HIDDEN_FILE.as_ref()),
        };
        if stand_in.is_some() {
            self.replaced_names
                .extend(name.file_name().map(|last| folded(last.as_ref())));
            let linked = name
                .symlink_metadata()
                .ok()
                .filter(|it| it.is_file() && it.nlink() > 1);
            self.hidden_links
                .extend(linked.map(|it| (it.dev(), it.ino())));
        }
        let stand_in =
            stand_in.map(|path| stand_ins.join(path.strip_prefix(PRIVATE).unwrap_or(path)));
        self.restricted
            .entry(folded(name))
            .or_default()
            .push(Restricted {
                name: name.to_owned(),
                stand_in,
            });
    }

    /// `links` are the names through which grants were given.
    fn add_alias<'a>(
        &mut self,
        name: &'static Path,
        real: &Path,
        links: impl Iterator<Item = &'a PathBuf>,
    ) {
        if self.permission(name) != Permission::None {
            return;
        }
        let entry = |path: &PathBuf| Some(path.strip_prefix(name).ok()?.iter().next()?.to_owned());
        let mut kept: HashSet<_> = self
            .readable
            .iter()
            .chain(&self.writable)
            .filter_map(entry)
            .collect();
        kept.extend(links.filter_map(entry));
        self.aliases.push(Alias {
            name,
            real: real.to_owned(),
            kept,
        });
    }

    /// Where `name` leads if it lies in an alias. The alias itself counts only if the path `ends` there.
    pub fn alias(&self, name: &Path, ends: bool) -> Option<PathBuf> {
        self.aliases.iter().find_map(|alias| {
            let rest = beneath(name, alias.name)?;
            match rest.iter().next() {
                None => ends.then(|| alias.real.clone()),
                Some(entry) => (!alias.kept.contains(entry)).then(|| alias.real.join(rest)),
            }
        })
    }

    /// Whether `name` is in an alias's private folder, and has the name of a real entry that the alias keeps. `mkdir
    /// -p` meets such names above a workspace in `/tmp`.
    pub fn is_kept(&self, name: &Path) -> bool {
        let keeps = |alias: &Alias| {
            beneath(name, &alias.real).is_some_and(|rest| alias.kept.contains(rest.as_os_str()))
        };
        self.aliases.iter().any(keeps)
    }

    /// What stands in for `name`, if anything does.
    pub fn stand_in(&self, name: &Path) -> Option<PathBuf> {
        self.restrictions_over(name).find_map(|entry| {
            let mut stand_in = entry.stand_in.clone()?;
            stand_in.extend(name.iter().skip(entry.name.iter().count()));
            Some(stand_in)
        })
    }

    /// The file that a command gets for `name`.
    pub fn real<'a>(&self, name: &'a Path) -> Cow<'a, Path> {
        self.stand_in(name).map_or(name.into(), Cow::Owned)
    }

    pub fn permission(&self, name: &Path) -> Permission {
        let holds = |folder: &PathBuf| beneath(name, folder).is_some();
        let writable = self.writable_root(name);
        // A grant inside a private folder has a mount of its own.
        let is_read_grant = |root: &Path| {
            self.readable
                .iter()
                .any(|it| holds(it) && beneath(it, root).is_some())
        };
        match writable {
            Some(root) if !is_read_grant(root) && self.restrictions_over(name).next().is_none() => {
                Permission::Write
            }
            Some(_) => Permission::Read,
            None if self.has_private_root || self.readable.iter().any(holds) => Permission::Read,
            None => Permission::None,
        }
    }

    /// The writable folder that `name` belongs to. No link or rename leads from one to another.
    pub fn writable_root(&self, name: &Path) -> Option<&Path> {
        let roots = self
            .writable
            .iter()
            .filter(|root| beneath(name, root).is_some());
        // A private `/tmp` may hold the workspace, which is still a mount of its own.
        let root = match self.has_private_root {
            true => roots.max_by_key(|root| root.as_os_str().len()),
            false => roots.min_by_key(|root| root.as_os_str().len()),
        };
        root.map(PathBuf::as_path)
    }

    /// Whether `name` is a restricted path or a grant, or holds one, and so cannot be renamed or removed.
    pub fn is_pinned(&self, name: &Path) -> bool {
        let mut key = folded(name);
        let is_restricted = self.restricted.contains_key(&key);
        key.push(b'/');
        let mut later = self.restricted.range(key.clone()..);
        let holds_restricted = later
            .next()
            .is_some_and(|(entry, _)| entry.starts_with(&key));
        let mut roots = self.readable.iter().chain(&self.writable);
        is_restricted || holds_restricted || roots.any(|root| beneath(root, name).is_some())
    }

    pub fn is_device(&self, name: &Path) -> bool {
        DEVICES.iter().any(|device| name.as_os_str() == *device)
    }

    pub fn has_hidden_links(&self) -> bool {
        !self.hidden_links.is_empty()
    }

    pub fn is_hidden_link(&self, identity: Identity) -> bool {
        self.hidden_links.contains(&identity)
    }

    /// Whether `path`, as it was typed, has a part that could make it lead to an alias or a stand-in.
    pub fn could_be_replaced(&self, path: &Path) -> bool {
        let is_alias = |name: &OsStr| {
            self.aliases
                .iter()
                .any(|alias| alias.name.file_name() == Some(name))
        };
        let is_replaced = |name: &OsStr| self.replaced_names.contains(&folded(name.as_ref()));
        let is_plain = path.is_absolute() && path.iter().all(|name| name != "..");
        let could_be_alias = if is_plain {
            self.alias(path, true).is_some()
        } else {
            path.iter().any(is_alias)
        };
        could_be_alias || (!self.replaced_names.is_empty() && path.iter().any(is_replaced))
    }

    /// The restrictions on `name` and on the folders above it.
    fn restrictions_over<'a>(&'a self, name: &'a Path) -> impl Iterator<Item = &'a Restricted> {
        let key = folded(name);
        (1..=key.len()).rev().filter_map(move |end| {
            let is_step = key.get(end).is_none_or(|byte| *byte == b'/');
            let alike = is_step.then(|| self.restricted.get(&key[..end]))??;
            let exact = alike.iter().find(|it| beneath(name, &it.name).is_some());
            exact.or(alike.first())
        })
    }
}

/// The rest of `name`, if it is `folder` or lies in it. Unlike [`Path::strip_prefix`], this parses neither.
pub fn beneath<'a>(name: &'a Path, folder: &Path) -> Option<&'a Path> {
    let rest = match name
        .as_os_str()
        .as_bytes()
        .strip_prefix(folder.as_os_str().as_bytes())?
    {
        [b'/', rest @ ..] => rest,
        rest if rest.is_empty() || folder.as_os_str() == "/" => rest,
        _ => return None,
    };
    Some(OsStr::from_bytes(rest).as_ref())
}

fn folded(path: &Path) -> Vec<u8> {
    fold(path.as_os_str().as_bytes()).to_ascii_lowercase()
}
