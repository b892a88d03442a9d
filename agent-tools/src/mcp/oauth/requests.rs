//! The requests of rmcp's OAuth client: encrypted, under the host's network policy, and bounded.

use std::fmt::Display;
use std::sync::Mutex;

use agent_core::text::Redactor;
use http::header::{AUTHORIZATION, CONTENT_TYPE};
use http::{HeaderMap, Method, StatusCode};
use reqwest::Response;
use rmcp::transport::auth::{
    OAuthHttpClient, OAuthHttpClientFuture, OAuthHttpRedirectPolicy, OAuthHttpRequest,
};
use url::Url;

use super::token_answer::standardize;
use crate::guarded_http::{GuardedClient, without_credentials};
use crate::lock::lock;
use crate::mcp::failure::Failure;
use crate::mcp::http::body::{BodyError, read_body};
use crate::mcp::http::{is_loopback, redirects};

const MAX_METADATA_BYTES: usize = 1 << 20;
/// For an answer with secrets in it, which the redactor keeps for good.
const MAX_CREDENTIALS_BYTES: usize = 64 << 10;
/// For one renewal, redirects included. Trying every well-known place takes about a dozen.
const MAX_REQUESTS: usize = 50;

type Request = http::Request<Vec<u8>>;
type Answer = http::Response<Vec<u8>>;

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

    async fn exchange(&self, asked: OAuthHttpRequest) -> Result<Answer, String> {
        let url = Url::parse(&asked.request.uri().to_string())
            .map_err(|error| format!("an OAuth endpoint has an invalid URL: {error}"))?;
        // An error names the last URL that was tried.
        let mut latest = url.clone();
        let mut send = |url: Url| {
            latest = url.clone();
            self.send(&asked.request, url)
        };
        let response = match asked.redirect_policy {
            // Only a registration asks for this, and it carries no secret.
            OAuthHttpRedirectPolicy::Follow => redirects::follow(url, send).await,
            _ => send(url).await,
        };
        let failed = |cause: &dyn Display| format!("{}: {cause}", without_secrets(&latest));
        let response = response.map_err(|cause| failed(&cause))?;
        let answer = read_answer(&asked.request, response).await;
        answer.map_err(|cause| failed(&cause))
    }

    async fn send(&self, asked: &Request, url: Url) -> Result<Response, Failure> {
        check_encrypted(&url).map_err(Failure::Rejected)?;
        self.count_request().map_err(Failure::Rejected)?;
        let mut request = reqwest::Request::new(asked.method().clone(), url);
        *request.headers_mut() = asked.headers().clone();
        if asked.method() != Method::GET {
            *request.body_mut() = Some(asked.body().clone().into());
        }
        self.register_basic_credentials(asked.headers());
        let response = self.client.execute(request).await;
        response.map_err(|error| Failure::Rejected(error.to_string()))
    }

    /// An error may repeat the header, whose Base64 holds the client's secret.
    fn register_basic_credentials(&self, headers: &HeaderMap) {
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

async fn read_answer(asked: &Request, response: Response) -> Result<Answer, BodyError> {
    let max_bytes = match *asked.method() {
        Method::GET => MAX_METADATA_BYTES,
        _ => MAX_CREDENTIALS_BYTES,
    };
    let mut answer = Answer::default();
    *answer.status_mut() = response.status();
    *answer.headers_mut() = response.headers().clone();
    // Discovery may ask the MCP endpoint itself, whose stream of events has no end.
    if !has_type(answer.headers(), "text/event-stream") {
        *answer.body_mut() = read_body(response, max_bytes).await?;
    }
    // Only a request for tokens is a form.
    if has_type(asked.headers(), "application/x-www-form-urlencoded") {
        standardize(&mut answer);
    }
    Ok(answer)
}

fn has_type(headers: &HeaderMap, media_type: &str) -> bool {
    let value = headers.get(CONTENT_TYPE);
    value.is_some_and(|value| value.as_bytes().starts_with(media_type.as_bytes()))
}

pub(super) fn check_encrypted(url: &Url) -> Result<(), String> {
    match url.scheme() {
        "https" => Ok(()),
        "http" if is_loopback(url) => Ok(()),
        _ => Err("OAuth needs an https URL, or http on loopback".into()),
    }
}

/// `url` without the parts that may hold a secret.
pub(super) fn without_secrets(url: &Url) -> Url {
    let mut url = without_credentials(url);
    url.set_query(None);
    url.set_fragment(None);
    url
}
