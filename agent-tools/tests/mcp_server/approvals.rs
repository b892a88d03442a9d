//! Calls that need a person.

use agent_core::Toolbox;
use agent_core::audit::Decider;
use agent_core::toolbox::{Proposal, Verdict};
use serde_json::{Value, json};

use crate::clients::{ADA, BOB, Identity, Piped, Site, notification, tokens};
use crate::{Project, STATELESS, assert_fails, call, server, text};

fn asking(project: &Project) -> Toolbox {
    project
        .files()
        .with_policy("asks", |_: &Proposal| Verdict::Ask("It writes.".into()))
}

fn write(path: &str) -> Value {
    call("write_file", json!({"path": path, "content": "new\n"}))
}

fn yes() -> Value {
    json!({"action": "accept", "content": {"approve": true}})
}

/// Returns the question too.
async fn asked(project: &Project) -> (Piped, Value) {
    let identity = Identity::new("2025-11-25").with_elicitation();
    let mut client =
        Piped::connect(server().with_client_approvals(), asking(project), identity).await;
    client.begin("tools/call", write("a")).await;
    let question = client.next().await;
    assert_eq!(question["method"], "elicitation/create");
    (client, question)
}

async fn answer(client: &mut Piped, question: &Value, answer: Value) -> Value {
    client
        .send(&json!({"jsonrpc": "2.0", "id": question["id"], "result": answer}))
        .await;
    client.next().await
}

#[tokio::test]
async fn a_call_is_denied_unless_the_host_trusts_the_client_to_ask_and_it_can() {
    let project = Project::new();
    for version in ["2025-11-25", STATELESS] {
        let cases = [
            (server(), Identity::new(version).with_elicitation()),
            (server().with_client_approvals(), Identity::new(version)),
        ];
        for (server, identity) in cases {
            let mut client = Piped::connect(server, asking(&project), identity).await;
            let reply = client.ask("tools/call", write("a")).await;
            assert_eq!(
                text(&reply),
                "Error (denied): This call needs approval: It writes."
            );
        }
    }
    assert_eq!(project.read("a"), None);
    assert_eq!(project.error_codes(), vec![Some("denied".into()); 4]);
}

#[tokio::test]
async fn the_user_sees_the_change_and_only_a_plain_yes_runs_it() {
    let project = Project::new();
    let refusals = [
        json!({"action": "decline", "content": {"approve": true}}),
        json!({"action": "cancel"}),
        json!({"action": "accept"}),
        json!({"action": "accept", "content": {"approve": false}}),
        json!({"nonsense": 1}),
    ];
    for refusal in refusals {
        let (mut client, question) = asked(&project).await;
        assert_fails(&answer(&mut client, &question, refusal).await, "denied");
        assert_eq!(project.read("a"), None);
    }

    let (mut client, question) = asked(&project).await;
    let message = question["params"]["message"].as_str().unwrap();
    assert!(
        message.contains("It writes.\n") && message.contains("\n+new"),
        "{message}"
    );
    answer(&mut client, &question, yes()).await;
    assert_eq!(project.read("a").unwrap(), "new\n");
}

#[tokio::test]
async fn an_approval_does_not_cover_a_file_that_changed_meanwhile() {
    let project = Project::new();
    let (mut client, question) = asked(&project).await;
    project.write("a", "theirs\n");
    assert_fails(
        &answer(&mut client, &question, yes()).await,
        "stale_approval",
    );
    assert_eq!(project.read("a").unwrap(), "theirs\n");
}

#[tokio::test]
async fn a_question_that_outlives_the_input_is_a_denial() {
    let project = Project::new();
    let (client, _) = asked(&project).await;
    assert_fails(&client.finish().await[0], "denied");
}

#[tokio::test]
async fn a_stateless_approval_holds_once_for_one_call_of_one_user() {
    let project = Project::new();
    let shared = project.clone();
    let server = server().with_client_approvals();
    let site = Site::start(server.http(tokens(), move |_| Ok(asking(&shared)))).await;
    let identity = Identity::new(STATELESS).with_elicitation();
    let mut ada = site.connect(ADA, identity.clone()).await;
    let mut bob = site.connect(BOB, identity).await;
    let approved = |path, question: &Value| {
        let mut repeat = write(path);
        repeat["requestState"] = question["result"]["requestState"].clone();
        repeat["inputResponses"] = json!({"approve": yes()});
        repeat
    };

    let unasked = ada.ask("tools/call", approved("a", &Value::Null)).await;
    assert_eq!(unasked["result"]["resultType"], "input_required");
    let other_call = ada.ask("tools/call", approved("b", &unasked)).await;
    assert_eq!(other_call["error"]["code"], -32602);
    let question = ada.ask("tools/call", write("a")).await;
    let other_user = bob.ask("tools/call", approved("a", &question)).await;
    assert_eq!(other_user["error"]["code"], -32602);
    assert_eq!(project.read("a").or(project.read("b")), None);

    ada.ask("tools/call", approved("a", &question)).await;
    assert_eq!(project.read("a").unwrap(), "new\n");
    let again = ada.ask("tools/call", approved("a", &question)).await;
    assert_eq!(again["error"]["code"], -32602);
    let records = project.audit.records();
    assert!(
        matches!(&records[0].decided_by, Some(Decider::Person { name, .. }) if name.as_deref() == Some("ada"))
    );
}

#[tokio::test]
async fn an_answer_is_heard_behind_a_call_that_waits_for_room() {
    let project = Project::new();
    let server = server().with_client_approvals().with_max_calls(1);
    let identity = Identity::new("2025-11-25").with_elicitation();
    let mut client = Piped::connect(server, asking(&project), identity).await;
    client.begin("tools/call", write("a")).await;
    client.begin("tools/call", write("b")).await;
    for _ in 0..2 {
        let question = client.next().await;
        let reply = answer(&mut client, &question, yes()).await;
        assert_eq!(reply["result"]["isError"], false, "{reply}");
    }
}

#[tokio::test]
async fn cancelling_a_call_withdraws_its_question() {
    let project = Project::new();
    let (mut client, question) = asked(&project).await;
    let cancel = notification("cancelled", json!({"requestId": 2}));
    client.send(&cancel).await;
    let withdrawal = client.next().await;
    assert_eq!(withdrawal["method"], "notifications/cancelled");
    assert_eq!(withdrawal["params"]["requestId"], question["id"]);

    let late = json!({"jsonrpc": "2.0", "id": question["id"], "result": yes()});
    client.send(&late).await;
    client.finish().await;
    assert_eq!(project.read("a"), None);
}
