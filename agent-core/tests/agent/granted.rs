//! What was approved is what runs, wherever and whenever that is.

use std::sync::Arc;
use std::time::Duration;

use agent_core::audit::{Decider, MemorySink};
use agent_core::message::ToolCall;
use agent_core::run::{Journal, Run, Step};
use agent_core::store::{LogId, MemoryStore};
use agent_core::testing::ScriptedProvider;
use agent_core::tool::ToolSpec;
use agent_core::toolbox::{
    Answer, Approval, ApprovalPolicy, PendingCall, Proposal, Review, Verdict,
};
use agent_core::{Agent, CancellationToken, Outcome, Status, TenantScope, Toolbox, async_trait};
use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::policies::always;
use crate::support::{Effects, codes, turn, work};

fn asking(effects: &Effects) -> Toolbox {
    effects
        .toolbox()
        .with_policy("writes", |call: &Proposal| match call.tool.read_only {
            true => Verdict::Allow,
            false => Verdict::Ask("It writes.".into()),
        })
}

fn sent<T: Serialize + DeserializeOwned>(value: &T) -> T {
    serde_json::from_str(&serde_json::to_string(value).unwrap()).unwrap()
}

async fn suspended(toolbox: Toolbox, calls: impl IntoIterator<Item = ToolCall>) -> Run {
    let agent = Agent::new(ScriptedProvider::new().turn(turn(calls))).with_toolbox(toolbox);
    sent(&*agent.drive(Run::new("Go.")).await.suspended.unwrap())
}

async fn approved(toolbox: Toolbox) -> Run {
    let mut run = suspended(toolbox, [work("write", "a", 0).with_id("c1")]).await;
    run.approve(&"c1".into()).unwrap();
    sent(&run)
}

async fn resume(toolbox: Toolbox, run: Run) -> Outcome {
    Agent::new(ScriptedProvider::new().say("Done."))
        .with_toolbox(toolbox)
        .drive(run)
        .await
}

#[tokio::test]
async fn all_of_a_turns_questions_are_offered_together_and_run_in_order() {
    let effects = Effects::default();
    let audit = MemorySink::new();
    let call = |number| {
        work(
            if number % 2 == 0 { "read" } else { "write" },
            &format!("{number}"),
            0,
        )
    };
    let mut run = suspended(asking(&effects), (0..40).map(call)).await;
    let waiting = run.waiting();
    assert_eq!(
        (waiting.len(), effects.all().join(" ")),
        (20, "+0 -0".into())
    );

    run.deny_as(&waiting[0].call.id, "owner", "Not this one.")
        .unwrap();
    for request in waiting[1..].iter().rev() {
        run.approve_as(&request.call.id, "reviewer").unwrap();
    }
    let outcome = resume(asking(&effects).with_audit(audit.clone()), run).await;

    assert_eq!(outcome.status, Status::Ok);
    let ended: Vec<u32> = effects
        .all()
        .iter()
        .filter_map(|it| it.strip_prefix('-')?.parse().ok())
        .collect();
    assert_eq!(ended, [0].into_iter().chain(2..40).collect::<Vec<_>>());
    let deciders: Vec<_> = audit
        .records()
        .into_iter()
        .take(3)
        .filter_map(|record| record.decided_by)
        .collect();
    let person = |name: &str| Decider::Person {
        name: Some(name.into()),
    };
    assert_eq!(
        deciders,
        [
            person("owner"),
            Decider::Policy {
                name: "writes".into()
            },
            person("reviewer")
        ]
    );
}

#[tokio::test]
async fn an_approved_call_fails_if_a_policy_now_denies_or_changes_it() {
    let other = serde_json::from_str(r#"{"id": "b"}"#).unwrap();
    for (verdict, code) in [
        (Verdict::Deny("Frozen.".into()), "denied"),
        (Verdict::Rewrite(other), "stale_approval"),
    ] {
        let effects = Effects::default();
        let run = approved(asking(&effects)).await;
        let outcome = resume(asking(&effects).with_policy("new", always(verdict)), run).await;
        assert_eq!(
            (codes(&outcome.history), effects.all()),
            (vec![code], vec![])
        );
    }
}

#[tokio::test]
async fn an_approval_lapses_when_it_was_said_to() {
    for (expiry, code) in [
        (Duration::from_millis(1), "approval_expired"),
        (Duration::from_secs(3600), "ok"),
    ] {
        let effects = Effects::default();
        let run = approved(asking(&effects).with_approval_expiry(expiry)).await;
        std::thread::sleep(Duration::from_millis(5));
        let outcome = resume(asking(&effects), run).await;
        assert_eq!(
            (codes(&outcome.history), effects.all().is_empty()),
            (vec![code], code != "ok")
        );
    }
}

#[tokio::test]
async fn a_run_goes_on_only_in_its_own_scope_and_loses_nothing_elsewhere() {
    let effects = Effects::default();
    let scoped =
        |tenant, workspace| asking(&effects).with_scope(TenantScope::new(tenant, workspace));
    let mut run = approved(scoped("acme", "site")).await;

    for stranger in [
        scoped("other", "site"),
        scoped("acme", "shop"),
        asking(&effects),
    ] {
        let model = ScriptedProvider::new();
        let outcome = Agent::new(model.clone())
            .with_toolbox(stranger)
            .drive(run)
            .await;
        assert_eq!(
            (
                &outcome.status,
                outcome.history.len(),
                model.requests().len()
            ),
            (&Status::WrongScope, 0, 0)
        );
        run = *outcome.suspended.unwrap();
    }
    assert!(effects.all().is_empty());
    assert_eq!(
        codes(&resume(scoped("acme", "site"), run).await.history),
        ["ok"]
    );
}

#[tokio::test]
async fn a_loop_that_never_binds_its_run_is_held_to_the_scope_too() {
    let effects = Effects::default();
    let cancel = CancellationToken::new();
    let answer_next = async |run: &mut Run, tenant| {
        let toolbox = asking(&effects).with_scope(TenantScope::new(tenant, "site"));
        let Step::Call(mut calls) = run.step(toolbox.specs(), Duration::ZERO) else {
            panic!("no call")
        };
        run.answered(toolbox.answer(calls.remove(0), &cancel).await);
    };
    let mut run = Run::new("Go.");
    run.step(&[], Duration::ZERO);
    run.replied(Ok(agent_core::provider::Reply::new(
        "m",
        turn([work("write", "a", 0).with_id("c1")]),
    )));
    answer_next(&mut run, "acme").await;
    run.approve(&"c1".into()).unwrap();
    answer_next(&mut run, "other").await;
    assert_eq!(
        (codes(run.history()), effects.all()),
        (vec!["wrong_scope"], vec![])
    );
}

#[tokio::test]
async fn a_call_that_was_reviewed_elsewhere_runs_only_if_this_toolbox_would_allow_it() {
    let effects = Effects::default();
    let cancel = CancellationToken::new();
    let scoped = |tenant| {
        effects
            .toolbox()
            .with_scope(TenantScope::new(tenant, "site"))
    };
    for (worker, expected) in [
        (scoped("other"), Some("wrong_scope")),
        (
            scoped("acme").with_policy("frozen", always(Verdict::Deny("No.".into()))),
            Some("denied"),
        ),
        (
            scoped("acme").with_policy("asks", always(Verdict::Ask("Sure?".into()))),
            Some("denied"),
        ),
        (
            scoped("acme").with_policy(
                "renames",
                always(Verdict::Rewrite(
                    serde_json::from_str(r#"{"id": "b"}"#).unwrap(),
                )),
            ),
            Some("denied"),
        ),
        (
            scoped("acme").with_approval(|_: &ToolCall, _: &ToolSpec| Approval::Deny("No.".into())),
            Some("denied"),
        ),
        (
            Toolbox::new().with_scope(TenantScope::new("acme", "site")),
            Some("unknown_tool"),
        ),
        (scoped("acme"), None),
    ] {
        let prepared = scoped("acme")
            .prepare(sent(&PendingCall::new(work("write", "a", 0))), &cancel)
            .await;
        let Review::Decided(call) = sent(&scoped("acme").review(sent(&prepared), &cancel).await)
        else {
            panic!()
        };
        assert!(effects.all().is_empty());
        let Answer::Done(result) = sent(&worker.perform(call, &cancel, drop).await) else {
            panic!()
        };
        assert_eq!(result.error().map(|code| code.as_str()), expected);
    }
    assert_eq!(effects.all(), ["+a", "-a"]);
}

#[tokio::test]
async fn no_stage_can_be_read_as_a_later_one_or_in_a_newer_version() {
    let pending = serde_json::to_string(&PendingCall::new(work("write", "a", 0))).unwrap();
    assert!(serde_json::from_str::<agent_core::toolbox::ReviewedCall>(&pending).is_err());
    let newer =
        serde_json::from_str::<PendingCall>(&pending.replace(r#""version":1"#, r#""version":2"#));
    assert!(
        newer
            .unwrap_err()
            .to_string()
            .contains("this call has format version 2")
    );
}

#[tokio::test]
async fn a_run_lets_each_call_start_once_however_often_it_was_reviewed() {
    let toolbox = Effects::default().toolbox();
    let cancel = CancellationToken::new();
    let mut run = approved(asking(&Effects::default())).await;
    let mut reviews = Vec::new();
    for _ in 0..3 {
        let Step::Call(mut calls) = run.step_for_review(toolbox.specs(), Duration::ZERO) else {
            panic!("no call")
        };
        reviews.push(toolbox.admit(calls.remove(0), &cancel).await);
    }
    assert!(
        run.clone()
            .with_id("another")
            .reviewed(reviews.remove(0))
            .is_none()
    );
    assert!(run.reviewed(reviews.remove(0)).is_some());
    assert!(run.reviewed(reviews.remove(0)).is_none());
}

#[tokio::test(start_paused = true)]
async fn a_crash_during_approval_leaves_a_call_that_can_still_run() {
    struct Absent;

    #[async_trait]
    impl ApprovalPolicy for Absent {
        async fn review(&self, call: &ToolCall, _: &ToolSpec) -> Approval {
            match call.id.as_str() {
                "slow" => std::future::pending().await,
                _ => Approval::Allow,
            }
        }
    }

    let effects = Effects::default();
    let store = Arc::new(MemoryStore::new());
    let load = async || {
        Journal::load(store.clone(), LogId::new("", "task"))
            .await
            .unwrap()
    };
    for (calls, expected) in [
        (vec![work("write", "a", 0).with_id("slow")], vec!["ok"]),
        (
            vec![work("read", "b", 0).with_id("slow"), work("read", "c", 600)],
            vec!["ok", "unknown_outcome"],
        ),
    ] {
        let agent = Agent::new(ScriptedProvider::new().turn(turn(calls)));
        let agent = agent.with_toolbox(effects.toolbox().with_approval(Absent));
        let execution = agent.run("Go.").with_journal(load().await.0);
        tokio::time::timeout(Duration::from_secs(60), execution)
            .await
            .unwrap_err();

        let (journal, run) = load().await;
        let agent =
            Agent::new(ScriptedProvider::new().say("Done.")).with_toolbox(effects.toolbox());
        assert_eq!(
            codes(
                &agent
                    .drive(run.unwrap())
                    .with_journal(journal)
                    .await
                    .history
            ),
            expected
        );
    }
    assert_eq!(effects.all().join(" "), "+a -a +c +b -b");
}

#[tokio::test]
async fn a_person_is_shown_every_question_before_the_call_runs() {
    let effects = Effects::default();
    let toolbox = asking(&effects)
        .with_policy("cost", always(Verdict::Ask("It costs.".into())))
        .with_approval(|_: &ToolCall, _: &ToolSpec| {
            Approval::Suspend("Security must sign.".into())
        });
    let mut run = suspended(toolbox.clone(), [work("write", "a", 0).with_id("c1")]).await;
    assert_eq!(run.waiting()[0].reason, "It writes.\nIt costs.");
    run.approve(&"c1".into()).unwrap();

    let mut run = *resume(toolbox.clone(), run).await.suspended.unwrap();
    assert_eq!(
        (run.waiting()[0].reason.as_str(), effects.all().len()),
        ("Security must sign.", 0)
    );
    run.approve(&"c1".into()).unwrap();
    assert_eq!(codes(&resume(toolbox, run).await.history), ["ok"]);
}

#[tokio::test(start_paused = true)]
async fn after_a_crash_the_log_says_what_really_ran_and_who_approved_it() {
    let audit = MemorySink::new();
    let store = Arc::new(MemoryStore::new());
    let load = async || {
        Journal::load(store.clone(), LogId::new("", "task"))
            .await
            .unwrap()
    };
    let slower = serde_json::json!({"id": "b", "seconds": 600});
    let rewrite = always(Verdict::Rewrite(slower.as_object().unwrap().clone()));
    let toolbox = asking(&Effects::default()).with_policy("slower", rewrite);
    let mut run = suspended(toolbox.clone(), [work("write", "a", 0).with_id("c1")]).await;
    run.approve_as(&"c1".into(), "owner").unwrap();
    let agent = Agent::new(ScriptedProvider::new().say("Done."));
    let dying = agent
        .clone()
        .with_toolbox(toolbox.clone())
        .drive(run)
        .with_journal(load().await.0);
    tokio::time::timeout(Duration::from_secs(60), dying)
        .await
        .unwrap_err();

    let outcome = resume(toolbox.with_audit(audit.clone()), load().await.1.unwrap()).await;

    let record = audit.records().remove(0);
    assert_eq!(
        (codes(&outcome.history), record.arguments),
        (vec!["unknown_outcome"], slower)
    );
    assert_eq!(
        record.decided_by,
        Some(Decider::Person {
            name: Some("owner".into())
        })
    );
}
