//! Predicates on time, cookies, addresses and weights.

use std::collections::BTreeMap;
use std::time::{SystemTime, UNIX_EPOCH};

use crate::support::{Gateway, Upstream, wait_until};

/// A route for `/0`, `/1` and so on, each with one of `predicates`.
fn start(predicates: &[&str], keys: &str) -> Gateway {
    let routes = predicates.iter().enumerate();
    let routes =
        routes.map(|(at, it)| format!("- {{uri: 'no://op', predicates: [Path=/{at}, {it}]}}\n"));
    Gateway::start(format!(
        "{keys}\nbreakerbox.routes:\n{}",
        String::from_iter(routes)
    ))
}

fn holds(gateway: &Gateway, number: usize, headers: &[&str]) -> bool {
    let status = gateway.ask(&format!("GET /{number}"), headers).status();
    assert!(matches!(status, 200 | 404), "{status}");
    status == 200
}

#[test]
fn times_are_compared_with_that_of_each_request() {
    let now = || {
        SystemTime::now()
            .duration_since(UNIX_EPOCH)
            .unwrap()
            .as_millis()
    };
    let (past, future) = (
        "2017-01-20T17:42:47.789-07:00[America/Denver]",
        "9999-12-31T23:59:59Z",
    );
    let soon = now() + 500;
    let predicates = [
        format!("'After={past}'"),
        format!("'After={future}'"),
        format!("'Before={past}'"),
        format!("'Before={future}'"),
        format!("'Between={past}, {future}'"),
        format!("'Between=0, {past}'"),
        format!("After={soon}"),
    ];
    let gateway = start(&predicates.each_ref().map(String::as_str), "");
    let held = [0, 1, 2, 3, 4, 5].map(|number| holds(&gateway, number, &[]));
    assert_eq!(held, [true, false, false, true, true, false]);
    wait_until("the route begins", || holds(&gateway, 6, &[]));
    assert!(now() >= soon);
}

#[test]
fn a_cookie_has_its_whole_name_and_value() {
    let gateway = start(&["'Cookie=kind, ch.p'", "Cookie=kind"], "");
    for (headers, expected) in [
        (&["cookie: kind=chip"][..], [true, true]),
        (&["cookie: a=1;kind=\"chop\"; b=2"], [true, true]),
        (&["cookie: kind=oat", "cookie: kind=chip"], [true, true]),
        (&["cookie: kind=chips"], [false, true]),
        (&["cookie: kind=\""], [false, true]),
        (
            &["cookie: Kind=chip; kinds=chip; unkind=chip; a=kind=chip"],
            [false, false],
        ),
        (&[], [false, false]),
    ] {
        assert_eq!(
            [0, 1].map(|it| holds(&gateway, it, headers)),
            expected,
            "{headers:?}"
        );
    }
}

const ADDRESSES: [&str; 5] = [
    "'RemoteAddr=fd00::/8, 127.0.0.9/24'",
    "RemoteAddr=192.0.2.0/24",
    "XForwardedRemoteAddr=127.0.0.1",
    "'XForwardedRemoteAddr=192.0.2.0/24, 2001:db8::/32'",
    "{name: XForwardedRemoteAddr, args: {sources: 192.0.2.0/24, maxTrustedIndex: 2}}",
];

const FOLLOWS: &str = "server.forward-headers-strategy: native";

fn addresses_held(gateway: &Gateway, headers: &[&str]) -> Vec<usize> {
    Vec::from_iter((0..ADDRESSES.len()).filter(|it| holds(gateway, *it, headers)))
}

#[test]
fn a_client_cannot_choose_its_address() {
    for keys in ["", FOLLOWS] {
        let gateway = start(
            &ADDRESSES,
            &format!("breakerbox.trusted-proxies: 10.0.0.1\n{keys}"),
        );
        let claims = ["x-forwarded-for: 192.0.2.1", "forwarded: for=192.0.2.1"];
        assert_eq!(addresses_held(&gateway, &claims), [0, 2]);
    }
}

#[test]
fn a_trusted_proxy_names_the_client() {
    let trust = "breakerbox.trusted-proxies: 127.0.0.1";
    let gateway = start(&ADDRESSES, trust);
    for (headers, expected) in [
        (&[][..], &[0, 2][..]),
        (&["x-forwarded-for: 192.0.2.1"], &[0, 3, 4]),
        (&["x-forwarded-for: 198.51.100.1, 2001:db8::1"], &[0, 3]),
        (&["x-forwarded-for: 192.0.2.1, 198.51.100.1"], &[0, 4]),
        (
            &[
                "x-forwarded-for: 192.0.2.1",
                "x-forwarded-for: 198.51.100.1",
            ],
            &[0, 4],
        ),
        (&["x-forwarded-for: 192.0.2.1, 198.51.100.1, unknown"], &[0]),
    ] {
        assert_eq!(addresses_held(&gateway, headers), expected, "{headers:?}");
    }

    let gateway = start(&ADDRESSES[..2], &format!("{trust}\n{FOLLOWS}"));
    assert_eq!(
        addresses_held(&gateway, &["x-forwarded-for: 192.0.2.1"]),
        [1]
    );
    assert_eq!(
        addresses_held(&gateway, &["x-forwarded-for: 192.0.2.1, 198.51.100.1"]),
        [0; 0]
    );
}

#[test]
fn each_request_draws_once_for_each_group() {
    let gateway = Gateway::start(
        "breakerbox.routes:
- {uri: 'no://op', predicates: ['Weight=none,0'], filters: [SetStatus=500]}
- {uri: 'no://op', predicates: ['Weight=outer,0'], filters: [SetStatus=500]}
- {uri: 'no://op', predicates: [Path=/inner, 'Weight=inner,1'], filters: [SetStatus=201]}
- {uri: 'no://op', predicates: [Path=/inner, 'Weight=inner,1'], filters: [SetStatus=202]}
- {uri: 'forward:/inner', predicates: ['Weight=outer,1']}
- {uri: 'no://op', predicates: ['Weight=outer,3']}",
    );
    let (mut wire, mut counts) = (gateway.connect(), BTreeMap::new());
    for _ in 0..1_600 {
        *counts.entry(wire.ask("GET /", &[]).status()).or_insert(0) += 1;
    }
    // A draw for each route would leave some requests with none, and one for both groups no 202.
    assert_eq!(Vec::from_iter(counts.keys().copied()), [200, 201, 202]);
    // Seven standard deviations.
    for status in [201, 202] {
        assert!((107..293).contains(&counts[&status]), "{counts:?}");
    }
}

#[test]
fn springs_routes_are_below_the_base_path() {
    let upstream = Upstream::ok();
    for (prefix, key) in [
        ("webflux", "spring.webflux.base-path"),
        ("webmvc", "server.servlet.context-path"),
    ] {
        let gateway = Gateway::start(format!(
            "{key}: /shop/eu
spring.cloud.gateway.server.{prefix}.routes:
- {{uri: '{upstream}', predicates: [Path=/a/**]}}
- {{uri: '{upstream}', predicates: [Path=/b/**], filters: [StripContextPath, StripPrefix=1]}}
- {{uri: '{upstream}', predicates: [Method=POST]}}
breakerbox.routes: [{{uri: '{upstream}', predicates: [Path=/own]}}]"
        ));
        for (line, expected) in [
            ("GET /shop/eu/a/1", Some("/shop/eu/a/1")),
            ("GET /shop/eu/b/1", Some("/1")),
            ("POST /shop/eu", Some("/shop/eu")),
            ("GET /own", Some("/own")),
            ("GET /a/1", None),
            ("POST /shop/europe", None),
            ("POST /shop/eu/../a", None),
        ] {
            let sent = (gateway.ask(line, &[]).status() != 404).then(|| upstream.last());
            assert_eq!(
                sent.as_ref().map(|it| it.target()),
                expected,
                "{key} {line}"
            );
        }
    }
}
