use std::time::Duration;

use agent_tools::mcp::oauth::{OAuth, RegisteredClient};
use serde_json::{Value, json};

use super::World;
use super::resource::Resource;
use super::sign_in::skip;
use crate::{PATIENCE, assert_says, eventually};

#[tokio::test]
async fn a_record_of_version_1_opens_however_it_was_saved() {
    let world = World::new();
    {
        let mut issuer = world.issuer.state();
        issuer
            .clients
            .insert("ours".into(), "made-up-secret".into());
        issuer.keeps_refresh_tokens = true;
        issuer
            .refresh_tokens
            .insert("made-up-refresh".into(), "read".into());
    }
    let record = json!({
        "version": 1, "server": world.resource.url(), "issuer": world.issuer.server.url(""),
        "client": {"id": "ours", "secret": "made-up-secret"}, "scopes": ["read"],
        "tokens": {
            "access_token": "made-up-access", "refresh_token": "made-up-refresh",
            "expires_in": 3600, "received_at": 1_700_000_000,
        },
    });
    let edited = format!("\u{feff}{record:#}\n\n").replace('\n', "\r\n");
    for text in [record.to_string(), edited] {
        world.slot.put(Some(text));
        world.connect().await.works().await;
    }
    assert_eq!(world.issuer.grants(), ["refresh_token"; 2]);
}

#[tokio::test]
async fn clients_that_share_a_store_share_its_sign_in_and_refreshes() {
    let world = World::new();
    let first = world.connect().await;
    let second = world.connect().await;
    world.expire_access_tokens();
    first.works().await;
    second.works().await;
    assert_eq!(
        world.issuer.grants(),
        ["authorization_code", "refresh_token"]
    );

    world.slot.put(None);
    world.expire_access_tokens();
    first.works().await;
    assert_eq!(world.issuer.grants()[2..], ["authorization_code"]);
}

#[tokio::test]
async fn a_record_is_no_use_at_another_server() {
    let mut world = World::new();
    world.connect().await;
    let record: Value = serde_json::from_str(&world.slot.record().unwrap()).unwrap();
    let token = record["tokens"]["access_token"].as_str().unwrap();

    let _first = std::mem::replace(&mut world.resource, Resource::start(&world.issuer));
    world.connect().await.works().await;
    assert!(!format!("{:?}", world.resource.server.requests()).contains(token));
    assert_eq!(world.issuer.grants(), ["authorization_code"; 2]);
}

#[tokio::test]
async fn a_record_that_cannot_be_read_is_left_alone() {
    let world = World::new();
    let cases = [
        (r#"{"version": 2, "made-up": []}"#, "format version 2"),
        (r#"{"version": 1, "tokens": "made-up"}"#, "damaged"),
        (r#""made-up""#, "damaged"),
    ];
    for (record, reason) in cases {
        world.slot.put(Some(record.into()));
        let failure = world.failure().await;
        assert_says(&failure, &[reason, "delete their record"]);
        assert!(!failure.contains("made-up"));
        assert_eq!(world.slot.record().unwrap(), record);
    }
    world.slot.0.lock().unwrap().is_locked = true;
    assert_says(&world.failure().await, &["the keychain is locked"]);
    assert!(world.person.sign_ins().is_empty());
}

#[tokio::test]
async fn a_record_cut_anywhere_is_refused_and_a_blank_one_is_none() {
    let world = World::new();
    world.slot.put(Some("\n".into()));
    world.connect().await;
    let record = world.slot.record().unwrap();
    let mut random = fastrand::Rng::with_seed(19);
    for _ in 0..8 {
        world
            .slot
            .put(Some(record[..random.usize(1..record.len())].into()));
        assert_says(&world.failure().await, &["damaged"]);
    }
}

#[tokio::test]
async fn a_store_that_cannot_save_loses_no_token() {
    let world = World::new();
    let client = world.connect().await;
    world.slot.0.lock().unwrap().is_full = true;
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
async fn a_store_that_hangs_is_given_up() {
    // A renewal loads, and then saves.
    for (answers, said) in [(0, "cannot load the stored tokens"), (1, "done")] {
        let world = World::new();
        let client = world.connect().await;
        world.expire_access_tokens();
        world.slot.0.lock().unwrap().answers_left = Some(answers);
        let wait = async {
            eventually(|| world.slot.hangs()).await;
            skip(Duration::from_secs(31)).await;
        };
        let call = tokio::time::timeout(PATIENCE, client.call(json!({})));
        let (result, ()) = tokio::join!(call, wait);
        assert_says(result.unwrap().text(), &[said]);
    }
}

#[tokio::test]
async fn a_registered_client_does_not_act_with_the_tokens_of_another() {
    let world = World::new();
    world.connect().await;
    for id in ["reader", "writer", "writer"] {
        let secret = "own-made-up-secret";
        world
            .issuer
            .state()
            .clients
            .insert(id.into(), secret.into());
        let client =
            RegisteredClient::new(world.issuer.server.url(""), id).with_secret(secret.into());
        let oauth = OAuth::client_credentials(client).with_store(world.slot.clone());
        world.connect_with(oauth).await.works().await;
    }
    assert_eq!(world.issuer.grants()[1..], ["client_credentials"; 2]);
}
