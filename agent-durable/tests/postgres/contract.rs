use agent_core::Store;
use agent_core::store::{LogId, LogState, Query};
use agent_core::testing::{check_sink, check_store};
use agent_durable::postgres::{AuditQuery, PostgresStore};

use crate::server::Postgres;
use crate::support::{administer, append, connect, count, entries, log, record, records};

async fn check_both(store: &PostgresStore) {
    check_store(store).await.unwrap();
    let kept = async |run: &str| Ok(records(store, AuditQuery::default().with_run(run)).await);
    check_sink(&store.audit_sink(), kept).await.unwrap();
}

#[tokio::test]
#[ignore = "needs Postgres"]
async fn the_store_and_the_sink_conform_and_deleting_leaves_no_row() {
    let server = Postgres::start();
    check_both(&connect(&server).await).await;
    assert_eq!(
        count(&server, "SELECT count(*) FROM agent_entries").await,
        0
    );
}

#[tokio::test]
#[ignore = "needs Postgres"]
async fn they_conform_on_a_database_with_other_defaults() {
    let server = Postgres::start_with("default_transaction_isolation = serializable", &[]);
    let create = "CREATE DATABASE old ENCODING LATIN1 TEMPLATE template0";
    administer(&server, create).await;
    let store = PostgresStore::connect(&format!("{}?dbname=old", server.url())).await;
    check_both(&store.unwrap()).await;
}

#[tokio::test]
#[ignore = "needs Postgres"]
async fn any_text_is_stored_whole_and_stays_text() {
    let server = Postgres::start();
    let store = connect(&server).await;
    let mut random = fastrand::Rng::with_seed(1);
    let mut noise = |bytes| {
        (0..bytes)
            .map(|_| random.alphanumeric())
            .collect::<String>()
    };
    let longest = noise(1000);
    let sql = "'); DROP TABLE agent_entries; --";
    for text in [
        "a\0b",
        "a\0c",
        "\\x00",
        "%",
        "$1",
        "\u{feff}\r\n",
        sql,
        &longest,
    ] {
        let id = LogId::new(text, text);
        store.append(&id, 0, LogState::Ended, text).await.unwrap();
        assert_eq!(store.load(&id, 0).await.unwrap(), [text]);
        let listed = store.list(&Query::default().with_tenant(text)).await;
        assert!(listed.unwrap().iter().map(|log| &log.id).eq([&id]));
        let blob = store.put_blob(text, text.as_bytes()).await.unwrap();
        let content = store.get_blob(text, &blob).await.unwrap();
        assert_eq!(content.unwrap(), text.as_bytes());
    }

    let too_long = noise(100_000);
    let refusal = append(&store, &too_long, 0, "{}").await.unwrap_err();
    assert!(refusal.to_string().contains("keep it to 1000"), "{refusal}");
    let mut record = record(&too_long);
    record.tenant = Some(too_long.clone());
    let sink = store.audit_sink();
    agent_core::AuditSink::record(&sink, &record).await.unwrap();
    let wanted = AuditQuery::default().with_tenant(too_long);
    assert_eq!(records(&store, wanted).await, [record]);

    let far = append(&store, "far", u64::MAX, "{}").await.unwrap_err();
    assert!(matches!(far, agent_core::store::StoreError::Conflict));
    assert!(store.load(&log("far"), u64::MAX).await.unwrap().is_empty());
}

#[tokio::test]
#[ignore = "needs Postgres"]
async fn damage_is_an_error_and_not_a_shorter_log() {
    let server = Postgres::start();
    let store = connect(&server).await;
    for (name, position) in [("a", 0), ("b", 0), ("b", 1), ("c", 0)] {
        append(&store, name, position, name).await.unwrap();
    }
    let blob = store.put_blob("acme", b"content").await.unwrap();
    let damage = "DELETE FROM agent_entries WHERE entry = 'a' OR position = 1;
        UPDATE agent_logs SET state = 'odd' WHERE name = 'a'; UPDATE agent_blobs SET content = 'other'";
    administer(&server, damage).await;

    for error in [
        store.load(&log("a"), 0).await.unwrap_err(),
        store.load(&log("b"), 0).await.unwrap_err(),
        store.get_blob("acme", &blob).await.unwrap_err(),
    ] {
        assert!(error.to_string().contains("damaged"), "{error}");
    }
    assert_eq!(entries(&store, "c").await, ["c"]);
    let listed = store.list(&Query::default()).await.unwrap();
    assert_eq!(listed[0].state, LogState::Unreadable);
}
