//! Runs one command to its end, in bounded time and memory.

use std::pin::pin;
use std::time::Duration;
use std::{io, thread};

use agent_core::text::{Capture, Captured};
use agent_core::tool::ToolContext;
use agent_jail::process::{Command, Sandbox, Stream};
use tokio::runtime::Handle;
use tokio::sync::oneshot;
use tokio::time::timeout;

use super::failure::Failure;
use super::hints;
use super::result::{Finished, Stop};

/// Covers the 3 s between SIGTERM and SIGKILL, so that a cancelled call can still hand back its output.
pub(super) const GRACE: Duration = Duration::from_secs(5);

pub(super) struct Streams {
    stdout: Capture,
    /// Without it, both streams are one.
    stderr: Option<Capture>,
}

impl Streams {
    pub(super) fn new(
        cx: &ToolContext,
        stdout: usize,
        stderr: Option<usize>,
        spill_after: usize,
    ) -> Self {
        let capture = |cap| {
            Capture::new(cap)
                .redact(cx.redactor())
                .report_to(cx.progress())
                .spill_after(cx.spills(), spill_after)
        };
        Self {
            stdout: capture(stdout),
            stderr: stderr.map(capture),
        }
    }

    fn push(&mut self, stream: Stream, bytes: &[u8]) {
        self.stderr
            .as_mut()
            .filter(|_| stream == Stream::Stderr)
            .unwrap_or(&mut self.stdout)
            .push(bytes);
    }

    fn finish(self) -> (Captured, Option<Captured>) {
        (self.stdout.finish(), self.stderr.map(Capture::finish))
    }
}

pub(super) async fn run(
    sandbox: &Sandbox,
    command: Command,
    streams: Streams,
    limit: Duration,
    cx: &ToolContext,
) -> Result<Finished, Failure> {
    if cx.cancellation().is_cancelled() {
        return Err(Failure::Cancelled);
    }
    let stop = cx.cancellation().child_token();
    let _stop_if_dropped = stop.clone().drop_guard();
    let (sandbox, stopped, runtime) = (
        sandbox.clone(),
        stop.clone().cancelled_owned(),
        Handle::current(),
    );
    let (tell, told) = oneshot::channel();
    // Capturing writes spill files and can keep a core busy, so it needs a thread that may block. One from
    // the runtime's pool would be held for minutes, while file tools and other commands queue for it.
    thread::Builder::new()
        .name("command-output".into())
        .spawn(move || drop(tell.send(runtime.block_on(watch(sandbox, command, streams, stopped)))))
        .map_err(|error| Failure::Start(error.into()))?;
    let mut job = pin!(async {
        told.await
            .map_err(|gone| Failure::Lost(io::Error::other(gone)))?
    });
    if let Ok(finished) = timeout(limit, &mut job).await {
        return finished;
    }
    let cause = if stop.is_cancelled() {
        Stop::Cancelled
    } else {
        Stop::TimedOut(limit)
    };
    stop.cancel();
    job.await.map(|finished| Finished {
        stop: finished.stop.and(Some(cause)),
        ..finished
    })
}

async fn watch(
    sandbox: Sandbox,
    command: Command,
    mut streams: Streams,
    stop: impl Future<Output = ()>,
) -> Result<Finished, Failure> {
    let mut child = sandbox.spawn(command).await?;
    let exit = child
        .communicate(stop, |stream, bytes| streams.push(stream, bytes))
        .await;
    let (exit, (stdout, stderr)) = (exit.map_err(Failure::Lost)?, streams.finish());
    let lines = stderr
        .iter()
        .chain([&stdout])
        .flat_map(|captured| captured.text.lines());
    let hints = hints::explain(&sandbox, &exit, &child.refusals(), lines);
    Ok(Finished {
        exit,
        stop: exit.stopped.then_some(Stop::Cancelled),
        stdout,
        stderr,
        hints,
    })
}
