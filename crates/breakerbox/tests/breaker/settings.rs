//! Presets, and the range of each setting.

use std::time::Duration;

use breakerbox::{Backoff, Breaker, Jitter, Settings, Verdict, Window};

use crate::support::{ms, secs};

#[test]
fn the_presets_have_their_documented_values() {
    let summary = |s: Settings| {
        let rules = (
            s.threshold(),
            s.window(),
            s.min_requests(),
            s.consecutive_failures(),
            s.slow_calls(),
        );
        assert_eq!(
            (s.half_open_timeout(), s.probe_lease(), s.abandoned_after()),
            (None, secs(30), secs(1))
        );
        (rules, s.cooldown().delay(9), s.half_open_max(), s.verdict())
    };
    let ten_seconds = Some(Window::buckets(secs(10), 10));
    assert_eq!(
        summary(Settings::default()),
        (
            (0.5, ten_seconds, 10, None, None),
            secs(5),
            3,
            Verdict::AllSucceed
        )
    );
    assert_eq!(
        summary(Settings::hystrix()),
        (
            (0.5, ten_seconds, 20, None, None),
            secs(5),
            1,
            Verdict::AllSucceed
        )
    );
    assert_eq!(
        summary(Settings::resilience4j()),
        (
            (
                0.5,
                Some(Window::count(100)),
                100,
                None,
                Some((secs(60), 1.0))
            ),
            secs(60),
            10,
            Verdict::Rate
        )
    );
    assert_eq!(
        summary(Settings::consecutive(4, secs(7))),
        (
            (0.5, None, 10, Some(4), None),
            secs(7),
            1,
            Verdict::AllSucceed
        )
    );
}

#[test]
fn optional_rules_can_be_turned_off_again() {
    let on = Settings::default()
        .with_consecutive_failures(3)
        .with_slow_calls(secs(1), 0.5);
    let off = on
        .with_half_open_timeout(secs(1))
        .without_consecutive_failures()
        .without_slow_calls();
    // Turning the streak rule off also ends the rule for quiet hosts, as setting a minimum does.
    assert_eq!(
        off.without_half_open_timeout(),
        Settings::default().with_min_requests(10)
    );
}

#[test]
fn a_rate_set_on_a_streak_preset_is_judged() {
    let streak = || Settings::consecutive(3, secs(1));
    assert_eq!(
        streak().with_threshold(0.5).window(),
        Settings::default().window()
    );
    assert_eq!(
        streak().with_min_requests(5).window(),
        Settings::default().window()
    );
}

#[test]
fn an_invalid_setting_is_named_with_its_range() {
    let base = Settings::default;
    let (zero, backoff) = (Duration::ZERO, Backoff::exponential(secs(1)));
    let cases = [
        (
            base().with_threshold(f64::NAN),
            "threshold is NaN, but must be in (0, 1]",
        ),
        (
            base().with_threshold(0.0),
            "threshold is 0, but must be in (0, 1]",
        ),
        (
            base().with_threshold(1.01),
            "threshold is 1.01, but must be in (0, 1]",
        ),
        (
            base().with_window(zero),
            "window is 0, but must be longer than 0",
        ),
        (
            base().with_window(Window::fixed(zero)),
            "window is 0, but must be longer than 0",
        ),
        (
            base().with_window(Window::count(0)),
            "window is 0, but must be from 1 to 1000000",
        ),
        (
            base().with_window(Window::count(1_000_000_000)),
            "window is 1000000000, but must be from 1 to 1000000",
        ),
        (
            base().with_window(Window::buckets(secs(1), 0)),
            "window.buckets is 0, but must be from 1 to 100000",
        ),
        (base().without_window(), "window is off"),
        (
            Settings::consecutive(1, secs(1)).with_slow_calls(secs(1), 0.5),
            "window is off",
        ),
        (base().with_min_requests(0), "min_requests is 0"),
        (
            base().with_consecutive_failures(0),
            "consecutive_failures is 0",
        ),
        (
            base().with_slow_calls(zero, 0.5),
            "slow_calls.duration is 0",
        ),
        (
            base().with_slow_calls(secs(1), -0.5),
            "slow_calls.rate is -0.5",
        ),
        (base().with_cooldown(zero), "cooldown is 0"),
        (
            base().with_cooldown(backoff.with_factor(0.5)),
            "cooldown.factor is 0.5",
        ),
        (
            base().with_cooldown(backoff.with_factor(f64::INFINITY)),
            "cooldown.factor is inf",
        ),
        (
            base().with_cooldown(backoff.with_max(ms(5))),
            "cooldown.max is 5ms, but must be at least the first delay, 1s",
        ),
        (
            base().with_cooldown(backoff.with_jitter(Jitter::Proportional(1.5))),
            "cooldown.jitter is 1.5",
        ),
        (base().with_half_open_max(0), "half_open_max is 0"),
        (
            base().with_half_open_timeout(zero),
            "half_open_timeout is 0",
        ),
        (base().with_probe_lease(zero), "probe_lease is 0"),
        (base().with_abandoned_after(zero), "abandoned_after is 0"),
    ];
    for (settings, expected) in cases {
        let error = Breaker::builder().settings(settings).build().unwrap_err();
        assert!(error.to_string().starts_with(expected), "{error}");
        assert_eq!(error.setting(), expected.split(' ').next().unwrap());
    }
    assert_eq!(
        Breaker::builder()
            .name("x".repeat(1025))
            .build()
            .unwrap_err()
            .setting(),
        "name"
    );
}
