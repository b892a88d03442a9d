//! What a tool is, and how to make one from a function.

mod canonical;
mod context;
mod function;
mod lenient;
mod output;
mod preparation;
mod restrictions;
mod schema;
mod shown;
mod source;
mod state;

use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use serde::{Deserialize, Serialize};

pub use context::{Budget, ToolContext};
pub(crate) use context::{HostValues, Origin};
pub use function::FnTool;
pub use output::{ToolError, ToolOutput};
pub use preparation::{Effect, Preparation, Preview};
pub(crate) use restrictions::Restrictions;
pub(crate) use schema::schema_for;
pub(crate) use shown::MARK_PREFIX;
pub use source::ToolSource;
pub use state::ToolState;
pub(crate) use state::{IS_LASTING, REMEMBERED, StateMap, storable};

use crate::message::JsonObject;
use crate::text::Redactor;

/// Describes one tool and runs its calls. [`FnTool`] makes one from an async function.
#[async_trait]
pub trait ToolExecutor: Send + Sync {
    /// What the model is told of the tool. It is read once, when the tool joins a toolbox.
    fn spec(&self) -> ToolSpec;

    /// Says what a call would do, and changes nothing. By default it only returns the arguments.
    ///
    /// It comes before any policy, and may be asked again with the arguments that it returned. So fail only for
    /// arguments that make no sense: any other error could tell the model what a policy would have kept from it.
    async fn prepare(
        &self,
        arguments: JsonObject,
        cx: ToolContext,
    ) -> Result<Preparation, ToolError> {
        let _ = cx;
        Ok(Preparation::new(arguments))
    }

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

    /// Tells the toolbox's `redactor` of the tool's own keys, so that another tool cannot show them.
    fn register_secrets(&self, redactor: &Redactor) {
        let _ = redactor;
    }
}

#[async_trait]
impl<T: ToolExecutor + ?Sized> ToolExecutor for Arc<T> {
    fn spec(&self) -> ToolSpec {
        (**self).spec()
    }

    async fn prepare(
        &self,
        arguments: JsonObject,
        cx: ToolContext,
    ) -> Result<Preparation, ToolError> {
        (**self).prepare(arguments, cx).await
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

    fn register_secrets(&self, redactor: &Redactor) {
        (**self).register_secrets(redactor);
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
    /// It only adds, and never overwrites or removes. This and the next two are hints for an MCP client.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub additive: bool,
    /// Repeating a call has no further effect.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub idempotent: bool,
    /// It reaches only what the host gave it, such as a workspace, and not the network.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub closed_world: bool,
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub(crate) is_sub_agent: bool,
    /// A toolbox sets it on each tool of a source.
    #[serde(skip)]
    pub(crate) revision: Option<Revision>,
}

/// Tells one definition of a tool from another, in any process.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub(crate) struct Revision(pub Arc<str>);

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
            additive: false,
            idempotent: false,
            closed_world: false,
            is_sub_agent: false,
            revision: None,
        }
    }

    /// Whether it is a [`SubAgent`](crate::SubAgent), which does nothing but by calls that are reviewed in their turn.
    pub fn is_sub_agent(&self) -> bool {
        self.is_sub_agent
    }

    pub(crate) fn has_portable_name(&self) -> bool {
        let portable = |byte: u8| byte.is_ascii_alphanumeric() || b"_-".contains(&byte);
        (1..=64).contains(&self.name.len()) && self.name.bytes().all(portable)
    }
}
