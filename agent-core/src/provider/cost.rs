//! What requests cost besides a reply's own price: at worst, and when they fail.

use std::sync::atomic::{AtomicU32, Ordering};

use serde::{Deserialize, Serialize};

use super::Usage;

/// What requests that gave no reply were billed for.
#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Waste {
    /// The tokens that the server reported.
    pub usage: Usage,
    /// What those cost in US dollars, as far as is known.
    pub cost_usd: f64,
    /// The bill may be higher, as when a stream broke before its usage came.
    pub is_incomplete: bool,
}

impl Waste {
    /// Adds `more` to `total`.
    pub(super) fn add(total: &mut Option<Box<Self>>, more: Option<&Self>) {
        if let Some(more) = more {
            let total = total.get_or_insert_default();
            total.usage += more.usage;
            total.cost_usd += more.cost_usd;
            total.is_incomplete |= more.is_incomplete;
        }
    }
}

/// How many more attempts at a request a hard budget can pay for, if attempts fail and are billed.
///
/// A wrapper that tries again [takes](Self::take) one first, as [`Retry`](super::Retry) and
/// [`Fallback`](super::Fallback) do. A failure with no [`Waste`] needs none.
#[derive(Debug, Default)]
pub struct SpareAttempts {
    allowed: u32,
    taken: AtomicU32,
}

impl SpareAttempts {
    pub(crate) fn new(allowed: u32) -> Self {
        Self {
            allowed,
            taken: AtomicU32::new(0),
        }
    }

    /// Takes one, or returns `false` if none is left.
    pub fn take(&self) -> bool {
        let one_more = |taken: u32| (taken < self.allowed).then(|| taken + 1);
        let order = Ordering::Relaxed;
        self.taken.fetch_update(order, order, one_more).is_ok()
    }

    pub(crate) fn taken(&self) -> u32 {
        self.taken.load(Ordering::Relaxed)
    }
}

/// The most that a model charges, in US dollars for a million tokens, once its input has a certain size.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Rate {
    /// The fewest input tokens at which it applies.
    pub from_tokens: u64,
    /// For input, whatever a cache does with it.
    pub input: f64,
    /// For output.
    pub output: f64,
    /// The most tokens that it bills for an image, if that is more than the 6,500 that any image is reckoned at.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub image_tokens: Option<u64>,
}

impl Rate {
    /// The rate for requests of at least `from_tokens` of input.
    pub fn new(from_tokens: u64, input: f64, output: f64) -> Self {
        Self {
            from_tokens,
            input,
            output,
            image_tokens: None,
        }
    }
}
