//! The host's settings, and the start of a connection.

use std::error::Error;
use std::sync::Arc;
use std::{fmt, io};

use agent_client_protocol::v1::schema::Implementation;
use agent_core::Store;
use tokio::io::{AsyncRead, AsyncWrite};

use super::host::{Opener, Session, SessionRequest};
use super::mode::Mode;
use super::registry::Registry;
use super::sessions::Sessions;
use super::{connection, wire};

/// Serves conversations to an editor; see [the module](super).
#[derive(Clone)]
#[must_use]
pub struct AcpAgent {
    store: Arc<dyn Store>,
    opener: Opener,
    mode: Mode,
    identity: Implementation,
}

impl AcpAgent {
    /// An agent whose sessions are kept in `store`, under the tenants `acp` and `acp-sessions`.
    ///
    /// `open` is called whenever the editor starts or loads a session, and may be called for several at once. The
    /// editor shows the text of its error.
    pub fn new<F>(
        store: Arc<dyn Store>,
        open: impl Fn(SessionRequest) -> F + Send + Sync + 'static,
    ) -> Self
    where
        F: Future<Output = Result<Session, Box<dyn Error + Send + Sync>>> + Send + 'static,
    {
        Self {
            store,
            opener: Arc::new(move |request| Box::pin(open(request))),
            mode: Mode::default(),
            identity: Implementation::new(env!("CARGO_PKG_NAME"), env!("CARGO_PKG_VERSION")),
        }
    }

    /// Sets the mode that each session starts in, also when it is loaded. The default is [`Mode::Ask`].
    pub fn with_mode(mut self, mode: Mode) -> Self {
        self.mode = mode;
        self
    }

    /// Sets the name and the version that the editor is told. By default they are this crate's.
    pub fn with_name(mut self, name: impl Into<String>, version: impl Into<String>) -> Self {
        self.identity = Implementation::new(name, version);
        self
    }

    /// Like [`serve`](Self::serve), on standard input and output. Nothing else may write to standard output.
    ///
    /// A read or a write that is left waiting keeps tokio's runtime from being dropped, so end that with
    /// [`shutdown_timeout`](tokio::runtime::Runtime::shutdown_timeout).
    pub async fn serve_stdio(&self) -> io::Result<()> {
        self.serve(tokio::io::stdin(), tokio::io::stdout()).await
    }

    /// Serves one editor until it closes either stream, or leaves 64 MiB unread, which is an error. Its tasks are then
    /// cancelled and its sessions closed.
    ///
    /// The editor chooses workspaces and programs, so serve only one that you trust as you trust the user.
    pub async fn serve(
        &self,
        input: impl AsyncRead + Unpin,
        output: impl AsyncWrite + Unpin,
    ) -> io::Result<()> {
        let registry = Registry::new(self.store.clone());
        let sessions = Sessions::new(registry, self.opener.clone(), self.mode);
        let serve =
            |channel, backlog| connection::serve(channel, backlog, sessions, self.identity.clone());
        wire::relay(input, output, serve).await
    }
}

impl fmt::Debug for AcpAgent {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("AcpAgent")
            .field("mode", &self.mode)
            .finish_non_exhaustive()
    }
}
