//! What an audit record keeps of a call's arguments: no secret, and nothing hidden by a cut.

use agent_core::Toolbox;
use agent_core::audit::{AuditRecord, MemorySink};
use agent_core::message::{Arguments, ToolCall};
use proptest::prelude::*;
use serde_json::{Value, json};
use sha2::{Digest, Sha256};

use crate::support::{KEY, seeded};

fn summary(arguments: impl Into<Arguments>) -> Value {
    record_of(arguments).arguments
}

fn record_of(arguments: impl Into<Arguments>) -> AuditRecord {
    let audit = MemorySink::new();
    let toolbox = Toolbox::new().with_audit(audit.clone());
    toolbox.redactor().register(KEY);
    let runtime = tokio::runtime::Builder::new_current_thread()
        .enable_time()
        .build()
        .unwrap();
    runtime.block_on(toolbox.call(&ToolCall::new("any", arguments)));
    audit.records().remove(0)
}

#[test]
fn padding_hides_nothing() {
    for pad in [" ", "\t", "\n", " \r\n", "\u{a0}", "\u{3000}"].map(|blank| blank.repeat(4000)) {
        let shown = summary(json!({"command": format!("true{pad}; rm -rf canary;{pad}true")}));
        assert!(
            shown["command"]
                .as_str()
                .unwrap()
                .contains("; rm -rf canary;"),
            "{shown}"
        );
    }
}

#[test]
fn cut_arguments_are_bounded_and_identified_by_size_and_hash() {
    let edits: Vec<_> = (0..10_000)
        .map(|number| json!({"path": format!("file-{number}"), "old": "a"}))
        .collect();
    let wide = (0..3).fold(json!("x"), |inner, _| json!(vec![inner; 70]));
    let deep = json!([[[[[[1]]]]]]);
    for arguments in [
        json!({"edits": edits}),
        json!({"a": "x".repeat(201)}),
        json!({"a": wide}),
        json!({"a": deep}),
    ] {
        let record = record_of(arguments.clone());
        let json = arguments.to_string();
        let hash: String = Sha256::digest(&json)
            .iter()
            .map(|byte| format!("{byte:02x}"))
            .collect();
        assert_eq!(
            json!(record.arguments_cut),
            json!({"bytes": json.len(), "sha256": hash})
        );
        assert!(json!(record).to_string().len() < 10_000);
    }
    let kept = summary(json!({"edits": edits}));
    assert_eq!(
        (&kept["edits"][0], &kept["edits"][100]),
        (&edits[0], &edits[9_999])
    );
    assert_eq!(
        record_of(json!({"a": "x".repeat(200), "password": "masked"})).arguments_cut,
        None
    );
}

#[test]
fn secret_keys_are_masked_in_any_spelling() {
    let names = "api_key apiKey X-API-Key API.KEY Authorization access_token clientSecret PASSWORD bearer Set-Cookie";
    for name in names.split(' ') {
        let masked = json!({"headers": [{name: "[REDACTED]"}], "path": "a"});
        assert_eq!(
            summary(json!({"headers": [{name: {"any": "shape"}}], "path": "a"})),
            masked
        );
    }
}

#[test]
fn secrets_inside_strings_are_masked() {
    for (text, masked) in [
        ("https://ada:p@ss@host/a@b?q=1", "https://host/a@b?q=1"),
        (
            "curl db://u:p@one and http://u@two/",
            "curl db://one and http://two/",
        ),
        (
            "/x?Api-Key=1&page=2&SIG=3#access_token=4",
            "/x?Api-Key=[REDACTED]&page=2&SIG=[REDACTED]#access_token=[REDACTED]",
        ),
        (
            "?auth=1&key=2&X-Amz-Signature=3",
            "?auth=[REDACTED]&key=[REDACTED]&X-Amz-Signature=[REDACTED]",
        ),
        (
            "?%74oken=a=b&design=kept",
            "?%74oken=[REDACTED]&design=kept",
        ),
        (
            "DB_PASSWORD='a b' make key=kept",
            "DB_PASSWORD='[REDACTED]' make key=kept",
        ),
        (r#"{"cookie": "a"}"#, r#"{"cookie":"[REDACTED]"}"#),
        (KEY, "[REDACTED]"),
    ] {
        assert_eq!(summary(json!({"text": text})), json!({"text": masked}));
    }
    assert_eq!(
        summary(json!({"args": ["--token", "a", "b"]})),
        json!({"args": ["--token", "[REDACTED]", "b"]})
    );
    assert_eq!(
        summary(Arguments::parse(r#"{"password":"ab"#)),
        json!("[malformed, 15 bytes]")
    );
}

#[test]
fn secrets_in_headers_flags_and_files_are_masked() {
    for template in [
        "Authorization: §",
        "curl -H 'X-Api-Key: §' -H \"Cookie: §\" host",
        "login --password '§' --user ada",
        "password = \"§\"\nport = 1",
        "db:\n  passphrase: §\n  port: 1",
        r#"curl -d '{"secret":"§","user":"ada"}'"#,
        r#"curl -d "{\"token\": \"§\"}" host"#,
        "headers['Authorization'] = '§'",
    ] {
        let text = template.replace('§', "Basic a=1; b=2");
        assert_eq!(
            summary(json!({"text": text}))["text"],
            template.replace('§', "[REDACTED]")
        );
    }
    for (text, masked) in [
        ("gh --token abc pr list", "gh --token [REDACTED] pr list"),
        (r#"TOKEN="a\"b" make"#, r#"TOKEN="[REDACTED]" make"#),
        ("TOKEN= make", "TOKEN= make"),
        (
            "cat src/token.rs:12 token::parse --no-cookies -v",
            "cat src/token.rs:12 token::parse --no-cookies -v",
        ),
    ] {
        assert_eq!(summary(json!({"text": text}))["text"], masked);
    }
    let variables = |value| json!({"env": [{"name": "DB_PASSWORD", "value": value}, {"name": "A", "value": 1}]});
    assert_eq!(summary(variables("a")), variables("[REDACTED]"));
}

#[test]
fn strings_are_cut_at_200_characters_and_nesting_at_5() {
    assert_eq!(summary(json!({"a": "é".repeat(200)}))["a"], "é".repeat(200));
    let cut = summary(json!({"a": format!("<{}>", "é".repeat(199))}));
    assert_eq!(cut["a"], format!("<{0}…{0}>", "é".repeat(99)));
    assert_eq!(
        summary(json!({"a": [[[[1, [2]]]]]})),
        json!({"a": [[[[1, "…"]]]]})
    );
}

proptest! {
    #![proptest_config(seeded(128))]

    #[test]
    fn no_cut_exposes_part_of_a_secret(padding in "[a-z é%=?&]{150,210}", secret in "[QZ]{10,300}") {
        for text in [format!("{padding} https://u:{secret}@host/"), format!("{padding} https://host/?token={secret}")] {
            let summary = summary(json!({"url": text})).to_string();
            prop_assert!(!summary.contains(['Q', 'Z']), "{summary}");
        }
    }
}
