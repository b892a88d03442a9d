//! Tables. The converter's own lose the header cells of rows, and pad every cell to the longest in its column.

use htmd::Element;
use htmd::element_handler::{Context, HandlerResult, Handlers};
use htmd::node::Node;

use super::markup::{children, literal, one_line};

/// Spans count only in this many columns, since each adds blank cells that cost the page nothing.
const SPANNED_COLUMNS: usize = 32;

struct Cell {
    text: String,
    is_header: bool,
    columns: usize,
    rows: usize,
}

pub(super) fn table(handlers: &dyn Handlers, element: &Element) -> Option<HandlerResult> {
    let content = |node: &Node<'_>| {
        handlers
            .walk_children_content(node, Context::BLOCK)
            .trim()
            .to_owned()
    };
    let cell = |node: Node<'_>| {
        let span = |name| {
            node.attr(name)
                .and_then(|count| count.trim().parse().ok())
                .unwrap_or(1)
                .max(1)
        };
        let is_header = node.tag_name() == Some("th");
        Cell {
            text: content(&node),
            is_header,
            columns: span("colspan"),
            rows: span("rowspan"),
        }
    };
    let mut blocks: Vec<_> = children(element.node, &["caption"])
        .map(|caption| content(&caption))
        .collect();
    let rows: Vec<Vec<_>> = children(element.node, &["thead", "tbody", "tfoot"])
        .flat_map(|section| children(&section, &["tr"]))
        .map(|row| children(&row, &["td", "th"]).map(cell).collect())
        .collect();
    let any = |test: fn(&Cell) -> bool| rows.iter().flatten().any(test);
    let holds_a_table = any(|cell| cell.text.contains("|---|"));
    if holds_a_table || !any(|cell| cell.is_header) && any(|cell| cell.text.contains('\n')) {
        // The table only lays the page out.
        blocks.extend(
            rows.into_iter()
                .flatten()
                .map(|cell| cell.text)
                .filter(|text| !text.is_empty()),
        );
    } else if any(|_| true) {
        blocks.push(grid(&rows));
    }
    Some(format!("\n\n{}\n\n", blocks.join("\n\n")).into())
}

fn grid(rows: &[Vec<Cell>]) -> String {
    // For each column, the first row that no earlier cell reaches into.
    let mut free_from = [0; SPANNED_COLUMNS];
    let mut lines = Vec::new();
    let mut widths = Vec::new();
    for (row, cells) in rows.iter().enumerate() {
        let mut line = String::from("|");
        let mut column = 0;
        for cell in cells {
            while free_from.get(column).is_some_and(|&free| free > row) {
                line += " |";
                column += 1;
            }
            let spanned = free_from.iter_mut().skip(column).take(cell.columns);
            spanned.for_each(|free| *free = row.saturating_add(cell.rows));
            line += &format!(" {} |", flattened(&cell.text));
            column += 1;
        }
        lines.push(line);
        widths.push(column);
    }
    let width = widths.iter().copied().max().unwrap_or(0);
    if let (Some(header), Some(filled)) = (lines.first_mut(), widths.first()) {
        *header += &format!("{}\n{}|", " |".repeat(width - filled), "|---".repeat(width));
    }
    lines.join("\n")
}

/// Code keeps its lines and their indentation.
fn flattened(text: &str) -> String {
    let line = if text.contains("```") {
        text.replace('\n', "<br>")
    } else {
        one_line(text, " ")
    };
    line.replace('|', &literal("\\|"))
}
