//! Nothing that a tool added to a result, or left out of one, ends up in a file.

use super::*;

const SECRET: &str = "a-registered-secret";

fn content(path: &str, content: &str) -> Value {
    json!({"path": path, "content": content})
}

#[tokio::test]
async fn line_numbers_are_refused_and_rows_with_ids_are_not() {
    let project = Project::new();
    let source = "fn main() {\n\n    run(1);\n}\n";
    project.put("a.rs", source);
    let page = project.read("a.rs").await;
    for (tool, arguments) in [
        ("write_file", content("a.rs", &page)),
        ("write_file", content("a.rs", &page.replace("(1)", "(2)"))),
        ("write_file", content("copy.rs", &page)),
        ("edit_file", edit("a.rs", "    run(1);", "3\t    run(2);")),
    ] {
        let text = project.fails(tool, arguments, "placeholder_text").await;
        assert_has(&text, "line numbers");
    }
    assert_eq!(project.text("a.rs"), source);

    project.write("ids.tsv", "1\tada\n2\tbo\n").await;
    project.read("ids.tsv").await;
    project.write("ids.tsv", "1\tada\n2\tbob\n3\tcy\n").await;
    project.write("listing.txt", &page).await;
    let meant = json!({"path": "a.rs", "content": page, "verbatim": true});
    project.ok("write_file", meant).await;
    assert_eq!(project.text("a.rs"), page);
}

#[tokio::test]
async fn a_part_is_not_taken_for_the_whole() {
    let project = Project::new();
    let lines = |count| String::from_iter((1..=count).map(|n| format!("line {n}\n")));
    project.put("a", lines(3000));
    project.read("a").await;
    let text = project
        .fails("write_file", content("a", &lines(2000)), "unseen_lines")
        .await;
    assert_has(
        &text,
        "1000 lines that you were not shown whole, from line 2001",
    );

    project
        .ok("edit_file", edit("a", "line 1\n", "new\nline 1\n"))
        .await;
    let text = project
        .fails("write_file", content("a", &lines(2000)), "unseen_lines")
        .await;
    assert_has(&text, "from line 2002");

    project
        .ok("read_file", json!({"path": "a", "start_line": 2002}))
        .await;
    assert!(!project.write("a", &lines(2000)).await.contains('['));
}

#[tokio::test]
async fn a_line_that_was_cut_is_not_written_back() {
    let project = Project::with_limits(|limits| limits.read_chars = 4);
    project.put("a", "abcdefgh");
    project.read("a").await;
    project
        .fails("write_file", content("a", "abcd"), "unseen_lines")
        .await;
    page_through(&project, "a").await;
    project.write("a", "abcd").await;
}

#[tokio::test]
async fn a_write_says_what_unseen_text_it_replaced() {
    let project = Project::new();
    project.put("unread", "12345");
    assert_has(
        &project.write("unread", "new").await,
        "replaced a file of 5 bytes",
    );
    project.put("a", "one\ntwo\nthree\n");
    project
        .ok("read_file", json!({"path": "a", "end_line": 1}))
        .await;
    assert_has(
        &project.write("a", "new").await,
        "dropped 2 lines that you had not seen",
    );
}

#[tokio::test]
async fn an_edit_across_a_mask_keeps_the_secret() {
    let project = Project::new();
    project.toolbox.redactor().register(SECRET);
    let config = |host| format!("url=db://u:passw0rd@{host}\r\nkey={SECRET}\r\n");
    project.put("a", config("old"));
    let shown = "url=db://u:[REDACTED]@old\nkey=[REDACTED]";
    let swapped = edit("a", shown, "key=[REDACTED]\nurl=db://u:[REDACTED]@old");
    project
        .fails("edit_file", swapped, "placeholder_text")
        .await;
    let text = project
        .ok("edit_file", edit("a", shown, &shown.replace("old", "new")))
        .await;
    assert_eq!(project.text("a"), config("new"));
    assert!(!text.contains("passw0rd") && !text.contains(SECRET));
}

#[tokio::test]
async fn a_mask_or_a_marker_that_is_meant_can_be_written() {
    let project = Project::new();
    project.toolbox.redactor().register(SECRET);
    project.put("config", format!("key={SECRET}\n# end\n"));
    project.read("config").await;
    project
        .fails(
            "write_file",
            content("copy", "key=[REDACTED]\n"),
            "placeholder_text",
        )
        .await;
    let forced = json!({"path": "config", "content": "key=[REDACTED]\n", "verbatim": true});
    project
        .fails("write_file", forced, "placeholder_text")
        .await;

    let test = "assert log == \"key=[REDACTED]\"\n[truncated: 1 of 2 lines]\n";
    project.write("test.py", test).await;
    assert!(!project.read("test.py").await.contains("masked"));
    project
        .ok(
            "edit_file",
            edit("config", "# end", "# logs show [REDACTED]"),
        )
        .await;
}
