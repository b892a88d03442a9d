use serde_json::json;

use crate::{Project, assert_has, edit};

/// Returns what the tool said.
async fn edits(before: impl AsRef<[u8]>, old: &str, new: &str, after: impl AsRef<[u8]>) -> String {
    let project = Project::new();
    project.put("a", before);
    let text = project.ok("edit_file", edit("a", old, new)).await;
    assert_eq!(
        project.bytes("a").escape_ascii().to_string(),
        after.as_ref().escape_ascii().to_string()
    );
    text
}

async fn refuses(content: impl AsRef<[u8]>, old: &str, new: &str, code: &str) -> String {
    let project = Project::new();
    project.put("a", &content);
    let text = project.fails("edit_file", edit("a", old, new), code).await;
    assert_eq!(project.bytes("a"), content.as_ref());
    text
}

#[tokio::test]
async fn success_shows_a_short_diff() {
    let text = edits(
        "1\n2\n3\n4\n5\n6\n7\n",
        "4",
        "four",
        "1\n2\n3\nfour\n5\n6\n7\n",
    )
    .await;
    assert_eq!(
        text,
        "Edited a: 1 replacement\n@@ -2,5 +2,5 @@\n 2\n 3\n-4\n+four\n 5\n 6"
    );
    let long = "y\n".repeat(500) + &"z".repeat(5_000);
    let text = edits("x", "x", &long, &long).await;
    assert!(
        text.len() < 500 && text.contains("[truncated: 40 of"),
        "{text}"
    );
}

#[tokio::test]
async fn line_endings_are_kept() {
    edits("a\r\nb\nc\r\n", "b", "B", "a\r\nB\nc\r\n").await;
    edits("a\r\nb\r\n", "a\nb", "x\ny", "x\r\ny\r\n").await;
    edits("a\nb", "a", "A", "A\nb").await;
    edits(
        "a\r\nb\nc\r\n",
        "a\nb\nc\n",
        "a\nB\nB\nc\n",
        "a\r\nB\nB\nc\r\n",
    )
    .await;
    edits("a\r\nb\n", "a\n", "a\nx\n", "a\r\nx\r\nb\n").await;
    edits("a\r\nb", "b", "b\nc", "a\r\nb\r\nc").await;
    edits("a\r\nb\r\n", "\nb", "", "a\r\n").await;
    edits("a\nb\n", "a\r\nb", "x\ny", "x\ny\n").await;
}

#[tokio::test]
async fn endings_that_are_spelled_out_can_be_changed() {
    edits("a\r\nb\r\n", "a\r\n", "a\n", "a\nb\r\n").await;
    edits("a\nb\n", "a\n", "a\r\n", "a\r\nb\n").await;
}

#[tokio::test]
async fn encodings_are_kept() {
    edits(b"\xEF\xBB\xBFn=1\n", "n=1", "n=2", b"\xEF\xBB\xBFn=2\n").await;
    edits(b"\xFF\xFEh\0i\0", "hi", "ho", b"\xFF\xFEh\0o\0").await;
    edits(b"\xFE\xFF\0h\0i", "i", "🙂", b"\xFE\xFF\0h\xD8\x3D\xDE\x42").await;
    edits(b"n=1\n# Z\xFCrich\n", "n=1", "n=2", b"n=2\n# Z\xFCrich\n").await;
}

#[tokio::test]
async fn what_cannot_be_saved_intact_is_refused() {
    refuses(b"n=1\n# Z\xFCrich\n", "n=1", "n=é", "unsupported_encoding").await;
    refuses(b"\xFF\xFEh\0\x00\xD8", "h", "x", "unsupported_encoding").await;
    assert_has(
        &refuses(b"Z\xFCrich", "Z\u{FFFD}rich", "x", "unsupported_encoding").await,
        "around",
    );
    refuses(b"a\0b", "a", "x", "binary_file").await;
}

#[tokio::test]
async fn new_text_is_literal() {
    edits("p=X\n", "X", "$& $$ $1 ${a} \\1", "p=$& $$ $1 ${a} \\1\n").await;
}

#[tokio::test]
async fn a_fuzzy_match_is_reported_and_changes_only_its_span() {
    let text = edits(
        "# “hi” — x  \nsay(“a”)\n",
        r#"say("a")"#,
        r#"say("b")"#,
        "# “hi” — x  \nsay(\"b\")\n",
    )
    .await;
    assert_has(&text, "fuzzy match at line 2");
    edits("‘l’ a–b\u{A0}c ‘r’  \r\n", "a-b c", "x", "‘l’ x ‘r’  \r\n").await;
    edits("a  \r\nb\t\r\nc", "a\nb", "x\ny", "x\r\ny\t\r\nc").await;
    edits("a  \n“b”\n", "\n\"b\"", "\nx", "a  \nx\n").await;
    edits("a\nb\n", "a  ", "x", "x\nb\n").await;
    edits("say(\"a\")", "say(“a”)", "x", "x").await;
}

#[tokio::test]
async fn lines_that_only_give_context_to_a_fuzzy_match_keep_their_bytes() {
    let old = "\"a\"\nb\n-c";
    let new = "\"a\"\nB\n-c";
    edits("“a”  \r\nb \n—c  \n", old, new, "“a”  \r\nB\n—c  \n").await;
    edits("“a”\n  \nb", "\"a\"\n\nb", "\"a\"\nx\nb", "“a”\nx\nb").await;
    edits("“a”\r\nb\n", "\"a\"\n", "\"a\"\nx\n", "“a”\r\nx\r\nb\n").await;
}

#[tokio::test]
async fn an_exact_match_beats_a_fuzzy_one() {
    assert!(
        !edits("“a” \"a\"", "\"a\"", "x", "“a” x")
            .await
            .contains("fuzzy")
    );
}

#[tokio::test]
async fn several_matches_are_listed_and_never_guessed() {
    assert_has(
        &refuses("x\ny\nx\r\nx", "x", "z", "ambiguous_match").await,
        "3 times in \"a\", at lines 1, 3, 4.",
    );
    assert_has(
        &refuses("“a”\n”a“\n", "\"a\"", "z", "ambiguous_match").await,
        "lines 1, 2.",
    );
    refuses("a\nb\na\r\nb\n", "a\nb", "z", "ambiguous_match").await;
    refuses("aaa", "aa", "z", "ambiguous_match").await;
}

#[tokio::test]
async fn replace_all_takes_every_exact_match_and_no_fuzzy_ones() {
    let project = Project::new();
    project.put("a", "x\r\nx\n“q” “q”");
    let all =
        |old, new| json!({"path": "a", "old_text": old, "new_text": new, "replace_all": true});
    assert_has(
        &project.ok("edit_file", all("x", "x\nx")).await,
        "2 replacements",
    );
    project
        .fails("edit_file", all("\"q\"", "z"), "ambiguous_match")
        .await;
    assert_eq!(project.text("a"), "x\r\nx\r\nx\nx\n“q” “q”");
}

#[tokio::test]
async fn pointless_edits_are_refused() {
    refuses("a", "", "b", "invalid_arguments").await;
    refuses("a", "a", "a", "no_change").await;
    refuses("“a”", "\"a\"", "“a”", "no_change").await;
    assert_has(
        &Project::new()
            .fails("edit_file", edit("absent", "a", "b"), "not_found")
            .await,
        "write_file",
    );
}

#[tokio::test]
async fn a_miss_shows_the_nearest_lines_and_the_likely_cause() {
    let text = refuses("func f() {\n\tgo()\n}\n", "    go()", "x", "no_match").await;
    assert_has(&text, "\n2\t→go()\nThe file uses tabs");
    let text = refuses(
        "one\nlet total = sum(items);\nthree\n",
        "let total = add(items);",
        "x",
        "no_match",
    )
    .await;
    assert_has(&text, "\n2\tlet total = sum(items);");
    assert_has(
        &refuses("first line\n", "1\tfirst line", "x", "no_match").await,
        "line numbers",
    );
    assert_has(
        &refuses("first line\n", "zzz", "x", "no_match").await,
        "Nothing in it comes close",
    );
    refuses("", " \n", "x", "no_match").await;
}

/// In Shift JIS, the second byte of 表 is that of a backslash.
#[tokio::test]
async fn an_edit_never_splits_a_character_of_a_legacy_encoding() {
    refuses(b"# \x95\\\n", "\\", "/", "unsupported_encoding").await;
    edits(b"\x95\\ = 1\n", " = 1", " = 2", b"\x95\\ = 2\n").await;
    edits("表\\", "\\", "/", "表/").await;
}

#[tokio::test]
async fn what_the_model_cannot_see_does_not_stop_an_edit() {
    let project = Project::new();
    for (index, (before, old, new, after)) in [
        ("\u{FEFF}a\n", "\u{FEFF}a", "\u{FEFF}b", "\u{FEFF}b\n"),
        ("\u{FEFF}a\n", "a", "\u{FEFF}b", "\u{FEFF}b\n"),
        ("a\r\r\nb\r\r\n", "a\nb", "x\ny", "x\r\r\ny\r\r\n"),
        ("cafe\u{301} 1\n", "café 1", "café 2", "cafe\u{301} 2\n"),
    ]
    .into_iter()
    .enumerate()
    {
        let path = index.to_string();
        project.put(&path, before);
        project.ok("edit_file", edit(&path, old, new)).await;
        assert_eq!(project.text(&path), after);
    }
    for (content, code, cause) in [
        ("a\nsep = '\0'\n", "binary_file", "line 2 has a NUL"),
        ("sep =\u{200B} 1\n", "no_match", r"sep =\u{200b} 1"),
    ] {
        project.put("a", content);
        assert_has(
            &project
                .fails("edit_file", edit("a", "sep = 1", "x"), code)
                .await,
            cause,
        );
    }
}

#[tokio::test]
async fn a_diff_and_a_hint_show_the_place_that_matters() {
    let project = Project::new();
    project.put("long", format!("{0}middle{0}", "x".repeat(500_000)));
    let diff = project
        .ok("edit_file", edit("long", "middle", "centre"))
        .await;
    assert!(diff.contains("xmiddlex") && diff.contains("xcentrex") && diff.len() < 1200);

    project.put("a", "let value = \"v70000\";\nlet value = \"v7000\";\n");
    for old in ["let value = \"v7000\" ;", "let valeu = \"v7000\";"] {
        let hint = project
            .fails("edit_file", edit("a", old, "x"), "no_match")
            .await;
        assert_has(&hint, "\n2\tlet value = \"v7000\";");
    }
}
