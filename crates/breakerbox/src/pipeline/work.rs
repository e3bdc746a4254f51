//! What an async pipeline runs: a closure and its classifier, or an adapter's request.

use std::task::{Context, Poll};

use crate::{BulkheadPermit, Judgement, Outcome, OwnedPermit};

/// One call, of which a pipeline may make several attempts.
pub trait Work {
    /// What a good attempt gives.
    type Value;
    /// What a bad attempt gives.
    type Error;
    /// One attempt.
    type Attempt: Future<Output = Result<Self::Value, Self::Error>>;
    /// What one attempt is sent to, such as an instance of a tower service.
    type Target;

    /// Gives a target. It may have capacity reserved, so it is dropped if its attempt has to queue.
    fn target(&mut self) -> Self::Target;

    /// Waits until `target` can take an attempt. The breaker does not see the wait. An error is the
    /// attempt's result.
    fn poll_ready(_: &mut Self::Target, _: &mut Context<'_>) -> Poll<Result<(), Self::Error>> {
        Poll::Ready(Ok(()))
    }

    /// Starts an attempt. It is called only once every policy has admitted it. `target` has not been
    /// waited for if the circuit was open a moment ago.
    fn start(&mut self, target: Self::Target) -> Self::Attempt;

    /// Judges a finished attempt, and either records it or moves `held` into the result, for a body
    /// that is still to come. A timeout is a failure to be retried, and does not come here.
    fn settle(&mut self, result: &mut Result<Self::Value, Self::Error>, held: Held) -> Judgement;

    /// Whether another attempt can be made. It is asked before each retry and each backup.
    fn may_repeat(&mut self) -> bool {
        true
    }

    /// What an attempt counts as if the whole call is dropped, in place of the rule by age.
    fn on_drop(&mut self) -> Option<Outcome> {
        None
    }
}

/// What an admitted attempt holds.
#[derive(Debug)]
pub struct Held {
    /// The breaker's permit, if there is a breaker.
    pub permit: Option<OwnedPermit>,
    /// The bulkhead's slot, if there is a bulkhead.
    pub slot: Option<BulkheadPermit>,
}

impl Held {
    /// Records the outcome and gives the slot back.
    pub fn record(self, outcome: Outcome) {
        if let Some(permit) = self.permit {
            permit.record(outcome);
        }
    }
}

pub(super) struct Classified<Call, Classify> {
    pub(super) call: Call,
    pub(super) classify: Classify,
}

impl<T, E, F, J, Call, Classify> Work for Classified<Call, Classify>
where
    F: Future<Output = Result<T, E>>,
    J: Into<Judgement>,
    Call: FnMut() -> F,
    Classify: FnMut(&Result<T, E>) -> J,
{
    type Value = T;
    type Error = E;
    type Attempt = F;
    type Target = ();

    fn target(&mut self) {}

    fn start(&mut self, (): ()) -> F {
        (self.call)()
    }

    fn settle(&mut self, result: &mut Result<T, E>, held: Held) -> Judgement {
        let judged = (self.classify)(result).into();
        held.record(judged.outcome);
        judged
    }
}
