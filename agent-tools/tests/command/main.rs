//! `run_command` and `run_shell`, called through a toolbox as an agent calls them.
#![cfg(feature = "command")]

mod argv;
#[cfg(feature = "files")]
mod files;
mod hints;
mod output;
mod python;
mod review;
mod session;
mod shell;
mod stopping;
mod withheld;
mod work;

use std::fs;
use std::path::{Path, PathBuf};
use std::time::Duration;

use agent_core::Toolbox;
use agent_core::message::{ToolCall, ToolResult};
use agent_core::tool::FnTool;
use agent_jail::fs::Jail;
use agent_jail::process::{Guarantee, Sandbox, SandboxBuilder, SandboxSpec, Trust};
use agent_tools::command::{CommandSettings, ShellSettings, run_command, run_shell};
use serde_json::{Value, json};
use tempfile::TempDir;

/// Time to spare for a busy machine.
const PATIENCE: Duration = Duration::from_secs(240);

struct Project {
    dir: TempDir,
    sandbox: Sandbox,
}

impl Project {
    /// In the best sandbox that the machine has.
    fn new() -> Self {
        Self::with_spec(SandboxSpec::new())
    }

    fn with_spec(spec: SandboxSpec) -> Self {
        Self::at(TempDir::new().unwrap(), |builder| {
            in_full(builder.spec(spec))
        })
    }

    /// As on a machine without namespaces.
    fn baseline() -> Self {
        Self::at(TempDir::new().unwrap(), |builder| {
            baseline(builder).build().unwrap()
        })
    }

    /// For what the tools decide by themselves, which can be tested on any kernel.
    fn unconfined() -> Self {
        Self::at(TempDir::new().unwrap(), |builder| {
            builder.dangerously_build_unconfined().unwrap()
        })
    }

    fn at(dir: TempDir, build: impl FnOnce(SandboxBuilder) -> Sandbox) -> Self {
        Self {
            sandbox: build(Sandbox::builder(&Jail::open(dir.path()).unwrap())),
            dir,
        }
    }

    fn path(&self, name: &str) -> PathBuf {
        self.dir.path().join(name)
    }

    fn write(&self, name: &str, content: &str) {
        self.sandbox.jail().write(name, content).unwrap();
    }

    fn commands(&self, settings: CommandSettings) -> Toolbox {
        toolbox(run_command(&self.sandbox, settings).unwrap())
    }

    fn shell(&self, settings: ShellSettings) -> Toolbox {
        toolbox(run_shell(&self.sandbox, settings).unwrap())
    }

    /// Allows the first word, and runs it with the others.
    async fn run(&self, words: &[&str]) -> ToolResult {
        argv(&self.commands(allowing([words[0]])), words).await
    }

    async fn sh(&self, command: &str) -> ToolResult {
        bash(&self.shell(patient()), json!({ "command": command })).await
    }
}

/// On namespaces, or in a container on the broker.
fn in_full(builder: SandboxBuilder) -> Sandbox {
    builder.accept_container().build().unwrap()
}

/// Before Linux 6.2 it also lacks `Writes`.
fn baseline(builder: SandboxBuilder) -> SandboxBuilder {
    builder
        .without_namespaces()
        .accept_baseline()
        .accept(Guarantee::Writes)
}

fn toolbox(tool: FnTool) -> Toolbox {
    Toolbox::new().with_tool(tool).unwrap()
}

fn allowing<const N: usize>(programs: [&str; N]) -> CommandSettings {
    CommandSettings::default()
        .allow(programs)
        .with_trust(Trust::UserRuntime)
        .with_timeout(PATIENCE)
}

fn patient() -> ShellSettings {
    ShellSettings::default().with_timeout(PATIENCE)
}

async fn argv(tools: &Toolbox, words: &[&str]) -> ToolResult {
    tools
        .call(&ToolCall::new(
            "run_command",
            json!({"command": words[0], "args": words[1..]}),
        ))
        .await
}

async fn bash(tools: &Toolbox, arguments: Value) -> ToolResult {
    tools.call(&ToolCall::new("run_shell", arguments)).await
}

/// An executable file that is never meant to run.
fn stub(folder: &Path, name: &str) -> String {
    let path = folder.join(name);
    fs::write(&path, "").unwrap();
    fs::set_permissions(&path, std::os::unix::fs::PermissionsExt::from_mode(0o755)).unwrap();
    path.to_str().unwrap().into()
}

/// Runs git on the host, with none of the user's configuration.
fn git(dir: &Path, args: &str) -> String {
    let mut command = std::process::Command::new("git");
    command
        .env_clear()
        .env("PATH", "/usr/local/bin:/usr/bin:/bin")
        .current_dir(dir);
    let output = command
        .args(["-c", "user.name=t", "-c", "user.email=t@localhost"])
        .args(args.split(' '));
    let output = output.output().unwrap();
    assert!(output.status.success(), "{output:?}");
    String::from_utf8(output.stdout).unwrap()
}

/// A repository with one commit, of `a.txt`.
fn repository(spec: SandboxSpec) -> Project {
    let dir = TempDir::new().unwrap();
    fs::write(dir.path().join("a.txt"), "one\n").unwrap();
    for args in ["init -q", "add .", "commit -qm first"] {
        git(dir.path(), args);
    }
    Project::at(dir, |builder| in_full(builder.spec(spec)))
}

/// All that follows the status line.
fn body(result: &ToolResult) -> &str {
    result.text().split_once('\n').unwrap().1
}

#[track_caller]
fn assert_ran(result: &ToolResult, code: i32, saying: &str) {
    let begins_right = result.model_text().starts_with(&format!("[exit: {code}] "));
    assert!(
        begins_right && result.text().contains(saying),
        "{}",
        result.model_text()
    );
    assert_eq!(result.exit_code(), Some(code));
}

#[track_caller]
fn assert_fails(result: &ToolResult, code: &str, saying: &str) {
    let has_code = result.error().is_some_and(|error| error.as_str() == code);
    assert!(
        has_code && result.text().contains(saying),
        "{}",
        result.model_text()
    );
}
