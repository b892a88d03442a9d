//! A model and tools that keep nothing in memory, so that any worker can take any step.

use std::fs::{self, File};
use std::io::Write;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use agent_core::message::{AssistantMessage, Message, ToolCall};
use agent_core::provider::{OnDelta, ProviderError, Reply, Request};
use agent_core::run::Run;
use agent_core::store::{LogId, MemoryStore};
use agent_core::tool::{FnTool, ToolContext};
use agent_core::toolbox::{Proposal, Verdict};
use agent_core::{
    Agent, CancellationToken, Limits, Outcome, Provider, Toolbox, Update, async_trait,
};
use agent_durable::temporal::{Client, RunHandle, Worker};
use serde::{Deserialize, Serialize};
use serde_json::json;
use tempfile::TempDir;

use crate::temporal::Temporal;

/// Far more than anything takes, so that a hang fails.
const PATIENCE: Duration = Duration::from_secs(1500);

/// One call of the tool `count`.
#[derive(Clone, Default, Serialize, Deserialize, schemars::JsonSchema)]
pub struct Count {
    /// It goes on until [`Desk::open`] is called with its key.
    pub is_gated: bool,
    pub needs_approval: bool,
    pub millis: u64,
    pub result_bytes: usize,
    /// Keeps one call from looking like a repeat of the last.
    pub number: usize,
}

impl Count {
    pub fn gated() -> Self {
        Self {
            is_gated: true,
            ..Self::default()
        }
    }

    pub fn asking() -> Self {
        Self {
            needs_approval: true,
            ..Self::default()
        }
    }
}

/// Makes the call that is its task so many times, one in each turn, and then says "Done.".
struct Model;

#[async_trait]
impl Provider for Model {
    async fn complete(&self, request: Request<'_>, _: OnDelta<'_>) -> Result<Reply, ProviderError> {
        let Message::User(task) = &request.messages[0] else {
            panic!("no task")
        };
        let (calls, count): (usize, Count) = serde_json::from_str(&task.text).unwrap();
        let number = request
            .messages
            .iter()
            .filter(|it| matches!(it, Message::Tool(_)))
            .count();
        let call = ToolCall::new("count", json!(Count { number, ..count }))
            .with_id(format!("call{number}"));
        let turn = match number < calls {
            true => AssistantMessage::new("", vec![call]),
            false => AssistantMessage::new("Done.", Vec::new()),
        };
        Ok(Reply::new("model", turn))
    }
}

/// A run whose id is `name`, for [`Desk::agent`].
pub fn counting(name: &str, calls: usize, count: Count) -> Run {
    let limits = Limits::default().with_max_turns(2000);
    Run::new(json!([calls, count]).to_string())
        .with_id(name)
        .with_limits(limits)
}

/// The folder in which `count` notes each time that it runs, as `RUN.CALL`.
#[derive(Clone)]
pub struct Desk(pub PathBuf);

impl Desk {
    pub fn at(folder: impl AsRef<Path>) -> Self {
        Self(folder.as_ref().to_owned())
    }

    pub fn toolbox(&self) -> Toolbox {
        let desk = self.clone();
        let count = FnTool::new("count", "Counts.", move |count: Count, cx: ToolContext| {
            let desk = desk.clone();
            async move {
                let key = format!("{}.{}", cx.run_id().unwrap(), cx.call_id().unwrap());
                desk.note("ran", &key);
                cx.progress().report("Counting.\n");
                if count.millis > 0 {
                    tokio::time::sleep(Duration::from_millis(count.millis)).await;
                }
                while count.is_gated && !desk.0.join(&key).exists() {
                    tokio::time::sleep(Duration::from_millis(20)).await;
                }
                desk.note("finished", &key);
                Ok(key + &" word".repeat(count.result_bytes / 5))
            }
        });
        let ask = |call: &Proposal| match call.preparation.arguments.get("needs_approval")
            == Some(&json!(true))
        {
            true => Verdict::Ask("It counts.".into()),
            false => Verdict::Pass,
        };
        Toolbox::new()
            .with_tool(count)
            .unwrap()
            .with_policy("ask", ask)
    }

    pub fn agent(&self) -> Agent {
        Agent::new(Model).with_toolbox(self.toolbox())
    }

    pub fn ran(&self) -> Vec<String> {
        self.notes("ran")
    }

    pub fn finished(&self) -> Vec<String> {
        self.notes("finished")
    }

    fn note(&self, file: &str, key: &str) {
        let path = self.0.join(file);
        let mut file = File::options()
            .create(true)
            .append(true)
            .open(path)
            .unwrap();
        file.write_all(format!("{key}\n").as_bytes()).unwrap();
    }

    fn notes(&self, file: &str) -> Vec<String> {
        let notes = fs::read_to_string(self.0.join(file)).unwrap_or_default();
        notes.lines().map(Into::into).collect()
    }

    pub async fn until_begun(&self, key: &str) {
        until(async || self.ran().iter().any(|it| it == key)).await;
    }

    pub fn open(&self, key: &str) {
        fs::write(self.0.join(key), "").unwrap();
    }
}

/// A server, and a store in memory.
pub struct Rig {
    pub server: Temporal,
    pub store: Arc<MemoryStore>,
    pub client: Client,
    pub desk: Desk,
    _folder: TempDir,
}

impl Rig {
    pub async fn new() -> Self {
        let server = Temporal::start().await;
        let store = Arc::new(MemoryStore::new());
        let client = server.client(store.clone()).await;
        let folder = tempfile::tempdir().unwrap();
        Self {
            server,
            store,
            client,
            desk: Desk::at(&folder),
            _folder: folder,
        }
    }

    pub async fn start(&self, run: Run) -> RunHandle {
        self.client.start(log(run.id()), run).await.unwrap()
    }

    pub fn serve<T>(&self, agent: Agent, host: impl Future<Output = T>) -> impl Future<Output = T> {
        // In a debug build, each call that passed it on whole would copy it on the stack.
        beside(Worker::new(self.client.clone(), agent), Box::pin(host))
    }
}

/// Runs `worker` until `host` is done.
pub async fn beside<T>(worker: Worker, host: impl Future<Output = T>) -> T {
    let shutdown = CancellationToken::new();
    let host = async {
        let _stop = shutdown.clone().drop_guard();
        Ok(in_time(host).await)
    };
    tokio::try_join!(Box::pin(worker.run(shutdown.clone())), Box::pin(host))
        .unwrap()
        .1
}

pub async fn in_time<T>(work: impl Future<Output = T>) -> T {
    tokio::time::timeout(PATIENCE, work)
        .await
        .expect("it hangs")
}

pub async fn until(mut is_so: impl AsyncFnMut() -> bool) {
    let started = std::time::Instant::now();
    while !is_so().await {
        assert!(started.elapsed() < PATIENCE, "it hangs");
        tokio::time::sleep(Duration::from_millis(20)).await;
    }
}

pub fn log(name: &str) -> LogId {
    LogId::new("acme", name)
}

/// The error code of each result, or `ok`.
pub fn codes(outcome: &Outcome) -> Vec<&str> {
    let results = outcome.history.iter().filter_map(|message| match message {
        Message::Tool(result) => Some(result),
        _ => None,
    });
    results
        .map(|result| result.error().map_or("ok", |code| code.as_str()))
        .collect()
}

pub async fn all_updates(run: &RunHandle) -> Vec<Update> {
    let mut updates = run.updates();
    let mut all = Vec::new();
    while let Some(update) = updates.next().await.unwrap() {
        all.push(update);
    }
    all
}
