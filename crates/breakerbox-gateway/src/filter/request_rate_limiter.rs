//! `RequestRateLimiter` keeps a token bucket for each key.

use std::collections::BTreeMap;
use std::time::Duration;

use breakerbox::internals::report::Figures;
use breakerbox::{ConfigError, KeyedRateLimiter, Observable, Rate, RateLimiter};
use breakerbox_config::source::scalar::{boolean, count, whole};
use breakerbox_config::source::{Node, Value, relaxed, shorten};
use breakerbox_fleet::FleetRateLimiter;
use breakerbox_tower::internals::format_retry_after;
use http::header::RETRY_AFTER;
use http::{HeaderMap, HeaderName, StatusCode};

use super::prelude::*;
use super::require_claim::check_tokens;
use crate::config::spring::Grammar;
use crate::config::web::{final_status, header_name};
use crate::exchange::client_info::{network_of, parse_address};
use crate::exchange::forwarded::is_forwarding;
use crate::exchange::path;

const KEYS: &str = "client-ip, header:NAME, query:NAME, path, route or subject";

/// A bucket gains at most one token a nanosecond.
const MAX_RATE: u32 = 1_000_000_000;

#[derive(Clone)]
struct Spec {
    key: Key,
    /// Tokens added each second; at least 1.
    replenish_rate: u32,
    /// Tokens that a bucket holds. Fewer than `requested_tokens` refuses every request.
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

/// What tells one caller's bucket from another's.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum Key {
    /// The client's address, as far as trusted proxies vouch for it.
    ClientIp,
    Header(HeaderName),
    Query(String),
    Path,
    /// One bucket for the whole route.
    Route,
    /// The `sub` of the request's token.
    Subject,
}

pub(super) const SYNTAX: &[Syntax] = &[Syntax("RequestRateLimiter", &[], read)];

/// Reads `breakerbox.key-resolvers`.
pub(crate) fn key_resolvers(node: &Node<'_>) -> BTreeMap<String, Option<Key>> {
    let named = node.named().into_iter().filter(|(_, node)| node.is_set());
    named
        .map(|(name, node)| (relaxed(name), node.parse(parse_key)))
        .collect()
}

fn parse_key(text: &str) -> Result<Key, String> {
    let (kind, name) = text.split_once(':').unwrap_or((text, ""));
    match (relaxed(kind.trim()).as_str(), name.trim()) {
        ("clientip", "") => Ok(Key::ClientIp),
        ("path", "") => Ok(Key::Path),
        ("route", "") => Ok(Key::Route),
        ("subject", "") => Ok(Key::Subject),
        ("header", name) => header_name(name).map(Key::Header),
        ("query", name) if !name.is_empty() => Ok(Key::Query(name.to_owned())),
        _ => Err(format!("is not a key resolver; write {KEYS}")),
    }
}

/// `"#{@bean}"`, a bean's bare name, or a key itself.
fn named_key(value: &Value<'_>, reader: &Reader<'_, '_>) -> Option<Key> {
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

/// Spring uses an application's only resolver where a filter names none.
fn default_key(node: &Node<'_>, reader: &Reader<'_, '_>) -> Key {
    let resolvers = &reader.key_resolvers;
    let only = resolvers.values().next().filter(|_| resolvers.len() == 1);
    let key = resolvers.get("default").or(only).cloned().flatten();
    if key.is_none() && reader.grammar != Grammar::Own {
        if reader.spring.wants_tokens {
            return Key::Subject;
        }
        node.warn(
            "with no key-resolver Spring limits each signed-in user, and breakerbox each \
             client address; choose with breakerbox.key-resolvers.default",
        );
    }
    key.unwrap_or(Key::ClientIp)
}

fn read(args: &Args<'_, '_>, reader: &mut Reader<'_, '_>) -> Option<Filter> {
    let is_own = reader.grammar == Grammar::Own;
    let key = match args.value("keyResolver") {
        Some(value) => named_key(&value, reader),
        None => Some(default_key(args.node(), reader)),
    };
    if let Some(Key::Header(name)) = &key {
        reader.check_arrives(name, args.node());
    }
    if key == Some(Key::Subject) {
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
    let spec = Spec {
        key: key?,
        replenish_rate,
        burst_capacity,
        requested_tokens,
        status,
        empty_key_status,
        include_headers,
    };
    Some(Filter::wrap(Access::NONE, spec))
}

impl WrapSpec for Spec {
    fn describe(&self) -> Fields {
        let rate = Rate::per_second(self.replenish_rate).with_burst(self.burst_capacity);
        let key = match &self.key {
            Key::ClientIp => "client-ip".to_owned(),
            Key::Header(name) => format!("header:{name}"),
            Key::Query(name) => format!("query:{name}"),
            Key::Path => "path".to_owned(),
            Key::Route => "route".to_owned(),
            Key::Subject => "subject".to_owned(),
        };
        let own = fields![
            "requested_tokens": self.requested_tokens,
            "key": key,
            "status": self.status.as_u16(),
        ];
        [rate.describe(), own].concat()
    }

    fn prepare(&self, _: &mut Preparation<'_>) -> Result<Box<dyn Wrap>, ConfigError> {
        let rate = Rate::per_second(self.replenish_rate).with_burst(self.burst_capacity.max(1));
        Ok(Box::new(RequestRateLimiter {
            spec: self.clone(),
            rate,
            limiter: RateLimiter::builder(rate).build_keyed(MAX_KEYS)?,
            shared: None,
        }))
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

/// It wraps the later filters because in a fleet it waits for the store.
struct RequestRateLimiter {
    spec: Spec,
    rate: Rate,
    limiter: KeyedRateLimiter,
    /// In a fleet this decides, and falls back on `limiter` while the store is down.
    shared: Option<FleetRateLimiter>,
}

impl Wrap for RequestRateLimiter {
    fn call<'a>(&'a self, request: Box<Request>, next: Next<'a>) -> Running<'a> {
        Box::pin(self.run(request, next))
    }

    /// Takes over the running buckets, so that a reload refills none.
    fn commit(&mut self, route: &str, handover: &mut Handover<'_>) {
        let count = handover.limiters.entry(route.to_owned()).or_default();
        let name = format!("{route}#{count}");
        *count += 1;
        handover.share(("buckets", &name), &mut self.limiter, |limiter, running| {
            (running.set_rate(self.rate)).expect("the prepared limiter has this rate");
            limiter.clone_from(running);
        });
        handover.keep_totals(route, &mut self.limiter);
        self.shared = (handover.fleet).map(|fleet| fleet.rate_limiter(&name, self.limiter.clone()));
    }

    fn list_policies(&self, policies: &mut RoutePolicies) {
        let is_one_bucket = matches!(self.spec.key, Key::Route) && self.spec.burst_capacity > 0;
        policies
            .others
            .push(match is_one_bucket && self.shared.is_none() {
                true => Box::new(OneBucket(self.limiter.clone())),
                false => Box::new(self.limiter.clone()),
            });
    }
}

/// A limiter that only ever has `ROUTE_KEY`, and so can say what is left.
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

    /// Whether the tokens were there, or else the wait for them; and how many are left.
    async fn take(&self, key: &[u8]) -> (Result<(), Option<Duration>>, u32) {
        if self.spec.burst_capacity == 0 {
            // More than its one token, so that the limiter refuses and reports it.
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

    /// Empty if the request has none.
    fn key(&self, request: &Request, context: &Context<'_>) -> Vec<u8> {
        match &self.spec.key {
            Key::ClientIp => network_of(context.exchange.client_info.address)
                .to_string()
                .into(),
            Key::Header(name) => {
                let value = request.headers.get(name);
                let value = value.map_or(&[][..], |it| it.as_bytes());
                match is_forwarding(name).then(|| parse_address(value)).flatten() {
                    Some(client) => network_of(client).to_string().into(),
                    None => value.into(),
                }
            }
            Key::Query(name) => request.query_values(name).next().unwrap_or_default().into(),
            Key::Path => path::canonical(request.path()).into(),
            Key::Route => ROUTE_KEY.into(),
            Key::Subject => {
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
