//! A provider that follows a script.

use std::collections::VecDeque;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use async_trait::async_trait;

use crate::message::{Arguments, AssistantMessage, Message, ToolCall};
use crate::provider::{
    ErrorKind, ModelInfo, OnDelta, Provider, ProviderError, Reply, Request, Settings, Usage,
};
use crate::tool::ToolSpec;

const NAME: &str = "scripted";

/// A provider that gives the answers of a script, in order, and remembers what it was asked. Clones share both.
///
/// ```
/// use agent_core::{Agent, testing::ScriptedProvider};
/// use serde_json::json;
///
/// # #[tokio::main(flavor = "current_thread")] async fn main() {
/// let model = ScriptedProvider::new().call("look_up", json!({"word": "jail"})).say("I have no dictionary.");
/// let outcome = Agent::new(model.clone()).run("Define jail.").await;
/// assert_eq!(outcome.text, "I have no dictionary.");
/// assert_eq!(model.requests().len(), 2);
/// # }
/// ```
#[derive(Debug, Clone, Default)]
pub struct ScriptedProvider(Arc<Mutex<State>>);

#[derive(Debug, Default)]
struct State {
    script: VecDeque<ScriptStep>,
    requests: Vec<SeenRequest>,
}

#[derive(Debug)]
enum ScriptStep {
    Reply(Box<Reply>),
    Fail(ProviderError),
    Hang,
}

/// A copy of a request that a [`ScriptedProvider`] got.
#[derive(Debug, Clone, PartialEq)]
#[non_exhaustive]
pub struct SeenRequest {
    /// The system prompt.
    pub system: Option<String>,
    /// The history.
    pub messages: Vec<Message>,
    /// The tools on offer.
    pub tools: Vec<ToolSpec>,
    /// The run's settings.
    pub settings: Settings,
}

impl ScriptedProvider {
    /// An empty script. A request past the end of the script is an error.
    pub fn new() -> Self {
        Self::default()
    }

    /// Adds a turn of text.
    #[must_use]
    pub fn say(self, text: impl Into<String>) -> Self {
        self.turn(AssistantMessage::new(text, Vec::new()))
    }

    /// Adds a turn of one call.
    #[must_use]
    pub fn call(self, tool: impl Into<String>, arguments: impl Into<Arguments>) -> Self {
        self.turn(AssistantMessage::new(
            "",
            vec![ToolCall::new(tool, arguments)],
        ))
    }

    /// Adds any turn. It uses no tokens and costs nothing.
    #[must_use]
    pub fn turn(self, message: AssistantMessage) -> Self {
        self.reply(
            Reply::new(NAME, message)
                .with_usage(Usage::default())
                .with_cost_usd(0.0),
        )
    }

    /// Adds a reply with its own finish reason, usage or cost.
    #[must_use]
    pub fn reply(self, reply: Reply) -> Self {
        self.then(ScriptStep::Reply(Box::new(reply)))
    }

    /// Adds a failure.
    #[must_use]
    pub fn fail(self, error: ProviderError) -> Self {
        self.then(ScriptStep::Fail(error))
    }

    /// Adds a request that is never answered.
    #[must_use]
    pub fn hang(self) -> Self {
        self.then(ScriptStep::Hang)
    }

    /// The requests so far, oldest first.
    pub fn requests(&self) -> Vec<SeenRequest> {
        self.state().requests.clone()
    }

    fn then(self, step: ScriptStep) -> Self {
        self.state().script.push_back(step);
        self
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

#[async_trait]
impl Provider for ScriptedProvider {
    async fn complete(
        &self,
        request: Request<'_>,
        on_delta: OnDelta<'_>,
    ) -> Result<Reply, ProviderError> {
        self.state().requests.push(SeenRequest {
            system: request.system.map(str::to_owned),
            messages: request.messages.to_vec(),
            tools: request.tools.to_vec(),
            settings: request.settings.clone(),
        });
        let step = self.state().script.pop_front();
        match step {
            Some(ScriptStep::Reply(reply)) => {
                super::stream(&reply, on_delta);
                Ok(*reply)
            }
            Some(ScriptStep::Fail(error)) => Err(error),
            Some(ScriptStep::Hang) => std::future::pending().await,
            None => Err(ProviderError::new(
                ErrorKind::Permanent,
                "the script has no more answers; add one",
            )),
        }
    }

    fn info(&self, _: &Settings) -> ModelInfo {
        super::test_double(NAME)
    }
}
