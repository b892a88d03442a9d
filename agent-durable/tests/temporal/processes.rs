//! Workers in processes of their own, which are killed, frozen and restarted.

use std::collections::HashSet;
use std::env;
use std::io::Read;
use std::process::{Child, Command, Stdio};
use std::sync::Arc;
use std::time::Duration;

use agent_core::audit::AuditRecord;
use agent_core::store::{LogState, Query};
use agent_core::{CancellationToken, Outcome, Status, Store};
use agent_durable::postgres::{AuditQuery, PostgresStore};
use agent_durable::temporal::{Client, RunHandle, Server, Worker};
use futures_util::future::join_all;
use rustix::process::{Pid, Signal, kill_process};
use tempfile::TempDir;

use crate::postgres::Postgres;
use crate::support::{Count, Desk, codes, counting, in_time, log, until};
use crate::temporal::Temporal;

/// A worker is this program, running this test with `WORKER` set.
const ENTRY: &str = "processes::a_run_waits_for_approval_while_every_worker_restarts";
const WORKER: &str = "AGENT_DURABLE_TEST_WORKER";

/// Works until its input is closed.
async fn work(settings: &str) {
    let [database, address, desk]: [String; 3] = serde_json::from_str(settings).unwrap();
    let shutdown = CancellationToken::new();
    let stop = shutdown.clone();
    std::thread::spawn(move || {
        let _ = std::io::stdin().read(&mut [0]);
        stop.cancel();
        // The test may have died with a call at its gate.
        std::thread::sleep(Duration::from_secs(120));
        std::process::exit(1);
    });
    let server = Server::new(address, "default");
    // A server may be restarting.
    while !shutdown.is_cancelled() {
        if let Ok(store) = PostgresStore::connect(&database).await
            && let Ok(client) = Client::connect(server.clone(), Arc::new(store.clone())).await
        {
            let desk = Desk::at(&desk);
            let toolbox = desk
                .toolbox()
                .with_audit(store.audit_sink())
                .with_required_audit();
            let worker = Worker::new(client, desk.agent().with_toolbox(toolbox));
            if let Err(error) = worker.run(shutdown.clone()).await {
                eprintln!("{error}");
            }
        }
        tokio::time::sleep(Duration::from_millis(200)).await;
    }
}

/// It is killed with SIGKILL when it is dropped.
struct Process(Child);

impl Process {
    fn signal(&self, signal: Signal) {
        kill_process(Pid::from_child(&self.0), signal).unwrap();
    }

    /// Lets it finish whatever it is doing.
    async fn shut_down(mut self) {
        drop(self.0.stdin.take());
        until(async || self.0.try_wait().unwrap().is_some()).await;
        assert!(self.0.wait().unwrap().success());
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        let _ = self.0.kill();
        let _ = self.0.wait();
    }
}

struct Site {
    temporal: Temporal,
    postgres: Postgres,
    store: PostgresStore,
    client: Client,
    desk: Desk,
    _folder: TempDir,
}

impl Site {
    async fn new(heartbeat_timeout: Duration) -> Self {
        let temporal = Temporal::start().await;
        let postgres = Postgres::start();
        let store = PostgresStore::connect(&postgres.url()).await.unwrap();
        let client = temporal.client(Arc::new(store.clone())).await;
        let client = client.with_heartbeat_timeout(heartbeat_timeout);
        let folder = tempfile::tempdir().unwrap();
        Self {
            temporal,
            postgres,
            store,
            client,
            desk: Desk::at(&folder),
            _folder: folder,
        }
    }

    fn worker(&self) -> Process {
        let settings =
            serde_json::json!([self.postgres.url(), self.temporal.address(), self.desk.0]);
        let child = Command::new(env::current_exe().unwrap())
            .args([ENTRY, "--exact", "--ignored", "--nocapture"])
            .env(WORKER, settings.to_string())
            .stdin(Stdio::piped())
            .stdout(Stdio::null())
            .spawn();
        Process(child.unwrap())
    }

    async fn start(&self, name: &str, calls: usize, count: Count) -> RunHandle {
        self.client
            .start(log(name), counting(name, calls, count))
            .await
            .unwrap()
    }

    async fn audit(&self, run: &str) -> Vec<AuditRecord> {
        let rows = self
            .store
            .audit_sink()
            .records(&AuditQuery::default().with_run(run))
            .await;
        rows.unwrap().into_iter().map(|row| row.record).collect()
    }

    /// No call ran twice, and the model and the audit log were each told the truth of every one.
    async fn check(&self, name: &str, outcome: &Outcome) {
        let ran = self.desk.ran();
        let audit = self.audit(name).await;
        for (number, code) in codes(outcome).into_iter().enumerate() {
            let id = format!("call{number}");
            let times = ran
                .iter()
                .filter(|key| **key == format!("{name}.{id}"))
                .count();
            let records = audit.iter().filter(|it| it.call_id.as_ref() == Some(&id));
            let (starts, ends): (Vec<_>, Vec<_>) = records.partition(|it| it.is_start);
            let ends: Vec<_> = ends
                .iter()
                .map(|it| it.error.as_ref().map_or("ok", |it| it.as_str()))
                .collect();
            let story = format!(
                "{name}.{id}: {code}, ran {times} times, {} starts, {ends:?}",
                starts.len()
            );

            assert!(times <= starts.len() && starts.len() <= 1, "{story}");
            assert!(
                ends.iter().filter(|end| **end == "ok").count() <= times,
                "{story}"
            );
            assert!(
                ends.contains(&code) || outcome.audit_failure.is_some(),
                "{story}"
            );
            match code {
                "ok" => assert!(times == 1 && ends.iter().all(|end| *end == "ok"), "{story}"),
                "unknown_outcome" => assert!(!ends.contains(&"not_run"), "{story}"),
                _ => assert_eq!((code, times), ("audit_failed", 0), "{story}"),
            }
        }
    }
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs Temporal's server and Postgres"]
async fn a_run_waits_for_approval_while_every_worker_restarts() {
    if let Ok(settings) = env::var(WORKER) {
        return work(&settings).await;
    }
    let site = Site::new(Duration::from_secs(30)).await;
    let workers = [site.worker(), site.worker()];
    let run = site.start("run", 1, Count::asking()).await;
    let waiting = in_time(run.until_waiting()).await.unwrap();
    drop(workers);

    let listed = site
        .store
        .list(&Query::default().with_state(LogState::Waiting))
        .await
        .unwrap();
    assert_eq!((listed.len(), &listed[0].id), (1, run.log()));
    let _workers = [site.worker(), site.worker()];
    assert_eq!(in_time(run.until_waiting()).await.unwrap(), waiting);
    assert!(site.desk.ran().is_empty());

    run.approve_as(&waiting[0].call.id, "ada").await.unwrap();
    let outcome = in_time(run.outcome()).await.unwrap();
    assert_eq!(
        (&outcome.status, codes(&outcome)),
        (&Status::Ok, vec!["ok"])
    );
    site.check("run", &outcome).await;
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs Temporal's server and Postgres"]
async fn a_worker_that_is_frozen_past_its_timeout_does_no_harm() {
    let timeout = Duration::from_secs(8);
    let site = Site::new(timeout).await;
    let frozen = site.worker();
    let run = site.start("run", 2, Count::gated()).await;
    site.desk.until_begun("run.call0").await;
    frozen.signal(Signal::STOP);
    let timed_out = tokio::time::sleep(timeout);

    let _other = site.worker();
    site.desk.until_begun("run.call1").await;
    timed_out.await;
    site.desk.open("run.call0");
    frozen.signal(Signal::CONT);
    // Meanwhile the second call outlasts the timeout, which only its heartbeats let it do.
    tokio::join!(
        frozen.shut_down(),
        tokio::time::sleep(timeout + Duration::from_secs(2))
    );

    site.desk.open("run.call1");
    let outcome = in_time(run.outcome()).await.unwrap();
    assert_eq!(
        (&outcome.status, codes(&outcome)),
        (&Status::Ok, vec!["unknown_outcome", "ok"])
    );
    assert_eq!(site.desk.ran(), ["run.call0", "run.call1"]);
    // The first call's gate was open when its worker woke, so only dropping the step kept it from going on.
    assert_eq!(site.desk.finished(), ["run.call1"]);
    assert_eq!(outcome.turns, 3);
    site.check("run", &outcome).await;
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs Temporal's server and Postgres"]
async fn a_hundred_runs_outlive_killed_workers_and_a_restart_of_each_server() {
    const RUNS: usize = 100;
    const CALLS: usize = 4;
    const KILLS: usize = 12;
    let mut random = fastrand::Rng::with_seed(7);
    let mut site = Site::new(Duration::from_secs(5)).await;
    let mut runs = Vec::new();
    for number in 0..RUNS {
        let count = Count {
            // So one call is sure to be in flight when its worker is killed.
            is_gated: number == 0,
            millis: random.u64(0..600),
            ..Count::default()
        };
        runs.push(site.start(&format!("run{number}"), CALLS, count).await);
    }

    // The moments go by the calls begun, so that they fall within the work on a machine of any speed.
    let mut moments: Vec<_> = (0..KILLS)
        .map(|_| random.usize(1..RUNS * CALLS * 3 / 4))
        .collect();
    moments.sort();
    let mut workers = [site.worker(), site.worker(), site.worker()];
    site.desk.until_begun("run0.call0").await;
    let running = Query::default().with_state(LogState::Running).with_limit(2);
    for (kill, moment) in moments.into_iter().enumerate() {
        until(async || {
            site.desk.ran().len() >= moment || site.store.list(&running).await.unwrap().len() < 2
        })
        .await;
        tokio::time::sleep(Duration::from_millis(random.u64(0..100))).await;
        workers[random.usize(0..workers.len())] = site.worker();
        if kill == KILLS / 3 {
            site.postgres.restart();
        }
        if kill == KILLS * 2 / 3 {
            site.temporal.crash();
            site.temporal.resume().await;
        }
    }

    (0..CALLS).for_each(|number| site.desk.open(&format!("run0.call{number}")));
    let outcomes = in_time(join_all(runs.iter().map(RunHandle::outcome))).await;
    let mut unknown = 0;
    for (run, outcome) in runs.iter().zip(outcomes) {
        let outcome = outcome.unwrap();
        match &outcome.status {
            Status::Ok => assert_eq!(codes(&outcome).len(), CALLS),
            // Its required record was due while the database was down.
            status => assert_eq!(status.name(), "audit_error"),
        }
        site.check(run.log().name(), &outcome).await;
        unknown += codes(&outcome)
            .iter()
            .filter(|code| **code == "unknown_outcome")
            .count();
    }
    let ran = site.desk.ran();
    println!(
        "{} calls ran, and {unknown} were of unknown outcome",
        ran.len()
    );
    assert_eq!(ran.iter().collect::<HashSet<_>>().len(), ran.len());
    assert!(unknown > 0, "no kill came during a call");
}
