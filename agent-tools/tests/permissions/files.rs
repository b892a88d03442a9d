use agent_core::toolbox::Answer;
use agent_tools::permissions::Rule;

use crate::*;

const RULES: &str = r#"
allow = [{ read = "**" }, { write = "src/**" }, { write = "*.md" }]
ask = [{ path = "src/keys" }]
deny = [{ read = "private" }, { path = "*.{pem,p12}" }, { write = "./docs" }, { tool = "delete_file", write = "src" }]
"#;

fn write(path: &str) -> Value {
    json!({"path": path, "content": "new"})
}

#[tokio::test]
async fn the_default_allows_reads_and_asks_about_the_rest() {
    let project = Project::with(Rules::default());
    for tool in ["read_file", "stat_file"] {
        assert_eq!(
            project.fate(tool, json!({"path": "src/main.rs"})).await,
            Allowed
        );
    }
    assert_eq!(project.fate("list_dir", json!({})).await, Allowed);
    assert_eq!(project.fate("write_file", write("a")).await, Asked);
    assert_eq!(project.fate_of("ls").await, Asked);
}

#[tokio::test]
async fn deny_outweighs_ask_and_ask_outweighs_allow() {
    let project = Project::new(RULES);
    let paths = [
        ("src/a/b.rs", Allowed),
        ("a/b/notes.md", Allowed),
        ("srcs/a.rs", Asked),
        ("a/src/b.rs", Asked),
        ("SRC/a.rs", Asked),
        ("src/keys/a", Asked),
        ("src/keys/a.pem", Denied),
        ("docs/a.md", Denied),
        ("src/docs/a", Allowed),
        ("src/private/a", Denied),
        ("src/A.P12", Denied),
    ];
    for (path, expected) in paths {
        assert_eq!(
            project.fate("write_file", write(path)).await,
            expected,
            "{path}"
        );
    }
    assert_eq!(
        project
            .fate("delete_file", json!({"path": "src/main.rs"}))
            .await,
        Denied
    );
    assert_eq!(
        project
            .fate("read_file", json!({"path": "docs/guide.md"}))
            .await,
        Allowed
    );
}

#[tokio::test]
async fn no_spelling_or_link_slips_past_a_denial() {
    let project = Project::new(RULES);
    project.link("src/door", "../private");
    project.link("src/copy.rs", "../private/key.txt");
    let absolute = project.path("private/key.txt");
    let paths = [
        "./private//key.txt",
        "src/../private/key.txt",
        "src/door/key.txt",
        "src/copy.rs",
        "private/none",
    ];
    for path in paths.into_iter().chain(absolute.to_str()) {
        assert_eq!(
            project.fate("read_file", json!({"file_path": path})).await,
            Denied,
            "{path}"
        );
    }
    let moved = json!({"source": "private/key.txt", "destination": "src/key.txt"});
    assert_eq!(project.fate("move_file", moved).await, Denied);
    let edits = json!({"edits": [
        {"path": "src/main.rs", "old_text": "needle", "new_text": "pin"},
        {"path": "docs/guide.md", "old_text": "needle", "new_text": "pin"},
    ]});
    assert_eq!(project.fate("multi_edit", edits).await, Denied);
}

#[tokio::test]
async fn a_denial_holds_for_where_its_own_path_leads_and_for_either_form_of_an_accent() {
    let project = Project::new(
        "default = 'allow'\ndeny = [{ read = 'vault/*.txt' }, { read = 'caf\u{e9}' }, { read = '[id].tsx' }]",
    );
    project.link("vault", "private");
    for path in [
        "vault/key.txt",
        "private/key.txt",
        "cafe\u{301}/menu",
        "app/[id].tsx",
    ] {
        assert_eq!(
            project.fate("read_file", json!({ "path": path })).await,
            Denied,
            "{path}"
        );
    }
}

#[tokio::test]
async fn a_search_passes_over_what_is_denied_or_asked_beneath_it() {
    let project = Project::new(RULES);
    for path in ["src/keys/a.txt", "src/server.pem"] {
        project.jail.write(path, "needle\n").unwrap();
    }
    let found = project
        .call("search_files", json!({"pattern": "needle", "all": true}))
        .await;
    let listed = project.call("list_dir", json!({"depth": 9})).await;
    for text in [found.text(), listed.text()] {
        assert!(
            text.contains("src/main.rs") && text.contains("3 protected"),
            "{text}"
        );
        assert!(
            !["private", "keys", "pem"]
                .iter()
                .any(|name| text.contains(name)),
            "{text}"
        );
    }
    let aimed = project
        .call(
            "search_files",
            json!({"pattern": "needle", "include": "private/*"}),
        )
        .await;
    assert!(!aimed.text().contains("key.txt"), "{}", aimed.text());
    assert_eq!(
        project.fate("list_dir", json!({"path": "private"})).await,
        Denied
    );
    assert_eq!(
        project.fate("list_dir", json!({"path": "src/keys"})).await,
        Asked
    );
}

#[tokio::test]
async fn a_search_that_was_reviewed_elsewhere_is_restricted_or_does_not_run() {
    let project = Project::new(RULES);
    let bare = Toolbox::new()
        .with_tools(FileTools::new(project.jail.clone()).all())
        .unwrap();
    let ruled = bare
        .clone()
        .with_policy("permissions", project.permissions.clone());
    for (worker, expected) in [(bare, "lacks that policy"), (ruled, "1 protected")] {
        let Review::Decided(call) =
            review(&project.tools, "search_files", json!({"pattern": "needle"})).await
        else {
            panic!("it was asked");
        };
        let call = serde_json::from_value(json!(call)).unwrap();
        let Answer::Done(result) = worker
            .perform(call, &CancellationToken::new(), |_| {})
            .await
        else {
            panic!("it did not end");
        };
        assert!(
            result.text().contains(expected) && !result.text().contains("key.txt"),
            "{}",
            result.text()
        );
    }
}

#[tokio::test]
async fn another_tools_read_of_a_folder_covers_all_beneath_it() {
    let project = Project::new("allow = [{ read = '**' }]\ndeny = [{ read = './private' }]");
    let prepare = |script: Script, _| async move {
        Ok(Preparation::of(&script)?.with_effects([Effect::Read(script.command)]))
    };
    let archive = FnTool::new("archive", "Packs a folder.", |_: Script, _| async {
        Ok("")
    })
    .with_prepare(prepare);
    let tools = project.tools.with_tool(archive).unwrap();
    assert_eq!(
        fate(&tools, "archive", json!({"command": "."})).await,
        Denied
    );
    assert_eq!(
        fate(&tools, "archive", json!({"command": "src"})).await,
        Allowed
    );
}

#[tokio::test]
async fn a_tool_with_no_effects_needs_a_rule_that_names_it() {
    let rules = Rules::default()
        .allow(Rule::path("**").unwrap())
        .allow(Rule::tool("wiki_get_*").unwrap());
    let tool = |name| FnTool::new(name, "Unknown.", |_: (), _| async { Ok("") }).read_only();
    let tools = Project::with(rules)
        .tools
        .with_tools(["wiki_get_page", "wiki_wipe"].map(tool))
        .unwrap();
    assert_eq!(fate(&tools, "wiki_get_page", json!({})).await, Allowed);
    assert_eq!(fate(&tools, "wiki_wipe", json!({})).await, Asked);
}
