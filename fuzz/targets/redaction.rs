//! Masking. Setting: the size of the pieces. Then two secrets to register and the text, divided by `|`.
#![no_main]

use agent_core::event::{Event, EventKind, MAX_PAYLOAD_BYTES};
use agent_core::text::{Keep, Limit, MASK, Redactor, truncate_with};
use fuzz::{piece_size, stretch};

libfuzzer_sys::fuzz_target!(|data: &[u8]| {
    let [size, rest @ ..] = data else { return };
    let [first, second, text] = Vec::from_iter(rest.splitn(3, |byte| *byte == b'|'))[..] else {
        return;
    };
    let text = &*String::from_utf8_lossy(&stretch(text)).into_owned();
    let redactor = Redactor::new();
    let mut secrets = Vec::from([first, second].map(String::from_utf8_lossy));
    secrets.retain(|secret| redactor.register(secret));

    let whole = redactor.redact(text);
    assert_eq!(whole.matches('\n').count(), text.matches('\n').count());
    let mut unread = text;
    for shown in whole.split(MASK) {
        assert!(
            !secrets.iter().any(|secret| shown.contains(secret.trim())),
            "a secret is shown"
        );
        // A mask is followed by the line breaks that it covered.
        unread = unread
            .split_once(shown.trim_start_matches('\n'))
            .expect("text between masks is kept")
            .1;
    }
    assert!(whole.contains(MASK) || whole == text);

    let spans = redactor.secrets_in(text);
    for secret in secrets.iter().map(|secret| secret.trim().as_bytes()) {
        let windows = text.as_bytes().windows(secret.len()).enumerate();
        for (start, _) in windows.filter(|(_, window)| *window == secret) {
            let end = start + secret.len();
            let is_masked = spans.iter().any(|it| it.start <= start && end <= it.end);
            assert!(is_masked, "a part of a secret is shown");
        }
    }

    let (mut stream, mut streamed, mut rest) = (redactor.stream(), String::new(), text);
    while !rest.is_empty() {
        let piece;
        (piece, rest) = rest.split_at(rest.ceil_char_boundary(piece_size(*size, text.len())));
        stream.push(piece, &mut streamed);
    }
    stream.finish(&mut streamed);
    assert_eq!(streamed, whole, "the pieces made a difference");

    let result = Event::tool_result(&redactor, "c", true, None, text).into_kind();
    let capped = truncate_with(
        &whole,
        Limit::Bytes(MAX_PAYLOAD_BYTES),
        Keep::Head,
        "\n…[truncated]",
    );
    assert!(matches!(result, EventKind::ToolResult { output, .. } if output == capped.text));
});
