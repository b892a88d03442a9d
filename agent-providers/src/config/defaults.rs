use std::sync::Arc;

use agent_core::provider::{ModelInfo, OnDelta, Provider, ProviderError, Reply, Request, Settings};
use agent_core::text::Redactor;
use async_trait::async_trait;

/// Gives a host's provider its engine's settings, wherever a run leaves them unset.
pub(super) struct WithDefaults {
    pub provider: Arc<dyn Provider>,
    pub defaults: Settings,
}

impl WithDefaults {
    fn fill_in(&self, run: &Settings) -> Settings {
        let mut settings = run.clone();
        settings.model = settings.model.or_else(|| self.defaults.model.clone());
        settings.temperature = settings.temperature.or(self.defaults.temperature);
        settings.max_output_tokens = settings
            .max_output_tokens
            .or(self.defaults.max_output_tokens);
        settings
    }
}

#[async_trait]
impl Provider for WithDefaults {
    async fn complete(
        &self,
        request: Request<'_>,
        on_delta: OnDelta<'_>,
    ) -> Result<Reply, ProviderError> {
        let settings = self.fill_in(request.settings);
        let mut request = request;
        request.settings = &settings;
        self.provider.complete(request, on_delta).await
    }

    fn info(&self, settings: &Settings) -> ModelInfo {
        self.provider.info(&self.fill_in(settings))
    }

    fn register_secrets(&self, redactor: &Redactor) {
        self.provider.register_secrets(redactor);
    }
}
