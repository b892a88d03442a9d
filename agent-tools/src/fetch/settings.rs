//! What a host can choose.

use std::time::Duration;

use serde::{Deserialize, Serialize};

const MAX_TIMEOUT_MS: u64 = 24 * 60 * 60 * 1000;

/// The limits and switches of [`web_fetch`](super::web_fetch).
///
/// The stored keys, all optional, are `timeout_ms`, `max_bytes`, `max_chars`, `max_redirects`,
/// `https_upgrade`, `proxy_from_env`, `user_agent` and `root_certificates`.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct FetchSettings {
    timeout_ms: u64,
    pub(super) max_bytes: usize,
    pub(super) max_chars: usize,
    pub(super) max_redirects: usize,
    pub(super) https_upgrade: bool,
    pub(super) proxy_from_env: bool,
    pub(super) user_agent: String,
    pub(super) root_certificates: Vec<String>,
}

impl Default for FetchSettings {
    fn default() -> Self {
        Self {
            timeout_ms: 15_000,
            max_bytes: 2 << 20,
            max_chars: 64_000,
            max_redirects: 5,
            https_upgrade: true,
            proxy_from_env: false,
            user_agent: concat!("agent-tools/", env!("CARGO_PKG_VERSION")).into(),
            root_certificates: Vec::new(),
        }
    }
}

impl FetchSettings {
    /// The time for a whole call, redirects and conversion included: 15 s by default, a day at most.
    #[must_use]
    pub fn with_timeout(self, timeout: Duration) -> Self {
        Self {
            timeout_ms: timeout.as_millis().try_into().unwrap_or(u64::MAX),
            ..self
        }
    }

    /// How much of a body to read, before and after decompression. 2 MiB by default.
    #[must_use]
    pub fn with_max_bytes(self, max_bytes: usize) -> Self {
        Self { max_bytes, ..self }
    }

    /// How many characters of a page one result holds. 64,000 by default.
    #[must_use]
    pub fn with_max_chars(self, max_chars: usize) -> Self {
        Self { max_chars, ..self }
    }

    /// How many redirects to follow. 5 by default.
    #[must_use]
    pub fn with_max_redirects(self, max_redirects: usize) -> Self {
        Self {
            max_redirects,
            ..self
        }
    }

    /// Whether a redirect may lead from http to https, as it may by default. No other change of scheme is
    /// ever followed.
    #[must_use]
    pub fn with_https_upgrade(self, https_upgrade: bool) -> Self {
        Self {
            https_upgrade,
            ..self
        }
    }

    /// Whether to honour `HTTPS_PROXY`, `HTTP_PROXY`, `ALL_PROXY` and `NO_PROXY`. Off by default.
    ///
    /// # This weakens the policy
    ///
    /// A proxy resolves names by itself. Host lists, literal addresses and what this machine's resolver
    /// says are still checked, but only the proxy knows which address it dials.
    #[must_use]
    pub fn with_proxy_from_env(self, proxy_from_env: bool) -> Self {
        Self {
            proxy_from_env,
            ..self
        }
    }

    /// The `User-Agent` header. `agent-tools/` and the version by default.
    #[must_use]
    pub fn with_user_agent(self, user_agent: impl Into<String>) -> Self {
        Self {
            user_agent: user_agent.into(),
            ..self
        }
    }

    /// Trusts the certificates in this PEM text as well as the system's.
    #[must_use]
    pub fn with_root_certificate(mut self, pem: impl Into<String>) -> Self {
        self.root_certificates.push(pem.into());
        self
    }

    pub(super) fn time_limit(&self) -> Duration {
        Duration::from_millis(self.timeout_ms)
    }

    pub(super) fn validate(&self) -> Result<(), FetchSetupError> {
        if !(1..=MAX_TIMEOUT_MS).contains(&self.timeout_ms) {
            return Err(FetchSetupError::Setting(
                "timeout_ms must be from 1 to 86400000".into(),
            ));
        }
        if self.max_bytes == 0 || self.max_chars == 0 {
            return Err(FetchSetupError::Setting(
                "max_bytes and max_chars must be at least 1".into(),
            ));
        }
        Ok(())
    }
}

/// Why [`web_fetch`](super::web_fetch) could not be made.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum FetchSetupError {
    /// A setting has a value that cannot work.
    #[error("invalid fetch settings: {0}")]
    Setting(String),
    /// The HTTP client could not be built, as on a system with no root certificates.
    #[error("cannot set up the HTTP client: {0}")]
    Client(String),
}
