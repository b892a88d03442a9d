//! Keeps a panic in a host's tool, sink or provider from ending the run.

use std::panic::AssertUnwindSafe;

use futures_util::FutureExt;

/// The future's output, or the message that it panicked with.
pub(crate) async fn catch_panic<T>(future: impl Future<Output = T>) -> Result<T, String> {
    AssertUnwindSafe(future)
        .catch_unwind()
        .await
        .map_err(|panic| match panic.downcast::<String>() {
            Ok(message) => *message,
            Err(panic) => panic
                .downcast_ref::<&str>()
                .copied()
                .unwrap_or("no message")
                .to_owned(),
        })
}
