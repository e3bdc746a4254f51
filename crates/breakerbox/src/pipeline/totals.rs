//! How a pipeline's calls have ended for their callers.

use std::time::Duration;

use super::PolicySet;
use crate::judgement::AttemptEnd;
use crate::{
    CallOptions, Error, Outcome, PipelineSnapshot, PolicyEventKind, RejectedKind, TimedOut,
    TimedOutKind,
};

const SERVED: usize = 0;
const FAILED: usize = 1;
const TIMED_OUT: usize = 2;
/// This total and the next two count the refusals of each [`RejectedKind`].
const REFUSED: usize = 3;

impl PolicySet {
    /// Counts a call that has ended, and returns its result.
    #[inline(always)]
    pub(super) fn count_call<T, E>(
        &self,
        (result, finish): (Result<T, Error<E>>, AttemptEnd),
    ) -> Result<T, Error<E>> {
        self.reporter.count(match (&result, finish) {
            (Err(Error::Rejected(rejected)), _) => REFUSED + rejected.kind() as usize,
            (Err(Error::TimedOut(_)), _) => TIMED_OUT,
            (_, AttemptEnd::Judged(judged, _)) if judged.outcome != Outcome::Failure => SERVED,
            _ => FAILED,
        });
        result
    }

    /// Counts a call that its caller's own deadline has ended.
    pub(super) fn count_missed_deadline(&self, options: &CallOptions) -> TimedOut {
        let (kind, limit) = (TimedOutKind::Deadline, options.time_given());
        let timed_out = TimedOut { kind, limit };
        (self.reporter).report(TIMED_OUT, || PolicyEventKind::TimedOut(timed_out));
        timed_out
    }

    /// Counts a wait that exceeded a limit other than the timeout's own, in the timeout's totals.
    pub(crate) fn report_timeout(&self, kind: TimedOutKind, limit: Duration) -> TimedOut {
        let timed_out = TimedOut { kind, limit };
        (self.timeout.as_ref()).map_or(timed_out, |timeout| timeout.report(timed_out))
    }

    #[cfg(feature = "tracing")]
    #[inline]
    pub(super) fn attempt_span(&self, number: u32) -> tracing::Span {
        crate::report::trace::attempt_span(self.reporter.name(), number)
    }

    pub(super) fn snapshot(&self) -> PipelineSnapshot {
        let totals = self.reporter.totals();
        let refused = |kind: RejectedKind| totals[REFUSED + kind as usize];
        PipelineSnapshot {
            served: totals[SERVED],
            failed: totals[FAILED],
            timed_out: totals[TIMED_OUT],
            circuit_open: refused(RejectedKind::CircuitOpen),
            rate_limited: refused(RejectedKind::RateLimited),
            bulkhead_full: refused(RejectedKind::BulkheadFull),
        }
    }
}
