//! The event log in Resilience4j's shape.

use std::collections::BTreeMap;
use std::sync::Arc;

use breakerbox::Reason;
use serde::Serialize;

use crate::events::Event;
use crate::reading::millis;
use crate::reply::{self, AdminReply, ErrorReply};
use crate::status::Sources;

const STATE_TRANSITION: &str = "STATE_TRANSITION";
const RESET: &str = "RESET";
/// Event types that Resilience4j's clients may ask for, and that are always empty here. Keeping an event for each call
/// would cost more than the breaker does.
const NOT_KEPT: [&str; 6] = [
    "SUCCESS",
    "ERROR",
    "IGNORED_ERROR",
    "NOT_PERMITTED",
    "FAILURE_RATE_EXCEEDED",
    "SLOW_CALL_RATE_EXCEEDED",
];

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct ActuatorEvent<'a> {
    circuit_breaker_name: &'a str,
    #[serde(rename = "type")]
    kind: &'static str,
    creation_time: String,
    error_message: (),
    duration_in_ms: (),
    state_transition: Option<String>,
    reason: String,
    cooldown_in_ms: Option<u64>,
}

pub(crate) fn events(sources: &Sources, filter: Option<String>) -> Result<AdminReply, ErrorReply> {
    let (events, kind) = match filter {
        Some(filter) => select(sources, &filter)?,
        None => (sources.events.all(), None),
    };
    let entries: Vec<_> = events
        .iter()
        .flat_map(|event| actuator_events(event))
        .filter(|entry| kind.is_none_or(|kind| entry.kind == kind))
        .collect();
    let body = BTreeMap::from([("circuitBreakerEvents", entries)]);
    Ok(reply::json(&body))
}

/// Names may hold slashes, so the whole filter is tried as a name first.
fn select(
    sources: &Sources,
    filter: &str,
) -> Result<(Vec<Arc<Event>>, Option<&'static str>), ErrorReply> {
    let history = |name| {
        let events = sources.events.of(name);
        (!events.is_empty() || sources.registry.find(name).is_some()).then_some(events)
    };
    if let Some(events) = history(filter) {
        return Ok((events, None));
    }
    let unknown = || ErrorReply::unknown_breaker(filter);
    let (name, wanted) = filter.rsplit_once('/').ok_or_else(unknown)?;
    let events = history(name).ok_or_else(unknown)?;
    let mut kinds = [STATE_TRANSITION, RESET].into_iter().chain(NOT_KEPT);
    let kind = kinds.find(|kind| kind.eq_ignore_ascii_case(wanted));
    if kind.is_none() && !wanted.is_empty() {
        return Err(ErrorReply::bad_request(format!(
            "{wanted:?} is not an event type; the types that are kept are {STATE_TRANSITION} and {RESET}"
        )));
    }
    Ok((events, kind))
}

/// Converts an event. A reset that changes the state becomes two Actuator events.
fn actuator_events(event: &Event) -> impl Iterator<Item = ActuatorEvent<'_>> {
    let transition = &event.transition;
    let entry = |kind, state_transition| ActuatorEvent {
        circuit_breaker_name: &transition.name,
        kind,
        creation_time: format!("{:.6}", event.at),
        error_message: (),
        duration_in_ms: (),
        state_transition,
        reason: transition.reason.to_string(),
        cooldown_in_ms: transition.cooldown.map(millis),
    };
    let (before, after) = (event.before(), event.after());
    let change =
        (before != after).then(|| entry(STATE_TRANSITION, Some(format!("{before}_TO_{after}"))));
    let reset = (transition.reason == Reason::Reset).then(|| entry(RESET, None));
    change.into_iter().chain(reset)
}
