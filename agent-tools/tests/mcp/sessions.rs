//! Sessions that expire and streams that break, over HTTP.

use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};
use std::sync::{Arc, Mutex};

use test_support::{Response, Server};

use crate::remote::*;
use crate::*;

const CHANGED: &str = r#"{"jsonrpc":"2.0","method":"notifications/tools/list_changed"}"#;

/// Answers `status` for any session but the one that the counter names.
fn forgetful(status: u16) -> (Server, Arc<AtomicUsize>) {
    let counter = Arc::new(AtomicUsize::new(0));
    let current = counter.clone();
    let remote = Server::start(move |request| {
        let current = current.load(Ordering::SeqCst).to_string();
        match request.header(SESSION) {
            None => greeting(request, &current),
            Some(session) if session == current || request.method == "GET" => protocol(request),
            Some(_) => Response::new(status),
        }
    });
    (remote, counter)
}

#[tokio::test]
async fn an_expired_session_is_replaced_once_and_each_call_runs_once() {
    for status in [404, 400] {
        let (remote, session) = forgetful(status);
        let mut host = Host::new();
        host.connect(at(&remote).reconnect()).await;
        session.store(1, Ordering::SeqCst);

        let results = tokio::join!(host.call("write", json!({})), host.call("write", json!({})));
        assert_eq!([results.0.text(), results.1.text()], ["write"; 2]);
        let mut taken = seen(&remote, "write");
        taken.retain(|request| request.header(SESSION) == Some("1"));
        assert_eq!([taken.len(), seen(&remote, "initialize").len()], [2, 2]);
    }
}

#[tokio::test]
async fn a_call_that_two_sessions_turn_away_is_given_up() {
    let remote = answering("write", |_| Response::new(404));
    let mut host = Host::new();
    host.connect(at(&remote).reconnect()).await;
    assert_fails(
        &host.call("write", json!({})).await,
        "mcp_closed",
        &["expired"],
    );
    assert_eq!(seen(&remote, "write").len(), 2);
}

#[tokio::test]
async fn a_call_waits_for_a_server_that_is_out_of_reach() {
    // Another address of loopback, so that no other test takes the port meanwhile.
    let place = || Server::builder().ip([127, 0, 77, 1]);
    let first = place().start(protocol);
    let port = first.addr().port();
    let mut host = Host::new();
    host.connect(at(&first).reconnect()).await;
    drop(first);
    // This call may find a connection that is not yet known to be closed.
    let _ = tokio::time::timeout(Duration::from_millis(100), host.call("echo", json!({}))).await;

    let comeback = async {
        tokio::time::sleep(Duration::from_millis(100)).await;
        place().port(port).start(protocol)
    };
    let (result, second) = tokio::join!(host.call("write", json!({})), comeback);
    assert_eq!(result.text(), "write");
    assert_eq!(seen(&second, "write").len(), 1);
}

#[tokio::test]
async fn by_default_an_expired_session_is_the_end() {
    let (remote, session) = forgetful(404);
    let mut host = Host::new();
    host.connect(at(&remote)).await;
    session.store(1, Ordering::SeqCst);
    for _ in 0..2 {
        assert_fails(
            &host.call("write", json!({})).await,
            "mcp_closed",
            &["gone", "expired"],
        );
    }
    assert_eq!(seen(&remote, "initialize").len(), 1);
}

#[tokio::test]
async fn a_call_that_may_have_run_is_never_sent_again() {
    for (response, code) in [
        (Response::hang_up(), "mcp_closed"),
        (
            Response::ok("application/json", "{").then_drop(),
            "mcp_closed",
        ),
        (stream(": working\n\n").then_drop(), "mcp_closed"),
        (stream("id: 1\n\n"), "mcp_closed"),
        (Response::new(504), "mcp_closed"),
        (Response::new(500), "mcp_closed"),
        (Response::new(400), "mcp_error"),
        (Response::redirect(303, "/mcp"), "mcp_error"),
    ] {
        let remote = answering("write", move |_| response.clone());
        let mut host = Host::new();
        host.connect(at(&remote).reconnect().trust_read_only_hints())
            .await;
        let result = host.call("write", json!({})).await;
        assert_fails(&result, code, &[]);
        let warns = result.text().contains("may have taken effect");
        assert!(warns || result.text().contains("HTTP 400"), "{result:?}");
        assert_eq!(host.call("echo", json!({})).await.text(), "echo");
        assert_eq!(
            [
                seen(&remote, "write").len(),
                seen(&remote, "initialize").len()
            ],
            [1, 1]
        );
    }
}

#[tokio::test]
async fn a_read_only_call_that_is_lost_is_repeated_once() {
    let remote = answering("echo", |_| Response::hang_up());
    let mut host = Host::new();
    host.connect(at(&remote).reconnect().trust_read_only_hints())
        .await;
    assert_fails(&host.call("echo", json!({})).await, "mcp_closed", &[]);
    assert_eq!(seen(&remote, "echo").len(), 2);
}

#[tokio::test]
async fn a_broken_stream_is_resumed_from_its_last_event() {
    let result = Mutex::new(Value::Null);
    let remote =
        Server::start(
            move |request| match (&*subject(request), request.header("last-event-id")) {
                ("write", _) => {
                    *result.lock().unwrap() = text(request, "resumed");
                    stream("id: a\nretry: 100\ndata:\n\nid: b\ndata: {\"cut").then_drop()
                }
                ("GET", Some("a")) => stream("id: c\n\n"),
                ("GET", Some("c")) => stream(format!("data: {}\n\n", result.lock().unwrap())),
                _ => protocol(request),
            },
        );
    let mut host = Host::new();
    host.connect(at(&remote)).await;
    assert_eq!(host.call("write", json!({})).await.text(), "resumed");
    assert_eq!(seen(&remote, "write").len(), 1);
}

#[tokio::test]
async fn the_servers_own_stream_is_taken_up_after_an_outage() {
    let openings = AtomicUsize::new(0);
    let has_grown = AtomicBool::new(false);
    let remote = Server::start(move |request| match &*subject(request) {
        "GET" => match openings.fetch_add(1, Ordering::SeqCst) {
            0 => stream("id: 1\n\n").then_drop(),
            // The server has not yet noticed that the first stream is gone.
            1 => Response::new(409),
            2 => Response::new(500),
            _ => {
                has_grown.store(
                    request.header("last-event-id") == Some("1"),
                    Ordering::SeqCst,
                );
                stream(format!("data: {CHANGED}\n\n")).then_stall()
            }
        },
        "tools/list" if has_grown.load(Ordering::SeqCst) => {
            Response::json(&answer(request, json!({"tools": [{"name": "new"}]})))
        }
        _ => protocol(request),
    });
    let server = Host::new().connect(at(&remote)).await;
    eventually(|| offers(&server, "new")).await;
}

#[tokio::test]
async fn a_dropped_call_is_cancelled_at_the_server() {
    for response in [Response::silence(), stream(": working\n\n").then_stall()] {
        let remote = answering("write", move |_| response.clone());
        let mut host = Host::new();
        host.connect(at(&remote)).await;
        tokio::select! {
            result = host.call("write", json!({})) => panic!("{result:?}"),
            () = eventually(|| seen(&remote, "write").len() == 1) => {}
        }
        eventually(|| seen(&remote, "notifications/cancelled").len() == 1).await;
        let cancelled = seen(&remote, "notifications/cancelled")[0].json();
        assert_eq!(
            cancelled["params"]["requestId"],
            seen(&remote, "write")[0].json()["id"]
        );
    }
}

#[tokio::test]
async fn a_server_of_the_newest_protocol_alone_is_reached() {
    let remote = Server::start(|request| match &*subject(request) {
        "initialize" => Response::new(400),
        "server/discover" => Response::json(&answer(
            request,
            json!({
                "resultType": "complete", "supportedVersions": ["2026-07-28"], "capabilities": {"tools": {}},
                "ttlMs": 0, "cacheScope": "private",
            }),
        )),
        _ => protocol(request),
    });
    let mut host = Host::new();
    host.connect(at(&remote)).await;
    assert_eq!(host.call("echo", json!({})).await.text(), "echo");
    assert_eq!(seen(&remote, "echo")[0].header("mcp-name"), Some("echo"));
}

#[tokio::test]
async fn a_tools_failure_is_not_taken_for_an_expired_session() {
    for status in [400, 404] {
        // Like many a server written without an SDK, it has no ping and one status for every error.
        let remote = Server::start(move |request| match &*subject(request) {
            "write" | "ping" => {
                let error = json!({"code": -32000, "message": "half done"});
                let id = &request.json()["id"];
                Response::json(&json!({"jsonrpc": "2.0", "id": id, "error": error})).status(status)
            }
            _ => protocol(request),
        });
        let mut host = Host::new();
        host.connect(at(&remote).reconnect()).await;
        let result = host.call("write", json!({})).await;
        assert_eq!(seen(&remote, "write").len(), 1, "{status}");
        assert_fails(&result, "mcp_error", &["half done"]);
    }
}

#[tokio::test]
async fn a_server_that_ignores_the_newest_protocol_is_reached_in_time() {
    let remote = Server::start(|request| match &*subject(request) {
        "initialize" => Response::json(&answer(request, json!({"protocolVersion": "2025-11-25"}))),
        "server/discover" => Response::silence(),
        _ => protocol(request),
    });
    let builder = at(&remote).startup_timeout(Duration::from_secs(9));
    assert!(offers(&Host::new().connect(builder).await, "echo"));
}

#[tokio::test]
async fn a_null_list_or_cursor_of_another_type_is_the_end_of_the_tools() {
    for (page, count) in [
        (json!({"tools": null}), 0),
        (json!({"tools": [{"name": "one"}], "nextCursor": false}), 1),
    ] {
        let list = move |request: &_| Response::json(&answer(request, page.clone()));
        let remote = answering("tools/list", list);
        assert_eq!(Host::new().connect(at(&remote)).await.tools().len(), count);
    }
}
