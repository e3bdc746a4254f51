//! Replays the decisions recorded from other circuit breakers.

use std::collections::HashMap;
use std::time::Duration;

use breakerbox::{Backoff, Mode, Outcome, Settings, Verdict, Window};
use serde_json::Value;

use crate::support::{Rig, ms};

fn settings_of(json: &Value) -> Settings {
    let count = |value: &Value| value.as_u64().map(|n| n as u32);
    let time = |value: &Value| value.as_u64().map(ms);
    let base = time(&json["cooldown_ms"]).unwrap();
    let mut cooldown = Backoff::constant(base);
    if let Some(factor) = json["cooldown_factor"].as_f64() {
        cooldown = cooldown.with_factor(factor);
    }
    if let Some(max) = time(&json["cooldown_max_ms"]) {
        cooldown = cooldown.with_max(max);
    }
    let mut settings = match count(&json["consecutive_failures"]) {
        Some(failures) => Settings::consecutive(failures, base),
        None => {
            let window = &json["window"];
            let window = match (time(&window["time_ms"]), time(&window["fixed_ms"])) {
                (Some(length), _) => Window::buckets(length, count(&window["buckets"]).unwrap()),
                (_, Some(length)) => Window::fixed(length),
                _ => Window::count(count(&window["count"]).unwrap()),
            };
            Settings::default()
                .with_window(window)
                .with_threshold(json["threshold"].as_f64().unwrap())
                .with_min_requests(count(&json["min_requests"]).unwrap())
        }
    };
    if let Some(duration) = time(&json["slow_call_ms"]) {
        settings = settings.with_slow_calls(duration, json["slow_call_rate"].as_f64().unwrap());
    }
    if let Some(timeout) = time(&json["half_open_timeout_ms"]) {
        settings = settings.with_half_open_timeout(timeout);
    }
    settings
        .with_cooldown(cooldown)
        .with_half_open_max(count(&json["half_open_max"]).unwrap())
        .with_verdict(match json["verdict"].as_str().unwrap() {
            "all-succeed" => Verdict::AllSucceed,
            "rate" => Verdict::Rate,
            other => panic!("unknown verdict {other}"),
        })
        .with_probe_lease(Duration::MAX)
}

fn replay(scenario: &Value) {
    let Rig { breaker, clock, .. } = Rig::new(settings_of(&scenario["settings"]));
    let mut permits = HashMap::new();
    for (index, step) in scenario["steps"].as_array().unwrap().iter().enumerate() {
        let place = format!("{} step {index}: {step}", scenario["name"]);
        let number = |at: usize| step[at].as_u64().unwrap();
        match step[0].as_str().unwrap() {
            "wait" => {
                clock.advance(ms(number(1)));
                continue;
            }
            "counts" => {
                let seen = breaker.snapshot();
                let counts = (
                    seen.successes + seen.failures,
                    seen.failures,
                    seen.slow_calls,
                );
                assert_eq!(counts, (number(1), number(2), number(3)), "{place}");
                continue;
            }
            "acquire" => {
                let permit = breaker.try_acquire().ok();
                assert_eq!(permit.is_some(), step[2], "{place}");
                permits.extend(permit.map(|permit| (number(1), permit)));
            }
            "success" => permits.remove(&number(1)).unwrap().record(Outcome::Success),
            "failure" => permits.remove(&number(1)).unwrap().record(Outcome::Failure),
            "ignore" => permits.remove(&number(1)).unwrap().record(Outcome::Ignore),
            "reset" => breaker.reset(),
            "mode" => breaker.set_mode(match step[1].as_str().unwrap() {
                "forced-open" => Mode::ForcedOpen,
                "disabled" => Mode::Disabled,
                "metrics-only" => Mode::MetricsOnly,
                other => panic!("unknown mode {other}"),
            }),
            other => panic!("unknown step {other}"),
        }
        let expected = step.as_array().unwrap().last().unwrap();
        assert_eq!(breaker.state().to_string(), *expected, "{place}");
    }
}

fn replay_all(lines: &str) -> usize {
    lines
        .lines()
        .map(|line| replay(&serde_json::from_str(line).unwrap()))
        .count()
}

#[test]
fn decides_as_beauty() {
    assert_eq!(replay_all(include_str!("../traces/beauty.jsonl")), 60);
}

#[test]
fn decides_as_gobreaker() {
    assert_eq!(replay_all(include_str!("../traces/gobreaker.jsonl")), 50);
}

#[test]
fn decides_as_hystrix() {
    assert_eq!(replay_all(include_str!("../traces/hystrix.jsonl")), 40);
}

#[test]
fn decides_as_resilience4j() {
    assert_eq!(
        replay_all(include_str!("../traces/resilience4j.jsonl")),
        150
    );
}
