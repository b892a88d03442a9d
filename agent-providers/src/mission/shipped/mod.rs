//! The providers that come with this crate. Each is one manifest and one adapter, with no special standing.
//!
//! ```
//! use agent_providers::mission::ProviderRegistry;
//! use agent_providers::mission::shipped::{ClaudeCode, Codex, OfflineMedia};
//!
//! let registry = ProviderRegistry::new()
//!     .with_provider(Codex::manifest(), Codex::new())?
//!     .with_provider(ClaudeCode::manifest(), ClaudeCode::new())?
//!     .with_provider(OfflineMedia::manifest(), OfflineMedia::new())?;
//! assert_eq!(registry.gaps(), []);
//! # Ok::<(), agent_providers::mission::ManifestError>(())
//! ```

mod built_in;
mod claude_code;
mod codex;
mod offline_media;

pub use built_in::BuiltIn;
pub use claude_code::ClaudeCode;
pub use codex::Codex;
pub use offline_media::OfflineMedia;

use super::Manifest;

fn embedded(json: &str) -> Manifest {
    Manifest::parse(json).expect("the shipped manifests are tested")
}
