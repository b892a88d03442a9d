use agent_core::message::{AssistantMessage, JsonObject};
use agent_core::provider::{
    Delta, ErrorKind, OnDelta, ProviderError, Reply, Request, Retry, Usage,
};
use agent_core::testing::ScriptedProvider;
use agent_core::text::Redactor;
use agent_core::tool::{FnTool, ToolOutput};
use agent_core::{Agent, Provider, Status, Toolbox, Update, async_trait};

use crate::approvals::ask_before_writing;
use crate::support::{Effects, KEY, Logs, Model, turn, work};

async fn story(agent: Agent) -> Vec<String> {
    let mut lines = Vec::new();
    let listener = |update| {
        lines.push(match update {
            Update::Event(event) => event.to_string(),
            other => format!("{other:?}"),
        });
    };
    let _ = agent.run("Go.").on_update(listener).await;
    lines
}

#[tokio::test]
async fn updates_tell_the_story_in_order() {
    let mut thoughtful = turn([work("write", "fail", 0)]);
    thoughtful.reasoning = "Hm.".into();
    let model = ScriptedProvider::new().turn(thoughtful).say("No luck.");
    let expected = [
        "prompt: Go.",
        "turn_start",
        r#"Reasoning("Hm.")"#,
        "thinking: Hm.",
        "call write",
        "result failed: Error (broken): it broke",
        r#"Text("No ")"#,
        r#"Text("luck.")"#,
        "message: No luck.",
        "turn_end",
    ];
    assert_eq!(
        story(Agent::new(model).with_toolbox(Effects::default().toolbox())).await,
        expected
    );
}

#[tokio::test]
async fn a_provider_that_does_not_stream_still_gives_text() {
    let model = Model(|_: Request<'_>| {
        Ok(Reply::new(
            "m",
            AssistantMessage::new("All at once.", vec![]),
        ))
    });
    assert_eq!(story(Agent::new(model)).await[2], r#"Text("All at once.")"#);
}

/// Says its own key a character at a time, then fails with it.
struct Leaky;

#[async_trait]
impl Provider for Leaky {
    async fn complete(
        &self,
        _: Request<'_>,
        on_delta: OnDelta<'_>,
    ) -> Result<Reply, ProviderError> {
        format!("{KEY}!")
            .split_inclusive(|_| true)
            .for_each(|piece| on_delta(Delta::Text(piece)));
        Err(ProviderError::new(
            ErrorKind::Retryable,
            format!("bad key {KEY}"),
        ))
    }

    fn register_secrets(&self, redactor: &Redactor) {
        redactor.register(KEY);
    }
}

#[tokio::test(start_paused = true)]
async fn a_providers_key_shows_nowhere_and_failed_attempts_are_taken_back() {
    let agent = Agent::new(Retry::new(Leaky).with_retries(1));
    let lines = story(agent.clone()).await;
    let pieces = lines.concat().replace(r#"")Text(""#, "");
    assert_eq!(
        pieces.matches(r#"Text("[REDACTED]!")Discard"#).count(),
        2,
        "{lines:?}"
    );
    assert_eq!(
        lines[lines.len() - 2],
        "fatal error: temporary failure: bad key [REDACTED]"
    );
    assert!(!format!("{:?}", agent.run("Go.").await).contains(KEY));
}

#[tokio::test]
async fn a_spawned_run_streams_live_and_can_be_cancelled() {
    let effects = Effects::default();
    let model = ScriptedProvider::new().turn(turn([work("write", "a", 3600)]));
    let mut running = Agent::new(model)
        .with_toolbox(effects.toolbox())
        .run("Go.")
        .spawn();
    while !matches!(running.next().await.unwrap(), Update::Event(event) if event.kind().name() == "tool_call")
    {
    }
    running.cancel();
    assert_eq!(running.outcome().await.status, Status::Cancelled);
    assert_eq!(effects.all(), ["+a"]);
}

#[tokio::test]
async fn spans_follow_the_genai_conventions_and_hold_no_content() {
    let logs = Logs::capture();
    let message = AssistantMessage::new(
        "PRIVATE",
        vec![work("write", "PRIVATE", 0), work("PRIVATE", "a", 0)],
    );
    let model = ScriptedProvider::new()
        .reply(Reply::new("billed-model", message).with_usage(Usage::new(12, 3)))
        .fail(ProviderError::new(ErrorKind::Quota, "PRIVATE"));
    let agent = Agent::new(model)
        .with_system("PRIVATE")
        .with_toolbox(Effects::default().toolbox());

    let _ = agent
        .drive(agent.new_run("PRIVATE").with_session_id("s1"))
        .await;

    let logs = logs.text();
    for field in [
        r#"gen_ai.operation.name="invoke_agent""#,
        r#"gen_ai.operation.name="chat""#,
        r#"gen_ai.operation.name="execute_tool""#,
        r#"gen_ai.conversation.id="s1""#,
        r#"gen_ai.response.model="billed-model""#,
        r#"gen_ai.tool.name="write""#,
        "gen_ai.usage.input_tokens=12",
        r#"error.type="unknown_tool""#,
        r#"error.type="provider_error""#,
    ] {
        assert!(logs.contains(field), "no {field} in {logs}");
    }
    assert!(!logs.contains("PRIVATE"), "{logs}");
}

#[tokio::test]
async fn a_command_that_exits_with_an_error_shows_as_failed() {
    let make = |_: JsonObject, _| async { Ok(ToolOutput::new("no rule").with_exit_code(2)) };
    let toolbox = Toolbox::new()
        .with_tool(FnTool::new("make", "Builds.", make))
        .unwrap();
    let model = ScriptedProvider::new()
        .call("make", serde_json::json!({}))
        .say("It failed.");
    assert_eq!(
        story(Agent::new(model).with_toolbox(toolbox)).await[3],
        "result failed (exit 2): no rule"
    );
}

#[tokio::test]
async fn a_request_for_approval_shows_no_secret() {
    let token = format!("ghp_{}", "a1B2".repeat(9));
    let model = ScriptedProvider::new().turn(turn([work("write", &format!("keys:\n{token}"), 0)]));
    let toolbox = Effects::default()
        .toolbox()
        .with_approval(ask_before_writing);
    let story = story(Agent::new(model).with_toolbox(toolbox)).await;
    assert!(
        story.last().unwrap().contains("[REDACTED]") && !story.concat().contains(&token),
        "{story:?}"
    );
}

#[tokio::test]
async fn updates_serialize_with_their_type() {
    let mut updates = Vec::new();
    let listener = |update| updates.push(serde_json::to_value(update).unwrap());
    let _ = Agent::new(ScriptedProvider::new().say("Hi."))
        .run("Go.")
        .on_update(listener)
        .await;
    assert_eq!(
        (&updates[0]["type"], &updates[0]["data"]["kind"]),
        (&"event".into(), &"user_prompt".into())
    );
    assert_eq!(
        updates[2],
        serde_json::json!({"type": "text", "data": "Hi."})
    );
}
