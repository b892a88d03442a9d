//! The model's side of the loop: one trait, and wrappers that fit around any implementation of it.

mod cost;
mod error;
mod memo;
mod reply;
mod request;
mod retry;

use std::sync::Arc;

use async_trait::async_trait;

pub use cost::{Rate, SpareAttempts, Waste};
pub use error::{ErrorKind, ProviderError};
pub use memo::Memo;
pub use reply::{Delta, Finish, OnDelta, Reply};
pub(crate) use request::MemoOf;
pub use request::{Purpose, Request, Settings};
pub use retry::{Fallback, Retry};

use crate::text::Redactor;
pub use crate::usage::Usage;

/// Answers one model turn.
#[async_trait]
pub trait Provider: Send + Sync {
    /// Sends `request` once, reports pieces of the answer as they arrive, and returns the whole.
    ///
    /// It never retries. The future may be dropped at any point.
    async fn complete(
        &self,
        request: Request<'_>,
        on_delta: OnDelta<'_>,
    ) -> Result<Reply, ProviderError>;

    /// What is known, before any call, of the model that would answer under `settings`.
    fn info(&self, settings: &Settings) -> ModelInfo {
        ModelInfo::new("", settings.model.clone().unwrap_or_default())
    }

    /// Tells `redactor` of the provider's keys, so that a tool which comes across one cannot show it.
    fn register_secrets(&self, redactor: &Redactor) {
        let _ = redactor;
    }
}

macro_rules! forward_provider {
    ($($pointer:ident),*) => {$(
        #[async_trait]
        impl<P: Provider + ?Sized> Provider for $pointer<P> {
            async fn complete(&self, request: Request<'_>, on_delta: OnDelta<'_>) -> Result<Reply, ProviderError> {
                (**self).complete(request, on_delta).await
            }

            fn info(&self, settings: &Settings) -> ModelInfo {
                (**self).info(settings)
            }

            fn register_secrets(&self, redactor: &Redactor) {
                (**self).register_secrets(redactor);
            }
        }
    )*};
}
forward_provider!(Arc, Box);

/// What a [`Provider`] knows of its model without asking it.
#[derive(Debug, Clone, Default, PartialEq)]
#[non_exhaustive]
pub struct ModelInfo {
    /// The vendor or server, as OpenTelemetry's `gen_ai.provider.name` spells it; empty if unknown.
    pub provider: String,
    /// The model that would be requested; empty if unknown.
    pub model: String,
    /// How many tokens a request and its answer may hold together.
    pub context_window: Option<u64>,
    /// The most tokens that a reply would have.
    pub max_output_tokens: Option<u32>,
    /// What a request can cost at most. The highest rate that applies counts. With none, no hard budget can be kept.
    pub rates: Vec<Rate>,
    /// The price is known to be missing, so no dollar budget can be kept.
    pub unpriced: bool,
    /// The answers come from a script or a recording.
    pub test_double: bool,
}

impl ModelInfo {
    /// A model of which only the names are known.
    pub fn new(provider: impl Into<String>, model: impl Into<String>) -> Self {
        Self {
            provider: provider.into(),
            model: model.into(),
            ..Self::default()
        }
    }
}
