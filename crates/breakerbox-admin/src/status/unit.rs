//! The units that have a card: a gateway's routes, a program's pipelines, and breakers that belong to neither.

use std::collections::HashSet;
use std::sync::Arc;
use std::time::Duration;

use breakerbox::internals::describe::Fields;
use breakerbox::internals::report::Figures;
use breakerbox::{Bulkhead, Mode, Observable, Pipeline, Registry};

use super::totals::{COUNTERS, Counter, Totals};
use crate::events::EventLog;
use crate::reading::BreakerReading;
use crate::window::OwnedTotals;

/// A gateway's routes. The methods run on a thread that may block.
pub trait RouteSource: Send + Sync {
    /// Each route as it is now.
    fn units(&self) -> Vec<StatusUnit>;
    /// The totals of the whole gateway, including removed routes. A request that passed several routes counts once.
    fn totals(&self) -> Totals;
    /// The settings of a route's policies.
    fn settings_of(&self, route: &str) -> Fields;
}

/// The current figures of a route, a pipeline, or a breaker on its own.
#[derive(Debug, Default)]
pub struct StatusUnit {
    /// The name on the card. Units with the same name are added up.
    pub name: String,
    /// The requests since the unit was created.
    pub totals: Totals,
    /// The same totals, apart for each unit that was added up. A gateway leaves this empty.
    pub by_owner: Vec<OwnedTotals<COUNTERS>>,
    /// The breakers that guard all of the unit's requests.
    pub circuits: Vec<BreakerReading>,
    /// The unit's bulkheads and adaptive limits.
    pub limits: Vec<Bulkhead>,
    /// The instances of the route's service, if there are several.
    pub instances: Vec<InstanceReading>,
    /// The endpoints that have a breaker, each with its method and path.
    pub endpoints: Vec<(String, BreakerReading)>,
    /// The requests in flight. Only routes count them.
    pub unfinished: Option<Unfinished>,
    /// Whether the unit is a breaker on its own, so that `totals` are the breaker's totals.
    pub is_breaker: bool,
}

/// The requests of a route that have not ended yet.
#[derive(Clone, Copy, Debug)]
pub struct Unfinished {
    /// All requests in flight, including the requests whose replies are being sent.
    pub all: u64,
    /// The requests that have no reply yet.
    pub waiting: u64,
    /// The mean time that earlier requests have waited for a reply.
    pub mean_wait: Duration,
}

/// One instance of a service.
#[derive(Debug)]
pub struct InstanceReading {
    /// The instance's breaker, which is named after the instance.
    pub reading: BreakerReading,
    /// How many attempts the instance has served and how many have failed, from all routes.
    pub attempts: [u64; 2],
    /// Whether the instance is failing its health checks.
    pub fails_checks: bool,
}

impl StatusUnit {
    fn of_breaker(reading: BreakerReading) -> Self {
        let [successes, failures, ignored, rejected] = reading.totals();
        let mut totals = Totals::default();
        totals[Counter::Served] = successes + ignored;
        totals[Counter::Error] = failures;
        totals[Counter::Breaker] = rejected;
        Self {
            name: reading.name().to_owned(),
            totals,
            by_owner: vec![(reading.breaker.id(), totals.0)],
            circuits: vec![reading],
            is_breaker: true,
            ..Self::default()
        }
    }

    fn of_pipeline(pipeline: Pipeline) -> Self {
        let calls = pipeline.snapshot();
        let retries = pipeline.retry().map_or(0, |it| it.snapshot().retries);
        let backups = pipeline.hedge().map_or(0, |it| it.snapshot().backups);
        let mut totals = Totals::default();
        totals[Counter::Served] = calls.served;
        totals[Counter::Error] = calls.failed;
        totals[Counter::Timeout] = calls.timed_out;
        totals[Counter::Breaker] = calls.circuit_open;
        totals[Counter::RateLimiter] = calls.rate_limited;
        totals[Counter::Bulkhead] = calls.bulkhead_full;
        totals[Counter::Retry] = retries + backups;
        Self {
            name: pipeline.reporter().name().to_owned(),
            totals,
            by_owner: vec![(pipeline.reporter().id(), totals.0)],
            circuits: Vec::from_iter(pipeline.breaker().cloned().map(BreakerReading::of)),
            limits: Vec::from_iter(pipeline.bulkhead().cloned()),
            ..Self::default()
        }
    }

    /// Adds a unit of the same name, which is a pipeline or a breaker.
    fn add(&mut self, other: &mut Self) {
        self.totals += other.totals;
        self.by_owner.append(&mut other.by_owner);
        self.limits.append(&mut other.limits);
        self.circuits.append(&mut other.circuits);
    }

    /// All of the unit's breakers, beginning with `circuits`.
    pub(super) fn breakers(&self) -> impl Iterator<Item = &BreakerReading> {
        let instances = self.instances.iter().map(|it| &it.reading);
        (self.circuits.iter().chain(instances)).chain(self.endpoints.iter().map(|it| &it.1))
    }

    /// The first of the unit's circuits that refuses requests.
    pub(super) fn open_circuit(&self) -> Option<&BreakerReading> {
        self.circuits.iter().find(|it| it.status().refuses())
    }

    /// The endpoints that refuse requests. An override of the route's breaker suspends the endpoints' breakers.
    pub(super) fn cut_off(&self) -> impl Iterator<Item = &(String, BreakerReading)> {
        let are_in_force = self
            .circuits
            .iter()
            .all(|it| it.snapshot.mode == Mode::Auto);
        (self.endpoints.iter()).filter(move |it| are_in_force && it.1.status().refuses())
    }

    /// A disabled breaker counts no calls, but routes and pipelines have counters of their own.
    pub(super) fn is_counted(&self) -> bool {
        !self.is_breaker || self.circuits[0].snapshot.mode != Mode::Disabled
    }
}

/// Everything that units are read from.
pub(crate) struct Sources {
    pub(crate) registry: Registry,
    pub(crate) events: EventLog,
    pub(crate) watched: Vec<Arc<dyn Observable>>,
    pub(crate) routes: Option<Arc<dyn RouteSource>>,
}

impl Sources {
    /// Reads all units, and sorts them by name.
    pub(super) fn units(&self) -> Vec<StatusUnit> {
        let breakers = self.registry.breakers();
        let mut units = Vec::from_iter(self.routes.iter().flat_map(|it| it.units()));
        (units.iter_mut()).for_each(|route| route.by_owner = vec![(0, route.totals.0)]);
        let mut pipelines = Vec::from_iter(self.watched.iter().flat_map(|it| it.pipelines()));
        remove_duplicates(&mut pipelines, |it| it.reporter().id());
        units.extend(pipelines.into_iter().map(StatusUnit::of_pipeline));

        let taken = units.iter().flat_map(StatusUnit::breakers);
        let taken = HashSet::<_>::from_iter(taken.map(|it| it.breaker.id()));
        let others = breakers.into_iter();
        let others = others.filter(|it| !taken.contains(&it.id()));
        units.extend(others.map(BreakerReading::of).map(StatusUnit::of_breaker));
        units.sort_by(|a, b| a.name.cmp(&b.name));
        units.dedup_by(|other, kept| {
            let has_same_name = other.name == kept.name;
            if has_same_name {
                kept.add(other);
            }
            has_same_name
        });
        // Pipelines of the same name may share a breaker or a bulkhead, which their card lists once.
        for unit in &mut units {
            remove_duplicates(&mut unit.circuits, |it| it.breaker.id());
            remove_duplicates(&mut unit.limits, slots_id);
            unit.by_owner.sort_unstable_by_key(|it| it.0);
        }
        units
    }

    pub(super) fn settings_of(&self, unit: &str) -> Fields {
        let of_routes = self.routes.iter().flat_map(|it| it.settings_of(unit));
        let pipelines = self.watched.iter().flat_map(|it| it.pipelines());
        let named = pipelines.filter(|it| it.reporter().name() == unit);
        Fields::from_iter(of_routes.chain(named.flat_map(|it| it.describe())))
    }
}

fn remove_duplicates<T>(items: &mut Vec<T>, id: impl Fn(&T) -> usize) {
    if items.len() > 1 {
        let mut seen = HashSet::new();
        items.retain(|it| seen.insert(id(it)));
    }
}

/// The same for all bulkheads that share their slots.
fn slots_id(bulkhead: &Bulkhead) -> usize {
    let mut figures = Figures::default();
    bulkhead.add_figures(&mut figures);
    figures.policies[0].state_id
}
