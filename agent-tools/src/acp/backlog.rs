//! How far the editor is behind with its reading.

use std::io;

use tokio::sync::watch;

/// Past this, a replay waits and progress is skipped.
const HIGH_BYTES: usize = 1 << 20;
/// Text and calls cannot wait, so an editor that leaves this much unread is given up.
const MAX_BYTES: usize = 64 << 20;

/// The bytes that wait to be written. Clones share them.
#[derive(Clone, Default)]
pub(super) struct Backlog(watch::Sender<usize>);

impl Backlog {
    pub fn add(&self, bytes: usize) -> io::Result<()> {
        if *self.0.borrow() > MAX_BYTES {
            let mebibytes = MAX_BYTES >> 20;
            let cause = format!("the editor has left over {mebibytes} MiB unread");
            return Err(io::Error::other(cause));
        }
        self.0.send_modify(|waiting| *waiting += bytes);
        Ok(())
    }

    pub fn remove(&self, bytes: usize) {
        self.0.send_modify(|waiting| *waiting -= bytes);
    }

    pub fn is_high(&self) -> bool {
        *self.0.borrow() > HIGH_BYTES
    }

    pub async fn wait_until_low(&self) {
        // What was just sent has yet to be counted.
        tokio::task::yield_now().await;
        let mut waiting = self.0.subscribe();
        _ = waiting.wait_for(|bytes| *bytes <= HIGH_BYTES).await;
    }
}
