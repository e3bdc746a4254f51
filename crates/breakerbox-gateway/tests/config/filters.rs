use breakerbox::Settings;
use serde_json::{Value, json};

use super::*;
use crate::support::*;

/// The first filter of the first route, as `check --json` has it.
#[track_caller]
fn first(text: &str) -> Value {
    let config = load(text);
    assert!(!config.base.has_errors(), "{:?}", config.base.problems);
    let report: Value = serde_json::from_str(&config.to_json()).unwrap();
    report["route_details"][0]["filters"][0]["settings"].clone()
}

/// Expects these settings of the first filter, and perhaps others.
#[track_caller]
fn assert_first(text: &str, expected: Value) {
    let settings = first(text);
    for (key, value) in expected.as_object().unwrap() {
        assert_eq!(settings.get(key), Some(value), "{key} in {text}");
    }
}

#[test]
fn a_breakers_defaults_depend_on_the_prefix() {
    let (own, spring) = (
        own("filters: [CircuitBreaker]"),
        spring("filters: [CircuitBreaker]"),
    );
    let statuses = ["5xx but 501 and 505"];
    assert_first(
        &own,
        json!({"timeout_ms": null, "failure_statuses": statuses}),
    );
    assert_eq!(load(&own).base.breakers["r"].settings, Settings::default());

    assert_first(
        &spring,
        json!({"timeout_ms": 1000, "failure_statuses": statuses}),
    );
    assert_eq!(
        load(&spring).base.breakers["r"].settings,
        Settings::resilience4j()
    );
}

#[test]
fn a_spring_breaker_takes_its_instance_then_its_config_then_the_default() {
    let mut text = spring("filters: [CircuitBreaker=b]");
    for (block, number) in [("configs.default", 2), ("configs.b", 3), ("instances.b", 4)] {
        text += &format!("resilience4j.timelimiter.{block}.timeoutDuration: {number}s\n");
        text += &format!("resilience4j.circuitbreaker.{block}.minimumNumberOfCalls: {number}\n");
        assert_first(&text, json!({"timeout_ms": number * 1000}));
        assert_eq!(
            load(&text).base.breakers["b"].settings.min_requests(),
            number
        );
    }
    for off in ["disable-time-limiter", "disable-time-limiter-map.b"] {
        let text = format!("{text}spring.cloud.circuitbreaker.resilience4j.{off}: true");
        assert_first(&text, json!({"timeout_ms": null}));
    }
}

#[test]
fn breaker_arguments() {
    let args = "name: b, fallbackuri: 'forward:/f', statusCodes: [500, bad_gateway], resumeWithoutError: true, cancelOnDisconnect: true";
    assert_first(
        &spring(&format!(
            "filters: [{{name: CircuitBreaker, args: {{{args}}}}}]"
        )),
        json!({
            "breaker": "b",
            "failure_statuses": ["500", "502"],
            "resume_without_error": true,
            "cancel_on_disconnect": true,
            "fallback": "forward:/f",
        }),
    );

    let mvc = spring("filters: [{name: CircuitBreaker, args: {id: m, fallbackPath: /g}}]");
    assert_first(
        &mvc.replace("gateway.routes", "gateway.mvc.routes"),
        json!({"breaker": "m", "fallback": "forward:/g"}),
    );
}

#[test]
fn hystrix_is_a_breaker_with_a_semaphore() {
    let text = spring("filters: [Hystrix=cmd]")
        + "hystrix.command.default.execution.isolation.thread.timeoutInMilliseconds: 250";
    assert_first(&text, json!({"timeout_ms": 250, "max_concurrent": 10}));
    assert_eq!(
        load(&text).base.breakers["cmd"].settings,
        Settings::hystrix()
    );
}

#[test]
fn retry_arguments() {
    let retry = |filter: &str| spring(&format!("filters: [{filter}]"));
    assert_first(
        &retry("Retry"),
        json!({
            "retries": 3,
            "methods": ["GET"],
            "backoff_ms": 0,
            "on_timeouts": true,
            "on_connection_errors": true,
            "max_retry_after_ms": 30_000,
        }),
    );
    assert_first(
        &retry("'Retry=2,NOT_FOUND,PUT,10ms,50ms,3,false'"),
        json!({
            "retries": 2,
            "methods": ["PUT"],
            "statuses": ["404", "5xx but 508"],
            "backoff_ms": 10,
            "backoff_factor": 3.0,
            "backoff_max_ms": 50,
            "backoff_jitter": "none",
        }),
    );
    assert_first(
        &retry(
            "{name: Retry, args: {series: , statuses: '502,503', exceptions: java.io.IOException}}",
        ),
        json!({"statuses": ["502", "503"], "on_connection_errors": true, "on_timeouts": false}),
    );
}

#[test]
fn key_resolvers_stand_in_for_beans() {
    let key = |resolver: &str, declared: &str| {
        let args = format!("key-resolver: '{resolver}', redis-rate-limiter.replenishRate: 5");
        let text = own(&format!(
            "filters: [{{name: RequestRateLimiter, args: {{{args}}}}}]"
        ));
        let text = format!("{text}breakerbox.key-resolvers: {{{declared}}}");
        assert_first(&text, json!({"permits": 5, "burst": 5, "status": 429}));
        first(&text)["key"].clone()
    };
    assert_eq!(
        key("#{@byUser}", "by-user: 'query:user', other: path"),
        "query:user"
    );
    assert_eq!(key("header:X-Key", ""), "header:x-key");
    assert_eq!(key("", "only: route"), "route");
    assert_eq!(key("", ""), "client-ip");
}

#[test]
fn shortcuts_have_their_arguments_in_order() {
    for (shortcut, expected) in [
        ("StripPrefix", "StripPrefix: parts 1"),
        ("PrefixPath=v1", "PrefixPath: prefix /v1"),
        (
            "AddResponseHeader=X-A, b, false",
            "AddResponseHeader: name x-a; if absent",
        ),
        ("SetRequestHeader=X-A, b", "SetRequestHeader: name x-a"),
        (
            "RemoveResponseHeader=Server",
            "RemoveResponseHeader: name server",
        ),
        (
            "AddRequestParameter=a b, c",
            "AddRequestParameter: name a%20b",
        ),
        (
            "DedupeResponseHeader=A B, RETAIN_LAST",
            "DedupeResponseHeader: headers a, b; retain last",
        ),
        ("RequestSize=2KB", "RequestSize: max bytes 2048"),
        ("SetStatus=unauthorized", "SetStatus: status 401"),
        (
            "Hedge=20ms,2",
            "Hedge: methods GET, HEAD; delay 20 ms; backups 2; budget (tokens 100; per success 0.1)",
        ),
        (
            "Bulkhead=8",
            "Bulkhead: name r; max concurrent 8; queue 0; max wait 0 ms",
        ),
    ] {
        let report = sound(&own(&format!("filters: ['{shortcut}']"))).to_string();
        assert_eq!(report.lines().last().unwrap().trim(), expected);
    }
}

#[test]
fn a_declared_bulkhead_keeps_its_queue() {
    for (declared, args, (queue, max_wait)) in [
        ("queue: 5", "", (5, None)),
        ("queue: 5, max-wait: 2s", "", (5, Some(2000))),
        ("queue: 5", "maxWait: 3s", (5, Some(3000))),
        ("queue: 5", "maxWait: 0", (0, Some(0))),
        ("", "maxWait: 3s", (1_000, Some(3000))),
    ] {
        let text =
            own(&format!(
                "filters: [{{name: Bulkhead, args: {{name: p, {args}}}}}]"
            )) + &format!("breakerbox.pipelines.p.bulkhead: {{max-concurrent: 2, {declared}}}");
        assert_first(&text, json!({"queue": queue, "max_wait_ms": max_wait}));
    }
}

#[test]
fn an_adaptive_limit_is_written_declared_or_brought_by_a_breaker() {
    let declared = "breakerbox.pipelines.p.adaptive: true";
    let unqueued = "queue 0; max wait 0 ms";
    let breaker = "CircuitBreaker: breaker p; failure statuses 5xx but 501 and 505";
    for (filters, expected) in [
        (
            "Bulkhead=adaptive",
            format!("Bulkhead: name r; adaptive; {unqueued}"),
        ),
        (
            "{name: Bulkhead, args: {name: p}}",
            format!("Bulkhead: name p; adaptive; {unqueued}"),
        ),
        (
            "{name: Bulkhead, args: {adaptive: true, maxConcurrent: 9}}",
            format!("Bulkhead: name r; adaptive; max concurrent 9; {unqueued}"),
        ),
        (
            "CircuitBreaker=p",
            format!("{breaker}; bulkhead (name p; adaptive; {unqueued})"),
        ),
        (
            "Bulkhead=adaptive, CircuitBreaker=p",
            format!("{breaker}; bulkhead (name r; adaptive; {unqueued})"),
        ),
        ("CircuitBreaker=p, Bulkhead=3", breaker.into()),
    ] {
        let text = own(&format!("filters: [{filters}]")) + declared;
        assert_eq!(load(&text).routes[0].filters[0].to_string(), expected);
        assert!(!load(&text).to_string().contains(&u32::MAX.to_string()));
    }
    let problems = load(&own("filters: [Bulkhead=adaptiv]")).base.problems;
    assert!(
        problems[0].to_string().contains("or write adaptive"),
        "{problems:?}"
    );
}

#[test]
fn edits_are_read_in_every_form_and_show_no_value() {
    let absent = "AddRequestHeadersIfNotPresent: headers a, b";
    for (filter, expected) in [
        (
            "'RedirectTo=FOUND, https://u:hunter2@a.example/@b?key=hunter2'",
            "RedirectTo: status 302; url https://a.example/@b",
        ),
        (
            "{name: RedirectTo, args: {status: 308, uri: /é}}",
            "RedirectTo: status 308; url /%C3%A9",
        ),
        (
            "'RewriteRequestParameter=a, hunter2'",
            "RewriteRequestParameter: name a",
        ),
        (
            "'AddRequestHeadersIfNotPresent=A:hunter2, B:1, a:2'",
            absent,
        ),
        (
            "{name: AddRequestHeadersIfNotPresent, args.keyValues: 'A:hunter2,B:1'}",
            absent,
        ),
        (
            "{name: AddRequestHeadersIfNotPresent, args.keyValues: [{key: A, value: 'hunter2,3'}, 'B:1']}",
            absent,
        ),
        (
            "{name: AddRequestHeadersIfNotPresent, args: {_genkey_0: 'A:1', _genkey_1: 'B:1'}}",
            absent,
        ),
        (
            "{name: MapRequestHeader, args: {fromHeader: A, toHeader: B}}",
            "MapRequestHeader: from a; to b",
        ),
        (
            "'RewriteResponseHeader=A, , hunter2, hunter2'",
            "RewriteResponseHeader: name a",
        ),
        (
            "{name: RewriteLocationResponseHeader, args: {hostValue: '[::1]:80', protocolsRegex: https}}",
            "RewriteLocationResponseHeader: header location; host [::1]:80",
        ),
        ("RequestHeaderSize", "RequestHeaderSize: max bytes 16000"),
    ] {
        let route = route(&spring(&format!("filters: [{filter}]")));
        assert_eq!(route.filters[0].to_string(), expected);
        assert!(!format!("{route:?}").contains("hunter2"), "{filter}");
    }
}

#[test]
fn of_the_global_filter_settings_those_of_secure_headers_are_read() {
    use breakerbox_config::Severity::Warning;
    let with = |keys| spring("filters: [SecureHeaders]") + "spring.cloud.gateway." + keys;
    sound(&with(
        "server.webflux.filter.secure-headers: {enabled: true, frame-options: DENY}",
    ));
    for (keys, part) in [
        (
            "filter.secure-headers.frame-option: DENY",
            "nearest known key is frame-options",
        ),
        (
            "filter.request-rate-limiter.deny-empty-key: false",
            "filters keep their defaults",
        ),
    ] {
        assert_problems(&load(&with(keys)).base, &[(Warning, 2, part)]);
    }
}

#[test]
fn a_default_filters_placeholders_count_once_however_many_routes_there_are() {
    let routes = (0..1_000).map(|id| format!("  - {{id: r{id}, uri: 'http://a'}}\n"));
    let config = crate::load(&format!(
        "long: {}\nbreakerbox:\n  default-filters: [{{name: AddRequestHeader, args: {{name: X, value: '${{long}}'}}}}]\n  routes:\n{}",
        "a".repeat(100_000),
        String::from_iter(routes),
    ));
    assert_eq!(config.base.problems.iter().find(|it| it.is_error()), None);
    assert_eq!(config.routes.len(), 1_000);
}
