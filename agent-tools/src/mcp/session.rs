//! The conversation with a server, from one handshake to its end.

use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use agent_core::text::Progress;
use rmcp::model::{
    ClientRequest, ProtocolVersion, ServerResult, SubscriptionFilter, SubscriptionsListenRequest,
    SubscriptionsListenRequestParams,
};
use rmcp::service::{PeerRequestOptions, RequestHandle};
use rmcp::{Peer, RoleClient};
use tokio::runtime::Handle;
use tokio::time::timeout;

use super::changes::Changes;
use super::failure::{Failure, StartFailure};
use super::link::{Client, Dialer, Handshake, Link};
use super::timer::{Backoff, Timer};
use super::waiting::await_answer;

/// How long a server that works already has to answer in a newer protocol.
const MAX_PROBE: Duration = Duration::from_secs(10);

pub(super) struct Session {
    link: Link,
    client: Client,
    is_over: AtomicBool,
}

/// What a server says of itself in the handshake.
#[derive(Default)]
pub(super) struct Profile {
    pub has_tools: bool,
    pub has_resources: bool,
    pub instructions: Option<String>,
}

impl Session {
    /// `initialize` goes first, because older servers crash on a request that they do not know.
    pub async fn open(
        dialer: &dyn Dialer,
        changes: &Changes,
        timer: &mut Timer,
    ) -> Result<Self, StartFailure> {
        let first = Self::handshake(dialer, Handshake::Initialize, changes, timer).await;
        // The rest of the start needs its share of the time, whatever becomes of a probe.
        let probe_limit = MAX_PROBE.min(timer.left() / 2);
        let second = Self::handshake(dialer, Handshake::Discover, changes, timer);
        match first {
            Ok(session) if session.may_speak_newer() => match timeout(probe_limit, second).await {
                Ok(Ok(newer)) => Ok(newer),
                _ => Ok(session),
            },
            Err(first) if matches!(first.failure, Failure::Refused(_) | Failure::Rejected(_)) => {
                second.await.map_err(|second| match second.failure {
                    Failure::Unauthorized(_) => second,
                    _ => first,
                })
            }
            outcome => outcome,
        }
    }

    /// Over HTTP, a server that speaks both kinds of protocol often announces changes only in the newer one.
    fn may_speak_newer(&self) -> bool {
        let info = self.client.peer.peer_info();
        let version = info.as_ref().map(|info| &info.protocol_version);
        !self.link.has_process() && version == Some(&ProtocolVersion::LATEST_WITH_INITIALIZE)
    }

    async fn handshake(
        dialer: &dyn Dialer,
        handshake: Handshake,
        changes: &Changes,
        timer: &mut Timer,
    ) -> Result<Self, StartFailure> {
        let failed = |failure, ending| StartFailure {
            step: "the handshake failed",
            failure,
            ending,
        };
        let link = dialer.dial(handshake, changes).await;
        let mut link = link.map_err(|failure| failed(failure, None))?;
        let client = match timer.run(link.ready()).await {
            Ok(client) => client,
            Err(failure) => return Err(failed(failure, link.close().await)),
        };
        client.runtime.spawn(subscribe(client.peer.clone()));
        Ok(Self {
            link,
            client,
            is_over: AtomicBool::new(false),
        })
    }

    pub fn profile(&self) -> Profile {
        let profile = self.client.peer.peer_info().map(|info| Profile {
            has_tools: info.capabilities.tools.is_some(),
            has_resources: info.capabilities.resources.is_some(),
            instructions: info.instructions.clone(),
        });
        profile.unwrap_or_default()
    }

    pub fn is_alive(&self) -> bool {
        !self.is_over.load(Ordering::Relaxed) && !self.client.peer.is_transport_closed()
    }

    /// If this is dropped, the server is told to cancel the request.
    pub async fn request(
        &self,
        mut request: ClientRequest,
        progress: &Progress,
    ) -> Result<ServerResult, Failure> {
        let _waiting = await_answer(&mut request, progress);
        let options = PeerRequestOptions::no_options();
        let handle = self
            .client
            .peer
            .send_request_with_option(request, options)
            .await;
        let handle = handle.map_err(|_| Failure::Unreachable(Failure::hung_up().to_string()))?;
        let pending = Pending {
            handle: Some(handle),
            runtime: &self.client.runtime,
        };
        pending.answer().await
    }

    /// Ends the session if `failure` shows that it is of no more use, and adds how its process ended.
    pub async fn close_if_broken(&self, failure: Failure) -> Failure {
        match failure {
            // The link stays open for the other requests under way, which will each learn whether they ran.
            Failure::Expired => self.is_over.store(true, Ordering::Relaxed),
            Failure::Unreachable(_) | Failure::Lost(_) if self.link.has_process() => {
                return failure.with_ending(self.close().await);
            }
            _ => {}
        }
        failure
    }

    /// Why a session that is not alive takes no request.
    pub async fn close_reason(&self) -> Failure {
        match self.link.has_process() {
            true => {
                Failure::Unreachable("it is not running".into()).with_ending(self.close().await)
            }
            false => Failure::Expired,
        }
    }

    /// Says how the server's process ended.
    pub async fn close(&self) -> Option<String> {
        self.is_over.store(true, Ordering::Relaxed);
        self.link.close().await
    }
}

/// A request that is cancelled unless its answer is taken.
struct Pending<'a> {
    handle: Option<RequestHandle<RoleClient>>,
    runtime: &'a Handle,
}

impl Pending<'_> {
    async fn answer(mut self) -> Result<ServerResult, Failure> {
        let handle = self.handle.as_mut().ok_or_else(Failure::hung_up)?;
        let answer = (&mut handle.rx).await;
        self.handle = None;
        Ok(answer.map_err(|_| Failure::hung_up())??)
    }
}

impl Drop for Pending<'_> {
    fn drop(&mut self) {
        if let Some(handle) = self.handle.take() {
            self.runtime.spawn(handle.cancel(None));
        }
    }
}

/// Since 2026-07-28 a server announces changes only while a request for them is open.
async fn subscribe(peer: Peer<RoleClient>) {
    let must_ask = peer.peer_info().is_some_and(|info| {
        let tools = info.capabilities.tools.as_ref();
        let can_change = tools.is_some_and(|tools| tools.list_changed == Some(true));
        can_change && !info.protocol_version.has_initialize()
    });
    if !must_ask {
        return;
    }
    let mut backoff = Backoff::default();
    loop {
        backoff.wait().await;
        let filter = SubscriptionFilter::builder().tools_list_changed().build();
        let request =
            SubscriptionsListenRequest::new(SubscriptionsListenRequestParams::new(filter));
        let ending = peer
            .send_request(ClientRequest::SubscriptionsListenRequest(request))
            .await;
        if ending.is_err_and(|error| Failure::from(error).is_unknown_method()) {
            return;
        }
    }
}
