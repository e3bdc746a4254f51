//! The status that a fleet stores in a registry, for the admin page to show.

use std::collections::HashMap;
use std::sync::Arc;

use super::Registry;
use crate::unpoisoned;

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

#[doc(hidden)]
impl Registry {
    /// The status that the fleet last stored, or `None` if no fleet is attached.
    pub fn fleet_status(&self) -> Option<Arc<Status>> {
        unpoisoned(self.shared.fleet_status.lock()).clone()
    }

    /// Stores the fleet's status, or removes it.
    pub fn set_fleet_status(&self, status: Option<Status>) {
        *unpoisoned(self.shared.fleet_status.lock()) = status.map(Arc::new);
    }

    /// Stores an empty status and returns true, unless a fleet is attached already.
    pub fn claim_for_fleet(&self) -> bool {
        let mut status = unpoisoned(self.shared.fleet_status.lock());
        let was_free = status.is_none();
        status.get_or_insert_default();
        was_free
    }
}
