//! The system's time through the standard library, which has no cheaper clock to offer.

use std::sync::LazyLock;
use std::time::Instant;

static ORIGIN: LazyLock<Instant> = LazyLock::new(Instant::now);

#[inline]
pub(super) fn precise_nanos() -> u64 {
    super::saturating_nanos(ORIGIN.elapsed())
}

#[inline]
pub(super) fn coarse_nanos() -> Option<u64> {
    None
}
