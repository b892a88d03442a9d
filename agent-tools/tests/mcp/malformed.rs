//! Answers that are not quite JSON-RPC. Each gives a result or an error at once, however it is carried.

use crate::*;

const MAX_BYTES: usize = 100_000;

/// What the server sends, then the error's code, if any, and a part of the text.
fn cases() -> Vec<(String, Option<&'static str>, &'static str)> {
    let answer = |result: &str| format!(r#"{{"result":{result},"jsonrpc":"2.0","id":$ID}}"#);
    let text = |text: &str| {
        answer(&format!(
            r#"{{"content":[{{"type":"text","text":"{text}"}}]}}"#
        ))
    };
    let data = |value: &str| answer(&format!(r#"{{"structuredContent":{{"v":{value}}}}}"#));
    let nested = |depth| "[".repeat(depth) + &"]".repeat(depth);
    let bad = Some("mcp_error");
    let log = r#"{"jsonrpc":"2.0","method":"notifications/message","params":7}"#;
    vec![
        (text(r"a\ud83db"), None, "a\u{fffd}b"),
        (
            text(r"\ude00\ud83d\ude00\ud83d"),
            None,
            "\u{fffd}😀\u{fffd}",
        ),
        (text(r"NaN \\ud83d"), None, r"NaN \ud83d"),
        (text("a$FFb"), None, "a\u{fffd}b"),
        (text("a\tb"), None, "a\tb"),
        (format!("\u{feff}{}", text("marked")), None, "marked"),
        (format!("loading...{}", text("late")), None, "late"),
        (format!("[{log},{}]", text("batched")), None, "batched"),
        (format!("{log}{}", text("joined")), None, "joined"),
        (
            data("[NaN,Infinity,-Infinity,1e999]"),
            None,
            r#"["NaN","Infinity","-Infinity","1e999"]"#,
        ),
        (data(&nested(124)), None, "nested too deeply"),
        (data(&nested(40_000)), None, "nested too deeply"),
        (
            answer(
                r#"{"content":[{"type":"hologram"},7,{"type":"text","text":"kept","annotations":1}]}"#,
            ),
            None,
            "[hologram left out: only text and images can be shown]\n[content left out: it has no type]\nkept",
        ),
        (
            answer(r#"{"content":[],"tools":[],"resources":[],"_meta":3}"#),
            None,
            "[no output]",
        ),
        (
            r#"{"id":"$ID","error":null,"result":{"content":null}}"#.into(),
            None,
            "[no output]",
        ),
        (answer("null"), bad, "unreadable"),
        (
            answer(r#"{"resultType":"input_required","requestState":"s"}"#),
            bad,
            "needs input",
        ),
        (answer(r#"{"content":[1 2]}"#), bad, "not JSON"),
        (text(r"\x"), bad, "not JSON"),
        (text(r#"a"b"#), bad, "not JSON"),
        (
            r#"{"jsonrpc":"2.0","id":$ID,"result":{"content":[{"ty"#.into(),
            bad,
            "not JSON",
        ),
        (r#"{"result":{"content":[{"ty"#.into(), bad, "not JSON"),
        (
            r#"{"jsonrpc":"2.0","id":$ID}"#.into(),
            bad,
            "neither a result",
        ),
        (
            r#"{"jsonrpc":"2.0","id":$ID,"error":"boom"}"#.into(),
            bad,
            "boom",
        ),
        (
            r#"{"jsonrpc":"2.0","id":null,"error":{"code":-32700,"message":"what?"}}"#.into(),
            bad,
            "what?",
        ),
        (
            text(&"x".repeat(MAX_BYTES)),
            Some("too_large"),
            "`max_message_bytes`",
        ),
    ]
}

async fn check_all(host: &Host) {
    for (sent, code, part) in cases() {
        let result = host.call("raw", json!({"text": sent})).await;
        let found = result.error().map(|code| code.as_str());
        assert_eq!(found, code, "{sent:.200}: {result:?}");
        assert_says(result.text(), &[part]);
    }
    assert_says(host.call("echo", json!({})).await.text(), &["echo"]);
}

#[tokio::test]
async fn on_pipes() {
    let mut host = Host::new();
    host.start(host.mock("fragile").max_message_bytes(MAX_BYTES))
        .await;
    check_all(&host).await;
}

#[cfg(feature = "mcp-http")]
#[tokio::test]
async fn in_a_body_and_in_an_event() {
    use test_support::Response;

    let body = |bytes: Vec<u8>| Response::ok("application/json", bytes);
    let event =
        |bytes: Vec<u8>| remote::stream([b"data: ", &*bytes, b"\n\n"].concat()).then_stall();
    for carry in [body, event] {
        let remote = remote::answering("raw", move |request| carry(mock::raw(&request.json())));
        let mut host = Host::new();
        host.connect(remote::at(&remote).max_message_bytes(MAX_BYTES))
            .await;
        check_all(&host).await;
    }
}

#[tokio::test]
async fn a_log_line_is_no_answer() {
    let mut host = Host::new();
    host.start(host.mock("fragile")).await;
    let lines = [
        r#"{"level":"warn","id":$ID,"error":"slow"}"#,
        r#"{"level":"info","result":"saved"}"#,
        r#"[{"result":1},{"result":2}]"#,
        "{ id: $ID, result: 5 }",
        r#"sending {"jsonrpc":"2.0","id":$ID,"result":{"cont..."#,
        r#"{"jsonrpc":"2.0","id":null,"error":{"code":-32601,"message":"no such notification"}}"#,
        r#"{"jsonrpc":"2.0","id":$ID,"result":{"structuredContent":"right"}}"#,
    ];
    let result = host.call("raw", json!({"text": lines.join("\n")})).await;
    assert_eq!(result.text(), r#""right""#);
}

#[tokio::test]
async fn a_request_that_cannot_be_read_gets_a_protocol_error() {
    let mut host = Host::new();
    host.start(host.mock("plain").max_message_bytes(MAX_BYTES))
        .await;
    for request in [
        json!({"method": 7}),
        json!({"method": "ping", "params": "x".repeat(MAX_BYTES)}),
    ] {
        assert_says(
            host.call("ask", request).await.text(),
            &[r#""id":"q""#, "-32600"],
        );
    }
}

const NAMELESS: &str = r#"{"result":{"content":[{"ty"#;

/// Has the server send `lines` for a call to `raw`, while an earlier call waits. Gives the results in that order.
async fn beside_a_waiting_call(lines: &[&str]) -> (ToolResult, ToolResult) {
    let mut host = Host::new();
    host.start(host.mock("fragile").call_timeout(PATIENCE / 4))
        .await;
    let later = async {
        eventually(|| host.count_in_log("ignore") == 1).await;
        host.call("raw", json!({"text": lines.join("\n")})).await
    };
    tokio::join!(later, host.call("ignore", json!({})))
}

#[tokio::test]
async fn a_broken_answer_with_no_id_fails_the_call_that_gets_no_other() {
    let answer = r#"{"jsonrpc":"2.0","id":$ID,"result":{"structuredContent":"right"}}"#;
    for lines in [[NAMELESS, answer], [answer, NAMELESS]] {
        let (answered, other) = beside_a_waiting_call(&lines).await;
        assert_eq!(answered.text(), r#""right""#);
        assert_fails(&other, "mcp_error", &["not JSON"]);
        assert!(!other.text().contains("another call"), "{other:?}");
    }
}

#[tokio::test]
async fn a_broken_answer_that_could_be_either_calls_fails_both_soon() {
    let results = beside_a_waiting_call(&[NAMELESS]).await;
    for result in <[_; 2]>::from(results) {
        assert_fails(&result, "mcp_error", &["not JSON", "another call"]);
    }
}
