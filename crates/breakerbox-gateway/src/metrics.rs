//! The gateway's own counters, beside the breakers' on the admin port.

use std::collections::BTreeMap;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, Mutex, OnceLock, PoisonError};
use std::time::Duration;

use breakerbox::Bulkhead;
use breakerbox_admin::internals::Limited;

/// The upper bounds of the latency histogram, in microseconds.
const BOUNDS: [u64; 14] = [
    1_000, 2_500, 5_000, 10_000, 25_000, 50_000, 100_000, 250_000, 500_000, 1_000_000, 2_500_000,
    5_000_000, 10_000_000, 30_000_000,
];

/// In the order of [`Counters::count_retry_call`]'s index.
const RETRY_KINDS: [&str; 4] = [
    "failed_without_retry",
    "failed_with_retry",
    "successful_without_retry",
    "successful_with_retry",
];

type ByRoute = BTreeMap<String, Arc<RouteMetrics>>;

/// Only one worker writes it, so adding takes no locked instruction.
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
    retry_calls: [Count; 4],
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

    pub(crate) fn count_retry_call(&self, is_success: bool, was_retried: bool) {
        self.retry_calls[usize::from(is_success) * 2 + usize::from(was_retried)].add(1);
    }
}

/// A route's adaptive limit, and the breaker that it works with.
#[derive(Clone)]
pub(crate) struct Limit {
    pub(crate) breaker: Option<String>,
    pub(crate) slots: Bulkhead,
}

#[derive(Default)]
pub(crate) struct RouteMetrics {
    /// Those of each worker, made when it first serves the route.
    counters: Box<[OnceLock<Box<Counters>>]>,
    limit: Mutex<Option<Limit>>,
}

impl RouteMetrics {
    fn new(workers: usize) -> Arc<Self> {
        Arc::new(Self {
            counters: (0..workers).map(|_| OnceLock::new()).collect(),
            limit: Mutex::default(),
        })
    }

    pub(crate) fn set_limit(&self, limit: Option<Limit>) {
        *self.limit.lock().unwrap_or_else(PoisonError::into_inner) = limit;
    }

    fn limit(&self) -> Option<Limit> {
        (self.limit.lock().unwrap_or_else(PoisonError::into_inner)).clone()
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
    reloads_applied: AtomicU64,
    reloads_rejected: AtomicU64,
}

impl Metrics {
    pub(crate) fn new(workers: usize) -> Self {
        Self {
            workers,
            unrouted: RouteMetrics::new(workers),
            ..Self::default()
        }
    }

    fn routes(&self) -> std::sync::MutexGuard<'_, ByRoute> {
        self.routes.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Starts counting for new routes, and forgets those that a reload has removed.
    pub(crate) fn set_routes<'a>(&self, ids: impl Iterator<Item = &'a str>) {
        let mut routes = self.routes();
        let kept = |id| routes.get(id).cloned();
        let new = || RouteMetrics::new(self.workers);
        *routes = (ids.map(|id| (id.to_owned(), kept(id).unwrap_or_else(new)))).collect();
    }

    pub(crate) fn route(&self, id: &str) -> Arc<RouteMetrics> {
        Arc::clone(&self.routes()[id])
    }

    pub(crate) fn unrouted(&self) -> Arc<RouteMetrics> {
        Arc::clone(&self.unrouted)
    }

    pub(crate) fn count_reload(&self, is_applied: bool) {
        let count = if is_applied {
            &self.reloads_applied
        } else {
            &self.reloads_rejected
        };
        count.fetch_add(1, Relaxed);
    }

    /// The adaptive limits, by the names of their breakers.
    pub(crate) fn breakers_limits(&self) -> BTreeMap<String, Limited> {
        let mut limits = BTreeMap::new();
        for route in self.routes().values() {
            if let Some(Limit {
                breaker: Some(name),
                slots,
            }) = route.limit()
            {
                let limited = limits.entry(name).or_insert(Limited { slots, refusals: 0 });
                limited.refusals += route.sum(|it| &it.limited);
            }
        }
        limits
    }

    pub(crate) fn collect(&self, out: &mut breakerbox_admin::Metrics) {
        let routes = self.routes().clone();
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
        let mut family = out.counter(
            "breakerbox_gateway_fallbacks_total",
            "Requests handed to a fallback.",
        );
        routes
            .clone()
            .for_each(|(id, route)| family.sample(&[("route", id)], route.sum(|it| &it.fallbacks)));
        let mut family = out.counter(
            "breakerbox_gateway_retries_total",
            "Extra attempts by Retry and Hedge filters.",
        );
        routes
            .clone()
            .for_each(|(id, route)| family.sample(&[("route", id)], route.sum(|it| &it.retries)));

        let mut family = out.counter(
            "breakerbox_gateway_limit_refusals_total",
            "Requests that an adaptive limit has refused.",
        );
        for (id, route) in routes.clone().filter(|(_, route)| route.limit().is_some()) {
            family.sample(&[("route", id)], route.sum(|it| &it.limited));
        }
        let limits = (routes.clone()).filter_map(|(id, route)| Some((id, route.limit()?.slots)));
        let mut family = out.gauge(
            "breakerbox_gateway_limit",
            "Requests that an adaptive limit allows at once; absent while it has none.",
        );
        for (id, limit) in (limits.clone()).filter_map(|(id, slots)| Some((id, slots.limit()?))) {
            family.sample(&[("route", id)], f64::from(limit));
        }
        let mut family = out.gauge(
            "breakerbox_gateway_limit_in_flight",
            "Requests that hold a slot of an adaptive limit.",
        );
        for (id, slots) in limits {
            family.sample(&[("route", id)], f64::from(slots.in_flight()));
        }

        let mut family = out.counter(
            "resilience4j_retry_calls_total",
            "Requests through a Retry filter, by route.",
        );
        for (id, route) in routes {
            let counts = [0, 1, 2, 3].map(|kind| route.sum(|it| &it.retry_calls[kind]));
            if counts != [0; 4] {
                for (kind, count) in RETRY_KINDS.into_iter().zip(counts) {
                    family.sample(&[("name", id), ("kind", kind)], count);
                }
            }
        }
        let mut family = out.counter(
            "breakerbox_gateway_reloads_total",
            "Attempts to reload the configuration.",
        );
        family.sample(&[("result", "applied")], self.reloads_applied.load(Relaxed));
        family.sample(
            &[("result", "rejected")],
            self.reloads_rejected.load(Relaxed),
        );
    }
}
