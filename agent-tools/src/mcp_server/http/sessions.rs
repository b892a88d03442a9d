//! The sessions of a service: whose each is, how many there may be, and when one ends.

use std::collections::HashMap;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use http::StatusCode;
use rmcp::transport::streamable_http_server::session::local::LocalSessionManager;
use rmcp::transport::{StreamableHttpServerConfig, StreamableHttpService};
use tokio::runtime::Handle;
use tokio::sync::watch;
use tokio::time::{Instant, timeout};

use super::rejection::Rejection;
use super::request_ids::RequestIds;
use crate::lock::lock;
use crate::mcp_server::handler::Handler;
use crate::mcp_server::server::Server;
use crate::mcp_server::session::{Host, MakeToolbox, Session};
use crate::quiet::QuietThread;

#[derive(Debug)]
pub(super) struct Limits {
    pub sessions: usize,
    pub sessions_per_user: usize,
    pub idle_timeout: Duration,
}

/// The user is part of it, so nobody can name another's session.
#[derive(Clone, PartialEq, Eq, Hash)]
pub(super) struct Key {
    pub user: Option<String>,
    pub name: Name,
}

#[derive(Clone, PartialEq, Eq, Hash)]
pub(super) enum Name {
    /// The `Mcp-Session-Id` that answered `initialize`.
    Id(String),
    /// The protocol has no sessions from 2026-07-28, so a client is known by its program's name.
    Program(String),
}

/// A session, and an endpoint of rmcp's that serves it alone.
pub(super) struct Endpoint {
    pub session: Arc<Session>,
    pub protocol: StreamableHttpService<Handler, LocalSessionManager>,
    pub runtime: Handle,
    pub request_ids: RequestIds,
    activity: watch::Sender<Activity>,
    /// Kept until the session's calls are over and its last response is sent.
    _thread: Arc<QuietThread>,
}

#[derive(Clone, Copy)]
struct Activity {
    active_requests: usize,
    idle_since: Instant,
}

/// A request, until its response has been sent or given up. Meanwhile its session is not idle.
pub(super) struct ActiveRequest(pub Arc<Endpoint>);

impl ActiveRequest {
    fn new(endpoint: &Arc<Endpoint>) -> Self {
        endpoint
            .activity
            .send_modify(|activity| activity.active_requests += 1);
        Self(endpoint.clone())
    }
}

impl Drop for ActiveRequest {
    fn drop(&mut self) {
        self.0.activity.send_modify(|activity| {
            activity.active_requests -= 1;
            activity.idle_since = Instant::now();
        });
    }
}

type Table = HashMap<Key, Arc<Endpoint>>;

pub(super) struct Sessions {
    pub server: Server,
    pub host: Host,
    pub make_toolbox: Arc<MakeToolbox>,
    pub limits: Limits,
    pub runtime: Handle,
    pub thread: Arc<QuietThread>,
    /// `None` once the service has shut down.
    pub table: Mutex<Option<Table>>,
}

impl Sessions {
    pub fn find(&self, key: &Key) -> Option<ActiveRequest> {
        enter(lock(&self.table).as_ref()?, key)
    }

    /// A session that nobody can find until it is [kept](Self::keep).
    ///
    /// A `resumable` one starts each stream with an empty event, which clients before 2025-11-25 cannot read.
    pub fn open(&self, user: Option<String>, resumable: bool) -> ActiveRequest {
        let make = self.make_toolbox.clone();
        let session = Arc::new(Session::new(
            self.server.clone(),
            self.host.clone(),
            user,
            make,
        ));
        let endpoint = Arc::new(Endpoint {
            protocol: protocol(&session, resumable),
            session,
            runtime: self.runtime.clone(),
            request_ids: RequestIds::default(),
            activity: watch::Sender::new(Activity {
                active_requests: 0,
                idle_since: Instant::now(),
            }),
            _thread: self.thread.clone(),
        });
        let active = ActiveRequest::new(&endpoint);
        self.runtime
            .spawn(end_when_idle(endpoint, self.limits.idle_timeout));
        active
    }

    /// Files the session under `key`.
    pub fn keep(&self, key: Key, ActiveRequest(endpoint): &ActiveRequest) -> Result<(), Rejection> {
        let mut table = lock(&self.table);
        let table = table.as_mut().ok_or_else(shut_down)?;
        self.make_room(table, &key.user)?;
        table.insert(key, endpoint.clone());
        Ok(())
    }

    pub fn find_or_open(&self, key: Key) -> Result<ActiveRequest, Rejection> {
        let mut table = lock(&self.table);
        let table = table.as_mut().ok_or_else(shut_down)?;
        if let Some(active) = enter(table, &key) {
            return Ok(active);
        }
        self.make_room(table, &key.user)?;
        let active = self.open(key.user.clone(), false);
        table.insert(key, active.0.clone());
        Ok(active)
    }

    /// Many clients never end their sessions, so a user's longest idle session gives way to their new one.
    fn make_room(&self, table: &mut Table, user: &Option<String>) -> Result<(), Rejection> {
        table.retain(|_, endpoint| !endpoint.session.ended.is_cancelled());
        let own = || {
            table
                .iter()
                .filter(|(key, _)| key.user == *user)
                .map(|(_, endpoint)| endpoint)
        };
        let (status, limit) = if own().count() >= self.limits.sessions_per_user {
            (StatusCode::TOO_MANY_REQUESTS, self.limits.sessions_per_user)
        } else if table.len() >= self.limits.sessions {
            (StatusCode::SERVICE_UNAVAILABLE, self.limits.sessions)
        } else {
            return Ok(());
        };
        let idle = own().filter(|endpoint| endpoint.activity.borrow().active_requests == 0);
        let oldest = idle.min_by_key(|endpoint| endpoint.activity.borrow().idle_since);
        let message =
            format!("The limit of {limit} sessions is reached. Close one, or try again later.");
        let oldest = oldest.ok_or_else(|| Rejection::new(status, message))?;
        oldest.session.ended.cancel();
        Ok(())
    }

    /// Stops every session, and gives those that there were.
    pub fn close(&self) -> Vec<Arc<Endpoint>> {
        let table = lock(&self.table).take().unwrap_or_default();
        table
            .values()
            .for_each(|endpoint| endpoint.session.ended.cancel());
        table.into_values().collect()
    }
}

impl Drop for Sessions {
    fn drop(&mut self) {
        self.close();
    }
}

fn enter(table: &Table, key: &Key) -> Option<ActiveRequest> {
    let endpoint = table.get(key)?;
    (!endpoint.session.ended.is_cancelled()).then(|| ActiveRequest::new(endpoint))
}

fn shut_down() -> Rejection {
    Rejection::new(
        StatusCode::SERVICE_UNAVAILABLE,
        "The server is shutting down.",
    )
}

/// Hosts, origins, sizes and idleness are checked before a request gets here.
fn protocol(
    session: &Arc<Session>,
    resumable: bool,
) -> StreamableHttpService<Handler, LocalSessionManager> {
    let mut config = StreamableHttpServerConfig::default()
        .disable_allowed_hosts()
        .with_max_request_body_bytes(usize::MAX)
        .with_json_response(true)
        .with_cancellation_token(session.ended.child_token());
    config.sse_retry = config.sse_retry.filter(|_| resumable);
    let mut manager = LocalSessionManager::default();
    manager.session_config.keep_alive = None;
    manager.session_config.sse_retry = config.sse_retry;
    let session = session.clone();
    StreamableHttpService::new(move || Ok(Handler(session.clone())), manager.into(), config)
}

async fn end_when_idle(endpoint: Arc<Endpoint>, idle_timeout: Duration) {
    let mut activity = endpoint.activity.subscribe();
    let idle = async {
        loop {
            let _ = activity
                .wait_for(|activity| activity.active_requests == 0)
                .await;
            if timeout(idle_timeout, activity.changed()).await.is_err() {
                return;
            }
        }
    };
    endpoint.session.ended.run_until_cancelled(idle).await;
    endpoint.session.end().await;
}
