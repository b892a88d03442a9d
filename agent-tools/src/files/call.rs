//! One running call of a file tool, and the errors that all of them share.

use std::borrow::Cow;
use std::fs::File;
use std::io;
use std::path::Path;
use std::sync::{Arc, Weak};

use agent_core::message::ErrorCode;
use agent_core::text::{Keep, Limit, truncate_with};
use agent_core::tool::{ToolContext, ToolError};
use agent_jail::fs::JailError;

use super::survey::Survey;
use super::workspace::Workspace;

pub(super) type Result<T, E = ToolError> = std::result::Result<T, E>;

/// One running call.
pub(super) struct Call {
    pub workspace: Arc<Workspace>,
    pub cx: ToolContext,
    /// Dies with the call's future, which a blocking thread would otherwise outlive unaware.
    pub caller: Weak<()>,
}

impl Call {
    /// Fails once the result is no longer wanted.
    pub fn still_wanted(&self) -> Result<()> {
        if self.cx.cancellation().is_cancelled() || self.caller.strong_count() == 0 {
            return Err(ToolError::new(
                ErrorCode::CANCELLED,
                "The call was cancelled, and changed nothing.",
            ));
        }
        Ok(())
    }

    /// `None` for a binary file.
    pub fn survey(&self, file: &File, path: impl AsRef<Path>) -> Result<Option<Arc<Survey>>> {
        let Workspace {
            surveys, limits, ..
        } = &*self.workspace;
        let changeable_bytes = limits.file_bytes.max(limits.edit_bytes);
        let survey = surveys.of(file, changeable_bytes, || self.still_wanted().is_ok());
        self.still_wanted()?;
        survey.map_err(unreadable(path))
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

pub(crate) async fn blocking<T: Send + 'static>(job: impl FnOnce() -> T + Send + 'static) -> T {
    match tokio::task::spawn_blocking(job)
        .await
        .map_err(|error| error.try_into_panic())
    {
        Ok(value) => value,
        Err(Ok(panic)) => std::panic::resume_unwind(panic),
        // The job was dropped by a runtime that is shutting down, and that will drop this future too.
        Err(Err(_)) => std::future::pending().await,
    }
}

pub(super) fn refused(error: JailError) -> ToolError {
    ToolError::new(error.code(), error.to_string())
}

pub(super) fn unreadable(path: impl AsRef<Path>) -> impl Fn(io::Error) -> ToolError {
    move |cause| refused(JailError::io(path.as_ref(), cause))
}

pub(super) fn too_large(path: impl AsRef<Path>, limit: usize) -> ToolError {
    let path = path.as_ref();
    let text = format!(
        "{path:?} goes over this tool's limit of {limit} bytes. Split it, or use a command."
    );
    ToolError::new("too_large", text)
}

/// `1 line`, `2 lines`.
pub(super) fn count(number: usize, noun: &str) -> String {
    format!("{number} {noun}{}", if number == 1 { "" } else { "s" })
}
