//! An agent as a tool of another.

mod work;

use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use schemars::JsonSchema;
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::Value;

use crate::message::JsonObject;
use crate::provider::{Provider, Settings};
use crate::run::Limits;
use crate::text::Redactor;
use crate::tool::{
    FnTool, Preparation, ToolContext, ToolError, ToolExecutor, ToolOutput, ToolSpec,
};
use crate::toolbox::Policy;
use work::AnswerFormat;

/// A tool that hands a task to another agent, which starts with a fresh history. Its answer is the call's result.
///
/// It has no toolbox of its own. It works with the one that runs its call, and so under the same policies, approvals,
/// redactor, scope and audit, with the same tools or fewer. It spends its parent's budget and time, and stops with it.
///
/// ```
/// use agent_core::testing::ScriptedProvider;
/// use agent_core::{Agent, SubAgent, Toolbox};
/// use serde_json::json;
///
/// # #[tokio::main(flavor = "current_thread")] async fn main() -> Result<(), Box<dyn std::error::Error>> {
/// let small_model = ScriptedProvider::new().say("In src/limits.rs.");
/// let explore = SubAgent::new("explore", "Finds things in the code.", small_model).read_only();
///
/// let model = ScriptedProvider::new().call("explore", json!({"task": "Where are the limits?"})).say("Found them.");
/// let outcome = Agent::new(model).with_toolbox(Toolbox::new().with_tool(explore)?).run("Find the limits.").await;
/// assert!(outcome.status.is_ok());
/// # Ok(()) }
/// ```
#[derive(Clone)]
pub struct SubAgent {
    name: String,
    description: String,
    provider: Arc<dyn Provider>,
    system: Option<Arc<str>>,
    settings: Settings,
    limits: Limits,
    read_only: bool,
    /// The tools that the host asked for by name.
    named_tools: Vec<String>,
    /// A tool must pass them all.
    filters: Vec<Filter>,
    policies: Vec<(String, Arc<dyn Policy>)>,
    answer_format: AnswerFormat,
}

type Filter = Arc<dyn Fn(&ToolSpec) -> bool + Send + Sync>;

#[derive(Deserialize, JsonSchema)]
struct Arguments {
    /// The whole task, and what to report. The agent sees nothing else of this conversation.
    task: String,
}

impl SubAgent {
    /// A sub-agent with all of its parent's tools and no system prompt. `provider` may serve another model.
    ///
    /// Its limits are the default ones, with [`answer_on_last_turn`](Limits::answer_on_last_turn).
    pub fn new(
        name: impl Into<String>,
        description: impl Into<String>,
        provider: impl Provider + 'static,
    ) -> Self {
        Self {
            name: name.into(),
            description: description.into(),
            provider: Arc::new(provider),
            system: None,
            settings: Settings::default(),
            limits: Limits::default().with_answer_on_last_turn(true),
            read_only: false,
            named_tools: Vec::new(),
            filters: Vec::new(),
            policies: Vec::new(),
            answer_format: AnswerFormat::in_text(),
        }
    }

    /// Sets the system prompt.
    #[must_use]
    pub fn with_system(mut self, system: impl Into<String>) -> Self {
        self.system = Some(system.into().into());
        self
    }

    /// Sets the model and its sampling.
    #[must_use]
    pub fn with_settings(mut self, settings: Settings) -> Self {
        self.settings = settings;
        self
    }

    /// Sets the limits of each task. What the parent has left of time, tokens and dollars holds too, and the limits on
    /// sub-agents are the outermost run's alone.
    #[must_use]
    pub fn with_limits(mut self, limits: Limits) -> Self {
        self.limits = limits;
        self
    }

    /// Leaves it only the read-only tools. Its own calls are then read-only, and may run beside others.
    #[must_use]
    pub fn read_only(mut self) -> Self {
        self.read_only = true;
        self.with_tool_filter(|tool| tool.read_only)
    }

    /// Leaves it only the tools of these names. If the host's toolbox lacks one, the call fails and names it.
    #[must_use]
    pub fn with_tools(mut self, names: impl IntoIterator<Item: Into<String>>) -> Self {
        let names: Vec<String> = names.into_iter().map(Into::into).collect();
        self.named_tools.extend_from_slice(&names);
        self.with_tool_filter(move |tool| names.contains(&tool.name))
    }

    /// Leaves it only the tools to `keep`. Each way to choose tools narrows the others.
    #[must_use]
    pub fn with_tool_filter(
        mut self,
        keep: impl Fn(&ToolSpec) -> bool + Send + Sync + 'static,
    ) -> Self {
        self.filters.push(Arc::new(keep));
        self
    }

    /// Adds a policy for its calls, after the parent's. It cannot allow what those deny or ask about.
    #[must_use]
    pub fn with_policy(mut self, name: impl Into<String>, policy: impl Policy + 'static) -> Self {
        self.policies.push((name.into(), Arc::new(policy)));
        self
    }

    /// Asks for an answer of type `T`, as [`Execution::output`](crate::agent::Execution::output) does. The result of a
    /// call that succeeds is then JSON alone, which deserializes as `T`.
    #[must_use]
    pub fn with_output<T: DeserializeOwned + JsonSchema + Send + 'static>(mut self) -> Self {
        self.answer_format = AnswerFormat::in_json::<T>();
        self
    }

    /// The function tool that does the work.
    fn function(&self) -> FnTool {
        let this = self.clone();
        let work = move |arguments: Arguments, cx| this.clone().work(arguments.task, cx);
        FnTool::new(&self.name, &self.description, work).with_normalizer(normalize)
    }
}

/// Models have learnt other agents' form of this tool: a `prompt`, with a `description` as its title.
fn normalize(arguments: &mut JsonObject, _: &ToolSpec) -> Result<(), ToolError> {
    if !arguments.contains_key("task")
        && let Some(prompt) = arguments.shift_remove("prompt")
    {
        arguments.shift_remove("description");
        arguments.insert("task".into(), prompt);
    }
    match arguments.get("task").and_then(Value::as_str).map(str::trim) {
        Some("") => Err(ToolError::invalid_arguments(
            "`task` is empty. Say what to do and what to report.",
        )),
        _ => Ok(()),
    }
}

#[async_trait]
impl ToolExecutor for SubAgent {
    fn spec(&self) -> ToolSpec {
        ToolSpec {
            read_only: self.read_only,
            is_sub_agent: true,
            ..self.function().spec()
        }
    }

    async fn prepare(
        &self,
        arguments: JsonObject,
        cx: ToolContext,
    ) -> Result<Preparation, ToolError> {
        self.function().prepare(arguments, cx).await
    }

    async fn execute(
        &self,
        arguments: JsonObject,
        cx: ToolContext,
    ) -> Result<ToolOutput, ToolError> {
        self.function().execute(arguments, cx).await
    }

    /// No limit: its run stops by itself within its own tools' grace, and must first close their audit records.
    fn grace(&self) -> Duration {
        Duration::MAX
    }

    fn register_secrets(&self, redactor: &Redactor) {
        self.provider.register_secrets(redactor);
    }
}

impl fmt::Debug for SubAgent {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("SubAgent")
            .field("name", &self.name)
            .field("read_only", &self.read_only)
            .field("limits", &self.limits)
            .finish_non_exhaustive()
    }
}
