//! A run behaves as it does under `Agent`.

use std::time::Duration;

use agent_core::message::{AssistantMessage, ToolCall, UserMessage};
use agent_core::provider::{
    ErrorKind, ModelInfo, OnDelta, ProviderError, Rate, Reply, Request, Settings,
};
use agent_core::run::{Journal, Run};
use agent_core::store::{LogState, Query};
use agent_core::testing::ScriptedProvider;
use agent_core::{Agent, Hook, Limits, Provider, Status, Store, SubAgent, Update, async_trait};
use agent_durable::temporal::Error;
use serde_json::json;

use crate::support::{Count, Desk, Rig, all_updates, codes, counting, log};

#[derive(Debug, PartialEq, serde::Deserialize, schemars::JsonSchema)]
struct Total {
    total: u32,
}

struct Strict;

#[async_trait]
impl Hook for Strict {
    async fn on_message(&self, _: &str, message: &mut UserMessage) -> Result<(), String> {
        if message.text.contains("forbidden") {
            return Err("Not that.".into());
        }
        message.text += " Be exact.";
        Ok(())
    }

    async fn on_end(&self, _: &Run, answer: &str) -> Result<(), String> {
        match answer.contains('3') {
            true => Ok(()),
            false => Err("Count again.".into()),
        }
    }
}

/// It makes calls, starts a sub-agent, and has one answer sent back by its type and one by a hook.
fn busy_agent(desk: &Desk) -> Agent {
    let turn = |calls| AssistantMessage::new("", calls);
    let count = |id: &str| ToolCall::new("count", json!(Count::default())).with_id(id);
    let helper = ScriptedProvider::new()
        .turn(turn(vec![count("inner")]))
        .say("One.");
    let delegate = ToolCall::new("helper", json!({"task": "Count."})).with_id("outer");
    let model = ScriptedProvider::new()
        .turn(turn(vec![count("first"), count("second")]))
        .turn(turn(vec![delegate]))
        .say("Three.")
        .say(r#"{"total": 2}"#)
        .say(r#"{"total": 3}"#);
    let toolbox = desk
        .toolbox()
        .with_tool(SubAgent::new("helper", "Helps.", helper));
    Agent::new(model)
        .with_toolbox(toolbox.unwrap())
        .with_hook(Strict)
}

/// What is the same in each run: not a time, nor a sub-agent's id, nor how a text was cut into pieces.
fn outline(updates: &[Update]) -> Vec<String> {
    fn line(update: &Update) -> String {
        match update {
            Update::Event(event) => event.kind().name().into(),
            Update::Nested { call_id, update } => format!("{call_id}: {}", line(update)),
            other => json!(other)["type"].to_string(),
        }
    }
    let mut lines: Vec<_> = updates.iter().map(line).collect();
    lines.dedup();
    lines
}

#[tokio::test]
#[ignore = "needs Temporal's server"]
async fn hooks_sub_agents_typed_answers_and_updates_are_as_under_agent() {
    let rig = Rig::new().await;
    let task = || Run::new("Count.").with_id("busy").with_output::<Total>();
    let mut local_updates = Vec::new();
    let local = busy_agent(&rig.desk).drive(task());
    let local = local.on_update(|update| local_updates.push(update)).await;

    let run = rig.start(task()).await;
    let host = async { tokio::join!(all_updates(&run), run.output::<Total>()) };
    let (updates, output) = rig.serve(busy_agent(&rig.desk), host).await;
    let (total, outcome) = output.unwrap();
    assert_eq!(total, Some(Total { total: 3 }));
    assert_eq!(outcome.status, Status::Ok);
    assert_eq!(outcome.history, local.history);
    assert_eq!(outcome.turns, local.turns);
    assert_eq!(outline(&updates), outline(&local_updates));
    assert_eq!(
        all_updates(&run).await,
        updates,
        "a late follower reads the same"
    );
    assert_eq!(run.state().await.unwrap(), LogState::Ended);

    let (none, outcome) = run.output::<Vec<u32>>().await.unwrap();
    assert_eq!((none, outcome.status.name()), (None, "invalid_output"));

    let refused = rig.start(Run::new("Do the forbidden.")).await;
    let outcome = rig.serve(busy_agent(&rig.desk), refused.outcome()).await;
    assert_eq!(
        outcome.unwrap().status,
        Status::Rejected("Not that.".into())
    );
}

#[tokio::test]
#[ignore = "needs Temporal's server"]
async fn a_providers_error_is_not_retried_and_the_run_can_be_resumed_and_deleted() {
    let rig = Rig::new().await;
    let outage = ProviderError::new(ErrorKind::Retryable, "overloaded");
    let model = ScriptedProvider::new().fail(outage).say("Done.");
    let host = async {
        let run = rig.start(Run::new("Work.").with_id("run")).await;
        assert_eq!(run.outcome().await.unwrap().status.name(), "provider_error");
        assert_eq!(model.requests().len(), 1);

        let other = rig.client.start(log("run"), Run::new("Other work.")).await;
        assert!(matches!(other, Err(Error::Taken(_))));
        let run = rig.client.resume(log("run")).await.unwrap();
        assert_eq!(run.outcome().await.unwrap().text, "Done.");

        run.cancel().await.unwrap();
        run.delete().await.unwrap();
        assert_eq!(rig.store.list(&Query::default()).await.unwrap(), []);
        assert!(matches!(
            rig.client.resume(log("run")).await,
            Err(Error::NoRun(_))
        ));
    };
    rig.serve(Agent::new(model.clone()), host).await;
}

#[tokio::test]
#[ignore = "needs Temporal's server"]
async fn the_time_of_all_steps_counts_toward_the_deadline() {
    let rig = Rig::new().await;
    let slow = Count {
        millis: 400,
        ..Count::default()
    };
    let limits = Limits::default().with_timeout(Duration::from_secs(1));
    let run = rig
        .start(counting("slow", 10, slow).with_limits(limits))
        .await;
    let outcome = rig.serve(rig.desk.agent(), run.outcome()).await.unwrap();
    assert_eq!(outcome.status, Status::Timeout);
    assert!(rig.desk.ran().len() <= 3, "{:?}", codes(&outcome));
}

/// Never stops calling, and each reply costs a dollar.
struct Dear;

#[async_trait]
impl Provider for Dear {
    async fn complete(&self, request: Request<'_>, _: OnDelta<'_>) -> Result<Reply, ProviderError> {
        let count = Count {
            number: request.messages.len(),
            ..Count::default()
        };
        let turn = AssistantMessage::new("", vec![ToolCall::new("count", json!(count))]);
        Ok(Reply::new("dear", turn).with_cost_usd(1.0))
    }

    fn info(&self, _: &Settings) -> ModelInfo {
        let mut info = ModelInfo::new("test", "dear");
        info.rates = vec![Rate::new(0, 0.0, 1e6 / 256.0)];
        info
    }
}

#[tokio::test]
#[ignore = "needs Temporal's server"]
async fn a_hard_budget_holds_across_steps() {
    let rig = Rig::new().await;
    let mut limits = Limits::default();
    limits.hard_cost_usd = Some(3.5);
    let run = rig.start(Run::new("Count.").with_limits(limits)).await;
    let agent = Agent::new(Dear).with_toolbox(rig.desk.toolbox());
    let outcome = rig.serve(agent, run.outcome()).await.unwrap();
    assert_eq!(
        (outcome.status, outcome.cost_usd),
        (Status::MaxCost, Some(3.0))
    );
}

#[tokio::test]
#[ignore = "needs Temporal's server"]
async fn a_run_that_a_limit_stopped_goes_on_once_that_is_raised_in_its_journal() {
    let rig = Rig::new().await;
    let turns = |turns| Limits::default().with_max_turns(turns);
    let run = counting("run", 2, Count::default()).with_limits(turns(1));
    let run = rig.start(run).await;
    let host = async {
        assert_eq!(run.outcome().await.unwrap().status, Status::MaxTurns);
        let (mut journal, stopped) = Journal::load(rig.store.clone(), log("run")).await.unwrap();
        let mut raised = stopped.unwrap().with_limits(turns(3));
        journal.save(&mut raised).await.unwrap();
        rig.client.resume(log("run")).await.unwrap();
        run.outcome().await.unwrap()
    };
    assert_eq!(rig.serve(rig.desk.agent(), host).await.status, Status::Ok);
}
