//! An editor that is slow to read. The clock is paused, so a sleep ends only once the agent has done all that it can.

use std::time::Duration;

use agent_core::store::MemoryStore;
use agent_core::tool::{FnTool, ToolContext};
use agent_core::{Agent, Conversation};
use tokio::time::sleep;

use crate::*;

const OVER_A_MEBIBYTE: usize = 1_200_000;

async fn serve(agent: Agent, workspace: &tempfile::TempDir) -> Editor {
    let open = move |request: SessionRequest| {
        let chat = Conversation::open(agent.clone(), request.store, request.log);
        async { Ok(Session::new(chat.await?)) }
    };
    let mut editor = Editor::connect(AcpAgent::new(Arc::new(MemoryStore::new()), open)).await;
    editor.new_session(workspace.path()).await;
    editor
}

/// How many updates show a call's ten steps, to an editor that reads nothing meanwhile and has `unread` bytes of text.
async fn progress_updates(unread: usize) -> usize {
    let build = FnTool::new("build", "Builds.", |_: (), cx: ToolContext| async move {
        for step in 0..10 {
            cx.progress().report(&format!("step {step}\n"));
            sleep(Duration::from_secs(1)).await;
        }
        cx.cancellation().cancelled().await;
        Ok("stopped")
    });
    let call = ToolCall::new("build", json!({}));
    let turn = AssistantMessage::new(".".repeat(unread), vec![call]);
    let toolbox = Toolbox::new().with_tool(build).unwrap();
    let agent = Agent::new(model().turn(turn)).with_toolbox(toolbox);
    let workspace = tempfile::tempdir().unwrap();
    let mut editor = serve(agent, &workspace).await;

    editor.begin("Build.").await;
    sleep(Duration::from_secs(15)).await;
    editor.next(|it| it.to_string().contains("step 9")).await;
    let updates = editor.updates("tool_call_update");
    let has_steps = |update: &&Value| update.to_string().contains("step 0");
    updates.iter().filter(has_steps).count()
}

#[tokio::test(start_paused = true)]
async fn progress_is_skipped_until_the_editor_has_caught_up() {
    assert_eq!(progress_updates(1_000).await, 10);
    assert_eq!(progress_updates(OVER_A_MEBIBYTE).await, 1);
}

#[tokio::test(start_paused = true)]
async fn a_replay_waits_until_the_editor_has_caught_up() {
    let model = model().say(".".repeat(OVER_A_MEBIBYTE)).say("Short.");
    let workspace = tempfile::tempdir().unwrap();
    let mut editor = serve(Agent::new(model), &workspace).await;
    editor.prompt("First.").await;
    editor.prompt("Second.").await;
    editor.seen.clear();

    let params = json!({"sessionId": editor.session, "cwd": workspace.path(), "mcpServers": []});
    let load = editor.request("session/load", params).await;
    sleep(Duration::from_secs(1)).await;
    // Its error joins the output behind all that has been replayed so far.
    let marker = editor.request("marker", json!({})).await;
    sleep(Duration::from_secs(1)).await;
    editor.response(marker).await;
    assert_eq!(editor.text("user_message_chunk"), "First.");

    editor.response(load).await;
    assert_eq!(editor.text("user_message_chunk"), "First.Second.");
}
