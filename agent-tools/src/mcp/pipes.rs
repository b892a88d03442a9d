//! Messages on a program's pipes, one to a line.
//!
//! rmcp's own reader drops a line that it cannot parse, and the call that it answered would wait in vain.

use std::collections::VecDeque;
use std::io;
use std::os::fd::OwnedFd;
use std::sync::Arc;

use rmcp::RoleClient;
use rmcp::model::{ClientJsonRpcMessage, ServerJsonRpcMessage};
use rmcp::transport::Transport;
use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader};
use tokio::net::unix::pipe::{Receiver, Sender};
use tokio::sync::Mutex;

use super::wire::Incoming;

const PIPE_BYTES: usize = 64 << 10;

pub(super) struct Pipes {
    output: BufReader<Receiver>,
    input: Arc<Mutex<Sender>>,
    line: Incoming,
    received: VecDeque<ServerJsonRpcMessage>,
}

impl Pipes {
    pub fn new(
        output: Option<OwnedFd>,
        input: Option<OwnedFd>,
        max_message_bytes: usize,
    ) -> io::Result<Self> {
        let (output, input) = output.zip(input).ok_or(io::ErrorKind::BrokenPipe)?;
        Ok(Self {
            output: BufReader::with_capacity(PIPE_BYTES, Receiver::from_owned_fd(output)?),
            input: Arc::new(Mutex::new(Sender::from_owned_fd(input)?)),
            line: Incoming::new(max_message_bytes),
            received: VecDeque::new(),
        })
    }
}

impl Transport<RoleClient> for Pipes {
    type Error = io::Error;

    fn send(
        &mut self,
        message: ClientJsonRpcMessage,
    ) -> impl Future<Output = io::Result<()>> + Send + 'static {
        let input = self.input.clone();
        async move {
            let mut line = serde_json::to_vec(&message)?;
            line.push(b'\n');
            input.lock().await.write_all(&line).await
        }
    }

    async fn receive(&mut self) -> Option<ServerJsonRpcMessage> {
        while self.received.is_empty() {
            let bytes = self.output.fill_buf().await.ok()?;
            if bytes.is_empty() {
                // The last line may lack its end.
                self.received.extend(self.line.finish(None));
                break;
            }
            let end = bytes.iter().position(|byte| *byte == b'\n');
            let length = end.unwrap_or(bytes.len());
            self.line.push(&bytes[..length]);
            self.output.consume(length);
            if end.is_some() {
                self.output.consume(1);
                self.received.extend(self.line.finish(None));
            }
        }
        self.received.pop_front()
    }

    /// Dropping the pipes closes them.
    async fn close(&mut self) -> io::Result<()> {
        Ok(())
    }
}
