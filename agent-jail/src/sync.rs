//! Locking that carries on after a panic.

use std::sync::{Mutex, MutexGuard, PoisonError};

/// Ignores poisoning, so that one thread's panic does not spread to every other command of a sandbox.
pub fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
