//! All that knows a vendor: model protocols, other agents' transcripts, and the providers that perform missions.
//!
//! | module | feature | gives |
//! |---|---|---|
//! | `model` | `models`, the default | OpenAI Chat and Responses, Anthropic and Ollama, with presets and prices. |
//! | `config` | `models` | Named engines from a configuration file. |
//! | `transcript` | `transcripts` | Claude Code, Codex and Gemini CLI sessions as events. |
//! | `mission` | `missions` | Manifests, the registry, the runner and its receipts. |
//!
//! The features `gemini`, `vertex` and `bedrock` add those servers to `model`. `sigv4` signs requests to Bedrock, and
//! `google-credentials` and `aws-credentials` find credentials as each cloud's SDKs do.
//! The `conformance` feature adds the suite that checks a model adapter.
//!
//! ```no_run
//! # #[cfg(feature = "models")]
//! # async fn demo() -> Result<(), Box<dyn std::error::Error>> {
//! use agent_core::Agent;
//! use agent_core::provider::{Fallback, Retry};
//! use agent_providers::model::{Model, Preset};
//!
//! // The key comes from ANTHROPIC_API_KEY.
//! let hosted = Retry::new(Model::from_env(Preset::ANTHROPIC, "claude-sonnet-5")?);
//! let local = Model::from_env(Preset::OLLAMA, "qwen3")?;
//!
//! let outcome = Agent::new(Fallback::new(hosted, local)).run("Name three Unix shells.").await;
//! println!("{}: {} (dollars: {:?})", outcome.status, outcome.text, outcome.cost_usd);
//! # Ok(()) }
//! ```
//!
//! # What this crate does not guarantee
//!
//! - A cost is an estimate from a price table, which ages and which a host can override. It is not the bill.
//! - A model's base URL is the host's own choice, and no network policy is applied to it.
//! - Vendors change their transcripts without notice. A record that is not understood is counted or passed over.
//! - A CLI agent can read the credentials that its manifest declares, and send them to the hosts that it lists.
#![forbid(unsafe_code)]

#[cfg(feature = "models")]
pub mod config;
#[cfg(feature = "missions")]
pub mod mission;
#[cfg(feature = "models")]
pub mod model;
#[cfg(feature = "transcripts")]
pub mod transcript;
