//! What a command may reach and what stands in for what, by name alone. It is what mounts would make.

use std::borrow::Cow;
use std::collections::{BTreeMap, BTreeSet, HashSet};
use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use super::lookouts::Lookouts;
use crate::disk::Identity;
use crate::footprints::Footprint;
use crate::process::plan::{
    DEVICES, HIDDEN_FILE, HIDDEN_FOLDER, PRIVATE, PROCESSORS, Plan, Restriction, Restrictions,
};
use crate::process::report::Tier;
use crate::process::spec::Limit;
use crate::wildcard::fold;

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Reach {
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
    /// By name in lower case, since the file system may ignore case. The name itself tells two such apart.
    covers: BTreeMap<Vec<u8>, Vec<Cover>>,
    /// The last parts of the names that have a stand-in, in lower case.
    replaced_names: HashSet<Vec<u8>>,
    /// Hidden files that have other names.
    hidden_links: HashSet<Identity>,
    aliases: Vec<Alias>,
    pub repositories: BTreeSet<PathBuf>,
    pub lookouts: Option<Lookouts>,
    pub footprint: Option<Arc<Footprint>>,
    pub max_file_bytes: u64,
    pub starts_entangled: bool,
}

struct Cover {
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

    /// For a command on the host's own file system. `own` is where the sandbox's own folder really lies.
    pub fn alone(
        plan: &Plan,
        restrictions: &Restrictions,
        program: Option<&Path>,
        own: &Path,
        lookouts: Lookouts,
    ) -> Self {
        let layout = &plan.layout;
        let mut view = Self::new(
            plan,
            restrictions,
            [layout.home.clone(), layout.tmp.clone(), layout.shm()],
            own,
        );
        let others = [own, "/proc".as_ref(), PROCESSORS.as_ref()]
            .into_iter()
            .chain(program)
            .map(Path::to_owned);
        view.readable
            .extend(plan.system.folders.iter().cloned().chain(others));
        for (name, real) in [
            ("/tmp", &*layout.tmp),
            ("/var/tmp", &layout.tmp),
            ("/dev/shm", &layout.shm()),
            (PRIVATE, own),
        ] {
            view.add_alias(
                name.as_ref(),
                real,
                layout.aliases.iter().map(|(name, _)| name),
            );
        }
        view.lookouts = Some(lookouts);
        view
    }

    /// For a command that starts in `folder`.
    pub fn starting_in(self, folder: &Path) -> Self {
        Self {
            starts_entangled: self.stand_in(folder).is_some(),
            ..self
        }
    }

    fn new(plan: &Plan, restrictions: &Restrictions, private: [PathBuf; 3], own: &Path) -> Self {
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
            covers: BTreeMap::new(),
            replaced_names: HashSet::new(),
            hidden_links: HashSet::new(),
            aliases: Vec::new(),
            repositories: restrictions.repositories.clone(),
            lookouts: None,
            footprint: restrictions.footprint.clone(),
            max_file_bytes: megabytes.map_or(u64::MAX, |limit| limit.saturating_mul(1 << 20)),
            starts_entangled: false,
        };
        for (name, restriction) in &restrictions.paths {
            view.add_cover(name, restriction, own);
        }
        view
    }

    fn add_cover(&mut self, name: &Path, restriction: &Restriction, own: &Path) {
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
        let stand_in = stand_in.map(|path| own.join(path.strip_prefix(PRIVATE).unwrap_or(path)));
        self.covers.entry(folded(name)).or_default().push(Cover {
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
        if self.reach(name) != Reach::None {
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

    /// Whether `name` is the private twin of an entry that an alias keeps, as `mkdir -p` meets above the workspace.
    pub fn is_kept(&self, name: &Path) -> bool {
        let keeps = |alias: &Alias| {
            beneath(name, &alias.real).is_some_and(|rest| alias.kept.contains(rest.as_os_str()))
        };
        self.aliases.iter().any(keeps)
    }

    /// What stands in for `name`, if anything does.
    pub fn stand_in(&self, name: &Path) -> Option<PathBuf> {
        self.covers_over(name).find_map(|cover| {
            let mut stand_in = cover.stand_in.clone()?;
            stand_in.extend(name.iter().skip(cover.name.iter().count()));
            Some(stand_in)
        })
    }

    /// The file that a command gets for `name`.
    pub fn real<'a>(&self, name: &'a Path) -> Cow<'a, Path> {
        self.stand_in(name).map_or(name.into(), Cow::Owned)
    }

    pub fn reach(&self, name: &Path) -> Reach {
        let holds = |folder: &PathBuf| beneath(name, folder).is_some();
        let writable = self.writable_root(name);
        // A grant inside a private folder has a mount of its own.
        let is_read_grant = |root: &Path| {
            self.readable
                .iter()
                .any(|it| holds(it) && beneath(it, root).is_some())
        };
        match writable {
            Some(root) if !is_read_grant(root) && self.covers_over(name).next().is_none() => {
                Reach::Write
            }
            Some(_) => Reach::Read,
            None if self.has_private_root || self.readable.iter().any(holds) => Reach::Read,
            None => Reach::None,
        }
    }

    /// The outermost writable folder that holds `name`. No link or rename leads from one to another.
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

    /// Whether `name` is a cover or a grant, or holds one, and so cannot be renamed or removed.
    pub fn is_pinned(&self, name: &Path) -> bool {
        let mut key = folded(name);
        let is_cover = self.covers.contains_key(&key);
        key.push(b'/');
        let mut later = self.covers.range(key.clone()..);
        let holds_cover = later
            .next()
            .is_some_and(|(cover, _)| cover.starts_with(&key));
        let mut roots = self.readable.iter().chain(&self.writable);
        is_cover || holds_cover || roots.any(|root| beneath(root, name).is_some())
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
        could_be_alias || !self.replaced_names.is_empty() && path.iter().any(is_replaced)
    }

    /// The covers on `name` and on the folders above it.
    fn covers_over<'a>(&'a self, name: &'a Path) -> impl Iterator<Item = &'a Cover> {
        let key = folded(name);
        (1..=key.len()).rev().filter_map(move |end| {
            let is_step = key.get(end).is_none_or(|byte| *byte == b'/');
            let alike = is_step.then(|| self.covers.get(&key[..end]))??;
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
