//! MCP, against the real filesystem server and against this very program playing servers that misbehave.
#![cfg(feature = "mcp")]

mod calls;
mod filesystem;
mod mock;
mod startup;

use std::time::Duration;

use agent_core::Toolbox;
use agent_core::message::{ToolCall, ToolResult};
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

    /// The mock holds a lock for as long as it lives.
    fn server_is_gone(&self) -> bool {
        std::fs::File::create(self.dir.path().join("alive"))
            .unwrap()
            .try_lock()
            .is_ok()
    }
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
