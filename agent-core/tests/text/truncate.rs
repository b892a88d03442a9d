use std::borrow::Cow;

use agent_core::text::{Keep, Limit, truncate, truncate_with};
use proptest::prelude::*;

const KEEPS: [Keep; 3] = [Keep::Head, Keep::Tail, Keep::Middle];

#[test]
fn text_at_its_limit_is_borrowed_whole() {
    for limit in [Limit::Bytes(6), Limit::Chars(4), Limit::Lines(2)] {
        let result = truncate("é\nü\n", limit, Keep::Middle);
        assert!(
            matches!(result.text, Cow::Borrowed("é\nü\n")) && !result.truncated,
            "{limit:?}"
        );
    }
}

#[test]
fn the_marker_stands_at_the_cut_and_counts_what_was_kept() {
    let by_chars = KEEPS.map(|keep| truncate("aé語🙂z", Limit::Chars(3), keep).text);
    let marker = "[truncated: 3 of 5 characters]";
    assert_eq!(
        by_chars,
        [
            format!("aé語\n{marker}"),
            format!("{marker}\n語🙂z"),
            format!("aé\n{marker}\nz")
        ]
    );

    let by_lines = KEEPS.map(|keep| truncate("a\r\nb\nc\nd", Limit::Lines(2), keep).text);
    let marker = "[truncated: 2 of 4 lines]";
    assert_eq!(
        by_lines,
        [
            format!("a\r\nb\n{marker}"),
            format!("{marker}\nc\nd"),
            format!("a\r\n{marker}\nd")
        ]
    );

    let digits = "0123456789".repeat(10);
    assert_eq!(
        truncate(&digits, Limit::Bytes(36), Keep::Middle).text,
        "012\n[truncated: 6 of 100 bytes]\n789"
    );
}

#[test]
fn a_fixed_marker_counts_towards_a_byte_cap() {
    let long = "x".repeat(5000);
    let text = truncate_with(&long, Limit::Bytes(4096), Keep::Head, "\n…[truncated]").text;
    assert_eq!(text.len(), 4096);
    assert!(text.ends_with("x\n…[truncated]"));
    assert_eq!(
        truncate_with("abcdef", Limit::Chars(2), Keep::Head, "…").text,
        "ab…"
    );
}

#[test]
fn tiny_caps_cut_between_characters_and_still_say_so() {
    let text = "é語🙂".repeat(20);
    for (cap, keep) in (0..=60).flat_map(|cap| KEEPS.map(|keep| (cap, keep))) {
        let result = truncate(&text, Limit::Bytes(cap), keep);
        assert!(result.truncated && result.text.len() <= cap);
        assert!(
            cap < 3 || result.text.contains('…') || result.text.contains("[truncated: "),
            "{cap}"
        );
    }
}

proptest! {
    #![proptest_config(crate::seeded())]

    #[test]
    fn what_is_kept_comes_from_the_ends_and_fills_the_limit(
        text in "[aé語🙂\n]{0,80}",
        cap in 1..90usize,
        keep in prop::sample::select(&KEEPS[..]),
    ) {
        for limit in [Limit::Bytes(cap), Limit::Chars(cap), Limit::Lines(cap)] {
            let size = |text: &str| match limit {
                Limit::Bytes(_) => text.len(),
                Limit::Chars(_) => text.chars().count(),
                _ => text.lines().count(),
            };
            let result = truncate_with(&text, limit, keep, "|");
            prop_assert_eq!(result.truncated, size(&text) > cap);
            let Some((head, tail)) = result.text.split_once('|') else {
                prop_assert!(!result.truncated && result.text == text);
                continue;
            };
            prop_assert!(text.starts_with(head) && text.ends_with(tail));
            let kept = size(head) + size(tail);
            let filled = if matches!(limit, Limit::Bytes(_)) { kept < cap && kept + 7 >= cap } else { kept == cap };
            prop_assert!(filled, "{limit:?} kept {kept}");
        }
    }
}
