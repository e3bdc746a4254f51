//! One worker's connections to one address.

use std::cell::{Cell, RefCell};
use std::collections::VecDeque;
use std::io;
use std::rc::Rc;
use std::time::Duration;

use breakerbox_config::gateway::{Address, Scheme};
use http::HeaderValue;
use tokio::net::TcpStream;
use tokio::time::{Instant, timeout};
use tokio_rustls::rustls::pki_types::ServerName;

use super::http1::Http1;
use super::http2::Http2;
use crate::reply::{Failure, FailureKind};
use crate::socket::Socket;
use crate::tls::Connectors;
use crate::transport::Transport;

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

pub(crate) struct Pool {
    pub(super) address: Address,
    pub(super) host_header: HeaderValue,
    /// With the time that each came back. The newest is used first, so that spare ones expire.
    idle: RefCell<VecDeque<(Box<Http1>, Instant)>>,
    /// The oldest with room is used first. One that is let go closes when its streams have ended.
    shared: RefCell<Vec<Rc<Http2>>>,
    pub(super) has_spoken_http2: Cell<bool>,
}

impl Pool {
    pub(crate) fn new(address: &Address) -> Self {
        let host_header =
            HeaderValue::from_str(address.authority.as_str()).expect("an authority is ASCII");
        Self {
            address: address.clone(),
            host_header,
            idle: RefCell::default(),
            shared: RefCell::default(),
            has_spoken_http2: Cell::new(false),
        }
    }

    pub(crate) fn address(&self) -> &Address {
        &self.address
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
            let (mut connection, used) = self.idle.borrow_mut().pop_back()?;
            if now - used < max_idle && connection.is_usable() {
                return Some(Connection::Http1(connection));
            }
        }
    }

    pub(super) fn put_back(&self, connection: Box<Http1>) {
        self.idle
            .borrow_mut()
            .push_back((connection, Instant::now()));
    }

    /// Lets go of connections that have expired or that the upstream has closed.
    pub(crate) fn sweep(&self, max_idle: Duration) {
        let now = Instant::now();
        self.idle
            .borrow_mut()
            .retain_mut(|(connection, used)| now - *used < max_idle && connection.is_usable());
        self.shared
            .borrow_mut()
            .retain(|open| open.takes_requests() && now - open.last_used.get() < max_idle);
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
            let is_our_fault = matches!(error.raw_os_error(), Some(libc::EMFILE | libc::ENFILE));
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
        let socket = Socket::new(TcpStream::connect((host.as_str(), *port)).await?)?;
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
