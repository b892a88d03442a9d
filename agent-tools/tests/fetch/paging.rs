use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed, TestRunner};

use crate::*;

const SECRET: &str = "canary_value_of_some_length";

async fn from(tool: &FnTool, server: &Server, offset: usize) -> ToolOutput {
    let cx = ToolContext::default();
    cx.redactor().register(SECRET);
    call(tool, json!({"url": server.url("/"), "offset": offset}), cx)
        .await
        .unwrap()
}

/// Every page, following the offsets as a model would.
async fn whole(tool: &FnTool, response: Response) -> String {
    let server = public().start(move |_| response.clone());
    let mut text = String::new();
    let mut offset = 0;
    loop {
        let output = from(tool, &server, offset).await;
        text += page(&output);
        match head(&output).split_once("with offset ") {
            Some((_, next)) => offset = next.trim_end_matches(".]").parse().unwrap(),
            None => return text,
        }
    }
}

#[tokio::test]
async fn a_long_page_is_cut_at_64000_characters_and_says_how_to_go_on() {
    let tool = tool(patient());
    let server = public().start(|_| Response::text("語".repeat(64_001)));
    let first = from(&tool, &server, 0).await;
    assert!(head(&first).ends_with("[Characters 0 to 64000 of 64001. Read on with offset 64000.]"));
    assert_eq!(
        (page(&first).chars().count(), first.truncated),
        (64_000, true)
    );
    let last = from(&tool, &server, 64_000).await;
    assert_eq!((page(&last), last.truncated), ("語", false));
    assert!(head(&from(&tool, &server, usize::MAX).await).contains("past the end"));
}

#[test]
fn the_pages_add_up_to_the_text() {
    let runtime = tokio::runtime::Runtime::new().unwrap();
    let tool = tool(patient().with_max_chars(7));
    let config = Config {
        cases: 32,
        rng_seed: RngSeed::Fixed(5),
        failure_persistence: None,
        ..Config::default()
    };
    let pages_add_up = |text: String| {
        prop_assert_eq!(
            runtime.block_on(whole(&tool, Response::text(&*text).split(3))),
            text
        );
        Ok(())
    };
    TestRunner::new(config)
        .run(&"[aé語🙂 \n]{0,30}", pages_add_up)
        .unwrap();
}

#[tokio::test]
async fn no_cut_or_markup_lets_part_of_a_secret_through() {
    let small_pages = tool(patient().with_max_chars(10));
    for (content_type, body) in [
        ("text/plain", format!("key {SECRET}")),
        ("text/html", format!("<p>key {SECRET}")),
        (
            "text/html",
            format!("<code>key {}</code>", SECRET.replace('v', "&#118;")),
        ),
        (
            "text/html",
            format!("<p>key {}", SECRET.replace('v', "&#118;")),
        ),
        (
            "text/html",
            format!("<p>key {}", SECRET.replace('_', "_<wbr>")),
        ),
    ] {
        let text = whole(&small_pages, Response::ok(content_type, body)).await;
        assert!(
            text.contains("REDACTED") && !text.contains("canary"),
            "{text}"
        );
    }
    let filler = "Some words.\n".repeat(10);
    let text = whole(
        &tool(patient().with_max_bytes(filler.len() + 15)),
        Response::text(filler + SECRET),
    )
    .await;
    assert!(
        text.starts_with("Some words.") && !text.contains("canary"),
        "{text}"
    );
}

#[tokio::test]
async fn later_parts_are_of_the_version_that_was_fetched() {
    let tool = tool(patient().with_max_chars(3));
    let server = public().queue(["oldOLD", "newNEW"].map(Response::text));
    let mut parts = Vec::new();
    for offset in [0, 3, 0, 3] {
        parts.push(page(&from(&tool, &server, offset).await).to_owned());
    }
    assert_eq!(parts, ["old", "OLD", "new", "NEW"]);
}
