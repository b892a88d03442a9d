//! Several servers as one source.

use std::time::Duration;

use agent_core::Toolbox;
use agent_core::message::ToolCall;
use agent_tools::mcp::{McpConfig, McpError, McpServers};
use futures_util::FutureExt;
use serde_json::json;

use crate::{Host, PATIENCE, Started, assert_has, server, tools, write};

async fn until_it_has(toolbox: &Toolbox, tool: &str) {
    loop {
        let changed = toolbox.tools_changed();
        if tools(toolbox).iter().any(|name| name == tool) {
            return;
        }
        changed.await;
    }
}

#[tokio::test]
async fn a_server_that_hangs_or_dies_holds_up_no_other() {
    let host = Host::new();
    let config = host.config(json!({
        "a-late": server(json!({"env": {"GATE": "open", "TOOLS": "report"}})),
        "b-hangs": server(json!({"env": {"GATE": "never"}})),
        "c-dies": server(json!({"env": {"CRASH": "x"}})),
        "d-works": server(json!({"env": {"TOOLS": "report"}})),
    }));
    let toolbox = Toolbox::new();
    let servers = host.builder(config).start(toolbox.redactor());
    let toolbox = toolbox.with_source(servers.clone());
    let call = async |name| toolbox.call(&ToolCall::new(name, json!({}))).await;

    assert_eq!(call("d-works__report").await.error(), None);
    assert_eq!(
        call("c-dies__report").await.error().unwrap().as_str(),
        "unknown_tool"
    );
    assert_eq!(tools(&toolbox), ["d-works__report"]);
    let [failure] = &servers.failures()[..] else {
        panic!("{:?}", servers.failures())
    };
    assert_eq!(failure.name(), "c-dies");
    assert!(matches!(failure.error(), Some(McpError::Startup { .. })));

    write(&host.workspace.join("open"), "");
    until_it_has(&toolbox, "a-late__report").await;
    assert_eq!(tools(&toolbox), ["a-late__report", "d-works__report"]);
    assert!(servers.ready().now_or_never().is_none());

    servers.shutdown().await;
    assert_eq!(tools(&toolbox), [""; 0]);
    assert_eq!(servers.ready().await.len(), 1);
}

#[tokio::test]
async fn a_server_lasts_as_long_as_its_toolbox() {
    let host = Host::new();
    let entry = host.entry("a").env("MARK", "a");
    let Started {
        servers, toolbox, ..
    } = host.start(McpConfig::new().with_server(entry)).await;
    drop(servers);
    assert_eq!(
        toolbox
            .call(&ToolCall::new("a__report", json!({})))
            .await
            .error(),
        None
    );

    drop(toolbox);
    let ended = async {
        while !host.workspace.join("a.ended").exists() {
            tokio::time::sleep(Duration::from_millis(10)).await;
        }
    };
    tokio::time::timeout(PATIENCE, ended).await.unwrap();
}

#[tokio::test]
async fn a_change_to_one_servers_tools_reaches_the_toolbox() {
    let host = Host::new();
    let entry = host.entry("a").env("TOOLS", "grow");
    let started = host.start(McpConfig::new().with_server(entry)).await;
    let changed = started.toolbox.tools_changed();
    started.call("a__grow").await;
    changed.await;
    until_it_has(&started.toolbox, "a__grown").await;
}

#[tokio::test]
async fn the_file_chooses_tools_and_only_the_host_gives_trust() {
    let host = Host::new();
    let config = host.config(json!({
        "a": server(json!({"includeTools": ["cat"], "trust": true})),
        "b": server(json!({"disabledTools": ["cat", "absent"]})),
        "c": server(json!({})),
    }));
    let builder = host
        .builder(config)
        .configure_stdio(|entry, server| match entry.name() {
            "b" => server.trust_read_only_hints(),
            "c" => panic!("a fault of the host's"),
            _ => server,
        });
    let started = Started::from(builder).await;
    let specs = started.toolbox.all_specs();
    let specs: Vec<_> = specs.iter().map(|it| (&*it.name, it.read_only)).collect();
    assert_eq!(specs, [("a__cat", false), ("b__report", true)]);
    assert_has(started.failure("c"), "do not panic");
}

#[tokio::test]
async fn an_entry_made_in_code_is_taken_as_it_stands() {
    let host = Host::new();
    let literal = host.entry("a").args(["~", "${HOME}"]).env("V1", "$HOME");
    let config = McpConfig::from_iter([literal, host.entry("b").header("X", "y")]);
    let started = host.start(config.clone()).await;
    assert_has(&started.call("a__report").await, "|~,${HOME}|$HOME,");
    assert_has(started.failure("b"), "only a URL takes headers");
    assert_has(
        Started::from(McpServers::builder(config))
            .await
            .failure("a"),
        "needs a sandbox",
    );
}

#[tokio::test]
async fn with_reconnection_a_server_that_failed_to_start_joins_later() {
    let host = Host::new();
    let script = "[ -e ~/up ] || { : > ~/up; exit 1; }; . \"$0\"";
    let late =
        json!({"command": "sh", "args": ["-c", script, "~/server.sh"], "env": {"HOME": "~"}});
    let started = Started::from(host.builder(host.config(json!({"a": late}))).reconnect()).await;
    assert_has(started.failure("a"), "did not start");

    let joined = until_it_has(&started.toolbox, "a__report");
    tokio::time::timeout(PATIENCE / 2, joined).await.unwrap();
    assert!(started.servers.failures().is_empty());
}

#[tokio::test]
async fn entries_start_as_zed_and_settings_forms_save_them() {
    let host = Host::new();
    let nested = json!({"path": "sh", "args": ["~/server.sh"], "env": {"V1": "nested"}});
    let config = host.config(json!({
        "zed": {"command": nested, "settings": {}},
        "form": server(json!({"env": "", "cwd": "", "disabled": ""})),
        "windows": {"command": "cmd.exe", "args": ["/C", "sh", "~/server.sh"]},
    }));
    let started = host.start(config).await;
    assert_eq!(started.failures, [""; 0]);
    assert_has(&started.call("zed__report").await, "|nested,");
}
