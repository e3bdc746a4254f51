//! TLS on both sides.
#![allow(deprecated, reason = "rustls with ring, as in the gateway")]

use std::fs;
use std::ops::Deref;
use std::sync::Arc;

use hyper::Request;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;
use tokio_rustls::client::TlsStream;
use tokio_rustls::rustls::{
    ALL_VERSIONS, ClientConfig, RootCertStore, ServerConfig, SupportedProtocolVersion, version,
};
use tokio_rustls::{TlsAcceptor, TlsConnector};

use crate::support::http2::{body, client_over, describe, run, serve, text};
use crate::support::{Certificate, Gateway, Upstream, route};

/// A certificate for `localhost`, with both ends of a TLS connection that uses it.
pub(crate) struct Identity(Certificate);

impl Deref for Identity {
    type Target = Certificate;

    fn deref(&self) -> &Certificate {
        &self.0
    }
}

impl Identity {
    pub(crate) fn new() -> Self {
        Self(Certificate::new("localhost"))
    }

    pub(crate) fn acceptor(&self, protocols: &[&str]) -> TlsAcceptor {
        let key = self.key_der().try_into().unwrap();
        let builder = ServerConfig::builder();
        let mut config = builder
            .with_no_client_auth()
            .with_single_cert(vec![self.der().into()], key)
            .unwrap();
        config.alpn_protocols = protocols
            .iter()
            .map(|name| name.as_bytes().into())
            .collect();
        Arc::new(config).into()
    }

    async fn connect(
        &self,
        gateway: &Gateway,
        protocol: &str,
    ) -> std::io::Result<TlsStream<TcpStream>> {
        self.connect_by(ALL_VERSIONS, gateway, protocol).await
    }

    async fn connect_by(
        &self,
        versions: &[&'static SupportedProtocolVersion],
        gateway: &Gateway,
        protocol: &str,
    ) -> std::io::Result<TlsStream<TcpStream>> {
        let mut roots = RootCertStore::empty();
        roots.add(self.der().into()).unwrap();
        let builder = ClientConfig::builder_with_protocol_versions(versions);
        let mut config = builder.with_root_certificates(roots).with_no_client_auth();
        config.alpn_protocols = vec![protocol.into()];
        let socket = TcpStream::connect(gateway.address).await?;
        TlsConnector::from(Arc::new(config))
            .connect("localhost".try_into().unwrap(), socket)
            .await
    }
}

#[test]
fn clients_negotiate_either_version() {
    let (identity, upstream) = (Identity::new(), Upstream::ok());
    let gateway = Gateway::start(route(&upstream, "") + &identity.served());
    run(async {
        let mut client = client_over(identity.connect(&gateway, "h2").await.unwrap()).await;
        let reply = client
            .send_request(Request::get("https://localhost/").body(body("")).unwrap())
            .await;
        assert_eq!(text(reply.unwrap()).await, "ok");

        let (mut stream, mut reply) = (
            identity.connect(&gateway, "http/1.1").await.unwrap(),
            String::new(),
        );
        stream
            .write_all(b"GET / HTTP/1.1\r\nhost: localhost\r\nconnection: close\r\n\r\n")
            .await
            .unwrap();
        stream.read_to_string(&mut reply).await.unwrap();
        assert!(
            reply.starts_with("HTTP/1.1 200") && reply.ends_with("ok"),
            "{reply}"
        );
    });
    let seen = upstream.last();
    assert_eq!(
        (
            seen.header("x-forwarded-proto"),
            seen.header("x-forwarded-port")
        ),
        (Some("https"), Some("443"))
    );
}

#[test]
fn only_the_enabled_versions_are_served() {
    let identity = Identity::new();
    for (enabled, expected) in [
        ("", [true, true]),
        ("TLSv1.3", [false, true]),
        ("TLSv1.2", [true, false]),
    ] {
        let gateway = Gateway::start(
            route("no://op", "") + &identity.served() + "server.ssl.enabled-protocols: " + enabled,
        );
        let connects = |version| run(identity.connect_by(&[version], &gateway, "h2")).is_ok();
        assert_eq!([&version::TLS12, &version::TLS13].map(connects), expected);
    }
}

#[test]
fn a_renewed_certificate_is_picked_up_and_a_broken_one_is_not() {
    let (old, new) = (Identity::new(), Identity::new());
    let gateway = Gateway::start(route("no://op", "") + &old.served());
    fs::write(old.path("key.pem"), "hunter2").unwrap();
    assert!(
        gateway.wait_for_log("reload rejected", 1)["reason"]
            .as_str()
            .unwrap()
            .contains("key.pem")
    );
    assert!(run(old.connect(&gateway, "h2")).is_ok());
    new.save_over(&old);
    gateway.wait_for_log("reloaded", 1);
    assert!(run(new.connect(&gateway, "h2")).is_ok());
    assert!(!gateway.log().contains("hunter2"));
}

#[test]
fn upstreams_negotiate_either_version() {
    let identity = Identity::new();
    for (offered, setting, version) in [
        (&["h2", "http/1.1"][..], "", "HTTP/2.0"),
        (
            &["h2", "http/1.1"],
            "breakerbox.upstream.http2: false",
            "HTTP/1.1",
        ),
        (&[], "", "HTTP/1.1"),
    ] {
        let port = serve(Some(identity.acceptor(offered)), describe).port();
        let gateway = Gateway::start(
            route(format!("https://localhost:{port}"), "") + &identity.trusted() + setting,
        );
        let (mut client, body) = (gateway.connect(), "x".repeat(3 << 20));
        for _ in 0..2 {
            let reply = client.post("/", &body);
            assert!(
                reply.text().starts_with(version) && reply.text().ends_with(&body),
                "{:.80}",
                reply.text()
            );
        }
    }
}

#[test]
fn an_upstream_with_an_unknown_issuer_or_another_name_is_refused() {
    let (identity, stranger) = (Identity::new(), Identity::new());
    let port = serve(Some(identity.acceptor(&[])), describe).port();
    for (host, trusted) in [("localhost", &stranger), ("127.0.0.1", &identity)] {
        let gateway = Gateway::start(
            route(format!("https://{host}:{port}"), "CircuitBreaker=b") + &trusted.trusted(),
        );
        assert_eq!(gateway.get("/").status(), 502);
        gateway.expect_calls("b", [0, 1, 0]);
        assert!(
            gateway.wait_for_log("upstream failed", 1)["error"]
                .as_str()
                .unwrap()
                .contains("certificate")
        );
    }
}
