//! Markdown for a model to read: all of the text, and little else.

use htmd::element_handler::{HandlerResult, Handlers};
use htmd::node::Node;
use htmd::options::{BulletListMarker, Options};
use htmd::{Element, HtmlToMarkdown};

use super::limits::MAX_DEPTH;
use super::markup::{UNREAD, literal, one_line, unescaped};
use super::{code, math, table};

/// `None` if the page nests too deeply.
pub(super) fn convert(html: &str) -> Option<String> {
    let options = Options {
        bullet_list_marker: BulletListMarker::Dash,
        ul_bullet_spacing: 1,
        ol_number_spacing: 1,
        ..Options::default()
    };
    let converter = HtmlToMarkdown::builder()
        .options(options)
        .scripting_enabled(false)
        .skip_tags(UNREAD.into())
        .add_handler(vec!["img"], image)
        .add_handler(vec!["a"], link)
        .add_handler(vec!["span"], span)
        .add_handler(vec!["sup"], superscript)
        .add_handler(vec!["del", "s", "strike"], struck)
        .add_handler(vec!["math"], math::math)
        .add_handler(vec!["script"], math::script)
        .add_handler(vec!["mjx-math"], math::drawing)
        .add_handler(vec!["code", "pre"], code::code)
        .add_handler(vec!["table"], table::table)
        .build();
    // The converter would join two pieces of code that touch.
    let html = html.replace("</code><code", "</code><!----><code");
    let tree = converter.html_to_tree(&html).ok()?;
    is_shallow(tree.root(), html.len())
        .then(|| converter.convert(&tree).ok().as_deref().map(unescaped))?
}

/// Each level costs stack, and may copy and indent every line below it.
fn is_shallow(root: Node<'_>, html_bytes: usize) -> bool {
    let mut budget = 8 * html_bytes + 100_000;
    let mut waiting = vec![(root, 0)];
    while let Some((node, depth)) = waiting.pop() {
        let lines = 1 + node.text().map_or(0, |text| text.matches('\n').count());
        match budget.checked_sub(lines * depth) {
            Some(left) if depth <= MAX_DEPTH => budget = left,
            _ => return false,
        }
        waiting.extend(node.next_sibling().map(|sibling| (sibling, depth)));
        waiting.extend(node.first_child().map(|child| (child, depth + 1)));
    }
    true
}

/// Whether fetching `target` could give anything that this page does not hold.
fn leads_away(target: &str) -> bool {
    let starts_with = |start: &str| {
        target
            .get(..start.len())
            .is_some_and(|s| s.eq_ignore_ascii_case(start))
    };
    !target.is_empty() && !["#", "data:", "javascript:"].into_iter().any(starts_with)
}

fn target(element: &Element, attribute: &str) -> Option<String> {
    Some(literal(&one_line(&element.node.attr(attribute)?, "%20")))
        .filter(|target| leads_away(target))
}

fn image(_: &dyn Handlers, element: &Element) -> Option<HandlerResult> {
    if math::is_drawing(element.node) {
        return None;
    }
    let alt = literal(&one_line(
        element.node.attr("alt").as_deref().unwrap_or_default(),
        " ",
    ));
    Some(
        target(element, "src")
            .map_or_else(|| alt.clone(), |source| format!("![{alt}]({source})"))
            .into(),
    )
}

/// Tooltips, icons and links within the page can be half of a page of documentation.
fn link(handlers: &dyn Handlers, element: &Element) -> Option<HandlerResult> {
    let content = handlers.walk_children_content(element.node, element.context);
    let text = content.trim();
    let Some(target) = target(element, "href").filter(|_| !text.is_empty()) else {
        return Some(content.into());
    };
    if text.contains('\n') {
        return Some(format!("\n\n{text}\n\n<{target}>\n\n").into());
    }
    let before = &content[..content.len() - content.trim_start().len()];
    Some(
        format!(
            "{before}[{text}]({target}){}",
            &content[content.trim_end().len()..]
        )
        .into(),
    )
}

/// Marks a superscript, or 2<sup>10</sup> would read as 210.
fn superscript(handlers: &dyn Handlers, element: &Element) -> Option<HandlerResult> {
    let content = handlers.walk_children_content(element.node, element.context);
    let markdown = match content.trim() {
        note if note.is_empty() || note.trim_start_matches('\\').starts_with('[') => content,
        word if word.chars().all(char::is_alphanumeric) => format!("^{word}"),
        text => format!("^({text})"),
    };
    Some(markdown.into())
}

/// Marks deleted text, or an old value would run into the new one.
fn struck(handlers: &dyn Handlers, element: &Element) -> Option<HandlerResult> {
    let content = handlers.walk_children_content(element.node, element.context);
    let markdown = match content.trim() {
        "" => content,
        text => content.replacen(text, &format!("~~{text}~~"), 1),
    };
    Some(markdown.into())
}

/// The converter would write the backslashes of a formula unescaped.
fn span(handlers: &dyn Handlers, element: &Element) -> Option<HandlerResult> {
    math::drawing(handlers, element)
}
