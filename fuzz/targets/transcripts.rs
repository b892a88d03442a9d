//! A harness's records. Settings: the format, the longest record, and the size of the pieces.
#![no_main]

use std::time::SystemTime;

use agent_core::event::{Envelope, EventKind, MAX_PAYLOAD_BYTES};
use agent_core::text::Redactor;
use agent_providers::transcript::{Format, Mapper, Relay};
use fuzz::{SECRET, pick, piece_size, stretch};

const FORMATS: [Format; 4] = [
    Format::Claude,
    Format::ClaudeHook,
    Format::Codex,
    Format::Gemini,
];

libfuzzer_sys::fuzz_target!(|data: &[u8]| {
    let [format, limit, size, records @ ..] = data else {
        return;
    };
    let (format, limit) = (
        pick(&FORMATS, *format),
        pick(&[usize::MAX, usize::MAX, 200, 20], *limit),
    );
    let (records, redactor) = (stretch(records), Redactor::new());
    redactor.register(SECRET);
    let mapper = || Mapper::new(format, redactor.clone()).with_max_record_bytes(limit);
    let map = |records: &[u8], size| {
        let mut mapper = mapper();
        let mut events: Vec<_> = records
            .chunks(size)
            .flat_map(|piece| mapper.push(piece))
            .collect();
        events.extend(mapper.push_last(&[]));
        (events, mapper.counts())
    };

    let whole = map(&records, usize::MAX);
    assert_eq!(
        map(&records, piece_size(*size, records.len())),
        whole,
        "the pieces made a difference"
    );
    whole
        .0
        .iter()
        .for_each(|mapped| check_payload(mapped.event.kind()));

    if limit == usize::MAX && whole.1.bad == 0 && !records.contains(&b'\r') {
        let text = String::from_utf8_lossy(&records);
        let saved = format!(
            "\u{feff}{}",
            text.trim_start_matches('\u{feff}')
                .replace('\n', "\r\n\r\n")
        );
        assert_eq!(
            map(saved.as_bytes(), usize::MAX),
            whole,
            "the line endings made a difference"
        );
    }

    for (envelope, seq) in Relay::new(mapper())
        .push_last(&records, SystemTime::now())
        .iter()
        .zip(0..)
    {
        let json = envelope.to_json();
        let received = Envelope::parse(json.as_bytes()).expect("what is written can be read");
        assert_eq!((received.seq(), received.to_json()), (Some(seq), json));
    }
});

fn check_payload(kind: &EventKind) {
    let (text, is_capped) = match kind {
        EventKind::UserPrompt { text, .. }
        | EventKind::AgentMessage { text, .. }
        | EventKind::AgentThinking { text, .. } => (text.clone(), false),
        EventKind::ToolResult { output: text, .. }
        | EventKind::Error { message: text, .. }
        | EventKind::ApprovalRequest { display: text, .. } => (text.clone(), true),
        EventKind::ToolCall { input: value, .. } | EventKind::Unknown { raw: value, .. } => (
            value
                .as_str()
                .map_or_else(|| value.to_string(), str::to_owned),
            true,
        ),
        _ => return,
    };
    assert!(!text.contains(SECRET), "a secret is shown");
    assert!(!is_capped || text.len() <= MAX_PAYLOAD_BYTES);
}
