//! `run_shell`.

use std::sync::Arc;
use std::time::Duration;

use agent_core::tool::{FnTool, Preparation, ToolContext, ToolError, ToolOutput};
use agent_jail::process::{Command, Program, Sandbox};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::failure::Failure;
use super::run::{GRACE, Streams, run};
use super::{CommandSetupError, ShellSettings, preview};

/// Becomes a second bash whose two outputs are one pipe, which keeps them in order. The model's text is only
/// ever an argument.
const MERGE_OUTPUTS: &str = r#"exec -a bash "$0" "$@" 2>&1"#;

#[derive(Serialize, Deserialize, JsonSchema)]
struct Arguments {
    command: String,
    /// In seconds.
    timeout: Option<f64>,
    /// Only check the syntax.
    dry_run: Option<bool>,
}

/// Makes the `run_shell` tool, which runs whatever the model writes, through bash, inside `sandbox`.
///
/// It looks bash up on disk now and never again, so make it once, at start-up.
pub fn run_shell(sandbox: &Sandbox, settings: ShellSettings) -> Result<FnTool, CommandSetupError> {
    settings.validate()?;
    let longest = Duration::from_millis(settings.max_timeout_ms);
    let usual = Duration::from_millis(settings.timeout_ms).min(longest);
    let description = format!(
        "Runs a bash command, with no input, for up to {usual:?} (timeout can make that {longest:?}). Each call \
         starts afresh in the working directory, and its background processes end with it."
    );
    let bash = sandbox.program(&settings.bash, settings.trust)?;
    let shell = Arc::new(Shell {
        sandbox: sandbox.clone(),
        bash,
        usual,
        longest,
        settings,
    });
    let preparer = shell.clone();
    let prepare = move |arguments, cx| std::future::ready(preparer.prepare(&arguments, &cx));
    let call = move |arguments, cx| shell.clone().call(arguments, cx);
    Ok(FnTool::new("run_shell", description, call)
        .with_prepare(prepare)
        .with_grace(GRACE))
}

struct Shell {
    sandbox: Sandbox,
    bash: Program,
    usual: Duration,
    longest: Duration,
    settings: ShellSettings,
}

impl Shell {
    fn prepare(&self, arguments: &Arguments, cx: &ToolContext) -> Result<Preparation, ToolError> {
        let line = arguments.command.clone();
        Ok(preview::running(
            Preparation::of(arguments)?,
            Some(&self.bash),
            line,
            &self.sandbox,
            cx,
        ))
    }

    async fn call(
        self: Arc<Self>,
        arguments: Arguments,
        cx: ToolContext,
    ) -> Result<ToolOutput, ToolError> {
        let Arguments {
            command,
            timeout,
            dry_run,
        } = arguments;
        if command.trim().is_empty() {
            return Err(ToolError::invalid_arguments(
                "command is empty. Give the text for bash to run.",
            ));
        }
        if command.contains('\0') {
            return Err(Failure::Nul("The command".into()).into());
        }
        let mut notes = Vec::new();
        let limit = match timeout {
            None => self.usual,
            Some(seconds) if seconds > self.longest.as_secs_f64() => {
                notes.push(format!(
                    "The timeout was lowered to its maximum, {:?}.",
                    self.longest
                ));
                self.longest
            }
            Some(seconds) if seconds > 0.0 => Duration::from_secs_f64(seconds),
            Some(_) => {
                return Err(ToolError::invalid_arguments(
                    "timeout must be over 0 seconds.",
                ));
            }
        };
        let dry_run = dry_run.unwrap_or(false);
        if dry_run {
            notes.push("Dry run: the syntax was checked, and nothing was run.".into());
        }
        let command = Command::new(&self.bash)
            .args(["-c", MERGE_OUTPUTS])
            .arg(self.bash.real_path())
            .args([if dry_run { "-nc" } else { "-c" }, "--", &command]);
        let streams = Streams::new(
            &cx,
            self.settings.output_bytes,
            None,
            self.settings.spill_after_bytes,
        );
        let output = run(&self.sandbox, command, streams, limit, &cx)
            .await?
            .into_result(&notes)?;
        // No record should suggest that the command itself succeeded.
        Ok(if dry_run {
            output.with_exit_code(None)
        } else {
            output
        })
    }
}
