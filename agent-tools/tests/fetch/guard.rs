use std::io;
use std::sync::atomic::{AtomicUsize, Ordering};

use agent_jail::net::Resolver;
use test_support::Authority;

use crate::*;

#[tokio::test]
async fn the_default_policy_refuses_loopback_by_name_and_in_any_spelling() {
    let private = Server::queue([]);
    let tool = web_fetch(guard(NetPolicy::default()), patient()).unwrap();
    for host in [
        "127.0.0.1",
        "2130706433",
        "0x7f.1",
        "127.1",
        "[::ffff:127.0.0.1]",
        "private.test",
        "public.test@127.1",
    ] {
        assert_fails(
            get(&tool, &private.url_as(host, "/")).await,
            "blocked_loopback",
            "127.0.0.0/8",
        );
    }
    assert_eq!(private.connections(), 0);
}

/// Answers with the public address once, and with the private one from then on.
struct Rebinding(AtomicUsize);

#[async_trait::async_trait]
impl Resolver for Rebinding {
    async fn lookup(&self, _: &str) -> io::Result<Vec<IpAddr>> {
        Ok(vec![
            if self.0.fetch_add(1, Ordering::Relaxed) == 0 {
                PUBLIC
            } else {
                PRIVATE
            }
            .into(),
        ])
    }
}

#[tokio::test]
async fn a_name_that_changes_its_answer_never_reaches_the_private_server() {
    let private = Server::queue([]);
    let public = public()
        .port(private.addr().port())
        .queue([Response::text("public").header("connection", "close")]);
    let tool = web_fetch(
        NetGuard::new(policy()).with_resolver(Rebinding(0.into())),
        patient(),
    )
    .unwrap();
    let url = public.url_as("rebind.test", "/");
    assert_eq!(page(&get(&tool, &url).await.unwrap()), "public");
    assert_fails(get(&tool, &url).await, "blocked_loopback", "rebind.test");
    assert_eq!(private.connections(), 0);
}

#[tokio::test]
async fn host_lists_bind_every_hop() {
    let other = public().queue([]);
    let first = public().start({
        let target = other.url_as("OTHER.test.", "/");
        move |_| Response::redirect(302, &target)
    });
    let denying = policy().deny_host("other.test".parse().unwrap());
    let allowing = policy().allow_hosts(["public.test".parse().unwrap()]);
    for (policy, code) in [(denying, "host_denied"), (allowing, "host_not_allowed")] {
        let tool = web_fetch(guard(policy), patient()).unwrap();
        assert_fails(
            get(&tool, &first.url_as("public.test", "/")).await,
            code,
            "other.test",
        );
    }
    assert_eq!((first.request_count(), other.connections()), (2, 0));
}

#[tokio::test]
async fn bad_urls_and_unreachable_servers_have_codes() {
    let tool = tool(patient());
    let server = public().queue([Response::hang_up()]);
    let canary = tempfile::NamedTempFile::new().unwrap();
    assert_fails(
        get(&tool, &format!("file://{}", canary.path().display())).await,
        "unsupported_scheme",
        "file",
    );
    assert_fails(
        get(&tool, "public.test/page").await,
        "invalid_url",
        "https://",
    );
    assert_fails(get(&tool, "").await, "invalid_url", "full URL");
    assert_fails(
        get(&tool, &server.url(&"/a".repeat(10_000))).await,
        "invalid_url",
        "longer than",
    );
    assert_fails(
        get(&tool, "http://absent.test/").await,
        "dns_failed",
        "no such host name",
    );
    assert_fails(
        get(&tool, &server.url("/")).await,
        "connection_failed",
        "closed",
    );
}

#[tokio::test]
async fn a_certificate_must_be_trusted_and_for_the_name() {
    let authority = Authority::generate();
    let server = public()
        .tls(&authority, &["public.test"])
        .queue([Response::text("secure")]);
    let url = server.url_as("public.test", "/");
    let trusting = tool(patient().with_root_certificate(authority.pem()));
    assert_fails(
        get(&tool(patient()), &url).await,
        "connection_failed",
        "certificate",
    );
    assert_fails(
        get(&trusting, &server.url_as("other.test", "/")).await,
        "connection_failed",
        "certificate",
    );
    assert_eq!(page(&get(&trusting, &url).await.unwrap()), "secure");
}

#[tokio::test]
async fn a_policy_sees_one_spelling_of_the_host() {
    let tool = tool(patient());
    for (url, host) in [
        ("HTTP://user@Public.TEST./a/../b", "public.test"),
        ("http://0x7f.2:80", "127.0.0.2"),
    ] {
        let arguments = serde_json::from_value(json!({ "url": url })).unwrap();
        let preparation = tool
            .prepare(arguments, ToolContext::default())
            .await
            .unwrap();
        assert_eq!(
            preparation.effects,
            [agent_core::tool::Effect::Connect(host.into())]
        );
    }
}
