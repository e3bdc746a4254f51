//! The metrics of policies other than the breaker.

use std::collections::HashSet;

use breakerbox::internals::report::{Figures, Observed};

use super::Metrics;

/// A metric that is read from the snapshots of one kind of policy.
struct Family {
    policy: &'static str,
    name: &'static str,
    help: &'static str,
    source: Source,
}

enum Source {
    /// A counter from one field.
    Total(&'static str),
    /// A counter with this label. Each of the label's values has its field.
    Totals(&'static str, &'static [(&'static str, &'static str)]),
    /// A gauge from a field that each reporter counts for itself.
    Count(&'static str),
    /// A gauge of tokens, permits or slots, which policies with totals of their own may share.
    State(fn(&Observed) -> Option<u64>),
}

const ADMISSIONS: Source = Source::Totals(
    "kind",
    &[("permitted", "permitted"), ("rejected", "rejected")],
);
const TIMED_CALLS: Source = Source::Totals(
    "kind",
    &[
        ("successful", "successful"),
        ("failed", "failed"),
        ("timeout", "timed_out"),
    ],
);

const FAMILIES: &[Family] = &[
    Family {
        policy: "retry",
        name: "resilience4j_retry_calls_total",
        help: "Calls through a retry, by how they ended.",
        source: Source::Totals(
            "kind",
            &[
                ("successful_without_retry", "successful_without_retry"),
                ("successful_with_retry", "successful_with_retry"),
                ("failed_without_retry", "failed_without_retry"),
                ("failed_with_retry", "failed_with_retry"),
            ],
        ),
    },
    Family {
        policy: "retry",
        name: "breakerbox_retry_retries_total",
        help: "Attempts after the first.",
        source: Source::Total("retries"),
    },
    Family {
        policy: "retry",
        name: "breakerbox_retry_gave_up_total",
        help: "Calls that needed another attempt, and got none.",
        source: Source::Total("gave_up"),
    },
    Family {
        policy: "hedge",
        name: "breakerbox_hedge_calls_total",
        help: "Calls through a hedge.",
        source: Source::Total("calls"),
    },
    Family {
        policy: "hedge",
        name: "breakerbox_hedge_backups_total",
        help: "Backups started.",
        source: Source::Total("backups"),
    },
    Family {
        policy: "hedge",
        name: "breakerbox_hedge_backups_won_total",
        help: "Calls that a backup answered.",
        source: Source::Total("backups_won"),
    },
    Family {
        policy: "budget",
        name: "breakerbox_budget_attempts_total",
        help: "Retries and backups that asked for a token.",
        source: ADMISSIONS,
    },
    Family {
        policy: "budget",
        name: "breakerbox_budget_available_tokens",
        help: "Extra attempts that the budget allows now.",
        source: Source::State(|it| it.get("available")),
    },
    Family {
        policy: "budget",
        name: "breakerbox_budget_max_tokens",
        help: "The tokens of a full budget.",
        source: Source::State(|it| it.get("capacity")),
    },
    Family {
        policy: "rate_limiter",
        name: "breakerbox_ratelimiter_calls_total",
        help: "Calls that asked for permits.",
        source: ADMISSIONS,
    },
    Family {
        policy: "rate_limiter",
        name: "resilience4j_ratelimiter_available_permissions",
        help: "Permits that could be taken now; absent if each key has its own.",
        source: Source::State(|it| it.get("available")),
    },
    Family {
        policy: "rate_limiter",
        name: "resilience4j_ratelimiter_waiting_threads",
        help: "Calls that are waiting for permits.",
        source: Source::Count("waiting"),
    },
    Family {
        policy: "bulkhead",
        name: "breakerbox_bulkhead_calls_total",
        help: "Calls that asked for a slot.",
        source: ADMISSIONS,
    },
    Family {
        policy: "bulkhead",
        name: "breakerbox_bulkhead_refusals_total",
        help: "Calls that got no slot, by their priority.",
        source: Source::Totals(
            "priority",
            &[
                ("critical", "rejected_critical"),
                ("normal", "rejected_normal"),
                ("low", "rejected_low"),
            ],
        ),
    },
    Family {
        policy: "bulkhead",
        name: "resilience4j_bulkhead_max_allowed_concurrent_calls",
        help: "The limit; absent while an adaptive bulkhead has none.",
        source: Source::State(|it| it.get("limit")),
    },
    Family {
        policy: "bulkhead",
        name: "resilience4j_bulkhead_available_concurrent_calls",
        help: "Free slots; absent while there is no limit.",
        source: Source::State(|it| Some(it.get("limit")?.saturating_sub(it.get("in_flight")?))),
    },
    Family {
        policy: "bulkhead",
        name: "breakerbox_bulkhead_in_flight_calls",
        help: "Calls that hold a slot.",
        source: Source::State(|it| it.get("in_flight")),
    },
    Family {
        policy: "bulkhead",
        name: "breakerbox_bulkhead_waiting_calls",
        help: "Calls in the queue.",
        source: Source::State(|it| it.get("waiting")),
    },
    Family {
        policy: "timeout",
        name: "resilience4j_timelimiter_calls_total",
        help: "Attempts under a timeout, by how they ended.",
        source: TIMED_CALLS,
    },
    Family {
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
    for Family {
        policy,
        name,
        help,
        source,
    } in FAMILIES
    {
        let family_type = match source {
            Source::Total(_) | Source::Totals(..) => "counter",
            Source::Count(_) | Source::State(_) => "gauge",
        };
        let mut family = metrics.family(name, family_type, help);
        for group in groups.iter().filter(|group| group[0].kind == *policy) {
            let name = ("name", group[0].reporter.name());
            let total = |field| sum(group, |it| it.reporter.id(), |it| it.get(field)).unwrap_or(0);
            match *source {
                Source::Total(field) | Source::Count(field) => {
                    family.count("", &[name], total(field))
                }
                Source::Totals(label, fields) => {
                    for (value, field) in fields {
                        family.count("", &[(label, value), name], total(field));
                    }
                }
                Source::State(value) => {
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
