//! A host that is really killed.

use std::io::{BufRead, BufReader, Write};
use std::path::Path;
use std::process::{Command, Stdio};
use std::time::Duration;

use agent_core::message::{Message, ToolCall};
use agent_core::provider::Request;
use agent_core::store::FileStore;
use agent_core::tool::FnTool;
use agent_core::toolbox::{Proposal, Verdict};
use agent_core::{Agent, Conversation, Toolbox};
use serde_json::json;

use crate::support::*;

const HOST_FOLDER: &str = "HOST_FOLDER";
const HOST_NAME: &str = "HOST_NAME";

fn note(file: &Path, line: &str) {
    let file = std::fs::File::options()
        .append(true)
        .create(true)
        .open(file);
    file.unwrap()
        .write_all(format!("{line}\n").as_bytes())
        .unwrap();
}

/// Answers each message with one payment, which needs approval and is written to a ledger.
async fn payer(folder: &Path) -> Conversation {
    let model = Model(|request: Request<'_>| {
        let mut reply = reply("Paid.");
        if let Some(Message::User(_)) = request.messages.last() {
            reply.message.calls.push(ToolCall::new("pay", json!({})));
        }
        Ok(reply)
    });
    let ledger = folder.join("ledger");
    let pay = FnTool::new(
        "pay",
        "Pays.",
        move |(), cx: agent_core::tool::ToolContext| {
            note(&ledger, cx.call_id().unwrap().as_str());
            async { Ok("paid") }
        },
    );
    let asks = |_: &Proposal| Verdict::Ask("It costs money.".into());
    let toolbox = Toolbox::new()
        .with_tool(pay)
        .unwrap()
        .with_policy("payments", asks);
    let store = FileStore::open(folder.join("store")).unwrap();
    open(Agent::new(model).with_toolbox(toolbox), &store).await
}

async fn work_off(chat: &Conversation) {
    loop {
        for request in chat.waiting().await.unwrap() {
            chat.approve(&request.call.id).await.unwrap();
        }
        if !chat.has_work() {
            return;
        }
        let _ = chat.resume().await.unwrap();
    }
}

async fn host(folder: &Path, name: &str) {
    let chat = payer(folder).await;
    println!("\nopen");
    for number in 0.. {
        let talk = async {
            let queued = format!("queue {name}.{number}");
            let steering = format!("steer {name}.{number}");
            chat.queue(&queued).await.unwrap();
            note(&folder.join("acknowledged"), &queued);
            chat.steer(&steering).await.unwrap();
            note(&folder.join("acknowledged"), &steering);
        };
        tokio::join!(talk, work_off(&chat));
        println!("\nround");
    }
}

#[tokio::test]
async fn a_host_killed_at_many_points_loses_no_acknowledged_message_and_repeats_no_call() {
    if let Some(folder) = std::env::var_os(HOST_FOLDER) {
        // This process is the host that the test below started.
        return host(folder.as_ref(), &std::env::var(HOST_NAME).unwrap()).await;
    }

    let folder = tempfile::tempdir().unwrap();
    let mut random = fastrand::Rng::with_seed(7);
    for kill in 0..24 {
        let mut child = Command::new(std::env::current_exe().unwrap())
            .args([
                "--exact",
                "crash::a_host_killed_at_many_points_loses_no_acknowledged_message_and_repeats_no_call",
                "--nocapture",
            ])
            .env(HOST_FOLDER, folder.path())
            .env(HOST_NAME, kill.to_string())
            .stdout(Stdio::piped())
            .spawn()
            .unwrap();
        let mut lines = BufReader::new(child.stdout.take().unwrap()).lines();
        let cue = if kill % 3 == 0 { "round" } else { "open" };
        assert!(lines.any(|line| line.unwrap() == cue));
        std::thread::sleep(Duration::from_micros(random.u64(..20_000)));
        child.kill().unwrap();
        child.wait().unwrap();
    }

    let chat = payer(folder.path()).await;
    work_off(&chat).await;
    let history = said(&chat).await;
    let read = |name| std::fs::read_to_string(folder.path().join(name)).unwrap();
    assert!(read("acknowledged").lines().count() >= 16);
    for message in read("acknowledged").lines() {
        assert_eq!(
            history.iter().filter(|line| *line == message).count(),
            1,
            "{message}"
        );
    }
    let ledger = read("ledger");
    for message in chat.history().await.unwrap() {
        if let Message::Tool(result) = message {
            let times = ledger
                .lines()
                .filter(|id| *id == result.call_id().as_str())
                .count();
            match result.error() {
                None => assert_eq!(times, 1),
                Some(code) => assert!(times <= 1 && code.as_str() == "unknown_outcome"),
            }
        }
    }
    assert!(
        chat.tasks()
            .iter()
            .all(|task| task.status == Some(agent_core::Status::Ok))
    );
}
