//! What a server announces: progress, and changes to its tools.

use std::sync::Arc;

use crate::*;

#[tokio::test]
async fn progress_reaches_its_own_call_redacted() {
    let mut host = Host::new();
    host.start(
        host.mock("fragile")
            .secret_env("TOKEN", "open-sesame".into()),
    )
    .await;
    assert_eq!(host.progress_of("count").await, "[1]\n[1.5/2] [REDACTED]\n");
}

#[tokio::test]
async fn a_change_of_tools_is_followed_and_spares_the_others() {
    let mut host = Host::new();
    let server = host.start(host.mock("changing")).await;
    let first = server.tools().remove(0);

    host.call("become", json!({"tools": "one two"})).await;
    eventually(|| offers(&server, "one")).await;
    host.call("become", json!({"tools": "two"})).await;
    eventually(|| !offers(&server, "one")).await;
    assert!(offers(&server, "two") && Arc::ptr_eq(&first, &server.tools()[0]));
}

#[tokio::test]
async fn a_change_offers_nothing_that_only_left_out() {
    let mut host = Host::new();
    std::fs::write(host.dir.path().join("tools"), "one").unwrap();
    let server = host
        .start(host.mock("changing").only(["become", "one"]))
        .await;
    host.call("become", json!({"tools": "two"})).await;
    eventually(|| !offers(&server, "one")).await;
    assert_eq!(server.tools().len(), 1);
}

#[tokio::test]
async fn a_model_can_use_a_tool_in_the_turn_after_the_call_that_made_it() {
    let host = Host::new();
    let server = host
        .mock("changing")
        .start(&host.sandbox, host.toolbox.redactor());
    let toolbox = host.toolbox.clone().with_source(server.await.unwrap());
    let changed = toolbox.tools_changed();
    let model = ScriptedProvider::new()
        .call("mock__become", json!({"tools": "one"}))
        .call("mock__one", json!({}))
        .say("Done.");
    let agent = Agent::new(model).with_toolbox(toolbox);
    assert!(agent.run("Go.").await.status.is_ok());
    assert_eq!(host.count_in_log("one"), 1);
    tokio::time::timeout(PATIENCE, changed).await.unwrap();
}
