//! Named engines, read from a host's own TOML, YAML or JSON.
//!
//! A [`Config`] is what the file says. [`Engines`] is what was built from it: every declared engine, or an error
//! that names the one at fault and the fix. An [`Engine`] makes an [`Agent`](agent_core::Agent).
//!
//! ```
//! use agent_core::Toolbox;
//! use agent_providers::config::{Config, Engines};
//!
//! let config: Config = toml::from_str(
//!     r#"
//!     [engines.local]
//!     preset = "ollama"
//!     model = "qwen3"
//!     limits.max_turns = 20
//!     "#,
//! )?;
//! let engines = Engines::from_env(config)?;
//! let agent = engines.default_engine()?.agent(Toolbox::new());
//! assert_eq!(agent.new_run("Say hello.").limits().max_turns, 20);
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

mod builder;
mod defaults;
mod engine;
mod engines;
mod error;
mod file;
mod server;

pub use builder::EnginesBuilder;
pub use engine::{Engine, EngineStatus};
pub use engines::Engines;
pub use error::ConfigError;
pub use file::{Config, EngineConfig, NoTools};
