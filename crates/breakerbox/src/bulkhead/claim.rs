//! Describes a call that asks for a slot.

use crate::Priority;

/// What a full bulkhead needs to know of a call, to decide whom to refuse.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Claim {
    /// The call's priority.
    pub priority: Priority,
    /// Whether the call is a retry or a backup, which ranks below first attempts of the same priority.
    pub is_repeat: bool,
    /// Calls with the same number come from one client. Calls of unknown clients all have 0.
    pub client: u64,
}

impl Claim {
    /// A claim with a lower rank goes first.
    pub(super) fn rank(self) -> u8 {
        2 * (Priority::Critical as u8 - self.priority as u8) + u8::from(self.is_repeat)
    }

    /// Only critical claims rank above the default claim, whose slots are not recorded.
    #[inline]
    pub(super) fn is_critical(self) -> bool {
        self.priority == Priority::Critical
    }

    /// Whether the call says which client it comes from.
    pub(super) fn has_client(self) -> bool {
        self.client != 0
    }

    /// Whether this is the default claim: normal priority, a first attempt and an unknown client.
    /// The slots of plain claims are only counted, so taking such a slot needs no lock.
    #[inline]
    pub(super) fn is_plain(self) -> bool {
        self == Self::default()
    }
}
