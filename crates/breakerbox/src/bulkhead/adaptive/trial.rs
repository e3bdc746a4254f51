//! The calls by which one value of the limit is judged. All times are seconds.
//!
//! A trial takes the calls that begin during it, and waits for all of them to end. Taking the calls
//! that end during the trial would mix in calls from the previous limit, and would favour quick calls.

use super::tally::{CallSums, MIN_SPAN};

/// A trial needs this many calls for each unit of relative variance in latency. The mean latency is
/// then accurate to about a fifth.
const CALLS_PER_SPREAD: f64 = 30.0;
/// A trial also needs as many calls as the limit allows at once, clamped to this range.
const TURN: (f64, f64) = (6.0, 40.0);
/// A trial that has lasted this many times the slowest call needs only this many calls.
const LONG: (f64, f64) = (4.0, 4.0);

#[derive(Default)]
pub(super) struct Trial {
    /// When the limit first refused a call. Only later calls experience the full limit.
    pub(super) opened: Option<f64>,
    first_call: Option<f64>,
    closed: Option<f64>,
    pub(super) calls: CallSums,
    /// The sum of the calls in flight as each call began.
    concurrency_sum: f64,
}

impl Trial {
    pub(super) fn includes(&self, started: f64) -> bool {
        self.opened.is_some_and(|opened| started > opened)
            && self.closed.is_none_or(|closed| started <= closed)
    }

    pub(super) fn add_admitted(&mut self, started: f64, calls: f64, in_flight: f64, limit: f64) {
        // A call of higher priority can be admitted while the previous limit's backlog is still
        // clearing. Such a call restarts the trial.
        if self.first_call.is_none() && in_flight > limit.round() {
            self.opened = Some(started);
        }
        if self.includes(started) {
            self.first_call.get_or_insert(started);
            self.calls.admitted += calls;
            self.concurrency_sum += calls * in_flight;
        }
    }

    pub(super) fn close_if_full(&mut self, now: f64, limit: f64, spread: f64, slowest: f64) {
        let (age, calls) = (now - self.first_call.unwrap_or(now), self.calls.admitted);
        let size = limit.clamp(TURN.0, TURN.1).max(CALLS_PER_SPREAD * spread);
        let is_full = calls >= size && age >= self.calls.latency() / 2.0;
        if age >= MIN_SPAN && (is_full || (age > LONG.0 * slowest && calls >= LONG.1)) {
            self.closed.get_or_insert(now);
        }
    }

    pub(super) fn is_over(&self, now: f64, patience: f64) -> bool {
        let have_ended = self.calls.ended() >= self.calls.admitted;
        (self.closed).is_some_and(|closed| have_ended || now - closed > patience)
    }

    /// The mean number of calls in flight that the trial's calls met.
    pub(super) fn concurrency(&self) -> f64 {
        self.concurrency_sum / self.calls.admitted.max(1.0)
    }
}
