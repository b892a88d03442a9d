//! Finds a page's article.
//!
//! Readability says where it is, but its own copy drops code, tables and headings that it mistakes for clutter. So
//! the article is cut from the page itself, and only what is plainly no part of it is left out.

use std::collections::HashSet;

use dom_query::{Document, NodeId, NodeRef, Selection};
use dom_smoothie::{ParsePolicy, Readability};

use super::cut::Cut;
use super::markup::one_line;

/// Tells which element of the page one of Readability's came from.
const NUMBER: &str = "data-element-number";
/// Less text than this is no article.
const LEAST_CHARS: usize = 200;
/// An article shorter than this must be much of its page, or else it is one entry of a list.
const SHORT_CHARS: usize = 2_000;
/// Readability cannot be interrupted, and takes time in proportion to the depth of all elements together.
const MOST_LEVELS: usize = 2_000_000;

/// Real pages stay under this.
const MAX_DEPTH: usize = 100;

pub(super) struct Article {
    /// The page's title, unless the article's first heading says the same.
    pub title: Option<String>,
    pub html: String,
}

/// `None` if the page has no article, or has nothing else.
pub(super) fn find(page: &Document) -> Option<Article> {
    page.select("style, svg, iframe, script:not([type^='math/tex'])")
        .remove();
    let depths = elements_of(page)
        .into_iter()
        .map(|it| it.ancestors_it(None).count());
    let (levels, deepest) = depths.fold((0, 0), |(sum, most), it| (sum + it, it.max(most)));
    if levels > MOST_LEVELS || deepest > MAX_DEPTH {
        return None;
    }
    // The strict policy skips whatever has a class such as `sidebar`, which some sites put around everything.
    let policies = [ParsePolicy::Strict, ParsePolicy::Moderate];
    policies
        .into_iter()
        .find_map(|policy| cut_out(&page.clone(), policy))
}

fn cut_out(page: &Document, policy: ParsePolicy) -> Option<Article> {
    let (title, chosen) = ask_readability(page, policy)?;
    let body = page.body()?;
    let mut cut = Cut::default();
    let everything = cut.measure(&body, &chosen);
    let core = cut.core(body)?;
    let root = cut.widened(core);
    cut.prune(&root, &core, root.id == core.id);
    name_images(root);

    let kept = cut.measure(&root, &chosen);
    let is_one_of_many =
        kept.chars < SHORT_CHARS && 2 * kept.chars < everything.outside_boilerplate;
    let is_index = 2 * kept.linked > kept.chars;
    let is_article = kept.chars >= LEAST_CHARS && !is_one_of_many && !is_index;
    (is_article && kept.chars < everything.chars).then(|| Article {
        title: Some(one_line(&title, " ")).filter(|title| !is_headed(root, title)),
        html: markup_of(root),
    })
}

fn elements_of(page: &Document) -> Vec<NodeRef<'_>> {
    let nodes = page.body().map(|body| body.descendants());
    nodes
        .into_iter()
        .flatten()
        .filter(NodeRef::is_element)
        .collect()
}

/// The title, and the elements whose own text Readability keeps.
fn ask_readability(page: &Document, policy: ParsePolicy) -> Option<(String, HashSet<NodeId>)> {
    let elements = elements_of(page);
    for (number, element) in elements.iter().enumerate() {
        if element.children_it(false).any(|it| it.is_nonempty_text()) {
            element.set_attr(NUMBER, &number.to_string());
        }
    }
    let mut readability = Readability::with_document(page.clone(), None, None).ok()?;
    let title = readability.parse_with_policy(policy).ok()?.title;
    let kept = readability
        .doc
        .select(&format!("#readability-page-1 [{NUMBER}]"));
    let original = |node: &NodeRef| {
        let number: usize = node.attr(NUMBER)?.parse().ok()?;
        Some(elements.get(number)?.id)
    };
    Some((title, kept.nodes().iter().filter_map(original).collect()))
}

/// A site often adds its name to the title.
fn is_headed(root: NodeRef, title: &str) -> bool {
    let heading = one_line(&Selection::from(root).select_single("h1, h2").text(), " ");
    heading.contains(title) || 3 * heading.len() > title.len() && title.contains(&heading)
}

/// The tool cannot show an image, so its description is all that it adds. An icon in a table has its file's name.
fn name_images(root: NodeRef) {
    for image in Selection::from(root).select("img").nodes() {
        let is_in_cell = image.parent().is_some_and(|it| it.has_name("td"));
        if is_in_cell && image.attr_or("alt", "").is_empty() {
            let source = image.attr_or("src", "");
            let name = source.rsplit('/').next().and_then(|it| it.split_once('.'));
            image.set_attr("alt", name.map_or("", |(stem, _)| stem));
        }
        image.remove_attr("src");
    }
}

/// A cell or a row means nothing outside its table.
fn markup_of(root: NodeRef) -> String {
    match root.node_name().as_deref() {
        Some("td" | "th" | "body") => root.inner_html().into(),
        Some("tr" | "tbody" | "thead" | "tfoot") => format!("<table>{}</table>", root.html()),
        _ => root.html().into(),
    }
}
