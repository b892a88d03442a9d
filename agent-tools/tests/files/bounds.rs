//! Input far beyond the usual gets an answer, and neither a crash nor unbounded work.

use std::time::Duration;

use agent_core::tool::ToolContext;
use serde_json::json;
use tokio::time::{sleep, timeout};

use crate::{Project, assert_has, edit};

fn nested_glob(depth: usize) -> String {
    format!("{}b{}", "{a,x".repeat(depth), "}".repeat(depth))
}

#[tokio::test]
async fn a_pattern_too_long_or_too_deep_is_refused() {
    let project = Project::new();
    for include in [
        nested_glob(100),
        nested_glob(100_000),
        "?".repeat(1_000_000),
    ] {
        let text = project
            .fails("list_dir", json!({"include": include}), "invalid_pattern")
            .await;
        assert!(text.len() < 500, "{text}");
    }
    let text = project
        .fails(
            "search_files",
            json!({"pattern": "a|".repeat(50_000)}),
            "invalid_pattern",
        )
        .await;
    assert_has(&text, "32768 bytes");
}

#[tokio::test]
async fn an_ignore_file_that_cannot_be_used_hides_nothing_and_is_counted() {
    let project = Project::new();
    project.put("a", "tok");
    for rest in [nested_glob(100), "#\n".repeat(600_000)] {
        project.put(".gitignore", format!("a\n{rest}"));
        let text = project.ok("search_files", json!({"pattern": "tok"})).await;
        assert_has(&text, "a:1:tok");
        assert_has(&text, "1 unusable ignore file");
    }
}

#[tokio::test]
async fn a_walk_stops_at_its_depth_limit_and_says_so() {
    let project = Project::new();
    project.put(&("d/".repeat(127) + "near"), "tok");
    project.put(&("d/".repeat(400) + "far"), "tok");
    let text = project.ok("search_files", json!({"pattern": "tok"})).await;
    assert_has(&text, "near:1:tok\n[skipped entries: 1 too deep]");
}

#[tokio::test]
async fn the_files_of_a_batch_share_one_size_limit() {
    let project = Project::with_limits(|limits| limits.file_bytes = 25);
    let names = ["a", "b", "c"];
    names
        .iter()
        .for_each(|name| _ = project.put(name, "0123456789"));
    let many = json!({"edits": names.map(|name| edit(name, "0", "x"))});
    let growing = json!({"edits": [edit("a", "0", "xxxxx"), edit("b", "0", "xxxxx")]});
    for batch in [many, growing] {
        assert_has(
            &project.fails("multi_edit", batch, "too_large").await,
            "several calls",
        );
    }
    assert_eq!(names.map(|name| project.text(name)), ["0123456789"; 3]);
}

/// No automaton can cache this pattern on this text, so the whole search would take many minutes.
#[tokio::test]
async fn a_slow_search_stops_inside_a_file_when_it_is_cancelled() {
    let project = Project::new();
    let line = |n: u128| {
        format!(
            "{:b}\n",
            n.wrapping_mul(0x9E37_79B9_7F4A_7C15_F39C_C060_5CED_C835)
        )
    };
    project.put("a", String::from_iter((0..8_000).map(line)).repeat(45));
    let search = project
        .files
        .all()
        .into_iter()
        .find(|tool| tool.spec().name == "search_files")
        .unwrap();
    let arguments =
        serde_json::from_value(json!({"pattern": "1[01]{40}[^01]", "path": "a"})).unwrap();
    let cx = ToolContext::default();
    let cancellation = cx.cancellation().clone();
    let cancel = async {
        sleep(Duration::from_millis(500)).await;
        cancellation.cancel();
    };
    let (result, ()) = tokio::join!(
        timeout(Duration::from_secs(60), search.execute(arguments, cx)),
        cancel
    );
    assert_eq!(result.unwrap().unwrap_err().code.as_str(), "cancelled");
}
