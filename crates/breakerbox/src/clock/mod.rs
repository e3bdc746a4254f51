//! Where time comes from.

mod manual;
#[cfg_attr(
    all(
        target_os = "linux",
        target_pointer_width = "64",
        not(breakerbox_portable_clock)
    ),
    path = "linux.rs"
)]
#[cfg_attr(
    not(all(
        target_os = "linux",
        target_pointer_width = "64",
        not(breakerbox_portable_clock)
    )),
    path = "portable.rs"
)]
mod system;

use std::sync::Arc;
use std::time::Duration;

pub use manual::ManualClock;

/// A source of monotonic time. Without one, policies use the system's.
pub trait Clock: Send + Sync + 'static {
    /// The time since an origin of the clock's choosing. It must never go back.
    fn now(&self) -> Duration;

    /// Blocks the thread while `duration` passes on this clock.
    fn sleep(&self, duration: Duration) {
        std::thread::sleep(duration);
    }
}

/// The clock of one policy. The system's is not behind a pointer, since hot paths read it.
#[derive(Clone, Default)]
pub(crate) enum Time {
    #[default]
    System,
    Custom(Arc<dyn Clock>),
}

impl Time {
    pub(crate) fn custom(clock: impl Clock) -> Self {
        Self::Custom(Arc::new(clock))
    }

    pub(crate) fn now(&self) -> Duration {
        match self {
            Self::System => Duration::from_nanos(system::precise_nanos()),
            Self::Custom(clock) => clock.now(),
        }
    }

    /// The time in nanoseconds that wrap: good for differences only.
    #[inline]
    pub(crate) fn stamp(&self) -> u64 {
        match self {
            Self::System => system::precise_nanos(),
            Self::Custom(clock) => clock.now().as_nanos() as u64,
        }
    }

    /// A cheaper `stamp` that may be a few milliseconds early.
    #[inline]
    pub(crate) fn rough_stamp(&self) -> u64 {
        match self {
            Self::System => system::coarse_nanos(),
            Self::Custom(_) => self.stamp(),
        }
    }

    /// The nanoseconds left until `deadline`, or 0 once it has come. Whether it has come is exact;
    /// while it is far away, the figure may be a few milliseconds too large.
    #[inline]
    pub(crate) fn nanos_until(&self, deadline: u64) -> u64 {
        if let Self::System = self {
            let left = deadline.saturating_sub(system::coarse_nanos());
            if left >= system::COARSE_LAG_NANOS {
                return left;
            }
        }
        self.exact_nanos_until(deadline)
    }

    #[cold]
    fn exact_nanos_until(&self, deadline: u64) -> u64 {
        deadline.saturating_sub(saturating_nanos(self.now()))
    }
}

pub(crate) fn saturating_nanos(duration: Duration) -> u64 {
    u64::try_from(duration.as_nanos()).unwrap_or(u64::MAX)
}

pub(crate) fn saturating_duration(nanos: u128) -> Duration {
    const SECOND: u128 = 1_000_000_000;
    let with_rest = |seconds| Duration::new(seconds, (nanos % SECOND) as u32);
    u64::try_from(nanos / SECOND).map_or(Duration::MAX, with_rest)
}
