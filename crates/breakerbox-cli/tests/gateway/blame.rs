//! A client's or the gateway's own trouble opens no circuit, and the upstream's always counts.

use std::sync::{Arc, Mutex};
use std::thread::{self, sleep};
use std::time::{Duration, Instant};

use hyper::{Request, Response};
use tokio::net::TcpListener;

use crate::support::http2::{self, body, run};
use crate::support::{
    Gate, Gateway, PAST_SHORT_LIMIT, SHORT_LIMIT, Upstream, reply, route, service, spring_route,
    wait_until,
};

const BEHIND_PROXY: &str = "breakerbox.trusted-proxies: [127.0.0.1]\n";

fn millis(count: u64) -> Duration {
    Duration::from_millis(count)
}

/// Answers with the status that the path names, or with 500 once `outage` is open.
fn obliging(outage: &Gate) -> Upstream {
    let outage = outage.clone();
    Upstream::new(move |request, _, wire| {
        let asked = request.target()[1..].parse().unwrap();
        wire.write(reply(if outage.is_open() { 500 } else { asked }, "own"));
    })
}

fn ask_as(gateway: &Gateway, client: u8, status: u16) -> u16 {
    let address = format!("x-forwarded-for: 192.0.2.{client}");
    gateway.ask(&format!("GET /{status}"), &[&address]).status()
}

#[test]
fn one_clients_failures_open_no_circuit_while_another_succeeds_but_an_outage_does() {
    for preset in ["default", "adaptive", "consecutive"] {
        let outage = Gate::default();
        let breaker = format!("breakerbox.breakers.b: {{preset: {preset}, cooldown: 1h}}");
        let yaml = route(obliging(&outage), "CircuitBreaker=b") + BEHIND_PROXY + &breaker;
        let gateway = Gateway::start(&yaml);
        for _ in 0..3 {
            assert_eq!(ask_as(&gateway, 1, 200), 200);
            (0..30).for_each(|_| assert_eq!(ask_as(&gateway, 2, 500), 500));
        }
        gateway.expect_calls("b", [3, 0, 90]);
        outage.open();
        (0..20).for_each(|turn| _ = ask_as(&gateway, 1 + turn % 2, 200));
        assert_eq!(gateway.state("b"), "OPEN", "{preset}");
    }
}

#[test]
fn a_client_cannot_pose_as_many_nor_take_instances_out() {
    let yaml = route(obliging(&Gate::default()), "CircuitBreaker=b");
    let gateway = Gateway::start(yaml);
    assert_eq!(ask_as(&gateway, 1, 200), 200);
    (0..10).for_each(|_| _ = ask_as(&gateway, 2, 500));
    assert_eq!(gateway.state("b"), "OPEN", "one peer is one client");

    let [a, b] = [(); 2].map(|()| obliging(&Gate::default()));
    let yaml = route("lb://s", "CircuitBreaker=b") + BEHIND_PROXY + &service(&[&a, &b]);
    let gateway = Gateway::start(yaml);
    (0..2).for_each(|_| assert_eq!(ask_as(&gateway, 1, 200), 200));
    (0..40).for_each(|_| assert_eq!(ask_as(&gateway, 2, 500), 500));
    gateway.expect_calls(&format!("s@{}", a.address), [1, 1, 19]);
    gateway.expect_calls("b", [2, 0, 40]);
}

#[test]
fn a_client_that_opened_the_circuit_alone_cannot_keep_others_out() {
    let settings = "breakerbox.breakers.b: {min-requests: 3, cooldown: 1s}";
    let upstream = obliging(&Gate::default());
    let gateway = Gateway::start(route(upstream, "CircuitBreaker=b") + BEHIND_PROXY + settings);
    (0..3).for_each(|_| _ = ask_as(&gateway, 2, 500));
    assert_eq!(ask_as(&gateway, 1, 200), 503);
    wait_until("it probes", || ask_as(&gateway, 2, 500) == 500);
    (0..3).for_each(|_| assert_eq!(ask_as(&gateway, 1, 200), 200));
    assert_eq!(gateway.state("b"), "CLOSED");
}

#[test]
fn what_the_upstream_does_not_support_counts_only_if_listed() {
    let upstream = obliging(&Gate::default());
    let listed = "{name: CircuitBreaker, args: {name: b, statusCodes: [501, 505]}}";
    for (filter, calls) in [("CircuitBreaker=b", [0, 0, 2]), (listed, [0, 2, 0])] {
        let gateway = Gateway::start(route(&upstream, filter));
        assert_eq!(gateway.ask("BREW /501", &[]).status(), 501);
        assert_eq!(gateway.get("/505").status(), 505);
        gateway.expect_calls("b", calls);
    }
}

#[test]
fn an_upstream_that_gives_up_on_a_stalled_upload_is_not_at_fault() {
    let upstream = Upstream::streaming(|request, _, wire| {
        // The pause exceeds the half second of silence from which the gateway answers 408.
        sleep(PAST_SHORT_LIMIT);
        if request.target() == "/complain" {
            wire.write(reply(500, ""));
        }
        wire.close();
    });
    let gateway = Gateway::start(route(&upstream, "CircuitBreaker=b"));
    let stalled = ["POST /hang-up", "POST /complain"].map(|line| {
        let mut client = gateway.connect();
        client.write_head(line, &["content-length: 9"]).write("a");
        client
    });
    let mut whole = gateway.connect();
    assert_eq!(whole.post("/hang-up", "a").status(), 502);
    assert_eq!(
        stalled.map(|mut it| it.read().unwrap().status()),
        [408, 500]
    );
    gateway.expect_calls("b", [0, 1, 2]);
}

#[test]
fn an_upstream_that_gives_up_on_a_paused_download_is_not_at_fault() {
    let gave_up = Gate::default();
    let told = gave_up.clone();
    let upstream = Upstream::new(move |_, _, wire| {
        wire.write("HTTP/1.1 200 OK\r\ncontent-length: 9000000000\r\n\r\n");
        let (mut twin, written_at) = (wire.twin(), Mutex::new(Instant::now()));
        thread::scope(|scope| {
            scope.spawn(|| {
                while twin.try_write([0; 1 << 16]).is_ok() {
                    *written_at.lock().unwrap() = Instant::now();
                }
            });
            // The pause also exceeds the half second from which the gateway blames the client.
            wait_until("the download has paused", || {
                written_at.lock().unwrap().elapsed() > PAST_SHORT_LIMIT
            });
            wire.close();
        });
        told.open();
    });
    let timeout = &format!("breakerbox.upstream.response-timeout: {SHORT_LIMIT}");
    let gateway = Gateway::start(route(&upstream, "CircuitBreaker=b") + timeout);
    let mut client = gateway.connect();
    client.write_head("GET /", &[]).read_head().unwrap();
    gave_up.pass();
    _ = client.read_to_end();
    gateway.expect_calls("b", [1, 0, 0]);
}

#[test]
fn a_large_head_keeps_off_the_connection_that_others_share() {
    // As nginx does, it ends the connection over a long field. Others wait until it has.
    let (waiting, ended) = (Gate::default(), Gate::default());
    let listener = run(TcpListener::bind("127.0.0.1:0")).unwrap();
    let uri = format!("h2c://{}", listener.local_addr().unwrap());
    let gates = (waiting.clone(), ended.clone());
    let serve = async move {
        while let Ok((socket, _)) = listener.accept().await {
            let (waiting, ended) = gates.clone();
            let task = Arc::new(Mutex::new(None::<tokio::task::AbortHandle>));
            let own = Arc::clone(&task);
            let respond = move |request: Request<hyper::body::Incoming>| {
                let is_large = request.headers().contains_key("cookie");
                match is_large {
                    true => own.lock().unwrap().as_ref().unwrap().abort(),
                    false => waiting.open(),
                }
                let ended = ended.clone();
                async move {
                    while !ended.is_open() {
                        tokio::time::sleep(millis(5)).await;
                    }
                    Ok::<_, std::io::Error>(Response::new(body("")))
                }
            };
            let executor = hyper_util::rt::TokioExecutor::new();
            let connection = hyper::server::conn::http2::Builder::new(executor).serve_connection(
                hyper_util::rt::TokioIo::new(socket),
                hyper::service::service_fn(respond),
            );
            let mut task = task.lock().unwrap();
            *task = Some(tokio::spawn(connection).abort_handle());
        }
    };
    run(async { drop(tokio::spawn(serve)) });
    let gateway = Gateway::start(route(uri, "CircuitBreaker=b") + "breakerbox.workers: 1");
    let mut other = gateway.connect();
    other.write_head("POST /", &["content-length: 0"]);
    waiting.pass();
    let cookie = format!("cookie: {}", "c".repeat(13_000));
    assert_eq!(gateway.ask("GET /", &[&cookie]).status(), 502);
    ended.open();
    assert_eq!(other.read().unwrap().status(), 200);
    gateway.expect_calls("b", [1, 0, 1]);
}

/// `manual_clock.rs` has the case of an endpoint whose calls are usually slower than the deadline.
#[test]
fn a_grpc_deadline_counts_only_once_calls_are_known_to_fit_in_it() {
    let address = http2::serve(None, |request| async move {
        let wait: u64 = request.uri().path()[1..].parse().unwrap();
        tokio::time::sleep(millis(wait)).await;
        let has_deadline = request.headers().contains_key("grpc-timeout");
        let head = Response::builder().header("content-type", "application/grpc");
        let head = head.header("grpc-status", if has_deadline { "4" } else { "0" });
        head.body(body("")).unwrap()
    });
    let gateway = Gateway::start(route(format!("h2c://{address}"), "CircuitBreaker=b"));
    let call = |wait: u64, deadline: Option<&str>| {
        let mut head = Request::post(format!("http://gateway.test/{wait}"));
        head = head.header("content-type", "application/grpc");
        if let Some(deadline) = deadline {
            head = head.header("grpc-timeout", deadline);
        }
        run(async {
            let mut client = http2::client(gateway.address).await;
            let request = head.body(body("message")).unwrap();
            http2::text(client.send_request(request).await.unwrap()).await
        });
    };
    (0..3).for_each(|_| call(50, Some("50m")));
    gateway.expect_calls("b", [0, 0, 3]);
    // The server gives up long before this deadline.
    call(0, Some("1M"));
    gateway.expect_calls("b", [0, 1, 3]);
    call(0, None);
    call(600, Some("600m"));
    gateway.expect_calls("b", [1, 2, 3]);
}

#[cfg(target_os = "linux")]
#[test]
fn running_out_of_descriptors_is_not_the_upstreams_fault() {
    let upstream = Upstream::ok();
    for host in ["localhost", "127.0.0.1"] {
        let uri = format!("http://{host}:{}", upstream.address.port());
        let gateway = Gateway::start(route(uri, "CircuitBreaker=b"));
        let mut client = gateway.connect();
        assert_eq!(client.ask("GET /..%2f", &[]).status(), 400);
        let limit = |descriptors: &str| {
            let mut prlimit = std::process::Command::new("prlimit");
            prlimit.arg(format!("--pid={}", gateway.pid()));
            let set = prlimit.arg(format!("--nofile={descriptors}:")).status();
            assert!(set.unwrap().success());
        };
        limit("3");
        (0..12).for_each(|_| assert_eq!(client.ask("GET /", &[]).status(), 503));
        limit("256");
        assert_eq!(client.ask("GET /", &[]).status(), 200);
        gateway.expect_calls("b", [1, 0, 12]);
    }
}

#[test]
fn springs_routes_count_5xx_but_pass_it_on_unless_statuses_are_listed() {
    let upstream = Upstream::answering(500, "own");
    let fallback = "breakerbox.fallbacks: [{path: /f, body: spare}]";
    for filter in ["CircuitBreaker", "Hystrix"] {
        for (codes, answer, calls) in [
            ("", (500, "own"), [0, 1, 0]),
            ("statusCodes: []", (500, "own"), [1, 0, 0]),
            ("statusCodes: [500]", (200, "spare"), [0, 1, 0]),
        ] {
            let args = format!("name: b, fallbackUri: 'forward:/f', {codes}");
            let filter = format!("{{name: {filter}, args: {{{args}}}}}");
            let gateway = Gateway::start(spring_route(&upstream, &filter) + fallback);
            assert_eq!(gateway.get("/").summary(), answer, "{filter}");
            gateway.expect_calls("b", calls);
        }
    }
}

#[test]
fn a_failing_replys_retry_after_lengthens_the_open_period() {
    let upstream =
        Upstream::sending("HTTP/1.1 503 X\r\nretry-after: 500\r\ncontent-length: 0\r\n\r\n");
    let settings = "breakerbox.breakers.b: {min-requests: 3, cooldown: 1s, max-retry-after: 5m}";
    let gateway = Gateway::start(route(&upstream, "CircuitBreaker=b") + settings);
    gateway.statuses(3);
    let refusal = gateway.get("/");
    let wait: u64 = refusal.header("retry-after").unwrap().parse().unwrap();
    assert!((200..=300).contains(&wait), "{wait}");
    assert_eq!(upstream.count(), 3);
}
