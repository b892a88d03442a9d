use std::path::Path;

use agent_core::message::{Arguments, Image, Message, Opaque, ToolCall, UserMessage};
use agent_core::run::{Journal, Run};
use agent_core::testing::ScriptedProvider;
use agent_core::{Agent, Outcome, Status};
use serde_json::json;
use tempfile::NamedTempFile;

use crate::approvals::ask_before_writing;
use crate::support::{Effects, codes, resaved, turn, work};

const SAMPLE: &str = include_str!("samples/journal-1.jsonl");

fn file_of(bytes: impl AsRef<[u8]>) -> NamedTempFile {
    let file = NamedTempFile::new().unwrap();
    std::fs::write(&file, bytes).unwrap();
    file
}

pub async fn start_or_resume(agent: &Agent, path: &Path) -> Outcome {
    let (journal, saved) = Journal::open(path).await.unwrap();
    agent
        .drive(saved.unwrap_or_else(|| agent.new_run("Go.")))
        .with_journal(journal)
        .await
}

#[tokio::test]
async fn a_stored_journal_and_a_stored_run_open_whole_and_go_on() {
    let from_journal = async |text: &str| Journal::open(file_of(text)).await.unwrap().1.unwrap();
    let from_json: Run = serde_json::from_str(include_str!("samples/run-1.json")).unwrap();
    for mut run in [
        from_journal(SAMPLE).await,
        from_journal(&resaved(SAMPLE)).await,
        from_json,
    ] {
        run.approve(&"c3".into()).unwrap();
        let model = ScriptedProvider::new().say("Done.");
        let effects = Effects::default();

        let outcome = Agent::new(model.clone())
            .with_toolbox(effects.toolbox())
            .drive(run)
            .await;

        assert_eq!(
            (&outcome.status, outcome.turns, outcome.session_id.as_str()),
            (&Status::Ok, 2, "s1")
        );
        assert_eq!(
            (codes(&outcome.history), effects.all().join(" ")),
            (vec!["ok", "broken", "ok"], "+b -b".into())
        );
        assert_eq!(model.requests()[0].system.as_deref(), Some("Be careful."));
        assert_eq!(
            outcome.history[0],
            Message::User(UserMessage::new("Go.").with_image(Image::new("image/png", b"png")))
        );
        let Message::Assistant(turn) = &outcome.history[1] else {
            panic!("{outcome:?}")
        };
        assert_eq!(
            turn.opaque,
            Some(Opaque::new("maker", json!({"signature": "U0lH"})))
        );
    }
}

#[tokio::test]
async fn an_approval_passes_between_hosts_through_the_journal() {
    let file = file_of("");
    let effects = Effects::default();
    let call = work("write", "a", 0);
    let agent = Agent::new(
        ScriptedProvider::new()
            .turn(turn([call.clone()]))
            .say("Done."),
    )
    .with_toolbox(effects.toolbox().with_approval(ask_before_writing));
    assert_eq!(
        start_or_resume(&agent, file.path()).await.status,
        Status::Suspended
    );

    let (mut journal, Some(mut run)) = Journal::open(&file).await.unwrap() else {
        panic!("no run")
    };
    assert!(
        Journal::open(&file)
            .await
            .unwrap_err()
            .to_string()
            .contains("another writer")
    );
    run.approve(&call.id).unwrap();
    journal.save(&mut run).await.unwrap();
    drop(journal);

    for _ in 0..2 {
        assert_eq!(start_or_resume(&agent, file.path()).await.text, "Done.");
    }
    assert_eq!(effects.all(), ["+a", "-a"]);
}

#[tokio::test]
async fn a_tear_anywhere_loses_only_the_last_line() {
    let state =
        async |path: &Path| serde_json::to_string(&Journal::open(path).await.unwrap().1).unwrap();
    let mut start = 0;
    for line in SAMPLE.split_inclusive('\n') {
        let before = state(file_of(&SAMPLE[..start]).path()).await;
        for end in (start..start + line.len() - 1).step_by(29) {
            let file = file_of(&SAMPLE[..end]);
            assert_eq!(state(file.path()).await, before);
            let agent = Agent::new(ScriptedProvider::new().say("Done."))
                .with_toolbox(Effects::default().toolbox());
            let outcome = start_or_resume(&agent, file.path()).await;
            assert_eq!(
                start_or_resume(&agent, file.path()).await.history,
                outcome.history
            );
            assert!(
                std::fs::read_to_string(&file)
                    .unwrap()
                    .starts_with(&SAMPLE[..start])
            );
        }
        start += line.len();
    }
}

#[tokio::test]
async fn a_file_that_cannot_be_read_whole_is_refused_and_left_alone() {
    let (first, rest) = SAMPLE.split_once('\n').unwrap();
    for (text, cause) in [
        (
            format!("{SAMPLE}{}", r#"{"version":3,"other":"shape"}"#),
            "format version 3",
        ),
        (
            format!("{first}\n{{\"version\":1,\n{rest}"),
            "line 2: not a journal entry",
        ),
        (
            rest.to_owned(),
            "line 1: an entry before this one is missing",
        ),
        ("my notes".to_owned(), "line 1: not a journal entry"),
        ("\nmy notes".to_owned(), "line 2: not a journal entry"),
        (SAMPLE.replace('\n', "\r"), "line 1: not a journal entry"),
    ] {
        let file = file_of(&text);
        let error = Journal::open(&file).await.unwrap_err().to_string();
        assert!(
            error.contains(cause) && error.contains(file.path().to_str().unwrap()),
            "{error}"
        );
        assert_eq!(std::fs::read_to_string(&file).unwrap(), text);
    }
    let newer = include_str!("samples/run-1.json").replace(r#""version":1"#, r#""version":3"#);
    assert!(
        serde_json::from_str::<Run>(&newer)
            .unwrap_err()
            .to_string()
            .contains("newer release")
    );
}

#[tokio::test]
async fn a_journal_is_private_and_holds_each_message_once() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("journal");
    let calls = (0..10).map(|index| turn([work("read", &format!("chapter-{index}"), 0)]));
    let agent = Agent::new(
        calls
            .fold(ScriptedProvider::new(), ScriptedProvider::turn)
            .say("Done."),
    );

    assert!(start_or_resume(&agent, &path).await.status.is_ok());

    assert_eq!(
        std::fs::read_to_string(&path)
            .unwrap()
            .matches("chapter-0")
            .count(),
        1
    );
    #[cfg(unix)]
    assert_eq!(
        std::os::unix::fs::MetadataExt::mode(&path.metadata().unwrap()) & 0o777,
        0o600
    );
}

#[tokio::test]
async fn two_copies_of_a_suspended_run_cannot_both_make_its_call() {
    let file = file_of("");
    let effects = Effects::default();
    let call = work("write", "a", 0);
    let agent = Agent::new(
        ScriptedProvider::new()
            .turn(turn([call.clone()]))
            .say("Done.")
            .say("Again."),
    )
    .with_toolbox(effects.toolbox().with_approval(ask_before_writing));
    let stored =
        serde_json::to_string(&start_or_resume(&agent, file.path()).await.suspended).unwrap();
    let approve_a_copy = async || {
        let mut copy: Run = serde_json::from_str(&stored).unwrap();
        copy.approve(&call.id).unwrap();
        agent
            .drive(copy)
            .with_journal(Journal::open(&file).await.unwrap().0)
            .await
    };

    let first = approve_a_copy().await;
    let second = approve_a_copy().await;

    assert_eq!(effects.all(), ["+a", "-a"]);
    assert_eq!(
        (first.status.name(), second.status.name()),
        ("ok", "journal_error")
    );
    assert_eq!(
        start_or_resume(&agent, file.path()).await.history,
        first.history
    );
}

#[tokio::test]
async fn a_new_run_may_follow_one_that_has_ended_but_not_replace_one_that_has_not() {
    let file = file_of(SAMPLE);
    let (mut journal, Some(mut unfinished)) = Journal::open(&file).await.unwrap() else {
        panic!("no run")
    };
    let refusal = journal
        .save(&mut Run::new("Another."))
        .await
        .unwrap_err()
        .to_string();
    assert!(refusal.contains("`Journal::open` returns"), "{refusal}");
    assert_eq!(std::fs::read_to_string(&file).unwrap(), SAMPLE);

    unfinished.cancel();
    journal.save(&mut unfinished).await.unwrap();
    journal.save(&mut Run::new("Another.")).await.unwrap();
    drop(journal);
    assert_eq!(
        Journal::open(&file).await.unwrap().1.unwrap().history(),
        [Message::user("Another.")]
    );
}

#[tokio::test]
async fn no_nesting_of_arguments_makes_a_journal_unreadable() {
    for depth in [64, 65, 126] {
        let nested = format!("{}0{}", r#"{"a":"#.repeat(depth), "}".repeat(depth));
        let arguments = Arguments::parse(&nested);
        assert_eq!(arguments.as_object().is_some(), depth <= 64);
        let file = file_of("");
        let agent = Agent::new(ScriptedProvider::new().call("any", arguments).say("Done."));
        for _ in 0..2 {
            assert_eq!(
                codes(&start_or_resume(&agent, file.path()).await.history),
                ["unknown_tool"]
            );
        }
    }
}

#[tokio::test]
async fn no_nesting_in_a_providers_own_data_makes_a_journal_unreadable() {
    for (depth, status) in [(100, "ok"), (126, "provider_error")] {
        let nested = (0..depth).fold(json!(0), |inner, _| json!({"a": inner}));
        let mut signed = turn([]);
        signed.opaque = Some(Opaque::new("maker", nested.clone()));
        let unchecked = turn([ToolCall::new(
            "any",
            Arguments::Object(nested.as_object().unwrap().clone()),
        )]);
        for message in [signed, unchecked] {
            let file = file_of("");
            let agent = Agent::new(ScriptedProvider::new().turn(message).say("Done."));
            for _ in 0..2 {
                assert_eq!(
                    start_or_resume(&agent, file.path()).await.status.name(),
                    status
                );
            }
        }
    }
}
