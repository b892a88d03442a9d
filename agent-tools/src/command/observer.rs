//! Joins the command tools to the file tools: what commands did, and what they must not write.

use std::time::SystemTime;

use agent_core::text::{Captured, MASK};
use agent_core::tool::{ToolContext, ToolError, ToolOutput};
use agent_jail::fs::Jail;
use agent_jail::process::Sandbox;

use super::settings::CommandSetupError;
use crate::activity::{TemporaryFolder, record_command};
use crate::stand_ins::{StandIn, note_masks};

/// How many markers of one result are recorded. Output that is written back to a file would contain the first ones.
const MOST_MARKERS: usize = 8;

type Answer = Result<ToolOutput, ToolError>;

#[derive(Clone)]
pub(super) struct Observer {
    workspace: Jail,
    temporary: TemporaryFolder,
}

impl Observer {
    pub fn new(sandbox: &Sandbox) -> Result<Self, CommandSetupError> {
        let temporary = sandbox.temporary_folder().map_err(|error| {
            CommandSetupError::Setting(format!("the sandbox's temporary folder is gone: {error}"))
        });
        let (name, jail) = temporary?;
        Ok(Self {
            workspace: sandbox.jail().clone(),
            temporary: TemporaryFolder { jail, name },
        })
    }

    /// Runs a `call` in which the model gives `text` to a program.
    pub async fn watch(
        &self,
        cx: &ToolContext,
        text: &str,
        call: impl Future<Output = Answer>,
    ) -> Answer {
        if let Some(line) = text.lines().find(|line| is_placeholder(cx, line)) {
            let text = format!(
                "The line `{line:.200}` stands for text that you were not shown, and writing it would destroy that \
                 text. Nothing was run. Use edit_file to edit around it."
            );
            return Err(ToolError::new("placeholder_text", text));
        }
        let start = SystemTime::now();
        let mut answer = call.await;
        record_command(cx, &self.workspace, start, &self.temporary);
        if text.contains(MASK) {
            let (Ok(output) | Err(ToolError { output, .. })) = &mut answer;
            let warning = format!(
                "\n[Warning: {MASK} was passed on as it stands. It is only a mask, so a file that got it in \
                 place of a secret has lost the real value.]"
            );
            let status_end = output.text.find('\n').unwrap_or(output.text.len());
            output.text.insert_str(status_end, &warning);
        }
        answer
    }
}

fn is_placeholder(cx: &ToolContext, line: &str) -> bool {
    line.contains(MASK) && StandIn::Masked(line).was_shown(cx)
        || line.starts_with('[') && StandIn::Notice(line).was_shown(cx)
}

/// Remembers the masks and the marker of a cut in what a command printed.
pub(super) fn record_output(cx: &ToolContext, output: &Captured) {
    if output.masked {
        note_masks(cx, output.text.lines());
    }
    let is_marker = |line: &&str| cx.redactor().introduced_marker("", line) == Some(line);
    let bracketed = output.text.lines().filter(|line| line.starts_with('['));
    for marker in bracketed
        .filter(is_marker)
        .filter(|it| *it != MASK)
        .take(MOST_MARKERS)
    {
        StandIn::Notice(marker).record(cx);
    }
}
