//! `run_shell`.

use std::sync::Arc;
use std::time::Duration;

use agent_core::tool::{FnTool, Preparation, ToolContext, ToolError, ToolOutput};
use agent_jail::process::{Command, Program, Sandbox};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::failure::Failure;
use super::observer::Observer;
use super::run::{GRACE, Streams, run};
use super::settings::Bounds;
use super::{CommandSetupError, ShellSettings, preview, workdir};
use crate::arguments::normalize;

/// Becomes a second bash whose two outputs are one pipe, which keeps them in order.
const MERGE_OUTPUTS: &str = r#"exec -a bash "$0" "$@" 2>&1"#;
/// The model's text comes in a variable, so that `pgrep -f` does not find the shell that runs it.
const RUN_VARIABLE: &str = r#"export -n __shell_command; eval -- "$__shell_command""#;

#[derive(Serialize, Deserialize, JsonSchema)]
struct Arguments {
    command: String,
    /// In seconds.
    timeout: Option<f64>,
    /// Only check the syntax.
    dry_run: Option<bool>,
    /// A folder to run in, for this call only.
    workdir: Option<String>,
}

/// Makes the `run_shell` tool, which runs whatever the model writes, through bash, inside `sandbox`.
///
/// It looks bash up on disk now and never again, so make it once, at start-up.
pub fn run_shell(sandbox: &Sandbox, settings: ShellSettings) -> Result<FnTool, CommandSetupError> {
    let shell = Arc::new(Shell::new(sandbox, settings)?);
    let Shell {
        default_timeout,
        max_timeout,
        ..
    } = *shell;
    let description = format!(
        "Runs a bash command, with no input, for up to {default_timeout:?} (timeout can make that {max_timeout:?}). Each call \
         starts afresh in the working directory, and its background processes end with it."
    );
    let preparer = shell.clone();
    let prepare = move |arguments, cx| std::future::ready(preparer.prepare(&arguments, &cx));
    let call = move |arguments, cx| shell.clone().call(arguments, cx);
    Ok(FnTool::new("run_shell", description, call)
        .with_normalizer(normalize)
        .with_prepare(prepare)
        .with_grace(GRACE))
}

pub(super) struct Shell {
    pub sandbox: Sandbox,
    pub observer: Observer,
    pub bash: Program,
    pub default_timeout: Duration,
    pub max_timeout: Duration,
    pub settings: ShellSettings,
}

impl Shell {
    pub fn new(sandbox: &Sandbox, settings: ShellSettings) -> Result<Self, CommandSetupError> {
        settings.validate()?;
        let max_timeout = Duration::from_millis(settings.max_timeout_ms);
        Ok(Self {
            sandbox: sandbox.clone(),
            observer: Observer::new(sandbox)?,
            bash: sandbox.program(&settings.bash, settings.trust)?,
            default_timeout: Duration::from_millis(settings.timeout_ms).min(max_timeout),
            max_timeout,
            settings,
        })
    }

    /// The time that a call's `timeout` stands for, with a note if it was lowered.
    pub fn limit(
        &self,
        timeout: Option<f64>,
        default: Duration,
    ) -> Result<(Duration, Vec<String>), ToolError> {
        match timeout {
            None => Ok((default, Vec::new())),
            Some(seconds) if seconds > self.max_timeout.as_secs_f64() => {
                let note = format!(
                    "The timeout was lowered to its maximum, {:?}.",
                    self.max_timeout
                );
                Ok((self.max_timeout, vec![note]))
            }
            Some(seconds) if seconds > 0.0 => Ok((Duration::from_secs_f64(seconds), Vec::new())),
            Some(_) => Err(ToolError::invalid_arguments(
                "timeout must be over 0 seconds.",
            )),
        }
    }

    fn prepare(&self, arguments: &Arguments, cx: &ToolContext) -> Result<Preparation, ToolError> {
        let folder = arguments.workdir.as_deref();
        let line = workdir::line_in(folder, &arguments.command);
        let preparation = Preparation::of(arguments)?;
        Ok(
            preview::running(preparation, Some(&self.bash), line, &self.sandbox, cx)
                .with_effects([preview::command(folder, &arguments.command)]),
        )
    }

    async fn call(
        self: Arc<Self>,
        arguments: Arguments,
        cx: ToolContext,
    ) -> Result<ToolOutput, ToolError> {
        let Arguments {
            command, timeout, ..
        } = &arguments;
        if arguments.dry_run == Some(true) {
            return self.check_syntax(command, *timeout, &cx).await;
        }
        check_script(command)?;
        let (limit, notes) = self.limit(*timeout, self.default_timeout)?;
        let folder = workdir::resolve(&self.sandbox, arguments.workdir.as_deref()).await?;
        let bash = self
            .bash_with(["-c", RUN_VARIABLE])
            .env("__shell_command", command)
            .current_dir(folder.unwrap_or_default());
        let call = self.run(bash, limit, &notes, &cx);
        self.observer.watch(&cx, command, call).await
    }

    pub async fn check_syntax(
        &self,
        script: &str,
        timeout: Option<f64>,
        cx: &ToolContext,
    ) -> Result<ToolOutput, ToolError> {
        check_script(script)?;
        let (limit, mut notes) = self.limit(timeout, self.default_timeout)?;
        notes.push("Dry run: the syntax was checked, and nothing was run.".into());
        let output = self
            .run(self.bash_with(["-nc", "--", script]), limit, &notes, cx)
            .await?;
        // No record should suggest that the command itself succeeded.
        Ok(output.with_exit_code(None))
    }

    pub fn bounds(&self) -> Bounds {
        self.settings.bounds(self.settings.output_bytes)
    }

    fn bash_with<const N: usize>(&self, args: [&str; N]) -> Command {
        Command::new(&self.bash)
            .args(["-c", MERGE_OUTPUTS])
            .arg(self.bash.real_path())
            .args(args)
    }

    async fn run(
        &self,
        command: Command,
        limit: Duration,
        notes: &[String],
        cx: &ToolContext,
    ) -> Result<ToolOutput, ToolError> {
        let streams = Streams::new(cx, self.bounds(), None);
        let finished = run(&self.sandbox, command, streams, limit, cx).await?;
        finished.into_result(cx, notes)
    }
}

pub(super) fn check_script(script: &str) -> Result<(), ToolError> {
    if script.trim().is_empty() {
        return Err(ToolError::invalid_arguments(
            "command is empty. Give the text for bash to run.",
        ));
    }
    if script.contains('\0') {
        return Err(Failure::Nul("The command".into()).into());
    }
    Ok(())
}
