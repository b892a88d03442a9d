//! Formulas, as TeX between dollar signs.

use htmd::Element;
use htmd::element_handler::{HandlerResult, Handlers};
use htmd::node::Node;

use super::markup::{literal, one_line};

/// Handles `<math>`, by the source that it carries or else by its structure.
pub(super) fn math(_: &dyn Handlers, element: &Element) -> Option<HandlerResult> {
    let node = element.node;
    let is_tex = |node: &Node<'_>| node.attr("encoding").is_some_and(|it| it.ends_with("tex"));
    let source = node.find(is_tex).map(|annotation| text(&annotation));
    let source = source.or_else(|| node.attr("alttext").map(|it| it.to_string()));
    let is_block = node.attr("display").is_some_and(|it| &*it == "block");
    formula(&source.unwrap_or_else(|| tex(node)), is_block).map(Into::into)
}

/// Handles `<script>`, in which older MathJax keeps a formula.
pub(super) fn script(_: &dyn Handlers, element: &Element) -> Option<HandlerResult> {
    let kind = element.node.attr("type")?;
    let options = kind.strip_prefix("math/tex")?;
    let markdown = formula(&text(element.node), options.contains("display"))?;
    // The converter takes a script for a block, and drops the spaces around it.
    Some(format!(" {markdown} ").into())
}

/// Whether the element only draws a formula that stands beside it as MathML.
pub(super) fn is_drawing(node: &Node<'_>) -> bool {
    let is_hidden = node.attr("aria-hidden").is_some_and(|it| &*it == "true");
    let holds_math = |node: Node<'_>| node.find(|it| it.tag_name() == Some("math")).is_some();
    let before = std::iter::successors(node.prev_sibling(), Node::prev_sibling);
    is_hidden && before.take(2).chain(node.next_sibling()).any(holds_math)
}

/// Handles MathJax's own element for a drawing.
pub(super) fn drawing(handlers: &dyn Handlers, element: &Element) -> Option<HandlerResult> {
    (!is_drawing(element.node)).then(|| handlers.walk_children(element.node, element.context))
}

fn formula(tex: &str, is_block: bool) -> Option<String> {
    let tex = one_line(tex, " ");
    let plain = tex.strip_prefix(r"{\displaystyle ");
    let tex = literal(plain.and_then(|it| it.strip_suffix('}')).unwrap_or(&tex));
    let markdown = match is_block {
        true => format!("\n\n$${tex}$$\n\n"),
        false => format!("${tex}$"),
    };
    (!tex.is_empty()).then_some(markdown)
}

fn text(node: &Node<'_>) -> String {
    let own = node.text().map(|it| it.to_string()).unwrap_or_default();
    own + &String::from_iter(node.children().iter().map(|child| text(&child)))
}

fn tex(node: &Node<'_>) -> String {
    let children = node.children();
    let elements = children.iter().filter(|child| child.tag_name().is_some());
    let parts = Vec::from_iter(elements.map(|child| tex(&child)));
    let group = |part: &String| match part.chars().count() {
        1 => part.clone(),
        _ => format!("{{{part}}}"),
    };
    match (node.tag_name().unwrap_or_default(), &parts[..]) {
        ("annotation" | "annotation-xml" | "mphantom", _) => String::new(),
        // These mark a product or a call, and are not shown.
        (_, []) => text(node)
            .trim()
            .replace(['\u{2061}', '\u{2062}', '\u{2063}'], ""),
        ("mfrac", [top, bottom])
            if node
                .attr("linethickness")
                .is_some_and(|it| it.starts_with('0')) =>
        {
            format!(r"{{{top} \atop {bottom}}}")
        }
        ("mfrac", [top, bottom]) => format!(r"\frac{{{top}}}{{{bottom}}}"),
        ("msqrt", _) => format!(r"\sqrt{{{}}}", parts.join(" ")),
        ("mroot", [base, index]) => format!(r"\sqrt[{index}]{{{base}}}"),
        ("msup" | "mover", [base, up]) => format!("{}^{}", group(base), group(up)),
        ("msub" | "munder", [base, down]) => format!("{}_{}", group(base), group(down)),
        ("msubsup" | "munderover", [base, down, up]) => {
            format!("{}_{}^{}", group(base), group(down), group(up))
        }
        ("mfenced", _) => format!("({})", parts.join(", ")),
        ("mtable", _) => format!(r"\begin{{matrix}} {} \end{{matrix}}", parts.join(r" \\ ")),
        ("mtr" | "mlabeledtr", _) => parts.join(" & "),
        _ => parts.join(" "),
    }
}
