//! The gateway's own counters, and its routes' policies, for the admin port.

mod counters;
mod route;

use std::collections::BTreeMap;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU64};
use std::sync::{Arc, Mutex};

use breakerbox::Observable;
use breakerbox::internals::describe::Fields;
use breakerbox::internals::report::Figures;
use breakerbox_admin::internals::{Counter, RouteSource, StatusUnit, Totals};

use crate::lock::lock;
pub(crate) use counters::Counters;
use counters::{BOUNDS, Count};
pub(crate) use route::{RouteMetrics, RoutePolicies, SharedPolicies};

/// The name under which the dashboard shows the requests that match no route.
const UNROUTED: &str = "(no route)";

type ByRoute = BTreeMap<String, Arc<RouteMetrics>>;

/// Lists each upstream, with how many of its instances pass and fail their health checks.
type CountInstances = dyn Fn() -> Vec<(String, [usize; 2])> + Send + Sync;

#[derive(Default)]
pub(crate) struct GatewayMetrics {
    workers: usize,
    routes: Mutex<ByRoute>,
    unrouted: Arc<RouteMetrics>,
    /// The totals of the routes that reloads have removed. To avoid deadlock, lock `routes` first.
    removed: Mutex<Totals>,
    count_instances: Option<Box<CountInstances>>,
    /// How many reloads were applied, and how many were rejected.
    reloads: [AtomicU64; 2],
    last_reload_rejected: AtomicBool,
}

impl GatewayMetrics {
    pub(crate) fn new(workers: usize, count_instances: Box<CountInstances>) -> Self {
        Self {
            workers,
            count_instances: Some(count_instances),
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
        for (uri, counts) in self
            .count_instances
            .iter()
            .flat_map(|count_instances| count_instances())
        {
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

impl Observable for GatewayMetrics {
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

impl RouteSource for GatewayMetrics {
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
