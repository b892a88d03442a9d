//! A request joined with the provider's own settings.

use std::borrow::Cow;
use std::sync::OnceLock;

use agent_core::message::{AssistantMessage, CallId, Message};
use agent_core::provider::{ProviderError, Request};
use serde_json::Value;
use sha2::{Digest, Sha256};

use super::body::{Fields, merge};
use super::error::unsupported;
use super::history::{self, Order};
use super::images::ImageRules;
use super::layout;
use super::tools::{ToolRules, is_plain};
use crate::model::catalog::Catalog;
use crate::model::cloud::Cloud;
use crate::model::dialect::CallIds;
use crate::model::http::Endpoint;
use crate::model::name::Name;
use crate::model::options::Options;
use crate::model::{Feature, Protocol};

const MOST_CHAT_TOOLS: usize = 128;

pub(in crate::model) struct Call<'a> {
    pub request: Request<'a>,
    pub endpoint: &'a Endpoint,
    pub options: &'a Options,
    pub protocol: Protocol,
    pub model: &'a str,
    pub name: Name,
    /// The most tokens that the model can write, if that is known.
    pub output_limit: Option<u32>,
    pub temperature: Option<f64>,
    pub max_output_tokens: Option<u32>,
    pub output_schema: Option<&'a Value>,
    /// Whose opaque data this request may carry.
    pub maker: String,
    /// Made when it is first needed.
    pub(super) prompt_digest: OnceLock<String>,
    call_ids: CallIds,
}

impl<'a> Call<'a> {
    /// Refuses what the model is known not to do.
    pub fn new(
        request: Request<'a>,
        endpoint: &'a Endpoint,
        options: &'a Options,
        catalog: &Catalog,
    ) -> Result<Self, ProviderError> {
        let model = options.model(request.settings).ok_or_else(|| {
            unsupported("no model is named: set `model` on the provider or engine, or in the run's settings")
        })?;
        let lacks = |feature| options.lacks.contains(&feature);
        if lacks(Feature::Tools) && !request.tools.is_empty() {
            return Err(unsupported(format!(
                "{model} cannot call tools: offer none, or use another model"
            )));
        }
        let temperature = request
            .settings
            .temperature
            .or(options.settings.temperature);
        if temperature.is_some_and(|temperature| !temperature.is_finite() || temperature < 0.0) {
            return Err(unsupported("the temperature must be a number of 0 or more"));
        }
        let name = Name::new(model);
        let protocol = match endpoint.dialect.cloud {
            Some(Cloud::Vertex) if name.is_claude() => Protocol::Anthropic,
            _ => endpoint.protocol,
        };
        let call = Self {
            protocol,
            output_limit: catalog
                .limits(model)
                .map(|limits| limits.max_output_tokens()),
            request,
            endpoint,
            options,
            model,
            temperature,
            max_output_tokens: request
                .settings
                .max_output_tokens
                .or(options.settings.max_output_tokens),
            output_schema: request
                .output_schema
                .filter(|_| !lacks(Feature::JsonSchema)),
            maker: format!("{} {} {model}", protocol.path(), endpoint.url.authority()),
            call_ids: if name.is_mistral() {
                CallIds::NineAlphanumerics
            } else {
                endpoint.dialect.call_ids
            },
            name,
            prompt_digest: OnceLock::new(),
        };
        call.image_rules().check(request, model)?;
        match call.tool_rules().objection(request.tools) {
            Some(objection) => Err(unsupported(objection)),
            None => Ok(call),
        }
    }

    pub(super) fn is_at_vertex(&self) -> bool {
        self.endpoint.dialect.cloud == Some(Cloud::Vertex)
    }

    fn tool_rules(&self) -> ToolRules {
        let is_gpt = self.name.version("gpt").is_some();
        let is_limited =
            self.protocol == Protocol::Chat && (is_gpt || self.endpoint.dialect.limits_tools);
        ToolRules {
            most: is_limited.then_some(MOST_CHAT_TOOLS),
            needs_plain_properties: self.protocol == Protocol::Anthropic || self.name.is_claude(),
            needs_letter_first: self.endpoint.dialect.signs_calls
                || (self.is_at_vertex() && !self.name.is_claude()),
        }
    }

    fn image_rules(&self) -> ImageRules {
        ImageRules {
            reads_any: !self.options.lacks.contains(&Feature::Images),
            reads_gif: !self.name.has("gemini"),
            results_hold_images: match self.protocol {
                Protocol::Responses | Protocol::Anthropic => true,
                // Ollama has the field, but what a result's images become is up to each model's template.
                Protocol::Chat | Protocol::Ollama => false,
                #[cfg(feature = "gemini")]
                Protocol::Gemini => self.name.version("gemini") >= Some((3, 0)),
                #[cfg(feature = "bedrock")]
                Protocol::Bedrock => self.name.is_claude() || self.name.has("nova"),
            },
        }
    }

    /// The history in an order that the server takes.
    pub(super) fn repaired_history(&self) -> Cow<'a, [Message]> {
        history::acceptable(self.image_rules().arrange(self.request), &self.order())
    }

    /// Whether the history would be changed from `start` on, where a turn begins.
    pub(super) fn needs_repair(&self, start: usize) -> bool {
        let (before, rest) = self.request.messages.split_at(start);
        let images = self.image_rules();
        let must_arrange = |(index, message)| {
            images.must_leave_out(self.request, index) || images.must_move(message)
        };
        (start..).zip(rest).any(must_arrange)
            || !history::is_acceptable(before.last(), rest, &self.order())
    }

    fn order(&self) -> Order<'_> {
        // Anthropic pauses a turn in which it runs tools of its own.
        let is_paused = move |turn: &AssistantMessage| {
            let blocks = self
                .own_data(turn)
                .filter(|_| self.protocol == Protocol::Anthropic);
            let parts = blocks.map(|own| layout::parts(turn, Some(&own["blocks"])));
            parts.into_iter().flatten().any(
                |part| matches!(part, layout::Part::Other(block) if !layout::is_thinking(block)),
            )
        };
        let user_may_follow_result = match self.protocol {
            #[cfg(feature = "gemini")]
            Protocol::Gemini => false,
            #[cfg(feature = "bedrock")]
            Protocol::Bedrock => self.name.is_claude() || self.name.has("nova"),
            _ => self.call_ids != CallIds::NineAlphanumerics,
        };
        Order {
            user_may_follow_result,
            is_paused: Box::new(is_paused),
        }
    }

    pub(super) fn system(&self) -> Option<&'a str> {
        self.request
            .system
            .filter(|system| !system.trim().is_empty())
    }

    /// The opaque data of a turn that this very server and model made.
    pub(super) fn own_data<'t>(&self, turn: &'t AssistantMessage) -> Option<&'t Value> {
        turn.opaque.as_ref()?.data_for(&self.maker)
    }

    /// `id`, or a stand-in that is the same each time if the server would refuse it.
    pub(super) fn id<'t>(&self, id: &'t CallId) -> Cow<'t, str> {
        const DIGITS: &[u8; 62] = b"0123456789ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz";
        let id = id.as_str();
        let fits = match self.call_ids {
            CallIds::Any => !id.is_empty(),
            CallIds::Plain(most) => is_plain(id, most),
            CallIds::NineAlphanumerics => {
                id.len() == 9 && id.bytes().all(|byte| byte.is_ascii_alphanumeric())
            }
        };
        if fits {
            return id.into();
        }
        Sha256::digest(id)[..9]
            .iter()
            .map(|&byte| char::from(DIGITS[usize::from(byte) % DIGITS.len()]))
            .collect()
    }

    /// The small fields of the body: the protocol's `defaults` under the host's extra fields.
    pub(super) fn fields(&self, defaults: Value) -> Fields {
        self.fields_over(
            serde_json::json!({"model": self.model, "stream": self.options.stream}),
            defaults,
        )
    }

    /// [`fields`](Self::fields), with others in place of the model and `stream`.
    pub(super) fn fields_over(&self, mut fields: Value, defaults: Value) -> Fields {
        if let Some(defaults) = defaults.as_object() {
            merge(&mut fields, defaults);
        }
        merge(&mut fields, &self.options.body);
        if self.request.tools.is_empty()
            && let Some(fields) = fields.as_object_mut()
        {
            fields.retain(|name, _| {
                !matches!(
                    name.as_str(),
                    "tool_choice" | "parallel_tool_calls" | "toolConfig"
                )
            });
        }
        Fields(fields)
    }
}
