//! Runs one command to its end, in bounded time and memory.

use std::io;
use std::pin::pin;
use std::time::Duration;

use agent_core::text::{Capture, Captured};
use agent_core::tool::ToolContext;
use agent_jail::process::{Child, Command, Exit, Sandbox, Stream};
use tokio::sync::oneshot;
use tokio::time::timeout;

use super::failure::Failure;
use super::hints;
use super::result::{Finished, Stop};
use super::settings::Bounds;
use crate::own_thread;

/// Covers the 3 s between SIGTERM and SIGKILL, so that a cancelled call can still hand back its output.
pub(super) const GRACE: Duration = Duration::from_secs(5);

pub(super) struct Streams {
    stdout: Capture,
    /// Without it, both streams are one.
    stderr: Option<Capture>,
}

impl Streams {
    pub(super) fn new(cx: &ToolContext, stdout: Bounds, stderr: Option<Bounds>) -> Self {
        Self {
            stdout: capture(cx, stdout),
            stderr: stderr.map(|bounds| capture(cx, bounds)),
        }
    }

    fn push(&mut self, stream: Stream, bytes: &[u8]) {
        self.stderr
            .as_mut()
            .filter(|_| stream == Stream::Stderr)
            .unwrap_or(&mut self.stdout)
            .push(bytes);
    }

    fn finish(self, exit: &io::Result<Exit>) -> (Captured, Option<Captured>) {
        if !may_be_shown(exit) {
            self.stdout.discard();
            self.stderr.into_iter().for_each(Capture::discard);
            return (Capture::new(0).finish(), None);
        }
        (self.stdout.finish(), self.stderr.map(Capture::finish))
    }
}

pub(super) fn capture(cx: &ToolContext, bounds: Bounds) -> Capture {
    Capture::new(bounds.shown)
        .redact(cx.redactor())
        .report_to(cx.progress())
        .spill_after(cx.spills(), bounds.saved_after)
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
    let watching = watch(
        sandbox.clone(),
        command,
        streams,
        stop.clone().cancelled_owned(),
    );
    let (sender, receiver) = oneshot::channel();
    on_own_thread(async move { drop(sender.send(watching.await)) })?;
    let mut job = pin!(async {
        receiver
            .await
            .map_err(|gone| Failure::Lost(io::Error::other(gone)))?
    });
    let cause = match within(limit, cx, &mut job).await {
        Ok(finished) => return finished,
        Err(cause) => cause,
    };
    stop.cancel();
    job.await.map(|finished| Finished {
        stop: finished.stop.and(Some(cause)),
        ..finished
    })
}

/// Capturing writes spill files and can keep a core busy, so it needs a thread that may block.
pub(super) fn on_own_thread(
    work: impl Future<Output = ()> + Send + 'static,
) -> Result<(), Failure> {
    let started = own_thread::spawn("command-output", async || work.await);
    started.map_err(|error| Failure::Start(error.into()))
}

/// Waits for `event`, unless the time runs out or the call is cancelled first.
pub(super) async fn within<T>(
    limit: Duration,
    cx: &ToolContext,
    event: impl Future<Output = T>,
) -> Result<T, Stop> {
    let outcome = timeout(limit, cx.cancellation().run_until_cancelled(event)).await;
    outcome
        .map_err(|_| Stop::TimedOut(limit))?
        .ok_or(Stop::Cancelled)
}

/// Whether the output is known to hold no secret that was saved while the command ran.
pub(super) fn may_be_shown(exit: &io::Result<Exit>) -> bool {
    exit.as_ref().is_ok_and(|exit| !exit.secret_exposed)
}

/// The sandbox's notes on a command: what its proxy refused, and what it set aside.
pub(super) fn sandbox_notes(child: &mut Child) -> Vec<String> {
    let refusals = child.refusals().into_iter();
    let refusals = refusals.map(|refusal| format!("{refusal}."));
    refusals.chain(child.take_notes()).collect()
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
    let (stdout, stderr) = streams.finish(&exit);
    let exit = exit.map_err(Failure::Lost)?;
    let lines = stderr
        .iter()
        .chain([&stdout])
        .flat_map(|captured| captured.text.lines());
    let mut hints = sandbox_notes(&mut child);
    hints.extend(hints::explain(
        &sandbox,
        &exit,
        !child.refusals().is_empty(),
        lines,
    ));
    Ok(Finished {
        exit,
        stop: exit.stopped.then_some(Stop::Cancelled),
        stdout,
        stderr,
        hints,
    })
}
