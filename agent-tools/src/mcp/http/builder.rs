//! How a host configures a server at a URL.

use std::fmt;
use std::sync::Arc;

use agent_core::credential::{CredentialCache, CredentialSource};
use agent_core::text::{Redactor, Secret};
use agent_jail::net::{NetGuard, NetPolicy};
use reqwest::Method;
use reqwest::header::{AUTHORIZATION, HeaderMap, HeaderName, HeaderValue};
use url::{Host, Url};

use super::authorizer::{Authorizer, Remote};
use super::endpoint::Endpoint;
use crate::guarded_http::{ClientSettings, GuardedClient};
use crate::mcp::builder::McpServerBuilder;
use crate::mcp::config::secrets;
use crate::mcp::error::McpError;
use crate::mcp::failure::sanitize;
use crate::mcp::handle::McpServer;
use crate::mcp::settings::Settings;
use crate::mcp::timer::Clock;

const USER_AGENT: &str = concat!(env!("CARGO_PKG_NAME"), "/", env!("CARGO_PKG_VERSION"));
/// With these a host would break the protocol or the framing.
const RESERVED_HEADERS: [&str; 5] = [
    "content-length",
    "last-event-id",
    "mcp-protocol-version",
    "mcp-session-id",
    "transfer-encoding",
];

/// The transport of a server that speaks Streamable HTTP at a URL.
#[derive(Clone)]
pub struct Http {
    /// It may hold a key.
    url: Secret,
    headers: Vec<Header>,
    authorizer: Option<Arc<dyn Authorizer>>,
    allows_loopback: bool,
    root_certificates: Vec<String>,
    proxy_from_env: bool,
}

#[derive(Clone)]
struct Header {
    name: String,
    value: Secret,
    is_secret: bool,
}

impl McpServer {
    /// Configures the server that speaks Streamable HTTP at `url`.
    ///
    /// `name` is 1 to 32 letters, digits or `-`. The model sees each tool as `NAME__TOOL`.
    pub fn http(name: impl Into<String>, url: impl Into<String>) -> McpServerBuilder<Http> {
        McpServerBuilder {
            settings: Settings::new(name.into(), 16 << 20),
            transport: Http {
                url: Secret::new(url),
                headers: Vec::new(),
                authorizer: None,
                allows_loopback: false,
                root_certificates: Vec::new(),
                proxy_from_env: false,
            },
        }
    }
}

impl McpServerBuilder<Http> {
    /// Sends a header with every request to the server's origin.
    ///
    /// Its value is a secret if its name says so, as `Authorization` and `X-Api-Key` do.
    pub fn header(self, name: &str, value: impl Into<String>) -> Self {
        let is_secret = secrets::is_secrets_name(name);
        self.with_header(name, Secret::new(value), is_secret)
    }

    /// Like [`header`](Self::header), and registers the value with the redactor.
    pub fn secret_header(self, name: &str, value: Secret) -> Self {
        self.with_header(name, value, true)
    }

    /// Sends a bearer token from `source`, renewed before it expires and once when the server answers 401.
    pub fn credentials(self, source: impl CredentialSource + 'static) -> Self {
        self.authorizer(Arc::new(CredentialCache::new(source)))
    }

    /// Admits loopback addresses if the URL itself names `localhost` or such an address. For any other it does nothing.
    pub fn allow_loopback(mut self) -> Self {
        self.transport.allows_loopback = true;
        self
    }

    /// Trusts the certificate authorities in this PEM text, beside the system's.
    pub fn root_certificate(mut self, pem: impl Into<String>) -> Self {
        self.transport.root_certificates.push(pem.into());
        self
    }

    /// Uses the proxy that `HTTPS_PROXY`, `HTTP_PROXY` or `ALL_PROXY` names, as `web_fetch` can.
    pub fn proxy_from_env(mut self) -> Self {
        self.transport.proxy_from_env = true;
        self
    }

    /// Connects and reads the server's tools. The runtime needs its I/O driver and its timer, and must outlive the server.
    ///
    /// `guard`, a [`NetGuard`] or a [`NetPolicy`], judges every request and redirect. Pass the `redactor` of the toolbox
    /// that the tools will join.
    pub async fn connect(
        self,
        guard: impl Into<NetGuard>,
        redactor: &Redactor,
    ) -> Result<McpServer, McpError> {
        let clock = Clock::default();
        let endpoint = self
            .transport
            .endpoint(&self.settings, guard.into(), &clock, redactor);
        let endpoint = endpoint.await.map_err(|reason| McpError::Connect {
            server: self.settings.name.clone(),
            reason: sanitize(&reason, redactor),
        })?;
        McpServer::open(Box::new(Arc::new(endpoint)), self.settings, clock, redactor).await
    }

    pub(in crate::mcp) fn authorizer(mut self, authorizer: Arc<dyn Authorizer>) -> Self {
        self.transport.authorizer = Some(authorizer);
        self
    }

    fn with_header(mut self, name: &str, value: Secret, is_secret: bool) -> Self {
        self.transport.headers.push(Header {
            name: name.trim().into(),
            value,
            is_secret,
        });
        self
    }
}

impl Http {
    async fn endpoint(
        self,
        settings: &Settings,
        mut guard: NetGuard,
        clock: &Clock,
        redactor: &Redactor,
    ) -> Result<Endpoint, String> {
        let url = parse_url(self.url.expose())?;
        let keys = secrets::within("", url.as_str()).into_iter();
        for key in keys.filter(|key| !secrets::is_placeholder(key)) {
            redactor.register(key);
        }
        let headers = self.headers.iter().map(|header| header.checked(redactor));
        let mut headers = headers.collect::<Result<HeaderMap, _>>()?;
        if self.allows_loopback && is_loopback(&url) {
            guard = with_loopback(guard);
        }
        let remote = Remote {
            name: settings.name.clone(),
            url,
            client: client(guard.clone(), self.root_certificates, self.proxy_from_env).await?,
            guard,
            redactor: redactor.clone(),
        };
        if let Some(login) = login(&remote) {
            let (name, value) = login.checked(redactor)?;
            headers.entry(name).or_insert(value);
        }
        Ok(Endpoint {
            remote: Arc::new(remote),
            headers,
            authorizer: self.authorizer,
            max_message_bytes: settings.max_message_bytes,
            clock: clock.clone(),
            host: tokio::runtime::Handle::current(),
        })
    }
}

impl Header {
    fn checked(&self, redactor: &Redactor) -> Result<(HeaderName, HeaderValue), String> {
        let text = self.value.expose().trim();
        if self.is_secret {
            redactor.register(text);
            // A server may repeat `Bearer TOKEN` without its first word.
            if let Some((_scheme, token)) = text.split_once(' ') {
                redactor.register(token.trim());
            }
        }
        let name = HeaderName::try_from(&self.name).map_err(
            |_| "a header's name is not valid: give the name alone, with no colon or space",
        )?;
        if RESERVED_HEADERS.contains(&name.as_str()) {
            return Err(format!(
                "the header {name} is the client's to set: leave it out"
            ));
        }
        let mut value = HeaderValue::try_from(text)
            .map_err(|_| format!("the value of the header {name} must be one line of text"))?;
        value.set_sensitive(true);
        Ok((name, value))
    }
}

/// The URL's user and password as a header, which unlike them outlasts a redirect within the origin.
fn login(remote: &Remote) -> Option<Header> {
    let request = remote
        .client
        .request(Method::POST, remote.url.clone())
        .ok()?;
    let value = request.headers().get(AUTHORIZATION)?.to_str().ok()?;
    Some(Header {
        name: AUTHORIZATION.to_string(),
        value: Secret::new(value),
        is_secret: true,
    })
}

fn parse_url(text: &str) -> Result<Url, String> {
    match Url::parse(text) {
        Ok(url) if matches!(url.scheme(), "http" | "https") => Ok(url),
        Ok(_) => Err("its URL must start with http:// or https://".into()),
        Err(cause) => Err(format!(
            "its URL is not valid ({cause}): give a full one, such as https://example.org/mcp"
        )),
    }
}

pub(in crate::mcp) fn is_loopback(url: &Url) -> bool {
    url.host().is_some_and(|host| match host {
        Host::Domain(name) => name.trim_end_matches('.') == "localhost",
        Host::Ipv4(address) => address.is_loopback(),
        Host::Ipv6(address) => address.is_loopback(),
    })
}

fn with_loopback(guard: NetGuard) -> NetGuard {
    let ranges = ["127.0.0.0/8", "::1/128"].into_iter().flat_map(str::parse);
    let policy = ranges.fold(guard.policy().clone(), NetPolicy::exempt_range);
    guard.with_policy(policy)
}

async fn client(
    guard: NetGuard,
    root_certificates: Vec<String>,
    proxy_from_env: bool,
) -> Result<GuardedClient, String> {
    let build = move || {
        let settings = ClientSettings {
            user_agent: USER_AGENT,
            root_certificates: &root_certificates,
            proxy_from_env,
        };
        GuardedClient::new(guard, &settings).map_err(|error| error.to_string())
    };
    let client = tokio::task::spawn_blocking(build).await;
    client.map_err(|error| error.to_string())?
}

impl fmt::Debug for Http {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Http").finish_non_exhaustive()
    }
}
