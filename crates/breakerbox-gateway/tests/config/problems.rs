use breakerbox_config::Severity::{Error, Warning};

use super::*;

const BREAKER: &str = "filters: [{name: CircuitBreaker, args: {name: b, statusCodes: 500}}]";

#[test]
fn a_route_with_an_error_is_not_served() {
    let uri = |uri: &str| format!("breakerbox.routes: [{{uri: '{uri}'}}]");
    for (text, part) in [
        (
            spring("filters: [TokenRelay=]"),
            "list it in breakerbox.ignore-filters",
        ),
        (spring("filters: [StripPrefx=1]"), "write StripPrefix"),
        (
            own("predicates: ['Wieght=a,1']"),
            "no predicate \"Wieght\"; use another, such as Weight",
        ),
        (own("predicates: [Path=/a/**/b]"), "** before its end"),
        (own("predicates: [Path=]"), "nothing to match"),
        (own("predicates: ['Header=A,(?=x)']"), "look-around"),
        (own("filters: ['SetPath=/{id}']"), "captures no {id}"),
        (own("filters: ['RewritePath=/a,/$1']"), "names no group"),
        (
            own("filters: [AddRequestHeader=A]"),
            "needs the argument value",
        ),
        (
            own("filters: ['SetResponseHeader=Content-Length,1']"),
            "only the gateway sets it",
        ),
        (
            spring("'filters[0]': Auth, 'filters[0].name': Retry"),
            "its own index",
        ),
        (own("filters: [Retry=0]"), "from 1 to 100"),
        (
            own("filters: [{name: Retry, args.retrys: 1}]"),
            "nearest known key is retries",
        ),
        (
            own("filters: [{name: CircuitBreaker, args.fallbackUri: 'http://x'}]"),
            "write forward:/PATH",
        ),
        (
            own(
                "filters: [{name: RequestRateLimiter, args: {key-resolver: '#{@ip}', redis-rate-limiter.replenishRate: 1}}]",
            ),
            "breakerbox.key-resolvers.ip",
        ),
        (
            own("predicate: [Path=/a]"),
            "nearest known key is predicates",
        ),
        (
            own("") + "breakerbox.default-filters: [Auth]",
            "no filter \"Auth\"",
        ),
        (uri("lb://orders"), "breakerbox.services.orders"),
        (uri("localhost:80"), "http://HOST:PORT"),
        (uri("http://localhost:99999"), "no usable port"),
        (uri("${ORDERS_URL}"), "is not set"),
        (uri(""), "has no uri"),
    ] {
        let config = load(&text);
        assert_problems(&config.base, &[(Error, text.lines().count(), part)]);
        assert!(config.routes.is_empty(), "{text}");
    }
}

#[test]
fn a_predicate_that_is_unclear_is_an_error() {
    let many = Vec::from_iter((0..10_001).map(|it| format!("::{it:x}"))).join(",");
    for (predicate, part) in [
        ("After=2030-01-20", "with its offset"),
        ("After=2030-01-20T17:42:47", "with its offset"),
        (
            "After=2030-01-20T17:42:47[Asia/Shanghai]",
            "with its offset",
        ),
        ("Before=2030-02-30T00:00Z", "with its offset"),
        ("Before=", "needs the argument datetime"),
        (
            "After=2030-01-01T00:00Z, 2031-01-01T00:00Z",
            "follows argument 1",
        ),
        ("Between=2030-01-01T00:00Z", "needs the argument datetime2"),
        (
            "Between=2030-01-01T00:00Z, 2030-01-01T00:30+01:00",
            "can never match",
        ),
        ("Cookie=session=hunter2", "(hidden) is not a cookie's name"),
        ("Cookie=session,${UNSET:}", "is empty, so more"),
        ("RemoteAddr=", "nothing to match"),
        ("RemoteAddr=10.0.0.0/33", "not an address or a network"),
        ("RemoteAddr=localhost", "not an address or a network"),
        (&format!("RemoteAddr={many}"), "limit of 10000 addresses"),
        (
            "XForwardedRemoteAddr=10.0.0.0/8",
            "breakerbox.trusted-proxies",
        ),
        ("Weight=a", "needs the argument weight"),
        ("Weight=a,-1", "from 0 to 2147483647"),
    ] {
        let config = load(&own(&format!("predicates: ['{predicate}']")));
        assert_problems(&config.base, &[(Error, 1, part)]);
        assert!(config.routes.is_empty(), "{predicate}");
    }
    let behind_proxy =
        own("predicates: [RemoteAddr=10.0.0.0/8]") + "server.forward-headers-strategy: NATIVE";
    assert_problems(
        &load(&behind_proxy).base,
        &[
            (Error, 1, "breakerbox.trusted-proxies"),
            (Warning, 2, "breakerbox.trusted-proxies"),
        ],
    );
    let seconds = load(&own("predicates: [After=1900000000]"));
    assert_problems(&seconds.base, &[(Warning, 1, "is in milliseconds")]);
}

#[test]
fn a_small_duration_without_a_unit_is_warned_of_wherever_it_stands() {
    let own_keys = [
        "upstream.response-timeout",
        "upstream.connect-timeout",
        "upstream.body-idle-timeout",
        "upstream.idle-timeout",
        "limits.idle-timeout",
        "limits.drain-timeout",
        "limits.header-timeout",
        "limits.body-timeout",
        "pipelines.p.hedge.delay",
        "breakers.b.slow-calls.duration",
    ];
    let own_keys = own_keys.map(|key| format!("breakerbox.{key}: 30\n") + &own(""));
    let in_routes = [
        "metadata: {response-timeout: 30}",
        "metadata: {connect-timeout: 30}",
        "metadata: {body-idle-timeout: 30}",
        "filters: [{name: CircuitBreaker, args: {name: b, timeout: 30}}]",
        "filters: [{name: ForwardAuth, args: {uri: 'http://auth', timeout: 30}}]",
        "filters: [{name: Retry, args: {timeout: 30}}]",
        "filters: [{name: Retry, args: {backoff.firstBackoff: 30}}]",
        "filters: [{name: Bulkhead, args: {maxConcurrent: 5, maxWait: 30}}]",
        "filters: [Hedge=30]",
    ];
    let springs = "spring.cloud.gateway.httpclient.response-timeout: 30\n".to_owned();
    let texts = own_keys.into_iter().chain(in_routes.map(own));
    for text in texts.chain([springs + &spring("")]) {
        let warning = (Warning, 1, "write 30s if seconds are meant");
        assert_problems(&load(&text).base, &[warning]);
    }
}

#[test]
fn an_edit_that_cannot_be_carried_out_is_an_error() {
    let many = format!("'AddRequestHeadersIfNotPresent={}'", "a:b,".repeat(101));
    let long = format!("'RedirectTo=302,/{}'", "a".repeat(8 << 10));
    for (filter, part) in [
        ("'RedirectTo=200,/a'", "is not a redirect"),
        ("RedirectTo=302", "needs the argument url"),
        ("'RedirectTo=302,/a b'", "is not a URL"),
        ("'RedirectTo=302,/{id}'", "has a variable"),
        ("'RedirectTo=302,/a?b=1,2'", "a URL with commas"),
        (&long, "limit of 8192 bytes"),
        (
            "{name: SecureHeaders, args.disable: frame-options}",
            "such as x-frame-options",
        ),
        (
            r#"{name: SecureHeaders, args.frame-options: "a\nb"}"#,
            "a line break",
        ),
        (
            "'RemoveRequestParameter=a,b'",
            "one RemoveRequestParameter for each",
        ),
        (
            "RewriteRequestParameter=a",
            "needs the argument replacement",
        ),
        (
            "'MapRequestHeader=A,Content-Length'",
            "only the gateway sets it",
        ),
        ("AddRequestHeadersIfNotPresent", "from 1 to 100 headers"),
        (&many, "from 1 to 100 headers"),
        (
            "AddRequestHeadersIfNotPresent=hunter2",
            "(hidden) is not a header",
        ),
        ("'AddRequestHeadersIfNotPresent=A:{id}'", "captures no {id}"),
        (
            "{name: AddRequestHeadersIfNotPresent, args.keyValues: [{key: A}]}",
            "not a header",
        ),
        ("SetRequestHostHeader=https://example.org", "is not a host"),
        ("'RewriteResponseHeader=A,b,$1'", "names no group"),
        ("'RewriteResponseHeader=A,b,c,d'", "follows argument 3"),
        (
            "{name: RewriteResponseHeader, args: {name: A, regexp: '', replacement: b}}",
            "is empty",
        ),
        (
            r#"{name: RewriteResponseHeader, args: {name: A, regexp: a, replacement: "b\nC: d"}}"#,
            "a line break",
        ),
        (
            "RewriteLocationResponseHeader=STRIP",
            "NEVER_STRIP, AS_IN_REQUEST",
        ),
        (
            "{name: RewriteLocationResponseHeader, args.hostValue: a/b}",
            "is not a host",
        ),
        ("RequestHeaderSize=0", "every request"),
    ] {
        let config = load(&own(&format!("filters: [{filter}]")));
        assert_problems(&config.base, &[(Error, 1, part)]);
        assert!(config.routes.is_empty(), "{filter}");
    }
}

#[test]
fn a_route_with_a_warning_is_served() {
    let limiter = "filters: [{name: RequestRateLimiter, args: {key-resolver: path, redis-rate-limiter.replenishRate: 1}}]";
    let gateway = |keys: &str| format!("{}spring.cloud.gateway.{keys}", spring(""));
    for (text, line, part) in [
        (
            spring(&format!("{BREAKER}, metadata.response-timeout: 5000")),
            1,
            "time limiter (1s) ends calls before",
        ),
        (
            own(BREAKER) + "breakerbox.breakers.b.half-open-timeout: 2s",
            1,
            "shorter than a call may take (30s)",
        ),
        (
            spring(limiter) + "spring.data.redis.host: localhost",
            2,
            "per process",
        ),
        (
            spring("filters: ['StripPrefix=1,2']"),
            1,
            "ignores what follows argument 1",
        ),
        (
            spring("filters: ['AddRequestHeader=X-Id,#{id()}']"),
            1,
            "sent as it is written",
        ),
        (spring("").replace("9001", "9001/api"), 1, "has a path"),
        (
            spring("").replace("predicates: [Path=/**],", ""),
            1,
            "matches every request",
        ),
        (
            gateway("discovery.locator.enabled: true"),
            2,
            "no service is listed",
        ),
        (
            gateway("httpclient.ssl.useInsecureTrustManager: true"),
            2,
            "always verified",
        ),
    ] {
        let config = load(&text);
        assert_problems(&config.base, &[(Warning, line, part)]);
        assert_eq!(config.routes.len(), 1, "{text}");
    }
}

#[test]
fn routes_are_compared_with_each_other() {
    let config = load(
        "breakerbox.routes:
- {id: a, uri: 'http://127.0.0.1:1', filters: [CircuitBreaker=b, Bulkhead=1]}
- {id: a, uri: 'http://127.0.0.1:2', filters: [CircuitBreaker=b, Bulkhead=2]}",
    );
    assert_problems(
        &config.base,
        &[
            (Warning, 3, "another route has the id"),
            (Warning, 3, "different upstreams"),
            (Error, 3, "other limits"),
        ],
    );
}

#[test]
fn a_services_own_port_and_tls_are_not_judged() {
    sound(
        "server: {port: '${PORT}', ssl.key-store: 'classpath:a.p12'}\nresilience4j.retry.instances.a: {}",
    );
}

#[test]
fn an_error_in_an_inherited_key_is_not_charged_to_a_route() {
    let default = "resilience4j.circuitbreaker.configs.default.slidingWindowSize: many";
    let config = load(&(spring("filters: [CircuitBreaker=b]") + default));
    assert_problems(&config.base, &[(Error, 2, "slidingWindowSize")]);
    assert_eq!(config.routes.len(), 1);
}
