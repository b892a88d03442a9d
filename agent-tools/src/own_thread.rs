//! Runs work that both awaits and blocks.

use std::{io, thread};

use tokio::runtime::Handle;

/// A thread from the runtime's pool would be held while the work waits for others of that pool, or for minutes.
pub(crate) fn spawn(name: &str, work: impl AsyncFnOnce() + Send + 'static) -> io::Result<()> {
    let runtime = Handle::current();
    let thread = thread::Builder::new().name(name.into());
    thread.spawn(move || runtime.block_on(work())).map(drop)
}
