//! A host that is killed leaves nothing that the next cannot finish.

use std::io::{BufRead, BufReader};
use std::process::{Command, Stdio};

use agent_core::store::{FileStore, LogState};

use super::watched_store::Operation;
use super::*;

const HOST_FOLDER: &str = "REWIND_HOST_FOLDER";

fn open(folder: &Path) -> (FileCheckpoints, Arc<WatchedStore>) {
    let store = Arc::new(WatchedStore::new(
        FileStore::open(folder.join("store")).unwrap(),
    ));
    let jail = Jail::open(folder.join("work")).unwrap();
    (
        FileCheckpoints::new(jail, store.clone(), &log("chat")),
        store,
    )
}

async fn wait_to_be_killed<T>() -> T {
    println!("\nhalfway");
    std::future::pending().await
}

/// Runs the calling test again as a host, and sends it SIGKILL once it is halfway.
fn run_and_kill_host(folder: &Path) {
    let mut host = Command::new(std::env::current_exe().unwrap())
        .args([
            "--exact",
            std::thread::current().name().unwrap(),
            "--nocapture",
        ])
        .env(HOST_FOLDER, folder)
        .stdout(Stdio::piped())
        .spawn()
        .unwrap();
    let mut lines = BufReader::new(host.stdout.take().unwrap()).lines();
    let is_halfway = lines.any(|line| line.unwrap() == "halfway");
    host.kill().unwrap();
    host.wait().unwrap();
    assert!(is_halfway);
}

#[tokio::test]
async fn a_restore_that_is_killed_halfway_is_finished_and_can_be_taken_back() {
    if let Some(folder) = std::env::var_os(HOST_FOLDER) {
        give_up_privileges();
        let (checkpoints, store) = open(folder.as_ref());
        let start = checkpoints.save().await.unwrap().number() - 2;
        store.before(Operation::GetBlob, 1, wait_to_be_killed());
        panic!("{:?}", checkpoints.restore(CheckpointId::new(start)).await);
    }

    let project = Project::new(&[("work/fixed/a", "old a"), ("work/kind/c", "old c")]);
    let work = project.path("work");
    let (checkpoints, _) = open(project.dir.path());
    checkpoints.save().await.unwrap();
    // A second checkpoint makes a second blob, before which the host is killed.
    project.write("work/fixed/b", "old b");
    project.chmod("work/fixed", 0o555);
    let start = checkpoints.save().await.unwrap();
    let mut before = picture(&work);
    let task = || {
        project.write("work/fixed/a", "new a");
        project.write("work/fixed/b", "new b");
        project.remove("work/kind");
        project.write("work/kind", "now a file");
        project.write("work/made/d", "d");
    };
    as_call(&checkpoints, task).await;
    let mut after = picture(&work);

    run_and_kill_host(project.dir.path());
    let restored = ["a", "b"].map(|name| {
        project
            .read(&format!("work/fixed/{name}"))
            .starts_with("old")
    });
    assert_ne!(restored[0], restored[1]);
    project.write(
        "work/fixed/.staged-0123456789abcdef",
        "as a kill during a write leaves it",
    );
    project.write("work/users", "written meanwhile");
    for expected in [&mut before, &mut after] {
        expected.extend(picture(&work).remove_entry(Path::new("users")));
    }

    let (checkpoints, _) = open(project.dir.path());
    let finished = checkpoints.restore(start).await.unwrap();
    assert_eq!(picture(&work), before);
    assert_eq!(kept(&finished), ["users"]);
    checkpoints.restore(finished.undo.unwrap()).await.unwrap();
    assert_eq!(picture(&work), after);
    project.chmod("work/fixed", 0o755);
}

#[tokio::test]
async fn what_a_call_did_before_its_host_was_killed_is_taken_back() {
    if let Some(folder) = std::env::var_os(HOST_FOLDER) {
        let (checkpoints, _) = open(folder.as_ref());
        checkpoints.call_starts().await;
        fs::write(Path::new(&folder).join("work/a"), "half done").unwrap();
        return wait_to_be_killed().await;
    }

    let project = Project::new(&[("work/a", "old")]);
    let start = open(project.dir.path()).0.save().await.unwrap();
    project.write("work/users", "user");
    run_and_kill_host(project.dir.path());
    let restored = open(project.dir.path()).0.restore(start).await.unwrap();
    assert_eq!(project.read("work/a"), "old");
    assert!(restored.changes[0].is_uncertain);
    assert_eq!(kept(&restored), ["users"]);
}

#[tokio::test]
async fn what_the_user_does_once_the_next_host_has_started_stays() {
    let mut project = Project::new(&[("agents", "old"), ("users", "old")]);
    let start = project.save().await;
    project.checkpoints.call_starts().await;
    project.write("agents", "half done");
    project.restart();
    let_the_file_clock_pass();
    project.write("users", "CANARY");
    assert_eq!(kept(&project.restore(start).await), ["users"]);
    assert_eq!(
        [project.read("agents"), project.read("users")],
        ["old", "CANARY"]
    );
}

#[tokio::test]
async fn so_does_what_they_do_long_after_the_kill() {
    let mut project = Project::new(&[("users", "old")]);
    let start = project.save().await;
    project.checkpoints.call_starts().await;
    // Moves the conversation a day into the past.
    let hash = agent_core::store::BlobId::of(b"chat");
    let id = log(&format!("checkpoints:{:.32}", hash.as_str()));
    let entries = project.store.load(&id, 0).await.unwrap();
    project.store.delete(&id).await.unwrap();
    for (number, entry) in (0..).zip(entries) {
        let mut entry: serde_json::Value = serde_json::from_str(&entry).unwrap();
        let time = &mut entry["records"][0]["step"]["time"];
        *time = (time.as_u64().unwrap() - 86_400_000_000_000).into();
        let entry = entry.to_string();
        let appended = project.store.append(&id, number, LogState::Ended, &entry);
        appended.await.unwrap();
    }
    project.write("users", "CANARY");
    project.restart();
    assert_eq!(kept(&project.restore(start).await), ["users"]);
    assert_eq!(project.read("users"), "CANARY");
}

#[tokio::test]
async fn what_the_user_does_to_a_half_restored_file_stays() {
    let project = Project::new(&[("a", "old"), ("b", "old")]);
    let start = project.save().await;
    project
        .agent(|| {
            ["a", "b"]
                .iter()
                .for_each(|name| project.write(name, "new"))
        })
        .await;
    project.store.fail(Operation::GetBlob, 0);
    assert!(project.checkpoints.restore(start).await.is_err());
    project.write("a", "user");
    assert_eq!(kept(&project.restore(start).await), ["a"]);
    assert_eq!([project.read("a"), project.read("b")], ["user", "old"]);
}
