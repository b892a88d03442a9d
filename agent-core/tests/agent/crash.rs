//! A host that is really killed, and a disk that really fills.

use std::io::{BufRead, BufReader, Write};
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::time::Duration;

use agent_core::message::{AssistantMessage, Message, ToolCall};
use agent_core::provider::{Reply, Request};
use agent_core::tool::FnTool;
use agent_core::{Agent, Limits, Outcome, Status, Toolbox};
use serde_json::json;

use crate::journal::start_or_resume;
use crate::support::{Model, paired_results};

const CALLS: usize = 120;

#[derive(serde::Deserialize, schemars::JsonSchema)]
struct Payment {
    number: usize,
}

/// An agent that makes numbered payments, two a turn, and logs the start and end of each to `ledger`.
fn payer(ledger: PathBuf) -> Agent {
    let model = Model(|request: Request<'_>| {
        let made = request
            .messages
            .iter()
            .filter(|message| matches!(message, Message::Tool(_)))
            .count();
        let calls = (made..CALLS)
            .take(2)
            .map(|number| ToolCall::new("pay", json!({"number": number})));
        Ok(Reply::new("m", AssistantMessage::new("", calls.collect())))
    });
    let pay = FnTool::new("pay", "Pays.", move |Payment { number }, _| {
        let mut ledger = std::fs::File::options()
            .append(true)
            .create(true)
            .open(&ledger)
            .unwrap();
        async move {
            ledger
                .write_all(format!("start {number}\n").as_bytes())
                .unwrap();
            println!("\npaying");
            tokio::time::sleep(Duration::from_millis(1)).await;
            ledger
                .write_all(format!("end {number}\n").as_bytes())
                .unwrap();
            Ok("paid")
        }
    });
    Agent::new(model)
        .with_toolbox(Toolbox::new().with_tool(pay).unwrap())
        .with_limits(Limits::default().with_max_turns(999))
}

/// Checks that no payment ran twice and no result lies, and returns how many were of unknown outcome.
fn audit_ledger(outcome: &Outcome, ledger: &Path) -> usize {
    let ledger = std::fs::read_to_string(ledger).unwrap();
    let count = |entry: String| ledger.lines().filter(|line| *line == entry).count();
    let results = paired_results(&outcome.history);
    assert_eq!((&outcome.status, results.len()), (&Status::Ok, CALLS));
    for (number, result) in results.iter().enumerate() {
        assert!(
            count(format!("start {number}")) <= 1,
            "payment {number} ran twice"
        );
        match result.error() {
            None => assert_eq!(count(format!("end {number}")), 1),
            Some(code) => assert_eq!(code.as_str(), "unknown_outcome"),
        }
    }
    results
        .iter()
        .filter(|result| result.error().is_some())
        .count()
}

#[tokio::test]
async fn a_host_killed_at_many_points_never_repeats_a_call() {
    const HOST_FOLDER: &str = "HOST_FOLDER";
    let host = async |folder: &Path| {
        start_or_resume(&payer(folder.join("ledger")), &folder.join("journal")).await
    };
    if let Some(folder) = std::env::var_os(HOST_FOLDER) {
        // This process is the host that the test below started.
        return assert!(host(folder.as_ref()).await.status.is_ok());
    }

    let folder = tempfile::tempdir().unwrap();
    let mut random = fastrand::Rng::with_seed(7);
    let mut kills = 0;
    loop {
        let mut child = Command::new(std::env::current_exe().unwrap())
            .args([
                "--exact",
                "crash::a_host_killed_at_many_points_never_repeats_a_call",
                "--nocapture",
            ])
            .env(HOST_FOLDER, folder.path())
            .stdout(Stdio::piped())
            .spawn()
            .unwrap();
        let mut lines = BufReader::new(child.stdout.take().unwrap()).lines();
        if !lines.any(|line| line.unwrap() == "paying") {
            assert!(child.wait().unwrap().success());
            break;
        }
        std::thread::sleep(Duration::from_micros(random.u64(..6000)));
        child.kill().unwrap();
        child.wait().unwrap();
        kills += 1;
    }

    let unknown = audit_ledger(&host(folder.path()).await, &folder.path().join("ledger"));
    assert!(
        kills >= 15 && (1..=kills).contains(&unknown),
        "{kills} kills left {unknown} calls unknown"
    );
}

#[tokio::test]
#[ignore = "needs user and mount namespaces, for a small tmpfs"]
async fn a_full_disk_stops_the_run_and_loses_nothing() {
    let Some(disk) = test_support::small_disk() else {
        return;
    };
    let ledger = tempfile::NamedTempFile::new().unwrap();
    let agent = payer(ledger.path().into());
    let journal = disk.join("journal");
    let ballast = disk.join("ballast");
    let mut ballast = std::fs::File::create(ballast).unwrap();
    while ballast.write_all(&[0; 4096]).is_ok() {}

    // Freeing a page at a time makes the disk fill at many different points of the run.
    let mut stops = 0;
    let outcome = loop {
        let outcome = start_or_resume(&agent, &journal).await;
        let Status::JournalError(cause) = &outcome.status else {
            break outcome;
        };
        assert!(cause.contains("No space left"), "{cause}");
        paired_results(&outcome.history);
        ballast
            .set_len(ballast.metadata().unwrap().len() - 4096)
            .unwrap();
        stops += 1;
    };

    assert!(
        stops >= 20 && audit_ledger(&outcome, ledger.path()) <= stops,
        "{stops} stops"
    );
}
