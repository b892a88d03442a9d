use agent_core::text::{Capture, Captured, Redactor};
use proptest::prelude::*;

fn capture_split(bytes: &[u8], cap: usize, sizes: &[usize]) -> Captured {
    let redactor = Redactor::new();
    redactor.register("open-sesame");
    let mut capture = Capture::new(cap).redact(&redactor);
    crate::pieces(bytes, sizes).for_each(|piece| capture.push(piece));
    capture.finish()
}

fn capture(bytes: impl AsRef<[u8]>, cap: usize) -> Captured {
    capture_split(bytes.as_ref(), cap, &[usize::MAX])
}

#[test]
fn output_reads_as_it_would_on_a_terminal() {
    for (written, seen) in [
        ("", ""),
        ("plain\ttext é\n\nend", "plain\ttext é\n\nend"),
        ("\x1b[1;31merror\x1b(B\x1b[m: x\x1b[?25h\n", "error: x\n"),
        (
            "\x1b]0;títle\x07a\x1b]8;;file:///x\x1b\\link\x1b]8;;\x1b\\\n",
            "alink\n",
        ),
        ("a\x1b]never closed\nb\x1bé\n", "a\nbé\n"),
        (
            "\x1b[01;31m\x1b[Kerror\x1b[m\x1b[K: \x1b[38:5:208mx\x1b[0m\n",
            "error: x\n",
        ),
        ("Paris\r\x1b[0m\x1b[0KAda\n", "Ada\n"),
        ("a\r\nb\r\r\nc\r\x1b[0m\n", "a\nb\nc\n"),
        ("get\n 10%\r 50%\r\x1b[K100%\ndone\r", "get\n100%\ndone"),
        ("| 1\x1b[2K\x1b[1G/ 2\x1b[Gok\x1b[40G!\n", "ok!\n"),
        ("Paris\r Ada\n5%\r Bo\n", "Paris\n Ada\n5%\n Bo\n"),
        ("line 1\rline 2\rline 3\r", "line 1\nline 2\nline 3"),
        ("a,10%\rb,20%\n", "a,10%\nb,20%\n"),
        ("\rstep 1\rstep 2\nx\ry", "step 2\nx\ny"),
        ("got 1/3\rgot 2/3\rdone\n", "done\n"),
        ("wait |\rwait /\rwait -\n", "wait -\n"),
        ("a\n\x08N\x08Né\x08o\n", "a\nNo\n"),
    ] {
        assert_eq!(capture(written, 1000).text, seen, "{written:?}");
    }
}

#[test]
fn three_identical_lines_collapse_and_two_do_not() {
    let text = capture("a\na\nb\nb\nb\na\nc\nc\nc\nc\n", 1000).text;
    assert_eq!(
        text,
        "a\na\nb\n[... 2 identical lines collapsed ...]\na\nc\n[... 3 identical lines collapsed ...]\n"
    );
}

#[test]
fn long_output_keeps_both_ends_under_its_size() {
    let log: String = (0..50_000).map(|n| format!("line {n}\n")).collect();
    let result = capture_split(log.as_bytes(), 500, &[7, 90]);
    assert!(result.truncated && (490..=500).contains(&result.text.len()));
    assert_eq!(result.original_bytes, log.len() as u64);
    assert!(
        result
            .text
            .starts_with(&format!("[output was {} bytes]\nline 0\n", log.len()))
    );
    assert!(log.ends_with(result.text.rsplit_once(" bytes]\n").unwrap().1));
}

#[test]
fn output_that_just_fits_is_whole() {
    assert_eq!(capture("é".repeat(50), 100).text, "é".repeat(50));
    assert!(capture("é".repeat(50), 99).truncated);
    assert!(!capture("short", usize::MAX).truncated);
}

#[test]
fn giant_lines_stay_within_the_cap_however_they_arrive() {
    let line = "x".repeat(100_000);
    let text = format!("a\na\n{line}\n{line}\n{line}\n{line}\rend");
    let result = capture(&text, 200);
    assert!(result.text.len() <= 200 && result.text.ends_with("x\nend"));
    assert_eq!(result, capture_split(text.as_bytes(), 200, &[1000, 1]));
}

#[test]
fn invalid_utf8_is_flagged_and_a_split_character_is_not() {
    let result = capture(b"Z\xFCrich \xE8\xAA", 1000);
    assert!(result.lossy && !result.truncated);
    assert_eq!(
        result.text,
        "[output was 9 bytes; invalid UTF-8 was replaced]\nZ\u{FFFD}rich \u{FFFD}"
    );
    assert_eq!(capture_split("é語🙂".as_bytes(), 1000, &[1]).text, "é語🙂");
}

#[test]
fn a_secret_is_masked_after_stripping_and_before_cutting() {
    assert_eq!(
        capture("open\x1b[31m-ses\x1b[0mame", 100).text,
        "[REDACTED]"
    );
    for cap in 60..120 {
        let text = capture("open-sesame".repeat(40), cap).text;
        assert!(!text.contains("op") && !text.contains("me"), "{text}");
    }
}

fn noisy_output() -> impl Strategy<Value = Vec<u8>> {
    let parts =
        b"a\n|a\n|a\na\n|b|\n|\r|\x08|\x1b|[|]|1|G|m|\x1b[32m|\x07|open-|sesame|\xC3\xA9|\xF0\x9F|\x99\x82|\xFF";
    crate::glued(
        parts
            .split(|&byte| byte == b'|')
            .map(<[u8]>::to_vec)
            .collect(),
    )
}

proptest! {
    #![proptest_config(crate::seeded())]

    #[test]
    fn every_chunking_gives_the_same_result(bytes in noisy_output(), cap in 0..200usize, sizes in crate::sizes()) {
        let result = capture_split(&bytes, cap, &sizes);
        prop_assert_eq!(&result, &capture(&bytes, cap));
        prop_assert!(result.text.len() <= cap && !result.text.contains(['\x1b', '\r']));
        prop_assert_eq!(result.lossy, str::from_utf8(&bytes).is_err());
    }
}

/// Runs of identical lines, most of them short.
fn runs() -> impl Strategy<Value = Vec<(usize, usize)>> {
    prop::collection::vec(
        (
            0..30usize,
            prop_oneof![20 => Just(1usize), 4 => 2..5usize, 1 => 5..200usize],
        ),
        100..300,
    )
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 64, ..crate::seeded() })]

    /// Large pieces take a short cut past the middle.
    #[test]
    fn the_tail_of_a_long_log_is_the_tail_of_its_collapsed_form(
        runs in runs(),
        cap in 100..600usize,
        size in 600..3000usize,
    ) {
        let log: String = runs.iter().map(|&(width, copies)| ("é".repeat(width) + "\n").repeat(copies)).collect();
        let result = capture_split(log.as_bytes(), cap, &[size]);
        prop_assert_eq!(&result, &capture_split(log.as_bytes(), cap, &[100]));
        let tail = result.text.rsplit_once(&format!(" of {} bytes]\n", log.len())).unwrap().1;
        prop_assert!(capture(&log, usize::MAX).text.ends_with(tail) && tail.len() + 40 > cap / 2);
    }
}

#[test]
fn a_bare_counter_collapses_once_it_has_shown_itself() {
    let frames = String::from_iter((1..=1000).map(|n| format!("copied {n} files\r")));
    let text = capture(frames, 1000).text;
    assert!(
        text.ends_with("copied 8 files\ncopied 1000 files"),
        "{text}"
    );
}
