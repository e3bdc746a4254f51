//! Reads `hystrix.command.*` and `hystrix.threadpool.*`. As in Hystrix, keys must be spelled
//! exactly.

use std::collections::BTreeMap;
use std::time::Duration;

use breakerbox::{Mode, Settings, Window};

use super::validation::validated;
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

/// The keys of a command that are accepted, but have no effect in breakerbox.
const KEYS_WITHOUT_EFFECT: &[&str] = &[
    "execution.isolation.thread.interruptOnTimeout",
    "execution.isolation.thread.interruptOnFutureCancel",
    "execution.isolation.thread.interruptOnCancel",
    "fallback.enabled",
    "fallback.isolation.semaphore.maxConcurrentRequests",
    "metrics.healthSnapshot.intervalInMilliseconds",
    "metrics.rollingPercentile",
    "requestCache.enabled",
    "requestLog.enabled",
];

pub struct Hystrix<'a> {
    commands: BTreeMap<String, Node<'a>>,
    pools: BTreeMap<String, Node<'a>>,
}

/// The blocks of keys that apply to one name, nearest first.
struct InheritedKeys<'m, 'a>(Vec<&'m Node<'a>>);

impl InheritedKeys<'_, '_> {
    /// The value of `key` in the nearest block that sets the key.
    fn parse<T>(&self, key: &'static str, parse: impl Fn(&str) -> Result<T, String>) -> Option<T> {
        self.0.iter().find_map(|block| block.get(key).parse(&parse))
    }
}

/// The block `name`, and then the block `default`.
fn keys_of<'m, 'a>(blocks: &'m BTreeMap<String, Node<'a>>, name: &str) -> InheritedKeys<'m, 'a> {
    let found = [name, "default"].into_iter().flat_map(|it| blocks.get(it));
    InheritedKeys(found.collect())
}

impl<'a> Hystrix<'a> {
    pub(super) fn read(node: &Node<'a>) -> Self {
        let is_group = |segment: &str| COMMAND_GROUPS.iter().any(|group| same_name(group, segment));
        let commands = node.get("command").named_up_to(is_group, 1).into_iter();
        let pools = node.get("threadpool").named().into_iter();
        let hystrix = Self {
            commands: commands.map(|(name, it)| (name, it.exact())).collect(),
            pools: pools.map(|(name, it)| (name.into(), it.exact())).collect(),
        };
        // Resolving a block marks each of its known keys, so that the other keys can be reported as
        // unknown.
        for (name, command) in &hystrix.commands {
            _ = (hystrix.breaker(name), hystrix.pipeline(name));
            command.accept(KEYS_WITHOUT_EFFECT);
            command.report_unknown_keys(Severity::Warning);
        }
        for (name, pool) in &hystrix.pools {
            hystrix.pool(name);
            pool.accept(&["keepAliveTimeMinutes", "metrics.rollingStats"]);
            pool.report_unknown_keys(Severity::Warning);
        }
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
        (self.commands.iter()).map(|(name, node)| (name.as_str(), node))
    }

    /// The breaker of this command, declared or not.
    pub fn breaker(&self, name: &str) -> BreakerConfig {
        let keys = keys_of(&self.commands, name);
        let threshold = keys.parse("circuitBreaker.errorThresholdPercentage", percentage);
        let volume = keys.parse("circuitBreaker.requestVolumeThreshold", whole(0, u32::MAX));
        let buckets = keys.parse("metrics.rollingStats.numBuckets", count);
        let window = keys.parse("metrics.rollingStats.timeInMilliseconds", millis);
        let window = window.unwrap_or(Duration::from_secs(10));
        let settings = Settings::hystrix()
            .with_threshold(threshold.unwrap_or(0.5))
            .with_window(Window::buckets(window, buckets.unwrap_or(10)))
            // No rate can be judged before the first result, so a minimum of 0 is the same as 1.
            .with_min_requests(volume.unwrap_or(20).max(1));
        let sleep = keys.parse("circuitBreaker.sleepWindowInMilliseconds", millis);
        let settings = sleep.into_iter().fold(settings, Settings::with_cooldown);
        let settings = keys.0.first().and_then(|node| validated(settings, node));
        let switches = [
            "circuitBreaker.enabled",
            "circuitBreaker.forceOpen",
            "circuitBreaker.forceClosed",
        ];
        BreakerConfig {
            settings: settings.unwrap_or_else(Settings::hystrix),
            mode: match switches.map(|key| keys.parse(key, boolean)) {
                [Some(false), _, _] => Mode::Disabled,
                [_, Some(true), _] => Mode::ForcedOpen,
                [_, _, Some(true)] => Mode::MetricsOnly,
                _ => Mode::Auto,
            },
        }
    }

    pub(super) fn default_breaker(&self) -> Option<BreakerConfig> {
        (self.commands.contains_key("default")).then(|| self.breaker("default"))
    }

    pub fn timeout(&self, name: &str) -> Option<Duration> {
        let keys = keys_of(&self.commands, name);
        let timeout = keys.parse("execution.isolation.thread.timeoutInMilliseconds", millis);
        let is_on = keys.parse("execution.timeout.enabled", boolean);
        (is_on != Some(false)).then(|| timeout.unwrap_or(Duration::from_secs(1)))
    }

    pub fn semaphore(&self, name: &str) -> u32 {
        let key = "execution.isolation.semaphore.maxConcurrentRequests";
        keys_of(&self.commands, name)
            .parse(key, count)
            .unwrap_or(10)
    }

    pub(super) fn pipeline(&self, name: &str) -> PipelineConfig {
        let keys = keys_of(&self.commands, name);
        // In Hystrix, Java code picks a command's pool. Without that code, the command's own name
        // is the best guess.
        let pool = keys.parse("threadPoolKeyOverride", |text| Ok(text.to_owned()));
        let pool = self.pool(pool.as_deref().unwrap_or(name));
        let semaphore = BulkheadConfig::new(self.semaphore(name), None, None);
        let strategies = [("THREAD", pool), ("SEMAPHORE", semaphore)];
        let strategy = keys.parse("execution.isolation.strategy", choice(&strategies));
        PipelineConfig {
            timeout: self.timeout(name),
            bulkhead: strategy.or(Some(pool)),
            ..PipelineConfig::default()
        }
    }

    fn pool(&self, name: &str) -> BulkheadConfig {
        let keys = keys_of(&self.pools, name);
        let size = |key, least| keys.parse(key, whole(least, u32::MAX));
        let mut threads = size("coreSize", 0).unwrap_or(10);
        let most = size("maximumSize", 1).unwrap_or(10);
        if keys.parse("allowMaximumSizeToDivergeFromCoreSize", boolean) == Some(true) {
            threads = threads.max(most);
        }
        let queue = keys.parse("maxQueueSize", whole(-1, i32::MAX));
        let queue = queue.and_then(|size| u32::try_from(size).ok()).unwrap_or(0);
        let threshold = size("queueSizeRejectionThreshold", 0).unwrap_or(5);
        BulkheadConfig::new(threads.max(1), Some(queue.min(threshold)), None)
    }
}

fn millis(text: &str) -> Result<Duration, String> {
    let millis =
        count(text).map_err(|_| "is not allowed; write a whole number of milliseconds above 0")?;
    Ok(Duration::from_millis(millis.into()))
}
