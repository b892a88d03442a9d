//! What tokens cost.

use std::collections::{BTreeMap, HashSet};
use std::sync::{Mutex, PoisonError};

use agent_core::provider::Usage;
use serde::{Deserialize, Serialize};

use super::preset::Billing;
use super::price_table::PRICES;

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

#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct LongPrompt {
    pub above: u64,
    pub input_factor: f64,
    pub output_factor: f64,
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
        let &(_, [input, cached, write, output], long_prompt) =
            names(model).find_map(|name| PRICES.iter().find(|row| row.0 == name))?;
        Some(Self {
            input,
            output,
            cached_input: Some(cached),
            cache_write: Some(write),
            long_prompt,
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
        let (cached, written) = (usage.cached_input_tokens, usage.cache_write_tokens);
        let input = usage
            .input_tokens
            .saturating_sub(cached)
            .saturating_sub(written) as f64
            * self.input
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

/// The name, then the name without its date. Never a mere prefix: `o3-pro` costs ten times `o3`.
fn names(model: &str) -> impl Iterator<Item = &str> {
    let undated = ["-0000-00-00", "-00000000"].into_iter().find_map(|shape| {
        let (name, date) = model.split_at_checked(model.len().checked_sub(shape.len())?)?;
        let masked = date
            .bytes()
            .map(|byte| if byte.is_ascii_digit() { b'0' } else { byte });
        masked.eq(shape.bytes()).then_some(name)
    });
    std::iter::once(model).chain(undated)
}

/// A host's prices over the built-in ones.
pub(super) struct PriceList {
    own: BTreeMap<String, Price>,
    billing: Billing,
    warned: Mutex<HashSet<String>>,
}

impl PriceList {
    /// A server could name a new model in every reply.
    const MOST_WARNINGS: usize = 100;

    pub fn new(own: BTreeMap<String, Price>, billing: Billing) -> Self {
        Self {
            own,
            billing,
            warned: Mutex::default(),
        }
    }

    /// The price of a reply that names the model `named`, to a request for `requested`.
    pub fn find(&self, named: Option<&str>, requested: &str) -> Option<Price> {
        let own = named
            .into_iter()
            .chain([requested])
            .flat_map(names)
            .find_map(|name| self.own.get(name));
        own.copied().or_else(|| match self.billing {
            Billing::ByTable => Price::of(named.unwrap_or(requested)),
            Billing::ByReply => Price::of(named?),
            Billing::Free => Some(Price::new(0.0, 0.0)),
        })
    }

    pub fn is_known_missing(&self, requested: &str) -> bool {
        self.billing != Billing::ByReply && self.find(None, requested).is_none()
    }

    pub fn warn_once(&self, model: String) {
        let mut warned = self.warned.lock().unwrap_or_else(PoisonError::into_inner);
        if warned.len() < Self::MOST_WARNINGS && warned.insert(model.clone()) {
            tracing::warn!(
                model,
                "this model has no price, so its cost is unknown; give the provider one"
            );
        }
    }
}
