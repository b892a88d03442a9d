use std::fmt;
use std::time::Duration;

use async_trait::async_trait;
use futures_util::future::BoxFuture;
use schemars::JsonSchema;
use serde::de::DeserializeOwned;

use super::lenient::Lenient;
use super::schema::{parameters_for, signature};
use super::{ToolContext, ToolError, ToolExecutor, ToolOutput, ToolSpec};
use crate::message::JsonObject;

type Call = BoxFuture<'static, Result<ToolOutput, ToolError>>;
type Start = dyn Fn(JsonObject, ToolContext) -> Result<Call, serde_json::Error> + Send + Sync;

/// A tool made from an async function and a struct of arguments, whose field docs describe them to the model.
///
/// Models are loose with types, so numbers, booleans and lists may arrive as strings, and `null` counts as
/// absent. An argument that the struct has no field or alias for is refused, with a list of the right ones.
///
/// ```
/// use agent_core::tool::FnTool;
///
/// #[derive(serde::Deserialize, schemars::JsonSchema)]
/// struct Count {
///     /// The text whose words to count.
///     text: String,
/// }
///
/// let tool = FnTool::new("count_words", "Counts words.", |args: Count, _cx| async move {
///     Ok(args.text.split_whitespace().count().to_string())
/// })
/// .read_only();
/// ```
pub struct FnTool {
    spec: ToolSpec,
    grace: Duration,
    start: Box<Start>,
}

impl FnTool {
    /// Wraps `function`, which returns text or a [`ToolOutput`].
    pub fn new<A, O, F, Fut>(
        name: impl Into<String>,
        description: impl Into<String>,
        function: F,
    ) -> Self
    where
        A: DeserializeOwned + JsonSchema,
        O: Into<ToolOutput>,
        F: Fn(A, ToolContext) -> Fut + Send + Sync + 'static,
        Fut: Future<Output = Result<O, ToolError>> + Send + 'static,
    {
        let start = move |arguments: JsonObject, cx| {
            let call = function(A::deserialize(Lenient(arguments.into()))?, cx);
            Ok(Box::pin(async { call.await.map(Into::into) }) as Call)
        };
        let spec = ToolSpec::new(name, description, parameters_for::<A>());
        Self {
            spec,
            grace: Duration::ZERO,
            start: Box::new(start),
        }
    }

    /// Declares that the tool changes nothing; see [`ToolSpec::read_only`].
    #[must_use]
    pub fn read_only(mut self) -> Self {
        self.spec.read_only = true;
        self
    }

    /// Sets [`ToolExecutor::grace`].
    #[must_use]
    pub fn with_grace(mut self, grace: Duration) -> Self {
        self.grace = grace;
        self
    }
}

#[async_trait]
impl ToolExecutor for FnTool {
    fn spec(&self) -> ToolSpec {
        self.spec.clone()
    }

    async fn execute(
        &self,
        arguments: JsonObject,
        cx: ToolContext,
    ) -> Result<ToolOutput, ToolError> {
        let call = (self.start)(arguments, cx).map_err(|error| {
            let ToolSpec {
                name, parameters, ..
            } = &self.spec;
            ToolError::invalid_arguments(format!(
                "{error}. {name} takes {}.",
                signature(parameters)
            ))
        })?;
        call.await
    }

    fn grace(&self) -> Duration {
        self.grace
    }
}

impl fmt::Debug for FnTool {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("FnTool")
            .field("name", &self.spec.name)
            .finish_non_exhaustive()
    }
}
