//! Reads the kinds of key that several Resilience4j modules have.

use std::time::Duration;

use breakerbox::{Backoff, Jitter};

use crate::dialect::inherited::InheritedKeys;
use crate::source::Node;
use crate::source::scalar::{boolean, count, growth_factor, number, positive_duration};

pub(super) const GROWTH_SWITCHES: [&str; 2] = ["enableExponentialBackoff", "enableRandomizedWait"];

/// Reads a duration. Spring ignores keys below a duration, as in the widespread `seconds: 10`, so
/// such keys get a warning and not an error.
pub(super) fn time(
    block: &Node<'_>,
    key: &'static str,
    parse: fn(&str) -> Result<Duration, String>,
) -> Option<Duration> {
    let node = block.get(key);
    if node.exists() && !node.is_scalar() {
        node.warn("keys under a duration are ignored; write the duration on one line, such as 10s");
        return None;
    }
    node.duration(parse)
}

/// Reads a duration from `key`, or else from the legacy key `old`.
pub(super) fn renamed_time(
    block: &Node<'_>,
    key: &'static str,
    old: &'static str,
    parse: fn(&str) -> Result<Duration, String>,
) -> Option<Duration> {
    time(block, key, parse).or(legacy(block, old, key, parse))
}

/// Reads a count from `key`, or else from the legacy key `old`.
pub(super) fn renamed_count(block: &Node<'_>, key: &'static str, old: &'static str) -> Option<u32> {
    (block.get(key).parse(count)).or(legacy(block, old, key, count))
}

/// Reads a key that Resilience4j has dropped, with the meaning that the key last had, and warns of
/// it.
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

pub(super) fn warn_of_java_classes(
    keys: &InheritedKeys<'_, '_>,
    names: &[&'static str],
    instead: &str,
) {
    let nodes = names
        .iter()
        .flat_map(|name| keys.0.iter().map(|it| it.get(name)));
    for node in nodes.filter(Node::is_set) {
        node.warn(format!("names Java classes, so it is ignored; {instead}"));
    }
}

/// Checks the values of switches that have no effect in breakerbox.
pub(super) fn check_switches(keys: &InheritedKeys<'_, '_>, names: &[&'static str]) {
    for name in names {
        keys.parse(name, boolean);
    }
}

/// Reads the keys that make a breaker's or a retry's wait grow or vary. `wait` is the value of the
/// block's own `wait_key`. As in Resilience4j, these keys do not act on an inherited wait.
pub(super) fn backoff(
    block: &Node<'_>,
    wait: Option<Duration>,
    wait_key: &str,
    max_key: &'static str,
) -> Option<Backoff> {
    let spread = block
        .get("randomizedWaitFactor")
        .parse(|text| match number(text)? {
            factor if (0.0..1.0).contains(&factor) => Ok(factor),
            _ => Err("is not allowed; write a number from 0 to below 1".into()),
        });
    let [is_exponential, is_randomized] = GROWTH_SWITCHES.map(|key| block.get(key).is_true());
    let factor = block
        .get("exponentialBackoffMultiplier")
        .parse(growth_factor);
    let max = time(block, max_key, positive_duration);
    if wait.is_none() && (is_exponential || is_randomized) {
        block.warn(format!(
            "exponential and randomized waits need {wait_key} in the same block; add that key here"
        ));
    }
    let mut backoff = Backoff::constant(wait?);
    if is_exponential {
        let start = wait.into_iter().chain(max).min()?;
        backoff = Backoff::exponential(start).with_factor(factor.unwrap_or(1.5));
        backoff = max.into_iter().fold(backoff, Backoff::with_max);
    }
    let spread = Some(spread.unwrap_or(0.5)).filter(|spread| is_randomized && *spread > 0.0);
    Some(backoff.with_jitter(spread.map_or(Jitter::None, Jitter::Proportional)))
}
