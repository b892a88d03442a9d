//! That an approved call runs only on the files that were reviewed, also in another process.

use agent_core::message::{AssistantMessage, Message};
use agent_core::run::Run;
use agent_core::testing::ScriptedProvider;
use agent_core::toolbox::{Answer, PendingCall, Proposal, Review, Verdict};
use agent_core::{Agent, CancellationToken, Outcome, TenantScope};

use super::review::write;
use super::*;

impl Project {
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
    let scoped = |project: &Project, tenant| {
        project
            .asking()
            .with_scope(TenantScope::new(tenant, "site"))
    };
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
