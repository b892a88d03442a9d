//! Permission rules, on the path that an agent's calls take.
#![cfg(feature = "permissions")]

mod bash;
mod command_paths;
mod commands;
mod files;
#[cfg(feature = "fetch")]
mod hosts;
mod loading;
mod matching;
mod remembering;
mod sandboxed;
mod syntax;
mod unclear;

use std::path::PathBuf;

use agent_core::message::{JsonObject, ToolCall, ToolResult};
use agent_core::tool::{Effect, FnTool, Preparation};
use agent_core::toolbox::{ApprovalRequest, PendingCall, Review};
use agent_core::{CancellationToken, Toolbox};
use agent_jail::fs::Jail;
use agent_tools::files::FileTools;
use agent_tools::permissions::{Permissions, Rules};
use serde_json::{Value, json};
use tempfile::TempDir;

#[derive(Debug, Clone, Copy, PartialEq)]
enum Fate {
    Allowed,
    Asked,
    Denied,
}
use Fate::{Allowed, Asked, Denied};

struct Project {
    dir: TempDir,
    jail: Jail,
    permissions: Permissions,
    tools: Toolbox,
}

impl Project {
    /// With the file tools, and a `run_shell` that runs nothing.
    fn new(rules: &str) -> Self {
        Self::with(rules.parse().unwrap())
    }

    fn with(rules: Rules) -> Self {
        let dir = TempDir::new().unwrap();
        let jail = Jail::open(&dir).unwrap();
        for path in ["src/main.rs", "private/key.txt", "docs/guide.md"] {
            jail.write(path, format!("needle in {path}\n")).unwrap();
        }
        let permissions = Permissions::new(rules, &jail);
        let files = FileTools::new(jail.clone());
        let tools = Toolbox::new()
            .with_tools(
                files
                    .all()
                    .into_iter()
                    .chain([files.delete_file(), files.move_file()]),
            )
            .and_then(|tools| tools.with_tool(idle_shell()))
            .unwrap()
            .with_policy("permissions", permissions.clone());
        Self {
            dir,
            jail,
            permissions,
            tools,
        }
    }

    fn path(&self, name: &str) -> PathBuf {
        self.dir.path().join(name)
    }

    fn link(&self, name: &str, target: &str) {
        std::os::unix::fs::symlink(target, self.path(name)).unwrap();
    }

    async fn call(&self, tool: &str, arguments: Value) -> ToolResult {
        self.tools.call(&ToolCall::new(tool, arguments)).await
    }

    async fn fate(&self, tool: &str, arguments: Value) -> Fate {
        fate(&self.tools, tool, arguments).await
    }

    async fn fate_of(&self, command: &str) -> Fate {
        self.fate("run_shell", json!({ "command": command })).await
    }

    async fn fate_with(&self, effects: impl Into<Vec<Effect>>) -> Fate {
        let tools = self.tools.clone().with_tool(actor(effects.into())).unwrap();
        fate(&tools, "act", json!({})).await
    }

    async fn request(&self, tool: &str, arguments: Value) -> ApprovalRequest {
        match review(&self.tools, tool, arguments).await {
            Review::Suspended(request) => request,
            other => panic!("not asked: {other:?}"),
        }
    }

    /// Names every command that has another fate.
    async fn assert_all(&self, expected: Fate, commands: &[&str]) {
        let mut wrong = Vec::new();
        for command in commands {
            let fate = self.fate_of(command).await;
            if fate != expected {
                let result = self.call("run_shell", json!({ "command": command })).await;
                wrong.push(format!("{command:?} was {fate:?}: {}", result.text()));
            }
        }
        assert!(wrong.is_empty(), "not {expected:?}:\n{}", wrong.join("\n"));
    }
}

async fn review(tools: &Toolbox, tool: &str, arguments: Value) -> Review {
    let call = PendingCall::new(ToolCall::new(tool, arguments));
    tools.admit(call, &CancellationToken::new()).await
}

async fn fate(tools: &Toolbox, tool: &str, arguments: Value) -> Fate {
    let Review::Decided(call) = review(tools, tool, arguments).await else {
        return Asked;
    };
    call.refusal().map_or(Allowed, |error| {
        assert_eq!(error.code.as_str(), "denied", "{error:?}");
        assert!(!error.output.text.contains("crashed"), "{error:?}");
        Denied
    })
}

#[derive(serde::Serialize, serde::Deserialize, schemars::JsonSchema)]
struct Script {
    command: String,
    workdir: Option<String>,
}

fn idle_shell() -> FnTool {
    let prepare = |script: Script, _| async move {
        let preparation = Preparation::of(&script)?;
        let command = Effect::Command {
            line: script.command,
            folder: script.workdir.unwrap_or(".".into()),
        };
        Ok(preparation.with_effects([command]))
    };
    FnTool::new("run_shell", "Runs nothing.", |_: Script, _| async {
        Ok("ran")
    })
    .with_prepare(prepare)
}

/// A tool named `act` that names these effects, and has none.
fn actor(effects: Vec<Effect>) -> FnTool {
    let prepare = move |arguments: JsonObject, _| {
        std::future::ready(Ok(Preparation::new(arguments).with_effects(effects.clone())))
    };
    FnTool::new("act", "Does nothing.", |_: JsonObject, _| async { Ok("") }).with_prepare(prepare)
}
