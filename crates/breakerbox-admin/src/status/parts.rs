//! What stands beneath a unit: its circuits and limits, its instances, and its endpoints that are cut off.

use std::cmp::Reverse;
use std::time::Duration;

use breakerbox::Bulkhead;
use breakerbox::internals::fleet::Identity;
use serde::Serialize;

use super::Context;
use super::state::{Level, instance_state};
use super::unit::{Instance, Unit};
use super::words::{self, counted, number, percent, time};
use crate::reading::{Reading, Status};
use crate::window::RECENT;

#[derive(Serialize)]
pub(super) struct Part {
    kind: &'static str,
    name: String,
    /// The name to give orders to. `None` if the part has no breaker in the registry.
    breaker: Option<String>,
    level: Level,
    state: &'static str,
    text: String,
    /// The attempts that an instance has served and that have failed, lately and in all.
    #[serde(skip_serializing_if = "Option::is_none")]
    attempts: Option<Attempts>,
}

#[derive(Serialize)]
struct Attempts {
    recent: [u64; 2],
    total: [u64; 2],
}

impl Context<'_> {
    /// The worst come first. Endpoints that refuse nothing are left out, unless `is_whole`.
    pub(super) fn parts(&self, unit: &Unit, is_whole: bool) -> Vec<Part> {
        let circuits = unit
            .circuits
            .iter()
            .map(|it| self.circuit("circuit", it.name(), it));
        let mut parts = Vec::from_iter(circuits.chain(unit.limits.iter().map(limit)));
        let endpoints = match is_whole {
            true => Vec::from_iter(&unit.endpoints),
            false => unit.cut_off().collect(),
        };
        parts.extend(
            endpoints
                .iter()
                .map(|(name, it)| self.circuit("endpoint", name, it)),
        );
        parts.extend(unit.instances.iter().map(|it| self.instance(it)));
        parts.sort_by_key(|part| {
            let [served, failed] = part.attempts.as_ref().map_or([0; 2], |it| it.recent);
            let tenths = failed * 10 / (served + failed).max(1);
            (part.level, part.attempts.is_some(), Reverse(tenths))
        });
        parts
    }

    pub(super) fn is_registered(&self, reading: &Reading) -> bool {
        let registered = self.sources.registry.find(reading.name());
        registered.is_some_and(|it| Identity::of(&reading.breaker).is(&it))
    }

    fn circuit(&self, kind: &'static str, name: &str, reading: &Reading) -> Part {
        Part {
            kind,
            name: name.to_owned(),
            breaker: self
                .is_registered(reading)
                .then(|| reading.name().to_owned()),
            level: level_of(reading.status()),
            state: words::status(reading.status()),
            text: self.story(reading),
            attempts: None,
        }
    }

    fn instance(&self, instance: &Instance) -> Part {
        let (level, state, recent @ [served, failed]) = instance_state(instance, self.history);
        let mut part = self.circuit("instance", instance.reading.name(), &instance.reading);
        if served + failed > 0 {
            let share = percent(failed as f64 / (served + failed) as f64);
            let (attempts, span) = (counted(served + failed, "attempt"), time(RECENT));
            let text = format!("{attempts} in {span}, {share} failed. {}", part.text);
            part.text = text.trim_end().to_owned();
        }
        let total = instance.attempts;
        Part {
            level,
            state,
            attempts: Some(Attempts { recent, total }),
            ..part
        }
    }

    /// For how long and why a circuit has not been closed, and what comes next.
    fn story(&self, reading: &Reading) -> String {
        let (since, reason) = self.sources.events.since(reading, self.now);
        let (length, status) = (time(self.now.saturating_sub(since)), reading.status());
        let opened = || format!("Opened {length} ago because {}.", words::reason(reason));
        let mut story = match (status, reading.snapshot.retry_after) {
            (Status::Closed, _) => return String::new(),
            (Status::HalfOpen, _) => opened(),
            (Status::Open, Some(wait)) if !wait.is_zero() => {
                let rounded_up = wait.saturating_add(Duration::from_millis(999));
                format!("{} Probe in {}.", opened(), time(rounded_up))
            }
            (Status::Open, _) => format!("{} The next call is a probe.", opened()),
            _ if !reading.is_overruled() => "As configured.".to_owned(),
            _ => {
                let is_shared = self.fleet.is_some_and(|it| it.store_reachable);
                let end = if is_shared {
                    "reset"
                } else {
                    "reset or restart"
                };
                format!("Ordered by an operator {length} ago, until {end}.")
            }
        };
        if let Some(agreement) = reading.agreement(self.fleet) {
            let nodes = counted(agreement.nodes.into(), "node");
            story += &format!(" Found down by {} of {nodes}.", agreement.open);
        }
        story
    }
}

pub(super) fn level_of(status: Status) -> Level {
    match status {
        Status::Open | Status::ForcedOpen => Level::Bad,
        Status::HalfOpen => Level::Warn,
        Status::Disabled | Status::MetricsOnly => Level::Note,
        Status::Closed => Level::Good,
    }
}

fn limit(slots: &Bulkhead) -> Part {
    let in_flight = number(slots.in_flight().into());
    let (level, state) = match slots.limit() {
        Some(limit) if limit < slots.max_concurrent() => (Level::Warn, "Limiting"),
        Some(limit) if slots.in_flight() >= limit => (Level::Warn, "Full"),
        _ => (Level::Good, "Has room"),
    };
    Part {
        kind: "limit",
        name: slots.name().to_owned(),
        breaker: None,
        level,
        state,
        text: match slots.limit() {
            Some(limit) => format!(
                "{in_flight} in flight, of at most {}.",
                number(limit.into())
            ),
            None => format!("{in_flight} in flight, and no limit now."),
        },
        attempts: None,
    }
}
