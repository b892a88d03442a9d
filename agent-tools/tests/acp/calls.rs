use agent_core::tool::{FnTool, ToolContext};
use agent_tools::permissions::Rule;

use crate::*;

const TOKEN: &str = "ghp_0123456789abcdefghijABCDEFGHIJ012345";

#[tokio::test]
async fn calls_have_titles_kinds_locations_and_results() {
    let model = model()
        .call("read_file", json!({"file_path": "./a.txt"}))
        .call("search_files", json!({"pattern": "one", "path": "."}))
        .call(
            "move_file",
            json!({"source": "a.txt", "destination": "b.txt"}),
        )
        .call("read_file", json!({"path": "../state"}))
        .call("no_such_tool", json!({}))
        .say("Done.");
    let host = Host::allowing_all(model);
    host.write("a.txt", "one ``` two\n");
    // The editor knows the project by a link.
    let link = host.dir.path().join("link");
    std::os::unix::fs::symlink(host.project(), &link).unwrap();
    let mut editor = Editor::connect(host.agent()).await;
    editor.new_session(&link).await;
    editor.prompt("Go.").await;

    let calls = editor.calls();
    let summary = |call: &Value| {
        json!([
            call["title"],
            call["kind"],
            call["status"],
            call["locations"]
        ])
    };
    let [a, b] = ["a.txt", "b.txt"].map(|name| json!({"path": link.join(name)}));
    assert_eq!(
        Value::from_iter(calls.iter().map(summary)),
        json!([
            ["Read a.txt", "read", "completed", [a]],
            ["Search one", "search", "completed", [{"path": link}]],
            ["Move a.txt to b.txt", "move", "completed", [a, b]],
            ["Read ../state", "read", "failed", null],
            ["no_such_tool", null, "failed", null],
        ])
    );
    let output = calls[0]["content"][0]["content"]["text"].as_str().unwrap();
    assert!(
        output.starts_with("````\n") && output.contains("one ``` two"),
        "{output}"
    );
}

#[tokio::test]
async fn a_diff_has_whole_files_without_secrets_or_else_the_lines_around_each_change() {
    let edit = |path| json!({"path": path, "old_text": "old", "new_text": "new"});
    let model = model()
        .turn(calls([write("new.txt", "fresh")]))
        .call("edit_file", edit("small.txt"))
        .call("edit_file", edit("large.txt"))
        .call("delete_file", json!({"path": "new.txt"}))
        .say("Done.");
    let mut host = Host::new(model);
    host.rules = Rules::allow_all();
    let filler = "line\r\n".repeat(20);
    host.write(
        "small.txt",
        &format!("\u{feff}{SECRET} {TOKEN}\r\n{filler}old\r\n{filler}"),
    );
    host.write("large.txt", &format!("{}old\n", "line\n".repeat(200_000)));
    let mut editor = host.editor().await;
    editor.prompt("Go.").await;

    let calls = editor.calls();
    let diff = |index: usize, path: &str| {
        let diff = &calls[index]["content"][0];
        assert_eq!(
            diff["path"],
            json!(host.project().join(path)),
            "{:#}",
            calls[index]
        );
        (diff["oldText"].as_str(), diff["newText"].as_str().unwrap())
    };
    assert_eq!(diff(0, "new.txt"), (None, "fresh"));
    let whole = |word| format!("[REDACTED] [REDACTED]\r\n{filler}{word}\r\n{filler}");
    assert_eq!(diff(1, "small.txt"), (Some(&*whole("old")), &*whole("new")));
    assert_eq!(
        diff(2, "large.txt"),
        (Some("line\nline\nline\nold\n"), "line\nline\nline\nnew\n")
    );
    assert_eq!(diff(3, "new.txt"), (Some("fresh"), ""));
    let all = Value::from(editor.leave().await).to_string();
    assert!(!all.contains(SECRET) && !all.contains(TOKEN));
}

#[tokio::test]
async fn progress_is_shown_while_a_call_runs_and_a_cancel_ends_it() {
    let noisy = FnTool::new("build", "Builds.", |_: (), cx: ToolContext| async move {
        for line in 0..20_000 {
            cx.progress().report(&format!("line {line}\n"));
        }
        cx.cancellation().cancelled().await;
        Ok("stopped")
    });
    let mut host = Host::allowing_all(model().call("build", json!({})).say("Again."));
    host.toolbox = host.toolbox.with_tool(noisy).unwrap();
    let mut editor = host.editor().await;
    let prompt = editor.begin("Build.").await;
    let update = editor
        .next(|it| it.to_string().contains("line 19990"))
        .await;
    assert!(update.to_string().len() < 24 << 10);
    assert_eq!(editor.calls()[0]["status"], "in_progress");

    editor.cancel().await;
    assert_eq!(editor.stop_reason(prompt).await, "cancelled");
    assert_ne!(editor.calls()[0]["status"], "in_progress");
    editor.prompt("Go on.").await;
}

#[tokio::test]
async fn the_plan_follows_the_task_list_through_an_undo_and_ids_are_never_reused() {
    let plan = |status| {
        let todos = json!({"todos": [{"content": "Test", "status": status}]});
        calls([ToolCall::new("write_todos", todos).with_id("call")])
    };
    let model = model()
        .turn(plan("in_progress"))
        .say("One.")
        .turn(plan("done"))
        .say("Two.");
    let host = Host::new(model);
    let mut editor = host.editor().await;
    for line in ["Plan.", "/undo", "Plan again."] {
        editor.prompt(line).await;
    }

    let plans = Value::from_iter(
        editor
            .updates("plan")
            .iter()
            .map(|plan| plan["entries"].clone()),
    );
    let entry = |status| json!([{"content": "Test", "priority": "medium", "status": status}]);
    assert_eq!(plans, json!([entry("in_progress"), [], entry("completed")]));
    let calls = editor.calls();
    assert_ne!(calls[0]["toolCallId"], calls[1]["toolCallId"]);
}

#[tokio::test]
async fn no_call_shows_a_denied_file_or_part_of_a_key() {
    let edit = |path| json!({"path": path, "old_text": "old", "new_text": "new"});
    let mut model = model();
    for path in [".env", "private", "link", "small.txt", "large.txt"] {
        model = model
            .call("edit_file", edit(path))
            .call("move_file", json!({"source": path, "destination": "out"}))
            .call("delete_file", json!({"path": "out"}));
    }
    let model = model.turn(calls([write(SECRET, &format!("{SECRET} {TOKEN}"))]));
    let mut host = Host::allowing_all(model.say("Done."));
    host.rules = Rules::default().deny(Rule::read("private").unwrap());
    host.write(".env", "canary\nold\n");
    host.write("private", "canary\nold\n");
    std::os::unix::fs::symlink("private", host.project().join("link")).unwrap();
    let body = "MIIEvQIBADANBgkqhkiG9w0BAQEFAASCBKcwggSjAgEAAoIBAQC7canary0123456\n".repeat(9);
    let key = format!(
        "let key = r\"\n-----BEGIN PRIVATE KEY-----\n{body}-----END PRIVATE KEY-----\nold\n"
    );
    host.write("small.txt", &key);
    host.write("large.txt", &(key + &"line\n".repeat(110_000)));
    let mut editor = host.editor().await;
    editor.prompt("Go.").await;
    for edit in [&editor.calls()[9], &editor.calls()[12]] {
        assert_eq!(edit["content"][0]["type"], "diff", "{edit}");
    }
    let session = editor.session.clone();
    editor.load(&session, &host.project()).await;

    for message in editor.leave().await {
        let message = message.to_string();
        let leaks = ["canary", SECRET, TOKEN].map(|secret| message.contains(secret));
        assert_eq!(leaks, [false; 3], "{message:.2000}");
    }
}
