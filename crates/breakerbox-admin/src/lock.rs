//! Locking that ignores poisoned mutexes.

use std::sync::{Mutex, MutexGuard, PoisonError};

/// Locks, whether or not another thread panicked: an operator needs this service most when
/// something has gone wrong.
pub(crate) fn lock<T: ?Sized>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
