use agent_core::store::MemoryStore;
use agent_core::{Agent, Conversation};

use crate::*;

#[tokio::test]
async fn a_load_by_another_agent_replays_the_history_and_goes_on() {
    let plan = ToolCall::new("write_todos", json!({"todos": [{"content": "Write"}]}));
    let model = model()
        .turn(calls([plan, write("a.txt", "a")]))
        .say("One.")
        .say("Two.");
    let host = Host::allowing_all(model);
    let mut editor = host.editor().await;
    editor.prompt("First.").await;
    let session = editor.session.clone();
    editor.leave().await;

    let mut editor = Editor::connect(host.agent()).await;
    let response = editor.load(&session, &host.project()).await;
    assert_eq!(response["result"]["modes"]["currentModeId"], "allow_all");
    assert_eq!(editor.text("user_message_chunk"), "First.");
    assert_eq!(editor.text("agent_message_chunk"), "One.");
    let call = &editor.calls()[1];
    assert_eq!(
        (&call["title"], &call["status"]),
        (&json!("Write a.txt"), &json!("completed"))
    );
    assert_eq!(editor.updates("plan")[0]["entries"][0]["content"], "Write");

    editor.prompt("Second.").await;
    assert_eq!(host.heard(), ["First.", "Second."]);
    editor.prompt("/undo").await;
    editor.prompt("/undo").await;
    assert_eq!(host.read("a.txt"), None);
}

#[tokio::test]
async fn a_session_loads_only_by_its_own_id_into_its_own_workspace() {
    let host = Host::new(model().say("Fine."));
    let other = host.dir.path().join("other");
    std::fs::create_dir(&other).unwrap();
    let mut editor = host.editor().await;
    let session = editor.session.clone();
    let id = session.as_str().unwrap();

    let unknown = "00000000-0000-4000-8000-000000000000";
    for wrong in [
        format!("../acp-sessions/{id}"),
        format!("{{{id}}}"),
        unknown.into(),
        "x".repeat(999),
        "".into(),
    ] {
        assert_error(
            &editor.load(&wrong.into(), &host.project()).await,
            -32002,
            "no such session",
        );
    }
    assert_error(
        &editor.load(&session, &other).await,
        -32602,
        "belongs to the workspace",
    );
    editor.set_mode("read_only").await;
    let response = editor.load(&session, &other.join("../project/")).await;
    assert_eq!(response["result"]["modes"]["currentModeId"], "read_only");
    editor.prompt("Hello.").await;
}

#[tokio::test]
async fn a_running_prompt_holds_up_only_its_own_session() {
    let host = Host::new(model().hang().say("Second.").say("First."));
    let mut editor = host.editor().await;
    let first = editor.session.clone();
    let waiting = editor.begin("Wait.").await;
    while host.model.requests().is_empty() {
        tokio::time::sleep(std::time::Duration::from_millis(5)).await;
    }
    let refused = editor.begin("Too soon.").await;
    assert_error(
        &editor.response(refused).await,
        -32600,
        "a prompt is running",
    );
    assert_error(
        &editor.load(&first, &host.project()).await,
        -32600,
        "a prompt is running",
    );

    editor.new_session(&host.project()).await;
    editor.cancel().await;
    editor.prompt("Other.").await;
    assert_eq!(host.heard(), ["Other."]);
    assert!(!editor.seen.iter().any(|message| message["id"] == waiting));

    // An editor need not wait for the cancelled prompt's response.
    editor.session = first;
    editor.cancel().await;
    editor.prompt("Go on.").await;
    assert_eq!(editor.stop_reason(waiting).await, "cancelled");
    assert_eq!(host.heard(), ["Wait.", "Go on."]);
}

#[tokio::test]
async fn a_prompt_is_also_cancelled_as_a_request_or_by_a_close() {
    let host = Host::new(model().hang().hang());
    let mut editor = host.editor().await;
    let prompt = editor.begin("Wait.").await;
    editor
        .send(json!({"method": "$/cancel_request", "params": {"requestId": prompt}}))
        .await;
    assert_eq!(editor.stop_reason(prompt).await, "cancelled");

    let prompt = editor.begin("Wait.").await;
    let closed = editor
        .call("session/close", json!({"sessionId": editor.session}))
        .await;
    assert_eq!(closed["result"], json!({}));
    assert_eq!(editor.stop_reason(prompt).await, "cancelled");
    let prompt = editor.begin("Gone.").await;
    assert_error(&editor.response(prompt).await, -32002, "load it");
}

#[tokio::test]
async fn sessions_are_listed_by_workspace_and_resumed_without_a_replay() {
    let host = Host::new(model().say("One.").say("Two."));
    let other = host.dir.path().join("other");
    std::fs::create_dir(&other).unwrap();
    let mut editor = Editor::connect(host.agent()).await;
    editor.new_session(&other).await;
    let session = editor.new_session(&host.project()).await;
    editor.prompt(&format!("Use {SECRET}")).await;
    editor.leave().await;

    let mut editor = Editor::connect(host.agent()).await;
    let all = editor.call("session/list", json!({})).await;
    assert_eq!(all["result"]["sessions"].as_array().unwrap().len(), 2);
    let here = editor
        .call("session/list", json!({"cwd": host.project()}))
        .await;
    let [listed] = &here["result"]["sessions"].as_array().unwrap()[..] else {
        panic!("{here}")
    };
    assert_eq!(
        (&listed["sessionId"], &listed["title"]),
        (&session, &json!("Use [REDACTED]"))
    );
    assert_error(
        &editor.call("session/list", json!({"cursor": "?"})).await,
        -32602,
        "cursor",
    );

    editor
        .call(
            "session/resume",
            json!({"sessionId": session, "cwd": host.project()}),
        )
        .await;
    editor.session = session;
    editor.prompt("More.").await;
    assert_eq!(editor.text("agent_message_chunk"), "Two.");
    assert_eq!(host.heard().len(), 2);
}

#[tokio::test]
async fn a_server_that_cannot_start_is_told_of_once_and_fails_no_session() {
    let host = Host::new(model().say("One.").say("Two."));
    let refusing = test_support::Server::start(|_| test_support::Response::new(404));
    let servers = json!([
        {"name": "program", "command": host.project().join("server"), "args": [], "env": []},
        {"type": "sse", "name": "old", "url": refusing.url("/sse"), "headers": []},
        {"type": "http", "name": "gone", "url": refusing.url("/mcp"), "headers": []},
    ]);
    let mut editor = Editor::connect(host.agent()).await;
    let response = editor
        .call(
            "session/new",
            json!({"cwd": host.project(), "mcpServers": servers}),
        )
        .await;
    editor.session = response["result"]["sessionId"].clone();
    editor.prompt("First.").await;
    editor.prompt("Second.").await;

    let said = editor.text("agent_message_chunk");
    assert_eq!(said.matches("Warning: ").count(), 3, "{said}");
    assert!(
        ["program", "old", "gone", "One.", "Two."]
            .iter()
            .all(|word| said.contains(word)),
        "{said}"
    );
    assert!(refusing.request_count() > 0);
}

#[tokio::test]
async fn two_sessions_in_one_workspace_have_their_own_answers_and_undo() {
    let model = model()
        .turn(calls([write("a.txt", "a"), write("both.txt", "a")]))
        .turn(calls([write("both.txt", "b")]))
        .say("Second.")
        .say("First.");
    let host = Host::new(model);
    let mut editor = host.editor().await;
    let first = editor.session.clone();
    let waiting = editor.begin("One.").await;
    let question = editor.question().await;
    editor.choose(&question, "allow_always").await;
    let open_question = editor.question().await;

    let second = editor.new_session(&host.project()).await;
    let prompt = editor.begin("Two.").await;
    let question = editor.question().await;
    assert_eq!(question["params"]["sessionId"], second);
    editor.choose(&question, "allow_once").await;
    editor.stop_reason(prompt).await;
    assert_eq!(host.read("a.txt"), None);

    editor.choose(&open_question, "allow_once").await;
    editor.stop_reason(waiting).await;
    assert_eq!(host.read("a.txt").unwrap(), "a");
    editor.session = first;
    editor.prompt("/undo").await;
    assert_eq!(host.read("a.txt"), None);
    assert_eq!(host.read("both.txt").unwrap(), "b");
}

#[tokio::test]
async fn open_sessions_are_limited_and_a_list_repeats_none_though_one_is_added_between_pages() {
    let open = |request: SessionRequest| async move {
        let chat = Conversation::open(Agent::new(model()), request.store, request.log).await?;
        Ok(Session::new(chat))
    };
    let project = tempfile::tempdir().unwrap();
    let mut editor = Editor::connect(AcpAgent::new(Arc::new(MemoryStore::new()), open)).await;
    let mut opened = Vec::new();
    for _ in 0..256 {
        opened.push(editor.new_session(project.path()).await.to_string());
    }
    let one_more = json!({"cwd": project.path(), "mcpServers": []});
    let refused = editor.call("session/new", one_more).await;
    assert_error(&refused, -32600, "close one first");

    let first = editor.call("session/list", json!({})).await;
    let latest = json!({"sessionId": editor.session});
    editor.call("session/close", latest).await;
    editor.new_session(project.path()).await;
    let cursor = json!({"cursor": first["result"]["nextCursor"]});
    let second = editor.call("session/list", cursor).await;
    assert!(second["result"]["nextCursor"].is_null());
    let pages = [&first, &second].map(|page| page["result"]["sessions"].as_array().unwrap());
    assert_eq!(pages.map(Vec::len), [200, 56]);
    let listed = Vec::from_iter(pages.into_iter().flatten());
    assert!(
        listed.is_sorted_by(|one, next| one["updatedAt"].as_str() >= next["updatedAt"].as_str())
    );
    let mut listed = Vec::from_iter(listed.iter().map(|it| it["sessionId"].to_string()));
    listed.sort();
    opened.sort();
    assert_eq!(listed, opened);
}

#[tokio::test]
async fn a_warning_is_a_notice_for_an_editor_that_takes_those() {
    let host = Host::new(model().say("Fine."));
    let mut editor = Editor::connect(host.agent()).await;
    let capabilities = json!({"session": {"notices": {}}});
    let hello = json!({"protocolVersion": 1, "clientCapabilities": capabilities});
    editor.call("initialize", hello).await;
    let server =
        json!({"name": "tool", "command": host.project().join("none"), "args": [], "env": []});
    let session = json!({"cwd": host.project(), "mcpServers": [server]});
    editor.session = editor.call("session/new", session).await["result"]["sessionId"].clone();
    editor.prompt("Go.").await;

    let notice = &editor.updates("notice")[0];
    assert_eq!(notice["severity"], "warning");
    assert!(notice["title"].as_str().unwrap().contains("tool"));
    assert_eq!(editor.text("agent_message_chunk"), "Fine.");
}

#[tokio::test]
async fn a_long_replay_waits_for_the_editor_and_arrives_whole() {
    let host = Host::new(model().say("1").say("2").say("3").say("4"));
    let mut editor = host.editor().await;
    let long = "word ".repeat(100_000);
    for _ in 0..4 {
        editor.prompt(&long).await;
    }
    let session = editor.session.clone();
    let mut editor = Editor::connect(host.agent()).await;
    let response = editor.load(&session, &host.project()).await;
    assert!(response["error"].is_null(), "{response}");
    assert_eq!(editor.text("user_message_chunk").len(), 4 * long.len());
    assert_eq!(editor.text("agent_message_chunk"), "1234");
}
