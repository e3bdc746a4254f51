//! `Retry`.

use std::time::Duration;

use breakerbox::internals::retry_while;
use breakerbox::{ConfigError, Outcome, RetryCause, RetryDecision, TokioTimer};
use breakerbox_config::gateway::filter::retry::Retry as Spec;
use breakerbox_tower::internals::grpc_pushback;
use http::StatusCode;

use super::chain::{Next, Running, Wrap};
use super::handover::Handover;
use crate::exchange::{Answer, FailureKind, Request, grpc};
use crate::metrics::RoutePolicies;

pub(super) struct Retry {
    spec: Spec,
    retry: breakerbox::Retry,
    timer: TokioTimer,
}

impl Wrap for Retry {
    fn call<'a>(&'a self, request: Box<Request>, next: Next<'a>) -> Running<'a> {
        Box::pin(self.run(request, next))
    }

    fn commit(&mut self, route: &str, handover: &mut Handover<'_>) {
        handover.keep_totals(route, &mut self.retry);
    }

    fn list_policies(&self, policies: &mut RoutePolicies) {
        policies.others.push(Box::new(self.retry.clone()));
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
        let mut is_retry = false;
        let attempt = || {
            if std::mem::replace(&mut is_retry, true) {
                next.context.counters().count_retry();
            }
            next.run(request.clone())
        };
        let classify = |answer: &Answer| {
            let judged = match (answer, self.calls_for_retry(answer)) {
                (Ok(_), false) => (Outcome::Success, RetryDecision::Stop),
                (Ok(reply), true) => {
                    let pushback = grpc_pushback(reply.headers());
                    (Outcome::Failure, pushback.unwrap_or(RetryDecision::Retry))
                }
                (Err(_), is_due) => (Outcome::Failure, is_due.into()),
            };
            (judged.into(), retry_cause(answer))
        };
        let has_client_left = &next.context.exchange.has_client_left;
        let may_repeat = || request.body.can_be_resent() && !has_client_left.get();
        retry_while(&self.retry, &self.timer, attempt, classify, may_repeat).await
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
