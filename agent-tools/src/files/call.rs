//! One running call of a file tool.

use std::borrow::Cow;
use std::fs::File;
use std::path::Path;
use std::sync::{Arc, Weak};

use agent_core::message::ErrorCode;
use agent_core::text::{Keep, Limit, truncate_with};
use agent_core::tool::{ToolContext, ToolError};

use super::error::{Result, unreadable};
use super::line_index::LineIndex;
use super::workspace::Workspace;

pub(super) struct Call {
    pub workspace: Arc<Workspace>,
    pub cx: ToolContext,
    /// Its owner is the call's future, so a blocking thread can tell when that has been dropped.
    pub caller: Weak<()>,
}

impl Call {
    /// Fails once the result is no longer wanted.
    pub fn check_cancelled(&self) -> Result<()> {
        if self.cx.cancellation().is_cancelled() || self.caller.strong_count() == 0 {
            return Err(ToolError::new(
                ErrorCode::CANCELLED,
                "The call was cancelled, and changed nothing.",
            ));
        }
        Ok(())
    }

    /// `None` for a binary file.
    pub fn line_index(
        &self,
        file: &File,
        path: impl AsRef<Path>,
    ) -> Result<Option<Arc<LineIndex>>> {
        let Workspace {
            line_indexes,
            limits,
            ..
        } = &*self.workspace;
        let changeable_bytes = limits.file_bytes.max(limits.edit_bytes);
        let index = line_indexes.of(file, changeable_bytes, || self.check_cancelled().is_ok());
        self.check_cancelled()?;
        index.map_err(unreadable(path))
    }

    /// Like [`clip`](Self::clip), but keeps the part around the byte `at`.
    pub fn clip_around(&self, line: &str, at: usize) -> String {
        let clipped = self.clip(line);
        let lead = self.workspace.limits.line_chars / 4;
        match line.floor_char_boundary(at.saturating_sub(lead)) {
            start if start == 0 || clipped == line => clipped.into_owned(),
            start => format!("…{}", self.clip(&line[start..])),
        }
    }

    /// Shortens a line that is already redacted.
    pub fn clip<'a>(&self, line: &'a str) -> Cow<'a, str> {
        let limit = Limit::Chars(self.workspace.limits.line_chars);
        truncate_with(line, limit, Keep::Head, "…").text
    }
}
