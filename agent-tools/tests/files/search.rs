use serde_json::{Value, json};

use crate::{Project, assert_has};

/// The files in which `tok` is found.
async fn found(project: &Project, mut arguments: Value) -> Vec<String> {
    arguments["pattern"] = "tok".into();
    let text = project.ok("search_files", arguments).await;
    text.lines()
        .filter_map(|line| line.split_once(":1:"))
        .map(|(path, _)| path.into())
        .collect()
}

#[tokio::test]
async fn context_is_merged_and_groups_are_set_apart() {
    let project = Project::new();
    project.put("a", "1\nHIT\nhit\n4\n5\n6\n7\nhit\n");
    project.put("b", "hit\n");
    let text = project
        .ok(
            "search_files",
            json!({"pattern": "hit", "context_lines": 1, "case_insensitive": true}),
        )
        .await;
    assert_eq!(
        text,
        "a-1-1\na:2:HIT\na:3:hit\na-4-4\n--\na-7-7\na:8:hit\n--\nb:1:hit"
    );
    assert_eq!(
        project.ok("search_files", json!({"pattern": "HIT"})).await,
        "a:2:HIT"
    );
}

#[tokio::test]
async fn an_error_never_looks_like_no_matches() {
    let project = Project::new();
    project.put("a", "push --force\n");
    assert_eq!(
        project
            .ok("search_files", json!({"pattern": "--force"}))
            .await,
        "a:1:push --force"
    );
    assert_eq!(
        project
            .ok("search_files", json!({"pattern": "absent"}))
            .await,
        "No matches in 1 file."
    );
    for pattern in ["f(", r"a\nb", "(a{1000}){1000}{1000}"] {
        project
            .fails(
                "search_files",
                json!({"pattern": pattern}),
                "invalid_pattern",
            )
            .await;
    }
    project
        .fails(
            "search_files",
            json!({"pattern": "a", "include": "[z"}),
            "invalid_pattern",
        )
        .await;
    project
        .fails(
            "search_files",
            json!({"pattern": "a", "path": "absent"}),
            "not_found",
        )
        .await;
}

#[tokio::test]
async fn ignored_code_is_counted_and_found_when_named() {
    let project = Project::new();
    project.put(".gitignore", "gen/*\n");
    project.put("gen/a.rs", "tok");
    let text = project.ok("search_files", json!({"pattern": "tok"})).await;
    assert_has(
        &text,
        "No matches in 1 file.\n[skipped entries: 1 ignored; name their path or set all=true",
    );
    for arguments in [
        json!({"path": "gen"}),
        json!({"path": "gen/a.rs"}),
        json!({"all": true}),
    ] {
        assert_eq!(found(&project, arguments).await, ["gen/a.rs"]);
    }
}

#[tokio::test]
async fn ignore_files_nest_as_they_do_for_git() {
    let project = Project::new();
    project.put(
        ".gitignore",
        "\u{FEFF}*.log\r\n\r\n# comment\r\n/top\r\nbuild/\r\n",
    );
    project.put("src/.gitignore", "!keep.log\n/local\n");
    project.put("src/.ignore", "private");
    for path in [
        "a.log",
        "top",
        "local",
        "src/top",
        "src/a.log",
        "src/keep.log",
        "src/local",
        "src/private",
        "src/build/x",
        "z/keep.log",
    ] {
        project.put(path, "tok");
    }
    assert_eq!(
        found(&project, json!({})).await,
        ["local", "src/keep.log", "src/top"]
    );
    assert_eq!(
        found(&project, json!({"path": "src"})).await,
        ["src/keep.log", "src/top"]
    );
    assert_eq!(
        found(&project, json!({"path": "src/build"})).await,
        ["src/build/x"]
    );
}

#[tokio::test]
async fn what_cannot_be_searched_is_counted_and_never_shown() {
    let project = Project::with_limits(|limits| limits.search_file_bytes = 150_000);
    for path in [".env", ".git/config", "../outside/file", ".hidden"] {
        project.put(path, "tok");
    }
    project.put("binary", "tok\0");
    project.put("large", format!("tok\n{}", "x\n".repeat(100_000)));
    project.link("door", "../outside");
    project.link("leaf", "../outside/file");
    project.link("alias", ".env");
    project.fifo("pipe");
    project.fifo(".gitignore");
    let text = project.ok("search_files", json!({"pattern": "tok"})).await;
    assert_has(
        &text,
        ".hidden:1:tok\n[skipped entries: 1 too large, 1 binary, 3 symlinked, 2 special, 2 protected",
    );
    assert_eq!(
        found(&project, json!({"all": true})).await,
        [".hidden", "large"]
    );
    assert_eq!(found(&project, json!({"path": "large"})).await, ["large"]);
}

#[tokio::test]
async fn include_takes_a_name_or_a_path() {
    let project = Project::new();
    for path in ["a.rs", "src/b.rs", "src/c.ts", "src/deep/d.rs"] {
        project.put(path, "tok");
    }
    assert_eq!(
        found(&project, json!({"include": "*.rs"})).await,
        ["a.rs", "src/b.rs", "src/deep/d.rs"]
    );
    assert_eq!(
        found(&project, json!({"include": "./src/*.{rs,ts}"})).await,
        ["src/b.rs", "src/c.ts"]
    );
    assert_eq!(
        found(&project, json!({"include": "deep/**", "path": "src"})).await,
        ["src/deep/d.rs"]
    );
    assert_eq!(
        found(&project, json!({"include": "!*.rs"})).await,
        ["src/c.ts"]
    );
}

#[tokio::test]
async fn a_broad_search_is_capped_by_count_and_by_bytes() {
    let project = Project::new();
    project.put(
        "a",
        format!(
            "{0}tok{0}\n{1}",
            "é".repeat(250_000),
            "tok\n".repeat(100_000)
        ),
    );
    let text = project.ok("search_files", json!({"pattern": "tok"})).await;
    assert!(
        text.len() < 5_000 && text.starts_with("a:1:…é") && text.contains("étoké"),
        "{text}"
    );
    assert_has(&text, "a:200:tok\n[stopped after 200 matching lines");
    assert_has(&text, "long lines are cut");

    project.put("a", format!("tok{}\n", "x".repeat(300)).repeat(150));
    let text = project.ok("search_files", json!({"pattern": "tok"})).await;
    assert!(text.len() < 32_200 && text.contains("[stopped after"));
}

#[tokio::test]
async fn the_order_is_the_same_on_every_run() {
    let project = Project::new();
    let paths = Vec::from_iter((0..600).map(|n| format!("d{:02}/f{:02}", n / 25, n % 25)));
    for (index, path) in paths.iter().enumerate().rev() {
        project.put(path, if index % 2 == 0 { "tok" } else { "\0" });
    }
    assert_eq!(
        found(&project, json!({})).await,
        Vec::from_iter(paths.into_iter().step_by(2).take(200))
    );
    let first = project.ok("search_files", json!({"pattern": "tok"})).await;
    for _ in 0..10 {
        assert_eq!(
            project.ok("search_files", json!({"pattern": "tok"})).await,
            first
        );
    }
}

#[tokio::test]
async fn a_binary_file_is_searched_on_request_and_never_shown() {
    let project = Project::new();
    project.put("image", "\0tok\ntok");
    assert_has(
        &project.ok("search_files", json!({"pattern": "tok"})).await,
        "1 binary; name their path",
    );
    for arguments in [
        json!({"pattern": "tok", "path": "image"}),
        json!({"pattern": "tok", "all": true}),
    ] {
        assert_eq!(
            project.ok("search_files", arguments).await,
            "image: binary file matches"
        );
    }
}

#[tokio::test]
async fn line_numbers_and_anchors_hold_throughout_a_large_file() {
    let project = Project::new();
    let text = "filler\r\n".repeat(50_000) + "tok\r\n" + &"x".repeat(300_000) + "\ntok";
    project.put("utf8", &text);
    project.put(
        "utf16",
        Vec::from_iter(
            format!("\u{FEFF}{text}")
                .encode_utf16()
                .flat_map(u16::to_le_bytes),
        ),
    );
    let expected = "utf16:50001:tok\nutf16:50003:tok\nutf8:50001:tok\nutf8:50003:tok";
    assert_eq!(
        project
            .ok("search_files", json!({"pattern": "^tok$"}))
            .await,
        expected
    );
}

#[tokio::test]
async fn a_glob_finds_the_folder_that_it_names() {
    let project = Project::new();
    project.put(".gitignore", "vendor/\n");
    for path in [
        "app/[id]/a.tsx",
        "app/i/b.tsx",
        "app/[user-id].ts",
        ".config/c.toml",
        "vendor/d.js",
    ] {
        project.put(path, "tok");
    }
    for (glob, path) in [
        ("app/[id]/*.tsx", "app/[id]/a.tsx"),
        ("**/[id]/a.*", "app/[id]/a.tsx"),
        ("**/[id]/b.*", "app/i/b.tsx"),
        ("[user-id].ts", "app/[user-id].ts"),
        (".config/*.toml", ".config/c.toml"),
        ("**/.config/*", ".config/c.toml"),
        ("vendor/*.js", "vendor/d.js"),
    ] {
        assert_eq!(found(&project, json!({"include": glob})).await, [path]);
        let listing = project.ok("list_dir", json!({"include": glob})).await;
        assert_eq!(listing.lines().next(), Some(path));
    }
}

#[tokio::test]
async fn a_line_of_megabytes_is_searched() {
    let project = Project::new();
    project.put("a", format!("{} tok\ntok", "x".repeat(2 << 20)));
    let text = project.ok("search_files", json!({"pattern": "tok"})).await;
    assert_has(&text, "xx tok\na:2:tok");
}
