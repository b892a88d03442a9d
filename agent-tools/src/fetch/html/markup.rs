//! What the handlers of elements share.

use std::iter;

use htmd::node::Node;

pub(super) const UNREAD: [&str; 4] = ["script", "style", "svg", "iframe"];

/// Undoes the converter's escapes. A model needs none, and they would hide a secret from the redactor.
pub(super) fn unescaped(markdown: &str) -> String {
    let mut text = String::with_capacity(markdown.len());
    let mut characters = markdown.chars().peekable();
    while let Some(character) = characters.next() {
        let escaped = characters.next_if(|next| character == '\\' && next.is_ascii_punctuation());
        text.push(escaped.unwrap_or(character));
    }
    text
}

/// What a handler writes so that `text` comes out of [`unescaped`] as it is.
pub(super) fn literal(text: &str) -> String {
    text.replace('\\', r"\\")
}

/// Joins the words of `text` with `space`. An attribute's lines would be indented at a cost that no limit counts.
pub(super) fn one_line(text: &str, space: &str) -> String {
    text.split_whitespace().collect::<Vec<_>>().join(space)
}

pub(super) fn children<'a>(
    node: &Node<'a>,
    tags: &'static [&str],
) -> impl Iterator<Item = Node<'a>> + use<'a> {
    iter::successors(node.first_child(), Node::next_sibling)
        .filter(|child| child.tag_name().is_some_and(|tag| tags.contains(&tag)))
}
