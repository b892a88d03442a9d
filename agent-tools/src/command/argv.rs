//! `run_command`.

use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use agent_core::tool::{FnTool, Preparation, ToolContext, ToolError, ToolOutput};
use agent_jail::process::{Command, Sandbox};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::allowlist::Allowlist;
use super::failure::Failure;
use super::observer::Observer;
use super::run::{GRACE, Streams, run};
use super::{CommandSettings, CommandSetupError, preview, python, workdir};
use crate::arguments::normalize;

const METACHARACTERS: &str = ";|&`$<>*?~(){}[]!\\\n\r\t";

#[derive(Serialize, Deserialize, JsonSchema)]
struct Arguments {
    /// The program's name alone.
    command: String,
    /// One argument each, unquoted.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    args: Vec<String>,
    /// A folder to run in, for this call only.
    workdir: Option<String>,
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
        observer: Observer::new(sandbox)?,
        allowlist,
        settings,
    });
    let preparer = runner.clone();
    let prepare = move |arguments, cx| preparer.clone().prepare(arguments, cx);
    let call = move |arguments, cx| runner.clone().call(arguments, cx);
    Ok(FnTool::new("run_command", description, call)
        .with_normalizer(normalize)
        .with_prepare(prepare)
        .with_grace(GRACE))
}

struct Runner {
    sandbox: Sandbox,
    observer: Observer,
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
            let runner = self.clone();
            let path = arguments.command;
            let shortest =
                tokio::task::spawn_blocking(move || runner.allowlist.shortest_name(path)).await;
            arguments.command = shortest.map_err(|error| Failure::Start(error.into()))?;
        }
        let program = self.allowlist.listed(&arguments.command);
        let path = program
            .and_then(|program| program.path().to_str())
            .unwrap_or(&arguments.command);
        let args = || arguments.args.iter().map(String::as_str);
        let folder = arguments.workdir.as_deref();
        let shown = workdir::line_in(folder, &preview::quoted([path].into_iter().chain(args())));
        let line = preview::quoted([&*arguments.command].into_iter().chain(args()));
        let preparation = Preparation::of(&arguments)?;
        Ok(
            preview::running(preparation, program, shown, &self.sandbox, &cx)
                .with_effects([preview::command(folder, &line)]),
        )
    }

    async fn call(
        self: Arc<Self>,
        arguments: Arguments,
        cx: ToolContext,
    ) -> Result<ToolOutput, ToolError> {
        let folder = workdir::resolve(&self.sandbox, arguments.workdir.as_deref()).await?;
        let runner = self.clone();
        let text = arguments.args.join(" ");
        let admit = move || runner.admit(&arguments, folder.unwrap_or_default());
        let admitted = tokio::task::spawn_blocking(admit).await;
        let command = admitted.map_err(|error| Failure::Start(error.into()))??;
        let settings = &self.settings;
        let stdout = settings.bounds(settings.stdout_bytes);
        let stderr = settings.bounds(settings.stderr_bytes);
        let streams = Streams::new(&cx, stdout, Some(stderr));
        let limit = Duration::from_millis(settings.timeout_ms);
        let call = async {
            let finished = run(&self.sandbox, command, streams, limit, &cx).await?;
            finished.into_result(&cx, &[])
        };
        self.observer.watch(&cx, &text, call).await
    }

    fn admit(
        &self,
        Arguments { command, args, .. }: &Arguments,
        folder: PathBuf,
    ) -> Result<Command, Failure> {
        let program = self.allowlist.find(command)?;
        // This check comes first, or the advice on shell characters would have the model retry a `-c` that never works.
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
                .open_file(folder.join(script))
                .map_err(Failure::Script)?;
        }
        Ok(Command::new(program).args(args).current_dir(folder))
    }
}
