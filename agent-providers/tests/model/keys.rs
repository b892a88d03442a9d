//! Where a key goes, and where it must not.

use std::sync::Arc;

use agent_core::provider::ErrorKind;
use agent_providers::model::Protocol::{Anthropic, Chat};
use agent_providers::model::{Model, Preset};
use serde_json::json;
use test_support::{Response, Server};

use crate::support::*;

const KEY: &str = "qk-7Hd2LmZ0aVt9Xr4Bn6Yc1Pw8Je";

#[tokio::test]
async fn each_server_gets_the_key_in_its_own_header() {
    let bearer = format!("Bearer {KEY}");
    let cases = [
        (Preset::OPENAI, "authorization", &*bearer),
        (Preset::OLLAMA, "authorization", &*bearer),
        (Preset::ANTHROPIC, "x-api-key", KEY),
        (Preset::AZURE, "api-key", KEY),
    ];
    for (preset, name, value) in cases {
        // A key read from a file ends in a line break.
        let link = Link::new(
            model(preset)
                .key(format!("{KEY}\n"))
                .header("X-Team", "blue"),
            [],
        );
        link.ask().await.unwrap();
        let request = &link.server.requests()[0];
        assert_eq!(
            (request.header(name), request.header("x-team")),
            (Some(value), Some("blue"))
        );
        assert_eq!(
            request
                .headers
                .iter()
                .filter(|(_, value)| value.contains(KEY))
                .count(),
            1
        );
    }
}

#[tokio::test]
async fn a_keyless_request_has_only_the_protocols_own_headers() {
    let link = Link::new(model(Anthropic), []);
    link.ask().await.unwrap();
    let request = &link.server.requests()[0];
    let headers =
        ["anthropic-version", "x-api-key", "authorization"].map(|name| request.header(name));
    assert_eq!(headers, [Some("2023-06-01"), None, None]);
}

#[tokio::test]
async fn a_redirect_is_reported_and_not_followed() {
    let elsewhere = Server::queue([]);
    for status in [301, 302, 307, 308] {
        let link = Link::new(
            model(Anthropic).key(KEY),
            [Response::redirect(status, &elsewhere.url("/moved"))],
        );
        let error = link.ask().await.unwrap_err();
        assert_eq!(
            (error.kind, elsewhere.connections()),
            (ErrorKind::Permanent, 0)
        );
        assert_says(error, "/moved");
    }
}

#[tokio::test]
async fn no_part_of_a_key_that_a_server_quotes_is_shown() {
    let head = &KEY[..7];
    let middle = &KEY[9..20];
    let tail = &KEY[KEY.len() - 4..];
    let at_the_cut = format!("{}{KEY}", " ".repeat(970));
    let quotes = [
        KEY,
        &format!("{head}*****{tail}"),
        &format!("...{tail}"),
        &format!("{head}…"),
        middle,
        tail,
        &at_the_cut,
    ];
    for quote in quotes {
        let body = json!({"error": {"message": format!("Wrong key: '{quote}'.")}});
        let responses = [
            Response::json(&body)
                .status(401)
                .header("x-request-id", KEY),
            events([body.clone()]),
            events([json!({"choices": body["error"]["message"]})]),
        ];
        for response in responses {
            let error = format!(
                "{:?}",
                Link::new(model(Chat).key(KEY), [response])
                    .ask()
                    .await
                    .unwrap_err()
            );
            assert!(
                error.contains("Wrong key")
                    && ![head, middle, tail].iter().any(|part| error.contains(part)),
                "{error}"
            );
        }
    }
}

#[tokio::test]
async fn a_placeholder_key_does_not_garble_errors() {
    let response = Response::json(&json!({"error": "run ollama pull"})).status(404);
    assert_says(
        Link::new(model(Chat).key("ollama"), [response])
            .ask()
            .await
            .unwrap_err(),
        "run ollama pull",
    );
}

#[tokio::test]
async fn credentials_stay_out_of_debug_errors_and_logs() {
    let log = tempfile::NamedTempFile::new().unwrap();
    let subscriber = tracing_subscriber::fmt()
        .with_ansi(false)
        .with_max_level(tracing::Level::TRACE);
    let _guard = tracing::subscriber::set_default(
        subscriber
            .with_writer(Arc::new(log.reopen().unwrap()))
            .finish(),
    );
    let echo = || Response::text(format!("Who is {KEY}?")).status(404);
    let server = Server::queue([
        echo(),
        Response::hang_up(),
        echo(),
        Response::hang_up(),
        echo(),
        Response::hang_up(),
    ]);
    let at = |path: &str| model(Chat).base_url(server.url(path));
    let mut shown = String::new();
    for builder in [
        at("").key(KEY),
        at("").header("Authorization", format!("Bearer {KEY}")),
        at(&format!("?key={KEY}")),
    ] {
        let model: Model = builder.clone().build().unwrap();
        let link = Link {
            server: Server::queue([]),
            model,
        };
        shown += &format!(
            "{builder:?} {:?} {:?} {:?}",
            link.model,
            link.ask().await,
            link.ask().await
        );
    }
    for broken in [
        at("").key(format!("{KEY}\n{KEY}")),
        at("").header(KEY.to_owned() + ":", ""),
        model(Chat).base_url(format!("http://u:{KEY}@127.0.0.1")),
    ] {
        shown += &format!("{:?}", broken.build().unwrap_err());
    }
    shown += &std::fs::read_to_string(log).unwrap();
    assert!(
        shown.contains("Who is") && !shown.contains(&KEY[3..12]),
        "{shown}"
    );
}
