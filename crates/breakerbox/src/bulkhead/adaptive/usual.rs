//! What the dependency is like when no call has to queue.

use super::tally::Tally;

/// The latency that a limit aims for, as a multiple of the usual one. Some queue keeps workers busy.
pub(super) const TARGET: f64 = 1.6;
/// Added to each limit. It rides out chance arrivals, and evens out the shares of several clients.
pub(super) const SLACK: f64 = 3.0;
/// A delay this short is a hiccup of the machine, however quick calls are.
const MIN_DELAY: f64 = 0.002;

#[derive(Default)]
pub(super) struct Usual {
    /// Zero until a call has succeeded.
    pub(super) latency: f64,
    /// It was measured while calls ended as fast as they began.
    pub(super) is_settled: bool,
    /// It may include a queue, or leave out the slower calls, so a limit should test it.
    pub(super) is_doubtful: bool,
    pub(super) failure_share: f64,
    /// The timeout of calls, or zero if that is not known.
    pub(super) timeout: f64,
    /// Recent averages, with a queue or without.
    pub(super) throughput: f64,
    /// The mean number of calls in flight that go on to fail.
    failing: f64,
    recent_latency: f64,
    spread: f64,
    samples: f64,
}

impl Usual {
    pub(super) fn is_known(&self) -> bool {
        self.latency > 0.0
    }

    /// The latency that is `times` the usual one.
    pub(super) fn times(&self, times: f64) -> f64 {
        self.latency + (times - 1.0) * self.latency.max(MIN_DELAY)
    }

    /// How many durations it takes to know their mean to about a tenth.
    pub(super) fn sample_size(&self) -> f64 {
        (self.spread * 70.0).clamp(12.0, 200.0)
    }

    /// The longest wait that does no harm. Callers with a long timeout can take a short burst.
    pub(super) fn harmless_wait(&self) -> f64 {
        self.times(3.0)
            .max((self.timeout / 3.0).min(self.times(8.0).max(2.0)))
    }

    /// Whether more calls fail than usual, in a way that load could explain. A queue that holds some
    /// calls until they time out holds the others too.
    pub(super) fn is_failing(&self, round: &Tally) -> bool {
        let fail_slowly = round.failure_seconds > round.failures * self.times(3.0);
        let succeed_quickly =
            round.samples > 0.0 && round.latency() < self.times(1.3 + self.error_of(round));
        round.fails_more_than(self.failure_share) && !(fail_slowly && succeed_quickly)
    }

    /// The standard error of the round's latency, as a share of it.
    pub(super) fn error_of(&self, round: &Tally) -> f64 {
        (self.spread / round.samples.max(1.0)).sqrt()
    }

    /// More calls in flight than the usual traffic explains.
    pub(super) fn crowd(&self) -> f64 {
        2.0 * (self.throughput * self.latency + self.failing + SLACK)
    }

    /// Whether far more calls are made than have lately succeeded.
    pub(super) fn is_surge(&self, round: &Tally) -> bool {
        let expected = self.throughput / (1.0 - self.failure_share).max(0.5) * round.elapsed;
        self.is_known() && round.admitted > 1.3 * expected + 2.5 * expected.sqrt() + 3.0
    }

    /// The limit under which `throughput` leaves a short queue.
    pub(super) fn limit_for(&self, throughput: f64) -> f64 {
        throughput * self.times(TARGET) + TARGET * self.failing + SLACK
    }

    /// Takes in a round in which the limit did not hold throughput back.
    pub(super) fn learn(&mut self, round: &Tally) {
        let has_enough = self.samples > 4.0 * self.sample_size();
        self.samples += round.samples;
        // The quickest calls of a burst end first, so a short round says little.
        let length = (round.elapsed / self.latency.max(round.latency()) / 2.0).min(1.0);
        let weight = (0.15 * length * (round.samples / self.sample_size()).min(1.0))
            .max(round.samples / self.samples);
        let mix = |old: f64, new: f64| old + weight * (new - old);
        self.recent_latency = mix(self.recent_latency, round.latency());
        self.spread = mix(self.spread, round.spread());
        self.throughput = mix(self.throughput, round.throughput());
        // It only falls. Latency that creeps up may be a queue, and only a test can tell.
        self.latency = match self.is_known() && (has_enough || !self.is_settled) {
            true => self.latency.min(self.recent_latency),
            false => self.recent_latency,
        };
    }

    /// Starts again from a latency that was found with no queue.
    pub(super) fn restart(&mut self, latency: f64) {
        (self.latency, self.recent_latency) = (latency, latency);
        (self.is_settled, self.is_doubtful) = (true, false);
    }

    /// Forgets the first rounds, in which only the quickest calls had time to end.
    pub(super) fn settle(&mut self) {
        (self.is_settled, self.samples) = (true, 0.0);
    }

    pub(super) fn learn_failures(&mut self, round: &Tally) {
        let weight = round.results() / (round.results() + 100.0);
        self.failure_share += weight * (round.failure_share() - self.failure_share);
        self.failing += weight * (round.concurrency() - round.good_concurrency() - self.failing);
    }
}
