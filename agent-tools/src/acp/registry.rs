//! The stored sessions: which workspace each belongs to, and what a list says of it.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use agent_client_protocol::ErrorCode;
use agent_client_protocol::v1::schema::{ListSessionsResponse, SessionId, SessionInfo};
use agent_core::Store;
use agent_core::store::{LogId, LogState, Query};
use serde::{Deserialize, Serialize};
use uuid::Uuid;

use super::error::{Result, error, failed, invalid};
use super::host::SessionRequest;
use super::workspace::Workspace;

const CONVERSATIONS: &str = "acp";
const RECORDS: &str = "acp-sessions";
const VERSION: u32 = 1;
const PAGE: usize = 200;

/// The last entry of a session's log under [`RECORDS`] is the one that holds.
#[derive(Serialize, Deserialize)]
struct Record {
    version: u32,
    workspace: PathBuf,
    title: Option<String>,
    updated_at: String,
}

#[derive(Deserialize)]
struct Versioned {
    version: u32,
}

#[derive(Clone)]
pub(super) struct Registry(Arc<dyn Store>);

impl Registry {
    pub fn new(store: Arc<dyn Store>) -> Self {
        Self(store)
    }

    pub fn request(&self, id: Uuid, workspace: &Workspace) -> SessionRequest {
        SessionRequest {
            workspace: workspace.real().into(),
            store: self.0.clone(),
            log: LogId::new(CONVERSATIONS, id),
        }
    }

    /// Records that the session was used just now.
    pub async fn save(&self, id: Uuid, workspace: &Workspace, title: Option<String>) -> Result<()> {
        let record = Record {
            version: VERSION,
            workspace: workspace.real().into(),
            title,
            updated_at: format!("{:.3}", jiff::Timestamp::now()),
        };
        let entry = serde_json::to_string(&record).map_err(unstored)?;
        let log = LogId::new(RECORDS, id);
        let position = self.0.load(&log, 0).await.map_err(unstored)?.len();
        let append = self
            .0
            .append(&log, position as u64, LogState::Ended, &entry);
        append.await.map_err(unstored)
    }

    /// The stored session `id`, if it belongs to `workspace`. An undo or an "always allow" must not land in another.
    pub async fn find(&self, id: &SessionId, workspace: &Workspace) -> Result<Uuid> {
        let unknown = || {
            let cause = "no such session is stored; start a new one";
            error(ErrorCode::RESOURCE_NOT_FOUND, cause)
        };
        let id = parse_id(id).ok_or_else(unknown)?;
        let record = self.read(&LogId::new(RECORDS, id)).await?;
        match record.ok_or_else(unknown)?.workspace {
            owner if owner == workspace.real() => Ok(id),
            owner => Err(invalid(format!(
                "that session belongs to the workspace {owner:?}; load it there, or start a new one"
            ))),
        }
    }

    /// One page of the sessions, of `workspace` or of all, latest first.
    pub async fn list(
        &self,
        workspace: Option<&Path>,
        cursor: Option<&str>,
    ) -> Result<ListSessionsResponse> {
        let after = cursor.map(parse_cursor).transpose()?;
        let mut sessions = self.all().await?;
        sessions.retain(|session| workspace.is_none_or(|wanted| wanted == session.cwd));
        sessions.retain(|session| after.is_none_or(|after| place(session) < after));
        sessions.sort_by(|one, other| place(other).cmp(&place(one)));
        let next = (sessions.len() > PAGE).then(|| {
            let (time, id) = place(&sessions[PAGE - 1]);
            format!("{time}/{id}")
        });
        sessions.truncate(PAGE);
        Ok(ListSessionsResponse::new(sessions).next_cursor(next))
    }

    async fn all(&self) -> Result<Vec<SessionInfo>> {
        let mut query = Query::default().with_tenant(RECORDS);
        let mut sessions = Vec::new();
        loop {
            let logs = self.0.list(&query).await.map_err(unstored)?;
            let Some(last) = logs.last() else {
                return Ok(sessions);
            };
            query = query.with_after(last.id.clone());
            for log in logs {
                // One that cannot be read hides no other, and loading it says why.
                if let Ok(Some(record)) = self.read(&log.id).await {
                    let session = SessionInfo::new(log.id.name().to_owned(), record.workspace);
                    sessions.push(session.title(record.title).updated_at(record.updated_at));
                }
            }
        }
    }

    async fn read(&self, log: &LogId) -> Result<Option<Record>> {
        let Some(entry) = self.0.load(log, 0).await.map_err(unstored)?.pop() else {
            return Ok(None);
        };
        let Versioned { version } = serde_json::from_str(&entry).map_err(unstored)?;
        if version > VERSION {
            return Err(unstored(format!(
                "it has version {version}, which needs a newer release"
            )));
        }
        serde_json::from_str(&entry).map_err(unstored)
    }
}

/// A session's time and id. A cursor names the last of a page, so a new session shifts no other onto the next.
fn place(session: &SessionInfo) -> (&str, &str) {
    let time = session.updated_at.as_deref().unwrap_or_default();
    (time, &session.session_id.0)
}

fn parse_cursor(cursor: &str) -> Result<(&str, &str)> {
    let place = cursor.split_once('/');
    place
        .filter(|(time, _)| time.parse::<jiff::Timestamp>().is_ok())
        .ok_or_else(|| invalid("`cursor` must be the `nextCursor` of an earlier list"))
}

/// Only an id that this module could have made reaches the store.
pub(super) fn parse_id(id: &SessionId) -> Option<Uuid> {
    let uuid = Uuid::try_parse(&id.0).ok()?;
    (uuid.to_string() == *id.0).then_some(uuid)
}

fn unstored(cause: impl std::fmt::Display) -> agent_client_protocol::Error {
    failed(format!(
        "the session's record could not be stored or read: {cause}"
    ))
}
