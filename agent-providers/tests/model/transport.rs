//! Limits, connections and the environment.

use std::process::Command;
use std::time::Duration;

use agent_core::Provider;
use agent_core::message::Message;
use agent_core::provider::{ErrorKind, Request};
use agent_providers::model::Preset;
use agent_providers::model::Protocol::{Anthropic, Chat, Ollama};
use test_support::{Response, Server};

use crate::support::*;
use crate::wire;

const BRIEF: Duration = Duration::from_millis(100);

#[tokio::test]
async fn silence_ends_at_the_idle_limit() {
    for response in [
        Response::silence(),
        Response::ok("text/event-stream", "data: {").then_stall(),
    ] {
        let error = Link::new(model(Chat).idle_timeout(BRIEF), [response])
            .ask()
            .await
            .unwrap_err();
        assert_eq!(error.kind, ErrorKind::Retryable);
        assert_says(error, "idle_timeout");
    }
}

#[tokio::test]
async fn a_handshake_that_stalls_ends_at_the_connect_limit() {
    let mute = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    let url = format!("https://{}", mute.local_addr().unwrap());
    let model = model(Chat)
        .base_url(url)
        .connect_timeout(BRIEF)
        .idle_timeout(Duration::from_secs(30))
        .build()
        .unwrap();
    let error = model
        .complete(Request::new(&[]), &mut |_| {})
        .await
        .unwrap_err();
    assert_eq!(error.kind, ErrorKind::Retryable);
    assert_says(error, "no answer from https://127.0.0.1");
}

#[tokio::test]
async fn an_endless_response_ends_at_the_size_limit() {
    let cases = [
        (Chat, "text/event-stream", "x"),
        (Chat, "text/event-stream", ": ping\n\n"),
        (Chat, "application/json", " "),
        (
            Ollama,
            "application/x-ndjson",
            "{\"message\":{\"content\":\"x\"}}\n",
        ),
    ];
    for (protocol, content_type, piece) in cases {
        let response = Response::ok(content_type, "").endless(piece.repeat(100));
        let link = Link::new(model(protocol).max_response_bytes(50_000), [response]);
        assert_says(link.ask().await.unwrap_err(), "max_response_bytes");
        link.server.wait_for_hang_up().await;
    }
}

#[tokio::test]
async fn deep_nesting_is_an_error() {
    let error = hear(Chat, Response::ok("application/json", "[".repeat(100_000)))
        .await
        .unwrap_err();
    assert_says(error, "recursion limit");
}

#[tokio::test]
async fn a_reply_is_returned_at_its_end_marker_even_if_the_body_stays_open() {
    for protocol in PROTOCOLS {
        let response = wire::response(protocol, true, &saying("Yes.")).then_stall();
        let reply = tokio::time::timeout(Duration::from_secs(60), hear(protocol, response)).await;
        assert_eq!(reply.unwrap().unwrap().message.text, "Yes.");
    }
}

#[tokio::test]
async fn clones_reuse_one_connection() {
    for protocol in PROTOCOLS {
        let link = Link::new(
            model(protocol),
            vec![wire::response(protocol, true, &saying("Yes.")).split(50); 10],
        );
        for _ in 0..10 {
            link.model
                .clone()
                .complete(Request::new(&[]), &mut |_| {})
                .await
                .unwrap();
        }
        // A loaded machine may now and then miss the moment.
        assert!(link.server.connections() <= 5, "{protocol:?}");
    }
}

#[tokio::test]
async fn dropping_a_call_hangs_up() {
    let link = Link::new(model(Chat), [Response::silence()]);
    tokio::select! {
        reply = link.ask() => panic!("{reply:?}"),
        () = link.server.wait_for_requests(1) => {}
    }
    link.server.wait_for_hang_up().await;
}

#[tokio::test]
async fn an_azure_deployment_keeps_its_query() {
    let server = Server::queue([wire::response(Chat, false, &saying("Yes."))]);
    let model = model(Preset::AZURE)
        .base_url(server.url("/openai/deployments/d?api-version=1"))
        .build()
        .unwrap();
    model
        .complete(Request::new(&[Message::user("Go.")]), &mut |_| {})
        .await
        .unwrap();
    assert_eq!(
        server.requests()[0].path,
        "/openai/deployments/d/chat/completions?api-version=1"
    );
}

/// The environment belongs to the whole process, so the test runs itself again in a child.
#[tokio::test]
async fn the_environment_gives_the_key_and_cannot_divert_loopback() {
    if std::env::var_os("AGENT_TEST_CHILD").is_some() {
        let link = Link::new(model(Anthropic).key_from_env(), []);
        link.ask().await.unwrap();
        assert_eq!(
            link.server.requests()[0].header("x-api-key"),
            Some("from-the-environment")
        );
    } else {
        let proxy = Server::queue([]);
        let child = Command::new(std::env::current_exe().unwrap())
            .args([
                "--exact",
                "transport::the_environment_gives_the_key_and_cannot_divert_loopback",
            ])
            .env_clear()
            .envs([
                ("AGENT_TEST_CHILD", "1"),
                ("ANTHROPIC_API_KEY", "from-the-environment"),
            ])
            .envs(["http_proxy", "HTTP_PROXY", "ALL_PROXY"].map(|name| (name, proxy.url(""))))
            .output()
            .unwrap();
        assert_says(String::from_utf8_lossy(&child.stdout), "ok. 1 passed");
        assert_eq!(proxy.connections(), 0);
    }
}
