use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use agent_core::message::{AssistantMessage, ToolCall};
use agent_core::testing::ScriptedProvider;
use agent_core::{CancellationToken, Status, Toolbox};
use agent_tools::coding::ask_user;
use serde_json::json;

use crate::{calling, preset, project, results, run};

#[tokio::test]
async fn questions_come_one_at_a_time_and_redacted() {
    let is_open = Arc::new(AtomicBool::new(false));
    let tool = ask_user(move |question| {
        let is_open = is_open.clone();
        async move {
            assert!(!is_open.swap(true, Ordering::SeqCst));
            tokio::task::yield_now().await;
            is_open.store(false, Ordering::SeqCst);
            Some(format!("{} {:?}", question.text.len(), question.options))
        }
    });
    let token = format!("ghp_{}", "q7Zk2Xv9Lm4T".repeat(3));
    let calls = [
        json!({"question": "Which?", "options": ["a", "b"]}),
        json!({"question": token}),
        json!({"question": " "}),
    ];
    let turn = AssistantMessage::new("", calls.map(|call| ToolCall::new("ask_user", call)).into());
    let model = ScriptedProvider::new().turn(turn).say("Done.");
    let dir = project(&[]);
    let preset = preset(&dir).with_toolbox(Toolbox::new().with_tool(tool).unwrap());

    let results = results(&run(preset, &model).await.history);
    assert_eq!(results[0].text(), r#"6 ["a", "b"]"#);
    assert_eq!(
        results[1].text(),
        format!("{} []", agent_core::text::MASK.len())
    );
    assert_eq!(results[2].error().unwrap().as_str(), "invalid_arguments");
}

#[tokio::test]
async fn with_nobody_to_ask_the_model_is_told_to_go_on() {
    let model = calling([("ask_user", json!({"question": "Which?"}))]);
    let history = run(preset(&project(&[])), &model).await.history;
    assert_eq!(results(&history)[0].error().unwrap().as_str(), "no_answer");
}

#[tokio::test]
async fn an_open_question_does_not_hold_up_an_interrupt() {
    let interrupt = CancellationToken::new();
    let trigger = interrupt.clone();
    let tool = ask_user(move |_| {
        trigger.cancel();
        std::future::pending()
    });
    let dir = project(&[]);
    let preset = preset(&dir).with_toolbox(Toolbox::new().with_tool(tool).unwrap());
    let agent = preset
        .agent(calling([("ask_user", json!({"question": "Which?"}))]))
        .unwrap();
    assert_eq!(
        agent.run("Go.").cancel_on(interrupt).await.status,
        Status::Cancelled
    );
}
