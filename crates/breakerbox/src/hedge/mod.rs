//! Racing a slow call against copies of itself.

mod builder;

use std::future::poll_fn;
use std::pin::{Pin, pin};
use std::sync::Arc;
use std::task::{Context, Poll};
use std::time::Duration;

use crate::breaker::ignoring_drops;
use crate::circuit::repeats::RepeatedFailures;
use crate::clock::Alarm;
use crate::field::Fields;
use crate::judgement::AttemptEnd;
use crate::report::Reporter;
use crate::report::snapshots::HedgeTotal;
use crate::{
    HedgeSnapshot, Judgement, Outcome, PolicyEventKind, RetryBudget, RetryCause, RetryDecision,
    Timer,
};
pub use builder::HedgeBuilder;

/// Starts a backup of a call that is slow or has failed, and returns the first success. Only for
/// calls that are safe to make twice. Clones share their budget and totals.
///
/// A backup starts `delay` after the previous attempt, or at once when an attempt fails. When an
/// attempt succeeds, the other attempts are dropped, and breakers ignore them however long they
/// ran. If all attempts fail, the caller gets the result of the last attempt to finish.
///
/// ```
/// # #[cfg(not(feature = "tokio"))] fn main() {}
/// # #[cfg(feature = "tokio")] #[tokio::main(flavor = "current_thread", start_paused = true)]
/// # async fn main() {
/// use breakerbox::{Hedge, TokioTimer};
/// use std::time::Duration;
///
/// let hedge = Hedge::new(Duration::from_millis(10));
/// let mut latencies = [900, 2].into_iter();
/// let fetch = || {
///     let millis = latencies.next().unwrap();
///     async move {
///         tokio::time::sleep(Duration::from_millis(millis)).await;
///         Ok::<_, String>(millis)
///     }
/// };
/// assert_eq!(hedge.call_async(&TokioTimer::new(), fetch).await, Ok(2));
/// # }
/// ```
#[derive(Clone, Debug)]
pub struct Hedge {
    delay: Duration,
    backups: u32,
    pub(crate) budget: Option<RetryBudget>,
    /// Whether successes earn tokens. False if an enclosing retry shares the budget, and so already
    /// earns for each success.
    pub(crate) earns: bool,
    pub(crate) reporter: Reporter,
}

impl Hedge {
    /// One backup after `delay`, with a [`RetryBudget::default`]. A good delay is near the 95th
    /// percentile of the dependency's latency.
    pub fn new(delay: Duration) -> Self {
        Self {
            delay,
            backups: 1,
            budget: Some(RetryBudget::default()),
            earns: true,
            reporter: Reporter::default(),
        }
    }

    /// The hedge's totals.
    pub fn snapshot(&self) -> HedgeSnapshot {
        HedgeSnapshot::of(&self.reporter)
    }

    /// The settings, for `breakerbox check` and the dashboard.
    #[doc(hidden)]
    pub fn describe(&self) -> Fields {
        crate::fields![
            "delay_ms": self.delay,
            "backups": self.backups,
            "budget": self.budget.as_ref().map(RetryBudget::describe),
        ]
    }

    /// The hedge's budget, unless the budget was removed.
    pub fn budget(&self) -> Option<&RetryBudget> {
        self.budget.as_ref()
    }

    /// The hedge's budget, so that a reload can replace it with the running budget.
    #[doc(hidden)]
    pub fn budget_mut(&mut self) -> Option<&mut RetryBudget> {
        self.budget.as_mut()
    }

    /// Races attempts until an attempt returns `Ok`.
    ///
    /// # Errors
    ///
    /// The error of the last attempt to finish.
    pub async fn call_async<T, E, F: Future<Output = Result<T, E>>>(
        &self,
        timer: &dyn Timer,
        call: impl FnMut() -> F,
    ) -> Result<T, E> {
        self.call_async_with(timer, call, |result| Outcome::of(result))
            .await
    }

    /// Races attempts until `classify` finds a success. Any other result lets the running attempts
    /// go on, and starts a backup only if its [`Judgement`] says `Retry`, as a failure's does.
    ///
    /// # Errors
    ///
    /// The error of the winner, or of the last attempt to finish.
    pub async fn call_async_with<T, E, F: Future<Output = Result<T, E>>, J: Into<Judgement>>(
        &self,
        timer: &dyn Timer,
        call: impl FnMut() -> F,
        mut classify: impl FnMut(&Result<T, E>) -> J,
    ) -> Result<T, E> {
        let judge = |result: &Result<T, E>| AttemptEnd::judged(classify(result));
        self.race(timer, call, judge, || true).await
    }

    /// Races attempts until `judge` finds a success. `may_repeat` is asked before each backup. An
    /// attempt that was not made starts no backup, and loses to any other result.
    #[doc(hidden)]
    pub async fn race<F: Future>(
        &self,
        timer: &dyn Timer,
        mut start: impl FnMut() -> F,
        mut judge: impl FnMut(&F::Output) -> AttemptEnd,
        mut may_repeat: impl FnMut() -> bool,
    ) -> F::Output {
        self.reporter.count(HedgeTotal::Calls);
        let mut alarm = Alarm::after(timer, self.delay);
        let mut repeats = RepeatedFailures::new();
        let mut running = RunningAttempts {
            first: pin!(Some(repeats.enter(&mut start))),
            backups: Vec::new(),
            repeats,
        };
        let mut backups_left = self.backups;
        // No result outlives a poll, so this future is `Send` even if results are not.
        poll_fn(|cx| {
            let mut last = None;
            loop {
                let backup_due = match running.poll_next(cx) {
                    Some((result, was_backup)) => match judge(&result) {
                        AttemptEnd::Judged(judged, _) if judged.outcome == Outcome::Success => {
                            self.conclude(&mut running, was_backup);
                            return Poll::Ready(result);
                        }
                        AttemptEnd::Judged(judged, cause) => {
                            last = Some(result);
                            if judged.retry != RetryDecision::Retry {
                                backups_left = 0;
                            }
                            Some(cause)
                        }
                        AttemptEnd::NotMade { .. } => {
                            if let (true, Some(budget)) = (was_backup, &self.budget) {
                                budget.refund();
                            }
                            last.get_or_insert(result);
                            None
                        }
                    },
                    None if running.is_empty() => {
                        return Poll::Ready(last.expect("the last attempt ended during this poll"));
                    }
                    None if backups_left > 0 && alarm.poll(cx).is_ready() => Some(RetryCause::Slow),
                    None => return Poll::Pending,
                };
                let Some(cause) = backup_due.filter(|_| backups_left > 0) else {
                    continue;
                };
                if may_repeat() && self.budget.as_ref().is_none_or(RetryBudget::try_spend) {
                    backups_left -= 1;
                    let attempt = self.backups - backups_left;
                    (self.reporter).report(HedgeTotal::Backups, || PolicyEventKind::Backup {
                        attempt,
                        cause,
                    });
                    alarm = Alarm::after(timer, self.delay);
                    running
                        .backups
                        .push(Box::pin(running.repeats.enter(&mut start)));
                } else {
                    backups_left = 0;
                }
            }
        })
        .await
    }

    /// Calls `visit` with the reporters of the hedge and of its budget, and the name for each. The
    /// budget's name ends in `/hedge`, to tell it from the budget of a retry with the same name.
    pub(crate) fn visit_reporters(
        &mut self,
        name: &Arc<str>,
        mut visit: impl FnMut(&mut Reporter, &Arc<str>),
    ) {
        visit(&mut self.reporter, name);
        match &mut self.budget {
            Some(budget) if name.is_empty() => visit(&mut budget.reporter, name),
            Some(budget) => visit(&mut budget.reporter, &format!("{name}/hedge").into()),
            None => {}
        }
    }

    fn conclude<F>(&self, running: &mut RunningAttempts<'_, F>, was_backup: bool) {
        if was_backup {
            self.reporter.count(HedgeTotal::BackupsWon);
        }
        if let (true, Some(budget)) = (self.earns, &self.budget) {
            budget.earn();
        }
        ignoring_drops(|| running.clear());
    }
}

/// The running attempts. The first attempt is not boxed, since most calls need no backup.
struct RunningAttempts<'a, F> {
    first: Pin<&'a mut Option<F>>,
    backups: Vec<Pin<Box<F>>>,
    repeats: RepeatedFailures,
}

impl<F> RunningAttempts<'_, F> {
    fn clear(&mut self) {
        if self.first.is_some() {
            self.repeats.enter(|| self.first.set(None));
        }
        for backup in self.backups.drain(..) {
            self.repeats.end_attempt();
            self.repeats.enter(|| drop(backup));
        }
    }
}

impl<F> Drop for RunningAttempts<'_, F> {
    fn drop(&mut self) {
        self.clear();
    }
}

impl<F: Future> RunningAttempts<'_, F> {
    fn is_empty(&self) -> bool {
        self.first.is_none() && self.backups.is_empty()
    }

    /// Removes a finished attempt, if any, and returns its result and whether it was a backup.
    fn poll_next(&mut self, cx: &mut Context<'_>) -> Option<(F::Output, bool)> {
        let Self {
            first,
            backups,
            repeats,
        } = self;
        let finished = repeats.enter(|| {
            if let Some(Poll::Ready(result)) = first.as_mut().as_pin_mut().map(|f| f.poll(cx)) {
                first.set(None);
                return Some((result, false));
            }
            for index in 0..backups.len() {
                if let Poll::Ready(result) = backups[index].as_mut().poll(cx) {
                    drop(backups.remove(index));
                    return Some((result, true));
                }
            }
            None
        })?;
        repeats.end_attempt();
        Some(finished)
    }
}
