//! What a host chooses about the requests of a model.

use agent_core::message::JsonObject;
use agent_core::provider::Settings;
use serde::{Deserialize, Serialize};

/// How hard a model reasons. Each model takes only some of these.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum Effort {
    /// No reasoning.
    None,
    /// As little as possible.
    Minimal,
    /// A little.
    Low,
    /// The usual amount.
    Medium,
    /// Much.
    High,
    /// More than [`High`](Self::High).
    XHigh,
    /// As much as possible.
    Max,
}

impl Effort {
    /// About the same effort, for a model that takes a number of tokens.
    pub(super) fn thinking_tokens(self) -> u32 {
        match self {
            Self::None => 0,
            Self::Minimal => 1024,
            Self::Low => 2048,
            Self::Medium => 8192,
            Self::High => 16_384,
            Self::XHigh | Self::Max => 24_576,
        }
    }
}

/// Something that not every model can do.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Feature {
    /// Calling tools. Without it, a request that offers tools is refused.
    Tools,
    /// Reading images. Without it, a task with a user's image is refused, and any other image becomes a note.
    Images,
    /// Holding a reply to a JSON Schema. Without it, typed output rests on the run's prompt and check.
    JsonSchema,
}

/// The field that caps a reply in Chat Completions, on which servers disagree.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum OutputCap {
    /// `max_tokens`, which most servers read.
    MaxTokens,
    /// `max_completion_tokens`, the only one that OpenAI's reasoning models accept.
    MaxCompletionTokens,
}

#[derive(Clone)]
pub(super) struct Options {
    /// Defaults, which a run's own settings override.
    pub settings: Settings,
    pub stream: bool,
    pub effort: Option<Effort>,
    pub context_window: Option<u64>,
    pub prompt_cache: bool,
    pub split_think_tags: bool,
    pub echo_reasoning: Option<bool>,
    pub output_cap: Option<OutputCap>,
    pub lacks: Vec<Feature>,
    pub body: JsonObject,
}

impl Default for Options {
    fn default() -> Self {
        Self {
            settings: Settings::default(),
            stream: true,
            effort: None,
            context_window: None,
            prompt_cache: true,
            split_think_tags: false,
            echo_reasoning: None,
            output_cap: None,
            lacks: Vec::new(),
            body: JsonObject::new(),
        }
    }
}

impl Options {
    /// The model that a run with these settings asks for.
    pub fn model<'a>(&'a self, run: &'a Settings) -> Option<&'a str> {
        [run, &self.settings]
            .into_iter()
            .filter_map(|s| s.model.as_deref())
            .find(|name| !name.trim().is_empty())
    }
}
