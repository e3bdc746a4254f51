//! `resilience4j.circuitbreaker`.

use std::time::Duration;

use breakerbox::{Backoff, Mode, Settings, Window};

use super::keys::{
    GROWTH_SWITCHES, backoff, check_switches, legacy, renamed_count, renamed_time, time,
    warn_of_java_classes,
};
use crate::BreakerConfig;
use crate::dialect::inherited::InheritedKeys;
use crate::source::Node;
use crate::source::scalar::{choice, count, duration, percentage, positive_duration};

/// The library has yet to validate the settings that are returned.
pub(super) fn read(keys: &InheritedKeys<'_, '_>) -> BreakerConfig {
    read_keys_without_effect(keys);
    // The legacy ring stands for a count window of that size, with the same minimum.
    let successors = "slidingWindowSize and minimumNumberOfCalls";
    let ring = |block: &Node<'_>| legacy(block, "ringBufferSizeInClosedState", successors, count);
    let calls = |key| keys.find(|block| block.get(key).parse(count).or(ring(block)));
    let size = calls("slidingWindowSize").unwrap_or(100);
    let types = [("COUNT_BASED", false), ("TIME_BASED", true)];
    let is_time_based = keys.find(|block| {
        let written = block.get("slidingWindowType").parse(choice(&types));
        written.or(ring(block).map(|_| false))
    });
    let minute = Duration::from_secs(60);
    let slow = keys.find(|it| time(it, "slowCallDurationThreshold", positive_duration));
    let slow_rate = keys.parse("slowCallRateThreshold", percentage);
    let probes_key = "permittedNumberOfCallsInHalfOpenState";
    let probes = keys.find(|it| renamed_count(it, probes_key, "ringBufferSizeInHalfOpenState"));
    let mut settings = Settings::resilience4j()
        .with_threshold(
            keys.parse("failureRateThreshold", percentage)
                .unwrap_or(0.5),
        )
        .with_window(match is_time_based {
            Some(true) => Window::buckets(Duration::from_secs(size.into()), size),
            _ => Window::count(size),
        })
        .with_min_requests(calls("minimumNumberOfCalls").unwrap_or(100))
        .with_slow_calls(slow.unwrap_or(minute), slow_rate.unwrap_or(1.0))
        .with_cooldown(keys.find(read_cooldown).unwrap_or(minute.into()))
        .with_half_open_max(probes.unwrap_or(10));
    let half_open_timeout = keys.find(|it| time(it, "maxWaitDurationInHalfOpenState", duration));
    if let Some(timeout) = half_open_timeout.filter(|it| !it.is_zero()) {
        settings = settings.with_half_open_timeout(timeout);
    }
    let mode = keys.find(read_initial_state).unwrap_or(Mode::Auto);
    BreakerConfig { settings, mode }
}

fn read_cooldown(block: &Node<'_>) -> Option<Backoff> {
    let key = "waitDurationInOpenState";
    let wait = renamed_time(block, key, "waitInterval", positive_duration);
    let [exponential, randomized] = GROWTH_SWITCHES.map(|key| block.get(key));
    if exponential.is_true() && randomized.is_true() && wait.is_some() {
        randomized
            .error("cannot be combined with enableExponentialBackoff in a breaker; turn one off");
    }
    backoff(block, wait, key, "exponentialMaxWaitDurationInOpenState")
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
fn read_keys_without_effect(keys: &InheritedKeys<'_, '_>) {
    check_switches(
        keys,
        &[
            "automaticTransitionFromOpenToHalfOpenEnabled",
            "registerHealthIndicator",
            "allowHealthIndicatorToFail",
            "ignoreClassBindingExceptions",
        ],
    );

    let classes = [
        "recordExceptions",
        "ignoreExceptions",
        "recordFailurePredicate",
        "ignoreExceptionPredicate",
        "recordResultPredicate",
    ];
    let instead = "every error counts as a failure, unless a program's classifier says otherwise";
    warn_of_java_classes(keys, &classes, instead);
    for block in &keys.0 {
        block.accept(&["slidingWindowSynchronizationStrategy"]);
        if let Some(value) = block.get("transitionToStateAfterWaitDuration").value()
            && value.parse(choice(&[("OPEN", false), ("CLOSED", true)])) == Some(true)
        {
            value.warn(
                "is not supported: a half-open timeout always reopens the circuit; remove the key",
            );
        }
    }
}
