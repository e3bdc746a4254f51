//! With no limit in force: looking for evidence of overload.
//!
//! Slow calls are not enough. A dependency may just have become slower, and a fixed number of callers
//! may keep a queue that harms nobody. Overload is a queue that grows, or calls that fail for being
//! too many.

use super::tally::{MIN_ROUND, Tally};
use super::usual::Usual;

/// The results that end a round early, once there is reason for haste.
const FEW: f64 = 8.0;
/// A latency that has held for this many of itself is taken for the usual one.
const STEADY: f64 = 30.0;

#[derive(Default)]
pub(super) struct Watch {
    /// The first of the latest run of slow rounds.
    mark: Option<Mark>,
    in_flight_before: f64,
    pub(super) was_surge: bool,
    age: f64,
}

#[derive(Clone, Copy)]
struct Mark {
    in_flight: f64,
    latency: f64,
    wait: f64,
    since: f64,
}

impl Watch {
    pub(super) fn is_round_over(round: &Tally, in_flight: f64, usual: &Usual) -> bool {
        let is_urgent = in_flight >= usual.crowd() || usual.is_failing(round);
        let size = if is_urgent { FEW } else { usual.sample_size() };
        let share = if is_urgent && usual.is_surge(round) {
            0.25
        } else {
            0.5
        };
        (round.samples >= size && round.elapsed >= (share * round.latency()).max(MIN_ROUND))
            || times_out(round, usual)
    }

    /// Whether this round shows overload. If it shows health, `usual` learns from it.
    pub(super) fn finds_overload(
        &mut self,
        round: &Tally,
        in_flight: f64,
        usual: &mut Usual,
    ) -> bool {
        let before = std::mem::replace(&mut self.in_flight_before, in_flight);
        let is_surge = usual.is_surge(round);
        let is_lasting_surge = std::mem::replace(&mut self.was_surge, is_surge) && is_surge;
        let is_failing = usual.is_failing(round);
        if times_out(round, usual)
            || (is_lasting_surge && is_failing && round.failure_share() > 0.2)
        {
            return true;
        }
        self.age += round.elapsed;
        if !usual.is_settled && self.age > 5.0 * round.latency() && !has_grown(before, in_flight) {
            usual.settle();
            usual.learn(round);
        }
        let latency = round.latency();
        // By Little's law, how long a call that starts now will take.
        let wait = in_flight / round.throughput();
        // A batch that is done before the next begins is no backlog, however large.
        let has_drained = round.floor < usual.crowd() / 2.0 && round.floor < in_flight / 4.0;
        let is_crowded = !has_drained && in_flight > usual.limit_for(round.throughput()) + 6.0;
        let is_queue_long = is_crowded && wait > usual.harmless_wait();
        let [is_slower, is_far_slower] =
            [1.2, 1.8].map(|times| latency > usual.times(times + 2.5 * usual.error_of(round)));
        // Each moment of a surge adds several to the queue, so less is asked of its latency.
        if usual.is_settled && is_lasting_surge && is_queue_long && in_flight > before && is_slower
        {
            return true;
        }
        let is_slow = usual.is_known() && latency > usual.times(1.6);
        // Slow rounds count too, or calls that vary would seem quicker and steadier than they are.
        let has_queue = is_crowded && wait > usual.times(3.0);
        if (usual.is_settled && !has_queue) || (!usual.is_settled && !is_slow) {
            usual.learn(round);
        }
        if !is_slow {
            self.mark = None;
            if !is_surge {
                usual.learn_failures(round);
            }
            return false;
        }
        if has_drained {
            self.mark = None;
        }
        let since = self.age;
        let mark = *self.mark.get_or_insert(Mark {
            in_flight,
            latency,
            wait,
            since,
        });
        let has_more = has_grown(mark.in_flight, in_flight);
        let least_wait = in_flight / round.most_throughput();
        let is_growing = has_more && latency > 1.2 * mark.latency && least_wait > 1.3 * mark.wait;
        if (is_queue_long && is_growing && is_far_slower) || (is_failing && wait > usual.times(2.0))
        {
            return true;
        }
        if self.age - mark.since > STEADY * latency && !is_growing && !is_failing {
            self.mark = None;
            usual.restart(latency);
            usual.is_doubtful = true;
        }
        false
    }
}

fn has_grown(from: f64, to: f64) -> bool {
    to > 1.25 * from + 2.0 * from.sqrt()
}

/// Whether most calls fail, and only after far longer than a call should take.
fn times_out(round: &Tally, usual: &Usual) -> bool {
    let is_slow = usual.is_known() && round.failure_seconds > round.failures * usual.times(3.0);
    round.failures >= FEW && round.failure_share() > 0.5 && is_slow && usual.is_failing(round)
}
