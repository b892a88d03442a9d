//! `move_file`.

use std::sync::Arc;

use agent_core::tool::{ToolError, ToolExecutor, ToolOutput};
use agent_jail::diff::quoted;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::call::Call;
use super::change::{self, Change};
use super::error::{Result, refused};
use super::fingerprint::fingerprint;
use super::lock::Locks;
use super::names::{Spelled, shown};
use super::tool::{Changes, changing};
use super::workspace::Workspace;
use crate::lock::lock;

pub(super) fn tool(workspace: &Arc<Workspace>) -> Arc<dyn ToolExecutor> {
    let description =
        "Move or rename one file. Creates missing folders, and never replaces a file.";
    changing::<Arguments>(workspace, "move_file", description)
}

#[derive(Serialize, Deserialize, JsonSchema)]
struct Arguments {
    source: String,
    /// The file's new path, with its name.
    destination: String,
}

impl Changes for Arguments {
    const IS_IDEMPOTENT: bool = true;

    fn paths_mut(&mut self) -> Vec<&mut String> {
        vec![&mut self.source, &mut self.destination]
    }

    fn plan(self, call: &Call) -> Result<Vec<Change>> {
        Ok(self.draft(call)?.0.into())
    }

    fn describe(_: &Call, plan: &[Change]) -> String {
        let ends = ["from", "to"].iter().zip(plan);
        ends.map(|(end, change)| format!("rename {end} {}\n", quoted(change.slot.path())))
            .collect()
    }

    fn run(self, call: &Call, locks: &Locks) -> Result<ToolOutput> {
        let (changes, notes) = self.draft(call)?;
        change::admit(call, &changes)?;
        let [from, to] = &changes;
        let attributes = from.slot.attributes().map_err(refused)?;
        call.check_cancelled()?;
        change::confirm(&changes, locks)?;
        let written = from.slot.move_to(&to.slot).map_err(refused)?;

        let Workspace { seen, history, .. } = &*call.workspace;
        let (from, content) = from.source();
        let to = to.slot.path();
        seen.forget(&call.cx, to);
        if let Some(known) = seen.recall(&call.cx, from) {
            seen.remember(&call.cx, to, known);
            seen.forget(&call.cx, from);
        }
        let mut history = lock(history);
        history.record_removal(from, content, &attributes);
        history.record(to, None, content.map(fingerprint), written.new_dirs);
        Ok(format!("Moved {} to {}{notes}", shown(from), shown(to)).into())
    }
}

impl Arguments {
    /// The change at each end, and the lines for the result. A move loses nothing, so no file is too stale for it.
    fn draft(&self, call: &Call) -> Result<([Change; 2], String)> {
        let Workspace { jail, limits, .. } = &*call.workspace;
        let source = Spelled::new(jail, &self.source)?;
        let from = jail.slot(&source.path).map_err(refused)?;
        from.open_file().map_err(refused)?;
        let mut destination = Spelled::new(jail, &self.destination)?;
        if destination.path == source.path {
            // The move is there to correct the spelling.
            destination.path = self.destination.clone().into();
            destination.note.clear();
        }
        let to = jail.slot(&destination.path).map_err(refused)?;
        if to.open_file().is_ok() {
            let text = format!(
                "{:?} exists, and a move never replaces a file. Choose another name, or delete that one first.",
                to.path()
            );
            return Err(ToolError::new("already_exists", text));
        }
        let content = change::content_within(&from, limits.file_bytes)?;
        let removal = Change {
            slot: from,
            before: content.clone(),
            after: None,
        };
        let creation = Change {
            slot: to,
            before: None,
            after: content,
        };
        Ok(([removal, creation], source.note + &destination.note))
    }
}
