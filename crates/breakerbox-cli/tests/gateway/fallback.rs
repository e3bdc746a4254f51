//! `fallbackUri`, and `forward:` targets.

use crate::support::{Gateway, Refusing, Upstream, route, wait_until};

const BREAKER: &str = "{name: CircuitBreaker, args: {name: b, fallbackUri: 'forward:/spare'}}";
const FIXED: &str = "breakerbox.fallbacks: [{path: /spare, status: 203, content-type: application/json, body: '[]'}]\n";

fn spare_route(uri: impl std::fmt::Display, filters: &str) -> String {
    format!(
        "- {{id: spare, order: -1, uri: '{uri}', predicates: [Path=/spare], filters: [{filters}]}}\n"
    )
}

#[test]
fn a_fixed_reply_answers_every_failure_and_an_open_circuit() {
    let dead = Refusing::new();
    for uri in [
        dead.to_string(),
        Upstream::hanging().to_string(),
        Upstream::answering(500, "oops").to_string(),
    ] {
        let gateway = Gateway::start(
            route(uri, BREAKER) + FIXED + "breakerbox.upstream.response-timeout: 300ms",
        );
        assert_eq!(
            gateway.connect().post("/", vec![0; 2 << 20]).summary(),
            (203, "[]")
        );
        gateway.steer("b", "FORCE_OPEN");
        let reply = gateway.get("/");
        assert_eq!(reply.summary(), (203, "[]"));
        assert_eq!(
            (reply.header("content-type"), reply.header("retry-after")),
            (Some("application/json"), None)
        );
        assert_eq!(
            gateway.metric("breakerbox_gateway_fallbacks_total", &[("route", "r")]),
            2
        );
    }
}

#[test]
fn a_fallback_route_gets_the_request_as_the_filter_saw_it() {
    let failing =
        Upstream::sending("HTTP/1.1 500 X\r\nset-cookie: a=b\r\ncontent-length: 4\r\n\r\noops");
    let spare = Upstream::answering(200, "spare");
    let filters = format!(
        "'AddRequestHeader=outer,1', {BREAKER}, 'AddRequestHeader=inner,1', 'AddResponseHeader=inner,1'"
    );
    let gateway =
        Gateway::start(route(&failing, &filters) + &spare_route(&spare, "FallbackHeaders"));
    let mut client = gateway.connect();
    client.write_head("PUT /orders?q=1", &["own: 1", "transfer-encoding: chunked"]);
    let reply = client
        .write_chunk("pay")
        .write_chunk("load")
        .write_chunk("")
        .read()
        .unwrap();
    assert_eq!(
        (
            reply.summary(),
            reply.header("set-cookie"),
            reply.header("inner")
        ),
        ((200, "spare"), None, None)
    );
    let seen = spare.last();
    assert_eq!(
        (seen.line.as_str(), seen.text()),
        ("PUT /spare?q=1 HTTP/1.1", "payload")
    );
    assert_eq!(
        ["own", "outer", "inner"].map(|name| seen.header(name)),
        [Some("1"), Some("1"), None]
    );
    assert_eq!(seen.header("x-forwarded-for"), Some("127.0.0.1"));
    assert_eq!(
        seen.header("execution-exception-message"),
        Some("500 Internal Server Error")
    );

    gateway.steer("b", "FORCE_OPEN");
    gateway.get("/");
    assert!(
        spare
            .last()
            .header("root-cause-exception-type")
            .unwrap()
            .ends_with("CallNotPermittedException")
    );
}

#[test]
fn a_body_too_large_to_keep_falls_back_only_if_it_was_never_sent() {
    let (dead, failing, spare) = (
        Refusing::new(),
        Upstream::answering(500, "oops"),
        Upstream::ok(),
    );
    for limit in ["replay-per-request", "replay-total"] {
        let rest = spare_route(&spare, "") + &format!("breakerbox.limits.{limit}: 1KB");
        let gateway = Gateway::start(route(&failing, BREAKER) + &rest);
        for _ in 0..3 {
            assert_eq!(gateway.connect().post("/", [1; 1024]).status(), 200);
        }
        assert_eq!(
            gateway.connect().post("/", [1; 1025]).summary(),
            (500, "oops")
        );
        assert_eq!(failing.last().body, [1; 1025]);
        assert_eq!(
            Gateway::start(route(&dead, BREAKER) + &rest)
                .connect()
                .post("/", [1; 1025])
                .status(),
            200
        );
        assert_eq!(spare.last().body, [1; 1025]);
    }
}

#[test]
fn a_path_that_nothing_serves_is_as_no_fallback() {
    let failing = Upstream::answering(500, "oops");
    assert_eq!(
        Gateway::start(route(&failing, BREAKER)).get("/").summary(),
        (500, "oops")
    );
    assert_eq!(failing.count(), 1);
}

#[test]
fn loops_are_cut() {
    let failing = Upstream::answering(500, "oops");
    let back = "{name: CircuitBreaker, args: {name: c, fallbackUri: 'forward:/'}}";
    let gateway = Gateway::start(route(&failing, BREAKER) + &spare_route(&failing, back));
    assert_eq!(gateway.get("/").summary(), (500, "oops"));
    assert_eq!(failing.count(), 2);
    let gateway = Gateway::start(route("forward:/spare", "") + &spare_route("forward:/", ""));
    assert_eq!(gateway.get("/").status(), 404);
}

#[test]
fn a_route_can_forward_to_a_fixed_reply_which_clients_cannot_ask_for() {
    let gateway = Gateway::start(format!(
        "breakerbox.routes: [{{uri: 'forward:/spare', predicates: [Path=/a]}}]\n{FIXED}"
    ));
    assert_eq!(gateway.get("/a").summary(), (203, "[]"));
    assert_eq!(gateway.get("/spare").status(), 404);
}

#[test]
fn a_discarded_reply_gives_back_or_closes_its_connection() {
    let (whole, endless) = (
        Upstream::answering(500, "oops"),
        Upstream::sending("HTTP/1.1 500 X\r\ncontent-length: 99\r\n\r\nab"),
    );
    for upstream in [&whole, &endless] {
        let gateway = Gateway::start(route(upstream, BREAKER) + FIXED);
        let mut client = gateway.connect();
        (0..5).for_each(|_| assert_eq!(client.ask("GET /", &[]).status(), 203));
        if std::ptr::eq(upstream, &endless) {
            wait_until("all are closed", || upstream.closed() == 5);
        }
    }
    assert_eq!(whole.opened(), 1);
}

#[test]
fn a_route_for_every_path_hides_no_fixed_reply() {
    let failing = Upstream::answering(500, "oops");
    let gateway = Gateway::start(route(&failing, BREAKER) + "- {uri: 'no://op'}\n" + FIXED);
    assert_eq!(gateway.get("/").summary(), (203, "[]"));
}
