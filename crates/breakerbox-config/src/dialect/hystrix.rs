//! `hystrix.command.*` and `hystrix.threadpool.*`. Hystrix has no relaxed names.

use std::collections::BTreeMap;
use std::time::Duration;

use breakerbox::{Mode, Settings, Window};

use super::validated;
use crate::pipeline::{BulkheadConfig, PipelineConfig};
use crate::source::scalar::{boolean, choice, count, percentage, whole};
use crate::source::{Node, same_name};
use crate::{BreakerConfig, Severity};

/// The segments that end a command's name, which may itself hold dots.
const COMMAND_GROUPS: [&str; 7] = [
    "circuitBreaker",
    "execution",
    "metrics",
    "fallback",
    "requestCache",
    "requestLog",
    "threadPoolKeyOverride",
];

pub struct Hystrix<'a> {
    commands: BTreeMap<String, (Node<'a>, Command)>,
    pools: BTreeMap<&'a str, Pool>,
}

struct Command {
    enabled: Option<bool>,
    force_open: Option<bool>,
    force_closed: Option<bool>,
    volume: Option<u32>,
    threshold: Option<f64>,
    sleep: Option<Duration>,
    window: Option<Duration>,
    buckets: Option<u32>,
    timeout_enabled: Option<bool>,
    timeout: Option<Duration>,
    uses_semaphore: Option<bool>,
    semaphore: Option<u32>,
    pool: Option<String>,
}

struct Pool {
    core_size: Option<u32>,
    maximum_size: Option<u32>,
    may_grow: Option<bool>,
    queue: Option<i32>,
    rejection_threshold: Option<u32>,
}

impl<'a> Hystrix<'a> {
    pub(super) fn read(node: &Node<'a>) -> Self {
        let is_group = |segment: &str| COMMAND_GROUPS.iter().any(|group| same_name(group, segment));
        let commands = node
            .get("command")
            .named_up_to(is_group, 1)
            .into_iter()
            .map(|(name, node)| {
                let node = node.exact();
                let command = Command::read(&node);
                (name, (node, command))
            });
        let pools = node.get("threadpool").named().into_iter();
        let hystrix = Self {
            commands: commands.collect(),
            pools: pools
                .map(|(name, node)| (name, Pool::read(&node.exact())))
                .collect(),
        };
        node.accept(&[
            "dashboard",
            "metrics",
            "stream",
            "config",
            "shareSecurityContext",
        ]);
        node.report_unknown_keys(Severity::Warning);
        hystrix
    }

    pub(super) fn commands(&self) -> impl Iterator<Item = (&str, &Node<'a>)> {
        self.commands
            .iter()
            .map(|(name, (node, _))| (name.as_str(), node))
    }

    /// One property of the command `name`, or else of the default command.
    fn get<'s, T>(&'s self, name: &str, property: impl Fn(&'s Command) -> Option<T>) -> Option<T> {
        [name, "default"]
            .into_iter()
            .find_map(|name| property(&self.commands.get(name)?.1))
    }

    /// The breaker of this command, declared or not.
    pub fn breaker(&self, name: &str) -> BreakerConfig {
        let window = self
            .get(name, |c| c.window)
            .unwrap_or(Duration::from_secs(10));
        let settings = Settings::hystrix()
            .with_threshold(self.get(name, |c| c.threshold).unwrap_or(0.5))
            .with_window(Window::buckets(
                window,
                self.get(name, |c| c.buckets).unwrap_or(10),
            ))
            // No rate can be judged before the first result, so 0 and 1 are the same.
            .with_min_requests(self.get(name, |c| c.volume).unwrap_or(20).max(1));
        let sleep = self.get(name, |c| c.sleep);
        let settings = sleep.into_iter().fold(settings, Settings::with_cooldown);
        let declared = self
            .commands
            .get(name)
            .or_else(|| self.commands.get("default"));
        let settings = declared.and_then(|(node, _)| validated(settings, node));
        let mode = if self.get(name, |c| c.enabled) == Some(false) {
            Mode::Disabled
        } else if self.get(name, |c| c.force_open) == Some(true) {
            Mode::ForcedOpen
        } else if self.get(name, |c| c.force_closed) == Some(true) {
            Mode::MetricsOnly
        } else {
            Mode::Auto
        };
        BreakerConfig {
            settings: settings.unwrap_or_else(Settings::hystrix),
            mode,
        }
    }

    pub(super) fn default_breaker(&self) -> Option<BreakerConfig> {
        self.commands
            .contains_key("default")
            .then(|| self.breaker("default"))
    }

    pub fn timeout(&self, name: &str) -> Option<Duration> {
        let timeout = self
            .get(name, |c| c.timeout)
            .unwrap_or(Duration::from_secs(1));
        self.get(name, |c| c.timeout_enabled)
            .unwrap_or(true)
            .then_some(timeout)
    }

    pub fn semaphore(&self, name: &str) -> u32 {
        self.get(name, |c| c.semaphore).unwrap_or(10)
    }

    pub(super) fn pipeline(&self, name: &str) -> PipelineConfig {
        let bulkhead = if self.get(name, |c| c.uses_semaphore) == Some(true) {
            BulkheadConfig::with_queue(self.semaphore(name), 0)
        } else {
            // Java code names a command's pool, so the likeliest name has to do.
            self.pool(self.get(name, |c| c.pool.as_deref()).unwrap_or(name))
        };
        PipelineConfig {
            timeout: self.timeout(name),
            bulkhead: Some(bulkhead),
            ..PipelineConfig::default()
        }
    }

    fn pool(&self, name: &str) -> BulkheadConfig {
        let pools = || {
            [name, "default"]
                .into_iter()
                .filter_map(|name| self.pools.get(name))
        };
        let mut threads = pools().find_map(|pool| pool.core_size).unwrap_or(10);
        if pools().find_map(|pool| pool.may_grow) == Some(true) {
            threads = threads.max(pools().find_map(|pool| pool.maximum_size).unwrap_or(10));
        }
        let queue = pools()
            .find_map(|pool| pool.queue)
            .and_then(|size| u32::try_from(size).ok());
        let threshold = pools()
            .find_map(|pool| pool.rejection_threshold)
            .unwrap_or(5);
        BulkheadConfig::with_queue(threads.max(1), queue.unwrap_or(0).min(threshold))
    }
}

fn millis(text: &str) -> Result<Duration, String> {
    let millis =
        count(text).map_err(|_| "is not allowed; write a whole number of milliseconds above 0")?;
    Ok(Duration::from_millis(millis.into()))
}

impl Command {
    fn read(node: &Node<'_>) -> Self {
        let strategies = [("THREAD", false), ("SEMAPHORE", true)];
        let command = Self {
            enabled: node.get("circuitBreaker.enabled").parse(boolean),
            force_open: node.get("circuitBreaker.forceOpen").parse(boolean),
            force_closed: node.get("circuitBreaker.forceClosed").parse(boolean),
            volume: node
                .get("circuitBreaker.requestVolumeThreshold")
                .parse(whole(0, u32::MAX)),
            threshold: node
                .get("circuitBreaker.errorThresholdPercentage")
                .parse(percentage),
            sleep: node
                .get("circuitBreaker.sleepWindowInMilliseconds")
                .parse(millis),
            window: node
                .get("metrics.rollingStats.timeInMilliseconds")
                .parse(millis),
            buckets: node.get("metrics.rollingStats.numBuckets").parse(count),
            timeout_enabled: node.get("execution.timeout.enabled").parse(boolean),
            timeout: node
                .get("execution.isolation.thread.timeoutInMilliseconds")
                .parse(millis),
            uses_semaphore: node
                .get("execution.isolation.strategy")
                .parse(choice(&strategies)),
            semaphore: node
                .get("execution.isolation.semaphore.maxConcurrentRequests")
                .parse(count),
            pool: node
                .get("threadPoolKeyOverride")
                .value()
                .map(|value| value.text().to_owned()),
        };
        node.accept(&[
            "execution.isolation.thread.interruptOnTimeout",
            "execution.isolation.thread.interruptOnFutureCancel",
            "execution.isolation.thread.interruptOnCancel",
            "fallback.enabled",
            "fallback.isolation.semaphore.maxConcurrentRequests",
            "metrics.healthSnapshot.intervalInMilliseconds",
            "metrics.rollingPercentile",
            "requestCache.enabled",
            "requestLog.enabled",
        ]);
        node.report_unknown_keys(Severity::Warning);
        command
    }
}

impl Pool {
    fn read(node: &Node<'_>) -> Self {
        let pool = Self {
            core_size: node.get("coreSize").parse(whole(0, u32::MAX)),
            maximum_size: node.get("maximumSize").parse(count),
            may_grow: node
                .get("allowMaximumSizeToDivergeFromCoreSize")
                .parse(boolean),
            queue: node.get("maxQueueSize").parse(whole(-1, i32::MAX)),
            rejection_threshold: node
                .get("queueSizeRejectionThreshold")
                .parse(whole(0, u32::MAX)),
        };
        node.accept(&["keepAliveTimeMinutes", "metrics.rollingStats"]);
        node.report_unknown_keys(Severity::Warning);
        pool
    }
}
