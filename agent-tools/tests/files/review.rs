//! What policies and people are shown of a file tool's call.

use agent_core::CancellationToken;
use agent_core::tool::{Effect, Preparation, Preview};
use agent_core::toolbox::{PendingCall, Proposal, Verdict};

use super::*;

impl Project {
    async fn prepare(&self, tool: &str, arguments: Value) -> Preparation {
        let call = PendingCall::new(ToolCall::new(tool, arguments));
        self.toolbox
            .prepare(call, &CancellationToken::new())
            .await
            .preparation()
            .unwrap()
            .clone()
    }
}

pub fn write(path: &str, content: &str) -> (&'static str, Value) {
    ("write_file", json!({"path": path, "content": content}))
}

#[tokio::test]
async fn a_change_is_previewed_as_a_diff_and_nothing_is_changed() {
    let project = Project::new();
    project.put("a.txt", "one\ntwo\n");
    project.put("b.txt", "three\n");
    let diff = |text: &str| Some(Preview::Diff(text.into()));

    let created = project
        .prepare("write_file", write("new/c.txt", "four\n").1)
        .await;
    assert_eq!(
        created.preview,
        diff("--- /dev/null\n+++ b/new/c.txt\n@@ -0,0 +1 @@\n+four\n")
    );
    assert_eq!(created.effects, [Effect::Write("new/c.txt".into())]);

    let edits = [
        edit("a.txt", "one", "1"),
        edit("b.txt", "three", "3"),
        edit("./a.txt", "two", "2"),
    ];
    let edited = project
        .prepare("multi_edit", json!({ "edits": edits }))
        .await;
    let expected = "--- a/a.txt\n+++ b/a.txt\n@@ -1,2 +1,2 @@\n-one\n-two\n+1\n+2\n\
                    --- a/b.txt\n+++ b/b.txt\n@@ -1 +1 @@\n-three\n+3\n";
    assert_eq!(edited.preview, diff(expected));
    assert_eq!(
        edited.effects,
        ["a.txt", "b.txt"].map(|path| Effect::Write(path.into()))
    );
    assert_eq!(
        (project.names().join(" "), project.text("a.txt")),
        ("a.txt b.txt".into(), "one\ntwo\n".into())
    );
}

#[tokio::test]
async fn no_spelling_of_a_path_or_an_argument_slips_past_a_rule() {
    let project = Project::new();
    let file = project.put("vendor/caf\u{e9}.rs", "old\n");
    project.link("alias", "vendor");
    let canonical = "vendor/caf\u{e9}.rs";
    for path in [
        "./vendor//caf\u{e9}.rs",
        "alias/caf\u{e9}.rs",
        file.to_str().unwrap(),
    ] {
        let spelled = json!({"file_path": path, "old_string": "old", "new_string": "new", "replace_all": "false"});
        assert_eq!(
            project.prepare("edit_file", spelled).await.arguments,
            *edit(canonical, "old", "new").as_object().unwrap()
        );
        for tool in ["read_file", "stat_file"] {
            assert_eq!(
                project
                    .prepare(tool, json!({ "file_path": path }))
                    .await
                    .effects,
                [Effect::Read(canonical.into())]
            );
        }
    }
    let look_alike = project
        .prepare("write_file", write("alias/cafe\u{301}.rs", "").1)
        .await;
    assert_eq!(look_alike.effects, [Effect::Write(canonical.into())]);
    assert_eq!(
        project.prepare("list_dir", json!({})).await.effects,
        [Effect::Read(".".into())]
    );
    let search = project
        .prepare("search_files", json!({"pattern": "a", "path": "alias"}))
        .await;
    assert_eq!(search.effects, [Effect::Read("vendor".into())]);
}

#[tokio::test]
async fn a_preview_shows_no_secret_and_cannot_steer_a_terminal() {
    let project = Project::new();
    let [begin, end] = ["BEGIN", "END"].map(|edge| format!("-----{edge} PRIVATE KEY-----\n"));
    project.put(
        "notes",
        format!(
            "{begin}{}{end}last\n",
            format!("{}\n", "c2Vj".repeat(16)).repeat(9)
        ),
    );
    let preview = project
        .prepare("edit_file", edit("notes", "last", "\u{1b}[2K\r\u{202e}new"))
        .await
        .preview
        .unwrap();
    assert!(!preview.as_str().contains("c2Vj"), "{preview:?}");
    assert_has(preview.as_str(), r"+\u{1b}[2K\r\u{202e}new");
}

#[tokio::test]
async fn a_call_that_a_rule_denies_learns_nothing_of_the_file() {
    let project = Project::new();
    project.put("private.txt", "the launch is on friday\n");
    let toolbox = project
        .toolbox
        .with_policy("private", |_: &Proposal| Verdict::Deny("No.".into()));
    let result = toolbox
        .call(&ToolCall::new(
            "edit_file",
            edit("private.txt", "the launch is on monday", ""),
        ))
        .await;
    assert_eq!(result.model_text(), "Error (denied): No.");
}

#[tokio::test]
async fn policies_see_one_spelling_of_a_call() {
    let project = Project::new();
    project.put("a", "one");
    for (tool, typed, canonical) in [
        (
            "read_file",
            json!({"filePath": "./a", "offset": "3", "limit": 2, "explanation": "why"}),
            json!({"path": "a", "start_line": 3, "end_line": 4}),
        ),
        (
            "read_file",
            json!({"path": "a", "start_line": 0, "end_line": "", "start_column": 0, "limit": 0}),
            json!({"path": "a"}),
        ),
        (
            "read_file",
            json!({"path": "a", "view_range": [2, -1]}),
            json!({"path": "a", "start_line": 2, "end_line": -1}),
        ),
        (
            "list_dir",
            json!({"path": "", "depth": 0, "pattern": "*.rs"}),
            json!({"path": ".", "include": "*.rs"}),
        ),
        (
            "search_files",
            json!({"query": "a.b", "literal": true, "-i": true, "-A": 1, "-B": 2, "glob": "", "head_limit": 5}),
            json!({"pattern": "a\\.b", "path": ".", "context_lines": 2, "case_insensitive": true}),
        ),
        (
            "write_file",
            json!({"path": "a", "file_path": "a", "file_text": "", "append": false}),
            json!({"path": "a", "content": ""}),
        ),
        (
            "multi_edit",
            json!({"file_path": "a", "edits": [{"oldText": "one", "new_str": ""}]}),
            json!({"edits": [edit("a", "one", "")]}),
        ),
        (
            "move_file",
            json!({"from": "a", "new_path": "b"}),
            json!({"source": "a", "destination": "b"}),
        ),
    ] {
        assert_eq!(
            json!(project.prepare(tool, typed).await.arguments),
            canonical
        );
    }
}

#[tokio::test]
async fn a_removal_and_a_move_have_effects_and_a_preview() {
    let project = Project::new();
    project.put("a", "one\n");
    let removal = project.prepare("delete_file", json!({"path": "a"})).await;
    let diff = "--- a/a\n+++ /dev/null\n@@ -1 +0,0 @@\n-one\n";
    assert_eq!(removal.preview, Some(Preview::Diff(diff.into())));
    let moving = project
        .prepare("move_file", json!({"source": "a", "destination": "d/b"}))
        .await;
    assert_eq!(
        moving.effects,
        ["a", "d/b"].map(|path| Effect::Write(path.into()))
    );
    assert_eq!(
        moving.preview.unwrap().as_str(),
        "rename from a\nrename to d/b\n"
    );
    assert_eq!(project.names(), ["a"]);
}
