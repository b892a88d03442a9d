//! What a tool is, and how to make one from a function.

mod function;
mod lenient;
mod output;
mod schema;

use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use serde::{Deserialize, Serialize};
use tokio_util::sync::CancellationToken;

pub use function::FnTool;
pub use output::{ToolError, ToolOutput};
pub(crate) use schema::schema_for;

use crate::message::JsonObject;
use crate::text::{Redactor, Spills};

/// Describes one tool and runs its calls. [`FnTool`] makes one from an async function.
#[async_trait]
pub trait ToolExecutor: Send + Sync {
    /// What the model is told of the tool. It is read once, when the tool joins a toolbox.
    fn spec(&self) -> ToolSpec;

    /// Runs one call. The toolbox redacts and bounds whatever comes back, and catches a panic.
    ///
    /// The future is dropped if the run is cancelled or runs out of time.
    async fn execute(
        &self,
        arguments: JsonObject,
        cx: ToolContext,
    ) -> Result<ToolOutput, ToolError>;

    /// How long a call may go on after [`ToolContext::cancellation`] fires, to stop cleanly and hand back
    /// what it has. None by default.
    fn grace(&self) -> Duration {
        Duration::ZERO
    }
}

#[async_trait]
impl<T: ToolExecutor + ?Sized> ToolExecutor for Arc<T> {
    fn spec(&self) -> ToolSpec {
        (**self).spec()
    }

    async fn execute(
        &self,
        arguments: JsonObject,
        cx: ToolContext,
    ) -> Result<ToolOutput, ToolError> {
        (**self).execute(arguments, cx).await
    }

    fn grace(&self) -> Duration {
        (**self).grace()
    }
}

/// A tool as the model sees it.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct ToolSpec {
    /// From 1 to 64 letters, digits, `_` or `-`.
    pub name: String,
    /// When and how to use it. Every word lands in every prompt.
    pub description: String,
    /// The JSON Schema of its arguments, an object.
    pub parameters: serde_json::Value,
    /// It changes nothing, so its calls may run at the same time as others of that kind.
    pub read_only: bool,
}

impl ToolSpec {
    /// A tool that may change things.
    pub fn new(
        name: impl Into<String>,
        description: impl Into<String>,
        parameters: serde_json::Value,
    ) -> Self {
        Self {
            name: name.into(),
            description: description.into(),
            parameters,
            read_only: false,
        }
    }
}

/// What a toolbox lends to a running call.
#[derive(Debug, Clone, Default)]
pub struct ToolContext {
    pub(crate) redactor: Redactor,
    pub(crate) spills: Spills,
    pub(crate) cancellation: CancellationToken,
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
}
