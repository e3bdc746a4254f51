//! The RequestRateLimiter filter.

use crate::support::{Gateway, limiter, route};

#[test]
fn the_rate_limiter_has_a_bucket_for_each_key() {
    let gateway = Gateway::start(route(
        "no://op",
        &format!("CircuitBreaker=b, {}", limiter("header:user")),
    ));
    let replies = ["user: a", "user: a", "user: a", "user: b", "other: a"]
        .map(|header| gateway.ask("GET /", &[header]));
    assert_eq!(
        replies.each_ref().map(|reply| reply.status()),
        [200, 200, 429, 200, 403]
    );
    let limits = [
        "remaining",
        "replenish-rate",
        "burst-capacity",
        "requested-tokens",
    ];
    assert_eq!(
        limits.map(|name| replies[0].header(&format!("x-ratelimit-{name}")).unwrap()),
        ["1000", "1", "2000", "1000"]
    );
    assert!(
        replies[2]
            .header("retry-after")
            .unwrap()
            .parse::<u32>()
            .unwrap()
            > 900
    );
    gateway.expect_calls("b", [3, 0, 2]);
}

#[test]
fn spellings_of_one_key_share_a_bucket() {
    for (key, targets) in [
        ("query:u", ["/?u=a", "/x?u=%61", "/?v&u=a", "/?u=b"]),
        ("path", ["/a", "/%61?q", "/./a", "/b"]),
        ("path", ["/a/b;1", "/a;2/b", "//a/;3/b/", "/a/c"]),
    ] {
        let gateway = Gateway::start(route("no://op", &limiter(key)));
        assert_eq!(
            targets.map(|target| gateway.get(target).status()),
            [200, 200, 429, 200],
            "{key}"
        );
    }
}

#[test]
fn client_ip_believes_only_what_trusted_proxies_added() {
    let headers = [
        "x-forwarded-for: 1.1.1.1, 2.2.2.2",
        "x-forwarded-for: 9.9.9.9, 2.2.2.2, 10.0.0.1",
        "forwarded: for=\"2.2.2.2:80\"",
        "x-forwarded-for: 3.3.3.3",
    ];
    for (trusted, last) in [("[]", 429), ("[127.0.0.1, 10.0.0.0/8]", 200)] {
        let gateway = Gateway::start(
            route("no://op", &limiter("client-ip")) + "breakerbox.trusted-proxies: " + trusted,
        );
        assert_eq!(
            headers.map(|header| gateway.ask("GET /", &[header]).status()),
            [200, 200, 429, last]
        );
    }
}

#[test]
fn a_limiter_by_address_warns_once_of_a_proxy_that_is_not_trusted() {
    let gateway = Gateway::start(route("no://op", &limiter("client-ip")));
    gateway.get("/");
    gateway.reload(route("no://op", &limiter("client-ip")));
    assert!(gateway.logged("not trusted").is_empty());
    for _ in 0..2 {
        gateway.ask("GET /", &["x-forwarded-for: 1.1.1.1"]);
    }
    gateway.reload(route("no://op", ""));
    let warnings = gateway.logged("not trusted");
    assert!(
        matches!(&warnings[..], [one] if one["peer"] == "127.0.0.1"),
        "{warnings:?}"
    );
}
