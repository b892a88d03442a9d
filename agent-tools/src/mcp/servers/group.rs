//! The servers of a configuration, as they start and run.

use std::fmt;
use std::pin::Pin;
use std::sync::Arc;

use agent_core::text::{Redactor, Secret};
use agent_core::{CancellationToken, ToolExecutor, ToolSource};
use async_trait::async_trait;
use futures_util::future::{join_all, select_all};
use tokio::runtime::Handle;
use tokio::sync::watch;

use super::failure::{LaunchError, ServerFailure};
use super::launch::Launcher;
use crate::mcp::config::ServerEntry;
use crate::mcp::handle::McpServer;

/// A group of servers, for [`Toolbox::with_source`](agent_core::Toolbox::with_source). Each one's tools join as soon as
/// it has started.
///
/// The servers are stopped when this, its clones and their toolboxes have been dropped.
#[derive(Clone)]
pub struct McpServers(Arc<Group>);

struct Group {
    members: Vec<Member>,
    /// One for each member.
    states: watch::Sender<Vec<State>>,
    /// Ends the starts that are under way.
    stop: CancellationToken,
}

struct Member {
    name: String,
    prefix: String,
    secrets: Vec<Secret>,
}

#[derive(Clone)]
enum State {
    Starting,
    Running(McpServer),
    Failed(ServerFailure),
    Stopped,
}

/// Reports on one member. If it is dropped before it has, by a panic or with the runtime, the start has failed.
struct StateReporter {
    states: watch::Sender<Vec<State>>,
    index: usize,
    stop: CancellationToken,
    if_lost: ServerFailure,
}

impl McpServers {
    pub(super) fn start(
        entries: Vec<(String, ServerEntry)>,
        launcher: Launcher,
        redactor: &Redactor,
    ) -> Self {
        let group = Self(Arc::new(Group {
            members: entries.iter().map(Member::new).collect(),
            states: watch::Sender::new(vec![State::Starting; entries.len()]),
            stop: CancellationToken::new(),
        }));
        group.register_secrets(redactor);
        for (index, (prefix, entry)) in entries.into_iter().enumerate() {
            group.start_one(index, prefix, entry, launcher.clone(), redactor.clone());
        }
        group
    }

    fn start_one(
        &self,
        index: usize,
        prefix: String,
        entry: ServerEntry,
        launcher: Launcher,
        redactor: Redactor,
    ) {
        let lost =
            LaunchError::not_tried("it needs a tokio runtime, and callbacks that do not panic");
        let report = StateReporter {
            states: self.0.states.clone(),
            index,
            stop: self.0.stop.clone(),
            if_lost: ServerFailure::new(entry.name(), &prefix, lost, &redactor),
        };
        let tries = async move {
            for earlier in 0.. {
                let cause = match launcher.start(&prefix, &entry, &redactor).await {
                    Ok(server) => return report.set(State::Running(server)),
                    Err(cause) => cause,
                };
                let pause = cause.pause(earlier).filter(|_| launcher.reconnects);
                report.set(State::Failed(ServerFailure::new(
                    entry.name(),
                    &prefix,
                    cause,
                    &redactor,
                )));
                match pause {
                    Some(pause) => tokio::time::sleep(pause).await,
                    None => return,
                }
            }
        };
        if let Ok(runtime) = Handle::try_current() {
            runtime.spawn(self.0.stop.clone().run_until_cancelled_owned(tries));
        }
    }

    /// Waits until each server has started or failed once, and returns the [`failures`](Self::failures).
    ///
    /// One that hangs takes until its `startup_timeout`, and holds up nothing but this wait. Put a timeout around it
    /// to go on with the others.
    pub async fn ready(&self) -> Vec<ServerFailure> {
        self.wait_while_starting(|_| true).await;
        self.failures()
    }

    /// The servers that failed at their latest try to start. Each one's first failure is also a `tracing` warning.
    pub fn failures(&self) -> Vec<ServerFailure> {
        let failure = |state: &State| match state {
            State::Failed(failure) => Some(failure.clone()),
            _ => None,
        };
        self.0.states.borrow().iter().filter_map(failure).collect()
    }

    /// The servers that have started so far.
    pub fn running(&self) -> Vec<McpServer> {
        let server = |state: &State| match state {
            State::Running(server) => Some(server.clone()),
            _ => None,
        };
        self.0.states.borrow().iter().filter_map(server).collect()
    }

    /// Gives up on the servers that are starting, and [shuts down](McpServer::shutdown) the others.
    pub async fn shutdown(&self) {
        self.0.stop.cancel();
        self.wait_while_starting(|_| true).await;
        join_all(self.running().iter().map(McpServer::shutdown)).await;
        self.0.states.send_modify(|states| {
            let running = states
                .iter_mut()
                .filter(|it| matches!(it, State::Running(_)));
            running.for_each(|state| *state = State::Stopped);
        });
    }

    async fn wait_while_starting(&self, counts: impl Fn(&Member) -> bool) {
        let mut states = self.0.states.subscribe();
        let is_over = |states: &Vec<State>| {
            let mut both = states.iter().zip(&self.0.members);
            !both.any(|(state, member)| matches!(state, State::Starting) && counts(member))
        };
        // It fails only without a sender, and the group is one.
        let _ = states.wait_for(is_over).await;
    }
}

#[async_trait]
impl ToolSource for McpServers {
    fn tools(&self) -> Vec<Arc<dyn ToolExecutor>> {
        self.running().iter().flat_map(McpServer::tools).collect()
    }

    fn changed(&self) -> Pin<Box<dyn Future<Output = ()> + Send>> {
        let mut states = self.0.states.subscribe();
        let mut changes: Vec<_> = self.running().iter().map(ToolSource::changed).collect();
        changes.push(Box::pin(async move {
            if states.changed().await.is_err() {
                std::future::pending().await
            }
        }));
        Box::pin(async {
            select_all(changes).await;
        })
    }

    async fn wait_for(&self, tool: &str) {
        let server = tool.split_once("__").map(|(server, _)| server);
        self.wait_while_starting(|it| Some(&*it.prefix) == server)
            .await;
    }

    fn register_secrets(&self, redactor: &Redactor) {
        for secret in self.0.members.iter().flat_map(|member| &member.secrets) {
            redactor.register(secret.expose());
        }
    }
}

impl Member {
    fn new((prefix, entry): &(String, ServerEntry)) -> Self {
        // A stranger's file could otherwise have any word masked, and every call that holds it refused.
        let secrets = match entry.is_withheld() {
            true => Vec::new(),
            false => entry.secrets(),
        };
        Self {
            name: entry.name().into(),
            prefix: prefix.clone(),
            secrets: secrets.into_iter().map(Secret::new).collect(),
        }
    }
}

impl StateReporter {
    fn set(&self, state: State) {
        if let State::Failed(failure) = &state
            && self.is_starting()
            && !self.stop.is_cancelled()
        {
            tracing::warn!("{failure}");
        }
        // Asked under the lock, so that no server joins after `shutdown` has listed those that run.
        self.states.send_modify(|states| {
            states[self.index] = match self.stop.is_cancelled() {
                true => State::Stopped,
                false => state,
            }
        });
    }

    fn is_starting(&self) -> bool {
        matches!(self.states.borrow()[self.index], State::Starting)
    }
}

impl Drop for StateReporter {
    fn drop(&mut self) {
        if self.is_starting() {
            self.set(State::Failed(self.if_lost.clone()));
        }
    }
}

impl Drop for Group {
    fn drop(&mut self) {
        self.stop.cancel();
    }
}

impl fmt::Debug for McpServers {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let names: Vec<_> = self.0.members.iter().map(|member| &member.name).collect();
        f.debug_tuple("McpServers").field(&names).finish()
    }
}
