//! One breaker as a `HystrixCommand` event.

use std::time::Duration;

use breakerbox::State;
use jiff::Timestamp;
use serde::ser::{Serialize, SerializeMap, Serializer};

use super::rolling::{Durations, Rolling};
use crate::reading::{Reading, Status, millis, percent};

/// The dashboard refuses null. Hystrix itself sends -1 for percentiles that are turned off.
const NO_VALUE: i64 = -1;

const PERCENTILES: [(&str, f64); 9] = [
    ("0", 0.0),
    ("25", 0.25),
    ("50", 0.5),
    ("75", 0.75),
    ("90", 0.9),
    ("95", 0.95),
    ("99", 0.99),
    ("99.5", 0.995),
    ("100", 1.0),
];

/// Outcomes that a breaker does not have. A timeout is among its failures.
const NEVER_COUNTED: [&str; 9] = [
    "rollingCountTimeout",
    "rollingCountSemaphoreRejected",
    "rollingCountThreadPoolRejected",
    "rollingCountFallbackSuccess",
    "rollingCountFallbackFailure",
    "rollingCountFallbackRejection",
    "rollingCountExceptionsThrown",
    "rollingCountCollapsedRequests",
    "rollingCountResponsesFromCache",
];
const NO_SUCH_LIMIT: [&str; 3] = [
    "propertyValue_executionIsolationThreadTimeoutInMilliseconds",
    "propertyValue_executionIsolationSemaphoreMaxConcurrentRequests",
    "propertyValue_fallbackIsolationSemaphoreMaxConcurrentRequests",
];
const NO_SUCH_FEATURE: [&str; 3] = [
    "propertyValue_executionIsolationThreadInterruptOnTimeout",
    "propertyValue_requestCacheEnabled",
    "propertyValue_requestLogEnabled",
];

/// JSON escapes line breaks, so no name can end the event early.
pub(super) fn write_event(
    out: &mut Vec<u8>,
    reading: &Reading,
    rolling: &Rolling,
    time: Timestamp,
) {
    out.extend_from_slice(b"data: ");
    write_json(out, reading, rolling, time).expect("writing to memory cannot fail");
    out.extend_from_slice(b"\n\n");
}

fn write_json(
    out: &mut Vec<u8>,
    reading: &Reading,
    rolling: &Rolling,
    time: Timestamp,
) -> serde_json::Result<()> {
    let mut serializer = serde_json::Serializer::new(out);
    let mut map = serializer.serialize_map(None)?;
    map.serialize_entry("type", "HystrixCommand")?;
    map.serialize_entry("name", reading.name())?;
    map.serialize_entry("group", "breakerbox")?;
    map.serialize_entry("currentTime", &time.as_millisecond())?;
    map.serialize_entry("reportingHosts", &1)?;
    let is_open = reading.snapshot.state != State::Closed;
    map.serialize_entry("isCircuitBreakerOpen", &is_open)?;
    let in_flight = reading.snapshot.timings.map(|timings| timings.in_flight);
    map.serialize_entry("currentConcurrentExecutionCount", &or_no_value(in_flight))?;
    write_rolling(&mut map, rolling)?;
    write_properties(&mut map, reading)?;
    map.end()
}

fn write_rolling<M: SerializeMap>(map: &mut M, rolling: &Rolling) -> Result<(), M::Error> {
    let [successes, failures, ignored, rejected] = rolling.counts;
    let requests = successes + failures;
    let window = "propertyValue_metricsRollingStatisticalWindowInMilliseconds";
    for (key, value) in [
        ("errorPercentage", failures * 100 / requests.max(1)),
        ("errorCount", failures),
        ("requestCount", requests),
        ("rollingCountSuccess", successes),
        ("rollingCountFailure", failures),
        ("rollingCountShortCircuited", rejected),
        ("rollingCountBadRequests", ignored),
        (window, millis(rolling.span).max(1)),
    ] {
        map.serialize_entry(key, &value)?;
    }
    for key in NEVER_COUNTED {
        map.serialize_entry(key, &0)?;
    }
    let durations = rolling.durations.as_ref();
    let mean = or_no_value(durations.map(|durations| {
        let calls = durations.latencies.count().max(1);
        rounded_millis(durations.sum.div_f64(calls as f64))
    }));
    map.serialize_entry("latencyExecute_mean", &mean)?;
    map.serialize_entry("latencyExecute", &Percentiles(durations))
}

fn write_properties<M: SerializeMap>(map: &mut M, reading: &Reading) -> Result<(), M::Error> {
    let status = reading.status();
    map.serialize_entry(
        "propertyValue_circuitBreakerRequestVolumeThreshold",
        &or_no_value(reading.min_requests().map(u64::from)),
    )?;
    map.serialize_entry(
        "propertyValue_circuitBreakerSleepWindowInMilliseconds",
        &millis(reading.settings.cooldown().base()),
    )?;
    map.serialize_entry(
        "propertyValue_circuitBreakerErrorThresholdPercentage",
        &(percent(reading.threshold()).round() as i64),
    )?;
    map.serialize_entry(
        "propertyValue_circuitBreakerForceOpen",
        &(status == Status::ForcedOpen),
    )?;
    map.serialize_entry(
        "propertyValue_circuitBreakerForceClosed",
        &matches!(status, Status::Disabled | Status::MetricsOnly),
    )?;
    // Hystrix's word for a call that runs on the caller's own thread.
    map.serialize_entry("propertyValue_executionIsolationStrategy", "SEMAPHORE")?;
    for key in NO_SUCH_LIMIT {
        map.serialize_entry(key, &NO_VALUE)?;
    }
    for key in NO_SUCH_FEATURE {
        map.serialize_entry(key, &false)?;
    }
    Ok(())
}

struct Percentiles<'a>(Option<&'a Durations>);

impl Serialize for Percentiles<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_map(PERCENTILES.map(|(key, share)| {
            let latency = self.0.map(|durations| durations.latencies.quantile(share));
            let latency = latency.map(|latency| latency.map_or(0, rounded_millis));
            (key, or_no_value(latency))
        }))
    }
}

fn rounded_millis(duration: Duration) -> u64 {
    millis(duration.saturating_add(Duration::from_micros(500)))
}

fn or_no_value(value: Option<u64>) -> i64 {
    value
        .and_then(|value| value.try_into().ok())
        .unwrap_or(NO_VALUE)
}
