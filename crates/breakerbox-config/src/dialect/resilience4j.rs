//! `resilience4j.*`: the modules besides the breaker, and what they have in common.

use std::collections::BTreeMap;
use std::num::NonZeroUsize;
use std::time::Duration;

use breakerbox::{Backoff, Jitter, Rate};

use super::accepted;
use super::inheritance::{Block, Inherited, Module};
use super::resilience4j_breaker::BreakerBlock;
use crate::pipeline::{BulkheadConfig, PipelineConfig, RateLimiterConfig, RetryConfig};
use crate::source::Node;
use crate::source::scalar::{
    boolean, count, duration, growth_factor, number, positive_duration, whole,
};
use crate::{BreakerConfig, Severity};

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
        let keys = ["instances", "backends"];
        let modules = Self {
            breakers: Module::read(
                &module("circuitbreaker", "circuitBreakerAspectOrder"),
                &keys,
            ),
            time_limiters: Module::read(
                &module("timelimiter", "timeLimiterAspectOrder"),
                &keys[..1],
            ),
            retries: Module::read(&module("retry", "retryAspectOrder"), &keys),
            rate_limiters: Module::read(
                &module("ratelimiter", "rateLimiterAspectOrder"),
                &["instances", "limiters"],
            ),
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

/// Reads a duration. Keys below it, as in the widespread `seconds: 10`, never meant anything to
/// Spring, so they are a warning here and not an error.
pub(super) fn time(
    block: &Node<'_>,
    key: &'static str,
    parse: fn(&str) -> Result<Duration, String>,
) -> Option<Duration> {
    let node = block.get(key);
    if node.exists() && !node.is_scalar() {
        node.warn("keys under a duration are ignored; write it on one line, such as 10s");
        return None;
    }
    node.duration(parse)
}

/// Reads a key that Resilience4j has dropped, as its last release to know it did.
pub(super) fn legacy<T>(
    block: &Node<'_>,
    key: &'static str,
    successor: &str,
    parse: impl FnOnce(&str) -> Result<T, String>,
) -> Option<T> {
    let value = block.get(key).value()?;
    value.warn(format!(
        "is under a legacy key, which breakerbox reads but today's Resilience4j does not; use {successor}"
    ));
    value.parse(parse)
}

pub(super) fn warn_of_java_classes(block: &Node<'_>, keys: &[&'static str], instead: &str) {
    for node in keys.iter().map(|key| block.get(key)).filter(Node::is_set) {
        node.warn(format!("names Java classes, so it is ignored; {instead}"));
    }
}

pub(super) fn switches(block: &Node<'_>, keys: &[&'static str]) {
    for key in keys {
        block.get(key).parse(boolean);
    }
}

/// The keys that make a breaker's or a retry's wait grow or vary.
pub(super) struct Growth {
    pub(super) exponential: bool,
    pub(super) randomized: bool,
    multiplier: f64,
    max: Option<Duration>,
    spread: f64,
}

impl Growth {
    pub(super) fn read(block: &Node<'_>, max_key: &'static str) -> Self {
        let spread = |text: &str| match number(text)? {
            factor if (0.0..1.0).contains(&factor) => Ok(factor),
            _ => Err("is not allowed; write a number from 0 to below 1".into()),
        };
        let multiplier = block.get("exponentialBackoffMultiplier");
        let spread = block.get("randomizedWaitFactor").parse(spread);
        Self {
            exponential: block.get("enableExponentialBackoff").is_true(),
            randomized: block.get("enableRandomizedWait").is_true(),
            multiplier: multiplier.parse(growth_factor).unwrap_or(1.5),
            max: time(block, max_key, positive_duration),
            spread: spread.unwrap_or(0.5),
        }
    }

    /// The schedule, if `block` sets its own `wait`: the flags do not act on an inherited one.
    pub(super) fn apply(
        &self,
        block: &Node<'_>,
        wait_key: &str,
        wait: Option<Duration>,
    ) -> Option<Backoff> {
        let Some(wait) = wait else {
            if self.exponential || self.randomized {
                block.warn(format!(
                    "exponential and randomized waits need {wait_key} in the same block; add it here"
                ));
            }
            return None;
        };
        let backoff = if self.exponential {
            let start = self.max.map_or(wait, |max| wait.min(max));
            let backoff = Backoff::exponential(start).with_factor(self.multiplier);
            self.max.map_or(backoff, |max| backoff.with_max(max))
        } else {
            Backoff::constant(wait)
        };
        let varies = self.randomized && self.spread > 0.0;
        let jitter = varies.then_some(Jitter::Proportional(self.spread));
        Some(backoff.with_jitter(jitter.unwrap_or(Jitter::None)))
    }
}

struct TimeLimiterBlock {
    timeout: Option<Duration>,
}

impl Block for TimeLimiterBlock {
    fn read(node: &Node<'_>) -> Self {
        // Rust cancels a call by dropping it, whatever this says.
        switches(node, &["cancelRunningFuture"]);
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
        switches(node, &["failAfterMaxAttempts"]);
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
        let growth = Growth::read(node, "exponentialMaxWaitDuration");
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
        switches(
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
            // The library gives at most a permit a nanosecond, which is as good as no limit.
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
        switches(node, &["fairCallHandlingEnabled"]);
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
        let max_wait = self.get(|it| it.max_wait).unwrap_or_default();
        BulkheadConfig::with_wait(self.get(|it| it.calls).unwrap_or(25), max_wait)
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
        BulkheadConfig::with_queue(threads, self.get(|it| it.queue).unwrap_or(100))
    }
}
