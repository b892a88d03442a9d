//! Turns protections into restrictions under which git sees no change.
//!
//! An untracked file is ignored. A tracked one gets a stand-in with the size, mode and time that the index has
//! for it, so git takes it as unchanged. Wherever git still reads a stand-in, a filter gives it the stored copy
//! in its place, or fails if there is none.

use std::collections::{BTreeMap, BTreeSet};
use std::ffi::OsStr;
use std::io;
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use super::git_filter::{self, pattern};
use super::git_settings::UserRules;
use super::protected_paths::Protections;
use super::protection::Protection;
use crate::disk::{self, found};
use crate::fs::Jail;
use crate::git::config::{Config, MAX_CONFIG_BYTES};
use crate::git::index_file::Tracked;
use crate::git::repository::Repository;
use crate::process::plan::{Layout, NOTICE, PrivateFile, Restriction, Restrictions};
use crate::wildcard::matches;

const STAND_INS: &str = "/.sandbox/stand-ins";

/// A stand-in is padded with line ends up to here, and then with a hole.
const MAX_PADDING: usize = 64 << 10;
const MODE_LINK: u32 = 0o120000;
const MODE_SUBMODULE: u32 = 0o160000;

struct Builder<'a> {
    jail: &'a Jail,
    layout: &'a Layout,
    restrictions: Restrictions,
    ignored: BTreeSet<Vec<u8>>,
    filtered: BTreeSet<Vec<u8>>,
    /// Ignore files, each with the names of the hidden, untracked files that a `!` pattern in it might re-include.
    ignore_files: BTreeMap<PathBuf, BTreeSet<Vec<u8>>>,
    /// The folder of the last path, and the repositories around it. The next path is often in the same folder.
    last_folder: PathBuf,
    repositories: Vec<Repository>,
    stand_ins: usize,
    has_tracked: bool,
}

pub(super) fn arrange(
    protections: Protections,
    jail: &Jail,
    layout: &Layout,
    user: &UserRules,
) -> io::Result<Restrictions> {
    let mut builder = Builder {
        jail,
        layout,
        restrictions: Restrictions::default(),
        ignored: BTreeSet::new(),
        filtered: BTreeSet::new(),
        ignore_files: BTreeMap::new(),
        last_folder: PathBuf::new(),
        repositories: Vec::new(),
        stand_ins: 0,
        has_tracked: false,
    };
    for (path, protection) in protections {
        let restriction = match protection {
            Protection::ReadOnly => Restriction::ReadOnly,
            Protection::Link(target) => builder.stand_in(PrivateFile {
                is_link: true,
                ..target.into_os_string().into_vec().into()
            }),
            Protection::Hidden => builder.withhold(&path, None)?,
            Protection::Scrubbed(content) => builder.withhold(&path, Some(content))?,
        };
        builder.restrictions.paths.insert(path, restriction);
    }
    for (file, names) in std::mem::take(&mut builder.ignore_files) {
        builder.drop_negations(file, &names)?;
    }
    if !builder.filtered.is_empty() {
        builder.configure_git(user)?;
    }
    Ok(builder.restrictions)
}

impl Builder<'_> {
    fn withhold(&mut self, path: &Path, scrubbed: Option<Vec<u8>>) -> io::Result<Restriction> {
        let name = path.strip_prefix(&self.layout.workspace);
        if name.is_ok_and(|name| name.iter().all(|it| it != ".git")) {
            self.find_repositories(path)?;
            self.write_rules(path);
            if let Some(restriction) = self.imitate_index(path, scrubbed.as_deref())? {
                self.has_tracked = true;
                return Ok(restriction);
            }
            self.note_ignore_files(path);
        }
        Ok(scrubbed.map_or(Restriction::Hidden, |content| self.stand_in(content.into())))
    }

    fn find_repositories(&mut self, path: &Path) -> io::Result<()> {
        let folder = path.parent().unwrap_or(path);
        if self.last_folder != folder {
            self.repositories = Repository::around(path)?;
            self.last_folder = folder.to_owned();
        }
        Ok(())
    }

    /// Has git ignore `path` and filter it. The filter goes by name alone, so it also serves a repository that the
    /// command has yet to make.
    fn write_rules(&mut self, path: &Path) {
        let tops = self
            .repositories
            .iter()
            .map(|it| &it.worktree)
            .chain([&self.layout.workspace]);
        let names = tops.filter_map(|top| path.strip_prefix(top).ok());
        self.ignored
            .extend(names.map(|name| [b"/", &*pattern(name.as_os_str())].concat()));
        let name = pattern(path.file_name().unwrap_or_default());
        self.filtered
            .insert(match path.is_dir() && !path.is_symlink() {
                true => [b"**/", &*name, b"/**"].concat(),
                false => name,
            });
    }

    /// Makes stand-ins that match git's index. `None` if nothing at or beneath `path` is tracked.
    fn imitate_index(
        &mut self,
        path: &Path,
        scrubbed: Option<&[u8]>,
    ) -> io::Result<Option<Restriction>> {
        let Some(metadata) = found(path.symlink_metadata())? else {
            return Ok(None);
        };
        for repository in self.repositories.clone() {
            let index = self.jail.indexes().of(&repository)?;
            let name = path.strip_prefix(&repository.worktree).unwrap_or(path);
            if let Some(tracked) = index.get(name).filter(|_| !metadata.is_dir()) {
                // A link holds nothing itself, and what it leads to has rules of its own.
                return Ok(Some(match metadata.is_symlink() {
                    true => Restriction::ReadOnly,
                    false => self.stand_in(imitation(tracked, scrubbed)),
                }));
            }
            if metadata.is_dir() && !index.beneath(name).is_empty() {
                return self.imitate_folder(path, &repository, index.beneath(name));
            }
        }
        Ok(None)
    }

    fn imitate_folder(
        &mut self,
        path: &Path,
        repository: &Repository,
        entries: &[Tracked],
    ) -> io::Result<Option<Restriction>> {
        let folder = self.next_stand_in();
        let mut files = BTreeMap::new();
        for tracked in entries {
            let real = repository.worktree.join(OsStr::from_bytes(&tracked.path));
            let Some(name) = real.strip_prefix(path).ok().filter(|it| is_plain(it)) else {
                continue;
            };
            let mut name = folder.join(name);
            let mut file = imitation(tracked, None);
            if tracked.mode == MODE_SUBMODULE {
                name.push("hidden");
            } else if tracked.mode == MODE_LINK
                && let Some(target) = found(real.read_link())?
                && target.as_os_str().len() < 256
            {
                file.content = target.into_os_string().into_vec();
                file.is_link = true;
            }
            // Only a forged index has a path beneath a file.
            if !name.ancestors().any(|step| files.contains_key(step)) {
                files.insert(name, file);
            }
        }
        let restriction = (!files.is_empty()).then_some(Restriction::ReplacedBy(folder));
        self.restrictions.files.append(&mut files);
        Ok(restriction)
    }

    /// A pattern such as `!.env.example` overrides our rules, which matters only where git can write.
    fn note_ignore_files(&mut self, path: &Path) {
        let repository = self.repositories.first();
        let is_read_only = |folder: &PathBuf| {
            !self.layout.is_writable(folder) || self.restrictions.paths.contains_key(folder)
        };
        if repository.is_some_and(|it| is_read_only(&it.folder)) {
            return;
        }
        let folders = path
            .ancestors()
            .skip(1)
            .take_while(|it| it.starts_with(&self.layout.workspace));
        let files = folders.map(|folder| folder.join(".gitignore"));
        let files = files.chain(repository.map(|it| it.common.join("info/exclude")));
        let name = path.file_name().unwrap_or_default().as_bytes();
        for file in files.filter(|file| file.is_file()) {
            self.ignore_files
                .entry(file)
                .or_default()
                .insert(name.to_vec());
        }
    }

    /// Turns the `!` patterns that re-include `names` into comments, which keeps the file's size. The filter gives git
    /// the original.
    fn drop_negations(&mut self, file: PathBuf, names: &BTreeSet<Vec<u8>>) -> io::Result<()> {
        let Some(original) = self.read_if_shown(&file)? else {
            return Ok(());
        };
        let mut content = original.clone();
        for line in content.split_mut(|byte| *byte == b'\n') {
            if self.reincludes(line, names) {
                line[0] = b'#';
            }
        }
        let Some(metadata) = found(file.metadata())?.filter(|_| content != original) else {
            return Ok(());
        };
        let stand_in = self.next_stand_in();
        let copy = PrivateFile {
            executable: metadata.mode() & 0o100 != 0,
            modified: Some(metadata.mtime()),
            ..content.into()
        };
        let files = &mut self.restrictions.files;
        files.insert(stand_in.with_extension("original"), original.into());
        files.insert(stand_in.clone(), copy);
        self.restrictions
            .paths
            .insert(file, Restriction::ReplacedBy(stand_in));
        self.filtered.insert(b".gitignore".to_vec());
        self.has_tracked = true;
        Ok(())
    }

    /// A wide pattern such as `!*.json` stays, as ordinary files would be ignored without it.
    fn reincludes(&self, line: &[u8], names: &BTreeSet<Vec<u8>>) -> bool {
        let Some(negated) = line.trim_ascii_end().strip_prefix(b"!") else {
            return false;
        };
        let Some(last) = Path::new(OsStr::from_bytes(negated)).file_name() else {
            return false;
        };
        let deny = self.jail.deny_list();
        let is_narrow = !last.as_bytes().contains(&b'*')
            || deny.denies(last)
            || deny.credential_rule(last.as_ref()).is_some();
        is_narrow && names.iter().any(|name| matches(last.as_bytes(), name))
    }

    /// The content of a file that the command could read as it is.
    fn read_if_shown(&self, file: &Path) -> io::Result<Option<Vec<u8>>> {
        let paths = &self.restrictions.paths;
        let is_withheld = |step| {
            paths
                .get(step)
                .is_some_and(|it| *it != Restriction::ReadOnly)
        };
        if file.ancestors().any(is_withheld)
            || !self.layout.granted().any(|root| file.starts_with(root))
        {
            return Ok(None);
        }
        disk::read_exact(file, MAX_CONFIG_BYTES)
    }

    /// The variables put our settings over the repository's own, so its files of patterns are merged into ours.
    fn configure_git(&mut self, user: &UserRules) -> io::Result<()> {
        let repository = Repository::at(&self.layout.workspace)?;
        let config = repository
            .map(|it| it.config(&Config::default()))
            .transpose()?
            .unwrap_or_default();
        let inherited = |key, users: &[u8]| {
            let file = config
                .get(key)
                .map(|it| disk::destination(&self.layout.workspace.join(it.path())));
            let own = file
                .map(|file| self.read_if_shown(&file))
                .transpose()?
                .flatten();
            io::Result::Ok(own.unwrap_or_else(|| users.to_vec()))
        };
        let mut ignore = inherited("core.excludesfile", &user.ignore)?;
        for pattern in &self.ignored {
            ignore.extend([b"\n", &pattern[..]].concat());
        }
        let mut attributes = inherited("core.attributesfile", &user.attributes)?;
        for pattern in &self.filtered {
            attributes.extend([b"\n", &pattern[..], b" filter=hidden"].concat());
        }
        git_filter::install(&mut self.restrictions, ignore, attributes, self.has_tracked);
        Ok(())
    }

    fn stand_in(&mut self, file: PrivateFile) -> Restriction {
        let path = self.next_stand_in();
        self.restrictions.files.insert(path.clone(), file);
        Restriction::ReplacedBy(path)
    }

    fn next_stand_in(&mut self) -> PathBuf {
        self.stand_ins += 1;
        Path::new(STAND_INS).join(self.stand_ins.to_string())
    }
}

/// A stand-in with the size, mode and time that the index has. Scrubbed settings are never cut to fit: if they are
/// longer, git lists the file as changed, and the filter then shows no difference.
fn imitation(tracked: &Tracked, scrubbed: Option<&[u8]>) -> PrivateFile {
    let len = (tracked.size as usize).max(scrubbed.map_or(0, <[u8]>::len));
    let mut content = scrubbed.unwrap_or(NOTICE).to_vec();
    if scrubbed.is_some() || len > NOTICE.len() {
        content.resize(len.min(MAX_PADDING).max(content.len()), b'\n');
    }
    PrivateFile {
        len: len as u64,
        executable: tracked.mode & 0o100 != 0,
        modified: Some(tracked.modified.into()),
        ..content.into()
    }
}

/// Whether a path from the index can be made beneath a stand-in. Whoever can commit can forge the index.
fn is_plain(path: &Path) -> bool {
    let is_name = |name: &OsStr| name != ".." && name.len() < 256;
    (1..2048).contains(&path.as_os_str().len()) && path.iter().all(is_name)
}
