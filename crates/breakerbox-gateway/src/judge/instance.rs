//! The load and health of one instance of a service. All routes and workers share this state.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicU8, AtomicU32, AtomicU64};
use std::time::Duration;

use breakerbox::{Breaker, Registry, State};

use crate::net::tunnel::WebSockets;

/// An instance that is new or has come back starts with this fraction of its share, and has all of it after `RAMP`.
const FIRST_WEIGHT: f64 = 0.1;
const RAMP: Duration = Duration::from_secs(10);

/// An instance with this many errors among its last eight replies gets a little less than its share.
const MANY_ERRORS: u32 = 3;
const ERRING_WEIGHT: f64 = 0.9;

/// An instance is stalled once it has answered nothing for twice its mean latency plus this margin.
const STALL_MARGIN_MICROS: u64 = 20_000;

/// The result of an instance's health checks. Better results sort first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Check {
    /// The checks pass, or the service has no health checks.
    Passed,
    /// No check has ended yet.
    Pending,
    /// The instance gets requests only if all others have failed too.
    Failed,
}

/// An instance with its breaker.
pub struct Instance {
    /// The breaker that takes the instance out of rotation.
    pub breaker: Breaker,
    /// The instance's load and health, which are kept across reloads.
    pub health: Arc<Health>,
}

impl Instance {
    /// Identifies the instance, even while other instances come and go.
    pub(super) fn key(&self) -> u64 {
        Arc::as_ptr(&self.health).addr() as u64
    }

    /// Whether the instance gets ordinary requests: it has not failed its health checks, and its circuit is closed.
    pub(super) fn is_in_rotation(&self) -> bool {
        self.health.check() != Check::Failed && self.breaker.state() == State::Closed
    }

    /// Whether requests would come here if `other` were taken out.
    pub(super) fn can_relieve(&self, other: &Self) -> bool {
        self.key() != other.key()
            && self.health.check() <= other.health.check()
            && self.breaker.state() == State::Closed
    }
}

/// What the balancer knows of an instance. Times are microseconds on the registry's clock.
#[repr(align(128))]
pub struct Health {
    registry: Registry,
    /// How many clients are waiting for a reply's head from this instance.
    pub(super) busy: AtomicU32,
    /// Each open WebSocket holds a clone.
    pub(crate) sockets: Arc<WebSockets>,
    /// The sequence number of the balancer's latest choice of this instance.
    pub(super) chosen_at: AtomicU64,
    /// When the instance last answered, or went from idle to busy.
    silent_since: AtomicU64,
    /// A moving mean of the time to a reply's head; 0 before the first reply.
    latency: AtomicU64,
    /// One bit for each of the latest replies. A set bit is an error.
    errors: AtomicU8,
    /// When the instance was last seen out of rotation, or 0 once it has its whole share.
    out_at: AtomicU64,
    check: AtomicU8,
    /// How many attempts the instance has served and how many have failed, whichever part was charged.
    pub(crate) attempts: [AtomicU64; 2],
}

impl Health {
    /// Starts with no health check done. With `ramps`, the instance gets its share gradually.
    pub fn new(registry: &Registry, ramps: bool) -> Arc<Self> {
        let health = Self {
            registry: registry.clone(),
            busy: 0.into(),
            sockets: Arc::default(),
            chosen_at: 0.into(),
            silent_since: 0.into(),
            latency: 0.into(),
            errors: 0.into(),
            out_at: 0.into(),
            check: (Check::Pending as u8).into(),
            attempts: Default::default(),
        };
        if ramps {
            health.note_out();
        }
        Arc::new(health)
    }

    pub(crate) fn check(&self) -> Check {
        [Check::Passed, Check::Pending, Check::Failed][usize::from(self.check.load(Relaxed))]
    }

    /// Records the result of a health check. An instance that was out starts its ramp when it passes.
    pub fn set_check(&self, check: Check) {
        let before = self.check();
        if check < before && (before == Check::Failed || self.out_at.load(Relaxed) > 0) {
            self.note_out();
        }
        self.check.store(check as u8, Relaxed);
    }

    /// Counts a request in the instance's load, and returns the current time.
    pub(super) fn begin_request(&self) -> u64 {
        let now = self.micros();
        if self.busy.fetch_add(1, Relaxed) == 0 {
            self.silent_since.store(now, Relaxed);
        }
        now
    }

    pub(super) fn add_reply(&self, began: u64, is_error: bool) {
        let now = self.micros();
        let mean = match (self.latency.load(Relaxed), now.saturating_sub(began) + 1) {
            (0, latency) => latency,
            (mean, latency) => mean - mean / 8 + latency / 8,
        };
        self.latency.store(mean, Relaxed);
        self.silent_since.store(now, Relaxed);
        (self.errors).store(self.errors.load(Relaxed) << 1 | u8::from(is_error), Relaxed);
    }

    pub(super) fn count_attempt(&self, has_failed: bool) {
        self.attempts[usize::from(has_failed)].fetch_add(1, Relaxed);
    }

    pub(super) fn is_stalled(&self) -> bool {
        let silence = self
            .micros()
            .saturating_sub(self.silent_since.load(Relaxed));
        let latency = self.latency.load(Relaxed);
        self.busy.load(Relaxed) > 0 && latency > 0 && silence > 2 * latency + STALL_MARGIN_MICROS
    }

    pub(super) fn note_out(&self) {
        self.out_at.store(self.micros(), Relaxed);
    }

    /// The most traffic that the instance may get, as a fraction of a sibling's share. `None` means no limit.
    pub(super) fn weight(&self, counts_sockets: bool) -> Option<f64> {
        let out_at = self.out_at.load(Relaxed);
        // When each new WebSocket goes to the instance with the fewest, the ramp does not apply. WebSockets stay open
        // for long, so the imbalance that the ramp causes would outlast the ramp.
        if out_at > 0 && !counts_sockets {
            let back_for = Duration::from_micros(self.micros().saturating_sub(out_at));
            if back_for < RAMP {
                return Some(back_for.div_duration_f64(RAMP).max(FIRST_WEIGHT));
            }
            _ = self.out_at.compare_exchange(out_at, 0, Relaxed, Relaxed);
        }
        // An instance that answers at once with errors is never busy, and would draw most requests.
        (self.errors.load(Relaxed).count_ones() >= MANY_ERRORS).then_some(ERRING_WEIGHT)
    }

    fn micros(&self) -> u64 {
        self.registry.now().as_micros() as u64 + 1
    }
}
