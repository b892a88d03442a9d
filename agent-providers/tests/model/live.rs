//! A real Ollama server, which speaks all four protocols. Its tiny model is primed for just this exchange.

use agent_core::message::Message;
use agent_core::provider::{ErrorKind, Request};
use agent_core::tool::FnTool;
use agent_core::{Agent, Provider, Status, Toolbox};
use agent_providers::model::{Model, ModelBuilder, Protocol};

use crate::support::*;

#[derive(serde::Deserialize, schemars::JsonSchema)]
struct File {
    path: String,
}

fn live(protocol: Protocol) -> ModelBuilder {
    let variable = |name| std::env::var(name).unwrap_or_else(|_| panic!("{name} must be set"));
    let suffix = if matches!(protocol, Protocol::Chat | Protocol::Responses) {
        "/v1"
    } else {
        ""
    };
    let model = Model::builder(protocol).base_url(variable("LIVE_MODEL_URL") + suffix);
    model
        .model(variable("LIVE_MODEL_NAME"))
        .temperature(0.0)
        .max_output_tokens(80)
        .context_window(4096)
}

#[tokio::test]
#[ignore = "needs a live model server"]
async fn every_adapter_makes_a_tool_round_trip_streamed_and_not() {
    let read = FnTool::new("read_file", "Reads a file.", |file: File, _| async move {
        Ok(if file.path == "notes.txt" {
            "feed the cat"
        } else {
            "no such file"
        })
    });
    let toolbox = Toolbox::new().with_tool(read).unwrap();
    for protocol in PROTOCOLS {
        for stream in [true, false] {
            let agent = Agent::new(live(protocol).stream(stream).build().unwrap())
                .with_toolbox(toolbox.clone());
            let outcome = agent.run("Read notes.txt").await;
            assert_eq!(
                (&outcome.status, outcome.turns),
                (&Status::Ok, 2),
                "{protocol:?}, {stream}: {outcome:?}"
            );
            assert_says(&outcome.text, "feed the cat");
            assert!(
                outcome.usage.input_tokens > 0 && outcome.usage.output_tokens > 0,
                "{protocol:?}, {stream}"
            );
        }
    }
}

#[tokio::test]
#[ignore = "needs a live model server"]
async fn ollama_refuses_what_it_would_otherwise_cut() {
    // Each digit is a token, so the adapter's own estimate lets this through.
    let history = [Message::user("7".repeat(6000))];
    let model = live(Protocol::Ollama).build().unwrap();
    let error = model
        .complete(Request::new(&history), &mut |_| {})
        .await
        .unwrap_err();
    assert_eq!(
        (error.kind, error.status.is_some()),
        (ErrorKind::ContextOverflow, true),
        "{error}"
    );
}
