//! What the page asks for once a second. `page/api.js` has the same shapes.

use std::collections::BTreeMap;
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use breakerbox::internals::describe::{Fields, describe, key_in_words};
use breakerbox::internals::fleet;
use breakerbox::{Bulkhead, Mode, Registry, State};
use serde::Serialize;

use super::history::{Chart, History, Traffic};
use super::outages;
use super::query::{Query, key};
use super::switches::Switches;
use crate::access::Permission;
use crate::events::{Event, EventLog};
use crate::reading::{Reading, Status, millis};
use crate::reply::{self, Reply};

/// The concurrency limit that a breaker works with.
#[derive(Debug)]
pub struct Limited {
    /// Its slots.
    pub slots: Bulkhead,
    /// The calls that it has refused, which a card shows among the breaker's rejections.
    pub refusals: u64,
}

/// Gives the limits, by their breakers' names.
pub(crate) type Limits = OnceLock<Box<dyn Fn() -> BTreeMap<String, Limited> + Send + Sync>>;

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Data<'a> {
    /// When the service was built, and so how far back it can remember.
    started_at: i64,
    may_control: bool,
    breakers: Vec<Row<'a>>,
    chart: Chart,
    outages: outages::List,
    selected: Option<Selected<'a>>,
    fleet: Option<Fleet>,
    switches: Vec<SwitchRow>,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Row<'a> {
    name: &'a str,
    key: u32,
    status: &'static str,
    /// The status that its configuration gives it, unless that leaves it to decide for itself.
    #[serde(skip_serializing_if = "Option::is_none")]
    configured: Option<&'static str>,
    /// In an outage, this and the reason are those of the opening, not of the last probe.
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
    #[serde(skip_serializing_if = "Option::is_none")]
    limit: Option<Limit>,
    #[serde(skip_serializing_if = "Option::is_none")]
    silence: Option<Silence>,
    /// This and the last outage are sent only when they are asked for.
    #[serde(skip_serializing_if = "Option::is_none")]
    chart: Option<Chart>,
    #[serde(skip_serializing_if = "Option::is_none")]
    last_outage: Option<outages::Entry>,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Limit {
    /// `None` while an adaptive limit is not in force.
    calls: Option<u32>,
    in_flight: u32,
    refusals: u64,
    /// Whether it has found an overload, or has just refused a call.
    is_limiting: bool,
}

/// Calls are piling up, and none has had a result.
#[derive(Serialize)]
struct Silence {
    ms: u64,
    waiting: u64,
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
    settings: Vec<(String, String)>,
    outages: Vec<outages::Entry>,
    transitions: Vec<Change>,
}

#[derive(Serialize)]
struct SwitchRow {
    name: String,
    broken: bool,
    label: String,
}

/// What the rows of one reply are made from.
struct Sources<'a> {
    query: &'a Query,
    history: &'a History,
    traffic: &'a Traffic,
    fleet: Option<&'a fleet::Status>,
    limits: BTreeMap<String, Limited>,
    /// By the registry's clock.
    now: Duration,
}

#[allow(clippy::too_many_arguments)]
pub(crate) fn data(
    registry: &Registry,
    events: &EventLog,
    history: &History,
    switches: &Switches,
    limits: &Limits,
    settings_beside: impl Fn(&str) -> Fields,
    permission: Permission,
    query: &Query,
) -> Reply {
    let readings = Reading::all(registry);
    let fleet = fleet::status(registry);
    let traffic = history.traffic();
    let now = fleet::now(registry);
    let sources = Sources {
        query,
        history,
        traffic: &traffic,
        fleet: fleet.as_deref(),
        limits: limits.get().map(|limits| limits()).unwrap_or_default(),
        now,
    };
    let breakers = readings.iter().map(|it| row(it, &sources)).collect();
    let chart = traffic.chart_of_all(query.range);
    drop(traffic);
    let selected = query.selected.as_deref().map(|name| {
        let reading = readings.iter().find(|reading| reading.name() == name);
        let settings = reading.into_iter().flat_map(|it| describe(&it.settings));
        let settings = settings.filter_map(|it| Some((it.label.to_owned(), it.text?)));
        let others = settings_beside(name).into_iter().filter(|it| it.1.is_on());
        let others = others.map(|(key, field)| (label(key), field.to_string()));
        let transitions = events.read(|histories| histories.condensed.of(name));
        Selected {
            name,
            settings: settings.chain(others).collect(),
            outages: (history.outages().of(name).iter().rev())
                .map(|outage| outages::Entry::of(name, outage, now))
                .collect(),
            transitions: transitions.iter().rev().map(change).collect(),
        }
    });
    reply::json(&Data {
        started_at: history.started.as_millisecond(),
        may_control: permission == Permission::Control,
        breakers,
        chart,
        outages: outages::list(history, &query.filter, now),
        selected,
        fleet: fleet.map(|status| Fleet {
            store_reachable: status.store_reachable,
            nodes: status.nodes,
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

fn label(key: &str) -> String {
    let words = key_in_words(key);
    words[..1].to_uppercase() + &words[1..]
}

fn row<'a>(reading: &'a Reading, sources: &Sources<'_>) -> Row<'a> {
    let &Sources {
        query,
        history,
        traffic,
        now,
        ..
    } = sources;
    let (name, breaker, snapshot) = (reading.name(), &reading.breaker, &reading.snapshot);
    let opening = (reading.status().is_tripped()).then(|| history.outages().opening_of(name));
    let (since, reason) = match opening.flatten() {
        Some((time, reason)) => (now.saturating_sub(time), reason),
        None => (snapshot.time_in_state, snapshot.reason),
    };
    let key = key(name);
    let is_shown = query.charts.contains(&key) || query.selected.as_deref() == Some(name);
    let last_outage = is_shown.then(|| history.outages().of(name).last().copied());
    let limited = sources.limits.get(name);
    let configured = Some(breaker.configured_mode()).filter(|mode| *mode != Mode::Auto);
    Row {
        name,
        key,
        status: reading.status().name(),
        configured: configured.map(|mode| Status::of(State::Closed, mode).name()),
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
            .agreement(sources.fleet)
            .map(|fleet::Agreement { open, nodes }| Agreement { open, nodes }),
        limit: limited.map(|limited| {
            let (slots, calls) = (&limited.slots, limited.slots.limit());
            Limit {
                calls,
                in_flight: slots.in_flight(),
                refusals: limited.refusals,
                is_limiting: calls.is_some_and(|calls| calls < slots.max_concurrent())
                    || traffic.is_refusing(breaker),
            }
        }),
        silence: (traffic.silence_of(breaker, snapshot))
            .zip(snapshot.timings.as_ref())
            .map(|(length, timings)| Silence {
                ms: millis(length),
                waiting: timings.in_flight,
            }),
        chart: is_shown.then(|| traffic.chart_of(breaker, query.range)),
        last_outage: (last_outage.flatten()).map(|outage| outages::Entry::of(name, &outage, now)),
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
        from: event.before().name(),
        to: event.after().name(),
        reason: event.transition.reason.to_string(),
        cooldown_ms: event.transition.cooldown.map(millis),
        times: match event.is_reopening() {
            true => event.reopenings,
            false => 1,
        },
    }
}
