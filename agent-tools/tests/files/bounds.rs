//! Input far beyond the usual gets an answer, and neither a crash nor unbounded work.

use serde_json::json;

use crate::{Project, assert_has, edit};

fn nested_glob(depth: usize) -> String {
    format!("{}b{}", "{a,x".repeat(depth), "}".repeat(depth))
}

#[tokio::test]
async fn a_pattern_too_long_or_too_deep_is_refused() {
    let project = Project::new();
    for include in [nested_glob(100), nested_glob(100_000), "?".repeat(1_000_000)] {
        let text = project.fails("list_dir", json!({"include": include}), "invalid_pattern").await;
        assert!(text.len() < 500, "{text}");
    }
    let text =
        project.fails("search_files", json!({"pattern": "a|".repeat(50_000)}), "invalid_pattern").await;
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
    names.iter().for_each(|name| _ = project.put(name, "0123456789"));
    let many = json!({"edits": names.map(|name| edit(name, "0", "x"))});
    let growing = json!({"edits": [edit("a", "0", "xxxxx"), edit("b", "0", "xxxxx")]});
    for batch in [many, growing] {
        assert_has(&project.fails("multi_edit", batch, "too_large").await, "several calls");
    }
    assert_eq!(names.map(|name| project.text(name)), ["0123456789"; 3]);
}
