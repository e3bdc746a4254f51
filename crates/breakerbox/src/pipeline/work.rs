//! What an async pipeline runs: a closure and its classifier, or an adapter's request.

use std::sync::Arc;
use std::task::{Context, Poll};
use std::time::Duration;

use super::PolicySet;
use super::permits::Permits;
use crate::clock::Time;
use crate::{Attempt, BulkheadPermit, CallOptions, Judgement, Outcome};

/// One call, of which a pipeline may make several attempts.
pub trait Work {
    /// The value of a successful attempt.
    type Value;
    /// The error of a failed attempt.
    type Error;
    /// The future of one attempt.
    type Future: Future<Output = Result<Self::Value, Self::Error>>;
    /// What one attempt is sent to, such as an instance of a tower service.
    type Target;

    /// Whether a policy inside the attempt may refuse the attempt. Such a refusal is an error that
    /// comes at once and is judged `Ignore`. The caller then gets the result of the previous attempt.
    const MAY_BE_REJECTED: bool = false;

    /// Returns a target for one attempt. A target may hold reserved capacity, so the pipeline drops
    /// the target if the attempt has to queue, and asks again later.
    fn target(&mut self) -> Self::Target;

    /// Waits until `target` can take an attempt. The breaker does not see the wait. An error is the
    /// attempt's result.
    fn poll_ready(_: &mut Self::Target, _: &mut Context<'_>) -> Poll<Result<(), Self::Error>> {
        Poll::Ready(Ok(()))
    }

    /// Starts an attempt, once every policy has admitted the attempt. `target` has not been waited for
    /// if the circuit was open a moment ago.
    fn start(&mut self, target: Self::Target, start: Start<'_>) -> Self::Future;

    /// Judges a finished attempt. The method must either record the result on `permits`, or move
    /// the permits into a result whose body is still to come. It is not called for a timeout, which
    /// is a failure that may be retried.
    fn settle(
        &mut self,
        result: &mut Result<Self::Value, Self::Error>,
        permits: &mut Permits,
    ) -> Judgement;

    /// Whether another attempt can be made. The pipeline asks before each retry and each backup.
    fn may_repeat(&mut self) -> bool {
        true
    }

    /// Whether an attempt can start while another runs.
    fn may_overlap(&self) -> bool {
        true
    }

    /// Whether each attempt takes a blocking thread, which an adaptive bulkhead then bounds.
    fn needs_thread(&self) -> bool {
        false
    }

    /// The longest `RetryDecision::After` to wait for, in place of the retry's own limit.
    fn max_retry_after(&self) -> Option<Duration> {
        None
    }

    /// The outcome of an attempt if the whole call is dropped. By default the attempt's age decides.
    fn on_drop(&mut self) -> Option<Outcome> {
        None
    }
}

/// An attempt that is about to start.
pub struct Start<'a> {
    pub(super) number: u32,
    pub(super) policies: &'a PolicySet,
    pub(super) options: &'a CallOptions,
    /// When the call must end, on the pipeline's timer.
    pub(super) deadline: Option<Duration>,
    #[cfg_attr(not(feature = "tokio"), expect(dead_code))]
    pub(super) slot: &'a mut Option<BulkheadPermit>,
}

impl Start<'_> {
    /// 1 for a call's first attempt.
    #[inline]
    pub fn number(&self) -> u32 {
        self.number
    }

    /// The options that the caller gave, without the pipeline's own time limits.
    pub fn options(&self) -> &CallOptions {
        self.options
    }

    /// The attempt's number and the time that it has.
    pub fn attempt(&self) -> Attempt {
        let mut options = self.options.clone();
        if let Some(timer) = &self.policies.timer {
            let until_deadline = self.deadline.map(|at| at.saturating_sub(timer.now()));
            let timeout = self.policies.timeout.as_ref().map(|timeout| timeout.limit);
            if let Some(left) = until_deadline.into_iter().chain(timeout).min() {
                options = options.tightened(Time::Custom(Arc::clone(timer) as _), left);
            }
        }
        let number = self.number;
        Attempt { number, options }
    }
}

opaque_debug!(Start<'a>);

/// How the further attempts of a closure may run.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum RepeatMode {
    Never,
    InTurn,
    SideBySide,
    OnThreads,
}

pub(super) struct Classified<StartFn, ClassifyFn> {
    pub(super) call: StartFn,
    pub(super) classify: ClassifyFn,
    pub(super) repeats: RepeatMode,
}

impl<T, E, F, J, StartFn, ClassifyFn> Work for Classified<StartFn, ClassifyFn>
where
    F: Future<Output = Result<T, E>>,
    J: Into<Judgement>,
    StartFn: FnMut(Start<'_>) -> F,
    ClassifyFn: FnMut(&Result<T, E>) -> J,
{
    type Value = T;
    type Error = E;
    type Future = F;
    type Target = ();

    fn target(&mut self) {}

    fn start(&mut self, (): (), start: Start<'_>) -> F {
        (self.call)(start)
    }

    fn may_repeat(&mut self) -> bool {
        self.repeats != RepeatMode::Never
    }

    fn may_overlap(&self) -> bool {
        !matches!(self.repeats, RepeatMode::Never | RepeatMode::InTurn)
    }

    fn needs_thread(&self) -> bool {
        self.repeats == RepeatMode::OnThreads
    }

    fn settle(&mut self, result: &mut Result<T, E>, permits: &mut Permits) -> Judgement {
        let judged = (self.classify)(result).into();
        permits.record(judged);
        judged
    }
}
