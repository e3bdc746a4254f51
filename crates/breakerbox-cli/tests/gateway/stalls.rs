//! A reply's body that falls silent is a failure, and one that only pauses is not.

use std::sync::Mutex;
use std::thread::sleep;
use std::time::Duration;

use hyper::Response;
use serde_json::{Value, json};

use crate::support::http2;
use crate::support::{
    Gate, Gateway, PAST_SHORT_LIMIT, SHORT_LIMIT, Upstream, route, service, wait_until,
};

const ACCESS_LOG: &str = "breakerbox.access-log: true\n";
const SIZED_START: &str = "HTTP/1.1 200 OK\r\ncontent-length: 2\r\n\r\na";

/// The start of a chunked reply, up to the body's first byte.
fn chunked_start(media_type: &str) -> String {
    let head = "HTTP/1.1 200 OK\r\ntransfer-encoding: chunked";
    format!("{head}\r\ncontent-type: {media_type}\r\n\r\n1\r\na\r\n")
}

#[test]
fn a_body_that_stalls_is_aborted_and_counts() {
    let until_closed = "HTTP/1.1 200 OK\r\n\r\na";
    let [json, events] = ["application/json", "text/event-stream"].map(chunked_start);
    let response_timeout = &*format!("breakerbox.upstream.response-timeout: {SHORT_LIMIT}");
    for (start, keys) in [
        (SIZED_START, response_timeout),
        (until_closed, response_timeout),
        (&json, response_timeout),
        (&events, "breakerbox.upstream.body-idle-timeout: 100ms"),
        (&events, "  metadata: {body-idle-timeout: 100ms}"),
    ] {
        let upstream = Upstream::sending(start.to_owned());
        let gateway = Gateway::start(route(&upstream, "CircuitBreaker=b") + keys);
        let mut client = gateway.connect();
        // The default limits are longer, so only the key can end the body in this time.
        client.set_patience(Duration::from_secs(10));
        let head = client.write_head("GET /", &[]).read_head().unwrap();
        let error = client.read_body(&head).unwrap_err();
        assert_ne!(
            error.kind(),
            std::io::ErrorKind::WouldBlock,
            "{start}{keys}"
        );
        gateway.expect_calls("b", [1, 1, 0]);
    }
}

#[test]
fn a_body_may_pause_if_it_is_a_stream_or_its_limit_is_off() {
    let short = format!("breakerbox.upstream.response-timeout: {SHORT_LIMIT}");
    let route_off = "  metadata: {body-idle-timeout: off}\n";
    for (media_type, keys) in [
        ("text/event-stream; charset=utf-8", short.clone()),
        (
            "application/json",
            format!("breakerbox.upstream.body-idle-timeout: off\n{short}"),
        ),
        (
            "application/json",
            format!("{route_off}breakerbox.upstream.body-idle-timeout: 100ms\n{short}"),
        ),
    ] {
        let upstream = Upstream::new(move |_, _, wire| {
            wire.write(chunked_start(media_type));
            sleep(PAST_SHORT_LIMIT);
            wire.write("0\r\n\r\n");
        });
        let gateway = Gateway::start(route(&upstream, "CircuitBreaker=b") + &keys);
        assert_eq!(gateway.get("/").summary(), (200, "a"), "{keys}");
        gateway.expect_calls("b", [1, 0, 0]);
    }
}

/// Reads a reply's head and leaves. Returns the request's line in the access log, which has the number `line`.
fn leave_after_the_head(gateway: &Gateway, request: &str, line: usize) -> Value {
    let mut client = gateway.connect();
    client.write_head(request, &[]).read_head().unwrap();
    drop(client);
    gateway.wait_for_log("request", line)
}

#[test]
fn a_client_that_leaves_a_stalled_body_does_not_hide_it() {
    for start in [SIZED_START.to_owned(), chunked_start("application/json")] {
        let upstream = Upstream::sending(&start);
        let limit = format!("breakerbox.upstream.response-timeout: {SHORT_LIMIT}");
        let gateway = Gateway::start(route(&upstream, "CircuitBreaker=b") + ACCESS_LOG + &limit);
        let line = leave_after_the_head(&gateway, "GET /", 1);
        assert_eq!([&line["outcome"], &line["reason"]], ["failed", "timeout"]);
        gateway.expect_calls("b", [1, 1, 0]);
    }
}

#[test]
fn bodies_that_the_gateway_cannot_wait_for_stall_as_others_of_their_endpoint_did() {
    rlimit::increase_nofile_limit(u64::MAX).unwrap();
    let (stalling, hanging) = (Upstream::sending(SIZED_START), Upstream::hanging());
    let gateway = Gateway::start(format!(
        "breakerbox:
  workers: 1
  access-log: true
  upstream: {{response-timeout: 1h, body-idle-timeout: {SHORT_LIMIT}}}
  routes:
  - {{uri: '{hanging}', predicates: [Path=/hangs], filters: [CircuitBreaker=h]}}
  - {{uri: '{stalling}', predicates: [Path=/**], filters: [CircuitBreaker=b]}}
"
    ));
    let leave = |request, line| leave_after_the_head(&gateway, request, line)["outcome"].clone();
    assert_eq!(leave("GET /stalls", 1), "failed");
    gateway.abandon_calls("GET /hangs", &hanging, 520);
    gateway.expect_calls("h", [0, 0, 8]);
    gateway.wait_for_log("request", 9);

    assert_eq!(leave("GET /stalls", 10), "failed");
    assert_eq!(leave("GET /pauses", 11), "served");
}

#[test]
fn a_client_that_leaves_during_a_pause_causes_no_failure() {
    let resumes = Gate::default();
    let upstream = Upstream::new({
        let resumes = resumes.clone();
        move |_, _, wire| {
            wire.write("HTTP/1.1 200 OK\r\ncontent-length: 3\r\n\r\na");
            resumes.pass();
            wire.write("b");
        }
    });
    let gateway = Gateway::start(route(&upstream, "CircuitBreaker=b") + ACCESS_LOG);
    let mut client = gateway.connect();
    client.write_head("GET /", &[]).read_head().unwrap();
    sleep(PAST_SHORT_LIMIT);
    drop(client);
    // This gives the gateway time to notice that the client has left, before the body goes on.
    sleep(Duration::from_millis(100));
    resumes.open();
    assert_eq!(gateway.wait_for_log("request", 1)["outcome"], "served");
    gateway.expect_calls("b", [1, 0, 0]);
    wait_until("the download is cancelled", || upstream.closed() == 1);
}

#[test]
fn a_silent_body_ends_with_its_client_if_no_breaker_would_count_the_silence() {
    let cancels = "{name: CircuitBreaker, args: {name: b, cancelOnDisconnect: true}}";
    let events = chunked_start("text/event-stream");
    for (start, filter, idle_limit) in [
        (SIZED_START, cancels, "1h"),
        (SIZED_START, "CircuitBreaker=b", "off"),
        (&events, "CircuitBreaker=b", "1h"),
    ] {
        let upstream = Upstream::sending(start);
        let limit = format!("breakerbox.upstream.body-idle-timeout: {idle_limit}");
        let gateway = Gateway::start(route(&upstream, filter) + ACCESS_LOG + &limit);
        assert_eq!(
            leave_after_the_head(&gateway, "GET /", 1)["outcome"],
            "served"
        );
        wait_until("the download is cancelled", || upstream.closed() == 1);
        gateway.expect_calls("b", [1, 0, 0]);
    }
}

#[test]
fn a_reply_that_waits_for_a_paused_upload_has_not_stalled() {
    let upstream = Upstream::streaming(|_, _, wire| {
        wire.read_chunk().unwrap();
        wire.write(chunked_start("application/json"));
        wire.read_chunk().unwrap();
        wire.write("0\r\n\r\n");
    });
    let limit = format!("breakerbox.upstream.response-timeout: {SHORT_LIMIT}");
    let gateway = Gateway::start(route(&upstream, "CircuitBreaker=b") + &limit);
    let mut client = gateway.connect();
    client.write_head("POST /", &["transfer-encoding: chunked"]);
    let head = client.write_chunk("1").read_head().unwrap();
    sleep(PAST_SHORT_LIMIT);
    assert_eq!(client.write_chunk("2").read_body(&head).unwrap(), b"a");
    gateway.expect_calls("b", [1, 0, 0]);
}

#[test]
fn a_reply_is_complete_at_its_last_byte_though_its_http2_stream_ends_later() {
    let senders = Mutex::new(Vec::new());
    let upstream = http2::serve(None, move |_| {
        let (mut sender, body) = http2::stream();
        let data = hyper::body::Frame::data("ab".into());
        assert!(sender.try_send(data).is_ok());
        senders.lock().unwrap().push(sender);
        let reply = Response::builder().header("content-length", 2).body(body);
        async { reply.unwrap() }
    });
    let uri = format!("h2c://{upstream}");
    let gateway = Gateway::start(route(uri, "CircuitBreaker=b") + ACCESS_LOG);
    assert_eq!(gateway.get("/").summary(), (200, "ab"));
    assert_eq!(gateway.wait_for_log("request", 1)["complete"], true);
}

#[test]
fn an_attempt_whose_body_stalls_counts_once_for_its_instance() {
    let (stalling, healthy) = (Upstream::sending(SIZED_START), Upstream::ok());
    let limit = format!("breakerbox.upstream.body-idle-timeout: {SHORT_LIMIT}");
    let gateway = Gateway::start(route("lb://s", "") + &service(&[&stalling, &healthy]) + &limit);
    (0..2).for_each(|_| _ = gateway.connect().write_head("GET /", &[]).read());
    wait_until("one instance has failed and one has served", || {
        let totals = attempts_of_two_instances(&gateway);
        totals.contains(&json!([0, 1])) && totals.contains(&json!([1, 0]))
    });
}

#[test]
fn a_stream_that_keeps_arriving_counts_for_its_instance_before_it_ends() {
    let upstream = || {
        Upstream::new(|_, _, wire| {
            wire.write(chunked_start("text/event-stream"));
            for _ in 0..600 {
                sleep(Duration::from_millis(100));
                wire.write("1\r\na\r\n");
            }
        })
    };
    let (a, b) = (upstream(), upstream());
    let gateway = Gateway::start(route("lb://s", "") + &service(&[&a, &b]));
    let mut client = gateway.connect();
    client.write_head("GET /", &[]).read_head().unwrap();
    wait_until("the stream is counted", || {
        attempts_of_two_instances(&gateway).contains(&json!([1, 0]))
    });
}

/// How many attempts each instance has served and failed.
fn attempts_of_two_instances(gateway: &Gateway) -> [Value; 2] {
    let page: Value = serde_json::from_slice(&gateway.admin("/status", &[]).body).unwrap();
    let parts = &page["routes"][0]["parts"];
    [0, 1].map(|place| parts[place]["attempts"]["total"].clone())
}
