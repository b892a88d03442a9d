//! One server's grant, in memory and in the host's store.

use std::io;
use std::sync::Arc;

use agent_core::text::Secret;

use super::authority::STEP_TIMEOUT;
use super::grant::Grant;
use super::host::TokenStore;
use super::settings::OAuth;
use crate::mcp::http::authorizer::Remote;

pub(super) struct GrantCache {
    store: Option<Arc<dyn TokenStore>>,
    /// The id of the client that the host has registered, if it has.
    client_id: Option<String>,
    pub(super) grant: Option<Grant>,
    /// What the store held when it was last read or written. It lags behind `grant` after a failed save.
    record: Option<Secret>,
}

impl GrantCache {
    pub(super) fn new(settings: &OAuth) -> Self {
        Self {
            store: settings.store.clone(),
            client_id: settings.client.as_ref().map(|client| client.id.clone()),
            grant: None,
            record: None,
        }
    }

    /// Takes what others have done to the store: a sign-in, a refresh or a sign-out. Says whether they did anything.
    pub(super) async fn reload(&mut self, remote: &Remote) -> Result<bool, String> {
        let Some(store) = &self.store else {
            return Ok(false);
        };
        let server = remote.url.as_str();
        let record = in_time(store.load(server)).await;
        let record = record.map_err(|error| format!("cannot load the stored tokens: {error}"))?;
        let text = record.as_ref().map(Secret::expose);
        if text == self.record.as_ref().map(Secret::expose) {
            return Ok(false);
        }
        let grant = Grant::from_record(text.unwrap_or_default(), server)?;
        self.grant = grant.filter(|grant| self.is_for_this_client(grant));
        self.record = record;
        if let Some(grant) = &self.grant {
            grant.register_secrets(&remote.redactor);
        }
        Ok(true)
    }

    /// Another client's tokens may carry other rights.
    fn is_for_this_client(&self, grant: &Grant) -> bool {
        self.client_id
            .as_ref()
            .is_none_or(|id| *id == grant.client.id)
    }

    /// A store that fails does not cost the grant, since the refresh token that it replaces may be spent.
    pub(super) async fn keep(&mut self, remote: &Remote, grant: Grant) {
        grant.register_secrets(&remote.redactor);
        let grant = self.grant.insert(grant);
        let Some(store) = &self.store else { return };
        let server = remote.url.as_str();
        let save = async {
            let record = grant.to_record(server)?;
            in_time(store.save(server, record.clone())).await?;
            io::Result::Ok(record)
        };
        match save.await {
            Ok(record) => self.record = Some(record),
            Err(error) => {
                let error = error.to_string();
                let error = remote.redactor.redact(&error);
                tracing::warn!(server = remote.name, %error, "cannot save the OAuth tokens");
            }
        }
    }
}

/// No other clock runs during a renewal, and every refused request waits for it.
async fn in_time<T>(work: impl Future<Output = io::Result<T>>) -> io::Result<T> {
    let late = |_| io::Error::other(format!("the store gave no answer within {STEP_TIMEOUT:?}"));
    tokio::time::timeout(STEP_TIMEOUT, work)
        .await
        .map_err(late)?
}
