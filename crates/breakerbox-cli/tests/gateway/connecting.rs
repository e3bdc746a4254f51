//! Requests that wait for new connections to an upstream.

use std::convert::Infallible;
use std::time::Duration;

use hyper::Response;
use hyper::server::conn::http2;
use hyper::service::service_fn;
use hyper_util::rt::{TokioExecutor, TokioIo};
use tokio::net::TcpListener;

use crate::support::http2::{run, stream};
use crate::support::{Gateway, route};

/// An HTTP/2 upstream that takes `delay` to greet each connection, serves one stream on it, and never ends a reply.
fn distant_upstream(delay: Duration) -> String {
    let listener = run(TcpListener::bind("127.0.0.1:0")).unwrap();
    let uri = format!("h2c://{}", listener.local_addr().unwrap());
    let respond = |_| async {
        let (sender, body) = stream();
        std::mem::forget(sender);
        Ok::<_, Infallible>(Response::new(body))
    };
    let serve = move |socket| async move {
        tokio::time::sleep(delay).await;
        let mut server = http2::Builder::new(TokioExecutor::new());
        let server = server.max_concurrent_streams(1);
        _ = (server.serve_connection(TokioIo::new(socket), service_fn(respond))).await;
    };
    run(async {
        tokio::spawn(async move {
            while let Ok((socket, _)) = listener.accept().await {
                tokio::spawn(serve(socket));
            }
        });
    });
    uri
}

#[test]
fn a_wait_behind_connections_that_succeed_is_no_failure_to_connect() {
    let uri = distant_upstream(Duration::from_millis(20));
    let settings = "breakerbox.workers: 1\nbreakerbox.upstream.connect-timeout: 500ms";
    let gateway = Gateway::start(route(uri, "") + settings);
    let mut clients = [(); 36].map(|()| gateway.connect());
    for client in &mut clients {
        client.write_head("GET /", &[]);
    }
    let statuses = (clients.each_mut()).map(|client| client.read_head().unwrap().status());
    assert_eq!(statuses, [200; 36]);
}
