//! Changes to files: judged first, and then made all together or not at all.

use std::io::Read;
use std::path::Path;

use agent_core::tool::ToolError;
use agent_jail::fs::{JailError, Slot, Staged, Written};

use super::call::Call;
use super::encoding::lossy_text;
use super::error::{Result, refused, too_large};
use super::fingerprint::{changed_at, fingerprint};
use super::lock::Locks;
use super::plural::count;
use super::reviewed::{self, Source};
use super::seen::{Parts, Seen};
use crate::activity::command_ran_at;
use crate::lock::lock;

/// What becomes of one file.
pub(super) struct Change {
    pub slot: Slot,
    /// What the change was made from. `None` if there was no file.
    pub before: Option<Vec<u8>>,
    /// `None` if there will be no file.
    pub after: Option<Vec<u8>>,
}

/// How much of a file's content a change replaces.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Extent {
    Whole,
    /// Only text that the model has spelled out.
    Matched,
}

impl Change {
    pub fn source(&self) -> Source<'_> {
        (self.slot.path(), self.before.as_deref())
    }
}

/// A file's content now, cut one byte past `limit`. `None` if there is no file.
pub(super) fn content_of(slot: &Slot, limit: usize) -> Result<Option<Vec<u8>>, JailError> {
    let mut content = Vec::new();
    match slot.open_file() {
        Ok(file) => file
            .take((limit as u64).saturating_add(1))
            .read_to_end(&mut content),
        Err(error) if error.is_not_found() => return Ok(None),
        Err(error) => return Err(error),
    }
    .map_err(|cause| JailError::io(slot.path(), cause))?;
    Ok(Some(content))
}

pub(super) fn content_within(slot: &Slot, limit: usize) -> Result<Option<Vec<u8>>> {
    match content_of(slot, limit).map_err(refused)? {
        Some(content) if content.len() > limit => Err(too_large(slot.path(), limit)),
        content => Ok(content),
    }
}

/// Loads a file that is about to change, unless that could undo work which the model has not seen.
pub(super) fn load(
    call: &Call,
    slot: &Slot,
    limit: usize,
    extent: Extent,
) -> Result<Option<Vec<u8>>> {
    let Some(content) = content_within(slot, limit)? else {
        return Ok(None);
    };
    let is_fresh = |seen: Seen| match extent {
        Extent::Whole => seen.is_of(&fingerprint(&content)) && !seen.is_outdated,
        Extent::Matched => seen.is_of(&fingerprint(&content)) || changed_by_command(call, slot),
    };
    let seen = call.workspace.seen.recall(&call.cx, slot.path());
    match seen.is_none_or(is_fresh) {
        true => Ok(Some(content)),
        false => Err(stale(slot.path())),
    }
}

fn changed_by_command(call: &Call, slot: &Slot) -> bool {
    let metadata = slot.open_file().ok().and_then(|file| file.metadata().ok());
    metadata.is_some_and(|it| command_ran_at(&call.cx, &call.workspace.jail, changed_at(&it)))
}

/// Refuses changes that are not what was reviewed, or that could not be undone.
pub(super) fn admit(call: &Call, changes: &[Change]) -> Result<()> {
    let workspace = &call.workspace;
    let sources = changes.iter().map(Change::source);
    reviewed::check_sources(call, sources.clone())?;
    lock(&workspace.history).check_room(sources, workspace.limits.undo_bytes)
}

/// Checks the files once more just before the first rename, since other programs may ignore the locks.
pub(super) fn confirm(changes: &[Change], locks: &Locks) -> Result<()> {
    for change in changes {
        if !locks.protects(&change.slot) || !holds(&change.slot, change.before.as_deref()) {
            return Err(stale(change.slot.path()));
        }
    }
    Ok(())
}

fn holds(slot: &Slot, content: Option<&[u8]>) -> bool {
    content_of(slot, content.map_or(0, <[u8]>::len)).is_ok_and(|now| now.as_deref() == content)
}

/// Writes the new contents, and returns for each the lines that its result should end with.
pub(super) fn apply(
    call: &Call,
    changes: &[Change],
    extent: Extent,
    locks: &Locks,
) -> Result<Vec<String>> {
    admit(call, changes)?;
    let mut staging = Staging::new(changes)?;
    call.check_cancelled()?;
    confirm(changes, locks)?;
    let (kept, failure) = staging.commit(changes);
    for (change, written) in &kept {
        record(call, change, extent, written);
    }
    let notes = kept.iter().map(|(_, written)| split_link_note(written));
    failure.map_or_else(|| Ok(notes.collect()), Err)
}

fn record(call: &Call, change: &Change, extent: Extent, written: &Written) {
    let memory = &call.workspace.seen;
    let (path, before) = change.source();
    let [old, new] = [before, change.after.as_deref()].map(Option::unwrap_or_default);
    let content = fingerprint(new);
    let mut seen = Seen::new(&content, Parts::default());
    match memory.recall(&call.cx, path) {
        _ if extent == Extent::Whole => seen.parts = Parts::whole(),
        Some(earlier) if earlier.is_outdated || !earlier.is_of(&fingerprint(old)) => {
            seen.is_outdated = true;
        }
        Some(earlier) => seen.parts = earlier.parts.after_edit(&lossy_text(old), &lossy_text(new)),
        None => {}
    }
    memory.remember(&call.cx, path, seen);
    lock(&call.workspace.history).record(path, before, Some(content), written.new_dirs);
}

fn stale(path: &Path) -> ToolError {
    let text =
        format!("{path:?} has changed since you last read or wrote it. Read it again, then retry.");
    ToolError::new("stale_file", text)
}

fn split_link_note(written: &Written) -> String {
    match written.other_links as usize {
        0 => String::new(),
        links => {
            format!(
                "\n[the file was hard-linked: its {} kept the old bytes]",
                count(links, "other name")
            )
        }
    }
}

/// All the new content, in temporary files, so that a full disk is noticed before any file has changed.
struct Staging(Vec<Staged>);

impl Staging {
    fn new(changes: &[Change]) -> Result<Self> {
        let staged = changes.iter().map(|change| {
            change
                .slot
                .stage(change.after.as_deref().unwrap_or_default())
        });
        staged
            .collect::<Result<_, _>>()
            .map(Self)
            .map_err(|error| ToolError::new(error.code(), format!("{error}. Nothing was changed.")))
    }

    /// Returns the changes that are now on disk. After a failure, those are the ones that could not be undone.
    fn commit<'a>(
        &mut self,
        changes: &'a [Change],
    ) -> (Vec<(&'a Change, Written)>, Option<ToolError>) {
        let mut done = Vec::new();
        let failure = changes
            .iter()
            .zip(self.0.drain(..))
            .try_for_each(|(change, staged)| {
                done.push((change, staged.commit().map_err(refused)?));
                Ok::<_, ToolError>(())
            });
        let Err(mut error) = failure else {
            return (done, None);
        };
        // The new files are not locked, so another process may have edited one already.
        let take_back = |change: &Change| {
            holds(&change.slot, change.after.as_deref())
                && restore(&change.slot, change.before.as_deref()).is_ok()
        };
        done.retain(|(change, _)| !take_back(change));
        let stuck: Vec<_> = done.iter().map(|(change, _)| change.slot.path()).collect();
        error.output.text += &match stuck.as_slice() {
            [] => "\nNothing was changed.".into(),
            _ => format!("\nThese files were changed and could not be restored: {stuck:?}"),
        };
        (done, Some(error))
    }
}

/// Puts `content` back, or removes the file if there was none. Returns how many folders that created.
pub(super) fn restore(slot: &Slot, content: Option<&[u8]>) -> Result<usize, JailError> {
    match content {
        Some(content) => slot
            .stage(content)?
            .commit()
            .map(|written| written.new_dirs),
        None => slot.remove().map(|()| 0),
    }
}

#[cfg(test)]
mod tests {
    use std::fs;

    use agent_jail::fs::Jail;

    use super::*;

    fn changes(jail: &Jail) -> [Change; 3] {
        ["a", "b", "c"].map(|name| {
            jail.write(name, "old").unwrap();
            Change {
                slot: jail.slot(name).unwrap(),
                before: Some("old".into()),
                after: Some("new".into()),
            }
        })
    }

    #[test]
    fn a_file_changed_after_it_was_locked_is_noticed() {
        let dir = tempfile::tempdir().unwrap();
        let jail = Jail::open(dir.path()).unwrap();
        let changes = changes(&jail);
        let paths = changes.iter().map(|it| it.slot.path().into()).collect();
        let locks = Locks::take(&jail, paths, || true).unwrap();
        assert!(confirm(&changes, &locks).is_ok());

        fs::write(dir.path().join("b"), "the user's").unwrap();
        assert!(confirm(&changes, &locks).is_err());
        jail.write("b", "old").unwrap();
        assert!(confirm(&changes, &locks).is_err(), "it is no longer locked");
    }

    #[test]
    fn when_a_rename_fails_the_earlier_files_are_restored() {
        let dir = tempfile::tempdir().unwrap();
        let changes = changes(&Jail::open(dir.path()).unwrap());
        let mut staging = Staging::new(&changes).unwrap();
        fs::remove_file(dir.path().join("b")).unwrap();
        fs::create_dir(dir.path().join("b")).unwrap();

        let (kept, failure) = staging.commit(&changes);
        assert!(kept.is_empty() && failure.is_some());
        let contents = ["a", "c"].map(|name| fs::read_to_string(dir.path().join(name)).unwrap());
        assert_eq!(contents, ["old", "old"]);
        assert_eq!(fs::read_dir(dir.path()).unwrap().count(), 3);
    }
}
