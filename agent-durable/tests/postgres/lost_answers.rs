use std::time::Duration;

use agent_core::store::StoreError;
use agent_core::{Agent, AuditSink, Status};
use agent_durable::postgres::AuditQuery;

use crate::proxy::{Fault, Proxy};
use crate::server::Postgres;
use crate::support::{Counter, Notes, append, connect, drive, entries, record, records};

#[tokio::test]
#[ignore = "needs Postgres"]
async fn an_append_or_a_record_is_stored_once_whichever_half_is_lost() {
    let server = Postgres::start();
    let proxy = Proxy::to(&server).await;
    let store = proxy.store().await;
    for fault in [Fault::LoseRequest, Fault::LoseAnswer, Fault::DelayRequest] {
        let name = format!("{fault:?}");
        let deliver = async || {
            if fault == Fault::DelayRequest {
                proxy.deliver().await;
            }
        };
        for position in 0..2 {
            let appended = append(&store, &name, position, "marked");
            let appended = proxy.strike("marked", fault, appended, async {}).await;
            appended.unwrap();
            deliver().await;
        }
        assert_eq!(entries(&store, &name).await, ["marked", "marked"]);

        let sink = store.audit_sink();
        let record = record(&name);
        let recorded = proxy.strike("duration_ms", fault, sink.record(&record), async {});
        recorded.await.unwrap();
        deliver().await;
        let wanted = AuditQuery::default().with_run(name);
        assert_eq!(records(&store, wanted).await, [record]);
    }
}

#[tokio::test]
#[ignore = "needs Postgres"]
async fn a_silent_connection_is_given_up_for_another() {
    let server = Postgres::start();
    let proxy = Proxy::to(&server).await;
    let store = proxy.store().await.with_timeout(Duration::from_secs(10));
    let appended = append(&store, "a", 0, "marked");
    let appended = proxy.strike("marked", Fault::SwallowAnswer, appended, async {});
    appended.await.unwrap();
    assert_eq!(entries(&store, "a").await, ["marked"]);
}

#[tokio::test]
#[ignore = "needs Postgres"]
async fn another_writers_same_bytes_are_not_taken_for_ones_own() {
    let server = Postgres::start();
    let proxy = Proxy::to(&server).await;
    let store = proxy.store().await;
    let other = connect(&server).await;
    for position in 0..2 {
        let overtake = async { append(&other, "a", position, "marked").await.unwrap() };
        let appended = append(&store, "a", position, "marked");
        let appended = proxy.strike("marked", Fault::LoseRequest, appended, overtake);
        assert!(matches!(appended.await, Err(StoreError::Conflict)));

        let follow = async {
            let appended = append(&other, "b", position, "marked").await;
            assert!(matches!(appended, Err(StoreError::Conflict)));
        };
        let appended = append(&store, "b", position, "marked");
        let appended = proxy.strike("marked", Fault::LoseAnswer, appended, follow);
        appended.await.unwrap();
    }
    assert_eq!(entries(&store, "a").await, ["marked", "marked"]);
    assert_eq!(entries(&store, "b").await, ["marked", "marked"]);
}

#[tokio::test]
#[ignore = "needs Postgres"]
async fn a_run_goes_on_through_a_lost_answer_unless_it_was_taken_over_meanwhile() {
    let server = Postgres::start();
    let proxy = Proxy::to(&server).await;
    let store = proxy.store().await;
    let notes = Notes::default();
    let agent = Agent::new(Counter(3)).with_toolbox(notes.toolbox());

    // The entry that first holds a call is the one that marks it as started.
    let kept = drive(&agent, &store, "kept");
    let kept = proxy.strike("kept/1", Fault::LoseAnswer, kept, async {});
    assert_eq!(kept.await.status, Status::Ok);
    assert_eq!(notes.all(), ["kept/0", "kept/1", "kept/2"]);

    let other = connect(&server).await;
    let take_over = async { assert_eq!(drive(&agent, &other, "lost").await.status, Status::Ok) };
    let lost = drive(&agent, &store, "lost");
    let lost = proxy.strike("lost/1", Fault::LoseAnswer, lost, take_over);
    let status = lost.await.status;
    assert!(matches!(&status, Status::JournalError(cause) if cause.contains("another writer")));
    assert_eq!(notes.all()[3..], ["lost/0", "lost/2"]);
}
