//! The metrics of policies other than the breaker.

use std::collections::HashSet;

use breakerbox::TimeoutSnapshot;
use breakerbox::internals::report::{Figures, Observed};

use super::Metrics;

pub(super) fn write(metrics: &mut Metrics, figures: &mut Figures) {
    Writer::new(metrics, &mut figures.retries)
        .counters(
            "resilience4j_retry_calls_total",
            "Calls through a retry, by how they ended.",
            &[
                ("successful_without_retry", |it| it.successful_without_retry),
                ("successful_with_retry", |it| it.successful_with_retry),
                ("failed_without_retry", |it| it.failed_without_retry),
                ("failed_with_retry", |it| it.failed_with_retry),
            ],
        )
        .counter(
            "breakerbox_retry_retries_total",
            "Attempts after the first.",
            |it| it.retries,
        )
        .counter(
            "breakerbox_retry_gave_up_total",
            "Calls that needed another attempt, and got none.",
            |it| it.gave_up,
        );

    Writer::new(metrics, &mut figures.hedges)
        .counter(
            "breakerbox_hedge_calls_total",
            "Calls through a hedge.",
            |it| it.calls,
        )
        .counter("breakerbox_hedge_backups_total", "Backups started.", |it| {
            it.backups
        })
        .counter(
            "breakerbox_hedge_backups_won_total",
            "Calls that a backup answered.",
            |it| it.backups_won,
        );

    Writer::new(metrics, &mut figures.budgets)
        .counters(
            "breakerbox_budget_attempts_total",
            "Retries and backups that asked for a token.",
            &[
                ("permitted", |it| it.permitted),
                ("rejected", |it| it.rejected),
            ],
        )
        .gauge(
            "breakerbox_budget_available_tokens",
            "Extra attempts that the budget allows now.",
            |it| Some(it.available),
        )
        .gauge(
            "breakerbox_budget_max_tokens",
            "The tokens of a full budget.",
            |it| Some(it.capacity),
        );

    Writer::new(metrics, &mut figures.rate_limiters)
        .counters(
            "breakerbox_ratelimiter_calls_total",
            "Calls that asked for permits.",
            &[
                ("permitted", |it| it.permitted),
                ("rejected", |it| it.rejected),
            ],
        )
        .gauge(
            "resilience4j_ratelimiter_available_permissions",
            "Permits that could be taken now; absent if each key has its own.",
            |it| it.available,
        )
        .family(
            ("resilience4j_ratelimiter_waiting_threads", "gauge"),
            "Calls that are waiting for permits.",
            &[("", |it| it.waiting)],
        );

    Writer::new(metrics, &mut figures.bulkheads)
        .counters(
            "breakerbox_bulkhead_calls_total",
            "Calls that asked for a slot.",
            &[
                ("permitted", |it| it.permitted),
                ("rejected", |it| it.rejected),
            ],
        )
        .gauge(
            "resilience4j_bulkhead_max_allowed_concurrent_calls",
            "The limit; absent while an adaptive bulkhead has none.",
            |it| it.limit,
        )
        .gauge(
            "resilience4j_bulkhead_available_concurrent_calls",
            "Free slots; absent while there is no limit.",
            |it| Some(it.limit?.saturating_sub(it.in_flight)),
        )
        .gauge(
            "breakerbox_bulkhead_in_flight_calls",
            "Calls that hold a slot.",
            |it| Some(it.in_flight),
        )
        .gauge(
            "breakerbox_bulkhead_waiting_calls",
            "Calls in the queue.",
            |it| Some(it.waiting),
        );

    let ends: &[Total<TimeoutSnapshot>] = &[
        ("successful", |it| it.successful),
        ("failed", |it| it.failed),
        ("timeout", |it| it.timed_out),
    ];
    Writer::new(metrics, &mut figures.timeouts).counters(
        "resilience4j_timelimiter_calls_total",
        "Attempts under a timeout, by how they ended.",
        ends,
    );
    Writer::new(metrics, &mut figures.deadlines).counters(
        "breakerbox_deadline_calls_total",
        "Calls under a pipeline's deadline, by how they ended.",
        ends,
    );
}

/// The label `kind`, which is left out if it is empty, and the figure.
type Total<Snapshot> = (&'static str, fn(&Snapshot) -> u64);

/// Writes one series for each name. Policies of the same name are added up.
struct Writer<'a, Snapshot> {
    metrics: &'a mut Metrics,
    by_name: Vec<(&'a str, &'a [Observed<Snapshot>])>,
}

impl<'a, S> Writer<'a, S> {
    fn new(metrics: &'a mut Metrics, policies: &'a mut [Observed<S>]) -> Self {
        policies.sort_by(|a, b| a.reporter.name().cmp(b.reporter.name()));
        let groups = policies.chunk_by(|a, b| a.reporter.name() == b.reporter.name());
        let by_name = groups.map(|all| (all[0].reporter.name(), all)).collect();
        Self { metrics, by_name }
    }

    fn counter(&mut self, name: &'static str, help: &str, total: fn(&S) -> u64) -> &mut Self {
        self.counters(name, help, &[("", total)])
    }

    fn counters(&mut self, name: &'static str, help: &str, totals: &[Total<S>]) -> &mut Self {
        self.family((name, "counter"), help, totals)
    }

    /// For what each reporter counts.
    fn family(
        &mut self,
        (name, family_type): (&'static str, &'static str),
        help: &str,
        totals: &[Total<S>],
    ) -> &mut Self {
        let mut family = self.metrics.family(name, family_type, help);
        for (name, policies) in &self.by_name {
            for (kind, total) in totals {
                let sum = distinct(policies, |it| it.reporter.id()).map(total).sum();
                let labels = [("kind", *kind), ("name", name)];
                family.count("", &labels[kind.is_empty().into()..], sum);
            }
        }
        self
    }

    /// For tokens, permits and slots, which policies with totals of their own may share.
    fn gauge(&mut self, name: &'static str, help: &str, value: fn(&S) -> Option<u32>) -> &mut Self {
        let mut family = self.metrics.family(name, "gauge", help);
        for (name, policies) in &self.by_name {
            let values = distinct(policies, |it| it.state_id).filter_map(value);
            if let Some(sum) = values.map(u64::from).reduce(|a, b| a + b) {
                family.count("", &[("name", name)], sum);
            }
        }
        self
    }
}

fn distinct<S>(
    policies: &[Observed<S>],
    id: fn(&Observed<S>) -> usize,
) -> impl Iterator<Item = &S> {
    let mut seen = HashSet::new();
    let is_new = move |policy: &&Observed<S>| policies.len() == 1 || seen.insert(id(policy));
    policies.iter().filter(is_new).map(|it| &it.snapshot)
}
