//! One model turn from end to end: encode, send, decode, price.

use std::fmt;
use std::sync::Arc;

use agent_core::provider::{ModelInfo, OnDelta, Provider, ProviderError, Reply, Request, Settings};
use agent_core::text::{Redactor, Secret};
use async_trait::async_trait;

use super::http::Endpoint;
use super::options::Options;
use super::price::PriceList;
use super::wire::{Call, Turn};
use super::{BuildError, ModelBuilder, Preset, Price, Protocol};

/// A language model behind an HTTP server. Clones are cheap, and share their connections.
///
/// It sends each request once, follows no redirect, and keeps its key out of errors, logs and `Debug`.
#[derive(Clone)]
pub struct Model(Arc<Parts>);

struct Parts {
    endpoint: Endpoint,
    options: Options,
    prices: PriceList,
}

impl Model {
    /// `model` at the preset's usual address, with this key.
    pub fn new(
        preset: Preset,
        model: impl Into<String>,
        key: impl Into<Secret>,
    ) -> Result<Self, BuildError> {
        Self::builder(preset).model(model).key(key).build()
    }

    /// `model` at the preset's usual address, with the key in the [preset's variable](Preset::key_variable).
    pub fn from_env(preset: Preset, model: impl Into<String>) -> Result<Self, BuildError> {
        Self::builder(preset).model(model).key_from_env().build()
    }

    /// Starts from a [`Preset`], or from a bare [`Protocol`] for any other server.
    pub fn builder(preset: impl Into<Preset>) -> ModelBuilder {
        ModelBuilder::new(preset.into())
    }

    /// The protocol that it speaks.
    pub fn protocol(&self) -> Protocol {
        self.0.endpoint.protocol
    }

    /// Where requests go, without the query.
    pub fn url(&self) -> &str {
        &self.0.endpoint.shown_url
    }

    pub(super) fn assemble(endpoint: Endpoint, options: Options, prices: PriceList) -> Self {
        Self(Arc::new(Parts {
            endpoint,
            options,
            prices,
        }))
    }
}

impl Parts {
    async fn complete(
        &self,
        request: Request<'_>,
        on_delta: OnDelta<'_>,
    ) -> Result<Reply, ProviderError> {
        let call = Call::new(request, &self.endpoint, &self.options)?;
        let mut response = self
            .endpoint
            .post(call.encode()?, self.options.stream)
            .await?;
        let mut turn = Turn::new(on_delta);
        call.decode(&mut response, &mut turn)
            .await
            .map_err(|error| response.annotate(error))?;
        response.release().await;
        let cost = self.cost(&turn, call.model);
        let mut reply = turn.into_reply(&call);
        reply.cost_usd = cost;
        Ok(reply)
    }

    fn cost(&self, turn: &Turn<'_>, requested: &str) -> Option<f64> {
        if turn.stated_cost.is_some() {
            return turn.stated_cost;
        }
        let named = turn.model.as_deref();
        let Some(price) = self.prices.find(named, requested) else {
            self.prices
                .warn_once(self.endpoint.secrets.excerpt(named.unwrap_or(requested)));
            return None;
        };
        match turn.usage {
            Some(usage) => Some(price.cost_with(&usage, turn.hour_cache_writes)),
            None => (price == Price::new(0.0, 0.0)).then_some(0.0),
        }
    }
}

#[async_trait]
impl Provider for Model {
    async fn complete(
        &self,
        request: Request<'_>,
        on_delta: OnDelta<'_>,
    ) -> Result<Reply, ProviderError> {
        self.0
            .complete(request, on_delta)
            .await
            .map_err(|mut error| {
                let secrets = &self.0.endpoint.secrets;
                error.message = secrets.excerpt(&error.message);
                error.request_id = error.request_id.map(|id| secrets.excerpt(&id));
                error
            })
    }

    fn info(&self, settings: &Settings) -> ModelInfo {
        let model = self.0.options.model(settings).unwrap_or_default();
        let mut info = ModelInfo::new(self.0.endpoint.dialect.vendor, model);
        info.context_window = self.0.options.context_window;
        info.unpriced = self.0.prices.is_known_missing(model);
        info
    }

    fn register_secrets(&self, redactor: &Redactor) {
        self.0.endpoint.secrets.register(redactor);
    }
}

impl fmt::Debug for Model {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Model")
            .field("protocol", &self.protocol())
            .field("url", &self.url())
            .field("model", &self.0.options.settings.model)
            .finish_non_exhaustive()
    }
}
