//! The details of one breaker: how near it is to opening, its transitions and its settings.

use std::sync::Arc;

use breakerbox::Mode;
use breakerbox::internals::describe::describe;
use serde::Serialize;

use super::json::Level;
use super::words::{self, capitalized, counted, number, percent};
use crate::events::{Event, EventLog};
use crate::reading::{BreakerReading, ShownState};

#[derive(Serialize)]
pub(super) struct Details {
    name: String,
    status: &'static str,
    /// The status that the configured mode imposes, or `None` if the breaker decides by itself.
    configured: Option<&'static str>,
    meters: Vec<Meter>,
    /// Newest first.
    transitions: Vec<TransitionLine>,
    settings: Vec<(&'static str, String)>,
}

/// How near a breaker is to one of the limits that open it.
#[derive(Serialize)]
struct Meter {
    text: String,
    /// The circuit opens when this value reaches 1.
    nearness: f64,
}

#[derive(Serialize)]
struct TransitionLine {
    at: i64,
    level: Level,
    to: &'static str,
    text: String,
}

impl Details {
    pub(super) fn of(reading: &BreakerReading, events: &EventLog) -> Self {
        let configured = Some(reading.breaker.configured_mode()).filter(|it| *it != Mode::Auto);
        let settings = describe(&reading.settings).into_iter();
        Self {
            name: reading.name().to_owned(),
            status: words::status(reading.status()),
            configured: configured
                .map(|it| words::status(ShownState::of(reading.snapshot.state, it))),
            meters: meters(reading).collect(),
            transitions: transition_lines(&events.of(reading.name())),
            settings: settings
                .filter_map(|it| Some((it.label, it.text?)))
                .collect(),
        }
    }
}

fn meters(reading: &BreakerReading) -> impl Iterator<Item = Meter> {
    let snapshot = &reading.snapshot;
    let rate = |what, count: u64, limit: Option<f64>| {
        let (limit, minimum) = (limit?, reading.min_requests()?.into());
        let calls = snapshot.successes + snapshot.failures;
        let share = if calls < minimum {
            0.0
        } else {
            count as f64 / calls as f64
        };
        let (count, calls, at) = (number(count), counted(calls, "call"), percent(limit));
        Some(Meter {
            text: format!(
                "Of {calls} that this breaker has counted, {count} {what}. It opens at {at} of {minimum} or more."
            ),
            nearness: share / limit,
        })
    };
    let failures = snapshot.consecutive_failures;
    let streak = |limit| Meter {
        text: format!(
            "{} in a row. It opens at {limit}.",
            counted(failures, "failure")
        ),
        nearness: failures as f64 / f64::from(limit),
    };
    let evidence = |nearness| Meter {
        text: format!(
            "Failures have taken this breaker {} of the way to opening. Successes take it back.",
            percent(nearness)
        ),
        nearness,
    };
    let slow_threshold = reading.slow_call_threshold();
    let meters = [
        rate("failed", snapshot.failures, reading.threshold()),
        rate("were slow", snapshot.slow_calls, slow_threshold),
        reading.settings.consecutive_failures().map(streak),
        snapshot.evidence.map(evidence),
    ];
    let records_results = !matches!(
        reading.status(),
        ShownState::ForcedOpen | ShownState::Disabled
    );
    meters
        .into_iter()
        .flatten()
        .filter(move |_| records_results)
}

/// Whether the breaker is at least half way to opening.
pub(super) fn is_near_opening(reading: &BreakerReading) -> bool {
    // Most breakers have no failed or slow calls, so this check avoids formatting their meters.
    let has_bad_calls = reading.snapshot.total_failures + reading.snapshot.slow_calls > 0;
    has_bad_calls && meters(reading).any(|it| it.nearness >= 0.5)
}

/// Lists transitions, newest first. An outage can have several failed rounds of probes a second, so only the latest of
/// consecutive failed rounds is listed.
fn transition_lines(events: &[Arc<Event>]) -> Vec<TransitionLine> {
    let (mut lines, mut has_later_round) = (Vec::new(), false);
    for event in events.iter().rev() {
        let is_of_round = event.before().is_tripped() && event.after().is_tripped();
        if !is_of_round || !has_later_round {
            lines.push(transition_line(event));
        }
        has_later_round = is_of_round && (has_later_round || event.is_reopening());
    }
    lines
}

fn transition_line(event: &Event) -> TransitionLine {
    let mut text = capitalized(words::reason(Some(event.transition.reason)));
    if event.is_reopening() && event.reopenings > 1 {
        text += &format!(", {} times", number(event.reopenings));
    } else if event.before() != event.after() {
        text += &format!("; was {}", words::status(event.before()).to_lowercase());
    }
    if let Some(cooldown) = event.transition.cooldown {
        text += &format!("; cooldown {:.1} s", cooldown.as_secs_f64());
    }
    TransitionLine {
        at: event.at.as_millisecond(),
        level: Level::of_status(event.after()),
        to: words::status(event.after()),
        text,
    }
}
