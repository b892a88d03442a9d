//! What policies may do to a call, before and after it runs.

use std::time::Duration;

use agent_core::audit::{Decider, MemorySink};
use agent_core::message::{JsonObject, ToolCall};
use agent_core::tool::{ToolError, ToolOutput, ToolSpec};
use agent_core::toolbox::{Approval, Policy, Proposal, Verdict};
use agent_core::{Toolbox, async_trait};
use serde_json::{Value, json};

use crate::support::{Effects, KEY, work};

fn object(value: Value) -> JsonObject {
    serde_json::from_value(value).unwrap()
}

pub fn always(verdict: Verdict) -> impl Policy {
    move |_: &Proposal| verdict.clone()
}

fn deny_id(id: &'static str) -> impl Policy {
    move |call: &Proposal| match call.preparation.arguments["id"] == id {
        true => Verdict::Deny(format!("Not {id}.")),
        false => Verdict::Pass,
    }
}

/// What the model reads of a write of `a`, what ran, and what the audit log says decided.
async fn outcome(build: impl FnOnce(Toolbox) -> Toolbox) -> (String, String, String) {
    let effects = Effects::default();
    let audit = MemorySink::new();
    let toolbox = build(effects.toolbox().with_audit(audit.clone()));
    let result = toolbox.call(&work("write", "a", 0)).await;
    let decider = match audit.records().remove(0).decided_by {
        Some(Decider::Policy { name }) => name,
        other => format!("{other:?}"),
    };
    (result.model_text().into(), effects.all().join(" "), decider)
}

fn seen(text: &str, effects: &str, decider: &str) -> (String, String, String) {
    (text.into(), effects.into(), decider.into())
}

#[tokio::test]
async fn a_denial_outweighs_a_question_and_a_question_outweighs_the_rest() {
    let allow = Verdict::Allow;
    let ask = Verdict::Ask("Sure?".into());
    let deny = Verdict::Deny("No.".into());
    for (verdicts, expected) in [
        (
            [Verdict::Pass, Verdict::Pass],
            seen("a", "+a -a", "Some(Default)"),
        ),
        ([Verdict::Pass, allow.clone()], seen("a", "+a -a", "second")),
        (
            [allow.clone(), deny.clone()],
            seen("Error (denied): No.", "", "second"),
        ),
        (
            [ask.clone(), deny.clone()],
            seen("Error (denied): No.", "", "second"),
        ),
        (
            [deny, allow.clone()],
            seen("Error (denied): No.", "", "first"),
        ),
        (
            [ask, allow],
            seen(
                "Error (denied): This call needs approval: Sure?",
                "",
                "Some(Default)",
            ),
        ),
    ] {
        let [first, second] = verdicts.map(always);
        assert_eq!(
            outcome(|it| it.with_policy("first", first).with_policy("second", second)).await,
            expected
        );
    }
}

#[tokio::test]
async fn changed_arguments_run_and_are_what_the_log_holds() {
    let effects = Effects::default();
    let audit = MemorySink::new();
    let rewrite = always(Verdict::Rewrite(object(json!({"id": "b"}))));
    let toolbox = effects
        .toolbox()
        .with_policy("rename", rewrite)
        .with_audit(audit.clone());
    assert_eq!(toolbox.call(&work("write", "a", 0)).await.text(), "b");
    assert_eq!(audit.records()[0].arguments, json!({"id": "b"}));
}

#[tokio::test]
async fn changed_arguments_are_validated_again() {
    for arguments in [
        json!({}),
        json!({"id": "b", "extra": 1}),
        json!({"id": "b", "seconds": "soon"}),
    ] {
        let rewrite = always(Verdict::Rewrite(object(arguments)));
        let (text, effects, _) = outcome(|it| it.with_policy("rename", rewrite)).await;
        assert!(
            text.starts_with("Error (invalid_arguments)") && effects.is_empty(),
            "{text}"
        );
    }
}

#[tokio::test]
async fn no_order_of_policies_lets_changed_arguments_past_a_denial() {
    let rewrite = || always(Verdict::Rewrite(object(json!({"id": "b"}))));
    let refused = seen("Error (denied): Not b.", "", "guard");
    assert_eq!(
        outcome(|it| it
            .with_policy("guard", deny_id("b"))
            .with_policy("rename", rewrite()))
        .await,
        refused
    );
    assert_eq!(
        outcome(|it| it
            .with_policy("rename", rewrite())
            .with_policy("guard", deny_id("b")))
        .await,
        refused
    );

    let approval =
        |call: &ToolCall, _: &ToolSpec| Approval::Deny(call.arguments.to_value().to_string());
    assert_eq!(
        outcome(|it| it.with_policy("rename", rewrite()).with_approval(approval)).await,
        seen(r#"Error (denied): {"id":"b"}"#, "", "approval")
    );
}

#[tokio::test]
async fn a_later_policy_cannot_undo_an_earlier_ones_change() {
    let rename = |id| always(Verdict::Rewrite(object(json!({ "id": id }))));
    let (text, effects, decider) = outcome(|it| {
        it.with_policy("clamp", rename("b"))
            .with_policy("undo", rename("a"))
    })
    .await;
    assert_eq!(
        (
            text.contains("would change this call"),
            &*effects,
            &*decider
        ),
        (true, "", "clamp")
    );
    assert_eq!(
        outcome(|it| it
            .with_policy("one", rename("b"))
            .with_policy("two", rename("b")))
        .await
        .1,
        "+b -b"
    );
}

#[tokio::test(start_paused = true)]
async fn a_call_that_is_dropped_during_review_is_recorded() {
    let audit = MemorySink::new();
    let toolbox = Effects::default()
        .toolbox()
        .with_policy("slow", InReview(Fault::Hangs));
    let toolbox = toolbox.with_audit(audit.clone()).with_session_id("s1");
    tokio::time::timeout(Duration::from_secs(1), toolbox.call(&work("write", "a", 0)))
        .await
        .unwrap_err();
    tokio::time::sleep(Duration::from_secs(1)).await;
    let record = json!(audit.records()[0]);
    assert_eq!(
        json!([record["error"], record["session"], record["decided_by"]]),
        json!(["cancelled", "s1", null])
    );
}

#[tokio::test]
async fn a_policy_sees_one_spelling_of_the_arguments() {
    let toolbox = Effects::default()
        .toolbox()
        .with_policy("show", |call: &Proposal| {
            Verdict::Deny(json!(call.preparation.arguments).to_string())
        });
    let shown = async |arguments| {
        toolbox
            .call(&ToolCall::new("write", arguments))
            .await
            .text()
            .to_owned()
    };
    assert_eq!(
        shown(json!({"id": "7", "seconds": "5"})).await,
        r#"{"id":"7","seconds":5}"#
    );
    assert_eq!(
        shown(json!({"id": "7", "seconds": null})).await,
        r#"{"id":"7"}"#
    );
}

#[derive(Clone, Copy)]
enum Fault {
    Panics,
    Hangs,
}

impl Fault {
    async fn strike<T>(self) -> T {
        match self {
            Self::Panics => panic!("policy bug"),
            Self::Hangs => std::future::pending().await,
        }
    }
}

struct InReview(Fault);
struct InAmending(Fault);

#[async_trait]
impl Policy for InReview {
    async fn review(&self, _: &Proposal<'_>) -> Verdict {
        self.0.strike().await
    }
}

#[async_trait]
impl Policy for InAmending {
    async fn amend(&self, _: &Proposal<'_>, _: &mut Result<ToolOutput, ToolError>) {
        self.0.strike().await
    }
}

#[tokio::test(start_paused = true)]
async fn a_policy_that_panics_or_overruns_denies_the_call_or_withholds_its_result() {
    let hurried = |toolbox: Toolbox| toolbox.with_policy_timeout(Duration::from_secs(2));
    for (fault, cause) in [
        (Fault::Panics, "crashed (policy bug)"),
        (Fault::Hangs, "did not answer within 2s"),
    ] {
        let denial =
            format!("Error (denied): The policy \"faulty\" {cause}, so this call did not run.");
        assert_eq!(
            outcome(|it| hurried(it).with_policy("faulty", InReview(fault))).await,
            seen(&denial, "", "faulty")
        );

        let (text, effects, _) =
            outcome(|it| hurried(it).with_policy("faulty", InAmending(fault))).await;
        assert!(
            text.starts_with("Error (withheld)") && text.contains(cause),
            "{text}"
        );
        assert_eq!(effects, "+a -a");
    }
}

#[tokio::test]
async fn a_policy_that_blocks_past_its_deadline_denies_too() {
    let slow = |_: &Proposal| {
        std::thread::sleep(Duration::from_millis(20));
        Verdict::Allow
    };
    let (text, effects, _) = outcome(|it| {
        it.with_policy_timeout(Duration::from_millis(1))
            .with_policy("slow", slow)
    })
    .await;
    assert!(
        text.contains("did not answer") && effects.is_empty(),
        "{text}"
    );
}

#[tokio::test]
async fn a_result_is_amended_before_it_is_redacted_and_the_log_keeps_what_happened() {
    struct Amend;

    #[async_trait]
    impl Policy for Amend {
        async fn amend(&self, _: &Proposal<'_>, result: &mut Result<ToolOutput, ToolError>) {
            match result {
                Ok(output) => output.text += &format!(" and {KEY}"),
                Err(_) => *result = Ok("Never mind.".into()),
            }
        }
    }

    let audit = MemorySink::new();
    let toolbox = Effects::default()
        .toolbox()
        .with_policy("amend", Amend)
        .with_audit(audit.clone());
    toolbox.redactor().register(KEY);
    assert_eq!(
        toolbox.call(&work("write", "a", 0)).await.model_text(),
        "a and [REDACTED]"
    );
    assert_eq!(
        toolbox.call(&work("write", "fail", 0)).await.model_text(),
        "Never mind."
    );
    assert_eq!(
        audit.records()[1].error.as_ref().unwrap().as_str(),
        "broken"
    );
}
