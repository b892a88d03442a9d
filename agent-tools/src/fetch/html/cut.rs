//! Cuts an article out of its page, around the elements that Readability chose.

use std::collections::{HashMap, HashSet};

use dom_query::{NodeId, NodeRef};

use super::furniture::{is_furniture, is_never_content, is_one_of};

/// How much text an element holds.
#[derive(Clone, Copy, Default)]
pub(super) struct Weight {
    pub chars: usize,
    pub linked: usize,
    pub outside_furniture: usize,
    has_heading: bool,
    /// Code, a table or a formula.
    has_exhibit: bool,
}

#[derive(Default)]
pub(super) struct Cut {
    weights: HashMap<NodeId, Weight>,
    /// For each element that has any, how many in it Readability chose.
    chosen: HashMap<NodeId, usize>,
}

impl Cut {
    /// The page's depth is bounded, so this and `prune` can recurse.
    pub fn weigh(&mut self, node: &NodeRef, chosen: &HashSet<NodeId>) -> Weight {
        let mut weight = Weight::default();
        let Some(name) = node.node_name() else {
            weight.chars = node.text().split_whitespace().map(str::len).sum();
            weight.outside_furniture = weight.chars;
            return weight;
        };
        let mut chosen_count = usize::from(chosen.contains(&node.id));
        for child in node.children_it(false) {
            let part = self.weigh(&child, chosen);
            weight.chars += part.chars;
            weight.linked += part.linked;
            weight.outside_furniture += part.outside_furniture;
            weight.has_heading |= part.has_heading;
            weight.has_exhibit |= part.has_exhibit;
            chosen_count += self.chosen.get(&child.id).unwrap_or(&0);
        }
        match &*name {
            "a" if node.has_attr("href") => weight.linked = weight.chars,
            "h1" | "h2" | "h3" | "h4" | "h5" | "h6" => {
                (weight.has_heading, weight.linked) = (true, 0)
            }
            "pre" | "table" | "math" | "script" => (weight.has_exhibit, weight.linked) = (true, 0),
            _ => {}
        }
        if is_never_content(node) {
            chosen_count = 0;
        }
        if chosen_count > 0 {
            self.chosen.insert(node.id, chosen_count);
        } else if is_furniture(node) {
            weight.outside_furniture = 0;
        }
        self.weights.insert(node.id, weight);
        weight
    }

    fn weight(&self, node: &NodeRef) -> Weight {
        self.weights.get(&node.id).copied().unwrap_or_default()
    }

    /// The innermost element around all that Readability chose.
    pub fn core<'a>(&self, body: NodeRef<'a>) -> Option<NodeRef<'a>> {
        let all = self.chosen.get(&body.id)?;
        let holds_all = |child: &NodeRef| self.chosen.get(&child.id) == Some(all);
        std::iter::successors(Some(body), |node| node.children_it(false).find(holds_all)).last()
    }

    /// Readability often takes the body without its lead, or one section of several.
    pub fn widened<'a>(&self, core: NodeRef<'a>) -> NodeRef<'a> {
        let mut root = core;
        let way_up = std::iter::successors(Some(core), NodeRef::parent);
        for node in way_up.take_while(|node| !node.has_name("body")) {
            if self.is_one_section_of_several(&node) {
                root = node.parent().unwrap_or(node);
            } else if node.is("article, main, [role=main]") {
                return node;
            }
        }
        root
    }

    fn is_one_section_of_several(&self, node: &NodeRef) -> bool {
        let is_twin = |other: &NodeRef| {
            let is_alike = other.node_name() == node.node_name() && other.class() == node.class();
            let weight = self.weight(other);
            other.id != node.id && is_alike && weight.has_heading && self.is_prose(weight)
        };
        let siblings = node.parent().map(|parent| parent.element_children());
        self.weight(node).has_heading && siblings.iter().flatten().any(is_twin)
    }

    fn is_prose(&self, weight: Weight) -> bool {
        weight.outside_furniture > 0 && 3 * weight.linked < weight.chars
    }

    pub fn prune(&self, node: &NodeRef, core: &NodeRef, in_core: bool) {
        for child in node.element_children() {
            if !self.keeps(node, &child, in_core) {
                child.remove_from_parent();
            } else if !is_one_of(&child, "pre code math") {
                self.prune(&child, core, in_core || child.id == core.id);
            }
        }
    }

    /// Within the core, what is in doubt stays. Around it, that goes.
    fn keeps(&self, parent: &NodeRef, child: &NodeRef, in_core: bool) -> bool {
        if self.chosen.contains_key(&child.id) || is_furniture(child) {
            return self.chosen.contains_key(&child.id);
        }
        let weight = self.weight(child);
        let is_link_block = is_one_of(child, "div section header ul ol dl p a")
            && weight.chars > 0
            && !weight.has_exhibit
            && !self.is_prose(weight);
        // A parent that Readability did not choose was weighed, and kept, with its links.
        let is_part_of_kept_text = || child.has_name("a") && !self.chosen.contains_key(&parent.id);
        !is_link_block
            || is_part_of_kept_text()
            || in_core && (weight.has_heading || !child.has_name("div"))
    }
}
