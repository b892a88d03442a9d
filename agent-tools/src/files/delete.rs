//! `delete_file`.

use std::sync::Arc;

use agent_core::tool::{ToolError, ToolExecutor, ToolOutput};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::call::Call;
use super::change::{self, Change, Extent};
use super::error::{Result, refused};
use super::lock::Locks;
use super::names::{Spelled, shown};
use super::plural::count;
use super::tool::{Changes, changing};
use super::workspace::Workspace;
use crate::lock::lock;

pub(super) fn tool(workspace: &Arc<Workspace>) -> Arc<dyn ToolExecutor> {
    changing::<Arguments>(workspace, "delete_file", "Delete one file.")
}

#[derive(Serialize, Deserialize, JsonSchema)]
struct Arguments {
    path: String,
}

impl Changes for Arguments {
    const IS_IDEMPOTENT: bool = true;

    fn paths_mut(&mut self) -> Vec<&mut String> {
        vec![&mut self.path]
    }

    fn plan(self, call: &Call) -> Result<Vec<Change>> {
        Ok(vec![self.draft(call)?.0])
    }

    fn run(self, call: &Call, locks: &Locks) -> Result<ToolOutput> {
        let (change, summary) = self.draft(call)?;
        let changes = std::slice::from_ref(&change);
        change::admit(call, changes)?;
        let attributes = change.slot.attributes().map_err(refused)?;
        call.check_cancelled()?;
        change::confirm(changes, locks)?;
        change.slot.remove().map_err(refused)?;

        let (path, before) = change.source();
        call.workspace.seen.forget(&call.cx, path);
        lock(&call.workspace.history).record_removal(path, before, &attributes);
        Ok(summary.into())
    }
}

impl Arguments {
    /// The change, and what to say of it once it is made.
    fn draft(&self, call: &Call) -> Result<(Change, String)> {
        let Workspace { jail, limits, .. } = &*call.workspace;
        let spelled = Spelled::new(jail, &self.path)?;
        let slot = jail.slot(&spelled.path).map_err(refused)?;
        let metadata = slot.open_file().map_err(refused)?.metadata();
        if metadata.is_ok_and(|it| it.permissions().readonly()) {
            let text = format!("{:?} is read-only; make it writable first", self.path);
            return Err(ToolError::new("permission_denied", text));
        }
        let before = change::load(call, &slot, limits.file_bytes, Extent::Whole)?;
        let size = count(before.as_ref().map_or(0, Vec::len), "byte");
        let summary = format!("Deleted {} ({size}){}", shown(slot.path()), spelled.note);
        let change = Change {
            slot,
            before,
            after: None,
        };
        Ok((change, summary))
    }
}
