//! Reads the kinds of key that several Resilience4j modules have.

use std::time::Duration;

use breakerbox::{Backoff, Jitter};

use crate::source::Node;
use crate::source::scalar::{boolean, growth_factor, number, positive_duration};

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

pub(super) fn warn_of_java_classes(block: &Node<'_>, keys: &[&'static str], instead: &str) {
    for node in keys.iter().map(|key| block.get(key)).filter(Node::is_set) {
        node.warn(format!("names Java classes, so it is ignored; {instead}"));
    }
}

/// Checks the values of switches that have no effect in breakerbox.
pub(super) fn check_switches(block: &Node<'_>, keys: &[&'static str]) {
    for key in keys {
        block.get(key).parse(boolean);
    }
}

/// The keys that make a breaker's or a retry's wait grow or vary.
pub(super) struct BackoffKeys {
    pub(super) exponential: bool,
    pub(super) randomized: bool,
    multiplier: f64,
    max: Option<Duration>,
    spread: f64,
}

impl BackoffKeys {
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

    /// Returns the schedule if `block` sets its own `wait`. As in Resilience4j, these keys do not
    /// act on an inherited wait.
    pub(super) fn apply(
        &self,
        block: &Node<'_>,
        wait_key: &str,
        wait: Option<Duration>,
    ) -> Option<Backoff> {
        let Some(wait) = wait else {
            if self.exponential || self.randomized {
                block.warn(format!(
                    "exponential and randomized waits need {wait_key} in the same block; add that key here"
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
