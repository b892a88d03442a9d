//! The same inputs give the same run, byte for byte, however it was stored on the way.

use std::sync::Arc;
use std::time::Duration;

use agent_core::message::{AssistantMessage, CallId};
use agent_core::provider::{ErrorKind, ProviderError, Reply, Usage};
use agent_core::run::{Journal, Run, Step};
use agent_core::store::{LogId, MemoryStore};
use agent_core::toolbox::{Proposal, Verdict};
use agent_core::{CancellationToken, Limits, Store};
use proptest::prelude::*;

use crate::support::{Effects, seeded, work};

/// A turn's calls as their id, tool and argument, or else the provider's failure.
type Turn = Result<Vec<(&'static str, &'static str, &'static str)>, ErrorKind>;

fn turns() -> impl Strategy<Value = Vec<Turn>> {
    use proptest::sample::select;
    let call = (
        select(&["", "call_0", "call_1"][..]),
        select(&["read", "write", "nope"][..]),
        select(&["a", "fail", "approve", "deny"][..]),
    );
    let failure = select(&[ErrorKind::InvalidToolCall, ErrorKind::ContextOverflow][..]);
    prop::collection::vec(
        prop::result::maybe_ok_weighted(0.9, prop::collection::vec(call, 1..5), failure),
        1..8,
    )
}

fn reply(turn: Turn) -> Result<Reply, ProviderError> {
    let call = |(id, tool, argument)| {
        let mut call = work(tool, argument, 0);
        call.id = CallId::from(id);
        call
    };
    let calls = turn
        .map_err(|kind| ProviderError::new(kind, "no"))?
        .into_iter()
        .map(call)
        .collect();
    Ok(Reply::new("m", AssistantMessage::new("So.", calls))
        .with_usage(Usage::new(90, 9))
        .with_cost_usd(0.1))
}

#[derive(Clone, Copy)]
enum Between {
    Nothing,
    ReadFromJournal,
    ReadFromJson,
}

/// The run as JSON after each step, and its journal's entries.
async fn states(id: &str, turns: Vec<Turn>, between: Between) -> (Vec<String>, Vec<String>) {
    let toolbox = Effects::default()
        .toolbox()
        .with_policy("ask", |call: &Proposal| {
            match call.preparation.arguments["id"].as_str().unwrap() {
                word @ ("approve" | "deny") => Verdict::Ask(word.into()),
                _ => Verdict::Pass,
            }
        });
    let store = Arc::new(MemoryStore::new());
    let log = LogId::new("", "task");
    let cancel = CancellationToken::new();
    let load = async || Journal::load(store.clone(), log.clone()).await.unwrap();
    let mut journal = load().await.0;
    let mut turns = turns.into_iter();
    let mut states = Vec::new();
    let mut run = Run::new("Go.")
        .with_id(id)
        .with_limits(Limits::default().with_context_window(700));
    loop {
        let is_done = match run
            .step_for_review(toolbox.specs(), Duration::from_millis(states.len() as u64))
        {
            Step::Ask(_) => {
                run.replied(reply(turns.next().unwrap_or(Ok(Vec::new()))));
                false
            }
            Step::Call(calls) => {
                for pending in calls {
                    if let Some(call) = run.reviewed(toolbox.admit(pending, &cancel).await) {
                        run.answered(toolbox.perform(call, &cancel, drop).await);
                    }
                }
                false
            }
            Step::Done => {
                match run.waiting().pop() {
                    Some(request) if request.reason == "deny" => {
                        run.deny(&request.call.id, "No.").unwrap()
                    }
                    Some(request) => run.approve(&request.call.id).unwrap(),
                    None => assert!(run.has_ended()),
                }
                run.has_ended()
            }
        };
        if !matches!(between, Between::ReadFromJson) {
            journal.save(&mut run).await.unwrap();
        }
        states.push(serde_json::to_string(&run).unwrap());
        match between {
            _ if is_done => return (states, store.load(&log, 0).await.unwrap()),
            Between::Nothing => {}
            Between::ReadFromJournal => run = load().await.1.unwrap(),
            Between::ReadFromJson => run = serde_json::from_str(states.last().unwrap()).unwrap(),
        }
    }
}

fn without_stamps(states: &[String]) -> Vec<serde_json::Value> {
    let read = |state: &String| {
        let mut state: serde_json::Value = serde_json::from_str(state).unwrap();
        state["progress"]["stamp"].take();
        state
    };
    states.iter().map(read).collect()
}

proptest! {
    #![proptest_config(seeded(48))]

    #[test]
    fn the_same_inputs_give_the_same_bytes(id in "[a-z]{1,8}", turns in turns()) {
        let runtime = tokio::runtime::Builder::new_current_thread().enable_time().start_paused(true).build().unwrap();
        let play = |between| runtime.block_on(states(&id, turns.clone(), between));
        let first = play(Between::Nothing);
        prop_assert_eq!(&play(Between::Nothing), &first);
        prop_assert_eq!(&play(Between::ReadFromJournal), &first);
        prop_assert_eq!(without_stamps(&play(Between::ReadFromJson).0), without_stamps(&first.0));
    }
}

#[tokio::test]
async fn no_call_id_comes_twice_though_summaries_forget_the_earlier_ones() {
    let mut run = Run::new("Go.").with_limits(Limits::default().with_context_window(1000));
    let toolbox = Effects::default().toolbox();
    let mut ids = Vec::new();
    let mut summaries = 0;
    while ids.len() < 20 {
        match run.step(&[], Duration::ZERO) {
            Step::Ask(request) => {
                summaries += usize::from(request.purpose == agent_core::provider::Purpose::Summary);
                let call = work("read", &format!("{:300}", ids.len()), 0).with_id("call_0");
                run.replied(Ok(Reply::new(
                    "m",
                    AssistantMessage::new("So.", vec![call]),
                )));
            }
            Step::Call(mut calls) => {
                assert!(!ids.contains(&calls[0].call().id));
                ids.push(calls[0].call().id.clone());
                run.answered(
                    toolbox
                        .answer(calls.remove(0), &CancellationToken::new())
                        .await,
                );
            }
            Step::Done => panic!("{:?}", run.into_outcome().status),
        }
    }
    assert!(summaries > 1);
}

#[tokio::test]
async fn runs_with_other_ids_make_up_other_call_ids() {
    let made_up = async |id| {
        let (states, _) = states(id, vec![Ok(vec![("", "read", "a")])], Between::Nothing).await;
        without_stamps(&states)[0]["history"][1]["calls"][0]["id"]
            .as_str()
            .unwrap()
            .to_owned()
    };
    let one = made_up("one").await;
    let other = made_up("other").await;
    assert!(
        one != other && one.len() == 9 && one.chars().all(|c| c.is_ascii_alphanumeric()),
        "{one} {other}"
    );
}
