//! Changes to files: judged first, and then made all together or not at all.

use std::fs::{File, TryLockError};
use std::io::Read;
use std::path::Path;
use std::time::{Duration, Instant};

use agent_core::tool::ToolError;
use agent_jail::fs::{JailError, Slot, Staged, Written};

use super::call::{Call, Result, count, refused, too_large};
use super::encoding::lossy_text;
use super::reviewed::{self, Source};
use super::workspace::{fingerprint, lock};

/// Whoever holds a file's lock longer than this is not a tool in mid-rename.
const LOCK_PATIENCE: Duration = Duration::from_secs(1);

/// New content for one file.
pub(super) struct Change {
    pub slot: Slot,
    /// What the new content was made from. `None` if there was no file.
    pub before: Option<Vec<u8>>,
    pub after: Vec<u8>,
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

/// Loads a file that is about to change, unless the model's picture of it is out of date.
pub(super) fn load(call: &Call, slot: &Slot, limit: usize) -> Result<Option<Vec<u8>>> {
    match content_of(slot, limit).map_err(refused)? {
        Some(content) if content.len() > limit => Err(too_large(slot.path(), limit)),
        Some(content) if call.workspace.is_stale(slot.path(), &content) => Err(stale(slot.path())),
        content => Ok(content),
    }
}

/// Makes the changes, and returns for each the lines that its result should end with.
pub(super) fn apply(call: &Call, changes: &[Change]) -> Result<Vec<String>> {
    let workspace = &call.workspace;
    reviewed::check_sources(call, changes.iter().map(Change::source))?;
    refuse_stand_ins(call, changes)?;
    lock(&workspace.history).check_room(changes, workspace.limits.undo_bytes)?;
    let mut staging = Staging::new(changes)?;
    call.still_wanted()?;
    let (kept, failure) = staging.commit(changes);
    for (change, written) in &kept {
        let (path, after) = (change.slot.path(), Some(fingerprint(&change.after)));
        workspace.remember(path, after);
        lock(&workspace.history).record(path, change.before.as_deref(), after, written.new_dirs);
    }
    failure.map_or_else(
        || {
            Ok(kept
                .iter()
                .map(|(_, written)| split_link_note(written))
                .collect())
        },
        Err,
    )
}

/// A mask or a marker that the model was shown must not replace what it stood for.
pub(super) fn refuse_stand_ins(call: &Call, changes: &[Change]) -> Result<()> {
    for change in changes {
        let old = lossy_text(change.before.as_deref().unwrap_or_default());
        let new = lossy_text(&change.after);
        if let Some(marker) = call.cx.redactor().introduced_marker(&old, &new) {
            return Err(stand_in_error(change.slot.path(), marker));
        }
    }
    Ok(())
}

pub(super) fn stand_in_error(path: &Path, marker: &str) -> ToolError {
    let text = format!(
        "`{marker}` stands for text that you were not shown, and is not what {path:?} holds. Nothing was \
         changed. Use edit_file to edit around it."
    );
    ToolError::new("placeholder_text", text)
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

/// All the new content, on disk but not in place: a full disk is met before any file has changed.
struct Staging(Vec<Staged>);

impl Staging {
    fn new(changes: &[Change]) -> Result<Self> {
        let staged = changes
            .iter()
            .map(|change| change.slot.stage(&change.after));
        staged
            .collect::<Result<_, _>>()
            .map(Self)
            .map_err(|error| ToolError::new(error.code(), format!("{error}. Nothing was changed.")))
    }

    /// Returns the changes that stand. After a failure those are only the ones that could not be undone.
    fn commit<'a>(
        &mut self,
        changes: &'a [Change],
    ) -> (Vec<(&'a Change, Written)>, Option<ToolError>) {
        let (mut done, deadline) = (Vec::new(), Instant::now() + LOCK_PATIENCE);
        let failure = changes
            .iter()
            .zip(self.0.drain(..))
            .try_for_each(|(change, staged)| {
                done.push((change, commit_if_unchanged(change, staged, deadline)?));
                Ok::<_, ToolError>(())
            });
        let Err(mut error) = failure else {
            return (done, None);
        };
        done.retain(|(change, _)| restore(&change.slot, change.before.as_deref()).is_err());
        let stuck: Vec<_> = done.iter().map(|(change, _)| change.slot.path()).collect();
        error.output.text += &match stuck.as_slice() {
            [] => "\nNothing was changed.".into(),
            _ => format!("\nThese files were changed and could not be restored: {stuck:?}"),
        };
        (done, Some(error))
    }
}

/// Looks once more, under the file's lock, so that another agent or process loses no change either.
fn commit_if_unchanged(change: &Change, staged: Staged, deadline: Instant) -> Result<Written> {
    let _held = change
        .slot
        .open_file()
        .ok()
        .inspect(|file| lock_until(file, deadline));
    let length = change.before.as_ref().map_or(0, Vec::len);
    if content_of(&change.slot, length).map_err(refused)? != change.before {
        return Err(stale(change.slot.path()));
    }
    staged.commit().map_err(refused)
}

fn lock_until(file: &File, deadline: Instant) {
    while matches!(file.try_lock(), Err(TryLockError::WouldBlock)) && Instant::now() < deadline {
        std::thread::sleep(Duration::from_millis(5));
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

    #[test]
    fn a_file_changed_after_staging_is_kept_and_the_rest_are_restored() {
        let dir = tempfile::tempdir().unwrap();
        let jail = Jail::open(dir.path()).unwrap();
        let changes = ["a", "b", "c"].map(|name| {
            jail.write(name, "old").unwrap();
            Change {
                slot: jail.slot(name).unwrap(),
                before: Some("old".into()),
                after: "new".into(),
            }
        });
        let mut staging = Staging::new(&changes).unwrap();
        fs::write(dir.path().join("b"), "the user's").unwrap();

        let (kept, failure) = staging.commit(&changes);
        assert!(kept.is_empty());
        assert_eq!(failure.unwrap().code.as_str(), "stale_file");
        let contents =
            ["a", "b", "c"].map(|name| fs::read_to_string(dir.path().join(name)).unwrap());
        assert_eq!(contents, ["old", "the user's", "old"]);
        assert_eq!(fs::read_dir(dir.path()).unwrap().count(), 3);
    }
}
