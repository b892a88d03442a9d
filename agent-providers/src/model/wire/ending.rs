//! Judges how a reply ended, from the server's finish reason and from what the reply holds.

use agent_core::provider::{ErrorKind, Finish, ProviderError};

/// What a finish reason means. If a reply gives several, the one that is lowest in this list wins.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
enum Meaning {
    /// The stream ended in good order, and gave no reason.
    #[default]
    Unstated,
    Unknown,
    Complete,
    Paused,
    CutOff,
    Refused,
    Failed,
    Overflow,
    BadCall,
}

/// The finish reasons of all protocols, in lower case.
const REASONS: &[(Meaning, &[&str])] = &[
    (
        Meaning::Complete,
        &[
            "stop",
            "stop_sequence",
            "end_turn",
            "end",
            "eos",
            "eos_token",
            "complete",
            "completed",
            "finished",
            "tool_calls",
            "tool_call",
            "tool_use",
            "function_call",
        ],
    ),
    (Meaning::Paused, &["pause_turn"]),
    (
        Meaning::CutOff,
        &[
            "length",
            "model_length",
            "max_tokens",
            "max_output_tokens",
            "incomplete",
        ],
    ),
    (
        Meaning::Refused,
        &[
            "refusal",
            "safety",
            "image_safety",
            "recitation",
            "blocklist",
            "prohibited_content",
            "spii",
            "model_armor",
            "guardrail_intervened",
            "sensitive",
        ],
    ),
    (
        Meaning::Failed,
        &[
            "error",
            "network_error",
            "insufficient_system_resource",
            "failed",
            "cancelled",
            "queued",
            "in_progress",
        ],
    ),
    (
        Meaning::BadCall,
        &["schema_enforcement_failed", "too_many_tool_calls"],
    ),
];

/// Parts of words that servers build on, as in `function_call_filter: MALFORMED_FUNCTION_CALL`.
const STEMS: &[(Meaning, &str)] = &[
    (Meaning::BadCall, "malformed"),
    (Meaning::BadCall, "invalid_tool"),
    (Meaning::BadCall, UNEXPECTED_CALL),
    (Meaning::Refused, "content_filter"),
    (Meaning::Overflow, "context_window"),
    (Meaning::Overflow, "context_length"),
];
const UNEXPECTED_CALL: &str = "unexpected_tool_call";
const MAX_REASON_BYTES: usize = 200;

#[derive(Default)]
pub(super) struct Ending {
    meaning: Meaning,
    reason: String,
}

impl Ending {
    /// Adds a finish reason that the server gave. An empty one is ignored.
    pub fn add_reason(&mut self, reason: &str) {
        let word = reason.to_ascii_lowercase();
        let listed = REASONS
            .iter()
            .find(|(_, words)| words.contains(&word.as_str()))
            .map(|row| row.0);
        let stemmed = || {
            STEMS
                .iter()
                .find(|(_, stem)| word.contains(stem))
                .map(|row| row.0)
        };
        let meaning = listed.or_else(stemmed).unwrap_or(Meaning::Unknown);
        if !reason.is_empty() && meaning > self.meaning {
            self.meaning = meaning;
            self.reason = reason[..reason.floor_char_boundary(MAX_REASON_BYTES)].into();
        }
    }

    pub fn refuse(&mut self) {
        self.add_reason("refusal");
    }

    pub fn cut_off(&mut self) {
        self.add_reason("length");
    }

    pub fn is_stated(&self) -> bool {
        self.meaning != Meaning::Unstated
    }

    /// Whether the reply may stop short of what the model meant to write.
    pub fn may_be_cut(&self) -> bool {
        matches!(self.meaning, Meaning::CutOff | Meaning::Unknown)
    }

    /// A run takes [`Finish::Complete`] or [`Finish::Other`] without calls as an answer, so those need a known reason
    /// and some text. A call shows by its own JSON whether it is whole.
    pub fn judge(&self, has_text: bool, has_calls: bool) -> Result<Finish, ProviderError> {
        let reason = self.reason.clone();
        let error = |kind, what: &str| {
            Err(ProviderError::new(
                kind,
                format!("{what}, with the reason `{reason}`"),
            ))
        };
        Ok(match self.meaning {
            Meaning::Unstated | Meaning::Complete if has_text || has_calls => Finish::Complete,
            Meaning::Unstated | Meaning::Complete => Finish::Empty,
            Meaning::Unknown if has_calls => Finish::Other(reason),
            Meaning::Unknown => Finish::Unfinished(reason),
            Meaning::Paused => Finish::Paused,
            Meaning::CutOff => Finish::CutOff,
            Meaning::Refused => Finish::Refused,
            // The call is passed on, so that its result can tell the model what was wrong with it.
            Meaning::BadCall if has_calls && reason.eq_ignore_ascii_case(UNEXPECTED_CALL) => {
                Finish::Other(reason)
            }
            Meaning::BadCall => {
                return error(
                    ErrorKind::InvalidToolCall,
                    "the server rejected what the model wrote",
                );
            }
            Meaning::Overflow => {
                return error(ErrorKind::ContextOverflow, "the reply ran out of room");
            }
            Meaning::Failed => {
                return error(ErrorKind::Retryable, "the server gave up on the reply");
            }
        })
    }
}
