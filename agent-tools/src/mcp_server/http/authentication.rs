//! Who is calling.

use std::fmt;
use std::pin::Pin;

use agent_core::text::{Redactor, Secret};
use http::header::AUTHORIZATION;
use http::{HeaderMap, StatusCode};
use subtle::ConstantTimeEq;

use super::rejection::Rejection;

type Verdict = Pin<Box<dyn Future<Output = Option<String>> + Send>>;

/// How an [`HttpService`](super::HttpService) learns which user a request is from.
pub struct Authentication(Method);

enum Method {
    Tokens(Vec<(String, Secret)>),
    Verifier(Box<dyn Fn(Secret) -> Verdict + Send + Sync>),
    None,
}

impl Authentication {
    /// A bearer token for each user, given as `(user, token)`.
    ///
    /// Tokens are compared in constant time. Those over six bytes long are masked in every client's results.
    pub fn tokens(users: impl IntoIterator<Item = (impl Into<String>, impl Into<Secret>)>) -> Self {
        let users = users
            .into_iter()
            .map(|(user, token)| (user.into(), token.into()));
        Self(Method::Tokens(users.collect()))
    }

    /// Has `verify` name the user of each request's bearer token, or refuse it with `None`.
    ///
    /// For an OAuth token it must check the expiry, and that the token was issued for this server.
    pub fn verified_by<F>(verify: impl Fn(Secret) -> F + Send + Sync + 'static) -> Self
    where
        F: Future<Output = Option<String>> + Send + 'static,
    {
        let verify = move |token| Box::pin(verify(token)) as Verdict;
        Self(Method::Verifier(Box::new(verify)))
    }

    /// Lets whoever can reach the port use the tools. On loopback, that is every user and program of the machine.
    pub fn dangerously_none() -> Self {
        Self(Method::None)
    }

    /// Finds the tokens that no request could bear, or that name two users.
    pub(super) fn validate(&self) -> Result<(), String> {
        let users = self.known_tokens();
        for (index, (user, token)) in users.iter().enumerate() {
            let token = token.expose();
            if token.is_empty() || !token.bytes().all(|byte| byte.is_ascii_graphic()) {
                return Err(format!(
                    "the token of {user:?} must be visible ASCII, with no space or line break"
                ));
            }
            if users[..index]
                .iter()
                .any(|(_, earlier)| earlier.expose() == token)
            {
                return Err(format!(
                    "the token of {user:?} is given twice; make each its own"
                ));
            }
        }
        Ok(())
    }

    /// Gives no user only if there is no authentication.
    pub(super) async fn user(&self, headers: &HeaderMap) -> Result<Option<String>, Rejection> {
        let user = match (&self.0, bearer_token(headers)) {
            (Method::None, _) => return Ok(None),
            (_, None) => None,
            (Method::Tokens(users), Some(token)) => holder(users, token),
            (Method::Verifier(verify), Some(token)) => verify(token.into()).await,
        };
        let message = "Send a valid token, as `Authorization: Bearer TOKEN`.";
        match user {
            None => Err(Rejection::new(StatusCode::UNAUTHORIZED, message)),
            user => Ok(user),
        }
    }

    pub(super) fn register_secrets(&self, redactor: &Redactor) {
        for (_, token) in self.known_tokens() {
            redactor.register(token.expose());
        }
    }

    fn known_tokens(&self) -> &[(String, Secret)] {
        match &self.0 {
            Method::Tokens(users) => users,
            Method::Verifier(_) | Method::None => &[],
        }
    }
}

fn bearer_token(headers: &HeaderMap) -> Option<&str> {
    let (scheme, token) = headers.get(AUTHORIZATION)?.to_str().ok()?.split_once(' ')?;
    scheme.eq_ignore_ascii_case("bearer").then(|| token.trim())
}

/// Compares with every token, so that the time does not tell which one matched.
fn holder(users: &[(String, Secret)], token: &str) -> Option<String> {
    let mut holder = None;
    for (user, known) in users {
        if known.expose().as_bytes().ct_eq(token.as_bytes()).into() {
            holder = Some(user);
        }
    }
    holder.cloned()
}

impl fmt::Debug for Authentication {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Authentication").finish_non_exhaustive()
    }
}
