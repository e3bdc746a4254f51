//! What a fleet does to the breakers of one node, and the status that it leaves for the admin page.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use crate::machine::Machine;
use crate::{Breaker, Mode, Registry, unpoisoned};

/// Opens a closed circuit in `Auto` mode with [`Reason::Fleet`](crate::Reason::Fleet), for its usual
/// cooldown. Returns whether it did.
pub fn open(breaker: &Breaker) -> bool {
    breaker.circuit.change(Machine::open_for_fleet)
}

/// Starts afresh in `mode`, as `set_mode` or `reset` would, with `Reason::Fleet`.
pub fn restart(breaker: &Breaker, mode: Mode) {
    breaker
        .circuit
        .change(|machine| machine.restart_for_fleet(mode));
}

/// Keeps the circuit from turning half-open for `duration`, in this opening and later ones. It
/// replaces any earlier hold, so zero lifts it, and it runs out by itself if the fleet goes quiet.
pub fn hold_probes(breaker: &Breaker, duration: Duration) {
    breaker
        .circuit
        .change(|machine| machine.hold_probes(duration));
}

/// Exempts the current opening from the hold. If its probes fail, the next opening is held again.
pub fn allow_round(breaker: &Breaker) {
    breaker.circuit.change(Machine::allow_round);
}

/// Ends the current cooldown after `left`, unless it ends sooner anyway.
pub fn shorten_cooldown(breaker: &Breaker, left: Duration) {
    breaker
        .circuit
        .change(|machine| machine.shorten_cooldown(left));
}

/// What a node knows of its fleet.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Status {
    /// Whether the last exchange with the store succeeded.
    pub store_reachable: bool,
    /// The live nodes, this one included.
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

/// The status that a fleet last left, or `None` if none is attached.
pub fn status(registry: &Registry) -> Option<Arc<Status>> {
    unpoisoned(registry.fleet_status().lock()).clone()
}

/// Leaves a status, or removes it.
pub fn set_status(registry: &Registry, status: Option<Status>) {
    *unpoisoned(registry.fleet_status().lock()) = status.map(Arc::new);
}
