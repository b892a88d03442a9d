//! What a tool is told of its call, and what it can report and keep.

use std::sync::Arc;
use std::time::{Duration, SystemTime};

use agent_core::message::{AssistantMessage, ToolCall};
use agent_core::provider::{Reply, Usage};
use agent_core::run::{Journal, Run};
use agent_core::store::{LogId, MemoryStore};
use agent_core::testing::ScriptedProvider;
use agent_core::tool::{FnTool, ToolContext};
use agent_core::toolbox::{Proposal, Verdict};
use agent_core::{Agent, Limits, TenantScope, Toolbox, Update};
use serde_json::json;

use crate::support::{KEY, paired_results, turn};

struct Customer(u32);

#[tokio::test]
async fn a_tool_knows_its_ids_its_deadline_its_budget_and_the_hosts_value() {
    let tool = FnTool::new("who", "Says.", |(), cx: ToolContext| async move {
        let minutes = cx
            .deadline()
            .unwrap()
            .duration_since(SystemTime::now())
            .unwrap()
            .as_secs()
            / 60;
        let ids = json!([
            cx.run_id(),
            cx.session_id(),
            cx.call_id(),
            cx.scope().map(TenantScope::tenant)
        ]);
        let customer = cx.value::<Customer>().map(|customer| customer.0);
        Ok(json!([
            ids,
            minutes / 30,
            cx.budget(),
            customer,
            cx.value::<String>()
        ])
        .to_string())
    });
    let toolbox = Toolbox::new()
        .with_tool(tool)
        .unwrap()
        .with_scope(TenantScope::new("acme", "site"));
    let call = ToolCall::new("who", json!({})).with_id("c1");
    let reply =
        Reply::new("m", AssistantMessage::new("", vec![call])).with_usage(Usage::new(30, 10));
    let limits = Limits::default()
        .with_max_turns(5)
        .with_max_tokens(100)
        .with_max_cost_usd(2.0);
    let agent = Agent::new(
        ScriptedProvider::new()
            .reply(reply.with_cost_usd(0.5))
            .say("Done."),
    )
    .with_toolbox(toolbox.with_value(Customer(7)))
    .with_limits(limits.with_timeout(Duration::from_secs(59 * 60)));

    let outcome = agent
        .drive(agent.new_run("Go.").with_session_id("s1").with_id("r1"))
        .await;

    let expected = json!([["r1", "s1", "c1", "acme"], 1, {"turns": 4, "tokens": 60, "cost_usd": 1.5}, 7, null]);
    assert_eq!(
        paired_results(&outcome.history)[0].text(),
        expected.to_string()
    );
}

#[tokio::test(start_paused = true)]
async fn progress_comes_while_the_call_runs_redacted_and_bounded() {
    let tool = FnTool::new("build", "Builds.", |(), cx: ToolContext| async move {
        let (start, end) = KEY.split_at(9);
        for piece in ["one\n", start, end, " two\n"] {
            cx.progress().report(piece);
            tokio::time::sleep(Duration::from_secs(1)).await;
        }
        (0..3000).for_each(|_| cx.progress().report(&"é".repeat(500)));
        Ok("built")
    });
    let toolbox = Toolbox::new().with_tool(tool).unwrap();
    toolbox.redactor().register(KEY);
    let agent = Agent::new(
        ScriptedProvider::new()
            .call("build", json!({}))
            .say("Done."),
    )
    .with_toolbox(toolbox);
    let clock = tokio::time::Instant::now();
    let mut pieces = Vec::new();

    let keep = |update| {
        if let Update::Progress { text, .. } = update {
            pieces.push((clock.elapsed().as_secs(), text));
        }
    };
    let outcome = agent.run("Go.").on_update(keep).await;

    assert_eq!(pieces[0], (0, "one\n".into()));
    let whole: String = pieces.into_iter().map(|(_, text)| text).collect();
    assert!(
        whole.starts_with("one\n[REDACTED] two\né") && whole.ends_with("has reported 1 MiB]\n")
    );
    assert!(whole.len() < (1 << 20) + 100);
    assert_eq!(paired_results(&outcome.history)[0].text(), "built");
}

#[tokio::test]
async fn a_tools_state_is_kept_with_its_run_and_with_no_other() {
    let agent = |model| {
        let count = FnTool::new("count", "Counts.", |(), cx: ToolContext| async move {
            let count = cx.state().get("count").unwrap_or(0) + 1;
            cx.state().set("count", &count)?;
            let had_first = cx.state().get::<bool>("first").is_some();
            match count {
                1 => cx.state().set("first", &true)?,
                _ => cx.state().remove("first"),
            }
            Ok(format!("{count} {had_first}"))
        });
        let ask = |call: &Proposal| match call.context.call_id().unwrap().as_str() {
            "c3" => Verdict::Ask("More?".into()),
            _ => Verdict::Pass,
        };
        Agent::new(model).with_toolbox(
            Toolbox::new()
                .with_tool(count)
                .unwrap()
                .with_policy("third", ask),
        )
    };
    let count = |id| ToolCall::new("count", json!({})).with_id(id);
    let store = Arc::new(MemoryStore::new());
    let load = async || {
        Journal::load(store.clone(), LogId::new("", "task"))
            .await
            .unwrap()
    };
    let first = agent(ScriptedProvider::new().turn(turn(["c1", "c2", "c3"].map(count))));
    let suspended = first
        .run("Go.")
        .with_journal(load().await.0)
        .await
        .suspended;

    let from_json: Run = serde_json::from_value(json!(suspended)).unwrap();
    for mut run in [from_json, load().await.1.unwrap()] {
        run.approve(&"c3".into()).unwrap();
        let history = agent(ScriptedProvider::new().say("Done."))
            .drive(run)
            .await
            .history;
        let texts: Vec<_> = paired_results(&history)
            .iter()
            .map(|result| result.text())
            .collect();
        assert_eq!(texts, ["1 false", "2 true", "3 false"]);
    }
    assert_eq!(first.toolbox().call(&count("c9")).await.text(), "1 false");
}

#[test]
fn state_past_its_limits_is_refused() {
    let cx = ToolContext::default();
    let deep = (0..65).fold(json!(0), |inner, _| json!([inner]));
    for value in [deep, json!("x".repeat(1 << 20))] {
        assert!(
            cx.state()
                .set("key", &value)
                .unwrap_err()
                .output
                .text
                .contains("1 MiB and nest 64")
        );
    }
    assert_eq!(cx.state().get::<serde_json::Value>("key"), None);
}
