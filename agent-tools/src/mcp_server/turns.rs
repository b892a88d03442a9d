//! Keeps a client's calls in the order sent, as far as that stalls nothing.

use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use tokio::sync::{OwnedSemaphorePermit, Semaphore};
use tokio::time::timeout;

/// More than there can be calls, so a reader always gets a permit and a writer takes them all.
const PERMITS: u32 = 1 << 20;

/// A fair queue, in which calls that only read go together and any other goes alone.
pub(super) struct Turns {
    permits: Arc<Semaphore>,
    ordering_timeout: Duration,
}

pub(super) struct Turn {
    permits: Option<OwnedSemaphorePermit>,
    ordering_timeout: Duration,
}

impl Turns {
    pub fn new(ordering_timeout: Duration) -> Self {
        Self {
            permits: Arc::new(Semaphore::new(PERMITS as usize)),
            ordering_timeout,
        }
    }

    pub async fn wait(&self, only_reads: bool) -> Turn {
        let needed = if only_reads { 1 } else { PERMITS };
        Turn {
            permits: self.permits.clone().acquire_many_owned(needed).await.ok(),
            ordering_timeout: self.ordering_timeout,
        }
    }
}

impl Turn {
    /// Does `work`, and lets later calls begin once it is over or the ordering timeout has passed.
    pub async fn run<T>(self, work: impl Future<Output = T>) -> T {
        let mut work = pin!(work);
        let early = timeout(self.ordering_timeout, &mut work).await;
        drop(self.permits);
        match early {
            Ok(output) => output,
            Err(_) => work.await,
        }
    }
}
