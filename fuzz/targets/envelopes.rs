//! A receiver's body: envelopes, one a line.
#![no_main]

use std::collections::HashSet;
use std::time::SystemTime;

use agent_core::event::{Envelope, Event, EventKind, SessionView, StatusMachine, mend_surrogates};
use serde_json::Value;

libfuzzer_sys::fuzz_target!(|body: &[u8]| {
    for line in String::from_utf8_lossy(body).lines() {
        assert!(mend_surrogates(line) == line || serde_json::from_str::<Value>(line).is_err());
    }

    let mut envelopes: Vec<_> = Envelope::parse_lines(body).flatten().collect();
    let (mut machine, mut small) = (StatusMachine::new(), SessionView::with_limits(1, 2));
    for envelope in &envelopes {
        let json = envelope.to_json();
        assert_eq!(
            Envelope::parse(json.as_bytes())
                .expect("what is written can be read")
                .to_json(),
            json
        );
        small.apply(envelope);
        assert!(!small.apply(envelope), "a repeat counted");
        assert!(small.tools.len() <= 1 && small.feed.len() <= 2);
        if let Some(event) = envelope.event() {
            assert!(!event.to_string().contains(char::is_control));
            let before = machine.status().clone();
            assert_eq!(
                machine.observe(event, SystemTime::now()).is_some(),
                *machine.status() != before
            );
        }
    }

    check_view(&envelopes);

    // Of two different envelopes with one number the first wins, so only there may the order matter.
    let mut numbers = HashSet::new();
    envelopes
        .retain(|envelope| numbers.insert((envelope.session_key().to_owned(), envelope.seq())));
    let views = SessionView::fold_by_session(&envelopes);
    assert_eq!(
        SessionView::fold_by_session(envelopes.iter().rev().chain(&envelopes)),
        views
    );
    serde_json::to_string(&views).expect("a view can be written");
});

/// No envelope counts twice, and a call shows only an outcome that a result gave it.
fn check_view(envelopes: &[Envelope]) {
    let mut view = SessionView::new();
    let mut counted = HashSet::new();
    let mut outcomes = HashSet::new();
    for envelope in envelopes.iter().chain(envelopes) {
        if !view.apply(envelope) {
            continue;
        }
        let number = (envelope.session_key(), envelope.seq());
        assert!(counted.insert(number), "a late repeat counted");
        if let Some(EventKind::ToolResult { call_id, ok, .. }) = envelope.event().map(Event::kind) {
            outcomes.insert((call_id.clone(), Some(*ok)));
        }
        for tool in &view.tools {
            assert!(!tool.done || outcomes.contains(&(tool.call_id.clone(), tool.ok)));
        }
    }
}
