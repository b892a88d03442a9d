//! Parsing with tree-sitter.

use std::collections::HashMap;
use std::ops::ControlFlow;
use std::time::Instant;

use tree_sitter::{Node, ParseOptions, ParseState, Parser, Tree};

use super::analysis::MAX_SCRIPT_BYTES;
use super::unclear::{SYNTAX, Unclear};

const SLOW: Unclear = "it takes too long to parse";

pub(super) fn parse(text: &str, deadline: Instant) -> Result<Tree, Unclear> {
    if text.len() > MAX_SCRIPT_BYTES {
        return Err("it is longer than 256 KiB");
    }
    if Instant::now() > deadline {
        return Err(SLOW);
    }
    // To bash these are letters. The grammar takes some for blanks, and its scanner gives others to `isdigit`.
    let is_plain = |byte: &u8| matches!(byte, b' '..=b'~' | b'\t' | b'\n');
    let as_letter = |byte| Some(byte).filter(is_plain).unwrap_or(b'x');
    let mut bytes: Vec<u8> = text.bytes().map(as_letter).collect();
    // It would join a line such as `\ls` to the one before.
    for (index, _) in text.match_indices("\n\\") {
        if bytes.get(index + 2).is_some_and(u8::is_ascii_alphabetic) {
            bytes[index + 1] = b'x';
        }
    }
    let mut read = |offset: usize, _| bytes.get(offset..).unwrap_or_default();
    let mut in_time = |_: &ParseState| match Instant::now() > deadline {
        true => ControlFlow::Break(()),
        false => ControlFlow::Continue(()),
    };
    let options = ParseOptions::new().progress_callback(&mut in_time);
    let mut parser = Parser::new();
    parser
        .set_language(&tree_sitter_bash::LANGUAGE.into())
        .map_err(|_| SYNTAX)?;
    parser
        .parse_with_options(&mut read, None, Some(options))
        .ok_or(SLOW)
}

/// Gives `visit` each node and its parent in the order of the text, and goes beneath those for which it returns `true`.
///
/// It does not recurse, as a long list is a deep tree.
pub(super) fn walk<'t>(tree: &'t Tree, mut visit: impl FnMut(Node<'t>, Option<Node<'t>>) -> bool) {
    let mut cursor = tree.walk();
    let mut parents = Vec::new();
    loop {
        let node = cursor.node();
        if visit(node, parents.last().copied()) && cursor.goto_first_child() {
            parents.push(node);
            continue;
        }
        while !cursor.goto_next_sibling() {
            if !cursor.goto_parent() {
                return;
            }
            parents.pop();
        }
    }
}

/// Where the script in each `$(…)`, `<(…)` and `>(…)` ends, by where it starts.
pub(super) fn substitutions(tree: &Tree) -> HashMap<usize, usize> {
    let mut ends = HashMap::new();
    walk(tree, |node, parent| {
        let is_closer = node.kind() == ")" && !node.is_missing();
        let whole = parent.filter(|it| is_closer && it.kind().ends_with("_substitution"));
        if let Some(opener) = whole.and_then(|whole| whole.child(0)) {
            ends.insert(opener.end_byte(), node.end_byte() - 1);
        }
        true
    });
    ends
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use super::*;

    #[test]
    fn a_parse_neither_starts_nor_goes_on_after_its_deadline() {
        let past = Instant::now() - Duration::from_millis(1);
        assert_eq!(parse("true", past).err(), Some(SLOW));

        let long = "a;".repeat(MAX_SCRIPT_BYTES / 2);
        let soon = Instant::now() + Duration::from_millis(1);
        assert_eq!(parse(&long, soon).err(), Some(SLOW));
    }
}
