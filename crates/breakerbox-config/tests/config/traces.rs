//! The core replays decisions that were recorded under a library's own settings. Those settings,
//! written to a file, must give the breaker that it replays them on.

use breakerbox::{Backoff, Settings, Verdict, Window};
use serde_json::Value;

use crate::support::*;

fn recorded(json: &Value) -> Settings {
    let count = |value: &Value| value.as_u64().map(|number| u32::try_from(number).unwrap());
    let time = |value: &Value| value.as_u64().map(ms);
    let window = &json["window"];
    let cooldown = Backoff::exponential(time(&json["cooldown_ms"]).unwrap())
        .with_factor(json["cooldown_factor"].as_f64().unwrap_or(1.0));
    let mut settings = Settings::default()
        .with_threshold(json["threshold"].as_f64().unwrap())
        .with_window(match count(&window["count"]) {
            Some(calls) => Window::count(calls),
            None => Window::buckets(
                time(&window["time_ms"]).unwrap(),
                count(&window["buckets"]).unwrap(),
            ),
        })
        .with_min_requests(count(&json["min_requests"]).unwrap())
        .with_cooldown(
            time(&json["cooldown_max_ms"]).map_or(cooldown, |max| cooldown.with_max(max)),
        )
        .with_half_open_max(count(&json["half_open_max"]).unwrap())
        .with_verdict(if json["verdict"] == "rate" {
            Verdict::Rate
        } else {
            Verdict::AllSucceed
        });
    if let Some(limit) = time(&json["slow_call_ms"]) {
        settings = settings.with_slow_calls(limit, json["slow_call_rate"].as_f64().unwrap());
    }
    time(&json["half_open_timeout_ms"])
        .into_iter()
        .fold(settings, Settings::with_half_open_timeout)
}

/// Returns how many scenarios there were.
fn compare(library: &str, prefix: &str) -> usize {
    let path = format!(
        "{}/../breakerbox/tests/traces/{library}.jsonl",
        env!("CARGO_MANIFEST_DIR")
    );
    let scenarios = std::fs::read_to_string(path).unwrap();
    for line in scenarios.lines() {
        let scenario: Value = serde_json::from_str(line).unwrap();
        let config = yaml(&format!("{prefix}.a: {}", scenario["source"]));
        assert!(!config.has_errors(), "{:?}", config.problems);
        assert_eq!(
            // The record does not say whether its cooldown was set.
            (config.breakers["a"].settings.clone()).with_max_retry_after(secs(0)),
            recorded(&scenario["settings"]),
            "{}",
            scenario["name"]
        );
    }
    scenarios.lines().count()
}

#[test]
fn resilience4j_sources_give_the_recorded_settings() {
    assert_eq!(
        compare("resilience4j", "resilience4j.circuitbreaker.instances"),
        150
    );
}

#[test]
fn hystrix_sources_give_the_recorded_settings() {
    assert_eq!(compare("hystrix", "hystrix.command"), 40);
}
