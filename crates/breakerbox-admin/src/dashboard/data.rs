//! What the page asks for once a second. `page/api.js` has the same shapes.

use std::collections::BTreeMap;
use std::sync::{Arc, OnceLock};

use breakerbox::internals::describe::describe;
use breakerbox::internals::fleet;
use breakerbox::{Bulkhead, Registry};
use jiff::Timestamp;
use serde::Serialize;

use super::switches::Switches;
use crate::access::Permission;
use crate::events::{Event, EventLog};
use crate::reading::{Reading, Status, millis};
use crate::reply::{self, Reply};

const LATEST_TRANSITIONS: usize = 30;

/// The adaptive limit that a breaker works with.
#[derive(Debug)]
pub struct Limited {
    /// Its slots.
    pub slots: Bulkhead,
    /// The calls that it has refused, which a card shows among the breaker's rejections.
    pub refusals: u64,
}

/// Gives the adaptive limits, by their breakers' names.
pub(crate) type Limits = OnceLock<Box<dyn Fn() -> BTreeMap<String, Limited> + Send + Sync>>;

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Data<'a> {
    now: i64,
    may_control: bool,
    breakers: Vec<Row<'a>>,
    transitions: Vec<Change>,
    selected: Option<Selected<'a>>,
    fleet: Option<Fleet>,
    switches: Vec<SwitchRow>,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Row<'a> {
    name: &'a str,
    status: &'static str,
    /// In an outage, this and the reason are those of the first opening, not of the last probe.
    since_ms: u64,
    /// Successes, failures and rejections since the breaker was built.
    totals: [u64; 3],
    rules: Vec<Rule>,
    #[serde(skip_serializing_if = "Option::is_none")]
    reason: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    probe_in_ms: Option<u64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    agreement: Option<Agreement>,
    /// Set while an adaptive limit is in force.
    #[serde(skip_serializing_if = "Option::is_none")]
    limit: Option<Limit>,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Limit {
    calls: u32,
    in_flight: u32,
}

#[derive(Serialize)]
struct Agreement {
    open: u32,
    nodes: u32,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Fleet {
    store_reachable: bool,
    nodes: u32,
}

/// How near the breaker is to one of the limits that open it.
#[derive(Serialize)]
#[serde(tag = "kind", rename_all = "camelCase")]
enum Rule {
    Failures(Rate),
    Slow(Rate),
    Streak { count: u64, limit: u32 },
    Evidence { share: f64 },
}

#[derive(Serialize)]
struct Rate {
    count: u64,
    calls: u64,
    minimum: u32,
    limit: f64,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Change {
    at: i64,
    name: String,
    from: &'static str,
    to: &'static str,
    reason: String,
    cooldown_ms: Option<u64>,
    /// How many transitions this one stands for.
    times: u64,
}

#[derive(Serialize)]
struct Selected<'a> {
    name: &'a str,
    settings: Vec<(&'static str, String)>,
    transitions: Vec<Change>,
}

#[derive(Serialize)]
struct SwitchRow {
    name: String,
    broken: bool,
    label: String,
}

pub(crate) fn data(
    registry: &Registry,
    events: &EventLog,
    switches: &Switches,
    limits: &Limits,
    permission: Permission,
    selected: Option<&str>,
) -> Reply {
    let readings = Reading::all(registry);
    let selected = readings
        .iter()
        .find(|reading| Some(reading.name()) == selected);
    let fleet = fleet::status(registry);
    let fleet = fleet.as_deref();
    let limits = limits.get().map(|limits| limits()).unwrap_or_default();
    let latest = events.read(|histories| histories.condensed.latest(LATEST_TRANSITIONS));
    reply::json(&Data {
        now: Timestamp::now().as_millisecond(),
        may_control: permission == Permission::Control,
        breakers: readings
            .iter()
            .map(|reading| row(reading, events, fleet, limits.get(reading.name())))
            .collect(),
        fleet: fleet.map(|status| Fleet {
            store_reachable: status.store_reachable,
            nodes: status.nodes,
        }),
        transitions: latest.iter().map(change).collect(),
        selected: selected.map(|reading| {
            let own = events.read(|histories| histories.condensed.of(reading.name()));
            Selected {
                name: reading.name(),
                settings: describe(&reading.settings)
                    .into_iter()
                    .filter_map(|setting| Some((setting.label, setting.text?)))
                    .collect(),
                transitions: own.iter().rev().map(change).collect(),
            }
        }),
        switches: switches
            .all()
            .iter()
            .map(|switch| SwitchRow {
                name: switch.name().to_owned(),
                broken: switch.is_broken(),
                label: switch.label(),
            })
            .collect(),
    })
}

fn row<'a>(
    reading: &'a Reading,
    events: &EventLog,
    fleet: Option<&fleet::Status>,
    limited: Option<&Limited>,
) -> Row<'a> {
    let snapshot = &reading.snapshot;
    let outage = || events.read(|histories| histories.condensed.outage_of(reading.name()));
    let (since, reason) = match reading.status().is_tripped().then(outage).flatten() {
        Some(outage) => (
            outage.length.saturating_add(snapshot.time_in_state),
            Some(outage.reason),
        ),
        None => (snapshot.time_in_state, snapshot.reason),
    };
    Row {
        name: reading.name(),
        status: reading.status().name(),
        since_ms: millis(since),
        totals: [
            snapshot.total_successes,
            snapshot.total_failures,
            snapshot.total_rejected + limited.map_or(0, |limited| limited.refusals),
        ],
        rules: rules(reading),
        reason: reason.map(|reason| reason.to_string()),
        probe_in_ms: snapshot.retry_after.map(millis),
        agreement: reading
            .agreement(fleet)
            .map(|fleet::Agreement { open, nodes }| Agreement { open, nodes }),
        limit: limited.and_then(|Limited { slots, .. }| {
            Some(Limit {
                calls: slots.limit()?,
                in_flight: slots.in_flight(),
            })
        }),
    }
}

fn rules(reading: &Reading) -> Vec<Rule> {
    // These record no results.
    if matches!(reading.status(), Status::ForcedOpen | Status::Disabled) {
        return Vec::new();
    }
    let snapshot = &reading.snapshot;
    let rate = |count, limit: Option<f64>| {
        Some(Rate {
            count,
            calls: snapshot.successes + snapshot.failures,
            minimum: reading.min_requests()?,
            limit: limit?,
        })
    };
    let count = snapshot.consecutive_failures;
    let streak = reading.settings.consecutive_failures();
    let rules = [
        rate(snapshot.failures, reading.threshold()).map(Rule::Failures),
        rate(snapshot.slow_calls, reading.slow_call_threshold()).map(Rule::Slow),
        streak.map(|limit| Rule::Streak { count, limit }),
        snapshot.evidence.map(|share| Rule::Evidence { share }),
    ];
    rules.into_iter().flatten().collect()
}

fn change(event: &Arc<Event>) -> Change {
    Change {
        at: event.at.as_millisecond(),
        name: event.transition.name.clone(),
        from: event.before().name(),
        to: event.after().name(),
        reason: event.transition.reason.to_string(),
        cooldown_ms: event.transition.cooldown.map(millis),
        times: event
            .outage
            .filter(|_| event.is_reopening())
            .map_or(1, |outage| outage.reopenings),
    }
}
