//! What a provider keeps with a run from one request to the next.

use std::any::Any;
use std::fmt;
use std::sync::{Mutex, MutexGuard, PoisonError};

/// One value that a provider has made from the first messages of a history, such as their encoding.
///
/// Every request holds the whole history. A provider that keeps its work here has only the new messages to do. The run
/// drops the value when one of those messages changes, and when it ends or is suspended. It is never stored, and a
/// clone is empty.
///
/// Get it from [`Request::memo`](super::Request::memo). Several providers may serve one run, so a value should say
/// which made it.
///
/// ```
/// use agent_core::provider::Request;
///
/// /// Each message as JSON. Only those that the last request lacked are encoded.
/// fn lines(request: Request<'_>) -> serde_json::Result<Vec<String>> {
///     let memo = request.memo();
///     let mut lines: Vec<String> = memo.and_then(|memo| memo.take()).unwrap_or_default();
///     for message in &request.messages[lines.len()..] {
///         lines.push(serde_json::to_string(message)?);
///     }
///     if let Some(memo) = memo {
///         memo.keep(lines.len(), lines.clone());
///     }
///     Ok(lines)
/// }
/// ```
#[derive(Default)]
pub struct Memo(Mutex<Option<Kept>>);

struct Kept {
    value: Box<dyn Any + Send>,
    /// How many messages it was made from.
    count: usize,
}

impl Memo {
    /// Keeps `value` for as long as the first `count` messages stay as they are. It replaces any other.
    pub fn keep<T: Any + Send>(&self, count: usize, value: T) {
        let value = Box::new(value);
        *self.lock() = Some(Kept { value, count });
    }

    /// Empties the memo, and returns its value if that is a `T`.
    pub fn take<T: Any>(&self) -> Option<T> {
        let kept = self.lock().take()?;
        kept.value.downcast().ok().map(|value| *value)
    }

    /// Drops a value that was made from the message at `index`, or from a later one.
    pub(crate) fn forget_from(&mut self, index: usize) {
        self.lock().take_if(|kept| index < kept.count);
    }

    fn lock(&self) -> MutexGuard<'_, Option<Kept>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Clone for Memo {
    fn clone(&self) -> Self {
        Self::default()
    }
}

impl fmt::Debug for Memo {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Memo").finish_non_exhaustive()
    }
}
