//! Messages that are broken, too large, too early or oddly saved.

use agent_core::Toolbox;
use reqwest::Method;
use serde_json::{Value, json};

use crate::clients::{ADA, Identity, Messages, Piped, Site, send, tokens};
use crate::{STATELESS, call, saying, server, text};

const LIMIT: usize = 300_000;

fn toolbox() -> Toolbox {
    Toolbox::new().with_tool(saying("hello", "hi")).unwrap()
}

async fn connect() -> Piped {
    let server = server().with_max_message_bytes(LIMIT);
    Piped::connect(server, toolbox(), Identity::new("2025-11-25")).await
}

/// A call with this argument, whose id of 7 comes last.
fn calling_with(argument: impl AsRef<[u8]>) -> Vec<u8> {
    let head =
        br#"{"jsonrpc":"2.0","method":"tools/call","params":{"name":"hello","arguments":{"a":"#;
    [head, argument.as_ref(), br#"}},"id":7}"#].concat()
}

/// Each message, with the code and the id of its error.
fn malformed() -> Vec<(Vec<u8>, i32, Value)> {
    let nested = "[".repeat(100_000) + &"]".repeat(100_000);
    vec![
        ("not json".into(), -32700, Value::Null),
        (r#"{"jsonrpc":"2.0","id":"a","method":"#.into(), -32700, json!("a")),
        (r#"{"jsonrpc":"2.0","id":7,"method":"ping","params":{"n":NaN}}"#.into(), -32700, json!(7)),
        (r#"{"jsonrpc":"2.0","id":7,"result":{"#.into(), -32700, Value::Null),
        (calling_with(b"\"\xff\xfe\""), -32700, json!(7)),
        (calling_with(r#""\ud800""#), -32700, json!(7)),
        (calling_with(nested), -32700, json!(7)),
        (r#"[{"jsonrpc":"2.0","id":7,"method":"ping"}]"#.into(), -32600, Value::Null),
        ("[]".into(), -32600, Value::Null),
        ("42".into(), -32600, Value::Null),
        ("{}".into(), -32600, Value::Null),
        (r#"{"id":7,"method":"ping"}"#.into(), -32600, json!(7)),
        (r#"{"jsonrpc":"2.0","id":7}"#.into(), -32600, json!(7)),
        (r#"{"jsonrpc":"2.0","id":7,"method":1}"#.into(), -32600, json!(7)),
        (r#"{"jsonrpc":"2.0","id":1.5,"method":"ping"}"#.into(), -32600, json!(1.5)),
        (r#"{"jsonrpc":"2.0","id":null,"method":"ping"}"#.into(), -32600, Value::Null),
        (r#"{"jsonrpc":"2.0","id":7,"method":"no/such"}"#.into(), -32601, json!(7)),
        (r#"{"jsonrpc":"2.0","id":7,"method":"prompts/list"}"#.into(), -32601, json!(7)),
        (r#"{"jsonrpc":"2.0","id":7,"method":"tools/call"}"#.into(), -32602, json!(7)),
        (r#"{"jsonrpc":"2.0","id":7,"method":"tools/call","params":{"name":"hello","arguments":[]}}"#.into(), -32602, json!(7)),
        (r#"{"jsonrpc":"2.0","id":7,"method":"tools/list","params":{"cursor":"x"}}"#.into(), -32602, json!(7)),
    ]
}

#[tokio::test]
async fn a_malformed_message_gets_an_error_and_the_connection_goes_on() {
    let mut piped = connect().await;
    let site = Site::start(server().http(tokens(), |_| Ok(toolbox()))).await;
    let mut remote = site.connect(ADA, Identity::new("2025-11-25")).await;
    for (message, code, id) in malformed() {
        let shown = String::from_utf8_lossy(&message[..message.len().min(120)]).into_owned();
        piped.write([&message, &b"\n"[..]].concat()).await;
        let response = send(remote.request(Method::POST).body(message)).await;
        for reply in [piped.next().await, Messages::of(response).next().await] {
            assert_eq!(reply["error"]["code"], code, "{shown} got {reply}");
            assert_eq!(reply["id"], id, "{shown} got {reply}");
        }
    }
    assert_eq!(text(&piped.call("hello", json!({})).await), "hi");
    assert_eq!(text(&remote.call("hello", json!({})).await), "hi");
}

#[tokio::test]
async fn an_oversized_line_gets_an_error_with_its_id_wherever_that_is() {
    let mut client = connect().await;
    let long = json!("\"id\":3}".repeat(LIMIT));
    let id_first =
        json!({"id": "first", "jsonrpc": "2.0", "method": "ping", "params": {"a": long}});
    let lines = [
        (calling_with(long.to_string()), json!(7)),
        (id_first.to_string().into(), json!("first")),
        (vec![b'x'; LIMIT + 1], Value::Null),
    ];
    for (line, id) in lines {
        client.write(line).await;
        client.write("\r\n").await;
        let reply = client.next().await;
        assert_eq!(reply["id"], id);
        assert!(
            reply["error"]["message"]
                .as_str()
                .unwrap()
                .contains("300000 bytes"),
            "{reply}"
        );
    }
    let ping = r#"{"jsonrpc":"2.0","id":9,"method":"ping"}"#;
    client
        .write(ping.to_owned() + &" ".repeat(LIMIT - ping.len()) + "\n")
        .await;
    assert_eq!(client.next().await["result"], json!({}));
}

#[tokio::test]
async fn an_oversized_body_is_refused() {
    let server = server().with_max_message_bytes(1_000);
    let site = Site::start(server.http(tokens(), |_| Ok(toolbox()))).await;
    let mut client = site.connect(ADA, Identity::new(STATELESS)).await;
    let mut refused = client
        .begin("tools/call", call("hello", json!({"a": "x".repeat(1_000)})))
        .await;
    assert_eq!(refused.response.status(), 413);
    assert_eq!(refused.next().await["error"]["code"], -32600);
    assert_eq!(client.status().await, 200);
}

#[tokio::test]
async fn what_comes_before_initialize_does_not_spoil_it() {
    let mut client = Piped::start(server(), toolbox(), Identity::new("2025-11-25"));
    client
        .send(&json!({"jsonrpc": "2.0", "id": 1, "result": {}}))
        .await;
    client
        .send(&json!({"jsonrpc": "2.0", "method": "notifications/initialized"}))
        .await;
    for (method, params) in [
        ("tools/call", call("hello", json!({}))),
        ("initialize", json!({})),
    ] {
        let reply = client.ask(method, params).await;
        assert!(
            reply["error"]["message"]
                .as_str()
                .unwrap()
                .contains("send initialize"),
            "{reply}"
        );
    }
    assert_eq!(client.ask("ping", json!({})).await["result"], json!({}));
    client.ask("initialize", client.identity.greeting()).await;
    assert_eq!(text(&client.call("hello", json!({})).await), "hi");
}

#[tokio::test]
async fn over_http_a_request_without_a_session_is_told_how_to_begin() {
    let site = Site::start(server().http(tokens(), |_| Ok(toolbox()))).await;
    let mut client = site.connect(ADA, Identity::new("2025-11-25")).await;
    client.session = None;
    for method in ["tools/list", "initialize"] {
        let mut refused = client.begin(method, json!({})).await;
        assert_eq!(refused.response.status(), 400);
        assert!(refused.next().await.to_string().contains("send initialize"));
    }
    assert_eq!(send(client.request(Method::GET)).await.status(), 405);
}

#[tokio::test]
async fn notifications_and_responses_get_no_answer() {
    let mut client = connect().await;
    let unanswered = [
        json!({"jsonrpc": "2.0", "method": "notifications/no_such"}),
        json!({"jsonrpc": "2.0", "method": "notifications/cancelled", "params": 1}),
        json!({"jsonrpc": "2.0", "method": "notifications/cancelled", "params": {"requestId": 99}}),
        json!({"jsonrpc": "2.0", "method": "tools/call", "params": call("hello", json!({}))}),
        json!({"jsonrpc": "2.0", "id": 99, "result": {}}),
        json!({"jsonrpc": "2.0", "id": null, "error": "wrong"}),
    ];
    for message in &unanswered {
        client.send(message).await;
    }
    assert_eq!(client.finish().await, [] as [Value; 0]);
}

#[tokio::test]
async fn a_file_as_people_save_it_reads_like_a_clean_one() {
    let mut client = Piped::start(server(), toolbox(), Identity::new("2025-06-18"));
    let greeting = client
        .identity
        .request("initialize", client.identity.greeting());
    let hello = client
        .identity
        .request("tools/call", call("hello", json!({})));
    client
        .write(format!(
            "\u{FEFF}{greeting}\r\n\r\n \t\n\u{FEFF}\r\n{hello}\r\n  {hello}\n{hello}"
        ))
        .await;
    let replies = client.finish().await;
    assert_eq!(replies[1..].iter().map(text).collect::<Vec<_>>(), ["hi"; 3]);
}

#[tokio::test]
async fn no_input_is_a_clean_end() {
    let client = Piped::start(server(), toolbox(), Identity::new(STATELESS));
    assert_eq!(client.finish().await, [] as [Value; 0]);
}

#[tokio::test]
async fn no_damage_to_a_message_stops_the_server_or_costs_the_next_one() {
    let mut random = fastrand::Rng::with_seed(19);
    let mut client = connect().await;
    for n in 0..500 {
        let mut line = calling_with(r#"["é",{"id":1.5},null]"#);
        for _ in 0..random.usize(1..4) {
            let at = random.usize(..line.len());
            match random.bool() {
                true => line[at] = random.choice(*b"{}[]\",:\\0 \xff\r\n").unwrap(),
                false => drop(line.remove(at)),
            }
        }
        client.write(line).await;
        client.write("\n").await;
        client
            .send(&json!({"jsonrpc": "2.0", "id": format!("ping {n}"), "method": "ping"}))
            .await;
        while client.next().await["id"] != format!("ping {n}") {}
    }
    client.finish().await;
}
