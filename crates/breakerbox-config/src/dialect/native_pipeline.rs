//! `breakerbox.pipelines`: each policy under the name of its method on the pipeline's builder.

use std::collections::BTreeMap;
use std::time::Duration;

use breakerbox::{Rate, RetryBuilder};

use super::native::{backoff, required, section};
use super::validation::accepted;
use crate::BreakerConfig;
use crate::pipeline::{
    BudgetConfig, BulkheadConfig, HedgeConfig, PipelineConfig, RateLimiterConfig, RetryConfig,
};
use crate::source::scalar::{count, duration, number, or_off, positive_duration, whole};
use crate::source::{Node, suggest_nearest};

const DEFAULT_PERIOD: Duration = Duration::from_secs(1);

/// Applies the block's keys on top of the policies that other dialects have given `pipeline`.
pub(super) fn overlay(
    node: &Node<'_>,
    pipeline: &mut PipelineConfig,
    breakers: &BTreeMap<String, BreakerConfig>,
) {
    let declared = |name: &str| {
        if breakers.contains_key(name) {
            return Ok(name.to_owned());
        }
        let suggestion = suggest_nearest("write", name, breakers.keys().map(String::as_str));
        Err(format!(
            "is not a breaker; declare it under breakerbox.breakers{suggestion}"
        ))
    };
    let (retries, limiter) = (pipeline.retry, pipeline.rate_limiter);
    pipeline.deadline = node.get("deadline").limit().unwrap_or(pipeline.deadline);
    pipeline.retry = section(&node.get("retry"), retries, |block| {
        retry(block, retries.unwrap_or_default())
    });
    pipeline.hedge = section(&node.get("hedge"), None, hedge);
    pipeline.rate_limiter = section(&node.get("rate-limiter"), limiter, |block| {
        rate_limiter(block, limiter)
    });
    let is_adaptive = node.get("adaptive").is_true();
    pipeline.bulkhead = bulkhead(&node.get("bulkhead"), pipeline.bulkhead, is_adaptive);
    node.update("breaker", &mut pipeline.breaker, or_off(declared));
    pipeline.timeout = node.get("timeout").limit().unwrap_or(pipeline.timeout);
    node.reject_unknown_keys();
}

fn budget(node: &Node<'_>, inherited: Option<BudgetConfig>) -> Option<BudgetConfig> {
    section(node, inherited, |block| {
        let mut budget = BudgetConfig::default();
        block.update("tokens", &mut budget.tokens, count);
        block.update("per-success", &mut budget.per_success, number);
        Some(budget)
    })
}

fn retry(block: &Node<'_>, mut retry: RetryConfig) -> Option<RetryConfig> {
    block.update("retries", &mut retry.retries, whole(0, u32::MAX));
    retry.backoff =
        backoff(&block.get("backoff"), retry.backoff, duration).unwrap_or(retry.backoff);
    retry.budget = budget(&block.get("budget"), retry.budget);
    retry.give_up_after = block.get("give-up-after").limit().flatten();
    retry.max_retry_after = block.get("max-retry-after").duration(duration);
    retry.retry_rejections = block.get("retry-rejections").is_true();
    accepted(retry.builder().and_then(RetryBuilder::build), block).map(|_| retry)
}

fn hedge(block: &Node<'_>) -> Option<HedgeConfig> {
    let hedge = HedgeConfig {
        backups: block.get("backups").parse(count).unwrap_or(1),
        budget: budget(&block.get("budget"), Some(BudgetConfig::default())),
        delay: required(block, "delay", "50ms", None, |it| it.duration(duration))?,
    };
    accepted(hedge.build(), block).map(|_| hedge)
}

fn rate_limiter(block: &Node<'_>, base: Option<RateLimiterConfig>) -> Option<RateLimiterConfig> {
    let rate = base.map(|base| base.rate);
    let period = block.get("period").duration(positive_duration);
    let period = period
        .or(rate.map(|rate| rate.period()))
        .unwrap_or(DEFAULT_PERIOD);
    let burst = block.get("burst").parse(count);
    let max_wait = block.get("max-wait").duration(duration);
    let inherited_permits = rate.map(|it| it.permits());
    let permits = required(block, "permits", "100", inherited_permits, |it| {
        it.parse(count)
    })?;
    let limiter = RateLimiterConfig {
        rate: Rate::new(permits, period).with_burst(burst.unwrap_or(permits)),
        max_wait: max_wait.or(base.map(|it| it.max_wait)).unwrap_or_default(),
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
    let is_adaptive = block.get("adaptive").is_true();
    let queue = block.get("queue").parse(whole(0, u32::MAX));
    let own_wait = block.get("max-wait").duration(or_off(duration));
    let inherited = base.map(|base| base.max_concurrent);
    let max_concurrent = if is_adaptive {
        let ceiling = block.get("max-concurrent").parse(or_off(count));
        ceiling
            .unwrap_or(inherited)
            .unwrap_or(BulkheadConfig::NO_CEILING)
    } else {
        required(block, "max-concurrent", "25", inherited, |it| {
            it.parse(count)
        })?
    };
    let inherited_wait = base
        .and_then(|base| base.max_wait)
        .filter(|_| queue != Some(0));
    let queue = queue.or(base.map(|base| base.queue).filter(|queue| *queue > 0));
    let mut bulkhead =
        BulkheadConfig::new(max_concurrent, queue, own_wait.unwrap_or(inherited_wait));
    bulkhead.is_adaptive = is_adaptive;
    accepted(bulkhead.builder().build(), block).map(|_| bulkhead)
}
