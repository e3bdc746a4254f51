//! The status that a fleet stores in a registry, for the admin page to show.

use std::collections::HashMap;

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
