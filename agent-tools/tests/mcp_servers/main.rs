//! Groups of MCP servers, from the JSON that configures them.
#![cfg(feature = "mcp")]

mod group;
#[cfg(feature = "coding")]
mod preset;
mod reading;
mod real;
mod sandboxes;
mod secrets;
#[cfg(feature = "mcp-http")]
mod urls;
mod workspace;

use std::path::{Path, PathBuf};
use std::time::Duration;

use agent_core::Toolbox;
use agent_core::message::ToolCall;
use agent_jail::fs::Jail;
use agent_jail::process::{Sandbox, SandboxBuilder};
use agent_tools::mcp::{McpConfig, McpServers, McpServersBuilder, ServerEntry, Variables};
use serde_json::{Value, json};
use tempfile::TempDir;

/// Time to spare for a busy machine.
const PATIENCE: Duration = Duration::from_secs(120);
const SERVER: &str = include_str!("server.sh");
const KEY: &str = "hunter2-hunter2";

/// A workspace, and beside it a home folder that has the server.
struct Host {
    workspace: PathBuf,
    home: PathBuf,
    sandbox: Sandbox,
    _top: TempDir,
}

/// A group that has finished starting.
struct Started {
    servers: McpServers,
    toolbox: Toolbox,
    failures: Vec<String>,
}

impl Host {
    /// One whose sandbox confines nothing, so that it works on any machine.
    fn new() -> Self {
        Self::with(|sandbox| sandbox.dangerously_build_unconfined().unwrap())
    }

    fn confined() -> Self {
        Self::with(|sandbox| {
            sandbox
                .toolchains_from_env()
                .accept_container()
                .build()
                .unwrap()
        })
    }

    fn with(build: impl FnOnce(SandboxBuilder) -> Sandbox) -> Self {
        let top = tempfile::tempdir().unwrap();
        let workspace = top.path().canonicalize().unwrap().join("project");
        let home = workspace.with_file_name("ada");
        std::fs::create_dir(&workspace).unwrap();
        write(&home.join("server.sh"), SERVER);
        let sandbox = Sandbox::builder(&Jail::open(&workspace).unwrap());
        Self {
            sandbox: build(sandbox),
            workspace,
            home,
            _top: top,
        }
    }

    fn variables(&self) -> Variables {
        Variables::new(&self.workspace)
            .with("HOME", self.home.to_str().unwrap())
            .with("API_KEY", KEY)
            .with("REGION", "eu")
            .with("EMPTY", "")
    }

    fn config(&self, servers: Value) -> McpConfig {
        McpConfig::parse(
            json!({"mcpServers": servers}).to_string(),
            &self.variables(),
        )
        .unwrap()
    }

    fn entry(&self, name: &str) -> ServerEntry {
        ServerEntry::stdio(name, "sh").args([self.home.join("server.sh").to_str().unwrap()])
    }

    fn builder(&self, config: McpConfig) -> McpServersBuilder {
        McpServers::builder(config)
            .sandbox(&self.sandbox)
            .configure_stdio(|_, server| server.startup_timeout(PATIENCE))
    }

    async fn start(&self, config: McpConfig) -> Started {
        Started::from(self.builder(config)).await
    }
}

impl Started {
    async fn from(builder: McpServersBuilder) -> Self {
        let toolbox = Toolbox::new();
        let servers = builder.start(toolbox.redactor());
        Self {
            failures: servers
                .ready()
                .await
                .iter()
                .map(ToString::to_string)
                .collect(),
            toolbox: toolbox.with_source(servers.clone()),
            servers,
        }
    }

    fn names(&self) -> Vec<String> {
        let running = self.servers.running();
        running.iter().map(|server| server.name().into()).collect()
    }

    async fn call(&self, tool: &str) -> String {
        let result = self.toolbox.call(&ToolCall::new(tool, json!({}))).await;
        assert_eq!(
            result.error(),
            None,
            "{} {:#?}",
            result.text(),
            self.failures
        );
        result.text().into()
    }

    /// The one failure of the server `name`.
    fn failure(&self, name: &str) -> &str {
        let is_its = |text: &&String| text.contains(&format!("MCP server `{name}`"));
        let found = self.failures.iter().find(is_its);
        found.unwrap_or_else(|| panic!("{name} is not among {:#?}", self.failures))
    }
}

/// The entry of the server, with `more` fields.
fn server(more: Value) -> Value {
    let mut entry = json!({"command": "sh", "args": ["~/server.sh"]});
    entry
        .as_object_mut()
        .unwrap()
        .extend(more.as_object().unwrap().clone());
    entry
}

fn write(path: &Path, content: impl AsRef<[u8]>) {
    std::fs::create_dir_all(path.parent().unwrap()).unwrap();
    std::fs::write(path, content).unwrap();
}

fn tools(toolbox: &Toolbox) -> Vec<String> {
    toolbox
        .all_specs()
        .iter()
        .map(|spec| spec.name.clone())
        .collect()
}

#[track_caller]
fn assert_has(text: &str, part: &str) {
    assert!(text.contains(part), "{part:?} is not in: {text}");
}
