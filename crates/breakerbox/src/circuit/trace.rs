//! Transitions for `tracing`.

use crate::Transition;
use crate::report::contain_panic;

pub(super) fn trace(transition: &Transition) {
    macro_rules! event {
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
        (crate::State::Closed, crate::State::Open) => event!(warn),
        _ => event!(info),
    });
}
