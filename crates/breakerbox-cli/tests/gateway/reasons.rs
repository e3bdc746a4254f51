//! Each reply that the gateway makes has a reason, in the access log and in `Proxy-Status`.

use http_body_util::BodyExt;
use hyper::{HeaderMap, Request, Response};
use serde_json::Value;

use crate::support::http2::{body, client, run, serve, stream};
use crate::support::load::{holding, pile_up};
use crate::support::{Gate, Gateway, Message, Refusing, Upstream, reply, route, wait_until};

const FALLBACK: &str = "breakerbox.fallbacks: [{path: /f, body: spare}]\n";
const BREAKER: &str = "{name: CircuitBreaker, args: {name: b, fallbackUri: 'forward:/f'}}";

pub(crate) fn logging(yaml: String) -> Gateway {
    Gateway::start(yaml + "breakerbox.access-log: true\n")
}

fn line_of(gateway: &Gateway, reply: &Message) -> Value {
    let id = reply.header("x-request-id").unwrap();
    let find = || {
        gateway
            .logged("request")
            .into_iter()
            .find(|it| it["id"] == id && it["status"].is_u64())
    };
    wait_until("the request is logged", || find().is_some());
    find().unwrap()
}

/// Checks the header, and returns the line.
#[track_caller]
fn expect(gateway: &Gateway, reply: &Message, error: &str, reason: &str) -> Value {
    let header = format!("breakerbox; error={error}; details=\"{reason}\"");
    assert_eq!(reply.all("proxy-status"), [header]);
    let line = line_of(gateway, reply);
    assert_eq!(line["reason"], reason, "{line}");
    line
}

#[track_caller]
pub(crate) fn expect_refusal(gateway: &Gateway, reply: &Message, error: &str, by: &str) -> Value {
    let line = expect(gateway, reply, error, by.split(':').next().unwrap());
    assert_eq!([&line["outcome"], &line["refused_by"]], ["refused", by]);
    assert_eq!(
        (&line["instance"], &line["upstream"]),
        (&Value::Null, &"none".into())
    );
    line
}

/// Each attempt's instance and result.
fn attempts(line: &Value) -> Vec<[&str; 2]> {
    let attempts = line["attempts"].as_str().unwrap().split(", ");
    attempts
        .map(|it| Vec::from_iter(it.split(' ')))
        .map(|it| [it[0], it[1]])
        .collect()
}

pub(crate) fn address(uri: impl ToString) -> String {
    uri.to_string().replace("http://", "")
}

#[test]
fn an_upstreams_own_reply_has_its_instance_and_no_proxy_status() {
    for (status, outcome) in [(200, "served"), (404, "served"), (500, "failed")] {
        let upstream = Upstream::answering(status, "");
        let gateway = logging(route(&upstream, ""));
        let reply = gateway.get("/");
        assert_eq!(reply.header("proxy-status"), None);
        let line = line_of(&gateway, &reply);
        assert_eq!(
            [&line["outcome"], &line["instance"]],
            [outcome, &address(&upstream)]
        );
        assert_eq!(line["refused_by"], Value::Null);
    }
}

#[test]
fn a_breakers_refusal_is_told_also_behind_a_fallback() {
    let upstream = Upstream::ok();
    for (filter, status) in [("CircuitBreaker=b", 503), (BREAKER, 200)] {
        let gateway = logging(route(&upstream, filter) + FALLBACK);
        gateway.steer("b", "FORCE_OPEN");
        let reply = gateway.get("/");
        assert_eq!(reply.status(), status);
        let line = expect_refusal(&gateway, &reply, "destination_unavailable", "breaker:b");
        assert_eq!(line["fallback"] == true, status == 200);
    }
}

#[test]
fn an_endpoint_that_is_cut_off_is_named_in_full() {
    let upstream = Upstream::new(|request, _, wire| {
        wire.write(reply(if request.target() == "/" { 200 } else { 500 }, ""));
    });
    let gateway = logging(route(&upstream, "CircuitBreaker=b"));
    let path = "/invoices/of/the/last/quarter/with/their/attachments-as-pdf";
    gateway.get("/");
    let refusal = (0..50)
        .map(|_| gateway.get(path))
        .find(|it| it.status() == 503);
    let by = format!("endpoint_breaker:b GET {path}");
    expect_refusal(&gateway, &refusal.unwrap(), "destination_unavailable", &by);
}

#[test]
fn limits_are_named() {
    let gate = Gate::default();
    let upstream = holding(&gate);
    for (filter, by) in [
        ("Bulkhead=1", "bulkhead:r"),
        ("Bulkhead=adaptive", "adaptive_limit:r"),
    ] {
        let gateway = logging(route(&upstream, filter));
        let (_held, refusal) = pile_up(&gateway, &upstream);
        expect_refusal(&gateway, &refusal, "connection_limit_reached", by);
    }
    gate.open();

    let limiter = "{name: RequestRateLimiter, args: {redis-rate-limiter: {replenishRate: 1, burstCapacity: 0}}}";
    let gateway = logging(route(&upstream, limiter));
    expect_refusal(
        &gateway,
        &gateway.get("/"),
        "http_request_error",
        "rate_limiter:r",
    );
}

#[test]
fn what_is_wrong_with_a_request_is_named() {
    let (upstream, denying) = (Upstream::ok(), Upstream::answering(403, "no"));
    let filters = format!("RequestSize=1B, {{name: ForwardAuth, args: {{uri: '{denying}'}}}}");
    let gateway = logging(route(&upstream, &filters).replace("/**", "/a"));
    expect_refusal(
        &gateway,
        &gateway.get("/b"),
        "destination_not_found",
        "no_route",
    );
    expect_refusal(
        &gateway,
        &gateway.get("/a/..%2fb"),
        "http_request_error",
        "bad_request",
    );
    let large = gateway.connect().post("/a", "large");
    expect_refusal(&gateway, &large, "http_request_error", "size");
    let line = expect(&gateway, &gateway.get("/a"), "http_request_denied", "auth");
    assert!(line["refused_by"].as_str().unwrap().starts_with("auth:"));
}

#[test]
fn failures_are_named() {
    let (down, hanging) = (Refusing::new(), Upstream::hanging());
    let (garbled, closing) = (
        Upstream::sending("what?\r\n\r\n"),
        Upstream::new(|_, _, wire| wire.close()),
    );
    for (uri, error, reason) in [
        (down.to_string(), "destination_unavailable", "unreachable"),
        (garbled.to_string(), "http_protocol_error", "invalid_reply"),
        (closing.to_string(), "connection_terminated", "reset"),
        (hanging.to_string(), "http_response_timeout", "timeout"),
    ] {
        let limit = if reason == "timeout" { 200 } else { 20_000 };
        let gateway = logging(route(&uri, "") + &format!("  metadata.response-timeout: {limit}\n"));
        let line = expect(&gateway, &gateway.get("/"), error, reason);
        assert_eq!([&line["outcome"], &line["upstream"]], ["failed"; 2]);
        assert_eq!(attempts(&line), [[&address(&uri), reason]]);
    }
}

#[test]
fn a_reply_that_a_filter_makes_is_told_from_an_upstreams() {
    let gateway = logging(route("no://op", "'RedirectTo=302,https://example.org'"));
    let reply = gateway.get("/");
    assert_eq!(
        reply.all("proxy-status"),
        ["breakerbox; error=proxy_internal_response"]
    );
    assert_eq!(line_of(&gateway, &reply)["outcome"], "served");
}

#[test]
fn every_attempt_is_listed_but_those_of_a_fallback() {
    let (bad, good) = (Upstream::answering(500, ""), Upstream::ok());
    let service = format!("breakerbox.services.s: ['{bad}', '{good}']\n");
    let gateway = logging(route("lb://s", "Retry=1") + &service);
    let line = line_of(&gateway, &gateway.get("/"));
    assert_eq!(
        attempts(&line),
        [[&address(&bad), "500"], [&address(&good), "200"]]
    );
    assert_eq!(
        [&line["outcome"], &line["instance"]],
        ["served", &address(&good)]
    );

    let spare = format!("- {{id: f, order: -1, uri: '{good}', predicates: [Path=/f]}}\n");
    let gateway = logging(route(&bad, BREAKER) + &spare);
    let line = expect(
        &gateway,
        &gateway.get("/"),
        "proxy_internal_response",
        "error_status",
    );
    assert_eq!(attempts(&line), [[&address(&bad), "500"]]);
    assert_eq!(
        (&line["status"], &line["upstream"]),
        (&200.into(), &"500".into())
    );
}

#[test]
fn a_call_that_outlives_its_client_is_logged_with_its_result() {
    let gate = Gate::default();
    let upstream = holding(&gate);
    let gateway = logging(route(&upstream, "CircuitBreaker=b"));
    let mut client = gateway.connect();
    client.write_head("GET /held", &[]);
    upstream.wait_for(1);
    client.reset();
    drop(client);
    wait_until("the client has left", || {
        gateway.metric("breakerbox_gateway_requests_total", &[]) == 1
    });
    gate.open();
    let line = gateway.wait_for_log("request", 1);
    assert_eq!([&line["reason"], &line["upstream"]], ["client_left", "200"]);
    assert_eq!(line["status"], 499);
}

#[test]
fn a_request_whose_time_runs_out_in_a_queue_names_the_bulkhead() {
    let upstream = Upstream::sending("HTTP/1.1 200 OK\r\ntransfer-encoding: chunked\r\n\r\n");
    let filters = "{name: CircuitBreaker, args: {timeout: 1s}}, 'Bulkhead=1,1m'";
    let gateway = logging(route(&upstream, filters));
    let mut holder = gateway.connect();
    holder.write_head("GET /", &[]).read_head().unwrap();
    expect_refusal(
        &gateway,
        &gateway.get("/"),
        "connection_limit_reached",
        "bulkhead:r",
    );
}

#[test]
fn a_head_that_cannot_be_read_is_logged() {
    let upstream = Upstream::ok();
    let gateway = Gateway::start(route(&upstream, "") + "breakerbox.limits.header-timeout: 1s");
    let reply = gateway.connect().write("GET / HT").read().unwrap();
    assert!(
        reply
            .header("proxy-status")
            .unwrap()
            .ends_with("\"request_timeout\"")
    );
    assert_eq!(gateway.ask("GET /", &["bad name: x"]).status(), 400);
    gateway.wait_for_log("unreadable head", 2);
    assert!(
        gateway.log().contains("header-timeout") && gateway.log().contains("invalid HTTP header")
    );
}

#[test]
fn a_grpc_call_fails_by_its_trailers_and_is_told_why_it_is_refused() {
    let upstream = serve(None, |_| async {
        let (mut sender, body) = stream();
        tokio::spawn(async move {
            let mut trailers = HeaderMap::new();
            trailers.insert("grpc-status", 14.into());
            sender.send_trailers(trailers).await
        });
        Response::builder()
            .header("content-type", "application/grpc")
            .body(body)
            .unwrap()
    });
    let gateway = logging(route(format!("h2c://{upstream}"), "CircuitBreaker=b"));
    let call = || {
        run(async {
            let request =
                Request::post("http://shop/Orders/Get").header("content-type", "application/grpc");
            let reply = client(gateway.address)
                .await
                .send_request(request.body(body("")).unwrap())
                .await;
            let (head, body) = reply.unwrap().into_parts();
            body.collect().await.unwrap();
            head.headers
        })
    };
    assert_eq!(call().get("proxy-status"), None);
    let line = gateway.wait_for_log("request", 1);
    assert_eq!(
        [&line["outcome"], &line["reason"]],
        ["failed", "error_status"]
    );
    assert_eq!(attempts(&line), [[&upstream.to_string(), "grpc-14"]]);
    assert_eq!(line["grpc_status"], 14);
    gateway.steer("b", "FORCE_OPEN");
    assert!(
        call()["proxy-status"]
            .to_str()
            .unwrap()
            .ends_with("details=\"breaker\"")
    );
}

#[test]
fn an_auth_service_that_fails_has_denied_nothing() {
    let (upstream, failing) = (Upstream::ok(), Upstream::answering(500, "oops"));
    let gateway = logging(route(&upstream, &format!("'ForwardAuth={failing}/verify'")));
    let reply = gateway.get("/a");
    assert_eq!(reply.summary(), (500, "oops"));
    let line = expect(&gateway, &reply, "proxy_internal_error", "auth_unavailable");
    assert_eq!(line["outcome"], "failed");
    gateway.statuses(30);
    let calls = &gateway.wait_for_log("cause of the opening", 1)["calls"];
    assert!(
        calls.as_str().unwrap().starts_with("GET /verify 500 x"),
        "{calls}"
    );
}

#[test]
fn a_fallback_that_fails_leaves_the_reason_as_it_was() {
    let (upstream, down) = (Upstream::ok(), Refusing::new());
    let spare = format!("- {{id: f, order: -1, uri: '{down}', predicates: [Path=/f]}}\n");
    let gateway = logging(route(&upstream, BREAKER) + &spare);
    gateway.steer("b", "FORCE_OPEN");
    let line = expect_refusal(
        &gateway,
        &gateway.get("/"),
        "destination_unavailable",
        "breaker:b",
    );
    assert_eq!(
        (&line["status"], &line["fallback"]),
        (&502.into(), &true.into())
    );
    assert_eq!(line["fallback_failure"], "unreachable");
}

#[test]
fn a_client_that_leaves_blames_the_queue_that_held_it_and_no_upstream() {
    let upstream = Upstream::hanging();
    let gateway = logging(route(&upstream, "'Bulkhead=1,1m'"));
    let [mut sent, mut queued] = [gateway.connect(), gateway.connect()];
    sent.write_head("GET /", &[]);
    upstream.wait_for(1);
    queued.write_head("GET /", &[]);
    wait_until("it is queued", || {
        gateway.metric("breakerbox_bulkhead_waiting_calls", &[]) == 1
    });
    queued.close();
    let line = gateway.wait_for_log("request", 1);
    assert_eq!(
        (&line["status"], &line["refused_by"]),
        (&499.into(), &"bulkhead:r".into())
    );
    gateway.wait_for_log("limit engaged", 1);
    sent.close();
    let line = gateway.wait_for_log("request", 2);
    assert_eq!(
        [&line["reason"], &line["upstream"]],
        ["client_left", "none"]
    );
}
