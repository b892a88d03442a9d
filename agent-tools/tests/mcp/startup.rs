use crate::*;

fn names(host: &Host, wanted: impl Fn(bool) -> bool) -> Vec<&str> {
    host.toolbox
        .specs()
        .iter()
        .filter(|spec| wanted(spec.read_only))
        .map(|spec| spec.name.as_str())
        .collect()
}

#[tokio::test]
async fn read_only_hints_count_only_when_trusted() {
    let mut host = Host::new();
    host.start(host.named("doubted", "plain")).await;
    host.start(host.named("trusted", "current").trust_read_only_hints())
        .await;
    assert_eq!(names(&host, |read_only| read_only), ["trusted__echo"]);
    assert_eq!(names(&host, |_| true).len(), 16);
}

#[tokio::test]
async fn only_picks_from_a_list_too_long_to_offer() {
    let mut host = Host::new();
    assert_says(
        &host.failure(host.mock("plain").only(["ecko"])).await,
        &["no tool \"ecko\"", "\"echo\""],
    );
    host.start(host.mock("many").only(["t599", "t1"])).await;
    assert_eq!(names(&host, |_| true), ["mock__t1", "mock__t599"]);
}

#[tokio::test]
async fn definitions_are_made_portable_redacted_and_bounded() {
    let mut host = Host::new();
    host.start(host.mock("odd").secret_env("TOKEN", "open-sesame".into()))
        .await;
    let [odd, long] = host.toolbox.specs() else {
        panic!()
    };
    assert_eq!(
        (odd.name.as_str(), long.name.len()),
        ("mock__admin_list__", 64)
    );
    assert!(odd.description.starts_with("[REDACTED] x") && odd.description.len() <= 8_000);
    assert_eq!(
        odd.parameters,
        json!({"description": "[REDACTED]", "type": "object", "properties": {}})
    );
    assert_eq!(
        host.call("admin_list__", json!({})).await.text(),
        "admin.list é {}"
    );
}

#[tokio::test]
async fn a_failed_start_names_its_cause_and_leaves_no_process() {
    let host = Host::new();
    for (role, parts) in [
        (
            "crash",
            ["exited with code 3", "fatal: bad token [REDACTED]"],
        ),
        ("refusing", ["handshake failed", "[REDACTED] no no"]),
        ("endless", ["did not end", "1000 pages"]),
        ("many", ["512 tools", "`only`"]),
        ("heavy", ["1048576 bytes", "`only`"]),
        ("twins", ["\"a.b\" and \"a/b\"", "mock__a_b"]),
    ] {
        let error = host
            .failure(host.mock(role).secret_env("TOKEN", "open-sesame".into()))
            .await;
        assert_says(&error, &parts);
        assert!(
            error.contains("`mock`") && error.len() < 9_000 && host.server_is_gone(),
            "{error}"
        );
    }
    assert_says(
        &host
            .failure(host.mock("many").max_message_bytes(5_000))
            .await,
        &["`max_message_bytes`"],
    );
}

#[tokio::test]
async fn a_silent_server_misses_the_deadline_and_its_stderr_is_shown() {
    // On a busy machine the first deadlines may pass before the server has said anything.
    for milliseconds in [100, 3_000, 60_000] {
        let host = Host::new();
        let error = host
            .failure(
                host.mock("silent")
                    .startup_timeout(Duration::from_millis(milliseconds)),
            )
            .await;
        assert_says(&error, &["`startup_timeout`", "It was stopped."]);
        if host.dir.path().join("waiting").exists() {
            assert!(host.server_is_gone());
            return assert_says(&error, &["waiting for a login"]);
        }
    }
    panic!("the server never ran");
}

#[tokio::test]
async fn an_abandoned_start_leaves_no_process() {
    let host = Host::new();
    tokio::select! {
        error = host.failure(host.mock("silent")) => panic!("{error}"),
        () = eventually(|| host.dir.path().join("waiting").exists()) => {}
    }
    eventually(|| host.server_is_gone()).await;
}

#[tokio::test]
async fn a_bad_name_is_refused_and_debug_shows_no_secret() {
    let host = Host::new();
    for name in ["", "a b", "a__b", &"n".repeat(33)] {
        let builder = host
            .named(name, "plain")
            .secret_env("TOKEN", "open-sesame".into());
        assert!(!format!("{builder:?}").contains("sesame"));
        assert!(matches!(
            builder.start(&host.sandbox, host.toolbox.redactor()).await,
            Err(McpError::InvalidName(_))
        ));
    }
}
