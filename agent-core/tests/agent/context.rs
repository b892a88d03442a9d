use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use agent_core::message::{AssistantMessage, Message, Opaque, ToolCall};
use agent_core::provider::{
    ErrorKind, ModelInfo, OnDelta, ProviderError, Purpose, Reply, Request, Settings, Usage,
};
use agent_core::run::Run;
use agent_core::testing::{Recorder, Replay, ScriptedProvider};
use agent_core::tool::FnTool;
use agent_core::{Agent, Limits, Outcome, Provider, Status, Toolbox, async_trait};
use proptest::prelude::*;
use serde_json::json;

use crate::support::{Model, paired_results, seeded};

const TASK: &str = "Read every chapter.";

/// A server that refuses requests over `max_bytes`, with a model that makes `turns` calls and then finishes.
#[derive(Default)]
struct Job {
    max_bytes: usize,
    turns: usize,
    result_bytes: usize,
    speech_bytes: usize,
    window: Option<u64>,
    earlier: Vec<Message>,
}

#[derive(Default)]
struct Counts {
    turns: AtomicUsize,
    refusals: AtomicUsize,
    summaries: AtomicUsize,
}

#[derive(serde::Deserialize, schemars::JsonSchema)]
struct Chapter {
    number: usize,
}

impl Job {
    fn run(self) -> (Outcome, usize, usize) {
        let Self {
            max_bytes,
            turns,
            result_bytes,
            speech_bytes,
            window,
            earlier,
        } = self;
        let counts = Arc::new(Counts::default());
        let seen = counts.clone();
        let model = Model(move |request: Request<'_>| {
            paired_results(request.messages);
            let bytes = serde_json::to_vec(request.messages).unwrap().len();
            if bytes > max_bytes {
                seen.refusals.fetch_add(1, Relaxed);
                return Err(ProviderError::new(ErrorKind::ContextOverflow, "too long"));
            }
            let mut message = if request.purpose == Purpose::Summary {
                seen.summaries.fetch_add(1, Relaxed);
                AssistantMessage::new("I read some chapters.", vec![])
            } else {
                assert!(request.messages.contains(&Message::user(TASK)));
                let number = seen.turns.fetch_add(1, Relaxed);
                let call =
                    (number < turns).then(|| ToolCall::new("chapter", json!({"number": number})));
                AssistantMessage::new("s".repeat(speech_bytes), call.into_iter().collect())
            };
            message.opaque = Some(Opaque::new("maker", json!(1)));
            Ok(Reply::new("m", message).with_usage(Usage::new(bytes as u64 / 4, 1)))
        });
        let chapter = move |args: Chapter, _| async move {
            Ok(format!("{} {}", args.number, "é".repeat(result_bytes / 2)))
        };
        let mut limits = Limits::default().with_max_turns(500);
        limits.context_window = window;
        let agent = Agent::new(model)
            .with_toolbox(
                Toolbox::new()
                    .with_tool(FnTool::new("chapter", "Reads.", chapter))
                    .unwrap(),
            )
            .with_limits(limits);
        let runtime = tokio::runtime::Builder::new_current_thread()
            .enable_time()
            .build()
            .unwrap();
        let outcome = runtime.block_on(
            agent
                .drive(agent.new_run(TASK).with_history(earlier))
                .into_future(),
        );
        paired_results(&outcome.history);
        (
            outcome,
            counts.refusals.load(Relaxed),
            counts.summaries.load(Relaxed),
        )
    }
}

#[test]
fn old_results_shrink_before_a_known_window_overflows() {
    let job = Job {
        max_bytes: 50_000,
        window: Some(12_500),
        turns: 20,
        result_bytes: 8_000,
        ..Job::default()
    };
    let (outcome, refusals, summaries) = job.run();
    assert_eq!((&outcome.status, refusals, summaries), (&Status::Ok, 0, 0));
    let results = paired_results(&outcome.history);
    assert!(results[0].text().contains("context window") && results[19].text().len() > 8_000);
}

#[test]
fn only_turns_after_a_rewrite_have_their_signatures_voided() {
    let job = Job {
        max_bytes: 50_000,
        window: Some(12_500),
        turns: 6,
        result_bytes: 8_000,
        ..Job::default()
    };
    let voided = job
        .run()
        .0
        .history
        .into_iter()
        .filter_map(|message| match message {
            Message::Assistant(turn) => Some(turn.opaque.unwrap().prefix_changed()),
            _ => None,
        });
    assert_eq!(
        voided.collect::<Vec<_>>(),
        [false, true, true, true, true, false, false]
    );
}

#[test]
fn history_is_summarised_when_shrinking_is_not_enough() {
    let job = Job {
        max_bytes: 50_000,
        window: Some(12_500),
        turns: 40,
        speech_bytes: 3_000,
        ..Job::default()
    };
    let (outcome, refusals, summaries) = job.run();
    assert_eq!(
        (&outcome.status, refusals, outcome.turns as usize),
        (&Status::Ok, 0, 41 + summaries)
    );
    assert_eq!(outcome.history[0], Message::user(TASK));
    assert!(
        matches!(&outcome.history[1], Message::User(summary) if summary.text.ends_with("I read some chapters."))
    );
}

#[test]
fn an_unknown_window_is_learned_from_one_refusal() {
    let (outcome, refusals, _) = Job {
        max_bytes: 50_000,
        turns: 30,
        result_bytes: 8_000,
        ..Job::default()
    }
    .run();
    assert_eq!((outcome.status, refusals), (Status::Ok, 1));
}

#[test]
fn a_single_result_larger_than_the_window_is_cut() {
    let (outcome, ..) = Job {
        max_bytes: 50_000,
        turns: 2,
        result_bytes: 200_000,
        ..Job::default()
    }
    .run();
    assert_eq!(outcome.status, Status::Ok);
}

#[test]
fn a_long_earlier_conversation_is_summarised_ahead_of_the_task() {
    let earlier = vec![Message::user("x".repeat(2_000)); 60];
    let (outcome, _, summaries) = Job {
        max_bytes: 50_000,
        earlier,
        speech_bytes: 3,
        ..Job::default()
    }
    .run();
    assert_eq!(
        (outcome.status, outcome.text.as_str(), summaries),
        (Status::Ok, "sss", 1)
    );
}

#[test]
fn a_task_that_can_never_fit_stops_at_once_with_its_history() {
    let (outcome, refusals, _) = Job {
        max_bytes: 10,
        ..Job::default()
    }
    .run();
    assert!(
        matches!(&outcome.status, Status::ProviderError(error) if error.kind == ErrorKind::ContextOverflow)
    );
    assert_eq!((outcome.history, refusals), (vec![Message::user(TASK)], 1));
}

#[tokio::test]
async fn under_a_long_system_prompt_one_summary_is_enough_and_sees_all_that_it_replaces() {
    let model = ScriptedProvider::new()
        .say("A wordy summary. ".repeat(400))
        .say("Done.");
    let agent = Agent::new(model.clone())
        .with_system("s".repeat(70_000))
        .with_limits(Limits::default().with_context_window(32_000));
    let earlier = (0..10).map(|index| Message::user(format!("fact {index} {}", "x".repeat(2_000))));

    let outcome = agent
        .drive(
            agent
                .new_run("t".repeat(4_000))
                .with_history(earlier.collect()),
        )
        .await;

    assert_eq!((&outcome.status, outcome.turns), (&Status::Ok, 2));
    let Message::User(prompt) = &model.requests()[0].messages[0] else {
        panic!("{outcome:?}")
    };
    assert_eq!(prompt.text.matches("fact ").count(), 10);
}

#[tokio::test]
async fn a_run_that_was_compacted_to_fit_its_providers_window_replays() {
    struct Small(ScriptedProvider);

    #[async_trait]
    impl Provider for Small {
        async fn complete(
            &self,
            request: Request<'_>,
            on_delta: OnDelta<'_>,
        ) -> Result<Reply, ProviderError> {
            self.0.complete(request, on_delta).await
        }

        fn info(&self, _: &Settings) -> ModelInfo {
            let mut info = ModelInfo::new("house", "small");
            info.context_window = Some(4_000);
            info
        }
    }

    let run = Run::new(TASK).with_history(vec![Message::user("x".repeat(2_000)); 10]);
    let file = tempfile::NamedTempFile::new().unwrap();
    let model = ScriptedProvider::new().say("So far.").say("Done.");
    let recorded = Agent::new(Recorder::create(Small(model), &file).unwrap())
        .drive(run.clone())
        .await;

    let replayed = Agent::new(Replay::open(&file).unwrap()).drive(run).await;

    assert_eq!(
        (replayed.status, replayed.turns, replayed.history),
        (Status::Ok, 2, recorded.history)
    );
}

proptest! {
    #![proptest_config(seeded(32))]

    #[test]
    fn any_job_finishes_with_its_task_and_pairs_intact(
        max_bytes in 20_000..60_000usize,
        turns in 0..30usize,
        result_bytes in 0..40_000usize,
        speech_bytes in 0..4_000usize,
        window in proptest::option::of(5_000..30_000u64),
    ) {
        let (outcome, ..) = Job { max_bytes, turns, result_bytes, speech_bytes, window, earlier: vec![] }.run();
        prop_assert_eq!(outcome.status, Status::Ok);
    }
}
