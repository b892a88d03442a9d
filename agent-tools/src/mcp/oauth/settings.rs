//! What a host can choose.

use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use agent_core::text::Secret;

use super::host::{Browser, TokenStore};

/// How a client gets its tokens. Clones share the browser and the store, so one value can serve many servers.
#[derive(Clone)]
#[must_use]
pub struct OAuth {
    pub(super) flow: Flow,
    pub(super) client: Option<RegisteredClient>,
    pub(super) client_metadata_url: Option<String>,
    pub(super) client_name: String,
    pub(super) scopes: Vec<String>,
    pub(super) store: Option<Arc<dyn TokenStore>>,
    pub(super) sign_in_timeout: Duration,
}

#[derive(Clone)]
pub(super) enum Flow {
    AuthorizationCode {
        redirect_uri: String,
        browser: Arc<dyn Browser>,
    },
    ClientCredentials,
}

impl OAuth {
    /// Acts for a person, who signs in through `browser` and is then sent to `redirect_uri`.
    ///
    /// The URI is HTTPS, HTTP on loopback, or has the application's own scheme.
    pub fn browser(redirect_uri: impl Into<String>, browser: impl Browser + 'static) -> Self {
        Self::new(Flow::AuthorizationCode {
            redirect_uri: redirect_uri.into(),
            browser: Arc::new(browser),
        })
    }

    /// Acts for the program itself, with no person. `client` must have a secret.
    pub fn client_credentials(client: RegisteredClient) -> Self {
        Self::new(Flow::ClientCredentials).with_client(client)
    }

    fn new(flow: Flow) -> Self {
        Self {
            flow,
            client: None,
            client_metadata_url: None,
            client_name: env!("CARGO_PKG_NAME").into(),
            scopes: Vec::new(),
            store: None,
            sign_in_timeout: Duration::from_secs(600),
        }
    }

    /// Signs in as a client that was registered beforehand, and only at its issuer.
    pub fn with_client(mut self, client: RegisteredClient) -> Self {
        self.client = Some(client);
        self
    }

    /// The HTTPS URL of the host's client ID metadata document. Where that is accepted, it replaces registration.
    pub fn with_client_metadata_url(mut self, url: impl Into<String>) -> Self {
        self.client_metadata_url = Some(url.into());
        self
    }

    /// The name under which the client registers, which a person sees. `agent-tools` by default.
    pub fn with_client_name(mut self, name: impl Into<String>) -> Self {
        self.client_name = name.into();
        self
    }

    /// Asks for these scopes at first, in place of those that the server names. The server may ask for more later.
    pub fn with_scopes(mut self, scopes: impl IntoIterator<Item: Into<String>>) -> Self {
        self.scopes = scopes.into_iter().map(Into::into).collect();
        self
    }

    /// Keeps tokens in `store`. By default they are only in memory.
    pub fn with_store(mut self, store: impl TokenStore + 'static) -> Self {
        self.store = Some(Arc::new(store));
        self
    }

    /// How long a person has to sign in. 10 minutes by default. The start-up and call timeouts stand still meanwhile.
    pub fn with_sign_in_timeout(mut self, timeout: Duration) -> Self {
        self.sign_in_timeout = timeout;
        self
    }
}

impl fmt::Debug for OAuth {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("OAuth")
            .field("client", &self.client)
            .field("scopes", &self.scopes)
            .finish_non_exhaustive()
    }
}

/// A client that an authorization server already knows.
#[derive(Debug, Clone)]
#[must_use]
pub struct RegisteredClient {
    pub(super) issuer: String,
    pub(super) id: String,
    pub(super) secret: Option<Secret>,
}

impl RegisteredClient {
    /// The client `id` at the authorization server whose metadata names `issuer`.
    ///
    /// An MCP server may name any authorization server, and only this one is ever shown the id and the secret.
    pub fn new(issuer: impl Into<String>, id: impl Into<String>) -> Self {
        Self {
            issuer: issuer.into(),
            id: id.into(),
            secret: None,
        }
    }

    /// Sets the client's secret. It is registered with the redactor, and is not given to the [`TokenStore`].
    pub fn with_secret(mut self, secret: Secret) -> Self {
        self.secret = Some(secret);
        self
    }
}
