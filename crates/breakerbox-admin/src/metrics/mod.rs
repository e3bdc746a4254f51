//! The metrics, for a Prometheus scrape or for the `metrics` facade.

#[cfg(feature = "metrics")]
mod facade;
mod policies;
mod text;

use std::sync::Arc;

use breakerbox::internals::fleet;
use breakerbox::internals::report::{Figures, breaker_id};
use breakerbox::{Breaker, Observable, Registry};

use crate::reading::{Reading, Status, percent};
use crate::reply::{self, Reply};
#[cfg(feature = "metrics")]
pub use facade::MetricsPublisher;
use text::Sink;
pub use text::{CounterFamily, GaugeFamily, HistogramFamily, Metrics};

const TYPICAL_BYTES_PER_BREAKER: usize = 2048;
const STATE: &str = "resilience4j_circuitbreaker_state";

/// Adds metrics from outside the registry to a scrape.
pub(crate) enum Collector {
    Watched(Arc<dyn Observable>),
    Other(Box<dyn Fn(&mut Metrics) + Send + Sync>),
}

impl Collector {
    pub(crate) fn watched(all: &[Self]) -> impl Iterator<Item = &Arc<dyn Observable>> {
        all.iter().filter_map(|collector| match collector {
            Self::Watched(policies) => Some(policies),
            Self::Other(_) => None,
        })
    }
}

pub(crate) fn scrape(registry: &Registry, collectors: &[Collector]) -> Reply {
    let text = String::with_capacity(registry.len() * TYPICAL_BYTES_PER_BREAKER);
    let mut metrics = Metrics::new(Sink::Text(text));
    write_all(&mut metrics, registry, collectors);
    let content_type = "text/plain; version=0.0.4; charset=utf-8";
    reply::whole(content_type, metrics.into_text())
}

fn write_all(metrics: &mut Metrics, registry: &Registry, collectors: &[Collector]) {
    let mut figures = Figures::default();
    Collector::watched(collectors).for_each(|it| it.add_figures(&mut figures));
    let readings = read_breakers(registry, std::mem::take(&mut figures.breakers));
    write_states(metrics, &readings);
    write_totals(metrics, &readings);
    write_windows(metrics, &readings);
    write_own(metrics, &readings);
    if let Some(fleet) = fleet::status(registry) {
        write_fleet(metrics, &readings, &fleet);
    }
    policies::write(metrics, &mut figures);
    for collector in collectors {
        if let Collector::Other(collect) = collector {
            collect(metrics);
        }
    }
}

/// One reading for each name, of the registry's breakers and those of `watched`.
fn read_breakers(registry: &Registry, watched: Vec<Breaker>) -> Vec<Reading> {
    let mut breakers = registry.breakers();
    if !watched.is_empty() {
        breakers.extend(watched);
        breakers.sort_by(|a, b| (a.name(), breaker_id(a)).cmp(&(b.name(), breaker_id(b))));
        breakers.dedup_by_key(|breaker| breaker_id(breaker));
    }
    let mut readings = Vec::from_iter(breakers.into_iter().map(Reading::of));
    readings.dedup_by(|other, kept| {
        let is_namesake = other.name() == kept.name();
        if is_namesake {
            merge(kept, other);
        }
        is_namesake
    });
    readings
}

/// Adds up the totals. The state and the window are those of the one that is worse off.
fn merge(kept: &mut Reading, other: &mut Reading) {
    let trouble = |it: &Reading| {
        let status = it.status();
        (status.is_tripped(), status.rejects(), it.snapshot.failures)
    };
    if trouble(other) > trouble(kept) {
        std::mem::swap(kept, other);
    }
    let (sum, more) = (&mut kept.snapshot, &other.snapshot);
    sum.total_successes += more.total_successes;
    sum.total_failures += more.total_failures;
    sum.total_ignored += more.total_ignored;
    sum.total_rejected += more.total_rejected;
    // The durations of only some of the calls would give a wrong mean.
    sum.timings = sum.timings.zip(more.timings).map(|(mut sum, more)| {
        sum.in_flight += more.in_flight;
        sum.success_time = sum.success_time.saturating_add(more.success_time);
        sum.failure_time = sum.failure_time.saturating_add(more.failure_time);
        sum.ignored_time = sum.ignored_time.saturating_add(more.ignored_time);
        sum
    });
}

fn write_states(metrics: &mut Metrics, readings: &[Reading]) {
    let states = Status::ALL.map(|status| (status, status.name().to_lowercase()));
    let help = "1 for the state that the breaker is in, and 0 for the others.";
    let mut family = metrics.family(STATE, "gauge", help);
    for reading in readings {
        for (status, state) in &states {
            let labels = [("name", reading.name()), ("state", state)];
            family.count("", &labels, (reading.status() == *status).into());
        }
    }
}

fn write_totals(metrics: &mut Metrics, readings: &[Reading]) {
    let help = "Finished calls and, for timed breakers, their durations.";
    let mut family = metrics.family("resilience4j_circuitbreaker_calls_seconds", "summary", help);
    for reading in readings {
        let snapshot = &reading.snapshot;
        let timings = snapshot.timings;
        for (kind, count, time) in [
            (
                "successful",
                snapshot.total_successes,
                timings.map(|t| t.success_time),
            ),
            (
                "failed",
                snapshot.total_failures,
                timings.map(|t| t.failure_time),
            ),
            (
                "ignored",
                snapshot.total_ignored,
                timings.map(|t| t.ignored_time),
            ),
        ] {
            let labels = [("kind", kind), ("name", reading.name())];
            family.count("_count", &labels, count);
            if let Some(time) = time {
                family.number("_sum", &labels, time.as_secs_f64());
            }
        }
    }

    let name = "resilience4j_circuitbreaker_not_permitted_calls_total";
    let mut family = metrics.counter(name, "Calls that the breaker rejected.");
    for reading in readings {
        let labels = [("kind", "not_permitted"), ("name", reading.name())];
        family.sample(&labels, reading.snapshot.total_rejected);
    }
}

fn write_windows(metrics: &mut Metrics, readings: &[Reading]) {
    let mut by_kind = |name, help, counts: fn(&Reading) -> [u64; 2]| {
        let mut family = metrics.family(name, "gauge", help);
        for reading in readings {
            for (kind, count) in ["successful", "failed"].into_iter().zip(counts(reading)) {
                family.count("", &[("kind", kind), ("name", reading.name())], count);
            }
        }
    };
    by_kind(
        "resilience4j_circuitbreaker_buffered_calls",
        "Results in the window.",
        |Reading { snapshot, .. }| [snapshot.successes, snapshot.failures],
    );
    by_kind(
        "resilience4j_circuitbreaker_slow_calls",
        "Slow results in the window.",
        |Reading { snapshot, .. }| {
            let failed = snapshot.slow_failures;
            [snapshot.slow_calls.saturating_sub(failed), failed]
        },
    );
    write_gauge(
        metrics,
        readings,
        "resilience4j_circuitbreaker_failure_rate",
        "The percentage of failures in the window, or -1 while it is not judged.",
        |reading| Some(percent(reading.snapshot.failure_rate)),
    );
    write_gauge(
        metrics,
        readings,
        "resilience4j_circuitbreaker_slow_call_rate",
        "The percentage of slow calls in the window, or -1 while it is not judged.",
        |reading| Some(percent(reading.slow_call_rate())),
    );
    write_gauge(
        metrics,
        readings,
        "resilience4j_circuitbreaker_max_buffered_calls",
        "The size of a count window.",
        Reading::count_window,
    );
}

/// What Resilience4j has no name for.
fn write_own(metrics: &mut Metrics, readings: &[Reading]) {
    write_gauge(
        metrics,
        readings,
        "breakerbox_breaker_in_flight_calls",
        "Calls through a timed breaker that have no result yet.",
        |reading| Some(reading.snapshot.timings?.in_flight),
    );
    write_gauge(
        metrics,
        readings,
        "breakerbox_breaker_evidence_ratio",
        "The evidence of failure as a share of its limit. The circuit opens at 1.",
        |reading| reading.snapshot.evidence,
    );
}

fn write_fleet(metrics: &mut Metrics, readings: &[Reading], fleet: &fleet::Status) {
    let help = "1 if the last exchange with the fleet's store succeeded.";
    let mut reachable = metrics.gauge("breakerbox_fleet_store_reachable", help);
    reachable.sample(&[], fleet.store_reachable.into());
    if fleet.store_reachable {
        let mut nodes = metrics.gauge("breakerbox_fleet_nodes", "Live nodes, this one included.");
        nodes.sample(&[], fleet.nodes.into());
    }
    write_gauge(
        metrics,
        readings,
        "breakerbox_fleet_open_nodes",
        "Nodes that opened the circuit on their own evidence.",
        |reading| Some(reading.agreement(Some(fleet))?.open),
    );
}

/// A gauge for each breaker that has a value.
fn write_gauge<T: std::fmt::Display>(
    metrics: &mut Metrics,
    readings: &[Reading],
    name: &'static str,
    help: &str,
    value_of: impl Fn(&Reading) -> Option<T>,
) {
    let mut family = metrics.family(name, "gauge", help);
    for reading in readings {
        if let Some(value) = value_of(reading) {
            family.number("", &[("name", reading.name())], value);
        }
    }
}
