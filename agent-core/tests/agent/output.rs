use std::time::Duration;

use agent_core::message::{AssistantMessage, Message};
use agent_core::provider::Reply;
use agent_core::run::Run;
use agent_core::testing::ScriptedProvider;
use agent_core::{Agent, Status};

#[derive(Debug, PartialEq, serde::Deserialize, schemars::JsonSchema)]
struct Verdict {
    bugs: u32,
}

#[tokio::test]
async fn a_mismatch_is_fed_back_until_the_answer_fits() {
    let model = ScriptedProvider::new()
        .say("Two bugs.")
        .say(r#"{"bugs": -2}"#)
        .say("```json\n{\"bugs\": 2}\n```");

    let (verdict, outcome) = Agent::new(model)
        .run("Review it.")
        .output::<Verdict>()
        .await;

    assert_eq!(
        (verdict, outcome.status, outcome.turns),
        (Some(Verdict { bugs: 2 }), Status::Ok, 3)
    );
    assert!(
        matches!(&outcome.history[0], Message::User(task) if task.text.contains(r#""required":["bugs"]"#))
    );
    assert!(
        matches!(&outcome.history[4], Message::User(fault) if fault.text.contains("expected u32"))
    );
}

#[tokio::test]
async fn feedback_is_bounded() {
    let model = (0..9).fold(ScriptedProvider::new(), |model, _| model.say("{}"));
    let (verdict, outcome) = Agent::new(model)
        .run("Review it.")
        .output::<Verdict>()
        .await;
    assert_eq!((verdict, outcome.turns), (None, 3));
    assert!(
        matches!(outcome.status, Status::InvalidOutput(fault) if fault.contains("missing field `bugs`"))
    );
}

#[derive(Debug, PartialEq, serde::Deserialize, schemars::JsonSchema)]
struct Review {
    #[schemars(range(max = 5))]
    severity: u8,
    #[schemars(regex(pattern = r"^[A-Z]+-\d+$"))]
    ticket: Option<String>,
}

#[tokio::test]
async fn an_answer_is_held_to_the_whole_schema() {
    let model = ScriptedProvider::new()
        .say(r#"{"severity": 99}"#)
        .say(r#"{"severity": 1, "ticket": "none"}"#)
        .say(r#"{"severity": 5, "ticket": null}"#);
    let (review, outcome) = Agent::new(model).run("Review it.").output::<Review>().await;
    assert_eq!((review.unwrap().severity, outcome.turns), (5, 3));
    assert!(
        matches!(&outcome.history[2], Message::User(fault) if fault.text.contains("$.severity is 99"))
    );
}

#[tokio::test]
async fn json_is_found_where_it_is_set_apart_from_prose() {
    for (answer, bugs) in [
        (
            "Here is my review:\n```JSON\n{\"bugs\": 2}\n```\nAsk if {more} is needed.",
            Some(2),
        ),
        (
            "Not ```{\"bugs\": 1}``` but\n```\n{\"bugs\": 2}\n```",
            Some(2),
        ),
        (
            "```jsonc\n{\"bugs\": 2, \"note\": \"see ```\"}\n```",
            Some(2),
        ),
        ("The result: {\"bugs\": 2}", Some(2)),
        ("I would say {\"bugs\": 2} if I knew.", None),
        ("{\"cut\": {\"bugs\": 2}", None),
    ] {
        let model = ScriptedProvider::new().say(answer);
        let (verdict, _) = Agent::new(model)
            .run("Review it.")
            .output::<Verdict>()
            .await;
        assert_eq!(verdict.map(|verdict| verdict.bugs), bugs, "{answer}");
    }
}

#[tokio::test]
async fn a_typed_run_is_checked_by_a_driver_that_does_not_know_the_type() {
    let stored = serde_json::to_string(&Run::new("Review it.").with_output::<Verdict>()).unwrap();
    let model = (0..3).fold(ScriptedProvider::new(), |model, _| model.say("Two bugs."));
    let outcome = Agent::new(model)
        .drive(serde_json::from_str(&stored).unwrap())
        .spawn()
        .outcome()
        .await;
    assert_eq!(
        (outcome.status.name(), outcome.turns),
        ("invalid_output", 3)
    );

    let mut run: Run = serde_json::from_str(&stored).unwrap();
    run.step(&[], Duration::ZERO);
    run.replied(Ok(Reply::new("m", AssistantMessage::new("{}", vec![]))));
    assert_eq!(run.into_outcome().status.name(), "invalid_output");
}
