//! What the broker costs ordinary work, beside the same work unconfined.

use std::fs;
use std::path::Path;
use std::time::Duration;

use agent_jail::fs::Jail;
use agent_jail::process::{Command, Sandbox, SandboxBuilder, SandboxSpec, Trust};
use benches::{Target, report, side_by_side, timed};
use tempfile::TempDir;
use tokio::task::JoinSet;
use tokio::time::timeout;

use crate::jobs::{finish, runtime};

const FILES_IN_A_FOLDER: usize = 20;
const COMMANDS_IN_A_SESSION: usize = 10;
/// A session that takes longer has stalled.
const PATIENCE: Duration = Duration::from_secs(300);

pub fn cargo_build(crates: usize) {
    let root = tempfile::tempdir().expect("a workspace");
    let manifest = "[workspace]\nmembers = [\"crate*\"]\nresolver = \"2\"\n";
    write(&root, "Cargo.toml", manifest);
    for number in 0..crates {
        let manifest = format!("[package]\nname = \"crate{number}\"\nedition = \"2021\"\n");
        write(&root, &format!("crate{number}/Cargo.toml"), &manifest);
        let mut main = String::from("fn main() { let mut total = 0;");
        for module in 0..10 {
            let source = "pub fn count(text: &str) -> usize {
                let mut seen = std::collections::BTreeMap::new();
                text.split(' ').for_each(|word| *seen.entry(word).or_insert(0) += 1);
                seen.len()
            }";
            write(&root, &format!("crate{number}/src/part{module}.rs"), source);
            main = format!("mod part{module}; {main} total += part{module}::count(\"a b\");");
        }
        main += "println!(\"{total}\"); }";
        write(&root, &format!("crate{number}/src/main.rs"), &main);
    }
    let (script, size) = (
        "rm -rf target; cargo build -q --offline",
        format!("{crates} crates"),
    );
    compare(
        "`cargo build`",
        &size,
        Target::AtMost(1.25),
        5,
        root.path(),
        script,
    );
}

pub fn grep(files: usize) {
    let (root, size) = (sources(files), format!("{files} files"));
    let script = format!(
        "test $(grep -r needle . | wc -l) = {}",
        files / FILES_IN_A_FOLDER
    );
    compare(
        "`grep -r`",
        &size,
        Target::AtMost(3.0),
        9,
        root.path(),
        &script,
    );
}

pub fn git_status(files: usize) {
    let (root, size) = (sources(files), format!("{files} files"));
    // Git reads a file again if it is no older than the index.
    let commit = "git init -q; sleep 1; git add -A; git -c gc.auto=0 commit -qm first; echo >new";
    job(&unconfined(root.path()), commit)();
    let script = "test \"$(git status --porcelain)\" = '?? new'";
    compare("`git status`", &size, Target::None, 9, root.path(), script);
}

pub fn npm_test(files: usize) {
    let root = tempfile::tempdir().expect("a workspace");
    write(
        &root,
        "package.json",
        r#"{"scripts": {"test": "node --test"}}"#,
    );
    for number in 0..files {
        let test = format!(
            "require('node:test')('it', () => require('node:assert').equal(require('../{number}'), {number}))"
        );
        write(
            &root,
            &format!("{number}.js"),
            &format!("module.exports = {number}"),
        );
        write(&root, &format!("test/{number}.js"), &test);
    }
    let (script, size) = (
        "npm test --no-update-notifier",
        format!("{files} test files"),
    );
    compare("`npm test`", &size, Target::None, 5, root.path(), script);
}

/// Each has a workspace and a job of its own, and all are open before any runs a command.
pub fn sessions_at_once(count: usize) {
    let roots: Vec<_> = (0..count).map(|_| sources(200)).collect();
    let crowd = |build: fn(&Path) -> Sandbox| {
        let (mut sessions, runtime, mut finished) = (JoinSet::new(), runtime(), 0);
        for root in &roots {
            let session = work_in_session(&build(root.path()));
            sessions.spawn_on(
                async move { timeout(PATIENCE, session).await },
                runtime.handle(),
            );
        }
        let time = timed(|| {
            while let Some(end) = runtime.block_on(sessions.join_next()) {
                finished += usize::from(matches!(end, Ok(Ok(()))));
            }
        });
        (finished, time)
    };
    let ((finished, ours), (_, theirs)) = (crowd(brokered), crowd(unconfined));
    report(
        "Sessions under the broker that finish",
        &format!("{count} at once"),
        finished as f64,
        "",
        Target::AtLeast(count as f64),
        &format!("{ours:.2?} against {theirs:.2?} unconfined"),
    );
}

fn work_in_session(sandbox: &Sandbox) -> impl Future<Output = ()> + use<> {
    let session = sandbox.session().expect("a session");
    let background = bash(sandbox, "sleep 600");
    let work = bash(
        sandbox,
        "cp -r crate0 copy; grep -rq needle copy; rm -r copy",
    );
    async move {
        let _job = session
            .spawn_in_background(background)
            .await
            .expect("a job");
        for _ in 0..COMMANDS_IN_A_SESSION {
            finish(session.spawn(work.clone()).await.expect("a start")).await;
        }
    }
}

fn compare(what: &str, size: &str, target: Target, rounds: usize, root: &Path, script: &str) {
    let (mut ours, mut theirs) = (job(&brokered(root), script), job(&unconfined(root), script));
    // The first run lists the workspace and fills the caches.
    ours();
    theirs();
    let (ours, theirs) = side_by_side(rounds, ours, theirs);
    let what = format!("{what} under the broker, time against unconfined");
    let readings = format!("{ours:.2?} against {theirs:.2?}");
    report(
        &what,
        size,
        ours.div_duration_f64(theirs),
        "×",
        target,
        &readings,
    );
}

/// Source files of 1 to 12 kB, of which one in each folder holds a needle.
fn sources(files: usize) -> TempDir {
    let root = tempfile::tempdir().expect("a workspace");
    let mut random = fastrand::Rng::with_seed(1);
    for number in 0..files {
        let (folder, file) = (number / FILES_IN_A_FOLDER, number % FILES_IN_A_FOLDER);
        let line = format!("    let value_{number} = compute(input, options.limit)?;\n");
        let mut text = line.repeat(random.usize(1_000..12_000) / line.len());
        text += if file == 0 { "needle\n" } else { "" };
        write(
            &root,
            &format!("crate{}/module{folder}/{file}.rs", folder / 10),
            &text,
        );
    }
    root
}

fn write(root: &TempDir, name: &str, text: &str) {
    let path = root.path().join(name);
    fs::create_dir_all(path.parent().expect("a folder")).expect("a folder");
    fs::write(path, text).expect("a file");
}

fn builder(root: &Path) -> SandboxBuilder {
    Sandbox::builder(&Jail::open(root).expect("a jail"))
        .spec(
            SandboxSpec::new()
                .with_relaxed_hiding(true)
                .with_git_commits(true),
        )
        .toolchains_from_env()
}

fn brokered(root: &Path) -> Sandbox {
    let builder = builder(root).broker_only().accept_container();
    builder.build().expect("the broker tier")
}

fn unconfined(root: &Path) -> Sandbox {
    let sandbox = builder(root).dangerously_build_unconfined();
    sandbox.expect("a runner")
}

fn bash(sandbox: &Sandbox, script: &str) -> Command {
    Command::new(&sandbox.program("bash", Trust::System).expect("bash")).args(["-ec", script])
}

fn job(sandbox: &Sandbox, script: &str) -> impl FnMut() + use<> {
    let (command, sandbox, runtime) = (bash(sandbox, script), sandbox.clone(), runtime());
    move || {
        runtime.block_on(async {
            finish(sandbox.spawn(command.clone()).await.expect("a start")).await
        })
    }
}
