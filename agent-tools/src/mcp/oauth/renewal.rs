//! When to refresh, when to ask a person and when to give up. However many requests wait, one renewal serves all.

use std::collections::BTreeSet;

use agent_core::text::Secret;
use async_trait::async_trait;
use rmcp::transport::auth::WWWAuthenticateParams;
use tokio::sync::{Mutex, watch};

use super::authority::Authority;
use super::grant::{Grant, register_secret};
use super::grant_cache::GrantCache;
use super::settings::{Flow, OAuth};
use super::sign_in::SignInFlow;
use crate::mcp::http::authorizer::{Authorizer, Challenge, Remote};

const MAX_SCOPES_BYTES: usize = 16 << 10;

pub(super) struct Renewer {
    /// Held during a renewal, which may wait for a person.
    state: Mutex<TokenState>,
    /// What can be read meanwhile.
    access_token: watch::Sender<Option<Secret>>,
    last_failure: watch::Sender<String>,
}

struct TokenState {
    settings: OAuth,
    cache: GrantCache,
    /// `None` until the store has been read.
    source: Option<GrantSource>,
    /// Whether this connection asked for the grant's scopes. An account may have gained rights since another did.
    asked_for_scopes: bool,
}

/// Where the grant in the cache came from, which says what is left to try if its token is refused.
#[derive(Clone, Copy, PartialEq)]
enum GrantSource {
    Stored,
    Refreshed,
    Granted,
}

/// What a server says is wrong with a request.
enum Requirement {
    ValidToken,
    Scopes(BTreeSet<String>),
}

impl Renewer {
    pub(super) fn new(settings: OAuth) -> Self {
        let state = TokenState {
            cache: GrantCache::new(&settings),
            settings,
            source: None,
            asked_for_scopes: false,
        };
        Self {
            state: Mutex::new(state),
            access_token: watch::Sender::default(),
            last_failure: watch::Sender::default(),
        }
    }
}

#[async_trait]
impl Authorizer for Renewer {
    async fn token(&self, remote: &Remote) -> Result<Option<Secret>, String> {
        // A request's clock runs here, so it must not wait for another's sign-in. It can do that once it is refused.
        if let Ok(mut state) = self.state.try_lock() {
            state.prepare(remote).await?;
            self.access_token
                .send_replace(state.access_token().map(Secret::new));
        }
        Ok(self.access_token.borrow().clone())
    }

    async fn challenged(&self, remote: &Remote, challenge: Challenge<'_>) -> Result<bool, String> {
        let Some(requirement) = Requirement::of(remote, &challenge) else {
            return Ok(false);
        };
        let failure = self.last_failure.subscribe();
        let mut state = self.state.lock().await;
        if failure.has_changed().unwrap_or_default() {
            return Err(failure.borrow().clone());
        }
        let renewed = state.answer(remote, &challenge, requirement).await;
        self.access_token
            .send_replace(state.access_token().map(Secret::new));
        if let Err(reason) = &renewed {
            self.last_failure.send_replace(reason.clone());
        }
        renewed.map(|()| true)
    }
}

impl Requirement {
    /// `None` for a refusal that no token would lift.
    fn of(remote: &Remote, challenge: &Challenge<'_>) -> Option<Self> {
        let header = challenge.www_authenticate.unwrap_or_default();
        let parameters = WWWAuthenticateParams::parse(header, &remote.url);
        if parameters.is_insufficient_scope() {
            let scopes = parameters.scope.unwrap_or_default();
            return Some(Self::Scopes(
                scopes.split_whitespace().map(String::from).collect(),
            ));
        }
        (challenge.status == 401).then_some(Self::ValidToken)
    }
}

impl TokenState {
    fn access_token(&self) -> Option<&str> {
        Some(&self.cache.grant.as_ref()?.tokens.access_token)
    }

    fn expires_soon(&self) -> bool {
        let grant = self.cache.grant.as_ref();
        grant.is_some_and(|grant| grant.tokens.expire_soon())
    }

    /// Reads the store at first, and renews a token that is about to expire if that needs no person.
    async fn prepare(&mut self, remote: &Remote) -> Result<(), String> {
        if let Some(secret) = self
            .settings
            .client
            .as_ref()
            .and_then(|own| own.secret.as_ref())
        {
            register_secret(&remote.redactor, secret.expose());
        }
        if self.source.is_none() || self.expires_soon() {
            self.reload(remote).await?;
        }
        if self.expires_soon()
            && !self.renew_early(remote).await.unwrap_or_default()
            && let Some(grant) = &mut self.cache.grant
        {
            // The token may serve a while yet. Its refusal brings the next attempt, and any error to light.
            grant.tokens.expires_in = None;
        }
        Ok(())
    }

    async fn reload(&mut self, remote: &Remote) -> Result<(), String> {
        if self.cache.reload(remote).await? || self.source.is_none() {
            self.source = Some(GrantSource::Stored);
            self.asked_for_scopes = false;
        }
        Ok(())
    }

    async fn renew_early(&mut self, remote: &Remote) -> Result<bool, String> {
        let mut authority = Authority::discover(remote, &self.settings, None).await?;
        if let Flow::ClientCredentials = self.settings.flow {
            self.obtain(remote, authority, BTreeSet::new()).await?;
            return Ok(true);
        }
        self.refresh(remote, &mut authority).await
    }

    /// Gets a token that is worth trying in place of the refused one.
    async fn answer(
        &mut self,
        remote: &Remote,
        challenge: &Challenge<'_>,
        requirement: Requirement,
    ) -> Result<(), String> {
        self.reload(remote).await?;
        let refused = challenge.token.map(Secret::expose);
        if self
            .access_token()
            .is_some_and(|held| Some(held) != refused)
            && !self.expires_soon()
        {
            return Ok(());
        }
        self.check_worth_renewing(challenge, &requirement)?;
        let mut authority =
            Authority::discover(remote, &self.settings, challenge.www_authenticate).await?;
        match requirement {
            Requirement::Scopes(scopes) => self.obtain(remote, authority, scopes).await,
            Requirement::ValidToken => {
                let has_just_refreshed =
                    challenge.earlier > 0 && self.source == Some(GrantSource::Refreshed);
                if !has_just_refreshed && self.refresh(remote, &mut authority).await? {
                    return Ok(());
                }
                self.obtain(remote, authority, BTreeSet::new()).await
            }
        }
    }

    /// Spares a person the sign-in that they have just been through.
    fn check_worth_renewing(
        &self,
        challenge: &Challenge<'_>,
        requirement: &Requirement,
    ) -> Result<(), String> {
        let Some(grant) = &self.cache.grant else {
            return Ok(());
        };
        match requirement {
            Requirement::ValidToken
                if challenge.earlier > 0 && self.source == Some(GrantSource::Granted) =>
            {
                Err(format!(
                    "it refuses the token that {} has just issued for it",
                    grant.issuer
                ))
            }
            Requirement::Scopes(scopes)
                if scopes.is_subset(&grant.scopes) && self.asked_for_scopes =>
            {
                Err(format!(
                    "it needs the scopes {scopes:?}, which {} was asked for already; the account may lack the right",
                    grant.issuer
                ))
            }
            _ => Ok(()),
        }
    }

    /// False if only a new grant can help.
    async fn refresh(
        &mut self,
        remote: &Remote,
        authority: &mut Authority,
    ) -> Result<bool, String> {
        let Some(grant) = &self.cache.grant else {
            return Ok(false);
        };
        let Some(grant) = authority.refresh(remote, &self.settings, grant).await? else {
            return Ok(false);
        };
        self.keep(remote, grant, GrantSource::Refreshed).await;
        Ok(true)
    }

    /// Gets a new grant, for `scopes` and for all that the old one was for.
    async fn obtain(
        &mut self,
        remote: &Remote,
        authority: Authority,
        mut scopes: BTreeSet<String>,
    ) -> Result<(), String> {
        let settings = &self.settings;
        scopes.extend(authority.first_scopes(settings).await);
        if let Some(old) = &self.cache.grant
            && old.issuer == authority.issuer()
        {
            scopes.extend(old.scopes.iter().cloned());
        }
        check_scopes(&scopes)?;
        let grant = match &settings.flow {
            Flow::ClientCredentials => {
                authority
                    .client_credentials(remote, settings, scopes)
                    .await?
            }
            Flow::AuthorizationCode {
                redirect_uri,
                browser,
            } => {
                let flow = SignInFlow {
                    remote,
                    settings,
                    redirect_uri,
                    browser: browser.as_ref(),
                };
                flow.run(authority, scopes).await?
            }
        };
        self.asked_for_scopes = true;
        self.keep(remote, grant, GrantSource::Granted).await;
        Ok(())
    }

    async fn keep(&mut self, remote: &Remote, grant: Grant, source: GrantSource) {
        self.source = Some(source);
        self.cache.keep(remote, grant).await;
    }
}

/// A server names them, and a host shows them to a person.
fn check_scopes(scopes: &BTreeSet<String>) -> Result<(), String> {
    if scopes.iter().map(String::len).sum::<usize>() > MAX_SCOPES_BYTES {
        return Err(format!(
            "its scopes have over {MAX_SCOPES_BYTES} bytes; choose some (`OAuth::with_scopes`)"
        ));
    }
    let is_printable = |scope: &str| scope.bytes().all(|byte| matches!(byte, b' '..=b'~'));
    match scopes.iter().find(|scope| !is_printable(scope)) {
        Some(scope) => Err(format!(
            "scopes must be printable ASCII, and {scope:?} is not"
        )),
        None => Ok(()),
    }
}
