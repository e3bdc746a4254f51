//! What `breakerbox check --json` prints. Fields may be added, but none changed.

use std::time::Duration;

use breakerbox::internals::describe::{Field, describe, jitter_field};
use serde_json::{Map, Value, json};

use super::GatewayConfig;
use crate::BreakerConfig;
use crate::pipeline::BulkheadConfig;
use crate::pipeline::{BudgetConfig, PipelineConfig};

impl GatewayConfig {
    /// The breakers, pipelines, route ids and problems, as a JSON object.
    pub fn to_json(&self) -> String {
        let base = &self.base;
        let breakers: Map<_, _> = base
            .breakers
            .iter()
            .map(|(name, config)| (name.clone(), breaker(config)))
            .collect();
        let pipelines: Map<_, _> = base
            .pipelines
            .iter()
            .map(|(name, config)| (name.clone(), pipeline(config)))
            .collect();
        let problems = base.problems.iter().map(|problem| {
            json!({
                "severity": problem.severity.to_string(),
                "file": problem.file,
                "line": problem.line,
                "message": problem.message,
            })
        });
        let report = json!({
            "breakers": breakers,
            "pipelines": pipelines,
            "routes": Vec::from_iter(self.outlines.iter().map(|route| &route.id)),
            "profiles": base.profiles,
            "problems": Value::from_iter(problems),
        });
        format!("{report:#}")
    }
}

/// A whole number where it can be, and null for never.
fn millis(duration: Duration) -> Value {
    match u64::try_from(duration.as_millis()) {
        Ok(whole) if Duration::from_millis(whole) == duration => whole.into(),
        Ok(_) => (duration.as_nanos() as f64 / 1e6).into(),
        Err(_) => Value::Null,
    }
}

fn value(field: Field) -> Value {
    match field {
        Field::Absent => Value::Null,
        Field::Count(count) => count.into(),
        Field::Number(number) => number.into(),
        Field::Time(duration) => millis(duration),
        Field::Name(name) => name.into(),
    }
}

fn breaker(BreakerConfig { settings, mode }: &BreakerConfig) -> Value {
    let fields = describe(settings).into_iter().flat_map(|it| it.fields);
    let fields = fields.map(|(name, field)| (name, value(field)));
    Value::from_iter(fields.chain([("mode", mode.to_string().into())]))
}

fn budget(budget: BudgetConfig) -> Value {
    json!({"tokens": budget.tokens, "per_success": budget.per_success})
}

fn pipeline(pipeline: &PipelineConfig) -> Value {
    json!({
        "deadline_ms": pipeline.deadline.map(millis),
        "retry": pipeline.retry.map(|retry| json!({
            "retries": retry.retries,
            "backoff_ms": millis(retry.backoff.base()),
            "backoff_factor": retry.backoff.factor(),
            "backoff_max_ms": retry.backoff.max().map(millis),
            "backoff_jitter": value(jitter_field(retry.backoff)),
            "budget": retry.budget.map(budget),
            "give_up_after_ms": retry.give_up_after.map(millis),
            "retry_rejections": retry.retry_rejections,
        })),
        "hedge": pipeline.hedge.map(|hedge| json!({
            "delay_ms": millis(hedge.delay),
            "backups": hedge.backups,
            "budget": hedge.budget.map(budget),
        })),
        "rate_limiter": pipeline.rate_limiter.map(|limiter| json!({
            "permits": limiter.rate.permits(),
            "period_ms": millis(limiter.rate.period()),
            "burst": limiter.rate.burst(),
            "max_wait_ms": millis(limiter.max_wait),
        })),
        "bulkhead": pipeline.bulkhead.map(|bulkhead| json!({
            "adaptive": bulkhead.is_adaptive,
            "max_concurrent": Some(bulkhead.max_concurrent).filter(|calls| *calls != BulkheadConfig::NO_CEILING),
            "queue": bulkhead.queue,
            "max_wait_ms": millis(bulkhead.longest_wait()),
        })),
        "breaker": pipeline.breaker,
        "timeout_ms": pipeline.timeout.map(millis),
    })
}
