//! A run on disk, as a list of changes.

use std::borrow::Cow;
use std::io;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, PoisonError};

use serde::{Deserialize, Serialize};

use super::history::{History, Saved};
use super::{Progress, Run, Setup};
use crate::message::Message;
use crate::stored::{LineFile, Version, naming, unblock};

/// One line. It records the state reached and not the events behind it, so reading it runs none of the loop's
/// logic, and a later release that decides things differently reads the same run.
#[derive(Serialize, Deserialize)]
struct Entry<'a> {
    version: Version,
    /// Present when it differs from the line before.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    setup: Option<Cow<'a, Setup>>,
    /// How many messages stay as they were.
    keep: usize,
    append: Cow<'a, [Message]>,
    progress: Cow<'a, Progress>,
}

/// An append-only file from which one run can be resumed after a crash, or in another process.
///
/// No finished call runs twice, and a call that was in flight is reported to the model as of unknown outcome.
/// The file holds the conversation, so it is created readable by its owner alone; keep it outside the jail.
///
/// ```
/// use agent_core::{Agent, run::Journal, testing::ScriptedProvider};
///
/// # #[tokio::main(flavor = "current_thread")] async fn main() -> std::io::Result<()> {
/// # let folder = tempfile::tempdir()?;
/// # let path = folder.path().join("task.journal");
/// let agent = Agent::new(ScriptedProvider::new().say("Done."));
/// let (journal, saved) = Journal::open(path).await?;
/// let run = saved.unwrap_or_else(|| agent.new_run("Tidy the docs."));
/// let outcome = agent.drive(run).with_journal(journal).await;
/// # assert!(outcome.status.is_ok()); Ok(()) }
/// ```
#[derive(Debug)]
pub struct Journal {
    path: PathBuf,
    file: Arc<Mutex<LineFile>>,
    /// The stamp and setup of the last line, if it is known to be whole.
    last: Option<(u64, Setup)>,
}

impl Journal {
    /// Opens or creates a journal, and returns the run that it holds, if any.
    ///
    /// A torn last line is passed over. Damage elsewhere, a newer format version and a second writer are errors,
    /// and leave the file as it is.
    pub async fn open(path: impl AsRef<Path>) -> io::Result<(Self, Option<Run>)> {
        let path = path.as_ref().to_owned();
        unblock(move || {
            let mut state = None;
            let file = LineFile::open(&path, |line| apply(&mut state, line)).map_err(naming(&path))?;
            let mut journal = Self { path, file: Arc::new(Mutex::new(file)), last: None };
            let mut run = state.map(|(setup, messages, progress)| Run {
                version: Version,
                setup,
                history: History::new(messages),
                progress,
                summary_prompt: None,
            });
            run.iter_mut().for_each(|run| journal.mark_saved(run));
            Ok((journal, run))
        })
        .await
    }

    /// Appends what has changed in `run`, and returns once that is on disk. After an error, all before it stands.
    pub async fn save(&mut self, run: &mut Run) -> io::Result<()> {
        let (keep, same_setup) = match (self.last.take(), run.history.saved) {
            (Some((stamp, setup)), Some(saved)) if stamp == saved.stamp => {
                (saved.unchanged, setup == run.setup)
            }
            _ => (0, false),
        };
        let line = serde_json::to_vec(&Entry {
            version: Version,
            setup: (!same_setup).then_some(Cow::Borrowed(&run.setup)),
            keep,
            append: Cow::Borrowed(&run.history[keep..]),
            progress: Cow::Borrowed(&run.progress),
        })?;
        let file = self.file.clone();
        let write = unblock(move || file.lock().unwrap_or_else(PoisonError::into_inner).append(line));
        write.await.map_err(naming(&self.path))?;
        self.mark_saved(run);
        Ok(())
    }

    fn mark_saved(&mut self, run: &mut Run) {
        let stamp = fastrand::u64(..);
        run.history.saved = Some(Saved { stamp, unchanged: run.history.len() });
        self.last = Some((stamp, run.setup.clone()));
    }
}

fn apply(state: &mut Option<(Setup, Vec<Message>, Progress)>, line: &[u8]) -> Result<(), String> {
    let entry: Entry =
        serde_json::from_slice(line).map_err(|error| format!("not a journal entry: {error}"))?;
    let (setup, mut messages) =
        state.take().map(|(setup, messages, _)| (Some(setup), messages)).unwrap_or_default();
    let setup = entry.setup.map(Cow::into_owned).or(setup).filter(|_| entry.keep <= messages.len());
    let setup = setup.ok_or("an entry before this one is missing; restore the file from a backup")?;
    messages.truncate(entry.keep);
    messages.extend(entry.append.into_owned());
    *state = Some((setup, messages, entry.progress.into_owned()));
    Ok(())
}
