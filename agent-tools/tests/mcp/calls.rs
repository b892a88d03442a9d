use agent_core::audit::MemorySink;
use agent_core::tool::ToolSpec;
use agent_core::toolbox::Approval;

use crate::*;

async fn running() -> Host {
    let mut host = Host::new();
    host.start(host.mock("plain").secret_env("TOKEN", "open-sesame".into()))
        .await;
    host
}

#[tokio::test]
async fn arguments_and_results_pass_unchanged() {
    mock::serve_if_asked();
    for role in ["plain", "current"] {
        let (mut host, arguments) = (Host::new(), json!({"text": "é\n\"", "list": [1, null]}));
        host.start(host.mock(role)).await;
        let (first, second) = tokio::join!(
            host.call("echo", arguments.clone()),
            host.call("echo", json!({}))
        );
        assert_eq!(
            [first.text(), second.text()],
            [&format!("echo {arguments}"), "echo {}"]
        );
    }
}

#[tokio::test]
async fn calls_are_approved_redacted_bounded_and_audited() {
    let (mut host, audit) = (running().await, MemorySink::new());
    let policy = |call: &ToolCall, _: &ToolSpec| match call.name.as_str() {
        "mock__die" => Approval::Deny("not that one".into()),
        _ => Approval::Allow,
    };
    host.toolbox = host
        .toolbox
        .with_approval(policy)
        .with_audit(audit.clone())
        .with_max_result_bytes(500);

    assert_fails(
        &host.call("die", json!({})).await,
        "denied",
        &["not that one"],
    );
    assert_eq!(
        host.call("token", json!({})).await.text(),
        "token [REDACTED]"
    );
    assert!(
        host.call("large", json!({"bytes": 9000}))
            .await
            .text()
            .len()
            <= 500
    );
    let records = audit.records();
    let seen: Vec<_> = records
        .iter()
        .map(|r| (r.tool.as_str(), r.error.is_some(), r.truncated))
        .collect();
    assert_eq!(
        seen,
        [
            ("mock__die", true, false),
            ("mock__token", false, false),
            ("mock__large", false, true)
        ]
    );
}

#[tokio::test]
async fn every_kind_of_result_reads_as_text() {
    let host = running().await;
    let blocks = json!([
        {"type": "text", "text": "a"},
        {"type": "audio", "data": "AAAA", "mimeType": "audio/wav"},
        {"type": "resource", "resource": {"uri": "file:///b", "text": "b"}},
        {"type": "resource", "resource": {"uri": "file:///c", "blob": "AAAA"}},
        {"type": "resource_link", "uri": "file:///d", "name": "d"},
    ]);
    let shown = "a\n[audio/wav left out: only text and images can be shown]\n[file:///b]\nb\n\
                 [file:///c left out: only text and images can be shown]\n[link to d: file:///d]";
    for (result, text) in [
        (
            json!({"content": blocks, "structuredContent": {"n": 1}}),
            shown,
        ),
        (
            json!({"content": [], "structuredContent": {"n": 1}}),
            r#"{"n":1}"#,
        ),
        (
            json!({"content": [blocks[4]], "structuredContent": {"n": 1}}),
            "[link to d: file:///d]\n{\"n\":1}",
        ),
        (json!({"content": []}), "[no output]"),
    ] {
        assert_eq!(
            host.call("reply", json!({"result": result}))
                .await
                .model_text(),
            text
        );
    }
}

#[tokio::test]
async fn structured_content_is_shown_unless_the_text_gives_it() {
    let host = running().await;
    let structured = json!({"city": "Zürich", "days": [21, 23]});
    for (text, is_added) in [
        ("Here is the forecast.", true),
        ("Zürich: 21, then 23", false),
        (r#"{ "days": [21, 23], "city": "Z\u00fcrich" }"#, false),
    ] {
        let result =
            json!({"content": [{"type": "text", "text": text}], "structuredContent": structured});
        let added = is_added.then(|| format!("\n{structured}"));
        let result = host.call("reply", json!({"result": result})).await;
        assert_eq!(result.text(), text.to_owned() + &added.unwrap_or_default());
    }
}

#[tokio::test]
async fn images_pass_through_and_a_bad_one_leaves_a_note() {
    const DOT: &str = "R0lGODlhAQABAIAAAAAAAP///ywAAAAAAQABAAACAkQBADs=";
    let host = running().await;
    let image = |data: &str, kind| json!({"type": "image", "data": data, "mimeType": kind});
    let blocks = json!([
        {"type": "text", "text": "before"},
        image(&format!("data:image/png;base64,{DOT}"), "image/png"),
        image(&DOT.replace('=', "").replace("///", "///\r\n"), "image/gif"),
        {"type": "resource", "resource": {"uri": "file:///a", "mimeType": "image/gif", "blob": DOT}},
        image("PHN2Zy8+", "image/svg+xml"),
        image(&DOT[..24], "image/gif"),
        image("", "image/bmp"),
        image("?", "image/png"),
    ]);
    let dot = "[image/gif, 1x1, 35 bytes]";
    let lines = [
        "before",
        dot,
        dot,
        "[file:///a]",
        dot,
        "<svg/>",
        "[image/gif left out: it is cut short or damaged; make it again]",
        "[image/bmp left out: its content is not PNG, JPEG, GIF or WebP; convert it to one of those]",
        "[image/png left out: the server did not send base64]",
    ];
    for is_error in [false, true] {
        let reply = json!({"result": {"content": blocks, "isError": is_error}});
        let result = host.call("reply", reply).await;
        assert_eq!(
            (result.text(), result.error().is_some()),
            (&*lines.join("\n"), is_error)
        );
        let images = Vec::from_iter(result.images().iter().map(|image| image.base64()));
        assert_eq!(images, [DOT; 3]);
    }
}

#[tokio::test]
async fn every_kind_of_failure_has_its_code_and_the_server_goes_on() {
    let host = running().await;
    for (reply, code, text) in [
        (
            json!({"result": {"content": [{"type": "text", "text": "full"}], "isError": true}}),
            "tool_error",
            "full",
        ),
        (
            json!({"error": {"code": -32602, "message": "needs a path"}}),
            "invalid_arguments",
            "needs a path",
        ),
        (
            json!({"error": {"code": -32603, "message": "open-sesame broke"}}),
            "mcp_error",
            "[REDACTED] broke",
        ),
        (json!({"result": {"content": 7}}), "mcp_error", "unreadable"),
    ] {
        assert_fails(&host.call("reply", reply).await, code, &[text]);
    }
}

#[tokio::test]
async fn an_oversized_result_fails_only_its_own_call() {
    let mut host = Host::new();
    host.start(host.mock("plain").max_message_bytes(10_000))
        .await;
    assert_fails(
        &host.call("large", json!({"bytes": 300_000})).await,
        "too_large",
        &["10000 bytes"],
    );
    assert_eq!(
        host.call("large", json!({"bytes": 9_000}))
            .await
            .text()
            .len(),
        9_000
    );
}

#[tokio::test]
async fn a_call_that_times_out_is_cancelled_at_the_server() {
    let mut host = Host::new();
    host.start(host.mock("plain").call_timeout(Duration::from_millis(200)))
        .await;
    assert_fails(&host.call("ignore", json!({})).await, "timeout", &["200ms"]);
    eventually(|| host.dir.path().join("cancelled").exists()).await;
}

#[tokio::test]
async fn a_dropped_call_is_cancelled_at_the_server() {
    let host = running().await;
    tokio::select! {
        result = host.call("ignore", json!({})) => panic!("{result:?}"),
        () = eventually(|| host.dir.path().join("ignored").exists()) => {}
    }
    eventually(|| host.dir.path().join("cancelled").exists()).await;
    assert_eq!(host.call("echo", json!({})).await.text(), "echo {}");
}

#[tokio::test]
async fn a_death_is_explained_to_this_call_and_the_next() {
    let host = running().await;
    for tool in ["die", "echo"] {
        assert_fails(
            &host.call(tool, json!({})).await,
            "mcp_closed",
            &["code 3", "fatal: bad token [REDACTED]"],
        );
    }
}

#[tokio::test]
async fn a_server_may_ping_and_ask_for_nothing_else() {
    let host = running().await;
    assert_says(
        host.call("ask", json!({"method": "ping", "params": {}}))
            .await
            .text(),
        &[r#""result":{}"#],
    );
    for (method, params) in [
        ("roots/list", json!({})),
        (
            "sampling/createMessage",
            json!({"messages": [], "maxTokens": 1}),
        ),
    ] {
        assert_says(
            host.call("ask", json!({"method": method, "params": params}))
                .await
                .text(),
            &["-32601"],
        );
    }
}

#[tokio::test]
async fn replies_to_a_flood_do_not_pile_up() {
    let kept: usize = running()
        .await
        .call("flood", json!({}))
        .await
        .text()
        .parse()
        .unwrap();
    assert!((1..1_500).contains(&kept), "{kept}");
}

#[tokio::test]
async fn shutdown_ends_a_server_whether_it_leaves_or_stays() {
    for role in ["plain", "lingering"] {
        let mut host = Host::new();
        let server = host.start(host.mock(role)).await;
        assert!(!host.server_is_gone());
        server.shutdown().await;
        assert!(host.server_is_gone());
        assert_fails(&host.call("echo", json!({})).await, "mcp_closed", &[]);
    }
}

#[tokio::test]
async fn a_server_lives_as_long_as_its_tools() {
    let mut host = Host::new();
    drop(host.start(host.mock("lingering")).await);
    assert_eq!(host.call("echo", json!({})).await.text(), "echo {}");
    host.toolbox = Toolbox::new();
    eventually(|| host.server_is_gone()).await;
}

#[tokio::test]
async fn no_word_of_a_server_is_logged() {
    let log = tempfile::NamedTempFile::new().unwrap();
    let subscriber = tracing_subscriber::fmt()
        .with_ansi(false)
        .with_max_level(tracing::Level::TRACE);
    subscriber.with_writer(log.reopen().unwrap()).init();
    let (mut host, token) = (Host::new(), "a-made-up-token-for-the-log");

    host.failure(host.mock("refusing").secret_env("TOKEN", token.into()))
        .await;
    let server = host
        .start(host.mock("legacy").secret_env("TOKEN", token.into()))
        .await;
    assert_eq!(
        host.call("token", json!({})).await.text(),
        "token [REDACTED]"
    );
    host.call("reply", json!({"error": {"code": 1, "message": token}}))
        .await;
    server.shutdown().await;

    tracing::trace!("the log works");
    let log = String::from_utf8_lossy(&std::fs::read(&log).unwrap()).into_owned();
    assert!(log.contains("the log works") && !log.contains(token));
}
