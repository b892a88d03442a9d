//! A toolbox served by MCP, to clients that write the protocol by hand and to the official conformance suite.
#![cfg(all(
    feature = "mcp-server-http",
    feature = "command",
    feature = "fetch",
    feature = "files"
))]

mod approvals;
mod calls;
mod clients;
mod conformance;
mod framing;
mod guards;
mod sessions;

use std::fs::File;
use std::pin::Pin;
use std::sync::Arc;
use std::time::Duration;

use agent_core::audit::MemorySink;
use agent_core::tool::{FnTool, ToolContext, ToolSource};
use agent_core::{ToolExecutor, Toolbox};
use agent_jail::fs::Jail;
use agent_jail::process::Sandbox;
use agent_tools::command::{ShellSession, ShellSettings};
use agent_tools::files::FileTools;
use agent_tools::mcp_server::Server;
use serde_json::{Value, json};
use tempfile::TempDir;
use tokio::sync::watch;

/// Time to spare for a busy machine.
const PATIENCE: Duration = Duration::from_secs(120);
const STATELESS: &str = "2026-07-28";
const WITH_SESSIONS: [&str; 4] = ["2024-11-05", "2025-03-26", "2025-06-18", "2025-11-25"];
/// Holds a lock on the file `alive` for as long as any of its processes lives.
const LINGER: &str = "exec 9>alive; flock 9; echo up; sleep 600";

#[derive(Clone)]
struct Project {
    dir: Arc<TempDir>,
    audit: MemorySink,
}

impl Project {
    fn new() -> Self {
        Self {
            dir: Arc::new(TempDir::new().unwrap()),
            audit: MemorySink::new(),
        }
    }

    fn jail(&self) -> Jail {
        Jail::open(self.dir.path()).unwrap()
    }

    fn files(&self) -> Toolbox {
        let toolbox = Toolbox::new().with_audit(self.audit.clone());
        toolbox
            .with_tools(FileTools::new(self.jail()).all())
            .unwrap()
    }

    fn files_and_shell(&self) -> Toolbox {
        let sandbox = Sandbox::builder(&self.jail())
            .accept_baseline()
            .build()
            .unwrap();
        let settings = ShellSettings::default().with_timeout(5 * PATIENCE);
        let shell = ShellSession::open(&sandbox, settings).unwrap();
        self.files().with_tools(shell.tools()).unwrap()
    }

    fn write(&self, name: &str, text: &str) {
        std::fs::write(self.dir.path().join(name), text).unwrap();
    }

    fn read(&self, name: &str) -> Option<String> {
        std::fs::read_to_string(self.dir.path().join(name)).ok()
    }

    fn lingers(&self) -> bool {
        File::open(self.dir.path().join("alive")).is_ok_and(|file| file.try_lock().is_err())
    }

    fn error_codes(&self) -> Vec<Option<String>> {
        let records = self.audit.records().into_iter();
        records
            .map(|record| record.error.map(|code| code.to_string()))
            .collect()
    }
}

/// Tools that a test adds to.
#[derive(Clone, Default)]
struct Growing(watch::Sender<Vec<Arc<dyn ToolExecutor>>>);

impl Growing {
    fn add(&self, name: &str) {
        self.0
            .send_modify(|tools| tools.push(Arc::new(saying(name, "here"))));
    }
}

impl ToolSource for Growing {
    fn tools(&self) -> Vec<Arc<dyn ToolExecutor>> {
        self.0.borrow().clone()
    }

    fn changed(&self) -> Pin<Box<dyn Future<Output = ()> + Send>> {
        let mut tools = self.0.subscribe();
        Box::pin(async move { drop(tools.changed().await) })
    }
}

fn saying(name: &str, text: &'static str) -> FnTool {
    FnTool::new(
        name,
        "Says something.",
        move |_: (), _| async move { Ok(text) },
    )
}

/// The tool `wait`, whose calls end once `true` is sent.
fn waiting() -> (FnTool, watch::Sender<bool>) {
    let (release, released) = watch::channel(false);
    let wait = move |_: (), cx: ToolContext| {
        let mut released = released.clone();
        async move {
            cx.progress().report("waiting now\n");
            released.wait_for(|is_released| *is_released).await.unwrap();
            Ok("released")
        }
    };
    (FnTool::new("wait", "Waits.", wait), release)
}

fn server() -> Server {
    Server::new("tools", "1.2.3")
}

fn call(name: &str, arguments: Value) -> Value {
    json!({"name": name, "arguments": arguments})
}

fn with_progress(mut params: Value) -> Value {
    params["_meta"]["progressToken"] = "token".into();
    params
}

#[track_caller]
fn text(reply: &Value) -> &str {
    let text = reply["result"]["content"][0]["text"].as_str();
    text.unwrap_or_else(|| panic!("no text in {reply}"))
}

#[track_caller]
fn assert_fails(reply: &Value, code: &str) {
    assert_eq!(reply["result"]["isError"], true, "{reply}");
    assert!(
        text(reply).starts_with(&format!("Error ({code})")),
        "{reply}"
    );
}

async fn soon<T>(event: impl Future<Output = T>) -> T {
    tokio::time::timeout(PATIENCE, event).await.unwrap()
}

async fn eventually(condition: impl Fn() -> bool) {
    soon(async {
        while !condition() {
            tokio::time::sleep(Duration::from_millis(10)).await;
        }
    })
    .await;
}
