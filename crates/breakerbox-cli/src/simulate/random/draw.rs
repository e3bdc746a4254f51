//! Draws one run's traffic and dependency. Times are in seconds, and ranges are log-uniform.

use std::f64::consts::TAU;
use std::fmt;
use std::ops::Range;

use fastrand::Rng;

use crate::simulate::traffic::standard_normal;
use crate::text::{percent, time};

/// The part of a run that a trouble takes.
pub(super) const TROUBLE: Range<f64> = 0.3..0.6;
/// A run lasts at least this many seconds, and this many timeouts.
const MIN_SECONDS: f64 = 400.0;
const MIN_TIMEOUTS: f64 = 40.0;
/// The rate of a long run is lowered so that the run has about this many calls at most.
const MAX_CALLS: f64 = 400_000.0;
/// The most calls a second that the workers can do. Quicker calls are drawn again.
const MAX_CAPACITY: f64 = 500.0;
/// The share of the workers' capacity that is used outside an overload.
const USUAL_LOAD: f64 = 0.6;
/// The slowest healthy call is this many standard deviations above the median.
const SLOWEST: f64 = 3.0;
const HEALTH_CHECK: f64 = 0.005;
/// The part of a run that has only health checks, where it begins with them.
const CHECKS_UNTIL: f64 = 0.15;
const STEP: f64 = 15.0;
const SHIFTED_SLOW_SHARE: f64 = 0.9;
/// A pause lasts this many median latencies, and one comes in each tenth of the run.
const PAUSE: f64 = 3.0;

pub(super) const GROUP: &str = "random";

/// What becomes of the dependency.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(in crate::simulate) enum Condition {
    Healthy,
    Dead,
    Overloaded,
}

impl Condition {
    const ALL: [Self; 3] = [Self::Healthy, Self::Dead, Self::Overloaded];

    pub(super) fn name(self) -> &'static str {
        match self {
            Self::Healthy => "random-healthy",
            Self::Dead => "random-dead",
            Self::Overloaded => "random-overloaded",
        }
    }

    /// The conditions that a TRAFFIC argument names. Other traffic names none.
    pub(in crate::simulate) fn named(name: &str) -> impl Iterator<Item = Self> {
        (Self::ALL.into_iter()).filter(move |condition| name == GROUP || name == condition.name())
    }
}

/// One run's traffic and dependency.
pub(super) struct Draw {
    pub(super) duration: f64,
    median: f64,
    sigma: f64,
    slow_share: f64,
    /// How many times quicker the quick calls are than the slow calls.
    quick_by: f64,
    rate: f64,
    pub(super) arrivals: Arrivals,
    change: Change,
    /// The part of the run after which the change has happened.
    change_at: f64,
    pub(super) error_share: f64,
    pub(super) errors_come_at_once: bool,
    /// The share of callers who lose interest at a random moment before their reply.
    pub(super) leaving_share: f64,
    pub(super) timeout: f64,
    pub(super) timeout_owner: TimeoutOwner,
    pub(super) trouble: TroubleKind,
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Arrivals {
    Poisson,
    Batches(u32),
    /// Each caller waits for its reply before it calls again.
    Callers(u32),
    Steps,
    Waves,
    HealthChecksFirst,
}

#[derive(Clone, Copy, PartialEq)]
enum Change {
    None,
    MixShifts,
    Slower(f64),
    GraduallySlower(f64),
    Quicker(f64),
    Pauses,
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum TimeoutOwner {
    Pipeline,
    /// The caller drops the future.
    Caller,
    /// A client inside the pipeline returns an error.
    Client,
    /// Callers wait for ever, but a hung dependency fails after that time.
    Nobody,
}

#[derive(Clone, Copy)]
pub(super) enum TroubleKind {
    None,
    FailsAtOnce,
    Hangs,
    Overload(Overload),
}

#[derive(Clone, Copy)]
pub(super) struct Overload {
    /// The workers during the overload.
    pub(super) workers: u32,
    /// The calls that are offered then, as a multiple of capacity.
    load: f64,
    /// The rate stays the same, and the other workers are lost.
    loses_workers: bool,
    /// A call that finds this many waiting fails at once.
    pub(super) queue: Option<usize>,
    /// The workers skip a call whose caller has gone.
    pub(super) skips_abandoned: bool,
}

fn between(random: &mut Rng, low: f64, high: f64) -> f64 {
    low * (high / low).powf(random.f64())
}

fn one_of<T: Copy>(random: &mut Rng, values: &[T]) -> T {
    values[random.usize(..values.len())]
}

impl Draw {
    pub(super) fn new(condition: Condition, random: &mut Rng) -> Self {
        loop {
            let mut draw = Self::healthy(random);
            match condition {
                Condition::Healthy => {}
                Condition::Dead => {
                    draw.trouble = one_of(random, &[TroubleKind::FailsAtOnce, TroubleKind::Hangs])
                }
                Condition::Overloaded => draw.overload(random),
            }
            draw.timeout = draw.slowest() * between(random, 1.5, 6.0);
            draw.duration = MIN_SECONDS.max(MIN_TIMEOUTS * draw.timeout);
            if condition != Condition::Overloaded {
                draw.rate = draw.rate.min(MAX_CALLS / draw.duration);
                return draw;
            }
            if draw.capacity() <= MAX_CAPACITY && draw.rate * draw.duration <= MAX_CALLS {
                return draw;
            }
        }
    }

    fn healthy(random: &mut Rng) -> Self {
        let arrivals = [
            Arrivals::Poisson,
            Arrivals::Batches(between(random, 20.0, 500.0) as u32),
            Arrivals::Callers(between(random, 1.0, 101.0) as u32),
            Arrivals::Steps,
            Arrivals::Waves,
            Arrivals::HealthChecksFirst,
        ];
        let factor = between(random, 2.0, 5.0);
        let changes = [
            Change::None,
            Change::MixShifts,
            Change::Slower(factor),
            Change::GraduallySlower(factor),
            Change::Quicker(factor),
            Change::Pauses,
        ];
        let owners = [
            TimeoutOwner::Pipeline,
            TimeoutOwner::Caller,
            TimeoutOwner::Client,
            TimeoutOwner::Nobody,
        ];
        let slow_shares = [1.0, between(random, 0.05, 0.6)];
        let error_shares = [0.0, between(random, 0.005, 0.08)];
        let leaving_shares = [0.0, 0.0, 0.0, between(random, 0.005, 0.1)];
        Self {
            duration: 0.0,
            median: between(random, 0.002, 30.0),
            sigma: between(random, 0.1, 0.8),
            slow_share: one_of(random, &slow_shares),
            quick_by: between(random, 5.0, 200.0),
            rate: between(random, 0.2, 1000.0),
            arrivals: one_of(random, &arrivals),
            change: one_of(random, &changes),
            change_at: between(random, 0.15, 0.7),
            error_share: one_of(random, &error_shares),
            errors_come_at_once: random.bool(),
            leaving_share: one_of(random, &leaving_shares),
            timeout: 0.0,
            timeout_owner: one_of(random, &owners),
            trouble: TroubleKind::None,
        }
    }

    /// Adds an overload, and derives the rate from the number of workers. Changes of rate or cost are removed, since
    /// with limited capacity they would cause a second overload.
    fn overload(&mut self, random: &mut Rng) {
        let workers = between(random, 4.0, 65.0) as u32;
        let queue = (f64::from(workers) * between(random, 2.0, 20.0)) as usize;
        self.trouble = TroubleKind::Overload(Overload {
            workers,
            load: between(random, 2.0, 6.0),
            loses_workers: random.u8(..4) == 0,
            queue: (random.u8(..5) == 0).then_some(queue),
            skips_abandoned: random.u8(..4) == 0,
        });
        if self.arrivals != Arrivals::HealthChecksFirst {
            self.arrivals = Arrivals::Poisson;
        }
        if self.change != Change::Pauses {
            self.change = Change::None;
        }
        self.rate = USUAL_LOAD * f64::from(self.workers_at(0.0)) / self.mean_latency();
    }

    fn slowest(&self) -> f64 {
        let slowest = self.median * (SLOWEST * self.sigma).exp();
        let changed = match self.change {
            Change::Slower(factor) | Change::GraduallySlower(factor) => slowest * factor,
            Change::Pauses => slowest + PAUSE * self.median,
            Change::None | Change::MixShifts | Change::Quicker(_) => slowest,
        };
        match self.arrivals {
            Arrivals::HealthChecksFirst => changed.max(HEALTH_CHECK),
            _ => changed,
        }
    }

    /// The mean latency before any change, and with no queue.
    pub(super) fn mean_latency(&self) -> f64 {
        let mix = self.slow_share + (1.0 - self.slow_share) / self.quick_by;
        self.median * (self.sigma.powi(2) / 2.0).exp() * mix
    }

    /// The calls a second that the workers can do during the trouble.
    fn capacity(&self) -> f64 {
        f64::from(self.workers_at(TROUBLE.start * self.duration)) / self.mean_latency()
    }

    pub(super) fn is_troubled_at(&self, now: f64) -> bool {
        (TROUBLE.start * self.duration..TROUBLE.end * self.duration).contains(&now)
    }

    pub(super) fn workers_at(&self, now: f64) -> u32 {
        match self.trouble {
            TroubleKind::Overload(it) if it.loses_workers && !self.is_troubled_at(now) => {
                (f64::from(it.workers) * it.load / USUAL_LOAD).round() as u32
            }
            TroubleKind::Overload(it) => it.workers,
            _ => u32::MAX,
        }
    }

    fn has_only_checks_at(&self, now: f64) -> bool {
        self.arrivals == Arrivals::HealthChecksFirst && now < CHECKS_UNTIL * self.duration
    }

    fn rate_at(&self, now: f64) -> f64 {
        let part = now / self.duration;
        match (self.arrivals, self.trouble) {
            _ if self.has_only_checks_at(now) => self.rate.min(1.0),
            (_, TroubleKind::Overload(it)) if !it.loses_workers && self.is_troubled_at(now) => {
                self.rate * it.load / USUAL_LOAD
            }
            (Arrivals::Steps, _) if ((part * 9.0) as u32).is_multiple_of(2) => self.rate / STEP,
            (Arrivals::Waves, _) => self.rate * (0.55 - 0.45 * (part * 5.0 * TAU).cos()),
            _ => self.rate,
        }
    }

    /// When the next call or batch comes. Callers who wait for their replies use [`Self::rest`].
    pub(super) fn next_arrival(&self, now: f64, random: &mut Rng) -> f64 {
        match self.arrivals {
            Arrivals::Batches(calls) => {
                now + (f64::from(calls) / self.rate).min(self.duration / 10.0)
            }
            _ => now - (1.0 - random.f64()).ln() / self.rate_at(now),
        }
    }

    /// The least time from one call of a waiting caller to its next, which bounds the run's calls.
    pub(super) fn rest(&self, callers: u32) -> f64 {
        f64::from(callers) * self.duration / MAX_CALLS
    }

    /// How long a call that starts now keeps a worker.
    pub(super) fn cost(&self, now: f64, random: &mut Rng) -> f64 {
        let normal = standard_normal(random);
        let since_change = now / self.duration - self.change_at;
        let (slow_share, factor) = match self.change {
            _ if since_change < 0.0 => (self.slow_share, 1.0),
            Change::MixShifts => (self.slow_share.max(SHIFTED_SLOW_SHARE), 1.0),
            Change::Slower(factor) => (self.slow_share, factor),
            Change::GraduallySlower(factor) => {
                (self.slow_share, factor.powf((since_change * 10.0).min(1.0)))
            }
            Change::Quicker(factor) => (self.slow_share, 1.0 / factor),
            Change::None | Change::Pauses => (self.slow_share, 1.0),
        };
        let is_slow = random.f64() < slow_share;
        let cost = self.median * (normal * self.sigma).exp() * factor;
        match (self.has_only_checks_at(now), is_slow) {
            (true, _) => HEALTH_CHECK.min(cost),
            (false, true) => cost,
            (false, false) => cost / self.quick_by,
        }
    }

    /// When a reply that is ready at `ready` is sent. A pause holds every reply until it ends.
    pub(super) fn after_pause(&self, ready: f64) -> f64 {
        let period = self.duration / 10.0;
        let into_pause = (ready + period / 2.0) % period;
        match self.change {
            Change::Pauses => ready + (PAUSE * self.median - into_pause).max(0.0),
            _ => ready,
        }
    }
}

impl fmt::Display for Draw {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (duration, median) = (time(self.duration), time(self.median));
        write!(
            f,
            "{duration} of calls of {median} (sigma {:.2})",
            self.sigma
        )?;
        if self.slow_share < 1.0 {
            let quick = percent(1.0 - self.slow_share);
            write!(f, ", {quick} of them {:.0} times quicker", self.quick_by)?;
        }
        let rate = format!("{:.1} a second", self.rate);
        match self.arrivals {
            Arrivals::Poisson => write!(f, "; {rate}"),
            Arrivals::Batches(calls) => write!(f, "; {rate} in batches of {calls}"),
            Arrivals::Callers(callers) => write!(f, "; {callers} waiting callers"),
            Arrivals::Steps => write!(f, "; steps up to {rate}"),
            Arrivals::Waves => write!(f, "; waves up to {rate}"),
            Arrivals::HealthChecksFirst => write!(f, "; health checks, then {rate}"),
        }?;
        let at = time(self.change_at * self.duration);
        match self.change {
            Change::None => Ok(()),
            Change::MixShifts => write!(f, "; mostly slow calls from {at}"),
            Change::Slower(by) => write!(f, "; {by:.1} times slower from {at}"),
            Change::GraduallySlower(by) => write!(f, "; gradually {by:.1} times slower from {at}"),
            Change::Quicker(by) => write!(f, "; {by:.1} times quicker from {at}"),
            Change::Pauses => write!(f, "; pauses"),
        }?;
        if self.error_share > 0.0 {
            write!(f, "; {} fail", percent(self.error_share))?;
            if self.errors_come_at_once {
                write!(f, " at once")?;
            }
        }
        if self.leaving_share > 0.0 {
            write!(
                f,
                "; {} of callers leave early",
                percent(self.leaving_share)
            )?;
        }
        let timeout = time(self.timeout);
        match self.timeout_owner {
            TimeoutOwner::Pipeline => write!(f, "; the pipeline's timeout of {timeout}"),
            TimeoutOwner::Caller => write!(f, "; callers leave after {timeout}"),
            TimeoutOwner::Client => write!(f, "; a client's timeout of {timeout}"),
            TimeoutOwner::Nobody => write!(f, "; no timeout"),
        }?;
        match self.trouble {
            TroubleKind::None => Ok(()),
            TroubleKind::FailsAtOnce => write!(f, "; then every call fails at once"),
            TroubleKind::Hangs => write!(f, "; then every call hangs for {timeout}"),
            TroubleKind::Overload(overload) => write!(f, "; {overload}"),
        }
    }
}

impl fmt::Display for Overload {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let left = if self.loses_workers { " remaining" } else { "" };
        let Self { workers, load, .. } = self;
        write!(
            f,
            "then {load:.1} times the capacity of {workers}{left} workers"
        )?;
        if let Some(queue) = self.queue {
            write!(f, ", with a queue of {queue}")?;
        }
        match self.skips_abandoned {
            true => write!(f, ", who skip abandoned calls"),
            false => Ok(()),
        }
    }
}
