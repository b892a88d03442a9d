//! A question inside a sub-agent reaches the person whom the parent would ask.

use std::sync::{Arc, Mutex};
use std::time::Duration;

use agent_core::audit::Decider;
use agent_core::message::ToolCall;
use agent_core::run::Journal;
use agent_core::store::{FileStore, LogId, LogState, MemoryStore, Query};
use agent_core::tool::ToolSpec;
use agent_core::toolbox::{Approval, ApprovalPolicy, Proposal, Verdict};
use agent_core::{Limits, Store, TenantScope, async_trait};
use serde_json::json;
use tokio::sync::{mpsc, oneshot};

use crate::support::*;

#[tokio::test(start_paused = true)]
async fn it_goes_on_in_another_process_and_no_call_runs_twice() {
    let world = World::new();
    let folder = tempfile::tempdir().unwrap();
    let open = async || {
        let store = Arc::new(FileStore::open(&folder).unwrap());
        Journal::load(store, LogId::new("acme", "task"))
            .await
            .unwrap()
    };
    // The clock skips ahead while the disk works.
    let agent = || {
        world
            .agent()
            .with_limits(Limits::default().with_timeout(Duration::MAX))
    };
    let script = json!([[
        delegate(json!([[write("a")], [write("?b")], [write("c")]])),
        write("d")
    ]]);
    let outcome = agent()
        .run(script.to_string())
        .with_journal(open().await.0)
        .await;
    assert_eq!(outcome.status.name(), "suspended");
    assert_eq!(world.done(), ["a"]);
    let query = Query::default().with_state(LogState::Waiting);
    assert_eq!(
        FileStore::open(&folder)
            .unwrap()
            .list(&query)
            .await
            .unwrap()
            .len(),
        1
    );

    let (mut journal, run) = open().await;
    let mut run = run.unwrap();
    let [request] = &run.waiting()[..] else {
        panic!("one question")
    };
    assert_eq!(
        (&*request.call.name, &*request.reason),
        ("write", "?b needs a look")
    );
    assert_eq!(request.nested_under, ["t0c0".into()]);
    run.approve_as(&request.call.id, "ada").unwrap();
    assert!(run.approve(&request.call.id).is_err());
    journal.save(&mut run).await.unwrap();

    let ((first, run), (second, copy)) = (open().await, open().await);
    let outcome = agent().drive(run.unwrap()).with_journal(first).await;
    assert_eq!(outcome.text, "((a ?b c) d)");
    assert_close(outcome.cost_usd.unwrap(), world.model.billed());
    let late = agent().drive(copy.unwrap()).with_journal(second).await;
    assert_eq!(late.status.name(), "journal_error");
    assert_eq!(world.done(), ["a", "?b", "c", "d"]);
    assert_eq!(world.model.requests(), 6);
    let approver = Some(Decider::Person {
        name: Some("ada".into()),
    });
    assert_eq!(world.audit.records()[1].decided_by, approver);
}

#[tokio::test(start_paused = true)]
async fn the_sub_agent_reads_a_denial_and_goes_on() {
    let world = World::new();
    let script = json!([[delegate(json!([[write("?a")], [write("b")]]))]]);
    let mut run = suspended(world.agent().run(script.to_string()).await);
    run.deny_as(&run.waiting()[0].call.id, "ada", "Not that.")
        .unwrap();
    assert_eq!(world.agent().drive(sent(&run)).await.text, "((denied b))");
    assert_eq!(world.audited(), ["?a:denied", "b:ok", "delegate:ok"]);
}

#[tokio::test(start_paused = true)]
async fn driving_it_unanswered_does_nothing_and_the_outer_call_cannot_be_approved() {
    let world = World::new();
    let script = json!([[delegate(json!([[write("?a")]]))]]);
    let mut run = suspended(world.agent().run(script.to_string()).await);
    assert!(run.approve(&"t0c0".into()).is_err());
    let before = run.waiting();
    assert_eq!(suspended(world.agent().drive(run).await).waiting(), before);
    assert_eq!((world.model.requests(), world.audited().len()), (2, 0));
}

#[tokio::test(start_paused = true)]
async fn calls_with_one_id_in_several_agents_are_answered_apart() {
    let world = World::new();
    let script = json!([[
        explore(json!([[read("?a"), read("?b")]])),
        explore(json!([[read("?c")]])),
        explore(json!([[read("d")]])),
        read("?e"),
    ]]);
    let mut run = suspended(world.agent().run(script.to_string()).await);
    assert_eq!(waiting(&run), ["?a", "?b", "?c", "?e"]);
    run.deny(&run.waiting()[2].call.id, "No.").unwrap();
    run.approve(&run.waiting()[0].call.id).unwrap();

    let mut run = suspended(world.agent().drive(run).await);
    assert_eq!(waiting(&run), ["?b", "?e"]);
    assert_eq!(world.done(), ["d", "?a"]);
    approve_all(&mut run);
    assert_eq!(
        world.agent().drive(run).await.text,
        "((?a ?b) (denied) (d) ?e)"
    );
}

#[tokio::test(start_paused = true)]
async fn a_question_from_the_deepest_level_comes_all_the_way_up() {
    let world = World::new();
    let script = (0..5).fold(json!([[write("?w")]]), |script, _| {
        json!([[delegate(script)]])
    });
    let agent = || {
        world
            .agent()
            .with_limits(Limits::default().with_max_sub_agent_depth(5))
    };
    let mut run = suspended(agent().run(script.to_string()).await);
    assert_eq!(run.waiting()[0].nested_under.len(), 5);
    approve_all(&mut run);
    let outcome = agent().drive(run).await;
    assert_eq!(outcome.text, "((((((?w))))))");
    assert_close(outcome.cost_usd.unwrap(), 12.0 * REPLY_USD);
    assert_eq!(world.done(), ["?w"]);
}

#[tokio::test(start_paused = true)]
async fn the_approval_policy_is_asked_once_for_each_call_at_any_level() {
    let world = World::new();
    let asked = Arc::new(Mutex::new(Vec::new()));
    let log = asked.clone();
    let toolbox = world
        .toolbox()
        .with_approval(move |call: &ToolCall, _: &ToolSpec| {
            let arguments = call.arguments.to_value();
            let id = arguments["id"].as_str().unwrap_or(&call.name);
            log.lock().unwrap().push(id.to_owned());
            match id {
                "no" => Approval::Deny("No.".into()),
                "later" => Approval::Suspend("Ask Ada.".into()),
                _ => Approval::Allow,
            }
        });
    let agent = world.agent_with(toolbox);
    let script = json!([[delegate(json!([[
        write("yes"),
        write("no"),
        write("later")
    ]]))]]);
    let mut run = suspended(agent.run(script.to_string()).await);
    approve_all(&mut run);
    assert_eq!(agent.drive(run).await.text, "((yes denied later))");
    assert_eq!(*asked.lock().unwrap(), ["delegate", "yes", "no", "later"]);
}

#[tokio::test(start_paused = true)]
async fn an_approved_sub_agent_is_not_asked_about_again_and_is_audited_once() {
    let world = World::new();
    let toolbox = world.toolbox().with_required_audit();
    let agent =
        world.agent_with(toolbox.with_policy("all", |_: &Proposal| Verdict::Ask("Look.".into())));
    let mut outcome = agent
        .run(json!([[delegate(json!([[write("a")], [write("b")]]))]]).to_string())
        .await;
    for expected in ["", "a", "b"] {
        let mut run = suspended(outcome);
        assert_eq!(waiting(&run), [expected]);
        approve_all(&mut run);
        outcome = agent.drive(run).await;
    }
    assert_eq!(outcome.text, "((a b))");
    assert_eq!(
        world.audited(),
        [
            "delegate:start",
            "a:start",
            "a:ok",
            "b:start",
            "b:ok",
            "delegate:ok"
        ]
    );
    assert!(matches!(
        world.audit.records()[5].decided_by,
        Some(Decider::Person { .. })
    ));
}

#[tokio::test(start_paused = true)]
async fn what_changed_while_it_waited_still_stops_an_approved_call() {
    let denies = |tool: &'static str| {
        move |call: &Proposal| match call.tool.name == tool {
            true => Verdict::Deny("Not any more.".into()),
            false => Verdict::Pass,
        }
    };
    for case in ["write", "delegate", "narrower", "gone", "scope"] {
        let world = World::new();
        let scoped =
            |toolbox: agent_core::Toolbox| toolbox.with_scope(TenantScope::new("acme", "site"));
        let script = json!([[delegate(json!([[write("?w")]]))]]).to_string();
        let mut run = suspended(world.agent_with(scoped(world.toolbox())).run(script).await);
        approve_all(&mut run);
        let narrower = world
            .plain_toolbox()
            .with_tool(world.sub_agent("delegate").read_only());
        let (toolbox, expected) = match case {
            "write" => (
                scoped(world.toolbox()).with_policy("new", denies(case)),
                "((denied))",
            ),
            "delegate" => (
                scoped(world.toolbox()).with_policy("new", denies(case)),
                "(denied)",
            ),
            "narrower" => (scoped(narrower.unwrap()), "((unknown_tool))"),
            "gone" => (scoped(world.plain_toolbox()), "(unknown_tool)"),
            _ => (
                world
                    .toolbox()
                    .with_scope(TenantScope::new("other", "site")),
                "",
            ),
        };
        assert_eq!(
            world.agent_with(toolbox).drive(run).await.text,
            expected,
            "{case}"
        );
        assert!(world.done().is_empty(), "{case}");
    }
}

#[tokio::test(start_paused = true)]
async fn giving_the_run_up_audits_the_call_that_waited() {
    let world = World::new();
    let limits = Limits::default().with_max_sub_agent_depth(2);
    let script = json!([[delegate(json!([[delegate(json!([[write("?w")]]))]]))]]);
    let mut run = suspended(
        world
            .agent()
            .with_limits(limits)
            .run(script.to_string())
            .await,
    );
    approve_all(&mut run);
    run.cancel();
    let outcome = world.agent().drive(run).await;
    assert_eq!(
        world.audited(),
        ["?w:not_run", "delegate:cancelled", "delegate:cancelled"]
    );
    assert!(world.done().is_empty());
    assert_close(outcome.cost_usd.unwrap(), 3.0 * REPLY_USD);
}

#[tokio::test(start_paused = true)]
async fn always_allow_holds_inside_a_waiting_sub_agent_and_a_later_one() {
    let world = World::new();
    let policy = |call: &Proposal| match call.context.state().remembered::<bool>("writes") {
        None if call.tool.name == "write" => Verdict::Ask("It writes.".into()),
        _ => Verdict::Pass,
    };
    let agent = world.agent_with(world.toolbox().with_policy("writes", policy));
    let script = json!([
        [delegate(json!([[write("a")], [write("b")]]))],
        [delegate(json!([[write("c")]]))]
    ]);
    let mut run = suspended(agent.run(script.to_string()).await);
    run.remember("writes", &true).unwrap();
    approve_all(&mut run);
    assert_eq!(agent.drive(sent(&run)).await.text, "((a b) (c))");
}

#[tokio::test(start_paused = true)]
async fn outside_a_run_a_question_is_a_denial() {
    let world = World::new();
    let task = json!([[write("a"), write("?b"), write("c")]]).to_string();
    let result = world
        .toolbox()
        .call(&ToolCall::new("delegate", json!({"task": task})))
        .await;
    assert_eq!(result.text(), "(a denied c)");
    assert_eq!(world.audit.records()[1].decided_by, Some(Decider::Default));
}

#[tokio::test(start_paused = true)]
async fn what_is_stored_grows_in_step_with_the_questions() {
    let stored = async |questions: usize| {
        let world = World::new();
        let store = Arc::new(MemoryStore::new());
        let log = LogId::new("", "task");
        let turns: Vec<_> = (0..questions)
            .map(|it| [write(&format!("?{it:0>2000}"))])
            .collect();
        let task = json!([[delegate(json!(turns))]]).to_string();
        loop {
            let (journal, run) = Journal::load(store.clone(), log.clone()).await.unwrap();
            let mut run = run.unwrap_or_else(|| world.agent().new_run(&*task));
            approve_all(&mut run);
            if world
                .agent()
                .drive(run)
                .with_journal(journal)
                .await
                .status
                .is_ok()
            {
                break store.load(&log, 0).await.unwrap().concat().len();
            }
        }
    };
    let few = stored(5).await;
    let many = stored(20).await;
    assert!(many < 5 * few, "{few} and {many}");
}

/// Sends each write to someone, and waits for their answer.
struct Person(mpsc::UnboundedSender<oneshot::Sender<Approval>>);

#[async_trait]
impl ApprovalPolicy for Person {
    async fn review(&self, _: &ToolCall, tool: &ToolSpec) -> Approval {
        if tool.name != "write" {
            return Approval::Allow;
        }
        let (answer, answered) = oneshot::channel();
        self.0.send(answer).unwrap();
        answered.await.unwrap()
    }
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn a_person_is_waited_for_in_place_until_the_run_is_cancelled() {
    let (world, (person, mut questions)) = (World::new(), mpsc::unbounded_channel());
    let agent = world.agent_with(world.toolbox().with_approval(Person(person)));
    let running = agent
        .run(json!([[delegate(json!([[write("a")], [write("b")]]))]]).to_string())
        .spawn();
    questions
        .recv()
        .await
        .unwrap()
        .send(Approval::Allow)
        .unwrap();
    let _unanswered = questions.recv().await.unwrap();
    running.cancel();
    assert_eq!(running.outcome().await.status.name(), "cancelled");
    assert_eq!(world.audited(), ["a:ok", "b:not_run", "delegate:cancelled"]);
}
