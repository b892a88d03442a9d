//! What both clouds' chains of credentials need.

use std::error::Error;

use agent_core::provider::{ErrorKind, ProviderError};

/// Polls `future` on a blocking thread, because the chains read files and run programs without yielding.
pub(super) async fn off_the_runtime<T: Send + 'static>(
    future: impl Future<Output = T> + Send + 'static,
) -> Result<T, ProviderError> {
    let runtime = tokio::runtime::Handle::current();
    // Dropping the sender ends the thread's wait, should the caller give up.
    let (_waiting, given_up) = tokio::sync::oneshot::channel::<()>();
    let outcome = tokio::task::spawn_blocking(move || {
        runtime.block_on(async {
            tokio::select! {
                value = future => Some(value),
                _ = given_up => None,
            }
        })
    });
    let stopped = || {
        ProviderError::new(
            ErrorKind::Authentication,
            "the search for credentials was stopped",
        )
    };
    outcome.await.ok().flatten().ok_or_else(stopped)
}

pub(super) fn failure(kind: ErrorKind, cloud: &str, error: &dyn Error) -> ProviderError {
    let causes: Vec<_> = std::iter::successors(Some(error), |&error| error.source())
        .map(ToString::to_string)
        .collect();
    ProviderError::new(
        kind,
        format!(
            "no {cloud} credentials were found, so log in or give a key: {}",
            causes.join(": ")
        ),
    )
}
