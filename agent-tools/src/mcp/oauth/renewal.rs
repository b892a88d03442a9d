//! When to refresh, when to ask a person and when to give up. However many requests wait, one renewal serves all.

use std::collections::BTreeSet;

use agent_core::text::Secret;
use async_trait::async_trait;
use rmcp::transport::auth::WWWAuthenticateParams;
use tokio::sync::{Mutex, watch};

use super::authority::Authority;
use super::grant::{Grant, conceal};
use super::settings::{Flow, OAuth};
use super::sign_in::SignInFlow;
use super::vault::Vault;
use crate::mcp::http::authorizer::{Authorizer, Challenge, Site};

const MAX_SCOPES_BYTES: usize = 16 << 10;

pub(super) struct Renewer {
    /// Held during a renewal, which may wait for a person.
    tenure: Mutex<Tenure>,
    /// What can be read meanwhile.
    access_token: watch::Sender<Option<Secret>>,
    last_failure: watch::Sender<String>,
}

struct Tenure {
    settings: OAuth,
    vault: Vault,
    /// `None` until the store has been read.
    origin: Option<Origin>,
    /// Whether this connection asked for the grant's scopes. An account may have gained rights since another did.
    asked_for_scopes: bool,
}

/// Where the grant in the vault came from, which says what is left to try if its token is refused.
#[derive(Clone, Copy, PartialEq)]
enum Origin {
    Stored,
    Refreshed,
    Granted,
}

/// What a server says is wrong with a request.
enum Lack {
    ValidToken,
    Scopes(BTreeSet<String>),
}

impl Renewer {
    pub(super) fn new(settings: OAuth) -> Self {
        let tenure = Tenure {
            vault: Vault::new(&settings),
            settings,
            origin: None,
            asked_for_scopes: false,
        };
        Self {
            tenure: Mutex::new(tenure),
            access_token: watch::Sender::default(),
            last_failure: watch::Sender::default(),
        }
    }
}

#[async_trait]
impl Authorizer for Renewer {
    async fn token(&self, site: &Site) -> Result<Option<Secret>, String> {
        // A request's clock runs here, so it must not wait for another's sign-in. It can do that once it is refused.
        if let Ok(mut tenure) = self.tenure.try_lock() {
            tenure.prepare(site).await?;
            self.access_token
                .send_replace(tenure.access_token().map(Secret::new));
        }
        Ok(self.access_token.borrow().clone())
    }

    async fn challenged(&self, site: &Site, challenge: Challenge<'_>) -> Result<bool, String> {
        let Some(lack) = Lack::of(site, &challenge) else {
            return Ok(false);
        };
        let failure = self.last_failure.subscribe();
        let mut tenure = self.tenure.lock().await;
        if failure.has_changed().unwrap_or_default() {
            return Err(failure.borrow().clone());
        }
        let renewed = tenure.answer(site, &challenge, lack).await;
        self.access_token
            .send_replace(tenure.access_token().map(Secret::new));
        if let Err(reason) = &renewed {
            self.last_failure.send_replace(reason.clone());
        }
        renewed.map(|()| true)
    }
}

impl Lack {
    /// `None` for a refusal that no token would lift.
    fn of(site: &Site, challenge: &Challenge<'_>) -> Option<Self> {
        let header = challenge.www_authenticate.unwrap_or_default();
        let parameters = WWWAuthenticateParams::parse(header, &site.url);
        if parameters.is_insufficient_scope() {
            let scopes = parameters.scope.unwrap_or_default();
            return Some(Self::Scopes(
                scopes.split_whitespace().map(String::from).collect(),
            ));
        }
        (challenge.status == 401).then_some(Self::ValidToken)
    }
}

impl Tenure {
    fn access_token(&self) -> Option<&str> {
        Some(&self.vault.grant.as_ref()?.tokens.access_token)
    }

    fn expires_soon(&self) -> bool {
        let grant = self.vault.grant.as_ref();
        grant.is_some_and(|grant| grant.tokens.expire_soon())
    }

    /// Reads the store at first, and renews a token that is about to expire if that needs no person.
    async fn prepare(&mut self, site: &Site) -> Result<(), String> {
        if let Some(secret) = self
            .settings
            .client
            .as_ref()
            .and_then(|own| own.secret.as_ref())
        {
            conceal(&site.redactor, secret.expose());
        }
        if self.origin.is_none() || self.expires_soon() {
            self.reload(site).await?;
        }
        if self.expires_soon()
            && !self.renew_early(site).await.unwrap_or_default()
            && let Some(grant) = &mut self.vault.grant
        {
            // The token may serve a while yet. Its refusal brings the next attempt, and any error to light.
            grant.tokens.expires_in = None;
        }
        Ok(())
    }

    async fn reload(&mut self, site: &Site) -> Result<(), String> {
        if self.vault.reload(site).await? || self.origin.is_none() {
            self.origin = Some(Origin::Stored);
            self.asked_for_scopes = false;
        }
        Ok(())
    }

    async fn renew_early(&mut self, site: &Site) -> Result<bool, String> {
        let mut authority = Authority::discover(site, &self.settings, None).await?;
        if let Flow::ClientCredentials = self.settings.flow {
            self.obtain(site, authority, BTreeSet::new()).await?;
            return Ok(true);
        }
        self.refresh(site, &mut authority).await
    }

    /// Gets a token that is worth trying in place of the refused one.
    async fn answer(
        &mut self,
        site: &Site,
        challenge: &Challenge<'_>,
        lack: Lack,
    ) -> Result<(), String> {
        self.reload(site).await?;
        let refused = challenge.token.map(Secret::expose);
        if self
            .access_token()
            .is_some_and(|held| Some(held) != refused)
            && !self.expires_soon()
        {
            return Ok(());
        }
        self.check_worth_renewing(challenge, &lack)?;
        let mut authority =
            Authority::discover(site, &self.settings, challenge.www_authenticate).await?;
        match lack {
            Lack::Scopes(scopes) => self.obtain(site, authority, scopes).await,
            Lack::ValidToken => {
                let has_just_refreshed =
                    challenge.earlier > 0 && self.origin == Some(Origin::Refreshed);
                if !has_just_refreshed && self.refresh(site, &mut authority).await? {
                    return Ok(());
                }
                self.obtain(site, authority, BTreeSet::new()).await
            }
        }
    }

    /// Spares a person the sign-in that they have just been through.
    fn check_worth_renewing(&self, challenge: &Challenge<'_>, lack: &Lack) -> Result<(), String> {
        let Some(grant) = &self.vault.grant else {
            return Ok(());
        };
        match lack {
            Lack::ValidToken if challenge.earlier > 0 && self.origin == Some(Origin::Granted) => {
                Err(format!(
                    "it refuses the token that {} has just issued for it",
                    grant.issuer
                ))
            }
            Lack::Scopes(scopes) if scopes.is_subset(&grant.scopes) && self.asked_for_scopes => {
                Err(format!(
                    "it needs the scopes {scopes:?}, which {} was asked for already; the account may lack the right",
                    grant.issuer
                ))
            }
            _ => Ok(()),
        }
    }

    /// False if only a new grant can help.
    async fn refresh(&mut self, site: &Site, authority: &mut Authority) -> Result<bool, String> {
        let Some(grant) = &self.vault.grant else {
            return Ok(false);
        };
        let Some(grant) = authority.refresh(site, &self.settings, grant).await? else {
            return Ok(false);
        };
        self.keep(site, grant, Origin::Refreshed).await;
        Ok(true)
    }

    /// Gets a new grant, for `scopes` and for all that the old one was for.
    async fn obtain(
        &mut self,
        site: &Site,
        authority: Authority,
        mut scopes: BTreeSet<String>,
    ) -> Result<(), String> {
        let settings = &self.settings;
        scopes.extend(authority.first_scopes(settings).await);
        if let Some(old) = &self.vault.grant
            && old.issuer == authority.issuer()
        {
            scopes.extend(old.scopes.iter().cloned());
        }
        check_scopes(&scopes)?;
        let grant = match &settings.flow {
            Flow::ClientCredentials => authority.client_credentials(site, settings, scopes).await?,
            Flow::AuthorizationCode {
                redirect_uri,
                browser,
            } => {
                let flow = SignInFlow {
                    site,
                    settings,
                    redirect_uri,
                    browser: browser.as_ref(),
                };
                flow.run(authority, scopes).await?
            }
        };
        self.asked_for_scopes = true;
        self.keep(site, grant, Origin::Granted).await;
        Ok(())
    }

    async fn keep(&mut self, site: &Site, grant: Grant, origin: Origin) {
        self.origin = Some(origin);
        self.vault.keep(site, grant).await;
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
