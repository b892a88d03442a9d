use std::io;

use futures_util::future::join_all;
use serde_json::{Value, json};
use test_support::Response;

use super::World;
use super::issuer::{Issuer, form};
use crate::{assert_says, eventually};

#[tokio::test]
async fn one_refresh_serves_many_calls_and_its_new_token_is_saved() {
    let world = World::new();
    let client = world.connect().await;
    for _ in 0..2 {
        world.expire_access_tokens();
        join_all((0..20).map(|_| client.works())).await;
    }

    assert_eq!(
        world.issuer.grants(),
        ["authorization_code", "refresh_token", "refresh_token"]
    );
    assert_eq!(world.resource.state().calls, 40);
    let refresh = form(&world.issuer.requests_to("/token")[2].body);
    assert_eq!(refresh["resource"], world.resource.url());
    let current = world.issuer.state().refresh_tokens.keys().next().cloned();
    assert_says(&world.slot.record().unwrap(), &[&current.unwrap()]);
}

#[tokio::test]
async fn a_refresh_token_that_is_not_replaced_is_kept() {
    let world = World::new();
    let client = world.connect().await;
    world.issuer.state().keeps_refresh_tokens = true;
    for _ in 0..2 {
        world.expire_access_tokens();
        client.works().await;
    }
    assert_eq!(
        world.issuer.grants(),
        ["authorization_code", "refresh_token", "refresh_token"]
    );
}

#[tokio::test]
async fn a_token_is_renewed_before_it_expires() {
    let world = World::new();
    world.issuer.state().expires_in = Some(0);
    let client = world.connect().await;
    world.issuer.state().expires_in = Some(u64::MAX);
    world.expire_access_tokens();
    client.works().await;
    let grants = world.issuer.grants();
    client.works().await;

    assert_eq!(
        world.resource.tokens_on_calls().len(),
        2,
        "none was refused"
    );
    assert_eq!(world.issuer.grants(), grants);
}

#[tokio::test]
async fn an_outage_of_the_issuer_costs_no_sign_in() {
    for outage in [Response::new(503), Response::new(429), Response::hang_up()] {
        let world = World::new();
        world.issuer.state().expires_in = Some(0);
        let client = world.connect().await;
        let before = world.issuer.grants().len();
        world.issuer.state().answers.insert("/token", outage);
        client.works().await;
        client.works().await;
        assert_eq!(world.issuer.grants().len(), before + 1, "one early attempt");

        world.expire_access_tokens();
        assert_says(
            &client.failure(json!({})).await,
            &["cannot refresh the token"],
        );
        world.issuer.state().answers.clear();
        client.works().await;
        assert_eq!(world.person.sign_ins().len(), 1);
    }
}

#[tokio::test]
async fn a_revoked_grant_or_a_forgotten_client_brings_a_new_sign_in() {
    let world = World::new();
    let client = world.connect().await;
    world.expire_access_tokens();
    world.issuer.state().refresh_tokens.clear();
    client.works().await;
    world.expire_access_tokens();
    world.issuer.state().clients.clear();
    client.works().await;
    assert_eq!(world.person.sign_ins().len(), 3);
}

#[tokio::test]
async fn more_rights_are_asked_for_with_those_held_and_only_once() {
    let world = World::new();
    world.issuer.state().withheld = "admin";
    let client = world.connect().await;
    for result in join_all((0..5).map(|_| client.call(json!({"needs": "write"})))).await {
        assert_eq!(result.text(), "done");
    }
    for _ in 0..2 {
        let failure = client.failure(json!({"needs": "admin"})).await;
        assert_says(&failure, &["admin", "asked for already"]);
    }
    client.works().await;

    assert_eq!(
        world.person.sign_ins(),
        ["read", "read write", "admin read write"]
    );
    assert_eq!(world.resource.state().calls, 6);
}

#[tokio::test]
async fn a_declined_sign_in_fails_all_who_waited_and_keeps_the_old_token() {
    let world = World::new();
    let client = world.connect().await;
    world
        .person
        .comes_back_with(|_| Err(io::Error::other("not now")));
    let away = world.person.away.write().await;
    let calls = join_all((0..5).map(|_| client.failure(json!({"needs": "write"}))));
    let decline = async {
        eventually(|| world.resource.tokens_on_calls().len() == 5).await;
        // Its answer comes after the five refusals.
        client.works().await;
        drop(away);
    };
    let (failures, ()) = tokio::join!(calls, decline);

    assert!(failures.iter().all(|failure| failure.contains("not now")));
    assert_eq!(world.person.sign_ins().len(), 2);
    client.works().await;
}

#[tokio::test]
async fn a_server_that_takes_no_token_does_not_keep_a_person_signing_in() {
    let world = World::new();
    let client = world.connect().await;
    world.resource.state().refusal = Some(Response::new(403));
    assert_says(&client.failure(json!({})).await, &["403"]);
    assert_eq!(world.issuer.grants(), ["authorization_code"]);

    let header = "Bearer resource_metadata=\"/metadata\"";
    world.resource.state().refusal = Some(Response::new(401).header("www-authenticate", header));
    assert_says(&client.failure(json!({})).await, &["has just issued"]);
    assert_eq!(
        world.issuer.grants(),
        ["authorization_code", "refresh_token", "authorization_code"]
    );
}

#[tokio::test]
async fn a_new_issuer_sees_nothing_of_the_old_one() {
    let world = World::new();
    let client = world.connect().await;
    let successor = Issuer::start();
    world.resource.trust(&successor);
    client.works().await;

    assert_eq!(successor.grants(), ["authorization_code"]);
    assert_eq!(successor.requests_to("/register").len(), 1);
}

#[tokio::test]
async fn a_later_connection_asks_again_for_a_right_that_was_withheld() {
    let world = World::new();
    world.issuer.state().withheld = "admin";
    let needs_admin = json!({"needs": "admin"});
    world.connect().await.failure(needs_admin.clone()).await;

    world.issuer.state().withheld = "";
    world.expire_access_tokens();
    assert_eq!(world.connect().await.call(needs_admin).await.text(), "done");
}

#[tokio::test]
async fn tokens_are_taken_as_servers_really_write_them() {
    let quirks: [fn(&mut Value); 7] = [
        |answer| answer["expires_in"] = json!("3600"),
        |answer| answer["expires_in"] = json!(3599.5),
        |answer| answer["expires_in"] = json!(-1),
        |answer| answer["scope"] = json!(["read"]),
        |answer| answer["token_type"] = Value::Null,
        |answer| answer["received_at"] = json!("today"),
        |answer| answer["error"] = Value::Null,
    ];
    for quirk in quirks {
        let world = World::new();
        world.issuer.state().quirk = Some(quirk);
        let client = world.connect().await;
        world.expire_access_tokens();
        client.works().await;
        assert_eq!(
            world.issuer.grants(),
            ["authorization_code", "refresh_token"]
        );
    }
}

#[tokio::test]
async fn a_blank_refresh_token_does_not_replace_a_good_one() {
    let world = World::new();
    let client = world.connect().await;
    world.issuer.state().keeps_refresh_tokens = true;
    world.issuer.state().quirk = Some(|answer| answer["refresh_token"] = json!(""));
    for _ in 0..2 {
        world.expire_access_tokens();
        client.works().await;
    }
    assert_eq!(world.person.sign_ins().len(), 1);
}

#[tokio::test]
async fn an_error_under_status_200_is_told() {
    let world = World::new();
    world.issuer.state().quirk = Some(|answer| *answer = json!({"error": "bad_verification_code"}));
    assert_says(&world.failure().await, &["bad_verification_code"]);
}
