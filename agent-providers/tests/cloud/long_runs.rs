//! A model keeps the encoding of a run's earlier turns. No request may differ for that, in any protocol.

use std::time::Duration;

use agent_core::message::{AssistantMessage, Image, ToolCall, ToolResult, UserMessage};
use agent_core::provider::{Provider, Purpose, Reply, Request, Settings};
use agent_core::run::{Run, Step};
use agent_core::tool::ToolSpec;
use agent_core::toolbox::Answer;
use agent_core::{Limits, Toolbox};
use agent_providers::model::{Model, Preset};
use fastrand::Rng;
use serde_json::json;
use test_support::{Response, Server};

use crate::{CLAUDE, builder, signed_call};

const TURNS: u32 = 30;
const SECRET: &str = "a-secret-that-is-registered-late";

/// Each has a second model, of the same protocol, that is sent other bytes for the same history.
const MODELS: [(Preset, &str, &str); 8] = [
    (Preset::OPENAI, "m", "mistral-large"),
    (Preset::OPENROUTER, "anthropic/claude-haiku-4-5", "m"),
    (Preset::OPENAI_RESPONSES, "m", "mistral-large"),
    (Preset::OLLAMA, "m", "n"),
    (Preset::GEMINI, "gemini-3-pro", "gemini-2.5-pro"),
    (Preset::VERTEX, "claude-haiku-4-5", "claude-sonnet-4-5"),
    (Preset::BEDROCK, CLAUDE, "us.amazon.nova-pro-v1:0"),
    (Preset::ANTHROPIC, "claude-haiku-4-5", "mistral-large"),
];

/// Gemini reads none, and is sent a note in its place unless it belongs to the task.
fn gif() -> Image {
    Image::new("image/gif", &[7; 600])
}

/// A run in which a seed decides what happens.
struct Trial {
    random: Rng,
    server: Server,
    models: [Model; 2],
    other_name: Settings,
}

impl Trial {
    fn new(seed: u64, preset: Preset, name: &str, other_name: &str) -> Self {
        let signs = [Preset::GEMINI, Preset::VERTEX, Preset::BEDROCK].contains(&preset);
        let server = Server::start(move |request| match signs {
            true => signed_call(request),
            false => Response::json(&json!({})),
        });
        let model = |preset| builder(preset, name, &server).stream(false).key("some-key");
        Self {
            random: Rng::with_seed(seed),
            models: [preset, Preset::MISTRAL].map(|preset| model(preset).build().unwrap()),
            other_name: Settings::default().with_model(other_name),
            server,
        }
    }

    fn rarely(&mut self) -> bool {
        self.random.u8(..20) == 0
    }

    /// Sends `request`, and then the same without the run's memo.
    async fn ask<'a>(&'a mut self, mut request: Request<'a>) -> Option<Reply> {
        let model = self.models[usize::from(self.rarely())].clone();
        if self.rarely() {
            request.earlier = request.messages.len();
        }
        if self.rarely() {
            request.settings = &self.other_name;
        }
        let reply = model.complete(request, &mut |_| {}).await;

        let copy = request.messages.to_vec();
        let mut afresh = request;
        afresh.messages = &copy;
        assert!(afresh.memo().is_none());
        let _ = model.complete(afresh, &mut |_| {}).await;

        let sent = self.server.requests();
        let [.., kept, afresh] = &sent[..] else {
            panic!("nothing was sent: {reply:?}");
        };
        assert_eq!(str::from_utf8(&kept.body), str::from_utf8(&afresh.body));
        reply.ok()
    }

    fn any_turn(&mut self) -> Reply {
        let count = self.random.usize(1..3);
        let call = |n| ToolCall::new("list", json!({"n": n}));
        let calls = (0..count).map(call).collect();
        Reply::new("m", AssistantMessage::new("\"On it.\"", calls))
    }

    fn any_result(&mut self, call: &ToolCall) -> ToolResult {
        let text = match self.rarely() {
            true => SECRET.into(),
            false => "a \"line\"\n".repeat(self.random.usize(..200)),
        };
        let image = self.rarely().then(gif);
        ToolResult::success(call, text).with_images(Vec::from_iter(image))
    }

    async fn run(&mut self) {
        let toolbox = Toolbox::new();
        let window = if self.random.bool() { 20_000 } else { 500_000 };
        let limits = Limits::default()
            .with_max_turns(TURNS)
            .with_max_repeats(0)
            .with_context_window(window);
        let task = UserMessage::new("Go.").with_image(gif());
        let mut run = Run::new(task).with_system("Be brief.").with_limits(limits);
        run.bind(&toolbox).unwrap();
        let mut tools = [ToolSpec::new("list", "Lists.", json!({"type": "object"}))];
        loop {
            if self.rarely() {
                tools[0].description.push('!');
            }
            if self.rarely() {
                toolbox.redactor().register(SECRET);
            }
            if self.rarely() && self.random.bool() {
                let _ = run.steer(UserMessage::new("And more."));
            }
            match run.step(&tools, Duration::ZERO) {
                Step::Ask(request) if request.purpose == Purpose::Summary => {
                    let summary = AssistantMessage::new("So far.", Vec::new());
                    run.replied(Ok(Reply::new("m", summary)));
                }
                Step::Ask(request) => {
                    let reply = self.ask(request).await;
                    let mut reply = reply.unwrap_or_else(|| self.any_turn());
                    reply.usage = None;
                    run.replied(Ok(reply));
                }
                Step::Call(calls) => {
                    for call in calls {
                        run.answered(Answer::Done(self.any_result(call.call())));
                    }
                }
                Step::Done => break,
            }
        }
        assert_eq!(run.into_outcome().turns, TURNS);
    }
}

#[tokio::test]
async fn each_request_is_what_it_would_be_without_the_earlier_ones() {
    for seed in 0..10 {
        for (preset, name, other_name) in MODELS {
            eprintln!("seed {seed}, {preset:?}");
            Trial::new(seed, preset, name, other_name).run().await;
        }
    }
}
