//! One instance of a service, and how busy and how well it is. Its routes and all workers share this.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicU8, AtomicU32, AtomicU64};
use std::time::Duration;

use breakerbox::internals::now;
use breakerbox::{Breaker, Registry, State};

/// An instance that is new or back goes from this part of its share to all of it, in this time.
const FIRST_WEIGHT: f64 = 0.1;
const RAMP: Duration = Duration::from_secs(10);

/// An instance with this many errors among its last eight replies gets a little less than its share.
const MANY_ERRORS: u32 = 3;
const ERRING_WEIGHT: f64 = 0.9;

/// An instance is stalled once it has answered nothing for twice its mean time, and this much more.
const STALL_MARGIN_MICROS: u64 = 20_000;

/// What an instance's health checks have come to; the best first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Check {
    /// Also where there are no checks.
    Passed,
    /// No check has ended yet.
    Pending,
    /// The instance gets requests only if all others have failed too.
    Failed,
}

/// An instance with its breaker.
pub struct Instance {
    /// It takes the instance out.
    pub breaker: Breaker,
    /// It outlasts reloads.
    pub health: Arc<Health>,
}

impl Instance {
    /// It stays the same while other instances come and go.
    pub(super) fn key(&self) -> u64 {
        Arc::as_ptr(&self.health).addr() as u64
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
    /// Requests whose clients await their reply's head.
    pub(super) busy: AtomicU32,
    /// Each open WebSocket holds a clone.
    pub(crate) sockets: Arc<()>,
    /// The number of the balancer's latest choice that fell on it.
    pub(super) chosen_at: AtomicU64,
    /// When it last answered, or became busy.
    silent_since: AtomicU64,
    /// A moving mean of the time to a reply's head; 0 before the first reply.
    latency: AtomicU64,
    /// A bit for each of its latest replies, which is set for an error.
    errors: AtomicU8,
    /// When it was last seen out of rotation; 0 if it has its whole share.
    out_at: AtomicU64,
    check: AtomicU8,
    /// How many attempts it has served, and how many have failed, whatever part was charged.
    pub(crate) attempts: [AtomicU64; 2],
}

impl Health {
    /// For an instance that has had no check. If it `ramps`, it gets its share gradually.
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

    /// The instance's ramp starts when it passes.
    pub fn set_check(&self, check: Check) {
        let before = self.check();
        if check < before && (before == Check::Failed || self.out_at.load(Relaxed) > 0) {
            self.note_out();
        }
        self.check.store(check as u8, Relaxed);
    }

    /// Returns when the request began.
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

    /// The most that it may get, as a part of each sibling's share. `None` if there is no such limit.
    pub(super) fn weight(&self, is_websocket: bool) -> Option<f64> {
        let out_at = self.out_at.load(Relaxed);
        // WebSockets stay for long, so the other instances would keep what a ramp had given them.
        if out_at > 0 && !is_websocket {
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
        now(&self.registry).as_micros() as u64 + 1
    }
}
