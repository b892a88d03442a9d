//! Locks between threads.

use std::sync::{Mutex, MutexGuard, PoisonError};

/// Nothing here is left half updated by a panic, so poison means nothing.
pub(crate) fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
