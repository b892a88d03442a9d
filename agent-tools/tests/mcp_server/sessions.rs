//! What each client has to itself over HTTP, and for how long.

use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use agent_core::Toolbox;
use agent_tools::mcp_server::HttpServiceBuilder;
use reqwest::Method;
use serde_json::json;

use crate::clients::{ADA, BOB, Identity, Messages, Remote, Site, notification, send, tokens};
use crate::*;

const LATEST_WITH_SESSIONS: &str = "2025-11-25";

fn with_shell(project: &Project) -> HttpServiceBuilder {
    let project = project.clone();
    server().http(tokens(), move |_| Ok(project.files_and_shell()))
}

async fn start_job(client: &mut Remote<'_>, project: &Project) {
    client
        .call("run_shell", json!({"command": LINGER, "background": true}))
        .await;
    eventually(|| project.lingers()).await;
}

async fn assert_apart(project: &Project, mut one: Remote<'_>, mut other: Remote<'_>) {
    one.call("run_shell", json!({"command": "export TIDE=high"}))
        .await;
    let echo = json!({"command": "echo tide=$TIDE."});
    assert!(text(&one.call("run_shell", echo.clone()).await).contains("tide=high."));
    assert!(text(&other.call("run_shell", echo).await).contains("tide=."));

    // The other's fresh read must not let the first overwrite what it has not seen.
    project.write("a", "first\n");
    one.call("read_file", json!({"path": "a"})).await;
    project.write("a", "second\n");
    other.call("read_file", json!({"path": "a"})).await;
    let write = json!({"path": "a", "content": "third\n"});
    assert_eq!(
        one.call("write_file", write.clone()).await["result"]["isError"],
        true
    );
    assert_eq!(
        other.call("write_file", write).await["result"]["isError"],
        false
    );
}

#[tokio::test]
async fn each_client_has_its_own_shell_and_its_own_record_of_what_it_read() {
    let project = Project::new();
    let site = Site::start(with_shell(&project)).await;
    let session = || site.connect(ADA, Identity::new(LATEST_WITH_SESSIONS));
    assert_apart(&project, session().await, session().await).await;

    let program = |token, name| {
        let mut identity = Identity::new(STATELESS);
        identity.program = name;
        site.connect(token, identity)
    };
    assert_apart(
        &project,
        program(ADA, "one").await,
        program(BOB, "one").await,
    )
    .await;
    assert_apart(
        &project,
        program(ADA, "two").await,
        program(ADA, "three").await,
    )
    .await;
}

#[tokio::test]
async fn by_default_a_stateless_client_is_sent_to_open_a_session() {
    let project = Project::new();
    let site = Site::start_as_it_is(with_shell(&project)).await;
    let mut client = site.connect(ADA, Identity::new(STATELESS)).await;
    let write = call("write_file", json!({"path": "a", "content": ""}));
    for (method, params) in [("server/discover", json!({})), ("tools/call", write)] {
        let mut refused = client.begin(method, params).await;
        assert_eq!(refused.response.status(), 400);
        assert!(refused.next().await.to_string().contains("Send initialize"));
    }
    assert_eq!(project.read("a"), None);
}

#[tokio::test]
async fn clients_share_neither_private_folders_nor_saved_output() {
    let project = Project::new();
    let site = Site::start(with_shell(&project)).await;
    let mut ada = site.connect(ADA, Identity::new(LATEST_WITH_SESSIONS)).await;
    let mut bob = site.connect(BOB, Identity::new(LATEST_WITH_SESSIONS)).await;
    let command = "yes canary | head -n 200000 | tee $TMPDIR/note $HOME/note";
    let reply = ada.call("run_shell", json!({"command": command})).await;
    let mut words = text(&reply).split([' ', '\n', '"', '`', ']', ';', ',']);
    let saved = words.find(|word| word.contains("agent-output-")).unwrap();

    for path in [saved.trim_end_matches('.'), "$TMPDIR/note", "$HOME/note"] {
        let head = json!({"command": format!("head -n 1 {path}")});
        let by_shell = bob.call("run_shell", head).await;
        assert!(!text(&by_shell).contains("canary"), "{path}");
        let by_tool = bob.call("read_file", json!({"path": path})).await;
        assert!(!text(&by_tool).contains("canary"), "{path}");
        if path != "$HOME/note" {
            let own = ada.call("read_file", json!({"path": path})).await;
            assert!(text(&own).contains("canary"), "{own}");
        }
    }
}

#[tokio::test]
async fn delete_ends_the_session_and_its_jobs() {
    let project = Project::new();
    let site = Site::start(with_shell(&project)).await;
    let mut client = site.connect(ADA, Identity::new(LATEST_WITH_SESSIONS)).await;
    start_job(&mut client, &project).await;
    assert!(
        send(client.request(Method::DELETE))
            .await
            .status()
            .is_success()
    );
    eventually(|| !project.lingers()).await;
    assert_eq!(client.status().await, 404);
}

#[tokio::test]
async fn a_session_ends_with_its_jobs_once_it_is_idle_and_no_sooner() {
    let idle = Duration::from_millis(300);
    let project = Project::new();
    let site = Site::start(with_shell(&project).idle_timeout(idle)).await;
    let mut client = site.connect(ADA, Identity::new(STATELESS)).await;
    let wanted = json!({"notifications": {"toolsListChanged": true}});
    let stream = client.begin("subscriptions/listen", wanted).await;
    start_job(&mut client, &project).await;
    tokio::time::sleep(3 * idle).await;
    assert!(project.lingers());

    drop(stream);
    eventually(|| !project.lingers()).await;
    assert_eq!(
        text(&client.call("list_jobs", json!({})).await),
        "[no jobs]"
    );
}

#[tokio::test]
async fn shutting_down_cancels_calls_and_takes_no_more() {
    for version in [LATEST_WITH_SESSIONS, STATELESS] {
        let project = Project::new();
        let site = Site::start(with_shell(&project)).await;
        let mut client = site.connect(ADA, Identity::new(version)).await;
        let linger = with_progress(call("run_shell", json!({"command": LINGER})));
        let mut messages = client.begin("tools/call", linger).await;
        messages.next().await;

        soon(site.service.shutdown()).await;
        assert!(!project.lingers());
        assert_eq!(project.error_codes(), [Some("cancelled".into())]);
        let greeting = site.initialize(&Identity::new(LATEST_WITH_SESSIONS));
        assert_eq!(send(greeting.bearer_auth(ADA)).await.status(), 503);
    }
}

#[tokio::test]
async fn a_command_dies_on_a_notification_in_a_session_and_on_hanging_up_without_one() {
    let project = Project::new();
    let site = Site::start(with_shell(&project)).await;
    let linger = call("run_shell", json!({"command": LINGER}));

    let mut client = site.connect(ADA, Identity::new(LATEST_WITH_SESSIONS)).await;
    let mut messages = client
        .begin("tools/call", with_progress(linger.clone()))
        .await;
    assert_eq!(messages.next().await["params"]["message"], "up\n");
    send(client.post(&notification("cancelled", json!({"requestId": 1})))).await;
    eventually(|| !project.lingers()).await;

    let mut client = site.connect(ADA, Identity::new(STATELESS)).await;
    for linger in [with_progress(linger.clone()), linger] {
        tokio::select! {
            () = async { client.begin("tools/call", linger).await.response.text().await.map(drop).unwrap() } => panic!("it ended"),
            () = eventually(|| project.lingers()) => {}
        }
        eventually(|| !project.lingers()).await;
    }
}

#[tokio::test]
async fn at_a_limit_only_a_users_own_idle_session_gives_way() {
    let service = server().http(tokens(), |_| Ok(Toolbox::new()));
    let site = Site::start(service.max_sessions(3).max_sessions_per_user(2)).await;
    let identity = Identity::new(LATEST_WITH_SESSIONS);
    let greet = async |token| {
        send(site.initialize(&identity).bearer_auth(token))
            .await
            .status()
    };
    let bob = site.connect(BOB, identity.clone()).await;
    let mut busy = site.connect(ADA, identity.clone()).await;
    let _stream = send(busy.request(Method::GET)).await;
    let mut idle = site.connect(ADA, identity.clone()).await;

    let newest = site.connect(ADA, identity.clone()).await;
    assert_eq!(idle.status().await, 404);
    assert_eq!(busy.status().await, 200);

    let _stream = send(newest.request(Method::GET)).await;
    assert_eq!(greet(ADA).await, 429);
    let bobs_stream = send(bob.request(Method::GET)).await;
    assert_eq!(bobs_stream.status(), 200);
    assert_eq!(greet(BOB).await, 503);
}

#[tokio::test]
async fn a_call_past_the_limit_is_refused() {
    let (wait, release) = waiting();
    let toolbox = Toolbox::new().with_tool(wait).unwrap();
    let site = Site::start(
        server()
            .with_max_calls(1)
            .http(tokens(), move |_| Ok(toolbox.clone())),
    )
    .await;
    let mut client = site.connect(ADA, Identity::new(STATELESS)).await;
    let mut first = client
        .begin("tools/call", with_progress(call("wait", json!({}))))
        .await;
    first.next().await;
    let second = client.call("wait", json!({})).await;
    assert!(
        second["error"]["message"]
            .as_str()
            .unwrap()
            .contains("1 at once"),
        "{second}"
    );

    release.send_replace(true);
    assert_eq!(text(&first.next().await), "released");
    assert_eq!(text(&client.call("wait", json!({})).await), "released");
}

#[tokio::test]
async fn an_id_is_refused_for_as_long_as_its_call_runs() {
    let (wait, release) = waiting();
    let toolbox = Toolbox::new().with_tools([wait, saying("hello", "hi")]);
    let toolbox = toolbox.unwrap();
    let site = Site::start(server().http(tokens(), move |_| Ok(toolbox.clone()))).await;
    let client = site.connect(ADA, Identity::new(LATEST_WITH_SESSIONS)).await;
    // Each clone counts its ids from the same number.
    let wait = with_progress(call("wait", json!({})));
    let mut first = client.clone().begin("tools/call", wait).await;
    first.next().await;
    let second = client.clone().call("hello", json!({})).await;
    assert_eq!(second["error"]["code"], -32600, "{second}");

    release.send_replace(true);
    assert_eq!(text(&first.next().await), "released");
    for _ in 0..20 {
        assert_eq!(text(&client.clone().call("hello", json!({})).await), "hi");
    }
}

#[tokio::test]
async fn a_toolbox_that_cannot_be_made_is_an_error_without_its_cause_and_is_tried_again() {
    let has_failed = AtomicBool::new(false);
    let make = move |_: &_| match has_failed.swap(true, Ordering::Relaxed) {
        false => Err("/srv/private is full".into()),
        true => Ok(Toolbox::new().with_tool(saying("hello", "hi"))?),
    };
    let site = Site::start(server().http(tokens(), make)).await;
    let mut client = site.connect(ADA, Identity::new(LATEST_WITH_SESSIONS)).await;
    let error = client.call("hello", json!({})).await["error"].to_string();
    assert!(
        error.contains("could not set up") && !error.contains("private"),
        "{error}"
    );
    assert_eq!(text(&client.call("hello", json!({})).await), "hi");
}

#[tokio::test]
async fn a_session_hears_of_changed_tools_on_its_stream() {
    let source = Growing::default();
    let toolbox = Toolbox::new().with_source(source.clone());
    let site = Site::start(server().http(tokens(), move |_| Ok(toolbox.clone()))).await;
    let mut client = site.connect(ADA, Identity::new("2025-06-18")).await;
    let mut stream = Messages::of(send(client.request(Method::GET)).await);
    client.ask("tools/list", json!({})).await;
    source.add("late");
    assert_eq!(
        stream.next().await["method"],
        "notifications/tools/list_changed"
    );
}
