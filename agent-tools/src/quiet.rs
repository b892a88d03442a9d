//! A thread on which nothing is logged.
//!
//! rmcp logs whole messages, which hold arguments, results and even tokens. Its tasks cannot be given a subscriber one by
//! one, so they get a runtime of their own.

use std::{io, thread};

use tokio::runtime::Builder;
use tokio::sync::oneshot;
use tracing::subscriber::{NoSubscriber, with_default};

/// The thread ends, with all its tasks, when this is dropped.
pub(crate) struct QuietThread {
    _alive: oneshot::Sender<()>,
}

/// Runs `job` on a new thread, where the tasks that it spawns then go on.
pub(crate) async fn start<T: Send + 'static>(
    job: impl Future<Output = T> + Send + 'static,
) -> io::Result<(T, QuietThread)> {
    let (tell, told) = oneshot::channel();
    let (alive, dropped) = oneshot::channel::<()>();
    let serve = move || match Builder::new_current_thread().enable_all().build() {
        Ok(runtime) => {
            runtime.spawn(async { drop(tell.send(Ok(job.await))) });
            let _ = runtime.block_on(dropped);
        }
        Err(error) => drop(tell.send(Err(error))),
    };
    thread::Builder::new()
        .name("mcp".into())
        .spawn(|| with_default(NoSubscriber::new(), serve))?;
    let output = told.await.map_err(io::Error::other)??;
    Ok((output, QuietThread { _alive: alive }))
}
