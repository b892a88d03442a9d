use std::borrow::Cow;

use agent_core::text::{MASK, Redactor};
use serde_json::json;

use crate::noise;

pub fn tokens() -> Vec<String> {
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

pub fn private_key() -> String {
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
fn a_token_counts_from_its_shortest_length() {
    for (prefixes, shortest) in [
        ("sk_live_ sk_test_ rk_live_", 16),
        ("sk- glpat- xoxb- xoxp- xapp-", 20),
        ("ghp_ gho_ ghu_ ghs_ ghr_ hf_", 30),
        ("AIza", 35),
        ("npm_", 36),
        ("gsk_ xai- github_pat_ pypi-AgE", 40),
    ] {
        for prefix in prefixes.split(' ') {
            let token = prefix.to_owned() + &noise(shortest);
            let too_short = &token[..token.len() - 1];
            assert_eq!(Redactor::new().redact(&token), MASK, "{prefix}");
            assert_eq!(Redactor::new().redact(too_short), too_short);
        }
    }
}

#[test]
fn a_key_without_digits_is_told_from_a_name_by_its_capitals() {
    for (body, is_key) in [
        ("qZkXvLmTbRwq-abcdefgh", true),
        ("QzkXvlMtbRwq-abcdefgh", true),
        ("QzkXvlMtbrwq-abcdefgh", false),
        ("PRODUCTIONKEY-GOES-HERE", false),
        ("abcdefghijklmnopqrstuvwxyzabcdef", true),
    ] {
        let text = format!("sk-{body}");
        let expected = if is_key { MASK } else { &text };
        assert_eq!(Redactor::new().redact(&text), expected);
    }
}

#[test]
fn what_has_only_part_of_a_shape_is_untouched() {
    let part = noise(20);
    for text in [
        format!("eyJ{part}"),
        format!("eyJ{part}.eyJ{part}"),
        format!("eyJ{part}.{part}.{part}"),
        format!("eyJ{part}.eyJ{part}.short"),
        format!("k_live_{part} pk_live_{part} pk_test_{part} task_test_{part}"),
    ] {
        assert_eq!(Redactor::new().redact(&text), text);
    }
}

#[test]
fn a_prefix_inside_a_word_does_not_count_wherever_the_word_is_cut() {
    let text = format!("a-sk_live_{0} task_test_{0} my_ghp_{0}{0}\n", noise(20));
    for cut in 0..text.len() {
        let mut stream = Redactor::new().stream();
        let mut out = String::new();
        stream.push(&text[..cut], &mut out);
        stream.push(&text[cut..], &mut out);
        assert_eq!(out, text);
    }
}

#[test]
fn a_large_private_key_is_masked_to_its_last_line() {
    let key = private_key().replace(&noise(64), &vec![noise(64); 100].join("\n"));
    let masked = Redactor::new().redact(&key);
    assert_eq!(masked.matches(MASK).count(), 201);
    assert!(!masked.contains(&noise(10)));
}

#[test]
fn a_private_key_that_is_cut_off_ends_200_bytes_after_its_last_line() {
    let key = private_key();
    let (start, _) = key.split_once(&format!("\n{}==", noise(10))).unwrap();
    let hash = "0123456789abcdef".repeat(4);
    for (gap, shown) in [(199, MASK), (200, &hash)] {
        let gap = " ".repeat(gap);
        assert_eq!(
            Redactor::new().redact(&format!("{start}{gap}{hash}")),
            start.replace(&noise(64), MASK) + &gap + shown
        );
    }
}

#[test]
fn an_endless_token_is_masked_for_16_kib_and_not_held_for_ever() {
    let start = format!("ghp_{}", noise(16 * 1024 - 1));
    assert_eq!(Redactor::new().redact(&format!("{start}az")), "[REDACTED]z");

    let mut stream = Redactor::new().stream();
    let mut out = String::new();
    stream.push(&start, &mut out);
    assert_eq!(out, "");
    stream.push("a", &mut out);
    stream.push("z", &mut out);
    assert_eq!(out, "[REDACTED]z");
}
