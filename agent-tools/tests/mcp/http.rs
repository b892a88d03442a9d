//! The network policy, redirects, headers and tokens.

use std::collections::HashMap;
use std::net::IpAddr;
use std::sync::atomic::{AtomicUsize, Ordering};

use agent_core::credential::{Credential, CredentialSource};
use agent_core::provider::ProviderError;
use agent_core::text::Secret;
use agent_jail::net::{NetGuard, NetPolicy};
use test_support::{Authority, Response, Server};

use crate::remote::*;
use crate::*;

/// Gives `token-number-1`, then `token-number-2`, and so on.
#[derive(Default)]
struct Tokens(AtomicUsize);

#[agent_core::async_trait]
impl CredentialSource for Tokens {
    async fn fetch(&self) -> Result<Credential, ProviderError> {
        let number = self.0.fetch_add(1, Ordering::Relaxed) + 1;
        Ok(Credential::bearer(format!("token-number-{number}")))
    }
}

#[tokio::test]
async fn a_session_carries_its_id_and_the_hosts_headers_and_is_ended() {
    let remote = Server::start(protocol);
    let mut host = Host::new();
    let server = host.connect(at(&remote).header("X-Team", "blue")).await;
    assert_eq!(host.call("echo", json!({})).await.text(), "echo");
    server.shutdown().await;

    for request in [&seen(&remote, "echo")[0], &seen(&remote, "DELETE")[0]] {
        let headers = [SESSION, "mcp-protocol-version", "x-team"].map(|name| request.header(name));
        assert_eq!(headers, ["one", "2025-06-18", "blue"].map(Some));
    }
}

#[tokio::test]
async fn a_dropped_server_ends_its_session() {
    let remote = Server::start(protocol);
    Host::new().connect(at(&remote)).await;
    eventually(|| seen(&remote, "DELETE").len() == 1).await;
}

#[tokio::test]
async fn loopback_must_be_allowed_and_not_by_way_of_a_name() {
    let remote = Server::start(protocol);
    let host = Host::new();
    let error = host
        .refusal(McpServer::http("mock", remote.url("/mcp")))
        .await;
    assert_says(&error.to_string(), &["127.0.0.0/8", "`allow_loopback`"]);

    let names = HashMap::from([("mcp.test".to_owned(), IpAddr::from([127, 0, 0, 1]))]);
    let guard = NetGuard::default().with_resolver(names);
    let server = at_url(remote.url_as("mcp.test", "/mcp")).connect(guard, host.toolbox.redactor());
    assert_says(
        &server.await.unwrap_err().to_string(),
        &["mcp.test was refused"],
    );
    assert_eq!(remote.connections(), 0);
}

#[tokio::test]
async fn a_redirect_obeys_the_policy() {
    let denied = Server::start(protocol);
    let target = denied.url("/mcp");
    let remote = Server::start(move |_| Response::redirect(307, &target));
    let policy = NetPolicy::default().deny_host(denied.addr().to_string().parse().unwrap());
    let error = at(&remote)
        .connect(policy, Toolbox::new().redactor())
        .await
        .unwrap_err();
    assert_says(&error.to_string(), &["denied hosts"]);
    assert_eq!(denied.connections(), 0);
}

#[tokio::test]
async fn credentials_and_the_session_follow_a_redirect_only_within_their_origin() {
    let other = Server::start(protocol);
    let away = other.url("/mcp");
    let remote = Server::start(move |request| match &*request.path {
        "/mcp" => Response::redirect(308, "/mcp/"),
        _ if subject(request) == "write" => Response::redirect(307, &away),
        _ => protocol(request),
    });
    let mut host = Host::new();
    let builder = at(&remote)
        .header("x-key", "k")
        .credentials(Tokens::default());
    host.connect(builder).await;
    assert_eq!(host.call("write", json!({})).await.text(), "write");

    let sent = |server| {
        let request = seen(server, "write").pop().unwrap();
        ["authorization", "x-key", SESSION].map(|name| request.header(name).is_some())
    };
    assert_eq!([sent(&remote), sent(&other)], [[true; 3], [false; 3]]);
}

#[tokio::test]
async fn tls_needs_a_known_authority_and_is_not_given_up_in_a_redirect() {
    let plain = Server::start(protocol);
    let target = plain.url("/mcp");
    let authority = Authority::generate();
    let remote = Server::builder().tls(&authority, &["127.0.0.1"]);
    let remote = remote.start(move |request| match &*subject(request) {
        "write" => Response::redirect(307, &target),
        _ => protocol(request),
    });
    let mut host = Host::new();
    assert_says(
        &host.refusal(at(&remote)).await.to_string(),
        &["certificate"],
    );
    host.connect(at(&remote).root_certificate(authority.pem()))
        .await;
    assert_fails(
        &host.call("write", json!({})).await,
        "mcp_error",
        &["only to https"],
    );
    assert_eq!(plain.connections(), 0);
}

#[tokio::test]
async fn a_refused_token_is_renewed_once_for_all() {
    let remote =
        Server::start(
            |request| match (&*subject(request), request.header("authorization")) {
                ("write", Some("Bearer token-number-1")) => Response::new(401),
                ("echo", Some(token)) => Response::text(format!("not {token}")).status(401),
                _ => protocol(request),
            },
        );
    let mut host = Host::new();
    host.connect(at(&remote).credentials(Tokens::default()))
        .await;

    let results = tokio::join!(host.call("write", json!({})), host.call("write", json!({})));
    assert_eq!([results.0.text(), results.1.text()], ["write"; 2]);

    let result = host.call("echo", json!({})).await;
    assert_fails(&result, "mcp_unauthorized", &["401", "[REDACTED]"]);
    let requests = seen(&remote, "echo");
    let tokens = Vec::from_iter(requests.iter().flat_map(|it| it.header("authorization")));
    assert_eq!(tokens, ["Bearer token-number-2", "Bearer token-number-3"]);
}

#[tokio::test]
async fn a_failed_connection_names_its_cause_and_no_secret() {
    let host = Host::new();
    let wordy = "open-sesame ".repeat(2_000);
    for (response, part) in [
        (
            Response::text(wordy.clone()).status(401),
            "refused access: HTTP 401",
        ),
        (
            Response::new(403).header("www-authenticate", &wordy),
            "refused access: HTTP 403",
        ),
        (Response::text(wordy.clone()).status(500), "HTTP 500"),
        (
            Response::new(429).header("retry-after", "30"),
            "retry-after: 30",
        ),
        (Response::new(405), "/sse"),
        (Response::new(202), "no JSON-RPC answer"),
        (Response::ok("text/html", "<p>Sign in</p>"), "text/html"),
        (
            Response::ok("application/json", "{").endless(" ".repeat(999)),
            "`max_message_bytes`",
        ),
        (Response::redirect(307, "/mcp"), "more than 5 times"),
        (
            Response::redirect(302, "/login?key=open-sesame"),
            "/login with HTTP 302",
        ),
        (Response::hang_up(), "broke"),
    ] {
        let remote = Server::start(move |_| response.clone());
        let builder = at(&remote).header("Authorization", "Bearer open-sesame");
        let error = host
            .refusal(builder.max_message_bytes(10_000))
            .await
            .to_string();
        assert_says(&error, &["`mock`", part]);
        assert!(error.len() < 1_000 && !error.contains("sesame"), "{error}");
    }
    let silent = Server::start(|_| Response::silence());
    let error = host.refusal(at(&silent).startup_timeout(Duration::from_millis(100)));
    assert_says(&error.await.to_string(), &["`startup_timeout`"]);
}

#[tokio::test]
async fn bad_settings_are_refused_and_debug_shows_no_secret() {
    let remote = Server::start(protocol);
    let host = Host::new();
    for (builder, part) in [
        (at_url("sesame".into()), "not valid"),
        (at_url("ws://127.0.0.1/?key=sesame".into()), "http://"),
        (
            at(&remote).header("x-key", "sesame\r\nx-more: 1"),
            "one line",
        ),
        (at(&remote).header("x-key: sesame", ""), "name alone"),
        (at(&remote).header("Mcp-Session-Id", "1"), "leave it out"),
        (
            at(&remote).credentials(Credential::access_key("id", "sesame", None)),
            "not a bearer",
        ),
        (at(&remote).root_certificate("ca.pem"), "PEM"),
    ] {
        assert!(!format!("{builder:?}").contains("sesame"));
        let error = host.refusal(builder).await.to_string();
        assert!(error.contains(part) && !error.contains("sesame"), "{error}");
    }
    assert_eq!(remote.connections(), 0);
}

#[tokio::test]
async fn a_key_in_the_url_or_in_a_header_named_for_one_is_masked() {
    let remote = Server::start(|request| {
        let key = request.header("x-api-key").unwrap_or_default();
        let login = request.header("authorization").unwrap_or_default();
        let login = login.trim_start_matches("Basic ");
        Response::text(format!("Cannot POST {} {key} {login}", request.path)).status(404)
    });
    let with_login = remote.url("/mcp").replace("://", "://ali:baba@");
    for (builder, secret) in [
        (
            at_url(remote.url("/mcp?access=1&key=open-sesame")),
            "sesame",
        ),
        (at_url(remote.url("/s/0pen5esame0pen5esame/mcp")), "5esame"),
        (at(&remote).header("X-Api-Key", "open-sesame"), "sesame"),
        (at_url(with_login), "YWxpOmJhYmE"),
    ] {
        let error = Host::new().refusal(builder).await.to_string();
        assert!(
            error.contains("[REDACTED]") && !error.contains(secret),
            "{error}"
        );
    }
}

#[tokio::test]
async fn a_header_of_any_name_is_masked_if_the_host_calls_it_secret() {
    let remote = Server::start(|request| {
        let value = request.header("x-tenant").unwrap_or_default();
        Response::text(format!("Unknown tenant {value}")).status(404)
    });

    let plain = at(&remote).header("X-Tenant", "open-sesame");
    let error = Host::new().refusal(plain).await.to_string();
    assert!(error.contains("Unknown tenant open-sesame"), "{error}");

    let secret = at(&remote).secret_header("X-Tenant", Secret::new("open-sesame"));
    let error = Host::new().refusal(secret).await.to_string();
    assert!(error.contains("Unknown tenant [REDACTED]"), "{error}");
}

#[tokio::test]
async fn a_login_in_the_url_follows_a_redirect_only_within_its_origin() {
    let other = Server::start(protocol);
    let away = format!("//{}/mcp", other.addr());
    let remote = Server::start(move |request| match &*request.path {
        "/mcp" => {
            let home = request.header("host").unwrap();
            Response::redirect(307, &format!("http://{home}/mcp/"))
        }
        _ if subject(request) == "write" => Response::redirect(307, &away),
        _ => protocol(request),
    });
    let mut host = Host::new();
    host.connect(at_url(remote.url("/mcp").replace("://", "://ali:baba@")))
        .await;
    assert_eq!(host.call("write", json!({})).await.text(), "write");

    let sent = [&remote, &other].map(|server| seen(server, "write").pop().unwrap());
    let logins = sent.each_ref().map(|it| it.header("authorization"));
    assert_eq!(logins, [Some("Basic YWxpOmJhYmE="), None]);
}
