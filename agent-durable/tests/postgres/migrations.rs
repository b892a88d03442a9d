use agent_durable::postgres::PostgresStore;
use futures_util::future::join_all;

use crate::server::Postgres;
use crate::support::{administer, append, connect, count};

#[tokio::test]
#[ignore = "needs Postgres"]
async fn replicas_that_start_together_all_get_the_tables() {
    let server = Postgres::start();
    for (schema, isolation) in [("one", "read\\%20committed"), ("two", "serializable")] {
        administer(&server, &format!("CREATE SCHEMA {schema}")).await;
        let url = format!(
            "{}?options=-c%20search_path={schema}%20-cdefault_transaction_isolation%3D{isolation}",
            server.url()
        );
        let stores = join_all((0..8).map(|_| PostgresStore::connect(&url))).await;
        // Position 0 is free again, so each schema has tables of its own.
        for (position, store) in (0..).zip(stores) {
            append(&store.unwrap(), "a", position, "{}").await.unwrap();
        }
    }
}

#[tokio::test]
#[ignore = "needs Postgres"]
async fn a_newer_schema_is_refused_by_name_and_left_alone() {
    let server = Postgres::start();
    append(&connect(&server).await, "a", 0, "{}").await.unwrap();
    administer(&server, "INSERT INTO agent_migrations VALUES (7)").await;

    let error = PostgresStore::connect(&server.url()).await.unwrap_err();
    let said = "schema version 7, and this release reads up to 1; open them with a newer release";
    assert!(error.to_string().contains(said), "{error}");
    assert_eq!(
        count(&server, "SELECT count(*) FROM agent_entries").await,
        1
    );
}

#[tokio::test]
#[ignore = "needs Postgres"]
async fn a_role_that_cannot_create_tables_can_use_them() {
    let server = Postgres::start();
    let role = "CREATE ROLE replica LOGIN; REVOKE CREATE ON SCHEMA public FROM PUBLIC";
    administer(&server, role).await;
    let url = format!("{}?user=replica", server.url());
    let error = PostgresStore::connect(&url).await.unwrap_err().to_string();
    assert!(error.contains("cannot create the tables") && error.contains("permission denied"));

    connect(&server).await;
    let grant = "GRANT SELECT, INSERT, UPDATE, DELETE ON agent_logs TO replica; GRANT DELETE ON agent_entries, agent_blobs TO replica;
        GRANT SELECT, INSERT ON agent_entries, agent_blobs, agent_audit TO replica;
        GRANT SELECT ON agent_migrations TO replica";
    administer(&server, grant).await;
    let store = PostgresStore::connect(&url).await.unwrap();
    agent_core::testing::check_store(&store).await.unwrap();
    let record = crate::support::record("a");
    let sink = store.audit_sink();
    agent_core::AuditSink::record(&sink, &record).await.unwrap();
}

#[tokio::test]
#[ignore = "needs Postgres"]
async fn a_migration_that_fails_leaves_nothing_behind() {
    let server = Postgres::start();
    administer(&server, "CREATE TABLE agent_audit (hosts_own text)").await;
    let error = PostgresStore::connect(&server.url()).await.unwrap_err();
    assert!(error.to_string().contains("agent_audit"), "{error}");
    let tables = "SELECT count(*) FROM pg_tables WHERE schemaname = 'public'";
    assert_eq!(count(&server, tables).await, 1);
}
