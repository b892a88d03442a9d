//! Knows menus, banners and comments by their markup.

use dom_query::NodeRef;

const TAGS: &str = "nav aside footer form button dialog select";
const ROLES: &str =
    "navigation banner complementary contentinfo search dialog alertdialog menu menubar";
/// In the class of an `<aside>` that belongs to the text.
const NOTES: [&str; 3] = ["note", "admonition", "callout"];
/// In a class or an id.
const WORDS: &str = "ad ads advert advertisement banner breadcrumb breadcrumbs comment comments consent cookie \
    cookies disqus editsection footer menu modal nav navbar navbox navigation newsletter pager pagination \
    popup promo recommended related share sharing sidebar signup social sponsor sponsored subscribe toc";

pub(super) fn is_boilerplate(element: &NodeRef) -> bool {
    let tag = element.node_name().unwrap_or_default();
    let class = element.attr_or("class", "");
    let is_note = NOTES.iter().any(|word| class.contains(word));
    let has_word = |names: &str| names.split([' ', '-', '_']).any(|word| lists(WORDS, word));
    lists(TAGS, &tag) && !is_note
        || lists(ROLES, &element.attr_or("role", ""))
        || has_word(&class)
        || has_word(&element.attr_or("id", "")) && !is_named_after_its_subject(element)
}

/// Documentation gives a heading or a section the id of its subject, which may well be comments or cookies.
fn is_named_after_its_subject(element: &NodeRef) -> bool {
    let is_bare_section = element.has_name("section") && !element.has_attr("class");
    let holds_posts = || {
        element
            .children_it(false)
            .any(|it| is_one_of(&it, "form article ol"))
    };
    is_one_of(element, "h1 h2 h3 h4 h5 h6 a span dt")
        || element.has_class("section")
        || is_bare_section && !holds_posts()
}

pub(super) fn is_one_of(element: &NodeRef, tags: &str) -> bool {
    element.node_name().is_some_and(|tag| lists(tags, &tag))
}

fn lists(words: &str, word: &str) -> bool {
    let mut words = words.split_ascii_whitespace();
    !word.is_empty() && words.any(|listed| listed.eq_ignore_ascii_case(word))
}

/// What Readability lets through although it is boilerplate: menus, and a wiki's links to edit.
pub(super) fn is_never_content(element: &NodeRef) -> bool {
    element.has_name("nav") || element.has_class("mw-editsection")
}
