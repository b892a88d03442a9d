//! The loop over loopback HTTP: the CPU of a long run beside rig's, and the memory of many agents at once.
//!
//! This process is the server. Each client is a process of its own, so that its CPU time and memory are its own.
//!
//! The arguments `memory`, `library` and `example` choose parts, and `usual` leaves out the tenfold size.

use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::sync::Arc;
use std::time::Duration;

use agent_core::tool::FnTool;
use agent_core::{Agent, Limits, Outcome, Toolbox};
use agent_providers::model::{Model, Preset};
use benches::{SCALES, Target, median, peak_memory_growth, report};
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use rustix::time::{ClockId, clock_gettime};
use serde_json::{Value, json};
use test_support::{Request, Response, Server};
use tokio::sync::Barrier;
use tokio::task::JoinSet;

const RESULT_BYTES: usize = 4096;
const TURNS_IN_A_CROWD: usize = 10;
/// No window is known for this name, so no history is compacted.
const MODEL: &str = "long-context";
const PARTS: [&str; 3] = ["memory", "library", "example"];
const TASK: &str = "Read every page.";
const ANSWER: &str = "That was the last page.";

fn main() {
    // Every agent of a crowd holds a socket at each end.
    let files = getrlimit(Resource::Nofile);
    setrlimit(
        Resource::Nofile,
        Rlimit {
            current: files.maximum,
            ..files
        },
    )
    .expect("raise the file limit");

    let arguments: Vec<_> = std::env::args()
        .skip(1)
        .filter(|argument| argument != "--bench")
        .collect();
    match arguments.iter().map(String::as_str).collect::<Vec<_>>()[..] {
        ["long-run", url, turns, result] => long_run(url, turns.parse().expect("a count"), result),
        ["crowd", url, agents, result] => crowd(url, agents.parse().expect("a count"), result),
        ref choices => measure(choices),
    }
}

fn measure(choices: &[&str]) {
    assert!(
        choices
            .iter()
            .all(|it| PARTS.contains(it) || *it == "usual"),
        "choose among {PARTS:?} and `usual`"
    );
    let wants_all = !choices.iter().any(|choice| PARTS.contains(choice));
    let wants = |part| wants_all || choices.contains(&part);
    let scales = match choices.contains(&"usual") {
        true => &SCALES[..1],
        false => &SCALES[..],
    };
    if wants("memory") {
        scales.iter().for_each(|scale| measure_memory(1000 * scale));
    }
    let mut clients = Vec::new();
    if wants("library") {
        clients.push(Client::Library);
    }
    if wants("example") {
        clients.push(Client::Example(build_example()));
    }
    if clients.is_empty() {
        return;
    }
    let rig = build_rig();
    for &scale in scales {
        compare_cpu(&clients, &rig, 200 * scale, if scale == 1 { 9 } else { 1 });
    }
}

/// A program whose CPU time is set against rig's.
enum Client {
    Library,
    Example(PathBuf),
}

fn compare_cpu(clients: &[Client], rig: &Path, turns: usize, rounds: usize) {
    let server = serve(turns, lookup);
    let cpu = |client| Duration::from_micros(figure(client, &server, turns, turns));
    let mut ours = vec![Vec::new(); clients.len()];
    let mut rigs = Vec::new();
    for _ in 0..rounds {
        for (client, readings) in clients.iter().zip(&mut ours) {
            readings.push(match client {
                Client::Library => cpu(this_program("long-run")),
                Client::Example(program) => cpu_of_example(program, turns),
            });
        }
        rigs.push(cpu(Command::new(rig)));
    }
    let rigs = median(rigs);
    for (client, ours) in clients.iter().zip(ours.into_iter().map(median)) {
        let (what, bound) = match client {
            Client::Library => ("Client CPU of a run, against rig 0.44", 0.05),
            Client::Example(_) => ("CPU of the `agent` example, against rig 0.44", 0.1),
        };
        let ratio = ours.div_duration_f64(rigs);
        let readings = format!("{} ms against {} ms", ours.as_millis(), rigs.as_millis());
        let size = format!("{turns} turns");
        report(what, &size, ratio, "×", Target::AtMost(bound), &readings);
    }
}

/// The CPU time of the whole process, from its start to its exit, as it reads another file in each turn.
fn cpu_of_example(program: &Path, turns: usize) -> Duration {
    const TIMED: &str = r#"TIMEFORMAT='%3U %3S'; { time "$@" 2>progress.log; } 2>&1"#;
    let folder = tempfile::tempdir().expect("a folder");
    let text = page();
    for page in 1..turns {
        std::fs::write(folder.path().join(file_name(page)), &text).expect("write a page");
    }
    let server = serve(turns, read_file);
    let output = Command::new("bash")
        .args(["-c", TIMED, "bash"])
        .arg(program)
        .args(["--provider", "openai", "--model", MODEL, "--no-stream"])
        .args(["--base-url", &server.url("/v1")])
        .args(["--max-turns", &turns.to_string(), TASK])
        .current_dir(&folder)
        .env_clear()
        .env("OPENAI_API_KEY", "not-a-real-key")
        .output()
        .expect("start bash");
    assert!(output.status.success(), "the example failed");
    let printed = String::from_utf8(output.stdout).expect("text");
    let (answer, times) = printed.split_once('\n').expect("an answer and two times");
    assert_eq!((answer, server.request_count()), (ANSWER, turns));
    let seconds = |time: &str| Duration::from_secs_f64(time.parse().expect("a number"));
    times.split_whitespace().map(seconds).sum()
}

fn measure_memory(agents: usize) {
    let grown = figure(
        this_program("crowd"),
        &serve(TURNS_IN_A_CROWD, lookup),
        agents,
        agents * TURNS_IN_A_CROWD,
    );
    let (each, history) = (
        grown as f64 / agents as f64,
        ((TURNS_IN_A_CROWD - 1) * RESULT_BYTES) as f64,
    );
    let readings = format!(
        "{} MB at the peak; each history is {:.0} KB",
        grown / 1_000_000,
        history / 1e3
    );
    let (size, beyond) = (format!("{agents} agents at once"), (each - history) / 1e3);
    report(
        "Memory of an agent beyond its history",
        &size,
        beyond,
        " KB",
        Target::AtMost(64.0),
        &readings,
    );
}

/// Builds the baseline, which has a lock file of its own.
fn build_rig() -> PathBuf {
    build("rig", &["--target-dir", "target"])
}

fn build_example() -> PathBuf {
    build("../examples", &["--example", "agent"])
}

/// Builds one program of the package in `folder`, and returns its path.
fn build(folder: &str, arguments: &[&str]) -> PathBuf {
    let output = Command::new(env!("CARGO"))
        .args([
            "build",
            "--release",
            "--message-format=json-render-diagnostics",
        ])
        .args(arguments)
        .current_dir(Path::new(env!("CARGO_MANIFEST_DIR")).join(folder))
        .stderr(Stdio::inherit())
        .output()
        .expect("start cargo");
    assert!(output.status.success(), "{folder} did not build");
    let messages = serde_json::Deserializer::from_slice(&output.stdout).into_iter::<Value>();
    let mut programs = messages.filter_map(|it| Some(it.ok()?["executable"].as_str()?.into()));
    programs.next().expect("cargo names the program")
}

fn this_program(role: &str) -> Command {
    let mut command = Command::new(std::env::current_exe().expect("this program's path"));
    command.arg(role);
    command
}

/// Runs a client, checks that it did all of the work, and returns the number that it prints.
fn figure(mut client: Command, server: &Server, count: usize, requests: usize) -> u64 {
    let before = server.request_count();
    client
        .args([server.url("/v1"), count.to_string(), page()])
        .env_clear()
        .stderr(Stdio::inherit());
    let printed =
        String::from_utf8(client.output().expect("start the client").stdout).expect("text");
    let (figure, answer) = printed
        .trim()
        .split_once(' ')
        .expect("a figure and an answer");
    assert_eq!(
        (answer, server.request_count() - before),
        (ANSWER, requests)
    );
    figure.parse().expect("a number")
}

/// Source code, so that it has the usual share of characters to escape.
fn page() -> String {
    include_str!("agent_loop.rs")
        .chars()
        .filter(char::is_ascii)
        .take(RESULT_BYTES)
        .collect()
}

fn file_name(page: usize) -> String {
    format!("page_{page}.rs")
}

fn lookup(page: usize) -> Value {
    json!({"name": "lookup", "arguments": json!({"page": page}).to_string()})
}

fn read_file(page: usize) -> Value {
    json!({"name": "read_file", "arguments": json!({"path": file_name(page)}).to_string()})
}

/// A model that calls `function` for one page after another, and answers in its last turn.
fn serve(turns: usize, function: fn(usize) -> Value) -> Server {
    Server::builder().unrecorded().start(move |request| {
        let read = pages_read(request);
        assert!(request.body.len() > read * RESULT_BYTES, "a client left out some of its history");
        let (message, finish) = match read + 1 {
            page if page < turns => {
                let call = json!({"id": format!("call_{page:06}"), "type": "function", "function": function(page)});
                (json!({"role": "assistant", "content": null, "tool_calls": [call]}), "tool_calls")
            }
            _ => (json!({"role": "assistant", "content": ANSWER}), "stop"),
        };
        let tokens = request.body.len() / 4;
        Response::json(&json!({
            "id": "chatcmpl-1", "object": "chat.completion", "created": 0, "model": "gpt-4o",
            "choices": [{"index": 0, "message": message, "finish_reason": finish}],
            "usage": {"prompt_tokens": tokens, "completion_tokens": 9, "total_tokens": tokens + 9},
        }))
    })
}

/// The number in the last call id, found from the end so that the server does not parse every history.
fn pages_read(request: &Request) -> usize {
    let number = |id: &[u8]| {
        str::from_utf8(id.strip_prefix(b"call_")?)
            .ok()?
            .parse()
            .ok()
    };
    request
        .body
        .windows("call_000000".len())
        .rev()
        .find_map(number)
        .unwrap_or(0)
}

#[derive(serde::Deserialize, schemars::JsonSchema)]
struct Page {
    page: usize,
}

/// An agent that shares nothing with any other. Its tool waits at `meeting`.
fn agent(url: &str, turns: u32, result: Arc<str>, meeting: Arc<Barrier>) -> Agent {
    let lookup = FnTool::new("lookup", "Returns one page.", move |Page { page }, _| {
        let (result, meeting) = (result.clone(), meeting.clone());
        async move {
            meeting.wait().await;
            Ok(format!("{page}\n{result}"))
        }
    });
    let model = Model::builder(Preset::OPENAI)
        .base_url(url)
        .key("not-a-real-key")
        .model(MODEL)
        .stream(false);
    Agent::new(model.build().expect("a model"))
        .with_toolbox(Toolbox::new().with_tool(lookup).expect("a toolbox"))
        .with_limits(Limits::default().with_max_turns(turns))
}

fn answer(outcome: &Outcome) -> &str {
    assert!(outcome.status.is_ok(), "{:?}", outcome.status);
    &outcome.text
}

/// Prints the CPU time of one run in microseconds. It does what `rig/src/main.rs` does.
#[tokio::main(flavor = "current_thread")]
async fn long_run(url: &str, turns: u32, result: &str) {
    let agent = agent(url, turns, result.into(), Barrier::new(1).into());
    let cpu = || Duration::try_from(clock_gettime(ClockId::ProcessCPUTime)).expect("a CPU time");
    let before = cpu();
    let outcome = agent.run(TASK).await;
    println!("{} {}", (cpu() - before).as_micros(), answer(&outcome));
}

/// Prints the bytes that `agents` take. They all meet in every call, so none can finish before the rest begin.
fn crowd(url: &str, agents: usize, result: &str) {
    let runtime = tokio::runtime::Runtime::new().expect("a runtime");
    let (result, meeting) = (Arc::<str>::from(result), Arc::new(Barrier::new(agents)));
    let mut last = String::new();
    let grown = peak_memory_growth(|| {
        runtime.block_on(async {
            let agent = || {
                agent(
                    url,
                    TURNS_IN_A_CROWD as u32,
                    result.clone(),
                    meeting.clone(),
                )
            };
            let mut runs: JoinSet<_> = (0..agents)
                .map(|_| agent().run(TASK).into_future())
                .collect();
            while let Some(outcome) = runs.join_next().await {
                answer(&outcome.expect("a run ends")).clone_into(&mut last);
            }
        })
    });
    println!("{grown} {last}");
}
