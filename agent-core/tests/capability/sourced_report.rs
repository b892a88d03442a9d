use agent_core::capability::{Capability, Rejection, SourcedReport, Work};
use agent_core::event::Event;
use agent_core::text::Redactor;
use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use serde_json::{Value, json};

use crate::{Fixed, assert_rejected};

const NOTES: &str = "\u{feff}Sessions expire after a day.\r\n\r\n}\r\n";

async fn check(
    answer: &str,
    (tool, input, ok, output): (&str, Value, bool, &str),
) -> Result<(), Rejection> {
    let redactor = Redactor::new();
    let mut work = Work::default();
    work.answer = answer.into();
    work.events = vec![
        Event::tool_call(&redactor, "1", tool, input),
        Event::tool_result(&redactor, "1", ok, None, output),
    ];
    let site = Fixed::default()
        .file("docs/notes.md", NOTES)
        .file("long.txt", &"word ".repeat(5000));
    SourcedReport::new("How long?").check(&work, &site).await
}

#[tokio::test]
async fn a_file_counts_once_a_call_has_shown_some_of_it() {
    for call in [
        (
            "read_file",
            json!({"path": "docs/notes.md"}),
            true,
            "     1\tSessions expire after a day.\n",
        ),
        (
            "shell",
            json!({"command": "cd docs && cat notes.md"}),
            true,
            NOTES,
        ),
        (
            "Grep",
            json!({"pattern": "expire"}),
            true,
            "docs/notes.md:1:Sessions expire after a day.",
        ),
    ] {
        assert_eq!(
            check("A day [source: docs/notes.md:1].", call).await,
            Ok(())
        );
    }
    let long = "word ".repeat(5000);
    assert_eq!(
        check(
            "[source: long.txt]",
            ("Read", json!({"file_path": "long.txt"}), true, &long)
        )
        .await,
        Ok(())
    );
}

#[tokio::test]
async fn naming_a_file_is_not_reading_it() {
    for call in [
        (
            "shell",
            json!({"command": "ls docs/notes.md"}),
            true,
            "docs/notes.md",
        ),
        (
            "stat_file",
            json!({"path": "docs/notes.md"}),
            true,
            "{\n\"size\": 38\n}",
        ),
        ("read_file", json!({"path": "docs/notes.md"}), false, NOTES),
        ("read_file", json!({"path": "copy.md"}), true, NOTES),
    ] {
        assert_rejected(
            check("A day [source: docs/notes.md].", call).await,
            "never read",
        );
    }
}

#[tokio::test]
async fn every_source_must_be_real_and_there_must_be_one() {
    let read = || ("read_file", json!({"path": "docs/notes.md"}), true, NOTES);
    assert_rejected(check("A day.", read()).await, "cites 0 sources");
    assert_rejected(
        check("[source: docs/notes.md] [source: made-up.md]", read()).await,
        "no file",
    );
    let flood: String = (0..1001)
        .map(|number| format!("[source: {number}]"))
        .collect();
    assert_rejected(check(&flood, read()).await, "from 1 to 1000");
}

#[tokio::test]
async fn a_url_counts_once_it_was_fetched() {
    let answer = "[source: https://example.org/a#top]";
    let url = json!({"url": "https://example.org/a/"});
    assert_eq!(
        check(
            answer,
            ("web_fetch", url.clone(), true, "URL: x\nStatus: 200\n\nHi")
        )
        .await,
        Ok(())
    );
    let redirected = "URL: https://example.org/a\nStatus: 200\n\nHi";
    assert_eq!(
        check(
            answer,
            (
                "web_fetch",
                json!({"url": "https://example.org"}),
                true,
                redirected
            )
        )
        .await,
        Ok(())
    );
    for call in [
        (
            "web_fetch",
            url.clone(),
            true,
            "URL: x\nStatus: 404\n\nGone",
        ),
        (
            "web_fetch",
            json!({"url": "https://example.org/ab"}),
            true,
            "Hi",
        ),
        ("write_file", url, true, "Hi"),
    ] {
        assert_rejected(check(answer, call).await, "never read");
    }
}

#[test]
fn citations_are_read_as_models_write_them() {
    let report = "[Source: `./a.rs:3-9`] [source:a.rs#L4] [source: app/[id]/p.tsx] [source: http://h:80] [source: ]";
    assert_eq!(
        Vec::from_iter(SourcedReport::sources(report)),
        ["a.rs", "app/[id]/p.tsx", "http://h:80"]
    );
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(8), ..ProptestConfig::default() })]

    #[test]
    fn a_citation_is_found_in_any_text(noise in r"(\[source:|\[|\]|é|İ|\n|:1| )*", path in "[a-zé]{1,8}") {
        let report = format!("{noise}[source: {path}]{noise}");
        prop_assert!(SourcedReport::sources(&report).contains(path.as_str()));
    }
}
