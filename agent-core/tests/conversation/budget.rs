//! One hard budget for all that a conversation does.

use std::sync::{Arc, Mutex};
use std::time::Duration;

use agent_core::message::{AssistantMessage, Message, Opaque, ToolCall};
use agent_core::provider::{
    ErrorKind, Fallback, ModelInfo, OnDelta, ProviderError, Rate, Reply, Request, Retry, Settings,
    Waste,
};
use agent_core::store::MemoryStore;
use agent_core::{Agent, Limits, Provider, Status, SubAgent, Toolbox, async_trait};
use serde_json::json;

use crate::support::*;

#[derive(Clone, Copy, PartialEq)]
enum Behaviour {
    Answers,
    Delegates,
    HidesCost,
    Hangs,
    /// It bills in full and fails, with or without saying what that cost.
    Fails {
        tells_cost: bool,
    },
    TurnsAway,
}

/// Input is free, and each reply uses its whole cap of 1,000 tokens, for a dollar.
#[derive(Clone)]
struct Vendor {
    behaviour: Behaviour,
    bills: Arc<Mutex<Vec<f64>>>,
    hang: Gate,
}

impl Vendor {
    fn new(behaviour: Behaviour) -> Self {
        Self {
            behaviour,
            bills: Arc::default(),
            hang: Gate::new(),
        }
    }

    fn that(&self, behaviour: Behaviour) -> Self {
        Self {
            behaviour,
            ..self.clone()
        }
    }

    fn billed(&self) -> f64 {
        self.bills.lock().unwrap().iter().sum()
    }

    fn requests(&self) -> usize {
        self.bills.lock().unwrap().len()
    }
}

#[async_trait]
impl Provider for Vendor {
    async fn complete(&self, request: Request<'_>, _: OnDelta<'_>) -> Result<Reply, ProviderError> {
        let cost = match self.behaviour {
            Behaviour::TurnsAway => 0.0,
            _ => f64::from(request.settings.max_output_tokens.unwrap_or(1000)) / 1000.0,
        };
        self.bills.lock().unwrap().push(cost);
        let mut reply = reply("Done.").with_cost_usd(cost);
        let mut error = ProviderError::new(ErrorKind::Retryable, "the stream broke");
        match self.behaviour {
            Behaviour::Delegates if matches!(request.messages.last(), Some(Message::User(_))) => {
                reply
                    .message
                    .calls
                    .push(ToolCall::new("delegate", json!({"task": "Work."})));
            }
            Behaviour::Answers | Behaviour::Delegates => {}
            Behaviour::HidesCost => reply.cost_usd = None,
            Behaviour::Hangs => self.hang.pass().await,
            Behaviour::TurnsAway => return Err(error),
            Behaviour::Fails { tells_cost } => {
                let mut waste = Waste::default();
                waste.cost_usd = if tells_cost { cost } else { 0.0 };
                waste.is_incomplete = !tells_cost;
                error.waste = Some(Box::new(waste));
                return Err(error);
            }
        }
        Ok(reply)
    }

    fn info(&self, _: &Settings) -> ModelInfo {
        let mut info = ModelInfo::new("vendor", "m");
        info.rates = vec![Rate::new(0, 0.0, 1000.0)];
        info.max_output_tokens = Some(1000);
        info
    }
}

#[tokio::test]
async fn tasks_summaries_and_rewound_tasks_all_count_also_after_a_restart() {
    let store = MemoryStore::new();
    let vendor = Vendor::new(Behaviour::Answers);
    let reopen = async || {
        open(Agent::new(vendor.clone()), &store)
            .await
            .with_budget_usd(4.1)
    };
    let chat = reopen().await;
    ask(&chat, "One.").await;
    ask(&chat, "Two.").await;
    chat.rewind(chat.tasks()[1].id).await.unwrap();
    assert!(chat.compact("").await.unwrap().status.is_ok());

    let chat = reopen().await;
    assert_eq!(chat.cost().await.unwrap().usd, 3.0);
    assert_eq!(ask(&chat, "Three.").await.cost_usd, Some(1.0));
    assert_eq!(chat.compact("").await.unwrap().status, Status::MaxCost);
    assert_eq!(chat.send("Four.").await.unwrap().status, Status::MaxCost);
    assert_eq!(vendor.billed(), 4.0);

    chat.set_budget_usd(Some(5.0));
    assert!(chat.resume().await.unwrap().status.is_ok());
    let cost = chat.cost().await.unwrap();
    assert_eq!((cost.usd, cost.is_incomplete), (5.0, false));
    let fork = chat.fork(chat.tasks()[0].id, "fork").await.unwrap();
    assert_eq!(fork.cost().await.unwrap().usd, 0.0);
}

fn delegating(vendor: &Vendor, behaviour: Behaviour) -> Agent {
    let sub_agent = SubAgent::new("delegate", "Works.", vendor.that(behaviour));
    Agent::new(vendor.that(Behaviour::Delegates))
        .with_toolbox(Toolbox::new().with_tool(sub_agent).unwrap())
}

#[tokio::test]
async fn sub_agents_count() {
    let vendor = Vendor::new(Behaviour::Answers);
    let chat = fresh(delegating(&vendor, Behaviour::Answers))
        .await
        .with_budget_usd(4.5);
    assert_eq!(ask(&chat, "One.").await.cost_usd, Some(3.0));
    assert_eq!(chat.send("Two.").await.unwrap().status, Status::MaxCost);
    assert_eq!(
        (vendor.billed(), chat.cost().await.unwrap().usd),
        (4.5, 4.5)
    );
}

#[tokio::test]
async fn an_unknown_price_and_a_senseless_budget_send_nothing() {
    let chat = fresh(agent(Model(|_: Request<'_>| panic!("it was sent"))))
        .await
        .with_budget_usd(5.0);
    let status = chat.send("Go.").await.unwrap().status;
    assert!(status.to_string().contains("price is unknown"), "{status}");

    let vendor = Vendor::new(Behaviour::Answers);
    for budget in [0.0, -1.0, f64::NAN] {
        let chat = fresh(Agent::new(vendor.clone()))
            .await
            .with_budget_usd(budget);
        assert_eq!(chat.send("Go.").await.unwrap().status, Status::MaxCost);
    }
    assert_eq!(vendor.requests(), 0);
}

#[tokio::test]
async fn the_agents_own_limits_still_hold_for_each_task() {
    let vendor = Vendor::new(Behaviour::Answers);
    let limits = Limits::default()
        .with_max_cost_usd(0.1)
        .with_hard_cost_usd(0.5);
    let chat = fresh(Agent::new(vendor.clone()).with_limits(limits))
        .await
        .with_budget_usd(9.0);
    ask(&chat, "One.").await;
    ask(&chat, "Two.").await;
    assert_eq!(vendor.billed(), 1.0);
}

#[tokio::test]
async fn a_reply_without_a_cost_counts_as_its_worst_case() {
    let vendor = Vendor::new(Behaviour::HidesCost);
    let chat = fresh(Agent::new(vendor.clone())).await.with_budget_usd(2.0);
    for _ in 0..5 {
        let _ = chat.send("Go.").await.unwrap();
    }
    assert_eq!(vendor.billed(), 2.0);
    assert!(chat.cost().await.unwrap().is_incomplete);
}

#[tokio::test]
async fn requests_that_are_interrupted_or_die_with_the_host_count_as_their_worst_case() {
    for (is_killed, is_delegated) in [(false, false), (true, false), (false, true), (true, true)] {
        let store = MemoryStore::new();
        let vendor = Vendor::new(Behaviour::Hangs);
        let agent = match is_delegated {
            true => delegating(&vendor, Behaviour::Hangs),
            false => Agent::new(vendor.clone()),
        };
        for _ in 0..6 {
            let chat = open(agent.clone(), &store).await.with_budget_usd(4.0);
            let stop = async {
                vendor.hang.reached().await;
                if !is_killed {
                    chat.interrupt();
                    std::future::pending::<()>().await;
                }
            };
            tokio::select! {
                outcome = chat.send("Go.") => assert!(!outcome.unwrap().status.is_ok()),
                () = stop => {}
            }
        }
        assert_eq!(vendor.billed(), 4.0, "{is_killed} {is_delegated}");
    }
}

#[tokio::test(start_paused = true)]
async fn billed_failures_inside_retries_and_fallbacks_cannot_pass_the_budget() {
    for tells_cost in [true, false] {
        let vendor = Vendor::new(Behaviour::Fails { tells_cost });
        let retrying = || Retry::new(vendor.clone()).with_retries(2);
        let chat = fresh(Agent::new(Fallback::new(retrying(), retrying())))
            .await
            .with_budget_usd(4.5);
        let _ = chat.send("Go.").await.unwrap();
        assert_eq!(vendor.billed(), 4.0);
        for _ in 0..3 {
            let _ = chat.send("Again.").await.unwrap();
        }
        assert_eq!(vendor.billed(), 4.5);
    }
}

#[tokio::test(start_paused = true)]
async fn an_interrupt_during_a_later_attempt_counts_the_earlier_ones() {
    let vendor = Vendor::new(Behaviour::Fails { tells_cost: true });
    let chat = fresh(Agent::new(Fallback::new(
        vendor.clone(),
        vendor.that(Behaviour::Hangs),
    )))
    .await;
    chat.set_budget_usd(Some(9.0));
    let _ = tokio::join!(chat.send("Go."), async {
        vendor.hang.reached().await;
        chat.interrupt();
    });
    assert_eq!(chat.cost().await.unwrap().reserved_usd, 2.0);
}

#[tokio::test(start_paused = true)]
async fn failures_that_cost_nothing_are_retried_however_tight_the_budget() {
    let vendor = Vendor::new(Behaviour::TurnsAway);
    let retrying = Retry::new(vendor.clone()).with_backoff(Duration::ZERO, Duration::ZERO);
    let provider = Fallback::new(retrying, vendor.that(Behaviour::Answers));
    ask(
        &fresh(Agent::new(provider)).await.with_budget_usd(0.5),
        "Go.",
    )
    .await;
    assert_eq!((vendor.requests(), vendor.billed()), (4, 0.5));
}

#[tokio::test]
async fn steering_reaches_the_request_that_replaces_one_that_died_with_the_host() {
    let store = MemoryStore::new();
    let vendor = Vendor::new(Behaviour::Hangs);
    let chat = open(Agent::new(vendor.clone()), &store).await;
    chat.set_budget_usd(Some(9.0));
    tokio::select! {
        _ = chat.send("Go.") => panic!("it hangs"),
        () = vendor.hang.reached() => {}
    }
    chat.steer("Stop.").await.unwrap();

    let chat = open(Agent::new(vendor.that(Behaviour::Answers)), &store).await;
    chat.set_budget_usd(Some(9.0));
    assert!(chat.resume().await.unwrap().status.is_ok());
    assert_eq!(said(&chat).await, ["Go.", "Stop.", "Done."]);
    assert_eq!(chat.cost().await.unwrap().reserved_usd, 1.0);
}

#[tokio::test]
async fn an_endless_budget_leaves_a_log_that_opens() {
    let store = MemoryStore::new();
    let vendor = Vendor::new(Behaviour::Answers);
    let agent = delegating(&vendor, Behaviour::Answers);
    let chat = open(agent.clone(), &store).await;
    ask(&chat.with_budget_usd(f64::INFINITY), "One.").await;
    assert_eq!(open(agent, &store).await.cost().await.unwrap().usd, 3.0);
}

/// It answers with one turn, and bills a dollar for each 10,000 bytes that it is sent of its earlier ones.
struct Rereader(AssistantMessage);

#[async_trait]
impl Provider for Rereader {
    async fn complete(&self, request: Request<'_>, _: OnDelta<'_>) -> Result<Reply, ProviderError> {
        let bytes = |message: &Message| match message {
            Message::Assistant(turn) => json!(turn).to_string().len(),
            _ => 0,
        };
        let bytes: usize = request.messages.iter().map(bytes).sum();
        Ok(Reply::new("m", self.0.clone()).with_cost_usd(bytes as f64 / 10_000.0))
    }

    fn info(&self, _: &Settings) -> ModelInfo {
        let mut info = ModelInfo::new("vendor", "m");
        info.rates = vec![Rate::new(0, 100.0, 0.0)];
        info
    }
}

#[tokio::test]
async fn encrypted_reasoning_and_long_numbers_count_in_the_worst_case() {
    let mut reasoned = AssistantMessage::new("Done.", Vec::new());
    reasoned.opaque = Some(Opaque::new("vendor", json!("x".repeat(20_000))));
    let numbers = ToolCall::new("plot", json!({"points": vec![u64::MAX; 1000]}));
    for turn in [reasoned, AssistantMessage::new("", vec![numbers])] {
        let chat = fresh(Agent::new(Rereader(turn))).await.with_budget_usd(1.0);
        let _ = chat.send("One.").await.unwrap();
        let outcome = chat.send("Two.").await.unwrap();
        assert_eq!(chat.cost().await.unwrap().usd, 0.0);
        assert_eq!(outcome.status, Status::MaxCost);
    }
}
