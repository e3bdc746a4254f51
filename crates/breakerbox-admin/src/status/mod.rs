//! `GET /status`: what the clients of each route or pipeline got, judged and worded for the dashboard and
//! for `breakerbox status`. `page/api.js` has the same shapes.
//!
//! `unit` reads the present, and `history` keeps the past, in which `trouble` finds the `outages`.
//! From both, `state` decides what is worst.

mod details;
mod history;
mod outages;
mod parts;
mod query;
mod series;
mod state;
#[cfg(test)]
mod tests;
mod totals;
mod trouble;
mod unit;
mod words;

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use breakerbox::internals::describe::key_in_words;
use breakerbox::internals::{fleet, now};
use serde::Serialize;

use crate::dashboard::Button;
use details::Details;
pub(crate) use history::History;
use history::Track;
use outages::{Entry, Outage};
use parts::Part;
use query::GROUPS;
pub(crate) use query::Query;
use series::Chart;
use state::{Judged, Level};
pub use totals::{COUNTERS, Counter, Totals};
use totals::{Outcome, REASONS};
pub(crate) use unit::Sources;
pub use unit::{Instance, Routes, Unfinished, Unit};
use words::capitalized;

/// The headline has a tile for each of this many units.
const MAX_TILES: usize = 1000;

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Report {
    level: Level,
    headline: String,
    detail: String,
    /// What the `routes` are.
    unit: &'static str,
    #[serde(flatten)]
    traffic: Traffic,
    routes: Vec<Row>,
    outages: Vec<Entry>,
    omitted_outages: usize,
    fleet: Option<Fleet>,
    /// When the service was built, and so how far back it can remember.
    started_at: i64,
    #[serde(skip_serializing_if = "Option::is_none")]
    page: Option<Page>,
}

/// What only the dashboard needs.
#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Page {
    may_control: bool,
    tiles: Vec<Level>,
    /// How many of the units that pass the filter are in each group.
    groups: [(&'static str, usize); GROUPS.len()],
    /// The status of each breaker that an operator has overruled, so that the page can tell what a restart lifts.
    overruled: BTreeMap<String, &'static str>,
    selected: Option<Selected>,
    switches: Vec<Button>,
}

#[derive(Serialize)]
struct Row {
    name: String,
    level: Level,
    state: String,
    summary: String,
    counted: bool,
    #[serde(flatten)]
    traffic: Traffic,
    reasons: Vec<Reason>,
    parts: Vec<Part>,
}

#[derive(Serialize)]
struct Traffic {
    rates: Rates,
    recent: Counts,
    total: Counts,
    #[serde(skip_serializing_if = "Option::is_none")]
    chart: Option<Chart>,
}

#[derive(Serialize)]
struct Rates {
    served: f32,
    failed: f32,
    refused: f32,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Counts {
    served: u64,
    failed: u64,
    refused: u64,
    retries: u64,
    fallbacks: u64,
    failed_fallbacks: u64,
}

#[derive(Serialize)]
struct Reason {
    outcome: Outcome,
    reason: Counter,
    text: &'static str,
    recent: u64,
    total: u64,
}

#[derive(Serialize)]
struct Selected {
    route: Row,
    outages: Vec<Entry>,
    settings: Vec<(String, String)>,
    breaker: Option<Details>,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Fleet {
    store_reachable: bool,
    nodes: u32,
}

/// What one report is made from.
struct Context<'a> {
    sources: &'a Sources,
    history: &'a History,
    query: &'a Query,
    fleet: Option<&'a fleet::Status>,
    /// By the registry's clock.
    now: Duration,
}

pub(crate) fn report(
    sources: &Sources,
    history: &History,
    query: &Query,
    may_control: bool,
    switches: Vec<Button>,
) -> Report {
    let (units, fleet) = (sources.units(), fleet::status(&sources.registry));
    let context = Context {
        sources,
        history,
        query,
        fleet: fleet.as_deref(),
        now: now(&sources.registry),
    };
    let unsampled = Track::new(Totals::default(), 0, context.now);
    let track = |unit: &Unit| history.tracks.get(&unit.name).unwrap_or(&unsampled);
    let mut all = Vec::from_iter(units.iter().map(|it| Judged::new(it, track(it), history)));
    all.sort_by_cached_key(Judged::rank);
    let wanted = Vec::from_iter(all.iter().filter(|it| query.wants(it.unit)));
    let shown = wanted.iter().filter(|it| GROUPS[query.group].1(it));
    let shown = shown.take(query.cards.unwrap_or(usize::MAX));

    let noun = match sources.routes {
        Some(_) => "route",
        None if units.iter().any(|it| !it.is_breaker) => "pipeline",
        None => "breaker",
    };
    let (level, headline, detail) = state::headline(&all, &history.all.recent(), noun);
    let mut sum = Totals::default();
    units.iter().for_each(|it| sum += it.totals);
    let total = sources.routes.as_ref().map_or(sum, |it| it.totals());
    let (outages, omitted_outages) = context.outages(&wanted);
    let overruled = units
        .iter()
        .flat_map(Unit::breakers)
        .filter(|it| it.is_overruled());
    Report {
        level,
        headline,
        detail,
        unit: noun,
        traffic: context.traffic(&history.all, &total),
        routes: shown.map(|it| context.row(it, false)).collect(),
        outages,
        omitted_outages,
        fleet: context.fleet.map(|status| Fleet {
            store_reachable: status.store_reachable,
            nodes: status.nodes,
        }),
        started_at: history.started.as_millisecond(),
        page: query.cards.map(|_| Page {
            may_control,
            tiles: all.iter().take(MAX_TILES).map(|it| it.level).collect(),
            groups: GROUPS.map(|(name, has)| (name, wanted.iter().filter(|it| has(it)).count())),
            overruled: (overruled.map(|it| (it.name().to_owned(), words::status(it.status()))))
                .collect(),
            selected: context.selected(&all),
            switches,
        }),
    }
}

impl Context<'_> {
    fn row(&self, judged: &Judged<'_>, is_whole: bool) -> Row {
        let Judged { unit, recent, .. } = judged;
        let reasons = REASONS.iter().copied().filter(|it| unit.totals[it.0] > 0);
        let reasons = reasons.map(|(reason, outcome, text)| Reason {
            outcome,
            reason,
            text,
            recent: recent[reason],
            total: unit.totals[reason],
        });
        Row {
            name: unit.name.clone(),
            level: judged.level,
            state: capitalized(judged.state.words()),
            summary: judged.summary(),
            counted: unit.is_counted(),
            traffic: self.traffic(judged.track, &unit.totals),
            reasons: reasons.collect(),
            parts: self.parts(unit, is_whole),
        }
    }

    fn traffic(&self, track: &Track, total: &Totals) -> Traffic {
        let counts = |totals: &Totals| Counts {
            served: totals[Counter::Served],
            failed: totals.failed(),
            refused: totals.refused(),
            retries: totals[Counter::Retry],
            fallbacks: totals[Counter::Fallback],
            failed_fallbacks: totals[Counter::FailedFallback],
        };
        let [served, failed, refused] = track.rates();
        Traffic {
            rates: Rates {
                served,
                failed,
                refused,
            },
            recent: counts(&track.recent()),
            total: counts(total),
            chart: self.query.cards.map(|_| track.chart(self.query.range)),
        }
    }

    /// The outages of these units, and of the units that are gone and whose names pass the filter.
    fn outages(&self, wanted: &[&Judged<'_>]) -> (Vec<Entry>, usize) {
        let troubled = wanted
            .iter()
            .filter(|it| it.track.trouble.is_some() || !self.query.wants_name(&it.unit.name));
        let earlier = self
            .history
            .outages
            .0
            .keys()
            .filter(|it| self.query.wants_name(it));
        let names = BTreeSet::from_iter(troubled.map(|it| &it.unit.name).chain(earlier));
        outages::list(names.into_iter().map(|it| (&**it, self.outages_of(it))))
    }

    /// Oldest first.
    fn outages_of(&self, name: &str) -> Vec<&Outage> {
        let latest = (self.history.tracks.get(name)).and_then(|it| it.trouble.as_ref()?.outage());
        let earlier = self.history.outages.0.get(name).into_iter().flatten();
        earlier.chain(latest).collect()
    }

    fn selected(&self, all: &[Judged<'_>]) -> Option<Selected> {
        let query = self.query;
        let judged = all.iter().find(|Judged { unit, .. }| match &query.route {
            Some(route) => *route == unit.name,
            None => unit.breakers().any(|it| query.chooses(it)),
        })?;
        let (unit, name) = (judged.unit, &judged.unit.name);
        let mut breakers = unit.breakers().filter(|it| self.is_registered(it));
        let chosen = breakers.find(|it| query.breaker.is_none() || query.chooses(it));
        let settings = self
            .sources
            .settings_of(name)
            .into_iter()
            .filter(|it| it.1.is_on());
        let settings = settings.map(|(key, it)| (capitalized(&key_in_words(key)), it.to_string()));
        Some(Selected {
            route: self.row(judged, true),
            outages: (self.outages_of(name).iter().rev().map(|it| it.entry(name))).collect(),
            settings: settings.collect(),
            breaker: chosen.map(|it| Details::of(it, &self.sources.events)),
        })
    }
}
