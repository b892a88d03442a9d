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
use serde_json::json;
use temporalio_client::{UntypedWorkflow, WorkflowCancelOptions};

use crate::support::{Count, Rig, codes, counting, log, until};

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
    let waiting = rig.serve(agent.clone(), run.until_waiting()).await.unwrap();
    assert_eq!(waiting[0].reason, "It counts.");

    // No worker is up, so the run has yet to read the first.
    run.deny_as(&waiting[0].call.id, "ada", "Not yet.")
        .await
        .unwrap();
    for late_or_early in ["call0", "call1"] {
        let refused = run.approve_as(&late_or_early.into(), "bob").await;
        assert!(matches!(refused, Err(Error::NotWaiting(_))));
    }

    let host = async {
        let waiting = run.until_waiting().await.unwrap();
        assert_eq!(run.state().await.unwrap(), LogState::Waiting);
        run.approve_as(&waiting[0].call.id, "bob").await.unwrap();
        assert_eq!(run.until_waiting().await.unwrap(), []);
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
                run.approve(&call_id.unwrap().into()).await.unwrap();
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
        while let Some(request) = run.until_waiting().await.unwrap().pop() {
            for _ in 0..3 {
                sent.push(format!("Message {}.", sent.len()));
                run.steer(sent.last().unwrap()).await.unwrap();
            }
            run.approve_as(&request.call.id, "ada").await.unwrap();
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
        run.until_waiting().await.unwrap();
        run.cancel().await.unwrap();
        let outcome = run.outcome().await.unwrap();
        assert!(matches!(run.steer("Go on.").await, Err(Error::Invalid(_))));
        outcome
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

#[tokio::test]
#[ignore = "needs Temporal's server"]
async fn of_two_decisions_at_once_one_is_refused() {
    let rig = Rig::new().await;
    let run = rig.start(counting("run", 1, Count::asking())).await;
    let waiting = rig
        .serve(rig.desk.agent(), run.until_waiting())
        .await
        .unwrap();
    let call = &waiting[0].call.id;
    let decided = tokio::join!(run.approve(call), run.deny(call, "No."));
    let expected = match decided {
        (Ok(()), Err(Error::NotWaiting(_))) => "ok",
        (Err(Error::NotWaiting(_)), Ok(())) => "denied",
        other => panic!("{other:?}"),
    };
    let outcome = rig.serve(rig.desk.agent(), run.outcome()).await.unwrap();
    assert_eq!(codes(&outcome), [expected]);
}

#[tokio::test]
#[ignore = "needs Temporal's server"]
async fn a_cancellation_withdraws_the_messages_before_it() {
    let rig = Rig::new().await;
    let host = async {
        let run = rig.start(counting("run", 0, Count::default())).await;
        assert_eq!(run.outcome().await.unwrap().status, Status::Ok);
        run.steer("Too late.").await.unwrap_err();
        run.cancel().await.unwrap();
        run.steer("Go on.").await.unwrap_err();
        rig.client.resume(log("run")).await.unwrap();
        run.outcome().await.unwrap()
    };
    let outcome = rig.serve(rig.desk.agent(), host).await;
    assert_eq!(steering(&outcome), ["Go on."]);
}

#[tokio::test]
#[ignore = "needs Temporal's server"]
async fn a_run_takes_no_message_while_its_cancellation_is_on_the_way() {
    let rig = Rig::new().await;
    // No worker is up, so the cancellation stays unread.
    let run = rig.start(Run::new("Work.")).await;
    run.cancel().await.unwrap();
    assert!(matches!(run.steer("Go on.").await, Err(Error::Invalid(_))));
}

#[tokio::test]
#[ignore = "needs Temporal's server"]
async fn a_cancellation_that_came_too_late_does_not_end_the_run_later() {
    let mut rig = Rig::new().await;
    rig.client = rig.client.with_heartbeat_timeout(Duration::from_secs(15));
    let model = ScriptedProvider::new()
        .say("Done.")
        .call("count", json!(Count::gated()));
    let run = rig.start(Run::new("Work.")).await;
    let host = async {
        assert_eq!(run.outcome().await.unwrap().status, Status::Ok);
        run.cancel().await.unwrap();
        run.steer("Count too.").await.unwrap_err();
        rig.client.resume(run.log().clone()).await.unwrap();
        until(async || !rig.desk.ran().is_empty()).await;
        // The worker hears of this as it does of a timeout, and shuts down once its step has stopped.
        let temporal = rig.server.connection().await;
        let workflow = temporal.get_workflow_handle::<UntypedWorkflow>(run.workflow_id());
        workflow.terminate(Default::default()).await.unwrap();
    };
    let agent = Agent::new(model).with_toolbox(rig.desk.toolbox());
    rig.serve(agent, host).await;
    assert!(!run.load().await.unwrap().has_ended());
}
