//! What a configuration file says.

use std::collections::BTreeMap;
use std::fmt;

use agent_core::Limits;
use agent_core::message::JsonObject;
use agent_core::text::without_values;
use serde::de::{Error, IgnoredAny};
use serde::{Deserialize, Deserializer, Serialize};

use crate::model::{Effort, Feature, ModelLimits, OutputCap, Preset, Price, Protocol};

/// Named engines. `T` is the type of each one's `tools` table, such as `agent_tools::config::ToolsConfig`.
///
/// A key that is not known here is an error that names it. An error in reading one quotes neither the file's line nor
/// a value that could be a credential.
#[derive(Debug, Clone, Default, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Config<T: Default = NoTools> {
    /// The engine to use when none is named. A lone engine is the default without this.
    pub default: Option<String>,
    /// The engines, by name.
    pub engines: BTreeMap<String, EngineConfig<T>>,
}

impl<'de, T: Default + Deserialize<'de>> Deserialize<'de> for Config<T> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        #[derive(Default, Deserialize)]
        #[serde(
            rename = "Config",
            expecting = "struct Config",
            default,
            deny_unknown_fields
        )]
        struct Fields<T: Default> {
            default: Option<String>,
            engines: BTreeMap<String, EngineConfig<T>>,
        }

        match Fields::deserialize(deserializer) {
            Ok(Fields { default, engines }) => Ok(Self { default, engines }),
            Err(error) => Err(D::Error::custom(without_values(&error.to_string()))),
        }
    }
}

/// The `tools` table of a host that chooses its tools in code. It takes no keys.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
#[non_exhaustive]
pub struct NoTools {}

/// One engine. It needs a `preset`, or a `protocol` and a `url`, unless the host supplies its provider.
///
/// Where a key has the name of a method of [`ModelBuilder`](crate::model::ModelBuilder), it does the same.
#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
#[non_exhaustive]
pub struct EngineConfig<T: Default = NoTools> {
    /// The model to ask when a run names none.
    pub model: Option<String>,
    /// The system prompt.
    pub system: Option<String>,
    /// The sampling temperature.
    pub temperature: Option<f64>,
    /// The most tokens of one reply.
    pub max_output_tokens: Option<u32>,
    /// When its runs must stop. A `context_window` here is also the one that Ollama is asked for.
    pub limits: Limits,
    /// Its tools, for the host to build a toolbox from.
    pub tools: T,
    /// How often to repeat a request that failed in a way that may pass. Never, by default.
    pub retries: u32,
    /// Other engines whose models are asked in turn when this one fails. Their own fallbacks are not.
    pub fallback: Vec<String>,

    /// A known server.
    pub preset: Option<Preset>,
    /// The protocol of any other server.
    pub protocol: Option<Protocol>,
    /// The base URL, written as in the vendor's SDK.
    #[serde(alias = "base_url")]
    pub url: Option<String>,
    /// The environment variable that holds the key, in place of the usual one. It must be set.
    ///
    /// Without it, a bare `protocol` gets no key, unless the `url` is that of the protocol's own vendor.
    #[serde(alias = "api_key_env")]
    pub key_env: Option<String>,
    /// The server needs no key, so none is sent.
    pub keyless: bool,
    /// Credentials come from the usual chain of Google Cloud or AWS, in place of a key.
    pub cloud_credentials: bool,
    /// The region of Bedrock, or the location of Vertex AI.
    #[serde(alias = "location")]
    pub region: Option<String>,
    /// The Google Cloud project.
    pub project: Option<String>,
    /// Extra headers.
    #[serde(deserialize_with = "headers")]
    pub headers: BTreeMap<String, String>,
    /// Extra headers, each with the environment variable that holds its value.
    #[serde(deserialize_with = "headers")]
    pub headers_env: BTreeMap<String, String>,
    /// Extra fields of every request body.
    pub body: JsonObject,
    /// Whether replies arrive piece by piece.
    pub stream: Option<bool>,
    /// How hard the model reasons.
    pub reasoning_effort: Option<Effort>,
    /// Whether to ask the server to cache the prompt.
    pub prompt_cache: Option<bool>,
    /// Whether text before `</think>` counts as reasoning.
    pub split_think_tags: Option<bool>,
    /// Whether a Chat Completions server gets its reasoning text back.
    pub echo_reasoning: Option<bool>,
    /// The Chat Completions field that caps a reply.
    pub output_cap: Option<OutputCap>,
    /// What the model cannot do.
    pub lacks: Vec<Feature>,
    /// Prices by model name, over the built-in ones.
    pub prices: BTreeMap<String, Price>,
    /// Limits by model name, over the built-in ones.
    pub model_limits: BTreeMap<String, ModelLimits>,
    /// How long connecting may take.
    pub connect_timeout_seconds: Option<f64>,
    /// How long the server may stay silent.
    pub idle_timeout_seconds: Option<f64>,
    /// The most bytes of one response.
    pub max_response_bytes: Option<usize>,

    /// A key written into the file is refused later, since a parser's error would quote its line.
    #[serde(rename = "key", alias = "api_key", alias = "token", skip_serializing)]
    pub(super) pasted_key: Option<IgnoredAny>,
}

/// serde would quote a string given in place of the table, and `"Authorization: Bearer KEY"` is a likely one.
fn headers<'de, D: Deserializer<'de>>(
    deserializer: D,
) -> Result<BTreeMap<String, String>, D::Error> {
    let fix = "`headers` and `headers_env` are tables from a header's name to a string";
    BTreeMap::deserialize(deserializer).map_err(|_| D::Error::custom(fix))
}

impl<T: Default> EngineConfig<T> {
    /// Whether it says anything that only a built-in provider could act on.
    pub(super) fn describes_a_server(&self) -> bool {
        self.preset.is_some()
            || self.protocol.is_some()
            || self.url.is_some()
            || self.key_env.is_some()
            || self.pasted_key.is_some()
            || self.keyless
            || self.cloud_credentials
            || self.region.is_some()
            || self.project.is_some()
            || !self.headers.is_empty()
            || !self.headers_env.is_empty()
            || !self.body.is_empty()
            || self.stream.is_some()
            || self.reasoning_effort.is_some()
            || self.prompt_cache.is_some()
            || self.split_think_tags.is_some()
            || self.echo_reasoning.is_some()
            || self.output_cap.is_some()
            || !self.lacks.is_empty()
            || !self.prices.is_empty()
            || !self.model_limits.is_empty()
            || self.connect_timeout_seconds.is_some()
            || self.idle_timeout_seconds.is_some()
            || self.max_response_bytes.is_some()
    }
}

/// Leaves out every field that a key could have been pasted into.
impl<T: Default + fmt::Debug> fmt::Debug for EngineConfig<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("EngineConfig")
            .field("preset", &self.preset.as_ref().map(Preset::name))
            .field("protocol", &self.protocol)
            .field("model", &self.model)
            .field("limits", &self.limits)
            .field("tools", &self.tools)
            .field("retries", &self.retries)
            .field("fallback", &self.fallback)
            .finish_non_exhaustive()
    }
}
