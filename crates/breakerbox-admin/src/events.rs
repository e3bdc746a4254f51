//! The recent transitions of a registry's breakers.

use std::collections::{BTreeMap, HashMap, VecDeque};
use std::sync::{Arc, Mutex};

use breakerbox::{Registry, Subscription, Transition};
use jiff::Timestamp;

use crate::lock;
use crate::reading::Status;

/// A limit per breaker keeps one that flaps from pushing out the history of the others.
const KEPT_PER_BREAKER: usize = 100;
const KEPT_IN_ALL: usize = 20_000;

pub(crate) struct Event {
    id: u64,
    pub(crate) at: Timestamp,
    pub(crate) transition: Transition,
}

impl Event {
    pub(crate) fn before(&self) -> Status {
        Status::of(self.transition.from, self.transition.from_mode)
    }

    pub(crate) fn after(&self) -> Status {
        Status::of(self.transition.to, self.transition.to_mode)
    }
}

/// Readers only copy pointers under the lock, which a call that causes a transition also takes.
pub(crate) struct EventLog {
    kept: Arc<Mutex<Kept>>,
    subscription: Option<Subscription>,
}

#[derive(Default)]
struct Kept {
    by_id: BTreeMap<u64, Arc<Event>>,
    by_name: HashMap<String, VecDeque<Arc<Event>>>,
    next_id: u64,
}

impl EventLog {
    pub(crate) fn attach(registry: &Registry) -> Self {
        let kept = Arc::<Mutex<Kept>>::default();
        let writer = Arc::clone(&kept);
        let subscription = registry.subscribe(move |transition| lock(&writer).add(transition));
        Self {
            kept,
            subscription: Some(subscription),
        }
    }

    /// Oldest first.
    pub(crate) fn all(&self) -> Vec<Arc<Event>> {
        lock(&self.kept).by_id.values().cloned().collect()
    }

    /// Newest first.
    pub(crate) fn latest(&self, count: usize) -> Vec<Arc<Event>> {
        let kept = lock(&self.kept);
        kept.by_id.values().rev().take(count).cloned().collect()
    }

    /// Oldest first.
    pub(crate) fn of(&self, name: &str) -> Vec<Arc<Event>> {
        let kept = lock(&self.kept);
        let events = kept.by_name.get(name);
        events.into_iter().flatten().cloned().collect()
    }
}

impl Drop for EventLog {
    fn drop(&mut self) {
        if let Some(subscription) = self.subscription.take() {
            subscription.cancel();
        }
    }
}

impl Kept {
    fn add(&mut self, transition: &Transition) {
        let event = Arc::new(Event {
            id: self.next_id,
            at: Timestamp::now(),
            transition: transition.clone(),
        });
        self.next_id += 1;
        self.by_id.insert(event.id, Arc::clone(&event));
        let own = self.by_name.entry(transition.name.clone()).or_default();
        own.push_back(event);
        if own.len() > KEPT_PER_BREAKER {
            self.forget_oldest_of(&transition.name);
        } else if self.by_id.len() > KEPT_IN_ALL
            && let Some(oldest) = self.by_id.values().next().cloned()
        {
            self.forget_oldest_of(&oldest.transition.name);
        }
    }

    fn forget_oldest_of(&mut self, name: &str) {
        let Some(own) = self.by_name.get_mut(name) else {
            return;
        };
        if let Some(oldest) = own.pop_front() {
            self.by_id.remove(&oldest.id);
        }
        if own.is_empty() {
            self.by_name.remove(name);
        }
    }
}
