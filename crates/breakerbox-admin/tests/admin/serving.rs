use breakerbox::{Mode, Registry};
use breakerbox_admin::Admin;
use http_body_util::BodyExt;
use hyper::service::Service;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::{TcpListener, TcpStream};

use crate::support::{Site, any_port, send};

#[tokio::test]
async fn axum_mounts_it_under_a_prefix() {
    let registry = Registry::new();
    let orders = registry.get("orders");
    let app = axum::Router::new().nest_service("/ops", Admin::builder(registry).build().unwrap());
    let listener = TcpListener::bind(any_port()).await.unwrap();
    let address = listener.local_addr().unwrap();
    tokio::spawn(axum::serve(listener, app).into_future());

    let page = send(address, "GET", "/ops/", &[], "").await;
    assert!(page.text.contains("<title>breakerbox</title>"));
    let path = "/ops/actuator/circuitbreakers/orders";
    send(address, "POST", path, &[], r#"{"updateState":"DISABLE"}"#).await;
    assert_eq!(orders.mode(), Mode::Disabled);
}

#[tokio::test]
async fn a_port_in_use_is_named() {
    let site = Site::start().await;
    let error = site.admin.bind(site.address).await.unwrap_err();
    assert!(error.to_string().contains(&site.address.to_string()));
}

#[tokio::test]
async fn stalled_viewers_lock_nobody_out() {
    let site = Site::start().await;
    let mut viewers = Vec::new();
    for _ in 0..256 {
        let mut viewer = TcpStream::connect(site.address).await.unwrap();
        let request = b"GET /hystrix.stream HTTP/1.1\r\nhost: localhost\r\n\r\n";
        viewer.write_all(request).await.unwrap();
        viewer.read_u8().await.unwrap();
        viewers.push(viewer);
    }
    assert_eq!(site.get("/livez").await.status, 200);
    let mut rest = Vec::new();
    let end = tokio::time::timeout(
        std::time::Duration::from_secs(60),
        viewers[0].read_to_end(&mut rest),
    );
    assert!(end.await.is_ok(), "the oldest viewer is still connected");
}

#[tokio::test]
async fn replies_that_nobody_collects_do_not_pile_up() {
    for (megabytes, asked, kept) in [(1, 70, 63), (20, 6, 4)] {
        let help = "x".repeat(megabytes << 20);
        let admin = Admin::builder(Registry::new())
            .metrics(move |metrics| metrics.gauge("large", &help).sample(&[], 1.0));
        let admin = admin.build().unwrap();
        let mut stalled = Vec::new();
        for _ in 0..asked {
            let request = http::Request::get("http://localhost/metrics").body(String::new());
            let mut body = admin.call(request.unwrap()).await.unwrap().into_body();
            body.frame().await.unwrap().unwrap();
            stalled.push(body);
        }
        for (index, body) in stalled.into_iter().enumerate() {
            let rest = body.collect().await;
            let is_whole = rest.is_ok_and(|rest| rest.to_bytes().ends_with(b"\nlarge 1\n"));
            assert_eq!(is_whole, index >= asked - kept, "{index} of {asked}");
        }
    }
}

#[tokio::test(start_paused = true)]
async fn a_body_that_never_arrives_is_given_up() {
    let admin = Admin::builder(Registry::new()).build().unwrap();
    let frames = futures_util::stream::pending::<std::io::Result<http_body::Frame<bytes::Bytes>>>();
    let request = http::Request::post("http://localhost/actuator/circuitbreakers/orders")
        .body(http_body_util::StreamBody::new(frames));
    assert_eq!(admin.call(request.unwrap()).await.unwrap().status(), 408);
}

#[tokio::test]
async fn a_slash_may_follow_a_name() {
    let site = Site::start().await;
    let orders = site.registry.get("orders");
    for (path, status) in [
        ("/actuator/circuitbreakers/orders/", 200),
        ("/actuator/circuitbreakers/orders%2F", 404),
        ("/actuator/circuitbreakerevents/orders/", 200),
        ("/actuator/circuitbreakerevents/orders/RESET/", 200),
        ("/actuator/", 404),
    ] {
        assert_eq!(site.get(path).await.status, status, "{path}");
    }
    site.post(
        "/actuator/circuitbreakers/orders/",
        r#"{"updateState":"DISABLE"}"#,
    )
    .await;
    assert_eq!(orders.mode(), Mode::Disabled);
}
