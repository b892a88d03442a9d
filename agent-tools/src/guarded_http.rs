//! An HTTP client that reaches only what a network policy admits.

use std::error::Error;
use std::iter;
use std::net::SocketAddr;
use std::time::Duration;

use agent_jail::net::{Blocked, NetGuard, NetPolicy, ResolveError};
use reqwest::dns::{Addrs, Name, Resolve, Resolving};
use reqwest::header::HeaderValue;
use reqwest::{Certificate, Method, Request, Response, redirect};
use tokio::time::timeout;
use url::Url;

/// Behind a proxy, outside names often get no answer at all.
const LOOKUP_BEHIND_PROXY: Duration = Duration::from_secs(2);

pub(crate) struct ClientSettings<'a> {
    pub user_agent: &'a str,
    pub root_certificates: &'a [String],
    pub proxy_from_env: bool,
}

/// It follows no redirect, so that its user can judge each one. Clones share their connections.
#[derive(Clone)]
pub(crate) struct GuardedClient {
    http: reqwest::Client,
    resolver: GuardedResolver,
}

#[derive(Debug, thiserror::Error)]
pub(crate) enum SetupError {
    #[error("{0}")]
    Setting(&'static str),
    #[error("cannot set up the HTTP client: {0}")]
    Client(String),
}

/// Only after `Broken` can the server have seen the request.
#[derive(Debug, thiserror::Error)]
pub(crate) enum SendError {
    #[error("{host} was refused: {rule}")]
    Blocked { host: String, rule: Blocked },
    #[error("cannot look up {host}: {cause}")]
    Lookup { host: String, cause: String },
    #[error("cannot connect to {host}: {cause}")]
    Connect { host: String, cause: String },
    #[error("the connection to {host} broke: {cause}")]
    Broken { host: String, cause: String },
}

impl GuardedClient {
    /// Reads the system's root certificates from disk.
    pub fn new(guard: NetGuard, settings: &ClientSettings) -> Result<Self, SetupError> {
        let user_agent = HeaderValue::try_from(settings.user_agent)
            .map_err(|_| SetupError::Setting("user_agent must be one line of text"))?;
        let mut builder = reqwest::Client::builder()
            .user_agent(user_agent)
            .redirect(redirect::Policy::none());
        // Another crate may turn these features on, and they would hide the size on the wire.
        builder = builder.no_gzip().no_brotli().no_deflate().no_zstd();
        for pem in settings.root_certificates {
            builder = builder.tls_certs_merge(certificates(pem)?);
        }
        let mut proxies = Vec::new();
        if settings.proxy_from_env {
            proxies = proxy_hosts_from_env();
        } else {
            builder = builder.no_proxy();
        }
        let resolver = GuardedResolver { guard, proxies };
        let http = builder.dns_resolver(resolver.clone()).build();
        Ok(Self {
            http: http.map_err(|error| SetupError::Client(root_cause(&error)))?,
            resolver,
        })
    }

    /// Starts a request for [`execute`](Self::execute). Credentials in the URL become its `Authorization` header.
    pub fn request(&self, method: Method, url: Url) -> Result<Request, SendError> {
        let host = url.host_str().unwrap_or_default().to_owned();
        let request = self.http.request(method, url).build();
        request.map_err(|error| SendError::Connect {
            host,
            cause: root_cause(&error),
        })
    }

    /// Makes one hop, and leaves the response's body unread.
    pub async fn execute(&self, request: Request) -> Result<Response, SendError> {
        let host = request.url().host_str().unwrap_or_default().to_owned();
        let port = request.url().port_or_known_default().unwrap_or_default();
        if let Err(rule) = self.resolver.check(&host, port).await {
            return Err(SendError::Blocked { host, rule });
        }
        let response = self.http.execute(request).await;
        response.map_err(|error| SendError::new(host, &error))
    }
}

impl SendError {
    /// Finds the guard's verdict, if it is what stopped the request.
    fn new(host: String, error: &reqwest::Error) -> Self {
        let cause = root_cause(error);
        match causes(error).find_map(|cause| cause.downcast_ref()) {
            Some(ResolveError::Blocked(rule)) => Self::Blocked {
                host,
                rule: rule.clone(),
            },
            Some(other) => Self::Lookup {
                host,
                cause: other.to_string(),
            },
            None if error.is_connect() => Self::Connect { host, cause },
            None => Self::Broken { host, cause },
        }
    }
}

/// `url` without its user and password.
pub(crate) fn without_credentials(url: &Url) -> Url {
    let mut url = url.clone();
    // These fail only where there can be none.
    let _ = url.set_username("");
    let _ = url.set_password(None);
    url
}

/// The innermost error says what happened. The outer ones say "error sending request", and quote the URL.
pub(crate) fn root_cause(error: &reqwest::Error) -> String {
    causes(error)
        .last()
        .map(ToString::to_string)
        .unwrap_or_default()
}

fn causes(error: &reqwest::Error) -> impl Iterator<Item = &(dyn Error + 'static)> {
    iter::successors(Some(error as &dyn Error), |&error| error.source())
}

fn certificates(pem: &str) -> Result<Vec<Certificate>, SetupError> {
    Certificate::from_pem_bundle(pem.trim_start_matches('\u{feff}').as_bytes())
        .ok()
        .filter(|roots| !roots.is_empty())
        .ok_or(SetupError::Setting(
            "each of root_certificates must be PEM text with a BEGIN CERTIFICATE line, not a file's path",
        ))
}

/// The client's only source of addresses, so that what it dials is what the guard checked.
#[derive(Clone)]
struct GuardedResolver {
    guard: NetGuard,
    /// The names of the proxies that the host chose, which may have any address.
    proxies: Vec<String>,
}

impl GuardedResolver {
    /// Judges what the client would not bring to the resolver: the lists, literals and proxied names.
    async fn check(&self, host: &str, port: u16) -> Result<(), Blocked> {
        self.guard.policy().check_host(host, port)?;
        if self.is_proxy(host) {
            return Err(Blocked::HostDenied);
        }
        if !self.proxies.is_empty()
            && let Ok(Err(ResolveError::Blocked(rule))) =
                timeout(LOOKUP_BEHIND_PROXY, self.guard.resolve(host)).await
        {
            return Err(rule);
        }
        Ok(())
    }

    fn is_proxy(&self, name: &str) -> bool {
        self.proxies
            .iter()
            .any(|proxy| proxy.eq_ignore_ascii_case(name))
    }
}

impl Resolve for GuardedResolver {
    fn resolve(&self, name: Name) -> Resolving {
        let mut guard = self.guard.clone();
        if self.is_proxy(name.as_str()) {
            let everything = ["0.0.0.0/0", "::/0"].into_iter().flat_map(str::parse);
            guard =
                guard.with_policy(everything.fold(NetPolicy::default(), NetPolicy::exempt_range));
        }
        Box::pin(async move {
            let addresses = guard.resolve(name.as_str()).await?;
            Ok(Box::new(
                addresses
                    .into_iter()
                    .map(|address| SocketAddr::new(address, 0)),
            ) as Addrs)
        })
    }
}

fn proxy_hosts_from_env() -> Vec<String> {
    let host = |variable| {
        let value = std::env::var(variable).ok()?;
        let address = value
            .split_once("://")
            .map_or(&*value, |(_scheme, address)| address);
        Url::parse(&format!("http://{address}"))
            .ok()?
            .host_str()
            .map(String::from)
    };
    [
        "HTTPS_PROXY",
        "https_proxy",
        "HTTP_PROXY",
        "http_proxy",
        "ALL_PROXY",
        "all_proxy",
    ]
    .into_iter()
    .filter_map(host)
    .collect()
}
