//! Running the HTML parser without keeping a tree, to learn what a page would cost.

use std::borrow::Cow;
use std::cell::Cell;
use std::rc::Rc;
use std::time::Instant;

use encoding_rs::Encoding;
use html5ever::tendril::{StrTendril, TendrilSink};
use html5ever::tree_builder::{ElementFlags, NodeOrText, QuirksMode, TreeBuilderOpts, TreeSink};
use html5ever::{Attribute, ParseOpts, Parser, QualName, TokenizerResult, local_name, ns};

use super::limits::{MAX_DEPTH, steps};

/// Browsers look through 1,024 bytes before parsing, and honour a later `<meta>` by starting again.
const CHARSET_SEARCH_BYTES: usize = 4096;
/// The bytes of markup that an element is taken to need. Real pages spend several times as many.
const ELEMENT_WEIGHT: usize = 16;
/// Lets a small page be as dense as it likes.
const FREE_WEIGHT: usize = 1 << 20;
const MAX_MERGED: usize = 256;

/// Whether the page parses by `deadline`, into a tree no larger than its text accounts for.
pub(super) fn is_affordable(html: &str, deadline: Instant) -> bool {
    let mut parser = parser();
    steps(html).all(|step| {
        parser.process(step.into());
        let tally = &parser.tokenizer.sink.sink;
        // The parser holds an open element once, or twice if it is a formatting element.
        Rc::strong_count(&tally.held) <= 2 * MAX_DEPTH
            && tally.weight.get() <= 2 * html.len() + FREE_WEIGHT
            && tally.merged.get() <= MAX_MERGED
            && Instant::now() < deadline
    })
}

/// The charset that a `<meta>` near the start declares.
pub(in crate::fetch) fn declared_charset(html: &[u8]) -> Option<&'static Encoding> {
    let parser = parser();
    let start = String::from_utf8_lossy(&html[..html.len().min(CHARSET_SEARCH_BYTES)]);
    parser.input_buffer.push_back((*start).into());
    loop {
        match parser.tokenizer.feed(&parser.input_buffer) {
            // A declaration that could be read as ASCII cannot be in UTF-16, whatever it says.
            TokenizerResult::EncodingIndicator(label) => {
                return Encoding::for_label(label.as_bytes()).map(Encoding::output_encoding);
            }
            TokenizerResult::Script(_) => {}
            TokenizerResult::Done => return None,
        }
    }
}

fn parser() -> Parser<Tally> {
    let tree_builder = TreeBuilderOpts {
        scripting_enabled: false,
        ..Default::default()
    };
    html5ever::parse_document(
        Tally::default(),
        ParseOpts {
            tree_builder,
            ..Default::default()
        },
    )
}

#[derive(Default)]
struct Tally {
    /// Shared with every node, so it counts those that the parser still holds.
    held: Rc<()>,
    /// The size of the elements made. Error recovery copies elements, without limit.
    weight: Cell<usize>,
    /// Repeats of `<html>` and `<body>`, and their attributes. Each is compared with all before it.
    merged: Cell<usize>,
}

#[derive(Clone)]
struct Node {
    identity: Rc<(QualName, ElementFlags)>,
    _held: Rc<()>,
}

impl Tally {
    fn node(&self, name: QualName, flags: ElementFlags) -> Node {
        Node {
            identity: Rc::new((name, flags)),
            _held: self.held.clone(),
        }
    }

    fn nameless(&self) -> Node {
        self.node(
            QualName::new(None, ns!(), local_name!("")),
            ElementFlags::default(),
        )
    }
}

impl TreeSink for Tally {
    type Handle = Node;
    type Output = ();
    type ElemName<'a> = &'a QualName;

    fn create_element(
        &self,
        name: QualName,
        attributes: Vec<Attribute>,
        flags: ElementFlags,
    ) -> Node {
        let attributes: usize = attributes
            .iter()
            .map(|attribute| " a".len() + attribute.value.len())
            .sum();
        self.weight
            .update(|weight| weight + ELEMENT_WEIGHT + attributes);
        self.node(name, flags)
    }

    fn add_attrs_if_missing(&self, _: &Node, attributes: Vec<Attribute>) {
        self.merged.update(|merged| merged + 1 + attributes.len());
    }

    fn elem_name<'a>(&'a self, node: &'a Node) -> &'a QualName {
        &node.identity.0
    }

    fn is_mathml_annotation_xml_integration_point(&self, node: &Node) -> bool {
        node.identity.1.mathml_annotation_xml_integration_point
    }

    fn same_node(&self, a: &Node, b: &Node) -> bool {
        Rc::ptr_eq(&a.identity, &b.identity)
    }

    fn get_document(&self) -> Node {
        self.nameless()
    }

    fn get_template_contents(&self, _: &Node) -> Node {
        self.nameless()
    }

    fn create_comment(&self, _: StrTendril) -> Node {
        self.nameless()
    }

    fn create_pi(&self, _: StrTendril, _: StrTendril) -> Node {
        self.nameless()
    }

    fn finish(self) {}
    fn parse_error(&self, _: Cow<'static, str>) {}
    fn set_quirks_mode(&self, _: QuirksMode) {}
    fn append(&self, _: &Node, _: NodeOrText<Node>) {}
    fn append_based_on_parent_node(&self, _: &Node, _: &Node, _: NodeOrText<Node>) {}
    fn append_before_sibling(&self, _: &Node, _: NodeOrText<Node>) {}
    fn append_doctype_to_document(&self, _: StrTendril, _: StrTendril, _: StrTendril) {}
    fn remove_from_parent(&self, _: &Node) {}
    fn reparent_children(&self, _: &Node, _: &Node) {}
}
