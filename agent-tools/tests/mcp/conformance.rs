//! The official conformance suite, with this program as the client. The manual lists the scenarios that may fail.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::fmt::Display;
use std::io::Write;
use std::path::Path;
use std::{env, fs, io};

use agent_core::message::ToolCall;
use agent_core::{Toolbox, async_trait};
use agent_jail::net::{NetGuard, NetPolicy};
use agent_tools::mcp::McpServer;
use agent_tools::mcp::oauth::{Browser, OAuth, RegisteredClient, SignIn};
use serde_json::{Value, json};

use crate::oauth::{REDIRECT_URI, approve};
use crate::{PATIENCE, assert_says};

const ENTRY: &str = "conformance::the_client_passes_all_but_the_scenarios_in_the_manual";
const LOOPBACK: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/mcp/loopback.cjs");
const MANUAL: &str = include_str!("../../../docs/mcp-oauth.md");

/// Each scenario that ran, with what went wrong in it.
type Outcomes = BTreeMap<String, Vec<String>>;

#[tokio::test]
#[ignore = "needs the conformance suite in AGENT_TEST_NPM, and Node 22 in AGENT_TEST_NODE"]
async fn the_client_passes_all_but_the_scenarios_in_the_manual() {
    if let Ok(scenario) = env::var("MCP_CONFORMANCE_SCENARIO") {
        return act_as_client(&scenario).await;
    }
    // The first runs each scenario once, most of them on protocol 2025-11-25.
    let mut all = run_suite(["--suite", "all"]);
    let required = run_suite(["--requirements", "2026-07-28"]);
    // It takes any GET for a reconnection, even the client's standing one if a busy machine has delayed that.
    for _ in 0..5 {
        if !all["sse-retry"].is_empty() {
            all.extend(run_suite(["--scenario", "sse-retry"]));
        }
    }
    let scores = [score(&all), score(&required)];
    let outcomes = all.into_iter().chain(required);
    let mut failures: Outcomes = outcomes.filter(|(_, faults)| !faults.is_empty()).collect();

    let expected = listed_in_manual();
    let failed: BTreeSet<_> = failures.keys().map(String::as_str).collect();
    let passing: Vec<_> = expected.difference(&failed).collect();
    assert!(
        passing.is_empty(),
        "take these out of the manual: {passing:?}"
    );
    failures.retain(|scenario, _| !expected.contains(scenario.as_str()));
    assert!(failures.is_empty(), "{failures:#?}");
    assert_says(MANUAL, &scores.each_ref().map(String::as_str));
}

fn score(outcomes: &Outcomes) -> String {
    let passed = outcomes.values().filter(|faults| faults.is_empty());
    format!("| {} of {} |", passed.count(), outcomes.len())
}

/// What is quoted in the first column of the table of scenarios.
fn listed_in_manual() -> BTreeSet<&'static str> {
    let (_, section) = MANUAL.split_once("| scenario |").unwrap();
    let cells = section
        .lines()
        .filter_map(|line| line.strip_prefix('|')?.split('|').next());
    cells
        .flat_map(|cell| cell.split('`').skip(1).step_by(2))
        .collect()
}

fn run_suite(selection: [&str; 2]) -> Outcomes {
    let variable = |name| env::var(name).unwrap_or_else(|_| panic!("set {name}"));
    let package = "node_modules/@modelcontextprotocol/conformance/dist/index.js";
    let results = tempfile::tempdir().unwrap();
    let output = std::process::Command::new(variable("AGENT_TEST_NODE"))
        .env_clear()
        .env("CLIENT", env::current_exe().unwrap())
        .current_dir(&results)
        .args(["--require", LOOPBACK])
        .arg(Path::new(&variable("AGENT_TEST_NPM")).join(package))
        .args(["client", "--output-dir", ".", "--timeout", "120000"])
        .args([
            "--command",
            &format!("exec \"$CLIENT\" --ignored --exact {ENTRY}"),
        ])
        .args(selection)
        .output()
        .unwrap();

    let mut outcomes = BTreeMap::new();
    read_outcomes(results.path(), "", &mut outcomes);
    let log = String::from_utf8_lossy(&output.stderr);
    let started = log.matches("Starting scenario").count();
    assert!(started > 0 && started == outcomes.len(), "{output:?}");
    assert!(
        log.matches("Bound to 127.0.0.1").count() >= started,
        "{log}"
    );
    outcomes
}

/// Each result is a folder named `SCENARIO-DATE`, and a scenario's name may have a slash.
fn read_outcomes(folder: &Path, prefix: &str, outcomes: &mut Outcomes) {
    for entry in fs::read_dir(folder).unwrap() {
        let path = entry.unwrap().path();
        let name = format!("{prefix}{}", path.file_name().unwrap().display());
        let Ok(checks) = fs::read(path.join("checks.json")) else {
            read_outcomes(&path, &format!("{name}/"), outcomes);
            continue;
        };
        let checks: Vec<Value> = serde_json::from_slice(&checks).unwrap();
        let mut faults: Vec<_> = checks.iter().filter_map(fault).collect();
        if !checks.iter().any(|check| check["status"] == "SUCCESS") {
            faults.push("no check passed".into());
        }
        let said = fs::read_to_string(path.join("stdout.txt")).unwrap();
        if !faults.is_empty() || !said.contains("1 passed") {
            faults.push(said);
        }
        let scenario = &name[..name.len() - "-2026-01-01T00-00-00-000Z".len()];
        outcomes.insert(scenario.into(), faults);
    }
}

/// A warning counts too. Only reconnecting late is forgiven, which a busy machine causes.
fn fault(check: &Value) -> Option<String> {
    let is_bad = check["status"] == "FAILURE" || check["status"] == "WARNING";
    let is_late = check["id"] == "client-sse-retry-timing" && check["details"]["tooEarly"] == false;
    let message = check.get("errorMessage").unwrap_or(&check["description"]);
    (is_bad && !is_late).then(|| format!("{}: {message}", check["id"]))
}

struct Approver;

#[async_trait]
impl Browser for Approver {
    async fn sign_in(&self, request: SignIn) -> io::Result<String> {
        approve(&request.url).await
    }
}

/// Connects, and calls every tool. The suite judges what it sees, and in some scenarios an error is right.
async fn act_as_client(scenario: &str) {
    let url = env::args().next_back().unwrap();
    let context = env::var("MCP_CONFORMANCE_CONTEXT").unwrap_or_else(|_| "{}".into());
    let context: Value = serde_json::from_str(&context).unwrap();
    let only_localhost = NetPolicy::default().allow_hosts(["localhost".parse().unwrap()]);
    let names = HashMap::from([("localhost".to_owned(), [127, 0, 0, 1].into())]);

    let toolbox = Toolbox::new();
    let server = McpServer::http("suite", &url)
        .allow_loopback()
        .oauth(oauth(scenario, &url, &context).await)
        .startup_timeout(PATIENCE)
        .connect(
            NetGuard::new(only_localhost).with_resolver(names),
            toolbox.redactor(),
        );
    let server = match server.await {
        Ok(server) => server,
        Err(error) => return report(error),
    };
    let toolbox = toolbox.with_tools(server.tools()).unwrap();
    for call in calls(&server, &context) {
        report(toolbox.call(&call).await.text());
    }
    server.shutdown().await;
}

/// The test harness would keep back what `println!` prints.
fn report(text: impl Display) {
    let line = format!("{text}\n");
    io::stdout().write_all(line.as_bytes()).unwrap();
}

async fn oauth(scenario: &str, url: &str, context: &Value) -> OAuth {
    let oauth = OAuth::browser(REDIRECT_URI, Approver);
    // This scenario only compares the URL. Another would try to fetch it.
    if scenario == "auth/basic-cimd" {
        return oauth
            .with_client_metadata_url("https://conformance-test.local/client-metadata.json");
    }
    let (Some(id), Some(secret)) = (
        context["client_id"].as_str(),
        context["client_secret"].as_str(),
    ) else {
        return oauth;
    };
    let client = RegisteredClient::new(issuer_of(url).await, id).with_secret(secret.into());
    match scenario {
        "auth/client-credentials-basic" => OAuth::client_credentials(client),
        _ => oauth.with_client(client),
    }
}

/// A real host knows where it registered. Not every scenario says.
async fn issuer_of(url: &str) -> String {
    let metadata = url.replace("/mcp", "/.well-known/oauth-protected-resource/mcp");
    let client = reqwest::Client::builder().no_proxy().build().unwrap();
    let body = client
        .get(metadata)
        .send()
        .await
        .unwrap()
        .bytes()
        .await
        .unwrap();
    let metadata: Value = serde_json::from_slice(&body).unwrap();
    metadata["authorization_servers"][0]
        .as_str()
        .unwrap()
        .into()
}

fn calls(server: &McpServer, context: &Value) -> Vec<ToolCall> {
    if let Some(asked) = context["toolCalls"].as_array() {
        let call = |asked: &Value| {
            let name = format!("suite__{}", asked["name"].as_str().unwrap());
            ToolCall::new(name, asked["arguments"].clone())
        };
        return asked.iter().map(call).collect();
    }
    let specs: Vec<_> = server.tools().iter().map(|tool| tool.spec()).collect();
    let call = |name: &str| {
        let arguments = match name {
            "suite__add_numbers" => json!({"a": 2, "b": 3}),
            "suite__json_schema_echo" => {
                let other = specs.iter().find(|spec| spec.name != name).unwrap();
                json!({"schema": other.parameters})
            }
            _ => json!({}),
        };
        ToolCall::new(name, arguments)
    };
    specs.iter().map(|spec| call(&spec.name)).collect()
}
