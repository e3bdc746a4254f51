//! The metrics of the breakers and the fleet.

use std::fmt::Display;
use std::sync::Arc;

use breakerbox::internals::fleet;
use breakerbox::internals::report::Figures;
use breakerbox::{Breaker, Observable, Registry};

use super::family::{Family, Metrics};
use super::policies;
use crate::reading::{BreakerReading, ShownState, percent};

pub(super) const STATE: &str = "resilience4j_circuitbreaker_state";

/// Writes the metrics of the breakers, and then the metrics of the other `watched` policies.
pub(super) fn write_all(
    metrics: &mut Metrics,
    registry: &Registry,
    watched: &[Arc<dyn Observable>],
) {
    let mut figures = Figures::default();
    watched.iter().for_each(|it| it.add_figures(&mut figures));
    let readings = read_breakers(registry, std::mem::take(&mut figures.breakers));
    write_states(metrics, &readings);
    write_totals(metrics, &readings);
    write_windows(metrics, &readings);
    write_gauges(metrics, &readings);
    if let Some(fleet) = registry.fleet_status() {
        write_fleet(metrics, &readings, &fleet);
    }
    policies::write(metrics, &mut figures);
}

/// Reads the registry's breakers and the `watched` breakers. Breakers with the same name are merged.
fn read_breakers(registry: &Registry, watched: Vec<Breaker>) -> Vec<BreakerReading> {
    let mut breakers = registry.breakers();
    if !watched.is_empty() {
        breakers.extend(watched);
        breakers.sort_by(|a, b| (a.name(), a.id()).cmp(&(b.name(), b.id())));
        breakers.dedup_by_key(|breaker| breaker.id());
    }
    let mut readings = Vec::from_iter(breakers.into_iter().map(BreakerReading::of));
    readings.dedup_by(|other, kept| {
        let has_same_name = other.name() == kept.name();
        if has_same_name {
            merge(kept, other);
        }
        has_same_name
    });
    readings
}

/// Adds up the totals of two breakers. The state and the window come from the breaker that is worse off.
fn merge(kept: &mut BreakerReading, other: &mut BreakerReading) {
    let severity = |it: &BreakerReading| {
        let status = it.status();
        (status.is_tripped(), status.refuses(), it.snapshot.failures)
    };
    if severity(other) > severity(kept) {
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

fn write_states(metrics: &mut Metrics, readings: &[BreakerReading]) {
    let states = ShownState::ALL.map(|status| (status, status.to_string().to_lowercase()));
    let help = "1 for the state that the breaker is in, and 0 for the others.";
    let mut family = metrics.gauge(STATE, help);
    for reading in readings {
        for (status, state) in &states {
            let labels = [("name", reading.name()), ("state", state)];
            family.sample(&labels, u8::from(reading.status() == *status));
        }
    }
}

fn write_totals(metrics: &mut Metrics, readings: &[BreakerReading]) {
    let help = "Finished calls and, for timed breakers, their durations.";
    let mut family = metrics.family("resilience4j_circuitbreaker_calls_seconds", "summary", help);
    for reading in readings {
        let (counts, timings) = (reading.totals(), reading.snapshot.timings);
        let times = timings.map(|it| [it.success_time, it.failure_time, it.ignored_time]);
        for (index, kind) in ["successful", "failed", "ignored"].into_iter().enumerate() {
            let labels = [("kind", kind), ("name", reading.name())];
            family.add("_count", &labels, counts[index]);
            if let Some(times) = times {
                family.add("_sum", &labels, times[index].as_secs_f64());
            }
        }
    }

    let name = "resilience4j_circuitbreaker_not_permitted_calls_total";
    let mut family = metrics.counter(name, "Calls that the breaker refused.");
    for reading in readings {
        let labels = [("kind", "not_permitted"), ("name", reading.name())];
        family.sample(&labels, reading.snapshot.total_rejected);
    }
}

fn write_windows(metrics: &mut Metrics, readings: &[BreakerReading]) {
    let mut by_kind = |name, help, counts: fn(&BreakerReading) -> [u64; 2]| {
        let mut family = metrics.gauge(name, help);
        for reading in readings {
            for (kind, count) in ["successful", "failed"].into_iter().zip(counts(reading)) {
                family.sample(&[("kind", kind), ("name", reading.name())], count);
            }
        }
    };
    by_kind(
        "resilience4j_circuitbreaker_buffered_calls",
        "Results in the breaker's window.",
        |BreakerReading { snapshot, .. }| [snapshot.successes, snapshot.failures],
    );
    by_kind(
        "resilience4j_circuitbreaker_slow_calls",
        "Slow results in the breaker's window.",
        |BreakerReading { snapshot, .. }| {
            let failed = snapshot.slow_failures;
            [snapshot.slow_calls.saturating_sub(failed), failed]
        },
    );
}

fn write_gauges(metrics: &mut Metrics, readings: &[BreakerReading]) {
    let help = "The percentage of failures in the window, or -1 while no rate is calculated.";
    let family = metrics.gauge("resilience4j_circuitbreaker_failure_rate", help);
    write_each(family, readings, |it| {
        Some(percent(it.snapshot.failure_rate))
    });

    let help = "The percentage of slow calls in the window, or -1 while no rate is calculated.";
    let family = metrics.gauge("resilience4j_circuitbreaker_slow_call_rate", help);
    write_each(family, readings, |it| Some(percent(it.slow_call_rate())));

    let help = "The number of calls that a count-based window holds.";
    let family = metrics.gauge("resilience4j_circuitbreaker_max_buffered_calls", help);
    write_each(family, readings, BreakerReading::count_window);

    let help = "Calls in flight through a timed breaker.";
    let family = metrics.gauge("breakerbox_breaker_in_flight_calls", help);
    write_each(family, readings, |it| Some(it.snapshot.timings?.in_flight));

    let help = "The evidence of failure, scaled so that the circuit opens at 1.";
    let family = metrics.gauge("breakerbox_breaker_evidence_ratio", help);
    write_each(family, readings, |it| it.snapshot.evidence);
}

fn write_fleet(metrics: &mut Metrics, readings: &[BreakerReading], fleet: &fleet::Status) {
    let help = "1 if the last exchange with the fleet's store succeeded.";
    let mut reachable = metrics.gauge("breakerbox_fleet_store_reachable", help);
    reachable.sample(&[], u8::from(fleet.store_reachable));
    if fleet.store_reachable {
        let mut nodes = metrics.gauge("breakerbox_fleet_nodes", "Live nodes, including this node.");
        nodes.sample(&[], fleet.nodes);
    }
    let help = "Nodes that vote that the circuit is open, because their own calls opened it.";
    let family = metrics.gauge("breakerbox_fleet_open_nodes", help);
    write_each(family, readings, |it| Some(it.agreement(Some(fleet))?.open));
}

/// Writes a sample for each breaker that has a value.
fn write_each<T: Display>(
    mut family: Family<'_>,
    readings: &[BreakerReading],
    value_of: impl Fn(&BreakerReading) -> Option<T>,
) {
    for reading in readings {
        if let Some(value) = value_of(reading) {
            family.sample(&[("name", reading.name())], value);
        }
    }
}
