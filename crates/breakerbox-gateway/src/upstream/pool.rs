//! One worker's connections to upstreams.

use std::cell::{Cell, OnceCell, RefCell};
use std::collections::HashMap;
use std::io;
use std::rc::Rc;
use std::sync::Arc;
use std::time::Duration;

use breakerbox_config::gateway::{Address, Scheme};
use http::HeaderValue;
use tokio::time::{Instant, timeout};
use tokio_rustls::rustls::pki_types::ServerName;

use super::dial;
use super::http1::{Http1, Idle};
use super::http2::Http2;
use crate::exchange::{Failure, FailureKind};
use crate::net::socket::Socket;
use crate::net::tls::Connectors;
use crate::net::transport::Transport;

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

    /// Lets go of connections that have expired or that the upstream has closed.
    pub(crate) fn sweep(&self) {
        let (now, max_idle) = (Instant::now(), self.upstreams.idle_timeout);
        let second = (self.pools.iter()).filter_map(|pool| pool.large_heads.get());
        for pool in self.pools.iter().chain(second) {
            (pool.idle.borrow_mut())
                .retain_mut(|(connection, used)| now - *used < max_idle && connection.is_usable());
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
        let connected = timeout(limit, self.handshake(protocol, tls)).await;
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

    async fn handshake(&self, protocol: Protocol, tls: &Connectors) -> io::Result<Connection> {
        let Address {
            scheme, host, port, ..
        } = &self.address;
        let socket = Socket::new(dial::connect(host, *port).await?)?;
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
        let connection = Http2::handshake(transport)
            .await
            .map_err(io::Error::other)?;
        self.shared.borrow_mut().push(Rc::clone(&connection));
        Ok(Connection::Http2(connection))
    }
}
