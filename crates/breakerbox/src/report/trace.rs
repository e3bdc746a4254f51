//! Policies' events and attempts for `tracing`. What can happen on each call is at the debug level.

use super::{PolicyEvent, PolicyEventKind};

/// The id of the tracing subscriber among the listeners, whose ids are their addresses and so never 0.
pub(super) const LISTENER_ID: usize = 0;
const TARGET: &str = "breakerbox::policy";

#[inline]
pub(super) fn is_enabled() -> bool {
    tracing::event_enabled!(target: TARGET, tracing::Level::DEBUG)
}

pub(super) fn trace(&PolicyEvent { name, kind }: &PolicyEvent<'_>) {
    macro_rules! event {
        ($($fields:tt)*) => {
            tracing::debug!(target: TARGET, policy = name, $($fields)*)
        };
    }
    match kind {
        PolicyEventKind::Retry {
            attempt,
            delay,
            cause,
        } => event!(
            attempt,
            ?delay,
            %cause,
            "retrying"
        ),
        PolicyEventKind::GaveUp {
            attempt,
            cause,
            reason,
        } => event!(
            attempt,
            %cause,
            %reason,
            "giving up"
        ),
        PolicyEventKind::Backup { attempt, cause } => {
            event!(attempt, %cause, "backing up");
        }
        PolicyEventKind::Rejected(rejected) => {
            event!(
                retry_after = rejected.retry_after().map(tracing::field::debug),
                "{kind}"
            );
        }
        PolicyEventKind::BudgetSpent | PolicyEventKind::TimedOut(_) => event!("{kind}"),
        PolicyEventKind::LimitEngaged { limit } => event!(limit, "limit engaged"),
        PolicyEventKind::LimitLifted => event!("{kind}"),
    }
}

/// The span of one attempt of a pipeline.
#[inline]
pub(crate) fn attempt_span(pipeline: &str, attempt: u32) -> tracing::Span {
    tracing::debug_span!(target: TARGET, "attempt", pipeline, attempt)
}
