//! Sending the request, with every hop under the guard.

use std::net::SocketAddr;
use std::time::Duration;

use agent_core::tool::{Effect, ToolContext};
use agent_jail::net::{Blocked, NetGuard, NetPolicy, ResolveError};
use reqwest::dns::{Addrs, Name, Resolve, Resolving};
use reqwest::header::{ACCEPT, ACCEPT_ENCODING, HeaderValue, LOCATION};
use reqwest::{Certificate, Response, redirect};
use tokio::time::timeout;
use url::Url;

use super::failure::{Failure, root_cause};
use super::{FetchSettings, FetchSetupError, body};

const MAX_URL_BYTES: usize = 16 * 1024;
const ACCEPTED: &str = "text/markdown, text/*;q=0.9, application/json;q=0.9, */*;q=0.5";
/// Behind a proxy, outside names often get no answer at all.
const LOOKUP_BEHIND_PROXY: Duration = Duration::from_secs(2);

pub(super) struct Client {
    http: reqwest::Client,
    resolver: GuardedResolver,
    /// Added to failures that a needed proxy would explain.
    pub(super) proxy_hint: &'static str,
}

impl Client {
    pub(super) fn new(guard: NetGuard, settings: &FetchSettings) -> Result<Self, FetchSetupError> {
        let user_agent = HeaderValue::try_from(&settings.user_agent)
            .map_err(|_| FetchSetupError::Setting("user_agent must be one line of text".into()))?;
        let mut builder = reqwest::Client::builder()
            .user_agent(user_agent)
            .redirect(redirect::Policy::none());
        // Another crate may turn these features on, and they would hide the size on the wire.
        builder = builder.no_gzip().no_brotli().no_deflate().no_zstd();
        for pem in &settings.root_certificates {
            let pem = pem.trim_start_matches('\u{feff}').as_bytes();
            let roots = Certificate::from_pem_bundle(pem)
                .ok()
                .filter(|roots| !roots.is_empty());
            builder = builder.tls_certs_merge(roots.ok_or_else(|| FetchSetupError::Setting(
                "each of root_certificates must be PEM text with a BEGIN CERTIFICATE line, not a file's path".into(),
            ))?);
        }
        let (builder, proxies, proxy_hint) = if settings.proxy_from_env {
            (builder, proxy_hosts_from_env(), "")
        } else {
            let hint =
                " Any HTTPS_PROXY or HTTP_PROXY was ignored; the user can turn on proxy_from_env.";
            (builder.no_proxy(), Vec::new(), hint)
        };
        let resolver = GuardedResolver { guard, proxies };
        let http = builder.dns_resolver(resolver.clone()).build();
        Ok(Self {
            http: http.map_err(|error| FetchSetupError::Client(root_cause(&error)))?,
            resolver,
            proxy_hint,
        })
    }

    /// The first response that is not a redirect, with its body unread.
    ///
    /// The only credentials are those inside the URL, which only a relative redirect inherits.
    pub(super) async fn get(
        &self,
        url: &str,
        settings: &FetchSettings,
        cx: &ToolContext,
        status: &mut Option<u16>,
    ) -> Result<Response, Failure> {
        let mut url = parse(url, None).map_err(Failure::InvalidUrl)?;
        if !matches!(url.scheme(), "http" | "https") {
            return Err(Failure::Scheme(url.scheme().into()));
        }
        let mut redirects = 0;
        loop {
            let response = self.send(&url).await?;
            let code = *status.insert(response.status().as_u16());
            let (301..=303 | 307 | 308, Some(location)) = (code, response.headers().get(LOCATION))
            else {
                return Ok(response);
            };
            let next = parse(&String::from_utf8_lossy(location.as_bytes()), Some(&url)).map_err(
                |cause| Failure::BadResponse(format!("it redirects to an invalid URL ({cause})")),
            )?;
            if next.scheme() != url.scheme()
                && !(next.scheme() == "https" && settings.https_upgrade)
            {
                return Err(Failure::SchemeChange {
                    from: url.scheme().into(),
                    to: shown(&next),
                });
            }
            if redirects == settings.max_redirects {
                return Err(Failure::TooManyRedirects {
                    limit: redirects,
                    next: shown(&next),
                });
            }
            if effect(&next).is_some_and(|effect| !cx.permits(&effect)) {
                return Err(Failure::Unreviewed { next: shown(&next) });
            }
            url = next;
            redirects += 1;
        }
    }

    async fn send(&self, url: &Url) -> Result<Response, Failure> {
        let (host, port) = (
            url.host_str().unwrap_or_default(),
            url.port_or_known_default().unwrap_or_default(),
        );
        self.resolver
            .check(host, port)
            .await
            .map_err(|rule| Failure::Blocked {
                host: host.into(),
                rule,
            })?;
        let request = self
            .http
            .get(url.clone())
            .header(ACCEPT, ACCEPTED)
            .header(ACCEPT_ENCODING, body::ENCODINGS);
        request
            .send()
            .await
            .map_err(|error| Failure::sending(host, &error, self.proxy_hint))
    }
}

pub(super) fn parse(text: &str, base: Option<&Url>) -> Result<Url, String> {
    let url = Url::options()
        .base_url(base)
        .parse(text)
        .map_err(|error| error.to_string())?;
    if url.as_str().len() > MAX_URL_BYTES {
        return Err(format!("longer than {MAX_URL_BYTES} bytes"));
    }
    Ok(url)
}

/// What a request for `url` touches. A final dot names the same host.
pub(super) fn effect(url: &Url) -> Option<Effect> {
    let host = url.host_str()?.trim_end_matches('.');
    Some(Effect::Connect(host.into()))
}

/// The URL without its credentials.
pub(super) fn shown(url: &Url) -> String {
    let mut url = url.clone();
    // These fail only where there can be none.
    let _ = (url.set_username(""), url.set_password(None));
    url.into()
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
