//! A gateway's duties in RFC 9110 and RFC 9113.

use std::future::poll_fn;

use hyper::Request;
use tokio::io::{AsyncReadExt, AsyncWriteExt, copy_bidirectional};
use tokio::net::{TcpListener, TcpStream};

use crate::support::http2::{body, client, describe, run, serve};
use crate::support::{Gateway, Upstream, route};

#[test]
fn via_is_continued_but_never_started() {
    let upstream = Upstream::ok();
    let gateway = Gateway::start(route(&upstream, ""));
    gateway.get("/");
    assert_eq!(upstream.last().header("via"), None);
    gateway.ask("GET /", &["via: 1.0 a", "via: 2 b"]);
    assert_eq!(
        upstream.last().header("via"),
        Some("1.0 a, 2 b, 1.1 breakerbox")
    );
}

#[test]
fn requests_for_the_gateway_itself_end_there() {
    let upstream = Upstream::ok();
    let gateway = Gateway::start(route(&upstream, ""));
    for (line, headers, status) in [
        ("OPTIONS *", &[][..], 200),
        ("OPTIONS /", &["max-forwards: 0"], 200),
        ("TRACE /", &["max-forwards: 0"], 405),
        ("CONNECT gateway.test:443", &[], 405),
    ] {
        let reply = gateway.ask(line, headers);
        assert_eq!(reply.status(), status, "{line}");
        assert!(reply.header("allow").unwrap().contains("GET"), "{line}");
    }
    assert_eq!(gateway.get("*").status(), 400);
    assert_eq!(upstream.count(), 0);
    for (line, sent, seen) in [
        ("OPTIONS /", 1, "0"),
        ("TRACE /", 5, "4"),
        ("GET /", 0, "0"),
    ] {
        gateway.ask(line, &[&format!("max-forwards: {sent}")]);
        assert_eq!(upstream.last().header("max-forwards"), Some(seen));
    }
}

#[test]
fn a_426_says_what_to_upgrade_to_where_the_version_allows() {
    let upstream = Upstream::sending(
        "HTTP/1.1 426 X\r\nupgrade: websocket\r\nconnection: upgrade\r\ncontent-length: 0\r\n\r\n",
    );
    let gateway = Gateway::start(route(&upstream, "'SetResponseHeader=Keep-Alive,timeout=5'"));
    let reply = gateway.get("/");
    let headers = ["upgrade", "connection"].map(|name| reply.header(name));
    assert_eq!(headers, [Some("websocket"), Some("upgrade")]);

    let request = Request::get("http://a/").body(body("")).unwrap();
    let reply = run(async { client(gateway.address).await.send_request(request).await }).unwrap();
    assert_eq!(reply.status(), 426);
    assert!(reply.headers().contains_key("date") && !reply.headers().contains_key("upgrade"));
}

#[test]
fn host_must_agree_with_the_authority() {
    let gateway = Gateway::start(route("no://op", ""));
    for (host, status) in [
        ("a.test", 200),
        ("A.test:80", 200),
        ("b.test", 400),
        ("a.test:81", 400),
    ] {
        let request = Request::get("http://a.test/").header("host", host);
        let request = request.body(body("")).unwrap();
        let reply = run(async { client(gateway.address).await.send_request(request).await });
        assert_eq!(reply.unwrap().status(), status, "{host}");
    }
}

#[test]
fn an_http2_client_is_told_to_continue_once_its_body_is_wanted() {
    let upstream = Upstream::ok();
    let gateway = Gateway::start(route(&upstream, "RequestSize=5"));
    run(async {
        let socket = TcpStream::connect(gateway.address).await.unwrap();
        let (mut client, connection) = h2::client::handshake(socket).await.unwrap();
        tokio::spawn(connection);
        for (length, interim, status) in [(5, Some(100), 200), (6, None, 413)] {
            let request = Request::post("http://a/").header("expect", "100-continue");
            let request = request.header("content-length", length).body(()).unwrap();
            let (mut reply, mut stream) = client.send_request(request, false).unwrap();
            let first = poll_fn(|cx| reply.poll_informational(cx)).await;
            assert_eq!(first.map(|it| it.unwrap().status().as_u16()), interim);
            if interim.is_some() {
                stream.send_data("order".into(), true).unwrap();
            }
            assert_eq!(reply.await.unwrap().status(), status);
        }
    });
    assert_eq!(upstream.last().text(), "order");
}

#[test]
fn a_post_is_sent_again_only_if_it_lies_above_an_error_goaway() {
    const SETTINGS: [u8; 9] = [0, 0, 0, 4, 0, 0, 0, 0, 0];
    let real = serve(None, describe);
    for (last_stream, status) in [(0, 200), (1, 502)] {
        let internal_error = [0, 0, 8, 7, 0, 0, 0, 0, 0, 0, 0, 0, last_stream, 0, 0, 0, 2];
        let listener = run(TcpListener::bind("127.0.0.1:0")).unwrap();
        let gateway = Gateway::start(route(
            format!("h2c://{}", listener.local_addr().unwrap()),
            "",
        ));
        let upstream = async move {
            let (mut first, mut seen) = (listener.accept().await?.0, Vec::new());
            first.write_all(&SETTINGS).await?;
            while !seen.windows(5).any(|bytes| bytes == b"order")
                && first.read_buf(&mut seen).await? > 0
            {}
            first.write_all(&internal_error).await?;
            first.shutdown().await?;
            let mut second = listener.accept().await?.0;
            copy_bidirectional(&mut second, &mut TcpStream::connect(real).await?).await
        };
        run(async { drop(tokio::spawn(upstream)) });
        assert_eq!(gateway.connect().post("/", "order").status(), status);
    }
}
