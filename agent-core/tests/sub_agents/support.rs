use std::sync::{Arc, Mutex};
use std::time::Duration;

use agent_core::audit::MemorySink;
use agent_core::message::{AssistantMessage, Message, ToolCall, ToolResult};
use agent_core::provider::{
    ErrorKind, ModelInfo, OnDelta, ProviderError, Rate, Reply, Request, Settings, Usage,
};
use agent_core::run::Run;
use agent_core::tool::FnTool;
use agent_core::toolbox::{Proposal, Verdict};
use agent_core::{Agent, Outcome, Provider, SubAgent, Toolbox, async_trait};
use serde_json::{Value, json};

/// What a reply costs that has no cap.
pub const REPLY_USD: f64 = 0.25;
const USD_FOR_A_TOKEN: f64 = 0.001;

/// A model that reads its task as a script: a list of turns, each a list of calls. It then answers with the results.
///
/// So it keeps no state, and gives every agent the same call ids, as local servers do. A capped reply costs all it may.
#[derive(Clone)]
pub struct ScriptFollower {
    name: &'static str,
    has_price: bool,
    bills: Arc<Mutex<Vec<f64>>>,
}

impl ScriptFollower {
    pub fn requests(&self) -> usize {
        self.bills.lock().unwrap().len()
    }

    pub fn billed(&self) -> f64 {
        self.bills.lock().unwrap().iter().sum()
    }

    pub fn named(&self, name: &'static str) -> Self {
        Self {
            name,
            ..self.clone()
        }
    }

    pub fn unpriced(&self) -> Self {
        Self {
            has_price: false,
            ..self.clone()
        }
    }
}

#[async_trait]
impl Provider for ScriptFollower {
    async fn complete(&self, request: Request<'_>, _: OnDelta<'_>) -> Result<Reply, ProviderError> {
        tokio::task::yield_now().await;
        let Message::User(task) = &request.messages[0] else {
            panic!("the task comes first")
        };
        let script: Vec<Value> = serde_json::from_str(&task.text).unwrap();
        let turn = request
            .messages
            .iter()
            .filter(|it| matches!(it, Message::Assistant(_)))
            .count();
        let message = match script.get(turn) {
            Some(Value::Array(calls)) => {
                let call = |(number, call): (usize, &Value)| {
                    ToolCall::new(call[0].as_str().unwrap(), call[1].clone())
                        .with_id(format!("t{turn}c{number}"))
                };
                AssistantMessage::new(
                    format!("turn {turn}"),
                    calls.iter().enumerate().map(call).collect(),
                )
            }
            Some(line) if line == "hang" => std::future::pending().await,
            Some(_) => {
                return Err(ProviderError::new(
                    ErrorKind::Permanent,
                    "the server is on fire",
                ));
            }
            None => {
                let texts: Vec<_> = results(request.messages).map(summary).collect();
                AssistantMessage::new(format!("({})", texts.join(" ")), Vec::new())
            }
        };
        let cap = request.settings.max_output_tokens;
        let cost = cap.map_or(REPLY_USD, |cap| f64::from(cap) * USD_FOR_A_TOKEN);
        self.bills.lock().unwrap().push(cost);
        let reply = Reply::new(self.name, message).with_usage(Usage::new(90, 10));
        Ok(if self.has_price {
            reply.with_cost_usd(cost)
        } else {
            reply
        })
    }

    fn info(&self, _: &Settings) -> ModelInfo {
        let mut info = ModelInfo::new("puppets", self.name);
        info.max_output_tokens = Some(500);
        info.unpriced = !self.has_price;
        if self.has_price {
            info.rates = vec![Rate::new(0, 0.0, USD_FOR_A_TOKEN * 1e6)];
        }
        info
    }
}

fn summary(result: &ToolResult) -> &str {
    result.error().map_or(result.text(), |code| code.as_str())
}

pub fn results(history: &[Message]) -> impl Iterator<Item = &ToolResult> {
    history.iter().filter_map(|message| match message {
        Message::Tool(result) => Some(result),
        _ => None,
    })
}

pub fn first_result(outcome: &Outcome) -> &ToolResult {
    results(&outcome.history).next().unwrap()
}

pub fn write(id: &str) -> Value {
    json!(["write", {"id": id}])
}

pub fn read(id: &str) -> Value {
    json!(["read", {"id": id}])
}

/// A call of the sub-agent that has all the tools.
pub fn delegate(script: Value) -> Value {
    json!(["delegate", {"task": script.to_string()}])
}

/// A call of the read-only sub-agent.
pub fn explore(script: Value) -> Value {
    json!(["explore", {"task": script.to_string()}])
}

/// Asks about each call whose id starts with `?`.
pub fn asks(call: &Proposal) -> Verdict {
    match call.preparation.arguments.get("id").and_then(Value::as_str) {
        Some(id) if id.starts_with('?') => Verdict::Ask(format!("{id} needs a look")),
        _ => Verdict::Pass,
    }
}

/// All that lies outside the host's process.
#[derive(Clone)]
pub struct World {
    pub model: ScriptFollower,
    pub audit: MemorySink,
    done: Arc<Mutex<Vec<String>>>,
}

#[derive(serde::Deserialize, schemars::JsonSchema)]
struct Work {
    id: String,
}

impl World {
    pub fn new() -> Self {
        Self {
            model: ScriptFollower {
                name: "large",
                has_price: true,
                bills: Arc::default(),
            },
            audit: MemorySink::new(),
            done: Arc::default(),
        }
    }

    /// The ids of the calls that began, in order.
    pub fn done(&self) -> Vec<String> {
        self.done.lock().unwrap().clone()
    }

    /// `write` and `read` return their id after a second, or after an hour if it is `slow`.
    pub fn plain_toolbox(&self) -> Toolbox {
        let tool = |name| {
            let done = self.done.clone();
            FnTool::new(name, "Works.", move |Work { id }, _| {
                done.lock().unwrap().push(id.clone());
                async move {
                    tokio::time::sleep(Duration::from_secs(if id == "slow" { 3600 } else { 1 }))
                        .await;
                    Ok(id)
                }
            })
        };
        let tools = [tool("write"), tool("read").read_only()];
        Toolbox::new()
            .with_audit(self.audit.clone())
            .with_tools(tools)
            .unwrap()
    }

    pub fn sub_agent(&self, name: &str) -> SubAgent {
        SubAgent::new(name, "Works on a task.", self.model.named("small"))
    }

    pub fn toolbox(&self) -> Toolbox {
        let sub_agents = [
            self.sub_agent("delegate"),
            self.sub_agent("explore").read_only(),
        ];
        self.plain_toolbox()
            .with_tools(sub_agents)
            .unwrap()
            .with_policy("asks", asks)
    }

    pub fn agent_with(&self, toolbox: Toolbox) -> Agent {
        Agent::new(self.model.clone()).with_toolbox(toolbox)
    }

    pub fn agent(&self) -> Agent {
        self.agent_with(self.toolbox())
    }

    /// Each record as its tool, or its `id` if it has one, and its error.
    pub fn audited(&self) -> Vec<String> {
        let records = self.audit.records();
        let lines = records.iter().map(|record| {
            let name = record.arguments["id"].as_str().unwrap_or(&record.tool);
            let end = record.error.as_ref().map_or("ok", |code| code.as_str());
            format!("{name}:{}", if record.is_start { "start" } else { end })
        });
        lines.collect()
    }
}

/// The run as another process would get it.
pub fn sent(run: &Run) -> Run {
    serde_json::from_str(&serde_json::to_string(run).unwrap()).unwrap()
}

pub fn suspended(outcome: Outcome) -> Run {
    assert_eq!(outcome.status.name(), "suspended", "{}", outcome.text);
    sent(&outcome.suspended.unwrap())
}

/// The `id` arguments of the calls that wait.
pub fn waiting(run: &Run) -> Vec<String> {
    let ids = run
        .waiting()
        .into_iter()
        .map(|request| request.call.arguments.to_value()["id"].clone());
    ids.map(|id| id.as_str().unwrap_or_default().to_owned())
        .collect()
}

pub fn approve_all(run: &mut Run) {
    for request in run.waiting() {
        run.approve_as(&request.call.id, "ada").unwrap();
    }
}

#[track_caller]
pub fn assert_close(left: f64, right: f64) {
    assert!((left - right).abs() < 1e-9, "{left} is not {right}");
}

pub fn seeded(cases: u32) -> proptest::test_runner::Config {
    proptest::test_runner::Config {
        cases,
        rng_seed: proptest::test_runner::RngSeed::Fixed(7),
        failure_persistence: None,
        ..Default::default()
    }
}

/// Runs `test` on a clock that skips ahead.
pub fn at_once<T>(test: impl Future<Output = T>) -> T {
    let mut builder = tokio::runtime::Builder::new_current_thread();
    builder
        .enable_time()
        .start_paused(true)
        .build()
        .unwrap()
        .block_on(test)
}
