use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use agent_core::CancellationToken;
use agent_core::capability::Capability;
use agent_core::event::Event;
use agent_jail::fs::Jail;

pub(super) type Listener = Box<dyn FnMut(&Event) + Send>;

/// A task in a workspace. It names no provider.
#[must_use]
pub struct Mission {
    pub(super) jail: Jail,
    pub(super) task: Arc<dyn Capability>,
    pub(super) timeout: Duration,
    pub(super) cancel: CancellationToken,
    pub(super) listener: Listener,
}

impl Mission {
    /// A mission to do `task` in `workspace`. Anything else that changes the workspace meanwhile counts as its work.
    pub fn new(workspace: &Jail, task: impl Capability) -> Self {
        Self {
            jail: workspace.clone(),
            task: Arc::new(task),
            timeout: Duration::from_secs(3600),
            cancel: CancellationToken::new(),
            listener: Box::new(|_| {}),
        }
    }

    /// Sets the time for the whole mission, its check included. The default is an hour.
    pub fn with_timeout(self, timeout: Duration) -> Self {
        Self { timeout, ..self }
    }

    /// Stops the mission when `token` fires. It still leaves its receipt.
    pub fn cancel_on(self, token: CancellationToken) -> Self {
        Self {
            cancel: token,
            ..self
        }
    }

    /// Calls `listener` with each event as it happens. It must not block.
    pub fn on_event(self, listener: impl FnMut(&Event) + Send + 'static) -> Self {
        Self {
            listener: Box::new(listener),
            ..self
        }
    }
}

impl fmt::Debug for Mission {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Mission")
            .field("capability", &self.task.name())
            .field("workspace", &self.jail.root())
            .finish_non_exhaustive()
    }
}
