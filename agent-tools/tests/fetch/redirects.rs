use std::time::Duration;

use agent_core::audit::MemorySink;
use agent_core::message::ToolCall;
use agent_core::toolbox::Toolbox;
use test_support::Authority;

use crate::*;

#[tokio::test]
async fn a_relative_redirect_gives_the_target_and_its_url() {
    let server = public().queue([Response::redirect(302, "../b"), Response::text("body of b")]);
    let output = get(&tool(patient()), &server.url("/x/y/a")).await.unwrap();
    let expected = format!(
        "URL: {}\nStatus: 200\nContent-Type: text/plain\n\nbody of b",
        server.url("/x/b")
    );
    assert_eq!(
        (output.text, output.http_status, output.truncated),
        (expected, Some(200), false)
    );
}

#[tokio::test]
async fn a_redirect_to_the_private_server_is_refused() {
    let private = Server::queue([]);
    for host in ["127.0.0.1", "0x7f.1", "private.test"] {
        let outcome = fetch(Response::redirect(307, &private.url_as(host, "/"))).await;
        assert_eq!(
            assert_fails(outcome, "blocked_loopback", "refused").http_status,
            Some(307)
        );
    }
    assert_eq!(private.connections(), 0);
}

#[tokio::test]
async fn five_redirects_are_followed_and_a_loop_is_not() {
    let hops = [301, 302, 303, 307, 308].map(|status| Response::redirect(status, "/next"));
    let chain = public().queue(hops.into_iter().chain([Response::text("end")]));
    let tool = tool(patient());
    assert_eq!(page(&get(&tool, &chain.url("/")).await.unwrap()), "end");
    let circle = public().start(|_| Response::redirect(302, "/"));
    assert_fails(
        get(&tool, &circle.url("/")).await,
        "too_many_redirects",
        "after 5",
    );
    assert_eq!(circle.request_count(), 6);
}

#[tokio::test]
async fn http_may_move_to_https_unless_that_is_turned_off() {
    let authority = Authority::generate();
    let secure = public()
        .tls(&authority, &["public.test"])
        .queue([Response::text("secure")]);
    let private = Server::builder()
        .tls(&authority, &["private.test"])
        .queue([]);
    let targets = [
        secure.url_as("public.test", "/"),
        secure.url_as("public.test", "/"),
        private.url_as("private.test", "/"),
    ];
    let plain = public().queue(targets.iter().map(|target| Response::redirect(301, target)));
    let settings = patient().with_root_certificate(authority.pem());

    let strict = tool(settings.clone().with_https_upgrade(false));
    assert_fails(
        get(&strict, &plain.url("/")).await,
        "redirect_refused",
        &targets[0],
    );
    assert_eq!(secure.connections(), 0);
    let usual = tool(settings);
    let output = get(&usual, &plain.url("/")).await.unwrap();
    assert!(
        head(&output).contains(&targets[0]) && page(&output) == "secure",
        "{output:?}"
    );
    assert_fails(
        get(&usual, &plain.url("/")).await,
        "blocked_loopback",
        "private.test",
    );
    assert_eq!(private.connections(), 0);
}

#[tokio::test]
async fn no_other_change_of_scheme_is_followed() {
    let authority = Authority::generate();
    let plain = public().queue([]);
    let targets = [
        plain.url("/"),
        format!("ftp://{}/", plain.addr()),
        "data:text/plain,x".into(),
    ];
    let secure = public()
        .tls(&authority, &["127.0.0.2"])
        .queue(targets.iter().map(|to| Response::redirect(302, to)));
    let tool = tool(patient().with_root_certificate(authority.pem()));
    for target in &targets {
        assert_fails(
            get(&tool, &secure.url("/")).await,
            "redirect_refused",
            target,
        );
    }
    assert_eq!(plain.connections(), 0);
}

#[tokio::test]
async fn credentials_stay_with_their_origin_and_out_of_the_result() {
    let other = public().queue([Response::text("there")]);
    let away =
        Response::redirect(302, &format!("//{}/", other.addr())).header("set-cookie", "id=1");
    let origin = public().queue([Response::redirect(302, "/b"), away, Response::text("here")]);
    let tool = tool(patient());
    let url = origin.url_as("ada:hunter2@127.0.0.2", "/a");
    assert_eq!(page(&get(&tool, &url).await.unwrap()), "there");
    assert!(
        origin
            .requests()
            .iter()
            .all(|seen| seen.header("authorization") == Some("Basic YWRhOmh1bnRlcjI="))
    );
    for header in ["authorization", "cookie", "referer"] {
        assert_eq!(other.requests()[0].header(header), None);
    }
    assert!(head(&get(&tool, &url).await.unwrap()).contains(&origin.url("/a")));
}

#[tokio::test]
async fn a_broken_redirect_is_a_failure() {
    assert_fails(
        fetch(Response::redirect(302, "http://[")).await,
        "bad_response",
        "invalid URL",
    );
    assert_fails(fetch(Response::new(302)).await, "http_error", "Status: 302");
}

#[tokio::test]
async fn one_deadline_covers_all_hops() {
    let server = public().start(|_| Response::redirect(302, "/").delay(Duration::from_millis(200)));
    let tool = tool(FetchSettings::default().with_timeout(Duration::from_millis(500)));
    assert_fails(get(&tool, &server.url("/")).await, "timeout", "500ms");
}

#[tokio::test]
async fn the_audit_record_has_the_final_status() {
    let server = public().queue([
        Response::redirect(302, "/b"),
        Response::text("b"),
        Response::new(404),
    ]);
    let audit = MemorySink::new();
    let toolbox = Toolbox::new()
        .with_tool(tool(patient()))
        .unwrap()
        .with_audit(audit.clone());
    for _ in 0..2 {
        toolbox
            .call(&ToolCall::new(
                "web_fetch",
                json!({"url": server.url("/a")}),
            ))
            .await;
    }
    assert_eq!(
        audit
            .records()
            .iter()
            .map(|record| record.http_status)
            .collect::<Vec<_>>(),
        [Some(200), Some(404)]
    );
}
