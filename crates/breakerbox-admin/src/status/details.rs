//! One breaker in full: how near it is to opening, its transitions and its settings.

use std::sync::Arc;

use breakerbox::Mode;
use breakerbox::internals::describe::describe;
use serde::Serialize;

use super::parts::level_of;
use super::state::Level;
use super::words::{self, capitalized, counted, number, percent};
use crate::events::{Event, EventLog};
use crate::reading::{Reading, Status};

#[derive(Serialize)]
pub(super) struct Details {
    name: String,
    status: &'static str,
    /// The status that its configuration gives it, unless that leaves it to decide for itself.
    configured: Option<&'static str>,
    meters: Vec<Meter>,
    /// Newest first.
    transitions: Vec<Change>,
    settings: Vec<(&'static str, String)>,
}

/// How near a breaker is to one of the limits that open it.
#[derive(Serialize)]
struct Meter {
    text: String,
    /// 1 at the limit.
    nearness: f64,
}

#[derive(Serialize)]
struct Change {
    at: i64,
    level: Level,
    to: &'static str,
    text: String,
}

impl Details {
    pub(super) fn of(reading: &Reading, events: &EventLog) -> Self {
        let transitions = events.read(|histories| histories.condensed.of(reading.name()));
        let configured = Some(reading.breaker.configured_mode()).filter(|it| *it != Mode::Auto);
        let settings = describe(&reading.settings).into_iter();
        Self {
            name: reading.name().to_owned(),
            status: words::status(reading.status()),
            configured: configured.map(|it| words::status(Status::of(reading.snapshot.state, it))),
            meters: Vec::from_iter(rules(reading).map(|it| it.meter())),
            transitions: transitions.iter().rev().map(change).collect(),
            settings: settings
                .filter_map(|it| Some((it.label, it.text?)))
                .collect(),
        }
    }
}

/// One of the limits that open a breaker.
enum Rule {
    Rate {
        what: &'static str,
        count: u64,
        calls: u64,
        minimum: u64,
        limit: f64,
    },
    Streak(u64, u32),
    Evidence(f64),
}

fn rules(reading: &Reading) -> impl Iterator<Item = Rule> {
    let snapshot = &reading.snapshot;
    let rate = |what, count, limit: Option<f64>| {
        Some(Rule::Rate {
            what,
            count,
            calls: snapshot.successes + snapshot.failures,
            minimum: reading.min_requests()?.into(),
            limit: limit?,
        })
    };
    let streak = reading.settings.consecutive_failures();
    let rules = [
        rate("failed", snapshot.failures, reading.threshold()),
        rate(
            "were slow",
            snapshot.slow_calls,
            reading.slow_call_threshold(),
        ),
        streak.map(|limit| Rule::Streak(snapshot.consecutive_failures, limit)),
        snapshot.evidence.map(Rule::Evidence),
    ];
    let records_results = !matches!(reading.status(), Status::ForcedOpen | Status::Disabled);
    rules.into_iter().flatten().filter(move |_| records_results)
}

/// How near the breaker is to opening, where 1 is at a limit.
pub(super) fn nearness(reading: &Reading) -> f64 {
    rules(reading).map(|it| it.nearness()).fold(0.0, f64::max)
}

impl Rule {
    fn nearness(&self) -> f64 {
        match *self {
            Self::Rate { calls, minimum, .. } if calls < minimum => 0.0,
            Self::Rate {
                count,
                calls,
                limit,
                ..
            } => count as f64 / calls as f64 / limit,
            Self::Streak(count, limit) => count as f64 / f64::from(limit),
            Self::Evidence(share) => share,
        }
    }

    fn meter(&self) -> Meter {
        let text = match *self {
            Self::Rate {
                what,
                count,
                calls,
                minimum,
                limit,
            } => format!(
                "{} of the {} that it has counted {what}. It opens at {} of {} or more.",
                number(count),
                counted(calls, "call"),
                percent(limit),
                number(minimum),
            ),
            Self::Streak(count, limit) => {
                format!(
                    "{} in a row. It opens at {limit}.",
                    counted(count, "failure")
                )
            }
            Self::Evidence(share) => format!(
                "Failures have taken it {} of the way to opening. Successes take it back.",
                percent(share)
            ),
        };
        let nearness = self.nearness();
        Meter { text, nearness }
    }
}

fn change(event: &Arc<Event>) -> Change {
    let mut text = capitalized(words::reason(Some(event.transition.reason)));
    if event.is_reopening() && event.reopenings > 1 {
        text += &format!(", {} times", number(event.reopenings));
    } else if event.before() != event.after() {
        text += &format!("; was {}", words::status(event.before()).to_lowercase());
    }
    if let Some(cooldown) = event.transition.cooldown {
        text += &format!("; cooldown {:.1} s", cooldown.as_secs_f64());
    }
    Change {
        at: event.at.as_millisecond(),
        level: level_of(event.after()),
        to: words::status(event.after()),
        text,
    }
}
