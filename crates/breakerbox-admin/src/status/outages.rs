//! Keeps outages, describes them in words, and chooses which outages the dashboard lists.

use std::cmp::Reverse;
use std::collections::HashMap;
use std::time::Duration;

use jiff::Timestamp;

use super::json::OutageSummary;
use super::totals::{Counter, RequestOutcome, Totals};
use super::words::{capitalized, number, percent, time};
use crate::reading::millis;

pub(super) const KEPT_PER_UNIT: usize = 20;
pub(super) const KEPT_IN_ALL: usize = 20_000;
const LISTED: usize = 50;
/// This many of the longest outages are listed, however many shorter outages have happened since.
const ALWAYS_LISTED: usize = 10;

#[derive(Default)]
pub(super) struct Outage {
    pub(super) at: Timestamp,
    /// The time `at`, by the registry's clock.
    pub(super) began: Duration,
    /// The end of the last second in which a circuit was open or too many requests were lost.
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
    /// Whether forcing a circuit open was what started the outage.
    pub(super) began_forced_open: bool,
    pub(super) was_closed_by_operator: bool,
}

impl Outage {
    pub(super) fn length(&self) -> Duration {
        self.until - self.began
    }

    pub(super) fn summary(&self, name: &str) -> OutageSummary {
        let (failed, refused) = (self.counts.failed(), self.counts.refused());
        let share = |count| percent(self.counts.share(count));
        let part = |count, verb| match count {
            0 => format!("0 {verb}"),
            _ => format!("{} {verb} ({})", number(count), share(count)),
        };
        OutageSummary {
            name: name.to_owned(),
            at: self.at.as_millisecond(),
            length_ms: millis(self.length()),
            length: time(self.length()),
            ongoing: self.is_ongoing,
            title: self.title().into(),
            cause: self.cause(),
            cost: format!("{}, {}", part(failed, "failed"), part(refused, "refused")),
            failed,
            refused,
        }
    }

    fn title(&self) -> &'static str {
        match self.counts.commonest_loss().map(|it| it.counter) {
            _ if self.began_forced_open => "Forced open",
            // A dependency that hangs also fills a bulkhead. The open circuit shows that this was no mere overload.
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
            true => self.counts.commonest(&[RequestOutcome::Failed]),
            false => self.counts.commonest_loss(),
        };
        let mut clauses = Vec::from_iter(commonest.map(|it| it.text.to_owned()));
        clauses.extend(self.opening.clone());
        let held_open = time(self.held_open);
        clauses.extend(self.forced_by.map(|by| match self.began_forced_open {
            true => format!("forced open by {by}"),
            false => format!("prolonged by {by}, forced open for {held_open}"),
        }));
        if self.was_closed_by_operator {
            clauses.push("an operator closed the circuit".to_owned());
        }
        capitalized(&clauses.join("; "))
    }
}

/// The outages that have ended, by the name of their unit, oldest first.
#[derive(Default)]
pub(super) struct Outages(pub(super) HashMap<String, Vec<Outage>>);

impl Outages {
    pub(super) fn add(&mut self, name: &str, outage: Outage) {
        let own = self.0.entry(name.to_owned()).or_default();
        own.reserve_exact(1);
        own.push(outage);
        if own.len() > KEPT_PER_UNIT {
            drop_short_outage(own);
        }
    }

    /// Enforces [`KEPT_IN_ALL`]. The units with the most outages each lose one outage, beginning with the unit whose
    /// latest outage is oldest.
    pub(super) fn prune(&mut self) {
        let kept: usize = self.0.values().map(Vec::len).sum();
        let mut excess = kept.saturating_sub(KEPT_IN_ALL);
        while excess > 0 {
            let most = self.0.values().map(Vec::len).max();
            let mut fullest =
                Vec::from_iter(self.0.values_mut().filter(|it| Some(it.len()) == most));
            fullest.sort_unstable_by_key(|own| own.last().map(|it| it.until));
            fullest.truncate(excess);
            excess -= fullest.len();
            fullest.into_iter().for_each(drop_short_outage);
            self.0.retain(|_, own| !own.is_empty());
        }
    }
}

/// Drops the shortest outage of the older half, so that many short outages do not push out a long outage.
fn drop_short_outage(own: &mut Vec<Outage>) {
    let older = 0..own.len().div_ceil(2);
    if let Some(index) = older.min_by_key(|index| own[*index].length()) {
        own.remove(index);
        own.shrink_to_fit();
    }
}

/// Lists the ongoing outages and then the ended outages, latest first. Also returns how many were left out.
///
/// Each unit's outages must be given oldest first. A unit that flaps gets three lines at most. In order of precedence,
/// they are its latest outage, its longest earlier outage, and the latest of the rest.
pub(super) fn list<'a>(
    units: impl Iterator<Item = (&'a str, Vec<&'a Outage>)>,
) -> (Vec<OutageSummary>, usize) {
    let (mut ranked, mut count) = (Vec::new(), 0);
    for (name, mut own) in units {
        count += own.len();
        let latest = own.pop();
        let longest = (0..own.len()).max_by_key(|index| own[*index].length());
        let chosen = [latest, longest.map(|index| own.remove(index)), own.pop()];
        for (rank, outage) in chosen.into_iter().enumerate() {
            ranked.extend(outage.map(|it| (rank, name, it)));
        }
    }
    let urgency = |outage: &Outage| (!outage.is_ongoing, Reverse(outage.began));
    ranked.sort_unstable_by_key(|(_, name, outage)| {
        (Reverse(outage.length()), urgency(outage), *name)
    });
    let others = ranked.get_mut(ALWAYS_LISTED..).unwrap_or_default();
    others.sort_unstable_by_key(|(rank, name, outage)| (*rank, urgency(outage), *name));
    ranked.truncate(LISTED);
    ranked.sort_unstable_by_key(|(_, name, outage)| (urgency(outage), *name));
    let summaries = ranked.iter().map(|(_, name, outage)| outage.summary(name));
    (summaries.collect(), count - ranked.len())
}
