//! Finds how the workspace differs from the latest checkpoint, reading only what the tracker points to.

use std::collections::{BTreeMap, BTreeSet, HashSet};
use std::fs::File;
use std::os::fd::AsFd;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};
use std::{io, mem};

use agent_core::checkpoint::CheckpointError;
use agent_jail::changes::{Author, State, Tracker};
use agent_jail::fs::{FileKind, Jail};

use super::coverage::Coverage;
use super::inspect::{Found, Inspector};
use super::node::{Gap, Identity, Node};
use super::settings::Settings;
use super::timeline::Timeline;
use super::upload::Upload;
use crate::lock::lock;

const WAY_FORWARD: &str = "name the large folders in a .gitignore, leave them out with `FileCheckpoints::without`, or raise the limit";

pub(super) struct Scanner {
    pub inspector: Inspector,
    tracker: Tracker,
    coverage: Arc<Mutex<Coverage>>,
    /// Paths to read at the next scan, whatever the tracker says.
    to_read: BTreeSet<PathBuf>,
    /// A further write may not show in the state of these, so the scan after this one reads them again.
    unsettled: BTreeSet<PathBuf>,
    /// The files that have other names. No event tells of a write through one of those.
    linked: BTreeSet<PathBuf>,
    /// Withheld folders that have been given an innocent name.
    renamed: BTreeSet<PathBuf>,
}

/// What each path that differs has become.
pub(super) type Differences = BTreeMap<PathBuf, Option<Node>>;

impl Scanner {
    pub fn new(jail: &Jail, settings: &Settings, timeline: &Timeline) -> Self {
        let mut coverage = Coverage::new(jail, &settings.excluded);
        for (path, node) in &timeline.files {
            coverage.apply(path, Some(node));
        }
        let coverage = Arc::new(Mutex::new(coverage));
        let shared = coverage.clone();
        let tracker = Tracker::new(jail, move |path, kind| lock(&shared).scope(path, kind));
        Self {
            inspector: Inspector {
                jail: jail.clone(),
                settings: settings.clone(),
                withheld: timeline.withheld.clone(),
            },
            tracker: tracker.without_waiting().with_limit(settings.max_entries),
            coverage,
            to_read: timeline.files.keys().cloned().collect(),
            unsettled: BTreeSet::new(),
            linked: BTreeSet::new(),
            renamed: BTreeSet::new(),
        }
    }

    pub fn state(&self, path: &Path) -> Option<State> {
        self.tracker.get(path)
    }

    /// Has the next scan examine every entry, and so find what no event tells of.
    pub fn recheck_all(&mut self) {
        self.tracker.recheck_all();
    }

    /// Has the next scan enter a folder that a restore brings back, though it may be ignored by now.
    pub fn expect_folder(&self, path: &Path) {
        lock(&self.coverage).include(path);
    }

    /// Also gives `upload` the new contents. Until its result is [accepted](Self::accept), a scan can be repeated.
    pub async fn scan(
        &mut self,
        timeline: &Timeline,
        upload: &mut Upload<'_>,
    ) -> Result<Differences, CheckpointError> {
        self.update()?;
        let mut differences = Differences::new();
        let mut shared_inodes = HashSet::new();
        let mut paths = Vec::from_iter(self.to_read.iter().cloned());
        // Files with several names come last and together, as any of those names may be a denied one.
        for is_last in [false, true] {
            for path in paths {
                let found = self.find(&path)?;
                if let Some(inode) = found.shared_inode() {
                    self.linked.insert(path.clone());
                    if !is_last {
                        shared_inodes.insert(inode);
                        continue;
                    }
                }
                let before = timeline.files.get(&path);
                let (node, content) = self.inspector.read(&path, found, before)?;
                self.inspector.learn(&path, node.as_ref());
                if node.as_ref() != before {
                    if let Some(id) = node.as_ref().and_then(Node::content) {
                        upload.add(id, content).await?;
                    }
                    differences.insert(path, node);
                }
            }
            paths = self.names_of(&mem::take(&mut shared_inodes));
        }
        Ok(differences)
    }

    /// Takes `differences` as recorded.
    pub fn accept(&mut self, differences: &Differences) {
        self.to_read = mem::take(&mut self.unsettled);
        let mut coverage = lock(&self.coverage);
        coverage.forget_rules();
        for (path, node) in differences {
            coverage.apply(path, node.as_ref());
        }
    }

    fn update(&mut self) -> io::Result<()> {
        let Settings {
            max_file_bytes,
            max_total_bytes,
            ..
        } = self.inspector.settings;
        let too_large = |cause: String| {
            let text =
                format!("the workspace is too large for a checkpoint, as {cause}; {WAY_FORWARD}");
            io::Error::new(io::ErrorKind::QuotaExceeded, text)
        };
        self.check_root()?;
        self.linked
            .iter()
            .for_each(|path| self.tracker.recheck(path));
        let moment = self.tracker.now();
        self.tracker
            .update(Author::Unknown)
            .map_err(|cause| match cause.kind() {
                io::ErrorKind::QuotaExceeded => too_large(cause.to_string()),
                _ => cause,
            })?;
        self.to_read
            .extend(moment.changes().into_iter().map(|change| change.path));
        // The tracker tells nothing of the root itself.
        self.to_read.insert(PathBuf::new());

        let sizes = self
            .to_read
            .iter()
            .filter_map(|path| Some(self.state(path)?.size()));
        let total = sizes
            .filter(|size| *size <= max_file_bytes)
            .fold(0, u64::saturating_add);
        match total > max_total_bytes {
            true => Err(too_large(format!(
                "there are over {max_total_bytes} bytes to read"
            ))),
            false => Ok(()),
        }
    }

    /// Denied files are known by their paths, which must lead into the jail.
    fn check_root(&self) -> io::Result<()> {
        let jail = &self.inspector.jail;
        let held = File::from(jail.as_fd().try_clone_to_owned()?).metadata()?;
        if jail
            .root()
            .metadata()
            .is_ok_and(|named| Identity::of(&named) == Identity::of(&held))
        {
            return Ok(());
        }
        let text = format!(
            "the workspace {:?} was moved or replaced; open a new jail",
            jail.root()
        );
        Err(io::Error::new(io::ErrorKind::NotFound, text))
    }

    fn find(&mut self, path: &Path) -> io::Result<Found> {
        self.linked.remove(path);
        self.renamed.remove(path);
        if path.parent().is_none() {
            return self.inspector.find(path);
        }
        let is_withheld = self.renamed.iter().any(|folder| path.starts_with(folder));
        let Some(state) = self.state(path).filter(|_| !is_withheld) else {
            return Ok(Found::Nothing);
        };
        if !state.is_settled() {
            self.unsettled.insert(path.to_owned());
        }
        let found = self.inspector.find(path)?;
        match &found {
            Found::Node(node) if node.is_folder() => match self.gap_of_folder(path, state) {
                Some(gap) => self.inspector.left_out(path, gap),
                None => Ok(found),
            },
            // It went after the tracker saw it, and may come back as it was.
            Found::Nothing => {
                self.unsettled.insert(path.to_owned());
                Ok(found)
            }
            _ => Ok(found),
        }
    }

    fn gap_of_folder(&mut self, path: &Path, state: State) -> Option<Gap> {
        let metadata = self.inspector.metadata(path);
        if metadata.is_ok_and(|it| self.inspector.is_withheld_elsewhere(path, &it)) {
            self.renamed.insert(path.to_owned());
            return Some(Gap::Secret);
        }
        if state.is_unsearchable() {
            return Some(Gap::Unreadable);
        }
        lock(&self.coverage)
            .is_ignored(path)
            .then_some(Gap::Ignored)
    }

    fn names_of(&self, inodes: &HashSet<u64>) -> Vec<PathBuf> {
        if inodes.is_empty() {
            return Vec::new();
        }
        let all = self.tracker.beneath(Path::new(""));
        let shares =
            |state: &State| state.kind() == FileKind::File && inodes.contains(&state.inode());
        all.filter(|(_, state)| shares(state))
            .map(|(path, _)| path)
            .collect()
    }
}
