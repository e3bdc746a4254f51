//! The units of the view: a gateway's routes, a program's pipelines, and the breakers that belong to neither.

use std::collections::HashSet;
use std::sync::Arc;
use std::time::Duration;

use breakerbox::internals::describe::Fields;
use breakerbox::internals::report::{PipelineTotals, breaker_id};
use breakerbox::{Bulkhead, Mode, Observable, Registry};

use super::totals::{Counter, Totals};
use crate::events::EventLog;
use crate::reading::Reading;

/// A gateway's routes. The methods run on a thread that may block.
pub trait Routes: Send + Sync {
    /// Each route as it is now.
    fn units(&self) -> Vec<Unit>;
    /// Each request once, though it may have passed several routes, or routes that are gone.
    fn totals(&self) -> Totals;
    /// The settings of a route's policies.
    fn settings_of(&self, route: &str) -> Fields;
}

/// One look at a route, a pipeline or a breaker on its own.
#[derive(Debug, Default)]
pub struct Unit {
    /// Units of one name are added up.
    pub name: String,
    /// Since it was made.
    pub totals: Totals,
    /// The breakers that guard all of it.
    pub circuits: Vec<Reading>,
    /// Its concurrency limits.
    pub limits: Vec<Bulkhead>,
    /// The instances of its service, if there are several.
    pub instances: Vec<Instance>,
    /// The endpoints that have a breaker, each with its method and path.
    pub endpoints: Vec<(String, Reading)>,
    /// Only a route knows of its unfinished requests.
    pub unfinished: Option<Unfinished>,
    /// Whether it is only a breaker, whose totals are then its own.
    pub is_breaker: bool,
}

/// The requests of a route that have not ended yet.
#[derive(Clone, Copy, Debug)]
pub struct Unfinished {
    /// How many there are, with those whose replies are being sent.
    pub all: u64,
    /// How many have no reply yet.
    pub waiting: u64,
    /// The mean time that earlier requests have waited for a reply.
    pub mean_wait: Duration,
}

/// One instance of a service.
#[derive(Debug)]
pub struct Instance {
    /// Its breaker, which has its name.
    pub reading: Reading,
    /// The attempts that it has served and that have failed, from all routes.
    pub attempts: [u64; 2],
    /// Whether it is failing its health checks.
    pub fails_checks: bool,
}

impl Unit {
    fn of_breaker(reading: Reading) -> Self {
        let [successes, failures, ignored, rejected] = reading.totals();
        let mut totals = Totals::default();
        totals[Counter::Served] = successes + ignored;
        totals[Counter::Error] = failures;
        totals[Counter::Breaker] = rejected;
        Self {
            name: reading.name().to_owned(),
            totals,
            circuits: vec![reading],
            is_breaker: true,
            ..Self::default()
        }
    }

    fn of_pipeline(pipeline: PipelineTotals) -> Self {
        let mut totals = Totals::default();
        totals[Counter::Served] = pipeline.calls.served;
        totals[Counter::Error] = pipeline.calls.failed;
        totals[Counter::Timeout] = pipeline.calls.timed_out;
        totals[Counter::Breaker] = pipeline.calls.circuit_open;
        totals[Counter::RateLimiter] = pipeline.calls.rate_limited;
        totals[Counter::Bulkhead] = pipeline.calls.bulkhead_full;
        totals[Counter::Retry] = pipeline.retries;
        Self {
            name: pipeline.name,
            totals,
            circuits: Vec::from_iter(pipeline.breaker.map(Reading::of)),
            limits: Vec::from_iter(pipeline.bulkhead),
            ..Self::default()
        }
    }

    /// Adds a unit of the same name, which is a pipeline or a breaker.
    fn add(&mut self, other: &mut Self) {
        self.totals += other.totals;
        self.limits.append(&mut other.limits);
        self.circuits.append(&mut other.circuits);
        self.circuits.dedup_by_key(|it| breaker_id(&it.breaker));
    }

    /// All its breakers, the circuits first.
    pub(super) fn breakers(&self) -> impl Iterator<Item = &Reading> {
        let instances = self.instances.iter().map(|it| &it.reading);
        (self.circuits.iter().chain(instances)).chain(self.endpoints.iter().map(|it| &it.1))
    }

    /// The first of its circuits that refuses requests.
    pub(super) fn open_circuit(&self) -> Option<&Reading> {
        self.circuits.iter().find(|it| it.status().rejects())
    }

    /// The endpoints that refuse requests. An operator's order to the route suspends their breakers.
    pub(super) fn cut_off(&self) -> impl Iterator<Item = &(String, Reading)> {
        let are_in_force = self
            .circuits
            .iter()
            .all(|it| it.snapshot.mode == Mode::Auto);
        (self.endpoints.iter()).filter(move |it| are_in_force && it.1.status().rejects())
    }

    /// A disabled breaker counts no calls, but routes and pipelines have counters of their own.
    pub(super) fn is_counted(&self) -> bool {
        !self.is_breaker || self.circuits[0].snapshot.mode != Mode::Disabled
    }
}

/// All that the view is read from.
pub(crate) struct Sources {
    pub(crate) registry: Registry,
    pub(crate) events: EventLog,
    pub(crate) watched: Vec<Arc<dyn Observable>>,
    pub(crate) routes: Option<Arc<dyn Routes>>,
}

impl Sources {
    /// Sorted by name.
    pub(super) fn units(&self) -> Vec<Unit> {
        let breakers = self.registry.breakers();
        let mut units = Vec::from_iter(self.routes.iter().flat_map(|it| it.units()));
        let (mut pipelines, mut seen) = (Vec::new(), HashSet::new());
        (self.watched.iter()).for_each(|it| it.add_pipelines(&mut pipelines));
        pipelines.retain(|it| seen.insert(it.id));
        units.extend(pipelines.into_iter().map(Unit::of_pipeline));

        let taken = units.iter().flat_map(Unit::breakers);
        let taken = HashSet::<_>::from_iter(taken.map(|it| breaker_id(&it.breaker)));
        let others = breakers.into_iter();
        let others = others.filter(|it| !taken.contains(&breaker_id(it)));
        units.extend(others.map(Reading::of).map(Unit::of_breaker));
        units.sort_by(|a, b| a.name.cmp(&b.name));
        units.dedup_by(|other, kept| {
            let is_namesake = other.name == kept.name;
            if is_namesake {
                kept.add(other);
            }
            is_namesake
        });
        units
    }

    pub(super) fn settings_of(&self, unit: &str) -> Fields {
        let of_routes = self.routes.iter().flat_map(|it| it.settings_of(unit));
        (of_routes.chain(self.watched.iter().flat_map(|it| it.settings_of(unit)))).collect()
    }
}
