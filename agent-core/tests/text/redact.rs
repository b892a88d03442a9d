use std::borrow::Cow;

use agent_core::text::{MASK, Redactor, Secret};
use proptest::prelude::*;
use serde_json::json;

use crate::noise;

fn knowing(secrets: &[&str]) -> Redactor {
    let redactor = Redactor::new();
    assert!(secrets.iter().all(|secret| redactor.register(secret)));
    redactor
}

fn tokens() -> Vec<String> {
    let prefixes = "sk- sk-proj- sk-ant-api03- sk_live_ sk_test_ rk_live_ ghp_ gho_ ghu_ ghs_ ghr_ github_pat_ \
        glpat- gsk_ xai- xoxb-1234-5678- xoxp- xapp-1- hf_ npm_ pypi-AgE AIza";
    let mut tokens: Vec<_> = prefixes
        .split(' ')
        .map(|prefix| prefix.to_owned() + &noise(48))
        .collect();
    tokens.extend(["AKIA", "ASIA"].map(|prefix| prefix.to_owned() + &noise(16).to_uppercase()));
    tokens.push(format!("eyJ{0}.eyJ{0}.{0}", noise(20)));
    tokens
}

fn private_key() -> String {
    let label = "RSA PRIVATE KEY";
    format!(
        "-----BEGIN {label}-----\n{0}\n{0}\n{1}==\n-----END {label}-----\n",
        noise(64),
        noise(10)
    )
}

#[test]
fn well_known_tokens_are_masked_wherever_they_stand() {
    for token in tokens() {
        for place in [
            "@",
            "KEY=@\n",
            "\"@\",",
            "${KEY:-@}",
            "a\\n@\\n",
            "\n-@\n",
            "語@語",
        ] {
            assert_eq!(
                Redactor::new().redact(&place.replace('@', &token)),
                place.replace('@', MASK)
            );
        }
    }
}

#[test]
fn only_the_secret_part_of_a_header_or_url_is_masked() {
    let redactor = Redactor::new();
    assert_eq!(
        redactor.redact(&format!("Authorization: Bearer {}\n", noise(30))),
        "Authorization: Bearer [REDACTED]\n"
    );
    assert_eq!(
        redactor.redact("postgres://app:t0ps3cret@db:5432/x"),
        "postgres://app:[REDACTED]@db:5432/x"
    );
}

#[test]
fn a_private_key_is_masked_line_by_line_however_it_is_framed() {
    let masked = private_key()
        .replace(&noise(64), MASK)
        .replace(&(noise(10) + "=="), MASK);
    let framings: [fn(&str) -> String; 4] = [
        str::to_owned,
        |key| key.replace('\n', "\r\n"),
        |key| json!(key).to_string(),
        |key| {
            key.lines()
                .zip(998..)
                .map(|(line, number)| format!("{number}\t{line}\n"))
                .collect()
        },
    ];
    for frame in framings {
        assert_eq!(
            Redactor::new().redact(&frame(&private_key())),
            frame(&masked)
        );
    }
}

#[test]
fn ordinary_source_code_is_untouched() {
    for code in [
        "u = f\"db://{a}@{h}:{p}/x\"\n@wrap\ndef f(): ...",
        "postgres://user:password@localhost redis://:${PASSWORD_1}@h db://%s:%s@%s http://localhost:8080\n@a",
        "<div class=\"sk-fading-circle-2-bounce-delay\" id=\"task-0123456789abcdef0123456789\">",
        "npm_config_registry_for_this_package_and_others hf_hub_download ASIA_PACIFIC_REGION_1",
        "OPENAI_API_KEY=sk-your-api-key-goes-right-here",
        "header(\"Authorization\", format!(\"Bearer {token}\")) // Bearer authentication_token_value",
        "if pem.starts_with(\"-----BEGIN PRIVATE KEY-----\") {\n    strip(\"-----END PRIVATE KEY-----\")\n}",
        &private_key().replace("RSA PRIVATE KEY", "CERTIFICATE"),
        include_str!("../../src/text/shapes.rs"),
    ] {
        assert!(
            matches!(Redactor::new().redact(code), Cow::Borrowed(_)),
            "{code}"
        );
    }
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
fn a_stream_holds_back_only_what_could_begin_a_secret() {
    let mut stream = knowing(&["open-sesame"]).stream();
    for (piece, shown) in [
        ("Hello, world", "Hello, world"),
        (" open-", " "),
        ("ended sk", "open-ended "),
        ("y", "sky"),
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
    stream.flush(&mut out);
    stream.push(" b open-sesame", &mut out);
    stream.finish(&mut out);
    assert_eq!(out, "://u:[REDACTED].x b [REDACTED]");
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
