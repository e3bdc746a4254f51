//! The gateway's own counters, beside the breakers' on the admin port.

use std::collections::BTreeMap;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, Mutex, OnceLock, PoisonError};
use std::time::Duration;

/// The upper bounds of the latency histogram, in microseconds.
const BOUNDS: [u64; 14] = [
    1_000, 2_500, 5_000, 10_000, 25_000, 50_000, 100_000, 250_000, 500_000, 1_000_000, 2_500_000,
    5_000_000, 10_000_000, 30_000_000,
];

/// In the order of [`RouteMetrics::count_retry_call`]'s index.
const RETRY_KINDS: [&str; 4] = [
    "failed_without_retry",
    "failed_with_retry",
    "successful_without_retry",
    "successful_with_retry",
];

type ByRoute = BTreeMap<String, Arc<RouteMetrics>>;

#[derive(Default)]
pub(crate) struct RouteMetrics {
    /// By the status's first digit, then its other two. Most routes see few classes.
    statuses: [OnceLock<Box<[AtomicU64; 100]>>; 10],
    latencies: [AtomicU64; BOUNDS.len() + 1],
    total_micros: AtomicU64,
    fallbacks: AtomicU64,
    retries: AtomicU64,
    retry_calls: [AtomicU64; 4],
}

impl RouteMetrics {
    pub(crate) fn count_request(&self, status: u16, latency: Duration) {
        let class = self.statuses[usize::from(status / 100)]
            .get_or_init(|| Box::new([const { AtomicU64::new(0) }; 100]));
        class[usize::from(status % 100)].fetch_add(1, Relaxed);
        let micros = latency.as_micros() as u64;
        self.latencies[BOUNDS.partition_point(|bound| *bound < micros)].fetch_add(1, Relaxed);
        self.total_micros.fetch_add(micros, Relaxed);
    }

    pub(crate) fn count_fallback(&self) {
        self.fallbacks.fetch_add(1, Relaxed);
    }

    pub(crate) fn count_retry(&self) {
        self.retries.fetch_add(1, Relaxed);
    }

    pub(crate) fn count_retry_call(&self, is_success: bool, was_retried: bool) {
        self.retry_calls[usize::from(is_success) * 2 + usize::from(was_retried)]
            .fetch_add(1, Relaxed);
    }

    fn statuses(&self) -> impl Iterator<Item = (usize, u64)> {
        let classes = self
            .statuses
            .iter()
            .enumerate()
            .filter_map(|(digit, class)| Some((digit * 100, class.get()?)));
        let counts = classes.flat_map(|(first, class)| {
            (first..).zip(class.iter().map(|count| count.load(Relaxed)))
        });
        counts.filter(|(_, count)| *count > 0)
    }
}

#[derive(Default)]
pub(crate) struct Metrics {
    routes: Mutex<ByRoute>,
    unrouted: Arc<RouteMetrics>,
    reloads_applied: AtomicU64,
    reloads_rejected: AtomicU64,
}

impl Metrics {
    fn routes(&self) -> std::sync::MutexGuard<'_, ByRoute> {
        self.routes.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub(crate) fn route(&self, id: &str) -> Arc<RouteMetrics> {
        Arc::clone(self.routes().entry(id.to_owned()).or_default())
    }

    /// Forgets the routes that a reload has removed.
    pub(crate) fn set_routes(&self, routes: ByRoute) {
        *self.routes() = routes;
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
            let counts = route.latencies.iter().map(|count| count.load(Relaxed));
            family.sample(
                &[("route", id)],
                bounds.zip(counts),
                route.total_micros.load(Relaxed) as f64 / 1e6,
            );
        }
        let mut family = out.counter(
            "breakerbox_gateway_fallbacks_total",
            "Requests handed to a fallback.",
        );
        routes
            .clone()
            .for_each(|(id, route)| family.sample(&[("route", id)], route.fallbacks.load(Relaxed)));
        let mut family = out.counter(
            "breakerbox_gateway_retries_total",
            "Extra attempts by Retry and Hedge filters.",
        );
        routes
            .clone()
            .for_each(|(id, route)| family.sample(&[("route", id)], route.retries.load(Relaxed)));

        let mut family = out.counter(
            "resilience4j_retry_calls_total",
            "Requests through a Retry filter, by route.",
        );
        for (id, route) in routes {
            let counts = route
                .retry_calls
                .each_ref()
                .map(|count| count.load(Relaxed));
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
