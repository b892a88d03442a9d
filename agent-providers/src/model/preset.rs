//! Known servers, as data.

use std::str::FromStr;

use serde::{Deserialize, Deserializer, Serialize, Serializer};
use url::Url;

#[cfg(any(feature = "bedrock", feature = "vertex"))]
use super::cloud::Cloud;
use super::dialect::{Billing, CallIds, Dialect, Echo, GPT, PLAIN, Schemas};
use super::{BuildError, Protocol};

/// A server's protocol, address, key variable and quirks. It is stored and parsed by its name.
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Preset {
    name: &'static str,
    protocol: Protocol,
    base_url: Option<&'static str>,
    key_variable: &'static str,
    pub(super) needs_key: bool,
    pub(super) dialect: Dialect,
}

/// Vendors' addresses that no preset has, each with the variable whose key may be sent there.
const OTHER_ADDRESSES: &[(&str, &str)] = &[
    ("OPENAI_API_KEY", "https://eu.api.openai.com"),
    ("OPENAI_API_KEY", "https://us.api.openai.com"),
    ("OLLAMA_TOKEN", "https://ollama.com"),
];

impl Preset {
    /// OpenAI over Chat Completions.
    pub const OPENAI: Self =
        Self::hosted("openai", "https://api.openai.com/v1", "OPENAI_API_KEY", GPT);
    /// OpenAI over Responses, which its recent models need in order to reason and use tools.
    pub const OPENAI_RESPONSES: Self = Self {
        name: "openai-responses",
        protocol: Protocol::Responses,
        ..Self::OPENAI
    };
    /// Anthropic.
    pub const ANTHROPIC: Self = Self {
        protocol: Protocol::Anthropic,
        ..Self::hosted(
            "anthropic",
            "https://api.anthropic.com",
            "ANTHROPIC_API_KEY",
            Dialect {
                vendor: "anthropic",
                key_header: Some("x-api-key"),
                call_ids: CallIds::Plain(64),
                ..PLAIN
            },
        )
    };
    /// Ollama over its own protocol, the only one that can set its context window.
    pub const OLLAMA: Self = Self {
        name: "ollama",
        protocol: Protocol::Ollama,
        base_url: Some("http://localhost:11434"),
        ..Self::OLLAMA_CHAT
    };
    /// Ollama over Chat Completions, where it drops old history unannounced. Prefer [`OLLAMA`](Self::OLLAMA).
    pub const OLLAMA_CHAT: Self = Self {
        dialect: Dialect {
            vendor: "ollama",
            billing: Billing::Free,
            echo: Echo::AsReceived,
            ..PLAIN
        },
        ..Self::local("ollama-chat", "http://localhost:11434/v1", "OLLAMA_TOKEN")
    };
    /// Azure OpenAI over Chat Completions. The model is the name of a deployment, and the base URL is
    /// `https://RESOURCE.openai.azure.com/openai/v1` or `…/openai/deployments/NAME?api-version=V`.
    pub const AZURE: Self = Self {
        name: "azure",
        base_url: None,
        key_variable: "AZURE_OPENAI_API_KEY",
        dialect: Dialect {
            vendor: "azure.ai.openai",
            key_header: Some("api-key"),
            billing: Billing::ByReply,
            refuses_item_ids: true,
            ..GPT
        },
        ..Self::OPENAI
    };
    /// Azure OpenAI over Responses, at `https://RESOURCE.openai.azure.com/openai/v1`.
    pub const AZURE_RESPONSES: Self = Self {
        name: "azure-responses",
        protocol: Protocol::Responses,
        ..Self::AZURE
    };
    /// OpenRouter, which states the cost of each reply.
    pub const OPENROUTER: Self = Self::hosted(
        "openrouter",
        "https://openrouter.ai/api/v1",
        "OPENROUTER_API_KEY",
        Dialect {
            vendor: "openrouter",
            billing: Billing::ByReply,
            ..PLAIN
        },
    );
    /// Groq.
    pub const GROQ: Self = Self::hosted(
        "groq",
        "https://api.groq.com/openai/v1",
        "GROQ_API_KEY",
        Dialect {
            vendor: "groq",
            echo: Echo::Never,
            limits_tools: true,
            ..PLAIN
        },
    );
    /// DeepSeek.
    pub const DEEPSEEK: Self = Self::hosted(
        "deepseek",
        "https://api.deepseek.com",
        "DEEPSEEK_API_KEY",
        Dialect {
            vendor: "deepseek",
            echo: Echo::Always,
            limits_tools: true,
            schemas: Schemas::Never,
            ..PLAIN
        },
    );
    /// Mistral.
    pub const MISTRAL: Self = Self::hosted(
        "mistral",
        "https://api.mistral.ai/v1",
        "MISTRAL_API_KEY",
        Dialect {
            vendor: "mistral_ai",
            call_ids: CallIds::NineAlphanumerics,
            ..PLAIN
        },
    );
    /// Google Gemini over Chat Completions.
    pub const GEMINI: Self = Self::hosted(
        "gemini",
        "https://generativelanguage.googleapis.com/v1beta/openai",
        "GEMINI_API_KEY",
        Dialect {
            vendor: "gcp.gemini",
            signs_calls: true,
            ..PLAIN
        },
    );
    /// Google Gemini over its own protocol.
    #[cfg(feature = "gemini")]
    pub const GOOGLE: Self = Self {
        name: "google",
        protocol: Protocol::Gemini,
        base_url: Some("https://generativelanguage.googleapis.com"),
        dialect: Dialect {
            key_header: Some("x-goog-api-key"),
            ..Self::GEMINI.dialect
        },
        ..Self::GEMINI
    };
    /// Vertex AI, which serves Claude over Anthropic's protocol and other models over Gemini's. It needs a
    /// [project](super::ModelBuilder::project), and its key is an OAuth token.
    #[cfg(feature = "vertex")]
    pub const VERTEX: Self = Self {
        name: "vertex",
        base_url: None,
        key_variable: "GOOGLE_OAUTH_ACCESS_TOKEN",
        dialect: Dialect {
            vendor: "gcp.vertex_ai",
            cloud: Some(Cloud::Vertex),
            call_ids: CallIds::Plain(64),
            ..PLAIN
        },
        ..Self::GOOGLE
    };
    /// Amazon Bedrock. It needs a [region](super::ModelBuilder::region).
    #[cfg(feature = "bedrock")]
    pub const BEDROCK: Self = Self {
        name: "bedrock",
        protocol: Protocol::Bedrock,
        base_url: None,
        key_variable: "AWS_BEARER_TOKEN_BEDROCK",
        needs_key: true,
        dialect: Dialect {
            vendor: "aws.bedrock",
            cloud: Some(Cloud::Bedrock),
            call_ids: CallIds::Plain(64),
            ..PLAIN
        },
    };
    /// The server of llama.cpp.
    pub const LLAMA_CPP: Self =
        Self::local("llama-cpp", "http://localhost:8080/v1", "LLAMA_API_KEY");
    /// vLLM.
    pub const VLLM: Self = Self::local("vllm", "http://localhost:8000/v1", "VLLM_API_KEY");
    /// LM Studio.
    pub const LM_STUDIO: Self =
        Self::local("lm-studio", "http://localhost:1234/v1", "LM_API_TOKEN");

    /// Every preset.
    pub const ALL: &[Self] = &[
        Self::OPENAI,
        Self::OPENAI_RESPONSES,
        Self::ANTHROPIC,
        Self::OLLAMA,
        Self::OLLAMA_CHAT,
        Self::AZURE,
        Self::AZURE_RESPONSES,
        Self::OPENROUTER,
        Self::GROQ,
        Self::DEEPSEEK,
        Self::MISTRAL,
        Self::GEMINI,
        Self::LLAMA_CPP,
        Self::VLLM,
        Self::LM_STUDIO,
        #[cfg(feature = "gemini")]
        Self::GOOGLE,
        #[cfg(feature = "vertex")]
        Self::VERTEX,
        #[cfg(feature = "bedrock")]
        Self::BEDROCK,
    ];

    const fn hosted(
        name: &'static str,
        url: &'static str,
        key_variable: &'static str,
        dialect: Dialect,
    ) -> Self {
        Self {
            name,
            protocol: Protocol::Chat,
            base_url: Some(url),
            key_variable,
            needs_key: true,
            dialect,
        }
    }

    const fn local(name: &'static str, url: &'static str, key_variable: &'static str) -> Self {
        let dialect = Dialect {
            vendor: name,
            echo: Echo::AsReceived,
            ..PLAIN
        };
        Self {
            needs_key: false,
            ..Self::hosted(name, url, key_variable, dialect)
        }
    }

    /// The name that [`str::parse`] and configuration files know it by.
    pub fn name(&self) -> &'static str {
        self.name
    }

    /// The protocol that it speaks.
    pub fn protocol(&self) -> Protocol {
        self.protocol
    }

    /// Its usual address, if it has one.
    pub fn base_url(&self) -> Option<&'static str> {
        self.base_url
    }

    /// The environment variable that usually holds its key.
    pub fn key_variable(&self) -> &'static str {
        self.key_variable
    }

    /// Whether `url` is an address of the vendor that this preset's key variable belongs to.
    pub(crate) fn is_key_for(&self, url: &str) -> bool {
        let origin = |url: &str| Url::parse(url).ok().map(|url| url.origin());
        let presets = Self::ALL
            .iter()
            .filter(|preset| preset.key_variable == self.key_variable);
        let others = OTHER_ADDRESSES
            .iter()
            .filter(|(variable, _)| *variable == self.key_variable);
        let mut addresses = presets
            .filter_map(|preset| preset.base_url)
            .chain(others.map(|(_, address)| *address));
        addresses.any(|address| origin(address) == origin(url))
            || self.dialect.cloud.is_some_and(|cloud| cloud.is_at(url))
    }

    /// The dialect to use at `url`. A known vendor's address gets that vendor's dialect, whichever preset was chosen.
    pub(super) fn dialect_at(&self, url: &Url) -> Dialect {
        let is_there = |preset: &&Self| match preset.base_url {
            Some(base) => {
                preset.needs_key && Url::parse(base).is_ok_and(|base| base.origin() == url.origin())
            }
            None => url
                .domain()
                .is_some_and(|domain| domain.ends_with(".openai.azure.com")),
        };
        Self::ALL
            .iter()
            .filter(|preset| preset.protocol == self.protocol)
            .find(is_there)
            .unwrap_or(self)
            .dialect
    }
}

impl From<Protocol> for Preset {
    fn from(protocol: Protocol) -> Self {
        let like = match protocol {
            Protocol::Chat => Self {
                name: "chat",
                dialect: PLAIN,
                ..Self::OPENAI
            },
            Protocol::Responses => Self {
                name: "responses",
                dialect: PLAIN,
                ..Self::OPENAI_RESPONSES
            },
            Protocol::Anthropic => Self::ANTHROPIC,
            Protocol::Ollama => Self::OLLAMA,
            #[cfg(feature = "gemini")]
            Protocol::Gemini => Self::GOOGLE,
            #[cfg(feature = "bedrock")]
            Protocol::Bedrock => Self::BEDROCK,
        };
        Self {
            base_url: None,
            ..like
        }
    }
}

impl FromStr for Preset {
    type Err = BuildError;

    fn from_str(name: &str) -> Result<Self, BuildError> {
        let generic = [Protocol::Chat.into(), Protocol::Responses.into()];
        let found = Self::ALL
            .iter()
            .chain(&generic)
            .find(|preset| preset.name == name);
        found.copied().ok_or_else(|| BuildError::UnknownPreset {
            name: name.into(),
            known: Self::ALL.iter().map(|preset| preset.name.into()).collect(),
        })
    }
}

impl Serialize for Preset {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_str(self.name)
    }
}

impl<'de> Deserialize<'de> for Preset {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        String::deserialize(deserializer)?
            .parse()
            .map_err(serde::de::Error::custom)
    }
}
