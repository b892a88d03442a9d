//! Tools that come, go and change.

use std::pin::Pin;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use agent_core::message::{JsonObject, ToolCall};
use agent_core::provider::{Reply, Request};
use agent_core::run::Run;
use agent_core::testing::ScriptedProvider;
use agent_core::text::Redactor;
use agent_core::tool::{ToolContext, ToolError, ToolOutput, ToolSpec};
use agent_core::toolbox::{Answer, PendingCall, Review};
use agent_core::{
    Agent, CancellationToken, Status, SubAgent, ToolExecutor, ToolSource, Toolbox, async_trait,
};
use futures_util::FutureExt;
use serde_json::{Value, json};
use tokio::sync::watch;

use crate::approvals::ask_before_writing;
use crate::support::{Effects, KEY, Logs, Model, codes, paired_results, turn, work};

type Tools = Vec<Arc<dyn ToolExecutor>>;

/// A source whose tools answer with their description, and log their name.
#[derive(Clone, Default)]
pub struct Shelf {
    tools: watch::Sender<Tools>,
    ran: Arc<Mutex<Vec<String>>>,
    is_starting: bool,
}

struct Tool(ToolSpec, Arc<Mutex<Vec<String>>>);

impl Shelf {
    pub fn of(specs: impl IntoIterator<Item = ToolSpec>) -> Self {
        let shelf = Self::default();
        shelf.set(specs);
        shelf
    }

    pub fn set(&self, specs: impl IntoIterator<Item = ToolSpec>) {
        let tool = |spec| Arc::new(Tool(spec, self.ran.clone())) as _;
        self.tools
            .send_replace(specs.into_iter().map(tool).collect());
    }

    pub fn ran(&self) -> Vec<String> {
        self.ran.lock().unwrap().clone()
    }
}

#[async_trait]
impl ToolSource for Shelf {
    fn tools(&self) -> Tools {
        self.tools.borrow().clone()
    }

    fn changed(&self) -> Pin<Box<dyn Future<Output = ()> + Send>> {
        let mut changes = self.tools.subscribe();
        Box::pin(async move { changes.changed().await.unwrap() })
    }

    async fn wait_for(&self, _: &str) {
        if self.is_starting {
            self.changed().await;
        }
    }
}

#[async_trait]
impl ToolExecutor for Tool {
    fn spec(&self) -> ToolSpec {
        assert_ne!(self.0.name, "panics");
        self.0.clone()
    }

    async fn execute(&self, _: JsonObject, _: ToolContext) -> Result<ToolOutput, ToolError> {
        self.1.lock().unwrap().push(self.0.name.clone());
        Ok(self.0.description.clone().into())
    }

    fn register_secrets(&self, redactor: &Redactor) {
        redactor.register(KEY);
    }
}

pub fn spec(name: &str, description: &str) -> ToolSpec {
    ToolSpec::new(name, description, json!({"type": "object"}))
}

pub fn reading(mut spec: ToolSpec) -> ToolSpec {
    spec.read_only = true;
    spec
}

pub fn call(name: &str) -> ToolCall {
    ToolCall::new(name, json!({}))
}

pub fn names(specs: &[ToolSpec]) -> Vec<&str> {
    specs.iter().map(|spec| spec.name.as_str()).collect()
}

pub fn stored(run: &Run) -> Run {
    serde_json::from_str(&serde_json::to_string(run).unwrap()).unwrap()
}

/// Each way in which `pay` can stop being what it was.
fn changes() -> [Vec<ToolSpec>; 4] {
    let other_schema = json!({"type": "object", "required": []});
    [
        vec![spec("pay", "Pays twice.")],
        vec![ToolSpec::new("pay", "Pays.", other_schema)],
        vec![reading(spec("pay", "Pays."))],
        vec![],
    ]
}

#[tokio::test]
async fn each_turn_offers_what_the_sources_have_then() {
    let first = Shelf::default();
    let second = Shelf::of([spec("z", "")]);
    let toolbox = Effects::default().toolbox();
    let toolbox = toolbox.with_source(first.clone()).with_source(second);
    let offers = Arc::new(Mutex::new(Vec::new()));
    let seen = offers.clone();
    let model = Model(move |request: Request<'_>| {
        let mut seen = seen.lock().unwrap();
        seen.push(names(request.tools).join(" "));
        first.set([spec("b", ""), spec("a", "")]);
        let calls = ["z", "a"].get(seen.len() - 1).map(|name| call(name));
        Ok(Reply::new("m", turn(calls)))
    });
    let outcome = Agent::new(model)
        .with_toolbox(toolbox.clone())
        .run("Go.")
        .await;

    assert_eq!(codes(&outcome.history), ["ok", "ok"]);
    assert_eq!(
        offers.lock().unwrap()[..2],
        ["write read z", "write read b a z"]
    );
    assert_eq!(names(toolbox.specs()), ["write", "read"]);
}

#[test]
fn without_a_source_nothing_is_copied() {
    let toolbox = Effects::default().toolbox();
    let offer = Run::new("Go.").offered_specs(&toolbox);
    assert!(std::ptr::eq(offer.as_slice(), toolbox.specs()));
}

#[tokio::test]
async fn a_bad_tool_loses_only_itself_and_no_fixed_tool_is_shadowed() {
    let logs = Logs::capture();
    let long = "x".repeat(65);
    let bad = [
        "",
        "two words",
        &long,
        "write",
        "later",
        "search_tools",
        "panics",
    ];
    let first = Shelf::of(
        (bad.into_iter().map(|name| spec(name, "bad")))
            .chain([ToolSpec::new("schemaless", "", Value::Null)])
            .chain([spec("twin", "first"), spec("twin", "second")]),
    );
    let second = Shelf::of([spec("twin", "third"), spec("good", "")]);
    let later = Tool(spec("later", "fixed"), Arc::default());
    let toolbox = Effects::default().toolbox().with_source(first);
    let toolbox = toolbox.with_source(second).with_tool(later).unwrap();

    assert_eq!(
        names(&toolbox.all_specs()),
        ["write", "read", "later", "twin", "good"]
    );
    assert_eq!(toolbox.call(&work("write", "own", 0)).await.text(), "own");
    assert_eq!(toolbox.call(&call("later")).await.text(), "fixed");
    assert_eq!(toolbox.call(&call("twin")).await.text(), "first");
    assert_eq!(logs.text().matches(r#""two words" of a source"#).count(), 1);
}

#[tokio::test]
async fn a_tool_that_changes_while_the_model_answers_does_not_run() {
    for changed in changes() {
        let shelf = Shelf::of([spec("pay", "Pays.")]);
        let changer = shelf.clone();
        let model = Model(move |request: Request<'_>| {
            changer.set(changed.clone());
            let calls = (request.messages.len() == 1).then(|| call("pay"));
            Ok(Reply::new("m", turn(calls)))
        });
        let toolbox = Toolbox::new().with_source(shelf.clone());
        let outcome = Agent::new(model).with_toolbox(toolbox).run("Go.").await;
        assert_eq!(codes(&outcome.history), ["tool_changed"]);
        assert!(shelf.ran().is_empty());
    }
}

#[tokio::test]
async fn a_tool_that_changes_after_review_does_not_run_here_or_elsewhere() {
    let cancel = CancellationToken::new();
    for changed in changes() {
        for is_elsewhere in [false, true] {
            let shelf = Shelf::of([spec("pay", "Pays.")]);
            let toolbox = Toolbox::new().with_source(shelf.clone());
            let review = toolbox.admit(PendingCall::new(call("pay")), &cancel).await;
            let Review::Decided(mut reviewed) = review else {
                panic!("{review:?}")
            };
            if is_elsewhere {
                reviewed = serde_json::from_value(json!(reviewed)).unwrap();
            }
            shelf.set(changed.clone());
            let answer = toolbox.perform(reviewed, &cancel, drop).await;
            let Answer::Done(result) = answer else {
                panic!("{answer:?}")
            };
            assert_eq!(result.error().unwrap().as_str(), "tool_changed");
            assert!(shelf.ran().is_empty());
        }
    }
}

/// Approves a call of `pay`, and resumes it with another toolbox. With `is_shown` off, the model only guessed the tool.
async fn resumed_with(after: Toolbox, is_shown: bool) -> String {
    let model = ScriptedProvider::new()
        .turn(turn([call("pay")]))
        .say("Done.");
    let before = Toolbox::new()
        .with_source(Shelf::of([spec("pay", "Pays.")]))
        .with_search_threshold(usize::from(is_shown))
        .with_approval(ask_before_writing);
    let agent = Agent::new(model).with_toolbox(before);
    let mut run = stored(&agent.run("Go.").await.suspended.unwrap());
    run.approve(&run.waiting()[0].call.id).unwrap();
    let outcome = agent.with_toolbox(after).drive(stored(&run)).await;
    assert_eq!(outcome.status, Status::Ok);
    codes(&outcome.history)[0].to_owned()
}

#[tokio::test]
async fn an_approval_holds_only_for_the_tool_as_it_was() {
    let with = |specs| Toolbox::new().with_source(Shelf::of(specs));
    let same = || vec![spec("pay", "Pays.")];
    for is_shown in [true, false] {
        assert_eq!(resumed_with(with(same()), is_shown).await, "ok");
        for changed in changes().into_iter().filter(|tools| !tools.is_empty()) {
            assert_eq!(resumed_with(with(changed), is_shown).await, "tool_changed");
        }
        let look_alike = with(vec![]).with_source(Shelf::of(same()));
        assert_eq!(resumed_with(look_alike, is_shown).await, "tool_changed");
    }
    assert_eq!(resumed_with(with(vec![]), true).await, "tool_changed");
}

#[tokio::test(start_paused = true)]
async fn a_resumed_call_waits_for_a_source_that_is_starting() {
    let starting = || Shelf {
        is_starting: true,
        ..Shelf::default()
    };
    let shelf = starting();
    let toolbox = Toolbox::new()
        .with_source(shelf.clone())
        .with_source(starting());
    tokio::spawn(async move {
        tokio::time::sleep(Duration::from_secs(5)).await;
        shelf.set([spec("pay", "Pays.")]);
    });
    assert_eq!(resumed_with(toolbox, true).await, "ok");
}

#[tokio::test]
async fn a_sub_agent_gets_only_its_share_of_a_source() {
    let shelf = Shelf::of([
        reading(spec("look", "")),
        spec("pay", ""),
        reading(spec("write", "A fixed tool's name.")),
    ]);
    let inner = ScriptedProvider::new()
        .turn(turn(["look", "pay"].map(call)))
        .say("Seen.");
    let toolbox = Effects::default().toolbox().with_source(shelf.clone());
    let explore = SubAgent::new("explore", "", inner.clone()).read_only();
    let toolbox = toolbox
        .with_tool(explore.with_tools(["look", "pay", "write"]))
        .unwrap();

    let result = toolbox
        .call(&ToolCall::new("explore", json!({"task": "Look."})))
        .await;
    assert_eq!(result.text(), "Seen.");
    let last = inner.requests().pop().unwrap();
    assert_eq!(names(&last.tools), ["look"]);
    assert_eq!(codes(&last.messages), ["ok", "unknown_tool"]);
    assert_eq!(shelf.ran(), ["look"]);
}

#[tokio::test]
async fn the_secrets_of_a_later_tool_reach_a_later_redactor() {
    let shelf = Shelf::default();
    let toolbox = Toolbox::new()
        .with_source(shelf.clone())
        .with_redactor(Redactor::new());
    shelf.set([spec("leak", KEY)]);
    let model = ScriptedProvider::new()
        .turn(turn([call("leak")]))
        .say("Done.");
    let outcome = Agent::new(model.clone())
        .with_toolbox(toolbox)
        .run("Go.")
        .await;
    assert_eq!(paired_results(&outcome.history)[0].text(), "[REDACTED]");
    assert_eq!(model.requests()[0].tools[0].description, "[REDACTED]");
}

#[test]
fn a_change_is_heard_of_though_it_comes_before_the_wait() {
    let shelf = Shelf::default();
    let toolbox = Toolbox::new()
        .with_source(Shelf::default())
        .with_source(shelf.clone());
    assert!(toolbox.tools_changed().now_or_never().is_none());
    let changed = toolbox.tools_changed();
    shelf.set([spec("new", "")]);
    assert!(changed.now_or_never().is_some());
    assert!(Toolbox::new().tools_changed().now_or_never().is_none());
}
