use agent_core::message::Message;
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
