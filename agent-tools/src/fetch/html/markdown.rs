//! Markdown for a model to read: all of the text, and little else.

use std::iter;

use htmd::element_handler::{Context, HandlerResult, Handlers};
use htmd::node::Node;
use htmd::options::{BulletListMarker, Options};
use htmd::{Element, HtmlToMarkdown};

use super::MAX_DEPTH;

const UNREAD: [&str; 4] = ["script", "style", "svg", "iframe"];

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
        .add_handler(vec!["table"], table)
        .build();
    let tree = converter.html_to_tree(html).ok()?;
    is_shallow(tree.root(), html.len()).then(|| converter.convert(&tree).ok())?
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

/// An embedded image would fill the result with base64.
fn image(handlers: &dyn Handlers, element: &Element) -> Option<HandlerResult> {
    if element.node.attr("src").is_some_and(|source| source.starts_with("data:")) {
        return element.node.attr("alt").map(|alt| (*alt).into());
    }
    handlers.fallback(element)
}

/// The converter's own tables lose the header cells of rows, and pad every cell to the longest in its column.
fn table(handlers: &dyn Handlers, element: &Element) -> Option<HandlerResult> {
    let content = |node: &Node<'_>| handlers.walk_children_content(node, Context::BLOCK).trim().to_owned();
    let mut blocks: Vec<_> = children(element.node, &["caption"]).map(|caption| content(&caption)).collect();
    let rows: Vec<_> = children(element.node, &["thead", "tbody", "tfoot"])
        .flat_map(|section| children(&section, &["tr"]))
        .collect();
    let has_headers = rows.iter().any(|row| children(row, &["th"]).next().is_some());
    let rows: Vec<Vec<_>> =
        rows.iter().map(|row| children(row, &["td", "th"]).map(|cell| content(&cell)).collect()).collect();
    if !has_headers && rows.iter().flatten().any(|cell| cell.contains('\n')) {
        // The table only lays the page out.
        blocks.extend(rows.into_iter().flatten().filter(|cell| !cell.is_empty()));
    } else if let Some(columns) = rows.iter().map(Vec::len).max() {
        let mut lines: Vec<_> = rows.iter().map(|cells| row(cells)).collect();
        lines.insert(1, "|---".repeat(columns) + "|");
        blocks.push(lines.join("\n"));
    }
    Some(format!("\n\n{}\n\n", blocks.join("\n\n")).into())
}

fn row(cells: &[String]) -> String {
    let cell = |text: &String| text.split_whitespace().collect::<Vec<_>>().join(" ").replace('|', "\\|");
    format!("| {} |", cells.iter().map(cell).collect::<Vec<_>>().join(" | "))
}

fn children<'a>(node: &Node<'a>, tags: &'static [&str]) -> impl Iterator<Item = Node<'a>> + use<'a> {
    iter::successors(node.first_child(), Node::next_sibling)
        .filter(|child| child.tag_name().is_some_and(|tag| tags.contains(&tag)))
}
