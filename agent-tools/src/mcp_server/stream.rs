//! Serving one client on a pair of byte streams.

use std::collections::HashSet;
use std::io;
use std::pin::pin;
use std::sync::Arc;

use agent_core::Toolbox;
use rmcp::model::{
    ClientJsonRpcMessage, ClientNotification, ClientRequest, GetMeta, JsonRpcMessage,
    JsonRpcRequest, RequestId, ServerJsonRpcMessage,
};
use rmcp::transport::Transport;
use rmcp::{RoleServer, ServiceExt};
use tokio::io::{AsyncRead, AsyncWrite, AsyncWriteExt};
#[cfg(not(target_os = "linux"))]
use tokio::io::{stdin, stdout};
use tokio::sync::{mpsc, watch};

use super::backlog::{Backlog, Request};
use super::handler::Handler;
use super::message::{decode, too_early};
use super::server::Server;
use super::session::{Host, Session};
#[cfg(target_os = "linux")]
use super::stdio::{stdin, stdout};
use crate::json_rpc::{Lines, Refusal, parse};
use crate::quiet;

const QUEUED_MESSAGES: usize = 16;

impl Server {
    /// [Serves](Self::serve) `toolbox` on standard input and output. The host must print nothing there meanwhile.
    pub async fn serve_stdio(&self, toolbox: Toolbox) -> io::Result<()> {
        self.serve(toolbox, stdin(), stdout()).await
    }

    /// Serves `toolbox` to one client, a message to a line, until `input` ends and every request is answered.
    ///
    /// Then it drops the toolbox, which ends its jobs unless the host has kept a clone. If the client stops reading,
    /// or this future is dropped, the calls are cancelled. Audit records name a new session.
    pub async fn serve(
        &self,
        toolbox: Toolbox,
        input: impl AsyncRead + Send + Unpin + 'static,
        output: impl AsyncWrite + Send + Unpin + 'static,
    ) -> io::Result<()> {
        let make = Arc::new(move |_: &_| Ok(toolbox.clone()));
        let session = Session::new(self.clone(), Host::current(), None, make);
        let session = Arc::new(session.with_queued_calls());
        let (served, _thread) = quiet::start(async move {
            let served = exchange_messages(&session, input, output).await;
            session.end().await;
            served
        })
        .await?;
        match served {
            Err(error) if error.kind() == io::ErrorKind::BrokenPipe => Ok(()),
            served => served,
        }
    }
}

async fn exchange_messages(
    session: &Arc<Session>,
    input: impl AsyncRead + Unpin,
    output: impl AsyncWrite + Unpin,
) -> io::Result<()> {
    let (to_service, incoming) = mpsc::channel(QUEUED_MESSAGES);
    let (outgoing, to_write) = mpsc::channel(QUEUED_MESSAGES);
    let unanswered = Unanswered::default();
    let channels = Channels {
        incoming,
        outgoing: outgoing.clone(),
    };
    let service = Handler(session.clone()).serve_with_ct(channels, session.ended.child_token());
    tokio::spawn(async { service.await.ok()?.waiting().await.ok() });

    let reader = Reader {
        session,
        unanswered: &unanswered,
        to_service,
        outgoing,
        backlog: Backlog::default(),
        is_initialized: false,
    };
    tokio::try_join!(reader.read(input), write(to_write, output, &unanswered))?;
    Ok(())
}

/// The requests that were started, and neither answered nor cancelled.
type Unanswered = watch::Sender<HashSet<RequestId>>;

struct Outgoing {
    json: Vec<u8>,
    answers: Option<RequestId>,
}

struct Reader<'a> {
    session: &'a Session,
    unanswered: &'a Unanswered,
    to_service: mpsc::Sender<ClientJsonRpcMessage>,
    outgoing: mpsc::Sender<Outgoing>,
    backlog: Backlog,
    is_initialized: bool,
}

impl Reader<'_> {
    async fn read(mut self, input: impl AsyncRead + Unpin) -> io::Result<()> {
        let mut lines = Lines::new(input, self.session.server.max_message_bytes);
        while let Some(line) = self.drain_backlog_during(lines.next()).await? {
            match parse(line)
                .and_then(decode)
                .and_then(|it| self.check_initialized(it))
            {
                Ok(Some(message)) => self.pass_on(message).await?,
                Ok(None) => {}
                Err(refusal) => self.refuse(&refusal).await?,
            }
        }
        // rmcp would give what is still running five seconds, so it learns of the end only now.
        self.session.input_ended.cancel();
        while let Some(id) = self.backlog.first_id().cloned() {
            self.wait_for_room(&id).await;
            self.start_from_backlog(&id).await?;
        }
        self.wait_until(HashSet::is_empty).await;
        Ok(())
    }

    /// While the backlog is full, `reading` is paused.
    async fn drain_backlog_during<T>(
        &mut self,
        reading: impl Future<Output = io::Result<T>>,
    ) -> io::Result<T> {
        let mut reading = pin!(reading);
        while let Some(id) = self.backlog.first_id().cloned() {
            tokio::select! {
                biased;
                () = self.wait_for_room(&id) => self.start_from_backlog(&id).await?,
                read = &mut reading, if !self.backlog.is_full() => return read,
            }
        }
        reading.await
    }

    /// Keeps from rmcp what comes too early. A stray response would make it hang up.
    fn check_initialized(
        &mut self,
        message: Option<ClientJsonRpcMessage>,
    ) -> Result<Option<ClientJsonRpcMessage>, Refusal> {
        match &message {
            _ if self.is_initialized => {}
            Some(JsonRpcMessage::Request(JsonRpcRequest { id, request, .. })) => match request {
                ClientRequest::InitializeRequest(_) => self.is_initialized = true,
                ClientRequest::PingRequest(_) => {}
                _ if request.get_meta().protocol_version().is_some() => {}
                _ => return Err(too_early(id)),
            },
            Some(JsonRpcMessage::Notification(_)) => {}
            _ => return Ok(None),
        }
        Ok(message)
    }

    async fn pass_on(&mut self, message: ClientJsonRpcMessage) -> io::Result<()> {
        if let JsonRpcMessage::Request(request) = message {
            if self.backlog.is_empty() && self.has_room(&self.unanswered.borrow(), &request.id) {
                return self.start(request).await;
            }
            self.backlog.push(request);
            return Ok(());
        }
        if let JsonRpcMessage::Notification(notice) = &message
            && let ClientNotification::CancelledNotification(cancelled) = &notice.notification
            && let Some(id) = &cancelled.params.request_id
            && !self.unanswered.send_if_modified(|ids| ids.remove(id))
        {
            self.backlog.remove(id);
        }
        self.to_service.send(message).await.map_err(stopped)
    }

    /// A file of requests may give them all one id, and rmcp would answer only one of those.
    fn has_room(&self, unanswered: &HashSet<RequestId>, id: &RequestId) -> bool {
        unanswered.len() < self.session.server.max_calls.into() && !unanswered.contains(id)
    }

    async fn wait_for_room(&self, id: &RequestId) {
        self.wait_until(|ids| self.has_room(ids, id)).await;
    }

    async fn start_from_backlog(&mut self, id: &RequestId) -> io::Result<()> {
        match self.backlog.remove(id) {
            Some(request) => self.start(request).await,
            None => Ok(()),
        }
    }

    async fn start(&self, request: Request) -> io::Result<()> {
        self.unanswered
            .send_if_modified(|ids| ids.insert(request.id.clone()));
        let message = JsonRpcMessage::Request(request);
        self.to_service.send(message).await.map_err(stopped)
    }

    async fn refuse(&self, refusal: &Refusal) -> io::Result<()> {
        let message = Outgoing {
            json: refusal.to_string().into(),
            answers: None,
        };
        self.outgoing.send(message).await.map_err(stopped)
    }

    async fn wait_until(&self, condition: impl FnMut(&HashSet<RequestId>) -> bool) {
        let _ = self.unanswered.subscribe().wait_for(condition).await;
    }
}

/// The one writer, so that a sender which is cancelled leaves no half of a line.
async fn write(
    mut messages: mpsc::Receiver<Outgoing>,
    mut output: impl AsyncWrite + Unpin,
    unanswered: &Unanswered,
) -> io::Result<()> {
    while let Some(Outgoing { mut json, answers }) = messages.recv().await {
        json.push(b'\n');
        output.write_all(&json).await?;
        output.flush().await?;
        if let Some(id) = answers {
            unanswered.send_if_modified(|ids| ids.remove(&id));
        }
    }
    output.shutdown().await
}

fn stopped<T>(_: mpsc::error::SendError<T>) -> io::Error {
    io::Error::other("the MCP service has stopped")
}

/// rmcp's end of the reader and the writer.
struct Channels {
    incoming: mpsc::Receiver<ClientJsonRpcMessage>,
    outgoing: mpsc::Sender<Outgoing>,
}

impl Transport<RoleServer> for Channels {
    type Error = io::Error;

    fn send(
        &mut self,
        message: ServerJsonRpcMessage,
    ) -> impl Future<Output = io::Result<()>> + Send + 'static {
        let outgoing = self.outgoing.clone();
        async move {
            let json = serde_json::to_vec(&message)?;
            let answers = match message {
                JsonRpcMessage::Response(response) => Some(response.id),
                JsonRpcMessage::Error(error) => error.id,
                _ => None,
            };
            outgoing
                .send(Outgoing { json, answers })
                .await
                .map_err(stopped)
        }
    }

    async fn receive(&mut self) -> Option<ClientJsonRpcMessage> {
        self.incoming.recv().await
    }

    async fn close(&mut self) -> io::Result<()> {
        Ok(())
    }
}
