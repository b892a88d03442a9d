//! Messages as lines, each bounded before it is buffered.

use std::io;

use agent_client_protocol::{Channel, TransportFrame};
use agent_core::CancellationToken;
use agent_core::message::JsonObject;
use futures_util::{Stream, StreamExt};
use tokio::io::{AsyncRead, AsyncWrite, AsyncWriteExt};
use tokio::sync::mpsc;

use super::backlog::Backlog;
use super::error::Result;
use crate::json_rpc::{Lines, Refusal, id_of, parse};

/// It holds the largest image that a user may send, in base64.
const MAX_MESSAGE_BYTES: usize = 32 << 20;

/// Where a line leads.
enum Route {
    ToAgent(TransportFrame),
    ToEditor(TransportFrame),
}

/// Carries messages between the editor and `serve`, until that ends.
pub(super) async fn relay<F: Future<Output = Result<()>>>(
    input: impl AsyncRead + Unpin,
    output: impl AsyncWrite + Unpin,
    serve: impl FnOnce(Channel, Backlog) -> F,
) -> io::Result<()> {
    let (near, far) = Channel::duplex();
    let (mut outgoing, to_agent) = near.into_parts();
    let to_editor = far.tx.clone();
    let deliver = move |route| match route {
        Route::ToAgent(frame) => _ = to_agent.unbounded_send(frame),
        Route::ToEditor(frame) => _ = to_editor.unbounded_send(frame),
    };
    let backlog = Backlog::default();
    let stop_reading = CancellationToken::new();
    let reading = stop_reading.run_until_cancelled(read(input, deliver));
    let writing = async {
        let written = write(output, &mut outgoing, &backlog).await;
        stop_reading.cancel();
        // The sessions still have to end in good order.
        while outgoing.next().await.is_some() {}
        written
    };
    let serving = async {
        let _on_end = stop_reading.drop_guard_ref();
        serve(far, backlog.clone()).await
    };
    let (read, written, served) = tokio::join!(reading, writing, serving);
    read.transpose()?;
    match written {
        Err(error) if error.kind() != io::ErrorKind::BrokenPipe => Err(error),
        _ => served.map_err(io::Error::other),
    }
}

async fn read(input: impl AsyncRead + Unpin, deliver: impl Fn(Route)) -> io::Result<()> {
    let mut lines = Lines::new(input, MAX_MESSAGE_BYTES);
    while let Some(line) = lines.next().await? {
        deliver(match parse(line) {
            Ok(message) => route(message),
            Err(refusal) => Route::ToEditor(frame(&refusal)),
        });
        // Each message is dealt with before the next is buffered.
        tokio::task::yield_now().await;
    }
    Ok(())
}

fn route(message: JsonObject) -> Route {
    let id = id_of(&message);
    let has = |key| message.contains_key(key);
    let is_response = !has("method") && (has("result") || has("error"));
    let invalid = || {
        frame(&Refusal::invalid(
            id,
            "The message is not one of JSON-RPC 2.0.",
        ))
    };
    match serde_json::from_value(message.into()) {
        Ok(message) => Route::ToAgent(TransportFrame::Single(message)),
        // The request that it answers fails, and does not wait for ever.
        Err(_) if is_response => Route::ToAgent(invalid()),
        Err(_) => Route::ToEditor(invalid()),
    }
}

fn frame(refusal: &Refusal) -> TransportFrame {
    TransportFrame::parse_json(&refusal.to_string())
}

/// Takes each frame as it comes, since the protocol's crate would queue them without a bound.
async fn write(
    mut output: impl AsyncWrite + Unpin,
    frames: &mut (impl Stream<Item = TransportFrame> + Unpin),
    backlog: &Backlog,
) -> io::Result<()> {
    let (queue, mut lines) = mpsc::unbounded_channel();
    let queueing = async move {
        while let Some(frame) = frames.next().await {
            let line = frame.to_json().map_err(io::Error::other)? + "\n";
            backlog.add(line.len())?;
            _ = queue.send(line);
        }
        io::Result::Ok(())
    };
    let writing = async {
        while let Some(line) = lines.recv().await {
            output.write_all(line.as_bytes()).await?;
            output.flush().await?;
            backlog.remove(line.len());
        }
        Ok(())
    };
    tokio::try_join!(queueing, writing).map(drop)
}
