//! What a running call has to show, on its way to whoever watches.

use std::fmt;
use std::panic::AssertUnwindSafe;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use tokio::sync::Notify;

use super::{RedactStream, Redactor};

const MAX_BYTES: usize = 1 << 20;
const ENOUGH: &str = "\n[no more progress is shown: this call has reported 1 MiB]\n";

/// Takes text from a running call, which the host sees as [`Update::Progress`](crate::Update::Progress).
///
/// Clones share one stream, which is redacted and ends after 1 MiB. The model sees none of it. The default
/// discards everything.
#[derive(Clone, Default)]
pub struct Progress(Option<Arc<Channel>>);

struct Channel {
    state: Mutex<State>,
    /// A panic leaves it as it was.
    has_news: AssertUnwindSafe<Notify>,
}

struct State {
    /// `None` once the stream has ended.
    redaction: Option<RedactStream>,
    unread: String,
    room: usize,
}

impl Progress {
    pub(crate) fn new(redactor: &Redactor) -> Self {
        let state = State {
            redaction: Some(redactor.stream()),
            unread: String::new(),
            room: MAX_BYTES,
        };
        let channel = Channel {
            state: Mutex::new(state),
            has_news: AssertUnwindSafe(Notify::new()),
        };
        Self(Some(Arc::new(channel)))
    }

    /// Adds `text` to what has been reported. It never waits, and may be called from any thread.
    pub fn report(&self, text: &str) {
        let Some(channel) = &self.0 else { return };
        let state = &mut *channel.state();
        let Some(redaction) = &mut state.redaction else {
            return;
        };
        let fitting = &text[..text.floor_char_boundary(state.room)];
        redaction.push(fitting, &mut state.unread);
        state.room -= fitting.len();
        if fitting.len() < text.len() {
            // What the redactor holds back may be half a secret, so it is dropped.
            state.redaction = None;
            state.unread += ENOUGH;
        }
        if !state.unread.is_empty() {
            channel.has_news.notify_one();
        }
    }

    /// Waits for text that has not been read. It is safe to use in `select!`.
    pub(crate) async fn next(&self) -> String {
        let Some(channel) = &self.0 else {
            return std::future::pending().await;
        };
        channel.has_news.notified().await;
        std::mem::take(&mut channel.state().unread)
    }

    /// Ends the stream, and returns the rest of it.
    pub(crate) fn finish(&self) -> String {
        let Some(channel) = &self.0 else {
            return String::new();
        };
        let state = &mut *channel.state();
        if let Some(redaction) = state.redaction.take() {
            redaction.finish(&mut state.unread);
        }
        std::mem::take(&mut state.unread)
    }
}

impl Channel {
    fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl fmt::Debug for Progress {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Progress").finish_non_exhaustive()
    }
}
