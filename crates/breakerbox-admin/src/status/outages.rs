//! The outages that are kept, their words, and which of them the list shows.

use std::cmp::Reverse;
use std::collections::HashMap;
use std::time::Duration;

use jiff::Timestamp;
use serde::Serialize;

use super::totals::{Counter, Outcome, Totals};
use super::words::{capitalized, number, percent, time};
use crate::reading::millis;

pub(super) const KEPT_PER_UNIT: usize = 20;
pub(super) const KEPT_IN_ALL: usize = 20_000;
const LISTED: usize = 50;
/// These are listed however many shorter ones have come since.
const LONGEST: usize = 10;

#[derive(Default)]
pub(super) struct Outage {
    pub(super) at: Timestamp,
    /// By the registry's clock.
    pub(super) began: Duration,
    /// The end of its last bad second.
    pub(super) until: Duration,
    pub(super) is_ongoing: bool,
    pub(super) counts: Totals,
    /// Why a circuit opened or an endpoint was cut off, in words.
    pub(super) opening: Option<String>,
    /// Whether a circuit of the whole unit opened by its own rules.
    pub(super) has_tripped: bool,
    /// Who forced a circuit open, and for how long.
    pub(super) forced_by: Option<&'static str>,
    pub(super) held_open: Duration,
    /// Whether that was how the outage began.
    pub(super) is_forced: bool,
    /// Whether an order closed the circuit.
    pub(super) was_lifted: bool,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Entry {
    name: String,
    at: i64,
    length_ms: u64,
    length: String,
    ongoing: bool,
    title: &'static str,
    cause: String,
    cost: String,
    failed: u64,
    refused: u64,
}

impl Outage {
    pub(super) fn length(&self) -> Duration {
        self.until - self.began
    }

    pub(super) fn entry(&self, name: &str) -> Entry {
        let (failed, refused) = (self.counts.failed(), self.counts.refused());
        let part = |count, verb| match count {
            0 => format!("0 {verb}"),
            _ => format!(
                "{} {verb} ({})",
                number(count),
                percent(self.counts.share(count))
            ),
        };
        Entry {
            name: name.to_owned(),
            at: self.at.as_millisecond(),
            length_ms: millis(self.length()),
            length: time(self.length()),
            ongoing: self.is_ongoing,
            title: self.title(),
            cause: self.cause(),
            cost: format!("{}, {}", part(failed, "failed"), part(refused, "refused")),
            failed,
            refused,
        }
    }

    fn title(&self) -> &'static str {
        match self.counts.commonest_loss().map(|it| it.0) {
            _ if self.is_forced => "Forced open",
            // A dependency that hangs fills the limit too, but it also opens the circuit.
            _ if self.has_tripped => "Outage",
            Some(Counter::AdaptiveLimit | Counter::Bulkhead) => "Overload",
            Some(Counter::RateLimiter) => "Rate limit",
            _ if self.counts.lost_share() < 0.5 => "Partial outage",
            _ => "Outage",
        }
    }

    fn cause(&self) -> String {
        let has_opened = self.opening.is_some() || self.forced_by.is_some();
        let commonest = match has_opened {
            true => self.counts.commonest(&[Outcome::Failed]),
            false => self.counts.commonest_loss(),
        };
        let order = self.forced_by.map(|by| match self.is_forced {
            true => format!("forced open by {by}"),
            false => format!(
                "prolonged by {by}, forced open for {}",
                time(self.held_open)
            ),
        });
        let end = self
            .was_lifted
            .then(|| "an operator closed the circuit".to_owned());
        let parts = [
            commonest.map(|it| it.2.to_owned()),
            self.opening.clone(),
            order,
            end,
        ];
        capitalized(&Vec::from_iter(parts.into_iter().flatten()).join("; "))
    }
}

/// The outages that are over, by their units' names, oldest first.
#[derive(Default)]
pub(super) struct Outages(pub(super) HashMap<String, Vec<Outage>>);

impl Outages {
    pub(super) fn add(&mut self, name: &str, outage: Outage) {
        let own = self.0.entry(name.to_owned()).or_default();
        own.reserve_exact(1);
        own.push(outage);
        if own.len() > KEPT_PER_UNIT {
            drop_one(own);
        }
    }

    /// While there are too many in all, the units that have most each lose one, the longest quiet first.
    pub(super) fn prune(&mut self) {
        let mut excess = self
            .0
            .values()
            .map(Vec::len)
            .sum::<usize>()
            .saturating_sub(KEPT_IN_ALL);
        while excess > 0 {
            let most = self.0.values().map(Vec::len).max();
            let mut fullest =
                Vec::from_iter(self.0.values_mut().filter(|it| Some(it.len()) == most));
            fullest.sort_unstable_by_key(|own| own.last().map(|it| it.until));
            fullest.truncate(excess);
            excess -= fullest.len();
            fullest.into_iter().for_each(drop_one);
            self.0.retain(|_, own| !own.is_empty());
        }
    }
}

/// Drops the shortest of the older half, so that many short outages leave a long one.
fn drop_one(own: &mut Vec<Outage>) {
    let older = 0..own.len().div_ceil(2);
    if let Some(index) = older.min_by_key(|index| own[*index].length()) {
        own.remove(index);
        own.shrink_to_fit();
    }
}

/// Lists the outages that go on and then the others, the latest first, and says how many more there are.
///
/// Each unit's outages are given oldest first. A unit has its latest, its longest earlier one and one more,
/// in that order of precedence, so that a unit that flaps takes three lines at most.
pub(super) fn list<'a>(
    units: impl Iterator<Item = (&'a str, Vec<&'a Outage>)>,
) -> (Vec<Entry>, usize) {
    let (mut ranked, mut count) = (Vec::new(), 0);
    for (name, mut own) in units {
        count += own.len();
        let latest = own.pop();
        let longest = (0..own.len()).max_by_key(|index| own[*index].length());
        let chosen = [latest, longest.map(|index| own.remove(index)), own.pop()];
        ranked.extend(
            (0..)
                .zip(chosen)
                .filter_map(|(rank, it)| Some((rank, name, it?))),
        );
    }
    let urgency = |outage: &Outage| (!outage.is_ongoing, Reverse(outage.began));
    ranked.sort_unstable_by_key(|(_, name, outage)| {
        (Reverse(outage.length()), urgency(outage), *name)
    });
    let others = ranked.get_mut(LONGEST..).unwrap_or_default();
    others.sort_unstable_by_key(|(rank, name, outage)| (*rank, urgency(outage), *name));
    ranked.truncate(LISTED);
    ranked.sort_unstable_by_key(|(_, name, outage)| (urgency(outage), *name));
    let entries = ranked.iter().map(|(_, name, outage)| outage.entry(name));
    (entries.collect(), count - ranked.len())
}
