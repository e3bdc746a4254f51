//! The `serde` feature.
#![cfg(feature = "serde")]

use breakerbox::{Backoff, Settings, Snapshot, Window};
use serde_json::{from_str, from_value, json, to_value};

use crate::support::{Rig, secs};

#[test]
fn stored_settings_keep_their_meaning() {
    let time = |secs: u64| json!({"secs": secs, "nanos": 0});
    let stored = json!({
        "threshold": 0.5, "window": {"count": 100}, "min_requests": 100, "consecutive_failures": 4,
        "slow_calls": {"duration": time(60), "rate": 1.0},
        "cooldown": {"base": time(1), "factor": 2.0, "max": time(9), "jitter": "none"},
        "half_open_max": 10, "verdict": "rate", "half_open_timeout": time(3),
        "probe_lease": time(30), "abandoned_after": time(1),
    });
    let expected = Settings::resilience4j()
        .with_consecutive_failures(4)
        .with_cooldown(Backoff::exponential(secs(1)).with_max(secs(9)))
        .with_half_open_timeout(secs(3))
        .with_abandoned_after(secs(1))
        .with_max_retry_after(secs(60));
    let read: Settings = from_value(stored).unwrap();
    assert_eq!(read.max_retry_after(), secs(60));
    assert_eq!(read.with_max_retry_after(secs(60)), expected);
}

#[test]
fn settings_survive_formats_that_drop_nulls() {
    let fixed = Settings::default().with_window(Window::fixed(secs(3)));
    for settings in [
        Settings::default(),
        Settings::consecutive(3, secs(1)),
        fixed,
    ] {
        let mut stored = to_value(&settings).unwrap();
        stored
            .as_object_mut()
            .unwrap()
            .retain(|_, value| !value.is_null());
        assert_eq!(from_value::<Settings>(stored).unwrap(), settings);
    }
}

#[test]
fn missing_keys_are_defaults_and_unknown_keys_are_errors() {
    let partial: Settings = from_str(r#"{"threshold": 0.2}"#).unwrap();
    assert_eq!(partial, Settings::default().with_threshold(0.2));
    let error = from_str::<Settings>(r#"{"treshold": 0.2}"#).unwrap_err();
    assert!(error.to_string().contains("treshold"));
}

#[test]
fn a_snapshot_round_trips() {
    let snapshot = Rig::half_open(Settings::default()).breaker.snapshot();
    let stored = to_value(&snapshot).unwrap();
    assert_eq!(
        (&stored["state"], &stored["failures"]),
        (&json!("half-open"), &json!(10))
    );
    assert_eq!(from_value::<Snapshot>(stored).unwrap(), snapshot);
}
