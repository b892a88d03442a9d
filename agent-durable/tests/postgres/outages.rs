use std::sync::Arc;
use std::time::Duration;

use agent_core::message::ToolCall;
use agent_core::run::Journal;
use agent_core::{Agent, AuditSink, CancellationToken, Status, Store, Toolbox};
use agent_durable::postgres::{AuditQuery, PostgresStore};
use futures_util::future::join_all;
use sqlx::{Connection, PgConnection};

use crate::proxy::{Fault, Proxy};
use crate::server::Postgres;
use crate::support::{
    Counter, Notes, SHORT, administer, append, connect, count, drive, entries, log, record,
    records, until,
};

fn assert_clear(error: &str, cause: &str) {
    assert!(error.contains("Postgres at 127.0.0.1:"), "{error}");
    assert!(error.contains(cause), "{error}");
    assert!(!error.contains("hunter2"), "{error}");
}

#[tokio::test]
#[ignore = "needs Postgres"]
async fn a_refusal_is_named_without_the_password() {
    let rules = "host all guarded 127.0.0.1/32 password\nhost all postgres 127.0.0.1/32 trust\n";
    let server = Postgres::start_with("", &[("pg_hba.conf", rules)]);
    administer(
        &server,
        "CREATE ROLE guarded SUPERUSER LOGIN PASSWORD 'hunter2@/'",
    )
    .await;
    let url = |password| {
        server
            .url()
            .replace("postgres@", &format!("guarded:{password}@"))
    };
    let refusal =
        async |url: String| format!("{:?}", PostgresStore::connect(&url).await.unwrap_err());

    let right = url("hunter2%40%2F");
    let store = PostgresStore::connect(&right).await.unwrap();
    assert!(!format!("{store:?} {:?}", store.audit_sink()).contains("hunter2"));
    assert_clear(
        &refusal(url("hunter2")).await,
        "password authentication failed",
    );
    assert_clear(
        &refusal(format!("{right}?dbname=none")).await,
        "does not exist",
    );
    server.crash();
    assert_clear(&refusal(right).await, "Connection refused");
}

#[tokio::test]
#[ignore = "needs Postgres"]
async fn a_run_stops_while_the_server_is_down_and_resumes_when_it_is_back() {
    let server = Postgres::start();
    let store = connect(&server).await;
    let notes = Notes::default();
    let agent = Agent::new(Counter(2)).with_toolbox(notes.toolbox());
    let (mut journal, _) = Journal::load(Arc::new(store.clone()), log("a"))
        .await
        .unwrap();
    journal.save(&mut agent.new_run("a")).await.unwrap();
    let url = format!("{}?password=hunter2", server.url());
    let impatient = PostgresStore::connect(&url).await.unwrap();
    let (journal, run) = Journal::load(Arc::new(impatient.with_timeout(SHORT * 4)), log("a"))
        .await
        .unwrap();

    server.crash();
    let outcome = agent.drive(run.unwrap()).with_journal(journal).await;
    let Status::JournalError(cause) = outcome.status else {
        panic!("{}", outcome.status);
    };
    assert_clear(&cause, "down or unreachable");
    assert!(notes.all().is_empty());

    server.resume();
    assert_eq!(drive(&agent, &store, "a").await.status, Status::Ok);
    assert_eq!(notes.all(), ["a/0", "a/1"]);
}

#[tokio::test]
#[ignore = "needs Postgres"]
async fn a_server_that_hangs_is_an_error() {
    let server = Postgres::start();
    let proxy = Proxy::to(&server).await;
    let store = proxy.store().await;
    append(&store, "a", 0, "{}").await.unwrap();

    proxy.set_frozen(true);
    let impatient = store.clone().with_timeout(SHORT);
    let error = impatient.load(&log("a"), 0).await.unwrap_err();
    assert_clear(&error.to_string(), "gave up within 500ms");
    let error = impatient
        .audit_sink()
        .record(&record("a"))
        .await
        .unwrap_err();
    assert_clear(&error.to_string(), "gave up within 500ms");

    proxy.set_frozen(false);
    assert_eq!(entries(&store, "a").await, ["{}"]);
}

#[tokio::test]
#[ignore = "needs Postgres"]
async fn a_silent_connection_is_replaced_whether_the_store_or_the_host_gives_up() {
    let server = Postgres::start();
    let proxy = Proxy::to(&server).await;
    let store = proxy.store().await.with_max_connections(1);
    let store = store.with_timeout(SHORT * 20);

    let first = append(&store, "a", 0, "first");
    let appended = proxy.strike("first", Fault::SwallowAnswer, first, async {});
    appended.await.unwrap();

    let give_up = CancellationToken::new();
    let second = give_up.run_until_cancelled(append(&store, "a", 1, "second"));
    let meanwhile = async { give_up.cancel() };
    let appended = proxy.strike("second", Fault::SwallowAnswer, second, meanwhile);
    assert!(appended.await.is_none());

    assert_eq!(entries(&store, "a").await, ["first", "second"]);
}

#[tokio::test]
#[ignore = "needs Postgres"]
async fn writes_and_a_calls_record_wait_out_a_long_restart() {
    let server = Arc::new(Postgres::start());
    let store = connect(&server).await;
    server.crash();
    let toolbox = Toolbox::new().with_audit(store.audit_sink());
    let call = ToolCall::new("absent", serde_json::json!({}));

    let resuming = server.clone();
    let resuming = tokio::task::spawn_blocking(move || {
        // Longer than a toolbox waits for a sink that states no timeout.
        std::thread::sleep(Duration::from_secs(6));
        resuming.resume();
    });
    let (appended, _) = tokio::join!(append(&store, "a", 0, "{}"), toolbox.call(&call));
    appended.unwrap();
    resuming.await.unwrap();
    assert_eq!(entries(&store, "a").await, ["{}"]);
    assert_eq!(records(&store, AuditQuery::default()).await.len(), 1);
}

#[tokio::test]
#[ignore = "needs Postgres"]
async fn what_was_acknowledged_outlives_a_crash_though_the_host_commits_lazily() {
    let server = Postgres::start_with("synchronous_commit = off\nwal_writer_delay = 10s", &[]);
    let store = connect(&server).await;
    // One flush covers all before it, so each write is the last before a crash of its own.
    for position in 0..2 {
        append(&store, "a", position, "{}").await.unwrap();
        server.restart();
    }
    let blob = store.put_blob("acme", b"content").await.unwrap();
    server.restart();
    store.audit_sink().record(&record("a")).await.unwrap();
    server.restart();

    assert_eq!(entries(&store, "a").await, ["{}", "{}"]);
    assert!(store.get_blob("acme", &blob).await.unwrap().is_some());
    assert_eq!(records(&store, AuditQuery::default()).await, [record("a")]);
}

#[tokio::test]
#[ignore = "needs Postgres"]
async fn a_pool_full_of_dead_connections_does_not_use_up_the_time() {
    let server = Postgres::start();
    let store = connect(&server).await.with_max_connections(40);
    // Each statement that waits for the lock holds a connection.
    let mut admin = PgConnection::connect(&server.url()).await.unwrap();
    let lock = sqlx::raw_sql("BEGIN; LOCK agent_logs");
    lock.execute(&mut admin).await.unwrap();
    let unlock = async {
        let blocked = "SELECT count(*) FROM pg_locks WHERE NOT granted";
        until(async || count(&server, blocked).await >= 40).await;
        admin.close().await.unwrap();
    };
    let patient = store.clone().with_timeout(Duration::from_secs(600));
    tokio::join!(join_all((0..40).map(|_| entries(&patient, "a"))), unlock);

    server.restart();
    append(&store.with_timeout(SHORT * 20), "a", 0, "{}")
        .await
        .unwrap();
}

#[tokio::test]
#[ignore = "needs Postgres"]
async fn a_connection_that_has_become_read_only_is_replaced() {
    let server = Postgres::start();
    let store = connect(&server).await.with_max_connections(1);
    // A connection keeps the setting that it was made with.
    let demote = "ALTER DATABASE postgres SET default_transaction_read_only = on";
    administer(&server, demote).await;
    assert!(entries(&store, "a").await.is_empty());
    let promote = "BEGIN READ WRITE; ALTER DATABASE postgres RESET ALL; COMMIT";
    administer(&server, promote).await;

    append(&store, "a", 0, "{}").await.unwrap();
    assert_eq!(entries(&store, "a").await, ["{}"]);
}
