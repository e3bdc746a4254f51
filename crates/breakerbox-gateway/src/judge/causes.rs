//! Logs the calls that made a circuit open, by endpoint and result.

use std::cmp::Reverse;
use std::collections::{BTreeMap, VecDeque};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use breakerbox::{Reason, Registry, State, Subscription, Transition};

use crate::lock::lock;

/// How many calls are remembered for all the breakers of one judge.
const MAX_CALLS: usize = 128;

/// A call that is this much older than the latest call is not named as a cause.
const MEMORY: Duration = Duration::from_secs(60);

/// How many pairs of an endpoint and a result one line names.
const MAX_NAMED: usize = 8;

/// The latest failed or slow calls that a judge's breakers have counted.
pub(super) struct Causes {
    calls: Arc<Mutex<VecDeque<BadCall>>>,
    subscription: Option<Subscription>,
}

pub(super) struct BadCall {
    pub(super) breaker: String,
    /// The endpoint and the result, such as `GET /orders/{id} 500`.
    pub(super) description: String,
    pub(super) at: Duration,
}

impl Causes {
    pub(super) fn new(registry: &Registry) -> Self {
        let calls = Arc::<Mutex<VecDeque<BadCall>>>::default();
        let heard = Arc::clone(&calls);
        let subscription = registry.subscribe(move |it| explain(it, &mut lock(&heard)));
        Self {
            calls,
            subscription: Some(subscription),
        }
    }

    pub(super) fn add(&self, call: BadCall) {
        let mut calls = lock(&self.calls);
        calls.truncate(MAX_CALLS - 1);
        calls.push_front(call);
    }
}

impl Drop for Causes {
    fn drop(&mut self) {
        if let Some(subscription) = self.subscription.take() {
            subscription.cancel();
        }
    }
}

/// Logs the causes if a closed circuit has opened. Failed probes are not a new outage, and are not logged. After
/// any transition, the breaker's remembered calls are forgotten.
fn explain(transition: &Transition, calls: &mut VecDeque<BadCall>) {
    let is_opening = (transition.from, transition.to) == (State::Closed, State::Open)
        && !matches!(transition.reason, Reason::ModeChanged | Reason::Fleet);
    let own = || calls.iter().filter(|it| it.breaker == transition.name);
    if let Some(latest) = own().next().filter(|_| is_opening) {
        let mut counts = BTreeMap::<&str, usize>::new();
        for call in own().filter(|it| it.at + MEMORY > latest.at) {
            *counts.entry(&call.description).or_default() += 1;
        }
        let mut counts = Vec::from_iter(counts);
        counts.sort_by_key(|(_, count)| Reverse(*count));
        let others: usize = counts.iter().skip(MAX_NAMED).map(|(_, count)| count).sum();
        counts.truncate(MAX_NAMED);
        counts.extend((others > 0).then_some(("others", others)));
        let named = counts
            .iter()
            .map(|(what, count)| format!("{what} x{count}"));
        tracing::warn!(
            target: "breakerbox_gateway",
            breaker = transition.name,
            calls = Vec::from_iter(named).join(", "),
            "cause of the opening"
        );
    }
    calls.retain(|it| it.breaker != transition.name);
}
