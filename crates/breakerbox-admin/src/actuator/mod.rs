//! Resilience4j's Actuator endpoints.

mod control;
mod events;

use std::collections::BTreeMap;

use breakerbox::Registry;
use http::StatusCode;
use serde::Serialize;

use crate::reading::{BreakerReading, ShownState, percent};
use crate::reply::{self, AdminReply, ErrorReply};
pub(crate) use control::update_state;
pub(crate) use events::events;

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct BreakerDetails {
    failure_rate: String,
    slow_call_rate: String,
    failure_rate_threshold: String,
    slow_call_rate_threshold: String,
    buffered_calls: u64,
    failed_calls: u64,
    slow_calls: u64,
    slow_failed_calls: u64,
    not_permitted_calls: u64,
    state: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    evidence: Option<String>,
}

impl BreakerDetails {
    fn of(reading: &BreakerReading) -> Self {
        // `Debug` keeps the `.0` that Java prints.
        let text = |share| format!("{:?}%", percent(share));
        let snapshot = &reading.snapshot;
        Self {
            failure_rate: text(snapshot.failure_rate),
            slow_call_rate: text(reading.slow_call_rate()),
            failure_rate_threshold: text(reading.threshold()),
            slow_call_rate_threshold: text(reading.slow_call_threshold()),
            buffered_calls: snapshot.successes + snapshot.failures,
            failed_calls: snapshot.failures,
            slow_calls: snapshot.slow_calls,
            slow_failed_calls: snapshot.slow_failures,
            not_permitted_calls: snapshot.total_rejected,
            state: reading.status().to_string(),
            evidence: snapshot.evidence.map(|share| text(Some(share))),
        }
    }
}

pub(crate) fn breakers(
    registry: &Registry,
    name: Option<String>,
) -> Result<AdminReply, ErrorReply> {
    if let Some(name) = name {
        let breaker = registry.find(&name);
        let breaker = breaker.ok_or_else(|| ErrorReply::unknown_breaker(&name))?;
        return Ok(reply::json(&BreakerDetails::of(&BreakerReading::of(
            breaker,
        ))));
    }
    let readings = BreakerReading::all(registry);
    let all = BTreeMap::from_iter(
        readings
            .iter()
            .map(|it| (it.name(), BreakerDetails::of(it))),
    );
    Ok(reply::json(&BTreeMap::from([("circuitBreakers", all)])))
}

pub(crate) fn readiness(ready: bool) -> AdminReply {
    let (code, status) = readiness_status(ready);
    reply::with_status(code, reply::json(&serde_json::json!({ "status": status })))
}

fn readiness_status(ready: bool) -> (StatusCode, &'static str) {
    if ready {
        (StatusCode::OK, "UP")
    } else {
        (StatusCode::SERVICE_UNAVAILABLE, "OUT_OF_SERVICE")
    }
}

/// An open circuit never makes the process unhealthy, because a restart would not repair the dependency.
pub(crate) fn health(registry: &Registry, ready: bool) -> AdminReply {
    #[derive(Serialize)]
    struct HealthReply<T> {
        status: &'static str,
        components: BTreeMap<&'static str, Component<T>>,
    }
    #[derive(Serialize)]
    struct Component<T> {
        status: &'static str,
        details: T,
    }

    let readings = BreakerReading::all(registry);
    let mut breakers = BTreeMap::new();
    for reading in &readings {
        let status = match reading.status() {
            ShownState::Closed => "UP",
            ShownState::Open => "CIRCUIT_OPEN",
            ShownState::HalfOpen => "CIRCUIT_HALF_OPEN",
            ShownState::ForcedOpen | ShownState::Disabled | ShownState::MetricsOnly => "UNKNOWN",
        };
        let details = BreakerDetails::of(reading);
        breakers.insert(reading.name(), Component { status, details });
    }
    // Spring ignores `CIRCUIT_OPEN` and `CIRCUIT_HALF_OPEN` when it combines statuses.
    let any_up = breakers.values().any(|breaker| breaker.status == "UP");
    let status = if any_up { "UP" } else { "UNKNOWN" };
    let details = breakers;
    let components = BTreeMap::from([("circuitBreakers", Component { status, details })]);
    let (code, status) = readiness_status(ready);
    reply::with_status(code, reply::json(&HealthReply { status, components }))
}
