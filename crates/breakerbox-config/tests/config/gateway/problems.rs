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
        (own("predicates: ['Weight=a,1']"), "no predicate \"Weight\""),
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
            gateway("globalcors.cors-configurations.[/**].allowedOrigins: '*'"),
            2,
            "no CORS headers",
        ),
        (
            gateway("discovery.locator.enabled: true"),
            2,
            "no routes are made",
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
