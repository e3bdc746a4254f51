//! What an async pipeline runs: a closure and its classifier, or an adapter's request.

use std::task::{Context, Poll};
use std::time::Duration;

use super::held::Held;
use crate::{BulkheadPermit, Judgement, Outcome};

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

    /// Whether an attempt may be rejected further in. That shows as an error that comes at once, and
    /// is ignored.
    const MAY_BE_REJECTED: bool = false;

    /// Gives a target. It may have capacity reserved, so it is dropped if its attempt has to queue.
    fn target(&mut self) -> Self::Target;

    /// Waits until `target` can take an attempt. The breaker does not see the wait. An error is the
    /// attempt's result.
    fn poll_ready(_: &mut Self::Target, _: &mut Context<'_>) -> Poll<Result<(), Self::Error>> {
        Poll::Ready(Ok(()))
    }

    /// Starts an attempt. It is called only once every policy has admitted it. `target` has not been
    /// waited for if the circuit was open a moment ago. An attempt that may outlive its future takes
    /// `slot` with it.
    fn start(&mut self, target: Self::Target, slot: &mut Option<BulkheadPermit>) -> Self::Attempt;

    /// Judges a finished attempt, and either records it or moves what is `held` into the result, for a body
    /// that is still to come. A timeout is a failure to be retried, and does not come here.
    fn settle(
        &mut self,
        result: &mut Result<Self::Value, Self::Error>,
        held: &mut Held,
    ) -> Judgement;

    /// Whether another attempt can be made. It is asked before each retry and each backup.
    fn may_repeat(&mut self) -> bool {
        true
    }

    /// Whether an attempt can start while another runs.
    fn may_overlap(&self) -> bool {
        true
    }

    /// Whether each attempt takes a blocking thread.
    fn needs_thread(&self) -> bool {
        false
    }

    /// The longest `RetryDecision::After` to wait for, in place of the retry's own.
    fn max_retry_after(&self) -> Option<Duration> {
        None
    }

    /// What an attempt counts as if the whole call is dropped, in place of the rule by age.
    fn on_drop(&mut self) -> Option<Outcome> {
        None
    }
}

pub(super) struct Classified<Call, Classify> {
    pub(super) call: Call,
    pub(super) classify: Classify,
    pub(super) may_overlap: bool,
    pub(super) needs_thread: bool,
}

impl<T, E, F, J, Call, Classify> Work for Classified<Call, Classify>
where
    F: Future<Output = Result<T, E>>,
    J: Into<Judgement>,
    Call: FnMut(&mut Option<BulkheadPermit>) -> F,
    Classify: FnMut(&Result<T, E>) -> J,
{
    type Value = T;
    type Error = E;
    type Attempt = F;
    type Target = ();

    fn target(&mut self) {}

    fn start(&mut self, (): (), slot: &mut Option<BulkheadPermit>) -> F {
        (self.call)(slot)
    }

    fn may_overlap(&self) -> bool {
        self.may_overlap
    }

    fn needs_thread(&self) -> bool {
        self.needs_thread
    }

    fn settle(&mut self, result: &mut Result<T, E>, held: &mut Held) -> Judgement {
        let judged = (self.classify)(result).into();
        held.record(judged);
        judged
    }
}
