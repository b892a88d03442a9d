use agent_core::credential::{Credential, CredentialSource};
use agent_core::provider::{ErrorKind, ProviderError};
use async_trait::async_trait;
use aws_config::Region;
use aws_config::default_provider::credentials::DefaultCredentialsChain;
use aws_credential_types::provider::ProvideCredentials;
use aws_credential_types::provider::error::CredentialsError;

use super::chain::{failure, off_the_runtime};

/// AWS's usual chain: the environment, profiles (with roles, SSO and processes), web identity, the container's
/// credentials, and last the instance's metadata service.
#[derive(Debug, Clone)]
pub struct AwsCredentials {
    region: String,
}

impl AwsCredentials {
    /// The chain, which assumes roles in `region`. It reads nothing until the first request.
    pub fn from_env(region: impl Into<String>) -> Self {
        Self {
            region: region.into(),
        }
    }
}

#[async_trait]
impl CredentialSource for AwsCredentials {
    async fn fetch(&self) -> Result<Credential, ProviderError> {
        let chain = DefaultCredentialsChain::builder().region(Region::new(self.region.clone()));
        let found =
            off_the_runtime(async move { chain.build().await.provide_credentials().await }).await?;
        let found = found.map_err(|error| match error {
            CredentialsError::ProviderTimedOut(_) => failure(ErrorKind::Retryable, "AWS", &error),
            _ => failure(ErrorKind::Authentication, "AWS", &error),
        })?;
        let token = found.session_token().map(Into::into);
        let credential =
            Credential::access_key(found.access_key_id(), found.secret_access_key(), token);
        Ok(found
            .expiry()
            .into_iter()
            .fold(credential, Credential::expiring_at))
    }
}
