//! Deals with all that a server sends but answers.
//!
//! rmcp would start a task for each request and notification, with no limit.

use rmcp::RoleClient;
use rmcp::model::{
    ClientJsonRpcMessage, ClientResult, ErrorCode, ErrorData, JsonRpcError, JsonRpcMessage,
    JsonRpcRequest, JsonRpcResponse, ProgressNotificationParam, ServerJsonRpcMessage,
    ServerNotification, ServerRequest,
};
use rmcp::transport::Transport;
use tokio::task::JoinSet;

use super::changes::Changes;
use super::waiting::Waiting;
use super::wire::{NO_METHOD, TOO_LARGE, UNREADABLE};

/// While this many replies wait for the server to read them, its further requests get none.
const MAX_UNREAD_REPLIES: usize = 16;
/// With these errors a message was broken, in either direction, and may have lost its id.
const BROKEN_MESSAGE_CODES: [ErrorCode; 3] = [TOO_LARGE, UNREADABLE, ErrorCode::PARSE_ERROR];

pub(super) struct Inbox<T: Transport<RoleClient>> {
    transport: T,
    changes: Changes,
    waiting: Waiting,
    replies: JoinSet<Result<(), T::Error>>,
}

impl<T: Transport<RoleClient>> Inbox<T> {
    pub fn new(transport: T, changes: Changes) -> Self {
        Self {
            transport,
            changes,
            waiting: Waiting::default(),
            replies: JoinSet::new(),
        }
    }

    /// A server may ping. It gets no sampling, no roots and no question put to the user.
    fn reply(&mut self, JsonRpcRequest { id, request, .. }: JsonRpcRequest<ServerRequest>) {
        while self.replies.try_join_next().is_some() {}
        if self.replies.len() >= MAX_UNREAD_REPLIES {
            return;
        }
        let answer = match request.method() {
            "ping" => Ok(ClientResult::empty(())),
            NO_METHOD => Err((ErrorCode::INVALID_REQUEST, "malformed or too large")),
            _ => Err((ErrorCode::METHOD_NOT_FOUND, "this client only calls tools")),
        };
        self.replies.spawn(self.transport.send(match answer {
            Ok(result) => JsonRpcMessage::response(result, id),
            Err((code, text)) => JsonRpcMessage::error(ErrorData::new(code, text, None), Some(id)),
        }));
    }

    fn note(&mut self, notification: ServerNotification) {
        match notification {
            ServerNotification::ProgressNotification(it) => self.report(it.params),
            // Changes before a subscription began have not been announced.
            ServerNotification::ToolListChangedNotification(_)
            | ServerNotification::SubscriptionsAcknowledgedNotification(_) => {
                self.changes.announce();
            }
            _ => {}
        }
    }

    fn report(&mut self, step: ProgressNotificationParam) {
        let Some(progress) = self.waiting.note_progress(&step.progress_token) else {
            return;
        };
        let total = step.total.map(|total| format!("/{total}"));
        let message = step.message.map(|message| format!(" {message}"));
        progress.report(&format!(
            "[{}{}]{}\n",
            step.progress,
            total.unwrap_or_default(),
            message.unwrap_or_default()
        ));
    }

    /// Deals with `message`, or gives it back if it is an answer for rmcp to deliver.
    fn dispatch(&mut self, message: ServerJsonRpcMessage) -> Option<ServerJsonRpcMessage> {
        match message {
            JsonRpcMessage::Request(request) => self.reply(request),
            JsonRpcMessage::Notification(it) => self.note(it.notification),
            JsonRpcMessage::Response(JsonRpcResponse { ref id, .. })
            | JsonRpcMessage::Error(JsonRpcError {
                id: Some(ref id), ..
            }) => {
                self.waiting.note_answer(id);
                return Some(message);
            }
            // The handshake's request is rmcp's own, and is not among those that wait.
            JsonRpcMessage::Error(_) if self.waiting.is_empty() => return Some(message),
            JsonRpcMessage::Error(it) if BROKEN_MESSAGE_CODES.contains(&it.error.code) => {
                self.waiting.note_stray(it.error);
            }
            JsonRpcMessage::Error(_) => {}
        }
        None
    }
}

impl<T: Transport<RoleClient>> Transport<RoleClient> for Inbox<T> {
    type Error = T::Error;

    fn send(
        &mut self,
        message: ClientJsonRpcMessage,
    ) -> impl Future<Output = Result<(), T::Error>> + Send + 'static {
        if let JsonRpcMessage::Request(request) = &message {
            self.waiting.add(request);
        }
        self.transport.send(message)
    }

    async fn receive(&mut self) -> Option<ServerJsonRpcMessage> {
        loop {
            if let Some((id, error)) = self.waiting.take_failure() {
                return Some(JsonRpcMessage::error(error, Some(id)));
            }
            let message = tokio::select! {
                message = self.transport.receive() => message?,
                () = self.waiting.overdue() => continue,
            };
            if let Some(answer) = self.dispatch(message) {
                return Some(answer);
            }
            // A flood of messages must not keep the runtime from its timers.
            tokio::task::yield_now().await;
        }
    }

    async fn close(&mut self) -> Result<(), T::Error> {
        self.replies.shutdown().await;
        self.transport.close().await
    }
}
