//! `Retry`.

use std::time::Duration;

use breakerbox::{ConfigError, Retry, TokioTimer};
use breakerbox_config::gateway::RetryFilter;

use super::Next;
use crate::reply::{Answer, FailureKind};
use crate::request::Request;

pub(crate) struct RetryPolicy {
    config: RetryFilter,
    retry: Retry,
    timer: TokioTimer,
}

impl RetryPolicy {
    pub(crate) fn new(config: &RetryFilter) -> Result<Self, ConfigError> {
        // Without a budget, as in Spring: `retries` is what every request gets.
        let mut retry = Retry::builder()
            .retries(config.retries)
            .backoff(config.backoff.unwrap_or(Duration::ZERO.into()))
            .without_budget();
        if let Some(limit) = config.timeout {
            retry = retry.give_up_after(limit);
        }
        Ok(Self {
            config: config.clone(),
            retry: retry.build()?,
            timer: TokioTimer::new(),
        })
    }

    pub(super) async fn run(&self, request: Box<Request>, next: Next<'_>) -> Answer {
        if !self.config.methods.contains(&request.method) {
            return next.run(request).await;
        }
        let (exchange, metrics) = (next.visit.exchange, &next.visit.route.metrics);
        let mut attempts = 0;
        let attempt = || {
            if attempts > 0 {
                metrics.count_retry();
            }
            attempts += 1;
            next.run(request.clone())
        };
        let is_due = |answer: &Answer| {
            self.calls_for_retry(answer)
                && request.body.can_be_resent()
                && !exchange.has_client_left.get()
        };
        let answer = self
            .retry
            .call_async_with(&self.timer, attempt, is_due)
            .await;
        metrics.count_retry_call(
            answer.is_ok() && !self.calls_for_retry(&answer),
            attempts > 1,
        );
        answer
    }

    fn calls_for_retry(&self, answer: &Answer) -> bool {
        match answer.as_ref().map_err(|failure| failure.kind) {
            Ok(reply) => self.config.statuses.contains(reply.status()),
            Err(FailureKind::Unreachable | FailureKind::Reset | FailureKind::Garbled) => {
                self.config.on_connection_error
            }
            Err(FailureKind::ResponseTimeout | FailureKind::TimeLimit) => self.config.on_timeout,
            Err(_) => false,
        }
    }
}
