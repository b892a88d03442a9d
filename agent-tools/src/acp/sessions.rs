//! The sessions of one connection: opening, finding and closing them.

use std::collections::HashMap;
use std::path::PathBuf;
use std::sync::{Arc, Mutex};

use agent_client_protocol::ErrorCode;
use agent_client_protocol::v1::schema::{
    ListSessionsRequest, ListSessionsResponse, McpServer, SessionId,
};
use agent_core::CancellationToken;
use futures_util::future::join_all;
use tokio::sync::{OwnedSemaphorePermit, Semaphore};
use uuid::Uuid;

use super::editor::Peer;
use super::error::{Result, error, failed, unknown_session};
use super::host::Opener;
use super::mode::Mode;
use super::open_session::{OpenSession, SessionParams};
use super::registry::{Registry, parse_id};
use super::workspace::Workspace;
use crate::lock::lock;

const MAX_SESSIONS: usize = 256;

pub(super) struct Sessions {
    registry: Registry,
    opener: Opener,
    first_mode: Mode,
    open: Mutex<HashMap<Uuid, Slot>>,
    permits: Arc<Semaphore>,
    ending: CancellationToken,
}

struct Slot {
    opened: Arc<OpenSession>,
    _permit: OwnedSemaphorePermit,
}

impl Sessions {
    pub fn new(registry: Registry, opener: Opener, first_mode: Mode) -> Self {
        Self {
            registry,
            opener,
            first_mode,
            open: Mutex::default(),
            permits: Arc::new(Semaphore::new(MAX_SESSIONS)),
            ending: CancellationToken::new(),
        }
    }

    pub fn get(&self, id: &SessionId) -> Result<Arc<OpenSession>> {
        let opened = parse_id(id).and_then(|id| Some(lock(&self.open).get(&id)?.opened.clone()));
        opened.ok_or_else(unknown_session)
    }

    pub async fn create(
        &self,
        cwd: PathBuf,
        mcp_servers: Vec<McpServer>,
        peer: Peer,
    ) -> Result<Arc<OpenSession>> {
        let params = SessionParams {
            id: Uuid::new_v4(),
            workspace: Workspace::find(cwd).await?,
            mcp_servers,
            mode: self.first_mode,
            peer,
        };
        let slot = self.open(params).await?;
        if let Err(error) = slot.opened.save_record().await {
            slot.opened.close().await;
            return Err(error);
        }
        Ok(self.keep(slot).await)
    }

    /// One that is open already is opened afresh, with the servers that the editor names now. It keeps its mode.
    pub async fn reopen(
        &self,
        id: &SessionId,
        cwd: PathBuf,
        mcp_servers: Vec<McpServer>,
        peer: Peer,
    ) -> Result<Arc<OpenSession>> {
        let workspace = Workspace::find(cwd).await?;
        let mut params = SessionParams {
            id: self.registry.find(id, &workspace).await?,
            workspace,
            mcp_servers,
            mode: self.first_mode,
            peer,
        };
        if let Ok(earlier) = self.get(id) {
            earlier.admit()?;
            params.mode = earlier.presenter.mode();
            self.close(&earlier).await;
        }
        let slot = self.open(params).await?;
        Ok(self.keep(slot).await)
    }

    async fn open(&self, params: SessionParams) -> Result<Slot> {
        let permit = self.permits.clone().try_acquire_owned().map_err(|_| {
            let cause = format!("{MAX_SESSIONS} sessions are open; close one first");
            error(ErrorCode::INVALID_REQUEST, cause)
        })?;
        let request = self.registry.request(params.id, &params.workspace);
        let session = (self.opener)(request).await.map_err(failed)?;
        let opened = OpenSession::new(
            params,
            session,
            self.registry.clone(),
            self.ending.child_token(),
        );
        Ok(Slot {
            opened: Arc::new(opened),
            _permit: permit,
        })
    }

    async fn keep(&self, slot: Slot) -> Arc<OpenSession> {
        let opened = slot.opened.clone();
        let displaced = lock(&self.open).insert(opened.id, slot);
        if let Some(displaced) = displaced {
            displaced.opened.close().await;
        }
        opened
    }

    pub async fn list(&self, request: ListSessionsRequest) -> Result<ListSessionsResponse> {
        let workspace = match request.cwd {
            Some(cwd) => Some(Workspace::find(cwd).await?),
            None => None,
        };
        let workspace = workspace.as_ref().map(Workspace::real);
        self.registry
            .list(workspace, request.cursor.as_deref())
            .await
    }

    /// It stays listed while it closes, so that a load waits for its last write.
    pub async fn close(&self, opened: &Arc<OpenSession>) {
        opened.close().await;
        lock(&self.open).retain(|_, slot| !Arc::ptr_eq(&slot.opened, opened));
    }

    /// Cancels each prompt, now and to come.
    pub fn cancel_all(&self) {
        self.ending.cancel();
    }

    pub async fn close_all(&self) {
        let open = std::mem::take(&mut *lock(&self.open));
        join_all(open.values().map(|slot| slot.opened.close())).await;
    }
}
