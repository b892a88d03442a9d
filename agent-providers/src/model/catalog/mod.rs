//! What is known of models before any request: their prices and limits.

mod limits;
mod price;
mod table;

use std::collections::{BTreeMap, HashSet};
use std::sync::{Mutex, PoisonError};

use agent_core::provider::{Rate, Usage};

pub use limits::ModelLimits;
pub use price::Price;

use super::BuildError;
use super::cloud::Cloud;
use super::dialect::Billing;
use super::name::Name;
use table::names;

/// Bounds the set of warnings given, as a server could name a new model in every reply.
const MOST_WARNINGS: usize = 100;

/// What a host adds to the built-in table, by model name.
#[derive(Clone, Default)]
pub(super) struct Additions {
    pub prices: BTreeMap<String, Price>,
    pub limits: BTreeMap<String, ModelLimits>,
}

pub(super) struct Catalog {
    additions: Additions,
    billing: Billing,
    /// The cloud that resells the models, and its region.
    reseller: Option<(Cloud, String)>,
    warned: Mutex<HashSet<String>>,
}

/// What one request is charged by.
pub(super) struct Tariff {
    price: Price,
    /// The price is from the built-in table, which knows no surcharges.
    pub is_standard: bool,
}

impl Tariff {
    pub fn cost(&self, usage: &Usage, hour_cache_writes: u64) -> f64 {
        self.price.cost_with(usage, hour_cache_writes)
    }

    pub fn is_free(&self) -> bool {
        self.price == Price::new(0.0, 0.0)
    }
}

impl Catalog {
    pub fn new(
        additions: Additions,
        billing: Billing,
        reseller: Option<(Cloud, String)>,
    ) -> Result<Self, BuildError> {
        if let Some((model, _)) = additions.prices.iter().find(|(_, price)| !price.is_valid()) {
            return Err(BuildError::invalid(
                format!("price of `{model}`"),
                "every rate must be 0 or more",
            ));
        }
        let has_zero =
            |limits: &ModelLimits| limits.context_window() == 0 || limits.max_output_tokens() == 0;
        if let Some((model, _)) = additions.limits.iter().find(|(_, limits)| has_zero(limits)) {
            return Err(BuildError::invalid(
                format!("limits of `{model}`"),
                "each must be more than 0",
            ));
        }
        Ok(Self {
            additions,
            billing,
            reseller,
            warned: Mutex::default(),
        })
    }

    pub fn limits(&self, model: &str) -> Option<ModelLimits> {
        let additions = names(model).find_map(|name| self.additions.limits.get(name));
        additions.copied().or_else(|| ModelLimits::of(model))
    }

    /// The tariff of a reply that names the model `named`, to a request for `requested`.
    pub fn tariff(&self, named: Option<&str>, requested: &str) -> Option<Tariff> {
        let mut candidates = named.into_iter().chain([requested]).flat_map(names);
        if let Some(&price) = candidates.find_map(|name| self.additions.prices.get(name)) {
            return Some(Tariff {
                price,
                is_standard: false,
            });
        }
        let price = match self.billing {
            Billing::ByTable => match &self.reseller {
                Some((cloud, region)) => Price::marked_up(
                    Name::new(named.unwrap_or(requested)).as_str(),
                    cloud.markup(region, requested)?,
                )?,
                None => Price::of(named.unwrap_or(requested).trim_start_matches("models/"))?,
            },
            Billing::ByReply => Price::of(named?)?,
            Billing::Free => Price::new(0.0, 0.0),
        };
        Some(Tariff {
            price,
            is_standard: true,
        })
    }

    /// The most that a request for `model` is charged by. It is empty if the price is unknown.
    pub fn highest_rates(&self, model: &str) -> Vec<Rate> {
        let tariff = self.tariff(None, model);
        let mut rates = tariff.map_or_else(Vec::new, |tariff| tariff.price.highest_rates());
        for rate in &mut rates {
            rate.image_tokens = table::image_tokens(Name::new(model).as_str());
        }
        rates
    }

    pub fn is_known_unpriced(&self, requested: &str) -> bool {
        self.billing != Billing::ByReply && self.tariff(None, requested).is_none()
    }

    pub fn warn_once(&self, model: String) {
        let mut warned = self.warned.lock().unwrap_or_else(PoisonError::into_inner);
        if warned.len() < MOST_WARNINGS && warned.insert(model.clone()) {
            tracing::warn!(
                model,
                "this model has no price, so its cost is unknown; give the provider one"
            );
        }
    }
}
