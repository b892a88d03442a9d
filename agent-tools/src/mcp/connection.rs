//! The sessions with one server, one after another, and the rule for sending a request again.

use std::sync::{Arc, Mutex};
use std::time::Duration;

use agent_core::CancellationToken;
use agent_core::text::{Progress, Redactor};
use agent_core::tool::ToolError;
use rmcp::model::ClientRequest;
use serde_json::Value;
use tokio::time::sleep;

use super::changes::Changes;
use super::failure::Failure;
use super::link::Dialer;
use super::session::Session;
use super::settings::Settings;
use super::timer::{Clock, Timer};
use super::wire;
use crate::lock::lock;

/// The pause before each further try of one request, in milliseconds.
const BACKOFF: [u64; 5] = [0, 250, 1_000, 2_000, 4_000];

pub(super) struct Connection {
    pub settings: Settings,
    pub changes: Changes,
    pub redactor: Redactor,
    dialer: Box<dyn Dialer>,
    clock: Clock,
    session: Mutex<Arc<Session>>,
    /// Held while a session is opened, so that one serves all who wait.
    opening: tokio::sync::Mutex<()>,
    shut_down: CancellationToken,
}

impl Connection {
    pub fn new(
        session: Session,
        dialer: Box<dyn Dialer>,
        settings: Settings,
        changes: Changes,
        clock: Clock,
        redactor: &Redactor,
    ) -> Self {
        Self {
            settings,
            changes,
            redactor: redactor.clone(),
            dialer,
            clock,
            session: Mutex::new(Arc::new(session)),
            opening: Default::default(),
            shut_down: CancellationToken::new(),
        }
    }

    /// If this is dropped or runs out of time, the server is told to cancel the request.
    pub async fn call(
        &self,
        request: ClientRequest,
        read_only: bool,
        progress: &Progress,
    ) -> Result<Value, ToolError> {
        let request = &request;
        let send =
            |session: Arc<Session>| async move { session.request(request.clone(), progress).await };
        let limit = self.settings.call_timeout;
        match self.perform(send, limit, read_only).await {
            Ok(result) => Ok(wire::unwrap(result)),
            Err(failure) => Err(failure.into_tool_error(self.is_gone())),
        }
    }

    /// With reconnection on, `job` is tried again while it cannot have run, and once if it is `read_only`.
    pub async fn perform<T, F: Future<Output = Result<T, Failure>>>(
        &self,
        job: impl Fn(Arc<Session>) -> F,
        limit: Duration,
        read_only: bool,
    ) -> Result<T, Failure> {
        let mut may_repeat = read_only;
        let mut may_renew = true;
        let mut pauses = BACKOFF.into_iter().map(Duration::from_millis);
        loop {
            let failure = match self.attempt(&job, limit).await {
                Ok(output) => return Ok(output),
                Err(failure) => failure,
            };
            let is_safe = match failure {
                Failure::Unreachable(_) => true,
                // If a new session is said to have expired too, the server means something else.
                Failure::Expired => std::mem::take(&mut may_renew),
                Failure::Lost(_) => std::mem::take(&mut may_repeat),
                _ => false,
            };
            match pauses.next() {
                Some(pause) if is_safe && self.settings.reconnects => sleep(pause).await,
                _ => return Err(failure),
            }
        }
    }

    /// Ends the server for good.
    pub async fn close(&self) {
        self.shut_down.cancel();
        let _opening = self.opening.lock().await;
        self.current().close().await;
    }

    async fn attempt<T, F: Future<Output = Result<T, Failure>>>(
        &self,
        job: impl Fn(Arc<Session>) -> F,
        limit: Duration,
    ) -> Result<T, Failure> {
        let session = self
            .shut_down
            .run_until_cancelled(self.live_session())
            .await;
        let session = session.ok_or_else(|| Failure::Down("it was shut down".into()))??;
        match self.clock.timer(limit).run(job(session.clone())).await {
            Ok(output) => Ok(output),
            Err(failure) => Err(session.close_if_broken(failure).await),
        }
    }

    async fn live_session(&self) -> Result<Arc<Session>, Failure> {
        let session = self.current();
        if session.is_alive() {
            Ok(session)
        } else if self.settings.reconnects {
            self.reopen(self.clock.timer(self.settings.startup_timeout))
                .await
        } else {
            Err(session.close_reason().await)
        }
    }

    async fn reopen(&self, mut timer: Timer) -> Result<Arc<Session>, Failure> {
        let turn = timer.run(async { Ok(self.opening.lock().await) }).await;
        let _opening = turn.map_err(|late| Failure::Down(late.to_string()))?;
        let old = self.current();
        if old.is_alive() {
            return Ok(old);
        }
        // An old process may hold a lock or a port that the new one needs.
        old.close_reason().await;
        let session = Session::open(&*self.dialer, &self.changes, &mut timer).await;
        let session = Arc::new(session.map_err(|it| it.into_failure(&self.redactor))?);
        *lock(&self.session) = session.clone();
        self.changes.announce();
        Ok(session)
    }

    fn is_gone(&self) -> bool {
        self.shut_down.is_cancelled() || !(self.settings.reconnects || self.current().is_alive())
    }

    fn current(&self) -> Arc<Session> {
        lock(&self.session).clone()
    }
}
