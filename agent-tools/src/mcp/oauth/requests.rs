//! The requests of rmcp's OAuth client: encrypted, under the host's network policy, and bounded.

use std::sync::Mutex;

use agent_core::text::Redactor;
use http::header::{AUTHORIZATION, CONTENT_TYPE, LOCATION};
use http::{HeaderMap, Method, StatusCode};
use rmcp::transport::auth::{
    OAuthHttpClient, OAuthHttpClientFuture, OAuthHttpRedirectPolicy, OAuthHttpRequest,
};
use url::Url;

use super::token_answer::standardize;
use crate::guarded_http::GuardedClient;
use crate::lock::lock;
use crate::mcp::http::body::read_body;
use crate::mcp::http::is_loopback;

const MAX_METADATA_BYTES: usize = 1 << 20;
/// For an answer with secrets in it, which the redactor keeps for good.
const MAX_CREDENTIALS_BYTES: usize = 64 << 10;
/// For one renewal, redirects included. Trying every well-known place takes about a dozen.
const MAX_REQUESTS: usize = 50;

pub(super) struct Requests {
    client: GuardedClient,
    redactor: Redactor,
    history: Mutex<History>,
}

/// rmcp's errors leave out why a request failed, and whether trying again could help.
#[derive(Default)]
struct History {
    sent: usize,
    last: Option<Result<StatusCode, String>>,
}

impl Requests {
    pub(super) fn new(client: GuardedClient, redactor: Redactor) -> Self {
        Self {
            client,
            redactor,
            history: Mutex::default(),
        }
    }

    /// Why the last request got no answer.
    pub(super) fn last_failure(&self) -> Option<String> {
        lock(&self.history).last.clone()?.err()
    }

    /// Whether the last request got an answer that asking again would not change.
    pub(super) fn last_answer_is_final(&self) -> bool {
        let Some(Ok(status)) = lock(&self.history).last else {
            return false;
        };
        let busy = [StatusCode::REQUEST_TIMEOUT, StatusCode::TOO_MANY_REQUESTS];
        !status.is_server_error() && !busy.contains(&status)
    }

    async fn exchange(&self, asked: OAuthHttpRequest) -> Result<http::Response<Vec<u8>>, String> {
        let mut url = Url::parse(&asked.request.uri().to_string())
            .map_err(|error| format!("an OAuth endpoint has an invalid URL: {error}"))?;
        loop {
            let response = self.send(&asked.request, &url).await;
            let response = response.map_err(|cause| format!("{}: {cause}", shown(&url)))?;
            match redirect(&response, &url) {
                // Only a registration asks for this, and it carries no secret.
                Some(next) if asked.redirect_policy == OAuthHttpRedirectPolicy::Follow => {
                    url = next
                }
                _ => return Ok(response),
            }
        }
    }

    async fn send(
        &self,
        asked: &http::Request<Vec<u8>>,
        url: &Url,
    ) -> Result<http::Response<Vec<u8>>, String> {
        check_encrypted(url)?;
        self.count_request()?;
        let mut request = reqwest::Request::new(asked.method().clone(), url.clone());
        *request.headers_mut() = asked.headers().clone();
        let mut max_bytes = MAX_METADATA_BYTES;
        if asked.method() != Method::GET {
            *request.body_mut() = Some(asked.body().clone().into());
            max_bytes = MAX_CREDENTIALS_BYTES;
        }
        self.conceal_basic_credentials(asked.headers());
        let response = self.client.execute(request).await;
        let response = response.map_err(|error| error.to_string())?;

        let mut answer = http::Response::new(Vec::new());
        *answer.status_mut() = response.status();
        *answer.headers_mut() = response.headers().clone();
        // Discovery may ask the MCP endpoint itself, whose stream of events has no end.
        if !has_type(answer.headers(), "text/event-stream") {
            let body = read_body(response, max_bytes).await;
            *answer.body_mut() = body.map_err(|error| error.to_string())?;
        }
        // Only a request for tokens is a form.
        if has_type(asked.headers(), "application/x-www-form-urlencoded") {
            standardize(&mut answer);
        }
        Ok(answer)
    }

    /// An error may repeat the header, whose Base64 holds the client's secret.
    fn conceal_basic_credentials(&self, headers: &HeaderMap) {
        let header = headers.get(AUTHORIZATION);
        if let Some(encoded) = header.and_then(|it| it.to_str().ok()?.strip_prefix("Basic ")) {
            self.redactor.register(encoded);
        }
    }

    fn count_request(&self) -> Result<(), String> {
        let mut history = lock(&self.history);
        history.sent += 1;
        if history.sent > MAX_REQUESTS {
            return Err(format!("getting a token took over {MAX_REQUESTS} requests"));
        }
        Ok(())
    }
}

impl OAuthHttpClient for Requests {
    fn execute(&self, request: OAuthHttpRequest) -> OAuthHttpClientFuture<'_> {
        Box::pin(async move {
            lock(&self.history).last = None;
            let answer = self.exchange(request).await;
            let status = answer.as_ref().map(http::Response::status);
            lock(&self.history).last = Some(status.map_err(String::clone));
            Ok(answer?)
        })
    }
}

fn has_type(headers: &HeaderMap, media_type: &str) -> bool {
    let value = headers.get(CONTENT_TYPE);
    value.is_some_and(|value| value.as_bytes().starts_with(media_type.as_bytes()))
}

/// Where a redirect that keeps the method leads.
fn redirect(response: &http::Response<Vec<u8>>, from: &Url) -> Option<Url> {
    let keeps_method = matches!(response.status().as_u16(), 307 | 308);
    let location = response.headers().get(LOCATION).filter(|_| keeps_method)?;
    from.join(location.to_str().ok()?).ok()
}

pub(super) fn check_encrypted(url: &Url) -> Result<(), String> {
    match url.scheme() {
        "https" => Ok(()),
        "http" if is_loopback(url) => Ok(()),
        _ => Err("OAuth needs an https URL, or http on loopback".into()),
    }
}

/// `url` without the parts that may hold a key.
pub(super) fn shown(url: &Url) -> Url {
    let mut url = url.clone();
    // These fail only where there can be none.
    let _ = url.set_username("");
    let _ = url.set_password(None);
    url.set_query(None);
    url.set_fragment(None);
    url
}
