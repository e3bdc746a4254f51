//! `Retry`.

use std::time::Duration;

use breakerbox::{ConfigError, RetryCause, RetryDecision, TokioTimer};
use breakerbox_config::gateway::filter::retry::Retry as Spec;
use breakerbox_tower::internals::grpc_pushback;
use http::StatusCode;

use super::chain::{Next, Running, Wrap};
use crate::exchange::{Answer, FailureKind, Request, grpc};

pub(super) struct Retry {
    spec: Spec,
    retry: breakerbox::Retry,
    timer: TokioTimer,
}

impl Wrap for Retry {
    fn call<'a>(&'a self, request: Box<Request>, next: Next<'a>) -> Running<'a> {
        Box::pin(self.run(request, next))
    }
}

impl Retry {
    pub(super) fn new(spec: &Spec) -> Result<Self, ConfigError> {
        // Without a budget, as in Spring: `retries` is what every request gets.
        let mut retry = breakerbox::Retry::builder()
            .retries(spec.retries)
            .backoff(spec.backoff.unwrap_or(Duration::ZERO.into()))
            .without_budget();
        if let Some(limit) = spec.timeout {
            retry = retry.give_up_after(limit);
        }
        Ok(Self {
            spec: spec.clone(),
            retry: retry.build()?,
            timer: TokioTimer::new(),
        })
    }

    async fn run(&self, request: Box<Request>, next: Next<'_>) -> Answer {
        if !self.spec.methods.contains(&request.method) {
            return next.run(request).await;
        }
        let (exchange, counters) = (next.context.exchange, next.context.counters());
        let mut attempts = 0;
        let attempt = || {
            if attempts > 0 {
                counters.count_retry();
            }
            attempts += 1;
            next.run(request.clone())
        };
        let decide = |answer: &Answer| {
            let is_due = self.calls_for_retry(answer)
                && request.body.can_be_resent()
                && !exchange.has_client_left.get();
            match answer {
                Ok(reply) if is_due => {
                    grpc_pushback(reply.headers()).unwrap_or(RetryDecision::Retry)
                }
                _ => is_due.into(),
            }
        };
        let answer = self
            .retry
            .call_async_with(&self.timer, attempt, decide)
            .await;
        counters.count_retry_call(
            answer.is_ok() && !self.calls_for_retry(&answer),
            attempts > 1,
        );
        answer
    }

    fn calls_for_retry(&self, answer: &Answer) -> bool {
        match answer.as_ref().map_err(|failure| failure.kind) {
            // Each pass of a loop would multiply the attempts.
            Ok(reply) if reply.status() == StatusCode::LOOP_DETECTED => false,
            Ok(reply) if grpc::is_unavailable(reply) => {
                self.spec.statuses.contains(StatusCode::SERVICE_UNAVAILABLE)
            }
            Ok(reply) => self.spec.statuses.contains(reply.status()),
            Err(FailureKind::Unreachable | FailureKind::Reset | FailureKind::Garbled) => {
                self.spec.on_connection_error
            }
            Err(FailureKind::ResponseTimeout) => self.spec.on_timeout,
            Err(FailureKind::TimeLimit) => self.spec.on_time_limit,
            Err(_) => false,
        }
    }
}

/// What another attempt after this one would be for.
pub(super) fn retry_cause(answer: &Answer) -> RetryCause {
    match answer.as_ref().map_err(|failure| failure.kind) {
        Err(FailureKind::ResponseTimeout | FailureKind::TimeLimit) => RetryCause::Timeout,
        _ => RetryCause::Failure,
    }
}
