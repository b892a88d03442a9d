//! What a server cannot make the client do. A second loopback server is the canary.

use std::collections::HashMap;
use std::net::IpAddr;
use std::time::Duration;

use agent_core::text::Redactor;
use agent_jail::net::{NetGuard, NetPolicy};
use agent_tools::mcp::McpServer;
use agent_tools::mcp::oauth::RegisteredClient;
use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::json;
use test_support::{Response, Server};

use super::issuer::Issuer;
use super::resource::Resource;
use super::sign_in::skip;
use super::{Client, FORBIDDEN, World};
use crate::{assert_says, eventually};

const METADATA: &str = "/.well-known/oauth-authorization-server";

/// The ways in which servers can name a URL.
const POINTERS: [fn(&World, String); 6] = [
    |world, url| world.resource.state().metadata_url = url,
    |world, url| world.resource.state().metadata["authorization_servers"] = json!([url]),
    |world, url| world.issuer.state().metadata["registration_endpoint"] = json!(url),
    |world, url| world.issuer.state().metadata["authorization_endpoint"] = json!(url),
    |world, url| world.issuer.state().metadata["token_endpoint"] = json!(url),
    |world, url| answer(world, "/register", Response::redirect(307, &url)),
];

fn answer(world: &World, path: &'static str, response: Response) {
    world.issuer.state().answers.insert(path, response);
}

#[tokio::test]
async fn no_discovered_url_escapes_the_policy_or_encryption() {
    let forbidden = Server::builder().ip(FORBIDDEN).queue([]);
    let plain = Server::queue([]);
    let by_name = forbidden
        .url_as("forbidden.test", "/")
        .replace("http:", "https:");
    let cases = [
        (forbidden.url("/"), "policy blocks"),
        (by_name, "policy blocks"),
        (plain.url_as("allowed.test", "/"), "needs an https URL"),
    ];
    for (url, reason) in cases {
        for point in POINTERS {
            let world = World::new();
            point(&world, url.clone());
            assert_says(&world.failure().await, &[&url, reason]);
        }
    }
    assert_eq!(forbidden.connections() + plain.connections(), 0);
}

#[tokio::test]
async fn a_server_on_plain_http_gets_no_token() {
    let world = World::new();
    let url = world.resource.server.url_as("allowed.test", "/mcp");
    world.resource.state().metadata["resource"] = json!(url);
    let failure = Client::connect(McpServer::http("mock", url).oauth(world.oauth())).await;
    assert_says(&failure.err().unwrap(), &["needs an https URL"]);
    assert_eq!(world.issuer.server.connections(), 0);
}

#[tokio::test]
async fn metadata_and_codes_are_not_redirected_elsewhere() {
    let canary = Server::queue([]);
    for path in [METADATA, "/token"] {
        let world = World::new();
        answer(&world, path, Response::redirect(307, &canary.url(path)));
        world.failure().await;
        assert_eq!(world.issuer.requests_to(path).len(), 1);
    }
    assert_eq!(canary.connections(), 0);
}

#[tokio::test]
async fn the_browser_is_sent_only_to_a_web_page() {
    let world = World::new();
    let disguised = world
        .issuer
        .server
        .url("/authorize")
        .replace("//", "//bank.test@");
    for page in [
        "javascript:void(0)//",
        "file:///made-up",
        "made-up-app://run",
        "--help",
        &disguised,
    ] {
        world.issuer.state().metadata["authorization_endpoint"] = json!(page);
        assert_says(&world.failure().await, &["sign-in page"]);
    }
    assert!(world.person.sign_ins().is_empty());
}

#[tokio::test]
async fn a_page_under_localhost_is_on_loopback_with_no_lookup() {
    let elsewhere = || Server::builder().ip([127, 0, 0, 3]);
    let issuer = Issuer::on(elsewhere());
    let resource = Resource::on(elsewhere(), &issuer);
    let world = World::of(issuer, resource);
    let policy = NetPolicy::default().exempt_range("127.0.0.3/32".parse().unwrap());
    let guard = NetGuard::new(policy).with_resolver(HashMap::<String, IpAddr>::new());
    for page in [
        "https://admin.localhost/",
        "https://A.LOCALHOST./",
        "http://localhost/",
    ] {
        world.issuer.state().metadata["authorization_endpoint"] = json!(page);
        let builder = world.builder(world.oauth());
        let failure = builder
            .connect(guard.clone(), &Redactor::new())
            .await
            .unwrap_err();
        assert_says(&failure.to_string(), &["will not open the sign-in page"]);
    }
}

#[tokio::test]
async fn metadata_for_another_resource_or_issuer_is_refused() {
    let world = World::new();
    world.issuer.state().metadata["issuer"] = json!("https://allowed.test");
    assert_says(&world.failure().await, &["issuer mismatch"]);
    world.resource.state().metadata["resource"] = json!("https://allowed.test/mcp");
    assert_says(&world.failure().await, &["resource mismatch"]);
    assert!(world.person.sign_ins().is_empty());
}

#[tokio::test]
async fn a_registered_client_is_shown_only_to_its_issuer() {
    let world = World::new();
    let own_issuer = Issuer::start();
    let own = own_issuer.server.url("");
    let client = RegisteredClient::new(&own, "ours").with_secret("own-made-up-secret".into());
    let failure = world.failure_with(world.oauth().with_client(client)).await;
    assert_says(&failure, &[&own, &world.issuer.server.url("")]);
    assert_eq!(world.issuer.server.request_count(), 1, "only its metadata");
}

#[tokio::test]
async fn answers_are_bounded_in_size() {
    for (path, limit) in [
        (METADATA, 1 << 20),
        ("/register", 64 << 10),
        ("/token", 64 << 10),
    ] {
        let world = World::new();
        // The body never ends, so it must be refused as it arrives.
        answer(
            &world,
            path,
            Response::text(" ".repeat(limit + 1)).then_stall(),
        );
        let reason = format!("more than {limit} bytes");
        assert_says(&world.failure().await, &[path, &reason]);
    }
}

#[tokio::test]
async fn requests_are_bounded_in_number_and_time() {
    let world = World::new();
    answer(&world, "/register", Response::redirect(307, "/register"));
    assert_says(&world.failure().await, &["/register", "more than 5 times"]);

    let world = World::new();
    let empty = Server::start(|_| Response::new(404));
    let issuers = (0..100).map(|n| empty.url(&format!("/{n}")));
    world.resource.state().metadata["authorization_servers"] = issuers.collect();
    assert_says(&world.failure().await, &["over 50 requests"]);
    assert!(empty.request_count() < 50);

    let world = World::new();
    answer(&world, METADATA, Response::silence());
    let wait = async {
        eventually(|| world.issuer.server.request_count() == 1).await;
        skip(Duration::from_secs(31)).await;
    };
    let (failure, ()) = tokio::join!(world.failure(), wait);
    assert_says(&failure, &["no answer came within 30s"]);
}

#[tokio::test]
async fn no_secret_reaches_a_result_an_error_or_a_log() {
    let log = tempfile::NamedTempFile::new().unwrap();
    let subscriber = tracing_subscriber::fmt()
        .with_max_level(tracing::Level::TRACE)
        .with_writer(log.reopen().unwrap());
    let _logging = tracing::subscriber::set_default(subscriber.finish());
    let world = World::new();
    let gossip = json!({"gossip": true});

    let client = world.connect().await;
    world.expire_access_tokens();
    let mut said = client.call(gossip.clone()).await.text().to_owned();
    let from_store = world.connect().await;
    said += from_store.call(gossip).await.text();
    assert_eq!(said.matches("[REDACTED]").count(), 6, "{said}");

    world.slot.put(None);
    let unknown = RegisteredClient::new(world.issuer.server.url(""), "unknown");
    let oauth = world
        .oauth()
        .with_client(unknown.with_secret("own-made-up-secret".into()));
    said += &format!("{:?}", world.builder(oauth.clone()));
    said += &world.failure_with(oauth).await;
    world
        .person
        .comes_back_with(|url| Ok(url.replace("code=", "code=wrong-")));
    said += &world.failure().await;

    tracing::trace!("the log works");
    said += &std::fs::read_to_string(&log).unwrap();
    assert_says(&said, &["invalid_client", "invalid_grant", "the log works"]);
    assert!(!said.contains("made-up"), "{said}");
    let basic = BASE64_STANDARD.encode("unknown:own-made-up-secret");
    assert!(!said.contains(&basic), "{said}");
}

#[tokio::test]
async fn a_person_is_shown_only_scopes_that_are_plain_and_few() {
    let world = World::new();
    let many = (0..10_000).map(|n| format!("scope-{n}")).collect();
    for scopes in [
        json!(["read\u{1b}[2K"]),
        json!(["a\nb"]),
        json!(["\u{202e}daer"]),
        many,
    ] {
        world.resource.state().metadata["scopes_supported"] = scopes;
        assert_says(&world.failure().await, &["scopes"]);
    }
    assert!(world.person.sign_ins().is_empty());
}
