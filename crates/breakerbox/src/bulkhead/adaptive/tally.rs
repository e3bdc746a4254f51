//! Sums over a stretch of time, or over a set of calls. All times are seconds.

/// Keeps ratios finite on a clock that has not moved.
const INSTANT: f64 = 1e-6;
/// A shorter measurement would reflect the machine's scheduler, and not the dependency.
pub(super) const MIN_SPAN: f64 = 0.005;
/// Losses are significant once they exceed the usual share of losses by this share of the calls.
const LOSS: f64 = 0.15;
/// A difference is significant from this many standard deviations.
pub(super) const SURE: f64 = 2.5;
/// With this many losses for each success, the dependency counts as not answering.
const SILENT: f64 = 8.0;

/// Sums over calls. A sampled call counts as all the calls that it represents.
#[derive(Clone, Copy, Default)]
pub(super) struct CallSums {
    pub(super) elapsed: f64,
    /// The calls in flight, integrated over the elapsed time.
    pub(super) occupied: f64,
    pub(super) admitted: f64,
    pub(super) good: f64,
    /// Calls that failed, or that their callers gave up waiting for.
    pub(super) lost: f64,
    pub(super) ignored: f64,
    /// The most calls that one timed call stood for.
    pub(super) weight: f64,
    /// The duration of the slowest good call.
    pub(super) slowest: f64,
    good_seconds: f64,
    good_squares: f64,
    good_logarithms: f64,
    lost_seconds: f64,
}

impl CallSums {
    pub(super) fn add_good(&mut self, calls: f64, seconds: f64) {
        self.good += calls;
        self.good_seconds += calls * seconds;
        self.good_squares += calls * seconds * seconds;
        self.good_logarithms += calls * seconds.max(INSTANT).ln();
        self.slowest = self.slowest.max(seconds);
    }

    pub(super) fn add_lost(&mut self, calls: f64, seconds: f64) {
        self.lost += calls;
        self.lost_seconds += calls * seconds;
    }

    /// The sums of both tallies, in which this tally counts only by the share `kept`.
    pub(super) fn merged(&self, kept: f64, newer: &Self) -> Self {
        let sum = |field: fn(&Self) -> f64| kept * field(self) + field(newer);
        Self {
            elapsed: sum(|it| it.elapsed),
            occupied: sum(|it| it.occupied),
            admitted: sum(|it| it.admitted),
            good: sum(|it| it.good),
            lost: sum(|it| it.lost),
            ignored: sum(|it| it.ignored),
            weight: (kept * self.weight).max(newer.weight),
            slowest: (kept.sqrt() * self.slowest).max(newer.slowest),
            good_seconds: sum(|it| it.good_seconds),
            good_squares: sum(|it| it.good_squares),
            good_logarithms: sum(|it| it.good_logarithms),
            lost_seconds: sum(|it| it.lost_seconds),
        }
    }

    pub(super) fn results(&self) -> f64 {
        self.good + self.lost
    }

    pub(super) fn ended(&self) -> f64 {
        self.results() + self.ignored
    }

    pub(super) fn is_silent(&self) -> bool {
        self.lost >= SILENT * self.good
    }

    /// How many of these `calls` were timed.
    pub(super) fn samples(&self, calls: f64) -> f64 {
        calls / self.weight.max(1.0)
    }

    pub(super) fn per_second(&self, sum: f64) -> f64 {
        sum / self.elapsed.max(INSTANT)
    }

    pub(super) fn goodput(&self) -> f64 {
        self.per_second(self.good)
    }

    /// The mean duration of a good call.
    pub(super) fn latency(&self) -> f64 {
        (self.good_seconds / self.good.max(INSTANT)).max(INSTANT)
    }

    /// The geometric mean duration of a good call, which stays low while some calls are still quick.
    pub(super) fn typical_latency(&self) -> f64 {
        let mean_logarithm = self.good_logarithms / self.good.max(INSTANT);
        mean_logarithm.exp().min(self.latency())
    }

    /// The variance of the durations of good calls, divided by the square of their mean.
    pub(super) fn spread(&self) -> f64 {
        (self.good_squares / self.good.max(INSTANT) / self.latency().powi(2) - 1.0).max(0.0)
    }

    pub(super) fn lost_latency(&self) -> f64 {
        self.lost_seconds / self.lost.max(INSTANT)
    }

    /// The mean duration of all results, but at least the mean of the good calls, so that instant
    /// errors do not lower it.
    pub(super) fn wait(&self) -> f64 {
        let of_all = (self.good_seconds + self.lost_seconds) / self.results().max(INSTANT);
        of_all.max(self.latency())
    }

    /// The share of calls that were lost. Errors that come at once end before the good calls that
    /// began with them, so where more calls began than ended, the share is of the calls that began.
    pub(super) fn loss(&self) -> f64 {
        self.lost / self.results().max(self.admitted).max(1.0)
    }

    /// How many more calls were lost than chance explains, given the `usual` share of losses.
    pub(super) fn excess_loss(&self, usual: f64) -> f64 {
        let share = (usual + LOSS).min(1.0);
        let expected = share * self.samples(self.results().max(self.admitted));
        self.samples(self.lost) - expected - SURE * (expected * (1.0 - share)).sqrt()
    }
}
