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
mod system;
mod timer;
#[cfg(feature = "tokio")]
mod tokio;

use std::sync::Arc;
use std::time::Duration;

#[cfg(feature = "tokio")]
pub use self::tokio::{TokioTimer, tokio_can_pause};
pub use manual::ManualClock;
pub(crate) use timer::{Alarm, sleep};
pub use timer::{Sleep, Timer};

/// The most that the coarse clock is assumed to lag the precise clock: three ticks at 100 Hz.
pub(crate) const COARSE_LAG_NANOS: u64 = 30_000_000;

/// A source of monotonic time. Policies use the system's clock unless they are given another.
pub trait Clock: Send + Sync + 'static {
    /// The time since an origin of the clock's choosing. It must never go back.
    fn now(&self) -> Duration;

    /// Blocks the thread while `duration` passes on this clock.
    fn sleep(&self, duration: Duration) {
        std::thread::sleep(duration);
    }
}

macro_rules! clock_behind {
    ($($pointer:ident),*) => {$(
        impl<C: Clock + ?Sized> Clock for $pointer<C> {
            fn now(&self) -> Duration {
                C::now(self)
            }

            fn sleep(&self, duration: Duration) {
                C::sleep(self, duration);
            }
        }
    )*};
}

clock_behind!(Box, Arc);

/// The clock of one policy. The system's clock is a variant and not a trait object, because hot
/// paths read it.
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

    /// Tokio's time wherever tests could pause it. Elsewhere the system's clock tells the same time,
    /// and is cheaper.
    pub(crate) fn of_runtime() -> Self {
        #[cfg(feature = "tokio")]
        if tokio_can_pause() {
            return Self::custom(TokioTimer::new());
        }
        Self::System
    }

    pub(crate) fn is_same(&self, other: &Self) -> bool {
        match (self, other) {
            (Self::System, Self::System) => true,
            (Self::Custom(own), Self::Custom(other)) => Arc::ptr_eq(own, other),
            _ => false,
        }
    }

    pub(crate) fn now(&self) -> Duration {
        match self {
            Self::System => Duration::from_nanos(system::precise_nanos()),
            Self::Custom(clock) => clock.now(),
        }
    }

    pub(crate) fn sleep(&self, duration: Duration) {
        match self {
            _ if duration.is_zero() => {}
            Self::System => std::thread::sleep(duration),
            Self::Custom(clock) => clock.sleep(duration),
        }
    }

    /// The time in nanoseconds. The value wraps, so use it only for differences.
    #[inline]
    pub(crate) fn stamp(&self) -> u64 {
        match self {
            Self::System => system::precise_nanos(),
            Self::Custom(clock) => clock.now().as_nanos() as u64,
        }
    }

    /// The time in nanoseconds, to compare with a deadline.
    #[inline]
    pub(crate) fn saturating_stamp(&self) -> u64 {
        saturating_nanos(self.now())
    }

    /// A cheaper `stamp` that may lag by [`COARSE_LAG_NANOS`]. `None` if there is no coarse clock.
    #[inline]
    pub(crate) fn coarse_nanos(&self) -> Option<u64> {
        match self {
            Self::System => system::coarse_nanos(),
            Self::Custom(_) => None,
        }
    }

    /// The nanoseconds left until `deadline`, or 0 once the deadline has passed. A result of 0 is
    /// exact. For a distant deadline, the result may be a few milliseconds too large.
    #[inline]
    pub(crate) fn nanos_until(&self, deadline: u64) -> u64 {
        match self.coarse_nanos() {
            Some(now) if now + COARSE_LAG_NANOS < deadline => deadline - now,
            _ => self.exact_nanos_until(deadline),
        }
    }

    #[cold]
    fn exact_nanos_until(&self, deadline: u64) -> u64 {
        deadline.saturating_sub(self.saturating_stamp())
    }
}

opaque_debug!(Time);

pub(crate) fn saturating_nanos(duration: Duration) -> u64 {
    u64::try_from(duration.as_nanos()).unwrap_or(u64::MAX)
}

pub(crate) fn saturating_duration(nanos: u128) -> Duration {
    const SECOND: u128 = 1_000_000_000;
    let with_rest = |seconds| Duration::new(seconds, (nanos % SECOND) as u32);
    u64::try_from(nanos / SECOND).map_or(Duration::MAX, with_rest)
}
