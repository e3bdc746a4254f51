//! The query string of `GET /status`.

use super::json::Level;
use super::series::ChartRange;
use super::state::RatedUnit;
use super::unit::StatusUnit;
use crate::reading::{BreakerReading, ShownState};

/// The most units that a reply has charts for.
const MAX_CARDS: usize = 960;

type IsInGroup = fn(&RatedUnit<'_>) -> bool;

/// The groups that the page can show, by their names in its address.
pub(super) const GROUPS: [(&str, IsInGroup); 6] = [
    ("all", |_| true),
    ("trouble", |it| it.level <= Level::Warn),
    ("open", |it| {
        has(it, &[ShownState::Open, ShownState::ForcedOpen])
    }),
    ("half-open", |it| has(it, &[ShownState::HalfOpen])),
    ("overruled", |it| {
        it.unit.breakers().any(BreakerReading::is_overruled)
    }),
    ("closed", |rated| {
        !(rated.unit.breakers()).any(|it| it.status().refuses() || it.is_overruled())
    }),
];

fn has(rated: &RatedUnit<'_>, statuses: &[ShownState]) -> bool {
    (rated.unit.breakers()).any(|it| statuses.contains(&it.status()))
}

#[derive(Default)]
pub(crate) struct Query {
    /// Only names that contain this text are wanted. The text is in lower case.
    filter: String,
    /// An index into [`GROUPS`].
    pub(super) group: usize,
    /// How many of the worst units to send, with charts. Without this number, all units are sent and no charts.
    pub(super) cards: Option<usize>,
    pub(super) range: ChartRange,
    /// The unit whose details are open. If only `breaker` is given, that breaker's unit is opened.
    pub(super) route: Option<String>,
    pub(super) breaker: Option<String>,
}

impl Query {
    pub(crate) fn parse(text: &str) -> Self {
        let mut query = Self::default();
        for (name, value) in form_urlencoded::parse(text.as_bytes()) {
            match (&*name, &*value) {
                ("filter", part) => query.filter = part.trim().to_lowercase(),
                ("show", group) => {
                    query.group = GROUPS.iter().position(|it| it.0 == group).unwrap_or(0)
                }
                ("cards", count) => query.cards = count.parse().ok().map(|it| MAX_CARDS.min(it)),
                ("range", "hour") => query.range = ChartRange::Hour,
                ("route", name) => query.route = Some(name.to_owned()),
                ("breaker", name) => query.breaker = Some(name.to_owned()),
                _ => {}
            }
        }
        query
    }

    pub(super) fn wants_name(&self, name: &str) -> bool {
        self.filter.is_empty() || name.to_lowercase().contains(&self.filter)
    }

    /// Whether the name of the unit, or of one of its breakers, contains the filter.
    pub(super) fn wants(&self, unit: &StatusUnit) -> bool {
        self.wants_name(&unit.name) || unit.breakers().any(|it| self.wants_name(it.name()))
    }

    pub(super) fn chooses(&self, reading: &BreakerReading) -> bool {
        self.breaker.as_deref() == Some(reading.name())
    }
}
