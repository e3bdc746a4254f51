//! What a result does to a closed circuit.

use super::counts::Sample;
use super::hold::{MIN_SLOW_FAILURE, OpeningHold};
use super::{CallPart, CallReport, Machine};
use crate::{Mode, Outcome, Reason};

/// With at most this many calls in flight, a window's verdict is not put on hold. The breaker then
/// opens on the same call as other libraries' breakers.
const FEW_IN_FLIGHT: u64 = 24;

impl Machine {
    pub(super) fn admit_while_closed(&mut self) {
        self.history.hold.take_if(|hold| hold.is_spent());
        if let Some(hold) = &mut self.history.hold {
            hold.add_call();
        }
    }

    /// `sample` is `None` for a call that counts under no rule.
    pub(super) fn record_while_closed(&mut self, report: &CallReport, sample: Option<Sample>) {
        if report.part != CallPart::StreamEnd {
            self.ended = self.ended.wrapping_add(1);
            if let Some(hold) = &mut self.history.hold {
                hold.add_end(sample, report.age, self.now);
            }
        }
        if let Some(sample) = sample {
            self.history.add(sample, &self.settings, self.now);
        }
        let is_rule_met = || self.history.rules_met(&self.settings).next().is_some();
        if self.history.hold.is_some()
            || (sample.is_some() && self.mode == Mode::Auto && is_rule_met())
        {
            self.open_or_hold(report);
        }
    }

    fn open_or_hold(&mut self, report: &CallReport) {
        let in_flight = self.in_flight();
        let hold = self.history.hold.take().unwrap_or_else(|| {
            let (basis, threshold) = (
                self.history.basis(&self.settings),
                self.settings.threshold(),
            );
            Box::new(OpeningHold::new(basis, in_flight, threshold, self.now))
        });
        let is_busy = match self.settings.window() {
            Some(_) => in_flight > FEW_IN_FLIGHT,
            None => in_flight > 0,
        };
        let are_hangs_in_doubt =
            self.latency.presumes_hang() && in_flight > 0 && hold.awaits_calls(self.now);
        let is_rate_in_doubt = self.early_drops.outweigh_failures()
            || (is_busy && hold.is_rate_in_doubt() && !self.is_slow_failure(report));
        let must_wait =
            |reason| are_hangs_in_doubt || (is_rate_in_doubt && self.judges_rate(reason));
        let mut reasons = self.history.rules_met(&self.settings);
        if let Some(reason) = reasons.find(|reason| !must_wait(*reason)) {
            self.open(self.now, reason);
        } else if are_hangs_in_doubt || is_busy {
            self.history.hold = Some(hold);
        }
    }

    /// Whether the failure took so long that the calls which began with it have had time to succeed.
    /// While calls are being dropped, the usual duration may be out of date, so the answer is no.
    fn is_slow_failure(&self, report: &CallReport) -> bool {
        let slow = self
            .latency
            .usual()
            .map(|usual| usual.max(MIN_SLOW_FAILURE));
        let is_slow = slow.zip(report.age).is_some_and(|(slow, age)| age > slow);
        report.outcome == Outcome::Failure && is_slow && !self.latency.suspects_hang()
    }

    /// Whether the rule estimates a failure rate, and so may wait for calls in flight. The default
    /// streak rule of a quiet host does. A streak that the user set applies exactly.
    fn judges_rate(&self, reason: Reason) -> bool {
        match reason {
            Reason::ConsecutiveFailures => self.settings.quiet_streak().is_some(),
            _ => matches!(reason, Reason::FailureRate | Reason::Evidence),
        }
    }

    pub(super) fn in_flight(&self) -> u64 {
        (self.admitted.wrapping_sub(self.ended) as i32).max(0) as u64
    }
}
