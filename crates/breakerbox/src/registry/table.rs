//! The registry's breakers, and the order in which they are evicted.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use super::entry::RegistryEntry;
use crate::{Breaker, Mode, Settings};

pub(super) struct BreakerTable {
    rows: HashMap<Arc<str>, BreakerRow>,
    /// The names that are not configured, by their `last_used` when they were queued. A lookup only
    /// updates its row, under the read lock. The order of the queue is corrected during eviction.
    queue: BTreeMap<u64, Arc<str>>,
    /// A logical clock, which advances each time that a row's `last_used` is set.
    ticks: AtomicU64,
    newest: Option<Arc<str>>,
    pub(super) capacity: usize,
    /// The settings of the breakers that are not configured. `None` until the user sets them.
    pub(super) defaults: Option<Settings>,
}

struct BreakerRow {
    entry: RegistryEntry,
    last_used: AtomicU64,
    /// The row's key in the queue, or `None` if the breaker is configured.
    queued_at: Option<u64>,
    /// The breaker's count of calls when `is_called_directly` last checked.
    calls_seen: u64,
}

impl BreakerRow {
    /// Whether the breaker is being called through a clone that someone keeps, which lookups do not
    /// show.
    fn is_called_directly(&mut self) -> bool {
        if !self.entry.breaker.is_shared() {
            return false;
        }
        let calls = self.entry.breaker.circuit.calls_so_far();
        std::mem::replace(&mut self.calls_seen, calls) != calls || self.entry.is_attachment_in_use()
    }
}

impl BreakerTable {
    pub(super) fn new(capacity: usize, defaults: Option<Settings>) -> Self {
        let (rows, queue) = Default::default();
        Self {
            rows,
            queue,
            ticks: AtomicU64::new(0),
            newest: None,
            capacity,
            defaults,
        }
    }

    pub(super) fn len(&self) -> usize {
        self.rows.len()
    }

    pub(super) fn all(&self) -> impl Iterator<Item = &RegistryEntry> {
        self.rows.values().map(|row| &row.entry)
    }

    pub(super) fn unconfigured(&self) -> impl Iterator<Item = &Breaker> {
        self.queue
            .values()
            .map(|name| &self.rows[name].entry.breaker)
    }

    pub(super) fn peek(&self, name: &str) -> Option<&Breaker> {
        self.rows.get(name).map(|row| &row.entry.breaker)
    }

    /// Looks up a name and marks it as used. A name among the most recent eighth is far from
    /// eviction and is not marked again, so lookups of a few busy names write nothing.
    #[inline]
    pub(super) fn touch(&self, name: &str) -> Option<&RegistryEntry> {
        let row = self.rows.get(name)?;
        let evictable = self.capacity - (self.rows.len() - self.queue.len());
        let stamps_since = self
            .ticks
            .load(Relaxed)
            .saturating_sub(row.last_used.load(Relaxed));
        if row.queued_at.is_some() && stamps_since > evictable as u64 / 8 {
            row.last_used
                .store(self.ticks.fetch_add(1, Relaxed), Relaxed);
        }
        Some(&row.entry)
    }

    /// Adds a breaker under a new name. Returns false if the table is full and nothing can be evicted.
    ///
    /// The caller must declare `evicted` before it takes the lock. The evicted breaker's listeners are
    /// then dropped after the lock is released, and so may call the registry.
    pub(super) fn insert(
        &mut self,
        breaker: &Breaker,
        evicted: &mut Option<RegistryEntry>,
    ) -> bool {
        if self.len() >= self.capacity {
            *evicted = self.evict();
            if evicted.is_none() {
                return false;
            }
        }
        let name: Arc<str> = breaker.name().into();
        // Note the calls of the previously added breaker, so that they do not later pass for recent
        // use.
        if let Some(previous) = self.newest.replace(Arc::clone(&name))
            && let Some(row) = self.rows.get_mut(&previous)
        {
            row.is_called_directly();
        }
        let now = self.ticks.fetch_add(1, Relaxed);
        self.queue.insert(now, Arc::clone(&name));
        let (entry, last_used) = (RegistryEntry::new(breaker.clone()), AtomicU64::new(now));
        self.rows.insert(
            name,
            BreakerRow {
                entry,
                last_used,
                queued_at: Some(now),
                calls_seen: 0,
            },
        );
        true
    }

    /// Exempts a breaker from eviction.
    pub(super) fn pin(&mut self, name: &str) {
        if let Some(key) = self.rows.get_mut(name).and_then(|row| row.queued_at.take()) {
            self.queue.remove(&key);
        }
    }

    pub(super) fn remove(&mut self, name: &str) -> Option<RegistryEntry> {
        self.pin(name);
        self.rows.remove(name).map(|row| row.entry)
    }

    /// Removes the longest idle breaker that is neither configured nor overridden.
    fn evict(&mut self) -> Option<RegistryEntry> {
        let began = self.ticks.load(Relaxed);
        let mut overridden = Vec::new();
        let mut evicted = None;
        while evicted.is_none()
            && let Some((queued_at, name)) = self.queue.pop_first()
        {
            let row = self.rows.get_mut(&name).expect("queued names have rows");
            let mut last_used = row.last_used.load(Relaxed);
            let is_overridden = last_used == queued_at && row.entry.breaker.mode() != Mode::Auto;
            if last_used == queued_at {
                // Each breaker is spared at most once, or busy breakers could keep this loop going.
                if !is_overridden && (queued_at >= began || !row.is_called_directly()) {
                    evicted = self.rows.remove(&name).map(|row| row.entry);
                    continue;
                }
                last_used = self.ticks.fetch_add(1, Relaxed);
                row.last_used.store(last_used, Relaxed);
            }
            row.queued_at = Some(last_used);
            if is_overridden {
                overridden.push((last_used, name));
            } else {
                self.queue.insert(last_used, name);
            }
        }
        self.queue.extend(overridden);
        evicted
    }
}
