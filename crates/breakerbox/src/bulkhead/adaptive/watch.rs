//! With no limit in force: looking for evidence of overload.
//!
//! Slow calls are not enough. A dependency may just have become slower, and a fixed number of callers
//! may keep a queue that harms nobody. Overload is a queue that grows, or that makes calls fail.

use super::tally::Tally;
use super::usual::Usual;

#[derive(Default)]
pub(super) struct Watch {
    /// The first of the latest run of slow rounds.
    mark: Option<Mark>,
    in_flight_before: f64,
    age: f64,
}

#[derive(Clone, Copy)]
struct Mark {
    in_flight: f64,
    latency: f64,
    wait: f64,
}

impl Watch {
    /// More calls in flight than the usual traffic explains.
    pub(super) fn crowd(usual: &Usual) -> f64 {
        2.0 * usual.throughput * usual.latency + 6.0
    }

    pub(super) fn is_round_over(round: &Tally, in_flight: f64, usual: &Usual) -> bool {
        let is_urgent =
            in_flight >= Self::crowd(usual) || round.fails_more_than(usual.failure_share);
        let size = if is_urgent { 8.0 } else { usual.sample_size() };
        round.samples >= size && round.elapsed >= (round.latency() / 2.0).max(0.005)
    }

    /// Whether this round shows overload. If it shows health, `usual` learns from it.
    pub(super) fn finds_overload(
        &mut self,
        round: &Tally,
        in_flight: f64,
        usual: &mut Usual,
    ) -> bool {
        let before = std::mem::replace(&mut self.in_flight_before, in_flight);
        let has_grown_from = |from: f64| in_flight > 1.25 * from + 2.0 * from.sqrt();
        self.age += round.elapsed;
        if !usual.is_settled && self.age > 5.0 * round.latency() && !has_grown_from(before) {
            usual.settle();
            usual.learn(round);
        }
        // By Little's law, how long a call that starts now will take.
        let wait = in_flight / round.throughput();
        let is_slow = usual.is_known() && round.latency() > usual.times(1.8);
        if !is_slow {
            self.mark = None;
            usual.learn(round);
            if !is_surge(round, usual) {
                usual.learn_failures(round);
            }
            return false;
        }
        let latency = round.latency();
        let mark = *self.mark.get_or_insert(Mark {
            in_flight,
            latency,
            wait,
        });
        let is_queue_long =
            wait > usual.times(3.0) && in_flight > usual.limit_for(round.throughput()) + 6.0;
        let keeps_pace = usual.is_settled && round.throughput() > usual.throughput;
        let is_surging = keeps_pace
            && is_surge(round, usual)
            && has_grown_from(before)
            && before > Self::crowd(usual);
        let is_growing = has_grown_from(mark.in_flight)
            && latency > 1.2 * mark.latency
            && wait > 1.4 * mark.wait;
        (is_queue_long && (is_surging || is_growing))
            || (wait > usual.times(2.0) && round.fails_more_than(usual.failure_share))
    }
}

/// Whether far more calls are made than have lately succeeded.
pub(super) fn is_surge(round: &Tally, usual: &Usual) -> bool {
    let expected = usual.throughput / (1.0 - usual.failure_share).max(0.5) * round.elapsed;
    usual.is_known() && round.admitted > 1.3 * expected + 2.5 * expected.sqrt() + 3.0
}
