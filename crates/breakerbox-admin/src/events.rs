//! The recent transitions of a registry's breakers.

use std::collections::{BTreeMap, BTreeSet, HashMap, VecDeque};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use breakerbox::{Reason, Registry, Subscription, Transition};
use jiff::Timestamp;

use crate::lock::lock;
use crate::reading::{BreakerReading, ShownState};

/// The limit for each breaker keeps a flapping breaker from pushing out the history of other breakers.
const KEPT_PER_BREAKER: usize = 100;
const KEPT_IN_ALL: usize = 20_000;

pub(crate) struct Event {
    id: u64,
    pub(crate) at: Timestamp,
    pub(crate) transition: Transition,
    /// The rounds of probes that have failed since the circuit was last closed.
    pub(crate) reopenings: u64,
    /// When the status began, by the registry's clock, and why. Rounds of probes keep the time and reason of the
    /// opening.
    since: (Duration, Reason),
}

impl Event {
    pub(crate) fn before(&self) -> ShownState {
        ShownState::of(self.transition.from, self.transition.from_mode)
    }

    pub(crate) fn after(&self) -> ShownState {
        ShownState::of(self.transition.to, self.transition.to_mode)
    }

    pub(crate) fn is_reopening(&self) -> bool {
        (self.before(), self.after()) == (ShownState::HalfOpen, ShownState::Open)
    }
}

/// The log of transitions. A call that causes a transition takes the log's lock, so readers only copy pointers under
/// that lock.
pub(crate) struct EventLog {
    events: Arc<Mutex<Events>>,
    subscription: Option<Subscription>,
}

impl EventLog {
    pub(crate) fn attach(registry: &Registry) -> Self {
        let events = Arc::<Mutex<Events>>::default();
        let (writer, clock) = (Arc::clone(&events), registry.clone());
        let subscription = registry.subscribe(move |it| lock(&writer).add(it, clock.now()));
        Self {
            events,
            subscription: Some(subscription),
        }
    }

    /// Oldest first.
    pub(crate) fn all(&self) -> Vec<Arc<Event>> {
        lock(&self.events).by_id.values().cloned().collect()
    }

    /// Oldest first.
    pub(crate) fn of(&self, name: &str) -> Vec<Arc<Event>> {
        let events = lock(&self.events);
        Vec::from_iter(events.by_name.get(name).into_iter().flatten().cloned())
    }

    /// Returns since when a breaker has had its status, and why. Rounds of probes count as part of the opening.
    pub(crate) fn since(
        &self,
        reading: &BreakerReading,
        now: Duration,
    ) -> (Duration, Option<Reason>) {
        let (snapshot, name) = (&reading.snapshot, reading.name());
        let latest = || lock(&self.events).latest_of(name).cloned();
        let opening = reading.status().is_tripped().then(latest).flatten();
        match opening.filter(|it| it.after().is_tripped()) {
            Some(event) => (event.since.0, Some(event.since.1)),
            None => (now.saturating_sub(snapshot.time_in_state), snapshot.reason),
        }
    }
}

impl Drop for EventLog {
    fn drop(&mut self) {
        if let Some(subscription) = self.subscription.take() {
            subscription.cancel();
        }
    }
}

#[derive(Default)]
struct Events {
    by_id: BTreeMap<u64, Arc<Event>>,
    by_name: HashMap<String, VecDeque<Arc<Event>>>,
    /// The id of the first event of each failed round of probes. An outage can bring several rounds a second, so
    /// failed rounds are evicted before other events.
    failed_rounds: BTreeSet<u64>,
    next_id: u64,
}

impl Events {
    fn latest_of(&self, name: &str) -> Option<&Arc<Event>> {
        self.by_name.get(name)?.back()
    }

    fn add(&mut self, transition: &Transition, now: Duration) {
        let name = &transition.name;
        let mut event = Event {
            id: self.next_id,
            at: Timestamp::now(),
            transition: transition.clone(),
            reopenings: 0,
            since: (now, transition.reason),
        };
        self.next_id += 1;
        if event.before().is_tripped() {
            let latest = self.latest_of(name);
            event.reopenings =
                latest.map_or(0, |it| it.reopenings) + u64::from(event.is_reopening());
            event.since = latest.map_or(event.since, |it| it.since);
        }
        let event = Arc::new(event);
        self.by_id.insert(event.id, Arc::clone(&event));
        let own = self.by_name.entry(name.clone()).or_default();
        own.push_back(Arc::clone(&event));
        if let Some(event) = self.next_to_evict(name) {
            self.evict(&event);
        }
        if event.is_reopening()
            && let Some(previous) = self
                .by_name
                .get(name)
                .and_then(|own| own.iter().nth_back(1))
            && (previous.before(), previous.after()) == (ShownState::Open, ShownState::HalfOpen)
        {
            self.failed_rounds.insert(previous.id);
        }
    }

    /// The event to evict, if the newest event of the breaker `name` has exceeded a limit.
    fn next_to_evict(&self, name: &str) -> Option<Arc<Event>> {
        let own = self.by_name.get(name)?;
        if own.len() > KEPT_PER_BREAKER {
            let round = own
                .iter()
                .find(|event| self.failed_rounds.contains(&event.id));
            round.or(own.front()).cloned()
        } else if self.by_id.len() > KEPT_IN_ALL {
            let id = self.failed_rounds.first().or(self.by_id.keys().next())?;
            self.by_id.get(id).cloned()
        } else {
            None
        }
    }

    /// Evicts an event, or both events of a failed round, so that each remaining event starts in the state in which
    /// the previous event ended.
    fn evict(&mut self, first: &Event) {
        let name = &first.transition.name;
        let Some(own) = self.by_name.get_mut(name) else {
            return;
        };
        let place = own.partition_point(|event| event.id < first.id);
        for _ in 0..1 + usize::from(self.failed_rounds.remove(&first.id)) {
            if let Some(event) = own.remove(place) {
                self.by_id.remove(&event.id);
            }
        }
        if own.is_empty() {
            self.by_name.remove(name);
        }
    }
}
