use std::time::SystemTime;

use agent_core::event::{
    BucketUnit, Envelope, EnvelopeBuilder, EnvelopeError, Event, EventKind, MAX_ENVELOPE_BYTES,
    Phase, ScopeKind, StatusMachine, mend_surrogates,
};
use agent_core::text::Redactor;
use serde_json::{Value, json};

use crate::{at, call, error, message, prompt};

const V1: &str = include_str!("samples/v1.jsonl");
pub const V2: &str = include_str!("samples/v2.jsonl");

fn builder() -> EnvelopeBuilder {
    EnvelopeBuilder::new("claude")
        .with_wrapper_session_id("w1")
        .with_harness_session_id("h1")
        .with_cwd("/home/me/app")
        .with_source_path("h1.jsonl")
}

/// Parses the first v2 sample with the value at `pointer` replaced, or removed for `None`.
fn changed(pointer: &str, value: Option<Value>) -> Result<Envelope, EnvelopeError> {
    let mut json: Value = serde_json::from_str(V2.lines().next().unwrap()).unwrap();
    let (parent, key) = pointer.rsplit_once('/').unwrap();
    let parent = json.pointer_mut(parent).unwrap().as_object_mut().unwrap();
    match value {
        Some(value) => parent.insert(key.into(), value),
        None => parent.remove(key),
    };
    Envelope::parse(json.to_string().as_bytes())
}

#[test]
fn every_kind_is_written_exactly_as_in_the_stored_sample() {
    let r = &Redactor::new();
    let mut builder = builder();
    let first = builder.wrap(call("c1", "ls"), "assistant:tool_use", at(0));
    assert_eq!(
        first.id(),
        "8053adaefef2648b949d276218198a603add0641dbd4c5032137637a24afb473"
    );
    let rest = [
        Event::approval_request(r, Some("c1"), "Bash", "ls", Some("policy")),
        Event::tool_result(r, "c1", false, Some(2), "no"),
        prompt("hi"),
        Event::thinking(r, "hm"),
        message("done").with_turn_id("t1").with_model("m1"),
        Event::status(
            StatusMachine::new()
                .observe(&call("c1", "ls"), at(0))
                .unwrap(),
        ),
        Event::lifecycle(Phase::TurnEnd),
        error("boom", true),
        Event::unknown(r, json!({ "a": [1] })),
    ];
    let rest = rest.map(|event| {
        builder
            .wrap(event.with_time(at(0)), "r", at(9999))
            .to_json()
    });
    assert_eq!(
        [&[first.to_json()], &rest[..]].concat(),
        V2.lines().collect::<Vec<_>>()
    );
}

#[test]
fn v1_is_written_exactly_as_in_the_stored_sample() {
    let envelope = builder().wrap_v1(&prompt("hi"), "user", 1, at(0)).unwrap();
    assert_eq!(
        envelope.id(),
        "f38fc0fc74d91ef42a54cced31ba0bafe9431df48992b513c09153d47dffa9ca"
    );
    assert_eq!(envelope.to_json(), V1.lines().next().unwrap());
    assert_eq!(
        builder().wrap_v1(&call("c", "ls"), "assistant", 2, at(0)),
        None
    );
}

#[test]
fn stored_samples_open_whole() {
    for line in V1.lines().chain(V2.lines()) {
        assert_eq!(Envelope::parse(line.as_bytes()).unwrap().to_json(), line);
    }
}

#[test]
fn v1_enumerations_are_open() {
    let other = V1
        .replace(r#""role":"user""#, r#""role":"owner""#)
        .replace("hour", "")
        .replace("claude", "");
    let envelope = Envelope::parse_lines(other.as_bytes())
        .next()
        .unwrap()
        .unwrap();
    assert_eq!(
        (envelope.v1_message().unwrap().role.as_str(), envelope.seq()),
        ("owner", None)
    );
}

#[test]
fn buckets_scopes_and_commands_follow_the_settings() {
    let frame = |mut builder: EnvelopeBuilder| json!(builder.wrap(prompt("p"), "r", at(0)));
    assert_eq!(
        frame(builder().with_bucket(BucketUnit::Minute))["bucket"]["end"],
        "2026-03-01T09:16:00.000Z"
    );
    assert_eq!(
        frame(builder().with_bucket(BucketUnit::Day))["bucket"],
        json!({ "unit": "day", "start": "2026-03-01T00:00:00.000Z", "end": "2026-03-02T00:00:00.000Z" })
    );
    assert_eq!(
        frame(builder().with_scope(ScopeKind::Session))["scope"]["key"],
        "w1"
    );
    assert_eq!(
        frame(builder().with_cwd("/"))["scope"]["key"],
        "root-8a5edab28263"
    );

    let redactor = Redactor::new();
    redactor.register("hunter2hunter2");
    let command = builder().with_command(&redactor, "cc", ["--key=hunter2hunter2"]);
    assert_eq!(
        frame(command)["harness"]["argv"],
        json!(["--key=[REDACTED]"])
    );
}

#[test]
fn each_run_has_its_own_name_and_no_session_id_is_empty() {
    let scope = || {
        EnvelopeBuilder::new("codex")
            .wrap(prompt("p"), "r", at(0))
            .scope()
            .clone()
    };
    let one = scope();
    let two = scope();
    assert!(
        one.wrapper_session_id.starts_with("tp-codex-20")
            && !one.wrapper_session_id.contains([':', '.'])
    );
    assert_ne!(one.wrapper_session_id, two.wrapper_session_id);
    assert_eq!(one.harness_session_id, one.wrapper_session_id);
}

#[test]
fn malformed_envelopes_are_refused() {
    for pointer in [
        "/envelope_version",
        "/scope",
        "/event",
        "/event/id",
        "/event/seq",
        "/event/payload",
    ] {
        assert!(changed(pointer, None).is_err(), "without {pointer}");
    }
    for (pointer, value) in [
        ("/envelope_version", json!("tinyplace.harness.session.v3")),
        ("/event/seq", json!(1.5)),
        ("/event/seq", json!(-1)),
        ("/event/seq", json!("1")),
        ("/event/payload", json!([])),
        ("/event/payload/display", json!(7)),
    ] {
        assert!(
            changed(pointer, Some(value.clone())).is_err(),
            "{pointer} = {value}"
        );
    }
    assert!(matches!(
        Envelope::parse(&vec![b' '; MAX_ENVELOPE_BYTES + 1]),
        Err(EnvelopeError::TooLarge(_))
    ));
    let deep = format!(r#"{{"event":{{"payload":{}"#, "[".repeat(100_000));
    assert!(Envelope::parse(deep.as_bytes()).is_err());
}

#[test]
fn what_is_merely_missing_or_new_is_accepted() {
    for pointer in [
        "/harness",
        "/bucket",
        "/source",
        "/event/role",
        "/event/payload/tool_kind",
    ] {
        assert!(changed(pointer, None).is_ok(), "without {pointer}");
    }
    assert!(changed("/event/payload/tool_kind", Some(json!("teleport"))).is_ok());
    for kind in ["session_info", "status", "lifecycle"] {
        let envelope = changed("/event/kind", Some(json!(kind))).unwrap();
        assert!(
            matches!(envelope.event().unwrap().kind(), EventKind::Unknown { raw, .. } if raw["display"] == "ls")
        );
    }
}

#[test]
fn an_unusable_time_is_the_time_of_receipt() {
    let epochs =
        ["1970-01-01T00:00:00.000Z", "1970-01-01T00:00:00.0001Z"].map(|ts| Some(json!(ts)));
    for ts in [None, Some(json!("soon")), Some(json!(5))]
        .into_iter()
        .chain(epochs)
    {
        let before = SystemTime::now();
        assert!(
            changed("/event/ts", ts)
                .unwrap()
                .event()
                .unwrap()
                .time()
                .unwrap()
                >= before
        );
    }
}

#[test]
fn half_a_surrogate_pair_is_mended() {
    let body = V2
        .lines()
        .next()
        .unwrap()
        .replace(r#""display":"ls""#, r#""display":"ls \ud83d...""#);
    assert_eq!(
        Envelope::parse(body.as_bytes())
            .unwrap()
            .event()
            .unwrap()
            .to_string(),
        "call Bash: ls �..."
    );
    assert_eq!(
        mend_surrogates(r"\ude00 \ud83d\uD83D\uDE00 \\ud83d \ud8"),
        r"\ufffd \ufffd\uD83D\uDE00 \\ud83d \ud8"
    );
}

#[test]
fn lines_may_have_a_bom_crlf_blanks_and_junk_between() {
    let body = format!("\u{feff}{}junk\n", V2.replace('\n', "\r\n\r\n"));
    let parsed: Vec<_> = Envelope::parse_lines(body.as_bytes())
        .map(|line| line.is_ok())
        .collect();
    assert_eq!(parsed, [[true; 10].as_slice(), &[false]].concat());
}

#[test]
fn no_nesting_makes_an_envelope_that_cannot_be_read() {
    let reads_back = |envelope: Envelope| Envelope::parse(envelope.to_json().as_bytes()).is_ok();
    for levels in 120..128 {
        let deep = (0..levels).fold(json!(1), |inner, _| json!([inner]));
        let call = Event::tool_call(&Redactor::new(), "c", "tool", deep.clone());
        assert!(
            reads_back(EnvelopeBuilder::new("claude").wrap(call, "r", at(0))),
            "{levels}"
        );

        let new_kind = V2
            .lines()
            .next()
            .unwrap()
            .replace(r#""kind":"tool_call""#, r#""kind":"new""#);
        let received = Envelope::parse(
            new_kind
                .replace(r#"{"command":"ls"}"#, &deep.to_string())
                .as_bytes(),
        );
        assert!(received.ok().is_none_or(reads_back), "{levels}");
    }
}
