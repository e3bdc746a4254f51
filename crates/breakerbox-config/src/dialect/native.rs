//! `breakerbox.breakers`: a preset, then any setting of the library under its own name.

use std::time::Duration;

use breakerbox::{Backoff, Jitter, Mode, Settings, Verdict, Window};

use super::validation::validated;
use crate::BreakerConfig;
use crate::source::Node;
use crate::source::scalar::{
    choice, count, duration, growth_factor, or_off, positive_duration, rate,
};

pub(super) fn breaker(node: &Node<'_>, base: BreakerConfig) -> BreakerConfig {
    let modes = [
        ("auto", Mode::Auto),
        ("forced-open", Mode::ForcedOpen),
        ("disabled", Mode::Disabled),
        ("metrics-only", Mode::MetricsOnly),
    ];
    let breaker = BreakerConfig {
        settings: settings(node, base.settings),
        mode: node.get("mode").parse(choice(&modes)).unwrap_or(base.mode),
    };
    node.reject_unknown_keys();
    breaker
}

/// Applies the block's keys to the block's preset, or to `base` if there is no preset. The caller
/// reports unknown keys.
pub fn settings(node: &Node<'_>, base: Settings) -> Settings {
    let consecutive = Settings::consecutive(5, Duration::from_secs(5));
    let presets = [
        ("default", Settings::default()),
        ("adaptive", Settings::adaptive()),
        ("hystrix", Settings::hystrix()),
        ("resilience4j", Settings::resilience4j()),
        ("consecutive", consecutive),
    ];
    let base = node.get("preset").parse(choice(&presets)).unwrap_or(base);
    let settings = recovery(node, trip_rules(node, base.clone()));
    validated(settings, node).unwrap_or(base)
}

/// Settings to which a block's keys are applied in turn.
struct Overlay(Settings);

impl Overlay {
    /// Calls `set` if the key was there.
    fn set<T>(self, value: Option<T>, set: impl FnOnce(Settings, T) -> Settings) -> Self {
        match value {
            Some(value) => Self(set(self.0, value)),
            None => self,
        }
    }

    /// As [`set`](Self::set), for a rule that the key may also turn off.
    fn rule<T>(
        self,
        value: Option<Option<T>>,
        on: impl FnOnce(Settings, T) -> Settings,
        off: impl FnOnce(Settings) -> Settings,
    ) -> Self {
        self.set(value, |settings, value| match value {
            Some(value) => on(settings, value),
            None => off(settings),
        })
    }
}

fn trip_rules(node: &Node<'_>, settings: Settings) -> Settings {
    use Settings as S;
    let inherited = settings.slow_calls();
    let slow = section(&node.get("slow-calls"), inherited, |block| {
        let (inherited_limit, inherited_rate) = inherited.unzip();
        let rate = block.get("rate").parse(rate).or(inherited_rate);
        let limit = required(block, "duration", "2s", inherited_limit, |it| {
            it.duration(positive_duration)
        })?;
        Some((limit, rate.unwrap_or(0.5)))
    });
    let slow = Some(slow).filter(|slow| slow.is_some() || inherited.is_some());
    let with_slow_calls = |settings: S, (limit, rate)| settings.with_slow_calls(limit, rate);
    let evidence = node.get("evidence").parse(or_off(count));
    let window = node.get("window").parse(or_off(window));
    let streak = node.get("consecutive-failures").parse(or_off(count));
    let overlay = Overlay(settings)
        // Evidence is set first, because setting a threshold adds a window unless evidence is on.
        .rule(evidence, S::with_evidence, S::without_evidence)
        .set(node.get("threshold").parse(rate), S::with_threshold)
        .set(node.get("min-requests").parse(count), S::with_min_requests)
        // The window is set after the threshold and the minimum, because setting either would turn
        // the window on again.
        .rule(window, S::with_window, S::without_window)
        .rule(
            streak,
            S::with_consecutive_failures,
            S::without_consecutive_failures,
        )
        .rule(slow, with_slow_calls, S::without_slow_calls);
    overlay.0
}

fn recovery(node: &Node<'_>, settings: Settings) -> Settings {
    use Settings as S;
    let verdicts = [
        ("all-succeed", Verdict::AllSucceed),
        ("rate", Verdict::Rate),
        ("evidence", Verdict::Evidence),
    ];
    let inherited = settings.cooldown();
    let cooldown = backoff(&node.get("cooldown"), inherited, positive_duration);
    let probes = node.get("half-open-max").parse(count);
    let verdict = node.get("verdict").parse(choice(&verdicts));
    let limit = |key| node.get(key).limit();
    let retry_after = limit("max-retry-after").map(Option::unwrap_or_default);
    let or_never = |key| limit(key).map(|limit| limit.unwrap_or(Duration::MAX));
    let overlay = Overlay(settings)
        .set(cooldown, S::with_cooldown)
        .set(probes, S::with_half_open_max)
        .set(verdict, S::with_verdict)
        .set(retry_after, S::with_max_retry_after)
        .rule(
            limit("half-open-timeout"),
            S::with_half_open_timeout,
            S::without_half_open_timeout,
        )
        .set(or_never("probe-lease"), S::with_probe_lease)
        .set(or_never("abandoned-after"), S::with_abandoned_after);
    overlay.0
}

/// `10s`, `10s in 5 buckets`, `10s fixed` or `100 calls`.
fn window(text: &str) -> Result<Window, String> {
    let text = text.to_ascii_lowercase();
    let before = |ending| text.strip_suffix(ending).map(str::trim);
    // A bare number could be calls or milliseconds.
    let length = |text: &str| {
        positive_duration(text)
            .ok()
            .filter(|_| text.contains(char::is_alphabetic))
    };
    let window = if let Some(calls) = before("calls").or(before("call")) {
        count(calls).ok().map(Window::count)
    } else if let Some(time) = before("fixed") {
        length(time).map(Window::fixed)
    } else if let Some((time, buckets)) =
        (before("buckets").or(before("bucket"))).and_then(|text| text.split_once(" in "))
    {
        length(time.trim())
            .zip(count(buckets.trim()).ok())
            .map(|(time, buckets)| Window::buckets(time, buckets))
    } else {
        length(&text).map(Window::time)
    };
    let window =
        window.ok_or("is not a window; write 10s, 100 calls, 10s in 5 buckets, 10s fixed")?;
    let checked = Settings::default().with_window(window).validate();
    checked
        .map(|()| window)
        .map_err(|error| format!("is not allowed ({error}); write a smaller window"))
}

/// Reads one duration as a constant delay, or a block of keys that change `inherited`. Returns
/// `None` if the key is not set.
pub(super) fn backoff(
    node: &Node<'_>,
    inherited: Backoff,
    delay: fn(&str) -> Result<Duration, String>,
) -> Option<Backoff> {
    if !node.exists() || node.is_scalar() {
        return node.duration(delay).map(Backoff::constant);
    }
    // An earlier file may give one duration, to which a later file adds keys.
    let inherited = node
        .without_named_children()
        .duration(delay)
        .map_or(inherited, Backoff::constant);
    let block = node.without_value();
    let base = block
        .get("base")
        .duration(delay)
        .unwrap_or(inherited.base());
    let max = block.get("max").duration(or_off(duration));
    // A maximum only makes sense for a delay that grows, so a maximum makes a constant delay
    // double.
    let usual_factor = if max.flatten().is_some() && inherited.factor() == 1.0 {
        2.0
    } else {
        inherited.factor()
    };
    let factor = block.get("factor").parse(growth_factor);
    let jitter = block.get("jitter").parse(jitter);
    let backoff = Backoff::exponential(base)
        .with_factor(factor.unwrap_or(usual_factor))
        .with_jitter(jitter.unwrap_or(inherited.jitter()));
    block.reject_unknown_keys();
    let max = max.unwrap_or(inherited.max().map(|max| max.max(base)));
    Some(max.map_or(backoff, |max| backoff.with_max(max)))
}

fn jitter(text: &str) -> Result<Jitter, String> {
    let named = choice(&[
        ("none", Jitter::None),
        ("off", Jitter::None),
        ("full", Jitter::Full),
        ("equal", Jitter::Equal),
    ])(text);
    named
        .or_else(|_| rate(text).map(Jitter::Proportional))
        .map_err(|_| "is not a jitter; write none, full, equal, or a share such as 20%".into())
}

/// Reads a block of keys, or `off` in its place. Returns `inherited` if the block is absent or has
/// errors.
pub(super) fn section<T>(
    node: &Node<'_>,
    inherited: Option<T>,
    read: impl FnOnce(&Node<'_>) -> Option<T>,
) -> Option<T> {
    if !node.exists() {
        return inherited;
    }
    if node.is_scalar() && node.last_layer().is_set() {
        let keys_only = |_: &str| Err::<(), _>("is not allowed; write keys under it".to_owned());
        let is_off = node.parse(or_off(keys_only)).is_some();
        return inherited.filter(|_| !is_off);
    }
    // `retry: {}` asks for the defaults.
    let block = if node.is_scalar() {
        node.last_layer()
    } else {
        node.without_value()
    };
    let value = read(&block);
    block.reject_unknown_keys();
    value.or(inherited)
}

/// Returns the value of `key`, or else `inherited`. Reports an error if there is neither.
pub(super) fn required<T>(
    block: &Node<'_>,
    key: &'static str,
    example: &str,
    inherited: Option<T>,
    read: impl FnOnce(&Node<'_>) -> Option<T>,
) -> Option<T> {
    let node = block.get(key);
    let value = block.unless_errors(|| read(&node))?.or(inherited);
    if value.is_none() {
        block.error(format!("has no {key}; add one, such as `{key}: {example}`"));
    }
    value
}
