//! `breakerbox.pipelines`: each policy under the name of its method on the pipeline's builder.

use std::collections::BTreeMap;
use std::time::Duration;

use breakerbox::{Rate, RetryBuilder};

use super::accepted;
use super::native::{backoff, required, section};
use crate::BreakerConfig;
use crate::pipeline::{
    BudgetConfig, BulkheadConfig, HedgeConfig, PipelineConfig, RateLimiterConfig, RetryConfig,
};
use crate::source::scalar::{boolean, count, duration, number, or_off, positive_duration, whole};
use crate::source::{Node, or_nearest};

/// Lays the block's keys over what other dialects have given `pipeline`.
pub(super) fn overlay(
    node: &Node<'_>,
    is_adaptive: bool,
    pipeline: &mut PipelineConfig,
    breakers: &BTreeMap<String, BreakerConfig>,
) {
    let limit = |key, inherited| {
        node.get(key)
            .duration(or_off(positive_duration))
            .unwrap_or(inherited)
    };
    let declared = |name: &str| {
        if breakers.contains_key(name) {
            return Ok(name.to_owned());
        }
        let or_near = or_nearest("write", name, breakers.keys().map(String::as_str));
        Err(format!(
            "is not a breaker; declare it under breakerbox.breakers{or_near}"
        ))
    };
    let base = std::mem::take(pipeline);
    *pipeline = PipelineConfig {
        deadline: limit("deadline", base.deadline),
        retry: section(&node.get("retry"), base.retry, |block| {
            retry(block, base.retry.unwrap_or_default())
        }),
        hedge: section(&node.get("hedge"), None, hedge),
        rate_limiter: section(&node.get("rate-limiter"), base.rate_limiter, |block| {
            rate_limiter(block, base.rate_limiter)
        }),
        bulkhead: bulkhead(&node.get("bulkhead"), base.bulkhead, is_adaptive),
        breaker: node
            .get("breaker")
            .parse(or_off(declared))
            .unwrap_or(base.breaker),
        timeout: limit("timeout", base.timeout),
    };
    node.accept(&["adaptive"]);
    node.reject_unknown_keys();
}

fn budget(node: &Node<'_>, inherited: Option<BudgetConfig>) -> Option<BudgetConfig> {
    let default = BudgetConfig::default();
    section(node, inherited, |block| {
        Some(BudgetConfig {
            tokens: block.get("tokens").parse(count).unwrap_or(default.tokens),
            per_success: block
                .get("per-success")
                .parse(number)
                .unwrap_or(default.per_success),
        })
    })
}

fn retry(block: &Node<'_>, base: RetryConfig) -> Option<RetryConfig> {
    let retry = RetryConfig {
        retries: block
            .get("retries")
            .parse(whole(0, u32::MAX))
            .unwrap_or(base.retries),
        backoff: backoff(&block.get("backoff"), base.backoff, duration).unwrap_or(base.backoff),
        budget: budget(&block.get("budget"), base.budget),
        give_up_after: block
            .get("give-up-after")
            .duration(or_off(positive_duration))
            .flatten(),
        max_retry_after: block.get("max-retry-after").duration(duration),
        retry_rejections: block
            .get("retry-rejections")
            .parse(boolean)
            .unwrap_or(false),
    };
    accepted(retry.builder().and_then(RetryBuilder::build), block).map(|_| retry)
}

fn hedge(block: &Node<'_>) -> Option<HedgeConfig> {
    let hedge = HedgeConfig {
        backups: block.get("backups").parse(count).unwrap_or(1),
        budget: budget(&block.get("budget"), Some(BudgetConfig::default())),
        delay: required(block, "delay", "50ms", None, duration)?,
    };
    accepted(hedge.build(), block).map(|_| hedge)
}

fn rate_limiter(block: &Node<'_>, base: Option<RateLimiterConfig>) -> Option<RateLimiterConfig> {
    let period = block
        .get("period")
        .duration(positive_duration)
        .or(base.map(|base| base.rate.period()));
    let burst = block.get("burst").parse(count);
    let max_wait = block
        .get("max-wait")
        .duration(duration)
        .or(base.map(|base| base.max_wait));
    let permits = required(
        block,
        "permits",
        "100",
        base.map(|base| base.rate.permits()),
        count,
    )?;
    let limiter = RateLimiterConfig {
        rate: Rate::new(permits, period.unwrap_or(Duration::from_secs(1)))
            .with_burst(burst.unwrap_or(permits)),
        max_wait: max_wait.unwrap_or_default(),
    };
    accepted(limiter.builder().build(), block).map(|_| limiter)
}

fn bulkhead(
    node: &Node<'_>,
    base: Option<BulkheadConfig>,
    in_adaptive_pipeline: bool,
) -> Option<BulkheadConfig> {
    if !node.exists() {
        return base.or(in_adaptive_pipeline.then_some(BulkheadConfig::ADAPTIVE));
    }
    if node.is_scalar() && node.last_layer().is_set() {
        let adaptive = |text: &str| match text.eq_ignore_ascii_case("adaptive") {
            true => Ok(BulkheadConfig::ADAPTIVE),
            false => Err("is not allowed; write keys under it, or write adaptive".to_owned()),
        };
        return node.parse(or_off(adaptive)).unwrap_or(base);
    }
    section(node, base, |block| bulkhead_block(block, base))
}

fn bulkhead_block(block: &Node<'_>, base: Option<BulkheadConfig>) -> Option<BulkheadConfig> {
    let is_adaptive = block.get("adaptive").parse(boolean).unwrap_or(false);
    let queue = block.get("queue").parse(whole(0, u32::MAX));
    let own_wait = block.get("max-wait").duration(or_off(duration));
    let inherited = base.map(|base| base.max_concurrent);
    let max_concurrent = if is_adaptive {
        let ceiling = block.get("max-concurrent").parse(or_off(count));
        ceiling
            .unwrap_or(inherited)
            .unwrap_or(BulkheadConfig::NO_CEILING)
    } else {
        required(block, "max-concurrent", "25", inherited, count)?
    };
    let inherited_wait = base
        .and_then(|base| base.max_wait)
        .filter(|_| queue != Some(0));
    let (queue, max_wait) = match own_wait.unwrap_or(inherited_wait) {
        Some(Duration::ZERO) => (0, None),
        max_wait => {
            let inherited_queue = base.map(|base| base.queue).filter(|queue| *queue > 0);
            let usual_queue = if max_wait.is_some() {
                BulkheadConfig::DEFAULT_QUEUE
            } else {
                0
            };
            (queue.or(inherited_queue).unwrap_or(usual_queue), max_wait)
        }
    };
    let bulkhead = BulkheadConfig {
        is_adaptive,
        max_concurrent,
        queue,
        max_wait,
    };
    accepted(bulkhead.builder().build(), block).map(|_| bulkhead)
}
