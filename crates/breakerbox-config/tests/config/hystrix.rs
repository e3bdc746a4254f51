use breakerbox::{Mode, Settings};
use breakerbox_config::Severity::{Error, Warning};
use serde_json::json;

use crate::support::*;

#[test]
fn each_property_falls_back_to_the_default_command() {
    let config = clean(properties(
        "hystrix.command.default.circuitBreaker.requestVolumeThreshold=7
hystrix.command.default.circuitBreaker.sleepWindowInMilliseconds=900
hystrix.command.shop.Orders#get(String).circuitBreaker.sleepWindowInMilliseconds=300",
    ));
    let default = Settings::hystrix()
        .with_min_requests(7)
        .with_cooldown(ms(900));
    assert_eq!(config.breakers["default"].settings, default);
    assert_eq!(config.default_settings, default);
    assert_eq!(
        config.breakers["shop.Orders#get(String)"].settings,
        default.with_cooldown(ms(300))
    );
}

#[test]
fn switches_become_modes() {
    for (keys, mode) in [
        ("forceOpen: false", Mode::Auto),
        ("forceClosed: true", Mode::MetricsOnly),
        ("forceClosed: true, forceOpen: true", Mode::ForcedOpen),
        ("forceOpen: true, enabled: false", Mode::Disabled),
    ] {
        let config = clean(yaml(&format!(
            "hystrix.command.a.circuitBreaker: {{{keys}}}"
        )));
        assert_eq!(config.breakers["a"].mode, mode, "{keys}");
    }
}

#[test]
fn isolation_becomes_a_timeout_and_a_bulkhead() {
    let report = json(
        "hystrix:
  command:
    plain.fallback.enabled: true
    gated.execution: {timeout.enabled: false, isolation: {strategy: SEMAPHORE, semaphore.maxConcurrentRequests: 3}}
    pooled: {threadPoolKeyOverride: big, execution.isolation.thread.timeoutInMilliseconds: 250}
  threadpool:
    default: {coreSize: 4, maximumSize: 9}
    big: {allowMaximumSizeToDivergeFromCoreSize: true, maxQueueSize: 50}",
    );
    let shape = |name: &str| {
        let pipeline = &report["pipelines"][name];
        json!([
            pipeline["timeout_ms"],
            pipeline["bulkhead"]["max_concurrent"],
            pipeline["bulkhead"]["queue"]
        ])
    };
    assert_eq!(shape("plain"), json!([1000, 4, 0]));
    assert_eq!(shape("gated"), json!([null, 3, 0]));
    assert_eq!(shape("pooled"), json!([250, 9, 5]));
}

#[test]
fn names_are_exact_and_times_are_milliseconds() {
    let config = yaml(
        "hystrix.command.a.circuitBreaker:
  request-volume-threshold: 3
  sleepWindowInMilliseconds: 5s",
    );
    assert_problems(
        &config,
        &[
            (Warning, 2, "circuitBreaker.requestVolumeThreshold"),
            (Error, 3, "milliseconds"),
        ],
    );
    assert_eq!(config.breakers["a"].settings, Settings::hystrix());
}

#[test]
fn resilience4j_wins_a_shared_name() {
    let config = yaml(
        "hystrix.command.a.fallback.enabled: true\nresilience4j.circuitbreaker.instances.a: {}",
    );
    assert_problems(&config, &[(Warning, 1, "used instead")]);
    assert_eq!(config.breakers["a"].settings, Settings::resilience4j());
}
