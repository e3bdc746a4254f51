//! The parts that a card lists: the unit's circuits, bulkheads, instances and endpoints.

use std::cmp::Reverse;
use std::time::Duration;

use breakerbox::Bulkhead;
use breakerbox::internals::fleet::Identity;

use super::context::ReportContext;
use super::json::{AttemptCounts, CardPart, Level};
use super::state::instance_state;
use super::unit::{InstanceReading, StatusUnit};
use super::words::{self, counted, number, percent, time};
use crate::reading::{BreakerReading, ShownState};
use crate::window::RECENT;

impl ReportContext<'_> {
    /// Lists the parts, worst first. Endpoints that refuse nothing are listed only if `in_full` is set.
    pub(super) fn parts(&self, unit: &StatusUnit, in_full: bool) -> Vec<CardPart> {
        let circuits = unit
            .circuits
            .iter()
            .map(|it| self.circuit("circuit", it.name(), it));
        let mut parts = Vec::from_iter(circuits.chain(unit.limits.iter().map(limit)));
        let endpoints = match in_full {
            true => Vec::from_iter(&unit.endpoints),
            false => unit.cut_off().collect(),
        };
        for (name, reading) in endpoints {
            parts.push(self.circuit("endpoint", name, reading));
        }
        parts.extend(unit.instances.iter().map(|it| self.instance(it)));
        parts.sort_by_key(|part| {
            let [served, failed] = part.attempts.as_ref().map_or([0; 2], |it| it.recent);
            let tenths = failed * 10 / (served + failed).max(1);
            (part.level, part.attempts.is_some(), Reverse(tenths))
        });
        parts
    }

    pub(super) fn is_registered(&self, reading: &BreakerReading) -> bool {
        let registered = self.sources.registry.find(reading.name());
        registered.is_some_and(|it| Identity::of(&reading.breaker).is(&it))
    }

    fn circuit(&self, kind: &'static str, name: &str, reading: &BreakerReading) -> CardPart {
        CardPart {
            kind: kind.into(),
            name: name.to_owned(),
            breaker: self
                .is_registered(reading)
                .then(|| reading.name().to_owned()),
            level: Level::of_status(reading.status()),
            state: words::status(reading.status()).into(),
            text: self.explanation(reading),
            attempts: None,
        }
    }

    fn instance(&self, instance: &InstanceReading) -> CardPart {
        let (level, state, recent @ [served, failed]) = instance_state(instance, self.history);
        let mut part = self.circuit("instance", instance.reading.name(), &instance.reading);
        if served + failed > 0 {
            let share = percent(failed as f64 / (served + failed) as f64);
            let (attempts, span) = (counted(served + failed, "attempt"), time(RECENT));
            let text = format!("{attempts} in {span}, {share} failed. {}", part.text);
            part.text = text.trim_end().to_owned();
        }
        let total = instance.attempts;
        CardPart {
            level,
            state: state.into(),
            attempts: Some(AttemptCounts { recent, total }),
            ..part
        }
    }

    /// Says for how long and why a circuit has not been closed, and what happens next.
    fn explanation(&self, reading: &BreakerReading) -> String {
        let (since, reason) = self.sources.events.since(reading, self.now);
        let (length, status) = (time(self.now.saturating_sub(since)), reading.status());
        let opened = || format!("Opened {length} ago because {}.", words::reason(reason));
        let mut explanation = match (status, reading.snapshot.retry_after) {
            (ShownState::Closed, _) => return String::new(),
            (ShownState::HalfOpen, _) => opened(),
            (ShownState::Open, Some(wait)) if !wait.is_zero() => {
                let rounded_up = wait.saturating_add(Duration::from_millis(999));
                format!("{} Probe in {}.", opened(), time(rounded_up))
            }
            (ShownState::Open, _) => format!("{} The next call is a probe.", opened()),
            _ if !reading.is_overruled() => "As configured.".to_owned(),
            _ => {
                let end = match self.fleet {
                    Some(fleet) if fleet.store_reachable => "reset",
                    _ => "reset or restart",
                };
                format!("Overruled by an operator {length} ago, until {end}.")
            }
        };
        if let Some(agreement) = reading.agreement(self.fleet) {
            let nodes = counted(agreement.nodes.into(), "node");
            explanation += &format!(" Found down by {} of {nodes}.", agreement.open);
        }
        explanation
    }
}

fn limit(slots: &Bulkhead) -> CardPart {
    let in_flight = number(slots.in_flight().into());
    let (level, state) = match slots.limit() {
        Some(limit) if limit < slots.max_concurrent() => (Level::Warn, "Limiting"),
        Some(limit) if slots.in_flight() >= limit => (Level::Warn, "Full"),
        _ => (Level::Good, "Has room"),
    };
    CardPart {
        kind: "limit".into(),
        name: slots.name().to_owned(),
        breaker: None,
        level,
        state: state.into(),
        text: match slots.limit().map(|limit| number(limit.into())) {
            Some(limit) => format!("{in_flight} in flight, of at most {limit}."),
            None => format!("{in_flight} in flight, and no limit now."),
        },
        attempts: None,
    }
}
