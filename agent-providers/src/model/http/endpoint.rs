//! Where requests go, and with what credentials and limits.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use agent_core::credential::{Credential, CredentialCache};
use agent_core::provider::{ErrorKind, ProviderError, Waste};
use agent_core::text::Secret;
use bytes::Bytes;
use reqwest::header::{
    AUTHORIZATION, CONTENT_TYPE, HeaderMap, HeaderName, HeaderValue, USER_AGENT,
};
use url::{Host, Url};

use super::failure::{causes, silent};
use super::secrets::Secrets;
use super::{Response, auth};
use crate::model::cloud::{Cloud, Location};
use crate::model::preset::{Billing, Dialect};
use crate::model::{BuildError, Preset, Protocol};

/// The version that still takes sampling settings.
const ANTHROPIC_VERSION: &str = "2023-06-01";

#[derive(Clone)]
pub(in crate::model) struct HttpSettings {
    pub base_url: Option<String>,
    pub key: Option<Secret>,
    pub credentials: Option<Arc<CredentialCache>>,
    pub location: Location,
    pub keyless: bool,
    /// What to tell the host if the server asks for a key.
    pub key_advice: Option<String>,
    pub headers: Vec<(String, Secret)>,
    /// Credentials other than the key.
    pub secrets: Vec<Secret>,
    pub connect_timeout: Duration,
    pub idle_timeout: Duration,
    pub max_response_bytes: usize,
}

impl Default for HttpSettings {
    fn default() -> Self {
        Self {
            base_url: None,
            key: None,
            credentials: None,
            location: Location::default(),
            keyless: false,
            key_advice: None,
            headers: Vec::new(),
            secrets: Vec::new(),
            connect_timeout: Duration::from_secs(10),
            idle_timeout: Duration::from_secs(600),
            max_response_bytes: 64 << 20,
        }
    }
}

pub(in crate::model) struct Endpoint {
    pub protocol: Protocol,
    pub dialect: Dialect,
    /// The URL without its query, which may hold a key.
    pub shown_url: String,
    pub secrets: Secrets,
    pub credentials: Option<Arc<CredentialCache>>,
    pub location: Location,
    pub key_advice: Option<String>,
    pub url: Url,
    pub headers: HeaderMap,
    pub idle_timeout: Duration,
    pub max_response_bytes: usize,
    client: reqwest::Client,
}

impl Endpoint {
    pub fn new(
        preset: &Preset,
        settings: HttpSettings,
        clients: &mut Clients,
    ) -> Result<Self, BuildError> {
        if settings.connect_timeout.is_zero() || settings.idle_timeout.is_zero() {
            return Err(BuildError::invalid("timeout", "it must be more than 0"));
        }
        let protocol = preset.protocol();
        let url = address(preset, &settings)?;
        let dialect = preset.dialect_at(&url);

        let mut secrets = Secrets::default();
        settings
            .secrets
            .iter()
            .for_each(|secret| secrets.add(secret.expose().trim()));
        url.query_pairs()
            .for_each(|(name, value)| secrets.add_if_named_so(&name, &value));
        let mut headers = HeaderMap::new();
        headers.insert(CONTENT_TYPE, HeaderValue::from_static("application/json"));
        headers.insert(
            USER_AGENT,
            HeaderValue::from_static(concat!("agent-providers/", env!("CARGO_PKG_VERSION"))),
        );
        if protocol == Protocol::Anthropic {
            headers.insert(
                "anthropic-version",
                HeaderValue::from_static(ANTHROPIC_VERSION),
            );
        }
        let key_header = dialect
            .key_header
            .map_or(AUTHORIZATION, HeaderName::from_static);
        if let Some(key) = settings
            .key
            .as_ref()
            .map(|key| key.expose().trim())
            .filter(|key| !key.is_empty() && settings.credentials.is_none())
        {
            let scheme = if key_header == AUTHORIZATION {
                "Bearer "
            } else {
                ""
            };
            headers.insert(&key_header, header_value("key", &format!("{scheme}{key}"))?);
            secrets.add(key);
        }
        for (name, value) in &settings.headers {
            // A whole `Name: value` line may have been given as the name, so it is not quoted.
            let name = HeaderName::try_from(name).map_err(|_| {
                BuildError::invalid("header name", "use only letters, digits and `-`")
            })?;
            secrets.add_if_named_so(name.as_str(), value.expose());
            headers.insert(
                &name,
                header_value(&format!("header `{name}`"), value.expose().trim())?,
            );
        }
        let has_key = settings.credentials.is_some()
            || headers.contains_key(key_header)
            || headers.contains_key(AUTHORIZATION);
        if preset.needs_key && !has_key && !settings.keyless && !is_loopback(&url) {
            return Err(BuildError::MissingKey {
                variable: preset.key_variable().into(),
            });
        }
        Ok(Self {
            protocol,
            dialect,
            shown_url: secrets.excerpt(&url[..url::Position::AfterPath]),
            client: clients.get(&url, settings.connect_timeout)?,
            secrets,
            credentials: settings.credentials,
            location: settings.location,
            key_advice: settings.key_advice.filter(|_| !has_key),
            url,
            headers,
            idle_timeout: settings.idle_timeout,
            max_response_bytes: settings.max_response_bytes,
        })
    }

    /// Sends `body` once, or twice if a credential had to be renewed. Any status but success is an error.
    pub async fn post(
        &self,
        url: Url,
        body: Vec<u8>,
        stream: bool,
    ) -> Result<Response<'_>, ProviderError> {
        let body = Bytes::from(body);
        let Some(credentials) = &self.credentials else {
            return self.send(url, body, None, stream).await;
        };
        let first = credentials.get().await?;
        let refusal = match self
            .send(url.clone(), body.clone(), Some(first.clone()), stream)
            .await
        {
            Err(error) if auth::is_stale(&error) => error,
            answer => return answer,
        };
        credentials.refused(&first);
        let second = credentials.get().await?;
        if second.secrets().eq(first.secrets()) {
            return Err(refusal);
        }
        self.send(url, body, Some(second), stream).await
    }

    async fn send(
        &self,
        url: Url,
        body: Bytes,
        credential: Option<Arc<Credential>>,
        stream: bool,
    ) -> Result<Response<'_>, ProviderError> {
        let mut request = reqwest::Request::new(reqwest::Method::POST, url);
        *request.headers_mut() = self.headers.clone();
        *request.body_mut() = Some(body.into());
        if let Some(credential) = &credential {
            auth::authorize(&mut request, credential, self)?;
        }
        match tokio::time::timeout(self.idle_timeout, self.client.execute(request)).await {
            Ok(Ok(response)) => Response::open(self, response, credential, stream).await,
            Ok(Err(error)) => {
                let message = format!("no answer from {}: {}", self.shown_url, causes(error));
                Err(ProviderError::new(ErrorKind::Retryable, message))
            }
            Err(_) => {
                // The model may have been at work all that time.
                let (mut error, mut waste) = (silent(self.idle_timeout), Waste::default());
                waste.is_incomplete = self.dialect.billing != Billing::Free;
                error.waste = Some(waste.into());
                Err(error)
            }
        }
    }
}

/// The host's base URL, or the preset's, or that of a cloud's region, with the protocol's path.
fn address(preset: &Preset, settings: &HttpSettings) -> Result<Url, BuildError> {
    let given = settings
        .base_url
        .as_deref()
        .or(preset.base_url())
        .filter(|url| !url.trim().is_empty());
    let Some(cloud) = preset.dialect.cloud else {
        return join(
            given.ok_or(BuildError::MissingUrl)?,
            preset.protocol().path(),
        );
    };
    cloud.check(&settings.location, given.is_none())?;
    // At Vertex even the version depends on the model.
    let path = if cloud == Cloud::Vertex {
        ""
    } else {
        preset.protocol().path()
    };
    join(
        given.unwrap_or(&cloud.base_url(settings.location.region())),
        path,
    )
}

/// Appends `path` to `base`, less any part of it that `base` already ends with.
fn join(base: &str, path: &str) -> Result<Url, BuildError> {
    let invalid = |reason: &str| {
        BuildError::invalid(
            "base URL",
            format!("{reason}; write it like https://host/v1"),
        )
    };
    let mut url = Url::parse(base).map_err(|error| invalid(&error.to_string()))?;
    if !matches!(url.scheme(), "http" | "https") {
        return Err(invalid("it must start with http:// or https://"));
    }
    if !url.username().is_empty() || url.password().is_some() {
        return Err(invalid(
            "credentials belong in the key or an `authorization` header",
        ));
    }
    let head = url.path().trim_end_matches('/');
    let mut cuts = std::iter::once(path.len()).chain(path.rmatch_indices('/').map(|(at, _)| at));
    let shared = cuts.find(|&cut| head.ends_with(&path[..cut])).unwrap_or(0);
    url.set_path(&format!("{head}{}", &path[shared..]));
    Ok(url)
}

fn header_value(setting: &str, text: &str) -> Result<HeaderValue, BuildError> {
    let value = HeaderValue::from_str(text).ok().filter(|_| text.is_ascii());
    let mut value = value.ok_or_else(|| {
        BuildError::invalid(
            setting,
            "it holds a line break or a character outside ASCII",
        )
    })?;
    value.set_sensitive(true);
    Ok(value)
}

fn is_loopback(url: &Url) -> bool {
    match url.host() {
        Some(Host::Domain(name)) => {
            name.trim_end_matches('.').rsplit('.').next() == Some("localhost")
        }
        // Local servers announce the unspecified address, and connecting to it reaches loopback.
        Some(Host::Ipv4(ip)) => ip.is_loopback() || ip.is_unspecified(),
        Some(Host::Ipv6(ip)) => ip.to_canonical().is_loopback() || ip.is_unspecified(),
        None => false,
    }
}

/// HTTP clients, so that models built together share their certificates and connections.
#[derive(Default)]
pub(crate) struct Clients(HashMap<Route, reqwest::Client>);

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
struct Route {
    loopback: bool,
    tls: bool,
    connect_timeout: Duration,
}

impl Clients {
    fn get(&mut self, url: &Url, connect_timeout: Duration) -> Result<reqwest::Client, BuildError> {
        let route = Route {
            loopback: is_loopback(url),
            tls: url.scheme() == "https",
            connect_timeout,
        };
        if let Some(client) = self.0.get(&route) {
            return Ok(client.clone());
        }
        // A redirect would carry `x-api-key`, and the whole conversation, to wherever it points.
        let mut builder = reqwest::Client::builder()
            .redirect(reqwest::redirect::Policy::none())
            .retry(reqwest::retry::never())
            .connect_timeout(connect_timeout);
        if route.loopback {
            builder = builder.no_proxy();
        }
        if !route.tls {
            // Loading the system's certificates is slow, and fails where there are none.
            builder = builder.tls_certs_only([]);
        }
        let client = builder
            .build()
            .map_err(|error| BuildError::invalid("TLS set-up", causes(error)))?;
        self.0.insert(route, client.clone());
        Ok(client)
    }
}
