//! `Retry` sends a failed request again.

use std::time::Duration;

use breakerbox::internals::AttemptEnd;
use breakerbox::{Backoff, Jitter, Outcome, RetryCause, RetryDecision, TokioTimer};
use breakerbox_config::dialect::accepted;
use breakerbox_config::source::scalar::{
    boolean, choice, duration, growth_factor, positive_duration, share, whole,
};
use breakerbox_tower::HttpClassifier;
use http::{Method, StatusCode};

use super::circuit_breaker::BreakerSpec;
use super::prelude::*;
use crate::config::keys::Grammar;
use crate::config::web::{SERVER_ERRORS, StatusSet, methods, status};
use crate::exchange::{attempt_of, grpc};

const MAX_RETRIES: u32 = 100;

#[derive(Clone)]
struct RetryFilter {
    retry: breakerbox::Retry,
    timer: TokioTimer,
    /// Only requests with these methods are retried.
    methods: Vec<Method>,
    /// The statuses to retry: `statuses` and `series` together.
    statuses: StatusSet,
    /// A classifier that counts `statuses` as failures.
    classifier: HttpClassifier,
    errors: RetriedErrors,
}

pub(super) const SYNTAX: &[Syntax] = &[Syntax("Retry", SHORTCUT, read)];

const SHORTCUT: &[&str] = &[
    "retries",
    "statuses",
    "methods",
    "backoff.firstBackoff",
    "backoff.maxBackoff",
    "backoff.factor",
    "backoff.basedOnPreviousValue",
    "jitter.randomFactor",
    "timeout",
];

fn read(args: &Definition<'_>, reader: &mut Reader<'_>) -> Option<Filter> {
    let all_series = [
        ("INFORMATIONAL", 100..200),
        ("SUCCESSFUL", 200..300),
        ("REDIRECTION", 300..400),
        ("CLIENT_ERROR", 400..500),
        ("SERVER_ERROR", SERVER_ERRORS),
    ];
    let mut series = args.parse_each("series", choice(&all_series));
    let mut listed = Vec::new();
    // The MVC gateway's shortcut form has a series where the WebFlux gateway's has a status.
    for value in args.list("statuses").unwrap_or_default() {
        match choice(&all_series)(value.text()) {
            Ok(named) => series.get_or_insert_default().push(named),
            Err(_) => listed.extend(value.parse(status)),
        }
    }
    let statuses = (series.unwrap_or_else(|| vec![SERVER_ERRORS]).into_iter())
        .flatten()
        .chain(listed.iter().map(StatusCode::as_u16));
    let mut errors = retried_errors(args);
    if reader.grammar == Grammar::Own {
        errors.time_limits |= errors.timeouts;
        errors.listed_statuses = true;
    }
    let retries = args.parse("retries", whole(1, MAX_RETRIES)).unwrap_or(3);
    // The MVC gateway's switch for replaying bodies, which is always done here.
    args.parse("cacheBody", boolean);
    // As in Spring, there is no budget, so every request may use all its retries.
    let mut retry = breakerbox::Retry::builder()
        // The MVC gateway includes the first attempt in `retries`.
        .retries(retries - u32::from(reader.grammar == Grammar::Mvc))
        .backoff(retry_backoff(args).unwrap_or(Duration::ZERO.into()))
        .without_budget();
    if let Some(limit) = args.duration("timeout", positive_duration) {
        retry = retry.give_up_after(limit);
    }
    let statuses = StatusSet(statuses.collect());
    let spec = RetryFilter {
        retry: accepted(retry.build(), &args.node)?,
        timer: TokioTimer::new(),
        methods: methods(args, &[Method::GET]),
        classifier: HttpClassifier::new().with_failure_statuses(statuses.iter()),
        statuses,
        errors,
    };
    Some(Filter::wrap(Role::GuardsUpstream, spec))
}

/// Adjusts each `Retry` filter to the breakers that run inside it, to match Spring.
pub(super) fn fit_to_breakers(mut filters: &mut [Filter]) {
    while let [first, later @ ..] = filters {
        if let Some(mut retry) = first.spec::<RetryFilter>().cloned() {
            let breakers = (later.iter()).filter_map(Filter::spec::<BreakerSpec>);
            for breaker in breakers {
                if breaker.max_concurrent.is_some() {
                    // The `Hystrix` filter raises the same exception as `response-timeout`.
                    retry.errors.time_limits |= retry.errors.timeouts;
                } else if let Some(listed) = &breaker.listed_statuses
                    && !(retry.errors.listed_statuses || breaker.resume_without_error)
                {
                    retry.statuses.0.retain(|status| !listed.0.contains(status));
                }
            }
            first.set_spec(retry);
        }
        filters = later;
    }
}

/// The errors that the argument `exceptions` asks to retry.
#[derive(Clone, Default)]
struct RetriedErrors {
    /// Whether a refused, reset or garbled connection is retried.
    connections: bool,
    /// Whether an attempt that outlasted `response-timeout` is retried.
    timeouts: bool,
    /// Whether an attempt that a later breaker's time limit ended is retried.
    time_limits: bool,
    /// Whether a status that a later breaker lists in `statusCodes` can be retried. Spring's breaker
    /// turns it into an exception, which its `Retry` does not know.
    listed_statuses: bool,
}

fn retried_errors(args: &Definition<'_>) -> RetriedErrors {
    let mut errors = RetriedErrors::default();
    let Some(classes) = args.list("exceptions") else {
        (errors.connections, errors.timeouts) = (true, true);
        return errors;
    };
    for class in &classes {
        let meaning = match class.text().rsplit('.').next().unwrap_or_default() {
            "Exception" | "Throwable" => {
                (errors.connections, errors.timeouts) = (true, true);
                (errors.time_limits, errors.listed_statuses) = (true, true);
                "is taken to mean connection errors and timeouts"
            }
            "IOException"
            | "ConnectException"
            | "SocketException"
            | "UnknownHostException"
            | "PrematureCloseException"
            | "ConnectTimeoutException"
            | "ResourceAccessException" => {
                errors.connections = true;
                "is taken to mean every connection error"
            }
            "TimeoutException" | "ReadTimeoutException" | "SocketTimeoutException" => {
                errors.timeouts = true;
                errors.time_limits |= class.text() == "java.util.concurrent.TimeoutException";
                "is taken to mean timeouts"
            }
            name if name.ends_with("StatusCodeException") => {
                errors.listed_statuses = true;
                "is taken to mean the statuses that a later breaker lists"
            }
            _ => "is ignored",
        };
        class.warn(format!(
            "names a Java class and {meaning}; without `exceptions`, both kinds are retried"
        ));
    }
    errors
}

fn retry_backoff(args: &Definition<'_>) -> Option<Backoff> {
    let first = args.duration("backoff.firstBackoff", duration);
    let max = args.duration("backoff.maxBackoff", duration);
    let factor = args.parse("backoff.factor", growth_factor);
    // Multiplying the previous wait or the first gives the same schedule.
    let from_previous = args.parse("backoff.basedOnPreviousValue", boolean);
    let spread = args
        .parse("jitter.randomFactor", share)
        .filter(|spread| *spread > 0.0);
    if first.is_none() && max.is_none() && factor.is_none() && from_previous.is_none() {
        return None;
    }
    let first = first
        .unwrap_or(Duration::from_millis(5))
        .min(max.unwrap_or(Duration::MAX));
    let backoff = Backoff::exponential(first).with_factor(factor.unwrap_or(2.0));
    let backoff = max.map_or(backoff, |max| backoff.with_max(max));
    (!first.is_zero())
        .then(|| backoff.with_jitter(spread.map_or(Jitter::None, Jitter::Proportional)))
}

impl WrapSpec for RetryFilter {
    fn describe(&self) -> Fields {
        // A 508 tells of a loop, and is never retried.
        let mut statuses = self.statuses.clone();
        statuses.0.remove(&StatusCode::LOOP_DETECTED.as_u16());
        let mut fields = fields![
            "methods": Field::list(&self.methods),
            "statuses": &statuses,
            "on_connection_errors": self.errors.connections,
            "on_timeouts": self.errors.timeouts,
        ];
        fields.extend(self.retry.describe());
        fields
    }

    fn start(&self, route: &mut StartingRoute<'_, '_>) -> Box<dyn Wrap> {
        let retry = route.handover.keep_totals(route.id, self.retry.clone());
        route.policies.others.push(Box::new(retry.clone()));
        Box::new(Self {
            retry,
            ..self.clone()
        })
    }
}

impl Wrap for RetryFilter {
    fn call<'a>(&'a self, request: Box<Request>, next: Next<'a>) -> AnswerFuture<'a> {
        Box::pin(self.run(request, next))
    }
}

impl RetryFilter {
    async fn run(&self, request: Box<Request>, next: Next<'_>) -> Answer {
        if !self.methods.contains(&request.method) {
            return next.run(request).await;
        }
        let mut copy = copies(&request, next.context);
        let attempt = || next.run(copy());
        let classify = |answer: &Answer| {
            let judged = match (answer, self.calls_for_retry(answer)) {
                (Ok(_), false) => (Outcome::Success, RetryDecision::Stop),
                (Ok(_), true) => (Outcome::Failure, self.decide(answer, next)),
                (Err(_), is_due) => (Outcome::Failure, is_due.into()),
            };
            AttemptEnd::Judged(judged.into(), retry_cause(answer))
        };
        let has_client_left = &next.context.exchange.has_client_left;
        let may_repeat = || request.body.can_be_resent() && !has_client_left.get();
        self.retry
            .call_async_while(&self.timer, attempt, classify, may_repeat)
            .await
    }

    /// Decides when to retry a reply whose status is listed.
    fn decide(&self, answer: &Answer, next: Next<'_>) -> RetryDecision {
        let verdict = attempt_of(answer).judge(&self.classifier);
        let has_other_instances = !next.context.exchange.tried.borrow().is_empty();
        match verdict.for_repeats.retry {
            // One instance's `Retry-After` does not apply to the instance that gets the retry.
            RetryDecision::After(wait)
                if has_other_instances && verdict.retry_after == Some(wait) =>
            {
                RetryDecision::Retry
            }
            // A wait that outlasts the time limit would only replace the upstream's answer with a 504.
            RetryDecision::After(wait) if !next.has_time_for(wait) => RetryDecision::Stop,
            decision => decision,
        }
    }

    fn calls_for_retry(&self, answer: &Answer) -> bool {
        match answer.as_ref().map_err(|failure| failure.kind) {
            Ok(reply) if grpc::is_unavailable(reply) => {
                self.statuses.contains(StatusCode::SERVICE_UNAVAILABLE)
            }
            Ok(reply) => self.statuses.contains(reply.status()),
            Err(FailureKind::Unreachable | FailureKind::Reset | FailureKind::InvalidReply) => {
                self.errors.connections
            }
            Err(FailureKind::ResponseTimeout) => self.errors.timeouts,
            Err(FailureKind::TimeLimit) => self.errors.time_limits,
            Err(_) => false,
        }
    }
}

/// Copies `request` for each attempt, and counts every copy after the first as a retry.
pub(super) fn copies(request: &Request, context: &Context<'_>) -> impl FnMut() -> Box<Request> {
    let mut is_repeat = false;
    move || {
        let mut request = Box::new(request.clone());
        if std::mem::replace(&mut is_repeat, true) {
            context.counters().count_retry();
            request.is_repeat = true;
        }
        request
    }
}

/// The cause under which a retry or hedge of this answer is counted.
pub(super) fn retry_cause(answer: &Answer) -> RetryCause {
    match answer {
        Err(failure) if failure.kind.is_timeout() => RetryCause::Timeout,
        _ => RetryCause::Failure,
    }
}
