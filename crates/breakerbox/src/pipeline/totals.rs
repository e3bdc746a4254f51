//! How a pipeline's calls have ended for their callers.

use std::time::Duration;

use super::PolicySet;
use crate::judgement::AttemptEnd;
use crate::report::snapshots::PipelineTotal;
use crate::{CallOptions, Error, Outcome, PolicyEventKind, RejectedKind, TimedOut, TimedOutKind};

impl PolicySet {
    /// Counts a call that has ended, and returns its result.
    #[inline(always)]
    pub(super) fn count_call<T, E>(
        &self,
        (result, end): (Result<T, Error<E>>, AttemptEnd),
    ) -> Result<T, Error<E>> {
        self.reporter.count(match (&result, end) {
            (Err(Error::Rejected(rejected)), _) => match rejected.kind() {
                RejectedKind::CircuitOpen => PipelineTotal::CircuitOpen,
                RejectedKind::RateLimited => PipelineTotal::RateLimited,
                RejectedKind::BulkheadFull => PipelineTotal::BulkheadFull,
            },
            (Err(Error::TimedOut(_)), _) => PipelineTotal::TimedOut,
            (_, AttemptEnd::Judged(judged, _)) if judged.outcome != Outcome::Failure => {
                PipelineTotal::Served
            }
            _ => PipelineTotal::Failed,
        });
        result
    }

    /// Counts a call that its caller's own deadline has ended.
    pub(super) fn count_missed_deadline(&self, options: &CallOptions) -> TimedOut {
        let (kind, limit) = (TimedOutKind::Deadline, options.time_given());
        let timed_out = TimedOut { kind, limit };
        (self.reporter).report(PipelineTotal::TimedOut, || {
            PolicyEventKind::TimedOut(timed_out)
        });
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
        crate::listeners::trace::attempt_span(self.reporter.name(), number)
    }
}
