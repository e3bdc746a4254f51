//! Transitions, events and attempts for `tracing`, whose subscriber is treated as one more listener.
//! What can happen on each call is at the debug level.

use super::{contain_panic, nesting};
use crate::PolicyEventKind::{Backup, GaveUp, LimitEngaged, Rejected, Retry};
use crate::{PolicyEvent, State, Transition};

/// The id of the tracing subscriber among the listeners, whose ids are their addresses and so never 0.
const LISTENER_ID: usize = 0;
const POLICY: &str = "breakerbox::policy";

pub(crate) fn transition(transition: &Transition) {
    macro_rules! log {
        ($level:ident) => {
            tracing::$level!(
                target: "breakerbox",
                breaker = transition.name,
                from = %transition.from,
                to = %transition.to,
                mode = %transition.to_mode,
                reason = transition.reason.to_string(),
                cooldown = transition.cooldown.map(tracing::field::debug),
                "circuit {}",
                transition.to,
            )
        };
    }
    // Only the first opening of an outage is a warning, however many rounds of probes then fail.
    contain_panic(|| match (transition.from, transition.to) {
        (State::Closed, State::Open) => log!(warn),
        _ => log!(info),
    });
}

#[inline]
pub(crate) fn wants_events() -> bool {
    tracing::event_enabled!(target: POLICY, tracing::Level::DEBUG)
}

pub(crate) fn event(&PolicyEvent { name, kind }: &PolicyEvent<'_>) {
    macro_rules! log {
        ($($fields:tt)*) => {
            tracing::debug!(target: POLICY, policy = name, $($fields)*)
        };
    }
    let log = || match kind {
        Retry {
            attempt,
            delay,
            cause,
        } => log!(attempt, ?delay, %cause, "retrying"),
        GaveUp {
            attempt,
            cause,
            reason,
        } => log!(attempt, %cause, %reason, "giving up"),
        Backup { attempt, cause } => log!(attempt, %cause, "backing up"),
        Rejected(rejected) => {
            let retry_after = rejected.retry_after().map(tracing::field::debug);
            log!(retry_after, "{kind}");
        }
        LimitEngaged { limit } => log!(limit, "limit engaged"),
        _ => log!("{kind}"),
    };
    nesting::unless_running(LISTENER_ID, || contain_panic(log));
}

/// The span of one attempt of a pipeline.
#[inline]
pub(crate) fn attempt_span(pipeline: &str, attempt: u32) -> tracing::Span {
    tracing::debug_span!(target: POLICY, "attempt", pipeline, attempt)
}
