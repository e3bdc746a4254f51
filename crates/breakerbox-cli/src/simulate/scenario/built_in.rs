//! The built-in scenarios, which are read as scenario files are.

use std::path::Path;

use super::file;
use super::model::Scenario;

/// A name, the top of a scenario file, and the phases that come between a healthy start and a healthy end.
type BuiltIn = (&'static str, &'static str, &'static str);

/// 60% of a capacity of 400 calls a second.
const USUAL: &str = "workers: 20, service-time: 50ms, rate: 240, timeout: 500ms";

pub(crate) const GROUPS: [(&str, &[BuiltIn]); 4] = [
    ("suite", &SUITE),
    ("overload", &OVERLOAD),
    ("health", &HEALTH),
    ("priorities", &PRIORITIES),
];

/// The outages, which are the only built-in scenarios without workers.
const SUITE: [BuiltIn; 7] = [
    ("outage", "", "{duration: 60s, failure-rate: 100%}"),
    (
        "hang",
        "",
        "{duration: 60s, failure-rate: 100%, failure-latency: 1s}",
    ),
    (
        "restart",
        "",
        "{duration: 3s, failure-rate: 100%},
         {repeat: 2, phases: [{duration: 27s}, {duration: 3s, failure-rate: 100%}]}",
    ),
    (
        "blips",
        "",
        "{duration: 100ms, failure-rate: 100%},
         {repeat: 8, phases: [{duration: 9900ms}, {duration: 100ms, failure-rate: 100%}]}",
    ),
    ("brownout", "", "{duration: 60s, failure-rate: 75%}"),
    ("noisy", "", "{duration: 120s, failure-rate: 25%}"),
    (
        "flapping",
        "",
        "{duration: 8s, failure-rate: 100%},
         {repeat: 5, phases: [{duration: 8s}, {duration: 8s, failure-rate: 100%}]}",
    ),
];

const OVERLOAD: [BuiltIn; 10] = [
    ("surge", "", "{duration: 60s, rate: 1600}"),
    ("creep", "", "{duration: 60s, end-rate: 720}"),
    ("lost-workers", "", "{duration: 60s, workers: 5}"),
    ("slowdown", "", "{duration: 60s, service-time: 200ms}"),
    ("shedding", "queue: 20", "{duration: 60s, rate: 1600}"),
    ("thrashing", "thrashing: 10%", "{duration: 60s, rate: 1600}"),
    (
        "cold-start",
        "",
        "{duration: 5s, failure-rate: 100%, failure-latency: 1ms},
         {duration: 30s, service-time: 200ms, end-service-time: 50ms}",
    ),
    ("stall", "retries: 3", "{duration: 3s, workers: 0}"),
    ("many-clients", "clients: 8", "{duration: 60s, rate: 1600}"),
    (
        "few-calls",
        "workers: 5, service-time: 1s, rate: 3, timeout: 10s",
        "{duration: 5m, rate: 20}",
    ),
];

const HEALTH: [BuiltIn; 5] = [
    ("steady", "", "{duration: 60s}"),
    (
        "mixed-costs",
        "workers: 20, service-time: 20ms, heavy-calls: 10%, rate: 315, timeout: 500ms",
        "{duration: 60s}",
    ),
    ("errors", "failure-rate: 10%", "{duration: 60s}"),
    (
        "traffic-steps",
        "workers: 20, service-time: 50ms, rate: 8, timeout: 500ms",
        "{repeat: 3, phases: [{duration: 15s, rate: 240}, {duration: 15s}]}",
    ),
    (
        "latency-step",
        "workers: 200, service-time: 50ms, rate: 240, timeout: 1s",
        "{duration: 60s, service-time: 200ms}",
    ),
];

/// In each, the important calls would use half of the capacity, and all calls four times the capacity.
const PRIORITIES: [BuiltIn; 3] = [
    (
        "checkout",
        "failure-rate: 0,
         groups: [{name: checkout, rate: 200, priority: critical}, {name: browsing}]",
        "{duration: 60s, rate: 1600}",
    ),
    (
        "three-levels",
        "failure-rate: 0,
         groups: [{name: checkout, rate: 100, priority: critical}, {name: search, rate: 100},
                  {name: crawling, priority: low}]",
        "{duration: 60s, rate: 1600}",
    ),
    (
        "flood",
        "failure-rate: 0,
         groups: [{name: modest, rate: 200, senders: 10}, {name: flood, senders: 1}]",
        "{duration: 60s, rate: 1600}",
    ),
];

/// The names of the scenarios in one of the [`GROUPS`].
pub(crate) fn group(name: &str) -> Option<Vec<&'static str>> {
    let (_, members) = GROUPS.iter().find(|group| group.0 == name)?;
    Some(members.iter().map(|it| it.0).collect())
}

pub(crate) fn built_in(name: &str, rate: Option<f64>) -> Option<Scenario> {
    let (_, top, middle) = GROUPS.iter().flat_map(|it| it.1).find(|it| it.0 == name)?;
    let (usual, first, last) = match name {
        _ if SUITE.iter().any(|it| it.0 == name) => ("", "30s", "70s"),
        "few-calls" => ("", "150s, scored: false", "150s"),
        _ if top.contains("workers") => ("", "30s, scored: false", "30s"),
        _ => (USUAL, "30s, scored: false", "30s"),
    };
    let keys = ["version: 1", usual, top].into_iter();
    let keys = Vec::from_iter(keys.filter(|it| !it.is_empty())).join(", ");
    let text =
        format!("{{{keys}, phases: [{{duration: {first}}}, {middle}, {{duration: {last}}}]}}");
    let (scenario, problems) = file::read(Path::new("built-in.yml"), Some(&text), rate);
    assert!(problems.is_empty(), "{name}: {problems:?}");
    Some(scenario)
}
