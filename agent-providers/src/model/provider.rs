//! One model turn from end to end: encode, send, decode, price.

use std::fmt;
use std::sync::Arc;

use agent_core::provider::{
    Delta, Finish, ModelInfo, OnDelta, Provider, ProviderError, Reply, Request, Settings, Waste,
};
use agent_core::text::Redactor;
use async_trait::async_trait;

use super::Protocol;
use super::catalog::Catalog;
use super::http::Endpoint;
use super::options::Options;
use super::wire::{Call, Turn};

/// A language model behind an HTTP server. Clones are cheap, and share their connections.
///
/// It sends each request once, follows no redirect, and keeps its key out of errors, logs and `Debug`.
#[derive(Clone)]
pub struct Model(Arc<Parts>);

struct Parts {
    endpoint: Endpoint,
    options: Options,
    catalog: Catalog,
}

impl Model {
    /// The protocol that it speaks.
    pub fn protocol(&self) -> Protocol {
        self.0.endpoint.protocol
    }

    /// Where requests go, without the query, and without the model where the address names that.
    pub fn url(&self) -> &str {
        &self.0.endpoint.shown_url
    }

    pub(super) fn assemble(endpoint: Endpoint, options: Options, catalog: Catalog) -> Self {
        Self(Arc::new(Parts {
            endpoint,
            options,
            catalog,
        }))
    }
}

impl Parts {
    async fn complete(
        &self,
        request: Request<'_>,
        on_delta: OnDelta<'_>,
    ) -> Result<Reply, ProviderError> {
        let call = Call::new(request, &self.endpoint, &self.options, &self.catalog)?;
        let mut response = self
            .endpoint
            .post(call.url()?, call.encode()?, self.options.stream)
            .await?;
        let mut on_delta = |delta: Delta<'_>| on_delta(delta);
        let mut turn = Turn::new(request.tools, &mut on_delta);
        let decoded = call.decode(&mut response, &mut turn).await;
        let has_ended = decoded.is_ok();
        let finish = decoded
            .and_then(|()| turn.judge(&call))
            .map_err(|mut error| {
                if has_ended || turn.has_begun || !response.has_stated_error() {
                    error.waste = Some(self.waste(&turn, call.model, has_ended).into());
                }
                response.annotate(error)
            })?;
        response.release().await;
        let cost = self.cost(&turn, call.model);
        let mut reply = turn.into_reply(finish, &call);
        reply.cost_usd = cost;
        if let Finish::Other(reason) | Finish::Unfinished(reason) = &mut reply.finish {
            *reason = self.endpoint.secrets.excerpt(reason);
        }
        Ok(reply)
    }

    /// The cost, unless the figure could be too low.
    fn cost(&self, turn: &Turn<'_>, requested: &str) -> Option<f64> {
        let bill = &turn.bill;
        let named = turn.model.as_deref();
        if bill.stated_cost.is_some() {
            return bill.stated_cost;
        }
        let Some(tariff) = self.catalog.tariff(named, requested) else {
            let model = self.endpoint.secrets.excerpt(named.unwrap_or(requested));
            self.catalog.warn_once(model);
            return None;
        };
        if tariff.is_free() {
            return Some(0.0);
        }
        let is_too_low = bill.is_partial || (bill.has_surcharge && tariff.is_standard);
        bill.usage
            .filter(|_| !is_too_low)
            .map(|usage| tariff.cost(&usage, bill.hour_cache_writes))
    }

    /// What a failed reply is billed for. Its usage is complete only if it `has_ended`.
    fn waste(&self, turn: &Turn<'_>, requested: &str, has_ended: bool) -> Waste {
        let is_free = self
            .catalog
            .tariff(None, requested)
            .is_some_and(|tariff| tariff.is_free());
        let cost = self.cost(turn, requested);
        let mut waste = Waste::default();
        waste.usage = turn.bill.usage.unwrap_or_default();
        waste.cost_usd = cost.unwrap_or(0.0);
        waste.is_incomplete = !is_free && (!has_ended || cost.is_none());
        waste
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
        let Parts {
            options, catalog, ..
        } = &*self.0;
        let limits = catalog.limits(model);
        info.context_window = options
            .context_window
            .or(limits.map(|limits| limits.context_window()));
        info.max_output_tokens = options
            .settings
            .max_output_tokens
            .or(limits.map(|limits| limits.max_output_tokens()));
        info.rates = catalog.highest_rates(model);
        info.unpriced = catalog.is_known_unpriced(model);
        info
    }

    fn register_secrets(&self, redactor: &Redactor) {
        self.0.endpoint.secrets.register(redactor);
        if let Some(credentials) = &self.0.endpoint.credentials {
            credentials.register_secrets(redactor);
        }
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
