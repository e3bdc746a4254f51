//! Scenario files, which are read by the same rules as config files.

use std::path::Path;

use breakerbox::Priority;
use breakerbox_config::Problem;
use breakerbox_config::internals::{self, count, duration, number, share};
use breakerbox_config::source::Node;
use breakerbox_config::source::scalar::choice;

use super::model::{Callers, Cycle, Group, MAX_RATE, Phase, Scenario, Work};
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

const NEED_WORKERS: [&str; 14] = [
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
    "timeout",
    "retries",
    "clients",
    "groups",
];

/// These describe the callers, who are the same throughout.
const ONLY_AT_THE_TOP: [&str; 4] = ["timeout", "retries", "clients", "groups"];

/// What phases take from the block around them.
#[derive(Clone, Copy)]
struct Inherited {
    phase: Phase,
    /// Until it is set, failures take as long as successes.
    failure_latency: Option<u64>,
    has_workers: bool,
}

/// `rate` replaces the file's own, and the rates of single phases change in proportion.
/// With `text`, `path` only names it.
pub(in crate::simulate) fn read(
    path: &Path,
    text: Option<&str>,
    rate: Option<f64>,
) -> (Scenario, Vec<Problem>) {
    internals::read(path, text, |root| {
        let (mut cycles, mut callers, mut groups) = (Vec::new(), None, Vec::new());
        if is_known_version(root) {
            let has_workers = root.get("workers").exists();
            let mut phase = Phase::USUAL;
            if has_workers {
                phase.latency = SECOND / 1_000;
            }
            let usual = Inherited {
                phase,
                failure_latency: None,
                has_workers,
            }
            .overlaid(root);
            callers = has_workers.then(|| read_callers(root, &usual.phase.work));
            if has_workers {
                groups = read_groups(&root.get("groups"));
            }
            cycles = phases(root).iter().map(|item| cycle(item, usual)).collect();
            root.reject_unknown_keys();
            if let Some(rate) = rate {
                scale(root, &mut cycles, usual.phase.rate, rate);
                for own in groups.iter_mut().flat_map(|group| &mut group.rate) {
                    *own *= rate / usual.phase.rate;
                }
            }
        }
        Scenario {
            cycles,
            callers,
            groups,
        }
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

fn read_callers(root: &Node<'_>, work: &Work) -> Callers {
    Callers {
        timeout: optional(root, "timeout", positive_nanos)
            .unwrap_or(work.service_time.saturating_mul(10).min(MAX_TIME)),
        retries: optional(root, "retries", whole::<0, MAX_RETRIES>).unwrap_or(0),
        clients: optional(root, "clients", whole::<1, MAX_CLIENTS>).unwrap_or(1),
        usual_workers: work.workers,
    }
}

fn read_groups(list: &Node<'_>) -> Vec<Group> {
    let (items, mut groups) = (list.items(), Vec::<Group>::new());
    if items.len() > MAX_GROUPS {
        list.error(format!("has more than {MAX_GROUPS} groups"));
        return groups;
    }
    let levels = Priority::ALL.map(|level| (level.as_str(), level));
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
            senders: optional(item, "senders", whole::<1, MAX_SENDERS>).unwrap_or(0),
        });
        item.reject_unknown_keys();
    }
    // A flood from no known sender would never yield to the senders of other groups.
    if groups.iter().any(|group| group.senders > 0) {
        groups
            .iter_mut()
            .for_each(|group| group.senders = group.senders.max(1));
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

fn cycle(item: &Node<'_>, usual: Inherited) -> Cycle {
    let repeat = optional(item, "repeat", count).unwrap_or(1);
    if !item.get("phases").is_set() {
        return Cycle {
            repeat,
            phases: steps(item, usual),
        };
    }
    let usual = usual.within(item);
    let phases = phases(item)
        .iter()
        .flat_map(|inner| steps(inner, usual))
        .collect();
    item.reject_unknown_keys();
    Cycle { repeat, phases }
}

/// Reads one phase of the file. A phase that changes gradually becomes [`RAMP_STEPS`] phases.
fn steps(item: &Node<'_>, usual: Inherited) -> Vec<Phase> {
    let Inherited {
        phase,
        failure_latency,
        has_workers,
    } = usual.within(item);
    let length = item.get("duration");
    if !length.is_set() {
        item.error("has no duration; add one, such as \"duration: 30s\"");
    }
    let mut phase = Phase {
        duration: length.parse(positive_nanos).unwrap_or(0),
        failure_latency: failure_latency.unwrap_or(phase.latency),
        ..phase
    };
    phase.work.failures_skip_workers = failure_latency.is_some();
    let (end_rate, end_time) = match has_workers {
        true => (
            optional(item, "end-rate", rate),
            optional(item, "end-service-time", positive_nanos),
        ),
        false => (None, None),
    };
    item.reject_unknown_keys();
    if end_rate.is_none() && end_time.is_none() {
        return vec![phase];
    }
    let step = |index: u64| {
        let along = (index as f64 + 0.5) / RAMP_STEPS as f64;
        let between = |from: f64, to: Option<f64>| from + (to.unwrap_or(from) - from) * along;
        let mut step = phase;
        step.duration = (phase.duration + index) / RAMP_STEPS;
        step.rate = between(phase.rate, end_rate);
        step.work.service_time = between(
            phase.work.service_time as f64,
            end_time.map(|time| time as f64),
        ) as u64;
        step
    };
    (0..RAMP_STEPS).map(step).collect()
}

fn scale(root: &Node<'_>, cycles: &mut [Cycle], from: f64, to: f64) {
    if from == 0.0 {
        return root
            .get("rate")
            .error("is 0, which --rate cannot scale; write the usual rate here");
    }
    let phases = cycles.iter_mut().flat_map(|cycle| &mut cycle.phases);
    phases.for_each(|phase| phase.rate = phase.rate / from * to);
}

impl Inherited {
    /// Applies the keys of a phase or a group of phases, and refuses keys that belong at the top of the file.
    fn within(self, item: &Node<'_>) -> Self {
        for key in ONLY_AT_THE_TOP.into_iter().filter(|_| self.has_workers) {
            let value = item.get(key);
            if value.exists() {
                value.error("cannot change from phase to phase; move it to the top of the file");
            }
        }
        self.overlaid(item)
    }

    fn overlaid(self, block: &Node<'_>) -> Self {
        let mut phase = Phase {
            rate: optional(block, "rate", rate).unwrap_or(self.phase.rate),
            failure_rate: optional(block, "failure-rate", share).unwrap_or(self.phase.failure_rate),
            latency: optional(block, "latency", nanos).unwrap_or(self.phase.latency),
            ..self.phase
        };
        if self.has_workers {
            phase.work = overlaid_work(block, phase.work);
            phase.is_scored = optional(block, "scored", boolean).unwrap_or(phase.is_scored);
        } else {
            for key in NEED_WORKERS {
                let advice = match ONLY_AT_THE_TOP.contains(&key) {
                    true => "needs \"workers\" at the top of the file, and belongs there too",
                    false => "needs \"workers\" at the top of the file",
                };
                match block.get(key) {
                    list if key == "groups" && list.exists() => list.error(advice),
                    _ => drop(optional(block, key, |_| Err::<(), _>(advice.into()))),
                }
            }
        }
        Self {
            phase,
            has_workers: self.has_workers,
            failure_latency: optional(block, "failure-latency", nanos).or(self.failure_latency),
        }
    }
}

fn overlaid_work(block: &Node<'_>, usual: Work) -> Work {
    Work {
        workers: optional(block, "workers", whole::<0, MAX_WORKERS>).unwrap_or(usual.workers),
        service_time: optional(block, "service-time", positive_nanos).unwrap_or(usual.service_time),
        spread: optional(block, "spread", factor).unwrap_or(usual.spread),
        heavy_share: optional(block, "heavy-calls", share).unwrap_or(usual.heavy_share),
        heavy_cost: optional(block, "heavy-cost", heavy_cost).unwrap_or(usual.heavy_cost),
        queue: optional(block, "queue", queue).unwrap_or(usual.queue),
        thrashing: optional(block, "thrashing", share).unwrap_or(usual.thrashing),
        ..usual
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

fn whole<const MIN: u32, const MAX: u32>(text: &str) -> Result<u32, String> {
    let whole = text.parse().ok().filter(|n| (MIN..=MAX).contains(n));
    whole.ok_or_else(|| format!("is not a whole number from {MIN} to {MAX}"))
}

fn queue(text: &str) -> Result<u32, String> {
    match text {
        "unlimited" => Ok(u32::MAX),
        _ => whole::<0, MAX_WORKERS>(text).map_err(|reason| reason + ", or unlimited"),
    }
}

fn factor(text: &str) -> Result<f64, String> {
    let factor = share(text).or_else(|_| number(text)).ok();
    let factor = factor.filter(|factor| (0.0..=MAX_FACTOR).contains(factor));
    factor.ok_or_else(|| format!("is not a number from 0 to {MAX_FACTOR}"))
}

fn heavy_cost(text: &str) -> Result<f64, String> {
    let cost = factor(text).ok().filter(|cost| *cost >= 1.0);
    cost.ok_or_else(|| format!("is not a number from 1 to {MAX_FACTOR}"))
}

fn boolean(text: &str) -> Result<bool, String> {
    let value = text.to_ascii_lowercase().parse();
    value.map_err(|_| "is neither true nor false".into())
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
