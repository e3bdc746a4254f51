//! The metrics of policies other than the breaker.

use std::collections::HashSet;

use breakerbox::internals::report::{Figures, Observed};

use super::text::Metrics;

/// A metric that is read from the snapshots of one kind of policy.
struct PolicyMetric {
    policy: &'static str,
    name: &'static str,
    help: &'static str,
    source: MetricSource,
}

enum MetricSource {
    /// A counter from one field.
    Total(&'static str),
    /// A counter with a label. Each pair is a value of the label and the field that holds its count.
    Totals(&'static str, &'static [(&'static str, &'static str)]),
    /// A gauge from a field that each policy counts for itself.
    Gauge(&'static str),
    /// A gauge of tokens, permits or slots. Several policies may share these, and shared state counts once.
    SharedGauge(fn(&Observed) -> Option<u64>),
}

const ADMISSIONS: MetricSource = MetricSource::Totals(
    "kind",
    &[("permitted", "permitted"), ("rejected", "rejected")],
);
const TIMED_CALLS: MetricSource = MetricSource::Totals(
    "kind",
    &[
        ("successful", "successful"),
        ("failed", "failed"),
        ("timeout", "timed_out"),
    ],
);

const METRICS: &[PolicyMetric] = &[
    PolicyMetric {
        policy: "retry",
        name: "resilience4j_retry_calls_total",
        help: "Calls through a retry, by how they ended.",
        source: MetricSource::Totals(
            "kind",
            &[
                ("successful_without_retry", "successful_without_retry"),
                ("successful_with_retry", "successful_with_retry"),
                ("failed_without_retry", "failed_without_retry"),
                ("failed_with_retry", "failed_with_retry"),
            ],
        ),
    },
    PolicyMetric {
        policy: "retry",
        name: "breakerbox_retry_retries_total",
        help: "Retries, which are the attempts after the first attempt of a call.",
        source: MetricSource::Total("retries"),
    },
    PolicyMetric {
        policy: "retry",
        name: "breakerbox_retry_gave_up_total",
        help: "Calls that ended although their last result asked for a retry.",
        source: MetricSource::Total("gave_up"),
    },
    PolicyMetric {
        policy: "hedge",
        name: "breakerbox_hedge_calls_total",
        help: "Calls through a hedge.",
        source: MetricSource::Total("calls"),
    },
    PolicyMetric {
        policy: "hedge",
        name: "breakerbox_hedge_backups_total",
        help: "Backups that a hedge started.",
        source: MetricSource::Total("backups"),
    },
    PolicyMetric {
        policy: "hedge",
        name: "breakerbox_hedge_backups_won_total",
        help: "Calls that a backup answered.",
        source: MetricSource::Total("backups_won"),
    },
    PolicyMetric {
        policy: "budget",
        name: "breakerbox_budget_attempts_total",
        help: "Retries and backups that asked the budget for a token.",
        source: ADMISSIONS,
    },
    PolicyMetric {
        policy: "budget",
        name: "breakerbox_budget_available_tokens",
        help: "Retries and backups that the budget allows now.",
        source: MetricSource::SharedGauge(|it| it.get("available")),
    },
    PolicyMetric {
        policy: "budget",
        name: "breakerbox_budget_max_tokens",
        help: "The tokens of a full budget.",
        source: MetricSource::SharedGauge(|it| it.get("capacity")),
    },
    PolicyMetric {
        policy: "rate_limiter",
        name: "breakerbox_ratelimiter_calls_total",
        help: "Calls that asked the rate limiter for permits.",
        source: ADMISSIONS,
    },
    PolicyMetric {
        policy: "rate_limiter",
        name: "resilience4j_ratelimiter_available_permissions",
        help: "Permits that could be taken now; absent if each key has its own rate limit.",
        source: MetricSource::SharedGauge(|it| it.get("available")),
    },
    PolicyMetric {
        policy: "rate_limiter",
        name: "resilience4j_ratelimiter_waiting_threads",
        help: "Calls that are waiting for permits.",
        source: MetricSource::Gauge("waiting"),
    },
    PolicyMetric {
        policy: "bulkhead",
        name: "breakerbox_bulkhead_calls_total",
        help: "Calls that asked the bulkhead for a slot.",
        source: ADMISSIONS,
    },
    PolicyMetric {
        policy: "bulkhead",
        name: "breakerbox_bulkhead_refusals_total",
        help: "Calls that the bulkhead refused, by their priority.",
        source: MetricSource::Totals(
            "priority",
            &[
                ("critical", "rejected_critical"),
                ("normal", "rejected_normal"),
                ("low", "rejected_low"),
            ],
        ),
    },
    PolicyMetric {
        policy: "bulkhead",
        name: "resilience4j_bulkhead_max_allowed_concurrent_calls",
        help: "The slots of the bulkhead; absent while an adaptive limit is not limiting calls.",
        source: MetricSource::SharedGauge(|it| it.get("limit")),
    },
    PolicyMetric {
        policy: "bulkhead",
        name: "resilience4j_bulkhead_available_concurrent_calls",
        help: "Free slots; absent while an adaptive limit is not limiting calls.",
        source: MetricSource::SharedGauge(|it| {
            Some(it.get("limit")?.saturating_sub(it.get("in_flight")?))
        }),
    },
    PolicyMetric {
        policy: "bulkhead",
        name: "breakerbox_bulkhead_in_flight_calls",
        help: "Calls in flight, which each hold a slot.",
        source: MetricSource::SharedGauge(|it| it.get("in_flight")),
    },
    PolicyMetric {
        policy: "bulkhead",
        name: "breakerbox_bulkhead_waiting_calls",
        help: "Calls that are waiting for a slot.",
        source: MetricSource::SharedGauge(|it| it.get("waiting")),
    },
    PolicyMetric {
        policy: "timeout",
        name: "resilience4j_timelimiter_calls_total",
        help: "Attempts under a timeout, by how they ended.",
        source: TIMED_CALLS,
    },
    PolicyMetric {
        policy: "deadline",
        name: "breakerbox_deadline_calls_total",
        help: "Calls under a pipeline's deadline, by how they ended.",
        source: TIMED_CALLS,
    },
];

/// Writes one series for each name. Policies of the same kind and name are added up.
pub(super) fn write(metrics: &mut Metrics, figures: &mut Figures) {
    fn key(policy: &Observed) -> (&str, &str) {
        (policy.kind, policy.reporter.name())
    }
    figures.policies.sort_by(|a, b| key(a).cmp(&key(b)));
    let groups = Vec::from_iter(figures.policies.chunk_by(|a, b| key(a) == key(b)));
    for metric in METRICS {
        let family_type = match metric.source {
            MetricSource::Total(_) | MetricSource::Totals(..) => "counter",
            MetricSource::Gauge(_) | MetricSource::SharedGauge(_) => "gauge",
        };
        let mut family = metrics.family(metric.name, family_type, metric.help);
        for group in groups.iter().filter(|group| group[0].kind == metric.policy) {
            let name = ("name", group[0].reporter.name());
            let total = |field| sum(group, |it| it.reporter.id(), |it| it.get(field)).unwrap_or(0);
            match metric.source {
                MetricSource::Total(field) | MetricSource::Gauge(field) => {
                    family.count("", &[name], total(field))
                }
                MetricSource::Totals(label, fields) => {
                    for (value, field) in fields {
                        family.count("", &[(label, value), name], total(field));
                    }
                }
                MetricSource::SharedGauge(value) => {
                    if let Some(value) = sum(group, |it| it.state_id, value) {
                        family.count("", &[name], value);
                    }
                }
            }
        }
    }
}

/// Policies with the same `id` count once. The sum is `None` if no policy has a value.
fn sum(
    policies: &[Observed],
    id: fn(&Observed) -> usize,
    value: impl Fn(&Observed) -> Option<u64>,
) -> Option<u64> {
    let mut seen = HashSet::new();
    let is_new = |policy: &&Observed| policies.len() == 1 || seen.insert(id(policy));
    let values = policies.iter().filter(is_new).filter_map(value);
    values.reduce(|sum, value| sum + value)
}
