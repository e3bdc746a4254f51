//! Which units a request for the status asks for.

use super::series::Range;
use super::state::{Judged, Level};
use super::unit::Unit;
use crate::reading::{Reading, Status};

/// The most units that a reply has charts for.
const MAX_CARDS: usize = 960;

type IsInGroup = fn(&Judged<'_>) -> bool;

/// The groups that the page can show, by their names in its address.
pub(super) const GROUPS: [(&str, IsInGroup); 6] = [
    ("all", |_| true),
    ("trouble", |it| it.level <= Level::Warn),
    ("open", |it| has(it, &[Status::Open, Status::ForcedOpen])),
    ("half-open", |it| has(it, &[Status::HalfOpen])),
    ("overruled", |it| {
        it.unit.breakers().any(Reading::is_overruled)
    }),
    ("closed", |judged| {
        !(judged.unit.breakers()).any(|it| it.status().rejects() || it.is_overruled())
    }),
];

fn has(judged: &Judged<'_>, statuses: &[Status]) -> bool {
    (judged.unit.breakers()).any(|it| statuses.contains(&it.status()))
}

#[derive(Default)]
pub(crate) struct Query {
    /// A part of the names that are wanted, in lower case.
    filter: String,
    /// A place in [`GROUPS`].
    pub(super) group: usize,
    /// The page asks for only the worst units, with their charts.
    pub(super) cards: Option<usize>,
    pub(super) range: Range,
    /// The unit whose details are open, and the breaker that is chosen there. Either will do alone.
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
                ("range", "hour") => query.range = Range::Hour,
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

    /// Whether the filter is in the unit's name, or in that of one of its breakers.
    pub(super) fn wants(&self, unit: &Unit) -> bool {
        self.wants_name(&unit.name) || unit.breakers().any(|it| self.wants_name(it.name()))
    }

    pub(super) fn chooses(&self, reading: &Reading) -> bool {
        self.breaker.as_deref() == Some(reading.name())
    }
}
