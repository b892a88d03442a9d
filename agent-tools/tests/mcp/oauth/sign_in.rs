use std::io;
use std::time::Duration;

use agent_tools::mcp::oauth::{OAuth, RegisteredClient};
use serde_json::json;
use test_support::Response;

use super::issuer::form;
use super::{Client, REDIRECT_URI, World};
use crate::{assert_says, eventually};

#[tokio::test]
async fn a_person_signs_in_once_for_this_server_alone() {
    let world = World::new();
    world.issuer.state().metadata["scopes_supported"] = json!(["read", "admin", "offline_access"]);
    let client = world
        .connect_with(world.oauth().with_client_name("Acme"))
        .await;
    client.works().await;
    client.works().await;

    assert_eq!(world.person.sign_ins(), ["offline_access read"]);
    let page = world.person.asked.lock().unwrap()[0].clone();
    let asked = form(page.url.split_once('?').unwrap().1.as_bytes());
    assert_eq!(page.server, "mock");
    assert_eq!(asked["state"], page.state);
    assert_eq!(asked["scope"], "offline_access read");
    assert_eq!(asked["resource"], world.resource.url());
    let registration = world.issuer.requests_to("/register")[0].json();
    assert_eq!(registration["client_name"], "Acme");
    assert_eq!(registration["redirect_uris"], json!([REDIRECT_URI]));
    assert_eq!(registration["application_type"], "native");
    assert_eq!(world.issuer.grants(), ["authorization_code"]);
}

#[tokio::test]
async fn no_scope_is_asked_for_unless_the_server_names_it() {
    let world = World::new();
    world.issuer.state().metadata["scopes_supported"] = json!(["admin"]);
    world.resource.state().metadata["scopes_supported"].take();
    world.connect().await;
    assert!(
        !world.issuer.requests_to("/authorize")[0]
            .path
            .contains("scope=")
    );
}

#[tokio::test]
async fn a_web_host_registers_as_one_and_chooses_its_scopes() {
    let world = World::new();
    let oauth = OAuth::browser("https://allowed.test/back", world.person.clone());
    world.connect_with(oauth.with_scopes(["issues"])).await;

    let registration = world.issuer.requests_to("/register")[0].json();
    assert_eq!(registration["application_type"], "web");
    assert_eq!(world.person.sign_ins(), ["issues"]);
}

#[tokio::test]
async fn a_known_client_does_not_register() {
    let document = "https://allowed.test/client.json";
    for (id, secret) in [("ours", "own-made-up-secret"), ("ours", ""), (document, "")] {
        let world = World::new();
        world.issuer.state().metadata["client_id_metadata_document_supported"] = json!(true);
        world
            .issuer
            .state()
            .clients
            .insert(id.into(), secret.into());
        let registered = RegisteredClient::new(world.issuer.server.url("/"), id);
        let oauth = world.oauth().with_client_metadata_url(document);
        let oauth = match (id, secret) {
            ("ours", "") => oauth.with_client(registered),
            ("ours", _) => oauth.with_client(registered.with_secret(secret.into())),
            _ => oauth,
        };
        let client = world.connect_with(oauth).await;
        world.expire_access_tokens();
        client.works().await;

        assert_eq!(
            world.issuer.grants(),
            ["authorization_code", "refresh_token"]
        );
        assert!(world.issuer.requests_to("/register").is_empty());
        assert!(!world.slot.record().unwrap().contains("own-made-up-secret"));
    }
}

#[tokio::test]
async fn registration_follows_a_redirect_where_documents_are_not_taken() {
    let world = World::new();
    let moved = Response::redirect(307, "/register/");
    world.issuer.state().answers.insert("/register", moved);
    let oauth = world
        .oauth()
        .with_client_metadata_url("https://allowed.test/client.json");
    world.connect_with(oauth).await.works().await;
}

#[tokio::test]
async fn a_program_gets_tokens_with_no_person() {
    let world = World::new();
    let secret = "own-made-up-secret";
    world
        .issuer
        .state()
        .clients
        .insert("ours".into(), secret.into());
    let registered = RegisteredClient::new(world.issuer.server.url(""), "ours");
    let failure = world
        .failure_with(OAuth::client_credentials(registered.clone()))
        .await;
    assert_says(&failure, &["need a secret"]);

    let oauth = OAuth::client_credentials(registered.with_secret(secret.into()));
    let client = world.connect_with(oauth).await;
    world.expire_access_tokens();
    client.works().await;
    assert_eq!(client.call(json!({"needs": "write"})).await.text(), "done");

    assert_eq!(world.issuer.grants(), ["client_credentials"; 3]);
    let last = form(&world.issuer.requests_to("/token")[2].body);
    assert_eq!(last["scope"], "read write");
    assert_eq!(last["resource"], world.resource.url());
}

#[tokio::test]
async fn the_browser_may_come_back_with_only_a_path() {
    let world = World::new();
    let path = |url: String| Ok(url.replace("http://127.0.0.1:8976", " ") + "\r\n");
    world.person.comes_back_with(path);
    world.connect().await.works().await;
}

#[tokio::test]
async fn a_return_that_does_not_match_is_never_redeemed() {
    let cases = [
        ("state=", "error=call_us&state=x", "`state` differs"),
        ("state=", "state=x", "`state` differs"),
        ("state=", "other=", "no `state`"),
        ("?", "#", "whole URL"),
        ("iss=", "iss=x", "another issuer"),
        ("iss=", "other=", "another issuer"),
        ("iss=", "error=call_us&iss=x", "another issuer"),
        ("code=", "other=", "no `code`"),
        (
            "code=",
            "error=access_denied&error_description=Not+today&other=",
            "access_denied (Not today)",
        ),
    ];
    for (from, to, reason) in cases {
        let world = World::new();
        world
            .person
            .comes_back_with(move |url| Ok(url.replace(from, to)));
        assert_says(&world.failure().await, &[reason]);
        assert_eq!(world.person.sign_ins().len(), 1);
        assert!(world.issuer.grants().is_empty());
    }
}

#[tokio::test]
async fn a_sign_in_that_cannot_happen_says_why() {
    let world = World::new();
    world
        .person
        .comes_back_with(|_| Err(io::Error::other("there is no display")));
    assert_says(&world.failure().await, &["there is no display"]);

    for uri in ["callback", "http://allowed.test/callback"] {
        let failure = world
            .failure_with(OAuth::browser(uri, world.person.clone()))
            .await;
        assert_says(&failure, &["redirect URI", uri]);
    }

    world.issuer.state().metadata["registration_endpoint"].take();
    assert_says(
        &world.failure().await,
        &["`OAuth::with_client`", &world.issuer.server.url("")],
    );

    world.issuer.state().metadata["code_challenge_methods_supported"].take();
    assert_says(&world.failure().await, &["PKCE"]);

    world.resource.state().metadata.take();
    assert_says(&world.failure().await, &["publishes no OAuth metadata"]);
    assert_eq!(world.person.sign_ins().len(), 1);
}

/// Makes `time` pass at once.
pub async fn skip(time: Duration) {
    tokio::time::pause();
    tokio::time::advance(time).await;
    tokio::time::resume();
}

#[tokio::test]
async fn a_slow_person_outlasts_the_other_timeouts() {
    let world = World::new();
    let hour = Duration::from_secs(3600);
    let builder = world.builder(world.oauth().with_sign_in_timeout(2 * hour));

    let away = world.person.away.write().await;
    let connecting = tokio::spawn(Client::connect(builder));
    eventually(|| world.person.sign_ins().len() == 1).await;
    skip(hour).await;
    drop(away);
    let client = connecting.await.unwrap().unwrap();

    let away = world.person.away.write().await;
    let dawdle = async {
        eventually(|| world.person.sign_ins().len() == 2).await;
        // A call that needs no more rights does not wait for the person.
        client.works().await;
        skip(hour).await;
        drop(away);
    };
    let (result, ()) = tokio::join!(client.call(json!({"needs": "write"})), dawdle);
    assert_eq!(result.text(), "done");
}

#[tokio::test]
async fn a_person_who_never_comes_back_is_given_up() {
    let world = World::new();
    let _away = world.person.away.write().await;
    let oauth = world
        .oauth()
        .with_sign_in_timeout(Duration::from_millis(10));
    assert_says(
        &world.failure_with(oauth).await,
        &["`with_sign_in_timeout`"],
    );
}
