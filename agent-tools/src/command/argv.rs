//! `run_command`.

use std::sync::Arc;
use std::time::Duration;

use agent_core::tool::{FnTool, Preparation, ToolContext, ToolError, ToolOutput};
use agent_jail::process::{Command, Sandbox};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::allowlist::Allowlist;
use super::failure::Failure;
use super::run::{GRACE, Streams, run};
use super::{CommandSettings, CommandSetupError, preview, python};

const METACHARACTERS: &str = ";|&`$<>*?~(){}[]!\\\n\r\t";

#[derive(Serialize, Deserialize, JsonSchema)]
struct Arguments {
    /// The program's name alone.
    command: String,
    /// One argument each, unquoted.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    args: Vec<String>,
}

/// Makes the `run_command` tool, which runs the programs that `settings` allows, with no shell.
///
/// It looks each one up on disk now and never again, so make it once, at start-up.
pub fn run_command(
    sandbox: &Sandbox,
    settings: CommandSettings,
) -> Result<FnTool, CommandSetupError> {
    settings.validate()?;
    let allowlist = Allowlist::resolve(sandbox, &settings.allowed, settings.trust)?;
    let description = format!(
        "Runs one program in the working directory, with no shell and no input. The programs are: {}.",
        allowlist.names()
    );
    let runner = Arc::new(Runner {
        sandbox: sandbox.clone(),
        allowlist,
        settings,
    });
    let preparer = runner.clone();
    let prepare = move |arguments, cx| preparer.clone().prepare(arguments, cx);
    let call = move |arguments, cx| runner.clone().call(arguments, cx);
    Ok(FnTool::new("run_command", description, call)
        .with_prepare(prepare)
        .with_grace(GRACE))
}

struct Runner {
    sandbox: Sandbox,
    allowlist: Allowlist,
    settings: CommandSettings,
}

impl Runner {
    async fn prepare(
        self: Arc<Self>,
        mut arguments: Arguments,
        cx: ToolContext,
    ) -> Result<Preparation, ToolError> {
        // Only a path is looked up on disk.
        if arguments.command.contains('/') {
            let (runner, path) = (self.clone(), arguments.command);
            let shortest =
                tokio::task::spawn_blocking(move || runner.allowlist.shortest_name(path)).await;
            arguments.command = shortest.map_err(|error| Failure::Start(error.into()))?;
        }
        let program = self.allowlist.listed(&arguments.command);
        let path = program
            .and_then(|program| program.path().to_str())
            .unwrap_or(&arguments.command);
        let line = preview::quoted(
            [path]
                .into_iter()
                .chain(arguments.args.iter().map(String::as_str)),
        );
        Ok(preview::running(
            Preparation::of(&arguments)?,
            program,
            line,
            &self.sandbox,
            &cx,
        ))
    }

    async fn call(
        self: Arc<Self>,
        arguments: Arguments,
        cx: ToolContext,
    ) -> Result<ToolOutput, ToolError> {
        let CommandSettings {
            timeout_ms,
            stdout_bytes,
            stderr_bytes,
            spill_after_bytes,
            ..
        } = self.settings;
        let sandbox = self.sandbox.clone();
        let admitted = tokio::task::spawn_blocking(move || self.admit(&arguments)).await;
        let command = admitted.map_err(|error| Failure::Start(error.into()))??;
        let streams = Streams::new(&cx, stdout_bytes, Some(stderr_bytes), spill_after_bytes);
        run(
            &sandbox,
            command,
            streams,
            Duration::from_millis(timeout_ms),
            &cx,
        )
        .await?
        .into_result(&[])
    }

    fn admit(&self, Arguments { command, args }: &Arguments) -> Result<Command, Failure> {
        let program = self.allowlist.find(command)?;
        // Before the characters, since their advice would send the model after a `-c` that can never work.
        let script = python::is_python(program)
            .then(|| python::script(args))
            .transpose()?;
        for (position, arg) in (1..).zip(args) {
            if arg.contains('\0') {
                return Err(Failure::Nul(format!("Argument {position}")));
            }
            if self.settings.refuse_metacharacters
                && let Some(character) = arg
                    .chars()
                    .find(|&character| METACHARACTERS.contains(character))
            {
                return Err(Failure::Metacharacter {
                    position,
                    character,
                });
            }
        }
        if let Some(script) = script {
            self.sandbox
                .jail()
                .open_file(script)
                .map_err(Failure::Script)?;
        }
        Ok(Command::new(program).args(args))
    }
}
