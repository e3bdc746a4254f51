//! What the page asks for once a second. `page/api.js` has the same shapes.

use std::sync::Arc;

use breakerbox::internals::fleet;
use jiff::Timestamp;
use serde::Serialize;

use super::settings::describe;
use crate::access::Right;
use crate::admin::Shared;
use crate::events::Event;
use crate::lock;
use crate::reading::{Reading, millis};
use crate::reply::{self, Reply};

const LATEST_TRANSITIONS: usize = 30;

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
}

pub(crate) fn data(shared: &Shared, right: Right, selected: Option<&str>) -> Reply {
    let readings = Reading::all(&shared.registry);
    let selected = readings
        .iter()
        .find(|reading| Some(reading.name()) == selected);
    let switches = lock(&shared.switches).clone();
    let fleet = fleet::status(&shared.registry);
    let fleet = fleet.as_deref();
    reply::json(&Data {
        now: Timestamp::now().as_millisecond(),
        may_control: right == Right::Control,
        breakers: readings.iter().map(|reading| row(reading, fleet)).collect(),
        fleet: fleet.map(|status| Fleet {
            store_reachable: status.store_reachable,
            nodes: status.nodes,
        }),
        transitions: shared
            .events
            .latest(LATEST_TRANSITIONS)
            .iter()
            .map(change)
            .collect(),
        selected: selected.map(|reading| Selected {
            name: reading.name(),
            settings: describe(&reading.settings),
            transitions: shared
                .events
                .of(reading.name())
                .iter()
                .rev()
                .map(change)
                .collect(),
        }),
        switches: switches
            .iter()
            .map(|switch| SwitchRow {
                name: switch.name().to_owned(),
                broken: switch.is_broken(),
            })
            .collect(),
    })
}

fn row<'a>(reading: &'a Reading, fleet: Option<&fleet::Status>) -> Row<'a> {
    let snapshot = &reading.snapshot;
    Row {
        name: reading.name(),
        status: reading.status().name(),
        since_ms: millis(snapshot.time_in_state),
        totals: [
            snapshot.total_successes,
            snapshot.total_failures,
            snapshot.total_rejected,
        ],
        rules: rules(reading),
        reason: snapshot.reason.map(|reason| reason.to_string()),
        probe_in_ms: snapshot.retry_after.map(millis),
        agreement: reading
            .agreement(fleet)
            .map(|fleet::Agreement { open, nodes }| Agreement { open, nodes }),
    }
}

fn rules(reading: &Reading) -> Vec<Rule> {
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
    }
}
