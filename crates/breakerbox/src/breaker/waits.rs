//! The waits in the middle of a stream, by which a reader who gives up is judged.

use super::call::is_ignoring_drops;
use crate::{Outcome, OwnedPermit};

/// Shorter waits would only crowd out the samples that matter.
const MIN_SAMPLE_NANOS: u64 = 10_000_000;

/// Stamps are those of the permit's breaker.
#[derive(Debug, Default)]
pub struct Waits {
    since: Option<u64>,
    longest: u64,
}

impl Waits {
    /// The reader has found nothing to read.
    #[inline]
    pub fn begin(&mut self, permit: &OwnedPermit) {
        self.since.get_or_insert_with(|| permit.0.stamp());
    }

    /// The reader has got something.
    #[inline]
    pub fn end(&mut self, permit: &OwnedPermit) {
        if let Some(since) = self.since.take() {
            self.longest = self.longest.max(permit.0.stamp().saturating_sub(since));
        }
    }

    /// The stream has ended well, so the dependency can keep a reader waiting that long.
    #[inline]
    pub fn finish(&self, permit: &OwnedPermit) {
        if self.longest >= MIN_SAMPLE_NANOS {
            permit.0.circuit().note_wait(self.longest);
        }
    }

    /// What the stream counts as if its reader leaves now.
    pub fn judge_drop(&self, permit: &OwnedPermit) -> Outcome {
        let Some(since) = self.since else {
            return Outcome::Success;
        };
        let waited = permit.0.stamp().saturating_sub(since);
        match is_ignoring_drops() || waited / 2 < self.longest {
            true => Outcome::Ignore,
            false => permit.0.circuit().judge_wait(since),
        }
    }
}
