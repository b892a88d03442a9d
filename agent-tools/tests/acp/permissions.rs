use agent_core::audit::MemorySink;
use agent_core::tool::FnTool;
use agent_core::toolbox::{Proposal, Verdict};
use agent_tools::permissions::Rule;

use crate::*;

#[tokio::test]
async fn a_question_shows_the_change_and_nothing_is_written_before_the_answer() {
    let host = Host::new(model().turn(calls([write("a.txt", "a\n")])).say("Done."));
    let mut editor = host.editor().await;
    let prompt = editor.begin("Go.").await;
    let question = editor.question().await;

    let call = &question["params"]["toolCall"];
    assert_eq!(
        (&call["title"], &call["status"]),
        (&json!("Write a.txt"), &json!("pending"))
    );
    assert_eq!(call["content"][0]["newText"], "a\n");
    assert_eq!(call["toolCallId"], editor.calls()[0]["toolCallId"]);
    let options = question["params"]["options"].as_array().unwrap();
    let kinds = Value::from_iter(options.iter().map(|option| option["kind"].clone()));
    assert_eq!(kinds, json!(["allow_once", "allow_always", "reject_once"]));
    assert_eq!(host.read("a.txt"), None);

    editor.choose(&question, "allow_once").await;
    assert_eq!(editor.stop_reason(prompt).await, "end_turn");
    assert_eq!(host.read("a.txt").unwrap(), "a\n");
    assert_eq!(editor.calls()[0]["status"], "completed");
}

#[tokio::test]
async fn all_but_an_offered_approval_denies() {
    let selected = |id| json!({"result": {"outcome": {"outcome": "selected", "optionId": id}}});
    for mut answer in [
        selected("reject_once"),
        selected("allow"),
        json!({"result": {"outcome": {"outcome": "allow_once"}}}),
        json!({"result": null}),
        json!({"error": "no"}),
        json!({"error": {"code": -32601, "message": "no"}}),
    ] {
        let host = Host::new(model().turn(calls([write("a.txt", "a")])).say("Done."));
        let mut editor = host.editor().await;
        let prompt = editor.begin("Go.").await;
        answer["id"] = editor.question().await["id"].clone();
        editor.send(answer).await;
        assert_eq!(editor.stop_reason(prompt).await, "end_turn");
        assert_eq!(host.read("a.txt"), None);
        assert!(host.results()[0].starts_with("Error (denied)"));
        assert_eq!(editor.calls()[0]["status"], "failed");
    }
}

#[tokio::test]
async fn a_cancel_during_a_question_runs_nothing_and_the_session_goes_on() {
    let model = model().turn(calls([write("a.txt", "a"), write("b.txt", "b")]));
    let host = Host::new(model.say("Later."));
    let mut editor = host.editor().await;
    let prompt = editor.begin("Go.").await;
    let first = editor.question().await;
    editor.choose(&first, "allow_once").await;
    let second = editor.question().await;
    editor.cancel().await;
    assert_eq!(editor.stop_reason(prompt).await, "cancelled");
    assert!(editor.calls().iter().all(|call| call["status"] == "failed"));

    editor.choose(&second, "allow_once").await;
    editor.prompt("Something else.").await;
    assert_eq!((host.read("a.txt"), host.read("b.txt")), (None, None));
    assert!(
        host.results()
            .iter()
            .all(|result| result.starts_with("Error (not_run)"))
    );
}

#[tokio::test]
async fn an_editor_that_leaves_during_a_question_approves_nothing() {
    let host = Host::new(model().turn(calls([write("a.txt", "a")])).hang());
    let mut editor = host.editor().await;
    editor.begin("Go.").await;
    editor.question().await;
    editor.leave().await;
    assert_eq!(host.read("a.txt"), None);
}

#[tokio::test]
async fn what_changed_since_the_question_is_not_overwritten() {
    let host = Host::new(model().turn(calls([write("a.txt", "agent")])).say("Done."));
    let mut editor = host.editor().await;
    let prompt = editor.begin("Go.").await;
    let question = editor.question().await;
    host.write("a.txt", "user");
    editor.choose(&question, "allow_once").await;
    editor.stop_reason(prompt).await;
    assert_eq!(host.read("a.txt").unwrap(), "user");
    assert!(host.results()[0].contains("stale_approval"));
}

#[tokio::test]
async fn always_holds_for_the_turn_and_after_a_reload_and_answers_no_other_policy() {
    let ping = || ToolCall::new("ping", json!({}));
    let read = ToolCall::new("read_file", json!({"path": "a.txt"}));
    let model = model().turn(calls([ping(), ping(), read])).say("One.");
    let mut host = Host::new(model.turn(calls([ping()])).say("Two."));
    let tool = FnTool::new("ping", "Pings.", |_: (), _| async { Ok("pong") });
    let reads = |call: &Proposal| match call.tool.name.as_str() {
        "read_file" => Verdict::Ask("The host asks.".into()),
        _ => Verdict::Pass,
    };
    host.toolbox = host
        .toolbox
        .with_tool(tool)
        .unwrap()
        .with_policy("reads", reads);
    host.write("a.txt", "private");
    let mut editor = host.editor().await;
    let prompt = editor.begin("Go.").await;
    let question = editor.question().await;
    editor.choose(&question, "allow_always").await;
    // No rule would spare this question, so "always" is not on offer.
    let question = editor.question().await;
    assert_eq!(question["params"]["toolCall"]["title"], "Read a.txt");
    editor.choose(&question, "allow_always").await;
    editor.stop_reason(prompt).await;
    assert_eq!(host.results()[..2], ["pong", "pong"]);
    assert!(host.results()[2].starts_with("Error (denied)"));

    let session = editor.session.clone();
    editor.leave().await;
    let mut editor = Editor::connect(host.agent()).await;
    editor.load(&session, &host.project()).await;
    editor.prompt("Again.").await;
    assert_eq!(host.results()[3], "pong");
}

#[tokio::test]
async fn each_mode_holds_from_the_moment_that_it_is_set() {
    let writing =
        |model: ScriptedProvider, path| model.turn(calls([write(path, "x")])).say("Done.");
    let paths = ["a", "asked", "b", "denied", "asked", "c"];
    let mut host = Host::new(paths.into_iter().fold(model(), writing));
    host.rules = Rules::default()
        .ask(Rule::write("asked").unwrap())
        .deny(Rule::write("denied").unwrap());
    let audit = MemorySink::new();
    host.toolbox = host.toolbox.with_audit(audit.clone());
    let mut editor = host.editor().await;
    assert_error(&editor.set_mode("yolo").await, -32602, "accept_edits");

    editor.set_mode("accept_edits").await;
    editor.prompt("a").await;
    assert!(format!("{:?}", audit.records()).contains("mode accept_edits"));
    let prompt = editor.begin("asked").await;
    let question = editor.question().await;
    editor.set_mode("read_only").await;
    editor.choose(&question, "allow_once").await;
    editor.stop_reason(prompt).await;
    editor.prompt("b").await;
    assert!(host.results()[2].contains("read-only mode"));
    assert_eq!(host.read("asked"), None);

    editor.set_mode("allow_all").await;
    editor.prompt("denied").await;
    editor.prompt("asked").await;
    editor.set_mode("ask").await;
    editor.begin("c").await;
    editor.question().await;
    let written = paths.map(|path| host.read(path).is_some());
    assert_eq!(written, [true, true, false, false, true, false]);
}

#[tokio::test]
async fn a_sub_agents_call_is_shown_and_asked_once_and_its_words_are_no_answer() {
    let model = model()
        .turn(calls([ToolCall::new(
            "delegate",
            json!({"task": "Write."}),
        )
        .with_id("a@b")]))
        .turn(calls([write("a.txt", "a").with_id("a@b")]))
        .say("Inner.")
        .say("Outer.");
    let host = Host::new(model);
    let mut editor = host.editor().await;
    let prompt = editor.begin("Go.").await;
    let question = editor.question().await;
    editor.choose(&question, "allow_once").await;
    assert_eq!(editor.stop_reason(prompt).await, "end_turn");

    let calls = Value::from_iter(
        editor
            .calls()
            .iter()
            .map(|it| json!([it["title"], it["status"]])),
    );
    assert_eq!(
        calls,
        json!([
            ["Delegate: Write.", "completed"],
            ["Write a.txt", "completed"]
        ])
    );
    assert_eq!(editor.text("agent_message_chunk"), "Outer.");
}

#[tokio::test]
async fn neither_always_nor_accepted_edits_answer_a_policy_that_asks_beside_the_rules() {
    let deploy = |to| ToolCall::new("deploy", json!({"to": to}));
    let turn = [deploy("test"), deploy("live"), write("live", "x")];
    let mut host = Host::new(model().turn(calls(turn)).say("Done."));
    let tool = FnTool::new("deploy", "Deploys.", |_: Target, _| async { Ok("done") });
    let guard = |call: &Proposal| {
        let mut values = call.preparation.arguments.values();
        match values.any(|value| value == "live") {
            true => Verdict::Ask("That is live.".into()),
            false => Verdict::Pass,
        }
    };
    host.toolbox = host.toolbox.with_tool(tool).unwrap();
    host.toolbox = host.toolbox.with_policy("guard", guard);
    host.mode = Mode::AcceptEdits;
    let mut editor = host.editor().await;
    let prompt = editor.begin("Go.").await;
    for option in ["allow_always", "reject_once", "reject_once"] {
        let question = editor.question().await;
        editor.choose(&question, option).await;
    }
    editor.stop_reason(prompt).await;
    assert_eq!(host.results()[0], "done");
    assert!(host.results()[1].starts_with("Error (denied)"));
    assert_eq!(host.read("live"), None);
}

#[derive(serde::Deserialize, schemars::JsonSchema)]
struct Target {
    #[allow(dead_code, reason = "only the policy reads it")]
    to: String,
}

#[tokio::test]
async fn read_only_mode_reads_and_plans_and_binds_sub_agents_but_no_other_session() {
    let model = model()
        .call("write_todos", json!({"todos": [{"content": "Look"}]}))
        .call("read_file", json!({"path": "a.txt"}))
        .call("delegate", json!({"task": "Write."}))
        .turn(calls([write("b.txt", "b")]))
        .say("Inner.")
        .say("Outer.")
        .turn(calls([write("c.txt", "c")]))
        .say("Done.");
    let mut host = Host::new(model);
    host.rules = Rules::allow_all();
    host.write("a.txt", "a");
    let mut editor = host.editor().await;
    editor.set_mode("read_only").await;
    editor.prompt("Go.").await;
    let statuses = Value::from_iter(editor.calls().iter().map(|call| call["status"].clone()));
    assert_eq!(
        statuses,
        json!(["completed", "completed", "completed", "failed"])
    );
    assert_eq!(host.read("b.txt"), None);

    editor.new_session(&host.project()).await;
    editor.prompt("Write.").await;
    assert_eq!(host.read("c.txt").unwrap(), "c");
}

#[tokio::test]
async fn accepted_edits_are_those_of_each_file_tool_and_of_a_sub_agent() {
    let edit = json!({"path": "dir/a", "old_text": "a", "new_text": "b"});
    let model = model()
        .call("delegate", json!({"task": "Write."}))
        .turn(calls([write("dir/a", "a"), write("gone", "x")]))
        .call("edit_file", edit)
        .call("move_file", json!({"source": "dir/a", "destination": "b"}))
        .call("delete_file", json!({"path": "gone"}));
    let mut host = Host::new(model.say("Inner.").say("Outer."));
    host.mode = Mode::AcceptEdits;
    let mut editor = host.editor().await;
    editor.prompt("Go.").await;
    for call in editor.calls() {
        assert_eq!(call["status"], "completed", "{call}");
    }
    assert_eq!(host.read("b").unwrap(), "b");
    assert_eq!(host.read("gone"), None);
}
