//! The tools that a server offers now, read again whenever it says that they changed.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use agent_core::ToolExecutor;
use tokio::sync::watch;
use tokio::task::AbortHandle;
use tokio::time::sleep;

use super::connection::Connection;
use super::failure::sanitize;
use super::session::Session;
use super::tool::McpTool;
use super::tool_list::{RemoteTool, ToolList};

/// The pause after a reading doubles from the first to the second while readings find nothing new.
const SHORTEST_PAUSE: Duration = Duration::from_millis(50);
const LONGEST_PAUSE: Duration = Duration::from_secs(1);

type Tools = Vec<Arc<McpTool>>;

pub(super) struct Catalog {
    tools: watch::Sender<Tools>,
    /// Ours, which give way to a tool of the server's with the same name.
    added: Vec<Arc<dyn ToolExecutor>>,
    follower: AbortHandle,
    connection: Arc<Connection>,
}

impl Catalog {
    pub fn new(
        connection: &Arc<Connection>,
        remote_tools: Vec<RemoteTool>,
        added: Vec<Arc<dyn ToolExecutor>>,
    ) -> Self {
        let tools = watch::Sender::default();
        replace(&tools, remote_tools, connection);
        let follower = tokio::spawn(follow(connection.clone(), tools.clone()));
        Self {
            tools,
            added,
            follower: follower.abort_handle(),
            connection: connection.clone(),
        }
    }

    pub fn tools(&self) -> Vec<Arc<dyn ToolExecutor>> {
        let tools = self.tools.borrow();
        let is_free = |added: &&Arc<dyn ToolExecutor>| {
            let name = added.spec().name;
            tools.iter().all(|tool| tool.remote.spec.name != name)
        };
        let added = self.added.iter().filter(is_free).cloned();
        tools
            .iter()
            .map(|it| it.clone() as _)
            .chain(added)
            .collect()
    }

    /// Completes at the first change after this call.
    pub fn changed(&self) -> impl Future<Output = ()> + Send + use<> {
        let mut tools = self.tools.subscribe();
        async move {
            if tools.changed().await.is_err() {
                std::future::pending().await
            }
        }
    }
}

/// The tools may live on, and their calls must not wait for a reading that will never come.
impl Drop for Catalog {
    fn drop(&mut self) {
        self.follower.abort();
        // Whoever waits for a change would keep the last tools, and so the server, alive.
        self.tools.send_if_modified(|tools| {
            tools.clear();
            false
        });
        self.connection.changes.mark_handled(u64::MAX);
    }
}

async fn follow(connection: Arc<Connection>, tools: watch::Sender<Tools>) {
    let Connection {
        settings,
        changes,
        redactor,
        ..
    } = &*connection;
    let read =
        |session: Arc<Session>| async move { ToolList::read(&session, settings, redactor).await };
    let mut pause = SHORTEST_PAUSE;
    loop {
        changes.pending().await;
        let mut announced = changes.announced();
        pause = LONGEST_PAUSE.min(pause * 2);
        match connection
            .perform(read, settings.startup_timeout, true)
            .await
        {
            Ok(list) => {
                if replace(&tools, list.remote_tools, &connection) {
                    pause = SHORTEST_PAUSE;
                }
            }
            Err(failure) => {
                let reason = sanitize(&failure.to_string(), redactor);
                tracing::warn!(
                    server = settings.name,
                    reason,
                    "kept an MCP server's last tools"
                );
                // Each restart announces a change, so a server that dies of being asked would restart for ever.
                announced = changes.announced();
            }
        }
        changes.mark_handled(announced);
        sleep(pause).await;
    }
}

/// Says whether anything changed. A tool that did not keeps its `Arc`.
fn replace(
    tools: &watch::Sender<Tools>,
    remote_tools: Vec<RemoteTool>,
    connection: &Arc<Connection>,
) -> bool {
    tools.send_if_modified(|tools| {
        if tools.iter().map(|tool| &tool.remote).eq(&remote_tools) {
            return false;
        }
        let by_name = |tool: Arc<McpTool>| (tool.remote.spec.name.clone(), tool);
        let mut old: HashMap<_, _> = tools.drain(..).map(by_name).collect();
        for remote in remote_tools {
            let unchanged = old
                .remove(&remote.spec.name)
                .filter(|it| it.remote == remote);
            let connection = connection.clone();
            tools.push(unchanged.unwrap_or_else(|| Arc::new(McpTool { remote, connection })));
        }
        true
    })
}
