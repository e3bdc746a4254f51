//! What a node and the store say to each other about one breaker, as plain data.

use std::time::Duration;

use breakerbox::Mode;

/// An operator's `set_mode` or `reset`. `Auto` is a reset.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Command {
    /// `None` is a mode of a later release.
    pub(crate) mode: Option<Mode>,
    /// Orders the commands for one breaker. It comes from the store's clock.
    pub(crate) stamp: u64,
}

/// A reading of the store's clock, from which the node can tell its time at other moments.
#[derive(Clone, Copy, Debug)]
pub(crate) struct StoreClock {
    pub(crate) millis: u64,
    pub(crate) heard_at: Duration,
}

impl StoreClock {
    pub(crate) fn at(self, time: Duration) -> u64 {
        let millis = |time: Duration| time.as_millis() as u64;
        (self.millis + millis(time)).saturating_sub(millis(self.heard_at))
    }
}

/// From a node. The store ignores a message from a generation that has passed.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Message {
    /// The node has this breaker, and does not vote.
    Have,
    /// The node has this breaker, and has opened it on its own evidence.
    Vote { generation: Option<u64> },
    /// The node no longer has this breaker.
    Drop,
    /// Asks for the probe lease, or renews it.
    Lease { generation: u64 },
    /// Asks for a spare turn, if failed turns have freed one.
    Spare { generation: u64 },
    /// The node's turn failed, and nobody is to probe for `rest`.
    Failed { generation: u64, rest: Duration },
    /// The node's probes succeeded.
    Recovered { generation: u64 },
    /// An operator gave a command, on a node that knew of the one stamped `after`.
    Command { mode: Mode, stamp: u64, after: u64 },
    /// Hands back a command that the store may have lost.
    Restore { mode: Mode, stamp: u64 },
}

/// From the store: all that it knows of a breaker.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct Record {
    /// Live nodes that have the breaker.
    pub(crate) nodes: u32,
    /// Their votes in this generation.
    pub(crate) open: u32,
    /// Grows with each good probe and each command, which void all votes.
    pub(crate) generation: u64,
    /// Turns that have failed in this outage.
    pub(crate) failed_turns: u32,
    /// The time until the lease is free.
    pub(crate) wait: Duration,
    /// Whether the node that asked holds the lease.
    pub(crate) is_holder: bool,
    /// Whether it has just been given a spare turn.
    pub(crate) got_spare: bool,
    /// Changes when a probe shows that the outage is still more than one node's.
    pub(crate) confirmed_at: u64,
    /// The latest command.
    pub(crate) command: Option<Command>,
}

impl Record {
    pub(crate) fn has_quorum(&self, share: f64) -> bool {
        self.open >= 2
            && (self.open >= self.nodes || f64::from(self.open) / f64::from(self.nodes) > share)
    }
}
