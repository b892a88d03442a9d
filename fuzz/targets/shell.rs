//! Permission rules on any script. Nothing is run.
#![no_main]

use std::sync::LazyLock;

use agent_core::Toolbox;
use agent_core::message::{JsonObject, ToolCall};
use agent_core::tool::{Effect, FnTool, Preparation};
use agent_jail::fs::Jail;
use agent_tools::permissions::{Permissions, Rules};
use serde_json::json;
use tempfile::TempDir;
use tokio::runtime::{Builder, Runtime};

static WORKSPACE: LazyLock<TempDir> = LazyLock::new(|| TempDir::new().unwrap());
static RUNTIME: LazyLock<Runtime> =
    LazyLock::new(|| Builder::new_current_thread().enable_time().build().unwrap());
static TOOLS: LazyLock<Toolbox> = LazyLock::new(|| {
    let prepare = |arguments: JsonObject, _| async {
        let command = Effect::Command {
            line: arguments["command"].as_str().unwrap().into(),
            folder: ".".into(),
        };
        Ok(Preparation::new(arguments).with_effects([command]))
    };
    let shell =
        FnTool::new("run_shell", "", |_: JsonObject, _| async { Ok("ran") }).with_prepare(prepare);
    let rules: Rules = "allow = [{ command = 'ok' }]\ndeny = [{ command = 'bad' }]"
        .parse()
        .unwrap();
    let permissions = Permissions::new(rules, &Jail::open(WORKSPACE.path()).unwrap());
    Toolbox::new()
        .with_tool(shell)
        .unwrap()
        .with_policy("rules", permissions)
});

fn is_allowed(script: &str) -> bool {
    let call = ToolCall::new("run_shell", json!({ "command": script }));
    RUNTIME.block_on(TOOLS.call(&call)).text() == "ran"
}

libfuzzer_sys::fuzz_target!(|script: &str| {
    // A script that is understood has ended, so nothing in it can swallow a later line.
    if is_allowed(script) {
        assert!(!is_allowed(&format!("{script}\n\nbad")));
    }
});
