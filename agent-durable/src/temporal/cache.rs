//! What a worker keeps between the steps of its runs.

use std::collections::HashMap;
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

/// Another worker may have finished the run, and this one would never hear of that.
const MAX_IDLE: Duration = Duration::from_secs(600);

/// Holds the values that were put last. Taking one removes it, so two attempts never share a run.
pub(super) struct Cache<T> {
    capacity: usize,
    entries: Mutex<HashMap<String, Entry<T>>>,
}

struct Entry<T> {
    value: T,
    put_at: Instant,
}

impl<T> Cache<T> {
    pub fn new(capacity: usize) -> Self {
        Self {
            capacity,
            entries: Mutex::default(),
        }
    }

    pub fn take(&self, key: &str) -> Option<T> {
        self.entries().remove(key).map(|entry| entry.value)
    }

    pub fn put(&self, key: String, value: T) {
        let put_at = Instant::now();
        let mut entries = self.entries();
        entries.retain(|_, entry| put_at.duration_since(entry.put_at) < MAX_IDLE);
        entries.insert(key, Entry { value, put_at });
        if entries.len() > self.capacity {
            let oldest = entries.iter().min_by_key(|(_, entry)| entry.put_at);
            if let Some(key) = oldest.map(|(key, _)| key.clone()) {
                entries.remove(&key);
            }
        }
    }

    fn entries(&self) -> MutexGuard<'_, HashMap<String, Entry<T>>> {
        self.entries.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
