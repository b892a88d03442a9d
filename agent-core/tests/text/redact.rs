use agent_core::text::{MASK, Redactor, Secret};
use proptest::prelude::*;
use serde_json::json;

use crate::noise;
use crate::shapes::{private_key, tokens};

fn knowing(secrets: &[&str]) -> Redactor {
    let redactor = Redactor::new();
    assert!(secrets.iter().all(|secret| redactor.register(secret)));
    redactor
}

#[test]
fn clones_and_open_streams_learn_a_new_secret() {
    let redactor = Redactor::new();
    let clone = redactor.clone();
    let mut stream = redactor.stream();
    let mut out = String::new();
    redactor.register(" open-sesame\n");
    stream.push("xopen-sesamex.", &mut out);
    assert_eq!(out, "x[REDACTED]x.");
    assert_eq!(clone.redact("xopen-sesamex."), out);
}

#[test]
fn placeholders_are_declined() {
    let redactor = Redactor::new();
    assert_eq!(
        ["", "        ", "ollama"].map(|value| redactor.register(value)),
        [false; 3]
    );
    assert_eq!(
        redactor.redact("run ollama        now"),
        "run ollama        now"
    );
}

#[test]
fn seven_bytes_make_a_secret() {
    assert_eq!(knowing(&["hunter2"]).redact("hunter2!"), "[REDACTED]!");
}

#[test]
fn every_secret_is_found_however_many_there_are() {
    let redactor = Redactor::new();
    let mut text = "It begins with ordinary words, and goes on:".to_owned();
    let mut expected = text.clone();
    for number in 0..70 {
        let secret = format!("{number:02}-secret");
        redactor.register(&secret);
        text += &format!(" {secret}");
        expected += " [REDACTED]";
        assert_eq!(redactor.redact(&text), expected);
    }
}

#[test]
fn an_ordinary_line_of_a_secret_is_masked_in_output_but_does_not_count_as_the_secret() {
    let ordinary = "type: service account";
    let random = format!("key: {}", noise(16));
    let redactor = knowing(&[&format!("{ordinary}\n{random}")]);
    assert_eq!(redactor.redact(ordinary), MASK);
    assert_eq!(redactor.without_registered(ordinary), ordinary);
    assert!(!redactor.holds_registered(ordinary.as_bytes()));
    assert_eq!(redactor.without_registered(&random), MASK);
    assert!(redactor.holds_registered(random.as_bytes()));

    redactor.register(ordinary);
    assert_eq!(redactor.without_registered(ordinary), MASK);
    assert!(redactor.holds_registered(ordinary.as_bytes()));
}

#[test]
fn a_shape_is_not_a_registered_secret() {
    let redactor = knowing(&["open-sesame"]);
    let token = &tokens()[0];
    assert!(!redactor.holds_registered(token.as_bytes()));
    assert_eq!(
        redactor.without_registered(&format!("{token} open-sesame")),
        format!("{token} [REDACTED]")
    );
}

#[test]
fn overlapping_secrets_leave_nothing_behind() {
    let redactor = knowing(&["abcdefgh", "efghijkl", "abcdefgh-long", "xyxyxyxy"]);
    assert_eq!(
        redactor.redact("abcdefghijkl abcdefgh-long xyxyxyxyxy"),
        [MASK; 3].join(" ")
    );
}

#[test]
fn a_secret_of_several_lines_keeps_line_numbers_and_is_found_in_parts() {
    let redactor = knowing(&["the first long line\nend", "quo\"te\\slash"]);
    assert_eq!(
        redactor.redact("a\nthe first long line\nend\nb"),
        "a\n[REDACTED]\n\nb"
    );
    assert_eq!(
        redactor.redact("7\tthe first long line\r\n"),
        "7\t[REDACTED]\r\n"
    );
    assert_eq!(
        redactor.redact(&json!("quo\"te\\slash").to_string()),
        "\"[REDACTED]\""
    );
}

#[test]
fn json_is_masked_in_keys_and_at_depth() {
    let mut value = json!({"a": [1, {"b": "is open-sesame"}], "open-sesame": null});
    knowing(&["open-sesame"]).redact_json(&mut value);
    assert_eq!(value, json!({"a": [1, {"b": "is [REDACTED]"}], MASK: null}));
}

#[test]
fn json_is_masked_in_a_number_and_in_an_only_key() {
    let mut value = json!([483_920_174_655_u64, 7, {"open-sesame": 1}]);
    knowing(&["483920174655", "open-sesame"]).redact_json(&mut value);
    assert_eq!(value, json!([MASK, 7, {MASK: 1}]));
}

#[test]
fn a_stream_holds_back_only_what_could_begin_a_secret() {
    let mut stream = knowing(&["open-sesame"]).stream();
    for (piece, shown) in [
        ("Hello, world", "Hello, world"),
        (" open-", " "),
        ("ended sk", "open-ended "),
        ("y", "sky"),
        (" open-sesame", " [REDACTED]"),
    ] {
        let mut out = String::new();
        stream.push(piece, &mut out);
        assert_eq!(out, shown);
    }
}

#[test]
fn a_stream_goes_on_after_a_flush() {
    let mut stream = knowing(&["open-sesame"]).stream();
    let mut out = String::new();
    // All of this could be the start of a URL's password, so it waits for the flush.
    stream.push("://u:open-sesame.x", &mut out);
    stream.flush(&mut out);
    assert_eq!(out, "://u:[REDACTED].x");
    stream.flush(&mut out);
    stream.push(" b open-", &mut out);
    stream.finish(&mut out);
    assert_eq!(out, "://u:[REDACTED].x b open-");
}

#[test]
fn a_stream_tells_a_masked_secret_from_a_mask_that_is_spelt_out() {
    let mut stream = knowing(&["open-sesame"]).stream();
    for (piece, has_masked) in [(MASK, false), ("open-sesame\n", true), ("more\n", true)] {
        stream.push(piece, &mut String::new());
        assert_eq!(stream.has_masked(), has_masked, "{piece}");
    }
}

#[test]
fn secrets_that_meet_are_masked_the_same_wherever_the_text_is_cut() {
    let redactor = knowing(&["open-sesame", "two\nlines", "lines-more", "abababab"]);
    for (text, expected) in [
        ("a open-sesameopen-sesame.", "a [REDACTED][REDACTED]."),
        ("a two\nlines-more.", "a [REDACTED]\n."),
        ("a two\nlines-less.", "a [REDACTED]\n-less."),
        ("x abababababab.", "x [REDACTED]."),
    ] {
        assert_eq!(redactor.redact(text), expected);
        for size in 1..text.len() {
            let mut stream = redactor.stream();
            let mut out = String::new();
            for piece in text.as_bytes().chunks(size) {
                stream.push(str::from_utf8(piece).unwrap(), &mut out);
            }
            assert_eq!(out, expected, "in pieces of {size}");
        }
    }
}

#[test]
fn an_endless_token_is_not_held_for_ever() {
    let redactor = Redactor::new();
    let mut stream = redactor.stream();
    let mut out = String::new();
    let text = format!("https://{}", "a".repeat(40_000));
    crate::pieces(text.as_bytes(), &[999])
        .for_each(|piece| stream.push(str::from_utf8(piece).unwrap(), &mut out));
    assert_eq!(out, text);
}

#[test]
fn debug_shows_no_secret() {
    let redactor = knowing(&["open-sesame"]);
    let mut stream = redactor.stream();
    stream.push("open-ses", &mut String::new());
    let secret = Secret::from("open-sesame");
    assert_eq!(
        format!("{redactor:?} {stream:?} {secret:?}"),
        "Redactor { .. } RedactStream { .. } Secret(..)"
    );
    assert_eq!(secret.clone().expose(), "open-sesame");
}

const SECRETS: [&str; 4] = ["abababab", "ab語-secret", "secret\nsecond", "Bearer abab"];

fn tricky_text() -> impl Strategy<Value = Vec<char>> {
    let glue = "ab| | |\n|\\n|-|_|.|:|@|語|🙂|sk-|s|ghp_|eyJ|.eyJ|Bearer |://|://u:|-----|-----BEGIN PRIVATE KEY-----";
    let parts = glue.split('|').chain(SECRETS).map(str::to_owned);
    let parts = parts
        .chain([noise(9), noise(41), private_key()])
        .chain(tokens().into_iter().rev().take(4));
    crate::glued(parts.map(|part| part.chars().collect()).collect())
}

proptest! {
    #![proptest_config(crate::seeded())]

    #[test]
    fn every_chunking_gives_the_same_output(text in tricky_text(), sizes in crate::sizes()) {
        let redactor = knowing(&SECRETS);
        let mut stream = redactor.stream();
        let mut out = String::new();
        crate::pieces(&text, &sizes).for_each(|piece| stream.push(&String::from_iter(piece), &mut out));
        stream.finish(&mut out);

        let text = String::from_iter(text);
        prop_assert_eq!(&out, &redactor.redact(&text));
        prop_assert!(!SECRETS.iter().any(|secret| out.contains(secret)));
        prop_assert_eq!(out.matches('\n').count(), text.matches('\n').count());
    }
}
