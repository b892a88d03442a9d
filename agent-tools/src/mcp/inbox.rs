//! Deals with all that a server sends but answers.
//!
//! rmcp would start a task for each request and notification, with no limit.

use std::sync::{Arc, Weak};

use agent_core::text::Progress;
use rmcp::RoleClient;
use rmcp::model::{
    ClientJsonRpcMessage, ClientRequest, ClientResult, ErrorCode, ErrorData, GetExtensions,
    GetMeta, JsonRpcError, JsonRpcMessage, JsonRpcRequest, ProgressNotificationParam,
    ProgressToken, RequestId, ServerJsonRpcMessage, ServerNotification, ServerRequest,
};
use rmcp::transport::Transport;
use tokio::task::JoinSet;

use super::changes::Changes;
use super::wire::{NO_METHOD, TOO_LARGE, UNREADABLE};

/// While this many replies wait for the server to read them, its further requests get none.
const MAX_UNREAD_REPLIES: usize = 16;

/// Tells the inbox that someone waits for `request`, for as long as the result is kept.
pub(super) fn await_answer(request: &mut ClientRequest, progress: &Progress) -> Arc<Progress> {
    let waiting = Arc::new(progress.clone());
    request.extensions_mut().insert(Arc::downgrade(&waiting));
    waiting
}

pub(super) struct Inbox<T: Transport<RoleClient>> {
    transport: T,
    changes: Changes,
    awaited: Vec<Awaited>,
    replies: JoinSet<Result<(), T::Error>>,
}

struct Awaited {
    id: RequestId,
    token: Option<ProgressToken>,
    progress: Weak<Progress>,
}

impl<T: Transport<RoleClient>> Inbox<T> {
    pub fn new(transport: T, changes: Changes) -> Self {
        Self {
            transport,
            changes,
            awaited: Vec::new(),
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

    fn note(&self, notification: ServerNotification) {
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

    fn report(&self, step: ProgressNotificationParam) {
        let is_meant = |it: &&Awaited| it.token.as_ref() == Some(&step.progress_token);
        let awaited = self.awaited.iter().find(is_meant);
        let Some(progress) = awaited.and_then(|it| it.progress.upgrade()) else {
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

    /// A message that was broken, in either direction, may have lost its id. If one request waits, it is the one.
    fn address(&mut self, mut answer: JsonRpcError) -> JsonRpcError {
        self.forget_finished();
        if answer.id.is_none()
            && [TOO_LARGE, UNREADABLE, ErrorCode::PARSE_ERROR].contains(&answer.error.code)
            && let [only] = &self.awaited[..]
        {
            answer.id = Some(only.id.clone());
        }
        answer
    }

    fn forget_finished(&mut self) {
        self.awaited.retain(|it| it.progress.strong_count() > 0);
    }
}

impl<T: Transport<RoleClient>> Transport<RoleClient> for Inbox<T> {
    type Error = T::Error;

    fn send(
        &mut self,
        message: ClientJsonRpcMessage,
    ) -> impl Future<Output = Result<(), T::Error>> + Send + 'static {
        self.forget_finished();
        if let JsonRpcMessage::Request(JsonRpcRequest { id, request, .. }) = &message
            && let Some(progress) = request.extensions().get::<Weak<Progress>>()
        {
            self.awaited.push(Awaited {
                id: id.clone(),
                token: request.get_meta().get_progress_token(),
                progress: progress.clone(),
            });
        }
        self.transport.send(message)
    }

    async fn receive(&mut self) -> Option<ServerJsonRpcMessage> {
        loop {
            match self.transport.receive().await? {
                JsonRpcMessage::Request(request) => self.reply(request),
                JsonRpcMessage::Notification(it) => self.note(it.notification),
                JsonRpcMessage::Error(it) => return Some(JsonRpcMessage::Error(self.address(it))),
                answer => return Some(answer),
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
