use breakerbox_gateway::internals::{Filter, Scheme, Target};
use serde_json::{Value, json};

use super::*;
use crate::support::*;

fn ids(config: &GatewayConfig) -> Vec<&str> {
    config
        .routes
        .iter()
        .map(|route| route.id.as_str())
        .collect()
}

#[test]
fn every_prefix_has_routes() {
    for prefix in ["", ".server.webflux", ".mvc", ".server.webmvc"] {
        let text = spring("").replace("gateway.routes", &format!("gateway{prefix}.routes"));
        assert_eq!(ids(&sound(&text)), ["r"], "{prefix}");
    }
    let both = spring("") + &spring("").replace("gateway.routes", "gateway.server.webflux.routes");
    assert_eq!(ids(&sound(&both)), ["r"]);
}

#[test]
fn routes_sort_by_order_then_position() {
    let config = sound(
        "breakerbox.routes:
- {id: last, uri: no://op, order: 1}
- {id: b, uri: no://op}
- {id: off, uri: lb://nowhere, enabled: false}
- {id: a, uri: no://op}
spring.cloud.gateway.routes:
- {id: c, uri: no://op, predicates: Path=/c}
- {id: first, uri: no://op, predicates: Path=/f, order: -1}",
    );
    assert_eq!(ids(&config), ["first", "b", "a", "c", "last"]);
}

#[test]
fn an_overlay_replaces_a_whole_list() {
    let base = loader().text(
        "a.yml",
        "breakerbox.routes: [{id: a, uri: no://op}, {id: b, uri: no://op}]",
    );
    let config = base
        .clone()
        .text("b.properties", "breakerbox.routes[0].uri=no://op")
        .load_gateway::<GatewayConfig>();
    assert_eq!(ids(&config), ["route-44a1a19d940d"]);
    let gap = base
        .text("b.properties", "breakerbox.routes[1].uri=no://op")
        .load_gateway::<GatewayConfig>();
    assert!(
        gap.base.problems[0]
            .message
            .contains("there is no item [0]")
    );
}

#[test]
fn default_filters_interleave() {
    let text = spring("filters: [StripPrefix=11, Custom=x, StripPrefix=13]")
        + "spring.cloud.gateway.default-filters: StripPrefix=1, StripPrefix=2, StripPrefix=3\nbreakerbox.ignore-filters: custom";
    let parts = |filter: &Filter| {
        let text = filter.to_string();
        text.strip_prefix("StripPrefix: parts ")
            .unwrap()
            .parse::<usize>()
            .unwrap()
    };
    assert_eq!(
        load(&text).routes[0]
            .filters
            .iter()
            .map(parts)
            .collect::<Vec<_>>(),
        [1, 11, 2, 3, 13]
    );
}

#[test]
fn addresses() {
    for (uri, scheme, host, port) in [
        ("http://shop_db", Scheme::Http, "shop_db", 80),
        ("HTTPS://[::1]/", Scheme::Https, "::1", 443),
        ("ws://localhost:81", Scheme::Http, "localhost", 81),
        ("h2c://127.0.0.1:82", Scheme::H2c, "127.0.0.1", 82),
    ] {
        let Target::Address(address) = route(&format!("breakerbox.routes:\n- uri: {uri}")).target
        else {
            panic!("{uri}")
        };
        assert_eq!(
            (address.scheme, address.host.as_str(), address.port),
            (scheme, host, port)
        );
    }
}

#[test]
fn services_ignore_case_and_own_addresses_win() {
    let config = sound(
        "spring.cloud.discovery.client.simple.instances:
  stock: [{uri: 'http://127.0.0.1:1'}, {host: localhost, port: 2, secure: true}]
  Orders: [{uri: '${UNSET}'}]
breakerbox.services.orders: http://127.0.0.1:3, http://127.0.0.1:4
breakerbox.routes: [{uri: 'lb://ORDERS:8080'}, {uri: 'lb:ws://stock'}]",
    );
    let addresses = |route: &Route| match &route.target {
        Target::Service(name) => config.services[name]
            .iter()
            .map(ToString::to_string)
            .collect::<Vec<_>>(),
        other => panic!("{other:?}"),
    };
    assert_eq!(
        addresses(&config.routes[0]),
        ["http://127.0.0.1:3", "http://127.0.0.1:4"]
    );
    assert_eq!(
        addresses(&config.routes[1]),
        ["http://127.0.0.1:1", "https://localhost:2"]
    );
}

#[test]
fn timeouts_come_from_the_route_then_the_upstream_keys_then_the_prefix() {
    let timeouts = |text: String| {
        let route = route(&text);
        (
            route.timeouts.response,
            route.timeouts.connect,
            route.introduces_clients,
        )
    };
    let client = "spring.cloud.gateway.httpclient: {response-timeout: 4s, connect-timeout: 700}\n";
    assert_eq!(timeouts(own("")), (Some(secs(30)), secs(5), true));
    assert_eq!(timeouts(spring("")), (None, secs(30), false));
    assert_eq!(
        timeouts(spring("") + client),
        (Some(secs(4)), ms(700), false)
    );
    assert_eq!(
        timeouts(spring("") + client + "breakerbox.upstream.response-timeout: 2s").0,
        Some(secs(2))
    );
    assert_eq!(
        timeouts(spring("metadata: {response-timeout: -1, connect-timeout: 200}") + client),
        (None, ms(200), false)
    );
}

#[test]
fn mvc_routes_take_the_timeouts_of_springs_http_client() {
    let mvc = spring("").replace("gateway.routes", "gateway.server.webmvc.routes");
    for client in [
        "http.client",
        "http.clients",
        "cloud.gateway.mvc.http-client",
    ] {
        let keys = format!("spring.{client}: {{read-timeout: 3s, connect-timeout: 2s}}");
        let route = route(&(mvc.clone() + &keys));
        assert_eq!(
            (route.timeouts.response, route.timeouts.connect),
            (Some(secs(3)), secs(2)),
            "{client}"
        );
    }
    let webflux = route(&(spring("") + "spring.http.client.read-timeout: 3s"));
    assert_eq!(webflux.timeouts.response, None);
}

#[test]
fn fallbacks_keep_their_body_exactly() {
    let config = sound(
        "breakerbox.fallbacks:\n- path: /f/**\n  status: BAD_GATEWAY\n  content-type: text/html\n  headers: {Retry-After: 9}\n  body: |\n    a\n     b\n",
    );
    let fallback = &config.fallbacks[0];
    assert_eq!(
        (
            fallback.status.unwrap().as_u16(),
            str::from_utf8(&fallback.body).unwrap()
        ),
        (502, "a\n b\n")
    );
    assert_eq!(
        [
            &fallback.headers["content-type"],
            &fallback.headers["retry-after"]
        ],
        ["text/html", "9"]
    );
}

#[test]
fn json_has_the_routes_with_errors_too() {
    let text = "resilience4j.circuitbreaker.instances.a: {slidingWindowSize: 10, waitDurationInOpenState: 10s}
breakerbox.breakers: {b: , c.preset: consecutive}
breakerbox.routes: [{id: broken, uri: lb://x}, {id: fine, uri: no://op}]";
    assert_eq!(ids(&load(text)), ["fine"]);
    assert_eq!(
        json("breakerbox.routes: [{id: '${ID}', uri: no://op}]")["routes"],
        json!(["${ID}"])
    );
    let report = json(text);
    assert_eq!(report["routes"], json!(["broken", "fine"]));
    let shape = |name: &str| {
        let keys = [
            "window",
            "size",
            "min_calls",
            "failure_rate",
            "cooldown_ms",
            "half_open",
        ];
        Value::from_iter(keys.map(|key| report["breakers"][name][key].clone()))
    };
    assert_eq!(shape("a"), json!(["count", 10, 10, 0.5, 10000, 10]));
    assert_eq!(shape("b"), json!(["time", 10000, 10, 0.5, 5000, 3]));
    assert_eq!(shape("c"), json!(["none", null, null, null, 5000, 1]));
    let problem = &report["problems"][0];
    assert_eq!(
        json!([problem["severity"], problem["file"], problem["line"]]),
        json!(["error", "app.yml", 3])
    );
}

#[test]
fn the_report_shows_effective_settings() {
    let report = sound(&own("predicates: [Path=/a/**], filters: [CircuitBreaker]")).to_string();
    let expected = "\
Gateway
  listen: 127.0.0.1:8080
Profiles
  default
Breakers
  r: Threshold: 50% of calls fail; Window: last 10 s, in 10 buckets; Minimum calls: 10; Failures in a row: 10, while calls are few; Cooldown: 5 s; \
Longest Retry-After: 60 s; Probes: 3, and none may fail; Probe lease: learned, up to 30 s; Abandoned after: learned
Routes, in match order
  r -> http://127.0.0.1:9001 (response timeout 30s)
    if Path /a/**
    CircuitBreaker: breaker r; failure statuses 5xx but 501 and 505
";
    assert_eq!(report, expected);
}

/// As `check` lists them.
fn conditions(config: &GatewayConfig) -> Vec<String> {
    let predicates = config.routes.iter().flat_map(|route| &route.predicates);
    predicates.map(ToString::to_string).collect()
}

#[test]
fn times_are_read_as_java_reads_them() {
    // The numbers are from `ZonedDateTime.parse` in Java 17.
    for (text, millis) in [
        (
            "2017-01-20T17:42:47.789-07:00[America/Denver]",
            1484959367789,
        ),
        (
            "2017-01-20T17:42:47.789+08:00[America/Denver]",
            1484905367789,
        ),
        ("2017-01-20T17:42+08:00[GMT+08:00]", 1484905320000),
        ("2017-01-20T17:42:47.123456789Z[UTC]", 1484934167123),
        ("9999-12-31T23:59:59Z", 253402300799000),
        ("1484959367789", 1484959367789),
    ] {
        let route = route(&own(&format!("predicates: ['After={text}']")));
        let [breakerbox_gateway::internals::Predicate::Time(span)] = &route.predicates[..] else {
            panic!("{text}");
        };
        assert_eq!(*span, millis..i64::MAX, "{text}");
    }
}

#[test]
fn predicates_are_read_in_every_form() {
    let between = "Between 2030-01-01T00:00:00Z and 2030-01-01T23:00:00Z";
    let networks = "RemoteAddr 10.0.0.1/32, fd00::/8";
    for (predicate, expected) in [
        (
            "'Between=2030-01-01T00:00Z, 2030-01-02T00:00+01:00'",
            between,
        ),
        (
            "{name: Between, args: {dateTime1: 1893456000000, datetime2: 2030-01-01T23:00:00Z}}",
            between,
        ),
        (
            "{name: Before, args.datetime: 0}",
            "Before 1970-01-01T00:00:00Z",
        ),
        ("Cookie=a", "Cookie a is present"),
        (
            "{name: Cookie, args: {name: a, regexp: 'b,c'}}",
            "Cookie a matches its pattern",
        ),
        ("'RemoteAddr=::ffff:10.0.0.1, fd00::/8'", networks),
        (
            "{name: RemoteAddr, args.sources: [10.0.0.1, 'fd00::/8']}",
            networks,
        ),
        (
            "{name: RemoteAddr, args.sources: '10.0.0.1, fd00::/8'}",
            networks,
        ),
        (
            "{name: RemoteAddr, args: {_genkey_0: 10.0.0.1, _genkey_1: 'fd00::/8'}}",
            networks,
        ),
        (
            "{name: XForwardedRemoteAddr, args: {sources: '::1', maxTrustedIndex: 2}}",
            "XForwardedRemoteAddr ::1/128, at 2 from the end",
        ),
        ("'Weight=a, 2'", "Weight 2 of 2 in a"),
        (
            "{name: Weight, args: {group: a, weight: 2}}",
            "Weight 2 of 2 in a",
        ),
        (
            "{name: Weight, args: {weight.group: a, weight.weight: 2}}",
            "Weight 2 of 2 in a",
        ),
        (
            "{name: Weight, args: {_genkey_0: a, _genkey_1: 2}}",
            "Weight 2 of 2 in a",
        ),
    ] {
        let text =
            own(&format!("predicates: [{predicate}]")) + "breakerbox.trusted-proxies: 10.0.0.1";
        assert_eq!(conditions(&sound(&text)), [expected]);
    }
}

#[test]
fn a_group_is_shared_out_among_the_routes_that_are_served() {
    let config = sound(
        "spring.cloud.gateway.routes:
- {id: a, uri: 'no://op', predicates: ['Weight=g,8']}
- {id: b, uri: 'no://op', predicates: ['Weight=h,5']}
- {id: c, uri: 'no://op', predicates: ['Weight=g,90'], enabled: false}
breakerbox.routes: [{uri: 'no://op', predicates: ['Weight=g,2']}]",
    );
    assert_eq!(
        conditions(&config),
        [
            "Weight 8 of 10 in g",
            "Weight 5 of 5 in h",
            "Weight 2 of 10 in g"
        ]
    );
}

#[test]
fn a_base_path_is_for_the_routes_of_its_own_gateway() {
    use breakerbox_config::Severity::{Error, Warning};
    let webflux = spring("");
    let mvc = webflux.replace("gateway.", "gateway.mvc.");
    for (routes, keys, expected) in [
        (&webflux, "spring.webflux.base-path: a/b/", "Path /a/b/**"),
        (&webflux, "spring.webflux.base-path: /", "Path /**"),
        (&webflux, "server.servlet.context-path: /a", "Path /**"),
        (&mvc, "server.servlet.context-path: /a", "Path /a/**"),
        (&mvc, "spring.webflux.base-path: /a", "Path /**"),
        (
            &own("predicates: [Path=/**]"),
            "spring.webflux.base-path: /a",
            "Path /**",
        ),
        (
            &webflux.replace("/**", "/ab"),
            "spring.webflux.base-path: /a",
            "Path /a/ab",
        ),
        (
            &webflux,
            "spring.webflux.base-path: /a\nbreakerbox.ignore-settings: spring.webflux.base-path",
            "Path /**",
        ),
    ] {
        assert_eq!(
            conditions(&sound(&format!("{routes}{keys}"))),
            [expected],
            "{keys}"
        );
    }

    let spelled_out = load(&(webflux.replace("/**", "/a/**") + "spring.webflux.base-path: /a"));
    assert_problems(&spelled_out.base, &[(Warning, 1, "is not added again")]);
    assert_eq!(conditions(&spelled_out), ["Path /a/**"]);

    let joined = load(&format!("{webflux}spring.webflux:\n  base-path:\u{a0}/a"));
    assert_problems(&joined.base, &[(Error, 2, "with a plain space")]);
    for (base, part) in [
        ("/a/**", "not a plain path"),
        ("/a/../b", "not a plain path"),
        ("http://a/b", "not a plain path"),
        (&"/a".repeat(129), "limit of 256 bytes"),
    ] {
        let config = load(&format!("{webflux}spring.webflux.base-path: {base}"));
        assert_problems(&config.base, &[(Error, 2, part)]);
    }
}
