//! The conversation's side of a rewind, with checkpoints of one real file.

use std::path::PathBuf;
use std::sync::{Arc, Mutex};
use std::{fs, io};

use agent_core::checkpoint::{
    Action, CheckpointError, CheckpointId, Checkpoints, FileChange, Restoration,
};
use agent_core::conversation::ConversationError;
use agent_core::message::{Message, ToolCall};
use agent_core::provider::Request;
use agent_core::store::{LogId, LogState, MemoryStore};
use agent_core::tool::{FnTool, ToolContext};
use agent_core::toolbox::{Proposal, Verdict};
use agent_core::{Agent, Conversation, Limits, Status, Toolbox, async_trait};
use serde_json::json;

use crate::support::*;

#[derive(Clone)]
struct Workspace {
    folder: Arc<tempfile::TempDir>,
    store: MemoryStore,
    saved: Arc<Mutex<Saved>>,
}

#[derive(Default)]
struct Saved {
    contents: Vec<Option<String>>,
    calls: u32,
    is_broken: bool,
    forks: Vec<LogId>,
}

impl Workspace {
    /// It has had a task for each of `words`, which wrote that word.
    async fn after(words: &[&str]) -> (Self, Conversation) {
        let workspace = Self {
            folder: Arc::new(tempfile::tempdir().unwrap()),
            store: MemoryStore::new(),
            saved: Arc::default(),
        };
        fs::write(workspace.file(), "start").unwrap();
        let chat = workspace.open().await;
        for word in words {
            ask(&chat, word).await;
        }
        (workspace, chat)
    }

    fn file(&self) -> PathBuf {
        self.folder.path().join("file")
    }

    fn text(&self) -> String {
        fs::read_to_string(self.file()).unwrap()
    }

    fn saved(&self) -> std::sync::MutexGuard<'_, Saved> {
        self.saved.lock().unwrap()
    }

    async fn open_without_checkpoints(&self) -> Conversation {
        #[derive(serde::Deserialize, schemars::JsonSchema)]
        struct Write {
            text: String,
        }
        let model = Model(|request: Request<'_>| {
            let mut reply = reply("Written.");
            if let Some(Message::User(user)) = request.messages.last() {
                reply
                    .message
                    .calls
                    .push(ToolCall::new("write", json!({"text": user.text})));
            }
            Ok(reply)
        });
        let file = self.file();
        let write = FnTool::new(
            "write",
            "Writes.",
            move |Write { text }, cx: ToolContext| {
                fs::write(&file, &text).unwrap();
                async move { cx.state().set("written", &text).map(|()| "ok") }
            },
        );
        let asks = |call: &Proposal| match call.preparation.arguments["text"] == "risky" {
            true => Verdict::Ask("It is risky.".into()),
            false => Verdict::Pass,
        };
        let toolbox = Toolbox::new().with_tool(write).unwrap();
        let toolbox = toolbox.with_policy("risks", asks);
        open(Agent::new(model).with_toolbox(toolbox), &self.store).await
    }

    async fn open(&self) -> Conversation {
        self.open_without_checkpoints()
            .await
            .with_checkpoints(Arc::new(self.clone()))
    }

    fn content(&self, id: CheckpointId) -> Result<String, CheckpointError> {
        self.saved().contents[id.number() as usize]
            .clone()
            .ok_or(CheckpointError::Unknown(id))
    }

    fn check(&self) -> io::Result<()> {
        match self.saved().is_broken {
            true => Err(io::Error::other("the disk is gone")),
            false => Ok(()),
        }
    }

    /// Rewinds to before the last task, and fails with the file half restored.
    async fn rewind_halfway(&self, chat: &Conversation) {
        fs::write(self.folder.path().join("fail"), "").unwrap();
        chat.rewind(chat.tasks().pop().unwrap().id)
            .await
            .unwrap_err();
        assert_eq!(self.text(), "half");
    }
}

#[async_trait]
impl Checkpoints for Workspace {
    async fn save(&self) -> Result<CheckpointId, CheckpointError> {
        self.check()?;
        let contents = &mut self.saved().contents;
        contents.push(Some(self.text()));
        Ok(CheckpointId::new(contents.len() as u64 - 1))
    }

    async fn preview(&self, to: CheckpointId) -> Result<Restoration, CheckpointError> {
        let mut restoration = Restoration::default();
        if self.content(to)? != self.text() {
            restoration
                .changes
                .push(FileChange::new("file", Action::Modify));
        }
        Ok(restoration)
    }

    async fn restore(&self, to: CheckpointId) -> Result<Restoration, CheckpointError> {
        let restoration = self.preview(to).await?;
        if fs::remove_file(self.folder.path().join("fail")).is_ok() {
            fs::write(self.file(), "half")?;
            return Err(io::Error::other("killed").into());
        }
        fs::write(self.file(), self.content(to)?)?;
        Ok(restoration)
    }

    async fn prune(&self, before: CheckpointId) -> Result<(), CheckpointError> {
        self.saved().contents[..before.number() as usize].fill(None);
        Ok(())
    }

    async fn fork(&self, conversation: &LogId) -> Result<Arc<dyn Checkpoints>, CheckpointError> {
        self.saved().forks.push(conversation.clone());
        Ok(Arc::new(self.clone()))
    }

    async fn call_starts(&self) {
        self.saved().calls += 1;
    }
}

async fn written(chat: &Conversation) -> Option<String> {
    chat.tool_state().await.unwrap().get("written")
}

#[tokio::test]
async fn a_rewind_takes_back_messages_files_and_tools_state_together_after_a_restart() {
    let (workspace, _) = Workspace::after(&["one", "two", "three"]).await;
    assert_eq!(workspace.saved().calls, 3);
    let chat = workspace.open().await;
    let second = chat.tasks()[1].id;

    let preview = chat.preview_rewind(second).await.unwrap();
    assert_eq!(
        (
            preview.changes.len(),
            &*workspace.text(),
            chat.tasks().len()
        ),
        (1, "three", 3)
    );
    assert_eq!(chat.rewind(second).await.unwrap(), preview);

    let chat = workspace.open().await;
    assert_eq!(
        (&*workspace.text(), written(&chat).await.as_deref()),
        ("one", Some("one"))
    );
    assert!(matches!(
        chat.rewind(second).await,
        Err(ConversationError::UnknownTask(_))
    ));
    ask(&chat, "four").await;
    let history = said(&workspace.open().await).await.join(" ");
    assert_eq!(history, "one write() ok Written. four write() ok Written.");
    assert_ne!(chat.tasks()[1].id, second);
}

#[tokio::test]
async fn rewinds_are_taken_back_latest_first_until_a_new_task_begins() {
    let (workspace, chat) = Workspace::after(&["one", "two"]).await;
    let whole = said(&chat).await;
    for task in chat.tasks().into_iter().rev() {
        chat.rewind(task.id).await.unwrap();
    }
    assert_eq!((&*workspace.text(), written(&chat).await), ("start", None));

    let chat = workspace.open().await;
    chat.undo_rewind().await.unwrap();
    assert_eq!(workspace.text(), "one");
    chat.undo_rewind().await.unwrap();
    assert_eq!((&*workspace.text(), said(&chat).await), ("two", whole));

    chat.rewind(chat.tasks()[0].id).await.unwrap();
    ask(&chat, "three").await;
    assert_eq!(said(&workspace.open().await).await.len(), 4);
    assert!(matches!(
        chat.undo_rewind().await,
        Err(ConversationError::NothingToDo(_))
    ));
}

#[tokio::test]
async fn a_rewind_that_was_cut_short_is_finished_or_taken_back() {
    let (workspace, chat) = Workspace::after(&["one", "two"]).await;
    workspace.rewind_halfway(&chat).await;
    assert_eq!(state(&workspace.store).await, LogState::Running);
    let chat = workspace.open().await;
    chat.undo_rewind().await.unwrap();
    assert_eq!((&*workspace.text(), chat.tasks().len()), ("two", 2));

    workspace.rewind_halfway(&chat).await;
    let chat = workspace.open().await;
    assert!(chat.finish_rewind().await.unwrap().is_some());
    assert_eq!((&*workspace.text(), chat.tasks().len()), ("one", 1));
    assert_eq!(chat.finish_rewind().await.unwrap(), None);
    assert_eq!(state(&workspace.store).await, LogState::Ended);
}

#[tokio::test]
async fn the_next_task_finishes_a_rewind_first_and_a_stale_writer_does_not_repeat_it() {
    let (workspace, chat) = Workspace::after(&["one", "two"]).await;
    workspace.rewind_halfway(&chat).await;
    let chat = workspace.open().await;
    let stale = workspace.open().await;

    ask(&chat, "three").await;
    assert!(matches!(
        stale.finish_rewind().await,
        Err(ConversationError::OtherWriter)
    ));
    assert_eq!(workspace.text(), "three");

    chat.rewind(chat.tasks()[1].id).await.unwrap();
    assert_eq!(workspace.text(), "one");
}

#[tokio::test]
async fn behind_the_pruned_checkpoints_only_the_messages_go_back_and_only_if_asked() {
    let (workspace, chat) = Workspace::after(&["one", "two", "three"]).await;
    let tasks = chat.tasks();
    chat.prune_checkpoints(2).await.unwrap();

    assert!(matches!(
        chat.rewind(tasks[0].id).await,
        Err(ConversationError::NoCheckpoint)
    ));
    assert_eq!(chat.tasks(), tasks);
    chat.rewind(tasks[1].id).await.unwrap();
    chat.rewind_messages(tasks[0].id).await.unwrap();
    assert_eq!((&*workspace.text(), chat.tasks().len()), ("one", 0));
}

#[tokio::test]
async fn messages_and_files_are_not_parted_when_one_side_lacks_checkpoints() {
    let (workspace, _) = Workspace::after(&["one"]).await;
    let blind = workspace.open_without_checkpoints().await;
    ask(&blind, "two").await;
    let tasks = blind.tasks();

    assert!(matches!(
        blind.rewind(tasks[0].id).await,
        Err(ConversationError::NoCheckpoint)
    ));
    let chat = workspace.open().await;
    assert!(matches!(
        chat.rewind(tasks[1].id).await,
        Err(ConversationError::NoCheckpoint)
    ));
    assert_eq!(chat.tasks(), tasks);
}

#[tokio::test]
async fn a_task_whose_checkpoint_fails_does_nothing_and_is_kept() {
    let (workspace, chat) = Workspace::after(&[]).await;
    workspace.saved().is_broken = true;
    assert!(
        chat.send("one")
            .await
            .unwrap_err()
            .to_string()
            .contains("the disk is gone")
    );
    assert_eq!(workspace.text(), "start");

    workspace.saved().is_broken = false;
    assert!(chat.resume().await.unwrap().status.is_ok());
    assert_eq!(workspace.text(), "one");
    chat.rewind(chat.tasks()[0].id).await.unwrap();
    assert_eq!(workspace.text(), "start");
}

#[tokio::test]
async fn a_fork_goes_its_own_way_and_can_be_rewound_into_what_it_inherited() {
    let (workspace, chat) = Workspace::after(&["one", "two", "three"]).await;
    let tasks = chat.tasks();
    let fork = chat.fork(tasks[1].id, "fork").await.unwrap();
    assert_eq!(workspace.saved().forks, [LogId::new("acme", "fork")]);
    assert_eq!(
        (fork.tasks(), written(&fork).await.as_deref()),
        (tasks[..2].to_vec(), Some("two"))
    );
    assert_ne!(fork.session_id(), chat.session_id());

    ask(&fork, "other").await;
    fork.rewind(tasks[1].id).await.unwrap();
    assert_eq!((&*workspace.text(), said(&fork).await.len()), ("one", 4));
    assert_eq!(workspace.open().await.tasks(), tasks);
    for taken in ["fork", "chat"] {
        assert!(matches!(
            chat.fork(tasks[0].id, taken).await,
            Err(ConversationError::Exists(_))
        ));
    }
}

#[tokio::test]
async fn going_on_with_an_earlier_task_makes_a_rewind_final() {
    let model = script(&["B.", "A."]);
    let spent = agent(model.clone()).with_limits(Limits::default().with_max_turns(0));
    let chat = fresh(spent).await;
    assert!(!chat.send("One.").await.unwrap().status.is_ok());
    chat.set_agent(agent(model));
    ask(&chat, "Two.").await;

    chat.rewind(chat.tasks()[1].id).await.unwrap();
    assert_eq!(chat.resume().await.unwrap().text, "A.");

    assert!(matches!(
        chat.undo_rewind().await,
        Err(ConversationError::NothingToDo(_))
    ));
}

#[tokio::test]
async fn a_rewind_that_is_refused_leaves_a_waiting_task_waiting() {
    let (_workspace, chat) = Workspace::after(&["one"]).await;
    assert_eq!(chat.send("risky").await.unwrap().status, Status::Suspended);
    chat.prune_checkpoints(1).await.unwrap();

    let refusal = chat.rewind(chat.tasks()[0].id).await;
    assert!(matches!(refusal, Err(ConversationError::NoCheckpoint)));
    assert_eq!(chat.waiting().await.unwrap().len(), 1);
}

#[tokio::test]
async fn a_task_that_began_without_checkpoints_gets_none_halfway() {
    let (workspace, _) = Workspace::after(&[]).await;
    let blind = workspace.open_without_checkpoints().await;
    let one_turn = Limits::default().with_max_turns(1);
    blind.set_agent(blind.agent().with_limits(one_turn));
    assert_eq!(blind.send("one").await.unwrap().status, Status::MaxTurns);

    let chat = workspace.open().await;
    assert!(chat.resume().await.unwrap().status.is_ok());
    let refusal = chat.rewind(chat.tasks()[0].id).await;
    assert!(matches!(refusal, Err(ConversationError::NoCheckpoint)));
}

#[tokio::test]
async fn a_task_whose_checkpoint_fails_can_be_taken_back_without_one() {
    let (workspace, chat) = Workspace::after(&[]).await;
    workspace.saved().is_broken = true;
    chat.send("one").await.unwrap_err();
    let task = chat.tasks()[0].id;

    assert!(chat.preview_rewind(task).await.unwrap().changes.is_empty());
    chat.rewind_messages(task).await.unwrap();
    assert!(chat.tasks().is_empty() && !chat.has_work());
}

#[tokio::test]
async fn a_fork_that_got_no_checkpoints_does_not_take_its_own_for_the_originals() {
    let (workspace, _) = Workspace::after(&["one"]).await;
    let blind = workspace.open_without_checkpoints().await;
    let first = blind.tasks()[0].id;
    let own = Workspace {
        saved: Arc::default(),
        ..workspace.clone()
    };
    let fork = blind.fork(first, "fork").await.unwrap();
    let fork = fork.with_checkpoints(Arc::new(own));
    ask(&fork, "two").await;

    let refusal = fork.rewind(first).await;
    assert!(matches!(refusal, Err(ConversationError::NoCheckpoint)));
}
