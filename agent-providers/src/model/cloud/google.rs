use std::sync::Arc;
use std::time::{Duration, UNIX_EPOCH};

use agent_core::credential::{Credential, CredentialSource};
use agent_core::provider::{ErrorKind, ProviderError};
use agent_core::text::Secret;
use async_trait::async_trait;
use gcp_auth::{CustomServiceAccount, TokenProvider};

use super::chain::{failure, off_the_runtime};

const SCOPE: &str = "https://www.googleapis.com/auth/cloud-platform";

/// OAuth tokens for Google Cloud.
#[derive(Debug, Clone)]
pub struct GoogleCredentials {
    service_account: Option<Secret>,
}

impl GoogleCredentials {
    /// Google's usual chain: the service account that `GOOGLE_APPLICATION_CREDENTIALS` names, gcloud's application
    /// default credentials, the metadata server, and last `gcloud` itself. It reads nothing until the first request.
    pub fn from_env() -> Self {
        Self {
            service_account: None,
        }
    }

    /// The service account whose key file holds `json`.
    pub fn from_service_account(json: impl Into<Secret>) -> Self {
        Self {
            service_account: Some(json.into()),
        }
    }
}

#[async_trait]
impl CredentialSource for GoogleCredentials {
    async fn fetch(&self) -> Result<Credential, ProviderError> {
        let service_account = self.service_account.clone();
        // A provider keeps its token even once that is refused, so each fetch has a new one.
        let fetching = async move {
            let provider: Arc<dyn TokenProvider> = match service_account {
                Some(json) => Arc::new(CustomServiceAccount::from_json(
                    json.expose().trim_start_matches('\u{feff}'),
                )?),
                None => gcp_auth::provider().await?,
            };
            provider.token(&[SCOPE]).await
        };
        let token = off_the_runtime(fetching)
            .await?
            .map_err(|error| failure(ErrorKind::Authentication, "Google", &error))?;
        let since_epoch =
            Duration::from_secs(token.expires_at().as_second().try_into().unwrap_or(0));
        Ok(Credential::bearer(token.as_str()).expiring_at(UNIX_EPOCH + since_epoch))
    }
}
