//! `CircuitBreaker` and `Hystrix`.

use std::pin::pin;
use std::time::Duration;

use breakerbox::{Breaker, Bulkhead, BulkheadPermit, Outcome, State};
use breakerbox_config::gateway::{CircuitBreakerFilter, PathTemplate};
use breakerbox_tower::HttpClassifier;
use http::StatusCode;

use super::Next;
use super::forward::{Cause, Destination};
use crate::exchange::Admitted;
use crate::reply::{Answer, Failure, FailureKind, Reply};
use crate::request::{Request, RequestBody};

/// How long a client that is still uploading may hold a probe's slot.
const PROBE_UPLOAD: Duration = Duration::from_secs(1);

pub(crate) struct BreakerPolicy {
    config: CircuitBreakerFilter,
    breaker: Breaker,
    classifier: HttpClassifier,
    slow_call: Option<Duration>,
    /// Hystrix's limit on calls at once.
    semaphore: Option<Bulkhead>,
}

impl BreakerPolicy {
    pub(crate) fn new(
        config: &CircuitBreakerFilter,
        breaker: Breaker,
        semaphore: Option<Bulkhead>,
    ) -> Self {
        let statuses = (100..1000).filter_map(|code| StatusCode::from_u16(code).ok());
        let mut classifier = HttpClassifier::new().with_failure_statuses(
            statuses.filter(|status| config.failure_statuses.contains(*status)),
        );
        if !config.grpc_failures {
            classifier = classifier.with_failure_grpc_codes::<i32>([]);
        }
        Self {
            config: config.clone(),
            slow_call: breaker
                .settings()
                .slow_calls()
                .map(|(duration, _)| duration),
            breaker,
            classifier,
            semaphore,
        }
    }

    pub(super) async fn run(&self, request: Box<Request>, next: Next<'_>) -> Answer {
        let visit = next.visit;
        let spare = self
            .config
            .fallback
            .as_ref()
            .map(|path| (path, spare_request(&request, path, next)));
        let answer = match self.admit(next) {
            Ok((mut admitted, _slot)) => {
                let has_body = !request.body.is_empty();
                let time_limit = next.time_limit.into_iter().chain(self.config.timeout).min();
                let call = Next { time_limit, ..next }.run(request);
                let call = pin!(visit.exchange.within(
                    self.config.timeout,
                    FailureKind::TimeLimit,
                    call
                ));
                let mut answer = match has_body.then(|| self.upload_patience()).flatten() {
                    Some(patience) => {
                        Box::pin(admitted.during_upload(&self.breaker, patience, call)).await
                    }
                    None => call.await,
                };
                if self.config.cancel_on_disconnect && visit.exchange.has_client_left.get() {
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
        if !self.has_failed(&answer) || visit.exchange.has_client_left.get() {
            return answer;
        }
        match spare {
            Some((path, spare)) => Box::pin(self.fall_back(answer, spare, path, next)).await,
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
        next: Next<'a>,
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
            Admitted::new(
                permit,
                next.visit.exchange,
                !self.config.cancel_on_disconnect,
            ),
            slot,
        ))
    }

    fn has_failed(&self, answer: &Answer) -> bool {
        match answer {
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
        next: Next<'_>,
    ) -> Answer {
        let visit = next.visit;
        let destination = Destination::find(path, &request, visit);
        let Some(destination) =
            destination.filter(|to| !to.reads_body() || request.body.can_be_resent())
        else {
            return self.without_fallback(answer);
        };
        if let Err(failure) = &mut answer {
            visit
                .exchange
                .site
                .plan
                .failure_log
                .note(failure, visit.route);
        }
        let cause = destination.reads_body().then(|| Cause::of(&answer));
        drop(answer);
        visit.route.metrics.count_fallback();
        destination.answer(request, visit, cause.as_ref()).await
    }

    fn without_fallback(&self, answer: Answer) -> Answer {
        use FailureKind::{Garbled, NoInstance, Reset, ResponseTimeout, Unreachable};
        match answer {
            Err(failure)
                if self.config.resume_without_error
                    && matches!(
                        failure.kind,
                        Unreachable | Reset | Garbled | NoInstance | ResponseTimeout
                    ) =>
            {
                Ok(Reply::default())
            }
            answer => answer,
        }
    }
}

/// The request as this filter saw it. It lays claim to the body only if the fallback would read it.
fn spare_request(request: &Request, path: &PathTemplate, next: Next<'_>) -> Box<Request> {
    let mut spare = Box::new(request.clone());
    if !spare.body.is_empty()
        && !Destination::find(path, request, next.visit).is_some_and(|to| to.reads_body())
    {
        spare.body = RequestBody::default();
    }
    spare
}
