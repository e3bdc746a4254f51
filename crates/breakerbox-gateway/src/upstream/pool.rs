//! One worker's connections to upstreams.

use std::cell::{Cell, OnceCell, RefCell};
use std::collections::HashMap;
use std::io;
use std::rc::Rc;
use std::sync::Arc;
use std::time::Duration;

use breakerbox_config::gateway::{Address, Scheme};
use http::HeaderValue;
use tokio::sync::Mutex;
use tokio::time::{Instant, timeout};
use tokio_rustls::rustls::pki_types::ServerName;

use super::dial;
use super::http1::{Http1, Idle};
use super::http2::Http2;
use crate::exchange::{Failure, FailureKind};
use crate::net::descriptors::{self, Descriptor};
use crate::net::socket::Socket;
use crate::net::tls::Connectors;
use crate::net::transport::Transport;

/// How long a new HTTP/2 connection waits for the upstream's settings, or half of `connect-timeout`.
const SETTINGS_WAIT: Duration = Duration::from_secs(1);

/// The upstreams of one configuration, and how they are connected to.
pub(crate) struct Upstreams {
    /// Each once. Its number here is that of its pool.
    pub(crate) addresses: Vec<Address>,
    pub(crate) connectors: Connectors,
    pub(crate) offers_http2: bool,
    pub(crate) idle_timeout: Duration,
}

/// One worker's pool for each of the upstreams.
pub(crate) struct Pools {
    pub(super) upstreams: Arc<Upstreams>,
    pub(super) pools: Vec<Rc<Pool>>,
}

impl Pools {
    /// Keeps the connections of `earlier` to the addresses that stay.
    pub(crate) fn new(upstreams: &Arc<Upstreams>, earlier: Option<&Self>) -> Self {
        let earlier = earlier.iter().flat_map(|earlier| &earlier.pools);
        let earlier: HashMap<_, _> = earlier.map(|pool| (&pool.address, pool)).collect();
        let pool = |address| match earlier.get(address) {
            Some(pool) => Rc::clone(pool),
            None => Rc::new(Pool::new(address)),
        };
        Self {
            pools: upstreams.addresses.iter().map(pool).collect(),
            upstreams: Arc::clone(upstreams),
        }
    }

    /// Lets go of connections that have expired, that the upstream has closed, or whose descriptors
    /// are needed.
    pub(crate) fn sweep(&self) {
        let (now, max_idle) = (Instant::now(), self.upstreams.idle_timeout);
        let keeps_idle = !descriptors::are_scarce();
        let second = (self.pools.iter()).filter_map(|pool| pool.large_heads.get());
        for pool in self.pools.iter().chain(second) {
            (pool.idle.borrow_mut()).retain_mut(|(connection, used)| {
                keeps_idle && now - *used < max_idle && connection.is_usable()
            });
            (pool.shared.borrow_mut())
                .retain(|open| open.takes_requests() && now - open.last_used.get() < max_idle);
        }
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Protocol {
    Http1,
    Http2,
    /// Whichever TLS negotiates.
    Either,
}

pub(super) enum Connection {
    Http1(Box<Http1>),
    Http2(Rc<Http2>),
}

pub(super) struct Pool {
    pub(super) address: Address,
    pub(super) host_header: HeaderValue,
    pub(super) idle: Idle,
    /// The oldest with room is used first. One that is let go closes when its streams have ended.
    shared: RefCell<Vec<Rc<Http2>>>,
    /// Held while a connection is made that the requests behind it may share.
    dialing: Mutex<()>,
    /// Counts those that failed, or came to HTTP/1.1, so that the requests behind them wait no more.
    unshared_dials: Cell<u64>,
    /// Whether the upstream chose HTTP/1.1 when it last had the choice.
    prefers_http1: Cell<bool>,
    pub(super) has_spoken_http2: Cell<bool>,
    large_heads: OnceCell<Rc<Pool>>,
}

impl Pool {
    fn new(address: &Address) -> Self {
        let host_header =
            HeaderValue::from_str(address.authority.as_str()).expect("an authority is ASCII");
        Self {
            address: address.clone(),
            host_header,
            idle: Idle::default(),
            shared: RefCell::default(),
            dialing: Mutex::new(()),
            unshared_dials: Cell::new(0),
            prefers_http1: Cell::new(false),
            has_spoken_http2: Cell::new(false),
            large_heads: OnceCell::new(),
        }
    }

    /// Other connections to the address, for requests over which the upstream may end theirs.
    pub(super) fn for_large_heads(&self) -> &Self {
        (self.large_heads).get_or_init(|| Rc::new(Self::new(&self.address)))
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
        loop {
            let (mut connection, used) = self.idle.borrow_mut().pop()?;
            if now - used < max_idle && connection.is_usable() {
                return Some(Connection::Http1(connection));
            }
        }
    }

    pub(super) async fn connect(
        &self,
        protocol: Protocol,
        tls: &Connectors,
        limit: Duration,
    ) -> Result<Connection, Box<Failure>> {
        let connected = timeout(limit, self.share_or_dial(protocol, tls, limit)).await;
        let timed_out = |_| {
            Err(io::Error::new(
                io::ErrorKind::TimedOut,
                "connect-timeout passed",
            ))
        };
        connected.unwrap_or_else(timed_out).map_err(|error| {
            let is_our_fault = dial::is_shortage(&error);
            Failure::caused_by(
                if is_our_fault {
                    FailureKind::Overloaded
                } else {
                    FailureKind::Unreachable
                },
                &error,
            )
        })
    }

    /// Requests that find no HTTP/2 connection with room wait for one new one.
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
                connection.last_used.set(Instant::now());
                self.shared.borrow_mut().push(Rc::clone(connection));
                return connected;
            }
        }
        (self.unshared_dials).update(|count| count + u64::from(turn.is_some()));
        connected
    }

    async fn handshake(&self, protocol: Protocol, tls: &Connectors) -> io::Result<Connection> {
        let Address {
            scheme, host, port, ..
        } = &self.address;
        let descriptor = Descriptor::take().ok_or(io::Error::from_raw_os_error(libc::EMFILE))?;
        let socket = Socket::new(dial::connect(host, *port).await?, descriptor)?;
        socket.read_on_after_reset();
        let transport = if *scheme == Scheme::Https {
            let connector = if protocol == Protocol::Http1 {
                &tls.http1
            } else {
                &tls.either_version
            };
            let name = ServerName::try_from(host.clone()).map_err(io::Error::other)?;
            Transport::tls(connector.connect(name, socket).await?)
        } else {
            Transport::Plain(socket)
        };
        if protocol != Protocol::Http2 && !transport.has_negotiated_http2() {
            return Http1::handshake(transport)
                .await
                .map(Connection::Http1)
                .map_err(io::Error::other);
        }
        let connection = Http2::handshake(transport).await;
        connection.map(Connection::Http2).map_err(io::Error::other)
    }
}
