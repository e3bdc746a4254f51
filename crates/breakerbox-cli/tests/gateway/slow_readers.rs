//! Clients that read a reply slowly and without a pause.

use std::time::Duration;

use http_body_util::BodyExt;
use hyper::Request;
use hyper::client::conn::http2::Builder;
use hyper_util::rt::{TokioExecutor, TokioIo};
use tokio::net::TcpStream;

use crate::support::http2::{body, run};
use crate::support::{Gateway, SHORT_LIMIT, Upstream, route};

const PAUSE: Duration = Duration::from_millis(40);

/// The pauses add up to twice the gateway's `idle-timeout`.
const PAUSES: usize = 20;

fn serving(bytes: usize) -> (Gateway, Upstream) {
    let upstream = Upstream::answering(200, &"a".repeat(bytes));
    let settings = format!("breakerbox: {{access-log: true, limits.idle-timeout: {SHORT_LIMIT}}}");
    (Gateway::start(route(&upstream, "") + &settings), upstream)
}

/// Reads a reply over HTTP/2 through a window of 1,000 bytes, and returns how many bytes came.
fn read_through_small_window(gateway: &Gateway, pause: Duration) -> usize {
    run(async {
        let socket = TokioIo::new(TcpStream::connect(gateway.address).await.unwrap());
        socket.inner().set_nodelay(true).unwrap();
        let mut builder = Builder::new(TokioExecutor::new());
        let handshake = builder.initial_stream_window_size(1_000).handshake(socket);
        let (mut client, connection) = handshake.await.unwrap();
        tokio::spawn(connection);
        let request = Request::get("http://a/").body(body("")).unwrap();
        let (mut reply, mut bytes) = (client.send_request(request).await.unwrap(), 0);
        while let Some(Ok(frame)) = reply.frame().await {
            bytes += frame.data_ref().unwrap().len();
            tokio::time::sleep(pause).await;
        }
        bytes
    })
}

#[test]
fn an_http1_client_that_keeps_reading_gets_the_whole_reply() {
    const PIECE: usize = 64 << 10;
    let (gateway, _upstream) = serving(320 * PIECE);
    let mut client = gateway.connect();
    client.write_head("GET /", &[]).read_head().unwrap();
    for _ in 0..PAUSES {
        client.read_bytes(PIECE).unwrap();
        std::thread::sleep(PAUSE);
    }
    client.read_bytes((320 - PAUSES) * PIECE).unwrap();
    assert_eq!(gateway.wait_for_log("request", 1)["complete"], true);
}

#[test]
fn an_http2_client_that_keeps_reading_gets_the_whole_reply() {
    let (gateway, _upstream) = serving(PAUSES * 1_000);
    assert_eq!(read_through_small_window(&gateway, PAUSE), PAUSES * 1_000);
    let line = gateway.wait_for_log("request", 1);
    assert_eq!(line["complete"], true);
    assert!(line["duration_ms"].as_f64().unwrap() > 400.0, "{line}");
}

#[test]
fn an_http2_reply_that_is_not_read_to_its_end_is_logged_as_incomplete() {
    let (gateway, _upstream) = serving(5_000);
    assert!(read_through_small_window(&gateway, PAUSE * PAUSES as u32) < 5_000);
    assert_eq!(gateway.wait_for_log("request", 1)["complete"], false);
}
