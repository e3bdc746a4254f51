//! Asking another service whether a request may pass.

use crate::support::{Gateway, Refusing, Upstream, reply, route, wait_until};

const BREAKER: &str = "{name: CircuitBreaker, args: {name: b, fallbackUri: 'forward:/spare'}}";
const FALLBACK: &str = "breakerbox.fallbacks: [{path: /spare, body: private}]\n";

/// Answers with the status that the request's `Authorization` names.
fn service() -> Upstream {
    Upstream::new(|request, _, wire| {
        let status = request.header("authorization").unwrap_or("401");
        let headers =
            "x-user: ada\r\nx-other: 1\r\nlocation: /login\r\nset-cookie: a=1\r\nset-cookie: b=2";
        wire.write(format!(
            "HTTP/1.1 {status} X\r\n{headers}\r\ncontent-length: 4\r\n\r\nsaid"
        ));
    })
}

#[test]
fn a_2xx_admits_with_the_named_headers() {
    let (auth, upstream) = (service(), Upstream::ok());
    let filters = format!("StripPrefix=1, 'ForwardAuth={auth}/verify?k=1,X-User,X-Role'");
    let gateway = Gateway::start(route(&upstream, &filters));
    let headers = [
        "authorization: 200",
        "content-length: 5",
        "x-user: root",
        "x_role: root",
        "x-forwarded-for: 127.9.9.9",
        "x-forwarded-uri: /open",
        "x-original-url: /open",
        "if-none-match: *",
        "x-request-id: r-1",
    ];
    let mut wire = gateway.connect();
    wire.write_head("POST /open/..//%61dmin;x/a%2Fé?q=1", &headers);
    assert_eq!(wire.write("hello").read().unwrap().summary(), (200, "ok"));

    let asked = auth.last();
    assert_eq!(asked.line, "GET /verify?k=1 HTTP/1.1");
    for (name, value) in [
        ("authorization", Some("200")),
        ("host", Some(&*auth.address.to_string())),
        ("x-forwarded-method", Some("POST")),
        ("x-forwarded-uri", Some("/admin/a%2Fé?q=1")),
        ("x-original-uri", Some("/admin/a%2Fé?q=1")),
        ("x-forwarded-host", Some("gateway.test")),
        ("x-forwarded-proto", Some("http")),
        ("x-forwarded-for", Some("127.0.0.1")),
        ("x-request-id", Some("r-1")),
        ("x-original-url", None),
        ("x-user", None),
        ("content-length", None),
        ("if-none-match", None),
    ] {
        assert_eq!(asked.header(name), value, "{name}");
    }
    let sent = upstream.last();
    assert_eq!(sent.text(), "hello");
    let identity = ["x-user", "x-role", "x_role", "x-other"].map(|name| sent.header(name));
    assert_eq!(identity, [Some("ada"), None, None, None]);
}

#[test]
fn no_client_can_name_its_own_address_to_the_service() {
    let (auth, upstream) = (service(), Upstream::ok());
    let routes = route(&upstream, &format!("'ForwardAuth={auth}'"));
    let forged = [
        "x-real-ip: 10.1.2.3",
        "x_real_ip: 10.1.2.3",
        "true-client-ip: 10.1.2.3",
        "x-forwarded-for: 10.1.2.3, 192.0.2.7",
    ];
    for (trusted, client) in [("[]", "127.0.0.1"), ("[127.0.0.1]", "192.0.2.7")] {
        let gateway = Gateway::start(format!("breakerbox.trusted-proxies: {trusted}\n{routes}"));
        gateway.ask("GET /", &forged);
        let asked = auth.last();
        assert_eq!(
            ["x-real-ip", "x-forwarded-for"].map(|it| asked.header(it)),
            [Some(client); 2]
        );
        assert!(!format!("{asked:?}").contains("10.1.2.3"), "{asked:?}");
    }
}

#[test]
fn where_host_decides_what_is_served_the_service_is_told_that_host() {
    let (auth, upstream) = (service(), Upstream::ok());
    let filter = format!("'ForwardAuth={auth}'");
    for (routes, told) in [
        (route(&upstream, &filter), "public.test"),
        (
            route(&upstream, &filter).replace("Path=/**", "Host=*.test"),
            "gateway.test",
        ),
        (
            route(&upstream, &format!("{filter}, PreserveHostHeader")),
            "gateway.test",
        ),
    ] {
        let gateway = Gateway::start(format!("breakerbox.trusted-proxies: [127.0.0.1]\n{routes}"));
        gateway.ask(
            "GET /a",
            &["x-forwarded-host: public.test", "x-forwarded-uri: /open"],
        );
        let asked = auth.last();
        assert_eq!(
            ["x-forwarded-host", "x-forwarded-uri"].map(|it| asked.header(it)),
            [Some(told), Some("/a")]
        );
    }
}

#[test]
fn a_renewed_session_goes_to_the_client_whatever_the_upstream_does() {
    let (auth, down) = (service(), Refusing::new());
    let setting = Upstream::sending("HTTP/1.1 204 X\r\nset-cookie: c=3\r\n\r\n");
    for (uri, cookies) in [
        (setting.to_string(), &["a=1", "b=2", "c=3"][..]),
        (down.to_string(), &["a=1", "b=2"]),
    ] {
        let gateway = Gateway::start(route(
            uri,
            &format!("'ForwardAuth={auth},Set-Cookie,X-User'"),
        ));
        assert_eq!(
            gateway
                .ask("GET /", &["authorization: 200"])
                .all("set-cookie"),
            cookies
        );
    }
    assert_eq!(
        ["set-cookie", "x-user"].map(|it| setting.last().all(it).len()),
        [0, 1]
    );
}

#[test]
fn any_other_reply_goes_to_the_client_and_to_no_fallback() {
    let (auth, upstream) = (service(), Upstream::ok());
    // The breaker of a route that forwards is outside all that the other route does.
    let routes = route(
        &upstream,
        &format!("{BREAKER}, Retry=2, 'ForwardAuth={auth}'"),
    ) + &format!(
        "- {{uri: 'forward:/a', order: -1, predicates: [Path=/outer], filters: [{BREAKER}]}}\n"
    );
    let gateway = Gateway::start(FALLBACK.to_owned() + &routes);
    for path in ["GET /a", "GET /outer"] {
        for status in [302, 401, 403, 500] {
            let answer = gateway.ask(path, &[&format!("authorization: {status}")]);
            assert_eq!(answer.summary(), (status, "said"));
            assert_eq!(answer.header("location"), Some("/login"));
            assert_eq!(answer.all("set-cookie"), ["a=1", "b=2"]);
        }
    }
    assert_eq!((auth.count(), upstream.count()), (8, 0));
    gateway.expect_calls("b", [0, 0, 4]);
    gateway.expect_calls(&format!("auth@{}", auth.address), [6, 2, 0]);
    gateway.steer("b", "FORCE_OPEN");
    assert_eq!(gateway.get("/a").status(), 401);
    assert_eq!(
        gateway.ask("GET /a", &["authorization: 200"]).text(),
        "private"
    );
}

#[test]
fn a_failure_refuses_and_opens_its_own_breaker() {
    let (down, hung, upstream) = (Refusing::new(), Upstream::hanging(), Upstream::ok());
    let stalled = Upstream::sending("HTTP/1.1 200 OK\r\ncontent-length: 9\r\n\r\nhalf");
    for auth in [down.to_string(), hung.to_string(), stalled.to_string()] {
        let filter = format!(
            "{{name: ForwardAuth, args: {{uri: '{auth}/?k=hush', timeout: 20ms, name: auth}}}}"
        );
        let gateway = Gateway::start(
            FALLBACK.to_owned() + &route(&upstream, &format!("{BREAKER}, {filter}")),
        );
        wait_until("it opens", || {
            assert_eq!(gateway.get("/").status(), 503);
            gateway.state("auth") == "OPEN"
        });
        assert!(gateway.get("/").header("retry-after").is_some());
        gateway.expect_calls("b", [0, 0, 0]);
        gateway.wait_for_log("upstream failed", 1);
        assert!(!gateway.log().contains("hush"));
    }
    assert_eq!(upstream.count(), 0);
}

#[test]
fn a_hang_counts_though_the_client_leaves() {
    let (hung, upstream) = (Upstream::hanging(), Upstream::ok());
    let filter =
        format!("{{name: ForwardAuth, args: {{uri: '{hung}', timeout: 500ms, name: auth}}}}");
    let gateway = Gateway::start(route(&upstream, &filter));
    let mut wire = gateway.connect();
    wire.write_head("GET /", &[]);
    hung.wait_for(1);
    wire.close();
    gateway.expect_calls("auth", [0, 1, 0]);
}

#[test]
fn a_long_body_is_left_out() {
    let auth = Upstream::new(|_, number, wire| {
        wire.write(reply([200, 403][number], &"x".repeat(300_000)));
    });
    let upstream = Upstream::ok();
    let gateway = Gateway::start(route(&upstream, &format!("'ForwardAuth={auth}'")));
    assert_eq!(gateway.get("/").summary(), (200, "ok"));
    assert_eq!(gateway.get("/").summary(), (403, ""));
}

#[test]
fn a_time_limit_that_ends_while_it_is_asked_starts_no_fallback() {
    let hung = Upstream::hanging();
    let breaker = BREAKER.replace("name: b,", "name: b, timeout: 20ms,");
    let routes = route("no://op", &format!("'ForwardAuth={hung}'"))
        + &format!(
            "- {{uri: 'forward:/a', order: -1, predicates: [Path=/outer], filters: [{breaker}]}}\n"
        );
    let gateway = Gateway::start(FALLBACK.to_owned() + &routes);
    assert_eq!(gateway.get("/outer").status(), 503);
    gateway.expect_calls("b", [0, 0, 1]);
}

#[test]
fn on_a_fallbacks_route_it_is_asked_about_the_clients_credentials_again() {
    let auth = Upstream::sending("HTTP/1.1 204 X\r\nauthorization: inner\r\n\r\n");
    let (down, spare) = (Refusing::new(), Upstream::ok());
    let gateway = Gateway::start(format!(
        "breakerbox.default-filters: ['ForwardAuth={auth},Authorization']\n{}- {{uri: '{spare}'}}\n",
        route(&down, BREAKER)
    ));
    assert_eq!(gateway.ask("GET /", &["authorization: outer"]).text(), "ok");
    let asked = auth.requests();
    assert_eq!(
        Vec::from_iter(asked.iter().map(|it| it.header("authorization"))),
        [Some("outer"); 2]
    );
    assert_eq!(spare.last().header("authorization"), Some("inner"));
}

#[test]
fn later_filters_leave_the_services_refusal_alone() {
    let (auth, upstream) = (service(), Upstream::ok());
    let filters = format!(
        "'ForwardAuth={auth}', RemoveResponseHeader=Location, 'AddResponseHeader=X-Member,1'"
    );
    let refusal = Gateway::start(route(&upstream, &filters)).ask("GET /", &["authorization: 302"]);
    assert_eq!(
        ["location", "x-member"].map(|name| refusal.header(name)),
        [Some("/login"), None]
    );
}
