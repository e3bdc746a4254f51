//! When the gateway reuses a connection to an upstream.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::thread::sleep;
use std::time::{Duration, Instant};

use hyper::Request;
use tokio::net::TcpListener;

use crate::support::http2::{body, client, run};
use crate::support::{Gateway, Upstream, reply, route, wait_until};

const ONE_WORKER: &str = "breakerbox.workers: 1";

#[test]
fn a_connection_is_given_up_before_the_upstream_says_that_it_will() {
    let cases = [
        ("timeout=60", 1),
        ("max=9, Timeout=1", 2),
        ("timeout=0", 2),
        ("timeout=x", 1),
    ];
    let used_once = cases.map(|(hint, _)| {
        let upstream = Upstream::sending(format!(
            "HTTP/1.1 200 OK\r\nkeep-alive: {hint}\r\ncontent-length: 0\r\n\r\n"
        ));
        let gateway = Gateway::start(route(&upstream, "") + ONE_WORKER);
        gateway.connect().post("/", "a");
        (upstream, gateway)
    });
    sleep(Duration::from_millis(550));
    for ((upstream, gateway), (hint, opened)) in used_once.into_iter().zip(cases) {
        assert_eq!(gateway.connect().post("/", "b").status(), 200);
        assert_eq!(upstream.opened(), opened, "{hint}");
    }
}

const IDLE_TIME: Duration = Duration::from_millis(500);

/// Closes a connection after `idle_time`, and under any request that comes after half of [`IDLE_TIME`].
fn closing_after(idle_time: Duration) -> Upstream {
    Upstream::new(move |_, _, wire| {
        loop {
            let answered = Instant::now();
            wire.write(reply(200, "")).set_patience(idle_time);
            if wire.read().is_err() || answered.elapsed() > IDLE_TIME / 2 {
                return wire.close();
            }
        }
    })
}

#[test]
fn a_connection_is_given_up_before_the_idle_time_at_which_another_was_closed() {
    let upstream = closing_after(IDLE_TIME);
    let gateway = Gateway::start(route(&upstream, "") + ONE_WORKER);
    let mut client = gateway.connect();
    client.post("/", "a");
    wait_until("it is closed", || upstream.closed() == 1);
    for pause in [Duration::ZERO, Duration::ZERO, IDLE_TIME * 3 / 4] {
        sleep(pause);
        assert_eq!(client.post("/", "b").status(), 200);
    }
    assert_eq!(upstream.opened(), 3);
}

#[test]
fn only_one_request_crosses_a_closing_even_if_other_connections_stay_open_for_longer() {
    let upstream = closing_after(IDLE_TIME * 100);
    let gateway = Gateway::start(route(&upstream, "") + ONE_WORKER);
    let mut client = gateway.connect();
    let mut post_after = |pause| {
        sleep(pause);
        client.post("/", "a").status()
    };
    let pauses = [Duration::ZERO, IDLE_TIME * 3 / 5];
    assert_eq!(pauses.map(&mut post_after), [200, 502]);
    assert_eq!(pauses.map(&mut post_after), [200, 200]);
    // A connection that the gateway kept would stay open, and suggest a longer idle time.
    wait_until("the gateway has closed its idle connections", || {
        upstream.closed() == upstream.opened()
    });
    assert_eq!(pauses.map(&mut post_after), [200, 200]);
}

#[test]
fn a_single_early_closing_does_not_end_the_reuse_of_connections() {
    let upstream = Upstream::new(|_, number, wire| {
        wire.write(reply(200, ""));
        if number == 0 {
            sleep(Duration::from_millis(150));
            wire.close();
        }
    });
    let gateway = Gateway::start(route(&upstream, "") + ONE_WORKER);
    let mut client = gateway.connect();
    wait_until("a connection is used after a longer pause", || {
        sleep(Duration::from_millis(200));
        assert_eq!(client.post("/", "a").status(), 200);
        upstream.count() > upstream.opened()
    });
}

#[test]
fn a_request_that_breaks_after_a_while_teaches_no_idle_time() {
    let upstream = Upstream::new(|request, _, wire| match request.target() {
        "/crash" => {
            sleep(Duration::from_millis(600));
            wire.close();
        }
        _ => _ = wire.write(reply(200, "")),
    });
    let gateway = Gateway::start(route(&upstream, "") + ONE_WORKER);
    let mut client = gateway.connect();
    let statuses = [(0, "/"), (120, "/crash"), (0, "/"), (120, "/")].map(|(pause, path)| {
        sleep(Duration::from_millis(pause));
        client.post(path, "a").status()
    });
    assert_eq!((statuses, upstream.opened()), ([200, 502, 200, 200], 2));
}

#[test]
fn bytes_behind_a_reply_reach_no_other_request() {
    let surplus = reply(200, "surplus");
    for answer in [
        reply(200, "") + &surplus,
        format!("HTTP/1.1 200 OK\r\ntransfer-encoding: chunked\r\n\r\n0\r\n\r\n{surplus}"),
        "HTTP/1.1 204 No Content\r\ncontent-length: 45\r\n\r\n".to_owned(),
    ] {
        let upstream = Upstream::sending(answer);
        let gateway = Gateway::start(route(&upstream, "") + ONE_WORKER);
        let mut client = gateway.connect();
        assert_eq!([(); 2].map(|()| client.post("/", "a").body.len()), [0, 0]);
        assert_eq!(upstream.opened(), 2);
    }
}

/// Replies never end. It is slow to send its settings, so that the requests pile up meanwhile.
fn endless_http2(streams: u32) -> (String, Arc<AtomicUsize>) {
    let listener = run(TcpListener::bind("127.0.0.1:0")).unwrap();
    let uri = format!("h2c://{}", listener.local_addr().unwrap());
    let opened = Arc::<AtomicUsize>::default();
    let count = Arc::clone(&opened);
    let serve = move |socket| async move {
        tokio::time::sleep(Duration::from_millis(50)).await;
        let handshake = h2::server::Builder::new()
            .max_concurrent_streams(streams)
            .handshake::<_, &[u8]>(socket);
        let (mut connection, mut open) = (handshake.await.unwrap(), Vec::new());
        while let Some(Ok((_, mut respond))) = connection.accept().await {
            open.push(respond.send_response(hyper::Response::new(()), false));
        }
    };
    let accept = async move {
        while let Ok((socket, _)) = listener.accept().await {
            count.fetch_add(1, SeqCst);
            tokio::spawn(serve(socket));
        }
    };
    run(async { drop(tokio::spawn(accept)) });
    (uri, opened)
}

#[test]
fn first_requests_share_as_few_http2_connections_as_have_room() {
    for (streams, connections) in [(100, 1), (8, 3)] {
        let (uri, opened) = endless_http2(streams);
        let gateway = Gateway::start(route(uri, "") + ONE_WORKER);
        run(async {
            let mut client = client(gateway.address).await;
            let request = || Request::get("http://a/").body(body("")).unwrap();
            let mut replies = Vec::new();
            for reply in [(); 20].map(|()| client.send_request(request())) {
                replies.push(reply.await.unwrap());
            }
            assert!(replies.iter().all(|reply| reply.status() == 200));
        });
        assert_eq!(opened.load(SeqCst), connections);
    }
}
