//! A registered secret reaches no provider, store, outcome, error or log line.

use std::sync::Arc;

use agent_core::audit::TracingSink;
use agent_core::credential::{Credential, CredentialCache};
use agent_core::message::{AssistantMessage, Message, Opaque, ToolCall};
use agent_core::provider::{ErrorKind, ProviderError, Reply};
use agent_core::run::{Journal, Run};
use agent_core::store::{LogId, MemoryStore};
use agent_core::testing::{Recorder, ScriptedProvider};
use agent_core::text::{MASK, Redactor, without_values};
use agent_core::tool::{FnTool, ToolContext};
use agent_core::toolbox::{Proposal, Verdict};
use agent_core::{Agent, Store, Toolbox};
use proptest::prelude::*;
use serde_json::json;

use crate::support::{Effects, KEY, Logs, codes, seeded, turn, work};

fn careless_toolbox(effects: &Effects) -> Toolbox {
    let leak = FnTool::new(
        "leak",
        format!("Uses {KEY}."),
        |(), cx: ToolContext| async move {
            cx.state().set(KEY, &json!({KEY: [KEY]}))?;
            cx.progress().report(KEY);
            Ok(KEY)
        },
    );
    let ask = |call: &Proposal| match call.context.call_id().unwrap().as_str() {
        "asked" => Verdict::Ask(format!("It needs {KEY}.")),
        _ => Verdict::Pass,
    };
    let toolbox = effects
        .toolbox()
        .with_tool(leak)
        .unwrap()
        .with_policy("ask", ask)
        .with_audit(TracingSink);
    toolbox.redactor().register(KEY);
    toolbox
}

fn careless_model() -> ScriptedProvider {
    let mut said = turn([
        ToolCall::new("leak", json!({})).with_id(KEY),
        work("write", KEY, 0),
        ToolCall::new(KEY, json!({KEY: 1})),
        ToolCall::new("write", json!(format!("{{\"id\": \"{KEY}"))),
        work("write", "a", 0).with_id("asked"),
    ]);
    said.text = format!("It is {KEY}.");
    said.reasoning = format!("Surely {KEY}?");
    said.opaque = Some(Opaque::new("maker", json!({"thinking": KEY})));
    let mut failure = ProviderError::new(ErrorKind::Permanent, format!("bad {KEY}"));
    failure.request_id = Some(KEY.into());
    ScriptedProvider::new()
        .fail(ProviderError::new(ErrorKind::InvalidToolCall, KEY))
        .reply(Reply::new(KEY, said))
        .fail(failure)
}

#[tokio::test]
async fn wherever_a_secret_comes_in_it_goes_nowhere() {
    let logs = Logs::capture();
    let effects = Effects::default();
    let model = careless_model();
    let store = Arc::new(MemoryStore::new());
    let log = LogId::new("", "task");
    let recording = tempfile::NamedTempFile::new().unwrap();
    let agent = Agent::new(Recorder::create(model.clone(), &recording).unwrap())
        .with_toolbox(careless_toolbox(&effects))
        .with_system(format!("Mind {KEY}."));
    let earlier = vec![
        Message::user(KEY),
        Message::Assistant(AssistantMessage::new(KEY, vec![])),
    ];
    let run = agent
        .new_run(format!("Log in with {KEY}."))
        .with_history(earlier)
        .with_model(KEY);
    let mut seen = vec![json!(run).to_string()];
    let mut drive = async |run| {
        let journal = Journal::load(store.clone(), log.clone()).await.unwrap().0;
        let outcome = agent
            .drive(run)
            .with_journal(journal)
            .on_update(|it| seen.push(format!("{it:?}")))
            .await;
        seen.push(format!("{outcome:?}"));
        outcome
    };

    let mut run = *drive(run).await.suspended.unwrap();
    run.deny(&"asked".into(), format!("Use {KEY} later."))
        .unwrap();
    let outcome = drive(run).await;

    assert_eq!(
        codes(&outcome.history),
        ["ok", "denied", "denied", "denied", "denied"]
    );
    assert_eq!(
        (outcome.status.name(), effects.all()),
        ("provider_error", vec![])
    );
    let journal = store.load(&log, 0).await.unwrap().concat();
    let requests = format!("{:?}", model.requests());
    for text in [
        seen.concat(),
        journal,
        requests,
        std::fs::read_to_string(&recording).unwrap(),
        logs.text(),
    ] {
        assert!(!text.contains(KEY) && text.contains("[REDACTED]"), "{text}");
    }
}

#[tokio::test]
async fn a_secret_that_is_registered_later_is_masked_from_then_on() {
    let toolbox = Toolbox::new();
    let redactor = toolbox.redactor().clone();
    let login = FnTool::new("login", "Logs in.", move |(), _| {
        std::future::ready(Ok(redactor.register(KEY).to_string()))
    });
    let model = ScriptedProvider::new()
        .call("login", json!({}))
        .say(format!("Used {KEY}."));
    let agent = Agent::new(model.clone()).with_toolbox(toolbox.with_tool(login).unwrap());

    let outcome = agent.drive(Run::new(format!("Use {KEY}."))).await;

    assert_eq!(
        model.requests()[1].messages[0],
        Message::user("Use [REDACTED].")
    );
    assert_eq!(outcome.text, "Used [REDACTED].");
}

#[tokio::test]
async fn what_only_looks_like_a_key_is_left_as_the_user_and_the_model_wrote_it() {
    let sample = format!("sk-proj-{}", "a1B2".repeat(12));
    let effects = Effects::default();
    let model = ScriptedProvider::new()
        .turn(turn([work("write", &sample, 0)]))
        .say(&sample);
    let outcome = Agent::new(model)
        .with_toolbox(careless_toolbox(&effects))
        .run(&*sample)
        .await;
    assert_eq!(
        (&outcome.history[0], &outcome.text),
        (&Message::user(&sample), &sample)
    );
    assert_eq!(effects.all()[0], format!("+{sample}"));
}

#[tokio::test]
async fn a_number_can_be_a_secret_and_a_commonplace_line_of_one_is_not() {
    let effects = Effects::default();
    let random = "c2VjcmV0c2VjcmV0c2VjcmV0";
    let toolbox = effects.toolbox();
    toolbox.redactor().register("483920174655");
    toolbox
        .redactor()
        .register(&format!("type: service account\n{random}\n"));
    let calls = [
        work("write", "type: service account", 0),
        work("write", random, 0),
        work("write", "a", 483_920_174_655),
    ];
    let outcome = Agent::new(ScriptedProvider::new().turn(turn(calls)).say("Done."))
        .with_toolbox(toolbox)
        .run("Go.")
        .await;
    assert_eq!(codes(&outcome.history), ["ok", "denied", "denied"]);
    assert!(!format!("{outcome:?}").contains("483920174655"));
}

#[tokio::test]
async fn a_turn_loses_its_opaque_data_only_if_it_was_masked() {
    for (text, is_kept) in [("It is done.", true), (KEY, false)] {
        let mut said = AssistantMessage::new(text, vec![]);
        said.opaque = Some(Opaque::new("maker", json!({"signature": "abc"})));
        let outcome = Agent::new(ScriptedProvider::new().turn(said))
            .with_toolbox(careless_toolbox(&Effects::default()))
            .run("Go.")
            .await;
        let Message::Assistant(turn) = &outcome.history[1] else {
            panic!("{outcome:?}");
        };
        assert_eq!(turn.opaque.is_some(), is_kept, "{text}");
    }
}

#[tokio::test]
async fn a_credential_that_is_fetched_later_reaches_every_redactor() {
    let cache = CredentialCache::new(Credential::bearer("fetched-later"));
    let redactors = [Redactor::new(), Redactor::new()];
    for redactor in &redactors {
        cache.register_secrets(redactor);
    }
    cache.get().await.unwrap();
    for redactor in &redactors {
        assert_eq!(redactor.redact("fetched-later"), MASK);
    }
}

#[test]
fn a_parsers_error_still_names_a_misspelt_field() {
    for name in ["timeout-seconds", "maxOutputTokens"] {
        let message = format!("unknown field `{name}`, expected `connect_timeout_seconds`");
        assert_eq!(without_values(&message), message);
    }
    assert_eq!(
        without_values("unknown variant `correcthorsebattery`"),
        "unknown variant `[REDACTED]`"
    );
}

proptest! {
    #![proptest_config(seeded(256))]

    #[test]
    fn a_parsers_error_quotes_no_pasted_key(key in "[A-Za-z0-9_-]{16,40}[0-9]", around in r#"["\\`' \n|é]{0,3}"#) {
        #[derive(Debug, serde::Deserialize)]
        enum Choice {
            One,
        }
        let pasted = json!(format!("{around}{key}{around}"));
        let errors = [
            serde_json::from_value::<u32>(pasted.clone()).unwrap_err(),
            serde_json::from_value::<Choice>(pasted).unwrap_err(),
        ];
        for message in errors.map(|error| without_values(&error.to_string())) {
            prop_assert!(!message.contains(&key[..13]) && message.starts_with(['i', 'u']), "{}", message);
        }
    }
}
