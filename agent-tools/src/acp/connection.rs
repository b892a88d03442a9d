//! Takes the editor's messages in order, and gives each slow one a task of its own.

use std::sync::Arc;

use agent_client_protocol::schema::ProtocolVersion;
use agent_client_protocol::v1::schema::{
    AgentCapabilities, CancelNotification, ClientRequest, CloseSessionResponse, CurrentModeUpdate,
    Implementation, InitializeRequest, InitializeResponse, LoadSessionRequest, LoadSessionResponse,
    McpCapabilities, NewSessionRequest, NewSessionResponse, PromptCapabilities, PromptRequest,
    PromptResponse, ResumeSessionRequest, ResumeSessionResponse, SessionCapabilities,
    SessionCloseCapabilities, SessionListCapabilities, SessionResumeCapabilities, SessionUpdate,
    SetSessionModeRequest, SetSessionModeResponse,
};
use agent_client_protocol::v1::{ConnectionTo, Responder};
use agent_client_protocol::{
    Agent, Channel, Client, Error, ErrorCode, JsonRpcMessage, UntypedMessage,
    on_receive_notification, on_receive_request,
};
use serde::Serialize;
use tokio::sync::mpsc;
use tokio::task::JoinSet;
use tracing::instrument::WithSubscriber;
use tracing::subscriber::NoSubscriber;

use super::backlog::Backlog;
use super::commands;
use super::editor::Peer;
use super::error::{Result, error, failed, invalid};
use super::mode::Mode;
use super::open_session::OpenSession;
use super::sessions::Sessions;

/// A message, with its responder if it is a request.
type Incoming = (UntypedMessage, Option<Responder>);

struct Router {
    sessions: Arc<Sessions>,
    identity: Implementation,
    peer: Peer,
    tasks: JoinSet<()>,
    /// The host's subscriber, for all that is not the protocol's crate.
    log: tracing::Dispatch,
}

pub(super) async fn serve(
    channel: Channel,
    backlog: Backlog,
    sessions: Sessions,
    identity: Implementation,
) -> Result<()> {
    let log = tracing::dispatcher::get_default(Clone::clone);
    let (requests, inbox) = mpsc::unbounded_channel();
    let notifications = requests.clone();
    let on_request =
        async move |request: UntypedMessage, responder: Responder, _: ConnectionTo<Client>| {
            requests.send((request, Some(responder))).map_err(failed)
        };
    let on_notification = async move |notification: UntypedMessage, _: ConnectionTo<Client>| {
        notifications.send((notification, None)).map_err(failed)
    };
    let route = async move |connection: ConnectionTo<Client>| {
        let router = Router {
            sessions: Arc::new(sessions),
            identity,
            peer: Peer {
                connection,
                backlog,
                takes_notices: false,
            },
            tasks: JoinSet::new(),
            log: log.clone(),
        };
        router.run(inbox).with_subscriber(log).await;
        Ok(())
    };
    Agent
        .v1()
        .on_receive_request(on_request, on_receive_request!())
        .on_receive_notification(on_notification, on_receive_notification!())
        .connect_with(channel, route)
        // Here the crate logs the messages that it reads. Elsewhere it logs only a method and an id.
        .with_subscriber(NoSubscriber::new())
        .await
}

impl Router {
    async fn run(mut self, mut inbox: mpsc::UnboundedReceiver<Incoming>) {
        let connection = self.peer.connection.clone();
        loop {
            tokio::select! {
                biased;
                Some(_) = self.tasks.join_next() => {}
                Some(incoming) = inbox.recv() => match incoming {
                    (request, Some(responder)) => self.request(&request, responder),
                    (notification, None) => self.notification(&notification),
                },
                () = connection.incoming_closed() => break,
            }
        }
        self.sessions.cancel_all();
        while self.tasks.join_next().await.is_some() {}
        self.sessions.close_all().await;
    }

    /// One that is unknown or wrong has nobody to be told of that.
    fn notification(&self, message: &UntypedMessage) {
        if let Ok(cancel) = CancelNotification::parse_message(message.method(), message.params())
            && let Ok(opened) = self.sessions.get(&cancel.session_id)
        {
            opened.cancel();
        }
    }

    fn request(&mut self, message: &UntypedMessage, responder: Responder) {
        let request = match ClientRequest::parse_message(message.method(), message.params()) {
            Ok(request) => request,
            Err(error) => return refuse(responder, unparsed(message.method(), &error)),
        };
        let sessions = self.sessions.clone();
        let peer = self.peer.clone();
        match request {
            ClientRequest::InitializeRequest(request) => {
                respond(responder, Ok(self.initialize(&request)))
            }
            ClientRequest::NewSessionRequest(request) => {
                self.spawn(create(sessions, request, peer, responder))
            }
            ClientRequest::LoadSessionRequest(request) => {
                self.spawn(load(sessions, request, peer, responder))
            }
            ClientRequest::ResumeSessionRequest(request) => {
                self.spawn(resume(sessions, request, peer, responder))
            }
            ClientRequest::ListSessionsRequest(request) => {
                self.spawn(async move { respond(responder, sessions.list(request).await) })
            }
            ClientRequest::CloseSessionRequest(request) => {
                match sessions.get(&request.session_id) {
                    Ok(opened) => self.spawn(close(sessions, opened, responder)),
                    Err(error) => refuse(responder, error),
                }
            }
            ClientRequest::SetSessionModeRequest(request) => {
                respond(responder, self.set_mode(&request))
            }
            ClientRequest::PromptRequest(request) => self.prompt(request, responder),
            _ => refuse(responder, no_method(message.method())),
        }
    }

    fn spawn(&mut self, task: impl Future<Output = ()> + Send + 'static) {
        self.tasks.spawn(task.with_subscriber(self.log.clone()));
    }

    fn initialize(&mut self, request: &InitializeRequest) -> InitializeResponse {
        let session = request.client_capabilities.session.as_ref();
        self.peer.takes_notices = session.is_some_and(|session| session.notices.is_some());
        let sessions = SessionCapabilities::new()
            .list(SessionListCapabilities::new())
            .resume(SessionResumeCapabilities::new())
            .close(SessionCloseCapabilities::new());
        let capabilities = AgentCapabilities::new()
            .load_session(true)
            .prompt_capabilities(PromptCapabilities::new().image(true).embedded_context(true))
            .mcp_capabilities(McpCapabilities::new().http(true))
            .session_capabilities(sessions);
        InitializeResponse::new(ProtocolVersion::V1)
            .agent_capabilities(capabilities)
            .agent_info(self.identity.clone())
    }

    fn set_mode(&self, request: &SetSessionModeRequest) -> Result<SetSessionModeResponse> {
        let opened = self.sessions.get(&request.session_id)?;
        let mode = Mode::parse(&request.mode_id)?;
        opened.presenter.set_mode(mode);
        let update = CurrentModeUpdate::new(mode.id());
        opened
            .presenter
            .editor
            .update(SessionUpdate::CurrentModeUpdate(update));
        Ok(SetSessionModeResponse::new())
    }

    fn prompt(&mut self, request: PromptRequest, responder: Responder) {
        let opened = match self.sessions.get(&request.session_id) {
            Ok(opened) => opened,
            Err(error) => return refuse(responder, error),
        };
        let cancel = match opened.admit() {
            Ok(cancel) => cancel,
            Err(error) => return refuse(responder, error),
        };
        self.spawn(async move {
            // An editor may also cancel a prompt as it would any request.
            let request_cancel = responder.cancellation();
            let forward_cancel = async {
                cancel.run_until_cancelled(request_cancel.cancelled()).await;
                cancel.cancel();
            };
            let answer = |ended: Result<_>| respond(responder, ended.map(PromptResponse::new));
            tokio::join!(
                opened.prompt(request.prompt, cancel.clone(), answer),
                forward_cancel
            );
        });
    }
}

async fn create(
    sessions: Arc<Sessions>,
    request: NewSessionRequest,
    peer: Peer,
    responder: Responder,
) {
    let opened = sessions
        .create(request.cwd, request.mcp_servers, peer)
        .await;
    respond_opened(responder, opened, |opened| {
        NewSessionResponse::new(opened.id.to_string()).modes(opened.presenter.mode().mode_state())
    });
}

async fn load(
    sessions: Arc<Sessions>,
    request: LoadSessionRequest,
    peer: Peer,
    responder: Responder,
) {
    let replayed = async {
        let opened = sessions.reopen(&request.session_id, request.cwd, request.mcp_servers, peer);
        let opened = opened.await?;
        opened.replay().await.map(|()| opened)
    };
    respond_opened(responder, replayed.await, |opened| {
        LoadSessionResponse::new().modes(opened.presenter.mode().mode_state())
    });
}

async fn resume(
    sessions: Arc<Sessions>,
    request: ResumeSessionRequest,
    peer: Peer,
    responder: Responder,
) {
    let opened = sessions.reopen(&request.session_id, request.cwd, request.mcp_servers, peer);
    respond_opened(responder, opened.await, |opened| {
        ResumeSessionResponse::new().modes(opened.presenter.mode().mode_state())
    });
}

async fn close(sessions: Arc<Sessions>, opened: Arc<OpenSession>, responder: Responder) {
    sessions.close(&opened).await;
    drop(opened);
    respond(responder, Ok(CloseSessionResponse::new()));
}

/// The commands come second, since an editor drops the updates of a session that it does not know yet.
fn respond_opened<T: Serialize>(
    responder: Responder,
    opened: Result<Arc<OpenSession>>,
    response: impl FnOnce(&OpenSession) -> T,
) {
    match opened {
        Ok(opened) => {
            respond(responder, Ok(response(&opened)));
            commands::announce(&opened.presenter.editor);
        }
        Err(error) => refuse(responder, error),
    }
}

fn respond(responder: Responder, response: Result<impl Serialize>) {
    let response = response.and_then(|response| serde_json::to_value(response).map_err(failed));
    // This fails only once the editor is gone.
    _ = responder.respond_with_result(response);
}

fn refuse(responder: Responder, error: Error) {
    respond(responder, Err::<(), _>(error));
}

/// The crate's own error has the cause among its data, beside a copy of the whole request.
fn unparsed(method: &str, error: &Error) -> Error {
    match error.data.as_ref().and_then(|data| data["error"].as_str()) {
        Some(cause) if !method.starts_with('_') => {
            invalid(format!("the parameters of {method} are wrong: {cause}"))
        }
        _ => no_method(method),
    }
}

fn no_method(method: &str) -> Error {
    error(
        ErrorCode::METHOD_NOT_FOUND,
        format!("this agent has no method {method:?}"),
    )
}
