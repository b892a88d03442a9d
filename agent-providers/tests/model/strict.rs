//! Whatever a history has been through, a server as strict as Mistral's takes it.

use std::collections::HashSet;
use std::sync::Mutex;

use agent_core::message::{AssistantMessage, Message, ToolCall, ToolResult};
use agent_core::provider::Request;
use agent_core::tool::FnTool;
use agent_core::{Agent, CancellationToken, Limits, Toolbox};
use agent_providers::model::{Model, Protocol::Chat};
use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed};
use serde_json::{Value, json};
use test_support::Server;

use crate::support::*;

#[track_caller]
fn assert_acceptable(body: &Value) {
    let mut last = "system";
    let mut open = Vec::new();
    let mut ids = HashSet::new();
    for message in body["messages"].as_array().unwrap() {
        let role = message["role"].as_str().unwrap();
        let may_follow = match role {
            "user" => matches!(last, "system" | "assistant") && open.is_empty(),
            "assistant" => matches!(last, "user" | "tool") && open.is_empty(),
            _ => open.pop() == Some(&message["tool_call_id"]),
        };
        let calls = message["tool_calls"].as_array().into_iter().flatten();
        open.extend(
            calls
                .rev()
                .map(|call| &call["id"])
                .inspect(|id| assert!(ids.insert(*id), "{body}")),
        );
        let is_blank = message["content"]
            .as_str()
            .unwrap_or_default()
            .trim()
            .is_empty();
        assert!(
            may_follow && (!is_blank || role == "tool" || !open.is_empty()),
            "{message} in {body}"
        );
        last = role;
    }
    assert!(open.is_empty() && last != "system", "{body}");
}

fn any_message() -> impl Strategy<Value = Message> {
    let call = || (0..3).prop_map(|id| ToolCall::new("list", json!({})).with_id(format!("c{id}")));
    prop_oneof![
        "[ a]{0,2}".prop_map(Message::user),
        ("[ a]{0,2}", prop::collection::vec(call(), 0..3))
            .prop_map(|(text, calls)| Message::Assistant(AssistantMessage::new(text, calls))),
        call().prop_map(|call| Message::Tool(ToolResult::success(&call, "r"))),
    ]
}

fn block_on<T>(future: impl Future<Output = T>) -> T {
    tokio::runtime::Builder::new_current_thread()
        .enable_all()
        .build()
        .unwrap()
        .block_on(future)
}

proptest! {
    #![proptest_config(Config { cases: 48, rng_seed: RngSeed::Fixed(7), failure_persistence: None, ..Config::default() })]

    #[test]
    fn any_list_of_messages_is_made_acceptable(messages in prop::collection::vec(any_message(), 0..10)) {
        let link = Link::new(Model::builder(Chat).model("devstral-small"), []);
        assert_acceptable(&block_on(link.body(Request::new(&messages))));
    }

    #[test]
    fn so_is_every_request_of_runs_that_compact_warn_and_are_cancelled(script in prop::collection::vec(0..7, 0..25)) {
        let call = |name, text: &str, finish| chat(json!({"content": text, "tool_calls": [{"id": "c", "function": {"name": name}}]}), finish);
        let script = Mutex::new(script.into_iter());
        let server = Server::start(move |_| match script.lock().unwrap().next() {
            Some(0) => call("list", &"word ".repeat(900), "stop"),
            Some(1 | 2) => call("list", "", "stop"),
            Some(3) => call("cancel", "", "stop"),
            Some(4) => call("list", "", "length"),
            Some(5) => chat(json!({}), "stop"),
            Some(_) => chat(json!({}), "MALFORMED_FUNCTION_CALL"),
            None => chat(json!({"content": "Done."}), "stop"),
        });
        let model = Model::builder(Chat).model("devstral-small").base_url(server.url("")).build().unwrap();
        let limits = Limits::default().with_context_window(2_500).with_max_cut_off_retries(1).with_max_turns(9).with_answer_on_last_turn(true);
        let mut history = Vec::new();
        for task in ["Never touch vendor/.", "Go on.", "Finish."] {
            let token = CancellationToken::new();
            let cancel = token.clone();
            let tools = [
                FnTool::new("list", "Lists.", |(): (), _| async { Ok("file ".repeat(300)) }),
                FnTool::new("cancel", "Cancels.", move |(): (), _| { cancel.cancel(); async { Ok("") } }),
            ];
            let agent = Agent::new(model.clone()).with_toolbox(Toolbox::new().with_tools(tools).unwrap()).with_limits(limits.clone());
            history = block_on(agent.drive(agent.new_run(task).with_history(history)).cancel_on(token).into_future()).history;
        }
        server.requests().iter().for_each(|request| assert_acceptable(&request.json()));
        prop_assert_eq!(&history[0], &Message::user("Never touch vendor/."));
    }
}
