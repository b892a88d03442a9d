use std::time::Duration;

use agent_core::message::{Arguments, JsonObject, ToolCall};
use agent_core::testing::ScriptedProvider;
use agent_core::tool::{FnTool, ToolContext};
use agent_core::toolbox::ToolboxError;
use agent_core::{Agent, Limits, Status, Toolbox};
use serde_json::json;

use crate::support::{Effects, KEY, codes, paired_results, turn, work};

#[tokio::test]
async fn every_kind_of_failure_goes_back_to_the_model() {
    let effects = Effects::default();
    let calls = [
        work("write", "fail", 0),
        work("wrote", "unknown", 0),
        ToolCall::new("write", json!({})),
        ToolCall::new("write", Arguments::parse(r#"{"id":"cut"#)),
        work("write", "panic", 0),
    ];
    let model = ScriptedProvider::new().turn(turn(calls)).say("Sorry.");

    let outcome = Agent::new(model)
        .with_toolbox(effects.toolbox())
        .run("Go.")
        .await;

    assert_eq!(outcome.status, Status::Ok);
    let expected = [
        "broken",
        "unknown_tool",
        "invalid_arguments",
        "invalid_arguments",
        "tool_exception",
    ];
    assert_eq!(codes(&outcome.history), expected);
    let causes = [
        "Error (broken): it broke",
        "write, read",
        "missing field `id`",
        "cut off",
        "it blew up",
    ];
    for (result, cause) in paired_results(&outcome.history).into_iter().zip(causes) {
        assert!(result.model_text().contains(cause), "{result:?}");
        assert_eq!(
            serde_json::from_str::<String>(result.model_json().get()).unwrap(),
            result.model_text()
        );
    }
    assert_eq!(effects.all(), ["+fail", "-fail", "+panic", "-panic"]);
}

#[tokio::test]
async fn an_empty_toolbox_offers_no_tools() {
    let model = ScriptedProvider::new().say("Text.");
    assert!(Agent::new(model.clone()).run("Go.").await.status.is_ok());
    assert!(model.requests()[0].tools.is_empty());
}

#[tokio::test(start_paused = true)]
async fn reads_overlap_writes_do_not_and_results_keep_call_order() {
    let effects = Effects::default();
    let calls = [
        ("read", "a", 2),
        ("read", "b", 1),
        ("write", "c", 2),
        ("write", "d", 1),
        ("read", "e", 1),
    ];
    let model = ScriptedProvider::new()
        .turn(turn(calls.map(|(tool, id, wait)| work(tool, id, wait))))
        .say("Done.");

    let outcome = Agent::new(model)
        .with_toolbox(effects.toolbox())
        .run("Go.")
        .await;

    assert_eq!(effects.all().join(" "), "+a +b -b -a +c -c +d -d +e -e");
    assert_eq!(
        paired_results(&outcome.history)
            .iter()
            .map(|result| result.text())
            .collect::<String>(),
        "abcde"
    );
}

#[tokio::test(start_paused = true)]
async fn a_turn_is_bounded_in_how_many_calls_it_holds_and_runs_at_once() {
    let run = async |count| {
        let calls = (0..count).map(|index: u32| work("read", &index.to_string(), 1));
        let model = ScriptedProvider::new().turn(turn(calls)).say("Done.");
        Agent::new(model)
            .with_toolbox(Effects::default().toolbox())
            .run("Go.")
            .await
    };
    assert_eq!(run(40).await.duration, Duration::from_secs(3));
    assert!(run(513).await.status.to_string().contains("limit of 512"));
}

#[tokio::test]
async fn repeated_ids_are_replaced() {
    let same_id = |id| work("write", id, 0).with_id("call_0");
    let model = ScriptedProvider::new()
        .turn(turn([same_id("a"), same_id("b")]))
        .turn(turn([same_id("c")]))
        .say("Done.");
    let outcome = Agent::new(model)
        .with_toolbox(Effects::default().toolbox())
        .run("Go.")
        .await;
    assert_eq!(codes(&outcome.history), ["ok"; 3]);
}

#[tokio::test]
async fn a_result_is_redacted_before_it_is_cut() {
    for bytes in 60..120 {
        let toolbox = Effects::default().toolbox().with_max_result_bytes(bytes);
        toolbox.redactor().register(KEY);
        let result = toolbox
            .call(&work("read", &format!("é {KEY} ").repeat(50), 0))
            .await;
        assert!(
            result.text().len() <= bytes && result.text().contains("[truncated"),
            "{result:?}"
        );
        assert!(
            !result.text().contains("hun") && !result.text().contains("er2"),
            "{result:?}"
        );
    }
}

#[tokio::test(start_paused = true)]
async fn a_tool_with_grace_hands_back_partial_output() {
    let patient = FnTool::new(
        "build",
        "Builds.",
        |_: JsonObject, cx: ToolContext| async move {
            cx.cancellation().cancelled().await;
            tokio::time::sleep(Duration::from_secs(1)).await;
            Ok("half built")
        },
    );
    let toolbox = Toolbox::new()
        .with_tool(patient.with_grace(Duration::from_secs(2)))
        .unwrap();
    let agent = Agent::new(ScriptedProvider::new().call("build", json!({}))).with_toolbox(toolbox);

    let outcome = agent
        .with_limits(Limits::default().with_timeout(Duration::from_secs(5)))
        .run("Go.")
        .await;

    assert_eq!(
        (&outcome.status, paired_results(&outcome.history)[0].text()),
        (&Status::Timeout, "half built")
    );
}

#[tokio::test]
async fn a_tool_may_take_no_arguments_or_any() {
    #[derive(serde::Deserialize, schemars::JsonSchema)]
    struct Nothing;

    let tools = [
        FnTool::new("unit", "", |(): (), _| async { Ok("ran") }),
        FnTool::new("nothing", "", |Nothing, _| async { Ok("ran") }),
        FnTool::new("anything", "", |_: serde_json::Value, _| async {
            Ok("ran")
        }),
    ];
    let toolbox = Toolbox::new().with_tools(tools).unwrap();
    for spec in toolbox.specs() {
        assert_eq!(spec.parameters, json!({"type": "object", "properties": {}}));
        assert_eq!(
            toolbox
                .call(&ToolCall::new(&spec.name, json!({})))
                .await
                .text(),
            "ran"
        );
    }
    assert!(
        toolbox
            .call(&ToolCall::new("unit", json!({"x": 1})))
            .await
            .text()
            .contains("unknown argument `x`")
    );
}

#[test]
fn a_tool_needs_a_portable_name_of_its_own() {
    let add = |name: &str| {
        let tool = FnTool::new(name, "", |_: JsonObject, _| async { Ok("") });
        Effects::default().toolbox().with_tool(tool).unwrap_err()
    };
    assert_eq!(add("read"), ToolboxError::DuplicateName("read".into()));
    for name in ["", "read file", &"x".repeat(65)] {
        assert_eq!(add(name), ToolboxError::InvalidName(name.into()));
    }
}
