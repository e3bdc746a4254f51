use breakerbox::{Backoff, Settings};
use breakerbox_config::gateway::filter::circuit_breaker::CircuitBreaker;
use breakerbox_config::gateway::filter::request_rate_limiter::Key;
use breakerbox_config::gateway::{Filter, StatusSet};
use http::{Method, StatusCode};

use super::*;
use crate::support::*;

#[track_caller]
fn first(text: &str) -> Filter {
    let mut config = load(text);
    assert!(!config.base.has_errors(), "{:?}", config.base.problems);
    config.routes.remove(0).filters.remove(0)
}

#[track_caller]
fn breaker(text: &str) -> CircuitBreaker {
    let Filter::CircuitBreaker(filter) = first(text) else {
        panic!()
    };
    filter
}

fn codes(set: &StatusSet) -> Vec<u16> {
    (100..600)
        .filter(|code| set.contains(StatusCode::from_u16(*code).unwrap()))
        .collect()
}

#[test]
fn a_breakers_defaults_depend_on_the_prefix() {
    let (own, spring) = (
        own("filters: [CircuitBreaker]"),
        spring("filters: [CircuitBreaker]"),
    );
    let filter = breaker(&own);
    assert_eq!((filter.timeout, filter.replaces_replies), (None, true));
    assert_eq!(codes(&filter.failure_statuses), Vec::from_iter(500..600));
    assert_eq!(load(&own).base.breakers["r"].settings, Settings::default());

    let filter = breaker(&spring);
    assert_eq!(
        (filter.timeout, filter.replaces_replies),
        (Some(secs(1)), false)
    );
    assert_eq!(filter.failure_statuses.to_string(), "5xx");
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
        assert_eq!(breaker(&text).timeout, Some(secs(number.into())));
        assert_eq!(
            load(&text).base.breakers["b"].settings.min_requests(),
            number
        );
    }
    for off in ["disable-time-limiter", "disable-time-limiter-map.b"] {
        assert_eq!(
            breaker(&format!(
                "{text}spring.cloud.circuitbreaker.resilience4j.{off}: true"
            ))
            .timeout,
            None
        );
    }
}

#[test]
fn breaker_arguments() {
    let args = "name: b, fallbackuri: 'forward:/f', statusCodes: [500, bad_gateway], resumeWithoutError: true, cancelOnDisconnect: true";
    let filter = breaker(&spring(&format!(
        "filters: [{{name: CircuitBreaker, args: {{{args}}}}}]"
    )));
    assert_eq!(
        (filter.breaker.as_str(), codes(&filter.failure_statuses)),
        ("b", vec![500, 502])
    );
    assert!(filter.resume_without_error && filter.cancel_on_disconnect);
    assert_eq!(filter.fallback.unwrap().to_string(), "/f");

    let mvc = spring("filters: [{name: CircuitBreaker, args: {id: m, fallbackPath: /g}}]");
    let filter = breaker(&mvc.replace("gateway.routes", "gateway.mvc.routes"));
    assert_eq!(
        (
            filter.breaker.as_str(),
            filter.fallback.unwrap().to_string().as_str()
        ),
        ("m", "/g")
    );
}

#[test]
fn hystrix_is_a_breaker_with_a_semaphore() {
    let text = spring("filters: [Hystrix=cmd]")
        + "hystrix.command.default.execution.isolation.thread.timeoutInMilliseconds: 250";
    let filter = breaker(&text);
    assert_eq!(
        (filter.timeout, filter.max_concurrent),
        (Some(ms(250)), Some(10))
    );
    assert_eq!(
        load(&text).base.breakers["cmd"].settings,
        Settings::hystrix()
    );
}

#[test]
fn retry_arguments() {
    let retry = |filter: &str| match first(&spring(&format!("filters: [{filter}]"))) {
        Filter::Retry(retry) => retry,
        other => panic!("{other:?}"),
    };
    let plain = retry("Retry");
    assert_eq!(
        (plain.retries, &plain.methods[..], plain.backoff),
        (3, &[Method::GET][..], None)
    );
    assert!(plain.on_timeout && plain.on_connection_error);

    let short = retry("'Retry=2,NOT_FOUND,PUT,10ms,50ms,3,false'");
    assert_eq!((short.retries, &short.methods[..]), (2, &[Method::PUT][..]));
    assert_eq!(
        codes(&short.statuses),
        Vec::from_iter([404].into_iter().chain(500..600))
    );
    assert_eq!(
        short.backoff,
        Some(
            Backoff::exponential(ms(10))
                .with_factor(3.0)
                .with_max(ms(50))
        )
    );

    let narrow = retry(
        "{name: Retry, args: {series: , statuses: '502,503', exceptions: java.io.IOException}}",
    );
    assert_eq!(
        (
            codes(&narrow.statuses),
            narrow.on_connection_error,
            narrow.on_timeout
        ),
        (vec![502, 503], true, false)
    );
}

#[test]
fn key_resolvers_stand_in_for_beans() {
    let key = |resolver: &str, declared: &str| {
        let args = format!("key-resolver: '{resolver}', redis-rate-limiter.replenishRate: 5");
        let text = own(&format!(
            "filters: [{{name: RequestRateLimiter, args: {{{args}}}}}]"
        ));
        let Filter::RequestRateLimiter(limiter) =
            first(&format!("{text}breakerbox.key-resolvers: {{{declared}}}"))
        else {
            panic!()
        };
        assert_eq!(
            (
                limiter.replenish_rate,
                limiter.burst_capacity,
                limiter.status.as_u16()
            ),
            (5, 5, 429)
        );
        limiter.key
    };
    assert_eq!(
        key("#{@byUser}", "by-user: 'query:user', other: path"),
        Key::Query("user".into())
    );
    assert_eq!(
        key("header:X-Key", ""),
        Key::Header("x-key".parse().unwrap())
    );
    assert_eq!(key("", "only: route"), Key::Route);
    assert_eq!(key("", ""), Key::ClientIp);
}

#[test]
fn shortcuts_have_their_arguments_in_order() {
    for (shortcut, expected) in [
        ("StripPrefix", "StripPrefix 1"),
        ("PrefixPath=v1", "PrefixPath /v1"),
        (
            "AddResponseHeader=X-A, b, false",
            "AddResponseHeader x-a, if absent",
        ),
        ("SetRequestHeader=X-A, b", "SetRequestHeader x-a"),
        ("RemoveResponseHeader=Server", "RemoveResponseHeader server"),
        ("AddRequestParameter=a b, c", "AddRequestParameter a%20b"),
        (
            "DedupeResponseHeader=A B, RETAIN_LAST",
            "DedupeResponseHeader a, b",
        ),
        ("RequestSize=2KB", "RequestSize 2048 bytes"),
        ("SetStatus=unauthorized", "SetStatus 401 Unauthorized"),
        (
            "Hedge=20ms,2",
            "Hedge after 20ms; backups 2; methods GET, HEAD",
        ),
        ("Bulkhead=8", "Bulkhead r; 8 at once"),
    ] {
        let report = sound(&own(&format!("filters: ['{shortcut}']"))).to_string();
        assert_eq!(report.lines().last().unwrap().trim(), expected);
    }
}

#[test]
fn a_declared_bulkhead_keeps_its_queue() {
    for (declared, args, expected) in [
        ("queue: 5", "", (5, std::time::Duration::MAX)),
        ("queue: 5, max-wait: 2s", "", (5, secs(2))),
        ("queue: 5", "maxWait: 3s", (5, secs(3))),
        ("queue: 5", "maxWait: 0", (0, secs(0))),
        ("", "maxWait: 3s", (1_000, secs(3))),
    ] {
        let text =
            own(&format!(
                "filters: [{{name: Bulkhead, args: {{name: p, {args}}}}}]"
            )) + &format!("breakerbox.pipelines.p.bulkhead: {{max-concurrent: 2, {declared}}}");
        let Filter::Bulkhead(bulkhead) = first(&text) else {
            panic!()
        };
        assert_eq!((bulkhead.queue, bulkhead.max_wait), expected, "{text}");
    }
}

#[test]
fn an_adaptive_limit_is_written_declared_or_brought_by_a_breaker() {
    let declared = "breakerbox.pipelines.p.adaptive: true";
    let breaker = "CircuitBreaker p; failure statuses 5xx";
    for (filters, expected) in [
        ("Bulkhead=adaptive", "Bulkhead r; adaptive limit".into()),
        (
            "{name: Bulkhead, args: {name: p}}",
            "Bulkhead p; adaptive limit".into(),
        ),
        (
            "{name: Bulkhead, args: {adaptive: true, maxConcurrent: 9}}",
            "Bulkhead r; adaptive limit, up to 9 at once".into(),
        ),
        (
            "CircuitBreaker=p",
            format!("{breaker}; with Bulkhead p; adaptive limit"),
        ),
        (
            "Bulkhead=adaptive, CircuitBreaker=p",
            format!("{breaker}; with Bulkhead r; adaptive limit"),
        ),
        ("CircuitBreaker=p, Bulkhead=3", breaker.into()),
    ] {
        let text = own(&format!("filters: [{filters}]")) + declared;
        assert_eq!(first(&text).to_string(), expected);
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
    let absent = "AddRequestHeadersIfNotPresent a, b";
    for (filter, expected) in [
        (
            "'RedirectTo=FOUND, https://u:hunter2@a.example/@b?key=hunter2'",
            "RedirectTo 302 https://a.example/@b",
        ),
        (
            "{name: RedirectTo, args: {status: 308, uri: /é}}",
            "RedirectTo 308 /%C3%A9",
        ),
        (
            "'RewriteRequestParameter=a, hunter2'",
            "RewriteRequestParameter a",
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
            "MapRequestHeader a -> b",
        ),
        (
            "'RewriteResponseHeader=A, , hunter2, hunter2'",
            "RewriteResponseHeader a",
        ),
        (
            "{name: RewriteLocationResponseHeader, args: {hostValue: '[::1]:80', protocolsRegex: https}}",
            "RewriteLocationResponseHeader location -> [::1]:80",
        ),
        ("RequestHeaderSize", "RequestHeaderSize 16000 bytes"),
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
