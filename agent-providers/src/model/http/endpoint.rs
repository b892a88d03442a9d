//! Where requests go, and with what credentials and limits.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use agent_core::credential::CredentialCache;
use reqwest::header::{
    AUTHORIZATION, CONTENT_TYPE, HeaderMap, HeaderName, HeaderValue, USER_AGENT,
};
use url::Url;

use super::address::{address, is_loopback};
use super::secrets::Secrets;
use super::{Clients, HttpSettings};
use crate::model::cloud::Location;
use crate::model::dialect::Dialect;
use crate::model::{BuildError, Preset, Protocol};

/// The version that still takes sampling settings.
const ANTHROPIC_VERSION: &str = "2023-06-01";

/// Tells apart the endpoints that this process has built.
#[derive(Clone, Copy, PartialEq)]
pub(in crate::model) struct EndpointId(u64);

impl EndpointId {
    fn next() -> Self {
        static BUILT: AtomicU64 = AtomicU64::new(0);
        Self(BUILT.fetch_add(1, Ordering::Relaxed))
    }
}

pub(in crate::model) struct Endpoint {
    pub id: EndpointId,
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
    pub(super) client: reqwest::Client,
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
        for secret in &settings.secrets {
            secrets.add(secret.expose().trim());
        }
        for (name, value) in url.query_pairs() {
            secrets.add_if_credential(&name, &value);
        }
        let mut headers = standard_headers(protocol);
        let key_header = dialect
            .key_header
            .map_or(AUTHORIZATION, HeaderName::from_static);
        let key = settings.key.as_ref().map(|key| key.expose().trim());
        if let Some(key) = key
            && !key.is_empty()
            && settings.credentials.is_none()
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
            secrets.add_if_credential(name.as_str(), value.expose());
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
            id: EndpointId::next(),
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
}

fn standard_headers(protocol: Protocol) -> HeaderMap {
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
    headers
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
