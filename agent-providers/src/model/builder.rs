//! Choosing and checking everything about a [`Model`] before its first request.

use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use agent_core::credential::{CredentialCache, CredentialSource};
use agent_core::text::Secret;
use serde_json::Value;

use super::catalog::{Additions, Catalog};
use super::http::{Clients, Endpoint, HttpSettings};
use super::options::Options;
use super::{BuildError, Effort, Feature, Model, ModelLimits, OutputCap, Preset, Price, wire};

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
    ///
    /// A cloud's [location](ModelBuilder::location_from_env) comes from the environment too.
    pub fn from_env(preset: Preset, model: impl Into<String>) -> Result<Self, BuildError> {
        Self::builder(preset)
            .model(model)
            .key_from_env()
            .location_from_env()
            .build()
    }

    /// Starts from a [`Preset`], or from a bare [`Protocol`](super::Protocol) for any other server.
    pub fn builder(preset: impl Into<Preset>) -> ModelBuilder {
        ModelBuilder::new(preset.into())
    }
}

/// Builds a [`Model`]. [`Model::builder`] makes one.
#[derive(Clone)]
#[must_use]
pub struct ModelBuilder {
    preset: Preset,
    http: HttpSettings,
    options: Options,
    additions: Additions,
}

impl ModelBuilder {
    fn new(preset: Preset) -> Self {
        Self {
            preset,
            http: HttpSettings::default(),
            options: Options::default(),
            additions: Additions::default(),
        }
    }

    /// The model to ask when a run names none.
    pub fn model(mut self, name: impl Into<String>) -> Self {
        self.options.settings.model = Some(name.into());
        self
    }

    /// The server's address, written as in the vendor's SDK. A query is kept.
    pub fn base_url(mut self, url: impl Into<String>) -> Self {
        self.http.base_url = Some(url.into());
        self
    }

    /// The key. A server on loopback needs none.
    pub fn key(mut self, key: impl Into<Secret>) -> Self {
        self.http.key = Some(key.into());
        self
    }

    /// Takes the key from the [preset's variable](Preset::key_variable), if that is set.
    pub fn key_from_env(self) -> Self {
        match std::env::var(self.preset.key_variable()) {
            Ok(key) => self.key(key),
            Err(_) => self,
        }
    }

    /// Takes credentials that expire from `source`, in place of a key. A request that is refused with 401 is sent once
    /// more, with a fresh one.
    ///
    /// A bearer token goes to any server. An access key signs requests to Bedrock, with the cargo feature `sigv4`.
    pub fn credentials(mut self, source: impl CredentialSource + 'static) -> Self {
        self.http.credentials = Some(Arc::new(CredentialCache::new(source)));
        self
    }

    /// Takes credentials from the usual chain of the preset's cloud.
    pub(crate) fn cloud_credentials(self) -> Result<Self, BuildError> {
        match self.preset.dialect.cloud {
            #[cfg(feature = "google-credentials")]
            Some(super::cloud::Cloud::Vertex) => {
                Ok(self.credentials(super::GoogleCredentials::from_env()))
            }
            #[cfg(feature = "aws-credentials")]
            Some(super::cloud::Cloud::Bedrock) => {
                let chain = super::AwsCredentials::from_env(self.http.location.region());
                Ok(self.credentials(chain))
            }
            _ => Err(BuildError::invalid(
                "`cloud_credentials`",
                "it is for the preset `vertex` with the cargo feature `google-credentials`, and for `bedrock` with \
                 `aws-credentials`",
            )),
        }
    }

    /// The region of Bedrock, or the location of Vertex AI, where it is `global` by default.
    pub fn region(mut self, region: impl Into<String>) -> Self {
        self.http.location.region = Some(region.into());
        self
    }

    /// The Google Cloud project, for Vertex AI.
    pub fn project(mut self, project: impl Into<String>) -> Self {
        self.http.location.project = Some(project.into());
        self
    }

    /// Takes the region and project that are not yet set from `AWS_REGION` or `AWS_DEFAULT_REGION` for Bedrock, and
    /// from `GOOGLE_CLOUD_LOCATION` and `GOOGLE_CLOUD_PROJECT` for Vertex AI.
    pub fn location_from_env(self) -> Self {
        self.location_from(|name| std::env::var(name).ok())
    }

    pub(crate) fn location_from(mut self, variable: impl Fn(&str) -> Option<String>) -> Self {
        if let Some(cloud) = self.preset.dialect.cloud {
            cloud.fill_location(&mut self.http.location, variable);
        }
        self
    }

    /// Accepts having no key, for a server that is not on loopback and needs none.
    pub fn keyless(mut self) -> Self {
        self.http.keyless = true;
        self
    }

    /// Sends no key, and gives this advice if the server then asks for one.
    pub(crate) fn withholding_key(mut self, advice: String) -> Self {
        self.http.key_advice = Some(advice);
        self.keyless()
    }

    /// Sends this header, in place of a built-in one such as `anthropic-version`.
    ///
    /// If its name speaks of a key, token, secret, cookie or authorization, the value is guarded as a key is.
    /// An `authorization` header does instead of a key.
    pub fn header(mut self, name: impl Into<String>, value: impl Into<Secret>) -> Self {
        self.http.headers.push((name.into(), value.into()));
        self
    }

    /// Sends a header whose value is guarded as a key is, whatever its name.
    pub(crate) fn secret_header(mut self, name: &str, value: Secret) -> Self {
        self.http.secrets.push(value.clone());
        self.header(name, value)
    }

    /// Adds a field to every request body. Objects merge with what is there, and `null` removes it.
    pub fn body_field(mut self, name: impl Into<String>, value: impl Into<Value>) -> Self {
        self.options.body.insert(name.into(), value.into());
        self
    }

    /// Whether replies arrive piece by piece. On by default.
    pub fn stream(mut self, stream: bool) -> Self {
        self.options.stream = stream;
        self
    }

    /// The sampling temperature when a run sets none.
    pub fn temperature(mut self, temperature: f64) -> Self {
        self.options.settings.temperature = Some(temperature);
        self
    }

    /// The most tokens of one reply when a run sets no cap. Anthropic needs one, and by default gets the model's own
    /// limit, or 16,384 if that is unknown.
    pub fn max_output_tokens(mut self, tokens: u32) -> Self {
        self.options.settings.max_output_tokens = Some(tokens);
        self
    }

    /// How hard the model reasons. By default the server decides.
    pub fn reasoning_effort(mut self, effort: Effort) -> Self {
        self.options.effort = Some(effort);
        self
    }

    /// The model's window in tokens, which lets a run shrink its history in time. By default it is the table's.
    ///
    /// For Ollama this also sets the window, as `num_ctx`, and is 32,768 by default.
    pub fn context_window(mut self, tokens: u64) -> Self {
        self.options.context_window = Some(tokens);
        self
    }

    /// Whether to ask for prompt caching, where the server needs to be asked. On by default.
    pub fn prompt_cache(mut self, cache: bool) -> Self {
        self.options.prompt_cache = cache;
        self
    }

    /// Whether text before `</think>` counts as reasoning. Off by default, as an answer may quote that tag.
    pub fn split_think_tags(mut self, split: bool) -> Self {
        self.options.split_think_tags = split;
        self
    }

    /// Whether a Chat Completions server gets its reasoning text back, in place of the preset's rule.
    pub fn echo_reasoning(mut self, echo: bool) -> Self {
        self.options.echo_reasoning = Some(echo);
        self
    }

    /// The Chat Completions field that caps a reply, in place of the preset's.
    pub fn output_cap(mut self, field: OutputCap) -> Self {
        self.options.output_cap = Some(field);
        self
    }

    /// Declares something that the model cannot do, so that the server is never asked for it.
    pub fn lacks(mut self, feature: Feature) -> Self {
        self.options.lacks.push(feature);
        self
    }

    /// Prices `model` and its dated snapshots, in place of the built-in table.
    pub fn price(mut self, model: impl Into<String>, price: Price) -> Self {
        self.additions.prices.insert(model.into(), price);
        self
    }

    /// Gives the limits of `model` and its dated snapshots, in place of the built-in table.
    pub fn model_limits(mut self, model: impl Into<String>, limits: ModelLimits) -> Self {
        self.additions.limits.insert(model.into(), limits);
        self
    }

    /// How long connecting may take. 10 seconds by default.
    pub fn connect_timeout(mut self, timeout: Duration) -> Self {
        self.http.connect_timeout = timeout;
        self
    }

    /// How long the server may stay silent. 10 minutes by default, as an unstreamed reply is silent until whole.
    pub fn idle_timeout(mut self, timeout: Duration) -> Self {
        self.http.idle_timeout = timeout;
        self
    }

    /// The most bytes of one response, framing included. 64 MiB by default.
    pub fn max_response_bytes(mut self, bytes: usize) -> Self {
        self.http.max_response_bytes = bytes;
        self
    }

    /// Checks the settings and makes the provider, without contacting the server.
    ///
    /// This loads the system's certificates for an `https` server. The usual proxy variables apply, except to a
    /// server on loopback.
    pub fn build(self) -> Result<Model, BuildError> {
        self.build_with(&mut Clients::default())
    }

    pub(crate) fn build_with(mut self, clients: &mut Clients) -> Result<Model, BuildError> {
        if self.options.context_window == Some(0) {
            return Err(BuildError::invalid(
                "context_window",
                "it must be more than 0",
            ));
        }
        wire::complete_options(self.preset.protocol(), &mut self.options)?;
        let endpoint = Endpoint::new(&self.preset, self.http, clients)?;
        let reseller = endpoint
            .dialect
            .cloud
            .map(|cloud| (cloud, endpoint.location.region().into()));
        let catalog = Catalog::new(self.additions, endpoint.dialect.billing, reseller)?;
        Ok(Model::assemble(endpoint, self.options, catalog))
    }
}

/// Hosts may rely on these auto traits, so a field that loses one must not compile.
const _: fn() = || {
    fn is_plain_data<T: Send + Sync + std::panic::UnwindSafe + std::panic::RefUnwindSafe>() {}
    is_plain_data::<ModelBuilder>();
};

impl fmt::Debug for ModelBuilder {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("ModelBuilder")
            .field("preset", &self.preset.name())
            .field("model", &self.options.settings.model)
            .finish_non_exhaustive()
    }
}
