//! A sub-agent is as safe from a crash, or from a failing store, as its parent.

use std::collections::HashSet;
use std::io;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Duration;

use agent_core::run::{Cost, Journal};
use agent_core::store::{BlobId, LogId, LogInfo, LogState, MemoryStore, Query, StoreError};
use agent_core::{CancellationToken, Limits, Outcome, Store, async_trait};
use serde_json::{Value, json};
use tokio::time::timeout;

use crate::support::*;

#[derive(Clone, Copy, Debug, PartialEq)]
enum Fault {
    Dies,
    Fails,
}

/// A store at one of whose appends something goes wrong.
struct Faulty {
    store: MemoryStore,
    fault: Fault,
    at: usize,
    appends: AtomicUsize,
    has_died: CancellationToken,
}

#[async_trait]
impl Store for Faulty {
    async fn append(
        &self,
        log: &LogId,
        position: u64,
        state: LogState,
        entry: &str,
    ) -> Result<(), StoreError> {
        let fault = (self.appends.fetch_add(1, Ordering::Relaxed) == self.at).then_some(self.fault);
        match fault {
            None => return self.store.append(log, position, state, entry).await,
            Some(Fault::Fails) => return Err(io::Error::other("the disk is full").into()),
            Some(Fault::Dies) => {}
        }
        self.has_died.cancel();
        std::future::pending().await
    }

    async fn load(&self, log: &LogId, from: u64) -> Result<Vec<String>, StoreError> {
        self.store.load(log, from).await
    }

    async fn list(&self, query: &Query) -> Result<Vec<LogInfo>, StoreError> {
        self.store.list(query).await
    }

    async fn delete(&self, log: &LogId) -> Result<(), StoreError> {
        self.store.delete(log).await
    }

    async fn put_blob(&self, tenant: &str, content: &[u8]) -> Result<BlobId, StoreError> {
        self.store.put_blob(tenant, content).await
    }

    async fn get_blob(&self, tenant: &str, id: &BlobId) -> Result<Option<Vec<u8>>, StoreError> {
        self.store.get_blob(tenant, id).await
    }

    async fn delete_blob(&self, tenant: &str, id: &BlobId) -> Result<(), StoreError> {
        self.store.delete_blob(tenant, id).await
    }
}

/// Starts a new host until the task ends, approving all. Returns `None` if it ended before the fault.
async fn despite(
    fault: Fault,
    at: usize,
    world: &World,
    script: &Value,
) -> Option<(Outcome, Cost)> {
    let store = Arc::new(Faulty {
        store: MemoryStore::new(),
        fault,
        at,
        appends: AtomicUsize::new(0),
        has_died: CancellationToken::new(),
    });
    loop {
        let limits = Limits::default()
            .with_max_sub_agent_depth(2)
            .with_hard_cost_usd(100.0);
        let agent = world
            .agent_with(world.toolbox().with_required_audit())
            .with_limits(limits);
        let (journal, run) = Journal::load(store.clone(), LogId::new("", "task"))
            .await
            .unwrap();
        let mut run = run.unwrap_or_else(|| agent.new_run(script.to_string()));
        approve_all(&mut run);
        let can_die = !store.has_died.is_cancelled();
        let outcome = tokio::select! {
            biased;
            () = store.has_died.cancelled(), if can_die => continue,
            outcome = agent.drive(run).with_journal(journal) => outcome,
        };
        if !["suspended", "journal_error"].contains(&outcome.status.name()) {
            let (_, run) = Journal::load(store.clone(), LogId::new("", "task"))
                .await
                .unwrap();
            let had_fault = store.appends.load(Ordering::Relaxed) > at;
            return had_fault.then_some((outcome, run.unwrap().cost()));
        }
    }
}

#[tokio::test(start_paused = true)]
async fn whichever_save_goes_wrong_it_goes_on_and_no_call_runs_twice() {
    let inner = delegate(json!([[write("?a"), write("b")]]));
    let side_by_side = [
        explore(json!([[read("?d")]])),
        explore(json!([[read("e")]])),
    ];
    let script = json!([[delegate(json!([[inner, write("c")]]))], side_by_side]);
    let whole = "(((?a b) c) (?d) (e))";
    for fault in [Fault::Dies, Fault::Fails] {
        for at in 0.. {
            let world = World::new();
            let Some((outcome, cost)) = despite(fault, at, &world, &script).await else {
                assert!(at > 30);
                break;
            };
            let done = world.done();
            assert_eq!(
                done.iter().collect::<HashSet<_>>().len(),
                done.len(),
                "{fault:?} at {at}: {done:?}"
            );
            let mut announced = HashSet::new();
            for record in world.audit.records().into_iter().filter(|it| it.is_start) {
                let parent = (record.parent_run, record.parent_call_id);
                assert!(
                    parent.0.is_none() || announced.contains(&parent),
                    "{fault:?} at {at}"
                );
                announced.insert((record.run, record.call_id));
            }
            // Only a plain call that was in flight is lost, and never a whole sub-agent.
            let mut words = outcome.text.split(' ').zip(whole.split(' '));
            let is_kept = |(word, id): (&str, &str)| {
                word == id || word == id.replace(id.trim_matches(['(', ')']), "unknown_outcome")
            };
            assert!(
                words.all(is_kept) && outcome.status.is_ok(),
                "{fault:?} at {at}: {}",
                outcome.text
            );
            // Each agent at work may have had a request open, whose worst case is half a dollar.
            let uncounted = world.model.billed() - cost.usd;
            assert!(
                uncounted >= -1e-9 && uncounted <= cost.reserved_usd + 1e-9,
                "{fault:?} at {at}: {cost:?}"
            );
            assert!(
                cost.reserved_usd <= 1.0 + 1e-9,
                "{fault:?} at {at}: {cost:?}"
            );
        }
    }
}

#[tokio::test(start_paused = true)]
async fn a_request_that_died_with_the_host_is_held_against_the_budget_before_it_resumes() {
    let world = World::new();
    let store = Arc::new(MemoryStore::new());
    let log = LogId::new("", "task");
    let agent = world
        .agent()
        .with_limits(Limits::default().with_hard_cost_usd(10.0));
    let (journal, _) = Journal::load(store.clone(), log.clone()).await.unwrap();
    let execution = agent.run(json!([[delegate(json!([[write("w")], "hang"]))]]).to_string());
    assert!(
        timeout(Duration::from_secs(60), execution.with_journal(journal))
            .await
            .is_err()
    );

    let run = Journal::load(store, log).await.unwrap().1.unwrap();
    assert_close(run.cost().usd, 1.0);
    assert_close(run.cost().reserved_usd, 0.5);
    assert_eq!(run.into_outcome().cost_usd, None);
}
