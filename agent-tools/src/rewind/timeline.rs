//! One conversation's record of what changed, in which order and by whom.

use std::collections::{BTreeMap, HashMap, VecDeque};
use std::path::PathBuf;
use std::sync::Arc;

use agent_core::checkpoint::{CheckpointError, CheckpointId, LOG_PREFIX};
use agent_core::store::{BlobId, LogId, Store, StoreError};
use agent_jail::changes::Author;
use serde::{Deserialize, Serialize};

use super::any_path;
use super::log::Log;
use super::node::{Identity, Node, Time};

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
enum Record {
    /// Makes the next checkpoint.
    Step {
        edits: Vec<Edit>,
        next: Phase,
        /// When the scan began.
        time: Time,
    },
    Pruned {
        before: CheckpointId,
    },
}

/// What a path has become.
#[derive(Serialize, Deserialize)]
pub(super) struct Edit {
    #[serde(with = "any_path")]
    pub path: PathBuf,
    pub node: Option<Node>,
    pub author: Author,
}

/// What goes on after a step. It is stored, so that changes can be judged after a kill too.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum Phase {
    Idle,
    Call,
    Restoring(CheckpointId),
    /// Idle, after a restore that came to its end.
    Restored,
}

/// What a path was until a step.
pub(super) struct Change {
    pub path: PathBuf,
    pub before: Option<Node>,
    pub author: Author,
    /// The time of the step before.
    pub not_before: Time,
}

/// A restore that has begun and not ended.
#[derive(Clone, Copy)]
struct Unfinished {
    to: CheckpointId,
    from: CheckpointId,
}

pub(super) struct Timeline {
    log: Log<Record>,
    /// As of the latest checkpoint. The root is the empty path.
    pub files: BTreeMap<PathBuf, Node>,
    /// Whatever has ever been withheld for its name, with that name.
    pub withheld: HashMap<Identity, PathBuf>,
    pub phase: Phase,
    /// The number of the oldest checkpoint, or 0 before the first.
    oldest: u64,
    /// The steps that have followed it.
    steps: VecDeque<Vec<Change>>,
    /// Of the latest step.
    pub time: Time,
    unfinished: Option<Unfinished>,
}

impl Timeline {
    /// A conversation's name may take all the room that a log's has, so its hash stands for it.
    pub fn log_of(conversation: &LogId) -> LogId {
        let hash = BlobId::of(conversation.name().as_bytes());
        LogId::new(
            conversation.tenant(),
            format!("{LOG_PREFIX}{:.32}", hash.as_str()),
        )
    }

    pub async fn load(store: Arc<dyn Store>, id: LogId) -> Result<Self, StoreError> {
        let mut timeline = Self {
            log: Log::new(store, id),
            files: BTreeMap::new(),
            withheld: HashMap::new(),
            phase: Phase::Idle,
            oldest: 0,
            steps: VecDeque::new(),
            time: Time::default(),
            unfinished: None,
        };
        for record in timeline.log.read_new().await? {
            timeline.apply(record);
        }
        Ok(timeline)
    }

    pub fn id(&self) -> &LogId {
        &self.log.id
    }

    pub fn entries(&self) -> u64 {
        self.log.length
    }

    pub fn latest(&self) -> CheckpointId {
        CheckpointId::new(self.oldest + self.steps.len() as u64)
    }

    /// Where the restore that is under way first set out from.
    pub fn start_of_restore(&self) -> Option<CheckpointId> {
        self.unfinished.map(|unfinished| unfinished.from)
    }

    /// The changes since a checkpoint, the oldest first.
    pub fn since(
        &self,
        id: CheckpointId,
    ) -> Result<impl Iterator<Item = &Change>, CheckpointError> {
        Ok(self.steps.range(self.steps_up_to(id)?..).flatten())
    }

    /// All that some checkpoint needs, with repeats.
    pub fn contents(&self) -> impl Iterator<Item = &BlobId> {
        let earlier = self.steps.iter().flatten().flat_map(|it| &it.before);
        self.files.values().chain(earlier).filter_map(Node::content)
    }

    /// Makes a checkpoint, unless it would say nothing new.
    pub async fn add_step(
        &mut self,
        edits: Vec<Edit>,
        next: Phase,
        time: Time,
    ) -> Result<(), StoreError> {
        let goes_on = next == self.phase || (self.phase, next) == (Phase::Restored, Phase::Idle);
        if edits.is_empty() && goes_on {
            return Ok(());
        }
        self.add(Record::Step { edits, next, time }).await
    }

    pub async fn prune(&mut self, before: CheckpointId) -> Result<(), CheckpointError> {
        if before.number() > self.oldest {
            self.steps_up_to(before)?;
            self.add(Record::Pruned { before }).await?;
        }
        Ok(())
    }

    /// Writes the whole of it to a new log, in one step.
    pub async fn copy_to(&self, id: LogId) -> Result<(), StoreError> {
        let store = &self.log.store;
        let mut original = Log::<Record>::new(store.clone(), self.id().clone());
        let records = original.read_new().await?;
        Log::new(store.clone(), id).append(&records).await
    }

    fn steps_up_to(&self, id: CheckpointId) -> Result<usize, CheckpointError> {
        match id.number() >= self.oldest.max(1) && id <= self.latest() {
            true => Ok((id.number() - self.oldest) as usize),
            false => Err(CheckpointError::Unknown(id)),
        }
    }

    async fn add(&mut self, record: Record) -> Result<(), StoreError> {
        self.log.append(std::slice::from_ref(&record)).await?;
        self.apply(record);
        Ok(())
    }

    fn apply(&mut self, record: Record) {
        match record {
            Record::Step { edits, next, time } => {
                let changes = edits.into_iter().map(|edit| self.edit(edit)).collect();
                match self.oldest {
                    0 => self.oldest = 1,
                    _ => self.steps.push_back(changes),
                }
                self.time = time;
                self.enter(next);
            }
            Record::Pruned { before } => {
                let count = self.steps_up_to(before).unwrap_or(0);
                self.steps.drain(..count);
                self.oldest += count as u64;
            }
        }
    }

    fn edit(&mut self, Edit { path, node, author }: Edit) -> Change {
        if let Some(identity) = node.as_ref().and_then(Node::withheld_identity) {
            self.withheld.insert(identity, path.clone());
        }
        let before = match node {
            Some(node) => self.files.insert(path.clone(), node),
            None => self.files.remove(&path),
        };
        Change {
            path,
            before,
            author,
            not_before: self.time,
        }
    }

    fn enter(&mut self, phase: Phase) {
        self.phase = phase;
        self.unfinished = match phase {
            Phase::Idle => self.unfinished,
            Phase::Call | Phase::Restored => None,
            Phase::Restoring(to) => {
                let from = self.latest();
                let earlier = self.unfinished.filter(|earlier| earlier.to == to);
                earlier.or(Some(Unfinished { to, from }))
            }
        };
    }
}
