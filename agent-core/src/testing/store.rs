//! The conformance check for stores.

use futures_util::future::join_all;

use crate::store::{BlobId, LogId, LogInfo, LogState, Query, Store, StoreError};

/// A rule of [`Store`] that a store broke.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum StoreFault {
    /// It gave a wrong answer. This is the rule.
    #[error("the store breaks this rule: {0}")]
    Broken(&'static str),
    /// It failed where it should have worked.
    #[error("the store failed: {0}")]
    Failed(#[from] StoreError),
}

type Checked = Result<(), StoreFault>;

/// Checks that `store` keeps the contract of [`Store`], all but what a crash would show.
///
/// It works under new tenants whose names start with `check-`, and removes what it stored if all is well.
///
/// ```
/// # #[tokio::main(flavor = "current_thread")] async fn main() {
/// let store = agent_core::store::MemoryStore::new();
/// agent_core::testing::check_store(&store).await.unwrap();
/// # }
/// ```
pub async fn check_store(store: &dyn Store) -> Result<(), StoreFault> {
    let tenant = format!("check-{}", uuid::Uuid::new_v4());
    let check = Check {
        store,
        other: format!("{tenant}-other"),
        tenant,
    };
    check.entries().await?;
    check.stale_writers().await?;
    check.racing_writers().await?;
    check.names().await?;
    check.listing().await?;
    check.blobs().await
}

struct Check<'a> {
    store: &'a dyn Store,
    tenant: String,
    other: String,
}

fn rule(holds: bool, rule: &'static str) -> Checked {
    if holds {
        Ok(())
    } else {
        Err(StoreFault::Broken(rule))
    }
}

fn is_refused(append: Result<(), StoreError>) -> Result<bool, StoreError> {
    match append {
        Err(StoreError::Conflict) => Ok(true),
        other => other.map(|()| false),
    }
}

impl Check<'_> {
    fn log(&self, name: &str) -> LogId {
        LogId::new(&self.tenant, name)
    }

    async fn append(&self, log: &LogId, position: u64, entry: &str) -> Result<(), StoreError> {
        self.store
            .append(log, position, LogState::Running, entry)
            .await
    }

    async fn entries(&self) -> Checked {
        let log = self.log("entries");
        rule(
            self.store.load(&log, 0).await?.is_empty(),
            "a log that does not exist has no entries",
        )?;
        let mut entries = vec![
            r#"{"z": 1.0,"a":1e2,"z":"\u0000 é 🦀 '; --"}"#.to_owned(),
            format!(r#"{{"long":"{}"}}"#, "x".repeat(4 << 20)),
        ];
        entries.extend((2..12).map(|number| format!(r#"{{"number":{number}}}"#)));
        for (position, entry) in (0..).zip(&entries) {
            self.append(&log, position, entry).await?;
        }
        rule(
            self.store.load(&log, 0).await? == entries,
            "entries come back in order, byte for byte",
        )?;
        rule(
            self.store.load(&log, 9).await? == entries[9..],
            "loading starts at the position given",
        )?;
        rule(
            self.store.load(&log, 99).await?.is_empty(),
            "there are no entries past the end",
        )?;
        self.store.delete(&log).await?;
        self.store.delete(&log).await?;
        rule(
            self.store.load(&log, 0).await?.is_empty(),
            "a deleted log has no entries",
        )
    }

    async fn stale_writers(&self) -> Checked {
        let log = self.log("stale");
        self.append(&log, 0, "{}").await?;
        rule(
            is_refused(self.append(&log, 0, "{}").await)?,
            "a position is written once, even with the same entry",
        )?;
        let past_the_end = self.store.append(&log, 2, LogState::Ended, "{}").await;
        rule(
            is_refused(past_the_end)?,
            "a position past the end is refused",
        )?;
        let unchanged = [LogInfo::new(log.clone(), LogState::Running)];
        let listed = self
            .store
            .list(&Query::default().with_tenant(&self.tenant))
            .await?;
        rule(
            listed == unchanged && self.store.load(&log, 0).await? == ["{}"],
            "a refused append changes nothing",
        )?;
        self.store.delete(&log).await?;
        rule(
            is_refused(self.append(&log, 1, "{}").await)?,
            "the writer of a deleted log is refused",
        )
    }

    async fn racing_writers(&self) -> Checked {
        let log = self.log("race");
        let entries: Vec<_> = (0..8)
            .map(|writer| format!(r#"{{"writer":{writer}}}"#))
            .collect();
        for position in 0..8 {
            let appends = join_all(
                entries
                    .iter()
                    .map(|entry| self.append(&log, position, entry)),
            )
            .await;
            let mut accepted = Vec::new();
            for (entry, append) in entries.iter().zip(appends) {
                if !is_refused(append)? {
                    accepted.push(entry.clone());
                }
            }
            let stored = self.store.load(&log, position).await?;
            rule(
                accepted.len() == 1 && stored == accepted,
                "of writers that race for a position, exactly one wins",
            )?;
        }
        Ok(self.store.delete(&log).await?)
    }

    async fn names(&self) -> Checked {
        let longest = "É".repeat(40);
        let names = [
            "", "a", "A", "a ", "..", "../a", "a/b", "%61", "_", "a.jsonl", "'\"\n", &longest,
        ];
        let mut logs = names.map(|name| self.log(name));
        for log in &logs {
            rule(
                !is_refused(self.append(log, 0, "{}").await)?,
                "different names are different logs",
            )?;
        }
        logs.sort();
        let listed = self
            .store
            .list(&Query::default().with_tenant(&self.tenant))
            .await?;
        rule(
            listed.iter().map(|log| &log.id).eq(&logs),
            "names are listed as given, in the order of their bytes",
        )?;
        for log in &logs {
            self.store.delete(log).await?;
        }
        Ok(())
    }

    async fn listing(&self) -> Checked {
        let logs = [
            LogInfo::new(self.log("a"), LogState::Ended),
            LogInfo::new(self.log("b"), LogState::Waiting),
            LogInfo::new(self.log("c"), LogState::Waiting),
            LogInfo::new(LogId::new(&self.other, "b"), LogState::Waiting),
        ];
        for log in &logs {
            rule(
                !is_refused(self.append(&log.id, 0, "{}").await)?,
                "each tenant has its own logs",
            )?;
            self.store.append(&log.id, 1, log.state, "{}").await?;
        }
        let own = Query::default().with_tenant(&self.tenant);
        let waiting = own.clone().with_state(LogState::Waiting);
        let across_tenants = Query::default().with_after(self.log("b")).with_limit(2);
        for (query, expected, about) in [
            (
                own.clone(),
                &logs[..3],
                "a tenant's logs are listed with their last state",
            ),
            (waiting.clone(), &logs[1..3], "logs are listed by state"),
            (
                waiting.with_limit(1),
                &logs[1..2],
                "a limit counts the logs that match",
            ),
            (
                own.with_after(self.log("a")),
                &logs[1..3],
                "a page starts after the id given",
            ),
            (
                across_tenants,
                &logs[2..],
                "with no tenant, every tenant's logs are listed",
            ),
        ] {
            rule(self.store.list(&query).await? == expected, about)?;
        }
        self.store.delete(&logs[1].id).await?;
        rule(
            self.store.load(&logs[3].id, 0).await?.len() == 2,
            "deleting a log leaves other tenants' alone",
        )?;
        for log in &logs {
            self.store.delete(&log.id).await?;
        }
        let left = self
            .store
            .list(&Query::default().with_tenant(&self.tenant))
            .await?;
        rule(left.is_empty(), "a deleted log is not listed")
    }

    async fn blobs(&self) -> Checked {
        let Self {
            store,
            tenant,
            other,
        } = self;
        for content in [Vec::new(), (0..=255).cycle().take(4 << 20).collect()] {
            let id = BlobId::of(&content);
            for _ in 0..2 {
                rule(
                    store.put_blob(tenant, &content).await? == id,
                    "a blob is named by its hash",
                )?;
            }
            rule(
                store.get_blob(other, &id).await?.is_none(),
                "a tenant cannot get another's blob",
            )?;
            store.delete_blob(other, &id).await?;
            let kept = store.get_blob(tenant, &id).await?;
            rule(
                kept == Some(content),
                "a blob stays as it was put, until its own tenant deletes it",
            )?;
            store.delete_blob(tenant, &id).await?;
            rule(
                store.get_blob(tenant, &id).await?.is_none(),
                "a deleted blob is gone",
            )?;
        }
        Ok(())
    }
}
