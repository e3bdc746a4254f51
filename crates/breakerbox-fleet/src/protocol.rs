//! The messages and records that a node and the store exchange about one breaker.

use std::time::Duration;

use breakerbox::Mode;

/// An operator's `set_mode` or `reset`. `Auto` is a reset.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Command {
    /// `None` stands for a mode that only a later release knows.
    pub(crate) mode: Option<Mode>,
    /// The time of the command by the store's clock. The command with the greater stamp wins.
    pub(crate) stamp: u64,
}

/// A reading of the store's clock, from which the node estimates the store's time at other moments.
#[derive(Clone, Copy, Debug)]
pub(crate) struct StoreClock {
    pub(crate) millis: u64,
    pub(crate) received_at: Duration,
}

impl StoreClock {
    pub(crate) fn at(self, time: Duration) -> u64 {
        let millis = |time: Duration| time.as_millis() as u64;
        (self.millis + millis(time)).saturating_sub(millis(self.received_at))
    }
}

/// A message from a node to the store. The store ignores a message that names an earlier
/// generation.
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
    /// The node's turn failed, and no node is to probe during `cooldown`.
    Failed { generation: u64, cooldown: Duration },
    /// The node's probes succeeded.
    Recovered { generation: u64 },
    /// An operator gave a command. `after` is the stamp of the latest command that the node knew
    /// of.
    Command { mode: Mode, stamp: u64, after: u64 },
    /// Sends a command again, because the store may have lost it.
    Restore { mode: Mode, stamp: u64 },
}

/// The store's state of one breaker, as sent to a node.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct Record {
    /// The number of live nodes that have the breaker.
    pub(crate) nodes: u32,
    /// The number of those nodes that vote in this generation.
    pub(crate) open: u32,
    /// Grows with each good probe and each command. A new generation voids all votes.
    pub(crate) generation: u64,
    /// Turns that have failed in this outage.
    pub(crate) failed_turns: u32,
    /// The time until the lease is free.
    pub(crate) wait: Duration,
    /// Whether the node that asked holds the lease.
    pub(crate) is_holder: bool,
    /// Whether the node that asked has just been given a spare turn.
    pub(crate) got_spare: bool,
    /// Changes when a probe confirms that the outage still affects more than one node.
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
