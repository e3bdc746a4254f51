//! Who asks for a slot.

use crate::Priority;

/// What a full bulkhead needs to know of a call, to decide whom to refuse.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Claim {
    /// The call's level.
    pub priority: Priority,
    /// Retries and backups yield to the first attempts of their level.
    pub is_repeat: bool,
    /// Calls with the same number come from one client. Calls of unknown clients all have 0.
    pub client: u64,
}

impl Claim {
    /// A claim with a lower rank goes first.
    pub(super) fn rank(self) -> u8 {
        2 * (Priority::Critical as u8 - self.priority as u8) + u8::from(self.is_repeat)
    }

    /// Whether the claim goes before the plain claim.
    #[inline]
    pub(super) fn is_critical(self) -> bool {
        self.priority == Priority::Critical
    }

    /// The slots of plain claims are only counted, so taking such a slot needs no lock.
    #[inline]
    pub(super) fn is_plain(self) -> bool {
        self == Self::default()
    }
}
