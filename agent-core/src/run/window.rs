//! What a run learns of how much its model can take.
//!
//! No tokenizer is shipped: sizes are bytes, converted at the rate that the server's last count implies.

use serde::{Deserialize, Serialize};

use crate::provider::{ErrorKind, ProviderError, Usage};

const USUAL_BYTES_PER_TOKEN: f64 = 3.0;
const MAX_REFUSALS_IN_A_ROW: u32 = 8;
/// A request below this is not taken to be too large unless the server says so.
const LARGE_REQUEST_BYTES: usize = 16_000;
/// Any model that can use tools takes this many bytes of messages.
const SMALL_HISTORY_BYTES: usize = 12_000;
/// A smaller number in an error is a status or a version, and no count of tokens.
const SMALLEST_WINDOW: u64 = 1000;
const WORDS_BEFORE_A_LIMIT: [&str; 7] = [
    "maximum", "max", "limit", "window", "context", "n_ctx", "allowed",
];

/// The size and purpose of a request, which the run keeps until the reply comes.
#[derive(Debug, Clone, Copy, Serialize, Deserialize)]
pub(super) struct RequestPlan {
    /// The end of the span being summarised, or `None` for an ordinary turn.
    pub summarises: Option<usize>,
    pub message_bytes: usize,
    pub other_bytes: usize,
}

impl RequestPlan {
    pub fn bytes(&self) -> usize {
        self.message_bytes.saturating_add(self.other_bytes)
    }
}

/// What the provider's figures, counts and refusals say about the size of the model's context window.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub(super) struct WindowEstimate {
    /// The model that these figures are for.
    #[serde(skip_serializing_if = "String::is_empty")]
    model: String,
    pub model_window: Option<u64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    stated_window: Option<u64>,
    bytes_per_token: Option<f64>,
    /// The most bytes of messages that the server has taken.
    accepted_bytes: usize,
    /// The fewest that it has refused.
    refused_bytes: Option<usize>,
    refusals_in_a_row: u32,
    last_refusal: Option<ProviderError>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub trial: Option<Trial>,
    /// The error of a request that is being tried again without images.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub image_trial: Option<ProviderError>,
}

/// One smaller request, to learn whether size was the cause of an error that does not say so.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub(super) struct Trial {
    pub error: ProviderError,
    pub refused_bytes: usize,
    pub room: usize,
}

impl WindowEstimate {
    /// The same estimate for a run that follows, without the refusals and trials in progress.
    pub fn for_next_run(&self) -> Self {
        Self {
            refusals_in_a_row: 0,
            last_refusal: None,
            trial: None,
            image_trial: None,
            ..self.clone()
        }
    }

    /// Forgets what was learnt of another model.
    pub fn switch_model(&mut self, model: String) {
        if !self.model.is_empty() && self.model != model {
            *self = Self::default();
        }
        self.model = model;
    }

    pub fn accepted(&mut self, plan: RequestPlan, usage: Option<Usage>) {
        self.refusals_in_a_row = 0;
        self.last_refusal = None;
        self.accepted_bytes = self.accepted_bytes.max(plan.message_bytes);
        if plan.summarises.is_none()
            && let Some(tokens @ 1..) = usage.map(|usage| usage.input_tokens)
        {
            self.measure(plan, tokens);
        }
    }

    pub fn refused(&mut self, plan: RequestPlan, error: ProviderError) {
        // A second refusal in a row shows that the limit is far off, so the next step is longer.
        self.limit_to(match self.refusals_in_a_row {
            0 => plan.message_bytes,
            _ => plan.message_bytes / 3 * 2,
        });
        if let Some((window, asked)) = stated_counts(&error.message) {
            self.stated_window = Some(window);
            match asked {
                Some(tokens) => self.measure(plan, tokens),
                None => {
                    self.bytes_per_token = self
                        .bytes_per_token
                        .map(|rate| rate.min(USUAL_BYTES_PER_TOKEN))
                }
            }
        }
        self.refusals_in_a_row += 1;
        self.last_refusal = Some(error);
    }

    pub fn limit_to(&mut self, refused_bytes: usize) {
        self.refused_bytes = Some(refused_bytes.min(self.refused_bytes.unwrap_or(usize::MAX)));
    }

    /// Plans a trial if the server refused a request that was large, and larger than any that it took.
    pub fn plan_smaller_retry(&mut self, plan: RequestPlan, error: &ProviderError) -> bool {
        let is_refusal =
            error.kind == ErrorKind::Permanent && matches!(error.status, Some(200 | 400 | 406..));
        let bytes = plan.message_bytes;
        let is_suspect = is_refusal
            && plan.summarises.is_none()
            && plan.bytes() >= LARGE_REQUEST_BYTES
            && bytes > self.accepted_bytes;
        // There is one try, so it goes back to a size that is known to pass.
        self.trial = is_suspect.then(|| Trial {
            error: error.clone(),
            refused_bytes: bytes,
            room: self
                .accepted_bytes
                .max(SMALL_HISTORY_BYTES)
                .min(bytes / 4 * 3),
        });
        is_suspect
    }

    /// The refusal to give up with, if `plan` is no smaller than a refused request or there have been too many.
    pub fn final_refusal(&self, plan: RequestPlan) -> Option<&ProviderError> {
        let is_no_smaller = self
            .refused_bytes
            .is_some_and(|refused| plan.message_bytes >= refused);
        self.last_refusal
            .as_ref()
            .filter(|_| is_no_smaller || self.refusals_in_a_row >= MAX_REFUSALS_IN_A_ROW)
    }

    /// How many bytes of messages a request may hold. `window` and `reply_tokens` are the host's, if it set them.
    pub fn room(
        &self,
        window: Option<u64>,
        reply_tokens: Option<u32>,
        other_bytes: usize,
    ) -> usize {
        let windows = window
            .or(self.model_window)
            .into_iter()
            .chain(self.stated_window);
        let by_window = windows.min().map(|window| {
            let for_reply = reply_tokens.map_or(window / 8, u64::from).min(window / 2);
            // A tenth is held back for the error in the estimate.
            let tokens = (window - for_reply) as f64 * 0.9;
            let bytes = tokens * self.bytes_per_token.unwrap_or(USUAL_BYTES_PER_TOKEN);
            (bytes as usize).saturating_sub(other_bytes)
        });
        let by_refusal = self.refused_bytes.map(|refused| refused / 4 * 3);
        by_window
            .into_iter()
            .chain(by_refusal)
            .min()
            .unwrap_or(usize::MAX)
    }

    fn measure(&mut self, plan: RequestPlan, tokens: u64) {
        self.bytes_per_token = Some((plan.bytes() as f64 / tokens as f64).clamp(1.0, 5.0));
    }
}

/// The window that a refusal states, and the larger count that it gives for the request, if any.
fn stated_counts(message: &str) -> Option<(u64, Option<u64>)> {
    let message = message.to_lowercase().replace(',', "");
    let words = || {
        let words = message.split(|c: char| !c.is_alphanumeric() && !"_->".contains(c));
        words.filter(|word| !word.is_empty())
    };
    let count = |word: &str| {
        word.parse::<u64>()
            .ok()
            .filter(|&count| count >= SMALLEST_WINDOW)
    };
    let after = |marks: &[&str]| {
        let mut since_mark = usize::MAX;
        words().find_map(|word| {
            since_mark = if marks.contains(&word) {
                0
            } else {
                since_mark.saturating_add(1)
            };
            count(word).filter(|_| since_mark <= 4)
        })
    };
    let window = after(&[">"]).or_else(|| after(&WORDS_BEFORE_A_LIMIT))?;
    Some((
        window,
        words()
            .filter_map(count)
            .max()
            .filter(|&asked| asked > window),
    ))
}

#[cfg(test)]
mod tests {
    #[test]
    fn the_window_is_found_among_a_refusals_numbers() {
        for (message, counts) in [
            (
                "maximum context length is 8,192 tokens. You sent 9000 (8000 + 1000)",
                Some((8192, Some(9000))),
            ),
            (
                "exceed context limit: 190000 + 64000 > 200000",
                Some((200_000, None)),
            ),
            (
                "too long: 210000 tokens > 200000 maximum",
                Some((200_000, Some(210_000))),
            ),
            (
                "request (5000 tokens) exceeds the context size (4096 tokens)",
                Some((4096, Some(5000))),
            ),
            (
                "gpt-4-2024 on tokens per min: Limit 6000, Requested 9000.",
                Some((6000, Some(9000))),
            ),
            ("413: the context is over its limit", None),
        ] {
            assert_eq!(super::stated_counts(message), counts, "{message}");
        }
    }
}
