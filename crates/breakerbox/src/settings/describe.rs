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
    let setting = |label, text, fields| Setting {
        label,
        text,
        fields,
    };
    let count = |label, name, count: Option<u32>| {
        setting(
            label,
            count.map(|count| count.to_string()),
            vec![(name, count.into())],
        )
    };
    let limit = |label, name, limit: Option<Duration>| {
        let text = limit.filter(|limit| *limit != Duration::MAX).map(time);
        setting(label, text, vec![(name, limit.into())])
    };
    let judges_rate = settings.window().is_some() || settings.evidence().is_some();
    let (threshold, slow) = (
        judges_rate.then(|| settings.threshold()),
        settings.slow_calls(),
    );
    let min_calls = settings.window().map(|window| match window {
        Window::Count(calls) => settings.min_requests().min(calls),
        _ => settings.min_requests(),
    });
    let (cooldown, probes) = (settings.cooldown(), settings.half_open_max());
    let mut cooldown_text = describe_backoff(cooldown);
    if cooldown.factor() != 1.0 && settings.verdict() == Verdict::Evidence {
        cooldown_text += ", shorter in busy traffic";
    }
    let (verdict, probes_text) = match settings.verdict() {
        Verdict::AllSucceed => ("all-succeed", format!("{probes}, and none may fail")),
        Verdict::Rate => ("rate", format!("{probes}, judged by their rate")),
        Verdict::Evidence => (
            "evidence",
            format!("up to {probes} at once, judged by their evidence"),
        ),
    };
    let max_retry_after = Some(settings.max_retry_after()).filter(|limit| !limit.is_zero());
    let mut streak = count(
        "Failures in a row",
        "consecutive_failures",
        settings.consecutive_failures(),
    );
    if let Some(failures) = settings.quiet_streak() {
        streak.text = Some(format!("{failures}, while calls are few"));
    }
    let mut lease = limit(
        "Probe lease",
        "probe_lease_ms",
        Some(settings.probe_lease()),
    );
    if !settings.has_fixed_probe_lease() {
        lease.text = lease
            .text
            .map(|longest| format!("learned, up to {longest}"));
    }
    let mut abandoned = limit(
        "Abandoned after",
        "abandoned_after_ms",
        Some(settings.abandoned_after()),
    );
    let is_fixed = settings.has_fixed_abandoned_after();
    abandoned.text = if is_fixed {
        abandoned.text
    } else {
        Some("learned".into())
    };
    (abandoned.fields).push((
        "abandoned_after",
        if is_fixed { "fixed" } else { "learned" }.into(),
    ));
    vec![
        setting(
            "Threshold",
            threshold.map(|rate| format!("{} of calls fail", percent(rate))),
            fields!["failure_rate": threshold],
        ),
        window(settings.window()),
        count("Minimum calls", "min_calls", min_calls),
        setting(
            "Slow calls",
            slow.map(|(limit, rate)| format!("{} take over {}", percent(rate), time(limit))),
            fields![
                "slow_call_ms": slow.map(|(limit, _)| limit),
                "slow_call_rate": slow.map(|(_, rate)| rate),
            ],
        ),
        streak,
        count("Evidence limit", "evidence", settings.evidence()),
        setting(
            "Cooldown",
            Some(cooldown_text),
            fields![
                "cooldown_ms": cooldown.base(),
                "cooldown_factor": cooldown.factor(),
                "cooldown_max_ms": cooldown.max(),
                "cooldown_jitter": cooldown.jitter(),
            ],
        ),
        limit("Longest Retry-After", "max_retry_after_ms", max_retry_after),
        setting(
            "Probes",
            Some(probes_text),
            fields!["half_open": probes, "verdict": verdict],
        ),
        limit(
            "Half-open timeout",
            "half_open_timeout_ms",
            settings.half_open_timeout(),
        ),
        lease,
        abandoned,
    ]
}

fn window(window: Option<Window>) -> Setting {
    let (kind, size, buckets) = match window {
        Some(Window::Count(calls)) => ("count", Field::from(calls), None),
        Some(Window::Time { length, buckets }) => ("time", Field::Time(length), Some(buckets)),
        Some(Window::Fixed(length)) => ("time", Field::Time(length), None),
        None => ("none", Field::Absent, None),
    };
    Setting {
        label: "Window",
        text: window.map(|window| match window {
            Window::Count(calls) => format!("last {calls} calls"),
            Window::Time { length, buckets } => {
                format!("last {}, in {buckets} buckets", time(length))
            }
            Window::Fixed(length) => format!("starts again every {}", time(length)),
        }),
        fields: fields!["window": kind, "size": size, "buckets": buckets],
    }
}

/// A schedule of waits in words.
fn describe_backoff(backoff: Backoff) -> String {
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

fn percent(share: f64) -> String {
    format!("{}%", (share * 1e8).round() / 1e6)
}

fn time(duration: Duration) -> String {
    Field::Time(duration).to_string()
}
