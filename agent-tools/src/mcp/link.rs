//! One run of rmcp's client over one transport, on a thread where nothing is logged.

use std::io;

use agent_core::CancellationToken;
use async_trait::async_trait;
use rmcp::model::{ClientConfig, Implementation, ProtocolVersion};
use rmcp::service::{ClientLifecycleMode, serve_client_with_lifecycle_and_ct};
use rmcp::transport::Transport;
use rmcp::{Peer, RoleClient};
use tokio::runtime::Handle;
use tokio::sync::mpsc;

use super::changes::Changes;
use super::failure::Failure;
use super::inbox::Inbox;
use super::process::Process;
use crate::quiet;

/// Reaches a server, as often as it is asked to.
#[async_trait]
pub(super) trait Dialer: Send + Sync {
    async fn dial(&self, handshake: Handshake, changes: &Changes) -> Result<Link, Failure>;
}

#[derive(Clone, Copy)]
pub(super) enum Handshake {
    /// Of the protocol's versions up to 2025-11-25.
    Initialize,
    /// Of 2026-07-28.
    Discover,
}

pub(super) struct Client {
    pub peer: Peer<RoleClient>,
    /// Its tasks end with the link.
    pub runtime: Handle,
}

/// Dropping it closes the transport, and ends the thread and the process.
pub(super) struct Link {
    client: mpsc::Receiver<Result<Client, Failure>>,
    stop: CancellationToken,
    ended: CancellationToken,
    process: Option<Process>,
}

impl Link {
    /// `transport` is called on the new thread.
    pub fn start<T: Transport<RoleClient> + 'static>(
        transport: impl FnOnce() -> io::Result<T> + Send + 'static,
        handshake: Handshake,
        changes: &Changes,
    ) -> Self {
        let (tell, client) = mpsc::channel(1);
        let link = Self {
            client,
            stop: CancellationToken::new(),
            ended: CancellationToken::new(),
            process: None,
        };
        let changes = changes.clone();
        let stop = link.stop.clone();
        let ready = tell.clone();
        let job = async move {
            let inbox = Inbox::new(transport().map_err(unavailable)?, changes);
            serve(inbox, handshake, stop, ready).await
        };
        let running = link.ended.clone().drop_guard();
        tokio::spawn(async move {
            let _running = running;
            let outcome = quiet::start(job).await.map_err(unavailable);
            if let Err(failure) = outcome.and_then(|(outcome, _thread)| outcome) {
                let _ = tell.try_send(Err(failure));
            }
        });
        link
    }

    pub fn with_process(mut self, process: Process) -> Self {
        self.process = Some(process);
        self
    }

    /// Waits for the handshake.
    pub async fn ready(&mut self) -> Result<Client, Failure> {
        self.client.recv().await.ok_or_else(Failure::hung_up)?
    }

    pub fn has_process(&self) -> bool {
        self.process.is_some()
    }

    /// Ends the link, and says how its process ended.
    pub async fn close(&self) -> Option<String> {
        self.stop.cancel();
        let ending = match &self.process {
            Some(process) => Some(process.end().await),
            None => None,
        };
        self.ended.cancelled().await;
        ending
    }
}

impl Drop for Link {
    fn drop(&mut self) {
        self.stop.cancel();
    }
}

async fn serve(
    transport: impl Transport<RoleClient> + 'static,
    handshake: Handshake,
    stop: CancellationToken,
    ready: mpsc::Sender<Result<Client, Failure>>,
) -> Result<(), Failure> {
    let identity = Implementation::new(env!("CARGO_PKG_NAME"), env!("CARGO_PKG_VERSION"));
    let mut config = ClientConfig::new(Default::default(), identity);
    config.protocol_version = ProtocolVersion::LATEST_WITH_INITIALIZE;
    let lifecycle = match handshake {
        Handshake::Initialize => ClientLifecycleMode::Initialize,
        Handshake::Discover => ClientLifecycleMode::Discover {
            preferred_versions: vec![ProtocolVersion::LATEST],
        },
    };
    let service = serve_client_with_lifecycle_and_ct(config, transport, lifecycle, stop).await?;
    let _ = ready.try_send(Ok(Client {
        peer: service.peer().clone(),
        runtime: Handle::current(),
    }));
    let _ = service.waiting().await;
    Ok(())
}

fn unavailable(error: io::Error) -> Failure {
    Failure::Unreachable(format!("the client could not be set up: {error}"))
}
