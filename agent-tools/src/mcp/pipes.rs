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
use tokio::io::AsyncWriteExt;
use tokio::net::unix::pipe::{Receiver, Sender};
use tokio::sync::Mutex;

use super::wire;
use crate::json_rpc::Lines;

pub(super) struct Pipes {
    output: Lines<Receiver>,
    input: Arc<Mutex<Sender>>,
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
            output: Lines::new(Receiver::from_owned_fd(output)?, max_message_bytes),
            input: Arc::new(Mutex::new(Sender::from_owned_fd(input)?)),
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
            let line = self.output.next().await.ok()??;
            self.received.extend(wire::decode(line, None));
        }
        self.received.pop_front()
    }

    /// Dropping the pipes closes them.
    async fn close(&mut self) -> io::Result<()> {
        Ok(())
    }
}
