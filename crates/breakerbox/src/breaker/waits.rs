//! Measures how long a reader has waited for a body, to judge the call if the reader gives up.

use super::call::is_ignoring_drops;
use crate::machine::Wait;
use crate::{Outcome, OwnedPermit};

/// Adds up how long a response's body has kept its reader waiting. A reader who leaves after a much
/// longer wait than bodies usually cause has met a stall, which is a failure.
#[derive(Debug, Default)]
pub struct ReadWaits {
    /// When the current wait began. Both fields are nanoseconds on the clock of the permit's breaker.
    since: Option<u64>,
    total: u64,
}

impl ReadWaits {
    /// Starts a wait. Call this when the body has no data ready.
    #[inline]
    pub fn begin(&mut self, permit: &OwnedPermit) {
        self.since.get_or_insert_with(|| permit.0.stamp());
    }

    /// Ends the current wait. Call this when the body yields a frame.
    #[inline]
    pub fn end(&mut self, permit: &OwnedPermit) {
        if let Some(since) = self.since.take() {
            self.total += permit.0.stamp().saturating_sub(since);
        }
    }

    /// Lets the breaker sample the total wait. Call this when the body has ended without an error.
    #[inline]
    pub fn finish(&self, permit: &OwnedPermit) {
        let circuit = &permit.0.circuit;
        if circuit.is_sample_due(Wait::Body, permit.0.stamp()) {
            circuit.note_duration(permit.0.ticket, Wait::Body, self.total);
        }
    }

    /// What the call counts as if the reader leaves now.
    pub fn judge_drop(&mut self, permit: &OwnedPermit) -> Outcome {
        if self.since.is_none() {
            return Outcome::Success;
        }
        self.end(permit);
        match is_ignoring_drops() {
            true => Outcome::Ignore,
            false => permit.0.circuit.judge_wait(Wait::Body, self.total),
        }
    }
}
