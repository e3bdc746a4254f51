//! Reads `resilience4j.*`. This file has every module but the circuit breaker.

mod breaker;
mod inheritance;
mod keys;

use std::collections::BTreeMap;
use std::num::NonZeroUsize;
use std::time::Duration;

use breakerbox::{Backoff, Rate};

use super::validation::accepted;
use crate::pipeline::{BulkheadConfig, PipelineConfig, RateLimiterConfig, RetryConfig};
use crate::source::Node;
use crate::source::scalar::{count, duration, positive_duration, whole};
use crate::{BreakerConfig, Severity};
use breaker::BreakerBlock;
use inheritance::{Block, Inherited, Module};
use keys::{BackoffKeys, check_switches, legacy, time, warn_of_java_classes};

pub struct Resilience4j<'a> {
    breakers: Module<'a, BreakerBlock>,
    time_limiters: Module<'a, TimeLimiterBlock>,
    retries: Module<'a, RetryBlock>,
    rate_limiters: Module<'a, RateLimiterBlock>,
    bulkheads: Module<'a, BulkheadBlock>,
    pools: Module<'a, PoolBlock>,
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
        let keys = ["instances", "backends"];
        let modules = Self {
            breakers: Module::read(&breakers, &keys),
            time_limiters: Module::read(&time_limiters, &["instances"]),
            retries: Module::read(&module("retry", "retryAspectOrder"), &keys),
            rate_limiters: Module::read(&rate_limiters, &["instances", "limiters"]),
            bulkheads: Module::read(&module("bulkhead", "bulkheadAspectOrder"), &keys),
            pools: Module::read(&node.get("thread-pool-bulkhead"), &keys),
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
        let (blocks, node) = self.breakers.resolve(name);
        blocks.breaker(node)
    }

    pub(super) fn default_breaker(&self) -> Option<BreakerConfig> {
        self.breakers.has_default().then(|| self.breaker("default"))
    }

    /// The time limit for this name, declared or not.
    pub fn time_limit(&self, name: &str) -> Duration {
        self.time_limiters.resolve(name).0.time_limit()
    }

    pub(super) fn add_to(&self, pipelines: &mut BTreeMap<String, PipelineConfig>) {
        for (name, blocks, _) in self.time_limiters.resolved() {
            pipelines.entry(name).or_default().timeout = Some(blocks.time_limit());
        }
        for (name, blocks, _) in self.retries.resolved() {
            pipelines.entry(name).or_default().retry = blocks.retry();
        }
        for (name, blocks, node) in self.rate_limiters.resolved() {
            pipelines.entry(name).or_default().rate_limiter = blocks.rate_limiter(node);
        }
        for (name, blocks, _) in self.pools.resolved() {
            pipelines.entry(name).or_default().bulkhead = Some(blocks.bulkhead());
        }
        for (name, blocks, _) in self.bulkheads.resolved() {
            pipelines.entry(name).or_default().bulkhead = Some(blocks.bulkhead());
        }
    }
}

struct TimeLimiterBlock {
    timeout: Option<Duration>,
}

impl Block for TimeLimiterBlock {
    fn read(node: &Node<'_>) -> Self {
        // This key has no effect, because Rust always cancels a call by dropping it.
        check_switches(node, &["cancelRunningFuture"]);
        Self {
            timeout: time(node, "timeoutDuration", positive_duration),
        }
    }
}

impl Inherited<'_, TimeLimiterBlock> {
    fn time_limit(&self) -> Duration {
        self.get(|it| it.timeout).unwrap_or(Duration::from_secs(1))
    }
}

struct RetryBlock {
    attempts: Option<u32>,
    backoff: Option<Backoff>,
}

impl Block for RetryBlock {
    fn read(node: &Node<'_>) -> Self {
        check_switches(node, &["failAfterMaxAttempts"]);
        let classes = [
            "retryExceptions",
            "ignoreExceptions",
            "retryExceptionPredicate",
            "resultPredicate",
            "intervalBiFunction",
            "consumeResultBeforeRetryAttempt",
        ];
        warn_of_java_classes(
            node,
            &classes,
            "every failure is retried, unless the program's classifier says otherwise",
        );
        let old_attempts = legacy(node, "maxRetryAttempts", "maxAttempts", count);
        let wait = time(node, "waitDuration", duration);
        let growth = BackoffKeys::read(node, "exponentialMaxWaitDuration");
        Self {
            attempts: node.get("maxAttempts").parse(count).or(old_attempts),
            backoff: growth.apply(node, "waitDuration", wait),
        }
    }
}

impl Inherited<'_, RetryBlock> {
    fn retry(&self) -> Option<RetryConfig> {
        let usual_backoff = Backoff::constant(Duration::from_millis(500));
        let retry = RetryConfig {
            retries: self.get(|it| it.attempts).unwrap_or(3) - 1,
            backoff: self.get(|it| it.backoff).unwrap_or(usual_backoff),
            budget: None,
            ..RetryConfig::default()
        };
        (retry.retries > 0).then_some(retry)
    }
}

struct RateLimiterBlock {
    permits: Option<u32>,
    period: Option<Duration>,
    max_wait: Option<Duration>,
}

impl Block for RateLimiterBlock {
    fn read(node: &Node<'_>) -> Self {
        check_switches(
            node,
            &[
                "subscribeForEvents",
                "registerHealthIndicator",
                "allowHealthIndicatorToFail",
            ],
        );
        let old_period = legacy(
            node,
            "limitRefreshPeriodInMillis",
            "limitRefreshPeriod",
            positive_duration,
        );
        let old_wait = legacy(node, "timeoutInMillis", "timeoutDuration", duration);
        Self {
            permits: node.get("limitForPeriod").parse(count),
            period: time(node, "limitRefreshPeriod", positive_duration).or(old_period),
            max_wait: time(node, "timeoutDuration", duration).or(old_wait),
        }
    }
}

impl Inherited<'_, RateLimiterBlock> {
    fn rate_limiter(&self, node: &Node<'_>) -> Option<RateLimiterConfig> {
        let permits = self.get(|it| it.permits).unwrap_or(50);
        let period = (self.get(|it| it.period)).unwrap_or(Duration::from_nanos(500));
        let limiter = RateLimiterConfig {
            // The library allows at most one permit a nanosecond. A higher rate is lowered to that,
            // which is as good as no limit.
            rate: Rate::new(permits, period.max(Duration::from_nanos(permits.into()))),
            max_wait: self.get(|it| it.max_wait).unwrap_or(Duration::from_secs(5)),
        };
        accepted(limiter.builder().build(), node).map(|_| limiter)
    }
}

struct BulkheadBlock {
    calls: Option<u32>,
    max_wait: Option<Duration>,
}

impl Block for BulkheadBlock {
    fn read(node: &Node<'_>) -> Self {
        check_switches(node, &["fairCallHandlingEnabled"]);
        let old_calls = legacy(node, "maxConcurrentCall", "maxConcurrentCalls", count);
        let old_wait = legacy(node, "maxWaitTime", "maxWaitDuration", duration);
        Self {
            calls: node.get("maxConcurrentCalls").parse(count).or(old_calls),
            max_wait: time(node, "maxWaitDuration", duration).or(old_wait),
        }
    }
}

impl Inherited<'_, BulkheadBlock> {
    fn bulkhead(&self) -> BulkheadConfig {
        let calls = self.get(|it| it.calls).unwrap_or(25);
        BulkheadConfig::new(calls, None, self.get(|it| it.max_wait))
    }
}

/// A thread pool, which becomes a bulkhead with a slot for each thread.
struct PoolBlock {
    threads: Option<u32>,
    queue: Option<u32>,
}

impl Block for PoolBlock {
    fn read(node: &Node<'_>) -> Self {
        warn_of_java_classes(
            node,
            &["contextPropagators"],
            "calls stay on their own thread or task",
        );
        node.get("coreThreadPoolSize").parse(count);
        time(node, "keepAliveDuration", duration);
        Self {
            threads: node.get("maxThreadPoolSize").parse(count),
            queue: node.get("queueCapacity").parse(whole(0, u32::MAX)),
        }
    }
}

impl Inherited<'_, PoolBlock> {
    fn bulkhead(&self) -> BulkheadConfig {
        let cores = std::thread::available_parallelism().map_or(1, NonZeroUsize::get);
        let cores = cores.try_into().unwrap_or(u32::MAX);
        let threads = self.get(|it| it.threads).unwrap_or(cores);
        BulkheadConfig::new(threads, self.get(|it| it.queue).or(Some(100)), None)
    }
}
