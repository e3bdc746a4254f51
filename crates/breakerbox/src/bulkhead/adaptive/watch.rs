//! Detects overload while no limit is in force, from calls that are lost to load or are about to be.
//!
//! Slow calls alone do not show overload. The dependency may just have become slower, a batch may
//! be waiting its turn, or a fixed number of callers may keep a harmless queue.

use std::ops::Range;

use super::tally::{CallSums, MIN_SPAN, SURE};

/// A round has at least this many results, and its successes span this share of their latency.
const ROUND: (f64, f64) = (8.0, 0.25);
/// Losses must exceed chance by this many calls, because the test is repeated after every call.
const MIN_EXCESS_LOSS: f64 = 2.0;
/// Losses are attributed to load only if the load has grown by this factor, plus this many calls.
const MORE_LOAD: (f64, f64) = (1.5, 2.0);
/// A queue that holds calls until they time out holds the good calls too. Where the lost calls waited
/// this many times longer than the good calls, only a part of the dependency hangs.
const PARTIAL_HANG: f64 = 4.0;
/// A backlog grows when calls begin this many times as fast as they end, beyond chance.
const GROWTH: f64 = 1.1;
/// Calls have become slower when they take this many times the recent mean.
const SLOWER: f64 = 1.3;
/// By Little's law, latency times the arrival rate is the backlog. If that product is under this
/// share of the backlog, quick calls are overtaking slow calls, and there is no queue.
const EXPLAINED: f64 = 0.4;
/// Goodput is flat while it is within this range of the last round's.
const FLAT: Range<f64> = 0.75..1.15;
/// A surge has this many times the recent arrivals, and a goodput in this range of the recent.
const SURGE: (f64, Range<f64>) = (2.0, 0.8..2.5);
/// A surge slows calls by at least the first factor in each round. Calls slower than the second
/// factor times the slowest recent call are a new kind of call, and not a surge.
const SURGE_SLOWS: (f64, f64) = (1.1, 4.0);
/// With no timeout known, a wait is harmless up to this many times the slowest call, or up to this
/// many seconds.
const HARMLESS: (f64, f64) = (1.5, 0.3);

#[derive(Default)]
pub(super) struct OverloadDetector {
    pub(super) last_round: CallSums,
    last_had_queue: bool,
}

/// The newest calls that have succeeded, by when they began.
///
/// A queue delays the last calls that get through it. Before an outage or a hang, the last calls to get
/// through take their usual time, however many older and slower calls end after them.
#[derive(Default)]
pub(super) struct Newest {
    started: f64,
    durations: [f64; 3],
}

impl Newest {
    /// Starts a record that ignores calls which began before `started`.
    pub(super) fn after(started: f64) -> Self {
        let durations = Default::default();
        Self { started, durations }
    }

    pub(super) fn add_success(&mut self, started: f64, took: f64) {
        if started >= self.started {
            self.started = started;
            self.durations.rotate_right(1);
            self.durations[0] = took;
        }
    }

    /// Whether the newest successes all waited in a queue, as the lost calls among `calls` did.
    pub(super) fn have_queued(&self, calls: &CallSums, recent: &CallSums) -> bool {
        let queued = (SLOWER * recent.latency()).max(calls.lost_latency() / PARTIAL_HANG);
        self.durations.iter().all(|took| *took > queued)
    }
}

/// Whether a round has enough results to be judged. `span` is the time since the round's first
/// success, so a burst of replies after a pause does not end the round.
pub(super) fn is_round_over(round: &CallSums, span: f64) -> bool {
    round.samples(round.results()) >= ROUND.0 && span >= (ROUND.1 * round.wait()).max(MIN_SPAN)
}

/// Whether `calls` put more load on the dependency than the `recent` calls did.
pub(super) fn is_more_load(calls: &CallSums, in_flight: f64, recent: &CallSums) -> bool {
    // Arrivals over less than half a latency are no measure of a rate.
    let load = calls.admitted * calls.wait() / calls.elapsed.max(calls.wait() / 2.0);
    let recent_load = recent.per_second(recent.results()) * recent.wait();
    let is_partial_hang =
        !calls.is_silent() && calls.lost_latency() > PARTIAL_HANG * calls.latency();
    recent.good > 0.0
        && load > MORE_LOAD.0 * recent_load + MORE_LOAD.1
        && in_flight > MORE_LOAD.1
        && !is_partial_hang
}

/// Whether `calls` are being lost while the load is high.
pub(super) fn finds_loss(calls: &CallSums, in_flight: f64, recent: &CallSums) -> bool {
    calls.excess_loss(recent.loss()) > MIN_EXCESS_LOSS && is_more_load(calls, in_flight, recent)
}

/// The wait up to which a queue is left alone. `timeout` is infinite if none is known.
pub(super) fn harmless_wait(recent: &CallSums, timeout: f64) -> f64 {
    match timeout.is_finite() {
        true => timeout / 2.0,
        false => (HARMLESS.0 * recent.slowest).max(HARMLESS.1),
    }
}

impl OverloadDetector {
    /// Takes in a finished round. Returns whether a growing queue is about to lose calls.
    pub(super) fn finds_queue(
        &mut self,
        round: &CallSums,
        in_flight: f64,
        recent: &CallSums,
        newest: &Newest,
        harmless: f64,
    ) -> bool {
        let last = std::mem::replace(&mut self.last_round, *round);
        let both = last.merged(1.0, round);
        let arrivals = both.per_second(both.admitted);
        let chance = SURE * (both.admitted * both.weight).sqrt();
        let has_queue = both.admitted > GROWTH * both.ended() + chance
            && round.admitted > round.ended()
            && in_flight > round.slowest * both.per_second(both.ended())
            && round.latency() > last.latency()
            && newest.have_queued(round, recent)
            && round.typical_latency() * arrivals > EXPLAINED * in_flight;
        let had_queue = std::mem::replace(&mut self.last_had_queue, has_queue);

        // Calls that have merely become slower look like a queue for a while, but their goodput
        // dips and then recovers. So a second round must show flat goodput, except in a surge, where
        // each moment adds several moments to the queue.
        let is_flat = had_queue && FLAT.contains(&(round.goodput() / last.goodput()));
        let is_surge = arrivals > SURGE.0 * recent.per_second(recent.admitted)
            && SURGE.1.contains(&(both.goodput() / recent.goodput()))
            && (SURGE_SLOWS.0 * last.latency()..SURGE_SLOWS.1 * recent.slowest)
                .contains(&round.latency());
        has_queue && (is_flat || is_surge) && in_flight > harmless * both.per_second(both.ended())
    }
}
