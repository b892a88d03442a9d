//! A run that is kept, as a list of changes.

use std::fmt;
use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use super::entry::{RunLoader, add_new_messages};
use super::secrets::Secrets;
use super::{Run, Setup};
use crate::message::Message;
use crate::store::journal_file::JournalFile;
use crate::store::{LogId, Store, StoreError};
use crate::stored::lines::Queued;
use crate::stored::{unblock, with_path};
use crate::text::Redactor;
use crate::toolbox::Delegation;

/// An append-only log, in a file or a [`Store`], from which one run can be resumed after a crash, or in another
/// process.
///
/// No finished call runs twice, and a call that was in flight is reported to the model as of unknown outcome.
/// Only the run's latest state can be taken further, so of two copies only one makes its calls.
/// It holds the conversation, so a file is created readable by its owner alone; keep it outside the jail.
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
    log: Log,
    /// The stamp of the state last given to the log.
    stamp: Option<u32>,
    /// What else the last entry says, if it is known to be whole.
    last: Option<LastEntry>,
}

enum Log {
    File {
        path: PathBuf,
        file: Queued<JournalFile>,
    },
    Stored {
        store: Arc<dyn Store>,
        id: LogId,
        entries: u64,
    },
    /// A sub-agent's, which its parent's run keeps.
    Nested(Arc<Delegation>),
}

#[derive(Debug)]
struct LastEntry {
    setup: Setup,
    has_ended: bool,
}

impl Journal {
    /// Opens or creates a journal in a file, and returns the run that it holds, if any.
    ///
    /// A torn last line is passed over. Damage elsewhere, a newer format version and a second writer are errors,
    /// and leave the file as it is.
    pub async fn open(path: impl AsRef<Path>) -> io::Result<(Self, Option<Run>)> {
        let path = path.as_ref().to_owned();
        unblock(move || {
            let mut loader = RunLoader::default();
            let file =
                JournalFile::open(&path, |entry| loader.apply(entry)).map_err(with_path(&path))?;
            Ok(Self::of(
                Log::File {
                    path,
                    file: Queued::new(file),
                },
                loader,
            ))
        })
        .await
    }

    /// Like [`open`](Self::open), for a log in a store.
    ///
    /// It takes no lock. Of two journals on one log, the first to save goes on, and the other's saves then fail.
    /// If the log names a tenant, it takes no run that is bound to another.
    pub async fn load(store: Arc<dyn Store>, id: LogId) -> io::Result<(Self, Option<Run>)> {
        Self::load_from(store, id, 0, RunLoader::default()).await
    }

    /// Like [`load`](Self::load), but reads only what other writers have added since this journal last loaded or saved
    /// `run`. Leave the run as it was then: if its messages or calls have changed, the whole log is read.
    ///
    /// A file has no other writer, so its run comes back as it is.
    pub async fn catch_up(self, run: Run) -> io::Result<(Self, Option<Run>)> {
        let Log::Stored { store, id, entries } = self.log else {
            return Ok((self, Some(run)));
        };
        let is_as_saved = self.stamp == Some(run.progress.stamp)
            && self.last.is_some_and(|last| last.setup == run.setup)
            && run.is_saved();
        match is_as_saved {
            true => Self::load_from(store, id, entries, RunLoader::from_saved(run)).await,
            false => Self::load(store, id).await,
        }
    }

    /// `loader` has had the entries before position `from`.
    async fn load_from(
        store: Arc<dyn Store>,
        id: LogId,
        from: u64,
        mut loader: RunLoader,
    ) -> io::Result<(Self, Option<Run>)> {
        let entries = store.load(&id, from).await;
        let entries = entries.map_err(|error| failure_of(&id, error))?;
        unblock(move || {
            read_each(&id, from, &entries, |entry| loader.apply(entry))?;
            let entries = from + entries.len() as u64;
            Ok(Self::of(Log::Stored { store, id, entries }, loader))
        })
        .await
    }

    /// A sub-agent's journal, and its run if it has begun.
    pub(crate) fn nested(delegation: Arc<Delegation>) -> Result<(Self, Option<Run>), String> {
        let loader = RunLoader::of(&delegation.sub_agent_input.entries)?;
        Ok(Self::of(Log::Nested(delegation), loader))
    }

    /// Each message that a log's entries added, as it was first stored: compaction takes nothing from this, and its
    /// summaries are among the notes. The secrets registered with `redactor` are masked.
    pub async fn transcript(
        store: &dyn Store,
        id: &LogId,
        redactor: &Redactor,
    ) -> io::Result<Vec<Message>> {
        let entries = store.load(id, 0).await;
        let entries = entries.map_err(|error| failure_of(id, error))?;
        let id = id.clone();
        let secrets = Secrets::of(redactor);
        unblock(move || {
            let mut said = Vec::new();
            read_each(&id, 0, &entries, |entry| add_new_messages(entry, &mut said))?;
            for message in &mut said {
                secrets.mask_message(message, &mut Vec::new());
            }
            Ok(said)
        })
        .await
    }

    fn of(log: Log, loader: RunLoader) -> (Self, Option<Run>) {
        let run = loader.finish();
        let stamp = run.as_ref().map(|run| run.progress.stamp);
        let last = run.as_ref().map(LastEntry::of);
        (Self { log, stamp, last }, run)
    }

    /// Appends what has changed in `run`, and returns once that would outlive a crash. After an error, all before it
    /// stands.
    ///
    /// It refuses a run that would undo what the journal holds: an older copy, or another run, unless that is a
    /// new one and the stored one has ended.
    pub async fn save(&mut self, run: &mut Run) -> io::Result<()> {
        let continues = self.stamp == Some(run.progress.stamp);
        self.check(run, continues)?;
        run.mask_secrets();
        let last = self.last.take().filter(|_| continues);
        let entry = run.next_entry(last.as_ref().map(|last| &last.setup))?;
        self.stamp = Some(run.progress.stamp);
        let appended = self.log.append(run, entry).await;
        appended.map_err(|error| run.secrets.masked_error(error))?;
        run.mark_saved();
        self.last = Some(LastEntry::of(run));
        Ok(())
    }

    fn check(&self, run: &Run, continues: bool) -> io::Result<()> {
        let follows =
            self.last.as_ref().is_some_and(|last| last.has_ended) && run.unstarted_task().is_some();
        let cause = if self.stamp.is_some() && !continues && !follows {
            "it holds another run, or a later state of this one; go on with the run that `Journal::open` returns, or \
             start a new journal"
        } else if run
            .scope()
            .is_some_and(|scope| !self.log.admits(scope.tenant()))
        {
            "the run is bound to another tenant; keep it in one of that tenant's logs"
        } else {
            return Ok(());
        };
        Err(io::Error::other(format!("{:?}: {cause}", self.log)))
    }
}

impl LastEntry {
    fn of(run: &Run) -> Self {
        Self {
            setup: run.setup.clone(),
            has_ended: run.has_ended(),
        }
    }
}

impl Log {
    fn admits(&self, tenant: &str) -> bool {
        match self {
            Self::File { .. } | Self::Nested(_) => true,
            Self::Stored { id, .. } => id.tenant().is_empty() || id.tenant() == tenant,
        }
    }

    async fn append(&mut self, run: &Run, entry: String) -> io::Result<()> {
        let state = run.log_state();
        match self {
            Self::File { path, file } => {
                let appended = file.with(move |file| file.append(state, &entry)).await;
                appended.map_err(with_path(path))
            }
            Self::Stored { store, id, entries } => {
                let appended = store.append(id, *entries, state, &entry).await;
                appended.map_err(|error| failure_of(id, error))?;
                *entries += 1;
                Ok(())
            }
            Self::Nested(delegation) => delegation.save(entry, run.tally()).await,
        }
    }
}

/// Names the log.
impl fmt::Debug for Log {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::File { path, .. } => write!(f, "{}", path.display()),
            Self::Stored { id, .. } => write!(f, "{id}"),
            Self::Nested(_) => f.write_str("the parent's run"),
        }
    }
}

fn read_each(
    log: &LogId,
    from: u64,
    entries: &[String],
    mut read: impl FnMut(&str) -> Result<(), String>,
) -> io::Result<()> {
    (from..).zip(entries).try_for_each(|(position, entry)| {
        let invalid = |cause| format!("{log}: entry {position}: {cause}");
        read(entry).map_err(|cause| io::Error::new(io::ErrorKind::InvalidData, invalid(cause)))
    })
}

fn failure_of(log: &LogId, error: StoreError) -> io::Error {
    let kind = match &error {
        StoreError::Conflict => io::ErrorKind::ResourceBusy,
        StoreError::Io(error) => error.kind(),
    };
    io::Error::new(kind, format!("{log}: {error}"))
}
