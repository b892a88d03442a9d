//! Language models over HTTP: OpenAI Chat Completions and Responses, Anthropic Messages and Ollama, and with
//! their cargo features Gemini, Vertex AI and Bedrock.
//!
//! A [`Model`] is the [`Provider`](agent_core::provider::Provider) for every [`Protocol`], and a
//! [`Preset`] holds the address and the quirks of one server.
//!
//! ```no_run
//! use agent_providers::model::{Model, Preset, Protocol};
//!
//! // The key comes from ANTHROPIC_API_KEY.
//! let hosted = Model::from_env(Preset::ANTHROPIC, "claude-sonnet-5")?;
//! let local = Model::builder(Protocol::Chat).base_url("http://127.0.0.1:8080/v1").model("qwen3").build()?;
//! # Ok::<(), agent_providers::model::BuildError>(())
//! ```

mod builder;
mod catalog;
mod cloud;
#[cfg(feature = "conformance")]
pub mod conformance;
mod dialect;
mod error;
mod http;
mod name;
mod options;
mod preset;
mod protocol;
mod provider;
mod wire;

pub use builder::ModelBuilder;
pub use catalog::{ModelLimits, Price};
#[cfg(feature = "aws-credentials")]
pub use cloud::AwsCredentials;
#[cfg(feature = "google-credentials")]
pub use cloud::GoogleCredentials;
pub use error::BuildError;
pub(crate) use http::Clients;
pub use options::{Effort, Feature, OutputCap};
pub use preset::Preset;
pub use protocol::Protocol;
pub use provider::Model;
