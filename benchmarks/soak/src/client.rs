//! A well-behaved client, which places orders and judges what comes back.

use std::time::Duration;

use http_body_util::BodyExt;
use hyper::body::Incoming;
use hyper::client::conn::{http1, http2};
use hyper::header::{CONNECTION, CONTENT_LENGTH, CONTENT_TYPE, HOST, TE, UPGRADE};
use hyper::http::response;
use hyper::{Method, Request, Response, Version};
use hyper_util::rt::{TokioExecutor, TokioIo};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;
use tokio::time::timeout;

use crate::Result;
use crate::order::{self, Arrival, Body, Order};

/// Far beyond every timeout that applies, so that a busy machine does not look like a hang.
pub const PATIENCE: Duration = Duration::from_secs(15);

/// The header that marks a fixed reply.
pub const FIXED: &str = "x-fixed";

#[derive(Clone, Copy, PartialEq)]
pub enum Protocol {
    KeepAlive,
    /// HTTP/1.1, with a connection for each request.
    Fresh,
    /// Only the connection's end marks the end of a streamed body.
    Http10,
    Http2,
    Grpc,
    WebSocket,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Outcome {
    Whole,
    Fixed,
    Status(u16),
    /// The body ended in an error.
    Cut,
    /// The connection or stream ended before a reply.
    Closed,
    Forged(String),
    Hung,
}

enum Sender {
    Http1(http1::SendRequest<Body>),
    Http2(http2::SendRequest<Body>),
}

pub struct Client {
    port: u16,
    protocol: Protocol,
    sender: Option<Sender>,
}

impl Client {
    pub fn new(port: u16, protocol: Protocol) -> Self {
        Self {
            port,
            protocol,
            sender: None,
        }
    }

    /// Another client, on the same connection if that is HTTP/2.
    pub async fn sibling(&mut self) -> Result<Self> {
        let sender = match self.ready().await? {
            Sender::Http2(sender) => Some(Sender::Http2(sender.clone())),
            Sender::Http1(_) => None,
        };
        Ok(Self { sender, ..*self })
    }

    pub async fn place(&mut self, path: &str, order: Order) -> Outcome {
        let outcome = timeout(PATIENCE, self.exchange(path, order)).await;
        if outcome.is_err()
            || matches!(
                self.protocol,
                Protocol::Fresh | Protocol::Http10 | Protocol::WebSocket
            )
        {
            self.sender = None;
        }
        outcome.map_or(Outcome::Hung, |outcome| outcome.unwrap_or(Outcome::Closed))
    }

    pub fn request(&self, path: &str, order: Order) -> Result<Request<Body>> {
        let mut request = Request::builder()
            .uri(path)
            .header(order::HEADER, order.encode());
        if order.up > 0 {
            request = request.method("POST");
            if !order.is_streamed {
                request = request.header(CONTENT_LENGTH, order.up);
            }
        }
        let absolute = || format!("http://localhost{path}");
        let request = match self.protocol {
            Protocol::KeepAlive | Protocol::Fresh => request.header(HOST, "localhost"),
            Protocol::Http10 => request.version(Version::HTTP_10),
            Protocol::Http2 => request.uri(absolute()),
            Protocol::Grpc => request
                .uri(absolute())
                .header(CONTENT_TYPE, "application/grpc")
                .header(TE, "trailers"),
            Protocol::WebSocket => request
                .header(HOST, "localhost")
                .header(CONNECTION, "upgrade")
                .header(UPGRADE, "websocket"),
        };
        Ok(request.body(order.upload())?)
    }

    /// Sends a request with these further headers, and returns the reply's head once its body has ended.
    pub async fn ask(
        &mut self,
        method: Method,
        path: &str,
        headers: &[(&'static str, &str)],
    ) -> Result<response::Parts> {
        let mut request = self.request(path, Order::new(0, order::KB))?;
        *request.method_mut() = method;
        for (name, value) in headers {
            request.headers_mut().insert(*name, value.parse()?);
        }
        let asking = async {
            let (head, body) = self.send(request).await?.into_parts();
            body.collect().await?;
            Ok(head)
        };
        timeout(PATIENCE, asking)
            .await
            .map_err(|_| format!("{path} hung"))?
    }

    pub async fn send(&mut self, request: Request<Body>) -> Result<Response<Incoming>> {
        Ok(match self.ready().await? {
            Sender::Http1(sender) => sender.send_request(request).await?,
            Sender::Http2(sender) => sender.send_request(request).await?,
        })
    }

    async fn ready(&mut self) -> Result<&mut Sender> {
        let is_open = match &mut self.sender {
            Some(Sender::Http1(sender)) => sender.ready().await.is_ok(),
            Some(Sender::Http2(sender)) => sender.ready().await.is_ok(),
            None => false,
        };
        if let Some(sender) = self.sender.take().filter(|_| is_open) {
            return Ok(self.sender.insert(sender));
        }
        let socket = TokioIo::new(connect(self.port).await?);
        let sender = if matches!(self.protocol, Protocol::Http2 | Protocol::Grpc) {
            let (sender, connection) = http2::handshake(TokioExecutor::new(), socket).await?;
            tokio::spawn(connection);
            Sender::Http2(sender)
        } else {
            let (sender, connection) = http1::handshake(socket).await?;
            tokio::spawn(connection.with_upgrades());
            Sender::Http1(sender)
        };
        Ok(self.sender.insert(sender))
    }

    async fn exchange(&mut self, path: &str, order: Order) -> Result<Outcome> {
        let request = self.request(path, order)?;
        let reply = self.send(request).await?;
        let outcome = match reply.status().as_u16() {
            101 => return Ok(converse(reply, order).await.unwrap_or(Outcome::Cut)),
            200 if reply.headers().contains_key(FIXED) => Outcome::Fixed,
            200 => {
                return Ok(match order.receive(order.down, reply.into_body()).await {
                    Arrival::Whole => Outcome::Whole,
                    Arrival::Cut => Outcome::Cut,
                    Arrival::Forged(how) => Outcome::Forged(how),
                });
            }
            status => Outcome::Status(status),
        };
        Ok(reply.collect().await.map_or(Outcome::Cut, |_| outcome))
    }
}

/// Sends `order.down` bytes through a WebSocket, a piece at a time, and expects each back.
async fn converse(reply: Response<Incoming>, order: Order) -> Result<Outcome> {
    let mut socket = TokioIo::new(hyper::upgrade::on(reply).await?);
    let mut offset = 0;
    while offset < order.down {
        let piece = order.piece(offset, order.down - offset);
        let mut echo = vec![0; piece.len()];
        socket.write_all(piece).await?;
        socket.read_exact(&mut echo).await?;
        if echo != piece {
            return Ok(Outcome::Forged(format!(
                "a wrong echo after {offset} bytes"
            )));
        }
        offset += piece.len();
        tokio::time::sleep(Duration::from_millis(order.pause as u64)).await;
    }
    Ok(Outcome::Whole)
}

pub async fn connect(port: u16) -> Result<TcpStream> {
    let socket = TcpStream::connect(("127.0.0.1", port)).await?;
    socket.set_nodelay(true)?;
    Ok(socket)
}
