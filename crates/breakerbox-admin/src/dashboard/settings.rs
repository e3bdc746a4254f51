//! A breaker's settings in words.

use std::time::Duration;

use breakerbox::{Jitter, Settings, Verdict, Window};

use crate::reading::{Reading, percent};

/// Labels and values. Rules that are off are left out.
pub(super) fn describe(reading: &Reading) -> Vec<(&'static str, String)> {
    let settings = &reading.settings;
    let slow = settings.slow_calls();
    let streak = settings.consecutive_failures();
    let rows = [
        (
            "Threshold",
            reading
                .threshold()
                .map(|rate| format!("{} of calls fail", share(rate))),
        ),
        ("Window", settings.window().map(describe_window)),
        (
            "Minimum calls",
            reading.min_requests().map(|calls| calls.to_string()),
        ),
        (
            "Slow calls",
            slow.map(|(limit, rate)| format!("{} take over {}", share(rate), time(limit))),
        ),
        (
            "Failures in a row",
            streak.map(|failures| failures.to_string()),
        ),
        (
            "Evidence limit",
            settings.evidence().map(|limit| limit.to_string()),
        ),
        ("Cooldown", Some(describe_cooldown(settings))),
        ("Probes", Some(describe_probes(settings))),
        ("Half-open timeout", settings.half_open_timeout().map(time)),
        ("Probe lease", unless_off(settings.probe_lease())),
        ("Abandoned after", unless_off(settings.abandoned_after())),
    ];
    rows.into_iter()
        .filter_map(|(label, value)| Some((label, value?)))
        .collect()
}

fn describe_window(window: Window) -> String {
    match window {
        Window::Time { length, buckets } => format!("last {}, in {buckets} buckets", time(length)),
        Window::Count(calls) => format!("last {calls} calls"),
        Window::Fixed(length) => format!("starts again every {}", time(length)),
        other => format!("{other:?}"),
    }
}

fn describe_cooldown(settings: &Settings) -> String {
    let cooldown = settings.cooldown();
    let mut parts = vec![time(cooldown.base())];
    if cooldown.factor() != 1.0 {
        parts.push(format!("× {} at each reopening", cooldown.factor()));
        parts.extend(cooldown.max().map(|max| format!("at most {}", time(max))));
        if settings.verdict() == Verdict::Evidence {
            parts.push("shorter in busy traffic".to_owned());
        }
    }
    parts.extend(match cooldown.jitter() {
        Jitter::None => None,
        Jitter::Proportional(spread) => Some(format!("± {}", share(spread))),
        other => Some(format!("{other:?} jitter").to_lowercase()),
    });
    parts.join(", ")
}

fn describe_probes(settings: &Settings) -> String {
    let probes = settings.half_open_max();
    match settings.verdict() {
        Verdict::AllSucceed => format!("{probes}, and none may fail"),
        Verdict::Rate => format!("{probes}, judged by their rate"),
        Verdict::Evidence => format!("up to {probes} at once, judged by their evidence"),
        other => format!("{probes}, judged by {other:?}"),
    }
}

fn unless_off(duration: Duration) -> Option<String> {
    (duration != Duration::MAX).then(|| time(duration))
}

fn share(share: f64) -> String {
    format!("{}%", percent(Some(share)))
}

fn time(duration: Duration) -> String {
    if duration < Duration::from_secs(1) {
        format!("{} ms", duration.as_nanos() as f64 / 1e6)
    } else {
        format!("{} s", duration.as_millis() as f64 / 1e3)
    }
}
