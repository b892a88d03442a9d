//! Checkpoints of real files, changed by the agent and by the user in turn.
#![cfg(feature = "files")]

mod authors;
#[cfg(feature = "command")]
mod commands;
mod coverage;
mod killed;
mod kinds;
mod moves;
mod properties;
mod secrets;
mod storage;
mod watched_store;

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::fs;
use std::os::unix::fs::{MetadataExt, PermissionsExt, symlink};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use agent_core::checkpoint::{
    Action, CheckpointError, CheckpointId, Checkpoints, Reason, Restoration,
};
use agent_core::store::{LogId, Store};
use agent_jail::fs::Jail;
use agent_tools::rewind::FileCheckpoints;
use tempfile::TempDir;
use watched_store::WatchedStore;

/// A workspace, and one conversation's checkpoints of it.
struct Project {
    dir: TempDir,
    jail: Jail,
    store: Arc<WatchedStore>,
    checkpoints: Arc<dyn Checkpoints>,
}

impl Project {
    fn new(files: &[(&str, &str)]) -> Self {
        Self::with(files, |checkpoints| checkpoints)
    }

    fn with(
        files: &[(&str, &str)],
        set_up: impl FnOnce(FileCheckpoints) -> FileCheckpoints,
    ) -> Self {
        let dir = TempDir::new().unwrap();
        let jail = Jail::open(dir.path()).unwrap();
        let store = Arc::new(WatchedStore::in_memory());
        let checkpoints = set_up(FileCheckpoints::new(
            jail.clone(),
            store.clone(),
            &log("chat"),
        ));
        let project = Self {
            dir,
            jail,
            store,
            checkpoints: Arc::new(checkpoints),
        };
        for (name, content) in files {
            project.write(name, content);
        }
        project
    }

    /// As a new process would.
    fn restart(&mut self) {
        self.jail = Jail::open(self.dir.path()).unwrap();
        self.checkpoints = Arc::new(self.open("chat"));
    }

    fn open(&self, conversation: &str) -> FileCheckpoints {
        FileCheckpoints::new(self.jail.clone(), self.store.clone(), &log(conversation))
    }

    fn path(&self, name: impl AsRef<Path>) -> PathBuf {
        self.dir.path().join(name)
    }

    fn write(&self, name: impl AsRef<Path>, content: impl AsRef<[u8]>) {
        let path = self.path(name);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, content).unwrap();
    }

    fn read(&self, name: &str) -> String {
        fs::read_to_string(self.path(name)).unwrap()
    }

    fn remove(&self, name: impl AsRef<Path>) {
        let path = self.path(name);
        fs::remove_file(&path)
            .or_else(|_| fs::remove_dir_all(&path))
            .unwrap();
    }

    fn rename(&self, from: &str, to: &str) {
        fs::rename(self.path(from), self.path(to)).unwrap();
    }

    fn hard_link(&self, from: &str, to: &str) {
        fs::hard_link(self.path(from), self.path(to)).unwrap();
    }

    fn chmod(&self, name: impl AsRef<Path>, mode: u32) {
        fs::set_permissions(self.path(name), fs::Permissions::from_mode(mode)).unwrap();
    }

    /// Does `work` as a call of the agent's. Whatever is done outside one is the user's.
    async fn agent(&self, work: impl FnOnce()) {
        as_call(&*self.checkpoints, work).await;
    }

    async fn save(&self) -> CheckpointId {
        self.checkpoints.save().await.unwrap()
    }

    /// Also checks that the preview changes nothing and tells the same.
    async fn restore(&self, to: CheckpointId) -> Restoration {
        let before = self.picture();
        let mut preview = self.checkpoints.preview(to).await.unwrap();
        assert_eq!(self.picture(), before);
        let restored = self.checkpoints.restore(to).await.unwrap();
        assert_eq!(preview.undo, None);
        preview.undo = restored.undo;
        assert_eq!(preview, restored);
        restored
    }

    fn picture(&self) -> Picture {
        picture(self.dir.path())
    }

    /// Checks that the agent's `work` is taken back whole, and that this can itself be taken back.
    async fn assert_rewinds(&self, work: impl FnOnce()) -> Restoration {
        let before = self.picture();
        let start = self.save().await;
        self.agent(work).await;
        let after = self.picture();
        assert_ne!(before, after);

        let restored = self.restore(start).await;
        assert_eq!(self.picture(), before, "{restored}");
        self.restore(restored.undo.unwrap()).await;
        assert_eq!(self.picture(), after);
        self.restore(start).await;
        assert_eq!(self.picture(), before);
        restored
    }
}

fn log(name: &str) -> LogId {
    LogId::new("acme", name)
}

async fn as_call(checkpoints: &dyn Checkpoints, work: impl FnOnce()) {
    checkpoints.call_starts().await;
    work();
    checkpoints.call_ended().await;
}

/// The mode of each entry, with a file's content or a link's target.
type Picture = BTreeMap<PathBuf, (u32, OsString)>;

fn picture(root: &Path) -> Picture {
    use std::os::unix::ffi::OsStringExt;

    let mut picture = Picture::new();
    let mut pending = vec![root.to_owned()];
    while let Some(path) = pending.pop() {
        let metadata = path.symlink_metadata().unwrap();
        let mut content = OsString::new();
        if metadata.is_symlink() {
            content = path.read_link().unwrap().into();
        } else if metadata.is_file() {
            content = OsString::from_vec(fs::read(&path).unwrap());
        } else if metadata.is_dir() {
            pending.extend(path.read_dir().unwrap().map(|entry| entry.unwrap().path()));
        }
        picture.insert(
            path.strip_prefix(root).unwrap().into(),
            (metadata.mode(), content),
        );
    }
    picture
}

fn changes(restored: &Restoration) -> Vec<(&str, Action)> {
    let changes = restored.changes.iter();
    changes
        .map(|it| (it.path.to_str().unwrap(), it.action))
        .collect()
}

fn kept(restored: &Restoration) -> Vec<&str> {
    restored
        .kept
        .iter()
        .map(|it| it.to_str().unwrap())
        .collect()
}

fn left_out(restored: &Restoration) -> Vec<(&str, Reason)> {
    let left_out = restored.left_out.iter();
    left_out
        .map(|it| (it.path.to_str().unwrap(), it.reason.clone()))
        .collect()
}

/// The clock that stamps files lags, and checkpoints allow for that.
fn let_the_file_clock_pass() {
    std::thread::sleep(std::time::Duration::from_millis(150));
}

/// Makes modes bind this thread, and those that it starts, even if it is root's.
fn give_up_privileges() {
    #[cfg(target_os = "linux")]
    {
        use rustix::thread::{CapabilitySet, capabilities, set_capabilities};
        let mut sets = capabilities(None).unwrap();
        sets.effective = CapabilitySet::empty();
        set_capabilities(None, sets).unwrap();
    }
}
