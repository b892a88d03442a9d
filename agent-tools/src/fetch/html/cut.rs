//! Cuts an article out of its page, around the elements that Readability chose.

use std::collections::{HashMap, HashSet};

use dom_query::{NodeId, NodeRef};

use super::boilerplate::{is_boilerplate, is_never_content, is_one_of};

/// How much text an element holds.
#[derive(Clone, Copy, Default)]
pub(super) struct TextStats {
    pub chars: usize,
    pub linked: usize,
    pub outside_boilerplate: usize,
    has_heading: bool,
    /// Code, a table or a formula.
    has_figure: bool,
}

#[derive(Default)]
pub(super) struct Cut {
    stats: HashMap<NodeId, TextStats>,
    /// For each element that has any, how many in it Readability chose.
    chosen: HashMap<NodeId, usize>,
}

impl Cut {
    /// The page's depth is bounded, so this and `prune` can recurse.
    pub fn measure(&mut self, node: &NodeRef, chosen: &HashSet<NodeId>) -> TextStats {
        let mut stats = TextStats::default();
        let Some(name) = node.node_name() else {
            stats.chars = node.text().split_whitespace().map(str::len).sum();
            stats.outside_boilerplate = stats.chars;
            return stats;
        };
        let mut chosen_count = usize::from(chosen.contains(&node.id));
        for child in node.children_it(false) {
            let part = self.measure(&child, chosen);
            stats.chars += part.chars;
            stats.linked += part.linked;
            stats.outside_boilerplate += part.outside_boilerplate;
            stats.has_heading |= part.has_heading;
            stats.has_figure |= part.has_figure;
            chosen_count += self.chosen.get(&child.id).unwrap_or(&0);
        }
        match &*name {
            "a" if node.has_attr("href") => stats.linked = stats.chars,
            "h1" | "h2" | "h3" | "h4" | "h5" | "h6" => {
                stats.has_heading = true;
                stats.linked = 0;
            }
            "pre" | "table" | "math" | "script" => {
                stats.has_figure = true;
                stats.linked = 0;
            }
            _ => {}
        }
        if is_never_content(node) {
            chosen_count = 0;
        }
        if chosen_count > 0 {
            self.chosen.insert(node.id, chosen_count);
        } else if is_boilerplate(node) {
            stats.outside_boilerplate = 0;
        }
        self.stats.insert(node.id, stats);
        stats
    }

    fn stats(&self, node: &NodeRef) -> TextStats {
        self.stats.get(&node.id).copied().unwrap_or_default()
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
            let stats = self.stats(other);
            other.id != node.id && is_alike && stats.has_heading && self.is_prose(stats)
        };
        let siblings = node.parent().map(|parent| parent.element_children());
        self.stats(node).has_heading && siblings.iter().flatten().any(is_twin)
    }

    fn is_prose(&self, stats: TextStats) -> bool {
        stats.outside_boilerplate > 0 && 3 * stats.linked < stats.chars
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

    /// A doubtful element is kept inside the core, and dropped outside it.
    fn keeps(&self, parent: &NodeRef, child: &NodeRef, in_core: bool) -> bool {
        if self.chosen.contains_key(&child.id) || is_boilerplate(child) {
            return self.chosen.contains_key(&child.id);
        }
        let stats = self.stats(child);
        let is_link_block = is_one_of(child, "div section header ul ol dl p a")
            && stats.chars > 0
            && !stats.has_figure
            && !self.is_prose(stats);
        // A parent that Readability did not choose was measured with its links, and was kept all the same.
        let is_part_of_kept_text = || child.has_name("a") && !self.chosen.contains_key(&parent.id);
        !is_link_block
            || is_part_of_kept_text()
            || in_core && (stats.has_heading || !child.has_name("div"))
    }
}
