//! A session that is open, and runs one prompt at a time.

use std::sync::Mutex;

use agent_client_protocol::v1::schema::{
    ContentBlock, McpServer, SessionInfoUpdate, SessionUpdate, StopReason,
};
use agent_core::{CancellationToken, Conversation};
use uuid::Uuid;

use super::commands::Command;
use super::editor::{Editor, Peer};
use super::error::{Result, busy, of_conversation, unknown_session};
use super::host::Session;
use super::mode::Mode;
use super::presenter::Presenter;
use super::prompt;
use super::registry::Registry;
use super::render::CallRenderer;
use super::replay::replay;
use super::servers::Servers;
use super::turn::Turn;
use super::workspace::Workspace;
use crate::lock::lock;
use crate::permissions::Permissions;

/// What the editor has said of a session that it wants open.
pub(super) struct SessionParams {
    pub id: Uuid,
    pub workspace: Workspace,
    pub mcp_servers: Vec<McpServer>,
    pub mode: Mode,
    pub peer: Peer,
}

pub(super) struct OpenSession {
    pub id: Uuid,
    pub conversation: Conversation,
    pub presenter: Presenter,
    permissions: Option<Permissions>,
    servers: Servers,
    registry: Registry,
    closing: CancellationToken,
    /// That of the latest prompt. It also fires when the prompt ends.
    latest: Mutex<Option<CancellationToken>>,
    /// Held until a prompt has been answered, as a cancelled one takes a moment to stop.
    working: tokio::sync::Mutex<()>,
}

impl OpenSession {
    /// `closing` cancels each prompt, now and to come.
    pub fn new(
        params: SessionParams,
        session: Session,
        registry: Registry,
        closing: CancellationToken,
    ) -> Self {
        let agent = session.conversation.agent();
        let redactor = agent.redactor().clone();
        let servers = Servers::start(params.mcp_servers, &session, &redactor);
        let editor = Editor {
            peer: params.peer,
            session: params.id.to_string().into(),
            redactor: redactor.clone(),
        };
        let renderer = CallRenderer {
            workspace: params.workspace,
            jail: session.jail,
            redactor,
        };
        let presenter = Presenter::new(editor, renderer, params.mode);
        let toolbox = servers.join(agent.toolbox().clone());
        let toolbox = toolbox.with_policy("editor", presenter.clone());
        session.conversation.set_agent(agent.with_toolbox(toolbox));
        Self {
            id: params.id,
            conversation: session.conversation,
            presenter,
            permissions: session.permissions,
            servers,
            registry,
            closing,
            latest: Mutex::default(),
            working: Default::default(),
        }
    }

    /// Admits a prompt, and gives the token that cancels it. Do this in the order of the editor's messages.
    pub fn admit(&self) -> Result<CancellationToken> {
        let mut latest = lock(&self.latest);
        if latest.as_ref().is_some_and(|it| !it.is_cancelled()) {
            return Err(busy());
        }
        Ok(latest.insert(self.closing.child_token()).clone())
    }

    pub fn cancel(&self) {
        lock(&self.latest)
            .iter()
            .for_each(CancellationToken::cancel);
    }

    /// Runs an admitted prompt. The next can be admitted before it is answered, and starts only after that.
    pub async fn prompt(
        &self,
        blocks: Vec<ContentBlock>,
        cancel: CancellationToken,
        answer: impl FnOnce(Result<StopReason>),
    ) {
        let _working = self.working.lock().await;
        let admitted = cancel.drop_guard_ref();
        let ended = self.run(blocks, &cancel).await;
        drop(admitted);
        answer(ended);
    }

    async fn run(
        &self,
        blocks: Vec<ContentBlock>,
        cancel: &CancellationToken,
    ) -> Result<StopReason> {
        let Presenter {
            editor, renderer, ..
        } = &self.presenter;
        let message = prompt::message(blocks, &renderer.workspace, &renderer.redactor)?;
        cancel.run_until_cancelled(self.servers.ready()).await;
        if cancel.is_cancelled() {
            return Ok(StopReason::Cancelled);
        }
        for failure in self.servers.new_failures() {
            editor.warn(&failure);
        }
        let turn = Turn {
            conversation: &self.conversation,
            permissions: self.permissions.as_ref(),
            presenter: &self.presenter,
            cancel,
        };
        let old_title = self.title();
        let ended = turn.run(Command::parse(message)).await;
        if let Some(title) = self
            .title()
            .filter(|title| Some(title) != old_title.as_ref())
        {
            let info = SessionInfoUpdate::new().title(title);
            editor.update(SessionUpdate::SessionInfoUpdate(info));
        }
        if let Err(error) = self.save_record().await {
            editor.warn(&error.message);
        }
        ended
    }

    /// Shows the editor the history, unless the session closes first.
    pub async fn replay(&self) -> Result<()> {
        let replay = replay(&self.conversation, &self.presenter);
        let replayed = self.closing.run_until_cancelled(replay).await;
        replayed
            .ok_or_else(unknown_session)?
            .map_err(of_conversation)
    }

    pub async fn save_record(&self) -> Result<()> {
        let workspace = &self.presenter.renderer.workspace;
        self.registry.save(self.id, workspace, self.title()).await
    }

    /// The first line of the first task.
    fn title(&self) -> Option<String> {
        let task = self.conversation.tasks().into_iter().next()?;
        let line = task.title.trim().lines().next()?;
        Some(self.presenter.editor.sanitize(line))
    }

    /// Cancels the prompt and stops the servers. The shell's jobs end when this is dropped.
    pub async fn close(&self) {
        self.closing.cancel();
        let _working = self.working.lock().await;
        if !self.conversation.tasks().is_empty()
            && let Err(error) = self.conversation.save_checkpoint().await
        {
            tracing::warn!("a session's last checkpoint was not saved: {error}");
        }
        self.servers.shutdown().await;
    }
}
