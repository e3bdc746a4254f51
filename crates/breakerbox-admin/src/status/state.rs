//! Decides the state of each unit, and the headline that sums up all units.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use derive_more::Display;

use super::details::is_near_opening;
use super::history::{History, UnitHistory};
use super::json::Level;
use super::totals::{Counter, ReasonInfo, RequestOutcome, Totals};
use super::trouble::{MIN_LOSSES, TROUBLE_SHARE, TroublePeriod};
use super::unit::{InstanceReading, StatusUnit};
use super::words::{self, counted, number, percent, time};
use crate::reading::ShownState;
use crate::window::RECENT;

/// The state that a card shows. Among cards of the same level, states that are declared earlier sort first.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Display)]
#[display(rename_all = "snake_case")]
pub(super) enum UnitState {
    CutOff,
    Failing,
    Overloaded,
    RateLimited,
    Probing,
    NotAnswering,
    Degraded,
    Recovering,
    Unguarded,
    Refusing,
    Serving,
    Idle,
}

impl UnitState {
    pub(super) fn words(self) -> String {
        self.to_string().replace('_', " ")
    }
}

/// A unit with its history, and the level and state that follow from both.
pub(super) struct RatedUnit<'a> {
    pub(super) unit: &'a StatusUnit,
    pub(super) past: &'a UnitHistory,
    pub(super) recent: Totals,
    pub(super) level: Level,
    pub(super) state: UnitState,
}

impl<'a> RatedUnit<'a> {
    pub(super) fn new(unit: &'a StatusUnit, past: &'a UnitHistory, history: &History) -> Self {
        let (recent, all) = (past.recent(), history.all.recent());
        let is_unhealthy = |it: &InstanceReading| instance_state(it, history).0 <= Level::Warn;
        let is_forced_open = |it: &InstanceReading| it.reading.status() == ShownState::ForcedOpen;
        let circuit = unit.open_circuit().map(|it| it.status());
        let losing = state_of_losses(past, recent, &all);
        let has_unfinished = unit.unfinished.is_some_and(|it| it.all > 0);
        let (level, state) = if circuit == Some(ShownState::HalfOpen) {
            (Level::Warn, UnitState::Probing)
        } else if circuit.is_some()
            || (!unit.instances.is_empty() && unit.instances.iter().all(is_forced_open))
        {
            (Level::Bad, UnitState::CutOff)
        } else if let Some(losing) = losing.filter(|it| it.0 <= Level::Warn) {
            losing
        } else if past.stall(unit).is_some() {
            (Level::Warn, UnitState::NotAnswering)
        } else if unit.cut_off().next().is_some() || unit.instances.iter().any(is_unhealthy) {
            (Level::Warn, UnitState::Degraded)
        } else if recent.denied() >= MIN_LOSSES && recent.share(recent.denied()) > TROUBLE_SHARE {
            (Level::among_all(&all, recent.denied()), UnitState::Refusing)
        } else if !unit.is_counted() || unit.breakers().any(|it| it.is_overruled()) {
            (Level::Note, UnitState::Unguarded)
        } else if recent.denied() > 0 && recent.denied() == recent.requests() {
            // So few bad requests are no trouble, but a unit that has served nothing is not serving.
            (Level::Note, UnitState::Refusing)
        } else if recent.requests() > 0 || has_unfinished {
            losing.unwrap_or((Level::Good, UnitState::Serving))
        } else {
            (Level::Good, UnitState::Idle)
        };
        Self {
            unit,
            past,
            recent,
            level,
            state,
        }
    }

    /// The key that sorts the worst cards first. Shares are rounded, so that cards do not change places every second.
    pub(super) fn rank(&self) -> impl Ord + use<> {
        let is_near_opening = self.unit.circuits.iter().any(is_near_opening);
        let tenths = (self.recent.lost_share() * 10.0) as u8;
        let is_quiet = self.level <= Level::Warn && self.recent.lost() == 0;
        (
            self.level,
            is_quiet,
            self.state.min(UnitState::Serving),
            Reverse((tenths, is_near_opening)),
        )
    }

    /// What the clients are getting, and why.
    pub(super) fn summary(&self) -> String {
        let outage = self.past.trouble.as_ref().and_then(|it| it.outage());
        let unfinished = self.unit.unfinished.map_or(0, |it| it.all);
        if let Some((length, waiting)) = self.past.stall(self.unit) {
            let (length, waiting) = (time(length), counted(waiting, "call"));
            format!("No answer for {length}, with {waiting} waiting.")
        } else if !self.unit.is_counted() {
            "A disabled breaker counts no calls.".to_owned()
        } else if self.recent.requests() > 0 {
            losses(&self.recent).unwrap_or_default() + &fallbacks(&self.recent)
        } else if let Some(outage) = outage.filter(|_| self.state == UnitState::Failing) {
            let age = time(self.past.sampled_at() - outage.until);
            format!("The latest requests failed, the last of them {age} ago.")
        } else if unfinished > 0 {
            format!("{} under way.", counted(unfinished, "request"))
        } else {
            String::new()
        }
    }
}

/// The state of a unit that loses too many requests, though its circuits are closed.
fn state_of_losses(past: &UnitHistory, recent: Totals, all: &Totals) -> Option<(Level, UnitState)> {
    let trouble = past.trouble.as_deref();
    let outage = trouble.and_then(TroublePeriod::outage);
    // A unit with no recent requests is rated by the requests of its ongoing outage.
    let counts = (outage.filter(|_| recent.requests() == 0)).map_or(recent, |it| it.counts);
    let mut level = Level::of_share(counts.lost_share())?;
    if outage.is_none() && counts.lost() < MIN_LOSSES {
        level = Level::among_all(all, counts.lost());
    }
    let recovering = (level.max(Level::Warn), UnitState::Recovering);
    let commonest = counts.commonest_loss()?;
    Some(match commonest.counter {
        _ if trouble.is_none_or(TroublePeriod::is_recovering) => recovering,
        _ if commonest.outcome == RequestOutcome::Failed => (level, UnitState::Failing),
        Counter::AdaptiveLimit | Counter::Bulkhead => (level, UnitState::Overloaded),
        Counter::RateLimiter => (level, UnitState::RateLimited),
        Counter::EndpointBreaker => (level, UnitState::Degraded),
        // An open circuit refused the requests. If that circuit was the unit's own, it has closed since. Otherwise it
        // belongs to a route that this route forwards to.
        _ if trouble.is_some_and(TroublePeriod::has_opened) => recovering,
        _ => (level, UnitState::CutOff),
    })
}

/// Returns the level and state of an instance, and how many of its recent attempts were served and failed.
pub(super) fn instance_state(
    instance: &InstanceReading,
    history: &History,
) -> (Level, &'static str, [u64; 2]) {
    let window = history.instances.get(instance.reading.name());
    let recent @ [served, failed] = window.map(|it| it.counts()).unwrap_or_default();
    let losing = Level::of_share(failed as f64 / (served + failed).max(1) as f64);
    let (level, state) = match (instance.reading.status(), losing) {
        (ShownState::Open, _) => (Level::Bad, "Cut off"),
        (ShownState::ForcedOpen, _) => (Level::Warn, "Forced open"),
        _ if instance.fails_checks => (Level::Bad, "Fails health checks"),
        (ShownState::Disabled | ShownState::MetricsOnly, None) => {
            (Level::Note, words::status(instance.reading.status()))
        }
        (_, Some(level)) if failed >= MIN_LOSSES => (level, "Failing"),
        (ShownState::HalfOpen, _) => (Level::Warn, "Probing"),
        (_, Some(_)) => (Level::Note, "Failing"),
        _ if served > 0 => (Level::Good, "Serving"),
        _ => (Level::Good, "Idle"),
    };
    (level, state, recent)
}

/// The shares of the recent requests that failed and that were refused, each with its commonest reason.
fn losses(recent: &Totals) -> Option<String> {
    use RequestOutcome::{Denied, Failed, Refused};
    let mut kinds = [
        (recent.failed(), "failed", &[Failed][..]),
        (recent.refused(), "refused", &[Refused, Denied]),
    ];
    kinds.sort_by_key(|kind| Reverse(kind.0));
    let parts = kinds.into_iter().filter_map(|(count, verb, outcomes)| {
        let ReasonInfo { counter, text, .. } = recent.commonest(outcomes)?;
        let share = percent(recent.share(count));
        Some(match recent[counter] < count {
            true => format!("{share} {verb} (most often: {text})"),
            false => format!("{share} {verb} ({text})"),
        })
    });
    let parts = Vec::from_iter(parts).join(" and ");
    (!parts.is_empty()).then(|| format!("In the last {}, {parts}.", time(RECENT)))
}

fn fallbacks(recent: &Totals) -> String {
    let handed = counted(recent[Counter::Fallback], "request");
    match (recent[Counter::Fallback], recent[Counter::FailedFallback]) {
        (0, _) => String::new(),
        (_, 0) => format!(" A fallback answered {handed}."),
        (_, failed) => format!(
            " The fallback failed too, for {} of {handed}.",
            number(failed)
        ),
    }
}

/// Returns the level, the headline and the sentences under the headline. `units` must be sorted worst first, and
/// `noun` is the word for one unit.
pub(super) fn headline(
    units: &[RatedUnit<'_>],
    recent: &Totals,
    noun: &str,
) -> (Level, String, String) {
    // A grey unit affects the headline only if the unit is unguarded.
    let shows = |it: &&RatedUnit<'_>| it.level != Level::Note || it.state == UnitState::Unguarded;
    let Some(worst) = units.iter().find(shows).or(units.first()) else {
        return (Level::Note, format!("No {noun}s yet"), String::new());
    };
    let mut counts = BTreeMap::new();
    for unit in units {
        *counts.entry(unit.state).or_insert(0) += 1;
    }
    let count = counts[&worst.state];
    let is_shown = worst.level <= Level::Warn || worst.state == UnitState::Unguarded;
    let headline = match worst.state {
        UnitState::CutOff if is_shown && noun == "breaker" => {
            format!("{} open", counted(count, "circuit"))
        }
        state if is_shown => format!("{} {}", counted(count, noun), state.words()),
        UnitState::Idle if counts.len() == 1 => "No requests now".to_owned(),
        _ => "Serving normally".to_owned(),
    };
    let level = if is_shown { worst.level } else { Level::Good };
    let states = counts
        .iter()
        .map(|(state, count)| format!("{} {}", number(*count), state.words()));
    let states = Vec::from_iter(states).join(", ");
    let mut detail = format!("{}: {states}.", counted(units.len() as u64, noun));
    if let Some(losses) = losses(recent) {
        detail += &format!(" {losses}");
    }
    (level, headline, detail)
}
