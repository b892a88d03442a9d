//! What a provider keeps with a run between requests.

use std::sync::{Arc, Weak};
use std::time::Duration;

use agent_core::Toolbox;
use agent_core::message::{AssistantMessage, Message};
use agent_core::provider::{Reply, Request};
use agent_core::run::{Run, Step};

use crate::approvals::ask_before_writing;
use crate::support::{Effects, KEY, turn, work};

fn request(run: &mut Run) -> Request<'_> {
    match run.step(&[], Duration::ZERO) {
        Step::Ask(request) => request,
        step => panic!("{step:?}"),
    }
}

/// Keeps a value for the first message, and takes `reply`. The result lives as long as the value is kept.
fn keep_and_reply(run: &mut Run, reply: AssistantMessage) -> Weak<()> {
    let value = Arc::new(());
    let alive = Arc::downgrade(&value);
    request(run).memo().unwrap().keep(1, value);
    run.replied(Ok(Reply::new("m", reply)));
    alive
}

async fn answer_calls(run: &mut Run, toolbox: &Toolbox) {
    let Step::Call(calls) = run.step(toolbox.specs(), Duration::ZERO) else {
        panic!("no call is open");
    };
    for call in calls {
        run.answered(toolbox.answer(call, &Default::default()).await);
    }
}

#[tokio::test]
async fn it_lasts_as_the_history_grows_and_until_a_secret_is_masked() {
    let toolbox = Effects::default().toolbox();
    for is_registered in [false, true] {
        let mut run = Run::new(format!("Use {KEY}."));
        run.bind(&toolbox).unwrap();
        keep_and_reply(&mut run, turn([work("read", "a", 0)]));
        answer_calls(&mut run, &toolbox).await;
        if is_registered {
            toolbox.redactor().register(KEY);
        }
        let kept = request(&mut run).memo().unwrap().take::<Arc<()>>();
        assert_eq!(kept.is_none(), is_registered);
    }
}

#[test]
fn other_messages_get_none() {
    let mut run = Run::new("Go.").with_history(vec![Message::user("First.")]);
    let mut request = request(&mut run);
    let copy = request.messages.to_vec();
    for messages in [&copy, &request.messages[..1]] {
        request.messages = messages;
        assert!(request.memo().is_none());
    }
}

#[tokio::test]
async fn a_run_that_has_ended_or_waits_holds_none() {
    let mut ended = Run::new("Go.");
    let alive = keep_and_reply(&mut ended, AssistantMessage::new("Done.", Vec::new()));
    assert!(alive.upgrade().is_none());

    let toolbox = Effects::default().toolbox();
    let toolbox = toolbox.with_approval(ask_before_writing);
    let mut waiting = Run::new("Go.");
    let alive = keep_and_reply(&mut waiting, turn([work("write", "a", 0)]));
    answer_calls(&mut waiting, &toolbox).await;
    assert!(alive.upgrade().is_some());
    let step = waiting.step(toolbox.specs(), Duration::ZERO);
    assert!(matches!(step, Step::Done));
    assert!(alive.upgrade().is_none());
}
