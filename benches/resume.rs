//! Resuming a run of 10,000 steps beside one of 1,000, in time and in bytes stored.

use std::fs;
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use agent_core::message::{AssistantMessage, ToolCall};
use agent_core::provider::Reply;
use agent_core::run::{Journal, Run, Step};
use agent_core::store::{FileStore, LogId};
use agent_core::testing::ScriptedProvider;
use agent_core::tool::{FnTool, ToolContext};
use agent_core::{Agent, CancellationToken, Limits, Toolbox};
use benches::{Target, median, report, timed};
use serde_json::json;
use tempfile::TempDir;
use tokio::runtime::Runtime;

const STEPS: [u32; 2] = [1_000, 10_000];
const ROUNDS: usize = 15;

#[derive(serde::Deserialize, schemars::JsonSchema)]
struct Page {
    number: u32,
}

fn main() {
    let runtime = Runtime::new().unwrap();
    let stores = STEPS.map(|steps| runtime.block_on(unfinished_run(steps)));
    let [few, many] = stores
        .each_ref()
        .map(|store| fs::metadata(log_file(store.path())).unwrap().len());
    let size = "10000 steps";
    let readings = format!("{many} bytes against {few}");
    let ratio = many as f64 / few as f64;
    report(
        "A stored run, bytes against 1000 steps",
        size,
        ratio,
        "×",
        Target::AtMost(12.0),
        &readings,
    );

    let round = |_| {
        stores
            .each_ref()
            .map(|store| time_to_resume(&runtime, store.path()))
    };
    let (few, many) = (0..ROUNDS).map(round).map(<(_, _)>::from).unzip();
    let (few, many) = (median(few), median(many));
    let readings = format!("{many:.1?} against {few:.1?}");
    let ratio = many.div_duration_f64(few);
    report(
        "Resuming a run, time against 1000 steps",
        size,
        ratio,
        "×",
        Target::AtMost(12.0),
        &readings,
    );
}

/// Each call returns 1 KB and keeps a key of its own with the run.
fn toolbox() -> Toolbox {
    let read = FnTool::new(
        "read",
        "Reads a page.",
        |Page { number }, cx: ToolContext| async move {
            cx.state().set(format!("seen/{number}"), &true)?;
            Ok(format!("{number:09} ").repeat(100))
        },
    );
    Toolbox::new().with_tool(read).unwrap()
}

fn log_file(store: &Path) -> std::path::PathBuf {
    store.join("acme/long.jsonl")
}

async fn load(store: &Path) -> (Journal, Option<Run>) {
    let store = Arc::new(FileStore::open(store).unwrap());
    Journal::load(store, LogId::new("acme", "long"))
        .await
        .unwrap()
}

/// A store with a run that has made `steps` calls, and was saved before and after each.
async fn unfinished_run(steps: u32) -> TempDir {
    let folder = TempDir::new().unwrap();
    let (mut journal, _) = load(folder.path()).await;
    let (toolbox, cancel) = (toolbox(), CancellationToken::new());
    let mut run =
        Run::new("Read every page.").with_limits(Limits::default().with_max_turns(u32::MAX));
    for number in 0..steps {
        assert!(matches!(
            run.step(toolbox.specs(), Duration::ZERO),
            Step::Ask(_)
        ));
        let call = ToolCall::new("read", json!({ "number": number }));
        run.replied(Ok(Reply::new(
            "model",
            AssistantMessage::new("", vec![call]),
        )));
        let Step::Call(mut calls) = run.step(toolbox.specs(), Duration::ZERO) else {
            panic!("the run did not hand out its call");
        };
        journal.save(&mut run).await.unwrap();
        run.answered(toolbox.answer(calls.remove(0), &cancel).await);
        journal.save(&mut run).await.unwrap();
    }
    folder
}

/// Loads a copy of the run, and drives it through one more turn to its end.
fn time_to_resume(runtime: &Runtime, store: &Path) -> Duration {
    let copy = TempDir::new().unwrap();
    fs::create_dir(copy.path().join("acme")).unwrap();
    fs::copy(log_file(store), log_file(copy.path())).unwrap();
    fs::File::open(log_file(copy.path()))
        .unwrap()
        .sync_all()
        .unwrap();
    let agent = Agent::new(ScriptedProvider::new().say("Done.")).with_toolbox(toolbox());
    timed(|| {
        runtime.block_on(async {
            let (journal, run) = load(copy.path()).await;
            assert!(
                agent
                    .drive(run.unwrap())
                    .with_journal(journal)
                    .await
                    .status
                    .is_ok()
            );
        });
    })
}
