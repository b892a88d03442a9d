//! A run on disk, as a list of changes.

use std::borrow::Cow;
use std::io;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use super::history::History;
use super::{Progress, Run, Setup};
use crate::message::Message;
use crate::stored::{LineFile, LineWriter, Version, naming, unblock};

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
/// Only the run's latest state can be taken further, so of two copies only one makes its calls.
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
    file: LineWriter,
    /// The stamp of the state last given to the file.
    stamp: Option<u32>,
    /// What else the last line says, if it is known to be whole.
    last: Option<LastLine>,
}

#[derive(Debug)]
struct LastLine {
    setup: Setup,
    has_ended: bool,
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
            let file =
                LineFile::open(&path, |line| apply(&mut state, line)).map_err(naming(&path))?;
            let mut journal = Self {
                path,
                file: LineWriter::new(file),
                stamp: None,
                last: None,
            };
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
    ///
    /// It refuses a run that would undo what the journal holds: an older copy, or another run, unless that is a
    /// new one and the stored one has ended.
    pub async fn save(&mut self, run: &mut Run) -> io::Result<()> {
        let continues = self.stamp == Some(run.progress.stamp);
        let follows =
            self.last.as_ref().is_some_and(|last| last.has_ended) && run.unstarted_task().is_some();
        if self.stamp.is_some() && !continues && !follows {
            return Err(naming(&self.path)(io::Error::other(
                "it holds another run, or a later state of this one; go on with the run that `Journal::open` \
                 returns, or use a new file",
            )));
        }
        let (keep, same_setup) = match self.last.take().filter(|_| continues) {
            Some(last) => (run.history.saved, last.setup == run.setup),
            None => (0, false),
        };
        run.progress.stamp = fastrand::u32(1..);
        self.stamp = Some(run.progress.stamp);
        let line = serde_json::to_vec(&Entry {
            version: Version,
            setup: (!same_setup).then_some(Cow::Borrowed(&run.setup)),
            keep,
            append: Cow::Borrowed(&run.history[keep..]),
            progress: Cow::Borrowed(&run.progress),
        })?;
        self.file.append(line).await.map_err(naming(&self.path))?;
        self.mark_saved(run);
        Ok(())
    }

    fn mark_saved(&mut self, run: &mut Run) {
        run.history.saved = run.history.len();
        self.stamp = Some(run.progress.stamp);
        self.last = Some(LastLine {
            setup: run.setup.clone(),
            has_ended: run.has_ended(),
        });
    }
}

fn apply(state: &mut Option<(Setup, Vec<Message>, Progress)>, line: &[u8]) -> Result<(), String> {
    let entry: Entry =
        serde_json::from_slice(line).map_err(|error| format!("not a journal entry: {error}"))?;
    let (setup, mut messages) = state
        .take()
        .map(|(setup, messages, _)| (Some(setup), messages))
        .unwrap_or_default();
    let setup = entry
        .setup
        .map(Cow::into_owned)
        .or(setup)
        .filter(|_| entry.keep <= messages.len());
    let setup =
        setup.ok_or("an entry before this one is missing; restore the file from a backup")?;
    messages.truncate(entry.keep);
    messages.extend(entry.append.into_owned());
    *state = Some((setup, messages, entry.progress.into_owned()));
    Ok(())
}
