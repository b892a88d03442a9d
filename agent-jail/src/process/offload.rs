//! Keeps slow destructors off a runtime's threads.

/// Drops `value` on the runtime's blocking pool, or here if this thread has no runtime.
///
/// A runtime that is shutting down drops the job, which does the same work.
pub(super) fn drop_blocking(value: impl Send + 'static) {
    if let Ok(runtime) = tokio::runtime::Handle::try_current() {
        runtime.spawn_blocking(move || drop(value));
    }
}
