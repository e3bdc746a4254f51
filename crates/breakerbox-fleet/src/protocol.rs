//! What a node and the store say to each other about one breaker, as plain data.

use std::time::Duration;

use breakerbox::Mode;

/// An operator's `set_mode` or `reset`. `Auto` is a reset.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Command {
    pub(crate) mode: Mode,
    /// Orders the commands for one breaker. It comes from the store's clock.
    pub(crate) stamp: u64,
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
    /// The node's turn failed, and nobody is to probe for `rest`.
    Failed { generation: u64, rest: Duration },
    /// The node's probes succeeded.
    Recovered { generation: u64 },
    /// An operator gave a command `age` ago, on a node that knew of the one stamped `after`.
    Command {
        mode: Mode,
        age: Duration,
        after: u64,
    },
    /// Hands back a command that the store may have lost.
    Restore(Command),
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
    /// The latest command.
    pub(crate) command: Option<Command>,
}

impl Record {
    pub(crate) fn has_quorum(&self, share: f64) -> bool {
        self.open >= 2
            && (self.open >= self.nodes || f64::from(self.open) / f64::from(self.nodes) > share)
    }
}
