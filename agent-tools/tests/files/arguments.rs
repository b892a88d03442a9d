use agent_tools::files::FileLimits;
use serde_json::{Value, json};

use crate::{Project, assert_has, edit, names_in};

fn every_tool_on(path: &str) -> [(&'static str, Value); 7] {
    [
        ("read_file", json!({"path": path})),
        ("search_files", json!({"pattern": ".", "path": path})),
        ("write_file", json!({"path": path, "content": "x"})),
        ("edit_file", edit(path, "canary", "x")),
        ("multi_edit", json!({"edits": [edit(path, "canary", "x")]})),
        ("stat_file", json!({"path": path})),
        ("list_dir", json!({"path": path})),
    ]
}

#[tokio::test]
async fn every_tool_goes_through_the_jail() {
    let project = Project::new();
    let canary = project.put("../outside/file", "canary");
    project.put(".env", "canary");
    project.link("door", "../outside");
    let refusals = [
        ("../outside/file", "lexical_escape"),
        ("door/file", "realpath_escape"),
        (".env", "sensitive_path"),
        ("a\0b", "nul_byte"),
    ];
    for (path, code) in refusals {
        for (tool, arguments) in every_tool_on(path) {
            assert_has(
                &project.fails(tool, arguments, code).await,
                &format!("{path:?}"),
            );
        }
    }
    assert_eq!(std::fs::read_to_string(canary).unwrap(), "canary");
    assert_eq!(names_in(project.dir.path()), ["outside", "root"]);
}

#[tokio::test]
async fn a_fifo_is_refused_at_once() {
    let project = Project::new();
    project.fifo("pipe");
    for (tool, arguments) in every_tool_on("pipe").into_iter().take(5) {
        assert_has(
            &project.fails(tool, arguments, "not_regular_file").await,
            "not a regular file",
        );
    }
    assert_has(
        &project.ok("stat_file", json!({"path": "pipe"})).await,
        "type: FIFO",
    );
}

#[tokio::test]
async fn the_names_and_types_that_models_use_are_accepted() {
    let project = Project::new();
    project
        .ok(
            "write_file",
            json!({"file_path": "a", "content": "x\nx\nthree\nfour\n"}),
        )
        .await;
    let aliased =
        json!({"file_path": "a", "old_string": "x", "new_string": "y", "replace_all": "true"});
    project.ok("edit_file", aliased).await;
    let window = json!({"file_path": "a", "offset": "2", "limit": "2"});
    assert_eq!(project.ok("read_file", window).await, "2\ty\n3\tthree");
}

#[tokio::test]
async fn an_unknown_argument_gets_the_list_of_right_ones() {
    let text = Project::new()
        .fails(
            "read_file",
            json!({"path": "a", "from": 2}),
            "invalid_arguments",
        )
        .await;
    assert_has(&text, "`from`");
    assert_has(&text, "path, start_line?, end_line?");
}

#[test]
fn the_read_only_set_holds_nothing_that_writes() {
    let files = Project::new().files;
    let specs: Vec<_> = files.all().iter().map(|tool| tool.spec()).collect();
    let names = |read_only| {
        Vec::from_iter(
            specs
                .iter()
                .filter(|it| it.read_only == read_only)
                .map(|it| &it.name),
        )
    };
    assert_eq!(
        names(true),
        ["read_file", "search_files", "list_dir", "stat_file"]
    );
    assert_eq!(names(false), ["write_file", "edit_file", "multi_edit"]);
    assert_eq!(
        Vec::from_iter(files.read_only().iter().map(|tool| tool.spec())),
        specs[..4]
    );
}

#[test]
fn stored_limits_open_and_a_misspelt_key_is_refused() {
    let stored = "file_bytes = 52428800\nread_lines = 2000\nread_chars = 64000\nedit_bytes = 5242880\n\
        batch_edits = 200\ndiff_lines = 40\nline_chars = 400\nsearch_file_bytes = 5242880\nsearch_matches = 200\n\
        search_output_bytes = 32000\nsearch_threads = 8\nlist_entries = 500\nundo_bytes = 268435456\n";
    assert_eq!(
        toml::from_str::<FileLimits>(stored).unwrap(),
        FileLimits::default()
    );
    assert_has(
        &toml::from_str::<FileLimits>("read_line = 5")
            .unwrap_err()
            .to_string(),
        "read_lines",
    );
}

#[tokio::test]
async fn what_is_ambiguous_or_could_lose_data_is_refused() {
    let project = Project::new();
    project.put("a", "kept");
    for extra in [
        json!({"append": true}),
        json!({"overwrite": false}),
        json!({"file_path": "b"}),
        json!({"encoding": "base64"}),
        json!({"dry_run": true}),
    ] {
        let mut arguments = json!({"path": "a", "content": "lost"});
        arguments
            .as_object_mut()
            .unwrap()
            .extend(extra.as_object().cloned().unwrap());
        project
            .fails("write_file", arguments, "invalid_arguments")
            .await;
    }
    assert_eq!(project.text("a"), "kept");
}

#[tokio::test]
async fn a_path_that_needs_a_shell_makes_no_folder() {
    let project = Project::new();
    for path in [
        "~/notes.txt",
        "~",
        "~ada/a",
        "$HOME/a",
        "${PWD}/a",
        "%APPDATA%/a",
        r"C:\a.txt",
        "file:///a",
    ] {
        project
            .fails(
                "write_file",
                json!({"path": path, "content": ""}),
                "lexical_escape",
            )
            .await;
    }
    assert!(project.names().is_empty());
    for path in ["$id.tsx", "$lang/a", "~$draft.docx", "./~/a", "~/b"] {
        project.write(path, "").await;
    }
    assert_eq!(project.names(), ["$id.tsx", "$lang", "~", "~$draft.docx"]);
}
