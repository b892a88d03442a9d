//! From a finished command to the text that the model reads.

use std::time::Duration;

use agent_core::message::ErrorCode;
use agent_core::text::Captured;
use agent_core::tool::{ToolContext, ToolError, ToolOutput};
use agent_jail::process::Exit;

use super::observer::record_output;

pub(super) const WITHHELD: &str = "The output is withheld: someone saved a hidden file while the command ran, so \
    it may hold a secret. The command did run. If it is safe to repeat, run it again to see its output.";

/// Why the host ended a command.
#[derive(Clone, Copy)]
pub(super) enum Stop {
    TimedOut(Duration),
    Cancelled,
}

pub(super) struct Finished {
    pub exit: Exit,
    pub stop: Option<Stop>,
    pub stdout: Captured,
    /// `None` if it is part of `stdout`.
    pub stderr: Option<Captured>,
    pub hints: Vec<String>,
}

impl Finished {
    /// A command that ran to its end is a result, whatever its exit code. One that was stopped is a failure.
    pub(super) fn into_result(
        self,
        cx: &ToolContext,
        notes: &[String],
    ) -> Result<ToolOutput, ToolError> {
        for output in self.stderr.iter().chain([&self.stdout]) {
            record_output(cx, output);
        }
        let mut lines = vec![self.status()];
        lines.extend(notes.iter().map(|note| format!("[{note}]")));
        if self.exit.killed_leftovers && self.stop.is_none() {
            lines.push("[Processes that it left running were killed.]".into());
        }
        lines.extend(self.hints.iter().map(|hint| format!("[sandbox: {hint}]")));
        let truncated =
            self.stdout.truncated || self.stderr.as_ref().is_some_and(|stderr| stderr.truncated);
        let output = match self.stderr {
            Some(stderr) => join([section("stdout", self.stdout), section("stderr", stderr)]),
            None => self.stdout.text,
        };
        lines.push(if self.exit.secret_exposed {
            format!("[{WITHHELD}]")
        } else if output.is_empty() {
            "[no output]".into()
        } else {
            output
        });

        let output = ToolOutput::new(lines.join("\n")).with_truncated(truncated);
        match self.stop {
            None => Ok(output.with_exit_code(shell_code(&self.exit))),
            Some(Stop::TimedOut(_)) => Err(ToolError::new("timeout", output)),
            Some(Stop::Cancelled) => Err(ToolError::new(ErrorCode::CANCELLED, output)),
        }
    }

    fn status(&self) -> String {
        let signal = self
            .exit
            .signal
            .map(|signal| format!(" [signal: {signal}]"))
            .unwrap_or_default();
        // The code of a command that was stopped would suggest that it had finished.
        let end = match self.stop {
            None => format!("[exit: {}]{signal}", shell_code(&self.exit)),
            Some(Stop::TimedOut(limit)) => format!("[timed out after {limit:?}, and was stopped]"),
            Some(Stop::Cancelled) => "[cancelled, and was stopped]".into(),
        };
        // Whole seconds keep repeated results equal, which is how a run notices that it is going in circles.
        let duration = match self.exit.duration.as_secs() {
            0 => "under 1s".into(),
            seconds => format!("{seconds}s"),
        };
        format!("{end} [duration: {duration}]")
    }
}

/// The code as a shell gives it: 128 plus the signal, if one ended the command.
pub(super) fn shell_code(exit: &Exit) -> i32 {
    exit.code.unwrap_or(128 + exit.signal.unwrap_or(0))
}

fn section(name: &str, output: Captured) -> String {
    if output.original_bytes == 0 {
        return String::new();
    }
    let cut = if output.truncated { ", truncated" } else { "" };
    format!(
        "[{name}: {} bytes{cut}]\n{}",
        output.original_bytes, output.text
    )
}

fn join([first, second]: [String; 2]) -> String {
    let needs_break = !first.is_empty() && !second.is_empty() && !first.ends_with('\n');
    [first, second].join(if needs_break { "\n" } else { "" })
}
