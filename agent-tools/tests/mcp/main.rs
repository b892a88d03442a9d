//! MCP, against real servers and against this very program playing servers that misbehave.
#![cfg(feature = "mcp")]

mod calls;
#[cfg(feature = "mcp-http")]
mod conformance;
mod filesystem;
#[cfg(feature = "mcp-http")]
mod http;
mod malformed;
mod mock;
#[cfg(feature = "mcp-http")]
mod oauth;
#[cfg(feature = "mcp-http")]
mod proxy;
mod reconnection;
#[cfg(feature = "mcp-http")]
mod remote;
mod resources;
#[cfg(feature = "mcp-http")]
mod sdks;
#[cfg(feature = "mcp-http")]
mod sessions;
mod startup;
mod updates;

use std::time::Duration;

use agent_core::message::{ToolCall, ToolResult};
use agent_core::testing::ScriptedProvider;
use agent_core::{Agent, Toolbox, Update};
use agent_jail::fs::Jail;
use agent_jail::process::{Command, Sandbox, Trust};
use agent_tools::mcp::{McpError, McpServer, McpServerBuilder};
use serde_json::{Value, json};
use tempfile::TempDir;

/// Time to spare for a busy machine.
const PATIENCE: Duration = Duration::from_secs(120);

/// A host whose sandbox confines nothing, so that it works on any machine. `filesystem` tests confinement.
struct Host {
    dir: TempDir,
    sandbox: Sandbox,
    toolbox: Toolbox,
}

impl Host {
    fn new() -> Self {
        let dir = tempfile::tempdir().unwrap();
        let sandbox = Sandbox::builder(&Jail::open(dir.path()).unwrap())
            .dangerously_build_unconfined()
            .unwrap();
        Self {
            dir,
            sandbox,
            toolbox: Toolbox::new(),
        }
    }

    fn named(&self, name: &str, role: &str) -> McpServerBuilder {
        let program = self
            .sandbox
            .program(std::env::current_exe().unwrap(), Trust::UserRuntime)
            .unwrap();
        let command = Command::new(&program)
            .args(["--exact", mock::ENTRY])
            .env(mock::ROLE, role);
        McpServer::builder(name, command).startup_timeout(PATIENCE)
    }

    fn mock(&self, role: &str) -> McpServerBuilder {
        self.named("mock", role)
    }

    async fn start(&mut self, builder: McpServerBuilder) -> McpServer {
        let server = builder
            .start(&self.sandbox, self.toolbox.redactor())
            .await
            .unwrap();
        self.toolbox = self.toolbox.clone().with_tools(server.tools()).unwrap();
        server
    }

    async fn failure(&self, builder: McpServerBuilder) -> String {
        builder
            .start(&self.sandbox, self.toolbox.redactor())
            .await
            .unwrap_err()
            .to_string()
    }

    async fn call(&self, tool: &str, arguments: Value) -> ToolResult {
        self.toolbox
            .call(&ToolCall::new(format!("mock__{tool}"), arguments))
            .await
    }

    /// What the host is shown while a model's call to `tool` runs.
    async fn progress_of(&self, tool: &str) -> String {
        let model = ScriptedProvider::new().call(format!("mock__{tool}"), json!({}));
        let agent = Agent::new(model.say("Done.")).with_toolbox(self.toolbox.clone());
        let mut shown = String::new();
        let keep = |update| {
            if let Update::Progress { text, .. } = update {
                shown += &text;
            }
        };
        assert!(agent.run("Go.").on_update(keep).await.status.is_ok());
        shown
    }

    /// A server's record of what it did, one event to a line.
    fn count_in_log(&self, event: &str) -> usize {
        let log = std::fs::read_to_string(self.dir.path().join("log")).unwrap_or_default();
        log.lines().filter(|line| *line == event).count()
    }

    /// The mock holds a lock for as long as it lives.
    fn server_is_gone(&self) -> bool {
        std::fs::File::create(self.dir.path().join("alive"))
            .unwrap()
            .try_lock()
            .is_ok()
    }
}

fn offers(server: &McpServer, tool: &str) -> bool {
    let name = format!("mock__{tool}");
    server.tools().iter().any(|tool| tool.spec().name == name)
}

async fn eventually(condition: impl Fn() -> bool) {
    let poll = async {
        while !condition() {
            tokio::time::sleep(Duration::from_millis(10)).await;
        }
    };
    tokio::time::timeout(PATIENCE, poll).await.unwrap();
}

#[track_caller]
fn assert_says(text: &str, parts: &[&str]) {
    assert!(
        parts.iter().all(|part| text.contains(part)),
        "{parts:?} in {text}"
    );
}

#[track_caller]
fn assert_fails(result: &ToolResult, code: &str, parts: &[&str]) {
    assert_eq!(
        result.error().map(|code| code.as_str()),
        Some(code),
        "{result:?}"
    );
    assert_says(result.text(), parts);
}
