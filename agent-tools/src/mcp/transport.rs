//! The server's pipes, bounded in the size of a message and in the work that messages can cause.

use std::io;

use agent_jail::process::Child;
use rmcp::RoleClient;
use rmcp::model::{
    ClientJsonRpcMessage, ClientResult, ErrorCode, ErrorData, JsonRpcMessage, JsonRpcRequest,
    ServerJsonRpcMessage, ServerRequest,
};
use rmcp::transport::Transport;
use rmcp::transport::async_rw::AsyncRwTransport;
use tokio::net::unix::pipe::{Receiver, Sender};
use tokio::task::JoinSet;

/// While this many replies wait for the server to read them, its further requests get none.
const MAX_UNREAD_REPLIES: usize = 16;

/// Passes on only the answers to our own requests.
///
/// rmcp starts a task for each request and notification, with no limit, so those are dealt with here.
pub(super) struct Pipes {
    lines: AsyncRwTransport<RoleClient, Receiver, Sender>,
    replies: JoinSet<io::Result<()>>,
}

impl Pipes {
    pub fn take(child: &mut Child, max_message_bytes: usize) -> io::Result<Self> {
        let (output, input) = child
            .take_stdout()
            .zip(child.take_stdin())
            .ok_or(io::ErrorKind::BrokenPipe)?;
        let (output, input) = (
            Receiver::from_owned_fd(output.into())?,
            Sender::from_owned_fd(input.into())?,
        );
        let lines = AsyncRwTransport::new(output, input).with_max_line_length(max_message_bytes);
        Ok(Self {
            lines,
            replies: JoinSet::new(),
        })
    }

    /// A server may ping. It gets no sampling, no roots and no question put to the user.
    fn reply(&mut self, JsonRpcRequest { id, request, .. }: JsonRpcRequest<ServerRequest>) {
        while self.replies.try_join_next().is_some() {}
        if self.replies.len() < MAX_UNREAD_REPLIES {
            let refusal = || {
                ErrorData::new(
                    ErrorCode::METHOD_NOT_FOUND,
                    "this client only calls tools",
                    None,
                )
            };
            self.replies.spawn(self.lines.send(match request {
                ServerRequest::PingRequest(_) => {
                    JsonRpcMessage::response(ClientResult::empty(()), id)
                }
                _ => JsonRpcMessage::error(refusal(), Some(id)),
            }));
        }
    }
}

impl Transport<RoleClient> for Pipes {
    type Error = io::Error;

    fn send(
        &mut self,
        message: ClientJsonRpcMessage,
    ) -> impl Future<Output = io::Result<()>> + Send + 'static {
        self.lines.send(message)
    }

    async fn receive(&mut self) -> Option<ServerJsonRpcMessage> {
        loop {
            match self.lines.receive().await? {
                JsonRpcMessage::Request(request) => self.reply(request),
                JsonRpcMessage::Notification(_) => {}
                answer => return Some(answer),
            }
            // A flood of messages must not keep the runtime from its timers.
            tokio::task::yield_now().await;
        }
    }

    async fn close(&mut self) -> io::Result<()> {
        self.replies.shutdown().await;
        self.lines.close().await
    }
}
