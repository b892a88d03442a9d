use std::collections::{BTreeMap, VecDeque};
use std::io;
use std::sync::{Arc, Mutex};

use agent_core::message::{AssistantMessage, Message};
use agent_core::provider::{ModelInfo, OnDelta, ProviderError, Reply, Request, Settings};
use agent_core::store::{BlobId, LogId, LogInfo, LogState, MemoryStore, Query, StoreError};
use agent_core::testing::ScriptedProvider;
use agent_core::tool::{FnTool, ToolContext};
use agent_core::toolbox::{Proposal, Verdict};
use agent_core::{Agent, Conversation, Outcome, Provider, Store, Toolbox, async_trait};
use tokio::sync::Semaphore;

pub const KEY: &str = "hunter2-hunter2-hunter2";

pub fn id() -> LogId {
    LogId::new("acme", "chat")
}

pub async fn open(agent: Agent, store: &(impl Store + Clone + 'static)) -> Conversation {
    let store = Arc::new(store.clone());
    Conversation::open(agent, store, id()).await.unwrap()
}

pub async fn fresh(agent: Agent) -> Conversation {
    open(agent, &MemoryStore::new()).await
}

/// Sends a message, whose task must end well.
pub async fn ask(chat: &Conversation, message: &str) -> Arc<Outcome> {
    let outcome = chat.send(message).await.unwrap();
    assert!(outcome.status.is_ok(), "{}", outcome.status);
    Arc::new(outcome)
}

/// One line for each message: its text, the tool that it calls, or its error code.
pub fn lines(messages: &[Message]) -> Vec<String> {
    let line = |message: &Message| match message {
        Message::User(user) => user.text.clone(),
        Message::Assistant(turn) => match turn.calls.first() {
            Some(call) => format!("{}()", call.name),
            None => turn.text.clone(),
        },
        Message::Tool(result) => result
            .error()
            .map_or(result.text(), |code| code.as_str())
            .into(),
        other => panic!("{other:?}"),
    };
    messages.iter().map(line).collect()
}

pub async fn said(chat: &Conversation) -> Vec<String> {
    lines(&chat.history().await.unwrap())
}

pub fn last_request(model: &ScriptedProvider) -> Vec<String> {
    lines(&model.requests().last().unwrap().messages)
}

pub fn script(answers: &[&str]) -> ScriptedProvider {
    let model = ScriptedProvider::new();
    answers
        .iter()
        .fold(model, |model, answer| model.say(*answer))
}

pub fn reply(text: impl Into<String>) -> Reply {
    Reply::new("m", AssistantMessage::new(text, Vec::new())).with_cost_usd(0.0)
}

/// A provider whose answer is a function of the request.
pub struct Model<F>(pub F);

#[async_trait]
impl<F: Fn(Request<'_>) -> Result<Reply, ProviderError> + Send + Sync> Provider for Model<F> {
    async fn complete(&self, request: Request<'_>, _: OnDelta<'_>) -> Result<Reply, ProviderError> {
        (self.0)(request)
    }
}

/// Holds whoever passes until the test lets them go.
#[derive(Clone)]
pub struct Gate {
    arrivals: Arc<Semaphore>,
    permits: Arc<Semaphore>,
}

impl Gate {
    pub fn new() -> Self {
        Self {
            arrivals: Arc::new(Semaphore::new(0)),
            permits: Arc::new(Semaphore::new(0)),
        }
    }

    pub async fn pass(&self) {
        self.arrivals.add_permits(1);
        self.permits.acquire().await.unwrap().forget();
    }

    pub async fn reached(&self) {
        self.arrivals.acquire().await.unwrap().forget();
    }

    pub fn open(&self) {
        self.permits.add_permits(1000);
    }
}

/// A provider that waits at a gate before each answer.
pub struct Gated<P>(pub P, pub Gate);

#[async_trait]
impl<P: Provider> Provider for Gated<P> {
    async fn complete(
        &self,
        request: Request<'_>,
        on_delta: OnDelta<'_>,
    ) -> Result<Reply, ProviderError> {
        let reply = self.0.complete(request, on_delta).await;
        self.1.pass().await;
        reply
    }

    fn info(&self, settings: &Settings) -> ModelInfo {
        self.0.info(settings)
    }
}

/// `count` adds one to a number in the tools' state, `pay` does so once approved, and `wait` waits at the gate.
pub fn toolbox(gate: &Gate) -> Toolbox {
    let count = |name| {
        FnTool::new(name, "Counts.", |(), cx: ToolContext| async move {
            let count = cx.state().get::<u32>("count").unwrap_or(0) + 1;
            cx.state().set("count", &count)?;
            Ok(count.to_string())
        })
    };
    let gate = gate.clone();
    let wait = FnTool::new("wait", "Waits.", move |(), _| {
        let gate = gate.clone();
        async move {
            gate.pass().await;
            Ok("waited")
        }
    });
    let asks = |call: &Proposal| match call.tool.name == "pay" {
        true => Verdict::Ask("It costs money.".into()),
        false => Verdict::Pass,
    };
    let toolbox = Toolbox::new().with_tools([count("count"), count("pay"), wait]);
    toolbox.unwrap().with_policy("payments", asks)
}

pub fn agent(model: impl Provider + 'static) -> Agent {
    Agent::new(model).with_toolbox(toolbox(&Gate::new()))
}

/// What becomes of one append.
#[derive(Clone, Copy)]
pub enum Fault {
    None,
    Lost,
    /// It is stored, and reported as failed.
    Unconfirmed,
}

/// A store that remembers all that it was given, and fails as planned.
#[derive(Clone, Default)]
pub struct Watched {
    inner: MemoryStore,
    entries: Arc<Mutex<Vec<String>>>,
    blobs: Arc<Mutex<BTreeMap<BlobId, String>>>,
    faults: Arc<Mutex<VecDeque<Fault>>>,
}

impl Watched {
    pub fn contents(&self) -> String {
        let blobs = self.blobs.lock().unwrap();
        self.entries
            .lock()
            .unwrap()
            .iter()
            .chain(blobs.values())
            .map(String::as_str)
            .collect()
    }

    pub fn appends(&self) -> usize {
        self.entries.lock().unwrap().len()
    }

    pub fn fail_after(&self, appends: usize, fault: Fault) {
        let faults = std::iter::repeat_n(Fault::None, appends).chain([fault]);
        *self.faults.lock().unwrap() = faults.collect();
    }
}

#[async_trait]
impl Store for Watched {
    async fn append(
        &self,
        log: &LogId,
        position: u64,
        state: LogState,
        entry: &str,
    ) -> Result<(), StoreError> {
        let fault = self
            .faults
            .lock()
            .unwrap()
            .pop_front()
            .unwrap_or(Fault::None);
        if !matches!(fault, Fault::Lost) {
            self.inner.append(log, position, state, entry).await?;
            self.entries.lock().unwrap().push(entry.into());
        }
        match fault {
            Fault::None => Ok(()),
            _ => Err(io::Error::other(format!("no connection to db://{KEY}")).into()),
        }
    }

    async fn load(&self, log: &LogId, from: u64) -> Result<Vec<String>, StoreError> {
        self.inner.load(log, from).await
    }

    async fn list(&self, query: &Query) -> Result<Vec<LogInfo>, StoreError> {
        self.inner.list(query).await
    }

    async fn delete(&self, log: &LogId) -> Result<(), StoreError> {
        self.inner.delete(log).await
    }

    async fn put_blob(&self, tenant: &str, content: &[u8]) -> Result<BlobId, StoreError> {
        let text = String::from_utf8_lossy(content).into();
        self.blobs.lock().unwrap().insert(BlobId::of(content), text);
        self.inner.put_blob(tenant, content).await
    }

    async fn get_blob(&self, tenant: &str, id: &BlobId) -> Result<Option<Vec<u8>>, StoreError> {
        self.inner.get_blob(tenant, id).await
    }

    async fn delete_blob(&self, tenant: &str, id: &BlobId) -> Result<(), StoreError> {
        self.inner.delete_blob(tenant, id).await
    }
}

pub async fn state(store: &impl Store) -> LogState {
    store.list(&Query::default()).await.unwrap()[0].state
}
