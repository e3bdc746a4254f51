//! How bad each unit's state is, and the headline of them all.

use std::cmp::Reverse;

use serde::Serialize;

use super::details::is_near_opening;
use super::history::{History, Track};
use super::totals::{Counter, Outcome, Totals};
use super::trouble::{MANY, TROUBLE_SHARE, Trouble};
use super::unit::{Instance, Unit};
use super::words::{self, counted, number, percent, time};
use crate::reading::Status;
use crate::window::RECENT;

/// A loss of this share of requests is as bad as an open circuit.
const BAD_SHARE: f64 = 0.5;

/// The colour that something is shown in; the worst first.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "lowercase")]
pub(super) enum Level {
    Bad,
    Warn,
    Note,
    Good,
}

impl Level {
    /// `None` if so small a share of losses is no trouble.
    pub(super) fn of_share(share: f64) -> Option<Self> {
        let level = if share >= BAD_SHARE {
            Self::Bad
        } else {
            Self::Warn
        };
        (share > TROUBLE_SHARE).then_some(level)
    }

    /// There are always some bad requests and single failures, so they matter only as a share of all traffic.
    fn among(all: &Totals, count: u64) -> Self {
        Self::of_share(all.share(count)).map_or(Self::Note, |_| Self::Warn)
    }
}

/// A unit's state in a word or two; among those of one level, the worst first.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum State {
    Open,
    Failing,
    Overloaded,
    RateLimited,
    Probing,
    Waiting,
    Degraded,
    Recovering,
    Unguarded,
    Refusing,
    Serving,
    Idle,
}

impl State {
    pub(super) fn words(self) -> &'static str {
        match self {
            Self::Open => "cut off",
            Self::Failing => "failing",
            Self::Overloaded => "overloaded",
            Self::RateLimited => "rate limited",
            Self::Probing => "probing",
            Self::Waiting => "not answering",
            Self::Degraded => "degraded",
            Self::Recovering => "recovering",
            Self::Unguarded => "unguarded",
            Self::Refusing => "refusing",
            Self::Serving => "serving",
            Self::Idle => "idle",
        }
    }
}

/// A unit with its past and its state.
pub(super) struct Judged<'a> {
    pub(super) unit: &'a Unit,
    pub(super) track: &'a Track,
    pub(super) recent: Totals,
    pub(super) level: Level,
    pub(super) state: State,
}

impl<'a> Judged<'a> {
    pub(super) fn new(unit: &'a Unit, track: &'a Track, history: &History) -> Self {
        let (recent, all) = (track.recent(), history.all.recent());
        let is_unwell = |it: &Instance| instance_state(it, history).0 <= Level::Warn;
        let is_drained = |it: &Instance| it.reading.status() == Status::ForcedOpen;
        let circuit = unit.open_circuit().map(|it| it.status());
        let (losing, is_unfinished) = (
            state_of_losses(track, recent, &all),
            unit.unfinished.is_some_and(|it| it.all > 0),
        );
        let (level, state) = if circuit == Some(Status::HalfOpen) {
            (Level::Warn, State::Probing)
        } else if circuit.is_some()
            || (!unit.instances.is_empty() && unit.instances.iter().all(is_drained))
        {
            (Level::Bad, State::Open)
        } else if let Some(losing) = losing.filter(|it| it.0 <= Level::Warn) {
            losing
        } else if track.stall(unit).is_some() {
            (Level::Warn, State::Waiting)
        } else if unit.cut_off().next().is_some() || unit.instances.iter().any(is_unwell) {
            (Level::Warn, State::Degraded)
        } else if recent.denied() >= MANY && recent.share(recent.denied()) > TROUBLE_SHARE {
            (Level::among(&all, recent.denied()), State::Refusing)
        } else if !unit.is_counted() || unit.breakers().any(|it| it.is_overruled()) {
            (Level::Note, State::Unguarded)
        } else if recent.requests() > 0 || is_unfinished {
            losing.unwrap_or((Level::Good, State::Serving))
        } else {
            (Level::Good, State::Idle)
        };
        Self {
            unit,
            track,
            recent,
            level,
            state,
        }
    }

    /// The least comes first. Shares are rounded, so that cards do not change places every second.
    pub(super) fn rank(&self) -> impl Ord + use<> {
        let is_near_opening = self.unit.circuits.iter().any(is_near_opening);
        let tenths = (self.recent.lost_share() * 10.0) as u8;
        let is_quiet = self.level <= Level::Warn && self.recent.lost() == 0;
        (
            self.level,
            is_quiet,
            self.state.min(State::Serving),
            Reverse((tenths, is_near_opening)),
        )
    }

    /// What the clients are getting, and why.
    pub(super) fn summary(&self) -> String {
        let outage = self.track.trouble.as_ref().and_then(|it| it.outage());
        let unfinished = self.unit.unfinished.map_or(0, |it| it.all);
        if let Some((length, waiting)) = self.track.stall(self.unit) {
            format!(
                "No answer for {}, with {} waiting.",
                time(length),
                counted(waiting, "call")
            )
        } else if !self.unit.is_counted() {
            "A disabled breaker counts no calls.".to_owned()
        } else if self.recent.requests() > 0 {
            losses(&self.recent).unwrap_or_default() + &fallbacks(&self.recent)
        } else if let Some(outage) = outage.filter(|_| self.state == State::Failing) {
            let age = time(self.track.sampled_at() - outage.until);
            format!("The latest requests failed, the last of them {age} ago.")
        } else if unfinished > 0 {
            format!("{} under way.", counted(unfinished, "request"))
        } else {
            String::new()
        }
    }
}

/// The state of a unit that loses too many requests, though its circuits are closed.
fn state_of_losses(track: &Track, recent: Totals, all: &Totals) -> Option<(Level, State)> {
    let trouble = track.trouble.as_deref();
    let outage = trouble.and_then(Trouble::outage);
    // On a quiet unit, an outage goes on between its requests.
    let counts = (outage.filter(|_| recent.requests() == 0)).map_or(recent, |it| it.counts);
    let mut level = Level::of_share(counts.lost_share())?;
    if outage.is_none() && counts.lost() < MANY {
        level = Level::among(all, counts.lost());
    }
    let recovering = (level.max(Level::Warn), State::Recovering);
    Some(match counts.commonest_loss()? {
        _ if trouble.is_none_or(Trouble::is_recovering) => recovering,
        (_, Outcome::Failed, _) => (level, State::Failing),
        (Counter::AdaptiveLimit | Counter::Bulkhead, ..) => (level, State::Overloaded),
        (Counter::RateLimiter, ..) => (level, State::RateLimited),
        (Counter::EndpointBreaker, ..) => (level, State::Degraded),
        // The circuit that refused the requests has closed since, or is that of a route further on.
        _ if trouble.is_some_and(Trouble::has_opened) => recovering,
        _ => (level, State::Open),
    })
}

/// How an instance is doing, and the attempts that it has lately served and failed.
pub(super) fn instance_state(
    instance: &Instance,
    history: &History,
) -> (Level, &'static str, [u64; 2]) {
    let window = history.instances.get(instance.reading.name());
    let recent @ [served, failed] = window.map(|it| it.counts()).unwrap_or_default();
    let losing = Level::of_share(failed as f64 / (served + failed).max(1) as f64);
    let (level, state) = match (instance.reading.status(), losing) {
        (Status::Open, _) => (Level::Bad, "Cut off"),
        (Status::ForcedOpen, _) => (Level::Warn, "Forced open"),
        _ if instance.fails_checks => (Level::Bad, "Fails its checks"),
        (Status::Disabled | Status::MetricsOnly, None) => {
            (Level::Note, words::status(instance.reading.status()))
        }
        (_, Some(level)) if failed >= MANY => (level, "Failing"),
        (Status::HalfOpen, _) => (Level::Warn, "Probing"),
        (_, Some(_)) => (Level::Note, "Failing"),
        _ if served > 0 => (Level::Good, "Serving"),
        _ => (Level::Good, "Idle"),
    };
    (level, state, recent)
}

/// The shares of the recent requests that failed and that were refused, each with its commonest reason.
fn losses(recent: &Totals) -> Option<String> {
    let mut kinds = [
        (recent.failed(), "failed", &[Outcome::Failed][..]),
        (
            recent.refused(),
            "refused",
            &[Outcome::Refused, Outcome::Denied],
        ),
    ];
    kinds.sort_by_key(|kind| Reverse(kind.0));
    let parts = kinds.into_iter().filter_map(|(count, verb, outcomes)| {
        let (reason, _, words) = recent.commonest(outcomes)?;
        let mostly = if recent[reason] < count {
            "most often: "
        } else {
            ""
        };
        Some(format!(
            "{} {verb} ({mostly}{words})",
            percent(recent.share(count))
        ))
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

/// The level, the headline and the sentences under it. The units come worst first, and are each a `noun`.
pub(super) fn headline(
    units: &[Judged<'_>],
    recent: &Totals,
    noun: &str,
) -> (Level, String, String) {
    // A grey unit leaves the headline green, unless it is unguarded.
    let shows = |it: &&Judged<'_>| it.level != Level::Note || it.state == State::Unguarded;
    let Some(worst) = units.iter().find(shows).or(units.first()) else {
        return (Level::Note, format!("No {noun}s yet"), String::new());
    };
    let count = |state| units.iter().filter(|it| it.state == state).count() as u64;
    let (level, headline) = match worst.state {
        State::Open if noun == "breaker" => (
            worst.level,
            format!("{} open", counted(count(State::Open), "circuit")),
        ),
        state if worst.level <= Level::Warn || state == State::Unguarded => (
            worst.level,
            format!("{} {}", counted(count(state), noun), state.words()),
        ),
        _ if count(State::Idle) == units.len() as u64 => {
            (Level::Good, "No requests now".to_owned())
        }
        _ => (Level::Good, "Serving normally".to_owned()),
    };
    let mut states = Vec::from_iter(units.iter().map(|it| it.state));
    states.sort_unstable();
    states.dedup();
    let states = states
        .into_iter()
        .map(|it| format!("{} {}", number(count(it)), it.words()));
    let census = format!(
        "{}: {}.",
        counted(units.len() as u64, noun),
        Vec::from_iter(states).join(", ")
    );
    let detail = losses(recent).map_or(census.clone(), |losses| format!("{census} {losses}"));
    (level, headline, detail)
}
