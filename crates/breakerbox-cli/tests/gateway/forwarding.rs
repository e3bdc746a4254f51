//! Who the client is, and what it asked for, with and without proxies before the gateway.

use std::net::{Ipv4Addr, Ipv6Addr, TcpListener};

use crate::support::{Gateway, Upstream, Wire, route, spring_route};

const TRUSTED: &str = "breakerbox.trusted-proxies: [127.0.0.1, 10.0.0.0/8]\n";

#[test]
fn only_a_trusted_peer_can_name_an_address_a_scheme_or_a_url() {
    let upstream = Upstream::ok();
    let names = "X-Real-IP X_Real_IP x.real.ip True-Client-IP CF-Connecting-IP X-Client-IP Client-IP \
        X_Forwarded_For X-Forwarded X-Forwarded-Ssl X-Forwarded-Client-Cert-With-A-Long-Name Forwarded-For \
        X-Original-URL X-Rewrite-URL X-Original-Forwarded-For X-Url-Scheme Front-End-Https X-Host SCRIPT_NAME";
    let headers = Vec::from_iter(names.split(' ').map(|name| format!("{name}: forged")));
    let mut headers = Vec::from_iter(headers.iter().map(String::as_str));
    let forged = headers.len();
    headers.extend(["x-original-filename: kept", "x-real-ip-lookup: kept"]);
    for (keys, passed) in [("", 0), (TRUSTED, forged)] {
        for routes in [route(&upstream, ""), spring_route(&upstream, "")] {
            Gateway::start(keys.to_owned() + &routes).ask("GET /", &headers);
            let count = |text| {
                upstream
                    .last()
                    .headers
                    .iter()
                    .filter(|it| it.1 == text)
                    .count()
            };
            assert_eq!([count("forged"), count("kept")], [passed, 2]);
        }
    }
}

#[test]
fn cors_the_auth_service_and_the_upstream_agree_on_what_the_client_asked_for() {
    let (auth, upstream) = (Upstream::ok(), Upstream::ok());
    let cors = "breakerbox.cors.allowed-origins: [https://other.test]\n";
    let routes = route(&upstream, &format!("'ForwardAuth={auth}'"));
    let gateway = Gateway::start([TRUSTED, cors, &routes].concat());
    for (sent, client, origin, port) in [
        ("", "127.0.0.1", "http://gateway.test", "80"),
        (
            "x-real-ip: 192.0.2.1",
            "192.0.2.1",
            "http://gateway.test",
            "80",
        ),
        (
            "x-forwarded-proto: https",
            "127.0.0.1",
            "https://gateway.test",
            "443",
        ),
        (
            "x-forwarded-proto: https|x-forwarded-port: 80",
            "127.0.0.1",
            "https://gateway.test",
            "443",
        ),
        (
            "x-forwarded-proto: https|x-forwarded-port: 8443",
            "127.0.0.1",
            "https://gateway.test:8443",
            "8443",
        ),
        (
            "x-forwarded-host: shop.test|x-forwarded-port: 81",
            "127.0.0.1",
            "http://shop.test:81",
            "81",
        ),
        (
            "x-forwarded-host: [::1]:82|x-forwarded-port: 81",
            "127.0.0.1",
            "http://[::1]:82",
            "82",
        ),
        (
            "x-forwarded-host: shop.test:8000|x-forwarded-port: 80",
            "127.0.0.1",
            "http://shop.test:8000",
            "8000",
        ),
        (
            "x-forwarded-host: evil.test/a",
            "127.0.0.1",
            "http://gateway.test",
            "80",
        ),
        (
            "forwarded: Proto=https;Host=\"shop.test:8443\"",
            "127.0.0.1",
            "https://shop.test:8443",
            "8443",
        ),
        (
            "forwarded: proto=https;host=shop.test|x-forwarded-for: 192.0.2.1",
            "192.0.2.1",
            "https://shop.test",
            "443",
        ),
        // Two trusted proxies, and before them what the client has made up.
        (
            "forwarded: for=10.0.0.9;host=evil.test, for=192.0.2.1;proto=https;host=shop.test, for=10.0.0.2;proto=http;host=inner",
            "192.0.2.1",
            "https://shop.test",
            "443",
        ),
        (
            "x-forwarded-for: 10.0.0.9, 192.0.2.1, 10.0.0.2|x-forwarded-host: evil.test, shop.test, inner|x-forwarded-proto: https, http",
            "192.0.2.1",
            "https://shop.test",
            "443",
        ),
        (
            "x-forwarded-proto: http|forwarded: proto=https;host=evil.test",
            "127.0.0.1",
            "http://gateway.test",
            "80",
        ),
    ] {
        let from = |origin: &str| {
            let origin = format!("origin: {origin}");
            let headers = Vec::from_iter(sent.split_terminator('|').chain([&*origin]));
            gateway.ask("POST /", &headers).status()
        };
        assert_eq!(
            [from(origin), from("https://evil.test")],
            [200, 403],
            "{sent}"
        );
        let (scheme, host) = origin.split_once("://").unwrap();
        for seen in [auth.last(), upstream.last()] {
            let told =
                ["proto", "host", "port"].map(|it| seen.header(&format!("x-forwarded-{it}")));
            assert_eq!(told, [scheme, host, port].map(Some), "{sent}");
        }
        assert_eq!(auth.last().header("x-real-ip"), Some(client), "{sent}");
    }
}

#[test]
fn springs_routes_send_lists_and_a_filter_has_the_last_word() {
    let upstream = Upstream::ok();
    for (routes, expected) in [
        (spring_route(&upstream, ""), "https,http"),
        (
            route(&upstream, "'SetRequestHeader=X-Forwarded-Proto,wss'"),
            "wss",
        ),
    ] {
        Gateway::start(TRUSTED.to_owned() + &routes).ask("GET /", &["x-forwarded-proto: https"]);
        assert_eq!(upstream.last().header("x-forwarded-proto"), Some(expected));
    }
    Gateway::start(route(
        &upstream,
        "'AddRequestHeader=X-Forwarded-Proto,https'",
    ))
    .get("/");
    assert_eq!(upstream.last().header("x-forwarded-proto"), Some("https"));
}

#[test]
fn an_ipv6_network_has_one_bucket() {
    for (key, header) in [
        ("client-ip", "x-forwarded-for"),
        ("header:X-Real-IP", "x-real-ip"),
    ] {
        let limiter = format!(
            "{{name: RequestRateLimiter, args: {{key-resolver: '{key}', redis-rate-limiter: \
             {{replenishRate: 1, burstCapacity: 3600, requestedTokens: 3600}}}}}}"
        );
        let gateway = Gateway::start(TRUSTED.to_owned() + &route("no://op", &limiter));
        for (client, status) in [
            ("2001:db8::1", 200),
            ("2001:db8::ffff:0:0:2", 429),
            ("2001:db8:0:1::1", 200),
            ("192.0.2.1", 200),
            ("::ffff:192.0.2.1", 429),
            ("64:ff9b::192.0.2.1", 429),
            ("64:ff9b::192.0.2.2", 200),
        ] {
            let answer = gateway.ask("GET /", &[&format!("{header}: {client}")]);
            assert_eq!(answer.status(), status, "{key} {client}");
        }
    }
}

#[test]
fn every_interface_is_ipv4_and_ipv6_where_the_host_has_both() {
    let ports = "breakerbox: {listen: ':0', admin: {listen: ':0', token: t}}\n";
    let gateway = Gateway::start(
        ports.to_owned() + &route("no://op", "").replace("Path=/**", "'RemoteAddr=127.0.0.1,::1'"),
    );
    let has_ipv6 = TcpListener::bind((Ipv6Addr::LOCALHOST, 0)).is_ok();
    let ipv6 = has_ipv6.then_some(Ipv6Addr::LOCALHOST.into());
    for ip in ipv6.into_iter().chain([Ipv4Addr::LOCALHOST.into()]) {
        for port in [gateway.address.port(), gateway.admin.port()] {
            let mut wire = Wire::connect(std::net::SocketAddr::new(ip, port));
            assert_eq!(wire.ask("GET /readyz", &[]).status(), 200, "{ip} {port}");
        }
    }
}
