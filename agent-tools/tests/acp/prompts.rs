use agent_core::provider::{ErrorKind, Finish, ProviderError, Reply};

use crate::*;

const DOT: &str = "R0lGODlhAQABAIAAAAAAAP///ywAAAAAAQABAAACAkQBADs=";

#[tokio::test]
async fn text_and_reasoning_are_streamed_without_secrets() {
    let mut turn = AssistantMessage::new(format!("It is {SECRET}."), Vec::new());
    turn.reasoning = "Let me see.".into();
    let host = Host::new(model().turn(turn));
    let mut editor = host.editor().await;
    editor.prompt("What is it?\nSay.").await;
    assert_eq!(editor.text("agent_thought_chunk"), "Let me see.");
    assert_eq!(editor.text("agent_message_chunk"), "It is [REDACTED].");
    assert_eq!(
        editor.updates("session_info_update")[0]["title"],
        "What is it?"
    );
}

#[tokio::test]
async fn each_end_has_its_true_reason_or_an_error() {
    let ending =
        |finish| Reply::new("m", AssistantMessage::new("Par", Vec::new())).with_finish(finish);
    let outage = ProviderError::new(ErrorKind::Permanent, format!("bad key {SECRET}"));
    let model = model()
        .reply(ending(Finish::CutOff))
        .reply(ending(Finish::Refused));
    let host = Host::new(model.fail(outage).say("Fine."));
    let mut editor = host.editor().await;
    for (text, reason) in [("Long.", "max_tokens"), ("Wicked.", "refusal")] {
        let prompt = editor.begin(text).await;
        assert_eq!(editor.stop_reason(prompt).await, reason);
    }
    let prompt = editor.begin("Unlucky.").await;
    let response = editor.response(prompt).await;
    assert_error(&response, -32603, "bad key [REDACTED]");
    assert_eq!(response["error"]["data"]["status"], "provider_error");

    editor.prompt("Last.").await;
    assert_eq!(host.heard(), ["Long.", "Unlucky.", "Last."]);
}

#[tokio::test]
async fn a_bare_conversation_is_served_to_its_limit() {
    let open = |request: SessionRequest| async move {
        let limits = agent_core::Limits::default().with_max_turns(1);
        let agent = agent_core::Agent::new(model().call("nothing", json!({}))).with_limits(limits);
        Ok(Session::new(
            agent_core::Conversation::open(agent, request.store, request.log).await?,
        ))
    };
    let store = Arc::new(agent_core::store::MemoryStore::new());
    let mut editor = Editor::connect(AcpAgent::new(store, open).with_name("mine", "2")).await;
    assert_eq!(
        editor.seen[0]["result"]["agentInfo"],
        json!({"name": "mine", "version": "2"})
    );
    let dir = tempfile::tempdir().unwrap();
    editor.new_session(dir.path()).await;
    let prompt = editor.begin("Go.").await;
    assert_eq!(editor.stop_reason(prompt).await, "max_turn_requests");
}

#[tokio::test]
async fn images_and_files_reach_the_model_and_no_link_is_read() {
    let host = Host::new(model().say("Seen."));
    let canary = host.dir.path().join("canary");
    std::fs::write(&canary, "outside").unwrap();
    let uri = |name| format!("file://{}/{name}", host.project().display());
    let embedded = |resource| json!({"type": "resource", "resource": resource});
    let link = |uri| json!({"type": "resource_link", "name": "x", "uri": uri});
    let mut editor = host.editor().await;
    let blocks = json!([
        {"type": "text", "text": "Compare"},
        embedded(json!({"uri": uri("a%20b.rs#L1:2"), "text": "key = ghp_0123456789abcdefghijABCDEFGHIJ012345\n"})),
        {"type": "text", "text": " with "},
        link(uri("src/c.rs")),
        link(format!("file://{}", canary.display())),
        {"type": "image", "mimeType": "image/png", "data": DOT},
        embedded(json!({"uri": uri("dot"), "blob": DOT})),
        embedded(json!({"uri": uri("zip"), "blob": "AAEC"})),
    ]);
    let prompt = editor.begin_blocks(blocks).await;
    assert_eq!(editor.stop_reason(prompt).await, "end_turn");

    let expected = format!(
        "Compare `a b.rs#L1:2` with `src/c.rs` `file://{}` `dot` `zip`\n\n\
         `a b.rs#L1:2`, as the editor has it:\n```\nkey = [REDACTED]\n```\n\n\
         `zip`, as the editor has it:\n```\n[binary, 3 bytes, left out]\n```",
        canary.display()
    );
    assert_eq!(host.heard(), [expected]);
    let request = host.model.requests().remove(0);
    let images = request.messages[0].images().iter();
    let images = Vec::from_iter(images.map(|image| (image.media_type(), image.base64())));
    assert_eq!(images, [("image/gif", DOT); 2]);
}

#[tokio::test]
async fn a_prompt_that_cannot_be_sent_says_why() {
    let host = Host::new(model().say("Fine."));
    let mut editor = host.editor().await;
    for (blocks, words) in [
        (json!([]), "empty"),
        (
            json!([{"type": "image", "mimeType": "image/png", "data": "%%"}]),
            "base64",
        ),
        (
            json!([{"type": "audio", "mimeType": "audio/wav", "data": ""}]),
            "audio",
        ),
        (json!("text"), "parameters"),
    ] {
        let prompt = editor.begin_blocks(blocks).await;
        assert_error(&editor.response(prompt).await, -32602, words);
    }
    editor.prompt("Hello.").await;
}

#[tokio::test]
async fn the_commands_undo_redo_compact_and_count() {
    let model = model()
        .turn(calls([write("a.txt", "a")]))
        .say("Done. ".repeat(500));
    let host = Host::allowing_all(model.say("A summary.").say("No such command."));
    let mut editor = host.editor().await;
    editor.prompt("/undo").await;
    assert_eq!(
        editor.text("agent_message_chunk"),
        "There is no task to undo."
    );
    let commands = &editor.updates("available_commands_update")[0]["availableCommands"];
    assert_eq!(commands.as_array().unwrap().len(), 4);

    editor.prompt("Write.").await;
    editor.prompt("/undo").await;
    assert_eq!(host.read("a.txt"), None);
    editor.prompt(" /redo\n").await;
    assert_eq!(host.read("a.txt").unwrap(), "a");
    editor.prompt("/compact the file names").await;
    assert!(host.heard().concat().contains("the file names"));
    editor.prompt("/cost").await;
    assert!(
        editor
            .text("agent_message_chunk")
            .ends_with("Compacted.$0.0000, 0 tokens")
    );
    editor.prompt("/undo the damage").await;
    assert_eq!(host.heard().pop().unwrap(), "/undo the damage");
}
