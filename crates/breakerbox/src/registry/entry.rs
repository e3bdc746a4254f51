//! What a registry keeps under one name.

use std::any::Any;
use std::sync::{Arc, OnceLock, RwLock, Weak};

use super::sharded::{SHARDS, own_shard};
use crate::{Breaker, unpoisoned};

/// An original, such as the policies of a keyed pipeline, and the copy that was made for one name.
type Attached = (Weak<dyn Any + Send + Sync>, Arc<dyn Any + Send + Sync>);

pub(super) struct RegistryEntry {
    pub(super) breaker: Breaker,
    /// A handle for each shard, once threads are seen to share the breaker.
    local: OnceLock<Box<[OnceLock<Breaker>]>>,
    /// The copies that are evicted with the breaker.
    attached: RwLock<Vec<Attached>>,
}

impl RegistryEntry {
    pub(super) fn new(breaker: Breaker) -> Self {
        Self {
            breaker,
            local: OnceLock::new(),
            attached: RwLock::default(),
        }
    }

    #[inline]
    pub(super) fn handle(&self) -> Breaker {
        if !self.breaker.circuit.is_contended() {
            return self.breaker.clone();
        }
        let handles = self
            .local
            .get_or_init(|| vec![OnceLock::new(); *SHARDS].into());
        handles[own_shard()]
            .get_or_init(|| self.breaker.to_local())
            .clone()
    }

    /// Whether a call or a caller holds any of the attached values.
    pub(super) fn is_attachment_in_use(&self) -> bool {
        let all = unpoisoned(self.attached.read());
        all.iter().any(|(_, value)| Arc::strong_count(value) > 1)
    }

    /// This entry's copy of `original`, if it has a copy.
    pub(super) fn find_attached<T: Any + Send + Sync>(&self, original: &Arc<T>) -> Option<Arc<T>> {
        find(&unpoisoned(self.attached.read()), original)
    }

    pub(super) fn attached<T: Any + Send + Sync>(
        &self,
        original: &Arc<T>,
        copy: fn(&T, &Breaker) -> T,
    ) -> Arc<T> {
        self.find_attached(original).unwrap_or_else(|| {
            let mut all = unpoisoned(self.attached.write());
            find(&all, original).unwrap_or_else(|| {
                let value = Arc::new(copy(original, &self.breaker));
                all.retain(|(original, _)| original.strong_count() > 0);
                all.push((Arc::<T>::downgrade(original) as _, Arc::clone(&value) as _));
                value
            })
        })
    }
}

fn find<T: Any + Send + Sync>(all: &[Attached], original: &Arc<T>) -> Option<Arc<T>> {
    let is_copy = |(other, _): &&Attached| std::ptr::addr_eq(other.as_ptr(), Arc::as_ptr(original));
    Arc::clone(&all.iter().find(is_copy)?.1).downcast().ok()
}
