//! `CircuitBreaker`, and `Hystrix`, which is the same filter with other defaults.

use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use breakerbox::{Breaker, Bulkhead, BulkheadPermit, Mode, Outcome, Timeout, Verdict};
use breakerbox_config::pipeline::BulkheadConfig;
use breakerbox_config::source::scalar::{boolean, or_off, positive_duration, spell};
use breakerbox_config::source::{Node, shorten};
use breakerbox_tower::HttpClassifier;
use breakerbox_tower::internals::{AttemptFault, Blame, HttpAttempt, ResponseHead};
use http::{HeaderMap, StatusCode};

use super::bulkhead::{BulkheadSpec, SlotLimit, refusal};
use super::chain::FallbackCause;
use super::forward::ForwardDestination;
use super::prelude::*;
use crate::config::keys::Grammar;
use crate::config::template::{PathTemplate, forward_path};
use crate::config::web::{StatusSet, status};
use crate::exchange::{Admitted, Ending, RequestBody, within_timeout};
use crate::judge::Judge;

#[derive(Clone, Default)]
pub(crate) struct BreakerSpec {
    /// A key of [`Config::breakers`](breakerbox_config::Config::breakers).
    pub(crate) breaker: String,
    /// Time for all later filters, retries included, to bring response headers.
    pub(crate) timeout: Option<Duration>,
    /// The statuses that count as failures, if `statusCodes` replaces the default list.
    pub(super) listed_statuses: Option<StatusSet>,
    /// Whether the fallback also answers in place of a reply with a failure status.
    replaces_replies: bool,
    /// The path that answers when the call fails or is rejected.
    fallback: Option<PathTemplate>,
    /// Without a fallback, answer a failed connection or a `response-timeout` with an empty 200.
    pub(super) resume_without_error: bool,
    /// Cancel the call, uncounted, when the client leaves.
    pub(crate) cancel_on_disconnect: bool,
    /// Whether an endpoint that fails gets a breaker of its own.
    pub(crate) isolates_endpoints: bool,
    /// Hystrix's semaphore: the limit on concurrent calls through all filters that name this breaker.
    pub(super) max_concurrent: Option<u32>,
    /// The route's adaptive limit, which this filter applies in place of a `Bulkhead` filter.
    limit: Option<BulkheadSpec>,
    /// Whether `limit` comes from the breaker's preset. Such a limit refuses nothing while the
    /// breaker is disabled or only collects metrics.
    limit_is_implied: bool,
}

pub(super) const SYNTAX: &[Syntax] = &[
    Syntax("CircuitBreaker", &["name"], read),
    Syntax("Hystrix", &["name"], read_hystrix),
];

fn read(args: &Definition<'_>, reader: &mut Reader<'_>) -> Option<Filter> {
    let is_own = reader.grammar == Grammar::Own;
    let is_mvc = reader.grammar == Grammar::Mvc;
    let mvc_id = is_mvc.then(|| args.value("id")).flatten();
    let name = match args.value("name").or(mvc_id) {
        Some(name) => {
            if name.text().contains('=') {
                name.warn("is taken whole as the breaker's name; to give other arguments, use `name:` and `args:`");
            }
            name.text().to_owned()
        }
        None => reader.route.get().id.clone(),
    };
    reader.declare_breaker(&name, &args.node, |dialects| match is_own {
        true => dialects.own_breaker(),
        false => dialects.resilience4j.breaker(&name),
    });

    // breakerbox's own routes have no default time limit. Their response timeout ends each attempt,
    // which leaves time for a retry.
    let timeout = args.duration("timeout", or_off(positive_duration));
    let timeout = timeout.or_else(|| (!is_own).then(|| time_limit(&name, &args.node, reader)));
    let mvc_path = is_mvc.then(|| args.parse("fallbackPath", PathTemplate::parse));
    let mut filter = read_shared(name, timeout.flatten(), args);
    filter.replaces_replies |= is_own;
    filter.fallback = filter.fallback.or(mvc_path.flatten());
    filter.resume_without_error = args.parse("resumeWithoutError", boolean) == Some(true);
    Some(fit_to_route(filter, &args.node, reader))
}

fn read_hystrix(args: &Definition<'_>, reader: &mut Reader<'_>) -> Option<Filter> {
    let mut filter = read_shared(String::new(), None, args);
    let name = args.required("name")?.text().to_owned();
    reader.declare_breaker(&name, &args.node, |it| it.hystrix.breaker(&name));
    let hystrix = &reader.dialects.hystrix;
    filter.max_concurrent = Some(hystrix.semaphore(&name));
    (filter.timeout, filter.breaker) = (hystrix.timeout(&name), name);
    Some(fit_to_route(filter, &args.node, reader))
}

/// Reads the arguments that both filters have.
fn read_shared(breaker: String, timeout: Option<Duration>, args: &Definition<'_>) -> BreakerSpec {
    let listed = args.parse_each("statusCodes", |text| Ok(status(text)?.as_u16()));
    BreakerSpec {
        breaker,
        timeout,
        replaces_replies: listed.is_some(),
        listed_statuses: listed.map(|it| StatusSet(it.into_iter().collect())),
        fallback: args.value("fallbackUri").and_then(|it| forward_path(&it)),
        cancel_on_disconnect: args.parse("cancelOnDisconnect", boolean).unwrap_or(false),
        isolates_endpoints: args.parse("isolateEndpoints", boolean).unwrap_or(true),
        ..BreakerSpec::default()
    }
}

fn time_limit(name: &str, node: &Node<'_>, reader: &mut Reader<'_>) -> Option<Duration> {
    let is_on = reader.keys.has_time_limiter(name);
    let limit = is_on.then(|| reader.dialects.resilience4j.time_limit(name))?;
    let response_timeout = reader.route.get().response_timeout;
    if let Some(response_timeout) = response_timeout.filter(|timeout| limit < *timeout) {
        node.warn(format!(
            "the time limiter ({}) ends calls before the route's response-timeout ({}); \
             raise resilience4j.timelimiter.instances.{}.timeoutDuration if they need longer",
            spell(limit),
            spell(response_timeout),
            shorten(name),
        ));
    }
    Some(limit)
}

/// Checks the filter against the route's other settings, and against other routes.
fn fit_to_route(filter: BreakerSpec, node: &Node<'_>, reader: &mut Reader<'_>) -> Filter {
    if let Some(path) = &filter.fallback {
        let effect = "failures are answered as if there were no fallback";
        reader.note_forward(path, node, effect);
    }
    let route = reader.route.get();
    let call = filter.timeout.into_iter().chain(route.response_timeout);
    (reader.dialects).check_half_open_timeout(&filter.breaker, call.min(), node);
    if let Some(upstream) = &route.upstream {
        let (first_id, first_upstream) = (reader.guarded.entry(filter.breaker.clone()))
            .or_insert_with(|| (route.id.clone(), upstream.clone()));
        if first_upstream != upstream {
            node.warn(format!(
                "the breaker \"{}\" guards different upstreams (route \"{}\" has another), so one \
                 that fails cuts off the other; give each its own name, or leave the name out",
                shorten(&filter.breaker),
                shorten(first_id),
            ));
        }
    }
    Filter::wrap(Role::GuardsUpstream, filter)
}

/// Gives a route's adaptive limit to its innermost breaker, since only together can they tell
/// overload from an outage. A route without a bulkhead gets a limit for an adaptive breaker.
pub(super) fn add_adaptive_limit(filters: &mut Vec<Filter>, reader: &Reader<'_>) {
    let has_bulkhead = filters.iter().any(|filter| {
        filter.spec::<BulkheadSpec>().is_some()
            || filter
                .spec()
                .is_some_and(|it: &BreakerSpec| it.max_concurrent.is_some())
    });
    let given = filters.iter().enumerate().find_map(|(place, filter)| {
        let given = filter.spec::<BulkheadSpec>()?;
        given.limits.is_adaptive.then(|| (place, given.clone()))
    });
    let takes_limit = |spec: &BreakerSpec| {
        let settings = &reader.dialects.breakers[&spec.breaker].settings;
        let is_adaptive = settings.evidence().is_some() && settings.verdict() == Verdict::Evidence;
        given.is_some() || (is_adaptive && !has_bulkhead)
    };
    let mut innermost_first = filters.iter_mut().rev();
    let Some((mut spec, filter)) =
        innermost_first.find_map(|it| Some((it.spec().cloned().filter(takes_limit)?, it)))
    else {
        return;
    };
    let (place, given) = given.unzip();
    spec.limit_is_implied = given.is_none();
    spec.limit = Some(given.unwrap_or_else(|| BulkheadSpec {
        name: spec.breaker.clone(),
        limits: BulkheadConfig::ADAPTIVE,
    }));
    filter.set_spec(spec);
    if let Some(place) = place {
        filters.remove(place);
    }
}

/// The name of a `Bulkhead` filter, or of a breaker's adaptive limit.
pub(crate) fn bulkhead_name(filter: &Filter) -> Option<&str> {
    let of_breaker = || filter.spec::<BreakerSpec>()?.limit.as_ref();
    Some(&filter.spec().or_else(of_breaker)?.name)
}

impl BreakerSpec {
    /// If statuses are listed, only those are failures, and no gRPC code is.
    pub(crate) fn classifier(&self) -> HttpClassifier {
        let Some(listed) = &self.listed_statuses else {
            return HttpClassifier::new();
        };
        let classifier = HttpClassifier::new().with_failure_statuses(listed.iter());
        classifier.with_failure_grpc_codes::<i32>([])
    }
}

/// The outcome of a reply, judged by its status alone.
fn outcome_of_status(classifier: &HttpClassifier, status: u16) -> Outcome {
    let headers = HeaderMap::new();
    let head = StatusCode::from_u16(status).map(|status| ResponseHead::new(status, &headers));
    let attempt = HttpAttempt::new(head.or(Err(AttemptFault::Transport)));
    attempt.judge(classifier).outcome()
}

impl WrapSpec for BreakerSpec {
    fn describe(&self) -> Fields {
        let classifier = self.classifier();
        let fails = |code: &u16| outcome_of_status(&classifier, *code) == Outcome::Failure;
        let counted = StatusSet((100..1000).filter(fails).collect());
        fields![
            "breaker": &*self.breaker,
            "failure_statuses": &counted,
            "timeout_ms": self.timeout,
            "max_concurrent": self.max_concurrent,
            "bulkhead": self.limit.as_ref().map(WrapSpec::describe),
            "fallback": self.fallback.as_ref().map(|path| format!("forward:{path}")),
            "resume_without_error": self.resume_without_error,
            "cancel_on_disconnect": self.cancel_on_disconnect,
            "single_circuit": !self.isolates_endpoints,
        ]
    }

    fn start(&self, route: &mut StartingRoute<'_, '_>) -> Box<dyn Wrap> {
        let (name, isolates) = (&*self.breaker, self.isolates_endpoints);
        let breaker = route.handover.registry.get(name);
        let semaphore = self.max_concurrent.map(|calls| {
            let slots = Bulkhead::new(calls).expect("a semaphore has at least one slot");
            let slots =
                (route.handover).share(("semaphore", name), slots, Bulkhead::take_over_slots);
            route.handover.keep_totals(name, slots)
        });
        let timeout = route.handover.timeout(name, self.timeout);
        let judge = (route.handover).judge(("results", name), Some(name), isolates);
        route.policies.judges.push(Arc::clone(&judge));
        route.policies.timeouts.extend(timeout.clone());
        route.policies.limits.extend(semaphore.clone());
        let limit = self.limit.as_ref().map(|limit| {
            let kind = if self.limit_is_implied {
                "limit"
            } else {
                "bulkhead"
            };
            let timeouts = self.timeout.into_iter().chain(route.timeouts.response);
            SlotLimit::start(limit, kind, timeouts.min(), route)
        });
        Box::new(CircuitBreaker {
            spec: self.clone(),
            slow_call: breaker.settings().slow_calls().map(|(limit, _)| limit),
            classifier: self.classifier(),
            breaker,
            judge,
            limit,
            timeout,
            semaphore,
        })
    }
}

struct CircuitBreaker {
    spec: BreakerSpec,
    breaker: Breaker,
    classifier: HttpClassifier,
    judge: Arc<Judge>,
    limit: Option<SlotLimit>,
    timeout: Option<Timeout>,
    slow_call: Option<Duration>,
    semaphore: Option<Bulkhead>,
}

impl Wrap for CircuitBreaker {
    fn call<'a>(&'a self, request: Box<Request>, next: Next<'a>) -> AnswerFuture<'a> {
        Box::pin(self.run(request, next))
    }
}

impl CircuitBreaker {
    async fn run(&self, request: Box<Request>, next: Next<'_>) -> Answer {
        let (context, exchange) = (next.context, next.context.exchange);
        let fallback = self.spec.fallback.as_ref();
        let spare = fallback.map(|path| (path, fallback_request(&request, path, context)));
        let answer = match self.admit(&request, context).await {
            Ok((mut admitted, _slot)) => {
                let has_body = !request.body.is_empty();
                let call = next.limited_to(self.spec.timeout).run(request);
                let (timeout, kind) = (self.timeout.as_ref(), FailureKind::TimeLimit);
                let call = pin!(within_timeout(exchange, timeout, kind, call));
                let slots = self.limit.as_ref().map(|it| &it.slots);
                let mut answer = admitted.run(has_body, slots, self.slow_call, call).await;
                admitted.settle(&mut answer, false);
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

    /// Admits the call, and also returns the slot of Hystrix's semaphore.
    async fn admit<'a>(
        &'a self,
        request: &Request,
        context: &Context<'a>,
    ) -> Result<(Admitted<'a>, Option<BulkheadPermit>), Box<Failure>> {
        let exchange = context.exchange;
        let only_watches = || {
            self.spec.limit_is_implied
                && matches!(self.breaker.mode(), Mode::Disabled | Mode::MetricsOnly)
        };
        let slot = match &self.limit {
            Some(limit) => match limit.slots.take_free_slot(request.claim()) {
                None if !only_watches() => Some(limit.acquire(request.claim(), context).await?),
                slot => slot,
            },
            None => None,
        };
        let call = self.judge.admit(&exchange.to_judge(), slot);
        let mut call = call.map_err(Failure::circuit_open)?;
        let slot = self.semaphore.as_ref().map(Bulkhead::try_acquire);
        let slot = slot.transpose().map_err(|rejected| {
            // Hystrix counts a call that its semaphore rejects as a failure.
            call.settle(Blame::Server, None);
            let name = &self.spec.breaker;
            refusal(FailureKind::BulkheadFull, name, rejected, context)
        })?;
        let mut admitted = Admitted::new(call, &self.classifier, exchange);
        admitted.outlive_client(!self.spec.cancel_on_disconnect);
        Ok((admitted, slot))
    }

    fn has_failed(&self, answer: &Answer) -> bool {
        match answer {
            // A fallback may lead back into the loop, and each pass would multiply the attempts.
            Ok(reply) if reply.status() == http::StatusCode::LOOP_DETECTED => false,
            Ok(reply) => {
                let outcome = self.classifier.outcome(reply.status(), reply.headers());
                let is_unsupported =
                    outcome == Some(Outcome::Ignore) && reply.status().is_server_error();
                self.spec.replaces_replies && (outcome == Some(Outcome::Failure) || is_unsupported)
            }
            Err(failure) => !failure.kind.is_about_request(),
        }
    }

    async fn fall_back(
        &self,
        mut answer: Answer,
        request: Box<Request>,
        path: &PathTemplate,
        context: &Context<'_>,
    ) -> Answer {
        let destination = ForwardDestination::find(path, &request, context);
        let Some(destination) =
            destination.filter(|to| !to.reads_body() || request.body.can_be_resent())
        else {
            return self.without_fallback(answer);
        };
        context.log_failure(&mut answer);
        let (kind, message, ending) = match answer {
            Ok(reply) => {
                let kind = FailureKind::ErrorStatus;
                (kind, reply.status().to_string(), Ending::Failed(kind))
            }
            Err(failure) => (failure.kind, failure.describe(), failure.ending),
        };
        context.counters().count_fallback();
        let cause = FallbackCause { kind, message };
        let mut answer = destination.answer(request, context, Some(&cause)).await;
        match &mut answer {
            // An `Ending` among its extensions marks a reply as a fallback's, and records the
            // original failure.
            Ok(reply) => drop(reply.extensions_mut().insert(ending)),
            Err(failure) => (failure.ending, failure.is_fallbacks) = (ending, true),
        }
        answer
    }

    fn without_fallback(&self, answer: Answer) -> Answer {
        use FailureKind::{InvalidReply, NoInstance, Reset, ResponseTimeout, Unreachable};
        match answer {
            Err(failure)
                if self.spec.resume_without_error
                    && matches!(
                        failure.kind,
                        Unreachable | Reset | InvalidReply | NoInstance | ResponseTimeout
                    ) =>
            {
                let mut reply = Reply::default();
                reply.extensions_mut().insert(failure.ending);
                Ok(reply)
            }
            answer => answer,
        }
    }
}

/// Copies the request for the fallback. The body is kept only if the fallback would read it.
fn fallback_request(request: &Request, path: &PathTemplate, context: &Context<'_>) -> Box<Request> {
    let mut spare = Box::new(request.clone());
    spare.is_fallback = true;
    if !spare.body.is_empty()
        && !ForwardDestination::find(path, request, context).is_some_and(|to| to.reads_body())
    {
        spare.body = RequestBody::default();
    }
    spare
}
