//! The stores, their conformance check, and journals on them.

use std::sync::Arc;
use std::time::Duration;

use agent_core::run::{Journal, Run};
use agent_core::store::{
    BlobId, FileStore, LogId, LogInfo, LogState, MemoryStore, Query, StoreError,
};
use agent_core::testing::{ScriptedProvider, StoreFault, check_store};
use agent_core::toolbox::{Policy, Proposal, Verdict};
use agent_core::{Agent, Limits, Store, TenantScope, async_trait};
use proptest::prelude::*;
use tempfile::TempDir;

use crate::approvals::ask_before_writing;
use crate::support::{Effects, codes, resaved, seeded, turn, work};

const RELEASED: &str = include_str!("samples/journal-1.jsonl");

fn on_disk() -> (TempDir, Arc<FileStore>) {
    let folder = TempDir::new().unwrap();
    let store = FileStore::open(folder.path().join("store")).unwrap();
    (folder, Arc::new(store))
}

#[tokio::test]
async fn both_stores_conform() {
    check_store(&MemoryStore::new()).await.unwrap();
    check_store(&*on_disk().1).await.unwrap();
}

#[derive(Debug, Clone, Copy, PartialEq)]
enum Flaw {
    IgnoresPositions,
    RewritesJson,
    IgnoresCase,
    IgnoresFrom,
    IgnoresLimit,
    IgnoresState,
    NeverDeletes,
    SharesBlobs,
    Slow,
}

struct Flawed(Flaw, MemoryStore);

impl Flawed {
    fn log(&self, log: &LogId) -> LogId {
        match self.0 {
            Flaw::IgnoresCase => LogId::new(log.tenant(), log.name().to_lowercase()),
            _ => log.clone(),
        }
    }

    fn owner<'a>(&self, tenant: &'a str) -> &'a str {
        if self.0 == Flaw::SharesBlobs {
            ""
        } else {
            tenant
        }
    }
}

#[async_trait]
impl Store for Flawed {
    async fn append(
        &self,
        log: &LogId,
        mut position: u64,
        state: LogState,
        entry: &str,
    ) -> Result<(), StoreError> {
        let mut entry = entry.to_owned();
        match self.0 {
            Flaw::IgnoresPositions => position = self.load(log, 0).await?.len() as u64,
            Flaw::RewritesJson => entry = entry.parse::<serde_json::Value>().unwrap().to_string(),
            Flaw::Slow => tokio::time::sleep(Duration::from_secs(60)).await,
            _ => {}
        }
        self.1.append(&self.log(log), position, state, &entry).await
    }

    async fn load(&self, log: &LogId, from: u64) -> Result<Vec<String>, StoreError> {
        self.1
            .load(
                &self.log(log),
                if self.0 == Flaw::IgnoresFrom { 0 } else { from },
            )
            .await
    }

    async fn list(&self, query: &Query) -> Result<Vec<LogInfo>, StoreError> {
        let mut query = query.clone();
        match self.0 {
            Flaw::IgnoresLimit => query.limit = usize::MAX,
            Flaw::IgnoresState => query.state = None,
            _ => {}
        }
        self.1.list(&query).await
    }

    async fn delete(&self, log: &LogId) -> Result<(), StoreError> {
        if self.0 == Flaw::NeverDeletes {
            Ok(())
        } else {
            self.1.delete(&self.log(log)).await
        }
    }

    async fn put_blob(&self, tenant: &str, content: &[u8]) -> Result<BlobId, StoreError> {
        self.1.put_blob(self.owner(tenant), content).await
    }

    async fn get_blob(&self, tenant: &str, id: &BlobId) -> Result<Option<Vec<u8>>, StoreError> {
        self.1.get_blob(self.owner(tenant), id).await
    }

    async fn delete_blob(&self, tenant: &str, id: &BlobId) -> Result<(), StoreError> {
        self.1.delete_blob(self.owner(tenant), id).await
    }
}

#[tokio::test]
async fn the_check_finds_each_flaw() {
    use Flaw::*;
    let flaws = [
        IgnoresPositions,
        RewritesJson,
        IgnoresCase,
        IgnoresFrom,
        IgnoresLimit,
        IgnoresState,
        NeverDeletes,
        SharesBlobs,
    ];
    for flaw in flaws {
        let verdict = check_store(&Flawed(flaw, MemoryStore::new())).await;
        assert!(
            matches!(verdict, Err(StoreFault::Broken(_))),
            "{flaw:?}: {verdict:?}"
        );
    }
}

#[tokio::test]
async fn of_two_hosts_that_load_one_run_only_one_makes_its_call() {
    let (_folder, files) = on_disk();
    for store in [files as Arc<dyn Store>, Arc::new(MemoryStore::new())] {
        let effects = Effects::default();
        let log = LogId::new("acme", "task");
        let model = ScriptedProvider::new()
            .turn(turn([work("write", "a", 0).with_id("c1")]))
            .say("Done.");
        let agent =
            Agent::new(model).with_toolbox(effects.toolbox().with_approval(ask_before_writing));
        let load = async || Journal::load(store.clone(), log.clone()).await.unwrap();
        let state = async || store.list(&Query::default()).await.unwrap()[0].state;
        let _ = agent.run("Go.").with_journal(load().await.0).await;
        assert_eq!(state().await, LogState::Waiting);

        let approve = async |(journal, run): (Journal, Option<Run>)| {
            let mut run = run.unwrap();
            run.approve(&"c1".into()).unwrap();
            agent.drive(run).with_journal(journal).await.status.name()
        };
        let one = load().await;
        let other = load().await;
        let mut statuses = <[_; 2]>::from(tokio::join!(approve(one), approve(other)));
        statuses.sort_unstable();

        assert_eq!(
            (statuses, effects.all().join(" ")),
            (["journal_error", "ok"], "+a -a".into())
        );
        assert_eq!(state().await, LogState::Ended);
    }
}

#[tokio::test(start_paused = true)]
async fn a_slow_store_holds_up_no_policy_and_no_deadline() {
    struct Quick;

    #[async_trait]
    impl Policy for Quick {
        async fn review(&self, _: &Proposal<'_>) -> Verdict {
            tokio::time::sleep(Duration::from_secs(1)).await;
            Verdict::Allow
        }
    }

    let toolbox = Effects::default()
        .toolbox()
        .with_policy("quick", Quick)
        .with_policy_timeout(Duration::from_secs(2));
    for (seconds, status, results) in [(3600, "ok", vec!["ok"]), (5, "journal_error", vec![])] {
        let store = Arc::new(Flawed(Flaw::Slow, MemoryStore::new()));
        let (journal, _) = Journal::load(store, LogId::new("", "task")).await.unwrap();
        let agent = Agent::new(
            ScriptedProvider::new()
                .turn(turn([work("write", "a", 0)]))
                .say("Done."),
        )
        .with_toolbox(toolbox.clone())
        .with_limits(Limits::default().with_timeout(Duration::from_secs(seconds)));
        let outcome = agent.run("Go.").with_journal(journal).await;
        assert_eq!(
            (outcome.status.name(), codes(&outcome.history)),
            (status, results)
        );
    }
}

#[tokio::test]
async fn a_tenants_log_takes_no_other_tenants_run() {
    let store = Arc::new(MemoryStore::new());
    let toolbox = Effects::default()
        .toolbox()
        .with_scope(TenantScope::new("acme", "site"));
    let (journal, _) = Journal::load(store.clone(), LogId::new("other", "task"))
        .await
        .unwrap();
    let outcome = Agent::new(ScriptedProvider::new())
        .with_toolbox(toolbox)
        .run("Go.")
        .with_journal(journal)
        .await;
    assert!(
        outcome
            .status
            .to_string()
            .contains("bound to another tenant"),
        "{}",
        outcome.status
    );
    assert_eq!(store.list(&Query::default()).await.unwrap(), []);
}

#[tokio::test]
async fn a_released_journal_goes_on_in_a_store_and_then_as_a_file() {
    for text in [RELEASED, &resaved(RELEASED)] {
        let ((folder, store), log) = (on_disk(), LogId::new("acme", "old"));
        let path = folder.path().join("store/acme/old.jsonl");
        std::fs::create_dir(path.parent().unwrap()).unwrap();
        std::fs::write(&path, text).unwrap();
        assert_eq!(
            store.list(&Query::default()).await.unwrap(),
            [LogInfo::new(log.clone(), LogState::Waiting)]
        );

        let (mut journal, Some(mut run)) = Journal::load(store, log).await.unwrap() else {
            panic!("no run")
        };
        journal.save(&mut run).await.unwrap();

        let reopened = Journal::open(&path).await.unwrap().1.unwrap();
        assert_eq!((reopened.id(), reopened.waiting().len()), ("s1", 1));
        assert_eq!(
            serde_json::to_string(&reopened).unwrap(),
            serde_json::to_string(&run).unwrap()
        );
    }
}

#[tokio::test]
async fn a_newer_entry_is_refused_by_name() {
    let store = Arc::new(MemoryStore::new());
    let log = LogId::new("acme", "new");
    store
        .append(
            &log,
            0,
            LogState::Running,
            r#"{"version":3,"other":"shape"}"#,
        )
        .await
        .unwrap();
    let error = Journal::load(store, log).await.unwrap_err().to_string();
    assert!(
        error.contains("\"new\"") && error.contains("journal entry has format version 3"),
        "{error}"
    );
}

#[tokio::test]
async fn a_newer_file_is_neither_read_nor_written() {
    let ((folder, store), log) = (on_disk(), LogId::new("acme", "new"));
    store
        .append(&log, 0, LogState::Running, "{}")
        .await
        .unwrap();
    let path = folder.path().join("store/acme/new.jsonl");
    let newer = std::fs::read_to_string(&path)
        .unwrap()
        .replace(r#""version":2"#, r#""version":3"#);
    std::fs::write(&path, &newer).unwrap();

    let appended = store.append(&log, 1, LogState::Ended, "{}").await;
    for error in [
        appended.unwrap_err(),
        store.load(&log, 0).await.unwrap_err(),
    ] {
        assert!(
            error
                .to_string()
                .contains("this journal has format version 3"),
            "{error}"
        );
    }
    assert_eq!(std::fs::read_to_string(&path).unwrap(), newer);
    assert_eq!(
        store.list(&Query::default()).await.unwrap(),
        [LogInfo::new(log, LogState::Unreadable)]
    );
}

#[tokio::test]
async fn a_damaged_blob_is_an_error_until_it_is_put_again() {
    let (folder, store) = on_disk();
    let id = store.put_blob("acme", b"content").await.unwrap();
    std::fs::write(
        folder.path().join(format!("store/acme/blobs/{id}")),
        "other",
    )
    .unwrap();
    assert!(
        store
            .get_blob("acme", &id)
            .await
            .unwrap_err()
            .to_string()
            .contains("damaged")
    );
    store.put_blob("acme", b"content").await.unwrap();
    assert_eq!(
        store.get_blob("acme", &id).await.unwrap().unwrap(),
        b"content"
    );
}

proptest! {
    #![proptest_config(seeded(64))]

    #[test]
    fn any_name_stays_in_the_folder_and_is_listed_as_given(
        tenant in r"(\.\.?|/|%|%2e|[aA é\\]){0,5}",
        name in r"(\.\.?|/|%|blobs|\.jsonl|[aA é\n]){0,5}",
    ) {
        let ((folder, store), log) = (on_disk(), LogId::new(tenant, name));
        let listed = tokio::runtime::Builder::new_current_thread().build().unwrap().block_on(async {
            store.append(&log, 0, LogState::Running, "{}").await.unwrap();
            store.list(&Query::default()).await.unwrap()
        });
        prop_assert_eq!(listed, [LogInfo::new(log, LogState::Running)]);
        prop_assert_eq!(std::fs::read_dir(&folder).unwrap().count(), 1);
    }
}
