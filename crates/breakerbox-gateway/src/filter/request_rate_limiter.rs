//! `RequestRateLimiter` keeps a token bucket for each key.

use std::time::Duration;

use breakerbox::internals::report::Figures;
use breakerbox::{KeyedRateLimiter, Observable, Rate, RateLimiter};
use breakerbox_config::dialect::accepted;
use breakerbox_config::source::scalar::{boolean, count, whole};
use breakerbox_config::source::{Node, Value, relaxed, shorten};
use breakerbox_fleet::FleetRateLimiter;
use breakerbox_tower::internals::format_retry_after;
use http::header::RETRY_AFTER;
use http::{HeaderMap, HeaderName, StatusCode};

use super::prelude::*;
use super::require_claim::check_tokens;
use crate::config::keys::Grammar;
use crate::config::limit_key::{KEYS, LimitKey, parse_key};
use crate::config::web::final_status;
use crate::exchange::client_info::{network_of, parse_address};
use crate::exchange::forwarded::is_forwarding;
use crate::exchange::path;

/// A bucket gains at most one token a nanosecond.
const MAX_RATE: u32 = 1_000_000_000;

#[derive(Clone)]
struct RateLimitSpec {
    key: LimitKey,
    /// Tokens added each second; at least 1.
    replenish_rate: u32,
    /// Tokens that a bucket holds. If this is below `requested_tokens`, every request is refused.
    burst_capacity: u32,
    /// Tokens that a request takes; at least 1.
    requested_tokens: u32,
    /// The status of a refusal.
    status: StatusCode,
    /// The status for a request without a key; `None` lets it through, unlimited.
    empty_key_status: Option<StatusCode>,
    /// Whether replies carry the `X-RateLimit-*` headers.
    include_headers: bool,
}

pub(super) const SYNTAX: &[Syntax] = &[Syntax("RequestRateLimiter", &[], read)];

/// Reads `"#{@bean}"`, a bean's bare name, or a key such as `client-ip`.
fn named_key(value: &Value<'_>, reader: &Reader<'_>) -> Option<LimitKey> {
    let braced = (value.text().strip_prefix("#{")).and_then(|text| text.strip_suffix('}'));
    let bean = braced.map(|bean| bean.trim().trim_start_matches('@'));
    let name = relaxed(bean.unwrap_or(value.text()));
    match (reader.key_resolvers.get(&name), bean.map(shorten)) {
        (Some(key), _) => key.clone(),
        (None, None) => value.parse(parse_key),
        (None, Some(bean)) => {
            value.error(format!(
                "is Java code; set breakerbox.key-resolvers.{bean} to {KEYS}"
            ));
            None
        }
    }
}

/// If a filter names no resolver, Spring uses the application's only resolver.
fn default_key(node: &Node<'_>, reader: &Reader<'_>) -> LimitKey {
    let resolvers = &reader.key_resolvers;
    let only = resolvers.values().next().filter(|_| resolvers.len() == 1);
    let key = resolvers.get("default").or(only).cloned().flatten();
    if key.is_none() && reader.grammar != Grammar::Own {
        if reader.keys.wants_tokens {
            return LimitKey::Subject;
        }
        node.warn(
            "with no key-resolver Spring limits each signed-in user, and breakerbox each \
             client address; choose with breakerbox.key-resolvers.default",
        );
    }
    key.unwrap_or(LimitKey::ClientIp)
}

fn read(args: &Definition<'_>, reader: &mut Reader<'_>) -> Option<Filter> {
    let is_own = reader.grammar == Grammar::Own;
    let key = match args.value("keyResolver") {
        Some(value) => named_key(&value, reader),
        None => Some(default_key(&args.node, reader)),
    };
    if let Some(LimitKey::Header(name)) = &key {
        reader.check_arrives(name, &args.node);
    }
    if key == Some(LimitKey::Subject) {
        check_tokens(args, reader);
    }
    for store in reader.unused_stores.drain(..) {
        store.warn(
            "not used, so rate limits hold per process; set breakerbox.fleet.url to share them",
        );
    }
    if let Some(limiter) = args.value("rateLimiter") {
        limiter
            .warn("is Java code, so it is ignored; the redis-rate-limiter arguments set the limit");
    }
    args.parse("throwOnLimit", boolean);
    let status = |key, default| args.parse(key, final_status).unwrap_or(default);
    let is_on = |key| args.parse(key, boolean).unwrap_or(true);
    let empty_key_status = status("emptyKeyStatus", StatusCode::FORBIDDEN);
    let empty_key_status = is_on("denyEmptyKey").then_some(empty_key_status);
    let status = status("statusCode", StatusCode::TOO_MANY_REQUESTS);
    let include_headers = is_on("redis-rate-limiter.includeHeaders");
    let requested_tokens = args.parse("redis-rate-limiter.requestedTokens", count);
    let requested_tokens = requested_tokens.unwrap_or(1);
    let burst = args.parse("redis-rate-limiter.burstCapacity", whole(0, u32::MAX));
    let replenish_rate = args
        .required("redis-rate-limiter.replenishRate")?
        .parse(whole(1, MAX_RATE))?;
    let burst_capacity = burst.unwrap_or(if is_own { replenish_rate } else { 1 });
    if burst_capacity < requested_tokens {
        args.node.warn(format!(
            "a bucket of {burst_capacity} never holds the {requested_tokens} requestedTokens, so \
             every request is refused; raise burstCapacity"
        ));
    } else if burst_capacity < replenish_rate {
        args.node.warn(format!(
            "burstCapacity ({burst_capacity}) is below replenishRate ({replenish_rate}), which \
             today's Spring refuses; raise it to at least that"
        ));
    }
    let spec = RateLimitSpec {
        key: key?,
        replenish_rate,
        burst_capacity,
        requested_tokens,
        status,
        empty_key_status,
        include_headers,
    };
    accepted(spec.limiter(), &args.node)?;
    Some(Filter::wrap(Role::Other, spec))
}

impl RateLimitSpec {
    /// A bucket holds at least one token, even if `burst_capacity` is 0.
    fn rate(&self) -> Rate {
        Rate::per_second(self.replenish_rate).with_burst(self.burst_capacity.max(1))
    }

    fn limiter(&self) -> Result<KeyedRateLimiter, breakerbox::ConfigError> {
        RateLimiter::builder(self.rate()).build_keyed(MAX_KEYS)
    }
}

impl WrapSpec for RateLimitSpec {
    fn describe(&self) -> Fields {
        let rate = Rate::per_second(self.replenish_rate).with_burst(self.burst_capacity);
        let own = fields![
            "requested_tokens": self.requested_tokens,
            "key": Field::text(&self.key),
            "status": self.status.as_u16(),
        ];
        [rate.describe(), own].concat()
    }

    /// Keeps the running buckets, so that a reload does not refill them.
    fn start(&self, route: &mut StartingRoute<'_, '_>) -> Box<dyn Wrap> {
        let (id, handover) = (route.id, &mut *route.handover);
        // The limiters of one route id are numbered in order.
        let count = handover.limiters.entry(id.to_owned()).or_default();
        let name = format!("{id}#{count}");
        *count += 1;
        let limiter = self.limiter().expect("the rate was checked");
        let limiter = handover.share(("buckets", &name), limiter, |limiter, running| {
            running.set_rate(self.rate()).expect("it was checked");
            limiter.clone_from(running);
        });
        let limiter = handover.keep_totals(id, limiter);
        let shared = (handover.fleet).map(|fleet| fleet.rate_limiter(&name, limiter.clone()));
        let is_one_bucket = self.key == LimitKey::Route && self.burst_capacity > 0;
        let observed: Box<dyn Observable> = match is_one_bucket && shared.is_none() {
            true => Box::new(OneBucket(limiter.clone())),
            false => Box::new(limiter.clone()),
        };
        route.policies.others.push(observed);
        Box::new(RequestRateLimiter {
            spec: self.clone(),
            limiter,
            shared,
        })
    }
}

/// How many callers one filter remembers.
const MAX_KEYS: u32 = 100_000;
/// The one key of a limit on the whole route.
const ROUTE_KEY: &[u8] = b"route";

const REMAINING: HeaderName = HeaderName::from_static("x-ratelimit-remaining");
const REPLENISH_RATE: HeaderName = HeaderName::from_static("x-ratelimit-replenish-rate");
const BURST_CAPACITY: HeaderName = HeaderName::from_static("x-ratelimit-burst-capacity");
const REQUESTED_TOKENS: HeaderName = HeaderName::from_static("x-ratelimit-requested-tokens");

/// This is a wrapping filter because in a fleet it waits for the store.
struct RequestRateLimiter {
    spec: RateLimitSpec,
    limiter: KeyedRateLimiter,
    /// The fleet's limiter, which falls back on `limiter` while the store is down.
    shared: Option<FleetRateLimiter>,
}

impl Wrap for RequestRateLimiter {
    fn call<'a>(&'a self, request: Box<Request>, next: Next<'a>) -> AnswerFuture<'a> {
        Box::pin(self.run(request, next))
    }
}

/// A limiter whose only key is `ROUTE_KEY`, and which can therefore report its remaining tokens.
struct OneBucket(KeyedRateLimiter);

impl Observable for OneBucket {
    fn add_figures(&self, figures: &mut Figures) {
        self.0.add_figures(figures);
        let added = figures.policies.last_mut().into_iter();
        for (_, value) in added
            .flat_map(|it| &mut it.values)
            .filter(|it| it.0 == "available")
        {
            *value = Some(self.0.available(ROUTE_KEY).into());
        }
    }
}

impl RequestRateLimiter {
    async fn run(&self, request: Box<Request>, next: Next<'_>) -> Answer {
        let key = self.key(&request, next.context);
        if key.is_empty() {
            return match self.spec.empty_key_status {
                Some(status) => Err(Failure::saying(
                    FailureKind::BadRequest,
                    status,
                    "the request has no key for its rate limit",
                )),
                None => next.run(request).await,
            };
        }
        let (taken, remaining) = self.take(&key).await;
        let mut answer = match taken {
            Ok(()) => next.run(request).await,
            Err(wait) => {
                let mut failure =
                    Failure::saying(FailureKind::RateLimited, self.spec.status, "rate limited");
                failure
                    .headers
                    .insert(RETRY_AFTER, format_retry_after(wait));
                Err(failure.by(&next.context.chain.id))
            }
        };
        if self.spec.include_headers {
            self.add_headers(headers_of(&mut answer), remaining);
        }
        answer
    }

    /// Takes a request's tokens. Returns success or the time to wait, and the number of tokens left.
    async fn take(&self, key: &[u8]) -> (Result<(), Option<Duration>>, u32) {
        if self.spec.burst_capacity == 0 {
            // The limiter was built with a burst of 1. Ask for 2, so that it refuses and counts the refusal.
            return (self.limiter.try_acquire(key, 2).map_err(|_| None), 0);
        }
        let tokens = self.spec.requested_tokens;
        let (taken, remaining) = match &self.shared {
            Some(shared) => {
                let allowance = Box::pin(shared.try_acquire(key, tokens)).await;
                (allowance.result, allowance.available)
            }
            None => (
                self.limiter.try_acquire(key, tokens),
                self.limiter.available(key),
            ),
        };
        (taken.map_err(|rejected| rejected.retry_after()), remaining)
    }

    /// The key is empty if the request lacks it.
    fn key(&self, request: &Request, context: &Context<'_>) -> Vec<u8> {
        match &self.spec.key {
            LimitKey::ClientIp => network_of(context.exchange.client_info.address)
                .to_string()
                .into(),
            LimitKey::Header(name) => {
                let value = request.headers.get(name);
                let value = value.map_or(&[][..], |it| it.as_bytes());
                match is_forwarding(name).then(|| parse_address(value)).flatten() {
                    Some(client) => network_of(client).to_string().into(),
                    None => value.into(),
                }
            }
            LimitKey::Query(name) => request.query_values(name).next().unwrap_or_default().into(),
            LimitKey::Path => path::canonical(request.path()).into(),
            LimitKey::Route => ROUTE_KEY.into(),
            LimitKey::Subject => {
                let claims = context.exchange.claims.get();
                let subject = claims.and_then(|claims| claims.values("sub").next());
                subject.unwrap_or_default().as_bytes().into()
            }
        }
    }

    fn add_headers(&self, headers: &mut HeaderMap, remaining: u32) {
        headers.insert(REMAINING, remaining.into());
        headers.insert(REPLENISH_RATE, self.spec.replenish_rate.into());
        headers.insert(BURST_CAPACITY, self.spec.burst_capacity.into());
        headers.insert(REQUESTED_TOKENS, self.spec.requested_tokens.into());
    }
}
