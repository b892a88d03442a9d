//! What a worker keeps between the steps of its runs.

use std::collections::HashMap;
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

/// Another worker may have finished the run, and this one would never hear of that.
const MAX_IDLE: Duration = Duration::from_secs(600);

/// Holds the values that were put last. One that is taken is its taker's alone.
pub(super) struct Cache<T> {
    capacity: usize,
    entries: Mutex<HashMap<String, (Instant, T)>>,
}

impl<T> Cache<T> {
    pub fn new(capacity: usize) -> Self {
        Self {
            capacity,
            entries: Mutex::default(),
        }
    }

    pub fn take(&self, key: &str) -> Option<T> {
        self.entries().remove(key).map(|(_, value)| value)
    }

    pub fn put(&self, key: String, value: T) {
        let now = Instant::now();
        let mut entries = self.entries();
        entries.retain(|_, (put, _)| now.duration_since(*put) < MAX_IDLE);
        entries.insert(key, (now, value));
        if entries.len() > self.capacity {
            let oldest = entries.iter().min_by_key(|(_, (put, _))| *put);
            if let Some(key) = oldest.map(|(key, _)| key.clone()) {
                entries.remove(&key);
            }
        }
    }

    fn entries(&self) -> MutexGuard<'_, HashMap<String, (Instant, T)>> {
        self.entries.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
