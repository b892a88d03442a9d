//! The official conformance suite, with this as the server. The manual is its list of expected failures.

use std::collections::BTreeSet;
use std::path::Path;
use std::process::Command;
use std::time::Duration;

use agent_core::message::{Image, JsonObject};
use agent_core::tool::{FnTool, ToolContext, ToolError, ToolOutput, ToolSpec};
use agent_core::toolbox::{Proposal, ToolboxError, Verdict};
use agent_core::{ToolExecutor, Toolbox};
use agent_tools::mcp_server::Authentication;
use async_trait::async_trait;
use serde_json::{Value, json};

use crate::clients::Site;
use crate::{Growing, saying, server};

const SUITE: &str = "node_modules/@modelcontextprotocol/conformance/dist/index.js";
const LOOPBACK: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/mcp/loopback.cjs");
const PIXEL: &[u8] =
    b"\x89PNG\x0d\x0a\x1a\x0a\0\0\0\x0dIHDR\0\0\0\x01\0\0\0\x01\x08\0\0\0\0\x3a\x7e\x9bU\0\0\0\x0a\
    IDAT\x78\x9c\x63\x60\0\0\0\x02\0\x01H\xaf\xa4\x71\0\0\0\0IEND\xaeB\x60\x82";
/// The suite wants a question from these, and the one kind that a toolbox has is an approval.
const ASKING: [&str; 4] = [
    "test_streaming_elicitation",
    "test_input_required_result_elicitation",
    "test_input_required_result_request_state",
    "test_input_required_result_tampered_state",
];

pub fn image_tool() -> FnTool {
    let draw = |_: (), _| async {
        Ok(ToolOutput::default().with_image(Image::from_bytes(PIXEL).unwrap()))
    };
    FnTool::new("test_image_content", "Draws a pixel.", draw)
}

/// A tool with a schema of the suite's choosing.
struct WithSchema(&'static str, Value);

#[async_trait]
impl ToolExecutor for WithSchema {
    fn spec(&self) -> ToolSpec {
        ToolSpec::new(self.0, "Takes anything.", self.1.clone())
    }

    async fn execute(&self, _: JsonObject, _: ToolContext) -> Result<ToolOutput, ToolError> {
        Ok("taken".into())
    }
}

fn schemas() -> [WithSchema; 2] {
    let text = json!({"type": "string"});
    let rich = json!({
        "$schema": "https://json-schema.org/draft/2020-12/schema",
        "type": "object",
        "$defs": {"address": {"$anchor": "addressDef", "type": "object", "properties": {"city": text}}},
        "properties": {"address": {"$ref": "#/$defs/address"}, "phone": text, "email": text},
        "allOf": [{"anyOf": [{"required": ["phone"]}, {"required": ["email"]}]}],
        "if": {"required": ["address"]},
        "then": {"required": ["phone"]},
        "else": {"required": ["email"]},
        "additionalProperties": false,
    });
    let mirrored = json!({"type": "object", "properties": {"region": {"type": "string", "x-mcp-header": "Region"}}});
    [
        WithSchema("json_schema_2020_12_tool", rich),
        WithSchema("test_custom_headers", mirrored),
    ]
}

async fn count(_: (), cx: ToolContext) -> Result<&'static str, ToolError> {
    // The suite wants three notifications, and pieces that come close together are joined.
    for step in 1..=10 {
        cx.progress().report(&format!("step {step}\n"));
        tokio::time::sleep(Duration::from_millis(50)).await;
    }
    Ok("counted")
}

fn fixture() -> Result<Toolbox, ToolboxError> {
    let source = Growing::default();
    let growing = source.clone();
    let grow = move |_: (), _| {
        growing.add(&format!("tool_{}", fastrand::u64(..)));
        async { Ok("grown") }
    };
    let fail = |_: (), _| async { Err::<String, _>(ToolError::new("failed", "As it should.")) };
    let ask = |call: &Proposal| match ASKING.contains(&call.tool.name.as_str()) {
        true => Verdict::Ask("It is a test.".into()),
        false => Verdict::Pass,
    };
    let plain = ["test_simple_text", "test_logging_tool", "test_reconnection"];
    Toolbox::new()
        .with_source(source)
        .with_policy("asks", ask)
        .with_tools(
            plain
                .into_iter()
                .chain(ASKING)
                .map(|name| saying(name, "Some text.")),
        )?
        .with_tool(image_tool())?
        .with_tool(FnTool::new("test_error_handling", "Fails.", fail))?
        .with_tool(FnTool::new("test_tool_with_progress", "Counts.", count))?
        .with_tool(FnTool::new(
            "test_trigger_tool_change",
            "Adds a tool.",
            grow,
        ))?
        .with_tools(schemas())
}

/// The names in the first column of the manual's table.
fn expected_failures() -> BTreeSet<String> {
    let manual = std::fs::read_to_string("../docs/serving-mcp.md").unwrap();
    let (_, table) = manual.split_once("| scenarios not passed |").unwrap();
    let rows = table.lines().skip(2).map_while(|row| row.split('|').nth(1));
    rows.flat_map(|cell| cell.split('`').skip(1).step_by(2))
        .map(Into::into)
        .collect()
}

fn variable(name: &str) -> String {
    std::env::var(name).unwrap_or_else(|_| panic!("{name} must be set, as in .ci/run"))
}

/// Leaves a folder in `results` for each scenario, named after it and the time.
fn run_suite(url: &str, version: &str, results: &Path) {
    let output = Command::new(variable("AGENT_TEST_NODE"))
        .args(["--require", LOOPBACK])
        .arg(Path::new(&variable("AGENT_TEST_NPM")).join(SUITE))
        .args(["server", "--suite", "all", "--url", url])
        .args(["--spec-version", version, "--output-dir"])
        .arg(results)
        .current_dir(results)
        .env_clear()
        .output()
        .unwrap();
    let report = String::from_utf8_lossy(&output.stdout);
    assert!(report.contains("SUMMARY"), "{output:?}");
}

/// The scenarios with a failure or a warning. Where the manual names single checks, so does this.
fn failures(results: &Path, expected: &BTreeSet<String>) -> BTreeSet<String> {
    let mut failures = BTreeSet::new();
    for folder in std::fs::read_dir(results).unwrap().map(Result::unwrap) {
        let name = folder.file_name().into_string().unwrap();
        let scenario = &name["server-".len()..name.len() - "-2026-01-01T00-00-00-000Z".len()];
        let checks = std::fs::read(folder.path().join("checks.json")).unwrap();
        for check in serde_json::from_slice::<Vec<Value>>(&checks).unwrap() {
            if check["status"] == "FAILURE" || check["status"] == "WARNING" {
                let name = format!("{scenario}:{}", check["id"].as_str().unwrap());
                println!("{name} {}", check["errorMessage"]);
                failures.insert(expected.get(scenario).cloned().unwrap_or(name));
            }
        }
    }
    failures
}

#[tokio::test]
#[ignore = "needs AGENT_TEST_NODE, and @modelcontextprotocol/conformance under AGENT_TEST_NPM"]
async fn the_suite_fails_just_the_scenarios_that_the_manual_names() {
    let server = server().with_client_approvals();
    let site =
        Site::start(server.http(Authentication::dangerously_none(), |_| Ok(fixture()?))).await;
    let results = tempfile::tempdir().unwrap();
    for version in ["2025-11-25", "2026-07-28"] {
        let url = site.url.clone();
        let results = results.path().to_owned();
        let suite = tokio::task::spawn_blocking(move || run_suite(&url, version, &results));
        suite.await.unwrap();
    }

    let expected = expected_failures();
    let failures = failures(results.path(), &expected);
    let unexpected: Vec<_> = failures.difference(&expected).collect();
    assert!(unexpected.is_empty(), "these fail: {unexpected:?}");
    let mended: Vec<_> = expected.difference(&failures).collect();
    assert!(
        mended.is_empty(),
        "these pass, so take them out of the manual: {mended:?}"
    );
}
