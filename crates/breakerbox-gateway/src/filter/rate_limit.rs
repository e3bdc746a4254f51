//! `RequestRateLimiter`.

use std::borrow::Cow;
use std::time::Duration;

use breakerbox::{ConfigError, KeyedRateLimiter, Rate, RateLimiter};
use breakerbox_config::gateway::{KeyResolver, RateLimiterFilter, query_values};
use breakerbox_fleet::{Fleet, FleetRateLimiter};
use breakerbox_tower::internals::format_retry_after;
use http::header::RETRY_AFTER;
use http::{HeaderMap, HeaderName};
use percent_encoding::percent_decode_str;

use super::Next;
use crate::reply::{Answer, Failure, headers_of};
use crate::request::{Request, forwarded};

/// How many callers one filter remembers.
const KEYS: u32 = 100_000;

const REMAINING: HeaderName = HeaderName::from_static("x-ratelimit-remaining");
const REPLENISH_RATE: HeaderName = HeaderName::from_static("x-ratelimit-replenish-rate");
const BURST_CAPACITY: HeaderName = HeaderName::from_static("x-ratelimit-burst-capacity");
const REQUESTED_TOKENS: HeaderName = HeaderName::from_static("x-ratelimit-requested-tokens");

/// Clones share their buckets.
#[derive(Clone)]
pub(crate) struct RateLimitPolicy {
    config: RateLimiterFilter,
    limiter: KeyedRateLimiter,
    /// In a fleet this decides, and falls back on `limiter` while the store is down.
    shared: Option<FleetRateLimiter>,
}

impl RateLimitPolicy {
    /// Takes over the buckets of `earlier`, so that a reload refills none.
    pub(crate) fn new(
        config: &RateLimiterFilter,
        earlier: Option<&Self>,
    ) -> Result<Self, ConfigError> {
        let rate = Rate::new(config.replenish_rate, Duration::from_secs(1))
            .with_burst(config.burst_capacity.max(1));
        let limiter = match earlier {
            Some(earlier) => earlier
                .limiter
                .set_rate(rate)
                .map(|()| earlier.limiter.clone())?,
            None => RateLimiter::builder(rate).build_keyed(KEYS)?,
        };
        Ok(Self {
            config: config.clone(),
            limiter,
            shared: None,
        })
    }

    /// Makes it one limit with the filters of this name on the fleet's other nodes.
    pub(crate) fn share(&mut self, fleet: &Fleet, name: &str) {
        self.shared = Some(fleet.rate_limiter(name, self.limiter.clone()));
    }

    pub(super) async fn run(&self, request: Box<Request>, next: Next<'_>) -> Answer {
        let key = self.key(&request, next);
        if key.is_empty() {
            return match self.config.empty_key_status {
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
                let mut failure = Failure::refused(self.config.status, "rate limited");
                failure
                    .headers
                    .insert(RETRY_AFTER, format_retry_after(wait));
                Err(failure)
            }
        };
        if self.config.include_headers {
            self.add_headers(headers_of(&mut answer), remaining);
        }
        answer
    }

    /// Whether the tokens were there, or else the wait for them; and how many are left.
    async fn take(&self, key: &[u8]) -> (Result<(), Option<Duration>>, u32) {
        if self.config.burst_capacity == 0 {
            return (Err(None), 0);
        }
        let tokens = self.config.requested_tokens;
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
    fn key(&self, request: &Request, next: Next<'_>) -> Vec<u8> {
        match &self.config.key {
            KeyResolver::ClientIp => forwarded::client_ip(&request.headers, next.visit.exchange)
                .to_string()
                .into(),
            KeyResolver::Header(name) => request
                .headers
                .get(name)
                .map(|value| value.as_bytes().into())
                .unwrap_or_default(),
            KeyResolver::Query(name) => query_values(request.query(), name)
                .next()
                .unwrap_or_default()
                .into(),
            KeyResolver::Path => Cow::from(percent_decode_str(request.path())).into(),
            _ => "route".into(),
        }
    }

    fn add_headers(&self, headers: &mut HeaderMap, remaining: u32) {
        headers.insert(REMAINING, remaining.into());
        headers.insert(REPLENISH_RATE, self.config.replenish_rate.into());
        headers.insert(BURST_CAPACITY, self.config.burst_capacity.into());
        headers.insert(REQUESTED_TOKENS, self.config.requested_tokens.into());
    }
}
