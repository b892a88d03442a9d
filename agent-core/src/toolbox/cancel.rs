//! What a call does once its run is stopped.

use std::time::Duration;

use tokio_util::sync::CancellationToken;

use crate::message::ErrorCode;
use crate::tool::ToolError;

/// Completes `grace` after `cancel` fires.
pub(super) async fn after_grace(cancel: &CancellationToken, grace: Duration) {
    cancel.cancelled().await;
    tokio::time::sleep(grace).await;
}

/// The output of `work` that comes before a call begins, unless the run is stopped first.
pub(super) async fn unless_cancelled<T>(
    cancel: &CancellationToken,
    work: impl Future<Output = T>,
) -> Result<T, ToolError> {
    let output = cancel.run_until_cancelled(work).await;
    output.filter(|_| !cancel.is_cancelled()).ok_or_else(|| {
        ToolError::new(
            ErrorCode::NOT_RUN,
            "The run was stopped before this call began.",
        )
    })
}

pub(super) fn interrupted() -> ToolError {
    let text = "The run was stopped during this call. It may have taken effect: check before repeating it.";
    ToolError::new(ErrorCode::CANCELLED, text)
}
