//! A command's output. Settings: the cap, and the size of the pieces.
#![no_main]

use agent_core::text::{Capture, Redactor};
use fuzz::{SECRET, pick, piece_size, stretch};

libfuzzer_sys::fuzz_target!(|data: &[u8]| {
    let [cap, size, output @ ..] = data else {
        return;
    };
    let output = stretch(output);
    let fixed = [usize::MAX, 5000, 300, 101, 64, 30, 4, 2, 0];
    let tight = [
        output.len().saturating_sub(1),
        output.len(),
        output.len() + 1,
    ];
    let cap = pick(&[&fixed[..], &tight].concat(), *cap);
    let redactor = Redactor::new();
    redactor.register(SECRET);
    let capture = |size| {
        let mut capture = Capture::new(cap).redact(&redactor);
        output.chunks(size).for_each(|piece| capture.push(piece));
        capture.finish()
    };

    let whole = capture(usize::MAX);
    assert_eq!(
        capture(piece_size(*size, output.len())),
        whole,
        "the pieces made a difference"
    );
    assert!(whole.text.len() <= cap);
    assert!(!whole.text.contains(['\x1b', '\r', '\x08']) && !whole.text.contains(SECRET));
    assert_eq!(
        (whole.original_bytes, whole.lossy),
        (output.len() as u64, str::from_utf8(&output).is_err())
    );

    if let Ok(text) = str::from_utf8(&output)
        && !text.contains(['\x1b', '\r', '\x08'])
    {
        let clean = redactor.redact(text);
        let lines: Vec<_> = clean.split_inclusive('\n').collect();
        if !lines
            .windows(3)
            .any(|three| three[0] == three[1] && three[1] == three[2])
        {
            assert_eq!(whole.truncated, clean.len() > cap);
            assert!(
                whole.truncated || whole.text == clean,
                "plain text was changed"
            );
        }
    }
});
