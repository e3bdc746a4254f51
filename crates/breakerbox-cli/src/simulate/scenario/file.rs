//! Scenario files, which are read by the same rules as config files.

use std::path::Path;

use breakerbox::Priority;
use breakerbox_config::Problem;
use breakerbox_config::internals;
use breakerbox_config::source::Node;
use breakerbox_config::source::scalar::{boolean, choice, count, duration, number, share, whole};

use super::model::{Callers, Cycle, Group, MAX_RATE, Scenario, ScenarioPhase};
use crate::simulate::traffic::{MAX_TIME, MAX_YEARS, SECOND};

const VERSION: u32 = 1;
const MAX_WORKERS: u32 = 1_000_000;
const MAX_CLIENTS: u32 = 1_000;
const MAX_GROUPS: usize = 20;
const MAX_SENDERS: u32 = 1_000_000;
const MAX_RETRIES: u32 = 10;
const MAX_FACTOR: f64 = 1_000.0;

/// A phase that changes gradually is played as this many constant phases.
const RAMP_STEPS: u64 = 50;

const NEED_WORKERS: [&str; 10] = [
    "workers",
    "service-time",
    "spread",
    "heavy-calls",
    "heavy-cost",
    "queue",
    "thrashing",
    "scored",
    "end-rate",
    "end-service-time",
];

/// These describe the callers, who are the same throughout.
const ONLY_AT_THE_TOP: [&str; 4] = ["timeout", "retries", "clients", "groups"];

/// `rate` replaces the file's own, and the rates of single phases change in proportion.
/// With `text`, `path` only names the file.
pub(crate) fn read(path: &Path, text: Option<&str>, rate: Option<f64>) -> (Scenario, Vec<Problem>) {
    internals::read(path, text, |root| {
        let mut scenario = Scenario::default();
        if !is_known_version(root) {
            return scenario;
        }
        let (mut usual, has_workers) = (ScenarioPhase::USUAL, root.get("workers").exists());
        if has_workers {
            usual.latency = SECOND / 1_000;
        }
        let usual = overlaid(root, usual, has_workers);
        if has_workers {
            scenario.callers = Some(read_callers(root, &usual));
            scenario.groups = read_groups(&root.get("groups"));
        }
        let cycles = phases(root).into_iter();
        scenario.cycles = cycles.map(|it| cycle(&it, usual, has_workers)).collect();
        root.reject_unknown_keys();
        if let Some(rate) = rate {
            scale(root, &mut scenario, usual.rate, rate);
        }
        scenario
    })
}

fn is_known_version(root: &Node<'_>) -> bool {
    let version = root.get("version");
    if !version.is_set() {
        root.error(format!(
            "a scenario starts with \"version: {VERSION}\"; a file of breakers goes after --config"
        ));
    }
    let known = version.parse(|text| match count(text) {
        Ok(VERSION) => Ok(()),
        _ => Err(format!(
            "is not known to this release; write {VERSION}, or upgrade breakerbox"
        )),
    });
    known.is_some()
}

fn read_callers(root: &Node<'_>, usual: &ScenarioPhase) -> Callers {
    Callers {
        timeout: optional(root, "timeout", positive_nanos)
            .unwrap_or(usual.service_time.saturating_mul(10).min(MAX_TIME)),
        retries: optional(root, "retries", whole(0, MAX_RETRIES)).unwrap_or(0),
        clients: optional(root, "clients", whole(1, MAX_CLIENTS)).unwrap_or(1),
        usual_workers: usual.workers,
    }
}

fn read_groups(list: &Node<'_>) -> Vec<Group> {
    let (items, mut groups) = (list.items(), Vec::<Group>::new());
    if items.len() > MAX_GROUPS {
        list.error(format!("has more than {MAX_GROUPS} groups"));
        return groups;
    }
    let levels = Priority::by_name();
    for (number, item) in (1..).zip(&items) {
        let priority = optional(item, "priority", choice(&levels)).unwrap_or_default();
        let name = optional(item, "name", |name| Ok(name.to_owned()));
        let name = name.unwrap_or_else(|| priority.to_string());
        if groups.iter().any(|group| group.name == name) {
            item.error("has the name of an earlier group; give each group its own name");
        }
        match (item.get("rate").exists(), number == items.len()) {
            (false, false) => item.error("has no rate; only the last group goes without"),
            (true, true) => (item.get("rate")).error(
                "is not for the last group, which takes the rest of each phase's rate; remove it",
            ),
            _ => {}
        }
        groups.push(Group {
            name,
            priority,
            rate: optional(item, "rate", rate),
            senders: optional(item, "senders", whole(1, MAX_SENDERS)).unwrap_or(0),
        });
        item.reject_unknown_keys();
    }
    // A flood from no known sender would never yield to the senders of other groups.
    if groups.iter().any(|group| group.senders > 0) {
        for group in &mut groups {
            group.senders = group.senders.max(1);
        }
    }
    groups
}

fn phases<'a>(block: &Node<'a>) -> Vec<Node<'a>> {
    let phases = block.get("phases");
    if !phases.is_set() {
        block.error("has no phases; list them under \"phases:\", each with a duration");
    }
    phases.items()
}

fn cycle(item: &Node<'_>, usual: ScenarioPhase, has_workers: bool) -> Cycle {
    let repeat = optional(item, "repeat", count).unwrap_or(1);
    if !item.get("phases").is_set() {
        let phases = steps(item, usual, has_workers);
        return Cycle { repeat, phases };
    }
    let (usual, inner) = (nested(item, usual, has_workers), phases(item));
    let phases = Vec::from_iter(inner.iter().flat_map(|it| steps(it, usual, has_workers)));
    item.reject_unknown_keys();
    Cycle { repeat, phases }
}

/// Reads one phase of the file. A phase that changes gradually becomes [`RAMP_STEPS`] phases.
fn steps(item: &Node<'_>, usual: ScenarioPhase, has_workers: bool) -> Vec<ScenarioPhase> {
    let (mut phase, length) = (nested(item, usual, has_workers), item.get("duration"));
    if !length.is_set() {
        item.error("has no duration; add one, such as \"duration: 30s\"");
    }
    phase.duration = length.parse(positive_nanos).unwrap_or(0);
    let (mut end_rate, mut end_time) = (None, None);
    if has_workers {
        end_rate = optional(item, "end-rate", rate);
        end_time = optional(item, "end-service-time", positive_nanos).map(|it| it as f64);
    }
    item.reject_unknown_keys();
    if end_rate.is_none() && end_time.is_none() {
        return vec![phase];
    }
    let step = |index: u64| {
        let along = (index as f64 + 0.5) / RAMP_STEPS as f64;
        let between = |from: f64, to: Option<f64>| from + (to.unwrap_or(from) - from) * along;
        ScenarioPhase {
            duration: (phase.duration + index) / RAMP_STEPS,
            rate: between(phase.rate, end_rate),
            service_time: between(phase.service_time as f64, end_time) as u64,
            ..phase
        }
    };
    (0..RAMP_STEPS).map(step).collect()
}

fn scale(root: &Node<'_>, scenario: &mut Scenario, from: f64, to: f64) {
    if from == 0.0 {
        let message = "is 0, which --rate cannot scale; write the usual rate here";
        return root.get("rate").error(message);
    }
    for phase in scenario.cycles.iter_mut().flat_map(|it| &mut it.phases) {
        phase.rate = phase.rate / from * to;
    }
    for rate in scenario.groups.iter_mut().flat_map(|it| &mut it.rate) {
        *rate *= to / from;
    }
}

/// Applies the keys of a phase or a group of phases, and refuses keys that belong at the top of the file.
fn nested(item: &Node<'_>, usual: ScenarioPhase, has_workers: bool) -> ScenarioPhase {
    for key in ONLY_AT_THE_TOP {
        if has_workers && item.get(key).exists() {
            let message = "cannot change from phase to phase; move it to the top of the file";
            item.get(key).error(message);
        }
    }
    overlaid(item, usual, has_workers)
}

/// Applies the keys of `block` to what the block inherits.
fn overlaid(block: &Node<'_>, mut phase: ScenarioPhase, has_workers: bool) -> ScenarioPhase {
    set(&mut phase.rate, block, "rate", rate);
    set(&mut phase.failure_rate, block, "failure-rate", share);
    set(&mut phase.latency, block, "latency", nanos);
    phase.failure_latency = optional(block, "failure-latency", nanos).or(phase.failure_latency);
    if has_workers {
        set(&mut phase.workers, block, "workers", whole(0, MAX_WORKERS));
        set(
            &mut phase.service_time,
            block,
            "service-time",
            positive_nanos,
        );
        set(&mut phase.spread, block, "spread", factor(0.0));
        set(&mut phase.heavy_share, block, "heavy-calls", share);
        set(&mut phase.heavy_cost, block, "heavy-cost", factor(1.0));
        set(&mut phase.queue, block, "queue", queue);
        set(&mut phase.thrashing, block, "thrashing", share);
        set(&mut phase.is_scored, block, "scored", boolean);
        return phase;
    }
    for key in NEED_WORKERS.into_iter().chain(ONLY_AT_THE_TOP) {
        let advice = match ONLY_AT_THE_TOP.contains(&key) {
            true => "needs \"workers\" at the top of the file, and belongs there too",
            false => "needs \"workers\" at the top of the file",
        };
        match block.get(key) {
            list if key == "groups" && list.exists() => list.error(advice),
            _ => drop(optional(block, key, |_| Err::<(), _>(advice.into()))),
        }
    }
    phase
}

fn set<T>(
    field: &mut T,
    block: &Node<'_>,
    key: &'static str,
    parse: impl FnOnce(&str) -> Result<T, String>,
) {
    if let Some(value) = optional(block, key, parse) {
        *field = value;
    }
}

/// A key with its value left out is more likely a slip than a wish for the default.
fn optional<T>(
    block: &Node<'_>,
    key: &'static str,
    parse: impl FnOnce(&str) -> Result<T, String>,
) -> Option<T> {
    let value = block.get(key);
    if value.exists() && !value.is_set() {
        value.error("has no value; write one, or remove the key");
    }
    value.parse(parse)
}

fn rate(text: &str) -> Result<f64, String> {
    if matches!(text.as_bytes(), [b'1'..=b'9', .., b'.', b'0', b'0', b'0']) {
        return Err("may have decimals or thousands; write it without the point".into());
    }
    let rate = number(text.trim_end_matches("/s").trim_end()).ok();
    let rate = rate.filter(|rate| (0.0..=MAX_RATE).contains(rate));
    rate.ok_or_else(|| format!("is not a rate; write the calls a second, from 0 to {MAX_RATE}"))
}

fn queue(text: &str) -> Result<u32, String> {
    match text {
        "unlimited" => Ok(u32::MAX),
        _ => whole(0, MAX_WORKERS)(text).map_err(|reason| reason + ", or unlimited"),
    }
}

fn factor(min: f64) -> impl Fn(&str) -> Result<f64, String> {
    move |text| {
        let factor = share(text).or_else(|_| number(text)).ok();
        let factor = factor.filter(|factor| (min..=MAX_FACTOR).contains(factor));
        factor.ok_or_else(|| format!("is not a number from {min} to {MAX_FACTOR}"))
    }
}

fn positive_nanos(text: &str) -> Result<u64, String> {
    match nanos(text)? {
        0 => Err("is zero; write a duration above zero".into()),
        length => Ok(length),
    }
}

fn nanos(text: &str) -> Result<u64, String> {
    // Config files read a bare number as milliseconds, but here it is as likely meant as seconds.
    if number(text).is_ok_and(|number| number > 0.0) {
        return Err(format!("has no unit; write {text}s or {text}ms"));
    }
    let length = duration(text).map_err(|_| "is not a duration; write 500ms, 10s, 1m30s or 2h")?;
    let nanos = u64::try_from(length.as_nanos())
        .ok()
        .filter(|nanos| *nanos <= MAX_TIME);
    nanos.ok_or_else(|| format!("is over the limit of {MAX_YEARS} years"))
}
