//! The gateway's own counters, and its routes' policies, for the admin port.

use std::collections::BTreeMap;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU64};
use std::sync::{Arc, Mutex, OnceLock};
use std::time::Duration;

use breakerbox::internals::describe::Fields;
use breakerbox::internals::report::Figures;
use breakerbox::{Breaker, Bulkhead, Observable, Timeout};
use breakerbox_admin::internals::{
    BreakerReading, COUNTERS, Counter, InstanceReading, RouteSource, StatusUnit, Totals, Unfinished,
};

use crate::exchange::{Ending, FailureKind};
use crate::judge::{Check, Judge};
use crate::lock::lock;
use crate::upstream::Cluster;

/// The upper bounds of the latency histogram, in microseconds.
const BOUNDS: [u64; 14] = [
    1_000, 2_500, 5_000, 10_000, 25_000, 50_000, 100_000, 250_000, 500_000, 1_000_000, 2_500_000,
    5_000_000, 10_000_000, 30_000_000,
];

/// The name under which the dashboard shows the requests that match no route.
const UNROUTED: &str = "(no route)";

type ByRoute = BTreeMap<String, Arc<RouteMetrics>>;

/// Lists each upstream, with how many of its instances pass and fail their health checks.
type Census = dyn Fn() -> Vec<(String, [usize; 2])> + Send + Sync;

/// A count that only one worker writes, so adding takes no locked instruction.
#[derive(Default)]
struct Count(AtomicU64);

impl Count {
    fn add(&self, amount: u64) {
        self.0.store(self.get().wrapping_add(amount), Relaxed);
    }

    fn get(&self) -> u64 {
        self.0.load(Relaxed)
    }
}

/// One worker's counts for one route.
#[derive(Default)]
pub(crate) struct Counters {
    /// Indexed by the status's first digit, and then by its other two. A class is allocated when it is first seen.
    statuses: [OnceLock<Box<[Count; 100]>>; 10],
    latencies: [Count; BOUNDS.len() + 1],
    total_micros: Count,
    /// Indexed by [`Counter`].
    totals: [Count; COUNTERS],
    /// The endings of requests that other routes have forwarded to this route.
    forwarded: [Count; COUNTERS],
    started: Count,
    limited: Count,
}

impl Counters {
    pub(crate) fn count_request(&self, status: u16, latency: Duration) {
        let class = &self.statuses[usize::from(status / 100)];
        let class = class.get_or_init(|| Box::new(std::array::from_fn(|_| Count::default())));
        class[usize::from(status % 100)].add(1);
        let micros = latency.as_micros() as u64;
        self.latencies[BOUNDS.partition_point(|bound| *bound < micros)].add(1);
        self.total_micros.add(micros);
    }

    pub(crate) fn count_ending(&self, ending: &Ending) {
        self.total(ending.reason().map_or(Counter::Served, counter_of))
            .add(1);
    }

    pub(crate) fn count_start(&self) {
        self.started.add(1);
    }

    pub(crate) fn count_forwarded(&self, reason: Option<FailureKind>) {
        self.forwarded[reason.map_or(Counter::Served, counter_of) as usize].add(1);
    }

    pub(crate) fn count_failed_fallback(&self) {
        self.total(Counter::FailedFallback).add(1);
    }

    pub(crate) fn count_fallback(&self) {
        self.total(Counter::Fallback).add(1);
    }

    pub(crate) fn count_limited(&self) {
        self.limited.add(1);
    }

    pub(crate) fn count_retry(&self) {
        self.total(Counter::Retry).add(1);
    }

    fn total(&self, counter: Counter) -> &Count {
        &self.totals[counter as usize]
    }
}

fn counter_of(reason: FailureKind) -> Counter {
    use FailureKind::*;
    match reason {
        ErrorStatus => Counter::ErrorStatus,
        Unreachable => Counter::Unreachable,
        Reset => Counter::Reset,
        InvalidReply => Counter::InvalidReply,
        Declined => Counter::Declined,
        NoInstance => Counter::NoInstance,
        ResponseTimeout | TimeLimit => Counter::Timeout,
        Overloaded => Counter::OutOfResources,
        AuthUnavailable => Counter::AuthUnavailable,
        Loop => Counter::Loop,
        ClientLeft => Counter::ClientLeft,
        CircuitOpen => Counter::Breaker,
        EndpointCutOff => Counter::EndpointBreaker,
        AdaptiveLimit => Counter::AdaptiveLimit,
        BulkheadFull => Counter::Bulkhead,
        RateLimited => Counter::RateLimiter,
        Unauthorized => Counter::Auth,
        Cors => Counter::Cors,
        TooLarge => Counter::Size,
        RequestTimeout => Counter::RequestTimeout,
        BadRequest => Counter::BadRequest,
        NoRoute => Counter::NoRoute,
    }
}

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
    fn new(workers: usize) -> Arc<Self> {
        Arc::new(Self {
            counters: (0..workers).map(|_| OnceLock::new()).collect(),
            policies: Mutex::default(),
        })
    }

    pub(crate) fn set_policies(&self, policies: SharedPolicies) {
        *lock(&self.policies) = policies;
    }

    fn policies(&self) -> SharedPolicies {
        lock(&self.policies).clone()
    }

    pub(crate) fn of_worker(&self, worker: usize) -> &Counters {
        self.counters[worker].get_or_init(Box::default)
    }

    fn workers(&self) -> impl Iterator<Item = &Counters> {
        self.counters
            .iter()
            .filter_map(|counters| Some(&**counters.get()?))
    }

    fn sum(&self, count: impl Fn(&Counters) -> &Count) -> u64 {
        self.workers().map(|counters| count(counters).get()).sum()
    }

    /// The route's totals, without the requests that other routes have forwarded to it.
    fn totals(&self) -> Totals {
        Totals(std::array::from_fn(|place| {
            self.sum(|it| &it.totals[place])
        }))
    }

    fn unit(&self, name: &str) -> StatusUnit {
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

    fn statuses(&self) -> BTreeMap<usize, u64> {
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

#[derive(Default)]
pub(crate) struct Metrics {
    workers: usize,
    routes: Mutex<ByRoute>,
    unrouted: Arc<RouteMetrics>,
    /// The totals of the routes that reloads have removed. To avoid deadlock, lock `routes` first.
    removed: Mutex<Totals>,
    census: Option<Box<Census>>,
    /// How many reloads were applied, and how many were rejected.
    reloads: [AtomicU64; 2],
    last_reload_rejected: AtomicBool,
}

impl Metrics {
    pub(crate) fn new(workers: usize, census: Box<Census>) -> Self {
        Self {
            workers,
            census: Some(census),
            unrouted: RouteMetrics::new(workers),
            ..Self::default()
        }
    }

    /// Starts counting for new routes, and forgets the routes that a reload has removed.
    pub(crate) fn set_routes<'a>(&self, ids: impl Iterator<Item = &'a str>) {
        let mut routes = lock(&self.routes);
        let mut earlier = std::mem::take(&mut *routes);
        for id in ids {
            let kept = || {
                earlier
                    .remove(id)
                    .unwrap_or_else(|| RouteMetrics::new(self.workers))
            };
            routes.entry(id.to_owned()).or_insert_with(kept);
        }
        (earlier.values()).for_each(|route| *lock(&self.removed) += route.totals());
    }

    pub(crate) fn route(&self, id: &str) -> Arc<RouteMetrics> {
        Arc::clone(&lock(&self.routes)[id])
    }

    pub(crate) fn unrouted(&self) -> Arc<RouteMetrics> {
        Arc::clone(&self.unrouted)
    }

    pub(crate) fn count_reload(&self, is_applied: bool) {
        self.reloads[usize::from(!is_applied)].fetch_add(1, Relaxed);
        self.last_reload_rejected.store(!is_applied, Relaxed);
    }

    pub(crate) fn collect(&self, out: &mut breakerbox_admin::Metrics) {
        let routes = lock(&self.routes).clone();
        let routes = routes.iter().map(|(id, route)| (id.as_str(), route));
        let all = routes.clone().chain([("", &self.unrouted)]);

        let mut family = out.counter(
            "breakerbox_gateway_requests_total",
            "Requests answered; status 499 if the client left first.",
        );
        for (id, route) in all.clone() {
            for (status, count) in route.statuses() {
                family.sample(&[("route", id), ("status", &status.to_string())], count);
            }
        }
        let mut family = out.histogram(
            "breakerbox_gateway_request_duration_seconds",
            "Time to the response headers.",
        );
        for (id, route) in all {
            let bounds = BOUNDS
                .iter()
                .map(|micros| *micros as f64 / 1e6)
                .chain([f64::INFINITY]);
            let counts = (0..=BOUNDS.len()).map(|bucket| route.sum(|it| &it.latencies[bucket]));
            family.buckets(
                &[("route", id)],
                bounds.zip(counts),
                route.sum(|it| &it.total_micros) as f64 / 1e6,
            );
        }
        let mut family = out.gauge(
            "breakerbox_gateway_instances",
            "An upstream's known instances, by whether they fail their health checks.",
        );
        for (uri, counts) in self.census.iter().flat_map(|census| census()) {
            for (health, count) in ["passing", "failing"].into_iter().zip(counts) {
                family.sample(&[("upstream", &uri), ("health", health)], count as f64);
            }
        }
        let mut by_route = |name, help, count: fn(&Counters) -> &Count| {
            let mut family = out.counter(name, help);
            for (id, route) in routes.clone() {
                family.sample(&[("route", id)], route.sum(count));
            }
        };
        by_route(
            "breakerbox_gateway_fallbacks_total",
            "Requests handed to a fallback.",
            |it| it.total(Counter::Fallback),
        );
        by_route(
            "breakerbox_gateway_retries_total",
            "Extra attempts by Retry and Hedge filters.",
            |it| it.total(Counter::Retry),
        );
        by_route(
            "breakerbox_gateway_limit_refusals_total",
            "Requests that a bulkhead of the route has refused.",
            |it| &it.limited,
        );
        let mut family = out.counter(
            "breakerbox_gateway_reloads_total",
            "Attempts to reload the configuration.",
        );
        for (result, count) in ["applied", "rejected"].into_iter().zip(&self.reloads) {
            family.sample(&[("result", result)], count.load(Relaxed));
        }
        let mut family = out.gauge(
            "breakerbox_gateway_last_reload_rejected",
            "1 if the latest reload was rejected, and 0 otherwise.",
        );
        family.sample(&[], u8::from(self.last_reload_rejected.load(Relaxed)));
    }
}

impl Observable for Metrics {
    fn add_figures(&self, figures: &mut Figures) {
        let routes = Vec::from_iter(lock(&self.routes).values().map(|route| route.policies()));
        for policies in &routes {
            let policies = lock(policies);
            (policies.timeouts.iter()).for_each(|it| it.add_figures(figures));
            (policies.limits.iter()).for_each(|it| it.add_figures(figures));
            (policies.others.iter()).for_each(|it| it.add_figures(figures));
        }
    }
}

impl RouteSource for Metrics {
    fn units(&self) -> Vec<StatusUnit> {
        let routes = lock(&self.routes).clone();
        let unrouted = self
            .unrouted
            .workers()
            .next()
            .map(|_| self.unrouted.unit(UNROUTED));
        (routes
            .iter()
            .map(|(id, route)| route.unit(id))
            .chain(unrouted))
        .collect()
    }

    fn totals(&self) -> Totals {
        let routes = lock(&self.routes);
        let mut sum = *lock(&self.removed);
        (routes.values().chain([&self.unrouted])).for_each(|route| sum += route.totals());
        sum
    }

    fn settings_of(&self, route: &str) -> Fields {
        let policies = lock(&self.routes).get(route).map(|route| route.policies());
        let settings = policies.and_then(|it| Some(lock(&it).describe.as_ref()?()));
        settings.unwrap_or_default()
    }
}
