//! Reads `resilience4j.*`. This file has every module but the circuit breaker.

mod breaker;
mod inheritance;
mod keys;

use std::collections::BTreeMap;
use std::num::NonZeroUsize;
use std::time::Duration;

use breakerbox::{Rate, Settings};

use super::inherited::InheritedKeys;
use super::validation::{accepted, validated};
use crate::pipeline::{BulkheadConfig, PipelineConfig, RateLimiterConfig, RetryConfig};
use crate::source::Node;
use crate::source::scalar::{count, duration, positive_duration, whole};
use crate::{BreakerConfig, Severity};
use inheritance::Module;
use keys::{backoff, check_switches, renamed_count, renamed_time, time, warn_of_java_classes};

pub struct Resilience4j<'a> {
    breakers: Module<'a, BreakerConfig>,
    time_limiters: Module<'a, Duration>,
    retries: Module<'a, Option<RetryConfig>>,
    rate_limiters: Module<'a, RateLimiterConfig>,
    bulkheads: Module<'a, BulkheadConfig>,
    pools: Module<'a, BulkheadConfig>,
}

impl<'a> Resilience4j<'a> {
    pub(super) fn read(node: &Node<'a>) -> Self {
        let module = |name, order_key| {
            let module = node.get(name);
            if let Some(order) = module.get(order_key).value() {
                order.warn(
                    "is ignored: a pipeline always runs retry, rate limit, bulkhead, breaker and \
                     timeout, outermost first; nest calls for another order",
                );
            }
            module
        };
        let breakers = module("circuitbreaker", "circuitBreakerAspectOrder");
        let time_limiters = module("timelimiter", "timeLimiterAspectOrder");
        let rate_limiters = module("ratelimiter", "rateLimiterAspectOrder");
        let retries = module("retry", "retryAspectOrder");
        let bulkheads = module("bulkhead", "bulkheadAspectOrder");
        let [backends, limiters] = ["backends", "limiters"].map(|older| ["instances", older]);
        let modules = Self {
            breakers: Module::read(&breakers, &backends, true, breaker::read),
            time_limiters: Module::read(&time_limiters, &["instances"], false, time_limit),
            retries: Module::read(&retries, &backends, false, retry),
            rate_limiters: Module::read(&rate_limiters, &limiters, false, rate_limiter),
            bulkheads: Module::read(&bulkheads, &backends, false, bulkhead),
            pools: Module::read(&node.get("thread-pool-bulkhead"), &backends, false, pool),
        };
        node.accept(&["scheduled", "micrometer", "thread"]);
        node.report_unknown_keys(Severity::Warning);
        modules
    }

    pub(super) fn breaker_instances(&self) -> impl Iterator<Item = (&'a str, &Node<'a>)> {
        self.breakers.instances()
    }

    /// The instances of every policy but the breaker.
    pub(super) fn other_instances(&self) -> impl Iterator<Item = (&'a str, &Node<'a>)> {
        (self.time_limiters.instances())
            .chain(self.retries.instances())
            .chain(self.rate_limiters.instances())
            .chain(self.bulkheads.instances())
            .chain(self.pools.instances())
    }

    /// The breaker of this name, declared or not.
    pub fn breaker(&self, name: &str) -> BreakerConfig {
        let (BreakerConfig { settings, mode }, nearest) = self.breakers.resolve(name);
        let settings = nearest.and_then(|node| validated(settings, node));
        let settings = settings.unwrap_or_else(Settings::resilience4j);
        BreakerConfig { settings, mode }
    }

    pub(super) fn default_breaker(&self) -> Option<BreakerConfig> {
        self.breakers.has_default().then(|| self.breaker("default"))
    }

    /// The time limit for this name, declared or not.
    pub fn time_limit(&self, name: &str) -> Duration {
        self.time_limiters.resolve(name).0
    }

    pub(super) fn add_to(&self, pipelines: &mut BTreeMap<String, PipelineConfig>) {
        for (name, limit) in self.time_limiters.resolved() {
            pipelines.entry(name).or_default().timeout = Some(limit);
        }
        for (name, retry) in self.retries.resolved() {
            pipelines.entry(name).or_default().retry = retry;
        }
        for (name, node) in self.rate_limiters.instances() {
            let (limiter, _) = self.rate_limiters.resolve(name);
            let limiter = accepted(limiter.builder().build(), node).map(|_| limiter);
            pipelines.entry(name.to_owned()).or_default().rate_limiter = limiter;
        }
        for (name, bulkhead) in self.pools.resolved().chain(self.bulkheads.resolved()) {
            pipelines.entry(name).or_default().bulkhead = Some(bulkhead);
        }
    }
}

fn time_limit(keys: &InheritedKeys<'_, '_>) -> Duration {
    // This key has no effect, because Rust always cancels a call by dropping it.
    check_switches(keys, &["cancelRunningFuture"]);
    let limit = keys.find(|it| time(it, "timeoutDuration", positive_duration));
    limit.unwrap_or(Duration::from_secs(1))
}

fn retry(keys: &InheritedKeys<'_, '_>) -> Option<RetryConfig> {
    check_switches(keys, &["failAfterMaxAttempts"]);
    let classes = [
        "retryExceptions",
        "ignoreExceptions",
        "retryExceptionPredicate",
        "resultPredicate",
        "intervalBiFunction",
        "consumeResultBeforeRetryAttempt",
    ];
    let instead = "every failure is retried, unless the program's classifier says otherwise";
    warn_of_java_classes(keys, &classes, instead);
    let attempts = keys.find(|it| renamed_count(it, "maxAttempts", "maxRetryAttempts"));
    let backoff = keys.find(|block| {
        let wait = time(block, "waitDuration", duration);
        backoff(block, wait, "waitDuration", "exponentialMaxWaitDuration")
    });
    let retry = RetryConfig {
        retries: attempts.unwrap_or(3) - 1,
        backoff: backoff.unwrap_or(Duration::from_millis(500).into()),
        budget: None,
        ..RetryConfig::default()
    };
    (retry.retries > 0).then_some(retry)
}

fn rate_limiter(keys: &InheritedKeys<'_, '_>) -> RateLimiterConfig {
    let switches = [
        "subscribeForEvents",
        "registerHealthIndicator",
        "allowHealthIndicatorToFail",
    ];
    check_switches(keys, &switches);
    let permits = keys.parse("limitForPeriod", count).unwrap_or(50);
    let (key, old) = ("limitRefreshPeriod", "limitRefreshPeriodInMillis");
    let period = keys.find(|it| renamed_time(it, key, old, positive_duration));
    let period = period.unwrap_or(Duration::from_nanos(500));
    let wait = keys.find(|it| renamed_time(it, "timeoutDuration", "timeoutInMillis", duration));
    RateLimiterConfig {
        // The library allows at most one permit a nanosecond. A higher rate is lowered to that,
        // which is as good as no limit.
        rate: Rate::new(permits, period.max(Duration::from_nanos(permits.into()))),
        max_wait: wait.unwrap_or(Duration::from_secs(5)),
    }
}

fn bulkhead(keys: &InheritedKeys<'_, '_>) -> BulkheadConfig {
    check_switches(keys, &["fairCallHandlingEnabled"]);
    let calls = keys.find(|it| renamed_count(it, "maxConcurrentCalls", "maxConcurrentCall"));
    let max_wait = keys.find(|it| renamed_time(it, "maxWaitDuration", "maxWaitTime", duration));
    BulkheadConfig::new(calls.unwrap_or(25), None, max_wait)
}

/// A thread pool becomes a bulkhead with a slot for each thread.
fn pool(keys: &InheritedKeys<'_, '_>) -> BulkheadConfig {
    let instead = "calls stay on their own thread or task";
    warn_of_java_classes(keys, &["contextPropagators"], instead);
    keys.parse("coreThreadPoolSize", count);
    keys.find(|it| time(it, "keepAliveDuration", duration));
    let cores = std::thread::available_parallelism().map_or(1, NonZeroUsize::get);
    let cores = cores.try_into().unwrap_or(u32::MAX);
    let threads = keys.parse("maxThreadPoolSize", count).unwrap_or(cores);
    let queue = keys.parse("queueCapacity", whole(0, u32::MAX));
    BulkheadConfig::new(threads, queue.or(Some(100)), None)
}
