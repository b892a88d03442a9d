//! What the server keeps for one client.

use std::error::Error;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, OnceLock, Weak};

use agent_core::{CancellationToken, Toolbox};
use rmcp::ErrorData;
use tokio::runtime::Handle;
use tokio::sync::{Mutex, OwnedSemaphorePermit, Semaphore, watch};
use tokio::task::JoinHandle;
use tracing::Dispatch;
use tracing::instrument::WithSubscriber;

use super::approval::Questions;
use super::server::Server;
use super::turns::Turns;

pub(super) type BoxError = Box<dyn Error + Send + Sync>;
pub(super) type MakeToolbox = dyn Fn(&Client) -> Result<Toolbox, BoxError> + Send + Sync;

/// Whom a toolbox is made for.
#[derive(Debug, Clone)]
pub struct Client {
    user: Option<String>,
    session_id: String,
}

impl Client {
    /// The authenticated user, unless the service has no authentication.
    pub fn user(&self) -> Option<&str> {
        self.user.as_deref()
    }

    /// The session as audit records name it. It is not the `Mcp-Session-Id`, so it gives no access.
    pub fn session_id(&self) -> &str {
        &self.session_id
    }

    /// Has the toolbox's audit records name this client.
    fn attribute(&self, toolbox: Toolbox) -> Toolbox {
        let toolbox = toolbox.with_session_id(self.session_id());
        match self.user() {
            Some(user) => toolbox.with_user(user),
            None => toolbox,
        }
    }
}

/// The host's runtime and log. The host's code runs there, and not on the protocol's quiet thread.
#[derive(Clone)]
pub(super) struct Host {
    runtime: Handle,
    log: Dispatch,
}

impl Host {
    pub fn current() -> Self {
        Self {
            runtime: Handle::current(),
            log: Dispatch::default(),
        }
    }

    pub fn spawn<T: Send + 'static>(
        &self,
        job: impl Future<Output = T> + Send + 'static,
    ) -> JoinHandle<T> {
        self.runtime.spawn(job.with_subscriber(self.log.clone()))
    }

    fn spawn_blocking<T: Send + 'static>(
        &self,
        job: impl FnOnce() -> T + Send + 'static,
    ) -> JoinHandle<T> {
        let log = self.log.clone();
        let job = move || tracing::dispatcher::with_default(&log, job);
        self.runtime.spawn_blocking(job)
    }
}

enum Tools {
    /// A client that only asks what the server is costs no toolbox.
    Unmade(Arc<MakeToolbox>),
    Made(Arc<Toolbox>),
    Dropped,
}

pub(super) struct Session {
    pub server: Server,
    pub host: Host,
    pub client: Client,
    pub turns: Turns,
    pub questions: Questions,
    /// Fires once the client can send no more, so that nothing waits for it.
    pub input_ended: CancellationToken,
    /// Stops every call.
    pub ended: CancellationToken,
    pub tool_changes: watch::Sender<()>,
    is_initialized: AtomicBool,
    calls: Arc<Semaphore>,
    queues_calls: bool,
    tools: Mutex<Tools>,
    /// For those who cannot wait for the lock.
    made: OnceLock<Weak<Toolbox>>,
}

impl Session {
    pub fn new(server: Server, host: Host, user: Option<String>, make: Arc<MakeToolbox>) -> Self {
        let ended = CancellationToken::new();
        Self {
            host,
            client: Client {
                user,
                session_id: uuid::Uuid::new_v4().to_string(),
            },
            turns: Turns::new(server.ordering_timeout),
            questions: Questions::new(server.max_calls.into()),
            input_ended: ended.child_token(),
            ended,
            tool_changes: watch::Sender::default(),
            is_initialized: AtomicBool::new(false),
            calls: Arc::new(Semaphore::new(server.max_calls.into())),
            queues_calls: false,
            tools: Mutex::new(Tools::Unmade(make)),
            made: OnceLock::new(),
            server,
        }
    }

    /// For a transport that limits calls itself. It no longer counts a cancelled one, which may still be stopping.
    pub fn with_queued_calls(mut self) -> Self {
        self.queues_calls = true;
        self
    }

    pub async fn toolbox(&self) -> Result<Arc<Toolbox>, ErrorData> {
        let mut tools = self.tools.lock().await;
        let toolbox = match &*tools {
            Tools::Made(toolbox) => return Ok(toolbox.clone()),
            Tools::Unmade(make) => self.make_toolbox(make.clone()).await?,
            Tools::Dropped => {
                return Err(ErrorData::invalid_request("The session has ended.", None));
            }
        };
        self.watch_for_changes(&toolbox);
        self.made.get_or_init(|| Arc::downgrade(&toolbox));
        *tools = Tools::Made(toolbox.clone());
        Ok(toolbox)
    }

    pub fn toolbox_if_made(&self) -> Option<Arc<Toolbox>> {
        self.made.get()?.upgrade()
    }

    fn watch_for_changes(&self, toolbox: &Arc<Toolbox>) {
        let mut change = toolbox.tools_changed();
        let toolbox = Arc::downgrade(toolbox);
        let tool_changes = self.tool_changes.clone();
        let watch = async move {
            loop {
                change.await;
                let Some(toolbox) = toolbox.upgrade() else {
                    return;
                };
                change = toolbox.tools_changed();
                tool_changes.send_replace(());
            }
        };
        self.host
            .spawn(self.input_ended.clone().run_until_cancelled_owned(watch));
    }

    /// True only the first time, so that a client which sends `initialized` twice is told of each change once.
    pub fn mark_initialized(&self) -> bool {
        !self.is_initialized.swap(true, Ordering::Relaxed)
    }

    /// The cause of a failure is the host's business, so it goes to the log and not to the client.
    async fn make_toolbox(&self, make: Arc<MakeToolbox>) -> Result<Arc<Toolbox>, ErrorData> {
        let client = self.client.clone();
        let made = self.host.spawn_blocking(move || match make(&client) {
            Ok(toolbox) => Some(Arc::new(client.attribute(toolbox))),
            Err(cause) => {
                tracing::error!(user = client.user(), %cause, "an MCP client's toolbox could not be made");
                None
            }
        });
        let message = "The server could not set up its tools. Its log has the cause.";
        let failure = || ErrorData::internal_error(message, None);
        made.await.ok().flatten().ok_or_else(failure)
    }

    /// A permit for one more call, to hold until it is over.
    pub async fn admit_call(
        &self,
        cancel: &CancellationToken,
    ) -> Result<OwnedSemaphorePermit, ErrorData> {
        let mut permit = self.calls.clone().try_acquire_owned().ok();
        if permit.is_none() && self.queues_calls {
            let freed = cancel.run_until_cancelled(self.calls.clone().acquire_owned());
            permit = freed.await.and_then(Result::ok);
        }
        permit.ok_or_else(|| {
            let limit = self.server.max_calls;
            let message = format!(
                "This call did not run, as a client may have {limit} at once. Wait for one, or cancel it."
            );
            ErrorData::invalid_request(message, None)
        })
    }

    /// Stops the calls, waits for their audit records, and drops the toolbox, which ends its jobs.
    pub async fn end(&self) {
        self.ended.cancel();
        let _no_calls = self.calls.acquire_many(self.server.max_calls.into()).await;
        let tools = std::mem::replace(&mut *self.tools.lock().await, Tools::Dropped);
        let _ = self.host.spawn(async { drop(tools) }).await;
    }
}

impl Drop for Session {
    fn drop(&mut self) {
        self.ended.cancel();
    }
}
