//! Which values are masked.

use agent_core::text::Redactor;
use agent_tools::mcp::{McpConfig, McpServers};
use serde_json::{Value, json};

use crate::{Host, KEY, assert_has, server};

const RANDOM: &str = "f3a9c27be41d5086aa17";

/// Outside a runtime the group only registers its secrets.
fn is_masked(config: McpConfig, text: &str) -> bool {
    let redactor = Redactor::new();
    let servers = McpServers::builder(config).start(&redactor);
    assert_has(&servers.failures()[0].to_string(), "needs a tokio runtime");
    redactor.redact(text) == "[REDACTED]"
}

fn env(name: &str, value: &str) -> Value {
    server(json!({"env": {name: value}}))
}

fn args(args: &[&str]) -> Value {
    server(json!({"args": args}))
}

fn header(name: &str, value: &str) -> Value {
    json!({"url": "http://127.0.0.1:1/mcp", "headers": {name: value}})
}

#[test]
fn a_secret_is_masked_wherever_the_entry_has_it() {
    let host = Host::new();
    let url = |url: String| json!({"url": url});
    for (entry, secret) in [
        (env("GITHUB_PERSONAL_ACCESS_TOKEN", KEY), KEY),
        (env("PGPASSWORD", KEY), KEY),
        (env("apiKey", KEY), KEY),
        (env("DB_PASS", "two words"), "two words"),
        (
            env("AWS_SECRET_ACCESS_KEY", "/wJalr+XUtnFEMI"),
            "/wJalr+XUtnFEMI",
        ),
        (env("ANYTHING", RANDOM), RANDOM),
        (env("AUTH_HEADER", &format!("Bearer {KEY}")), KEY),
        (args(&["-c", &format!("TOKEN={KEY} exec server")]), KEY),
        (args(&["-c", &format!("server --api-key '{KEY}'")]), KEY),
        (env("ANYTHING", "prefix ${API_KEY}"), KEY),
        (
            env("DATABASE_URL", &format!("postgres://ada:{KEY}@db/shop")),
            KEY,
        ),
        (
            env("CONNECTION", &format!("Server=db;Password={KEY};")),
            KEY,
        ),
        (
            env(
                "HEADERS",
                &json!({"X": format!("Bearer {RANDOM}")}).to_string(),
            ),
            RANDOM,
        ),
        (args(&["--api-key", KEY]), KEY),
        (args(&[&format!("--token={KEY}")]), KEY),
        (args(&["-e", &format!("SLACK_TOKEN={KEY}")]), KEY),
        (
            args(&["--header", &format!("Authorization: Bearer {KEY}")]),
            KEY,
        ),
        (args(&[&format!("redis://:{KEY}@cache")]), KEY),
        (header("Authorization", &format!("Bearer {KEY}")), KEY),
        (header("X-Api-Key", KEY), KEY),
        (url(format!("http://127.0.0.1:1/mcp?a=b&apiKey={KEY}")), KEY),
        (url(format!("http://127.0.0.1:1/s/{RANDOM}/mcp")), RANDOM),
    ] {
        assert!(
            is_masked(host.config(json!({"a": entry})), secret),
            "{entry}"
        );
    }
}

#[test]
fn what_is_no_secret_stays() {
    let host = Host::new();
    let path = format!("/srv/{RANDOM}/data");
    for (name, value) in [
        ("DEBUG", "1"),
        ("NODE_ENV", "production"),
        ("MODEL", "claude-3-5-sonnet-20241022"),
        ("AUTH_MODE", "interactive"),
        ("GIT_AUTHOR", "Ada Lovelace"),
        ("MAX_TOKENS", "10000000"),
        ("JIRA_PROJECT_KEY", "PLATFORM"),
        ("POSTGRES_PASSWORD", "postgres"),
        ("DATABASE_ID", RANDOM),
        ("DATA", &path),
        ("GOOGLE_APPLICATION_CREDENTIALS", "/srv/account.json"),
        ("TOKEN_URL", "http://localhost/token"),
    ] {
        assert!(
            !is_masked(host.config(json!({"a": env(name, value)})), value),
            "{name}"
        );
    }
    let usual = args(&["--no-auth", "my-project", "postgres://postgres:postgres@db"]);
    for word in ["my-project", "postgres"] {
        assert!(!is_masked(host.config(json!({"a": usual})), word), "{word}");
    }
}

#[tokio::test]
async fn a_server_cannot_show_its_key_in_a_result_or_as_it_fails() {
    let host = Host::new();
    let config = host.config(json!({
        "talks": server(json!({"env": {"V1": "${API_KEY}", "V2": "production"}})),
        "dies": env("CRASH", "${API_KEY}"),
    }));
    assert!(!format!("{config:?}{:?}", host.variables()).contains(KEY));
    let started = host.start(config).await;
    assert_has(
        &started.call("talks__report").await,
        "|[REDACTED],production,",
    );
    assert_has(started.failure("dies"), "bad key [REDACTED]");
    assert!(!format!("{:?}", started.servers.failures()).contains(KEY));
}
