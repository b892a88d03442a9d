use agent_core::text::{Capture, Spills};
use serde_json::json;

use crate::{Project, assert_has, page_through};

#[tokio::test]
async fn a_file_reads_the_same_however_it_was_saved() {
    let project = Project::new();
    let forms: [&[u8]; 6] = [
        b"h\xC3\xA9\n\ni\n",
        b"h\xC3\xA9\n\ni",
        b"h\xC3\xA9\r\n\r\ni\r\n",
        b"\xEF\xBB\xBFh\xC3\xA9\n\r\ni\n",
        b"\xFF\xFEh\0\xE9\0\r\0\n\0\n\0i\0",
        b"\xFE\xFF\0h\0\xE9\0\n\0\n\0i",
    ];
    for form in forms {
        project.put("a", form);
        assert_eq!(project.read("a").await, "1\thé\n2\t\n3\ti");
        assert_has(
            &project.ok("stat_file", json!({"path": "a"})).await,
            "lines: 3\n",
        );
        assert_eq!(
            project
                .ok("search_files", json!({"pattern": "^(hé|i)$"}))
                .await,
            "a:1:hé\na:3:i"
        );
    }
}

#[tokio::test]
async fn what_has_no_lines_to_show_says_why() {
    let project = Project::new();
    project.put("empty", "");
    project.put("image", b"\x89PNG\r\n\x1A\n\0\0");
    project.put("two", "a\nb\n");
    assert_eq!(project.read("empty").await, "[the file is empty]");
    assert_eq!(project.read("image").await, "[binary, 10 bytes]");
    let past = project
        .ok("read_file", json!({"path": "two", "start_line": 3}))
        .await;
    assert_eq!(past, "[line 3 is past the end: the file has 2 lines]");
    project
        .fails(
            "read_file",
            json!({"path": "two", "start_line": 2, "end_line": 1}),
            "invalid_arguments",
        )
        .await;
    project
        .fails("read_file", json!({"path": "absent"}), "not_found")
        .await;
}

#[tokio::test]
async fn undecodable_bytes_are_flagged() {
    let project = Project::new();
    project.put("a", b"Z\xFCrich\n");
    assert_has(
        &project.read("a").await,
        "1\tZ\u{FFFD}rich\n[not valid UTF-8",
    );
}

#[tokio::test]
async fn a_text_that_is_three_times_its_bytes_is_read_whole() {
    let project = Project::new();
    project.put("a", [0xFC; 20_000]);
    let page = format!("1\t{}\n[not valid UTF-8", "\u{FFFD}".repeat(20_000));
    assert!(project.read("a").await.starts_with(&page));
}

#[tokio::test]
async fn bare_cr_endings_are_flagged() {
    let project = Project::new();
    project.put("a", "one\rtwo\r");
    assert_has(
        &project.read("a").await,
        "1\tone\rtwo\r\n[lines end in a bare CR",
    );
}

#[tokio::test]
async fn characters_and_line_endings_survive_the_edges_of_chunks() {
    let project = Project::new();
    let text = "語語\r\n".repeat(25_000);
    for padding in ["", "x", "xx"] {
        project.put("a", format!("{padding}{text}"));
        assert!(
            page_through(&project, "a").await
                == format!("{padding}{}", text.replace('\r', "").trim_end())
        );
    }
}

#[tokio::test]
async fn a_long_file_stops_at_2000_lines_and_says_how_to_go_on() {
    let project = Project::new();
    project.put("a", "abc\n".repeat(2_500));
    let ending = "2000\tabc\n[truncated: 8000 of 10000 characters]\n[the file has 2500 lines; continue with start_line=2001]";
    assert!(project.read("a").await.ends_with(ending));
    let window = project
        .ok(
            "read_file",
            json!({"path": "a", "start_line": 2499, "end_line": 9000}),
        )
        .await;
    assert_eq!(window, "2499\tabc\n2500\tabc");
}

#[tokio::test]
async fn a_cursor_reaches_the_end_of_a_giant_line() {
    let project = Project::new();
    project.put("a", "x".repeat(3_000_000) + "NEEDLE");
    let first = project.read("a").await;
    assert!(first.len() < 64_200);
    assert_has(&first[64_000..], "[truncated: 64000 of 3000006 characters]");
    assert_has(&first[64_000..], "start_line=1 and start_column=64001");
    assert_eq!(
        project
            .ok("read_file", json!({"path": "a", "start_column": 3_000_000}))
            .await,
        "1\txNEEDLE"
    );
}

#[tokio::test]
async fn any_part_of_a_file_over_the_limit_is_read_and_searched() {
    let project =
        Project::with_limits(|limits| (limits.file_bytes, limits.edit_bytes) = (1000, 1000));
    let text = String::from_iter((1..=60_000).map(|n| format!("é {n}\r\n")));
    let utf16 = [0xFEFF].into_iter().chain(text.encode_utf16());
    for content in [
        text.clone().into_bytes(),
        utf16.flat_map(u16::to_be_bytes).collect(),
    ] {
        project.put("log", content);
        for line in (1..60_000).step_by(3_271) {
            let window = json!({"path": "log", "start_line": line, "end_line": line});
            assert_eq!(
                project.ok("read_file", window).await,
                format!("{line}\té {line}")
            );
        }
        for tail in [
            json!({"path": "log", "start_line": -2}),
            json!({"path": "log", "tail": 2}),
        ] {
            assert_eq!(
                project.ok("read_file", tail).await,
                "59999\té 59999\n60000\té 60000"
            );
        }
        let chars = text.replace('\r', "").chars().count();
        assert_has(
            &project.read("log").await,
            &format!(" of {chars} characters]"),
        );
        assert_has(
            &project.ok("stat_file", json!({"path": "log"})).await,
            "lines: 60000\n",
        );
        let search = json!({"path": "log", "pattern": " 59999$"});
        assert_eq!(
            project.ok("search_files", search).await,
            "log:59999:é 59999"
        );
    }
}

#[tokio::test]
async fn pages_of_a_settled_file_add_up_and_a_change_is_noticed() {
    let project = Project::with_limits(|limits| limits.read_chars = 50_001);
    project.toolbox.redactor().register("a-registered-secret");
    let line = String::from_iter((0..20_000).map(|n| format!("語{n} a-registered-secret,")));
    let text = format!("first\n{line}\nlast");
    project.put("a", &text);
    // Only a file that is older than the clock's tick has its survey kept.
    std::thread::sleep(std::time::Duration::from_millis(50));
    assert!(page_through(&project, "a").await == text.replace("a-registered-secret", "[REDACTED]"));
    project.put("a", text.replace("first", "a\nb\nc"));
    let last = project
        .ok("read_file", json!({"path": "a", "start_line": -1}))
        .await;
    assert_eq!(last, "5\tlast");
}

#[tokio::test]
async fn a_look_alike_is_found_in_a_folder_too_large_to_list() {
    let project = Project::new();
    for number in 0..2_000 {
        project.put(&format!("d/{number:040}"), "");
    }
    project.put("d/shot 9.41\u{202F}AM e\u{301}.txt", "found");
    assert_has(&project.read("d/shot 9.41 AM é.txt").await, "1\tfound");
}

#[tokio::test]
async fn a_look_alike_name_is_used_and_never_twinned() {
    let project = Project::new();
    project.put("a\u{A0}b/re\u{301}sume\u{301}.md", "cv");
    assert_has(
        &project.read("a b/résumé.md").await,
        "1\tcv\n[used the look-alike name",
    );
    project.write("a b/résumé.md", "new").await;
    project.write("a b/other.md", "").await;
    assert_eq!(project.names(), ["a\u{A0}b"]);
    assert_eq!(
        crate::names_in(&project.root.join("a\u{A0}b")),
        ["other.md", "re\u{301}sume\u{301}.md"]
    );

    project.put("a\u{202F}b", "");
    assert_has(
        &project
            .fails("read_file", json!({"path": "a b"}), "ambiguous_path")
            .await,
        r"a\u{202f}b",
    );
    project.put("a b", "exact");
    assert_eq!(project.read("a b").await, "1\texact");
}

#[tokio::test]
async fn spilled_output_can_be_paged_by_its_own_toolbox_only() {
    let mut project = Project::new();
    let spills = Spills::new();
    let mut capture = Capture::new(100).spill_after(&spills, 100);
    (1..=500).for_each(|number| capture.push(format!("line {number}\n").as_bytes()));
    let window =
        json!({"path": capture.finish().spill.unwrap(), "start_line": 250, "end_line": 250});
    project
        .fails("read_file", window.clone(), "lexical_escape")
        .await;
    project.toolbox = project.toolbox.with_spills(spills);
    assert_eq!(project.ok("read_file", window).await, "250\tline 250");
}

#[tokio::test]
async fn stat_gives_facts_without_content() {
    let project = Project::new();
    let file = std::fs::File::open(project.put("d/a", "one\ntwo")).unwrap();
    file.set_modified(std::time::UNIX_EPOCH + std::time::Duration::from_secs(86_400))
        .unwrap();
    let facts = "path: d/a\ntype: file\nsize: 7 bytes\nlines: 2\nmodified: 1970-01-02T00:00:00Z";
    assert_eq!(project.ok("stat_file", json!({"path": "d/a"})).await, facts);
    assert_has(
        &project.ok("stat_file", json!({"path": "."})).await,
        "path: .\ntype: directory\n",
    );
}
