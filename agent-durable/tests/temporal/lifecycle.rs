//! Starting, following up and deleting runs, and starting and stopping workers.

use std::sync::Arc;
use std::time::Duration;

use agent_core::audit::MemorySink;
use agent_core::run::Run;
use agent_core::store::{LogId, LogState, Query};
use agent_core::{CancellationToken, Status, Store};
use agent_durable::postgres::PostgresStore;
use agent_durable::temporal::{Client, Error, Server, Worker};

use crate::postgres::Postgres;
use crate::support::{Count, Rig, all_updates, beside, codes, counting, in_time, log};

#[tokio::test]
#[ignore = "needs Temporal's server and Postgres"]
async fn several_hosts_may_start_one_run_at_once() {
    let mut rig = Rig::new().await;
    // With a store in memory, one start would be over before the next began.
    let postgres = Postgres::start();
    let store = PostgresStore::connect(&postgres.url()).await.unwrap();
    let store = Arc::new(store.with_max_connections(1));
    rig.client = rig.server.client(store).await;
    let start = || rig.start(counting("run", 1, Count::default()));
    let (run, ..) = tokio::join!(start(), start(), start());
    let outcome = rig.serve(rig.desk.agent(), run.outcome()).await.unwrap();
    assert_eq!(codes(&outcome), ["ok"]);
    assert_eq!(rig.desk.ran(), ["run.call0"]);
}

#[tokio::test]
#[ignore = "needs Temporal's server"]
async fn a_log_may_have_a_name_that_temporal_would_refuse() {
    let rig = Rig::new().await;
    let long = "é".repeat(499);
    let host = async {
        for name in [format!("{long}1"), format!("{long}2"), "a\0b".into()] {
            let run = counting("run", 0, Count::default());
            let run = rig.client.start(log(&name), run).await.unwrap();
            assert_eq!(run.outcome().await.unwrap().status, Status::Ok);
        }
    };
    rig.serve(rig.desk.agent(), host).await;
}

#[tokio::test]
#[ignore = "needs Temporal's server"]
async fn a_run_that_follows_another_gets_its_own_messages() {
    let rig = Rig::new().await;
    let host = async {
        let first = rig.start(counting("first", 1, Count::asking())).await;
        let waiting = first.until_waiting().await.unwrap();
        first.approve_as(&waiting[0].call.id, "ada").await.unwrap();
        assert_eq!(first.outcome().await.unwrap().status, Status::Ok);
        first.load().await.unwrap()
    };
    let first = rig.serve(rig.desk.agent(), host).await;

    let second = counting("second", 0, Count::default()).following(first);
    let second = rig.start(second).await;
    second.steer("And this.").await.unwrap();
    let outcome = rig.serve(rig.desk.agent(), second.outcome()).await.unwrap();
    assert!(format!("{:?}", outcome.history).contains("And this."));
}

#[tokio::test]
#[ignore = "needs Temporal's server"]
async fn deleting_stops_the_call_in_flight_so_the_name_is_free() {
    let mut rig = Rig::new().await;
    rig.client = rig.client.with_heartbeat_timeout(Duration::from_secs(20));
    let audit = MemorySink::new();
    let toolbox = rig.desk.toolbox().with_audit(audit.clone());
    let host = async {
        let run = rig.start(counting("run", 1, Count::gated())).await;
        rig.desk.until_begun("run.call0").await;
        run.delete().await.unwrap();
        let records = audit.records();
        let errors = records.iter().flat_map(|record| &record.error);
        let errors: Vec<_> = errors.map(|code| code.as_str()).collect();
        assert_eq!(errors, ["cancelled"]);
        assert_eq!(rig.store.list(&Query::default()).await.unwrap(), []);

        let run = rig.start(counting("run", 1, Count::default())).await;
        run.outcome().await.unwrap()
    };
    let agent = rig.desk.agent().with_toolbox(toolbox);
    assert_eq!(codes(&rig.serve(agent, host).await), ["ok"]);

    // With no worker, it waits only for the heartbeat timeout.
    rig.client = rig.client.with_heartbeat_timeout(Duration::from_secs(1));
    let unserved = rig.start(counting("unserved", 1, Count::default())).await;
    unserved.delete().await.unwrap();
    assert!(matches!(unserved.load().await, Err(Error::NoRun(_))));
    assert!(matches!(unserved.state().await, Err(Error::Stopped(_))));
}

#[tokio::test]
#[ignore = "needs Temporal's server"]
async fn a_new_run_gets_nothing_of_one_whose_journal_alone_was_deleted() {
    let rig = Rig::new().await;
    let host = async {
        let old = rig.start(counting("run", 1, Count::asking())).await;
        old.until_waiting().await.unwrap();
        old.cancel().await.unwrap();
        assert_eq!(old.outcome().await.unwrap().status, Status::Cancelled);
        rig.store.delete(old.log()).await.unwrap();

        let new = rig.start(counting("run", 0, Count::default())).await;
        assert_eq!(new.outcome().await.unwrap().status, Status::Ok);
        all_updates(&new).await
    };
    let updates = rig.serve(rig.desk.agent(), host).await;
    assert!(!format!("{updates:?}").contains("call0"));
}

#[tokio::test]
#[ignore = "needs Temporal's server"]
async fn deleting_every_ended_log_spares_a_run_that_goes_on() {
    let rig = Rig::new().await;
    let run = rig.start(counting("run", 2, Count::asking())).await;
    let ended = Query::default().with_state(LogState::Ended);
    let host = async {
        let mut swept: Vec<LogId> = Vec::new();
        while let Some(request) = run.until_waiting().await.unwrap().pop() {
            for log in rig.store.list(&ended).await.unwrap() {
                swept.push(log.id.clone());
                rig.client.handle(log.id).delete().await.unwrap();
            }
            run.approve_as(&request.call.id, "ada").await.unwrap();
        }
        let intruder = counting("intruder", 0, Count::default());
        let refused = rig.client.start(swept.pop().unwrap(), intruder).await;
        assert!(matches!(refused, Err(Error::Invalid(_))), "{refused:?}");
        run.outcome().await.unwrap()
    };
    assert_eq!(codes(&rig.serve(rig.desk.agent(), host).await), ["ok"; 2]);
}

#[tokio::test]
#[ignore = "needs Temporal's server"]
async fn one_client_serves_several_workers() {
    let rig = Rig::new().await;
    let client = rig.client.clone();
    let client = client.with_workspace_queue("second-disk", Duration::from_secs(600));
    let run = counting("run", 1, Count::default());
    let run = client.start(log("run"), run).await.unwrap();
    let worker = |disk| Worker::new(client.clone(), rig.desk.agent()).with_workspace_queue(disk);
    let second = beside(worker("second-disk"), run.outcome());
    let outcome = beside(worker("first-disk"), second).await.unwrap();
    assert_eq!(codes(&outcome), ["ok"]);
}

#[tokio::test]
#[ignore = "needs Temporal's server"]
async fn a_runs_state_is_known_while_no_worker_is_up() {
    let rig = Rig::new().await;
    let run = rig.start(counting("run", 1, Count::asking())).await;
    assert_eq!(run.state().await.unwrap(), LogState::Running);

    let waiting = rig
        .serve(rig.desk.agent(), run.until_waiting())
        .await
        .unwrap();
    assert_eq!(run.state().await.unwrap(), LogState::Waiting);
    assert_eq!(run.until_waiting().await.unwrap(), waiting);

    run.approve_as(&waiting[0].call.id, "ada").await.unwrap();
    assert_eq!(run.state().await.unwrap(), LogState::Running);
}

#[tokio::test]
#[ignore = "needs Temporal's server"]
async fn a_worker_that_is_shut_down_finishes_its_step() {
    let rig = Rig::new().await;
    let run = rig.start(counting("run", 1, Count::gated())).await;
    let shutdown = CancellationToken::new();
    let worker = Worker::new(rig.client.clone(), rig.desk.agent());
    let host = async {
        rig.desk.until_begun("run.call0").await;
        shutdown.cancel();
        // Time for a worker that does not wait to drop the call.
        tokio::time::sleep(Duration::from_millis(500)).await;
        rig.desk.open("run.call0");
    };
    let worker = Box::pin(in_time(worker.run(shutdown.clone())));
    tokio::join!(worker, host).0.unwrap();
    assert_eq!(codes(&run.load().await.unwrap().into_outcome()), ["ok"]);
}

/// It compiles only if a host can do all this in a task of its own, such as a web server's handler.
#[expect(dead_code)]
fn a_hosts_futures_are_send(server: Server, store: Arc<dyn Store>) -> impl Future + Send {
    async {
        let client = Client::connect(server, store).await?;
        client.start(log("run"), Run::new("Work.")).await?;
        let run = client.resume(log("run")).await?;
        run.until_waiting().await?;
        run.approve(&"call".into()).await?;
        run.steer("Hurry.").await?;
        run.updates().next().await?;
        run.cancel().await?;
        drop(run.output::<String>().await?);
        run.delete().await
    }
}
