use agent_core::event::{
    Envelope, EnvelopeBuilder, Event, EventKind, MAX_PAYLOAD_BYTES, Phase, SessionView,
    mend_surrogates,
};
use agent_core::text::{Keep, Limit, Redactor, truncate_with};
use proptest::collection::vec;
use proptest::prelude::*;
use proptest::sample::{Index, select};
use proptest::test_runner::RngSeed;
use serde_json::{Value, json};

use crate::envelopes::V2;
use crate::{at, call, error, message, prompt, result};

fn event() -> impl Strategy<Value = Event> {
    (0..7, "[ab]", "\\PC{1,12}", any::<bool>()).prop_map(|(kind, id, text, flag)| match kind {
        0 => prompt(&text),
        1 => message(&text),
        2 => call(&id, &text),
        3 => result(&id, flag),
        4 => error(&text, flag),
        5 => call(&id, &text).to_approval_request().unwrap(),
        _ => Event::lifecycle(if flag {
            Phase::TurnEnd
        } else {
            Phase::SessionEnd
        }),
    })
}

/// Two sessions in order, and their envelopes shuffled together with repeats.
fn deliveries() -> impl Strategy<Value = (Vec<Vec<Envelope>>, Vec<Envelope>)> {
    (vec(vec(event(), 1..20), 2), vec(any::<Index>(), 0..10)).prop_flat_map(
        |(sessions, repeats)| {
            let wrap = |(events, name): (Vec<Event>, &str)| {
                let mut builder = EnvelopeBuilder::new("p").with_wrapper_session_id(name);
                events
                    .into_iter()
                    .map(|event| builder.wrap(event, "r", at(0)))
                    .collect::<Vec<_>>()
            };
            let sessions: Vec<_> = sessions.into_iter().zip(["one", "two"]).map(wrap).collect();
            let mut all = sessions.concat();
            all.extend(
                repeats
                    .iter()
                    .map(|index| index.get(&all).clone())
                    .collect::<Vec<_>>(),
            );
            (Just(sessions), Just(all).prop_shuffle())
        },
    )
}

/// The JSON pointer of every value inside `value`.
fn pointers(value: &Value) -> Vec<String> {
    let below = |(key, inner)| {
        pointers(inner)
            .into_iter()
            .chain([String::new()])
            .map(move |p| format!("/{key}{p}"))
    };
    value
        .as_object()
        .into_iter()
        .flatten()
        .flat_map(below)
        .collect()
}

/// A damaged line is refused, or is an envelope that survives the wire and the fold.
fn check_damaged(line: &[u8]) {
    if let Ok(envelope) = Envelope::parse(line) {
        let written = envelope.to_json();
        assert_eq!(
            Envelope::parse(written.as_bytes()).unwrap().to_json(),
            written
        );
        let mut view = SessionView::new();
        assert!(view.apply(&envelope) && !view.apply(&envelope));
        assert_eq!(json!(view)["lastSeq"], envelope.seq().unwrap());
    }
}

#[test]
fn any_field_may_hold_any_value() {
    let odd = json!([
        null,
        true,
        -1,
        0.5,
        u64::MAX,
        "",
        "9999-12-31T23:59:59Z",
        "-009999-01-01T00:00:00Z",
        [],
        {}
    ]);
    for line in V2.lines() {
        let whole: Value = serde_json::from_str(line).unwrap();
        for pointer in pointers(&whole) {
            for value in odd.as_array().unwrap() {
                let mut damaged = whole.clone();
                *damaged.pointer_mut(&pointer).unwrap() = value.clone();
                check_damaged(damaged.to_string().as_bytes());
            }
        }
    }
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(7), failure_persistence: None, ..Default::default() })]

    #[test]
    fn order_repeats_and_mixing_do_not_change_a_view((sessions, delivered) in deliveries()) {
        let body: String = delivered.iter().map(|envelope| envelope.to_json() + "\n{\"torn\n").collect();
        let views = SessionView::fold_by_session(Envelope::parse_lines(body.as_bytes()).flatten());
        prop_assert_eq!(views.len(), 2);
        for session in sessions {
            let mut expected = SessionView::new();
            prop_assert!(session.iter().all(|envelope| expected.apply(envelope)));
            prop_assert_eq!(&views[session[0].session_key()], &expected);
        }
    }

    #[test]
    fn damaged_bytes_never_panic(
        line in select(V2.lines().collect::<Vec<_>>()),
        edits in vec((any::<Index>(), 0..4usize, vec(any::<u8>(), 0..3)), 1..3),
    ) {
        let mut line = line.as_bytes().to_vec();
        for (index, removed, inserted) in edits {
            let start = index.index(line.len());
            line.splice(start..line.len().min(start + removed), inserted);
        }
        check_damaged(&line);
    }

    #[test]
    fn mending_agrees_with_lossy_utf16(units in vec(select(vec![0xD83D_u16, 0xDE00, 0x5C, 0x75, 0xE9]), 0..8)) {
        let escape = |unit: &u16| if *unit == 0x5C { r"\\".into() } else { format!(r"\u{unit:04x}") };
        let json = format!("\"{}\"", units.iter().map(escape).collect::<String>());
        prop_assert_eq!(serde_json::from_str::<String>(&mend_surrogates(&json))?, String::from_utf16_lossy(&units));
    }

    #[test]
    fn an_output_is_what_redacting_all_of_it_and_then_cutting_gives(pieces in vec((0..4usize, 0..900usize), 0..12)) {
        let redactor = Redactor::new();
        let secret = "s3cret-".repeat(40);
        redactor.register(&secret);
        let piece = |(kind, count): (usize, usize)| [" a", "€", "😀\n", &secret][kind].repeat(count / [1, 1, 1, 20][kind]);
        let text: String = pieces.into_iter().map(piece).collect();
        let clean = redactor.redact(&text);
        let expected = truncate_with(&clean, Limit::Bytes(MAX_PAYLOAD_BYTES), Keep::Head, "\n…[truncated]").text;
        let event = Event::tool_result(&redactor, "c", true, None, &text);
        let EventKind::ToolResult { output, .. } = event.kind() else { unreachable!() };
        prop_assert_eq!(output, &expected);
    }
}
