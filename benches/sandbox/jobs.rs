//! The workspaces, and the ways to run a command in one.

use std::fs;
use std::future::pending;
use std::path::Path;

use agent_core::Toolbox;
use agent_core::message::ToolCall;
use agent_jail::fs::Jail;
use agent_jail::process::{Child, Command, Sandbox, SandboxSpec, Trust};
use agent_tools::command::{ShellSession, ShellSettings};
use serde_json::json;
use tempfile::TempDir;
use tokio::runtime::Runtime;

/// A repository with a secret, and as many `files` in each of `folders`.
pub fn workspace(folders: usize, files: usize) -> TempDir {
    let root = tempfile::tempdir().expect("a workspace");
    fs::create_dir(root.path().join(".git")).expect("a folder");
    fs::write(root.path().join(".env"), "KEY=secret\n").expect("a file");
    for number in 0..folders {
        let folder = root
            .path()
            .join(format!("crate{}/module{number}", number / 10));
        fs::create_dir_all(&folder).expect("a folder");
        (0..files)
            .for_each(|file| fs::write(folder.join(format!("{file}.rs")), "").expect("a file"));
    }
    root
}

pub fn runtime() -> Runtime {
    tokio::runtime::Builder::new_current_thread()
        .enable_all()
        .build()
        .expect("a runtime")
}

/// A sandbox with every guarantee enforced.
pub fn sandbox(workspace: &Path) -> Sandbox {
    Sandbox::builder(&Jail::open(workspace).expect("a jail"))
        .build()
        .expect("a full sandbox")
}

/// A job that runs `/bin/true` to its end, by itself.
pub fn sandboxed_true(workspace: &Path) -> impl FnMut() + use<> {
    let sandbox = sandbox(workspace);
    let (command, runtime) = (true_in(&sandbox), runtime());
    move || {
        runtime.block_on(async {
            finish(sandbox.spawn(command.clone()).await.expect("a start")).await
        })
    }
}

/// A job that runs `/bin/true` to its end, in a session.
pub fn session_true(workspace: &Path) -> impl FnMut() + use<> {
    let sandbox = relaxed_sandbox(workspace);
    let session = sandbox.session().expect("a session");
    let (command, runtime) = (true_in(&sandbox), runtime());
    move || {
        runtime.block_on(async {
            finish(session.spawn(command.clone()).await.expect("a start")).await
        })
    }
}

/// A job that gives `script` to a session's `run_shell`, as set up by the examples' `--shell`.
pub fn session_shell(workspace: &Path, script: &str) -> impl FnMut() + use<> {
    let session = ShellSession::open(&relaxed_sandbox(workspace), ShellSettings::default());
    let tools = session.expect("a session").tools();
    let toolbox = Toolbox::new().with_tools(tools).expect("a toolbox");
    let call = ToolCall::new("run_shell", json!({ "command": script }));
    let runtime = runtime();
    move || assert_eq!(runtime.block_on(toolbox.call(&call)).exit_code(), Some(0))
}

fn relaxed_sandbox(workspace: &Path) -> Sandbox {
    Sandbox::builder(&Jail::open(workspace).expect("a jail"))
        .spec(SandboxSpec::new().with_relaxed_hiding(true))
        .build()
        .expect("a full sandbox")
}

fn true_in(sandbox: &Sandbox) -> Command {
    Command::new(&sandbox.program("/bin/true", Trust::System).expect("true"))
}

/// Waits for a command that must succeed.
pub async fn finish(mut child: Child) {
    let mut said = Vec::new();
    let exit = child
        .communicate(pending(), |_, bytes| said.extend(bytes))
        .await;
    assert!(
        exit.expect("an exit").success(),
        "{}",
        String::from_utf8_lossy(&said)
    );
}
