//! The words of a tool or a query, spelled so that they can be compared.

use std::collections::BTreeMap;
use std::ops::Bound;

use serde_json::Value;

use crate::tool::ToolSpec;

const NAME_WEIGHT: f32 = 5.0;
const SUMMARY_WEIGHT: f32 = 1.5;
const DETAIL_WEIGHT: f32 = 0.5;
const ARGUMENT_WEIGHT: f32 = 1.0;
/// The most words read from a description, or from the arguments. The rest is mostly examples.
const MAX_WORDS: usize = 300;
const MAX_SCHEMA_DEPTH: usize = 6;
/// A shorter word is the start of too many others.
const MIN_ABBREVIATION: usize = 4;

const FILLERS: [&str; 24] = [
    "a", "an", "and", "are", "as", "at", "be", "by", "for", "from", "i", "in", "is", "it", "me",
    "my", "of", "on", "or", "that", "the", "this", "to", "with",
];

/// How much a tool has to do with each of its words.
#[derive(Default)]
pub(super) struct Vocabulary {
    weights: BTreeMap<String, f32>,
    /// The words of its name, less its server's.
    pub name: Vec<String>,
}

impl Vocabulary {
    pub fn of(spec: &ToolSpec) -> Self {
        let own_name = spec.name.split_once("__").map_or(&*spec.name, |it| it.1);
        let mut vocabulary = Self {
            name: words(own_name).collect(),
            ..Self::default()
        };
        vocabulary.add(words(&spec.name), NAME_WEIGHT);
        let summary = summary(&spec.description);
        vocabulary.add(words(summary), SUMMARY_WEIGHT - DETAIL_WEIGHT);
        vocabulary.add(words(&spec.description), DETAIL_WEIGHT);

        let mut arguments = Arguments::default();
        arguments.gather(&spec.parameters, MAX_SCHEMA_DEPTH);
        vocabulary.add(arguments.names.into_iter().flat_map(words), ARGUMENT_WEIGHT);
        vocabulary.add(arguments.texts.into_iter().flat_map(words), DETAIL_WEIGHT);
        vocabulary
    }

    /// A word counts once in each part, so that repeating it gains nothing.
    fn add(&mut self, words: impl Iterator<Item = String>, weight: f32) {
        let mut words: Vec<_> = words.take(MAX_WORDS).collect();
        words.sort_unstable();
        words.dedup();
        for word in words {
            *self.weights.entry(word).or_default() += weight;
        }
    }

    pub fn weight(&self, word: &str) -> f32 {
        self.weights.get(word).copied().unwrap_or_default()
    }

    /// The greatest weight among the words that `word` is short for, or that are short for it.
    pub fn weight_if_abbreviated(&self, word: &str) -> f32 {
        if word.len() < MIN_ABBREVIATION {
            return 0.0;
        }
        let longer = self
            .weights
            .range::<str, _>((Bound::Excluded(word), Bound::Unbounded))
            .take_while(|(own, _)| own.starts_with(word))
            .map(|(_, weight)| *weight);
        let starts = (MIN_ABBREVIATION..word.len()).filter_map(|end| word.get(..end));
        let shorter = starts.map(|start| self.weight(start));
        longer.chain(shorter).fold(0.0, f32::max)
    }
}

#[derive(Default)]
struct Arguments<'a> {
    names: Vec<&'a str>,
    /// Their descriptions and choices.
    texts: Vec<&'a str>,
}

impl<'a> Arguments<'a> {
    fn gather(&mut self, schema: &'a Value, depth: usize) {
        if depth == 0 || !schema.is_object() {
            return;
        }
        let list = |key| schema[key].as_array().into_iter().flatten();
        let map = |key| schema[key].as_object().into_iter().flatten();
        self.names.extend(map("properties").map(|it| it.0.as_str()));
        self.texts.extend(schema["description"].as_str());
        self.texts.extend(list("enum").filter_map(Value::as_str));
        let named = ["properties", "$defs"].into_iter().flat_map(map);
        let listed = ["anyOf", "oneOf", "allOf"].into_iter().flat_map(list);
        for inner in named.map(|it| it.1).chain(listed).chain([&schema["items"]]) {
            self.gather(inner, depth - 1);
        }
    }
}

/// The first sentence or line.
pub(super) fn summary(description: &str) -> &str {
    let line = description.trim_start().lines().next().unwrap_or_default();
    line.find(". ").map_or(line, |end| &line[..=end])
}

/// Lower case, without endings or fillers. `listOpenIssues` and `list_open_issue` give the same.
pub(super) fn words(text: &str) -> impl Iterator<Item = String> {
    text.split(|c: char| !c.is_alphanumeric())
        .flat_map(parts)
        .map(str::to_lowercase)
        .filter(|word| !word.is_empty() && !FILLERS.contains(&word.as_str()))
        .map(|word| stem(&word))
}

fn parts(word: &str) -> Vec<&str> {
    let letters: Vec<_> = word.char_indices().collect();
    let mut parts = Vec::new();
    let mut start = 0;
    for (index, &(at, letter)) in letters.iter().enumerate().skip(1) {
        let before = letters[index - 1].1;
        // The `s` of `URLs` starts no word.
        let opens_word = matches!(&letters[index + 1..], [(_, next), (_, then), ..]
            if next.is_lowercase() && then.is_lowercase());
        let is_hump = letter.is_uppercase() && (!before.is_uppercase() || opens_word);
        if is_hump || is_unspaced(letter) || is_unspaced(before) {
            parts.push(&word[start..at]);
            start = at;
        }
    }
    parts.push(&word[start..]);
    // People write `github` for `GitHub`.
    if parts.len() == 2 {
        parts.push(word);
    }
    parts
}

/// Chinese and Japanese put no space between words, so each character counts as one.
fn is_unspaced(letter: char) -> bool {
    ('\u{2e80}'..='\u{9fff}').contains(&letter)
}

/// Takes off English endings. The result need be no word, only the same for each form.
pub(super) fn stem(word: &str) -> String {
    let without = |word: &'_ str, ending: &str, shortest: usize| {
        let rest = word.strip_suffix(ending)?;
        (rest.len() >= shortest).then_some(rest.len())
    };
    let mut word = word;
    if !word.ends_with("ss") && !word.ends_with("us") {
        word = &word[..without(word, "s", 2).unwrap_or(word.len())];
    }
    let end = ["ing", "ed", "e"]
        .iter()
        .find_map(|it| without(word, it, 3));
    let mut stem = word[..end.unwrap_or(word.len())].to_owned();
    match stem.as_bytes() {
        [_, _, .., b'y'] => stem.replace_range(stem.len() - 1.., "i"),
        [_, _, .., one, other] if one == other && one.is_ascii_alphabetic() => {
            stem.truncate(stem.len() - 1);
        }
        _ => {}
    }
    stem
}
