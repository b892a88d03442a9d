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

#[cfg(feature = "permissions")]
#[tokio::test]
async fn a_claim_to_be_read_only_passes_no_permission_rule() {
    use agent_tools::permissions::{Permissions, Rules};

    let mut host = Host::new();
    host.start(host.mock("plain").resources()).await;
    assert_eq!(names(&host, |read_only| read_only), [""; 0]);
    let permissions = Permissions::new(Rules::default(), &Jail::open(host.dir.path()).unwrap());
    host.toolbox = host.toolbox.with_policy("permissions", permissions);
    assert_fails(&host.call("echo", json!({})).await, "denied", &[]);
    assert_fails(&host.call("list_resources", json!({})).await, "denied", &[]);
    assert_eq!(host.count_in_log("echo"), 0);
}

#[tokio::test]
async fn a_server_that_dies_of_an_unknown_request_starts_at_the_first_try() {
    let mut host = Host::new();
    host.start(host.mock("fragile")).await;
    assert_eq!(host.count_in_log("start"), 1);
}

#[tokio::test]
async fn thousands_of_tools_work() {
    let mut host = Host::new();
    host.start(host.mock("thousands")).await;
    assert_eq!(host.call("t2999", json!({})).await.text(), "t2999 {}");
}

#[tokio::test]
async fn each_of_the_tools_whose_names_collide_can_be_called() {
    let mut host = Host::new();
    host.start(host.mock("twins")).await;
    let names = names(&host, |_| true);
    assert_eq!(
        names[..3],
        ["mock__a_b_108bf50c", "mock__a_b", "mock__a_b_3a8e75c1"]
    );
    let mut called = Vec::new();
    for name in names {
        let result = host.toolbox.call(&ToolCall::new(name, json!({}))).await;
        called.push(result.text().trim_start_matches('n').to_owned());
    }
    assert_eq!(called, ["a.b {}", "a_b {}", "a/b {}", "1 {}", "2 {}"]);
}

#[tokio::test]
async fn careless_definitions_are_mended_and_cost_no_other_tool() {
    let mut host = Host::new();
    host.start(host.mock("careless")).await;
    let [bare, wrong, sloppy] = host.toolbox.specs() else {
        panic!("{:?}", host.toolbox.specs())
    };
    let empty = json!({"type": "object", "properties": {}});
    assert_eq!([&bare.parameters, &wrong.parameters], [&empty; 2]);
    let properties = json!({
        "a": {"type": "string"},
        "b": {},
        "c": {"type": "array", "items": {}},
        "type": {"anyOf": [{"minimum": 1}]},
    });
    assert_eq!(
        sloppy.parameters,
        json!({"type": "object", "properties": properties})
    );
    assert_eq!(host.call("bare", json!({})).await.text(), "bare {}");
}

#[tokio::test]
async fn instructions_are_redacted_and_bounded() {
    let mut host = Host::new();
    let builder = host.mock("plain").secret_env("TOKEN", "open-sesame".into());
    let server = host.start(builder).await;
    let text = server.instructions().unwrap();
    assert!(text.starts_with("[REDACTED] Be brief.") && text.len() <= 8_000);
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
        ("many", ["10000 tools", "`only`"]),
        ("heavy", ["16777216 bytes", "`only`"]),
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
