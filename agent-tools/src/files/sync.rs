//! Helpers for work on other threads.

/// Runs `job` on the blocking pool, and passes on its panic.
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
