//! From any name of a server to one that can begin the name of a tool.

use std::collections::HashSet;

use crate::mcp::name_hash::name_hash;

const MAX_CHARS: usize = 32;
/// Of a longer name. With a hash it leaves most of the 64 characters to the tool.
const KEPT_CHARS: usize = 16;

/// `name` if that will do, and otherwise a spelling that none of the `others` gets.
///
/// It does not depend on their order, since permission rules and stored runs refer to it.
pub(super) fn prefix(name: &str, others: &HashSet<String>) -> String {
    let plain = respelled(name);
    let fits = (1..=MAX_CHARS).contains(&plain.len());
    let is_twin = |other: &String| other != name && respelled(other) == plain;
    if fits && (plain == name || !others.iter().any(is_twin)) {
        return plain;
    }
    // A long name is usually an address, whose end says most.
    let end = &plain[plain.len().saturating_sub(KEPT_CHARS)..];
    let hashed = format!("{end}-{}", name_hash(name));
    hashed.trim_start_matches('-').to_owned()
}

fn respelled(name: &str) -> String {
    let words = name.split(|c: char| !c.is_ascii_alphanumeric() && c != '-');
    let words: Vec<_> = words.filter(|word| !word.is_empty()).collect();
    words.join("-")
}
