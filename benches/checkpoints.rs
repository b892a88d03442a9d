//! Checkpoints in a `FileStore` beside a shadow git repository's `add -A` and `commit`. Git must be installed.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::Arc;

use agent_core::checkpoint::Checkpoints;
use agent_core::store::{FileStore, LogId};
use agent_jail::fs::Jail;
use agent_tools::rewind::FileCheckpoints;
use benches::{SCALES, Target, median, report, timed};
use fastrand::Rng;
use tokio::runtime::Runtime;

const ROUNDS: usize = 15;
const CHANGED: usize = 10;

fn main() {
    for scale in SCALES {
        measure(10_000 * scale);
    }
}

fn measure(files: usize) {
    let runtime = Runtime::new().unwrap();
    let dir = tempfile::tempdir().unwrap();
    let work = dir.path().join("work");
    let mut random = Rng::with_seed(1);
    let paths = Vec::from_iter((0..files).map(|number| path_of(&work, number)));
    for path in &paths {
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, source(&mut random)).unwrap();
    }
    let shadow = Shadow::new(dir.path().join("shadow.git"), &work);
    let open = || {
        let store = Arc::new(FileStore::open(dir.path().join("store")).unwrap());
        FileCheckpoints::new(Jail::open(&work).unwrap(), store, &LogId::new("", "chat"))
    };
    let size = format!("{files} files");
    let compare = |what, ours: std::time::Duration, git, target| {
        let readings = format!("{ours:.1?} against {git:.1?}");
        report(
            what,
            &size,
            ours.div_duration_f64(git),
            "×",
            target,
            &readings,
        );
    };

    // So that neither side's syncs wait for what was written before it.
    rustix::fs::sync();
    let checkpoints = open();
    let save = |checkpoints: &FileCheckpoints| runtime.block_on(checkpoints.save()).unwrap();
    let ours = timed(|| _ = save(&checkpoints));
    let git = timed(|| shadow.commit());
    compare("The first checkpoint, against git", ours, git, Target::None);
    rustix::fs::sync();

    let mut change = || {
        for _ in 0..CHANGED {
            fs::write(&paths[random.usize(..files)], source(&mut random)).unwrap();
        }
    };
    let (mut ours, mut git) = (Vec::new(), Vec::new());
    let mut last = save(&checkpoints);
    for _ in 0..ROUNDS {
        change();
        let before = last;
        ours.push(timed(|| last = save(&checkpoints)));
        git.push(timed(|| shadow.commit()));
        assert!(last > before);
    }
    let target = if files == 10_000 {
        Target::AtMost(0.5)
    } else {
        Target::None
    };
    compare(
        "A checkpoint with ten files changed, against git",
        median(ours),
        median(git),
        target,
    );

    drop(checkpoints);
    change();
    let reopened = open();
    let ours = timed(|| _ = save(&reopened));
    let git = timed(|| shadow.commit());
    compare(
        "The same, as the first after a restart",
        ours,
        git,
        Target::None,
    );
}

/// Twenty files to a folder, three levels down.
fn path_of(root: &Path, number: usize) -> PathBuf {
    root.join(format!(
        "crate{}/src/module{}/file{number}.rs",
        number / 500,
        number / 20
    ))
}

/// From 1 to 7 KB, and like no other.
fn source(random: &mut Rng) -> String {
    let lines = 0..random.usize(25..175);
    lines
        .map(|line| format!("    let value_{line} = compute({});\n", random.u32(..)))
        .collect()
}

/// A repository outside the workspace, with git's own defaults.
struct Shadow {
    folder: PathBuf,
    work: PathBuf,
}

impl Shadow {
    fn new(folder: PathBuf, work: &Path) -> Self {
        let shadow = Self {
            folder,
            work: work.into(),
        };
        shadow.git(&["init", "-q"]);
        shadow
    }

    fn commit(&self) {
        self.git(&["add", "-A"]);
        self.git(&["commit", "-q", "-m", "checkpoint"]);
    }

    fn git(&self, arguments: &[&str]) {
        let mut git = Command::new("git");
        git.current_dir(&self.work)
            .env("GIT_DIR", &self.folder)
            .env("GIT_WORK_TREE", &self.work)
            .env("GIT_CONFIG_GLOBAL", "/dev/null")
            .env("GIT_CONFIG_NOSYSTEM", "1")
            // Packing in the background would slow both sides down.
            .args(["-c", "gc.auto=0", "-c", "maintenance.auto=false"])
            .args([
                "-c",
                "user.name=bench",
                "-c",
                "user.email=bench@example.com",
            ]);
        assert!(git.args(arguments).status().expect("git").success());
    }
}
