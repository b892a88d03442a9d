//! Counts the server's announcements that its tools changed, and how many of them have been handled.

use std::time::Duration;

use tokio::sync::watch;
use tokio::time::timeout;

/// How long a call that changed the tools waits for their new list.
const REFRESH_TIMEOUT: Duration = Duration::from_secs(5);

/// Clones share one count.
#[derive(Clone, Default)]
pub(super) struct Changes(watch::Sender<Count>);

#[derive(Default)]
struct Count {
    announced: u64,
    handled: u64,
}

impl Changes {
    pub fn announce(&self) {
        self.0.send_modify(|count| count.announced += 1);
    }

    pub fn announced(&self) -> u64 {
        self.0.borrow().announced
    }

    /// Waits for a change that has not been handled.
    pub async fn pending(&self) {
        self.wait_for(|count| count.announced > count.handled).await;
    }

    pub fn mark_handled(&self, announced: u64) {
        self.0
            .send_modify(|count| count.handled = count.handled.max(announced));
    }

    /// Gives the changes after the first `earlier` ones a moment to be handled.
    pub async fn settle(&self, earlier: u64) {
        let announced = self.announced();
        if announced > earlier {
            let _ = timeout(
                REFRESH_TIMEOUT,
                self.wait_for(|count| count.handled >= announced),
            )
            .await;
        }
    }

    async fn wait_for(&self, condition: impl FnMut(&Count) -> bool) {
        // It fails only without a sender, and this is one.
        let _ = self.0.subscribe().wait_for(condition).await;
    }
}
