//! `RequestRateLimiter`.

use std::sync::Once;
use std::time::Duration;

use breakerbox::internals::report::Figures;
use breakerbox::{ConfigError, KeyedRateLimiter, Observable, Rate, RateLimiter};
use breakerbox_config::gateway::filter::request_rate_limiter::{Key, RequestRateLimiter as Spec};
use breakerbox_fleet::FleetRateLimiter;
use breakerbox_tower::internals::format_retry_after;
use http::header::RETRY_AFTER;
use http::{HeaderMap, HeaderName};

use super::chain::{Context, Next, Running, Wrap};
use super::handover::Handover;
use crate::exchange::{Answer, Failure, Request, forwarded, headers_of, path};
use crate::metrics::RoutePolicies;

/// How many callers one filter remembers.
const KEYS: u32 = 100_000;
/// The one key of a limit on the whole route.
const ROUTE_KEY: &[u8] = b"route";

const REMAINING: HeaderName = HeaderName::from_static("x-ratelimit-remaining");
const REPLENISH_RATE: HeaderName = HeaderName::from_static("x-ratelimit-replenish-rate");
const BURST_CAPACITY: HeaderName = HeaderName::from_static("x-ratelimit-burst-capacity");
const REQUESTED_TOKENS: HeaderName = HeaderName::from_static("x-ratelimit-requested-tokens");

/// It wraps the later filters because in a fleet it waits for the store.
pub(super) struct RequestRateLimiter {
    spec: Spec,
    rate: Rate,
    limiter: KeyedRateLimiter,
    /// In a fleet this decides, and falls back on `limiter` while the store is down.
    shared: Option<FleetRateLimiter>,
    untrusted_proxy_warning: Once,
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
        if let Some(added) = figures.rate_limiters.last_mut() {
            added.snapshot.available = Some(self.0.available(ROUTE_KEY));
        }
    }
}

impl RequestRateLimiter {
    pub(super) fn new(spec: &Spec) -> Result<Self, ConfigError> {
        let rate = Rate::per_second(spec.replenish_rate).with_burst(spec.burst_capacity.max(1));
        Ok(Self {
            spec: spec.clone(),
            rate,
            limiter: RateLimiter::builder(rate).build_keyed(KEYS)?,
            shared: None,
            untrusted_proxy_warning: Once::new(),
        })
    }

    async fn run(&self, request: Box<Request>, next: Next<'_>) -> Answer {
        let key = self.key(&request, next.context);
        if key.is_empty() {
            return match self.spec.empty_key_status {
                Some(status) => Err(Failure::refused(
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
                let mut failure = Failure::refused(self.spec.status, "rate limited");
                failure
                    .headers
                    .insert(RETRY_AFTER, format_retry_after(wait));
                Err(failure)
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
            Key::ClientIp => {
                let (peer, rules) = (
                    context.exchange.client.address.ip(),
                    &context.exchange.rules,
                );
                if request.had_untrusted_client {
                    self.untrusted_proxy_warning.call_once(|| {
tracing::warn!(target: "breakerbox_gateway", route = context.chain.id, %peer, "a peer that is not trusted sends forwarding headers, so all its clients share one rate limit; if it is your proxy, list it under breakerbox.trusted-proxies");
});
                }
                let client = forwarded::client_ip(&request.headers, peer, &rules.trusted_proxies);
                client.to_string().into()
            }
            Key::Header(name) => {
                (request.headers.get(name)).map_or(Vec::new(), |it| it.as_bytes().into())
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
