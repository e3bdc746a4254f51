use breakerbox::{Backoff, Jitter, Mode, Settings, Window};
use breakerbox_config::Config;
use breakerbox_config::Severity::{Error, Warning};
use serde_json::json;

use crate::support::*;

fn instance(keys: &str) -> Config {
    yaml(&format!(
        "resilience4j.circuitbreaker.instances.a: {{{keys}}}"
    ))
}

#[test]
fn names_and_values_are_relaxed() {
    let config = instance(
        "sliding-window-type: time-based, SLIDING_WINDOW_SIZE: 30, failureratethreshold: 12.5",
    );
    let expected = Settings::resilience4j()
        .with_window(Window::buckets(secs(30), 30))
        .with_threshold(0.125);
    assert_eq!(settings(config), expected);
}

#[test]
fn breakers_inherit_from_their_base_then_their_namesake_then_the_default() {
    let config = clean(yaml(
        "resilience4j.circuitbreaker:
  configs:
    default: {minimumNumberOfCalls: 1, permittedNumberOfCallsInHalfOpenState: 1}
    named: {minimumNumberOfCalls: 2}
    derived: {baseConfig: default, minimumNumberOfCalls: 3}
  instances:
    plain: {}
    named: {}
    based: {baseConfig: named}
    chained: {base-config: derived}
  backends:
    older: {baseConfig: derived, minimumNumberOfCalls: 4}",
    ));
    let found = config.breakers.iter().map(|(name, b)| {
        (
            name.as_str(),
            b.settings.min_requests(),
            b.settings.half_open_max(),
        )
    });
    assert_eq!(
        found.collect::<Vec<_>>(),
        [
            ("based", 2, 10),
            ("chained", 3, 1),
            ("named", 2, 10),
            ("older", 4, 1),
            ("plain", 1, 1)
        ]
    );
    assert_eq!(config.default_settings, config.breakers["plain"].settings);
}

#[test]
fn in_other_modules_a_named_config_inherits_the_default() {
    let report = json(
        "resilience4j.retry:
  configs: {default: {waitDuration: 700}, eager: {maxAttempts: 6}}
  instances: {a: {baseConfig: eager}, eager: {}}",
    );
    let retry = |name: &str| &report["pipelines"][name]["retry"];
    assert_eq!(
        (&retry("a")["retries"], &retry("a")["backoff_ms"]),
        (&json!(5), &json!(700))
    );
    assert_eq!(retry("eager")["retries"], 2);
}

#[test]
fn bad_bases_are_errors() {
    let config = yaml(
        "resilience4j.circuitbreaker:
  configs:
    one: {baseConfig: two}
    two: {baseConfig: one}
    own: {baseConfig: own}
  instances.a.baseConfig: twoo",
    );
    assert_problems(
        &config,
        &[
            (Error, 3, "circle"),
            (Error, 4, "circle"),
            (Error, 5, "own name"),
            (Error, 6, "or name two"),
        ],
    );
}

#[test]
fn legacy_keys_are_read_with_a_warning_and_lose_to_modern_ones() {
    let config = instance(
        "ringBufferSizeInClosedState: 8, ringBufferSizeInHalfOpenState: 2, waitInterval: 700, minimumNumberOfCalls: 3",
    );
    assert_problems(
        &config,
        &[
            (Warning, 1, "use slidingWindowSize"),
            (Warning, 1, "use permitted"),
            (Warning, 1, "use waitDuration"),
        ],
    );
    let expected = Settings::resilience4j()
        .with_window(Window::count(8))
        .with_min_requests(3);
    assert_eq!(
        config.breakers["a"].settings,
        expected.with_half_open_max(2).with_cooldown(ms(700))
    );

    let report = json(
        "resilience4j:
  retry.backends.a.maxRetryAttempts: 5
  ratelimiter.limiters.a: {limitForPeriod: 7, limitRefreshPeriodInMillis: 2000, timeoutInMillis: 0}
  bulkhead.backends.a: {maxConcurrentCall: 3, maxWaitTime: 40}",
    );
    let pipeline = &report["pipelines"]["a"];
    assert_eq!(pipeline["retry"]["retries"], 4);
    assert_eq!(
        pipeline["rate_limiter"],
        json!({"permits": 7, "period_ms": 2000, "burst": 7, "max_wait_ms": 0})
    );
    assert_eq!(
        pipeline["bulkhead"],
        json!({"adaptive": false, "max_concurrent": 3, "queue": 1000, "max_wait_ms": 40})
    );
}

#[test]
fn modules_have_resilience4js_defaults() {
    let report = json(
        "resilience4j:
  timelimiter.instances.a: {}
  retry.instances: {a: {}, once: {maxAttempts: 1}}
  ratelimiter.instances: {a: {}, many: {limitForPeriod: 1000}}
  bulkhead.instances.a: {}
  thread-pool-bulkhead.instances.pool: {maxThreadPoolSize: 4}",
    );
    assert_eq!(report["problems"], json!([]));
    let (pipelines, a) = (&report["pipelines"], &report["pipelines"]["a"]);
    assert_eq!(a["timeout_ms"], 1000);
    assert_eq!(
        [
            &a["retry"]["retries"],
            &a["retry"]["backoff_ms"],
            &a["retry"]["budget"]
        ],
        [&json!(2), &json!(500), &json!(null)]
    );
    assert_eq!(
        a["rate_limiter"],
        json!({"permits": 50, "period_ms": 0.0005, "burst": 50, "max_wait_ms": 5000})
    );
    assert_eq!(
        a["bulkhead"],
        json!({"adaptive": false, "max_concurrent": 25, "queue": 0, "max_wait_ms": 0})
    );
    assert!(a["breaker"].is_null() && pipelines["once"]["retry"].is_null());
    assert_eq!(
        pipelines["pool"]["bulkhead"],
        json!({"adaptive": false, "max_concurrent": 4, "queue": 100, "max_wait_ms": null})
    );
}

#[test]
fn backoff_acts_only_beside_its_wait() {
    let randomized = settings(instance(
        "waitDurationInOpenState: 4s, enableRandomizedWait: true",
    ));
    assert_eq!(
        randomized.cooldown(),
        Backoff::constant(secs(4)).with_jitter(Jitter::Proportional(0.5))
    );

    let alone = instance("enableExponentialBackoff: true");
    assert_problems(&alone, &[(Warning, 1, "in the same block")]);
    assert_eq!(alone.breakers["a"].settings, Settings::resilience4j());

    let flags = "enableExponentialBackoff: true, enableRandomizedWait: true";
    assert_problems(
        &instance(&format!("waitDurationInOpenState: 4s, {flags}")),
        &[(Error, 1, "turn one off")],
    );
    let report = json(&format!(
        "resilience4j.retry.instances.a: {{waitDuration: 1s, {flags}}}"
    ));
    let retry = &report["pipelines"]["a"]["retry"];
    assert_eq!(
        (&retry["backoff_factor"], &retry["backoff_jitter"]),
        (&json!(1.5), &json!(0.5))
    );
}

#[test]
fn the_initial_state_is_a_mode() {
    let policies = clean(instance("initialState: METRICS_ONLY")).build();
    let breaker = policies.unwrap().registry().get("a");
    assert_eq!(breaker.mode(), Mode::MetricsOnly);
    breaker.reset();
    assert_eq!(breaker.mode(), Mode::MetricsOnly);
}

#[test]
fn what_cannot_carry_over_is_reported() {
    for (keys, severity, part) in [
        ("failureRateThreshold: 0.5", Error, "from 1 to 100"),
        ("slidingWindowSize: 10s", Error, "whole number"),
        ("slidingWindowSize: 5000000", Error, "1000000"),
        ("slidingWindowType: TIME", Error, "COUNT_BASED, TIME_BASED"),
        (
            "slidingWindowSiz: 5",
            Warning,
            "nearest known key is slidingWindowSize",
        ),
        (
            "recordExceptions: [java.io.IOException]",
            Warning,
            "Java classes",
        ),
        (
            "waitDurationInOpenState: {seconds: 10}",
            Warning,
            "on one line",
        ),
        ("initialState: OPEN", Warning, "starts closed"),
        (
            "transitionToStateAfterWaitDuration: CLOSED",
            Warning,
            "always reopens",
        ),
    ] {
        assert_problems(&instance(keys), &[(severity, 1, part)]);
    }
    assert_problems(
        &yaml("resilience4j.retry.retryAspectOrder: 1"),
        &[(Warning, 1, "always runs")],
    );
    clean(instance(
        "registerHealthIndicator: true, eventConsumerBufferSize: 9, automaticTransitionFromOpenToHalfOpenEnabled: true",
    ));
}
