//! A value that is seldom replaced, and of which each worker keeps its own view.

use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Mutex};

use crate::lock::lock;

/// The version rises with each new value, so that a worker notices a change without taking the lock.
#[derive(Default)]
pub(crate) struct Versioned<T> {
    value: Mutex<Arc<T>>,
    version: AtomicU64,
}

impl<T> Versioned<T> {
    pub(crate) fn new(value: T) -> Self {
        Self {
            value: Mutex::new(Arc::new(value)),
            version: AtomicU64::new(0),
        }
    }

    /// Call this before [`get`](Self::get), so that a change between the two calls is noticed later.
    pub(crate) fn version(&self) -> u64 {
        self.version.load(Ordering::Acquire)
    }

    pub(crate) fn get(&self) -> Arc<T> {
        Arc::clone(&lock(&self.value))
    }

    pub(crate) fn set(&self, value: T) {
        *lock(&self.value) = Arc::new(value);
        self.version.fetch_add(1, Ordering::Release);
    }
}
