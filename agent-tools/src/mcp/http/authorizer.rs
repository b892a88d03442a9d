//! Where bearer tokens come from, and what is done when the server refuses one.

use agent_core::credential::{Credential, CredentialCache, Proof};
use agent_core::text::{Redactor, Secret};
use agent_jail::net::NetGuard;
use async_trait::async_trait;
use url::Url;

use crate::guarded_http::GuardedClient;

/// The MCP server that tokens are for, with the client and the policy by which its authorization server is reached.
pub(in crate::mcp) struct Remote {
    pub name: String,
    pub url: Url,
    pub guard: NetGuard,
    pub client: GuardedClient,
    pub redactor: Redactor,
}

/// A refusal from the server's own origin.
pub(in crate::mcp) struct Challenge<'a> {
    /// 401 or 403.
    pub status: u16,
    pub www_authenticate: Option<&'a str>,
    /// What the refused request carried.
    pub token: Option<&'a Secret>,
    /// How many challenges the same request has met before.
    pub earlier: usize,
}

/// It is called on the host's runtime, runs to its end, and outlives sessions.
#[async_trait]
pub(in crate::mcp) trait Authorizer: Send + Sync {
    /// The bearer token for the next request, if there is one.
    async fn token(&self, remote: &Remote) -> Result<Option<Secret>, String>;

    /// Whether to send the request again, with a fresh token. No time limit runs meanwhile.
    async fn challenged(&self, remote: &Remote, challenge: Challenge<'_>) -> Result<bool, String>;
}

#[async_trait]
impl Authorizer for CredentialCache {
    async fn token(&self, _: &Remote) -> Result<Option<Secret>, String> {
        let credential = self.get().await.map_err(|error| error.to_string())?;
        Ok(Some(bearer(&credential)?.clone()))
    }

    async fn challenged(&self, remote: &Remote, challenge: Challenge<'_>) -> Result<bool, String> {
        if challenge.status != 401 || challenge.earlier > 0 {
            return Ok(false);
        }
        let refused = challenge.token.map(Secret::expose);
        let held = self.get().await.map_err(|error| error.to_string())?;
        // Another request may have had it renewed already.
        if Some(bearer(&held)?.expose()) == refused {
            self.refused(&held);
        }
        let renewed = self.token(remote).await?;
        Ok(renewed.as_ref().map(Secret::expose) != refused)
    }
}

fn bearer(credential: &Credential) -> Result<&Secret, String> {
    match credential.proof() {
        Proof::Bearer(token) => Ok(token),
        _ => Err("the credential is not a bearer token".into()),
    }
}
