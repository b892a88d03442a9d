//! Which tools a query means.

use std::sync::Arc;

use super::catalog::Entry;
use super::words::{Vocabulary, stem, words};

const MAX_NAMES: usize = 256;
const MAX_QUERY_WORDS: usize = 32;
const MAX_WORD_BYTES: usize = 64;
/// What an abbreviation or a synonym is worth, beside the word itself.
const NEAR_MISS: f32 = 0.4;
/// The weight at which a word gives half of what it can.
const SATURATION: f32 = 2.0;
/// The share of the best score below which a tool is noise.
const CUTOFF: f32 = 0.35;

/// Servers use these for one another.
const SYNONYMS: [&[&str]; 7] = [
    &["create", "add", "new", "make"],
    &["delete", "remove", "drop"],
    &["get", "read", "fetch", "retrieve", "show", "view"],
    &["update", "edit", "modify", "change", "set"],
    &["search", "find", "query", "lookup"],
    &["send", "post"],
    &["directory", "folder"],
];

pub(super) struct Matches<'a> {
    pub best_first: Vec<&'a Entry>,
    /// How many of the first ones the query names in full.
    pub named: usize,
}

impl<'a> Matches<'a> {
    pub fn of(query: &str, tools: &'a [Arc<Entry>]) -> Self {
        let is_separator = |c: char| !c.is_alphanumeric() && !"_-".contains(c);
        let terms = query.split(is_separator).filter(|term| !term.is_empty());
        let terms: Vec<_> = terms.take(MAX_NAMES).collect();

        let scored = scored(query, tools);
        let least = scored.first().map_or(0.0, |(best, _)| best * CUTOFF);
        let (named, mut others): (Vec<_>, Vec<_>) = scored
            .into_iter()
            .partition(|(_, tool)| is_named(&tool.spec.name, &terms));
        others.retain(|(score, _)| *score > least);
        Self {
            named: named.len(),
            best_first: named.into_iter().chain(others).map(|it| it.1).collect(),
        }
    }
}

/// Whether one of the terms is the tool's name, with or without its server's.
fn is_named(full: &str, terms: &[&str]) -> bool {
    let own = full.split_once("__").map_or(full, |(_, own)| own);
    // Among other terms, `search` is a word and no name.
    let is_word = |name: &str| terms.len() > 1 && name.bytes().all(|it| it.is_ascii_lowercase());
    let is_term = |name: &str| terms.iter().any(|term| term.eq_ignore_ascii_case(name));
    [full, own]
        .into_iter()
        .any(|it| !is_word(it) && is_term(it))
}

/// Every tool, best first. Rare words count for more, as in BM25, and ties keep their order.
fn scored<'a>(query: &str, tools: &'a [Arc<Entry>]) -> Vec<(f32, &'a Entry)> {
    let words = words(query).filter(|word| word.len() <= MAX_WORD_BYTES);
    let mut query: Vec<_> = words.take(MAX_QUERY_WORDS).collect();
    query.sort_unstable();
    query.dedup();

    let mut scored: Vec<_> = tools.iter().map(|tool| (0.0, &**tool)).collect();
    for word in &query {
        let synonyms = synonyms(word);
        let weigh = |tool: &Arc<Entry>| weight(word, &synonyms, tool.vocabulary());
        let weights: Vec<_> = tools.iter().map(weigh).collect();
        let holders = weights.iter().filter(|weight| **weight > 0.0).count();
        let rarity = (1.0 + tools.len() as f32 / (holders as f32 + 1.0)).ln();
        for ((score, _), weight) in scored.iter_mut().zip(weights) {
            *score += rarity * weight / (weight + SATURATION);
        }
    }
    for (score, tool) in &mut scored {
        *score *= 1.0 + coverage(&tool.vocabulary().name, &query) / 2.0;
    }
    scored.sort_by(|one, other| other.0.total_cmp(&one.0));
    scored
}

fn synonyms(word: &str) -> Vec<String> {
    let stems = |group: &&[&str]| group.iter().map(|it| stem(it)).collect::<Vec<_>>();
    let mut groups = SYNONYMS.iter().map(stems);
    let group = groups.find(|group| group.iter().any(|it| it == word));
    group.unwrap_or_default()
}

fn weight(word: &str, synonyms: &[String], tool: &Vocabulary) -> f32 {
    let near = synonyms.iter().map(|synonym| tool.weight(synonym));
    let near = near.fold(tool.weight_if_abbreviated(word), f32::max);
    tool.weight(word).max(near * NEAR_MISS)
}

/// The share of the name that the query has, which puts `create_issue` before `create_issue_comment`.
fn coverage(name: &[String], query: &[String]) -> f32 {
    let covered = name.iter().filter(|word| query.contains(word)).count();
    covered as f32 / name.len().max(1) as f32
}
