use std::time::Duration;

use breakerbox::{Backoff, Jitter, Mode, Settings, Verdict, Window};
use breakerbox_config::Config;
use breakerbox_config::Severity::{Error, Warning};
use serde_json::json;

use crate::support::*;

fn breaker(keys: &str) -> Config {
    yaml(&format!("breakerbox.breakers.a: {{{keys}}}"))
}

#[test]
fn every_setting_has_a_key() {
    let base = Settings::default;
    let doubling = Backoff::exponential(secs(1));
    for (keys, expected) in [
        ("", base()),
        ("preset: adaptive", Settings::adaptive()),
        (
            "preset: adaptive, threshold: 0.3, evidence: 12",
            Settings::adaptive().with_threshold(0.3).with_evidence(12),
        ),
        (
            "preset: adaptive, cooldown.max: 9s",
            Settings::adaptive().with_cooldown(Settings::adaptive().cooldown().with_max(secs(9))),
        ),
        ("preset: Hystrix", Settings::hystrix()),
        (
            "preset: resilience4j, slow-calls: off",
            Settings::resilience4j().without_slow_calls(),
        ),
        (
            "preset: consecutive, consecutive-failures: 2, cooldown: 1m",
            Settings::consecutive(2, secs(60)),
        ),
        ("threshold: 33.3%", base().with_threshold(0.333)),
        ("window: 30s", base().with_window(secs(30))),
        (
            "window: 30s in 3 buckets",
            base().with_window(Window::buckets(secs(30), 3)),
        ),
        (
            "window: 1m fixed",
            base().with_window(Window::fixed(secs(60))),
        ),
        ("window: 100 Calls", base().with_window(Window::count(100))),
        (
            "window: off, min-requests: 10, evidence: 4",
            base().without_window().with_evidence(4),
        ),
        (
            "slow-calls.duration: 2s",
            base().with_slow_calls(secs(2), 0.5),
        ),
        (
            "preset: resilience4j, slow-calls.rate: 0.2",
            Settings::resilience4j().with_slow_calls(secs(60), 0.2),
        ),
        (
            "cooldown: {base: 1s, max: 1m}",
            base().with_cooldown(doubling.with_max(secs(60))),
        ),
        (
            "cooldown: {base: 1s, factor: 3, jitter: equal}",
            base().with_cooldown(doubling.with_factor(3.0).with_jitter(Jitter::Equal)),
        ),
        (
            "cooldown.jitter: 20%",
            base().with_cooldown(Backoff::constant(secs(5)).with_jitter(Jitter::Proportional(0.2))),
        ),
        (
            "half-open-max: 9, verdict: rate",
            base().with_half_open_max(9).with_verdict(Verdict::Rate),
        ),
        (
            "half-open-timeout: 8s",
            base().with_half_open_timeout(secs(8)),
        ),
        (
            "probe-lease: off, abandoned-after: 3s",
            base()
                .with_probe_lease(Duration::MAX)
                .with_abandoned_after(secs(3)),
        ),
    ] {
        assert_eq!(settings(breaker(keys)), expected, "{keys}");
    }
    assert_eq!(
        clean(breaker("mode: FORCED_OPEN")).breakers["a"].mode,
        Mode::ForcedOpen
    );
}

#[test]
fn a_bad_setting_is_one_error_and_leaves_valid_settings() {
    for (keys, part) in [
        ("preset: envoy", "write one of default, adaptive"),
        ("threshold: 0", "above 0"),
        ("window: 100", "write 10s, 100 calls"),
        ("window: 2000000 calls", "1000000"),
        ("window: off", "consecutive-failures"),
        ("min-requests: 0", "from 1"),
        ("slow-calls: 2s", "write keys under it"),
        ("slow-calls.rate: 0.5", "has no duration"),
        ("cooldown: {base: 9s, max: 1s}", "cooldown.max"),
        ("cooldown.factor: 0.5", "at least 1"),
        ("cooldown.limit: 1s", "unknown key"),
        ("half-open-max: [1, 2]", "one plain value"),
    ] {
        let config = breaker(keys);
        assert_problems(&config, &[(Error, 1, part)]);
        config.breakers["a"].settings.validate().unwrap();
    }
    let long = properties(&format!(
        "breakerbox.breakers.{}.threshold=1",
        "x".repeat(2_000)
    ));
    assert_problems(&long, &[(Error, 1, "rename it")]);
}

#[test]
fn own_keys_lie_over_other_dialects_and_the_defaults() {
    let config = clean(yaml(
        "resilience4j.circuitbreaker.instances: {tuned: {slidingWindowSize: 7}, replaced: {slidingWindowSize: 7}}
breakerbox.registry.defaults: {min-requests: 2}
breakerbox.breakers:
  tuned: {half-open-max: 1}
  replaced: {preset: adaptive}
  '[api.example.com]': {half-open-max: 1}",
    ));
    let tuned = Settings::resilience4j()
        .with_window(Window::count(7))
        .with_half_open_max(1);
    assert_eq!(config.breakers["tuned"].settings, tuned);
    assert_eq!(config.breakers["replaced"].settings, Settings::adaptive());
    assert_eq!(
        config.default_settings,
        Settings::default().with_min_requests(2)
    );
    assert_eq!(
        config.breakers["api.example.com"].settings,
        config.default_settings.with_half_open_max(1)
    );
}

#[test]
fn an_overlay_can_turn_a_duration_into_a_schedule_and_back() {
    let base = loader().text("a.yml", "breakerbox.breakers.a.cooldown: 2s");
    let grown = base.text("b.yml", "breakerbox.breakers.a.cooldown.max: 8s");
    assert_eq!(
        settings(grown.load()).cooldown(),
        Backoff::exponential(secs(2)).with_max(secs(8))
    );
    let constant = grown.text("c.yml", "breakerbox.breakers.a.cooldown: 3s");
    assert_eq!(
        settings(constant.load()).cooldown(),
        Backoff::constant(secs(3))
    );
}

#[test]
fn every_policy_has_its_keys() {
    let report = json(
        "breakerbox.breakers.b: {}
breakerbox.pipelines.a:
  deadline: 9s
  retry: {retries: 2, backoff: 100ms, budget: {tokens: 7}, give-up-after: 5s, retry-rejections: true}
  hedge: {delay: 50ms, backups: 2, budget: off}
  rate-limiter: {permits: 30, period: 1m, burst: 5, max-wait: 2s}
  bulkhead: {max-concurrent: 8, max-wait: 1s}
  breaker: b
  timeout: 3s",
    );
    assert_eq!(report["problems"], json!([]));
    assert_eq!(
        report["pipelines"]["a"],
        json!({
            "deadline_ms": 9000,
            "retry": {
                "retries": 2, "backoff_ms": 100, "backoff_factor": 1.0, "backoff_max_ms": null, "backoff_jitter": "none",
                "budget": {"tokens": 7, "per_success": 0.1}, "give_up_after_ms": 5000,
                "max_retry_after_ms": 30000, "retry_rejections": true,
            },
            "hedge": {"delay_ms": 50, "backups": 2, "budget": null},
            "rate_limiter": {"permits": 30, "period_ms": 60000, "burst": 5, "max_wait_ms": 2000},
            "bulkhead": {"adaptive": false, "max_concurrent": 8, "queue": 1000, "max_wait_ms": 1000},
            "breaker": "b",
            "timeout_ms": 3000,
        })
    );
}

#[test]
fn an_empty_retry_has_the_librarys_defaults() {
    let policies = clean(yaml("breakerbox.pipelines.a.retry: {}"))
        .build()
        .unwrap();
    let library = breakerbox::Pipeline::builder()
        .name("a")
        .retry(
            breakerbox::Retry::builder()
                .clock(breakerbox::TokioTimer::new())
                .build()
                .unwrap(),
        )
        .build()
        .unwrap();
    assert_eq!(
        format!("{:?}", policies.pipeline("a").unwrap()),
        format!("{library:?}")
    );
}

#[test]
fn own_keys_change_or_remove_the_policies_of_other_dialects() {
    let report = json(
        "hystrix.command.a.execution.isolation.strategy: SEMAPHORE
resilience4j.retry.instances.a: {waitDuration: 700}
resilience4j.ratelimiter.instances.a: {limitForPeriod: 5}
breakerbox.pipelines.a: {timeout: off, breaker: off, rate-limiter: off, retry.retries: 9, bulkhead.queue: 4}",
    );
    let pipeline = &report["pipelines"]["a"];
    assert!(
        ["timeout_ms", "breaker", "rate_limiter"]
            .iter()
            .all(|key| pipeline[key].is_null())
    );
    assert_eq!(
        (
            &pipeline["retry"]["retries"],
            &pipeline["retry"]["backoff_ms"]
        ),
        (&json!(9), &json!(700))
    );
    assert_eq!(
        pipeline["bulkhead"],
        json!({"adaptive": false, "max_concurrent": 10, "queue": 4, "max_wait_ms": null})
    );
}

#[test]
fn a_bad_policy_is_one_error() {
    for (keys, part) in [
        ("breaker: order", "or write orders"),
        ("retry: 3", "write keys under it"),
        ("retry.retries: -1", "from 0"),
        ("retry.retries: 500", "tokens of the budget"),
        ("hedge: {}", "has no delay"),
        ("hedge.delay: soon", "not a duration"),
        ("rate-limiter.burst: 5", "has no permits"),
        (
            "rate-limiter: {permits: 5, period: 1ns}",
            "one a nanosecond",
        ),
        (
            "bulkhead: {max-concurrent: 1, queue: 0, max-wait: 1s}",
            "queue",
        ),
        ("timout: 1s", "nearest known key is timeout"),
    ] {
        let config = yaml(&format!(
            "breakerbox: {{breakers.orders: , pipelines.a: {{{keys}}}}}"
        ));
        assert_problems(&config, &[(Error, 1, part)]);
    }
    let full = yaml("breakerbox: {registry.capacity: 1, breakers: {a: , b: }}");
    assert_problems(&full, &[(Error, 1, "less than the 2")]);
}

#[test]
fn surprises_are_warned_of() {
    let config = yaml(
        "breakerbox.breakers.a.half-open-timeout: 1s
breakerbox.pipelines.a.timeout: 2s
breakerbox.breakers: {user-db: , userDb: }
spring.resilience4j.retry.instances.a.maxAttempts: 2
spring.config.import: optional:consul:more",
    );
    assert_problems(
        &config,
        &[
            (Warning, 1, "(1s) is shorter than a call may take (2s)"),
            (Warning, 3, "separate breaker from \"user-db\""),
            (Warning, 4, "move resilience4j to the top level"),
            (Warning, 5, "is not followed"),
        ],
    );
}
