//! The authorization server that protects an MCP server, and the grants that need no person.

use std::collections::BTreeSet;
use std::error::Error;
use std::sync::Arc;
use std::time::Duration;

use rmcp::transport::auth::{
    AuthError, AuthorizationManager, AuthorizationMetadata, ClientCredentialsConfig,
    CredentialStore, InMemoryCredentialStore, OAuthClientConfig, OAuthTokenResponse,
    StoredCredentials,
};
use serde_json::{Value, json};
use tracing::instrument::WithSubscriber;
use tracing::subscriber::NoSubscriber;

use super::grant::{Client, Grant, Tokens};
use super::requests::{Requests, check_encrypted, without_secrets};
use super::settings::{OAuth, RegisteredClient};
use crate::mcp::http::authorizer::Remote;

pub(super) const STEP_TIMEOUT: Duration = Duration::from_secs(30);
const OFFLINE_ACCESS: &str = "offline_access";

/// It is found anew for each renewal, so that a server can move to another.
pub(super) struct Authority {
    pub(super) manager: AuthorizationManager,
    pub(super) metadata: AuthorizationMetadata,
    pub(super) requests: Arc<Requests>,
    /// False if nothing was published, and `metadata` has the default endpoints of protocol 2025-03-26.
    pub(super) is_published: bool,
}

impl Authority {
    /// Starts from the `WWW-Authenticate` header of a refusal, if there was one.
    pub(super) async fn discover(
        remote: &Remote,
        settings: &OAuth,
        challenge: Option<&str>,
    ) -> Result<Self, String> {
        let resource = without_secrets(&remote.url);
        check_encrypted(&resource).map_err(|cause| format!("{resource}: {cause}"))?;
        let requests = Arc::new(Requests::new(
            remote.client.clone(),
            remote.redactor.clone(),
        ));
        let find = async {
            let mut manager =
                AuthorizationManager::new_with_oauth_http_client(resource, requests.clone())
                    .await?;
            if let Some(client) = &settings.client {
                manager.set_expected_issuer(&client.issuer)?;
            }
            let found = manager.resolve_metadata_from_challenge(challenge).await?;
            manager.set_metadata(found.metadata.clone());
            Ok(Self {
                manager,
                metadata: found.metadata,
                requests: requests.clone(),
                is_published: found.source.is_discovered(),
            })
        };
        step(&requests, "find the authorization server", find).await
    }

    /// rmcp has checked it against the place where the metadata was found.
    pub(super) fn issuer(&self) -> &str {
        let issuer = self.metadata.issuer.as_ref();
        issuer.unwrap_or(&self.metadata.token_endpoint)
    }

    pub(super) fn advertises(&self, capability: &str) -> bool {
        self.metadata.additional_fields.get(capability) == Some(&Value::Bool(true))
    }

    /// The host's choice, or else the challenge's scopes, or else those of the resource's metadata.
    pub(super) async fn first_scopes(&self, settings: &OAuth) -> BTreeSet<String> {
        if !settings.scopes.is_empty() {
            return settings.scopes.iter().cloned().collect();
        }
        let mut named = self.manager.select_initial_scopes(&[]).await;
        // rmcp adds it to any scopes, though only a person's sign-in has a use for it.
        named.retain(|scope| scope != OFFLINE_ACCESS);
        named.into_iter().collect()
    }

    /// Some servers give a refresh token only to a client that asks for this scope.
    pub(super) fn add_offline_access(&self, scopes: &mut BTreeSet<String>) {
        let mut supported = self.metadata.scopes_supported.iter().flatten();
        if !scopes.is_empty() && supported.any(|scope| scope == OFFLINE_ACCESS) {
            scopes.insert(OFFLINE_ACCESS.into());
        }
    }

    /// `None` if the grant cannot be refreshed, now or later. After an error it may still be good.
    pub(super) async fn refresh(
        &mut self,
        remote: &Remote,
        settings: &OAuth,
        grant: &Grant,
    ) -> Result<Option<Grant>, String> {
        if grant.tokens.refresh_token.is_none() || grant.issuer != self.issuer() {
            return Ok(None);
        }
        let manager = &mut self.manager;
        let exchange = async {
            manager.set_credential_store(store_holding(grant).await?);
            // A refresh sends no redirect URI, so any will do.
            let config = client_config(&grant.client, settings, remote.url.as_str());
            manager.configure_client(config)?;
            tokens(manager.refresh_token().await?)
        };
        match step(&self.requests, "refresh the token", exchange).await {
            Ok(tokens) => Ok(Some(Grant {
                tokens,
                ..grant.clone()
            })),
            Err(_) if self.requests.last_answer_is_final() => Ok(None),
            Err(reason) => Err(reason),
        }
    }

    pub(super) async fn client_credentials(
        mut self,
        remote: &Remote,
        settings: &OAuth,
        scopes: BTreeSet<String>,
    ) -> Result<Grant, String> {
        let Some(RegisteredClient {
            id,
            secret: Some(secret),
            ..
        }) = &settings.client
        else {
            return Err(
                "client credentials need a secret (`RegisteredClient::with_secret`)".into(),
            );
        };
        let config = ClientCredentialsConfig::ClientSecret {
            client_id: id.clone(),
            client_secret: secret.expose().into(),
            scopes: scopes.iter().cloned().collect(),
            resource: Some(without_secrets(&remote.url).into()),
        };
        let manager = &mut self.manager;
        let exchange = async {
            manager.validate_client_credentials_metadata(&config)?;
            manager.configure_client_credentials(&config)?;
            tokens(manager.exchange_client_credentials(&config).await?)
        };
        let tokens = step(&self.requests, "get a token", exchange).await?;
        Ok(Grant {
            issuer: self.issuer().into(),
            client: Client {
                id: id.clone(),
                secret: None,
            },
            scopes,
            tokens,
        })
    }
}

/// Runs a piece of rmcp's OAuth client for a limited time, and with no logging, because it logs codes and answers.
pub(super) async fn step<T>(
    requests: &Requests,
    purpose: &str,
    work: impl Future<Output = Result<T, AuthError>>,
) -> Result<T, String> {
    let work = work.with_subscriber(NoSubscriber::new());
    let cause = match tokio::time::timeout(STEP_TIMEOUT, work).await {
        Ok(Ok(output)) => return Ok(output),
        Ok(Err(error)) => requests.last_failure().unwrap_or_else(|| describe(&error)),
        Err(_) => format!("no answer came within {STEP_TIMEOUT:?}"),
    };
    Err(format!("cannot {purpose}: {cause}"))
}

fn describe(error: &AuthError) -> String {
    match error.source() {
        Some(cause) => format!("{error}: {cause}"),
        None => error.to_string(),
    }
}

/// The secret of a client that was registered beforehand comes from the settings, so that the host can change it.
pub(super) fn client_config(
    client: &Client,
    settings: &OAuth,
    redirect_uri: &str,
) -> OAuthClientConfig {
    let registered = settings.client.as_ref().filter(|own| own.id == client.id);
    let mut config = OAuthClientConfig::new(&client.id, redirect_uri);
    config.client_secret = match registered.and_then(|own| own.secret.as_ref()) {
        Some(secret) => Some(secret.expose().into()),
        None => client.secret.clone(),
    };
    config
}

/// rmcp's tokens are types of the `oauth2` crate. Going through their JSON spares a dependency on it.
pub(super) fn tokens(response: OAuthTokenResponse) -> Result<Tokens, AuthError> {
    serde_json::from_value(json!(response)).map_err(unreadable)
}

async fn store_holding(grant: &Grant) -> Result<InMemoryCredentialStore, AuthError> {
    let response = json!({
        "token_type": "bearer",
        "access_token": grant.tokens.access_token,
        "refresh_token": grant.tokens.refresh_token,
    });
    let response = serde_json::from_value(response).map_err(unreadable)?;
    let credentials = StoredCredentials::new(grant.client.id.clone(), response, Vec::new(), None);
    let store = InMemoryCredentialStore::new();
    let issuer = Some(grant.issuer.clone());
    store.save(credentials.with_issuer(issuer)).await?;
    Ok(store)
}

fn unreadable(_: serde_json::Error) -> AuthError {
    AuthError::OAuthError("the tokens are not in the standard form".into())
}
