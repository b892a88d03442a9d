//! Tells files that the agent made from files that it only moved. A restore must never delete the last copy of those.

use std::collections::HashSet;

use agent_core::store::BlobId;
use agent_jail::changes::Author;

use super::node::{Identity, Node, Time};
use super::timeline::Change;

/// What is known of the files and folders that were there before the agent's work.
#[derive(Default)]
pub(super) struct Origins {
    /// Those that a checkpoint saw.
    seen: HashSet<Identity>,
    /// The last scan before the agent's first change. The others, as in an ignored folder, are older than that.
    start: Option<Time>,
    /// What the paths that need no move hold.
    staying: Vec<Node>,
}

/// The files and folders that a plan leaves at the paths which have changed.
pub(super) struct Survivors<'a> {
    origins: &'a Origins,
    identities: HashSet<Identity>,
    contents: HashSet<&'a BlobId>,
}

impl Origins {
    /// Takes in one path's changes, and what it should return to.
    pub fn learn(&mut self, changes: &[&Change], then: Option<&Node>) {
        let first = changes.first().and_then(|change| change.before.as_ref());
        let nodes = first.into_iter().chain(then);
        self.seen.extend(nodes.filter_map(Node::identity));
        let agents = changes.iter().filter(|it| it.author != Author::Other);
        self.start = agents.map(|it| it.not_before).chain(self.start).min();
    }

    pub fn stays(&mut self, node: Option<Node>) {
        self.staying.extend(node);
    }

    pub fn survivors<'a>(&'a self, returning: impl Iterator<Item = &'a Node>) -> Survivors<'a> {
        let nodes = Vec::from_iter(returning.chain(&self.staying));
        Survivors {
            origins: self,
            identities: nodes.iter().filter_map(|it| it.identity()).collect(),
            contents: nodes.iter().filter_map(|it| it.content()).collect(),
        }
    }
}

impl Survivors<'_> {
    /// Whether putting `then` in the place of `node` takes away the last of something that the agent did not make.
    pub fn would_lose(&self, node: &Node, then: Option<&Node>) -> bool {
        let Some(identity) = node.identity().filter(|it| !self.identities.contains(it)) else {
            return false;
        };
        let Origins { seen, start, .. } = self.origins;
        let was_seen = seen.contains(&identity);
        let is_old = start.is_some_and(|start| identity.is_older_than(start));
        let Some(content) = node.content() else {
            // What a folder holds is judged file by file, if it was seen.
            return is_old && !was_seen && !then.is_some_and(Node::is_folder);
        };
        let replacement = then.and_then(Node::identity);
        let is_edit = replacement.is_some_and(|it| it.is_as_old_as(identity));
        let has_copy = node.shared_inode().is_some() || self.contents.contains(content);
        (was_seen || is_old) && !is_edit && !has_copy
    }
}
