//! Puts the reply to `GET /status` together.

use std::collections::{BTreeMap, BTreeSet};

use breakerbox::internals::describe::key_in_words;
use serde::Serialize;

use super::context::ReportContext;
use super::details::Details;
use super::history::{History, UnitHistory};
use super::json::{
    Card, FleetSummary, Level, OutageSummary, ReasonCounts, RequestCounts, StatusReport, Traffic,
};
use super::outages::{self, Outage};
use super::query::{GROUPS, Query};
use super::state::{self, RatedUnit};
use super::totals::{Counter, REASONS, Totals};
use super::unit::{Sources, StatusUnit};
use super::words::{self, capitalized};
use crate::dashboard::Button;

/// The most tiles that the headline shows. Each unit has one tile.
const MAX_TILES: usize = 1000;

#[derive(Serialize)]
pub(crate) struct FullReport {
    #[serde(flatten)]
    report: StatusReport,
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
struct Selected {
    route: Card,
    outages: Vec<OutageSummary>,
    settings: Vec<(String, String)>,
    breaker: Option<Details>,
}

pub(crate) fn report(
    sources: &Sources,
    history: &History,
    query: &Query,
    may_control: bool,
    switches: Vec<Button>,
) -> FullReport {
    let (units, fleet) = (sources.units(), sources.registry.fleet_status());
    let context = ReportContext {
        sources,
        history,
        query,
        fleet: fleet.as_deref(),
        now: sources.registry.now(),
    };
    let unsampled = UnitHistory::new(&[], 0, context.now);
    let past = |unit: &StatusUnit| history.units.get(&unit.name).unwrap_or(&unsampled);
    let rate = |unit| RatedUnit::new(unit, past(unit), history);
    let mut all = Vec::from_iter(units.iter().map(rate));
    all.sort_by_cached_key(RatedUnit::rank);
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
    let breakers = units.iter().flat_map(StatusUnit::breakers);
    let overruled = breakers.filter(|it| it.is_overruled());
    let report = StatusReport {
        level,
        headline,
        detail,
        unit: noun.into(),
        traffic: context.traffic(&history.all, &total),
        routes: shown.map(|it| context.card(it, false)).collect(),
        outages,
        omitted_outages,
        fleet: context.fleet.map(|status| FleetSummary {
            store_reachable: status.store_reachable,
            nodes: status.nodes,
        }),
        started_at: history.started.as_millisecond(),
    };
    let page = query.cards.map(|_| Page {
        may_control,
        tiles: all.iter().take(MAX_TILES).map(|it| it.level).collect(),
        groups: GROUPS.map(|(name, has)| (name, wanted.iter().filter(|it| has(it)).count())),
        overruled: (overruled.map(|it| (it.name().to_owned(), words::status(it.status()))))
            .collect(),
        selected: context.selected(&all),
        switches,
    });
    FullReport { report, page }
}

impl ReportContext<'_> {
    fn card(&self, rated: &RatedUnit<'_>, in_full: bool) -> Card {
        let RatedUnit { unit, recent, .. } = rated;
        let reasons = REASONS.iter().filter(|it| unit.totals[it.counter] > 0);
        let reasons = reasons.map(|reason| ReasonCounts {
            outcome: reason.outcome.to_string(),
            reason: reason.counter.to_string(),
            text: reason.text.into(),
            recent: recent[reason.counter],
            total: unit.totals[reason.counter],
        });
        Card {
            name: unit.name.clone(),
            level: rated.level,
            state: capitalized(&rated.state.words()),
            summary: rated.summary(),
            counted: unit.is_counted(),
            traffic: self.traffic(rated.past, &unit.totals),
            reasons: reasons.collect(),
            parts: self.parts(unit, in_full),
        }
    }

    fn traffic(&self, past: &UnitHistory, total: &Totals) -> Traffic {
        let counts = |totals: &Totals| RequestCounts {
            served: totals[Counter::Served],
            failed: totals.failed(),
            refused: totals.refused(),
            retries: totals[Counter::Retry],
            fallbacks: totals[Counter::Fallback],
            failed_fallbacks: totals[Counter::FailedFallback],
        };
        Traffic {
            rates: past.rates(),
            recent: counts(&past.recent()),
            total: counts(total),
            chart: self.query.cards.map(|_| past.chart(self.query.range)),
        }
    }

    /// Lists the outages of the `wanted` units, and of removed units whose names pass the filter.
    fn outages(&self, wanted: &[&RatedUnit<'_>]) -> (Vec<OutageSummary>, usize) {
        let (query, ended) = (self.query, &self.history.outages.0);
        let mut names = BTreeSet::from_iter(ended.keys().filter(|it| query.wants_name(it)));
        for RatedUnit { unit, past, .. } in wanted {
            if past.trouble.is_some() || ended.contains_key(&unit.name) {
                names.insert(&unit.name);
            }
        }
        outages::list(names.into_iter().map(|it| (&**it, self.outages_of(it))))
    }

    /// The outages of one unit, oldest first.
    fn outages_of(&self, name: &str) -> Vec<&Outage> {
        let latest = (self.history.units.get(name)).and_then(|it| it.trouble.as_ref()?.outage());
        let earlier = self.history.outages.0.get(name).into_iter().flatten();
        earlier.chain(latest).collect()
    }

    fn selected(&self, all: &[RatedUnit<'_>]) -> Option<Selected> {
        let query = self.query;
        let rated = all.iter().find(|it| match &query.route {
            Some(route) => *route == it.unit.name,
            None => it.unit.breakers().any(|it| query.chooses(it)),
        })?;
        let (unit, name) = (rated.unit, &rated.unit.name);
        let mut breakers = unit.breakers().filter(|it| self.is_registered(it));
        let chosen = breakers.find(|it| query.breaker.is_none() || query.chooses(it));
        let settings = self.sources.settings_of(name).into_iter();
        let settings = settings.filter(|(_, value)| value.is_on());
        let settings = settings.map(|(key, it)| (capitalized(&key_in_words(key)), it.to_string()));
        let outages = self.outages_of(name);
        Some(Selected {
            route: self.card(rated, true),
            outages: outages.iter().rev().map(|it| it.summary(name)).collect(),
            settings: settings.collect(),
            breaker: chosen.map(|it| Details::of(it, &self.sources.events)),
        })
    }
}
