//! A server that fills orders over HTTP/1.1, HTTP/2 and WebSockets, and can be made to fail.

use std::io;
use std::net::{IpAddr, Ipv4Addr, SocketAddr};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use hyper::body::Incoming;
use hyper::header::{CONNECTION, CONTENT_LENGTH, CONTENT_TYPE, COOKIE, UPGRADE};
use hyper::{Request, Response, service::service_fn};
use hyper_util::rt::{TokioExecutor, TokioIo};
use hyper_util::server::conn::auto;
use tokio::net::{TcpListener, TcpSocket};
use tokio::sync::{Notify, Semaphore, watch};
use tokio::task::JoinSet;

use crate::Result;
use crate::issuer;
use crate::order::{Arrival, Body, End, Order, text};
use crate::verdict::{Check, Verdict};

/// A request's header that asks for so many bytes of padding among the reply's headers.
pub const PADDING: &str = "x-padding";

/// A request's header that asks for this status.
pub const STATUS: &str = "x-status";

/// A request's header that asks to be hung up on after so many milliseconds, as by a server's timeout.
pub const HANG_UP: &str = "x-hang-up";

/// A request's header that the reply repeats.
pub const USER: &str = "x-user";

/// A reply's header with the IP address at which the request arrived.
pub const ADDRESS: &str = "x-address";

/// A request to a path under this one waits for one of a few workers, and keeps the worker for its delay.
const SCARCE: &str = "/scarce/";
pub const WORKERS: usize = 16;

/// As in nginx, a longer field ends the whole connection.
const MAX_COOKIE: usize = 8 << 10;

#[derive(Clone, Copy, PartialEq)]
pub enum Mood {
    Healthy,
    /// Its connections are closed, and new ones refused.
    Dead,
    Hanging,
    /// Answers 500.
    Failing,
    /// Breaks off halfway through each body.
    Cutting,
    /// Ends each streamed body halfway, as if it were whole.
    Forging,
}

#[derive(Clone)]
pub struct Upstream {
    pub address: SocketAddr,
    mood: watch::Sender<Mood>,
    /// The ids of the orders that got a 500.
    failed: Arc<Mutex<Vec<usize>>>,
    workers: Arc<Semaphore>,
    verdict: Verdict,
}

impl Upstream {
    pub fn start(verdict: &Verdict) -> Result<Self> {
        Self::start_at(Ipv4Addr::LOCALHOST, verdict)
    }

    pub fn start_at(ip: Ipv4Addr, verdict: &Verdict) -> Result<Self> {
        // It never listens, and keeps other programs from taking the port while the server is dead.
        let holder = bind((ip, 0).into())?;
        let upstream = Self {
            address: holder.local_addr()?,
            mood: watch::Sender::new(Mood::Healthy),
            failed: Arc::default(),
            workers: Arc::new(Semaphore::new(WORKERS)),
            verdict: verdict.clone(),
        };
        let lives = upstream.clone().live_and_die();
        verdict.spawn(Check::Coverage, async move {
            let _holder = holder;
            lives.await
        });
        Ok(upstream)
    }

    pub fn set(&self, mood: Mood) {
        self.mood.send_replace(mood);
    }

    /// How many 500s `order` got.
    pub fn failures_of(&self, order: Order) -> usize {
        let failed = self.failed.lock().unwrap();
        failed.iter().filter(|id| **id == order.id).count()
    }

    async fn live_and_die(self) -> Result<()> {
        let mut mood = self.mood.subscribe();
        loop {
            let listener = bind(self.address)?.listen(4096)?;
            tokio::select! {
                error = self.serve(listener) => error?,
                _ = mood.wait_for(|mood| *mood == Mood::Dead) => {}
            }
            mood.wait_for(|mood| *mood != Mood::Dead).await?;
        }
    }

    async fn serve(&self, listener: TcpListener) -> io::Result<()> {
        let mut connections = JoinSet::new();
        loop {
            let (socket, _) = listener.accept().await?;
            socket.set_nodelay(true)?;
            let (upstream, ip) = (self.clone(), socket.local_addr()?.ip());
            connections.spawn(async move {
                let hang_up = Arc::new(Notify::new());
                let service = service_fn(|request| {
                    upstream.clone().answer(request, ip, Arc::clone(&hang_up))
                });
                let mut server = auto::Builder::new(TokioExecutor::new());
                // The gateway adds headers to a request that is at its own limit.
                server.http1().max_headers(200);
                tokio::select! {
                    _ = server.serve_connection_with_upgrades(TokioIo::new(socket), service) => {}
                    () = hang_up.notified() => {}
                }
            });
            while connections.try_join_next().is_some() {}
        }
    }

    async fn answer(
        self,
        request: Request<Incoming>,
        ip: IpAddr,
        hang_up: Arc<Notify>,
    ) -> Result<Response<Body>> {
        if request.uri().path() == issuer::KEY_SET_PATH {
            return Ok(Response::new(text(issuer::key_set())));
        }
        if (request.headers().get(COOKIE)).is_some_and(|cookie| cookie.len() > MAX_COOKIE) {
            hang_up.notify_one();
            return std::future::pending().await;
        }
        if let Some(millis) = request.headers().get(HANG_UP) {
            let patience = Duration::from_millis(millis.to_str()?.parse()?);
            tokio::spawn(async move {
                tokio::time::sleep(patience).await;
                hang_up.notify_one();
            });
        }
        let mood = *self.mood.borrow();
        if mood == Mood::Hanging {
            return std::future::pending().await;
        }
        let mut reply = Response::builder().header(ADDRESS, ip.to_string());
        for user in request.headers().get_all(USER) {
            reply = reply.header(USER, user);
        }
        if request.headers().contains_key(UPGRADE) {
            tokio::spawn(self.echo(request));
            let reply = reply
                .status(101)
                .header(CONNECTION, "upgrade")
                .header(UPGRADE, "websocket");
            return Ok(reply.body(text(""))?);
        }
        let (head, body) = request.into_parts();
        let order = Order::decode(&head.headers).ok_or("no order")?;
        match order.receive(order.up, body).await {
            Arrival::Whole => {}
            Arrival::Cut => return Err("the upload broke off".into()),
            Arrival::Forged(how) => self.verdict.fail(
                Check::Bodies,
                format!("an upload to {} had {how}", head.uri.path()),
            ),
        }
        if let Some(status) = head.headers.get(STATUS) {
            return Ok(reply.status(status.as_bytes()).body(text(""))?);
        }
        // The soak's deadlines are all too short, and the gateway passes them on in nanoseconds.
        if let Some(deadline) = head.headers.get("grpc-timeout") {
            let nanos = deadline.to_str()?.trim_end_matches('n').parse()?;
            tokio::time::sleep(Duration::from_nanos(nanos)).await;
            let reply = reply.header(CONTENT_TYPE, "application/grpc");
            return Ok(reply.header("grpc-status", 4).body(text(""))?);
        }
        if order.delay > 0 {
            let _worker = if head.uri.path().starts_with(SCARCE) {
                Some(self.workers.acquire().await?)
            } else {
                None
            };
            tokio::time::sleep(Duration::from_millis(order.delay as u64)).await;
        }
        if mood == Mood::Failing {
            self.failed.lock().unwrap().push(order.id);
            return Ok(reply.status(500).body(text("failing"))?);
        }
        if let Some(size) = head.headers.get(PADDING) {
            reply = reply.header(PADDING, "x".repeat(size.to_str()?.parse()?));
        }
        if !order.is_streamed {
            reply = reply.header(CONTENT_LENGTH, order.down);
        }
        let grpc = head.headers.get(CONTENT_TYPE);
        if let Some(content_type) = grpc {
            reply = reply.header(CONTENT_TYPE, content_type);
        }
        let end = match mood {
            Mood::Cutting => End::BrokenHalfway,
            Mood::Forging if order.is_streamed => End::CleanHalfway,
            _ if grpc.is_some() => End::WithGrpcStatus,
            _ => End::Whole,
        };
        Ok(reply.body(order.body(order.down, end))?)
    }

    /// The gateway does not look into a WebSocket, so plain bytes do for frames.
    async fn echo(self, request: Request<Incoming>) -> Result<()> {
        let socket = TokioIo::new(hyper::upgrade::on(request).await?);
        let (mut reader, mut writer) = tokio::io::split(socket);
        let mut mood = self.mood.subscribe();
        tokio::select! {
            _ = tokio::io::copy(&mut reader, &mut writer) => {}
            _ = mood.wait_for(|mood| *mood == Mood::Dead) => {}
        }
        Ok(())
    }
}

fn bind(address: SocketAddr) -> io::Result<TcpSocket> {
    let socket = TcpSocket::new_v4()?;
    socket.set_reuseport(true)?;
    socket.bind(address)?;
    Ok(socket)
}
