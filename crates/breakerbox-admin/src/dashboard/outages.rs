//! Outages as the page gets them, and which of them its list shows.

use std::cmp::Reverse;
use std::sync::Arc;
use std::time::Duration;

use serde::Serialize;

use super::history::{History, Outage};
use crate::reading::millis;

const LISTED: usize = 50;
/// These are listed however many shorter ones have come since.
const LONGEST: usize = 10;

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Entry {
    id: u64,
    name: String,
    at: i64,
    length_ms: u64,
    cause: String,
    /// `None` while it goes on.
    end: Option<End>,
    openings: u32,
    failed: u64,
    refused: u64,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct End {
    ago_ms: u64,
    reason: String,
}

impl Entry {
    pub(super) fn of(name: &str, outage: &Outage, now: Duration) -> Self {
        let words = |reason: Option<_>, otherwise: &str| {
            reason.map_or(otherwise.to_owned(), |it: breakerbox::Reason| {
                it.to_string()
            })
        };
        Self {
            id: outage.id,
            name: name.to_owned(),
            at: outage.at.as_millisecond(),
            length_ms: millis(outage.length(now)),
            cause: words(outage.cause, "forced open"),
            end: outage.end.map(|end| End {
                ago_ms: millis(now.saturating_sub(end.time)),
                reason: words(end.reason, "breaker removed"),
            }),
            openings: outage.openings,
            failed: outage.failed,
            refused: outage.refused,
        }
    }
}

#[derive(Serialize)]
pub(super) struct List {
    /// Those that go on, and then the others; the latest first.
    entries: Vec<Entry>,
    /// How many more are kept.
    omitted: usize,
}

/// Lists the outages of the breakers whose names contain `filter`, in any case. Each breaker has its
/// latest, its longest earlier one and one more, in that order of precedence, so that one that flaps
/// takes three lines at most.
pub(super) fn list(history: &History, filter: &str, now: Duration) -> List {
    let all: Vec<(Arc<str>, Vec<Outage>)> = (history.outages().all())
        .map(|(name, own)| (Arc::clone(name), own.to_vec()))
        .collect();
    let filter = filter.to_lowercase();
    let (mut ranked, mut count) = (Vec::new(), 0);
    for (name, own) in &all {
        if let Some((latest, earlier)) = own.split_last()
            && name.to_lowercase().contains(&filter)
        {
            let longest = earlier.iter().max_by_key(|outage| outage.length(now));
            let other = (earlier.iter()).rfind(|it| Some(it.id) != longest.map(|it| it.id));
            let chosen = [Some(latest), longest, other].into_iter().flatten();
            ranked.extend(chosen.enumerate().map(|(rank, it)| (rank, name, it)));
            count += own.len();
        }
    }
    let urgency = |outage: &Outage| (outage.end.is_some(), Reverse(outage.id));
    ranked.sort_unstable_by_key(|(_, _, outage)| Reverse((outage.length(now), outage.id)));
    let others = ranked.get_mut(LONGEST..).unwrap_or_default();
    others.sort_unstable_by_key(|(rank, _, outage)| (*rank, urgency(outage)));
    ranked.truncate(LISTED);
    ranked.sort_unstable_by_key(|(_, _, outage)| urgency(outage));
    List {
        omitted: count - ranked.len(),
        entries: (ranked.iter())
            .map(|(_, name, outage)| Entry::of(name, outage, now))
            .collect(),
    }
}
