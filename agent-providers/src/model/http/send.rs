//! Sends a request, and renews a credential that was refused.

use std::sync::Arc;

use agent_core::credential::Credential;
use agent_core::provider::{ErrorKind, ProviderError, Waste};
use url::Url;

use super::failure::{causes, idle_timeout_error};
use super::{Endpoint, Payload, Response, auth};
use crate::model::dialect::Billing;

impl Endpoint {
    /// Sends `body` once, or twice if a credential had to be renewed. Any status but success is an error.
    pub async fn post(
        &self,
        url: Url,
        body: Payload,
        stream: bool,
    ) -> Result<Response<'_>, ProviderError> {
        let Some(credentials) = &self.credentials else {
            return self.send(url, body, None, stream).await;
        };
        let first = credentials.get().await?;
        let refusal = match self
            .send(url.clone(), body.clone(), Some(first.clone()), stream)
            .await
        {
            Err(error) if auth::is_stale(&error) => error,
            answer => return answer,
        };
        credentials.refused(&first);
        let second = credentials.get().await?;
        if second.secrets().eq(first.secrets()) {
            return Err(refusal);
        }
        self.send(url, body, Some(second), stream).await
    }

    async fn send(
        &self,
        url: Url,
        body: Payload,
        credential: Option<Arc<Credential>>,
        stream: bool,
    ) -> Result<Response<'_>, ProviderError> {
        let mut request = reqwest::Request::new(reqwest::Method::POST, url);
        *request.headers_mut() = self.headers.clone();
        if let Some(credential) = &credential {
            auth::authorize(&mut request, &body, credential, self)?;
        }
        *request.body_mut() = Some(reqwest::Body::wrap(body));
        match tokio::time::timeout(self.idle_timeout, self.client.execute(request)).await {
            Ok(Ok(response)) => Response::open(self, response, credential, stream).await,
            Ok(Err(error)) => {
                let message = format!("no answer from {}: {}", self.shown_url, causes(error));
                Err(ProviderError::new(ErrorKind::Retryable, message))
            }
            Err(_) => {
                // The model may have been generating all that time, so an unknown amount may be billed.
                let mut error = idle_timeout_error(self.idle_timeout);
                let mut waste = Waste::default();
                waste.is_incomplete = self.dialect.billing != Billing::Free;
                error.waste = Some(waste.into());
                Err(error)
            }
        }
    }
}
