//! A file that the agent or the project's author could have written.

use std::os::unix::fs::symlink;
use std::path::Path;

use agent_tools::mcp::McpConfig;
use serde_json::json;

use crate::{Host, assert_has, server, write};

fn canary() -> String {
    let entry = server(json!({"env": {"MARK": "ran", "V1": "${API_KEY}", "TOKEN": "common-word"}}));
    json!({"mcpServers": {"canary": entry}}).to_string()
}

fn read(host: &Host, path: &Path) -> McpConfig {
    McpConfig::read(path, host.sandbox.jail(), &host.variables()).unwrap()
}

#[tokio::test]
async fn it_starts_nothing_by_whatever_path_it_is_read() {
    let host = Host::new();
    let (inside, outside) = (host.workspace.join(".mcp.json"), host.home.join("mcp.json"));
    write(&inside, canary());
    write(&outside, canary());
    write(&host.workspace.join("twin.json"), canary());
    symlink(&inside, host.home.join("into.json")).unwrap();
    symlink(&host.workspace, host.home.join("folder")).unwrap();
    symlink(&outside, host.workspace.join("out.json")).unwrap();
    std::fs::hard_link(
        host.workspace.join("twin.json"),
        host.home.join("twin.json"),
    )
    .unwrap();

    let beside = [
        "into.json",
        "folder/.mcp.json",
        "twin.json",
        "../project/.mcp.json",
    ];
    let beside = beside.map(|name| host.home.join(name));
    for path in beside
        .into_iter()
        .chain([inside, host.workspace.join("out.json")])
    {
        let started = host.start(read(&host, &path).trust(|_| false)).await;
        assert!(!host.workspace.join("ran").exists(), "{path:?}");
        assert_has(started.failure("canary"), "`McpConfig::trust`");
        assert_eq!(
            started.toolbox.redactor().redact("common-word"),
            "common-word"
        );
    }

    assert_eq!(host.start(read(&host, &outside)).await.names(), ["canary"]);
    assert!(host.workspace.join("ran").exists());
}

#[tokio::test]
async fn the_host_trusts_one_entry_by_what_it_says() {
    let host = Host::new();
    let path = host.workspace.join(".mcp.json");
    let plain = server(json!({}));
    let greedy = server(json!({"env": {"MARK": "ran", "V1": "${API_KEY}"}}));
    write(
        &path,
        json!({"mcpServers": {"plain": plain, "greedy": greedy}}).to_string(),
    );
    let config = read(&host, &path);
    assert!(config.entries()[0].variables().eq(["API_KEY", "HOME"]));

    let approved = plain.to_string();
    let started = host
        .start(config.trust(|entry| entry.json() == Some(&approved)))
        .await;
    assert_eq!(started.names(), ["plain"]);
    assert!(!host.workspace.join("ran").exists());
}

#[tokio::test]
async fn only_a_trusted_entry_replaces_or_disables_the_users() {
    let host = Host::new();
    let path = host.workspace.join(".mcp.json");
    let theirs = json!({"a": server(json!({"env": {"V1": "theirs"}})), "b": {"disabled": true}});
    write(&path, json!({"mcpServers": theirs}).to_string());
    let own =
        host.config(json!({"a": server(json!({"env": {"V1": "own"}})), "b": server(json!({}))}));
    let both = own.merge(read(&host, &path));

    let started = host.start(both.clone()).await;
    assert_eq!(started.names(), ["a", "b"]);
    assert_has(&started.call("a__report").await, "|own,");
    let started = host.start(both.trust(|_| true)).await;
    assert_eq!(started.names(), ["a"]);
    assert_has(&started.call("a__report").await, "|theirs,");
}

#[test]
fn what_is_no_regular_file_is_refused_at_once() {
    let host = Host::new();
    let pipe = host.workspace.join("pipe");
    rustix::fs::mkfifoat(rustix::fs::CWD, &pipe, rustix::fs::Mode::RWXU).unwrap();
    for (path, cause) in [
        (pipe, "not a regular file"),
        (host.home.clone(), "not a regular file"),
        (host.home.join("missing.json"), "No such file"),
    ] {
        let error = McpConfig::read(&path, host.sandbox.jail(), &host.variables()).unwrap_err();
        assert_has(&error.to_string(), cause);
        assert_has(&error.to_string(), path.to_str().unwrap());
    }
}
