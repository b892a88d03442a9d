//! Sends one HTTP request to the server: through its redirects, and again after a challenge.

use std::sync::Arc;

use agent_core::text::{Keep, Limit, Secret, truncate};
use bytes::Bytes;
use reqwest::header::{
    AUTHORIZATION, HeaderMap, HeaderName, HeaderValue, RETRY_AFTER, WWW_AUTHENTICATE,
};
use reqwest::{Method, Request, Response};
use tokio::runtime::Handle;
use tokio::task::JoinSet;
use url::{Origin, Url};

use super::authorizer::{Authorizer, Challenge, Remote};
use super::body::read_body;
use super::redirects;
use crate::guarded_http::SendError;
use crate::mcp::failure::Failure;
use crate::mcp::timer::Clock;

pub(super) const SESSION_ID: HeaderName = HeaderName::from_static("mcp-session-id");
const MAX_CHALLENGES: usize = 3;
const MAX_ERROR_BODY_BYTES: usize = 64 << 10;
const MAX_QUOTE: Limit = Limit::Bytes(500);

pub(super) struct Endpoint {
    pub remote: Arc<Remote>,
    /// The host's, for the server's origin alone.
    pub headers: HeaderMap,
    pub authorizer: Option<Arc<dyn Authorizer>>,
    pub max_message_bytes: usize,
    pub clock: Clock,
    /// Connections and the resolver's tasks outlive a session, so they must not run on its runtime.
    pub host: Handle,
}

pub(super) struct Outgoing {
    pub method: Method,
    pub headers: HeaderMap,
    pub body: Option<Bytes>,
    /// The session's id, and the only origin that may see it.
    pub session: Option<(HeaderValue, Origin)>,
}

impl Endpoint {
    /// A refused request did not run, so it is sent again as often as the authorizer has a better token.
    pub async fn send_authorized(&self, outgoing: &Outgoing) -> Result<Response, Failure> {
        let mut earlier = 0;
        loop {
            let token = self.token().await?;
            let (response, is_same_origin) = self.follow(outgoing, token.as_ref()).await?;
            if !matches!(response.status().as_u16(), 401 | 403) {
                return Ok(response);
            }
            let has_credentials = token.is_some() || !self.headers.is_empty();
            let may_ask = is_same_origin && earlier < MAX_CHALLENGES;
            if !(may_ask && self.challenged(&response, token, earlier).await?) {
                let hint = match (is_same_origin, has_credentials) {
                    (true, true) => "",
                    (true, false) => "; no credentials were sent",
                    (false, _) => {
                        "; credentials do not follow a redirect to another origin, so set the URL to where it leads"
                    }
                };
                return Err(Failure::Unauthorized(self.describe(response).await + hint));
            }
            earlier += 1;
        }
    }

    /// For requests that nobody waits for, and that are no reason to make a person sign in.
    pub async fn send(&self, outgoing: &Outgoing) -> Result<Response, Failure> {
        let token = self.token().await?;
        let (response, _) = self.follow(outgoing, token.as_ref()).await?;
        Ok(response)
    }

    /// The status of a failed response, and the start of what it says.
    pub async fn describe(&self, response: Response) -> String {
        let status = status_line(&response);
        self.quote(status, &error_body(response).await)
    }

    pub fn quote(&self, status: String, body: &[u8]) -> String {
        let said = format!("{status} {}", String::from_utf8_lossy(body));
        let said = self.remote.redactor.redact(said.trim());
        truncate(&said, MAX_QUOTE, Keep::Head).text.into_owned()
    }

    /// The first response that is no redirect, and whether every hop went to the server's origin.
    async fn follow(
        &self,
        outgoing: &Outgoing,
        token: Option<&Secret>,
    ) -> Result<(Response, bool), Failure> {
        let mut is_same_origin = true;
        let send = |url: Url| {
            is_same_origin &= url.origin() == self.remote.url.origin();
            let sends_credentials = is_same_origin;
            async move {
                let mut request = self.remote.client.request(outgoing.method.clone(), url)?;
                if sends_credentials {
                    self.add_credentials(request.headers_mut(), token)?;
                }
                outgoing.fill(&mut request);
                self.execute(request).await
            }
        };
        let response = redirects::follow(self.remote.url.clone(), send).await?;
        Ok((response, is_same_origin))
    }

    fn add_credentials(
        &self,
        headers: &mut HeaderMap,
        token: Option<&Secret>,
    ) -> Result<(), Failure> {
        headers.extend(self.headers.clone());
        if let Some(token) = token {
            let mut value = HeaderValue::try_from(format!("Bearer {}", token.expose().trim()))
                .map_err(|_| Failure::Unauthorized("the token is not one line of text".into()))?;
            value.set_sensitive(true);
            headers.insert(AUTHORIZATION, value);
        }
        Ok(())
    }

    async fn execute(&self, request: Request) -> Result<Response, Failure> {
        let client = self.remote.client.clone();
        // Dropping the set abandons the request.
        let mut task = JoinSet::new();
        task.spawn_on(async move { client.execute(request).await }, &self.host);
        match task.join_next().await {
            Some(Ok(response)) => Ok(response?),
            _ => Err(Failure::Lost(
                "the runtime that connected to it has stopped".into(),
            )),
        }
    }

    async fn token(&self) -> Result<Option<Secret>, Failure> {
        let Some(authorizer) = self.authorizer.clone() else {
            return Ok(None);
        };
        let remote = self.remote.clone();
        let token = self
            .ask(async move { authorizer.token(&remote).await })
            .await?;
        if let Some(token) = &token {
            self.remote.redactor.register(token.expose().trim());
        }
        Ok(token)
    }

    async fn challenged(
        &self,
        response: &Response,
        token: Option<Secret>,
        earlier: usize,
    ) -> Result<bool, Failure> {
        let Some(authorizer) = self.authorizer.clone() else {
            return Ok(false);
        };
        let remote = self.remote.clone();
        let status = response.status().as_u16();
        let www_authenticate = header_text(response, &WWW_AUTHENTICATE);
        let pause = self.clock.pause();
        let answer = async move {
            let _pause = pause;
            let challenge = Challenge {
                status,
                www_authenticate: www_authenticate.as_deref(),
                token: token.as_ref(),
                earlier,
            };
            authorizer.challenged(&remote, challenge).await
        };
        self.ask(answer).await
    }

    /// The question is not abandoned with its request, for a token that is half renewed may be lost.
    async fn ask<T: Send + 'static>(
        &self,
        question: impl Future<Output = Result<T, String>> + Send + 'static,
    ) -> Result<T, Failure> {
        let answer = self.host.spawn(question).await;
        let answer = answer.unwrap_or_else(|error| Err(error.to_string()));
        answer.map_err(Failure::Unauthorized)
    }
}

impl Outgoing {
    fn fill(&self, request: &mut Request) {
        request.headers_mut().extend(self.headers.clone());
        if let Some((id, origin)) = &self.session
            && *origin == request.url().origin()
        {
            request.headers_mut().insert(SESSION_ID, id.clone());
        }
        *request.body_mut() = self.body.clone().map(Into::into);
    }
}

pub(super) fn status_line(response: &Response) -> String {
    let mut line = format!("HTTP {}", response.status());
    for name in [WWW_AUTHENTICATE, RETRY_AFTER] {
        if let Some(value) = header_text(response, &name) {
            line += &format!(" ({name}: {value})");
        }
    }
    line
}

/// Empty if it is too long to be an explanation.
pub(super) async fn error_body(response: Response) -> Vec<u8> {
    read_body(response, MAX_ERROR_BODY_BYTES)
        .await
        .unwrap_or_default()
}

pub(super) fn header_text(response: &Response, name: &HeaderName) -> Option<String> {
    let values = response.headers().get_all(name).iter();
    let values: Vec<_> = values
        .map(|it| String::from_utf8_lossy(it.as_bytes()))
        .collect();
    (!values.is_empty()).then(|| values.join(", "))
}

impl From<SendError> for Failure {
    fn from(error: SendError) -> Self {
        match &error {
            SendError::Blocked { rule, .. } if rule.code() == "blocked_loopback" => Self::Rejected(
                format!("{error} (`allow_loopback` does, for a local server)"),
            ),
            SendError::Blocked { .. } => Self::Rejected(error.to_string()),
            SendError::Lookup { .. } | SendError::Connect { .. } => {
                Self::Unreachable(error.to_string())
            }
            SendError::Broken { .. } => Self::Lost(error.to_string()),
        }
    }
}
