use serde_json::json;

use crate::{Project, assert_has, edit, page_through};

const SECRET: &str = "QJZXQJZX-WVKWVK-QJZXQJZX";

fn guarded(project: Project) -> Project {
    project.toolbox.redactor().register(SECRET);
    project
}

#[track_caller]
fn assert_no_piece(text: &str) {
    assert!(!text.contains(['Q', 'J', 'Z', 'X', 'V', 'K']), "{text}");
}

#[tokio::test]
async fn no_page_edge_cuts_a_secret_loose() {
    for size in 1..30 {
        let project = guarded(Project::with_limits(|limits| limits.read_chars = size));
        project.put("a", format!("key={SECRET};\nnext"));
        assert_eq!(page_through(&project, "a").await, "key=[REDACTED];\nnext");
    }
}

#[tokio::test]
async fn no_clipped_line_cuts_a_secret_loose() {
    for padding in 0..40 {
        let project = guarded(Project::with_limits(|limits| limits.line_chars = 40));
        project.put(
            "a",
            format!("{SECRET}{0} tok {0}{SECRET} end\n", "-".repeat(padding)),
        );
        assert_no_piece(&project.ok("search_files", json!({"pattern": "tok"})).await);
        assert_no_piece(
            &project
                .fails(
                    "edit_file",
                    edit("a", "[REDACTE ---- tok ---- end", "x"),
                    "no_match",
                )
                .await,
        );
        assert_no_piece(&project.ok("edit_file", edit("a", "tok", "new")).await);
    }
}

#[tokio::test]
async fn a_window_or_a_match_inside_a_private_key_is_masked() {
    let project = Project::new();
    let body = format!("{}\n", "QJZX".repeat(16)).repeat(8);
    let [begin, end] = ["BEGIN", "END"].map(|edge| format!("-----{edge} PRIVATE KEY-----\n"));
    project.put("a", format!("{begin}{body}{end}"));
    let window = project
        .ok(
            "read_file",
            json!({"path": "a", "start_line": 5, "end_line": 5}),
        )
        .await;
    assert!(window.starts_with("5\t[REDACTED]\n[a secret is masked"));
    let matches = project.ok("search_files", json!({"pattern": "QJZX"})).await;
    assert_has(&matches, "a:5:[REDACTED]");
    assert_no_piece(&matches);
}

#[tokio::test]
async fn a_mask_written_back_is_refused_and_editing_around_it_works() {
    let project = guarded(Project::new());
    project.put("config", format!("key={SECRET}\nport=1\n"));
    assert_has(
        &project.read("config").await,
        "1\tkey=[REDACTED]\n2\tport=1\n[a secret is masked as [REDACTED], which is not in the file",
    );
    let shown_back = json!({"path": "config", "content": "key=[REDACTED]\nport=2\n"});
    assert_has(
        &project
            .fails("write_file", shown_back, "placeholder_text")
            .await,
        "edit around it",
    );
    project
        .fails(
            "edit_file",
            edit("config", "key=[REDACTED]\nport=1", "port=2"),
            "placeholder_text",
        )
        .await;
    project
        .fails(
            "edit_file",
            edit("config", "port=1", "copy=[REDACTED]"),
            "placeholder_text",
        )
        .await;

    project
        .ok("edit_file", edit("config", "port=1", "port=2"))
        .await;
    assert_eq!(project.text("config"), format!("key={SECRET}\nport=2\n"));
}

#[tokio::test]
async fn a_truncation_marker_written_back_is_refused_unless_the_file_holds_it() {
    let project = Project::with_limits(|limits| limits.read_lines = 1);
    project.put("a", "one\ntwo\n");
    let page = project.read("a").await;
    project
        .fails(
            "write_file",
            json!({"path": "a", "content": page}),
            "placeholder_text",
        )
        .await;
    assert_eq!(project.text("a"), "one\ntwo\n");

    project.put("manual", "[REDACTED] and [truncated: 1 of 2 lines]");
    project
        .write("manual", "[truncated: 1 of 2 lines] or [REDACTED]")
        .await;
}

#[tokio::test]
async fn source_code_and_tool_input_are_never_altered() {
    let project = guarded(Project::new());
    let code = "u = f\"db://{a}@{h}:{p}/x\"\n@wrap\ndef f(): ...";
    project.write("a.py", code).await;
    assert_eq!(
        [project.text("a.py"), page_through(&project, "a.py").await],
        [code, code]
    );
    project.write("key", SECRET).await;
    assert_eq!(project.text("key"), SECRET);
}
