//! Policies' events for `tracing`. They are at the debug level, because there can be one for each call.

use super::{PolicyEvent, PolicyEventKind};

/// The subscriber is one more listener. No other has this address.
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
    }
}
