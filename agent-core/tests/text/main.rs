//! The text pipeline.

mod capture;
mod markers;
mod printable;
mod redact;
mod shapes;
mod spill;
mod truncate;
mod unquote;

use proptest::prelude::*;
use proptest::test_runner::RngSeed;

fn seeded() -> ProptestConfig {
    ProptestConfig {
        cases: 512,
        rng_seed: RngSeed::Fixed(7),
        failure_persistence: None,
        ..Default::default()
    }
}

/// Texts glued together from `parts`, so that the interesting ones meet in every order.
fn glued<T: Clone + std::fmt::Debug + 'static>(
    parts: Vec<Vec<T>>,
) -> impl Strategy<Value = Vec<T>> {
    prop::collection::vec(prop::sample::select(parts), 0..40).prop_map(|parts| parts.concat())
}

/// Splits `items` into pieces of the given `sizes`, over and over.
fn pieces<'a, T>(mut items: &'a [T], sizes: &'a [usize]) -> impl Iterator<Item = &'a [T]> {
    sizes.iter().cycle().map_while(move |&size| {
        let size = size.min(items.len());
        items.split_off(..size).filter(|piece| !piece.is_empty())
    })
}

fn sizes() -> impl Strategy<Value = Vec<usize>> {
    prop::collection::vec(prop_oneof![1..4usize, 1..90usize], 1..8)
}

/// Made-up key material. Keys are assembled at run time so that secret scanners pass over this source.
fn noise(length: usize) -> String {
    "q7Zk2Xv9Lm4Tb8Rw".chars().cycle().take(length).collect()
}
