//! Programs that die, with reconnection on.

use std::fs;

use crate::*;

#[tokio::test]
async fn a_call_with_effects_is_not_repeated_and_the_next_restarts_the_server() {
    let mut host = Host::new();
    host.start(host.mock("fragile").reconnect().trust_read_only_hints())
        .await;
    let result = host.call("die", json!({})).await;
    assert_fails(&result, "mcp_closed", &["code 3", "may have taken effect"]);

    let results = tokio::join!(host.call("echo", json!({})), host.call("echo", json!({})));
    assert_eq!([results.0.text(), results.1.text()], ["echo {}"; 2]);
    assert_eq!(
        [host.count_in_log("die"), host.count_in_log("start")],
        [1, 2]
    );
}

#[tokio::test]
async fn a_read_only_call_is_repeated_only_if_the_claim_is_trusted() {
    for (is_trusted, calls) in [(false, 1), (true, 2)] {
        let mut host = Host::new();
        let builder = host.mock("fragile").reconnect();
        host.start(if is_trusted {
            builder.trust_read_only_hints()
        } else {
            builder
        })
        .await;
        fs::write(host.dir.path().join("doomed"), "").unwrap();
        let result = host.call("echo", json!({})).await;
        assert_eq!(result.error().is_none(), is_trusted, "{result:?}");
        assert_eq!(host.count_in_log("echo"), calls);
    }
}

#[tokio::test]
async fn a_last_answer_counts_without_its_newline() {
    let mut host = Host::new();
    host.start(host.mock("fragile")).await;
    assert_eq!(host.call("exit", json!({})).await.text(), "[no output]");
}

#[tokio::test]
async fn a_server_that_stays_down_is_tried_a_few_times_and_again_later() {
    let mut host = Host::new();
    let server = host.start(host.mock("fragile").reconnect()).await;
    let broken = host.dir.path().join("broken");
    fs::write(&broken, "").unwrap();
    host.call("die", json!({})).await;

    let result = host.call("echo", json!({})).await;
    assert_fails(&result, "mcp_closed", &["fatal: bad token", "did not run"]);
    assert_eq!(host.count_in_log("start"), 1 + 6);

    fs::remove_file(broken).unwrap();
    assert_eq!(host.call("echo", json!({})).await.text(), "echo {}");

    server.shutdown().await;
    assert_fails(
        &host.call("echo", json!({})).await,
        "mcp_closed",
        &["shut down"],
    );
    assert!(host.server_is_gone());
}

#[tokio::test]
async fn a_restarted_server_is_asked_for_its_tools() {
    let mut host = Host::new();
    let list = host.dir.path().join("tools");
    fs::write(&list, "die echo").unwrap();
    let server = host.start(host.mock("changing").reconnect()).await;
    host.call("die", json!({})).await;
    fs::write(&list, "echo new").unwrap();
    host.call("echo", json!({})).await;
    eventually(|| offers(&server, "new")).await;
}
