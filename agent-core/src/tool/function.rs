//! A tool made from an async function.

use std::fmt;
use std::time::Duration;

use async_trait::async_trait;
use futures_util::future::BoxFuture;
use schemars::JsonSchema;
use serde::de::DeserializeOwned;

use super::canonical::canonicalize;
use super::lenient::Lenient;
use super::schema::{parameters_for, signature};
use super::{Preparation, ToolContext, ToolError, ToolExecutor, ToolOutput, ToolSpec};
use crate::message::JsonObject;

type Work<T> = BoxFuture<'static, Result<T, ToolError>>;
/// Reads the arguments, and starts to work on them.
type Stage<T> = Box<dyn Fn(JsonObject, ToolContext) -> serde_json::Result<Work<T>> + Send + Sync>;

/// Rewrites the arguments before they are read.
type Normalizer = fn(&mut JsonObject, &ToolSpec) -> Result<(), ToolError>;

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
    normalize: Normalizer,
    validate: fn(JsonObject) -> serde_json::Result<()>,
    prepare: Option<Stage<Preparation>>,
    execute: Stage<ToolOutput>,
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
        let execute = move |arguments, cx| {
            let call = function(read(arguments)?, cx);
            Ok(Box::pin(async { call.await.map(Into::into) }) as Work<_>)
        };
        Self {
            spec: ToolSpec::new(name, description, parameters_for::<A>()),
            grace: Duration::ZERO,
            normalize: |_, _| Ok(()),
            validate: |arguments| read::<A>(arguments).map(drop),
            prepare: None,
            execute: Box::new(execute),
        }
    }

    /// Sets [`ToolExecutor::prepare`]. `A` is the tool's struct of arguments.
    ///
    /// Without this, the arguments are only checked and spelled as their schema has them. A field's alias keeps
    /// its name, so a tool that has one should return [`Preparation::of`] its arguments here.
    #[must_use]
    pub fn with_prepare<A, F, Fut>(mut self, function: F) -> Self
    where
        A: DeserializeOwned,
        F: Fn(A, ToolContext) -> Fut + Send + Sync + 'static,
        Fut: Future<Output = Result<Preparation, ToolError>> + Send + 'static,
    {
        let prepare = move |arguments, cx| Ok(Box::pin(function(read(arguments)?, cx)) as Work<_>);
        self.prepare = Some(Box::new(prepare));
        self
    }

    /// Has `normalize` rewrite the arguments before they are read, to accept other spellings of a call.
    ///
    /// It runs in [`ToolExecutor::prepare`], so policies see its result, and again on what is executed.
    #[must_use]
    pub fn with_normalizer(
        mut self,
        normalize: fn(&mut JsonObject, &ToolSpec) -> Result<(), ToolError>,
    ) -> Self {
        self.normalize = normalize;
        self
    }

    /// Declares that the tool changes nothing; see [`ToolSpec::read_only`].
    #[must_use]
    pub fn read_only(mut self) -> Self {
        self.spec.read_only = true;
        self
    }

    /// Sets [`ToolSpec::additive`].
    #[must_use]
    pub fn additive(mut self) -> Self {
        self.spec.additive = true;
        self
    }

    /// Sets [`ToolSpec::idempotent`].
    #[must_use]
    pub fn idempotent(mut self) -> Self {
        self.spec.idempotent = true;
        self
    }

    /// Sets [`ToolSpec::closed_world`].
    #[must_use]
    pub fn closed_world(mut self) -> Self {
        self.spec.closed_world = true;
        self
    }

    /// Sets [`ToolExecutor::grace`].
    #[must_use]
    pub fn with_grace(mut self, grace: Duration) -> Self {
        self.grace = grace;
        self
    }

    fn invalid_arguments(&self, error: serde_json::Error) -> ToolError {
        let ToolSpec {
            name, parameters, ..
        } = &self.spec;
        ToolError::invalid_arguments(format!("{error}. {name} takes {}.", signature(parameters)))
    }
}

fn read<A: DeserializeOwned>(arguments: JsonObject) -> serde_json::Result<A> {
    A::deserialize(Lenient(arguments.into()))
}

#[async_trait]
impl ToolExecutor for FnTool {
    fn spec(&self) -> ToolSpec {
        self.spec.clone()
    }

    async fn prepare(
        &self,
        mut arguments: JsonObject,
        cx: ToolContext,
    ) -> Result<Preparation, ToolError> {
        (self.normalize)(&mut arguments, &self.spec)?;
        if let Some(prepare) = &self.prepare {
            return prepare(arguments, cx)
                .map_err(|error| self.invalid_arguments(error))?
                .await;
        }
        (self.validate)(arguments.clone()).map_err(|error| self.invalid_arguments(error))?;
        canonicalize(&mut arguments, &self.spec.parameters);
        Ok(Preparation::new(arguments))
    }

    async fn execute(
        &self,
        mut arguments: JsonObject,
        cx: ToolContext,
    ) -> Result<ToolOutput, ToolError> {
        (self.normalize)(&mut arguments, &self.spec)?;
        (self.execute)(arguments, cx)
            .map_err(|error| self.invalid_arguments(error))?
            .await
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
