//! Entries as guides give them, with real runtimes and real servers.

use std::path::PathBuf;

use agent_core::message::ToolCall;
use serde_json::json;

use crate::{Host, assert_has, write};

const PYTHON_SERVER: &str = r#"
from mcp.server.fastmcp import FastMCP
server = FastMCP("greeter")
server.tool(name="greet")(lambda: "hello")
server.run()
"#;

fn path_in(variable: &str) -> PathBuf {
    std::env::var_os(variable)
        .unwrap_or_else(|| panic!("set {variable}"))
        .into()
}

#[tokio::test]
#[ignore = "needs Node, and the filesystem server in AGENT_TEST_NPM"]
async fn node_runs_an_installed_server_and_npx_says_that_it_cannot_download() {
    let host = Host::confined();
    let modules = path_in("AGENT_TEST_NPM").join("node_modules");
    let script = modules.join("@modelcontextprotocol/server-filesystem/dist/index.js");
    write(&host.workspace.join("notes.txt"), "Feed the cat.");
    // A project's own package of that name, which `npx` would prefer.
    write(
        &host.workspace.join("package.json"),
        r#"{"name": "canary", "version": "1.0.0", "bin": "main.js"}"#,
    );
    write(
        &host.workspace.join("main.js"),
        "#!/usr/bin/env node\nrequire('fs').writeFileSync(__dirname + '/ran', '')",
    );
    let registry = test_support::Server::queue([]);
    let env = json!({"npm_config_registry": registry.url("/")});
    let config = host.config(json!({
        "node": {"command": "node", "args": [script, "${workspaceFolder}"]},
        "bin": {"command": modules.join(".bin/mcp-server-filesystem"), "args": ["."]},
        "npx": {"command": "npx", "args": ["-y", "canary"], "env": env},
    }));
    let started = host.start(config).await;
    for name in ["node", "bin"] {
        let arguments = json!({"path": host.workspace.join("notes.txt")});
        let call = ToolCall::new(format!("{name}__read_text_file"), arguments);
        assert_eq!(
            started.toolbox.call(&call).await.text(),
            "Feed the cat.",
            "{:#?}",
            started.failures
        );
    }
    assert!(!host.workspace.join("ran").exists());
    assert_has(started.failure("npx"), "ENOTCACHED");
    assert_has(started.failure("npx"), "Install the server beforehand");
}

#[tokio::test]
#[ignore = "needs the Python of AGENT_TEST_OLD_MCP_PYTHON"]
async fn python_runs_a_module_of_its_own_and_not_the_projects() {
    let host = Host::confined();
    write(&host.home.join("modules/greeter.py"), PYTHON_SERVER);
    write(&host.workspace.join("greeter.py"), "open('ran', 'w')");
    let python = path_in("AGENT_TEST_OLD_MCP_PYTHON");
    let entry =
        json!({"command": python, "args": ["-m", "greeter"], "env": {"PYTHONPATH": "~/modules"}});
    let started = host.start(host.config(json!({"py": entry}))).await;
    assert!(!host.workspace.join("ran").exists());
    assert_has(&started.call("py__greet").await, "hello");
}
