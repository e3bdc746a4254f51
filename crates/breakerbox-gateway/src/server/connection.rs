//! A client's connection from its first byte to its last.

use std::fmt::Display;
use std::io;
use std::rc::Rc;
use std::sync::LazyLock;
use std::time::Duration;

use bytes::{Bytes, BytesMut};
use tokio::io::{AsyncReadExt, AsyncWriteExt, copy, sink};
use tokio::net::TcpStream;
use tokio::time::timeout;
use tokio_rustls::TlsAcceptor;

use super::accept::Accepted;
use super::client_io::ClientIo;
use super::http1::Http1Connection;
use super::http2;
use super::service::ClientService;
use super::watchdog::{ConnectionEnd, DRAIN_PATIENCE, supervise};
use super::worker::Worker;
use crate::exchange::Client;
use crate::net::descriptors::Descriptor;
use crate::net::socket::Socket;
use crate::net::transport::{Transport, has_negotiated_http2, socket_of, with_tls};
use crate::net::tunnel::Tunnel;
use crate::throttle::Throttle;

/// The start of HTTP/2's preface, which no HTTP/1.1 request shares.
const PREFACE: &[u8] = b"PRI * HTTP/2";

/// How long input is read and discarded before a connection is closed. Closing with unread input resets the
/// connection, and the client may then never see the error reply.
const LINGER: Duration = Duration::from_secs(5);

const REQUEST_TIMEOUT: &[u8] =
    b"HTTP/1.1 408 Request Timeout\r\nconnection: close\r\ncontent-length: 0\r\n\
    proxy-status: breakerbox; error=http_request_error; details=\"request_timeout\"\r\n\r\n";

pub(super) async fn serve(accepted: Accepted, worker: Rc<Worker>) {
    let Accepted {
        socket,
        descriptor,
        address,
        counted: _counted,
    } = accepted;
    let (acceptor, limits) = {
        let plan = &worker.local().plan;
        (plan.acceptor.clone(), plan.client_rules.limits.clone())
    };
    let client = Client::new(worker.number, address, acceptor.is_some());
    let opened = tokio::select! {
        biased;
        opened = timeout(limits.header_timeout, Box::pin(open(socket, descriptor, acceptor))) => opened,
        // A request that is on its way when the drain starts is still served.
        () = async { worker.draining().await; tokio::time::sleep(DRAIN_PATIENCE).await } => return,
    };
    let (transport, start) = match opened.unwrap_or_else(|elapsed| Err(elapsed.into())) {
        Ok(opened) => opened,
        Err(error) => {
            return tracing::debug!(target: "breakerbox_gateway", client = %address, %error, "connection not opened");
        }
    };
    let is_http2 = has_negotiated_http2(&transport) || start.starts_with(PREFACE);
    let io = ClientIo::new(transport, start, (!is_http2).then(|| Rc::clone(&client)));
    let service = ClientService { client, worker };
    if is_http2 {
        Box::pin(http2::serve(
            io,
            &service,
            limits.header_size,
            limits.header_timeout,
        ))
        .await;
    } else {
        serve_http1(io, &service, limits.header_size).await;
    }
}

/// Does the TLS handshake or, without TLS, reads enough bytes to detect the HTTP version.
async fn open(
    socket: std::net::TcpStream,
    descriptor: Descriptor,
    acceptor: Option<TlsAcceptor>,
) -> io::Result<(Transport, Bytes)> {
    let mut socket = Socket::new(TcpStream::from_std(socket)?, descriptor)?;
    socket.show_slow_reads();
    if let Some(acceptor) = acceptor {
        return Ok((with_tls(acceptor.accept(socket).await?), Bytes::new()));
    }
    let mut start = BytesMut::with_capacity(1024);
    while start.len() < PREFACE.len() && PREFACE.starts_with(&start) {
        if socket.read_buf(&mut start).await? == 0 {
            return Err(io::ErrorKind::UnexpectedEof.into());
        }
    }
    Ok((Transport::Left(socket), start.freeze()))
}

/// Logs a request whose head cannot be read. It has no line in the access log, since not even its path is known.
fn log_unreadable(client: &Client, error: &dyn Display) {
    static THROTTLE: LazyLock<Throttle> = LazyLock::new(Throttle::new);
    if THROTTLE.allows() {
        tracing::info!(target: "breakerbox_gateway", client = %client.address.ip(), error = error.to_string(), "refused an unreadable head");
    }
}

async fn serve_http1(io: ClientIo, service: &ClientService, header_size: usize) {
    let client = &service.client;
    let mut connection = Http1Connection::new(io, service, header_size);
    let ending = supervise(&mut connection, service, |it| it.get_mut().close(), false).await;
    let (io, unread) = connection.take_io();
    let mut transport = io.transport;
    let must_linger = match (&ending, client.tunnel.take()) {
        (ConnectionEnd::Closed(Ok(())), Some(upstream)) => {
            _ = Box::pin(
                Tunnel {
                    transport,
                    unread,
                    counted: None,
                }
                .join(*upstream),
            )
            .await;
            return;
        }
        _ if client.needs_reset.get() => return socket_of(&transport).abort(),
        (ConnectionEnd::Unresponsive, _) => return socket_of(&transport).abort(),
        (ConnectionEnd::Closed(Ok(())), None) => client.has_unread_input.get(),
        (ConnectionEnd::Closed(Err(error)), _) if error.is_parse() => {
            log_unreadable(client, error);
            true
        }
        (ConnectionEnd::Closed(Err(_)), _) => false,
        (ConnectionEnd::SlowHead, _) => {
            log_unreadable(
                client,
                &"the head did not arrive within limits.header-timeout",
            );
            true
        }
    };
    if must_linger {
        let linger = async {
            if matches!(ending, ConnectionEnd::SlowHead) {
                transport.write_all(REQUEST_TIMEOUT).await?;
            }
            _ = transport.shutdown().await;
            copy(&mut transport, &mut sink()).await
        };
        _ = timeout(LINGER, linger).await;
    }
}
