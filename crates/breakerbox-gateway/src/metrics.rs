//! The gateway's own counters, and its routes' policies, for the admin port.

use std::collections::BTreeMap;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU64};
use std::sync::{Arc, Mutex, OnceLock};
use std::time::Duration;

use breakerbox::internals::describe::Fields;
use breakerbox::internals::report::{Figures, Limit};
use breakerbox::{Bulkhead, Observable, Timeout};

use crate::lock::lock;

/// The upper bounds of the latency histogram, in microseconds.
const BOUNDS: [u64; 14] = [
    1_000, 2_500, 5_000, 10_000, 25_000, 50_000, 100_000, 250_000, 500_000, 1_000_000, 2_500_000,
    5_000_000, 10_000_000, 30_000_000,
];

type ByRoute = BTreeMap<String, Arc<RouteMetrics>>;

/// Each upstream, with how many of its instances pass and fail their health checks.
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
    /// By the status's first digit, then its other two. Most routes see few classes.
    statuses: [OnceLock<Box<[Count; 100]>>; 10],
    latencies: [Count; BOUNDS.len() + 1],
    total_micros: Count,
    fallbacks: Count,
    retries: Count,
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

    pub(crate) fn count_fallback(&self) {
        self.fallbacks.add(1);
    }

    pub(crate) fn count_limited(&self) {
        self.limited.add(1);
    }

    pub(crate) fn count_retry(&self) {
        self.retries.add(1);
    }
}

/// Gives the settings of a route's policies.
pub(crate) type Describe = Box<dyn Fn() -> Fields + Send + Sync>;

/// The policies of a route's filters, other than breakers.
#[derive(Default)]
pub(crate) struct RoutePolicies {
    pub(crate) timeouts: Vec<Timeout>,
    pub(crate) others: Vec<Box<dyn Observable>>,
    /// The innermost breaker, and the outermost bulkhead that is a filter of its own.
    pub(crate) breaker: Option<String>,
    pub(crate) bulkhead: Option<Bulkhead>,
    pub(crate) describe: Option<Describe>,
    /// A breaker with a limit of its own.
    pub(crate) limited_breaker: Option<(String, Bulkhead)>,
}

impl RoutePolicies {
    fn breaker_and_limit(&self) -> Option<(String, Bulkhead)> {
        let apart = || self.breaker.clone().zip(self.bulkhead.clone());
        self.limited_breaker.clone().or_else(apart)
    }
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

    /// Starts counting for new routes, and forgets those that a reload has removed.
    pub(crate) fn set_routes<'a>(&self, ids: impl Iterator<Item = &'a str>) {
        let mut routes = lock(&self.routes);
        let kept = |id| routes.get(id).cloned();
        let new = || RouteMetrics::new(self.workers);
        *routes = (ids.map(|id| (id.to_owned(), kept(id).unwrap_or_else(new)))).collect();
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
            family.sample(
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
            |it| &it.fallbacks,
        );
        by_route(
            "breakerbox_gateway_retries_total",
            "Extra attempts by Retry and Hedge filters.",
            |it| &it.retries,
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
            "1 from a reload that is rejected until one is applied.",
        );
        family.sample(&[], self.last_reload_rejected.load(Relaxed).into());
    }
}

impl Observable for Metrics {
    fn add_figures(&self, figures: &mut Figures) {
        let routes = Vec::from_iter(lock(&self.routes).values().map(|route| route.policies()));
        for policies in &routes {
            let RoutePolicies {
                timeouts, others, ..
            } = &*lock(policies);
            timeouts.iter().for_each(|it| it.add_figures(figures));
            others.iter().for_each(|it| it.add_figures(figures));
        }
    }

    /// Refusals are the routes' own, since routes with different breakers may share a bulkhead.
    fn add_limits(&self, limits: &mut Vec<Limit>) {
        let mut by_breaker = BTreeMap::new();
        for route in lock(&self.routes).values() {
            if let Some((breaker, slots)) = lock(&route.policies()).breaker_and_limit() {
                let limit = by_breaker.entry(breaker.clone()).or_insert(Limit {
                    breaker,
                    slots,
                    refusals: 0,
                });
                limit.refusals += route.sum(|it| &it.limited);
            }
        }
        limits.extend(by_breaker.into_values());
    }

    /// Gives the settings of the breaker's first route, in the order of route ids.
    fn settings_beside(&self, breaker: &str) -> Fields {
        let routes = lock(&self.routes);
        let settings = routes.values().find_map(|route| {
            let policies = route.policies();
            let policies = lock(&policies);
            let is_its = policies.breaker.as_deref() == Some(breaker);
            Some(policies.describe.as_ref().filter(|_| is_its)?())
        });
        settings.unwrap_or_default()
    }
}
