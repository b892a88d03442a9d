//! Runs a file tool, which is a blocking function, off the async runtime.

use std::borrow::Cow;
use std::io;
use std::path::Path;
use std::sync::{Arc, Weak};
use std::time::Duration;

use agent_core::message::ErrorCode;
use agent_core::text::{Keep, Limit, truncate_with};
use agent_core::tool::{FnTool, ToolContext, ToolError, ToolExecutor, ToolOutput};
use agent_jail::fs::JailError;
use schemars::JsonSchema;
use serde::de::DeserializeOwned;

use super::workspace::Workspace;

/// A change that has begun to rename is awaited, so that the model learns what became of it.
const TIME_TO_FINISH_A_CHANGE: Duration = Duration::from_secs(5);

pub(super) type Result<T, E = ToolError> = std::result::Result<T, E>;

#[derive(PartialEq)]
pub(super) enum Effect {
    Reads,
    Changes,
}

/// One running call.
pub(super) struct Call {
    pub workspace: Arc<Workspace>,
    pub cx: ToolContext,
    /// Dies with the call's future, which a blocking thread would otherwise outlive unaware.
    caller: Weak<()>,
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

    /// Shortens a line that is already redacted.
    pub fn clip<'a>(&self, line: &'a str) -> Cow<'a, str> {
        truncate_with(
            line,
            Limit::Chars(self.workspace.limits.line_chars),
            Keep::Head,
            "…",
        )
        .text
    }
}

pub(super) fn tool<A: DeserializeOwned + JsonSchema + Send + 'static>(
    workspace: &Arc<Workspace>,
    name: &str,
    description: &str,
    effect: Effect,
    run: fn(&Call, A) -> Result<ToolOutput>,
) -> Arc<dyn ToolExecutor> {
    let workspace = workspace.clone();
    let tool = FnTool::new(name, description, move |arguments: A, cx| {
        let workspace = workspace.clone();
        async move {
            let waiting = Arc::new(());
            let call = Call {
                workspace,
                cx,
                caller: Arc::downgrade(&waiting),
            };
            blocking(move || run(&call, arguments)).await
        }
    });
    Arc::new(if effect == Effect::Reads {
        tool.read_only()
    } else {
        tool.with_grace(TIME_TO_FINISH_A_CHANGE)
    })
}

pub(super) async fn blocking<T: Send + 'static>(job: impl FnOnce() -> T + Send + 'static) -> T {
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
