//! What a fleet sees of one node's breakers and does to them, and the status that it leaves for the
//! admin page.

use std::collections::HashMap;
use std::hash::{Hash, Hasher};
use std::sync::{Arc, Weak};
use std::time::Duration;

use crate::circuit::Circuit;
use crate::{Backoff, Breaker, KeyedRateLimiter, Mode, Registry, Rejected, State, unpoisoned};

/// A breaker at one moment. The counters wrap, and only their changes mean anything.
#[derive(Clone, Copy, Debug)]
pub struct View {
    /// The state, as a snapshot shows it.
    pub state: State,
    /// The mode.
    pub mode: Mode,
    /// Counts the calls of `set_mode` and `reset`, except `set_mode(Auto)` while already in `Auto`.
    pub commands: u32,
    /// The mode that the latest command asked for. A reset asks for `Auto`, whatever mode it leads to.
    pub last_command: Mode,
    /// Counts the openings that the breaker's own calls caused.
    pub trips: u32,
    /// Counts the closings by probes.
    pub recoveries: u32,
    /// Whether the breaker's own calls have caused an opening since the circuit was last closed.
    pub has_own_evidence: bool,
    /// Grows while callers ask for a circuit that is not closed.
    pub demand: u64,
    /// Successes since the breaker was built.
    pub successes: u64,
    /// Failures since the last success, while closed.
    pub streak: u64,
    /// The schedule of cooldowns.
    pub cooldown: Backoff,
    /// What is left of the cooldown, ignoring any [`Action::Hold`].
    pub cooldown_left: Duration,
    /// Whether the circuit is open, and exempt from [`Action::Hold`].
    pub is_exempt: bool,
    /// Probes of this round that have not finished.
    pub probes_running: u32,
    /// Probes of this round that failed.
    pub probes_failed: u64,
}

/// A change that a fleet makes to a breaker. An action does nothing in a state that it does not
/// mention.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Action {
    /// Opens a closed circuit in `Auto` mode, for its usual cooldown.
    Open,
    /// Closes a circuit that only the fleet opened, unless a probe is running.
    Withdraw,
    /// Starts afresh in this mode, as `set_mode` would, or for `Auto` as `reset` would.
    Restart(Mode),
    /// Keeps the circuit from turning half-open for this long, even across later openings. A hold
    /// replaces any earlier hold, and expires if the fleet stops renewing it.
    Hold(Duration),
    /// Ends the cooldown after this long, and exempts this opening from the hold.
    ProbeAfter(Duration),
    /// Ends the cooldown, and exempts this opening from the hold.
    TakeTurn {
        /// The fleet's failed rounds of probes, which advance this breaker's cooldown schedule.
        failed_turns: u32,
    },
    /// Makes the open circuit obey the hold again.
    EndTurn,
}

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

/// The time on the clock of the registry's breakers.
pub fn now(registry: &Registry) -> Duration {
    registry.now()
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

/// What a node knows of its fleet.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Status {
    /// Whether the last exchange with the store succeeded.
    pub store_reachable: bool,
    /// The number of live nodes, including this node.
    pub nodes: u32,
    /// By breaker name. A breaker that is missing has no votes.
    pub breakers: HashMap<String, Agreement>,
}

/// How many nodes agree that a dependency is down.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Agreement {
    /// Nodes that opened this breaker on their own evidence.
    pub open: u32,
    /// Live nodes that have this breaker.
    pub nodes: u32,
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
