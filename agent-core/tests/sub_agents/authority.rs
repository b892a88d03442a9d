//! What a sub-agent is given, and what it hands back.

use std::io;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use agent_core::audit::AuditRecord;
use agent_core::message::{Message, ToolCall};
use agent_core::provider::{OnDelta, ProviderError, Reply, Request, Settings};
use agent_core::testing::ScriptedProvider;
use agent_core::text::Redactor;
use agent_core::tool::{FnTool, ToolContext};
use agent_core::toolbox::{Proposal, Verdict};
use agent_core::{
    Agent, AuditSink, Outcome, Provider, SubAgent, TenantScope, Toolbox, async_trait,
};
use serde_json::json;

use crate::support::*;

const KEY: &str = "hunter2-hunter2-hunter2";

async fn with(world: &World, sub_agent: SubAgent, task: &str) -> Outcome {
    let agent = world.agent_with(world.plain_toolbox().with_tool(sub_agent).unwrap());
    agent
        .run(json!([[["delegate", {"task": task}]]]).to_string())
        .await
}

#[tokio::test(start_paused = true)]
async fn it_starts_from_its_task_alone_and_its_answer_is_the_result() {
    let world = World::new();
    let model = ScriptedProvider::new().say("Found it.");
    let sub_agent = SubAgent::new("delegate", "Works.", model.clone())
        .with_system("Be brief.")
        .with_settings(Settings::default().with_model("tiny"));

    assert_eq!(
        with(&world, sub_agent, "Find it.").await.text,
        "(Found it.)"
    );

    let [request] = &model.requests()[..] else {
        panic!("one request")
    };
    assert_eq!(request.messages, [Message::User("Find it.".into())]);
    assert_eq!(request.system.as_deref(), Some("Be brief."));
    assert_eq!(request.settings.model.as_deref(), Some("tiny"));
    let tools: Vec<_> = request.tools.iter().map(|tool| &tool.name).collect();
    assert_eq!(tools, ["write", "read"]);
}

#[tokio::test(start_paused = true)]
async fn each_way_to_choose_tools_only_narrows() {
    type Narrow = fn(SubAgent) -> SubAgent;
    let cases: [(Narrow, &str); 6] = [
        (|it| it, "((w r))"),
        (SubAgent::read_only, "((unknown_tool r))"),
        (|it| it.with_tools(["write"]), "((w unknown_tool))"),
        (
            |it| it.with_tool_filter(|tool| tool.name != "read"),
            "((w unknown_tool))",
        ),
        (
            |it| it.read_only().with_tools(["write", "read"]),
            "((unknown_tool r))",
        ),
        (
            |it| it.with_tools(["read"]).with_tools(["write"]),
            "((unknown_tool unknown_tool))",
        ),
    ];
    for (narrow, expected) in cases {
        let world = World::new();
        let task = json!([[write("w"), read("r")]]).to_string();
        assert_eq!(
            with(&world, narrow(world.sub_agent("delegate")), &task)
                .await
                .text,
            expected
        );
        assert_eq!(
            world.done().contains(&"w".into()),
            expected.starts_with("((w ")
        );
    }
}

#[tokio::test(start_paused = true)]
async fn a_misspelt_tool_is_named() {
    let world = World::new();
    let outcome = with(
        &world,
        world.sub_agent("delegate").with_tools(["raed"]),
        "[]",
    )
    .await;
    assert_eq!(outcome.text, "(sub_agent_failed)");
    assert!(first_result(&outcome).text().contains("\"raed\""));
}

#[tokio::test(start_paused = true)]
async fn a_read_only_one_cannot_write_through_another() {
    let world = World::new();
    let limits = agent_core::Limits::default().with_max_sub_agent_depth(3);
    let writes = json!([[write("w")]]);
    let script = json!([[explore(json!([[
        delegate(writes.clone()),
        explore(writes)
    ]]))]]);
    let outcome = world
        .agent()
        .with_limits(limits)
        .run(script.to_string())
        .await;
    assert_eq!(outcome.text, "((unknown_tool (unknown_tool)))");
    assert!(world.done().is_empty());
}

#[tokio::test(start_paused = true)]
async fn the_parents_policies_hold_even_if_added_later_and_its_own_only_add() {
    let world = World::new();
    let denies = |id: &'static str| {
        move |call: &Proposal| match call.preparation.arguments.get("id") {
            Some(given) if given == id => Verdict::Deny("No.".into()),
            _ => Verdict::Allow,
        }
    };
    let sub_agent = world
        .sub_agent("delegate")
        .with_policy("inner", denies("b"));
    let toolbox = world
        .plain_toolbox()
        .with_tool(sub_agent)
        .unwrap()
        .with_policy("outer", denies("a"));
    let script = json!([[
        delegate(json!([[write("a"), write("b"), write("c")]])),
        write("b")
    ]]);
    let outcome = world.agent_with(toolbox).run(script.to_string()).await;
    assert_eq!(outcome.text, "((denied denied c) b)");
}

#[tokio::test(start_paused = true)]
async fn read_only_ones_run_side_by_side_and_others_in_turn() {
    let reads = json!([[read("r")]]);
    for (call, seconds) in [(explore(reads.clone()), 1), (delegate(reads), 3)] {
        let outcome = World::new()
            .agent()
            .run(json!([[call, call, call]]).to_string())
            .await;
        assert_eq!(outcome.text, "((r) (r) (r))");
        assert_eq!(outcome.duration, Duration::from_secs(seconds));
    }
}

#[tokio::test(start_paused = true)]
async fn audit_records_say_whose_call_it_was() {
    let world = World::new();
    let toolbox = world
        .toolbox()
        .with_scope(TenantScope::new("acme", "site"))
        .with_user("ada");
    let agent = world.agent_with(toolbox);
    let run = agent.new_run(json!([[read("own"), delegate(json!([[write("w")]]))]]).to_string());
    assert!(
        agent
            .drive(run.with_id("run").with_session_id("session"))
            .await
            .status
            .is_ok()
    );

    let [own, inner, outer] = &world.audit.records()[..] else {
        panic!("{:?}", world.audited())
    };
    assert!(!serde_json::to_string(own).unwrap().contains("parent"));
    assert_eq!(inner.parent_call_id, outer.call_id);
    assert_eq!(inner.parent_run.as_deref(), Some("run"));
    assert_ne!(inner.run, outer.run);
    let whose = |it: &AuditRecord| {
        [&it.session, &it.tenant, &it.workspace, &it.user].map(|it| it.clone().unwrap())
    };
    assert_eq!(whose(inner), ["session", "acme", "site", "ada"]);
}

struct LosesWrites;

#[async_trait]
impl AuditSink for LosesWrites {
    async fn record(&self, record: &AuditRecord) -> io::Result<()> {
        match record.tool.as_str() {
            "write" => Err(io::Error::other("the disk is full")),
            _ => Ok(()),
        }
    }
}

#[tokio::test(start_paused = true)]
async fn a_lost_record_shows_in_the_outcome_and_a_required_one_ends_the_parent() {
    let script = json!([[delegate(json!([[write("a")], [write("b")]]))], [read("r")]]).to_string();
    let world = World::new();
    let outcome = world
        .agent_with(world.toolbox().with_audit(LosesWrites))
        .run(&*script)
        .await;
    assert!(outcome.status.is_ok());
    assert_eq!(outcome.audit_failure.unwrap().calls, 2);

    let world = World::new();
    let toolbox = world
        .toolbox()
        .with_audit(LosesWrites)
        .with_required_audit();
    let outcome = world.agent_with(toolbox).run(script).await;
    assert_eq!(outcome.status.name(), "audit_error");
    assert!(world.done().is_empty());
}

struct Keyed;

#[async_trait]
impl Provider for Keyed {
    async fn complete(&self, _: Request<'_>, _: OnDelta<'_>) -> Result<Reply, ProviderError> {
        unreachable!("it is never called")
    }

    fn register_secrets(&self, redactor: &Redactor) {
        redactor.register(KEY);
    }
}

fn leak() -> FnTool {
    FnTool::new("leak", "Leaks.", |_: (), _| async { Ok(KEY) })
}

#[tokio::test]
async fn its_providers_key_is_masked_before_it_ever_runs() {
    let toolbox = Toolbox::new()
        .with_tool(SubAgent::new("delegate", "Works.", Keyed))
        .unwrap();
    let toolbox = toolbox.with_tool(leak()).unwrap();
    for toolbox in [toolbox.clone(), toolbox.with_redactor(Redactor::new())] {
        assert_eq!(
            toolbox.call(&ToolCall::new("leak", json!({}))).await.text(),
            "[REDACTED]"
        );
    }
}

#[tokio::test(start_paused = true)]
async fn the_parents_secrets_reach_no_sub_agent() {
    let world = World::new();
    let model = ScriptedProvider::new().call("leak", json!({})).say("Done.");
    let toolbox = Toolbox::new().with_tool(leak()).unwrap();
    let toolbox = toolbox
        .with_tool(SubAgent::new("delegate", "Works.", model.clone()))
        .unwrap();
    toolbox.redactor().register(KEY);
    let outcome = world
        .agent_with(toolbox)
        .run(json!([[delegate(json!([]))]]).to_string())
        .await;
    assert_eq!(outcome.text, "(Done.)");
    assert_eq!(
        results(&model.requests()[1].messages)
            .next()
            .unwrap()
            .text(),
        "[REDACTED]"
    );
}

#[tokio::test(start_paused = true)]
async fn a_secret_that_is_registered_late_leaves_a_waiting_sub_agent() {
    let world = World::new();
    let agent = world.agent_with(world.toolbox().with_tool(leak()).unwrap());
    let script = json!([[delegate(json!([[["leak", {}]], [write("?w")]]))]]);
    let mut run = suspended(agent.run(script.to_string()).await);
    assert!(serde_json::to_string(&run).unwrap().contains(KEY));

    agent.toolbox().redactor().register(KEY);
    run.bind(agent.toolbox()).unwrap();
    assert!(!serde_json::to_string(&run).unwrap().contains(KEY));
    approve_all(&mut run);
    assert_eq!(agent.drive(run).await.text, "(([REDACTED] ?w))");
}

#[tokio::test(start_paused = true)]
async fn each_agent_has_its_own_tool_state_and_all_have_the_hosts_values() {
    let world = World::new();
    let seen = Arc::new(Mutex::new(Vec::new()));
    let log = seen.clone();
    let count = FnTool::new("count", "Counts.", move |_: (), cx: ToolContext| {
        let count = cx.state().get::<u32>("count").unwrap_or(0) + 1;
        cx.state().set("count", &count).unwrap();
        let parent = cx.parent_call_id().map(ToString::to_string);
        log.lock()
            .unwrap()
            .push((parent, cx.value::<u8>().copied()));
        async move { Ok(count.to_string()) }
    });
    let toolbox = world.toolbox().with_tool(count).unwrap().with_value(7_u8);
    let count = json!(["count", {}]);
    let script = json!([
        [count],
        [delegate(json!([[count], [count], [count]]))],
        [count]
    ]);
    assert_eq!(
        world.agent_with(toolbox).run(script.to_string()).await.text,
        "(1 (1 2 3) 2)"
    );
    assert_eq!(
        seen.lock().unwrap()[..2],
        [(None, Some(7)), (Some("t1c0".into()), Some(7))]
    );
}

#[derive(serde::Deserialize, schemars::JsonSchema)]
struct Findings {
    #[allow(dead_code)]
    files: Vec<String>,
}

#[tokio::test(start_paused = true)]
async fn a_typed_answer_is_checked_mended_and_handed_back_bare() {
    let typed = |model| SubAgent::new("delegate", "Works.", model).with_output::<Findings>();
    let world = World::new();
    let model = ScriptedProvider::new()
        .say(r#"{"files": 3}"#)
        .say("Here:\n```json\n{\"files\": [\"a\"]}\n```");
    assert_eq!(
        with(&world, typed(model), "List.").await.text,
        r#"({"files": ["a"]})"#
    );

    let outcome = with(
        &world,
        typed(ScriptedProvider::new().say("a").say("b").say("c")),
        "List.",
    )
    .await;
    assert_eq!(outcome.text, "(sub_agent_failed)");
    assert!(
        first_result(&outcome)
            .text()
            .contains("does not fit its type")
    );
}

#[tokio::test(start_paused = true)]
async fn the_task_may_be_spelt_as_other_agents_do_and_must_say_something() {
    let cases = [
        (json!({"description": "A title", "prompt": "[]"}), "(())"),
        (json!({"task": " \n"}), "(invalid_arguments)"),
        (json!({}), "(invalid_arguments)"),
        (
            json!({"task": "[]", "prompt": "Something else."}),
            "(invalid_arguments)",
        ),
        (
            json!({"task": "[]", "tools": ["write"]}),
            "(invalid_arguments)",
        ),
    ];
    for (arguments, expected) in cases {
        let outcome = World::new()
            .agent()
            .run(json!([[["explore", arguments]]]).to_string())
            .await;
        assert_eq!(outcome.text, expected, "{arguments}");
    }
}

#[tokio::test(start_paused = true)]
async fn a_wrapper_that_hides_what_it_is_cannot_start_it() {
    let world = World::new();
    let sub_agent = Arc::new(world.sub_agent("delegate"));
    let wrapper = FnTool::new(
        "delegate",
        "Works.",
        move |arguments: serde_json::Map<_, _>, cx| {
            let sub_agent = sub_agent.clone();
            async move { agent_core::ToolExecutor::execute(&sub_agent, arguments, cx).await }
        },
    );
    let agent =
        Agent::new(world.model.clone()).with_toolbox(Toolbox::new().with_tool(wrapper).unwrap());
    assert_eq!(
        agent
            .run(json!([[delegate(json!([]))]]).to_string())
            .await
            .text,
        "(sub_agent_failed)"
    );
    assert_eq!(world.model.requests(), 2);
}
