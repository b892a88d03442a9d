//! Code, exactly as a browser shows it, without the markup of whatever highlighted it.

use htmd::Element;
use htmd::element_handler::{HandlerResult, Handlers};
use htmd::node::Node;

use super::markup::{UNREAD, children, literal};

/// Highlighters put each line in one of these.
const LINES: [&str; 6] = ["div", "li", "p", "pre", "summary", "tr"];

/// Handles `<pre>` and `<code>`. The converter fences only the two together, and writes links into the code.
pub(super) fn code(_: &dyn Handlers, element: &Element) -> Option<HandlerResult> {
    let mut text = String::new();
    push_text(element.node, &mut text);
    if text.trim().is_empty() {
        return None;
    }
    let ticks = 1 + text
        .split(|character| character != '`')
        .map(str::len)
        .max()
        .unwrap_or(0);
    let has_lines = |node: &Node<'_>| matches!(node.tag_name(), Some("pre" | "br" | "div"));
    let stands_alone = || !is_in_prose(element.node) && text.trim().contains('\n');
    let markdown = if element.node.find(has_lines).is_some() || stands_alone() {
        let fence = "`".repeat(ticks.max(3));
        let text = text.trim_matches('\n');
        let inner = children(element.node, &["code"]).find_map(|code| language(&code));
        let language = inner.or_else(|| language(element.node)).unwrap_or_default();
        format!("\n\n{fence}{language}\n{text}\n{fence}\n\n")
    } else {
        let quote = "`".repeat(ticks);
        let gap = if ticks > 1 { " " } else { "" };
        let space = if code_before(element.node).is_some() {
            " "
        } else {
            ""
        };
        format!(
            "{space}{quote}{gap}{}{gap}{quote}",
            text.trim().replace('\n', " ")
        )
    };
    Some(literal(&markdown).into())
}

/// The `<code>` that this one touches. The comment between them is ours.
fn code_before<'a>(node: &Node<'a>) -> Option<Node<'a>> {
    let is_code = |node: &Node<'_>| node.tag_name() == Some("code");
    let gap = node
        .prev_sibling()
        .filter(|it| is_code(node) && it.comment().is_some())?;
    gap.prev_sibling().filter(is_code)
}

/// Some highlighters give each token a `<code>`, with a class for its kind.
fn is_second_block(node: &Node<'_>) -> bool {
    code_before(node).is_some() && (node.attr("class").is_none() || language(node).is_some())
}

fn is_in_prose(node: &Node<'_>) -> bool {
    let has_words = |node: Node<'_>| node.text().is_some_and(|text| !text.trim().is_empty());
    let mut neighbours = node.prev_sibling().into_iter().chain(node.next_sibling());
    neighbours.any(has_words)
}

fn push_text(node: &Node<'_>, out: &mut String) {
    let is_at_line_start = |out: &str| out.is_empty() || out.ends_with('\n');
    let tag = node.tag_name().unwrap_or_default();
    let start = out.len();
    if tag == "button" || UNREAD.contains(&tag) {
        return;
    }
    let starts_line = LINES.contains(&tag) || is_second_block(node);
    if tag == "br" || starts_line && !is_at_line_start(out) {
        out.push('\n');
    }
    out.push_str(node.text().as_deref().unwrap_or_default());
    node.children()
        .iter()
        .for_each(|child| push_text(&child, out));
    if LINES.contains(&tag) && !is_at_line_start(out) {
        out.push('\n');
    }
    if tag == "del" && out.len() > start && !is_at_line_start(&out[..start]) {
        out.insert_str(start, "~~");
        out.push_str("~~");
    }
    // A line number, which must not run into its line.
    if tag == "a" && is_at_line_start(&out[..start]) && out[start..].parse::<u32>().is_ok() {
        out.push('\t');
    }
}

fn language(node: &Node<'_>) -> Option<String> {
    node.attr("class")?
        .split_whitespace()
        .find_map(|class| class.strip_prefix("language-"))
        .map(String::from)
}
