//! One worker's connections to one instance.

use std::cell::{Cell, OnceCell, RefCell};
use std::io;
use std::pin::pin;
use std::rc::Rc;
use std::time::Duration;

use http::HeaderValue;
use tokio::sync::Mutex;
use tokio::time::{Instant, timeout, timeout_at};
use tokio_rustls::rustls::pki_types::ServerName;

use super::cluster::Destination;
use super::http1::{Http1, IdleConnections};
use super::http2::Http2;
use super::{dial, shortage};
use crate::config::{Address, Scheme};
use crate::exchange::Failure;
use crate::net::descriptors::Descriptor;
use crate::net::socket::Socket;
use crate::net::tls::Connectors;
use crate::net::transport::{Transport, has_negotiated_http2, with_tls};

/// How long a new HTTP/2 connection waits for the upstream's settings. It waits at most half of `connect-timeout`.
const SETTINGS_WAIT: Duration = Duration::from_secs(1);

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Protocol {
    Http1,
    Http2,
    /// The version that the TLS handshake negotiates.
    Either,
}

pub(super) enum Connection {
    Http1(Box<Http1>),
    Http2(Rc<Http2>),
}

pub(super) struct Pool {
    pub(super) destination: Destination,
    pub(super) host_header: HeaderValue,
    pub(super) idle: Rc<IdleConnections>,
    /// The HTTP/2 connections. The oldest with room is used first. A removed connection closes when its streams
    /// end.
    shared: RefCell<Vec<Rc<Http2>>>,
    /// This lock is held while connecting, so that the waiting requests can share the new connection.
    dialing: Mutex<()>,
    /// Counts the connections that failed or negotiated HTTP/1.1. After such a result, the waiting requests stop
    /// queueing and each makes its own connection.
    unshared_dials: Cell<u64>,
    /// When the latest HTTP/2 connection became ready.
    shared_at: Cell<Instant>,
    /// Whether the upstream chose HTTP/1.1 when it last had the choice.
    prefers_http1: Cell<bool>,
    pub(super) has_spoken_http2: Cell<bool>,
    large_heads: OnceCell<Rc<Pool>>,
}

impl Pool {
    pub(super) fn new(destination: &Destination) -> Self {
        let authority = destination.address.authority.as_str();
        let host_header = HeaderValue::from_str(authority).expect("an authority is ASCII");
        Self {
            destination: destination.clone(),
            host_header,
            idle: Rc::default(),
            shared: RefCell::default(),
            dialing: Mutex::new(()),
            unshared_dials: Cell::new(0),
            shared_at: Cell::new(Instant::now()),
            prefers_http1: Cell::new(false),
            has_spoken_http2: Cell::new(false),
            large_heads: OnceCell::new(),
        }
    }

    /// Drops the connections that have expired, that the upstream has closed, or whose descriptors are needed.
    pub(super) fn sweep(&self, max_idle: Duration) {
        let now = Instant::now();
        self.idle.sweep(now, max_idle);
        (self.shared.borrow_mut())
            .retain(|open| open.takes_requests() && now - open.last_used.get() < max_idle);
        if let Some(second) = self.large_heads.get() {
            second.sweep(max_idle);
        }
    }

    /// A separate pool for requests with large heads, which may make the upstream close a shared connection.
    pub(super) fn for_large_heads(&self) -> &Self {
        (self.large_heads).get_or_init(|| Rc::new(Self::new(&self.destination)))
    }

    /// An open connection that was last used less than `max_idle` before `now`.
    pub(super) fn reuse(
        &self,
        protocol: Protocol,
        now: Instant,
        max_idle: Duration,
    ) -> Option<Connection> {
        if protocol != Protocol::Http1
            && let Some(connection) = self.shared.borrow().iter().find(|open| {
                open.takes_requests() && now - open.last_used.get() < max_idle && open.has_room()
            })
        {
            connection.last_used.set(now);
            return Some(Connection::Http2(Rc::clone(connection)));
        }
        if protocol == Protocol::Http2 {
            return None;
        }
        self.idle.take(now, max_idle).map(Connection::Http1)
    }

    /// Fails once the upstream has accepted no connection for `limit`. So a request that is queued behind
    /// connections that succeed is not taken for a sign that the upstream is unreachable.
    pub(super) async fn connect(
        &self,
        protocol: Protocol,
        tls: &Connectors,
        limit: Duration,
    ) -> Result<Connection, Box<Failure>> {
        let mut connecting = pin!(self.share_or_dial(protocol, tls, limit));
        let mut began = Instant::now();
        let error = loop {
            match timeout_at(began + limit, &mut connecting).await {
                Ok(Ok(connection)) => return Ok(connection),
                Ok(Err(error)) => break error,
                Err(_) if self.shared_at.get() > began => began = self.shared_at.get(),
                Err(_) => break io::Error::new(io::ErrorKind::TimedOut, "connect-timeout passed"),
            }
        };
        Err(shortage::connect_failure(&error))
    }

    /// Requests that find no HTTP/2 connection with room wait for a single new connection, and share it.
    async fn share_or_dial(
        &self,
        protocol: Protocol,
        tls: &Connectors,
        limit: Duration,
    ) -> io::Result<Connection> {
        let mut turn = None;
        if protocol == Protocol::Http2
            || (protocol == Protocol::Either && !self.prefers_http1.get())
        {
            let (asked, unshared) = (Instant::now(), self.unshared_dials.get());
            turn =
                Some(self.dialing.lock().await).filter(|_| self.unshared_dials.get() == unshared);
            let shared = self.shared.borrow();
            let mut fresh = shared.iter().filter(|open| open.last_used.get() >= asked);
            if let Some(open) = fresh.find(|open| open.takes_requests() && open.has_room()) {
                return Ok(Connection::Http2(Rc::clone(open)));
            }
        }
        let connected = self.handshake(protocol, tls).await;
        if let (Ok(connection), Protocol::Either) = (&connected, protocol) {
            self.prefers_http1
                .set(matches!(connection, Connection::Http1(_)));
        }
        if let Ok(Connection::Http2(connection)) = &connected {
            _ = timeout(SETTINGS_WAIT.min(limit / 2), connection.has_settings()).await;
            if connection.takes_requests() {
                self.shared_at.set(Instant::now());
                connection.last_used.set(self.shared_at.get());
                self.shared.borrow_mut().push(Rc::clone(connection));
                return connected;
            }
        }
        (self.unshared_dials).update(|count| count + u64::from(turn.is_some()));
        connected
    }

    async fn handshake(&self, protocol: Protocol, tls: &Connectors) -> io::Result<Connection> {
        let Address { scheme, host, .. } = &self.destination.address;
        let descriptor = Descriptor::take().ok_or(io::Error::from_raw_os_error(libc::EMFILE))?;
        let socket = Socket::new(dial::connect(&self.destination).await?, descriptor)?;
        socket.read_on_after_reset();
        let transport = if *scheme == Scheme::Https {
            let connector = if protocol == Protocol::Http1 {
                &tls.http1
            } else {
                &tls.either_version
            };
            let name = ServerName::try_from(host.clone()).map_err(io::Error::other)?;
            with_tls(connector.connect(name, socket).await?)
        } else {
            Transport::Left(socket)
        };
        if protocol != Protocol::Http2 && !has_negotiated_http2(&transport) {
            return Ok(Connection::Http1(Http1::new(transport)));
        }
        let connection = Http2::handshake(transport).await;
        connection.map(Connection::Http2).map_err(io::Error::other)
    }
}
