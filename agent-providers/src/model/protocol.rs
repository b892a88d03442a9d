use serde::{Deserialize, Serialize};

/// A wire format. As a [`Preset`](super::Preset) it stands for any server that speaks it, and has no address.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum Protocol {
    /// OpenAI Chat Completions. The base URL includes `/v1`.
    #[serde(alias = "openai")]
    Chat,
    /// OpenAI Responses. The base URL includes `/v1`.
    Responses,
    /// Anthropic Messages. The base URL has no `/v1`.
    Anthropic,
    /// Ollama's `/api/chat`. The base URL has no path.
    Ollama,
    /// Gemini's `generateContent`. The base URL has no version.
    #[cfg(feature = "gemini")]
    #[serde(alias = "google")]
    Gemini,
    /// Amazon Bedrock's Converse. The base URL has no path.
    #[cfg(feature = "bedrock")]
    Bedrock,
}

impl Protocol {
    /// What follows the base URL.
    pub(super) fn path(self) -> &'static str {
        match self {
            Self::Chat => "/chat/completions",
            Self::Responses => "/responses",
            Self::Anthropic => "/v1/messages",
            Self::Ollama => "/api/chat",
            #[cfg(feature = "gemini")]
            Self::Gemini => "/v1beta/models",
            #[cfg(feature = "bedrock")]
            Self::Bedrock => "/model",
        }
    }
}
