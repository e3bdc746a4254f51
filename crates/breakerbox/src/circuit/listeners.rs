//! Running user code for a transition, without letting it do harm.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;

use crate::Transition;

pub(crate) type Listener = Arc<dyn Fn(&Transition) + Send + Sync>;

pub(crate) fn notify<'a>(listeners: impl IntoIterator<Item = &'a Listener>, event: &Transition) {
    for listener in listeners {
        contain_panic(|| listener(event));
    }
}

/// The panic hook has reported the panic by the time it is caught here.
fn contain_panic(user_code: impl FnOnce()) {
    if let Err(payload) = catch_unwind(AssertUnwindSafe(user_code)) {
        // Dropping the payload is user code too.
        std::mem::forget(catch_unwind(AssertUnwindSafe(|| drop(payload))));
    }
}

#[cfg(feature = "tracing")]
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
    // One warning for each outage, however many rounds of probes fail in it.
    contain_panic(|| match (transition.from, transition.to) {
        (crate::State::Closed, crate::State::Open) => event!(warn),
        _ => event!(info),
    });
}
