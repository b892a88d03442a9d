use agent_core::Store;
use agent_core::store::{LogId, LogState, MemoryStore, Query};
use agent_durable::postgres::AuditQuery;

use crate::server::Postgres;
use crate::support::{administer, connect, count, record};

#[tokio::test]
#[ignore = "needs Postgres"]
async fn every_kind_of_query_lists_what_a_memory_store_does() {
    let server = Postgres::start();
    let store = connect(&server).await;
    let model = MemoryStore::new();
    let mut random = fastrand::Rng::with_seed(1);
    let texts = ["", "a", "B", "ab", "é"];
    let states = [LogState::Running, LogState::Waiting, LogState::Ended];
    let ids = texts.map(|tenant| texts.map(|name| LogId::new(tenant, name)));
    let ids = ids.as_flattened();
    for id in ids {
        let state = random.choice(states).unwrap();
        store.append(id, 0, state, "{}").await.unwrap();
        model.append(id, 0, state, "{}").await.unwrap();
    }
    for _ in 0..200 {
        let mut query = Query::default().with_limit(random.choice([0, 2, usize::MAX]).unwrap());
        query.tenant = random
            .choice(texts)
            .filter(|_| random.bool())
            .map(Into::into);
        query.state = random.choice(states).filter(|_| random.bool());
        query.after = random.choice(ids).filter(|_| random.bool()).cloned();
        let expected = model.list(&query).await.unwrap();
        assert_eq!(store.list(&query).await.unwrap(), expected, "{query:?}");
    }
}

#[tokio::test]
#[ignore = "needs Postgres"]
async fn a_page_of_a_large_table_reads_few_rows() {
    let server = Postgres::start_with("autovacuum = off", &[]);
    let store = connect(&server).await.with_max_connections(1);
    let record = serde_json::to_string(&record("any")).unwrap();
    let fill = format!(
        "INSERT INTO agent_logs (tenant, name, state, length)
        SELECT ('t' || n % 200)::bytea, ('n' || n)::bytea, CASE n % 499 WHEN 0 THEN 'waiting' ELSE 'ended' END, 0
        FROM generate_series(1, 20000) n;
        INSERT INTO agent_audit (token, tenant, run, record) SELECT name, tenant, name, '{record}' FROM agent_logs;
        ANALYZE"
    );
    administer(&server, &fill).await;

    let all = Query::default().with_limit(10);
    let waiting = all.clone().with_state(LogState::Waiting);
    let own = all.clone().with_tenant("t99");
    let middle = LogId::new("t99", "n4");
    let records = AuditQuery::default().with_limit(10);
    let sink = store.audit_sink();
    for query in [
        all.clone(),
        all.clone().with_after(middle.clone()),
        waiting.clone(),
        waiting.clone().with_tenant("t99"),
        waiting.clone().with_after(LogId::new("t5", "")),
        own.clone(),
        own.clone().with_after(middle.clone()),
    ] {
        let list = async || assert!(!store.list(&query).await.unwrap().is_empty(), "{query:?}");
        let read = mean_rows_read(&server, list).await;
        assert!(read <= 100, "{read} rows for {query:?}");
    }
    for query in [
        records.clone().with_after(19_000),
        records.clone().with_run("n19999"),
        records.clone().with_tenant("t99"),
    ] {
        let list = async || assert!(!sink.records(&query).await.unwrap().is_empty(), "{query:?}");
        let read = mean_rows_read(&server, list).await;
        assert!((1..=100).contains(&read), "{read} rows for {query:?}");
    }
}

async fn mean_rows_read(server: &Postgres, statement: impl AsyncFn()) -> i64 {
    // From a statement's sixth use on a connection, the server may keep one plan for all values.
    const USES: i64 = 10;
    let before = rows_read(server).await;
    for _ in 0..USES {
        statement().await;
    }
    (rows_read(server).await - before) / USES
}

async fn rows_read(server: &Postgres) -> i64 {
    // A connection's counts are sure to show only once it has ended.
    let disconnect = "SELECT pg_terminate_backend(pid, 300000) FROM pg_stat_activity
        WHERE backend_type = 'client backend' AND pid <> pg_backend_pid()";
    administer(server, disconnect).await;
    let sum = "SELECT sum(seq_tup_read + idx_tup_fetch)::bigint FROM pg_stat_user_tables";
    count(server, sum).await
}
