//! What policies and people are shown of a file tool's call, and that only that runs.

use agent_core::message::{AssistantMessage, Message};
use agent_core::run::Run;
use agent_core::testing::ScriptedProvider;
use agent_core::tool::{Effect, Preparation, Preview};
use agent_core::toolbox::{Answer, PendingCall, Proposal, Review, Verdict};
use agent_core::{Agent, CancellationToken, Outcome, Scope};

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

    /// Fresh tools on the same folder, as another process would have, that ask before each change.
    fn asking(&self) -> Toolbox {
        let tools = FileTools::new(Jail::open(&self.root).unwrap()).all();
        Toolbox::new()
            .with_tools(tools)
            .unwrap()
            .with_policy("changes", |call: &Proposal| {
                if call.tool.read_only {
                    Verdict::Allow
                } else {
                    Verdict::Ask("It writes.".into())
                }
            })
    }
}

async fn suspended(toolbox: Toolbox, calls: &[(&str, Value)]) -> Run {
    let calls = calls
        .iter()
        .map(|(tool, arguments)| ToolCall::new(*tool, arguments.clone()));
    let model = ScriptedProvider::new().turn(AssistantMessage::new("", calls.collect()));
    *Agent::new(model)
        .with_toolbox(toolbox)
        .run("Go.")
        .await
        .suspended
        .unwrap()
}

async fn approve_all(toolbox: Toolbox, mut run: Run) -> Outcome {
    for request in run.waiting() {
        run.approve(&request.call.id).unwrap();
    }
    let run = serde_json::from_value(json!(run)).unwrap();
    Agent::new(ScriptedProvider::new().say("Done."))
        .with_toolbox(toolbox)
        .drive(run)
        .await
}

fn codes(outcome: &Outcome) -> Vec<&str> {
    let results = outcome.history.iter().filter_map(|message| match message {
        Message::Tool(result) => Some(result),
        _ => None,
    });
    results
        .map(|result| result.error().map_or("ok", |code| code.as_str()))
        .collect()
}

fn write(path: &str, content: &str) -> (&'static str, Value) {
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
async fn an_approved_change_fails_if_its_file_changed_after_the_preview() {
    let long = "line\n".repeat(50);
    let meddle: [&dyn Fn(&Project); 4] = [
        &|project| drop(project.put("dir/a.txt", format!("old\n{long}the user's\n"))),
        &|project| fs::remove_file(project.root.join("dir/a.txt")).unwrap(),
        &|project| {
            fs::rename(project.root.join("dir"), project.root.join("other")).unwrap();
            project.link("dir", "other");
        },
        &|_| {},
    ];
    for call in [
        write("dir/a.txt", "new\n"),
        ("edit_file", edit("dir/a.txt", "old", "new")),
    ] {
        for (index, meddle) in meddle.iter().enumerate() {
            let project = Project::new();
            let file = project.put("dir/a.txt", format!("old\n{long}"));
            let run = suspended(project.asking(), std::slice::from_ref(&call)).await;
            meddle(&project);
            let outcome = approve_all(project.asking(), run).await;
            let is_written = fs::read_to_string(file).is_ok_and(|text| text.starts_with("new"));
            assert_eq!(
                (codes(&outcome)[0], is_written),
                if index < 3 {
                    ("stale_approval", false)
                } else {
                    ("ok", true)
                }
            );
        }
    }
}

#[tokio::test]
async fn a_file_that_changes_between_review_and_execution_is_left_alone() {
    let project = Project::new();
    project.put("public/a.txt", "old\n");
    project.put("private/a.txt", "old\n");
    let toolbox = project
        .toolbox
        .clone()
        .with_policy("any", |_: &Proposal| Verdict::Allow);
    let cancel = CancellationToken::new();
    let mut reviews = Vec::new();
    for (tool, arguments) in [
        write("public/a.txt", "new\n"),
        ("read_file", json!({"path": "public/a.txt"})),
    ] {
        reviews.push(
            toolbox
                .admit(PendingCall::new(ToolCall::new(tool, arguments)), &cancel)
                .await,
        );
    }
    fs::remove_dir_all(project.root.join("public")).unwrap();
    project.link("public", "private");

    for review in reviews {
        let Review::Decided(call) = review else {
            panic!("{review:?}")
        };
        let Answer::Done(result) = toolbox.perform(call, &cancel, drop).await else {
            panic!("no result")
        };
        assert_has(&result.model_text(), "Error (stale_approval)");
    }
    assert_eq!(project.text("private/a.txt"), "old\n");
}

#[tokio::test]
async fn edits_of_one_file_can_be_approved_together() {
    let project = Project::new();
    project.put("a.txt", "one\ntwo\nthree\n");
    let edits =
        [("one", "1\n1"), ("three", "3")].map(|(old, new)| ("edit_file", edit("a.txt", old, new)));
    let outcome = approve_all(project.asking(), suspended(project.asking(), &edits).await).await;
    assert_eq!(
        (codes(&outcome), project.text("a.txt")),
        (vec!["ok", "ok"], "1\n1\ntwo\n3\n".into())
    );
}

#[tokio::test]
async fn a_change_that_an_earlier_one_makes_different_is_asked_about_again() {
    let project = Project::new();
    let run = suspended(
        project.asking(),
        &[
            write("a.txt", "one\n"),
            ("edit_file", edit("a.txt", "one", "1")),
        ],
    )
    .await;
    assert_has(
        run.waiting()[1].preview.as_ref().unwrap().as_str(),
        "would fail",
    );

    let run = *approve_all(project.asking(), run).await.suspended.unwrap();
    assert_has(
        run.waiting()[0].preview.as_ref().unwrap().as_str(),
        "-one\n+1\n",
    );
    assert_eq!(
        codes(&approve_all(project.asking(), run).await),
        ["ok", "ok"]
    );
}

#[tokio::test]
async fn an_approved_write_lands_in_no_other_workspace_unless_the_host_says_that_it_is_the_same() {
    let ours = Project::new();
    let theirs = Project::new();
    let scoped =
        |project: &Project, tenant| project.asking().with_scope(Scope::new(tenant, "site"));
    let calls = [write("a.txt", "ours\n")];

    let unnamed = approve_all(theirs.asking(), suspended(ours.asking(), &calls).await).await;
    let named = approve_all(
        scoped(&theirs, "other"),
        suspended(scoped(&ours, "acme"), &calls).await,
    )
    .await;
    assert_eq!(
        (codes(&unnamed), named.status.name(), theirs.names().len()),
        (vec!["stale_approval"], "wrong_scope", 0)
    );

    let moved = approve_all(
        scoped(&theirs, "acme"),
        suspended(scoped(&ours, "acme"), &calls).await,
    )
    .await;
    assert_eq!(
        (codes(&moved), theirs.text("a.txt")),
        (vec!["ok"], "ours\n".into())
    );
}

#[tokio::test]
async fn what_was_read_is_known_to_the_process_that_resumes() {
    let partly = json!({"path": "a", "end_line": 1});
    for (read, persons_edit, code) in [
        (json!({"path": "a"}), "one\nTWO\n", "stale_file"),
        (partly, "one\ntwo\n", "unseen_lines"),
        (json!({"path": "a"}), "one\ntwo\n", "ok"),
    ] {
        let project = Project::new();
        project.put("a", "one\ntwo\n");
        let calls = [("read_file", read), write("other", "")];
        let mut run = suspended(project.asking(), &calls).await;
        project.put("a", persons_edit);

        run.approve(&run.waiting()[0].call.id.clone()).unwrap();
        let run = serde_json::from_value(json!(run)).unwrap();
        let tools = toolbox_of(&FileTools::new(Jail::open(&project.root).unwrap()));
        let (tool, arguments) = write("a", "one\n");
        let model = ScriptedProvider::new().call(tool, arguments).say("Done.");
        let outcome = Agent::new(model).with_toolbox(tools).drive(run).await;
        assert_eq!(codes(&outcome), ["ok", "ok", code]);
        assert_eq!(project.text("a") == persons_edit, code != "ok");
    }
}

#[tokio::test]
async fn pages_that_are_read_together_all_count_as_seen() {
    let project = Project::new();
    project.put("a", "one\ntwo\nthree\n");
    let page = |line| {
        ToolCall::new(
            "read_file",
            json!({"path": "a", "start_line": line, "end_line": line}),
        )
    };
    let model = ScriptedProvider::new()
        .turn(AssistantMessage::new("", [1, 2, 3].map(page).into()))
        .call("write_file", write("a", "two\nthree\n").1)
        .say("Done.");
    let outcome = Agent::new(model)
        .with_toolbox(project.toolbox.clone())
        .run("Go.")
        .await;
    assert_eq!(codes(&outcome), ["ok"; 4]);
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
