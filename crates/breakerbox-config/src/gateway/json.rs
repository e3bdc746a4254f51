//! What `breakerbox check --json` prints. Fields may be added, but none changed.

use std::time::Duration;

use breakerbox::Settings;
use breakerbox::internals::describe::{Field, describe, jitter_field};
use serde_json::{Map, Value, json};

use super::{GatewayConfig, HealthCheck, Route};
use crate::BreakerConfig;
use crate::pipeline::BulkheadConfig;
use crate::pipeline::{BudgetConfig, PipelineConfig};

impl GatewayConfig {
    /// The breakers, pipelines, services, route ids and problems, as a JSON object.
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
        let services = self.services.iter().map(|(name, addresses)| {
            let service = json!({
                "addresses": Value::from_iter(addresses.iter().map(ToString::to_string)),
                "health_check": self.health_checks.get(name).map(health_check),
            });
            (name.clone(), service)
        });
        let proxies = &self.trusted_proxies;
        let report = json!({
            "breakers": breakers,
            "pipelines": pipelines,
            "routes": Vec::from_iter(self.outlines.iter().map(|route| &route.id)),
            "timeouts": Value::from_iter(self.routes.iter().map(timeouts)),
            "services": Value::from_iter(services),
            "upstream": {
                "dns_refresh_ms": millis(self.upstream.dns_refresh),
                "instance_breaker": Value::from_iter(fields(&self.upstream.instance_breaker)),
            },
            "trusted_proxies": {
                "networks": Value::from_iter(proxies.networks.iter().map(ToString::to_string)),
                "has_pattern": proxies.pattern.is_some(),
            },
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

fn fields(settings: &Settings) -> impl Iterator<Item = (&'static str, Value)> {
    let fields = describe(settings).into_iter().flat_map(|it| it.fields);
    fields.map(|(name, field)| (name, value(field)))
}

fn breaker(BreakerConfig { settings, mode }: &BreakerConfig) -> Value {
    Value::from_iter(fields(settings).chain([("mode", mode.to_string().into())]))
}

fn timeouts(route: &Route) -> Value {
    json!({
        "route": route.id,
        "connect_ms": millis(route.connect_timeout),
        "response_ms": route.response_timeout.map(millis),
        "body_idle_ms": route.body_idle_timeout.map(millis),
    })
}

/// The query is left out, since it may hold a secret.
fn health_check(check: &HealthCheck) -> Value {
    json!({
        "path": check.path.path(),
        "port": check.port,
        "interval_ms": millis(check.interval),
        "timeout_ms": millis(check.timeout),
    })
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
