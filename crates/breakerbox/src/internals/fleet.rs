//! What a fleet sees of one node's breakers and does to them, and the status that it leaves for the
//! admin page.

use std::hash::{Hash, Hasher};
use std::sync::{Arc, Weak};
use std::time::Duration;

use crate::circuit::Circuit;
pub use crate::machine::fleet::{Action, View};
pub use crate::registry::fleet::{Agreement, Status};
use crate::{Breaker, KeyedRateLimiter, Registry, Rejected, unpoisoned};

/// Looks at a breaker without changing it.
pub fn view(breaker: &Breaker) -> View {
    breaker.circuit.fleet_view()
}

/// Makes a change, unless an operator has given a command since `seen`.
pub fn apply(breaker: &Breaker, seen: &View, action: Action) {
    breaker
        .circuit
        .change(|machine| machine.apply_for_fleet(seen.commands, action));
}

/// Tells a breaker from a later breaker of the same name. Unlike a clone, an identity does not
/// affect eviction.
#[derive(Debug)]
pub struct Identity(Weak<Circuit>);

impl Identity {
    /// The identity of this breaker and its clones.
    pub fn of(breaker: &Breaker) -> Self {
        Self(Arc::downgrade(breaker.circuit.shared()))
    }

    /// Whether this is the identity of `breaker`.
    pub fn is(&self, breaker: &Breaker) -> bool {
        self.0.as_ptr() == Arc::as_ptr(breaker.circuit.shared())
    }
}

impl PartialEq for Identity {
    fn eq(&self, other: &Self) -> bool {
        self.0.ptr_eq(&other.0)
    }
}

impl Eq for Identity {}

impl Hash for Identity {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.0.as_ptr().hash(state);
    }
}

/// The nanoseconds in which the limiter regains one permit, and the limiter's burst.
pub fn interval_and_burst(limiter: &KeyedRateLimiter) -> (u64, u32) {
    limiter.interval_and_burst()
}

/// Counts the fleet's decision in the local limiter's totals and events. For a refusal, `decided`
/// holds the wait. Granted permits are also taken locally, so that losing the store does not give
/// every key a fresh burst.
///
/// # Errors
///
/// The refusal, under the local limiter's name.
pub fn follow_limit(
    local: &KeyedRateLimiter,
    key: &[u8],
    permits: u32,
    decided: Result<(), Option<Duration>>,
) -> Result<(), Rejected> {
    local.follow(key, permits, decided)
}

/// The status that the fleet last stored, or `None` if no fleet is attached.
pub fn status(registry: &Registry) -> Option<Arc<Status>> {
    unpoisoned(registry.fleet_status().lock()).clone()
}

/// Stores the fleet's status, or removes it.
pub fn set_status(registry: &Registry, status: Option<Status>) {
    *unpoisoned(registry.fleet_status().lock()) = status.map(Arc::new);
}

/// Stores an empty status and returns true, unless a fleet is attached already.
pub fn claim_status(registry: &Registry) -> bool {
    let mut status = unpoisoned(registry.fleet_status().lock());
    let was_free = status.is_none();
    status.get_or_insert_default();
    was_free
}
