//! Many agents against a server that stalls, drops connections and sends 429s. The counts are the whole
//! process's, so this file holds one test for `cargo test` and one for `--ignored`.

use std::alloc::System;
use std::collections::{BTreeMap, BTreeSet};
use std::sync::Mutex;
use std::time::{Duration, Instant};

use agent_core::message::Message;
use agent_core::provider::Retry;
use agent_core::{Agent, Limits, Outcome, Status, Toolbox};
use agent_jail::fs::Jail;
use agent_providers::model::{Model, Protocol};
use agent_tools::files::FileTools;
use rustix::process::{Resource, getrlimit, setrlimit};
use serde_json::json;
use stats_alloc::{INSTRUMENTED_SYSTEM, StatsAlloc};
use test_support::{Request, Response, Server};

#[global_allocator]
static ALLOCATOR: &StatsAlloc<System> = &INSTRUMENTED_SYSTEM;
static ALONE: Mutex<()> = Mutex::new(());

/// Queues in the runtime keep the capacity that they grew to.
const KEPT_BYTES_PER_AGENT: i64 = 100;

#[test]
fn a_hundred_agents_end_and_leave_nothing() {
    stress(100);
}

#[test]
#[ignore = "needs 8,192 open files"]
fn a_thousand_agents_end_and_leave_nothing() {
    let mut limit = getrlimit(Resource::Nofile);
    limit.current = limit.current.max(Some(8192));
    setrlimit(Resource::Nofile, limit).unwrap();
    stress(1000);
}

fn stress(agents: u64) {
    let _alone = ALONE.lock();
    let project = tempfile::tempdir().unwrap();
    std::fs::write(
        project.path().join("notes.txt"),
        "feed the cat\n".repeat(300),
    )
    .unwrap();
    let jail = Jail::open(project.path()).unwrap();
    let server = Server::builder().unrecorded().start(unreliable);
    let mut runtime = tokio::runtime::Builder::new_multi_thread();
    let runtime = runtime
        .enable_all()
        .thread_keep_alive(Duration::from_millis(50))
        .build()
        .unwrap();

    // The first runs fill tables that last as long as the process.
    let descriptors = open_descriptors();
    runtime.block_on(run_all(10, &server, &jail));
    settle(|| open_descriptors() <= descriptors);
    let bytes = live_bytes();

    let statuses = runtime.block_on(run_all(agents, &server, &jail));
    println!("{statuses:?} after {} requests", server.request_count());
    assert_eq!(statuses.values().sum::<u64>(), agents);
    assert_eq!(
        Vec::from_iter(statuses.into_keys()),
        ["cancelled", "ok", "provider_error", "timeout"]
    );

    let allowed = bytes + KEPT_BYTES_PER_AGENT * agents as i64;
    settle(|| open_descriptors() <= descriptors && live_bytes() <= allowed);
    println!("{} bytes were kept", live_bytes() - bytes);
    assert_eq!(open_descriptors(), descriptors);
    assert!(live_bytes() <= allowed);
    assert_eq!(runtime.metrics().num_alive_tasks(), 0);
}

/// Counts the runs by status.
async fn run_all(agents: u64, server: &Server, jail: &Jail) -> BTreeMap<&'static str, u64> {
    let model = Model::builder(Protocol::Chat)
        .base_url(server.url("/v1"))
        .model("gpt-4o-mini");
    let model = model.idle_timeout(Duration::from_secs(2)).build().unwrap();
    let pause = Duration::from_millis(20);
    let agent = Agent::new(Retry::new(model).with_retries(1).with_backoff(pause, pause));

    let start = |number| {
        let toolbox = Toolbox::new()
            .with_tools(FileTools::new(jail.clone()).read_only())
            .unwrap();
        let timeout = if number % 10 == 1 {
            Duration::from_millis(number / 10)
        } else {
            Duration::from_secs(60)
        };
        let agent = agent
            .clone()
            .with_toolbox(toolbox)
            .with_limits(Limits::default().with_timeout(timeout));
        agent.run(format!("Task {number}")).spawn()
    };
    let runs: Vec<_> = (0..agents).map(start).collect();
    runs.iter().step_by(10).for_each(|run| run.cancel());

    let mut statuses = BTreeMap::new();
    for run in runs {
        let outcome = run.outcome().await;
        check(&outcome);
        *statuses.entry(outcome.status.name()).or_default() += 1;
    }
    statuses
}

fn check(outcome: &Outcome) {
    let mut open = BTreeSet::new();
    for message in &outcome.history {
        match message {
            Message::Assistant(turn) => open.extend(turn.calls.iter().map(|call| &call.id)),
            Message::Tool(result) => assert!(open.remove(result.call_id())),
            _ => {}
        }
    }
    assert!(open.is_empty(), "a call has no result: {outcome:?}");
    match &outcome.status {
        Status::Ok => assert_eq!((outcome.text.as_str(), outcome.turns), ("Done.", 3)),
        Status::ProviderError(error) => assert!(error.is_retryable(), "{error:?}"),
        _ => {}
    }
}

/// Calls a tool twice and then answers, but fails two requests in five.
fn unreliable(request: &Request) -> Response {
    let call = json!({"index": 0, "function": {"name": "read_file", "arguments": r#"{"path": "notes.txt"}"#}});
    let (delta, finish) = match request.json()["messages"].as_array().unwrap().len() {
        ..5 => (json!({"tool_calls": [call]}), "tool_calls"),
        5.. => (json!({"content": "Done."}), "stop"),
    };
    let frame = |choice| format!("data: {}\n\n", json!({"choices": [choice]}));
    let (first, last) = (
        frame(json!({"delta": delta})),
        frame(json!({"delta": {}, "finish_reason": finish})),
    );
    let stream = |body: &str| Response::ok("text/event-stream", body);
    match fastrand::u8(..15) {
        0 => Response::silence(),
        1 => stream(&first).then_stall(),
        2 => Response::hang_up(),
        3 => stream(&first[..first.len() / 2]).then_drop(),
        4 => Response::new(429),
        5 => Response::new(429).header("retry-after", "1"),
        _ => stream(&format!("{first}{last}data: [DONE]\n\n")),
    }
}

/// Gives connections and idle threads time to close.
fn settle(is_settled: impl Fn() -> bool) {
    let start = Instant::now();
    while !is_settled() && start.elapsed() < Duration::from_secs(20) {
        std::thread::sleep(Duration::from_millis(50));
    }
}

fn open_descriptors() -> usize {
    std::fs::read_dir("/dev/fd").unwrap().count()
}

fn live_bytes() -> i64 {
    let stats = ALLOCATOR.stats();
    stats.bytes_allocated as i64 - stats.bytes_deallocated as i64
}
