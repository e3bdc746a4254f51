use std::net::SocketAddr;
use std::time::Duration;

use breakerbox::{Breaker, ManualClock, Registry, RegistryBuilder};
use breakerbox_admin::{Admin, AdminBuilder};
use bytes::Bytes;
use http::{HeaderMap, Request};
use http_body_util::{BodyExt, Full};
use hyper_util::rt::TokioIo;
use serde_json::{Value, json};
use tokio::net::TcpStream;

pub(crate) const AWKWARD_NAMES: [&str; 8] = [
    "",
    "..",
    "a/b c+d?e#f%20",
    "a\"} 1\nfake_metric 2\\",
    "a\r\n\r\ndata: {}",
    "<img src=x onerror=alert(1)>",
    "zahlungen-ü-支付",
    "trailing/",
];

pub(crate) fn any_port() -> SocketAddr {
    ([127, 0, 0, 1], 0).into()
}

/// Sets the tokens that are not empty.
pub(crate) fn with_tokens(mut admin: AdminBuilder, token: &str, read_only: &str) -> AdminBuilder {
    if !token.is_empty() {
        admin = admin.token(token);
    }
    if !read_only.is_empty() {
        admin = admin.read_only_token(read_only);
    }
    admin
}

/// A registry on a manual clock, and its admin service on a port.
pub(crate) struct Site {
    pub(crate) clock: ManualClock,
    pub(crate) registry: Registry,
    pub(crate) admin: Admin,
    pub(crate) address: SocketAddr,
}

impl Site {
    pub(crate) async fn start() -> Self {
        Self::start_with(Registry::builder(), |admin| admin).await
    }

    pub(crate) async fn start_with(
        registry: RegistryBuilder,
        adjust: impl FnOnce(AdminBuilder) -> AdminBuilder,
    ) -> Self {
        let clock = ManualClock::new();
        let registry = registry.clock(clock.clone()).build().unwrap();
        let admin = adjust(Admin::builder(registry.clone())).build().unwrap();
        let server = admin.bind(any_port()).await.unwrap();
        let address = server.local_addr();
        tokio::spawn(server.serve());
        Self {
            clock,
            registry,
            admin,
            address,
        }
    }

    pub(crate) async fn get(&self, path: &str) -> Answer {
        send(self.address, "GET", path, &[], "").await
    }

    pub(crate) async fn status(&self, query: &str) -> Value {
        status(&self.admin, query).await
    }

    /// Takes the sample that is then due, so that a test need not wait for the thread to.
    pub(crate) async fn pass(&self, seconds: u64) {
        self.clock.advance(Duration::from_secs(seconds));
        self.status("").await;
    }

    pub(crate) async fn post(&self, path: &str, body: impl Into<Bytes>) -> Answer {
        send(self.address, "POST", path, &[], body).await
    }

    pub(crate) async fn update(&self, name: &str, state: &str) -> Answer {
        let path = format!("/actuator/circuitbreakers/{}", encode(name));
        self.post(&path, json!({ "updateState": state }).to_string())
            .await
    }
}

pub(crate) struct Answer {
    pub(crate) status: u16,
    pub(crate) headers: HeaderMap,
    pub(crate) text: String,
}

impl Answer {
    pub(crate) fn json(&self) -> Value {
        serde_json::from_str(&self.text).unwrap()
    }
}

pub(crate) async fn send(
    address: SocketAddr,
    method: &str,
    path: &str,
    headers: &[(&str, &str)],
    body: impl Into<Bytes>,
) -> Answer {
    let socket = TokioIo::new(TcpStream::connect(address).await.unwrap());
    let (mut sender, connection) = hyper::client::conn::http1::handshake(socket).await.unwrap();
    tokio::spawn(connection);
    let mut request = Request::builder().method(method).uri(path);
    if !headers.iter().any(|(name, _)| *name == "host") {
        request = request.header("host", address.to_string());
    }
    for (name, value) in headers {
        request = request.header(*name, *value);
    }
    let request = request.body(Full::new(body.into())).unwrap();
    let (head, body) = sender.send_request(request).await.unwrap().into_parts();
    let body = body.collect().await.unwrap().to_bytes();
    Answer {
        status: head.status.as_u16(),
        headers: head.headers,
        text: String::from_utf8(body.into()).unwrap(),
    }
}

/// What the page is told. Asking also takes any sample that is due.
pub(crate) async fn status(admin: &Admin, query: &str) -> Value {
    let request = Request::get(format!("http://localhost/status?cards=48&{query}"));
    let reply = hyper::service::Service::call(admin, request.body(String::new()).unwrap());
    let body = reply.await.unwrap().into_body().collect().await.unwrap();
    serde_json::from_slice(&body.to_bytes()).unwrap()
}

pub(crate) fn encode(name: &str) -> String {
    percent_encoding::utf8_percent_encode(name, percent_encoding::NON_ALPHANUMERIC).to_string()
}

/// Makes the good calls, and then the bad ones. An open circuit rejects them.
pub(crate) fn call(breaker: &Breaker, good: u64, bad: u64) {
    for index in 0..good + bad {
        let _ = breaker.call(|| if index < good { Ok(()) } else { Err(()) });
    }
}

pub(crate) fn call_taking(
    breaker: &Breaker,
    clock: &ManualClock,
    millis: u64,
    result: Result<(), ()>,
) {
    let _ = breaker.call(|| {
        clock.advance(Duration::from_millis(millis));
        result
    });
}
