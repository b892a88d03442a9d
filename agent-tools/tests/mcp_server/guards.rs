//! Who gets in over HTTP. Every request goes to loopback, whatever its headers say.

use agent_core::Toolbox;
use agent_core::text::Secret;
use agent_tools::mcp_server::{Authentication, HttpServiceBuilder};
use reqwest::Method;
use serde_json::json;

use crate::clients::{ADA, BOB, Identity, Site, send, tokens};
use crate::{Project, STATELESS, server, text};

fn service(authentication: Authentication) -> HttpServiceBuilder {
    server().http(authentication, |_| Ok(Toolbox::new()))
}

async fn status(site: &Site, header: &str, value: &str) -> u16 {
    let request = site.initialize(&Identity::new("2025-11-25"));
    send(request.header(header, value)).await.status().as_u16()
}

#[tokio::test]
async fn only_known_hosts_are_answered() {
    let service = service(Authentication::dangerously_none());
    let site = Site::start(
        service
            .allow_host("tools.test")
            .allow_host("port.test:8443"),
    )
    .await;
    for host in [
        "localhost:1",
        "LOCALHOST",
        "127.0.0.1",
        "[::1]:80",
        "tools.test:443",
        "port.test:8443",
    ] {
        assert_eq!(status(&site, "host", host).await, 200, "{host}");
    }
    for host in [
        "evil.test",
        "localhost.evil.test",
        "evil.test@localhost",
        "a.tools.test",
        "port.test",
        "port.test:1",
        "",
    ] {
        assert_eq!(status(&site, "host", host).await, 403, "{host}");
    }
}

#[tokio::test]
async fn only_its_own_and_listed_origins_are_answered() {
    let site =
        Site::start(service(Authentication::dangerously_none()).allow_origin("https://app.test"))
            .await;
    for origin in ["https://app.test", site.url.trim_end_matches("/mcp")] {
        assert_eq!(status(&site, "origin", origin).await, 200, "{origin}");
    }
    for origin in [
        "https://evil.test",
        "http://app.test",
        "https://app.test:1",
        "https://app.test.evil.test",
        "http://127.0.0.1:1",
        "null",
        "",
    ] {
        assert_eq!(status(&site, "origin", origin).await, 403, "{origin}");
    }
}

#[tokio::test]
async fn a_request_needs_a_valid_token() {
    let site = Site::start(service(tokens()).resource_metadata("https://tools.test/meta")).await;
    assert_eq!(
        status(&site, "authorization", &format!("bearer  {BOB}")).await,
        200
    );
    let wrong = [
        "Bearer".into(),
        ADA.into(),
        format!("Basic {ADA}"),
        format!("Bearer {ADA}0"),
        format!("Bearer {}", &ADA[..20]),
    ];
    for header in wrong {
        assert_eq!(
            status(&site, "authorization", &header).await,
            401,
            "{header}"
        );
    }

    let client = site.connect(ADA, Identity::new("2025-11-25")).await;
    for method in [Method::POST, Method::GET, Method::DELETE] {
        let request = site
            .request(method)
            .header("mcp-session-id", client.session.as_ref().unwrap());
        let response = send(request).await;
        assert_eq!(response.status(), 401);
        assert_eq!(
            response.headers()["www-authenticate"],
            r#"Bearer resource_metadata="https://tools.test/meta""#
        );
    }
}

#[tokio::test]
async fn a_verifier_names_the_user_for_the_toolbox_and_the_audit() {
    let project = Project::new();
    let shared = project.clone();
    let verify = |token: Secret| async move { (token.expose() == ADA).then(|| "verified".into()) };
    let service = server().http(Authentication::verified_by(verify), move |client| {
        shared.write(client.user().unwrap(), client.session_id());
        Ok(shared.files())
    });
    let site = Site::start(service).await;
    assert_eq!(
        status(&site, "authorization", &format!("Bearer {BOB}")).await,
        401
    );

    let mut client = site.connect(ADA, Identity::new("2025-11-25")).await;
    client.call("list_dir", json!({})).await;
    let record = &project.audit.records()[0];
    assert_eq!(record.user.as_deref(), Some("verified"));
    assert_eq!(record.session, Some(project.read("verified").unwrap()));
    assert_ne!(record.session, client.session);
}

#[tokio::test]
async fn one_user_cannot_use_watch_or_end_anothers_session() {
    let site = Site::start(service(tokens())).await;
    let mut ada = site.connect(ADA, Identity::new("2025-11-25")).await;
    let mut bob = ada.clone();
    bob.token = BOB;
    assert_eq!(bob.status().await, 404);
    for method in [Method::GET, Method::DELETE] {
        assert_eq!(send(bob.request(method)).await.status(), 404);
    }
    assert_eq!(ada.status().await, 200);
}

#[tokio::test]
async fn no_result_shows_a_users_token() {
    let project = Project::new();
    project.write("users", &format!("bob has {BOB}\n"));
    let site = Site::start(server().http(tokens(), move |_| Ok(project.files()))).await;
    let mut ada = site.connect(ADA, Identity::new(STATELESS)).await;
    let reply = ada.call("read_file", json!({"path": "users"})).await;
    assert!(text(&reply).contains("bob has [REDACTED]"), "{reply}");
}

#[tokio::test]
async fn settings_that_could_never_work_are_refused_at_the_start() {
    let cases = [
        (
            service(Authentication::tokens([("ada", "")])),
            "token of \"ada\"",
        ),
        (
            service(Authentication::tokens([("ada", "from-a-file\n")])),
            "line break",
        ),
        (
            service(Authentication::tokens([("ada", ADA), ("bob", ADA)])),
            "twice",
        ),
        (service(tokens()).allow_host("https://tools.test"), "host"),
        (service(tokens()).allow_host("*"), "host"),
        (service(tokens()).allow_origin("app.test"), "scheme"),
        (service(tokens()).allow_origin("https://app.test/"), "path"),
        (
            service(tokens()).resource_metadata("https://a.test/\", b=\""),
            "URL",
        ),
    ];
    for (builder, cause) in cases {
        let error = builder.start().await.unwrap_err().to_string();
        assert!(error.contains(cause) && !error.contains(ADA), "{error}");
    }
}
