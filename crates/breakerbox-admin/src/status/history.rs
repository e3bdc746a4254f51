//! The history of each unit. The server records it even while no dashboard is open.

use std::collections::{HashMap, HashSet};
use std::ops::Range;
use std::time::Duration;

use breakerbox::Mode;
use breakerbox::internals::fleet::Identity;
use jiff::Timestamp;

use super::json::{Chart, Rates};
use super::outages::Outages;
use super::series::{ChartRange, Series};
use super::totals::{COUNTERS, Counter, Totals};
use super::trouble::{TroublePeriod, UnitSample};
use super::unit::{Sources, StatusUnit};
use crate::window::{OwnedTotals, RecentCounts};

/// The most units that have a chart. The requests of further units appear only in the headline's chart.
pub(super) const MAX_SERIES: usize = 10_000;
/// The shortest stall that the dashboard shows, however quick calls usually are.
const MIN_STALL: Duration = Duration::from_secs(5);

pub(crate) struct History {
    pub(super) started: Timestamp,
    /// The time `started`, by the registry's clock.
    pub(crate) origin: Duration,
    /// The whole seconds from the origin to the last sample.
    seconds: u64,
    /// The requests of the headline.
    pub(super) all: UnitHistory,
    /// The sum of all units' requests. It feeds the headline when there is no gateway to give a total.
    sum: Totals,
    pub(super) units: HashMap<String, UnitHistory>,
    /// The attempts that were served and that failed, by the instance's name.
    pub(super) instances: HashMap<String, RecentCounts<2>>,
    pub(super) outages: Outages,
    /// The breakers that belonged to a route or a pipeline at the last sample.
    in_use: HashSet<Identity>,
}

pub(super) struct UnitHistory {
    window: RecentCounts<COUNTERS>,
    /// The seconds, counted from the history's origin, for which the unit's rates are known.
    watched: Range<u64>,
    /// The series is allocated at the first request, so that idle units take little memory.
    series: Option<Box<Series>>,
    stall: Stall,
    pub(super) trouble: Option<Box<TroublePeriod>>,
}

/// Detects a stall, in which calls pile up and none has a result. The fields describe the last sample that showed no
/// stall.
#[derive(Default)]
struct Stall {
    since: Duration,
    results: u64,
    waiting: u64,
}

impl History {
    /// Starts an empty history. Requests that ended before now appear in no chart.
    pub(crate) fn new(sources: &Sources) -> Self {
        let (origin, units) = (sources.registry.now(), sources.units());
        let past = |unit: StatusUnit| (unit.name, UnitHistory::new(&unit.by_owner, 0, origin));
        Self {
            started: Timestamp::now(),
            origin,
            seconds: 0,
            all: UnitHistory::new(&[], 0, origin),
            sum: Totals::default(),
            in_use: breakers_in_use(&units),
            units: units.into_iter().map(past).collect(),
            instances: HashMap::new(),
            outages: Outages::default(),
        }
    }

    /// Takes a sample, unless no whole second has ended since the last sample. The new requests are spread evenly over
    /// the seconds that have ended.
    pub(crate) fn record(&mut self, sources: &Sources, now: Duration) {
        let seconds = self.seconds..(now - self.origin).as_secs();
        if seconds.is_empty() {
            return;
        }
        self.seconds = seconds.end;
        let time = self.all.window.sampled_at()..now;
        let charted = self.units.values().filter(|it| it.series.is_some());
        let mut room = MAX_SERIES - charted.count();
        let units = sources.units();
        let were_in_use = std::mem::replace(&mut self.in_use, breakers_in_use(&units));
        for unit in &units {
            let past = self.units.entry(unit.name.clone());
            let past = past.or_insert_with(|| UnitHistory::new(&[], seconds.start, time.start));
            // A breaker that has outlived its route gets a card, but the route's card has shown its earlier calls.
            if unit.is_breaker && were_in_use.contains(&Identity::of(&unit.circuits[0].breaker)) {
                past.window.count_from(&unit.by_owner);
            }
            let counts = past.record(&unit.by_owner, seconds.clone(), now, &mut room);
            self.sum += counts;
            let sample = UnitSample {
                unit,
                counts,
                recent: past.recent(),
                // A hang began when its calls began to wait, which is long before they fail.
                time: past.stall.since.min(time.start)..now,
                events: &sources.events,
            };
            if let Some(outage) = TroublePeriod::follow(&mut past.trouble, &sample) {
                self.outages.add(&unit.name, outage);
            }
            past.stall.follow(unit, now);
            for instance in &unit.instances {
                let window = self.instances.entry(instance.reading.name().to_owned());
                let window = window.or_insert_with(|| RecentCounts::new(&[], time.start));
                window.record(&[(0, instance.attempts)], now);
            }
        }
        let all = sources.routes.as_ref().map_or(self.sum, |it| it.totals());
        self.all.record(&[(0, all.0)], seconds, now, &mut 1);
        self.instances.retain(|_, it| it.sampled_at() == now);
        self.units.retain(|name, past| {
            let still_exists = past.window.sampled_at() == now;
            let left = past.trouble.take_if(|_| !still_exists);
            if let Some(outage) = left.and_then(|trouble| trouble.end()) {
                self.outages.add(name, outage);
            }
            still_exists
        });
        self.outages.prune();
    }
}

fn breakers_in_use(units: &[StatusUnit]) -> HashSet<Identity> {
    let users = units.iter().filter(|it| !it.is_breaker);
    let readings = users.flat_map(StatusUnit::breakers);
    readings.map(|it| Identity::of(&it.breaker)).collect()
}

impl UnitHistory {
    pub(super) fn new(totals: &[OwnedTotals<COUNTERS>], second: u64, now: Duration) -> Self {
        Self {
            window: RecentCounts::new(totals, now),
            watched: second..second,
            series: None,
            stall: Stall {
                since: now,
                ..Stall::default()
            },
            trouble: None,
        }
    }

    /// Returns the counts since the last sample. `room` is how many more series may be allocated.
    fn record(
        &mut self,
        totals: &[OwnedTotals<COUNTERS>],
        seconds: Range<u64>,
        now: Duration,
        room: &mut usize,
    ) -> Totals {
        let counts = Totals(self.window.record(totals, now));
        self.watched.end = seconds.end;
        if self.series.is_none() && counts.requests() > 0 {
            match room.checked_sub(1) {
                Some(left) => (*room, self.series) = (left, Some(Box::new(Series::IDLE))),
                None => self.watched.start = seconds.end,
            }
        }
        if let Some(series) = &mut self.series {
            let elapsed = (seconds.end - seconds.start) as f32;
            let outcomes = [counts[Counter::Served], counts.failed(), counts.refused()];
            series.fill(seconds, outcomes.map(|count| count as f32 / elapsed));
        }
        counts
    }

    pub(super) fn recent(&self) -> Totals {
        Totals(self.window.counts())
    }

    pub(super) fn sampled_at(&self) -> Duration {
        self.window.sampled_at()
    }

    pub(super) fn rates(&self) -> Rates {
        self.series().current(self.watched.clone())
    }

    pub(super) fn chart(&self, range: ChartRange) -> Chart {
        self.series().chart(self.watched.clone(), range)
    }

    fn series(&self) -> &Series {
        self.series.as_deref().unwrap_or(&Series::IDLE)
    }

    /// Returns the length of the stall and the number of waiting calls, if the stall is unusually long.
    pub(super) fn stall(&self, unit: &StatusUnit) -> Option<(Duration, u64)> {
        let waiting = self.stall.waiting_calls(unit)?;
        let learned = (unit.circuits.last()).and_then(|it| it.breaker.latency().usual());
        let usual = learned.or(unit.unfinished.map(|it| it.mean_wait));
        let length = self.window.sampled_at() - self.stall.since;
        (length >= MIN_STALL.max(2 * usual.unwrap_or_default())).then_some((length, waiting))
    }
}

impl Stall {
    fn follow(&mut self, unit: &StatusUnit, now: Duration) {
        if self.waiting_calls(unit).is_none() {
            (self.results, self.waiting) = results_and_waiting(unit).unwrap_or_default();
            self.since = now;
        }
    }

    /// Returns the number of waiting calls, if that number has grown and no call has had a result.
    fn waiting_calls(&self, unit: &StatusUnit) -> Option<u64> {
        let (results, waiting) = results_and_waiting(unit)?;
        (results == self.results && waiting > self.waiting).then_some(waiting)
    }
}

fn results_and_waiting(unit: &StatusUnit) -> Option<(u64, u64)> {
    if let Some(unfinished) = unit.unfinished {
        let totals = &unit.totals;
        let results = totals[Counter::Served] + totals.failed() - totals[Counter::ClientLeft];
        return Some((results, unfinished.waiting));
    }
    // Only a timed breaker counts calls in flight. A disabled breaker counts no results, so its calls would seem to
    // hang.
    let circuit = unit
        .circuits
        .last()
        .filter(|it| it.snapshot.mode != Mode::Disabled)?;
    let [successes, failures, ignored, _] = circuit.totals();
    let in_flight = circuit.snapshot.timings?.in_flight;
    Some((successes + failures + ignored, in_flight))
}
