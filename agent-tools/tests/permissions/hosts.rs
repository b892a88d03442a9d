use std::collections::HashMap;
use std::net::IpAddr;
use std::time::Duration;

use agent_jail::net::{NetGuard, NetPolicy};
use agent_tools::fetch::{FetchSettings, web_fetch};
use test_support::{Response, Server};

use crate::*;

const RULES: &str = r#"
allow = [{ host = "*.docs.test" }, { host = "127.0.0.1" }]
deny = [{ host = "Bad.docs.test." }, { host = "bücher.test" }, { host = "127.0.0.2" }]
"#;

/// Its names lead to loopback, and no other is looked up.
fn tools() -> Toolbox {
    let loopback = IpAddr::from([127, 0, 0, 1]);
    let names = ["a.docs.test", "b.docs.test", "bad.docs.test", "other.test"]
        .map(|name| (name.to_owned(), loopback));
    let guard = NetGuard::new(NetPolicy::default().exempt_range(loopback.into()))
        .with_resolver(HashMap::from(names));
    let settings = FetchSettings::default().with_timeout(Duration::from_secs(120));
    Project::new(RULES)
        .tools
        .with_tool(web_fetch(guard, settings).unwrap())
        .unwrap()
}

/// The calls are only reviewed.
#[tokio::test]
async fn a_host_is_judged_in_any_spelling() {
    let tools = tools();
    let urls = [
        ("https://A.docs.test.:8443/", Allowed),
        ("http://0x7f.1/", Allowed),
        ("https://docs.test/", Asked),
        ("https://a.docs.test.other.test/", Asked),
        ("https://a.docs.test@other.test/", Asked),
        ("https://BAD.docs.test./", Denied),
        ("https://b%61d.docs.test/", Denied),
        ("https://xn--bcher-kva.test/", Denied),
        ("http://2130706434/", Denied),
        ("http://[::ffff:127.0.0.2]/", Denied),
    ];
    for (url, expected) in urls {
        assert_eq!(
            fate(&tools, "web_fetch", json!({ "uri": url })).await,
            expected,
            "{url}"
        );
    }
}

#[tokio::test]
async fn a_redirect_is_followed_only_to_a_host_that_is_allowed() {
    let tools = tools();
    for (host, is_followed) in [
        ("b.docs.test", true),
        ("bad.docs.test", false),
        ("other.test", false),
    ] {
        let target = Server::queue(is_followed.then(|| Response::text("arrived")));
        let next = target.url_as(host, "/");
        let first = Server::queue([Response::redirect(302, &next)]);
        let call = ToolCall::new(
            "web_fetch",
            json!({"url": first.url_as("a.docs.test", "/")}),
        );
        let result = tools.call(&call).await;
        assert_eq!(target.connections() > 0, is_followed, "{}", result.text());
        assert!(result.text().contains(&next), "{}", result.text());
    }
}
