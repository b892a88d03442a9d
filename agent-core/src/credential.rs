//! Credentials that expire, and one cache that renews them for all who wait.
//!
//! ```
//! use agent_core::credential::{Credential, CredentialSource};
//! use agent_core::provider::ProviderError;
//! use std::time::{Duration, SystemTime};
//!
//! struct Vault;
//!
//! #[agent_core::async_trait]
//! impl CredentialSource for Vault {
//!     async fn fetch(&self) -> Result<Credential, ProviderError> {
//!         let token = "a token from the host's own store";
//!         Ok(Credential::bearer(token).expiring_at(SystemTime::now() + Duration::from_secs(3600)))
//!     }
//! }
//! ```

use std::fmt;
use std::panic::RefUnwindSafe;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, SystemTime};

use async_trait::async_trait;

use crate::provider::{ErrorKind, ProviderError};
use crate::text::{Redactor, Secret, WeakRedactor};

/// A credential is renewed this long before it expires, or halfway if its life is short.
const RENEWAL_MARGIN: Duration = Duration::from_secs(300);
const FETCH_TIMEOUT: Duration = Duration::from_secs(60);

/// Where credentials come from.
#[async_trait]
pub trait CredentialSource: Send + Sync {
    /// Gets a fresh credential. A [`CredentialCache`] keeps it, so a source should not.
    async fn fetch(&self) -> Result<Credential, ProviderError>;
}

/// A credential is its own source, and is never renewed.
#[async_trait]
impl CredentialSource for Credential {
    async fn fetch(&self) -> Result<Credential, ProviderError> {
        Ok(self.clone())
    }
}

/// What proves who is asking, and until when.
#[derive(Debug, Clone)]
pub struct Credential {
    proof: Proof,
    expires_at: Option<SystemTime>,
}

/// The kinds of [`Credential`].
#[derive(Debug, Clone)]
#[non_exhaustive]
pub enum Proof {
    /// A token to send as it is.
    Bearer(Secret),
    /// A key to sign requests with.
    #[non_exhaustive]
    AccessKey {
        /// The name of the key.
        id: String,
        /// The key.
        secret: Secret,
        /// What a temporary key must be sent with.
        session_token: Option<Secret>,
    },
}

impl Credential {
    /// A bearer token that does not expire.
    pub fn bearer(token: impl Into<Secret>) -> Self {
        Self {
            proof: Proof::Bearer(token.into()),
            expires_at: None,
        }
    }

    /// An access key that does not expire.
    pub fn access_key(
        id: impl Into<String>,
        secret: impl Into<Secret>,
        session_token: Option<Secret>,
    ) -> Self {
        let proof = Proof::AccessKey {
            id: id.into(),
            secret: secret.into(),
            session_token,
        };
        Self {
            proof,
            expires_at: None,
        }
    }

    /// Sets when it stops working.
    #[must_use]
    pub fn expiring_at(self, time: SystemTime) -> Self {
        Self {
            expires_at: Some(time),
            ..self
        }
    }

    /// What it proves with.
    pub fn proof(&self) -> &Proof {
        &self.proof
    }

    /// The parts of it that must not be shown.
    pub fn secrets(&self) -> impl Iterator<Item = &str> {
        let (first, second) = match &self.proof {
            Proof::Bearer(token) => (token, None),
            Proof::AccessKey {
                secret,
                session_token,
                ..
            } => (secret, session_token.as_ref()),
        };
        [first].into_iter().chain(second).map(Secret::expose)
    }

    fn register(&self, redactor: &Redactor) {
        for secret in self.secrets() {
            redactor.register(secret);
        }
    }
}

/// Keeps the credential of a source until shortly before it expires. However many ask at once, one fetch serves all.
pub struct CredentialCache {
    source: Box<dyn CredentialSource>,
    /// Held during a fetch.
    turn: tokio::sync::Mutex<()>,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    credential: Option<Arc<Credential>>,
    renew_at: Option<SystemTime>,
    fetches: u64,
    last_failure: Option<ProviderError>,
    redactors: Vec<WeakRedactor>,
}

impl CredentialCache {
    /// A cache that has fetched nothing yet.
    pub fn new(source: impl CredentialSource + 'static) -> Self {
        Self {
            source: Box::new(source),
            turn: Default::default(),
            state: Mutex::default(),
        }
    }

    /// A credential that has not expired. If renewing fails, the old one serves for as long as it lasts.
    pub async fn get(&self) -> Result<Arc<Credential>, ProviderError> {
        let fetches = {
            let state = self.state();
            match &state.credential {
                Some(credential) if is_ahead(state.renew_at) => return Ok(credential.clone()),
                _ => state.fetches,
            }
        };
        let _turn = self.turn.lock().await;
        if self.state().fetches == fetches {
            let fetched = tokio::time::timeout(FETCH_TIMEOUT, self.source.fetch()).await;
            let late = || {
                ProviderError::new(
                    ErrorKind::Retryable,
                    format!("no credential came within {FETCH_TIMEOUT:?}"),
                )
            };
            self.state().take(fetched.unwrap_or_else(|_| Err(late())));
        }
        let state = self.state();
        match (&state.credential, &state.last_failure) {
            (Some(credential), failure) if failure.is_none() || is_ahead(credential.expires_at) => {
                Ok(credential.clone())
            }
            (_, failure) => Err(failure.clone().unwrap_or_else(|| {
                ProviderError::new(ErrorKind::Authentication, "the credential was refused")
            })),
        }
    }

    /// Says that a server refused `credential`, so that the next [`get`](Self::get) fetches another, unless it has been
    /// replaced already.
    pub fn refused(&self, credential: &Arc<Credential>) {
        let mut state = self.state();
        if state
            .credential
            .as_ref()
            .is_some_and(|held| Arc::ptr_eq(held, credential))
        {
            state.renew_at = Some(SystemTime::UNIX_EPOCH);
        }
    }

    /// Tells `redactor` of the credential, and of each later one.
    pub fn register_secrets(&self, redactor: &Redactor) {
        let mut state = self.state();
        state.redactors.retain(|other| {
            other
                .upgrade()
                .is_some_and(|other| !other.is_clone_of(redactor))
        });
        state.redactors.push(redactor.downgrade());
        if let Some(credential) = &state.credential {
            credential.register(redactor);
        }
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl State {
    fn take(&mut self, fetched: Result<Credential, ProviderError>) {
        self.fetches += 1;
        self.last_failure = fetched.as_ref().err().cloned();
        let Ok(credential) = fetched else { return };
        for redactor in self.redactors.iter().filter_map(WeakRedactor::upgrade) {
            credential.register(&redactor);
        }
        self.renew_at = credential.expires_at.map(|end| {
            let life = end.duration_since(SystemTime::now()).unwrap_or_default();
            end - RENEWAL_MARGIN.min(life / 2)
        });
        self.credential = Some(Arc::new(credential));
    }
}

/// Whether `time` is still to come. `None` stands for a time that never comes.
fn is_ahead(time: Option<SystemTime>) -> bool {
    time.is_none_or(|time| SystemTime::now() < time)
}

/// A fetch that panics leaves the state as it was.
impl RefUnwindSafe for CredentialCache {}

impl fmt::Debug for CredentialCache {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("CredentialCache").finish_non_exhaustive()
    }
}
