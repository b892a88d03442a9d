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

/// Whether bash would certainly run a substitution that follows `start`, as nothing there could quote it.
fn is_expanded_after(start: &str) -> bool {
    let may_quote_document = start.contains("<<") && start.contains('"');
    !start.contains(['\'', '\\', '#']) && !start.ends_with('$') && !may_quote_document
}

libfuzzer_sys::fuzz_target!(|script: &str| {
    if !is_allowed(script) {
        return;
    }
    // A script that is understood has ended, so nothing in it can swallow a later line.
    assert!(!is_allowed(&format!("{script}\n\nbad")));

    // A denied command is put in at up to 16 places. Any change to the script picks others.
    let step = script.len() / 16 + 1;
    let first = script.bytes().map(usize::from).sum::<usize>() % step;
    for place in (first..=script.len()).step_by(step) {
        let (start, end) = script.split_at(script.floor_char_boundary(place));
        // Within backticks, another pair would end them.
        let command = match place % 2 == 0 || start.contains('`') {
            true => "$(bad)",
            false => "`bad`",
        };
        let changed = format!("{start}{command}{end}");
        assert!(
            !is_expanded_after(start) || !is_allowed(&changed),
            "{changed:?}"
        );
    }
});
