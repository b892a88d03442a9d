//! What a tool is told of its call.

use std::any::Any;
use std::panic::AssertUnwindSafe;
use std::sync::{Arc, Mutex, PoisonError};
use std::time::SystemTime;

use serde::{Deserialize, Serialize};
use tokio_util::sync::CancellationToken;

use super::{Effect, Preparation, Restrictions, ToolState};
use crate::message::CallId;
use crate::scope::TenantScope;
use crate::text::{Progress, Redactor, Spills};

/// What a toolbox lends to a call. The default, for testing a tool alone, belongs to no run.
#[derive(Debug, Clone, Default)]
pub struct ToolContext {
    pub(crate) redactor: Redactor,
    pub(crate) spills: Spills,
    pub(crate) cancellation: CancellationToken,
    pub(crate) call_id: Option<CallId>,
    pub(crate) parent_call_id: Option<CallId>,
    pub(crate) origin: Origin,
    pub(crate) values: HostValues,
    pub(crate) restrictions: Restrictions,
    pub(crate) progress: Progress,
    pub(crate) state: ToolState,
    pub(crate) skips_preview: bool,
    pub(crate) reviewed: Option<Arc<Preparation>>,
}

/// Where a call comes from.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub(crate) struct Origin {
    pub run_id: Option<String>,
    pub session_id: Option<String>,
    pub scope: Option<TenantScope>,
    pub deadline: Option<SystemTime>,
    pub budget: Budget,
}

/// What is left of a run's limits as a call is handed out. `None` means that there is no such limit.
#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Budget {
    /// Calls to the provider.
    pub turns: Option<u32>,
    /// Input and output tokens.
    pub tokens: Option<u64>,
    /// US dollars.
    pub cost_usd: Option<f64>,
}

type Values = Vec<Arc<dyn Any + Send + Sync>>;

/// The values that the host gave, where the latest of each type counts, and the values that the tools share.
#[derive(Debug, Default)]
pub(crate) struct HostValues {
    pub given: AssertUnwindSafe<Values>,
    shared: Arc<Mutex<Values>>,
}

impl Clone for HostValues {
    fn clone(&self) -> Self {
        Self {
            given: AssertUnwindSafe(self.given.0.clone()),
            shared: self.shared.clone(),
        }
    }
}

impl ToolContext {
    /// The toolbox's redactor. A tool that cuts its output redacts it first, or half a secret could slip by.
    pub fn redactor(&self) -> &Redactor {
        &self.redactor
    }

    /// Where output too large for a result is kept, for as long as the toolbox lives.
    pub fn spills(&self) -> &Spills {
        &self.spills
    }

    /// Fires when the run is cancelled or runs out of time.
    pub fn cancellation(&self) -> &CancellationToken {
        &self.cancellation
    }

    /// The call's id. Together with the run's, it makes a key for a service that must act only once.
    pub fn call_id(&self) -> Option<&CallId> {
        self.call_id.as_ref()
    }

    /// The id of the call that started the sub-agent, if one makes this call.
    pub fn parent_call_id(&self) -> Option<&CallId> {
        self.parent_call_id.as_ref()
    }

    /// The run's id, unless the call is made outside one.
    pub fn run_id(&self) -> Option<&str> {
        self.origin.run_id.as_deref()
    }

    /// The session's id.
    pub fn session_id(&self) -> Option<&str> {
        self.origin.session_id.as_deref()
    }

    /// The tenant and workspace, if the host named them.
    pub fn scope(&self) -> Option<&TenantScope> {
        self.origin.scope.as_ref()
    }

    /// When the run's time is up.
    pub fn deadline(&self) -> Option<SystemTime> {
        self.origin.deadline
    }

    /// What is left of the run's other limits.
    pub fn budget(&self) -> Budget {
        self.origin.budget
    }

    /// The value of this type that the host gave to [`Toolbox::with_value`](crate::Toolbox::with_value).
    pub fn value<T: Any>(&self) -> Option<&T> {
        self.values
            .given
            .iter()
            .rev()
            .find_map(|value| value.downcast_ref())
    }

    /// The one `T` that all tools of this toolbox and its clones share. It is made on first use, and never stored.
    pub fn shared<T: Any + Default + Send + Sync>(&self) -> Arc<T> {
        let mut values = self
            .values
            .shared
            .lock()
            .unwrap_or_else(PoisonError::into_inner);
        let known = values.iter().find_map(|it| it.clone().downcast().ok());
        known.unwrap_or_else(|| {
            let value = Arc::new(T::default());
            values.push(value.clone());
            value
        })
    }

    /// Where to report what the call is doing, as it goes.
    pub fn progress(&self) -> &Progress {
        &self.progress
    }

    /// What tools keep with the run.
    pub fn state(&self) -> &ToolState {
        &self.state
    }

    /// While executing: whether the policies let the call touch what it has come upon, such as a file beneath the
    /// folder that it reads or the host that it is redirected to. See
    /// [`Proposal::restrict`](crate::toolbox::Proposal::restrict).
    pub fn permits(&self, effect: &Effect) -> bool {
        self.restrictions.permit(effect)
    }

    /// While preparing: whether anyone will read more than the arguments. If not, a tool may spare itself the work.
    pub fn wants_preview(&self) -> bool {
        !self.skips_preview
    }

    /// While executing: what a policy or a person judged, if any did.
    ///
    /// Things may change between any check and the call. A tool closes that gap by comparing this with what it finds
    /// under its own lock.
    pub fn reviewed(&self) -> Option<&Preparation> {
        self.reviewed.as_deref()
    }
}
