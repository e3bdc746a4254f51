//! One breaker as a `HystrixCommand` event.

use std::time::Duration;

use breakerbox::State;
use jiff::Timestamp;
use serde::ser::{Serialize, SerializeMap, Serializer};

use super::rolling::{CallDurations, RollingWindow};
use crate::reading::{BreakerReading, ShownState, millis, percent};

/// Stands for a missing value, since the Hystrix dashboard does not accept null. Hystrix itself sends -1 for
/// percentiles that are turned off.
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

/// Writes a JSON object straight to `$out`. `json!` would first allocate a map for each of thousands of breakers.
macro_rules! write_object {
    ($out:expr, { $($key:literal: $value:expr,)* }) => {{
        let mut serializer = serde_json::Serializer::new($out);
        let mut map = serializer.serialize_map(None)?;
        $(map.serialize_entry($key, &$value)?;)*
        map.end()
    }};
}

/// Writes the breaker as JSON, on one line.
pub(super) fn write_json(
    out: &mut Vec<u8>,
    reading: &BreakerReading,
    window: &RollingWindow,
    time: Timestamp,
) -> serde_json::Result<()> {
    let (snapshot, status) = (&reading.snapshot, reading.status());
    let [successes, failures, ignored, refused] = window.calls.counts();
    let durations = window.durations(reading);
    let mean = durations
        .as_ref()
        .map(|it| it.sum.div_f64(it.latencies.count().max(1) as f64));
    write_object!(out, {
        "type": "HystrixCommand",
        "name": reading.name(),
        "group": "breakerbox",
        "currentTime": time.as_millisecond(),
        "reportingHosts": 1,
        "isCircuitBreakerOpen": snapshot.state != State::Closed,
        "currentConcurrentExecutionCount": or_no_value(snapshot.timings.map(|it| it.in_flight)),
        "errorPercentage": failures * 100 / (successes + failures).max(1),
        "errorCount": failures,
        "requestCount": successes + failures,
        "rollingCountSuccess": successes,
        "rollingCountFailure": failures,
        "rollingCountShortCircuited": refused,
        "rollingCountBadRequests": ignored,
        "latencyExecute_mean": or_no_value(mean.map(rounded_millis)),
        "latencyExecute": Percentiles(durations.as_ref()),
        "propertyValue_metricsRollingStatisticalWindowInMilliseconds": millis(window.calls.span()).max(1),
        "propertyValue_circuitBreakerRequestVolumeThreshold": or_no_value(reading.min_requests().map(u64::from)),
        "propertyValue_circuitBreakerSleepWindowInMilliseconds": millis(reading.settings.cooldown().base()),
        "propertyValue_circuitBreakerErrorThresholdPercentage": percent(reading.threshold()).round() as i64,
        "propertyValue_circuitBreakerForceOpen": status == ShownState::ForcedOpen,
        "propertyValue_circuitBreakerForceClosed": matches!(status, ShownState::Disabled | ShownState::MetricsOnly),
        // This is Hystrix's word for a call that runs on the caller's own thread.
        "propertyValue_executionIsolationStrategy": "SEMAPHORE",
        // A breaker has none of the remaining counters, limits and features. It counts a timeout as a failure.
        "rollingCountTimeout": 0,
        "rollingCountSemaphoreRejected": 0,
        "rollingCountThreadPoolRejected": 0,
        "rollingCountFallbackSuccess": 0,
        "rollingCountFallbackFailure": 0,
        "rollingCountFallbackRejection": 0,
        "rollingCountExceptionsThrown": 0,
        "rollingCountCollapsedRequests": 0,
        "rollingCountResponsesFromCache": 0,
        "propertyValue_executionIsolationThreadTimeoutInMilliseconds": NO_VALUE,
        "propertyValue_executionIsolationSemaphoreMaxConcurrentRequests": NO_VALUE,
        "propertyValue_fallbackIsolationSemaphoreMaxConcurrentRequests": NO_VALUE,
        "propertyValue_executionIsolationThreadInterruptOnTimeout": false,
        "propertyValue_requestCacheEnabled": false,
        "propertyValue_requestLogEnabled": false,
    })
}

struct Percentiles<'a>(Option<&'a CallDurations>);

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
