//! `CircuitBreaker` and `Hystrix`.

use std::pin::pin;
use std::time::Duration;

use breakerbox::internals::take_over_slots;
use breakerbox::{Breaker, Bulkhead, BulkheadPermit, ConfigError, Outcome, Registry, State};
use breakerbox_config::gateway::PathTemplate;
use breakerbox_config::gateway::filter::circuit_breaker::CircuitBreaker as Spec;
use breakerbox_tower::HttpClassifier;

use super::chain::{Cause, Context, Next, Running, Wrap};
use super::forward::Destination;
use super::handover::Handover;
use crate::exchange::{
    Admitted, Answer, Failure, FailureKind, Reply, Request, RequestBody, within,
};

/// How long a client that is still uploading may hold a probe's slot.
const PROBE_UPLOAD: Duration = Duration::from_secs(1);

/// Marks a reply that stands in for the upstream's.
#[derive(Clone)]
pub(super) struct Substitute;

pub(super) struct CircuitBreaker {
    spec: Spec,
    breaker: Breaker,
    classifier: HttpClassifier,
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
        }
    }
}

impl CircuitBreaker {
    pub(super) fn new(spec: &Spec, registry: &Registry) -> Result<Self, ConfigError> {
        let mut classifier =
            HttpClassifier::new().with_failure_statuses(spec.failure_statuses.iter());
        if !spec.grpc_failures {
            classifier = classifier.with_failure_grpc_codes::<i32>([]);
        }
        let breaker = registry.get(&spec.breaker);
        Ok(Self {
            spec: spec.clone(),
            slow_call: breaker.settings().slow_calls().map(|(limit, _)| limit),
            breaker,
            classifier,
            semaphore: spec.max_concurrent.map(Bulkhead::new).transpose()?,
        })
    }

    async fn run(&self, request: Box<Request>, next: Next<'_>) -> Answer {
        let (context, exchange) = (next.context, next.context.exchange);
        let fallback = self.spec.fallback.as_ref();
        let spare = fallback.map(|path| (path, spare_request(&request, path, context)));
        let answer = match self.admit(context) {
            Ok((mut admitted, _slot)) => {
                let has_body = !request.body.is_empty();
                let limit = self.spec.timeout;
                let call = next.limited_to(limit).run(request);
                let call = pin!(within(exchange, limit, FailureKind::TimeLimit, call));
                let mut answer = match has_body.then(|| self.upload_patience()).flatten() {
                    Some(patience) => {
                        Box::pin(admitted.during_upload(&self.breaker, patience, call)).await
                    }
                    None => call.await,
                };
                if self.spec.cancel_on_disconnect && exchange.has_client_left.get() {
                    return answer;
                }
                admitted.judge(&self.classifier, &mut answer);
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

    fn admit<'a>(
        &self,
        context: &Context<'a>,
    ) -> Result<(Admitted<'a>, Option<BulkheadPermit>), Box<Failure>> {
        let permit = self
            .breaker
            .try_acquire_owned()
            .map_err(Failure::rejected)?;
        let slot = match self
            .semaphore
            .as_ref()
            .map(Bulkhead::try_acquire)
            .transpose()
        {
            Ok(slot) => slot,
            Err(rejected) => {
                // Hystrix counts this as an error.
                permit.record(Outcome::Failure);
                return Err(Failure::rejected(rejected));
            }
        };
        Ok((
            Admitted::new(permit, context.exchange, !self.spec.cancel_on_disconnect),
            slot,
        ))
    }

    fn has_failed(&self, answer: &Answer) -> bool {
        match answer {
            // A fallback may lead back into the loop, and each pass would multiply the attempts.
            Ok(reply) if reply.status() == http::StatusCode::LOOP_DETECTED => false,
            Ok(reply) => {
                self.classifier.outcome(reply.status(), reply.headers()) == Some(Outcome::Failure)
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
