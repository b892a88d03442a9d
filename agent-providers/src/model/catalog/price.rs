//! What tokens cost.

use agent_core::provider::{Rate, Usage};
use serde::{Deserialize, Serialize};

use super::table::{self, LongPrompt};

/// A model's rates, in US dollars for a million tokens.
///
/// ```
/// use agent_core::provider::Usage;
/// use agent_providers::model::Price;
///
/// assert_eq!(Price::new(2.0, 8.0).cost(&Usage::new(500_000, 250_000)), 3.0);
/// assert_eq!(Price::of("gpt-4o-2024-08-06"), Price::of("gpt-4o"));
/// assert_eq!(Price::of("gpt-4o-unheard-of"), None);
/// ```
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Price {
    input: f64,
    output: f64,
    #[serde(skip_serializing_if = "Option::is_none")]
    cached_input: Option<f64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    cache_write: Option<f64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    long_prompt: Option<LongPrompt>,
}

impl Price {
    /// Rates under which caching changes nothing.
    pub fn new(input: f64, output: f64) -> Self {
        Self {
            input,
            output,
            cached_input: None,
            cache_write: None,
            long_prompt: None,
        }
    }

    /// The built-in price of exactly this model, or of the one that it is a dated snapshot of.
    pub fn of(model: &str) -> Option<Self> {
        Self::marked_up(model, 1.0)
    }

    /// The built-in price, times `factor`.
    pub(super) fn marked_up(model: &str, factor: f64) -> Option<Self> {
        let row = table::find(model)?;
        let discount = table::discount(row.name);
        let [input, cached, write, output] = row.rates.map(|rate| rate * factor * discount);
        Some(Self {
            input,
            output,
            cached_input: Some(cached),
            cache_write: Some(write),
            long_prompt: row.long_prompt,
        })
    }

    /// Sets the rate of input read from a cache.
    #[must_use]
    pub fn with_cached_input(self, rate: f64) -> Self {
        Self {
            cached_input: Some(rate),
            ..self
        }
    }

    /// Sets the rate of input written to a cache.
    #[must_use]
    pub fn with_cache_write(self, rate: f64) -> Self {
        Self {
            cache_write: Some(rate),
            ..self
        }
    }

    /// Multiplies the rates of a whole request whose input is `above` this many tokens.
    #[must_use]
    pub fn with_long_prompt(self, above: u64, input_factor: f64, output_factor: f64) -> Self {
        Self {
            long_prompt: Some(LongPrompt {
                above,
                input_factor,
                output_factor,
            }),
            ..self
        }
    }

    /// The cost in US dollars of one request.
    pub fn cost(&self, usage: &Usage) -> f64 {
        self.cost_with(usage, 0)
    }

    /// `hour_writes` is the part of the cache writes kept for an hour, at twice the input rate.
    pub(super) fn cost_with(&self, usage: &Usage, hour_writes: u64) -> f64 {
        let cached = usage.cached_input_tokens;
        let written = usage.cache_write_tokens;
        let uncached = usage
            .input_tokens
            .saturating_sub(cached)
            .saturating_sub(written);
        let input = uncached as f64 * self.input
            + cached as f64 * self.cached_input.unwrap_or(self.input)
            + written.saturating_sub(hour_writes) as f64 * self.cache_write.unwrap_or(self.input)
            + hour_writes as f64 * 2.0 * self.input;
        let output = usage.output_tokens as f64 * self.output;
        match self.long_prompt {
            Some(long) if usage.input_tokens > long.above => {
                (input * long.input_factor + output * long.output_factor) / 1e6
            }
            _ => (input + output) / 1e6,
        }
    }

    /// The most that it charges for a token, for each size of input.
    pub(super) fn highest_rates(&self) -> Vec<Rate> {
        let input = self
            .cached_input
            .into_iter()
            .chain(self.cache_write)
            .fold(self.input, f64::max);
        let long = self.long_prompt.map(|long| {
            Rate::new(
                long.above.saturating_add(1),
                input * long.input_factor,
                self.output * long.output_factor,
            )
        });
        [Rate::new(0, input, self.output)]
            .into_iter()
            .chain(long)
            .collect()
    }

    /// A negative or NaN rate would let a run slip past its budget.
    pub(super) fn is_valid(&self) -> bool {
        let factors = self
            .long_prompt
            .into_iter()
            .flat_map(|long| [long.input_factor, long.output_factor]);
        let rates = [self.input, self.output]
            .into_iter()
            .chain(self.cached_input)
            .chain(self.cache_write);
        rates
            .chain(factors)
            .all(|rate| rate.is_finite() && rate >= 0.0)
    }
}
