//! What a registry keeps under one name.

use std::any::Any;
use std::sync::{Arc, OnceLock, RwLock, Weak};

use super::sharded::{SHARDS, own_shard};
use crate::{Breaker, unpoisoned};

pub(crate) type Attached = Arc<dyn Any + Send + Sync>;
type Owner = Weak<dyn Any + Send + Sync>;

pub(super) struct RegistryEntry {
    pub(super) breaker: Breaker,
    /// A handle for each shard, once threads are seen to share the breaker.
    local: OnceLock<Box<[OnceLock<Breaker>]>>,
    /// Values that are evicted with the breaker, such as a keyed pipeline's policies, each with its
    /// owner.
    attached: RwLock<Vec<(Owner, Attached)>>,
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

    /// What `owner` keeps here, if anything.
    pub(super) fn find_attached(&self, owner: &Attached) -> Option<Attached> {
        find(&unpoisoned(self.attached.read()), owner)
    }

    pub(super) fn attached(
        &self,
        owner: &Attached,
        make: impl FnOnce(&Breaker) -> Attached,
    ) -> Attached {
        if let Some(value) = self.find_attached(owner) {
            return value;
        }
        let mut all = unpoisoned(self.attached.write());
        find(&all, owner).unwrap_or_else(|| {
            let value = make(&self.breaker);
            all.retain(|(owner, _)| owner.strong_count() > 0);
            all.push((Arc::downgrade(owner), Arc::clone(&value)));
            value
        })
    }
}

fn find(all: &[(Owner, Attached)], owner: &Attached) -> Option<Attached> {
    let is_own = |(other, _): &&(Owner, _)| std::ptr::addr_eq(other.as_ptr(), Arc::as_ptr(owner));
    all.iter().find(is_own).map(|(_, value)| Arc::clone(value))
}
