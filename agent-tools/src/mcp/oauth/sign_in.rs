//! A person's sign-in: the authorization code grant, with PKCE.

use std::collections::BTreeSet;
use std::net::Ipv4Addr;
use std::time::Duration;

use agent_jail::net::{Blocked, NetGuard, ResolveError};
use rmcp::transport::auth::{AuthorizationRequest, AuthorizationSession, OAuthClientConfig};
use url::Url;

use super::authority::{Authority, client_config, step, tokens};
use super::grant::{Client, Grant, register_secret};
use super::host::{Browser, SignIn};
use super::requests::{check_encrypted, without_secrets};
use super::settings::OAuth;
use crate::mcp::http::authorizer::Remote;
use crate::mcp::http::is_loopback;

const LOOKUP_TIMEOUT: Duration = Duration::from_secs(10);

pub(super) struct SignInFlow<'a> {
    pub(super) remote: &'a Remote,
    pub(super) settings: &'a OAuth,
    pub(super) redirect_uri: &'a str,
    pub(super) browser: &'a dyn Browser,
}

/// What a browser's return must match.
struct Expected {
    state: String,
    issuer: Option<String>,
    names_issuer: bool,
}

impl SignInFlow<'_> {
    pub(super) async fn run(
        &self,
        mut authority: Authority,
        mut scopes: BTreeSet<String>,
    ) -> Result<Grant, String> {
        let redirect_url = self.redirect_url()?;
        check_pkce(&authority)?;
        self.check_page(&authority.metadata.authorization_endpoint)
            .await?;
        authority.add_offline_access(&mut scopes);
        let (client, request) = self.identify(&mut authority, &scopes).await?;

        let issuer = authority.issuer().to_owned();
        let names_issuer = authority.advertises("authorization_response_iss_parameter_supported");
        let begin = async {
            let session = AuthorizationSession::new(authority.manager, request).await;
            session.map_err(|(_manager, error)| error)
        };
        let session = step(&authority.requests, "start the sign-in", begin).await?;
        let expected = Expected {
            state: state_of(&session.auth_url),
            issuer: authority.metadata.issuer,
            names_issuer,
        };

        let page = SignIn {
            server: self.remote.name.clone(),
            url: session.auth_url.clone(),
            scopes: scopes.iter().cloned().collect(),
            state: expected.state.clone(),
        };
        let callback = self.show(page, &redirect_url).await?;
        register_secret(&self.remote.redactor, &expected.code_in(&callback)?);
        let finish = async { tokens(session.handle_callback_url(callback.as_str()).await?) };
        Ok(Grant {
            issuer,
            client,
            scopes,
            tokens: step(&authority.requests, "finish the sign-in", finish).await?,
        })
    }

    fn redirect_url(&self) -> Result<Url, String> {
        let invalid = |cause| format!("the redirect URI {:?} is unfit: {cause}", self.redirect_uri);
        let url = Url::parse(self.redirect_uri).map_err(|error| invalid(error.to_string()))?;
        if url.scheme() == "http" {
            check_encrypted(&url).map_err(invalid)?;
        }
        Ok(url)
    }

    /// The browser is outside the guard, so a server must not be able to send it where the client could not go.
    async fn check_page(&self, endpoint: &str) -> Result<(), String> {
        let url = Url::parse(endpoint)
            .map_err(|error| format!("the sign-in page has an invalid URL: {error}"))?;
        let refused = |cause| {
            format!(
                "will not open the sign-in page {}: {cause}",
                without_secrets(&url)
            )
        };
        check_encrypted(&url).map_err(refused)?;
        if !url.username().is_empty() || url.password().is_some() {
            return Err(refused("a user name in its URL could disguise it".into()));
        }
        let admitted = check_policy(&self.remote.guard, &url).await;
        admitted.map_err(|error| refused(error.to_string()))
    }

    /// Takes the first that applies: a client registered beforehand, a metadata document, dynamic registration.
    async fn identify(
        &self,
        authority: &mut Authority,
        scopes: &BTreeSet<String>,
    ) -> Result<(Client, AuthorizationRequest), String> {
        // Given no scopes, rmcp would otherwise ask for all that the authorization server has.
        let request = AuthorizationRequest::new(self.redirect_uri)
            .with_initial_scope_selection()
            .with_scopes(scopes);
        let known_as = |id: &str| Client {
            id: id.into(),
            secret: None,
        };
        let takes_documents = authority.advertises("client_id_metadata_document_supported");
        let client = match (&self.settings.client, &self.settings.client_metadata_url) {
            (Some(registered), _) => known_as(&registered.id),
            (None, Some(url)) if takes_documents => {
                return Ok((known_as(url), request.with_client_metadata_url(url)));
            }
            (None, _) => self.register(authority, scopes).await?,
        };
        let mut request = request.with_preregistered_client(&client.id);
        request.client_secret =
            client_config(&client, self.settings, self.redirect_uri).client_secret;
        Ok((client, request))
    }

    /// Each sign-in registers anew. A server that has forgotten a client tells only the browser, which never returns.
    async fn register(
        &self,
        authority: &mut Authority,
        scopes: &BTreeSet<String>,
    ) -> Result<Client, String> {
        let redirect_url = self.redirect_url()?;
        let is_web = redirect_url.scheme() == "https" && !is_loopback(&redirect_url);
        let name = &self.settings.client_name;
        let scopes: Vec<_> = scopes.iter().map(String::as_str).collect();
        let manager = &mut authority.manager;
        let register = async {
            // Configuring a client is rmcp's only way to set the type that it registers.
            if is_web {
                let unregistered = OAuthClientConfig::new("", self.redirect_uri);
                manager.configure_client(unregistered.with_application_type("web"))?;
            }
            manager
                .register_client(name, self.redirect_uri, &scopes)
                .await
        };
        let registered = step(&authority.requests, "register the client", register).await;
        let registered = registered.map_err(|reason| {
            let way_forward = if authority.is_published {
                format!(
                    "a client registered at {} (`OAuth::with_client`)",
                    authority.issuer()
                )
            } else {
                "a key in a header, since it publishes no OAuth metadata".into()
            };
            format!("the server may need {way_forward}: {reason}")
        })?;
        if let Some(secret) = &registered.client_secret {
            register_secret(&self.remote.redactor, secret);
        }
        Ok(Client {
            id: registered.client_id,
            secret: registered.client_secret,
        })
    }

    /// The URL with which the browser came back.
    async fn show(&self, page: SignIn, redirect_url: &Url) -> Result<Url, String> {
        let limit = self.settings.sign_in_timeout;
        let callback = tokio::time::timeout(limit, self.browser.sign_in(page))
            .await
            .map_err(|_| format!("nobody signed in within {limit:?} (`with_sign_in_timeout`)"))?
            .map_err(|error| format!("the sign-in did not take place: {error}"))?;
        redirect_url
            .join(&callback)
            .map_err(|error| format!("the browser came back with an invalid URL: {error}"))
    }
}

impl Expected {
    /// The authorization code. rmcp checks only a return that has one, but an error may be forged just as well.
    fn code_in(&self, callback: &Url) -> Result<String, String> {
        let state = parameter(callback, "state")
            .ok_or("the browser came back with no `state`: its whole URL is needed")?;
        if state != self.state {
            return Err("the browser came back from another sign-in: its `state` differs".into());
        }
        let is_from_issuer = match parameter(callback, "iss") {
            None => !self.names_issuer,
            named => named == self.issuer,
        };
        if !is_from_issuer {
            let reason =
                "the browser came back from another issuer: its `iss` differs or is missing";
            return Err(reason.into());
        }
        if let Some(error) = parameter(callback, "error") {
            let description = parameter(callback, "error_description");
            let detail = description.map_or(String::new(), |text| format!(" ({text})"));
            return Err(format!("the sign-in was refused: {error}{detail}"));
        }
        parameter(callback, "code").ok_or_else(|| "the browser came back with no `code`".into())
    }
}

async fn check_policy(guard: &NetGuard, url: &Url) -> Result<(), Blocked> {
    let host = url.host_str().unwrap_or_default();
    let port = url.port_or_known_default().unwrap_or_default();
    guard.policy().check_host(host, port)?;
    // A browser takes these names for loopback, whatever a lookup says.
    if host.trim_end_matches('.').rsplit('.').next() == Some("localhost") {
        return guard.policy().check_address(Ipv4Addr::LOCALHOST.into());
    }
    match tokio::time::timeout(LOOKUP_TIMEOUT, guard.resolve(host)).await {
        Ok(Err(ResolveError::Blocked(rule))) => Err(rule),
        // Behind a proxy, a browser finds names that cannot be looked up here.
        _ => Ok(()),
    }
}

/// A server that ignores PKCE would honour a stolen code. rmcp refuses only one that lists other methods.
fn check_pkce(authority: &Authority) -> Result<(), String> {
    let mut methods = authority
        .metadata
        .code_challenge_methods_supported
        .iter()
        .flatten();
    if authority.is_published && !methods.any(|method| method == "S256") {
        return Err(format!(
            "{} does not list S256 in `code_challenge_methods_supported`, and MCP requires PKCE",
            authority.issuer()
        ));
    }
    Ok(())
}

fn state_of(page: &str) -> String {
    let state = Url::parse(page)
        .ok()
        .and_then(|url| parameter(&url, "state"));
    state.unwrap_or_default()
}

/// The last of that name, as rmcp reads it.
fn parameter(url: &Url, name: &str) -> Option<String> {
    let named = url.query_pairs().filter(|(key, _)| key == name);
    named.last().map(|(_, value)| value.into_owned())
}
