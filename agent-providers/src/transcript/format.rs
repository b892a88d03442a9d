//! The harnesses that can be read.

use std::str::FromStr;

use super::dialect::Dialect;
use super::{claude, codex, gemini};

/// What wrote the records. It parses from `claude`, `hook`, `codex` and `gemini`.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Format {
    /// A Claude Code transcript.
    Claude,
    /// The payloads that Claude Code gives to hooks.
    ClaudeHook,
    /// A Codex rollout, in the flat, legacy or paginated layout.
    Codex,
    /// A Gemini CLI session, as JSON lines or as one JSON object.
    Gemini,
}

impl Format {
    /// The harness's name in envelopes.
    pub fn provider(self) -> &'static str {
        match self {
            Self::Claude | Self::ClaudeHook => "claude",
            Self::Codex => "codex",
            Self::Gemini => "gemini",
        }
    }

    /// This match has no catch-all, so a format without a mapper does not compile.
    pub(super) fn dialect(self) -> Box<dyn Dialect> {
        match self {
            Self::Claude => Box::<claude::Transcript>::default(),
            Self::ClaudeHook => Box::new(claude::Hooks),
            Self::Codex => Box::<codex::Rollout>::default(),
            Self::Gemini => Box::<gemini::Chat>::default(),
        }
    }

    /// Whether a record may be indented over several lines.
    pub(super) fn has_documents(self) -> bool {
        matches!(self, Self::ClaudeHook | Self::Gemini)
    }
}

/// A name that is no [`Format`].
#[derive(Debug, thiserror::Error)]
#[error("unknown transcript format {0:?}: use claude, codex, gemini or hook")]
pub struct UnknownFormat(String);

impl FromStr for Format {
    type Err = UnknownFormat;

    fn from_str(name: &str) -> Result<Self, UnknownFormat> {
        match name {
            "claude" => Ok(Self::Claude),
            "hook" => Ok(Self::ClaudeHook),
            "codex" => Ok(Self::Codex),
            "gemini" => Ok(Self::Gemini),
            _ => Err(UnknownFormat(name.into())),
        }
    }
}
