//! What `breakerbox check --json` prints. Fields may be added, but none changed.

use std::time::Duration;

use breakerbox::{Backoff, Jitter, Verdict, Window};
use serde_json::{Map, Value, json};

use super::GatewayConfig;
use crate::BreakerConfig;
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

fn jitter(backoff: Backoff) -> Value {
    match backoff.jitter() {
        Jitter::Full => "full".into(),
        Jitter::Equal => "equal".into(),
        Jitter::Proportional(spread) => spread.into(),
        _ => "none".into(),
    }
}

fn breaker(BreakerConfig { settings, mode }: &BreakerConfig) -> Value {
    let minimum = settings.min_requests();
    let (window, size, buckets, min_calls) = match settings.window() {
        Some(Window::Count(calls)) => ("count", calls.into(), None, Some(minimum.min(calls))),
        Some(Window::Time { length, buckets }) => {
            ("time", millis(length), Some(buckets), Some(minimum))
        }
        Some(Window::Fixed(length)) => ("time", millis(length), None, Some(minimum)),
        _ => ("none", Value::Null, None, None),
    };
    let judges_rate = settings.window().is_some() || settings.evidence().is_some();
    let cooldown = settings.cooldown();
    json!({
        "window": window,
        "size": size,
        "buckets": buckets,
        "min_calls": min_calls,
        "failure_rate": judges_rate.then(|| settings.threshold()),
        "evidence": settings.evidence(),
        "consecutive_failures": settings.consecutive_failures(),
        "slow_call_ms": settings.slow_calls().map(|(limit, _)| millis(limit)),
        "slow_call_rate": settings.slow_calls().map(|(_, rate)| rate),
        "cooldown_ms": millis(cooldown.base()),
        "cooldown_factor": cooldown.factor(),
        "cooldown_max_ms": cooldown.max().map(millis),
        "cooldown_jitter": jitter(cooldown),
        "half_open": settings.half_open_max(),
        "verdict": verdict_name(settings.verdict()),
        "half_open_timeout_ms": settings.half_open_timeout().map(millis),
        "probe_lease_ms": millis(settings.probe_lease()),
        "abandoned_after_ms": millis(settings.abandoned_after()),
        "mode": mode.to_string(),
    })
}

pub(super) fn verdict_name(verdict: Verdict) -> &'static str {
    match verdict {
        Verdict::Rate => "rate",
        Verdict::Evidence => "evidence",
        _ => "all-succeed",
    }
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
            "backoff_jitter": jitter(retry.backoff),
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
            "max_concurrent": bulkhead.max_concurrent,
            "queue": bulkhead.queue,
            "max_wait_ms": millis(bulkhead.longest_wait()),
        })),
        "breaker": pipeline.breaker,
        "timeout_ms": pipeline.timeout.map(millis),
    })
}
