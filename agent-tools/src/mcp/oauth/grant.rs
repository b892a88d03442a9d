//! What an authorization server granted, and the record in which a host keeps it.

use std::collections::BTreeSet;
use std::time::{SystemTime, UNIX_EPOCH};

use agent_core::text::{Redactor, Secret};
use serde::{Deserialize, Serialize};

const VERSION: u64 = 1;
/// A token is renewed this long before it expires, or halfway if its life is short.
const RENEWAL_MARGIN_SECONDS: u64 = 60;

/// These types hold secrets as plain text, so none of them is `Debug`.
#[derive(Clone, Serialize, Deserialize)]
pub(super) struct Grant {
    /// The only authorization server that may see `client` and the refresh token.
    pub(super) issuer: String,
    pub(super) client: Client,
    /// What was asked for, which may be more than was given.
    pub(super) scopes: BTreeSet<String>,
    pub(super) tokens: Tokens,
}

#[derive(Clone, Serialize, Deserialize)]
pub(super) struct Client {
    pub(super) id: String,
    /// Only a secret that dynamic registration gave.
    pub(super) secret: Option<String>,
}

#[derive(Clone, Serialize, Deserialize)]
pub(super) struct Tokens {
    pub(super) access_token: String,
    pub(super) refresh_token: Option<String>,
    /// Seconds from `received_at`.
    pub(super) expires_in: Option<u64>,
    /// Seconds since 1970. A token endpoint's answer has no such field, and is read as it arrives.
    #[serde(default = "now")]
    received_at: u64,
}

#[derive(Serialize, Deserialize)]
struct Record<G> {
    version: u64,
    /// The only MCP server that may see the access token.
    server: String,
    #[serde(flatten)]
    grant: G,
}

impl Grant {
    /// Reads a record. One that is blank, or was made for another server, holds nothing for `server`.
    pub(super) fn from_record(record: &str, server: &str) -> Result<Option<Self>, String> {
        #[derive(Deserialize)]
        struct Versioned {
            version: u64,
        }

        let record = record.trim_start_matches('\u{feff}').trim();
        if record.is_empty() {
            return Ok(None);
        }
        // The parser's own message may quote a token.
        let damaged = |_| "the stored tokens are damaged; delete their record to sign in again";
        let Versioned { version } = serde_json::from_str(record).map_err(damaged)?;
        if version > VERSION {
            return Err(format!(
                "the stored tokens have format version {version}, and this release reads up to {VERSION}; use a \
                 newer release, or delete their record to sign in again"
            ));
        }
        let record: Record<Self> = serde_json::from_str(record).map_err(damaged)?;
        Ok((record.server == server).then_some(record.grant))
    }

    pub(super) fn to_record(&self, server: &str) -> serde_json::Result<Secret> {
        let record = Record {
            version: VERSION,
            server: server.into(),
            grant: self,
        };
        serde_json::to_string(&record).map(Secret::new)
    }

    pub(super) fn register_secrets(&self, redactor: &Redactor) {
        register_secret(redactor, &self.tokens.access_token);
        for secret in self.tokens.refresh_token.iter().chain(&self.client.secret) {
            register_secret(redactor, secret);
        }
    }
}

impl Tokens {
    pub(super) fn expire_soon(&self) -> bool {
        let age = now().saturating_sub(self.received_at);
        self.expires_in
            .is_some_and(|life| age >= life - RENEWAL_MARGIN_SECONDS.min(life / 2))
    }
}

/// Masks `secret` as it is, and as a form carries it, since an error may repeat the request.
pub(super) fn register_secret(redactor: &Redactor, secret: &str) {
    let encoded: String = url::form_urlencoded::byte_serialize(secret.as_bytes()).collect();
    redactor.register(secret);
    redactor.register(&encoded);
}

fn now() -> u64 {
    let elapsed = SystemTime::now().duration_since(UNIX_EPOCH);
    elapsed.unwrap_or_default().as_secs()
}
