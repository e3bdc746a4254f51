//! `CircuitBreaker` and `Hystrix`.

use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use breakerbox::internals::take_over_slots;
use breakerbox::{
    Breaker, Bulkhead, BulkheadPermit, ConfigError, Mode, Outcome, Registry, State, Timeout,
};
use breakerbox_config::gateway::filter::circuit_breaker::CircuitBreaker as Spec;
use breakerbox_config::gateway::{PathTemplate, Route};

use super::bulkhead;
use super::chain::{Cause, Context, Next, Running, Wrap, timeout};
use super::forward::Destination;
use super::handover::Handover;
use crate::exchange::{
    Admitted, Answer, Blame, Failure, FailureKind, Reply, Request, RequestBody, Statuses,
    Witnesses, within_timeout,
};
use crate::metrics::RoutePolicies;

/// How long a client that is still uploading may hold a probe's slot.
const PROBE_UPLOAD: Duration = Duration::from_secs(1);

/// Marks a reply that stands in for the upstream's.
#[derive(Clone)]
pub(super) struct Substitute;

pub(super) struct CircuitBreaker {
    spec: Spec,
    breaker: Breaker,
    statuses: Statuses,
    witnesses: Arc<Witnesses>,
    limit: Option<bulkhead::Bulkhead>,
    timeout: Option<Timeout>,
    slow_call: Option<Duration>,
    /// Hystrix's limit on calls at once.
    semaphore: Option<Bulkhead>,
}

impl Wrap for CircuitBreaker {
    fn call<'a>(&'a self, request: Box<Request>, next: Next<'a>) -> Running<'a> {
        Box::pin(self.run(request, next))
    }

    fn commit(&mut self, _: &str, handover: &mut Handover<'_>) {
        self.breaker = handover.registry.get(&self.spec.breaker);
        if let Some(semaphore) = &mut self.semaphore {
            let name = ("semaphore", self.spec.breaker.as_str());
            handover.share(name, semaphore, take_over_slots);
            handover.keep_totals(&self.spec.breaker, semaphore);
        }
        if let Some(timeout) = &mut self.timeout {
            handover.keep_totals(&self.spec.breaker, timeout);
        }
        handover.keep(("clients", &self.spec.breaker), &mut self.witnesses);
        match &mut self.limit {
            Some(limit) if self.spec.limit_is_implied => limit.share("limit", handover),
            Some(limit) => limit.share("bulkhead", handover),
            None => {}
        }
    }

    fn list_policies(&self, policies: &mut RoutePolicies) {
        let name = &self.spec.breaker;
        policies.breaker = Some(name.clone());
        policies.timeouts.extend(self.timeout.clone());
        for slots in (self.semaphore.iter()).chain(self.limit.as_ref().map(|it| &it.slots)) {
            policies.others.push(Box::new(slots.clone()));
            policies.limited_breaker = Some((name.clone(), slots.clone()));
        }
    }
}

impl CircuitBreaker {
    pub(super) fn new(
        spec: &Spec,
        route: &Route,
        registry: &Registry,
    ) -> Result<Self, ConfigError> {
        let breaker = registry.get(&spec.breaker);
        let shortest = spec.timeout.into_iter().chain(route.response_timeout).min();
        Ok(Self {
            spec: spec.clone(),
            timeout: timeout(spec.timeout),
            slow_call: breaker.settings().slow_calls().map(|(limit, _)| limit),
            breaker,
            statuses: Statuses::of(spec),
            witnesses: Arc::default(),
            limit: spec
                .limit
                .as_ref()
                .map(|limit| bulkhead::Bulkhead::new(limit, shortest))
                .transpose()?,
            semaphore: spec.max_concurrent.map(Bulkhead::new).transpose()?,
        })
    }

    async fn run(&self, request: Box<Request>, next: Next<'_>) -> Answer {
        let (context, exchange) = (next.context, next.context.exchange);
        let fallback = self.spec.fallback.as_ref();
        let spare = fallback.map(|path| (path, spare_request(&request, path, context)));
        let answer = match self.admit(context).await {
            Ok((mut admitted, _slot)) => {
                let has_body = !request.body.is_empty();
                let call = next.limited_to(self.spec.timeout).run(request);
                let (timeout, kind) = (self.timeout.as_ref(), FailureKind::TimeLimit);
                let call = pin!(within_timeout(exchange, timeout, kind, call));
                let slots = (self.limit.as_ref())
                    .filter(|_| has_body)
                    .map(|it| &it.slots);
                let patience = has_body.then(|| self.upload_patience()).flatten();
                let mut answer = match (slots, Some(&self.breaker).zip(patience)) {
                    (None, None) => call.await,
                    (slots, breaker) => {
                        Box::pin(admitted.during_upload(slots, breaker, call)).await
                    }
                };
                if self.spec.cancel_on_disconnect && exchange.has_client_left.get() {
                    return answer;
                }
                admitted.judge(&self.statuses, &mut answer);
                answer
            }
            Err(rejection) => {
                drop(request);
                Err(rejection)
            }
        };
        let may_replace = spare.is_some() || self.spec.resume_without_error;
        if !may_replace || !self.has_failed(&answer) || exchange.has_client_left.get() {
            return answer;
        }
        match spare {
            Some((path, spare)) => Box::pin(self.fall_back(answer, spare, path, context)).await,
            None => self.without_fallback(answer),
        }
    }

    /// How long an upload may keep the permit, where its time would count for something.
    fn upload_patience(&self) -> Option<Duration> {
        let as_probe = (self.breaker.state() == State::HalfOpen).then_some(PROBE_UPLOAD);
        as_probe
            .into_iter()
            .chain(self.slow_call.map(|slow| slow / 2))
            .min()
    }

    /// With the semaphore's slot.
    async fn admit<'a>(
        &'a self,
        context: &Context<'a>,
    ) -> Result<(Admitted<'a>, Option<BulkheadPermit>), Box<Failure>> {
        let exchange = context.exchange;
        let only_watches = || {
            self.spec.limit_is_implied
                && matches!(self.breaker.mode(), Mode::Disabled | Mode::MetricsOnly)
        };
        let slot = match &self.limit {
            Some(limit) => match limit.free_slot() {
                None if !only_watches() => Some(limit.acquire(context).await?),
                slot => slot,
            },
            None => None,
        };
        let mut admitted = Admitted::new(slot, Some(&self.breaker), &self.witnesses, exchange)?;
        if !self.spec.cancel_on_disconnect {
            admitted.outlive_client();
        }
        match self.semaphore.as_ref().map(Bulkhead::try_acquire) {
            Some(Err(rejected)) => {
                // Hystrix counts this as an error.
                admitted.end(admitted.among_clients(Blame::Upstream));
                Err(bulkhead::refusal(rejected, context))
            }
            slot => Ok((admitted, slot.and_then(Result::ok))),
        }
    }

    fn has_failed(&self, answer: &Answer) -> bool {
        match answer {
            // A fallback may lead back into the loop, and each pass would multiply the attempts.
            Ok(reply) if reply.status() == http::StatusCode::LOOP_DETECTED => false,
            Ok(reply) => {
                let outcome = (self.statuses.classifier).outcome(reply.status(), reply.headers());
                self.spec.replaces_replies && outcome == Some(Outcome::Failure)
            }
            Err(failure) => failure.kind != FailureKind::Refused,
        }
    }

    async fn fall_back(
        &self,
        mut answer: Answer,
        request: Box<Request>,
        path: &PathTemplate,
        context: &Context<'_>,
    ) -> Answer {
        let destination = Destination::find(path, &request, context);
        let Some(destination) =
            destination.filter(|to| !to.reads_body() || request.body.can_be_resent())
        else {
            return self.without_fallback(answer);
        };
        context.log_failure(&mut answer);
        let (kind, message) = match answer {
            Ok(reply) => (None, reply.status().to_string()),
            Err(failure) => (Some(failure.kind), failure.describe()),
        };
        context.counters().count_fallback();
        let cause = Cause { kind, message };
        let mut reply = destination.answer(request, context, Some(&cause)).await?;
        reply.extensions_mut().insert(Substitute);
        Ok(reply)
    }

    fn without_fallback(&self, answer: Answer) -> Answer {
        use FailureKind::{Garbled, NoInstance, Reset, ResponseTimeout, Unreachable};
        match answer {
            Err(failure)
                if self.spec.resume_without_error
                    && matches!(
                        failure.kind,
                        Unreachable | Reset | Garbled | NoInstance | ResponseTimeout
                    ) =>
            {
                let mut reply = Reply::default();
                reply.extensions_mut().insert(Substitute);
                Ok(reply)
            }
            answer => answer,
        }
    }
}

/// The request as this filter saw it. It lays claim to the body only if the fallback would read it.
fn spare_request(request: &Request, path: &PathTemplate, context: &Context<'_>) -> Box<Request> {
    let mut spare = Box::new(request.clone());
    if !spare.body.is_empty()
        && !Destination::find(path, request, context).is_some_and(|to| to.reads_body())
    {
        spare.body = RequestBody::default();
    }
    spare
}
