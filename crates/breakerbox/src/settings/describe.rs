//! A breaker's settings as `breakerbox check`, its JSON and the dashboard show them. Each other
//! policy has a method `describe`.

use std::time::Duration;

use crate::field::{Field, Fields};
use crate::{Backoff, Jitter, Settings, Verdict, Window, fields};

/// One setting, or a few that belong together.
#[derive(Debug)]
pub struct Setting {
    /// The setting's name, for people.
    pub label: &'static str,
    /// The value in words, or `None` if the rule is off.
    pub text: Option<String>,
    /// The value as fields, for programs.
    pub fields: Fields,
}

/// Every setting, in the order that people read them in.
pub fn describe(settings: &Settings) -> Vec<Setting> {
    let mut all = Vec::new();
    let mut add = |label, text, fields| {
        all.push(Setting {
            label,
            text,
            fields,
        })
    };

    let judges_rate = settings.window().is_some() || settings.evidence().is_some();
    let threshold = judges_rate.then(|| settings.threshold());
    let text = threshold.map(|rate| format!("{} of calls fail", percent(rate)));
    add("Threshold", text, fields!["failure_rate": threshold]);

    let window = settings.window();
    add("Window", window.map(window_text), window_fields(window));

    let calls = window.map(|window| match window {
        Window::Count(calls) => settings.min_requests().min(calls),
        _ => settings.min_requests(),
    });
    add("Minimum calls", count(calls), fields!["min_calls": calls]);

    let slow = settings.slow_calls();
    let text = slow.map(|(limit, rate)| format!("{} take over {}", percent(rate), time(limit)));
    let (duration, rate) = slow.unzip();
    let fields = fields!["slow_call_ms": duration, "slow_call_rate": rate];
    add("Slow calls", text, fields);

    let streak = settings.consecutive_failures();
    let text = match settings.quiet_streak() {
        Some(failures) => Some(format!("{failures}, while calls are few")),
        None => count(streak),
    };
    let fields = fields!["consecutive_failures": streak];
    add("Failures in a row", text, fields);

    let evidence = settings.evidence();
    let fields = fields!["evidence": evidence];
    add("Evidence limit", count(evidence), fields);

    let cooldown = settings.cooldown();
    let mut text = backoff_text(cooldown);
    if cooldown.factor() != 1.0 && settings.verdict() == Verdict::Evidence {
        text += ", shorter in busy traffic";
    }
    let fields = fields![
        "cooldown_ms": cooldown.base(),
        "cooldown_factor": cooldown.factor(),
        "cooldown_max_ms": cooldown.max(),
        "cooldown_jitter": cooldown.jitter(),
    ];
    add("Cooldown", Some(text), fields);

    let pause = Some(settings.max_retry_after()).filter(|limit| !limit.is_zero());
    let fields = fields!["max_retry_after_ms": pause];
    add("Longest Retry-After", pause.and_then(limit), fields);

    let probes = settings.half_open_max();
    let (verdict, text) = match settings.verdict() {
        Verdict::AllSucceed => ("all-succeed", format!("{probes}, and none may fail")),
        Verdict::Rate => ("rate", format!("{probes}, judged by their rate")),
        Verdict::Evidence => (
            "evidence",
            format!("up to {probes} at once, judged by their evidence"),
        ),
    };
    let fields = fields!["half_open": probes, "verdict": verdict];
    add("Probes", Some(text), fields);

    let timeout = settings.half_open_timeout();
    let fields = fields!["half_open_timeout_ms": timeout];
    add("Half-open timeout", timeout.and_then(limit), fields);

    let lease = settings.probe_lease();
    let text = match settings.has_fixed_probe_lease() {
        true => limit(lease),
        false => Some(format!("learned, up to {}", time(lease))),
    };
    add("Probe lease", text, fields!["probe_lease_ms": lease]);

    let age = settings.abandoned_after();
    let (kind, text) = match settings.has_fixed_abandoned_after() {
        true => ("fixed", limit(age)),
        false => ("learned", Some("learned".into())),
    };
    let fields = fields!["abandoned_after_ms": age, "abandoned_after": kind];
    add("Abandoned after", text, fields);
    all
}

fn window_text(window: Window) -> String {
    match window {
        Window::Count(calls) => format!("last {calls} calls"),
        Window::Time { length, buckets } => format!("last {}, in {buckets} buckets", time(length)),
        Window::Fixed(length) => format!("starts again every {}", time(length)),
    }
}

fn window_fields(window: Option<Window>) -> Fields {
    let (kind, size, buckets) = match window {
        Some(Window::Count(calls)) => ("count", Field::from(calls), None),
        Some(Window::Time { length, buckets }) => ("time", Field::Time(length), Some(buckets)),
        Some(Window::Fixed(length)) => ("time", Field::Time(length), None),
        None => ("none", Field::Absent, None),
    };
    fields!["window": kind, "size": size, "buckets": buckets]
}

/// A schedule of waits in words.
fn backoff_text(backoff: Backoff) -> String {
    let mut parts = vec![time(backoff.base())];
    if backoff.factor() != 1.0 {
        parts.push(format!("× {} each time", backoff.factor()));
        parts.extend(backoff.max().map(|max| format!("at most {}", time(max))));
    }
    parts.extend(match backoff.jitter() {
        Jitter::None => None,
        Jitter::Full => Some("full jitter".into()),
        Jitter::Equal => Some("equal jitter".into()),
        Jitter::Proportional(spread) => Some(format!("± {}", percent(spread))),
    });
    parts.join(", ")
}

fn count(count: Option<u32>) -> Option<String> {
    count.map(|count| count.to_string())
}

/// A time limit in words, or `None` if it never applies.
fn limit(limit: Duration) -> Option<String> {
    (limit != Duration::MAX).then(|| time(limit))
}

fn percent(share: f64) -> String {
    format!("{}%", (share * 1e8).round() / 1e6)
}

fn time(duration: Duration) -> String {
    Field::Time(duration).to_string()
}
