//! The filters that stand for one of the library's policies.

use std::collections::BTreeMap;
use std::time::Duration;

use breakerbox::{Backoff, Jitter};
use http::{Method, StatusCode};

use super::args::Args;
use super::spring::{Grammar, Spring};
use super::targets::forward_path;
use super::web::{final_status, header_name, method, status};
use crate::BreakerConfig;
use crate::dialect::{Dialects, check_name};
use crate::gateway::{
    BulkheadFilter, CircuitBreakerFilter, Filter, HedgeFilter, KeyResolver, PathTemplate,
    RateLimiterFilter, RetryFilter, StatusSet,
};
use crate::source::scalar::{
    boolean, choice, count, duration, growth_factor, or_off, positive_duration, share, spell, whole,
};
use crate::source::{Node, Value, relaxed, shorten};

const SERVER_ERRORS: std::ops::Range<u16> = 500..600;
const MAX_RETRIES: u32 = 100;
const MAX_BACKUPS: u32 = 10;

/// What a filter's defaults can depend on.
pub(super) struct RouteContext<'r, 'a> {
    pub(super) id: &'r str,
    pub(super) grammar: Grammar,
    pub(super) response_timeout: Option<Duration>,
    pub(super) spring: &'r Spring<'a>,
    pub(super) dialects: &'r mut Dialects<'a>,
}

pub(super) fn circuit_breaker(
    args: &Args<'_, '_>,
    route: &mut RouteContext<'_, '_>,
) -> Option<Filter> {
    let is_own = route.grammar == Grammar::Own;
    let mvc_id = (route.grammar == Grammar::Mvc)
        .then(|| args.value("id"))
        .flatten();
    let name = args.value("name").or(mvc_id);
    if let Some(name) = name.as_ref().filter(|name| name.text().contains('=')) {
        name.warn("is taken whole as the breaker's name; to give other arguments, use `name:` and `args:`");
    }
    let name = name.as_ref().map_or(route.id, Value::text).to_owned();
    if !route.dialects.breakers.contains_key(&name) {
        check_name(&name, args.node());
        let breaker = match route.grammar {
            Grammar::Own => {
                BreakerConfig::new(route.dialects.own_defaults.clone().unwrap_or_default())
            }
            Grammar::WebFlux | Grammar::Mvc => route.dialects.resilience4j.breaker(&name),
        };
        route.dialects.breakers.insert(name.clone(), breaker);
    }

    let statuses = args.parse_each("statusCodes", status);
    if !is_own && statuses.is_none() {
        args.node().warn(
            "5xx replies count as successes, as in Spring; \
             list the statuses that are failures under statusCodes",
        );
    }
    let grpc_failures = is_own && statuses.is_none();
    let failure_statuses = match statuses {
        None if is_own => SERVER_ERRORS.collect(),
        listed => listed.iter().flatten().map(StatusCode::as_u16).collect(),
    };

    let timeout = args
        .parse("timeout", or_off(positive_duration))
        .unwrap_or_else(|| {
            // The response timeout ends each attempt. A limit here would leave no time for a retry.
            if is_own {
                None
            } else {
                time_limit(&name, args.node(), route)
            }
        });
    let mvc_path =
        (route.grammar == Grammar::Mvc).then(|| args.parse("fallbackPath", PathTemplate::parse));
    Some(Filter::CircuitBreaker(CircuitBreakerFilter {
        breaker: name,
        timeout,
        failure_statuses: StatusSet(failure_statuses),
        grpc_failures,
        fallback: fallback(args).or(mvc_path.flatten()),
        resume_without_error: args.parse("resumeWithoutError", boolean).unwrap_or(false),
        cancel_on_disconnect: args.parse("cancelOnDisconnect", boolean).unwrap_or(false),
        max_concurrent: None,
    }))
}

fn time_limit(name: &str, node: &Node<'_>, route: &RouteContext<'_, '_>) -> Option<Duration> {
    let limit = route
        .spring
        .has_time_limiter(name)
        .then(|| route.dialects.resilience4j.time_limit(name))?;
    if let Some(response_timeout) = route.response_timeout.filter(|timeout| limit < *timeout) {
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

fn fallback(args: &Args<'_, '_>) -> Option<PathTemplate> {
    forward_path(&args.value("fallbackUri")?)
}

pub(super) fn hystrix(args: &Args<'_, '_>, route: &mut RouteContext<'_, '_>) -> Option<Filter> {
    let fallback = fallback(args);
    let cancel_on_disconnect = args.parse("cancelOnDisconnect", boolean).unwrap_or(false);
    let name = args.required("name")?.text().to_owned();
    check_name(&name, args.node());
    let Dialects {
        hystrix, breakers, ..
    } = &mut *route.dialects;
    breakers
        .entry(name.clone())
        .or_insert_with(|| hystrix.breaker(&name));
    Some(Filter::CircuitBreaker(CircuitBreakerFilter {
        timeout: hystrix.timeout(&name),
        max_concurrent: Some(hystrix.semaphore(&name)),
        breaker: name,
        failure_statuses: StatusSet::default(),
        grpc_failures: false,
        fallback,
        resume_without_error: false,
        cancel_on_disconnect,
    }))
}

pub(super) fn bulkhead(args: &Args<'_, '_>, route: &mut RouteContext<'_, '_>) -> Option<Filter> {
    let name = args
        .value("name")
        .as_ref()
        .map_or(route.id, Value::text)
        .to_owned();
    let max_wait = args.parse("maxWait", duration);
    let declared = route
        .dialects
        .pipelines
        .get(&name)
        .and_then(|pipeline| pipeline.bulkhead.as_ref());
    let max_concurrent = match declared {
        Some(declared) => args
            .parse("maxConcurrent", count)
            .unwrap_or(declared.max_concurrent),
        None => args.required("maxConcurrent")?.parse(count)?,
    };
    let max_wait = max_wait
        .or(declared.map(|declared| declared.longest_wait()))
        .unwrap_or_default();
    Some(Filter::Bulkhead(BulkheadFilter {
        name,
        max_concurrent,
        max_wait,
    }))
}

pub(super) fn hedge(args: &Args<'_, '_>) -> Option<Filter> {
    let backups = args.parse("backups", whole(1, MAX_BACKUPS)).unwrap_or(1);
    let methods = methods(args).unwrap_or_else(|| vec![Method::GET, Method::HEAD]);
    let delay = args.required("delay")?.parse(positive_duration)?;
    Some(Filter::Hedge(HedgeFilter {
        delay,
        backups,
        methods,
    }))
}

fn methods(args: &Args<'_, '_>) -> Option<Vec<Method>> {
    args.parse_each("methods", method)
        .filter(|methods| !methods.is_empty())
}

pub(super) const RETRY_SHORTCUT: &[&str] = &[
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

pub(super) fn retry(args: &Args<'_, '_>) -> Option<Filter> {
    let series = [
        ("INFORMATIONAL", 100..200),
        ("SUCCESSFUL", 200..300),
        ("REDIRECTION", 300..400),
        ("CLIENT_ERROR", 400..500),
        ("SERVER_ERROR", SERVER_ERRORS),
    ];
    let series = args
        .parse_each("series", choice(&series))
        .unwrap_or_else(|| vec![SERVER_ERRORS]);
    let listed = args.parse_each("statuses", status).unwrap_or_default();
    let statuses = series
        .into_iter()
        .flatten()
        .chain(listed.iter().map(StatusCode::as_u16));
    let (on_connection_error, on_timeout) = retried_errors(args);
    // The MVC gateway's switch for replaying bodies, which is always done here.
    args.parse("cacheBody", boolean);
    Some(Filter::Retry(RetryFilter {
        retries: args.parse("retries", whole(1, MAX_RETRIES)).unwrap_or(3),
        methods: methods(args).unwrap_or_else(|| vec![Method::GET]),
        statuses: StatusSet(statuses.collect()),
        on_connection_error,
        on_timeout,
        backoff: retry_backoff(args),
        timeout: args.parse("timeout", positive_duration),
    }))
}

/// Whether `exceptions` covers connection errors, and timeouts.
fn retried_errors(args: &Args<'_, '_>) -> (bool, bool) {
    let Some(classes) = args.list("exceptions") else {
        return (true, true);
    };
    let (mut connections, mut timeouts) = (false, false);
    for class in &classes {
        let meaning = match class.text().rsplit('.').next().unwrap_or_default() {
            "Exception" | "Throwable" => {
                (connections, timeouts) = (true, true);
                "is taken to mean connection errors and timeouts"
            }
            "IOException"
            | "ConnectException"
            | "SocketException"
            | "UnknownHostException"
            | "PrematureCloseException"
            | "ConnectTimeoutException"
            | "ResourceAccessException" => {
                connections = true;
                "is taken to mean every connection error"
            }
            "TimeoutException" | "ReadTimeoutException" | "SocketTimeoutException" => {
                timeouts = true;
                "is taken to mean timeouts"
            }
            _ => "is ignored",
        };
        class.warn(format!(
            "names a Java class and {meaning}; without `exceptions`, both kinds are retried"
        ));
    }
    (connections, timeouts)
}

fn retry_backoff(args: &Args<'_, '_>) -> Option<Backoff> {
    let first = args.parse("backoff.firstBackoff", duration);
    let max = args.parse("backoff.maxBackoff", duration);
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

/// `breakerbox.key-resolvers`, by relaxed name. One that has an error is `None`.
pub(super) struct KeyResolvers(BTreeMap<String, Option<KeyResolver>>);

impl KeyResolvers {
    pub(super) fn read(node: &Node<'_>) -> Self {
        let named = node.named().into_iter().filter(|(_, node)| node.is_set());
        Self(
            named
                .map(|(name, node)| (relaxed(name), node.parse(key_resolver)))
                .collect(),
        )
    }

    /// `"#{@bean}"`, a bean's bare name, or a resolver itself.
    fn find(&self, value: &Value<'_>) -> Option<KeyResolver> {
        let braced = value
            .text()
            .strip_prefix("#{")
            .and_then(|text| text.strip_suffix('}'));
        let bean = braced.map(|bean| bean.trim().trim_start_matches('@'));
        match (self.0.get(&relaxed(bean.unwrap_or(value.text()))), bean) {
            (Some(resolver), _) => resolver.clone(),
            (None, None) => value.parse(key_resolver),
            (None, Some(bean)) => {
                value.error(format!(
                    "is Java code; set breakerbox.key-resolvers.{} to {RESOLVERS}",
                    shorten(bean)
                ));
                None
            }
        }
    }

    /// Spring uses an application's only resolver where a filter names none.
    fn implicit(&self) -> Option<KeyResolver> {
        let only = self.0.values().next().filter(|_| self.0.len() == 1);
        self.0.get("default").or(only)?.clone()
    }
}

const RESOLVERS: &str = "client-ip, header:NAME, query:NAME, path or route";

fn key_resolver(text: &str) -> Result<KeyResolver, String> {
    let (kind, name) = text.split_once(':').unwrap_or((text, ""));
    match (relaxed(kind.trim()).as_str(), name.trim()) {
        ("clientip", "") => Ok(KeyResolver::ClientIp),
        ("path", "") => Ok(KeyResolver::Path),
        ("route", "") => Ok(KeyResolver::Route),
        ("header", name) => header_name(name).map(KeyResolver::Header),
        ("query", name) if !name.is_empty() => Ok(KeyResolver::Query(name.to_owned())),
        _ => Err(format!("is not a key resolver; write {RESOLVERS}")),
    }
}

pub(super) fn rate_limiter(
    args: &Args<'_, '_>,
    resolvers: &KeyResolvers,
    is_own: bool,
) -> Option<Filter> {
    let key = match args.value("keyResolver") {
        Some(value) => resolvers.find(&value),
        None => resolvers.implicit().or_else(|| {
            if !is_own {
                args.node().warn(
                    "with no key-resolver Spring limits each signed-in user, and breakerbox each \
                     client address; choose with breakerbox.key-resolvers.default",
                );
            }
            Some(KeyResolver::ClientIp)
        }),
    };
    if let Some(limiter) = args.value("rateLimiter") {
        limiter
            .warn("is Java code, so it is ignored; the redis-rate-limiter arguments set the limit");
    }
    args.parse("throwOnLimit", boolean);
    let status = args
        .parse("statusCode", final_status)
        .unwrap_or(StatusCode::TOO_MANY_REQUESTS);
    let denies_empty_key = args.parse("denyEmptyKey", boolean).unwrap_or(true);
    let empty_key_status = args
        .parse("emptyKeyStatus", final_status)
        .unwrap_or(StatusCode::FORBIDDEN);
    let include_headers = args
        .parse("redis-rate-limiter.includeHeaders", boolean)
        .unwrap_or(true);
    let requested_tokens = args
        .parse("redis-rate-limiter.requestedTokens", count)
        .unwrap_or(1);
    let burst = args.parse("redis-rate-limiter.burstCapacity", whole(0, u32::MAX));
    let replenish_rate = args
        .required("redis-rate-limiter.replenishRate")?
        .parse(count)?;
    let burst_capacity = burst.unwrap_or(if is_own { replenish_rate } else { 1 });
    if burst_capacity < requested_tokens {
        args.node().warn(format!(
            "a bucket of {burst_capacity} never holds the {requested_tokens} requestedTokens, so \
             every request is refused; raise burstCapacity"
        ));
    } else if burst_capacity < replenish_rate {
        args.node().warn(format!(
            "burstCapacity ({burst_capacity}) is below replenishRate ({replenish_rate}), which \
             today's Spring refuses; raise it to at least that"
        ));
    }
    Some(Filter::RequestRateLimiter(RateLimiterFilter {
        key: key?,
        replenish_rate,
        burst_capacity,
        requested_tokens,
        status,
        empty_key_status: denies_empty_key.then_some(empty_key_status),
        include_headers,
    }))
}
