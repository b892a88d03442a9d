//! The old content that checkpoints hold.

use std::cell::LazyCell;
use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, Weak};

use agent_core::tool::ToolError;
use agent_jail::fs::Attributes;

use super::fingerprint::{Fingerprint, fingerprint};
use crate::lock::lock;

pub(super) type Touched = BTreeMap<PathBuf, TouchedFile>;

#[derive(Clone)]
pub(super) struct TouchedFile {
    pub original: Arc<Original>,
    /// What the tools last left there. `None` if they removed the file.
    pub latest: Option<Fingerprint>,
    /// Something else changed the file between two changes by the tools.
    pub shared: bool,
    /// The attributes of the first file that was removed from this path. A file created there later would lack them.
    pub attributes: Option<Attributes>,
}

/// A file as it was before a change, shared by all the checkpoints that need it.
pub(super) struct Original {
    pub content: Option<Vec<u8>>,
    /// How many of its innermost folders the change created.
    pub new_dirs: usize,
}

/// The checkpoints of a workspace. It keeps none alive, so without one nothing is stored.
#[derive(Default)]
pub(super) struct History {
    checkpoints: Vec<Weak<Mutex<Touched>>>,
    originals: Vec<Weak<Original>>,
}

impl History {
    pub fn begin_checkpoint(&mut self) -> Arc<Mutex<Touched>> {
        let touched = Arc::default();
        self.checkpoints
            .retain(|checkpoint| checkpoint.strong_count() > 0);
        self.checkpoints.push(Arc::downgrade(&touched));
        touched
    }

    pub fn live(&self) -> impl Iterator<Item = Arc<Mutex<Touched>>> {
        self.checkpoints.iter().filter_map(Weak::upgrade)
    }

    /// Refuses to change files, each given with its content, that a checkpoint could not restore.
    pub fn check_room<'a>(
        &mut self,
        files: impl Iterator<Item = (&'a Path, Option<&'a [u8]>)>,
        limit: usize,
    ) -> Result<(), ToolError> {
        let size = |content: &Option<Vec<u8>>| content.as_ref().map_or(0, Vec::len);
        self.originals
            .retain(|original| original.strong_count() > 0);
        let held: usize = self
            .originals
            .iter()
            .filter_map(Weak::upgrade)
            .map(|it| size(&it.content))
            .sum();
        let is_first = |path: &Path| self.live().any(|it| !lock(&it).contains_key(path));
        let needed: usize = files
            .filter(|(path, _)| is_first(path))
            .map(|(_, content)| content.map_or(0, <[u8]>::len))
            .sum();
        if needed > 0 && held + needed > limit {
            let text = format!(
                "Nothing was changed: keeping the old content for undo would go over {limit} bytes. The host \
                 must drop a checkpoint or raise `undo_bytes`."
            );
            return Err(ToolError::new("undo_full", text));
        }
        Ok(())
    }

    /// Notes that a file was deleted or moved away.
    pub fn record_removal(&mut self, path: &Path, before: Option<&[u8]>, attributes: &Attributes) {
        self.record(path, before, None, 0);
        for touched in self.live() {
            if let Some(file) = lock(&touched).get_mut(path) {
                file.attributes.get_or_insert_with(|| attributes.clone());
            }
        }
    }

    /// Notes a change from `before` to `after`, which created `new_dirs` folders.
    pub fn record(
        &mut self,
        path: &Path,
        before: Option<&[u8]>,
        after: Option<Fingerprint>,
        new_dirs: usize,
    ) {
        let mut original = None;
        let found = LazyCell::new(|| before.map(fingerprint));
        for touched in self.live() {
            let mut touched = lock(&touched);
            if let Some(file) = touched.get_mut(path) {
                // A file that was put back as it was, by whatever means, holds nobody else's work.
                file.shared = before != file.original.content.as_deref()
                    && (file.shared || file.latest != *found);
                file.latest = after;
            } else {
                let original = original.get_or_insert_with(|| {
                    Arc::new(Original {
                        content: before.map(Vec::from),
                        new_dirs,
                    })
                });
                touched.insert(
                    path.into(),
                    TouchedFile {
                        original: original.clone(),
                        latest: after,
                        shared: false,
                        attributes: None,
                    },
                );
            }
        }
        self.originals.extend(original.as_ref().map(Arc::downgrade));
    }
}
