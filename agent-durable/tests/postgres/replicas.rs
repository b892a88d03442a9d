//! Processes that share nothing but the database, and all go for the same runs.

use std::collections::{BTreeMap, BTreeSet};
use std::io::Write;
use std::path::Path;
use std::process::Stdio;
use std::sync::Arc;
use std::{env, fs};

use agent_core::message::Message;
use agent_core::run::Journal;
use agent_core::store::{LogState, Query};
use agent_core::{Agent, Status, Store};
use agent_durable::postgres::{AuditQuery, PostgresStore};
use futures_util::StreamExt;
use tokio::process::{Child, Command};

use crate::server::Postgres;
use crate::support::{Counter, connect, drive, log, records, toolbox, until};

const RUNS: usize = 100;
const CALLS: usize = 5;
const REPLICAS: usize = 3;
const RUNS_AT_ONCE: usize = 4;
const KILLS: usize = 12;

const TEST: &str =
    "replicas::no_call_runs_twice_though_replicas_are_killed_and_the_server_restarts";
/// The test runs itself as each replica, with these set.
const URL: &str = "AGENT_TEST_REPLICA_URL";
const NOTES: &str = "AGENT_TEST_REPLICA_NOTES";

fn spawn(server: &Postgres, notes: &Path) -> Child {
    Command::new(env::current_exe().unwrap())
        .args([TEST, "--exact", "--ignored", "--nocapture"])
        .env(URL, server.url())
        .env(NOTES, notes)
        .stdout(Stdio::null())
        .kill_on_drop(true)
        .spawn()
        .unwrap()
}

async fn serve(url: &str, notes: &str) {
    // The server may be restarting.
    let store = loop {
        match PostgresStore::connect(url).await {
            Ok(store) => break store,
            Err(_) => tokio::time::sleep(std::time::Duration::from_millis(20)).await,
        }
    };
    let notes = fs::File::options().append(true).open(notes).unwrap();
    let toolbox = toolbox(move |text| (&notes).write_all(format!("{text}\n").as_bytes()).unwrap())
        .with_audit(store.audit_sink())
        .with_required_audit();
    let agent = Agent::new(Counter(CALLS)).with_toolbox(toolbox);
    let running = Query::default().with_state(LogState::Running);
    loop {
        let mut logs = store.list(&running).await.unwrap();
        if logs.is_empty() {
            return;
        }
        fastrand::shuffle(&mut logs);
        futures_util::stream::iter(&logs)
            .for_each_concurrent(RUNS_AT_ONCE, async |log| {
                // A run that another replica took comes up again if it needs to.
                let _ = drive(&agent, &store, log.id.name()).await;
            })
            .await;
    }
}

#[tokio::test]
#[ignore = "needs Postgres"]
async fn no_call_runs_twice_though_replicas_are_killed_and_the_server_restarts() {
    if let (Ok(url), Ok(notes)) = (env::var(URL), env::var(NOTES)) {
        return serve(&url, &notes).await;
    }
    let server = Postgres::start();
    let store = connect(&server).await;
    let load = async |number: usize| {
        let loaded = Journal::load(Arc::new(store.clone()), log(&number.to_string()));
        loaded.await.unwrap()
    };
    for number in 0..RUNS {
        let mut run = Agent::new(Counter(CALLS)).new_run(number.to_string());
        load(number).await.0.save(&mut run).await.unwrap();
    }

    let notes = tempfile::NamedTempFile::new().unwrap();
    let noted = || fs::read_to_string(&notes).unwrap();
    let mut replicas = [(); REPLICAS].map(|()| spawn(&server, notes.path()));
    let mut random = fastrand::Rng::with_seed(1);
    let mut moment = 0;
    for kill in 0..KILLS {
        moment += random.usize(10..30);
        until(async || noted().lines().count() >= moment).await;
        let victim = &mut replicas[random.usize(..REPLICAS)];
        victim.kill().await.unwrap();
        *victim = spawn(&server, notes.path());
        if kill == KILLS / 2 {
            server.restart();
        }
    }
    for replica in &mut replicas {
        assert!(replica.wait().await.unwrap().success());
    }

    let noted = noted();
    let ran: BTreeSet<_> = noted.lines().collect();
    assert_eq!(ran.len(), noted.lines().count(), "a call ran twice");

    let mut results = BTreeMap::new();
    for number in 0..RUNS {
        let run = load(number).await.1.unwrap();
        assert!(run.has_ended());
        let outcome = run.into_outcome();
        assert_eq!(outcome.status, Status::Ok);
        let errors = outcome.history.iter().filter_map(|message| match message {
            Message::Tool(result) => Some(result.error().cloned()),
            _ => None,
        });
        results.extend((0..).map(|call| format!("{number}/{call}")).zip(errors));
    }
    for (call, error) in &results {
        match error.as_ref().map(|code| code.as_str()) {
            None => assert!(ran.contains(&**call), "{call}"),
            Some("unknown_outcome") => {}
            Some(_) => assert!(!ran.contains(&**call), "{call}: {error:?}"),
        }
    }
    let is_unknown = |error: &Option<_>| *error == Some("unknown_outcome".into());
    assert!(results.values().any(is_unknown), "no kill hit a call");

    let records = records(&store, AuditQuery::default().with_limit(usize::MAX)).await;
    let mut starts = BTreeSet::new();
    let mut successes = BTreeSet::new();
    for record in &records {
        let call = record.arguments["text"].as_str().unwrap();
        if record.is_start {
            assert!(starts.insert(call), "{call} has two starts");
        } else if record.error.is_none() {
            assert!(successes.insert(call), "{call} has two ends");
        }
    }
    assert!(ran.is_subset(&starts), "a call ran with no record");
    assert!(successes.is_subset(&ran), "a record has no call");
    for (call, _) in results.iter().filter(|(_, error)| error.is_none()) {
        assert!(successes.contains(&**call), "{call} has no end");
    }
}
