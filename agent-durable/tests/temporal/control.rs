//! Approving, steering and cancelling.

use std::time::Duration;

use agent_core::audit::{Decider, MemorySink};
use agent_core::event::EventKind;
use agent_core::message::{Message, UserMessage};
use agent_core::run::Run;
use agent_core::store::LogState;
use agent_core::testing::ScriptedProvider;
use agent_core::{Agent, Outcome, Status, SubAgent, Update};
use agent_durable::temporal::Error;
use agent_durable::temporal::temporalio_client::{UntypedWorkflow, WorkflowCancelOptions};
use serde_json::json;

use crate::support::{Count, Rig, codes, counting, log};

/// What the user said after the task.
fn steering(outcome: &Outcome) -> Vec<&str> {
    let said = outcome
        .history
        .iter()
        .skip(1)
        .filter_map(|message| match message {
            Message::User(UserMessage {
                text,
                is_note: false,
                ..
            }) => Some(&**text),
            _ => None,
        });
    said.collect()
}

#[tokio::test]
#[ignore = "needs Temporal's server"]
async fn the_first_decision_on_a_call_counts_and_is_audited() {
    let rig = Rig::new().await;
    let audit = MemorySink::new();
    let agent = rig
        .desk
        .agent()
        .with_toolbox(rig.desk.toolbox().with_audit(audit.clone()));
    let run = rig.start(counting("run", 2, Count::asking())).await;
    let questions = rig.serve(agent.clone(), run.questions()).await.unwrap();
    assert_eq!(questions[0].reason, "It counts.");

    // No worker is up, so both are stored.
    run.deny(&questions[0].call.id, "ada", "Not yet.")
        .await
        .unwrap();
    run.approve(&questions[0].call.id, "bob").await.unwrap();
    let early = run.approve(&"call1".into(), "bob").await;
    assert!(matches!(early, Err(Error::NotWaiting(_))));

    let host = async {
        let questions = run.questions().await.unwrap();
        assert_eq!(run.state().await.unwrap(), LogState::Waiting);
        run.approve(&questions[0].call.id, "bob").await.unwrap();
        assert_eq!(run.questions().await.unwrap(), []);
        run.outcome().await.unwrap()
    };
    assert_eq!(codes(&rig.serve(agent, host).await), ["denied", "ok"]);
    assert_eq!(rig.desk.ran(), ["run.call1"]);
    let person = |name: &str| {
        Some(Decider::Person {
            name: Some(name.into()),
        })
    };
    let deciders: Vec<_> = audit
        .records()
        .into_iter()
        .map(|it| it.decided_by)
        .collect();
    assert_eq!(deciders, [person("ada"), person("bob")]);
}

#[tokio::test]
#[ignore = "needs Temporal's server"]
async fn a_sub_agents_question_can_be_answered_as_soon_as_its_update_comes() {
    let rig = Rig::new().await;
    let helper = ScriptedProvider::new()
        .call("count", json!(Count::asking()))
        .say("Counted.");
    let toolbox = rig
        .desk
        .toolbox()
        .with_tool(SubAgent::new("helper", "Helps.", helper));
    let model = ScriptedProvider::new()
        .call("helper", json!({"task": "Count."}))
        .say("Done.");
    let run = rig.start(Run::new("Delegate.")).await;
    let host = async {
        let mut updates = run.updates();
        while let Some(update) = updates.next().await.unwrap() {
            if let Update::Event(event) = update
                && let EventKind::ApprovalRequest { call_id, .. } = event.into_kind()
            {
                run.approve(&call_id.unwrap().into(), "ada").await.unwrap();
            }
        }
        run.outcome().await.unwrap()
    };
    let outcome = rig
        .serve(Agent::new(model).with_toolbox(toolbox.unwrap()), host)
        .await;
    assert_eq!((&*outcome.text, codes(&outcome)), ("Done.", vec!["ok"]));
    assert_eq!(rig.desk.ran().len(), 1);
}

#[tokio::test]
#[ignore = "needs Temporal's server"]
async fn no_message_is_lost_or_doubled_while_the_workflow_continues_as_new() {
    let rig = Rig::new().await;
    let client = rig.client.clone().with_max_history_events(20);
    let run = client
        .start(log("run"), counting("run", 6, Count::asking()))
        .await
        .unwrap();
    let mut sent = Vec::new();
    let host = async {
        while let Some(question) = run.questions().await.unwrap().pop() {
            for _ in 0..3 {
                sent.push(format!("Message {}.", sent.len()));
                run.steer(sent.last().unwrap()).await.unwrap();
            }
            run.approve(&question.call.id, "ada").await.unwrap();
        }
        assert!(matches!(run.steer(" ").await, Err(Error::Invalid(_))));
        assert!(matches!(
            run.steer("Late.").await,
            Err(Error::Undelivered(_))
        ));
        sent.push("Late.".into());
        client
            .resume(log("run"))
            .await
            .unwrap()
            .outcome()
            .await
            .unwrap()
    };
    let outcome = rig.serve(rig.desk.agent(), host).await;
    assert_eq!(steering(&outcome), sent);
    assert_eq!(codes(&outcome), ["ok"; 6]);
    assert_eq!(outcome.turns, 8);
}

#[tokio::test]
#[ignore = "needs Temporal's server"]
async fn cancelling_interrupts_a_call_and_ends_a_wait() {
    let rig = Rig::new().await;
    let client = rig
        .client
        .clone()
        .with_heartbeat_timeout(Duration::from_secs(15));
    let start = async |name, count| {
        client
            .start(log(name), counting(name, 2, count))
            .await
            .unwrap()
    };
    let in_a_call = async {
        let run = start("busy", Count::gated()).await;
        let mut updates = run.updates();
        while !matches!(
            updates.next().await.unwrap().unwrap(),
            Update::Progress { .. }
        ) {}
        run.cancel().await.unwrap();
        run.outcome().await.unwrap()
    };
    let waiting = async {
        let run = start("waiting", Count::asking()).await;
        run.questions().await.unwrap();
        run.cancel().await.unwrap();
        run.outcome().await.unwrap()
    };
    let by_temporal = async {
        let run = start("other", Count::gated()).await;
        rig.desk.until_begun("other.call0").await;
        let workflow = rig
            .server
            .connection()
            .await
            .get_workflow_handle::<UntypedWorkflow>(run.workflow_id());
        workflow
            .cancel(WorkflowCancelOptions::default())
            .await
            .unwrap();
        run.outcome().await.unwrap()
    };
    let host = async { tokio::join!(in_a_call, waiting, by_temporal) };
    let (in_a_call, waiting, by_temporal) = rig.serve(rig.desk.agent(), host).await;
    for (outcome, code) in [
        (in_a_call, "cancelled"),
        (waiting, "not_run"),
        (by_temporal, "unknown_outcome"),
    ] {
        assert_eq!(
            (&outcome.status, codes(&outcome)),
            (&Status::Cancelled, vec![code])
        );
    }
}
