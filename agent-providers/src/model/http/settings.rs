//! What a host chooses about the transport.

use std::sync::Arc;
use std::time::Duration;

use agent_core::credential::CredentialCache;
use agent_core::text::Secret;

use crate::model::cloud::Location;

#[derive(Clone)]
pub(in crate::model) struct HttpSettings {
    pub base_url: Option<String>,
    pub key: Option<Secret>,
    pub credentials: Option<Arc<CredentialCache>>,
    pub location: Location,
    pub keyless: bool,
    /// What to tell the host if the server asks for a key.
    pub key_advice: Option<String>,
    pub headers: Vec<(String, Secret)>,
    /// Credentials other than the key.
    pub secrets: Vec<Secret>,
    pub connect_timeout: Duration,
    pub idle_timeout: Duration,
    pub max_response_bytes: usize,
}

impl Default for HttpSettings {
    fn default() -> Self {
        Self {
            base_url: None,
            key: None,
            credentials: None,
            location: Location::default(),
            keyless: false,
            key_advice: None,
            headers: Vec::new(),
            secrets: Vec::new(),
            connect_timeout: Duration::from_secs(10),
            idle_timeout: Duration::from_secs(600),
            max_response_bytes: 64 << 20,
        }
    }
}
