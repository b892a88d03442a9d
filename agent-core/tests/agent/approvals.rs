use std::time::Duration;

use agent_core::audit::MemorySink;
use agent_core::message::ToolCall;
use agent_core::run::Run;
use agent_core::testing::ScriptedProvider;
use agent_core::tool::ToolSpec;
use agent_core::toolbox::{Approval, ApprovalPolicy};
use agent_core::{Agent, Limits, Status, async_trait};

use crate::support::{Effects, codes, paired_results, turn, work};

pub fn ask_before_writing(_: &ToolCall, tool: &ToolSpec) -> Approval {
    if tool.read_only {
        Approval::Allow
    } else {
        Approval::Suspend("it writes".into())
    }
}

#[tokio::test]
async fn a_denial_gives_the_model_its_reason() {
    let effects = Effects::default();
    let toolbox = effects
        .toolbox()
        .with_approval(|_: &ToolCall, _: &ToolSpec| Approval::Deny("Not on Fridays.".into()));
    let result = toolbox.call(&work("write", "a", 0)).await;
    assert_eq!(result.model_text(), "Error (denied): Not on Fridays.");
    assert!(effects.all().is_empty());
}

#[tokio::test(start_paused = true)]
async fn a_suspended_run_is_stored_answered_and_resumed() {
    let effects = Effects::default();
    let audit = MemorySink::new();
    let calls = [
        work("read", "a", 1),
        work("write", "b", 1),
        work("write", "c", 1),
        work("read", "d", 1),
    ];
    let agent = Agent::new(
        ScriptedProvider::new()
            .turn(turn(calls.clone()))
            .say("Done."),
    )
    .with_toolbox(
        effects
            .toolbox()
            .with_approval(ask_before_writing)
            .with_audit(audit.clone()),
    );
    let stored = |run: Option<Box<Run>>| {
        serde_json::from_str::<Run>(&serde_json::to_string(&run).unwrap()).unwrap()
    };

    let first = agent.run("Go.").await;
    assert_eq!(first.status, Status::Suspended);
    assert_eq!(
        codes(&first.history),
        ["ok", "not_run", "not_run", "not_run"]
    );
    tokio::time::sleep(Duration::from_secs(86_400)).await;

    let unanswered = agent.drive(stored(first.suspended)).await;
    let mut run = stored(unanswered.suspended);
    let waiting = run.waiting();
    assert_eq!(
        (waiting.len(), &waiting[0].call, waiting[0].reason.as_str()),
        (1, &calls[1], "it writes")
    );
    assert!(
        run.approve(&calls[2].id).is_err(),
        "a call cannot be approved before the policy has seen it"
    );
    run.approve(&calls[1].id).unwrap();

    let mut run = stored(agent.drive(run).await.suspended);
    run.deny(&calls[2].id, "Leave c alone.").unwrap();
    let last = agent.drive(run).await;

    assert_eq!(
        (&last.status, last.turns, last.duration),
        (&Status::Ok, 2, Duration::from_secs(3))
    );
    assert_eq!(codes(&last.history), ["ok", "ok", "denied", "ok"]);
    assert_eq!(paired_results(&last.history)[2].text(), "Leave c alone.");
    assert_eq!(effects.all().join(" "), "+a -a +b -b +d -d");
    assert_eq!(audit.records().len(), 4);
}

#[tokio::test]
async fn outside_a_run_a_suspension_is_a_denial() {
    let effects = Effects::default();
    let result = effects
        .toolbox()
        .with_approval(ask_before_writing)
        .call(&work("write", "a", 0))
        .await;
    assert_eq!(
        result.model_text(),
        "Error (denied): This call needs approval: it writes"
    );
    assert!(effects.all().is_empty());
}

#[tokio::test(start_paused = true)]
async fn a_policy_that_panics_or_never_answers_lets_nothing_run() {
    struct Absent;

    #[async_trait]
    impl ApprovalPolicy for Absent {
        async fn review(&self, call: &ToolCall, _: &ToolSpec) -> Approval {
            assert_ne!(call.name, "read");
            std::future::pending().await
        }
    }

    let effects = Effects::default();
    let agent = Agent::new(
        ScriptedProvider::new().turn(turn([work("read", "a", 0), work("write", "b", 0)])),
    )
    .with_toolbox(effects.toolbox().with_approval(Absent))
    .with_limits(Limits::default().with_timeout(Duration::from_secs(5)));

    let outcome = agent.run("Go.").await;

    assert_eq!(
        (&outcome.status, codes(&outcome.history)),
        (&Status::Timeout, vec!["tool_exception", "not_run"])
    );
    assert!(effects.all().is_empty());
}

#[tokio::test]
async fn a_suspended_run_that_is_given_up_audits_its_call() {
    let effects = Effects::default();
    let audit = MemorySink::new();
    let agent = Agent::new(ScriptedProvider::new().turn(turn([work("write", "a", 0)])))
        .with_toolbox(
            effects
                .toolbox()
                .with_approval(ask_before_writing)
                .with_audit(audit.clone()),
        );
    let mut run = *agent.run("Go.").await.suspended.unwrap();

    run.cancel();

    assert_eq!(agent.drive(run).await.status, Status::Cancelled);
    assert_eq!(
        audit.records()[0].error.as_ref().unwrap().as_str(),
        "not_run"
    );
    assert!(effects.all().is_empty());
}
