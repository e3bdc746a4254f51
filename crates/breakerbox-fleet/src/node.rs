//! Keeps a [`SharedBreaker`] for each breaker of the registry, and applies its decisions.

use std::collections::{BTreeMap, HashSet};
use std::time::Duration;

use breakerbox::internals::fleet::{Action, Agreement, Identity, Status};
use breakerbox::{Backoff, Breaker, Jitter, Registry};

use crate::decide::{MAX_JITTER, SharedBreaker};
use crate::protocol::{Message, Record, StoreClock};

/// Breakers beyond this many stay local.
pub(crate) const MAX_BREAKERS: usize = 10_000;
/// A request stops growing at this many messages, so that no script blocks the store for long.
pub(crate) const MAX_MESSAGES: usize = 1000;
/// How often all breakers are scanned, to notice their successes and to find added or removed
/// breakers.
const SCAN_INTERVAL: Duration = Duration::from_secs(1);

pub(crate) struct LocalNode {
    registry: Registry,
    quorum: f64,
    entries: BTreeMap<String, TrackedBreaker>,
    /// Names that have left the registry, until the store is told.
    dropped: Vec<String>,
    scanned_at: Duration,
    /// The registry's size at the last scan, capped at [`MAX_BREAKERS`].
    scanned_len: Option<usize>,
    has_overflowed: bool,
    clock: Option<StoreClock>,
}

struct TrackedBreaker {
    identity: Identity,
    shared: SharedBreaker,
}

impl LocalNode {
    pub(crate) fn new(registry: Registry, quorum: f64) -> Self {
        let breakers = registry.breakers();
        let mut node = Self {
            registry,
            quorum,
            entries: BTreeMap::new(),
            dropped: Vec::new(),
            scanned_at: Duration::ZERO,
            scanned_len: None,
            has_overflowed: false,
            clock: None,
        };
        for breaker in &breakers {
            // Commands that were given before joining stay local, so that joining overwrites
            // nothing in the store.
            node.add_breaker(breaker, breaker.fleet_view().commands);
        }
        node
    }

    /// Steps the breakers that have made a transition or are in an outage, or all breakers if a
    /// scan is due.
    pub(crate) fn step_changed(&mut self, changed: HashSet<String>, now: Duration) {
        if now >= self.scanned_at + SCAN_INTERVAL || self.has_new_size() {
            return self.scan(now);
        }
        let active = self
            .entries
            .iter()
            .filter(|(name, entry)| entry.shared.is_active() && !changed.contains(*name));
        let active: Vec<String> = active.map(|(name, _)| name.clone()).collect();
        for name in changed.iter().chain(&active) {
            self.step_by_name(name, now);
        }
    }

    pub(crate) fn messages(&mut self, now: Duration) -> Vec<(String, Message)> {
        let first = self.dropped.len().saturating_sub(MAX_MESSAGES);
        let mut messages: Vec<_> = self
            .dropped
            .drain(first..)
            .map(|name| (name, Message::Drop))
            .collect();
        for (name, entry) in &mut self.entries {
            if messages.len() >= MAX_MESSAGES {
                break;
            }
            for message in entry.shared.messages(self.clock, now) {
                messages.push((name.clone(), message));
            }
        }
        messages
    }

    pub(crate) fn next_lease_request(&self, now: Duration) -> Option<Duration> {
        self.entries
            .values()
            .filter_map(|entry| entry.shared.next_lease_request(now))
            .min()
    }

    pub(crate) fn receive(&mut self, records: Vec<(String, Record)>, clock: StoreClock) {
        self.clock = Some(clock);
        for (name, record) in records {
            if let Some(entry) = self.entries.get_mut(&name) {
                entry.shared.receive(record, clock);
                self.step_by_name(&name, clock.received_at);
            }
        }
    }

    pub(crate) fn lose_contact(&mut self, now: Duration) {
        self.entries
            .values_mut()
            .for_each(|entry| entry.shared.lose_contact());
        self.scan(now);
        self.dropped.clear();
    }

    /// The breakers with a command that the store has not confirmed.
    pub(crate) fn with_unconfirmed_commands(&self) -> Vec<&String> {
        let entries = self.entries.iter();
        entries
            .filter_map(|(name, entry)| entry.shared.has_command().then_some(name))
            .collect()
    }

    /// Stores the fleet's status in the registry for the admin API. `nodes` is `None` while the
    /// store is unreachable.
    pub(crate) fn publish_status(&self, nodes: Option<u32>) {
        let votes = self.entries.iter().filter_map(|(name, entry)| {
            let &Record { open, nodes, .. } = entry.shared.record()?;
            (open > 0).then(|| (name.clone(), Agreement { open, nodes }))
        });
        let status = Status {
            store_reachable: nodes.is_some(),
            nodes: nodes.unwrap_or(1),
            breakers: votes.collect(),
        };
        self.registry.set_fleet_status(Some(status));
    }

    /// Changes beyond [`MAX_BREAKERS`] are ignored, because such a registry is too large to scan at
    /// each change.
    fn has_new_size(&self) -> bool {
        self.scanned_len != Some(self.registry.len().min(MAX_BREAKERS))
    }

    pub(crate) fn scan(&mut self, now: Duration) {
        let breakers = self.registry.breakers();
        self.scanned_at = now;
        self.scanned_len = Some(breakers.len().min(MAX_BREAKERS));
        let is_gone = |name: &String, _: &mut TrackedBreaker| {
            breakers
                .binary_search_by(|breaker| breaker.name().cmp(name))
                .is_err()
        };
        self.dropped
            .extend(self.entries.extract_if(.., is_gone).map(|(name, _)| name));
        breakers.iter().for_each(|breaker| self.step(breaker, now));
    }

    fn step_by_name(&mut self, name: &str, now: Duration) {
        if let Some(breaker) = self.registry.find(name) {
            self.step(&breaker, now);
        }
    }

    fn step(&mut self, breaker: &Breaker, now: Duration) {
        let is_known = self
            .entries
            .get(breaker.name())
            .is_some_and(|entry| entry.identity.is(breaker));
        if !is_known {
            self.add_breaker(breaker, 0);
        }
        if let Some(entry) = self.entries.get_mut(breaker.name()) {
            let view = breaker.fleet_view();
            for action in entry.shared.step(&view, now) {
                breaker.apply_for_fleet(&view, action);
            }
        }
    }

    fn add_breaker(&mut self, breaker: &Breaker, commands_seen: u32) {
        if self.entries.len() >= MAX_BREAKERS && !self.entries.contains_key(breaker.name()) {
            if !std::mem::replace(&mut self.has_overflowed, true) {
                tracing::warn!(target: "breakerbox_fleet", "only {MAX_BREAKERS} breakers join the fleet; the rest stay local");
            }
            return;
        }
        let jitter = Backoff::constant(MAX_JITTER)
            .with_jitter(Jitter::Full)
            .delay(0);
        let shared = SharedBreaker::new(&breaker.fleet_view(), commands_seen, self.quorum, jitter);
        self.entries.insert(
            breaker.name().into(),
            TrackedBreaker {
                identity: Identity::of(breaker),
                shared,
            },
        );
    }
}

/// However the thread ends, held probes are released, and circuits that only the fleet opened are
/// closed.
impl Drop for LocalNode {
    fn drop(&mut self) {
        let active = self
            .entries
            .iter()
            .filter(|(_, entry)| entry.shared.is_active());
        for breaker in active.filter_map(|(name, _)| self.registry.find(name)) {
            let view = breaker.fleet_view();
            breaker.apply_for_fleet(&view, Action::HoldProbes(Duration::ZERO));
            breaker.apply_for_fleet(&view, Action::Withdraw);
        }
        self.registry.set_fleet_status(None);
    }
}
