//! The last run of a conversation, as it is loaded from the log.

use std::sync::Arc;

use agent_core::Agent;
use agent_core::run::{Journal, Run};

use super::error::Result;
use super::journal_view::JournalView;
use super::log::Log;

/// The last run, and the journal that takes it further.
pub(super) struct Head {
    pub journal: Journal,
    pub run: Option<Run>,
}

/// A copy of the head, to read while a task has the head itself.
pub(super) struct Replica {
    pub head: Head,
    view: Arc<JournalView>,
}

impl Head {
    /// Checks the scope, and masks the secrets that are registered by now.
    pub fn bind(&mut self, agent: &Agent) -> Result<()> {
        match &mut self.run {
            Some(run) => Ok(run.bind(agent.toolbox())?),
            None => Ok(()),
        }
    }
}

impl Replica {
    /// Reads every entry that is not rewound.
    pub async fn load(log: &Arc<Log>) -> Result<Self> {
        let entries = log.state().timeline.current_entries();
        let view = Arc::new(JournalView::new(log.clone(), entries));
        let loaded = Journal::load(view.clone(), log.id.clone()).await;
        let (journal, run) = loaded.map_err(|error| log.failure(error))?;
        let head = Head { journal, run };
        Ok(Self { head, view })
    }

    /// Reads only the entries that are new, unless a rewind has taken back one that it has read.
    pub async fn catch_up(self, log: &Arc<Log>) -> Result<Self> {
        let Self { head, view } = self;
        let entries = log.state().timeline.current_entries();
        let Some(run) = head.run.filter(|_| view.extend_to(entries)) else {
            return Self::load(log).await;
        };
        let loaded = head.journal.catch_up(run).await;
        let (journal, run) = loaded.map_err(|error| log.failure(error))?;
        let head = Head { journal, run };
        Ok(Self { head, view })
    }
}

#[cfg(test)]
mod tests {
    use agent_core::store::{LogId, MemoryStore};
    use agent_core::testing::ScriptedProvider;
    use serde_json::value::RawValue;

    use super::super::Conversation;
    use super::*;

    #[tokio::test]
    async fn an_entry_that_was_read_once_is_not_read_again() {
        let agent = Agent::new(ScriptedProvider::new().say("One.").say("Two."));
        let store = Arc::new(MemoryStore::new());
        let chat = Conversation::open(agent, store, LogId::new("", "chat"));
        let chat = chat.await.unwrap();
        let forget_head = async || chat.0.claim().await.unwrap().forget_head();

        assert!(chat.send("First.").await.unwrap().status.is_ok());
        forget_head().await;
        assert_eq!(chat.history().await.unwrap().len(), 2);

        assert!(chat.send("Second.").await.unwrap().status.is_ok());
        forget_head().await;
        let task = chat.tasks()[0].id;
        let damage = RawValue::from_string("0".into()).unwrap();
        chat.0.log.state().timeline.entries_mut(task)[0] = damage.into();
        assert!(Replica::load(&chat.0.log).await.is_err());
        assert_eq!(chat.history().await.unwrap().len(), 4);
    }
}
