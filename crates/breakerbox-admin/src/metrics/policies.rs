//! The metrics of policies other than the breaker.

use std::collections::HashSet;

use breakerbox::internals::report::{Figures, Observed};

use super::family::{Family, Metrics};

/// Each value of a label, with the field of the policy's snapshot that holds its count.
type LabelledFields = &'static [(&'static str, &'static str)];

const ADMISSIONS: LabelledFields = &[("permitted", "permitted"), ("rejected", "rejected")];
const RETRY_CALLS: LabelledFields = &[
    ("successful_without_retry", "successful_without_retry"),
    ("successful_with_retry", "successful_with_retry"),
    ("failed_without_retry", "failed_without_retry"),
    ("failed_with_retry", "failed_with_retry"),
];
const REFUSALS: LabelledFields = &[
    ("critical", "rejected_critical"),
    ("normal", "rejected_normal"),
    ("low", "rejected_low"),
];
const TIMED_CALLS: LabelledFields = &[
    ("successful", "successful"),
    ("failed", "failed"),
    ("timeout", "timed_out"),
];

/// The policies of one kind, grouped by name. Each group is added up into one series.
struct ByName<'a>(Vec<&'a [Observed]>);

pub(super) fn write(metrics: &mut Metrics, figures: &mut Figures) {
    fn key(policy: &Observed) -> (&str, &str) {
        (policy.kind, policy.reporter.name())
    }
    figures.policies.sort_by(|a, b| key(a).cmp(&key(b)));
    let groups = Vec::from_iter(figures.policies.chunk_by(|a, b| key(a) == key(b)));
    let all = |kind| {
        ByName(
            groups
                .iter()
                .copied()
                .filter(|it| it[0].kind == kind)
                .collect(),
        )
    };
    write_retries(metrics, &all("retry"));
    write_hedges(metrics, &all("hedge"));
    write_budgets(metrics, &all("budget"));
    write_rate_limiters(metrics, &all("rate_limiter"));
    write_bulkheads(metrics, &all("bulkhead"));

    let help = "Attempts under a timeout, by how they ended.";
    let family = metrics.counter("resilience4j_timelimiter_calls_total", help);
    all("timeout").labelled(family, "kind", TIMED_CALLS);

    let help = "Calls under a pipeline's deadline, by how they ended.";
    let family = metrics.counter("breakerbox_deadline_calls_total", help);
    all("deadline").labelled(family, "kind", TIMED_CALLS);
}

fn write_retries(metrics: &mut Metrics, retries: &ByName<'_>) {
    let help = "Calls through a retry, by how they ended.";
    let family = metrics.counter("resilience4j_retry_calls_total", help);
    retries.labelled(family, "kind", RETRY_CALLS);

    let help = "Retries, which are the attempts after the first attempt of a call.";
    let family = metrics.counter("breakerbox_retry_retries_total", help);
    retries.own(family, "retries");

    let help = "Calls that ended although their last result asked for a retry.";
    let family = metrics.counter("breakerbox_retry_gave_up_total", help);
    retries.own(family, "gave_up");
}

fn write_hedges(metrics: &mut Metrics, hedges: &ByName<'_>) {
    let help = "Calls through a hedge.";
    let family = metrics.counter("breakerbox_hedge_calls_total", help);
    hedges.own(family, "calls");

    let help = "Backups that a hedge started.";
    let family = metrics.counter("breakerbox_hedge_backups_total", help);
    hedges.own(family, "backups");

    let help = "Calls that a backup answered.";
    let family = metrics.counter("breakerbox_hedge_backups_won_total", help);
    hedges.own(family, "backups_won");
}

fn write_budgets(metrics: &mut Metrics, budgets: &ByName<'_>) {
    let help = "Retries and backups that asked the budget for a token.";
    let family = metrics.counter("breakerbox_budget_attempts_total", help);
    budgets.labelled(family, "kind", ADMISSIONS);

    let help = "Retries and backups that the budget allows now.";
    let family = metrics.gauge("breakerbox_budget_available_tokens", help);
    budgets.shared(family, |it| it.get("available"));

    let help = "The tokens of a full budget.";
    let family = metrics.gauge("breakerbox_budget_max_tokens", help);
    budgets.shared(family, |it| it.get("capacity"));
}

fn write_rate_limiters(metrics: &mut Metrics, rate_limiters: &ByName<'_>) {
    let help = "Calls that asked the rate limiter for permits.";
    let family = metrics.counter("breakerbox_ratelimiter_calls_total", help);
    rate_limiters.labelled(family, "kind", ADMISSIONS);

    let help = "Permits that could be taken now; absent if each key has its own rate limit.";
    let family = metrics.gauge("resilience4j_ratelimiter_available_permissions", help);
    rate_limiters.shared(family, |it| it.get("available"));

    let help = "Calls that are waiting for permits.";
    let family = metrics.gauge("resilience4j_ratelimiter_waiting_threads", help);
    rate_limiters.own(family, "waiting");
}

fn write_bulkheads(metrics: &mut Metrics, bulkheads: &ByName<'_>) {
    let help = "Calls that asked the bulkhead for a slot.";
    let family = metrics.counter("breakerbox_bulkhead_calls_total", help);
    bulkheads.labelled(family, "kind", ADMISSIONS);

    let help = "Calls that the bulkhead refused, by their priority.";
    let family = metrics.counter("breakerbox_bulkhead_refusals_total", help);
    bulkheads.labelled(family, "priority", REFUSALS);

    let help = "The slots of the bulkhead; absent while an adaptive limit is not limiting calls.";
    let family = metrics.gauge("resilience4j_bulkhead_max_allowed_concurrent_calls", help);
    bulkheads.shared(family, |it| it.get("limit"));

    let help = "Free slots; absent while an adaptive limit is not limiting calls.";
    let family = metrics.gauge("resilience4j_bulkhead_available_concurrent_calls", help);
    bulkheads.shared(family, |it| {
        Some(it.get("limit")?.saturating_sub(it.get("in_flight")?))
    });

    let help = "Calls in flight, which each hold a slot.";
    let family = metrics.gauge("breakerbox_bulkhead_in_flight_calls", help);
    bulkheads.shared(family, |it| it.get("in_flight"));

    let help = "Calls that are waiting for a slot.";
    let family = metrics.gauge("breakerbox_bulkhead_waiting_calls", help);
    bulkheads.shared(family, |it| it.get("waiting"));
}

impl ByName<'_> {
    /// Writes a field that each policy counts for itself.
    fn own(&self, mut family: Family<'_>, field: &str) {
        for group in &self.0 {
            family.sample(&[("name", group[0].reporter.name())], total(group, field));
        }
    }

    /// Writes several such fields, which `label` tells apart.
    fn labelled(&self, mut family: Family<'_>, label: &str, fields: LabelledFields) {
        for group in &self.0 {
            for (value, field) in fields {
                let labels = [(label, *value), ("name", group[0].reporter.name())];
                family.sample(&labels, total(group, field));
            }
        }
    }

    /// Writes a figure of tokens, permits or slots. Several policies may share these, and shared state counts once.
    fn shared(&self, mut family: Family<'_>, value: fn(&Observed) -> Option<u64>) {
        for group in &self.0 {
            if let Some(value) = sum(group, |it| it.state_id, value) {
                family.sample(&[("name", group[0].reporter.name())], value);
            }
        }
    }
}

fn total(policies: &[Observed], field: &str) -> u64 {
    sum(policies, |it| it.reporter.id(), |it| it.get(field)).unwrap_or(0)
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
