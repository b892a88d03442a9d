//! The proxy variables. Names are looked up only in a table, so nothing but loopback can be reached.

use std::collections::HashMap;
use std::net::IpAddr;

use agent_jail::net::NetGuard;
use agent_tools::mcp::Http;
use test_support::{Response, Server, in_own_process};

use crate::remote::*;
use crate::*;

/// Plays the server behind it too, whose `echo` gives the URL that the proxy was asked for.
fn proxy() -> Server {
    answering("echo", |request| {
        Response::json(&text(request, &format!("proxied {}", request.path)))
    })
}

async fn echo(builder: McpServerBuilder<Http>) -> Result<String, McpError> {
    let loopback = IpAddr::from([127, 0, 0, 1]);
    let names = ["proxy.test", "private.test"].map(|name| (name.to_owned(), loopback));
    let guard = NetGuard::default().with_resolver(HashMap::from(names));
    let toolbox = Toolbox::new();
    let server = builder.connect(guard, toolbox.redactor()).await?;
    let call = ToolCall::new("mock__echo", json!({}));
    Ok(toolbox.with_source(server).call(&call).await.text().into())
}

#[test]
fn the_variables_are_ignored_by_default() {
    let proxy = proxy();
    let url = proxy.url("");
    in_own_process(&[("http_proxy", &url), ("ALL_PROXY", &url)], async {
        let remote = Server::start(protocol);
        assert_eq!(echo(at(&remote)).await.unwrap(), "echo");
    });
    assert_eq!(proxy.connections(), 0);
}

#[test]
fn a_private_proxy_is_used_on_request_and_the_policy_still_binds() {
    let proxy = proxy();
    let url = proxy.url_as("proxy.test", "");
    in_own_process(&[("http_proxy", &url), ("NO_PROXY", "127.0.0.1")], async {
        let proxied = |url: &str| at_url(url.into()).proxy_from_env();
        let answer = echo(proxied("http://absent.test/mcp")).await.unwrap();
        assert_eq!(answer, "proxied http://absent.test/mcp");

        let remote = Server::start(protocol);
        assert_eq!(echo(proxied(&remote.url("/mcp"))).await.unwrap(), "echo");

        for host in ["private.test", "proxy.test"] {
            let error = echo(proxied(&remote.url_as(host, "/mcp"))).await;
            assert_says(&error.unwrap_err().to_string(), &[host, "was refused"]);
        }
    });
}
