//! Scenario files, which are read by the same rules as config files.

use std::path::Path;

use breakerbox_config::Problem;
use breakerbox_config::internals::{self, Block, count, duration, number, share};

use super::{MAX_RATE, Part, Phase, Scenario};
use crate::simulate::traffic::{MAX_TIME, MAX_YEARS};

const VERSION: u32 = 1;

/// What phases take from the block around them.
#[derive(Clone, Copy)]
struct Inherited {
    phase: Phase,
    /// Until it is set, failures take as long as successes.
    failure_latency: Option<u64>,
}

/// `rate` replaces the file's own, and the rates of single phases change in proportion.
pub(in crate::simulate) fn read(path: &Path, rate: Option<f64>) -> (Scenario, Vec<Problem>) {
    internals::read(path, None, |root| {
        let mut parts = Vec::new();
        if is_known_version(root) {
            let usual = Inherited {
                phase: Phase::USUAL,
                failure_latency: None,
            }
            .overlaid(root);
            parts = phases(root).iter().map(|item| part(item, usual)).collect();
            root.reject_unknown_keys();
            if let Some(rate) = rate {
                scale(root, &mut parts, usual.phase.rate, rate);
            }
        }
        Scenario { parts }
    })
}

fn is_known_version(root: &Block<'_>) -> bool {
    let version = root.get("version");
    if !version.is_set() {
        root.error(&format!(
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

fn phases<'a>(block: &Block<'a>) -> Vec<Block<'a>> {
    let phases = block.get("phases");
    if !phases.is_set() {
        block.error("has no phases; list them under \"phases:\", each with a duration");
    }
    phases.items()
}

fn part(item: &Block<'_>, usual: Inherited) -> Part {
    let repeat = optional(item, "repeat", count).unwrap_or(1);
    if !item.get("phases").is_set() {
        return Part {
            repeat,
            phases: vec![phase(item, usual)],
        };
    }
    let usual = usual.overlaid(item);
    let phases = phases(item)
        .iter()
        .map(|inner| phase(inner, usual))
        .collect();
    item.reject_unknown_keys();
    Part { repeat, phases }
}

fn phase(item: &Block<'_>, usual: Inherited) -> Phase {
    let Inherited {
        phase,
        failure_latency,
    } = usual.overlaid(item);
    let length = item.get("duration");
    if !length.is_set() {
        item.error("has no duration; add one, such as \"duration: 30s\"");
    }
    let length = length.parse(|text| match nanos(text)? {
        0 => Err("is no time at all; write a duration above zero".into()),
        length => Ok(length),
    });
    item.reject_unknown_keys();
    Phase {
        duration: length.unwrap_or(0),
        failure_latency: failure_latency.unwrap_or(phase.latency),
        ..phase
    }
}

fn scale(root: &Block<'_>, parts: &mut [Part], from: f64, to: f64) {
    if from == 0.0 {
        return root
            .get("rate")
            .error("is 0, which --rate cannot scale; write the usual rate here");
    }
    let phases = parts.iter_mut().flat_map(|part| &mut part.phases);
    phases.for_each(|phase| phase.rate = phase.rate / from * to);
}

impl Inherited {
    fn overlaid(self, block: &Block<'_>) -> Self {
        let phase = Phase {
            rate: optional(block, "rate", rate).unwrap_or(self.phase.rate),
            failure_rate: optional(block, "failure-rate", share).unwrap_or(self.phase.failure_rate),
            latency: optional(block, "latency", nanos).unwrap_or(self.phase.latency),
            ..self.phase
        };
        Self {
            phase,
            failure_latency: optional(block, "failure-latency", nanos).or(self.failure_latency),
        }
    }
}

/// A key with its value left out is more likely a slip than a wish for the default.
fn optional<T>(
    block: &Block<'_>,
    key: &'static str,
    parse: fn(&str) -> Result<T, String>,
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
