//! One route's counts over all workers, and its policies, as the dashboard reads them.

use std::collections::BTreeMap;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Mutex, OnceLock};
use std::time::Duration;

use breakerbox::internals::describe::Fields;
use breakerbox::{Breaker, Bulkhead, Observable, Timeout};
use breakerbox_admin::internals::{
    BreakerReading, InstanceReading, StatusUnit, Totals, Unfinished,
};

use super::counters::{BOUNDS, Count, Counters};
use crate::judge::{Check, Judge};
use crate::lock::lock;
use crate::upstream::Cluster;

/// Gives the settings of a route's policies.
pub(crate) type Describe = Box<dyn Fn() -> Fields + Send + Sync>;

/// The policies of a route's filters, and its upstream.
#[derive(Default)]
pub(crate) struct RoutePolicies {
    pub(crate) timeouts: Vec<Timeout>,
    pub(crate) others: Vec<Box<dyn Observable>>,
    pub(crate) limits: Vec<Bulkhead>,
    /// The judges of the route's breakers, outermost first.
    pub(crate) judges: Vec<Arc<Judge>>,
    pub(crate) cluster: Option<Arc<Cluster>>,
    pub(crate) describe: Option<Describe>,
}

/// Routes that have the same id share their policies.
pub(crate) type SharedPolicies = Arc<Mutex<RoutePolicies>>;

#[derive(Default)]
pub(crate) struct RouteMetrics {
    /// Each worker's counters, made when the worker first serves the route.
    counters: Box<[OnceLock<Box<Counters>>]>,
    policies: Mutex<SharedPolicies>,
}

impl RouteMetrics {
    pub(super) fn new(workers: usize) -> Arc<Self> {
        Arc::new(Self {
            counters: (0..workers).map(|_| OnceLock::new()).collect(),
            policies: Mutex::default(),
        })
    }

    pub(crate) fn set_policies(&self, policies: SharedPolicies) {
        *lock(&self.policies) = policies;
    }

    pub(super) fn policies(&self) -> SharedPolicies {
        lock(&self.policies).clone()
    }

    pub(crate) fn of_worker(&self, worker: usize) -> &Counters {
        self.counters[worker].get_or_init(Box::default)
    }

    pub(super) fn workers(&self) -> impl Iterator<Item = &Counters> {
        self.counters
            .iter()
            .filter_map(|counters| Some(&**counters.get()?))
    }

    pub(super) fn sum(&self, count: impl Fn(&Counters) -> &Count) -> u64 {
        self.workers().map(|counters| count(counters).get()).sum()
    }

    /// The route's totals, without the requests that other routes have forwarded to it.
    pub(super) fn totals(&self) -> Totals {
        Totals(std::array::from_fn(|place| {
            self.sum(|it| &it.totals[place])
        }))
    }

    pub(super) fn unit(&self, name: &str) -> StatusUnit {
        // `started` is read first, so that a request which ends during the reads is not counted as waiting.
        let started = self.sum(|it| &it.started);
        let answered: u64 = (0..=BOUNDS.len())
            .map(|bucket| self.sum(|it| &it.latencies[bucket]))
            .sum();
        let mut totals = self.totals();
        let unfinished = Unfinished {
            all: started.saturating_sub(totals.requests()),
            waiting: started.saturating_sub(answered),
            mean_wait: Duration::from_micros(self.sum(|it| &it.total_micros) / answered.max(1)),
        };
        totals += Totals(std::array::from_fn(|place| {
            self.sum(|it| &it.forwarded[place])
        }));
        let policies = self.policies();
        let policies = lock(&policies);
        let mut unit = StatusUnit {
            name: name.to_owned(),
            totals,
            unfinished: Some(unfinished),
            limits: policies.limits.clone(),
            ..StatusUnit::default()
        };
        for judge in &policies.judges {
            // Routes with the same id may share a breaker, and so may the filters of one route.
            let is_new =
                |it: &&Breaker| unit.circuits.iter().all(|known| known.name() != it.name());
            if let Some(breaker) = judge.route_breaker().filter(is_new) {
                unit.circuits.push(BreakerReading::of(breaker.clone()));
                let endpoints = judge.endpoint_breakers().into_iter();
                (unit.endpoints).extend(endpoints.map(|(name, it)| (name, BreakerReading::of(it))));
            }
        }
        let balanced = policies.cluster.as_ref().and_then(|it| it.judge());
        let instances = balanced.iter().flat_map(|judge| judge.instances());
        unit.instances.extend(instances.map(|it| {
            InstanceReading {
                reading: BreakerReading::of(it.breaker.clone()),
                attempts: it
                    .health
                    .attempts
                    .each_ref()
                    .map(|count| count.load(Relaxed)),
                fails_checks: it.health.check() == Check::Failed,
            }
        }));
        unit
    }

    pub(super) fn statuses(&self) -> BTreeMap<usize, u64> {
        let mut sums = BTreeMap::new();
        for (digit, class) in self.workers().flat_map(|it| it.statuses.iter().enumerate()) {
            let counts = class.get().into_iter().flat_map(|class| class.iter());
            for (status, count) in (digit * 100..).zip(counts).filter(|(_, it)| it.get() > 0) {
                *sums.entry(status).or_default() += count.get();
            }
        }
        sums
    }
}
