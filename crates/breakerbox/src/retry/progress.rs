//! The retries of one call: whether another follows, and when.

use std::time::Duration;

use crate::judgement::Finish;
use crate::{Outcome, Retry, RetryBudget, RetryDecision};

pub(super) struct Progress<'a> {
    policy: &'a Retry,
    retries: u32,
    deadline: Option<Duration>,
}

impl<'a> Progress<'a> {
    pub(super) fn begin(
        policy: &'a Retry,
        deadline: Option<Duration>,
        now: impl FnOnce() -> Duration,
    ) -> Self {
        let own = policy
            .give_up_after
            .map(|limit| now().saturating_add(limit));
        Self {
            policy,
            retries: 0,
            deadline: own.into_iter().chain(deadline).min(),
        }
    }

    /// The delay before the next attempt, or `None` if there is to be none.
    pub(super) fn next_delay(
        &mut self,
        finish: Finish,
        now: impl FnOnce() -> Duration,
        may_repeat: impl FnOnce() -> bool,
    ) -> Option<Duration> {
        self.credit_budget(finish);
        let delay = self.wanted_delay(finish)?;
        let allowed = self.retries < self.policy.retries
            && self
                .deadline
                .is_none_or(|deadline| now().saturating_add(delay) < deadline)
            && may_repeat()
            && self
                .policy
                .budget
                .as_ref()
                .is_none_or(RetryBudget::try_spend);
        self.retries += u32::from(allowed);
        allowed.then_some(delay)
    }

    fn credit_budget(&self, finish: Finish) {
        let Some(budget) = &self.policy.budget else {
            return;
        };
        match finish {
            Finish::NotMade { .. } if self.retries > 0 => budget.refund(),
            Finish::Judged(judged) if judged == Outcome::Success.into() => budget.earn(),
            _ => {}
        }
    }

    fn wanted_delay(&self, finish: Finish) -> Option<Duration> {
        let backoff = || self.policy.backoff.delay(self.retries);
        match finish {
            Finish::Judged(judged) => match judged.retry {
                RetryDecision::Stop => None,
                RetryDecision::Retry => Some(backoff()),
                RetryDecision::After(delay) => Some(delay),
            },
            // Added, so that all who were told the same moment do not come back at once.
            Finish::NotMade { retry_after } => self
                .policy
                .retry_rejections
                .then(|| retry_after.unwrap_or_default().saturating_add(backoff())),
        }
    }
}
