use std::sync::Mutex;

use crate::*;

#[tokio::test]
async fn a_wrong_message_gets_a_short_error_and_the_connection_goes_on() {
    let host = Host::new(model().say("Fine."));
    let mut editor = host.editor().await;
    let padding = "x".repeat(1 << 20);
    let huge = format!(
        r#"{{"jsonrpc":"2.0","id":900,"method":"session/prompt","params":"{}"}}"#,
        padding.repeat(33)
    );
    let wrong_type = json!({"jsonrpc": "2.0", "id": 901, "method": "session/new", "params": {"cwd": "/", "mcpServers": padding}});
    for (line, code) in [
        (format!("{{\"broken\": {padding}").into_bytes(), -32700),
        (b"{\"a\": \"\xff\xfe\"}".into(), -32700),
        ("[".repeat(100_000).into_bytes(), -32700),
        (b"[]".into(), -32600),
        (b"17".into(), -32600),
        (br#"{"id": 902, "method": 5}"#.into(), -32600),
        (huge.into_bytes(), -32600),
        (wrong_type.to_string().into_bytes(), -32602),
    ] {
        editor.write(&line).await;
        editor.write(b"\r\n\n").await;
        let response = editor.next(|message| message["error"].is_object()).await;
        assert_eq!(response["error"]["code"], code, "{response}");
        assert!(response.to_string().len() < 5_000);
    }
    for id in [900, 901, 902] {
        assert!(
            editor.seen.iter().any(|response| response["id"] == id),
            "{id} still waits"
        );
    }
    for method in ["session/teleport", "_private", "authenticate"] {
        assert_error(
            &editor.call(method, json!({"methodId": "x"})).await,
            -32601,
            method,
        );
    }
    editor
        .send(json!({"method": "session/cancel", "params": 5}))
        .await;
    editor
        .send(json!({"method": "session/cancel", "params": {"sessionId": "none"}}))
        .await;
    editor
        .send(json!({"id": "never asked", "result": {}}))
        .await;
    editor.write("\u{feff}".as_bytes()).await;
    editor.prompt("Still there?").await;
}

#[tokio::test]
async fn a_wrong_workspace_or_session_is_named() {
    let host = Host::new(model());
    host.write("file", "");
    let mut editor = Editor::connect(host.agent()).await;
    for (cwd, code, words) in [
        (json!("project"), -32602, "absolute"),
        (Value::Null, -32602, "parameters"),
        (json!(host.project().join("missing")), -32602, "cannot open"),
        (json!(host.project().join("file")), -32602, "folder"),
        // The host refuses this one, as the store is in it.
        (json!(host.dir.path()), -32603, "store"),
    ] {
        let response = editor
            .call("session/new", json!({"cwd": cwd, "mcpServers": []}))
            .await;
        assert_error(&response, code, words);
    }
    for method in ["session/prompt", "session/close", "session/set_mode"] {
        let params = json!({"sessionId": "none", "prompt": [], "modeId": "ask"});
        assert_error(
            &editor.call(method, params).await,
            -32002,
            "no such session",
        );
    }
}

#[tokio::test]
async fn an_editor_that_leaves_or_stops_reading_ends_its_tasks() {
    let host = Host::new(model().hang().hang());
    let mut editor = host.editor().await;
    let prompt = editor.begin("Wait.").await;
    let seen = editor.leave().await;
    let response = seen.iter().find(|message| message["id"] == prompt).unwrap();
    assert_eq!(response["result"]["stopReason"], "cancelled");

    let mut editor = host.editor().await;
    editor.begin("Wait.").await;
    editor.stop_reading().await;
}

#[tokio::test]
async fn the_log_holds_nothing_that_was_said() {
    #[derive(Clone, Default)]
    struct Log(Arc<Mutex<Vec<u8>>>);
    impl std::io::Write for Log {
        fn write(&mut self, bytes: &[u8]) -> std::io::Result<usize> {
            self.0.lock().unwrap().write(bytes)
        }
        fn flush(&mut self) -> std::io::Result<()> {
            Ok(())
        }
    }
    let log = Log::default();
    let writer = log.clone();
    let subscriber = tracing_subscriber::fmt()
        .with_max_level(tracing::Level::TRACE)
        .with_span_events(tracing_subscriber::fmt::format::FmtSpan::NEW)
        .with_writer(move || writer.clone());
    // Only a global one is sure to be asked about a callsite that another test has reached first.
    tracing::subscriber::set_global_default(subscriber.finish()).unwrap();

    let host = Host::allowing_all(
        model()
            .turn(calls([write("a.txt", "canary")]))
            .say("canary"),
    );
    let mut editor = host.editor().await;
    editor.send(json!({"id": "canary", "result": {}})).await;
    editor.call("session/new", json!({"cwd": ["canary"]})).await;
    editor.prompt("canary").await;
    editor.leave().await;

    let log = String::from_utf8(log.0.lock().unwrap().clone()).unwrap();
    assert!(
        log.contains("write_file"),
        "the host's own spans are missing: {log}"
    );
    assert!(!log.contains("canary"), "{log}");
}

#[tokio::test]
async fn an_editor_that_falls_too_far_behind_is_given_up() {
    let host = Host::new(model().hang());
    let mut editor = host.editor().await;
    editor.begin("Wait.").await;
    // The error repeats the id.
    let line = format!("{}\n", json!({"id": "x".repeat(1 << 20)}));
    let error = editor.flood(&line, 80).await.unwrap_err();
    assert!(error.to_string().contains("64 MiB"), "{error}");
}
