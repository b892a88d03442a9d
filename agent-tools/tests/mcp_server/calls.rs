//! Listing and calling tools.

use std::io;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use agent_core::Toolbox;
use agent_core::message::JsonObject;
use agent_core::tool::{FnTool, ToolContext, ToolError};
use agent_core::toolbox::{Proposal, Verdict};
use agent_jail::net::NetPolicy;
use agent_tools::fetch::{FetchSettings, web_fetch};
use agent_tools::files::FileTools;
use serde_json::{Value, json};

use crate::clients::{ADA, Identity, Piped, Site, notification, tokens};
use crate::conformance::image_tool;
use crate::*;

async fn connect(toolbox: Toolbox) -> Piped {
    Piped::connect(server(), toolbox, Identity::new("2025-11-25")).await
}

#[tokio::test]
async fn every_version_of_the_protocol_works_on_both_transports() {
    let project = Project::new();
    project.write("a.txt", "low tide\n");
    let shared = project.clone();
    let site = Site::start(server().http(tokens(), move |_| Ok(shared.files()))).await;
    for version in WITH_SESSIONS.into_iter().chain([STATELESS]) {
        let mut piped = Piped::connect(server(), project.files(), Identity::new(version)).await;
        let mut remote = site.connect(ADA, Identity::new(version)).await;
        let arguments = json!({"path": "a.txt"});
        for reply in [
            piped.call("read_file", arguments.clone()).await,
            remote.call("read_file", arguments).await,
        ] {
            assert!(text(&reply).contains("low tide"), "{version}: {reply}");
            assert_eq!(reply["result"]["isError"], false);
        }
    }
}

#[tokio::test]
async fn the_server_introduces_itself_and_offers_its_newest_version_for_an_unknown_one() {
    let server = server().with_instructions("Read first.");
    let mut client = Piped::start(server, Toolbox::new(), Identity::new("2099-01-01"));
    let reply = client.ask("initialize", client.identity.greeting()).await;
    let expected = json!({
        "protocolVersion": "2025-11-25",
        "capabilities": {"tools": {"listChanged": true}},
        "serverInfo": {"name": "tools", "version": "1.2.3"},
        "instructions": "Read first.",
    });
    assert_eq!(reply["result"], expected);
}

#[tokio::test]
async fn annotations_say_what_each_tool_can_do() {
    let project = Project::new();
    let files = FileTools::new(project.jail());
    let fetch = web_fetch(NetPolicy::default(), FetchSettings::default()).unwrap();
    let toolbox = project.files_and_shell();
    let toolbox = toolbox
        .with_tools([files.delete_file(), files.move_file()])
        .unwrap();
    let toolbox = toolbox.with_tools([fetch, saying("plain", ""), saying("append", "").additive()]);
    let list = connect(toolbox.unwrap())
        .await
        .ask("tools/list", json!({}))
        .await;

    let marked = |hint: &str| {
        let tools = list["result"]["tools"].as_array().unwrap().iter();
        let tools = tools.filter(|tool| tool["annotations"][hint].as_bool().unwrap());
        tools
            .map(|tool| tool["name"].as_str().unwrap())
            .collect::<Vec<_>>()
            .join(" ")
    };
    assert_eq!(
        marked("readOnlyHint"),
        "read_file search_files list_dir stat_file list_jobs read_job wait_job web_fetch"
    );
    assert_eq!(
        marked("destructiveHint"),
        "write_file edit_file multi_edit run_shell write_job stop_job delete_file move_file plain"
    );
    assert_eq!(
        marked("openWorldHint"),
        "run_shell write_job web_fetch plain append"
    );
    assert_eq!(
        marked("idempotentHint"),
        "read_file search_files list_dir stat_file write_file list_jobs read_job wait_job stop_job delete_file move_file web_fetch"
    );
}

async fn crash(_: (), _: ToolContext) -> Result<String, ToolError> {
    panic!("a fault in the tool")
}

#[tokio::test]
async fn a_failed_call_is_a_result_and_an_unknown_tool_an_error() {
    let project = Project::new();
    let toolbox = project
        .files()
        .with_tool(FnTool::new("crash", "Panics.", crash));
    let mut client = connect(toolbox.unwrap()).await;

    assert_fails(
        &client.call("read_file", json!({"path": "gone"})).await,
        "not_found",
    );
    assert_fails(
        &client.call("read_file", json!({"colour": 1})).await,
        "invalid_arguments",
    );
    assert_fails(
        &client.call("read_file", Value::Null).await,
        "invalid_arguments",
    );
    assert_fails(&client.call("crash", json!({})).await, "tool_exception");
    let unknown = client.call("nonesuch", json!({})).await;
    assert_eq!(unknown["error"]["code"], -32602);
    assert!(
        unknown["error"]["message"]
            .as_str()
            .unwrap()
            .contains("read_file")
    );
    assert_eq!(project.audit.records().len(), 5);
}

#[tokio::test]
async fn rules_redaction_and_audit_apply() {
    let project = Project::new();
    project.write("a.txt", "password: correct-horse-battery\n");
    let only_reads = |call: &Proposal| match call.tool.read_only {
        true => Verdict::Pass,
        false => Verdict::Deny("Look only.".into()),
    };
    let toolbox = project.files().with_policy("only reads", only_reads);
    toolbox.redactor().register("correct-horse-battery");
    let mut client = connect(toolbox).await;

    let read = client.call("read_file", json!({"path": "a.txt"})).await;
    assert!(text(&read).contains("password: [REDACTED]"), "{read}");
    let write = client
        .call("write_file", json!({"path": "b.txt", "content": ""}))
        .await;
    assert_fails(&write, "denied");
    assert_eq!(project.read("b.txt"), None);

    assert_eq!(project.error_codes(), [None, Some("denied".into())]);
    let records = project.audit.records();
    assert!(records[0].session.is_some());
    assert_eq!(records[0].session, records[1].session);
}

#[tokio::test]
async fn images_pass() {
    let mut client = connect(Toolbox::new().with_tool(image_tool()).unwrap()).await;
    let reply = client.call("test_image_content", json!({})).await;
    let image = &reply["result"]["content"][1];
    assert_eq!(image["type"], "image");
    assert_eq!(image["mimeType"], "image/png");
    assert!(image["data"].as_str().unwrap().starts_with("iVBORw0KGgo"));
}

#[tokio::test]
async fn a_command_reports_progress_and_dies_when_cancelled() {
    let project = Project::new();
    let mut client = connect(project.files_and_shell()).await;
    let linger = with_progress(call("run_shell", json!({"command": LINGER})));
    let id = client.begin("tools/call", linger).await;
    let progress = client.next().await;
    assert_eq!(
        progress["params"],
        json!({"progressToken": "token", "progress": 3.0, "message": "up\n"})
    );
    assert!(project.lingers());

    client
        .send(&notification("cancelled", json!({"requestId": id})))
        .await;
    eventually(|| !project.lingers()).await;
    let next = client
        .call("run_shell", json!({"command": "echo still here"}))
        .await;
    assert!(text(&next).contains("still here"));
    assert_eq!(client.finish().await, [] as [Value; 0]);
    assert!(project.error_codes().contains(&Some("cancelled".into())));
}

#[tokio::test]
async fn a_client_at_its_limit_can_cancel_a_running_call_and_a_waiting_one() {
    let project = Project::new();
    let server = server().with_max_calls(1);
    let identity = Identity::new("2025-11-25");
    let mut client = Piped::connect(server, project.files_and_shell(), identity).await;
    let shell = |command| call("run_shell", json!({"command": command}));
    let running = client.begin("tools/call", shell(LINGER)).await;
    eventually(|| project.lingers()).await;
    let waiting = client.begin("tools/call", shell("touch ran")).await;
    client.begin("tools/call", shell("echo last")).await;

    for id in [waiting, running] {
        let cancel = notification("cancelled", json!({"requestId": id}));
        client.send(&cancel).await;
    }
    assert!(text(&client.next().await).contains("last"));
    assert!(!project.lingers());
    assert_eq!(project.read("ran"), None);
}

#[tokio::test]
async fn a_call_waits_for_the_place_of_one_that_is_still_stopping() {
    let project = Project::new();
    let server = server().with_max_calls(1);
    let identity = Identity::new("2025-11-25");
    let mut client = Piped::connect(server, project.files_and_shell(), identity).await;
    let linger = call("run_shell", json!({"command": LINGER}));
    let id = client.begin("tools/call", linger).await;
    eventually(|| project.lingers()).await;
    let cancel = notification("cancelled", json!({"requestId": id}));
    client.send(&cancel).await;
    assert_eq!(
        text(&client.call("list_jobs", json!({})).await),
        "[no jobs]"
    );
}

#[tokio::test]
async fn jobs_end_with_the_input() {
    let project = Project::new();
    let mut client = connect(project.files_and_shell()).await;
    client
        .call("run_shell", json!({"command": LINGER, "background": true}))
        .await;
    eventually(|| project.lingers()).await;
    client.finish().await;
    eventually(|| !project.lingers()).await;
}

#[tokio::test]
async fn a_command_dies_when_the_host_stops_serving_or_the_client_stops_reading() {
    for host_stops in [true, false] {
        let project = Project::new();
        let mut client = connect(project.files_and_shell()).await;
        client
            .begin("tools/call", call("run_shell", json!({"command": LINGER})))
            .await;
        eventually(|| project.lingers()).await;
        if host_stops {
            client.served.abort();
        } else {
            client.output = Piped::start(server(), Toolbox::new(), Identity::new(STATELESS)).output;
            client.begin("ping", json!({})).await;
            soon(&mut client.served).await.unwrap().unwrap();
        }
        eventually(|| !project.lingers()).await;
    }
}

#[tokio::test]
async fn a_call_that_outlasts_the_input_is_still_answered() {
    // rmcp by itself gives up after five seconds.
    let slow = |_: (), _| async {
        tokio::time::sleep(Duration::from_secs(6)).await;
        Ok("at last")
    };
    let mut client = connect(
        Toolbox::new()
            .with_tool(FnTool::new("slow", "", slow))
            .unwrap(),
    )
    .await;
    client.begin("tools/call", call("slow", json!({}))).await;
    assert_eq!(text(&client.finish().await[0]), "at last");
}

#[tokio::test]
async fn a_file_of_requests_is_answered_whole_and_takes_effect_in_order() {
    let project = Project::new();
    let server = server()
        .with_max_calls(8)
        .with_ordering_timeout(Duration::MAX);
    let mut client = Piped::connect(server, project.files(), Identity::new("2025-06-18")).await;
    client
        .call("write_file", json!({"path": "n", "content": "<0>"}))
        .await;
    for n in 0..50 {
        let edit =
            json!({"path": "n", "old_text": format!("<{n}>"), "new_text": format!("<{}>", n + 1)});
        client.begin("tools/call", call("edit_file", edit)).await;
        client
            .begin("tools/call", call("read_file", json!({"path": "n"})))
            .await;
    }
    let mut replies = client.finish().await;
    replies.sort_by_key(|reply| reply["id"].as_u64());
    assert_eq!(replies.len(), 100);
    for (n, pair) in (1..).zip(replies.chunks(2)) {
        assert!(text(&pair[1]).contains(&format!("<{n}>")), "{pair:?}");
    }
}

#[tokio::test]
async fn requests_that_wait_for_room_are_read_only_up_to_a_bound() {
    let (wait, release) = waiting();
    let toolbox = Toolbox::new().with_tool(wait).unwrap();
    let server = server().with_max_calls(1);
    let mut client = Piped::connect(server, toolbox, Identity::new("2025-11-25")).await;
    client.begin("tools/call", call("wait", json!({}))).await;
    let large = json!({"_meta": {"padding": "x".repeat(1 << 20)}});
    let mut flood = Box::pin(async {
        for _ in 0..4 {
            client.begin("ping", large.clone()).await;
        }
    });
    let early = tokio::time::timeout(Duration::from_secs(1), &mut flood);
    assert!(early.await.is_err());

    release.send_replace(true);
    soon(flood).await;
    assert_eq!(client.finish().await.len(), 5);
}

#[tokio::test]
async fn a_long_call_holds_back_no_other() {
    let (wait, release) = waiting();
    let mut client = connect(
        Toolbox::new()
            .with_tools([wait, saying("hello", "hi")])
            .unwrap(),
    )
    .await;
    client.begin("tools/call", call("wait", json!({}))).await;
    assert_eq!(text(&client.call("hello", json!({})).await), "hi");
    release.send_replace(true);
    assert_eq!(text(&client.next().await), "released");
}

#[tokio::test]
async fn a_client_is_told_when_the_tools_change() {
    for version in ["2025-11-25", STATELESS] {
        let source = Growing::default();
        let toolbox = Toolbox::new().with_source(source.clone());
        let mut client = Piped::connect(server(), toolbox, Identity::new(version)).await;
        if version == STATELESS {
            let wanted = json!({"notifications": {"toolsListChanged": true}});
            client.begin("subscriptions/listen", wanted).await;
            assert_eq!(
                client.next().await["method"],
                "notifications/subscriptions/acknowledged"
            );
        }
        assert_eq!(
            client.ask("tools/list", json!({})).await["result"]["tools"],
            json!([])
        );

        source.add("late");
        assert_eq!(
            client.next().await["method"],
            "notifications/tools/list_changed"
        );
        assert_eq!(
            client.ask("tools/list", json!({})).await["result"]["tools"][0]["name"],
            "late"
        );
        assert_eq!(text(&client.call("late", json!({})).await), "here");
        client.finish().await;
    }
}

#[derive(Clone, Default)]
struct Log(Arc<Mutex<Vec<u8>>>);

impl io::Write for Log {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.0.lock().unwrap().write(bytes)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

#[tokio::test]
async fn the_hosts_log_has_what_tools_log_and_no_message() {
    let log = Log::default();
    let writer = log.clone();
    let subscriber = tracing_subscriber::fmt().with_max_level(tracing::Level::TRACE);
    // A global one, as only that would reach rmcp's tasks. No other test sets one.
    subscriber.with_writer(move || writer.clone()).init();
    let toolbox = || {
        let echo = |arguments: JsonObject, cx: ToolContext| async move {
            tracing::info!("the tool's own line");
            cx.progress().report("canary-progress\n");
            Ok(format!("canary-result of {}", arguments.len()))
        };
        Toolbox::new()
            .with_tool(FnTool::new("echo", "", echo))
            .unwrap()
    };
    let site = Site::start(server().http(tokens(), move |_| Ok(toolbox()))).await;
    for version in ["2025-11-25", STATELESS] {
        let echo = with_progress(call("echo", json!({"word": "canary-argument"})));
        let mut piped = Piped::connect(server(), toolbox(), Identity::new(version)).await;
        piped.begin("tools/call", echo.clone()).await;
        assert_eq!(text(&piped.finish().await[1]), "canary-result of 1");
        let mut remote = site.connect(ADA, Identity::new(version)).await;
        let mut messages = remote.begin("tools/call", echo).await;
        messages.next().await;
        assert_eq!(text(&messages.next().await), "canary-result of 1");
    }
    let log = String::from_utf8_lossy(&log.0.lock().unwrap()).into_owned();
    assert_eq!(log.matches("the tool's own line").count(), 4);
    assert_eq!(
        log.lines()
            .find(|line| line.contains("canary") || line.contains(ADA)),
        None
    );
}
