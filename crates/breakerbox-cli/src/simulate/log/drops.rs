//! Decides which of a log's dropped calls the report counts as failures.
//!
//! Each contender judges only the dropped calls that it admitted, but the report needs the same outcome for all
//! contenders. A separate breaker in metrics-only mode provides that outcome.

use breakerbox::{Breaker, Mode, Outcome};

use crate::simulate::policies::SimulatedClock;
use crate::simulate::status::CLIENT_LEFT;
use crate::simulate::traffic::{MAX_TIME, OfferedCall, SECOND};

/// The breaker is given one success in this interval, which is more often than it samples durations.
const SUCCESS_EVERY: u64 = SECOND / 100;

pub(super) struct DroppedCalls {
    breaker: Breaker,
    clock: SimulatedClock,
    next_success: u64,
    failures: u64,
}

impl Default for DroppedCalls {
    fn default() -> Self {
        let clock = SimulatedClock::default();
        let breaker = Breaker::builder().clock(clock.clone()).build();
        let breaker = breaker.expect("the defaults are valid");
        breaker.set_mode(Mode::MetricsOnly);
        Self {
            breaker,
            clock,
            next_success: 0,
            failures: 0,
        }
    }
}

impl DroppedCalls {
    /// Takes every call in the order of time, and gives a dropped call its outcome.
    #[inline]
    pub(super) fn judge<'a>(&mut self, mut call: OfferedCall<'a>) -> OfferedCall<'a> {
        if call.status == CLIENT_LEFT {
            self.play(&call);
            let failures = self.breaker.snapshot().total_failures;
            if std::mem::replace(&mut self.failures, failures) < failures {
                call.outcome = Outcome::Failure;
            }
        } else if call.at >= self.next_success && call.outcome == Outcome::Success {
            self.next_success = call.at + SUCCESS_EVERY;
            self.play(&call);
        }
        call
    }

    /// The outcome is needed when the call starts, so the call is played as if it ended at that time.
    fn play(&self, call: &OfferedCall<'_>) {
        let end = MAX_TIME + call.at;
        self.clock.set(end - call.latency);
        let permit = self
            .breaker
            .try_acquire()
            .expect("metrics-only mode refuses nothing");
        self.clock.set(end);
        if call.status != CLIENT_LEFT {
            permit.record(call.outcome);
        }
    }
}
