//! The settings of a service.

use std::error::Error;
use std::sync::{Arc, Mutex};
use std::time::Duration;
use std::{fmt, io};

use agent_core::Toolbox;
use http::HeaderValue;
use tokio::runtime::Handle;

use super::authentication::Authentication;
use super::origin::Allowlist;
use super::service::{Gateway, HttpService};
use super::sessions::{Limits, Sessions};
use crate::mcp_server::server::Server;
use crate::mcp_server::session::{Client, Host, MakeToolbox};
use crate::quiet;

impl Server {
    /// Begins an [`HttpService`] that has `make_toolbox` make each client a toolbox of its own.
    ///
    /// Make the sandbox, the file tools and the shell session within it, or clients share their `$HOME` and `$TMPDIR`,
    /// what they have read, or their jobs. It runs where it may block, when a client first needs tools. If it fails,
    /// the cause is logged.
    pub fn http(
        &self,
        authentication: Authentication,
        make_toolbox: impl Fn(&Client) -> Result<Toolbox, Box<dyn Error + Send + Sync>>
        + Send
        + Sync
        + 'static,
    ) -> HttpServiceBuilder {
        HttpServiceBuilder {
            server: self.clone(),
            authentication,
            make_toolbox: Box::new(make_toolbox),
            allowlist: Allowlist::default(),
            resource_metadata: None,
            takes_stateless_clients: false,
            limits: Limits {
                sessions: 1_024,
                sessions_per_user: 64,
                idle_timeout: Duration::from_secs(60 * 60),
            },
        }
    }
}

/// The settings of an [`HttpService`], from [`Server::http`].
#[must_use]
pub struct HttpServiceBuilder {
    server: Server,
    authentication: Authentication,
    make_toolbox: Box<MakeToolbox>,
    allowlist: Allowlist,
    resource_metadata: Option<String>,
    takes_stateless_clients: bool,
    limits: Limits,
}

impl HttpServiceBuilder {
    /// Answers to this `Host` too: on any port, unless it names one. By default only loopback's names are taken.
    pub fn allow_host(mut self, host: impl Into<String>) -> Self {
        self.allowlist.hosts.push(host.into());
        self
    }

    /// Takes requests from the pages of this origin, such as `https://app.example.com`.
    ///
    /// By default a request has no `Origin`, or the service's own. Answering CORS is left to the host.
    pub fn allow_origin(mut self, origin: impl Into<String>) -> Self {
        self.allowlist.origins.push(origin.into());
        self
    }

    /// Tells a client without a valid token where the host serves its OAuth protected resource metadata.
    pub fn resource_metadata(mut self, url: impl Into<String>) -> Self {
        self.resource_metadata = Some(url.into());
        self
    }

    /// Serves protocol 2026-07-28 too, which has no sessions. By default a client must fall back to an earlier one.
    ///
    /// Such clients can be told apart only by their user and their program's name. So two copies of one program with
    /// one user share a toolbox: its shell, its jobs and its record of what was read.
    pub fn share_sessions_among_stateless_clients(mut self) -> Self {
        self.takes_stateless_clients = true;
        self
    }

    /// Sets how long a session lasts with no request or stream open. The default is an hour.
    pub fn idle_timeout(mut self, timeout: Duration) -> Self {
        self.limits.idle_timeout = timeout;
        self
    }

    /// Sets how many sessions there may be. The default is 1,024.
    pub fn max_sessions(mut self, sessions: usize) -> Self {
        self.limits.sessions = sessions;
        self
    }

    /// Sets how many sessions one user may have. The default is 64.
    ///
    /// At either limit, a user's new session ends their longest idle one. If they have none, it is refused.
    pub fn max_sessions_per_user(mut self, sessions: usize) -> Self {
        self.limits.sessions_per_user = sessions;
        self
    }

    /// Starts the service, whose tools run on the current runtime. It listens nowhere until the host mounts it.
    ///
    /// A host, origin, token or URL that could never work is an error of the kind [`io::ErrorKind::InvalidInput`].
    pub async fn start(self) -> io::Result<HttpService> {
        let invalid = |cause| io::Error::new(io::ErrorKind::InvalidInput, cause);
        self.allowlist.validate().map_err(invalid)?;
        self.authentication.validate().map_err(invalid)?;
        let challenge = challenge(self.resource_metadata.as_deref()).map_err(invalid)?;

        let authentication = Arc::new(self.authentication);
        let secrets = authentication.clone();
        let make_toolbox = move |client: &Client| {
            let toolbox = (self.make_toolbox)(client)?;
            secrets.register_secrets(toolbox.redactor());
            Ok(toolbox)
        };
        let (runtime, thread) = quiet::start(async { Handle::current() }).await?;
        let sessions = Sessions {
            server: self.server,
            host: Host::current(),
            make_toolbox: Arc::new(make_toolbox),
            limits: self.limits,
            runtime,
            thread: Arc::new(thread),
            table: Mutex::new(Some(Default::default())),
        };
        Ok(HttpService(Arc::new(Gateway {
            allowlist: self.allowlist,
            authentication,
            challenge,
            takes_stateless_clients: self.takes_stateless_clients,
            sessions,
        })))
    }
}

/// The `WWW-Authenticate` header.
fn challenge(resource_metadata: Option<&str>) -> Result<HeaderValue, String> {
    let Some(url) = resource_metadata else {
        return Ok(HeaderValue::from_static("Bearer"));
    };
    let is_url = url.contains("://") && !url.contains(['"', '\\', ' ']);
    let header = HeaderValue::try_from(format!(r#"Bearer resource_metadata="{url}""#));
    let invalid = || format!("the resource metadata {url:?} must be a whole URL");
    header.ok().filter(|_| is_url).ok_or_else(invalid)
}

impl fmt::Debug for HttpServiceBuilder {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("HttpServiceBuilder")
            .field("allowlist", &self.allowlist)
            .field("limits", &self.limits)
            .finish_non_exhaustive()
    }
}
