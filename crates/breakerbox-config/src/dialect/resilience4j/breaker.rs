//! `resilience4j.circuitbreaker`.

use std::time::Duration;

use breakerbox::{Backoff, Mode, Settings, Window};

use super::inheritance::{Block, Inherited};
use super::keys::{BackoffKeys, check_switches, legacy, time, warn_of_java_classes};
use crate::BreakerConfig;
use crate::dialect::validation::validated;
use crate::source::Node;
use crate::source::scalar::{choice, count, duration, percentage, positive_duration};

pub(super) struct BreakerBlock {
    threshold: Option<f64>,
    slow_rate: Option<f64>,
    slow_duration: Option<Duration>,
    is_time_based: Option<bool>,
    window_size: Option<u32>,
    min_calls: Option<u32>,
    cooldown: Option<Backoff>,
    probes: Option<u32>,
    /// Zero means no timeout.
    half_open_timeout: Option<Duration>,
    mode: Option<Mode>,
}

impl Block for BreakerBlock {
    const NAMED_CONFIG_STANDS_ALONE: bool = true;

    fn read(node: &Node<'_>) -> Self {
        read_keys_without_effect(node);
        let successors = "slidingWindowSize and minimumNumberOfCalls";
        let ring = legacy(node, "ringBufferSizeInClosedState", successors, count);
        let probes_key = "permittedNumberOfCallsInHalfOpenState";
        let half_open_ring = legacy(node, "ringBufferSizeInHalfOpenState", probes_key, count);
        let types = [("COUNT_BASED", false), ("TIME_BASED", true)];
        Self {
            threshold: node.get("failureRateThreshold").parse(percentage),
            slow_rate: node.get("slowCallRateThreshold").parse(percentage),
            slow_duration: time(node, "slowCallDurationThreshold", positive_duration),
            is_time_based: (node.get("slidingWindowType").parse(choice(&types)))
                .or(ring.map(|_| false)),
            window_size: node.get("slidingWindowSize").parse(count).or(ring),
            min_calls: node.get("minimumNumberOfCalls").parse(count).or(ring),
            cooldown: read_cooldown(node),
            probes: node.get(probes_key).parse(count).or(half_open_ring),
            half_open_timeout: time(node, "maxWaitDurationInHalfOpenState", duration),
            mode: read_initial_state(node),
        }
    }
}

impl Inherited<'_, BreakerBlock> {
    /// Errors are reported at `node`, which is the nearest block. It is `None` if no block applies.
    pub(super) fn breaker(&self, node: Option<&Node<'_>>) -> BreakerConfig {
        let minute = Duration::from_secs(60);
        let size = self.get(|it| it.window_size).unwrap_or(100);
        let cooldown = self.get(|it| it.cooldown);
        let mut settings = Settings::resilience4j()
            .with_threshold(self.get(|it| it.threshold).unwrap_or(0.5))
            .with_window(match self.get(|it| it.is_time_based) {
                Some(true) => Window::buckets(Duration::from_secs(size.into()), size),
                _ => Window::count(size),
            })
            .with_min_requests(self.get(|it| it.min_calls).unwrap_or(100))
            .with_slow_calls(
                self.get(|it| it.slow_duration).unwrap_or(minute),
                self.get(|it| it.slow_rate).unwrap_or(1.0),
            )
            .with_cooldown(cooldown.unwrap_or(Backoff::constant(minute)))
            .with_half_open_max(self.get(|it| it.probes).unwrap_or(10));
        if let Some(timeout) = self
            .get(|it| it.half_open_timeout)
            .filter(|it| !it.is_zero())
        {
            settings = settings.with_half_open_timeout(timeout);
        }
        let settings = node.and_then(|node| validated(settings, node));
        BreakerConfig {
            settings: settings.unwrap_or_else(Settings::resilience4j),
            mode: self.get(|it| it.mode).unwrap_or(Mode::Auto),
        }
    }
}

fn read_cooldown(node: &Node<'_>) -> Option<Backoff> {
    let key = "waitDurationInOpenState";
    let old_wait = legacy(node, "waitInterval", key, positive_duration);
    let wait = time(node, key, positive_duration).or(old_wait);
    let growth = BackoffKeys::read(node, "exponentialMaxWaitDurationInOpenState");
    if growth.exponential && growth.randomized && wait.is_some() {
        let flag = node.get("enableRandomizedWait");
        flag.error("cannot be combined with enableExponentialBackoff in a breaker; turn one off");
    }
    growth.apply(node, key, wait)
}

fn read_initial_state(node: &Node<'_>) -> Option<Mode> {
    let states = [
        ("CLOSED", Some(Mode::Auto)),
        ("FORCED_OPEN", Some(Mode::ForcedOpen)),
        ("DISABLED", Some(Mode::Disabled)),
        ("METRICS_ONLY", Some(Mode::MetricsOnly)),
        ("OPEN", None),
        ("HALF_OPEN", None),
    ];
    let value = node.get("initialState").value()?;
    let mode = value.parse(choice(&states))?;
    if mode.is_none() {
        value.warn(
            "is not supported, so the breaker starts closed; FORCED_OPEN refuses calls until reset",
        );
    }
    mode.or(Some(Mode::Auto))
}

/// Checks the keys that have no effect in breakerbox.
fn read_keys_without_effect(node: &Node<'_>) {
    check_switches(
        node,
        &[
            "automaticTransitionFromOpenToHalfOpenEnabled",
            "registerHealthIndicator",
            "allowHealthIndicatorToFail",
            "ignoreClassBindingExceptions",
        ],
    );
    node.accept(&["slidingWindowSynchronizationStrategy"]);
    let classes = [
        "recordExceptions",
        "ignoreExceptions",
        "recordFailurePredicate",
        "ignoreExceptionPredicate",
        "recordResultPredicate",
    ];
    let instead = "every error counts as a failure, unless a program's classifier says otherwise";
    warn_of_java_classes(node, &classes, instead);
    if let Some(value) = node.get("transitionToStateAfterWaitDuration").value()
        && value.parse(choice(&[("OPEN", false), ("CLOSED", true)])) == Some(true)
    {
        value.warn(
            "is not supported: a half-open timeout always reopens the circuit; remove the key",
        );
    }
}
