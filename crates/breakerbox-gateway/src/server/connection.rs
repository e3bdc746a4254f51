//! A client's connection from its first byte to its last.

use std::io::{self, IoSlice};
use std::pin::{Pin, pin};
use std::rc::Rc;
use std::task::{Context, Poll, ready};
use std::time::Duration;

use bytes::{Bytes, BytesMut};
use hyper::server::conn::http1;
use hyper_util::rt::TokioIo;
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt, ReadBuf, copy, sink};
use tokio::net::TcpStream;
use tokio::time::timeout;
use tokio_rustls::TlsAcceptor;

use super::accept::Accepted;
use super::http2;
use super::service::Service;
use super::watchdog::{Ending, supervise};
use super::worker::Worker;
use crate::exchange::Client;
use crate::net::descriptors::Descriptor;
use crate::net::socket::Socket;
use crate::net::transport::{BUFFER_SIZE, Transport};
use crate::net::tunnel::Tunnel;

/// The start of HTTP/2's preface, which no HTTP/1.1 request shares.
const PREFACE: &[u8] = b"PRI * HTTP/2";

/// hyper doubles its buffer whenever a read fills it, and keeps it for as long as the connection
/// lasts. Reads stop just short of the size that an idle connection may keep.
const MAX_READ: usize = (16 << 10) - 1;

/// How long input is read and thrown away before closing. Closing with input unread resets the
/// connection, and the client may then never see the reply that says why.
const LINGER: Duration = Duration::from_secs(5);

const REQUEST_TIMEOUT: &[u8] =
    b"HTTP/1.1 408 Request Timeout\r\nconnection: close\r\ncontent-length: 0\r\n\r\n";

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
        () = async { worker.draining().await; tokio::time::sleep(Duration::from_millis(500)).await } => return,
    };
    let (transport, start) = match opened.unwrap_or_else(|elapsed| Err(elapsed.into())) {
        Ok(opened) => opened,
        Err(error) => {
            return tracing::debug!(target: "breakerbox_gateway", client = %address, %error, "connection not opened");
        }
    };
    let is_http2 = transport.has_negotiated_http2() || start.starts_with(PREFACE);
    let io = ClientIo {
        transport,
        start,
        client: (!is_http2).then(|| Rc::clone(&client)),
    };
    let service = Service { client, worker };
    if is_http2 {
        Box::pin(http2::serve(
            io,
            &service,
            limits.header_size,
            limits.header_timeout,
        ))
        .await;
    } else {
        serve_http1(TokioIo::new(io), &service, limits.header_size).await;
    }
}

/// Shakes hands or, in the clear, reads enough to tell the version.
async fn open(
    socket: std::net::TcpStream,
    descriptor: Descriptor,
    acceptor: Option<TlsAcceptor>,
) -> io::Result<(Transport, Bytes)> {
    let mut socket = Socket::new(TcpStream::from_std(socket)?, descriptor)?;
    if let Some(acceptor) = acceptor {
        return Ok((Transport::tls(acceptor.accept(socket).await?), Bytes::new()));
    }
    let mut start = BytesMut::with_capacity(1024);
    while start.len() < PREFACE.len() && PREFACE.starts_with(&start) {
        if socket.read_buf(&mut start).await? == 0 {
            return Err(io::ErrorKind::UnexpectedEof.into());
        }
    }
    Ok((Transport::Plain(socket), start.freeze()))
}

async fn serve_http1(io: TokioIo<ClientIo>, service: &Service, header_size: usize) {
    let client = &service.client;
    let mut connection = http1::Builder::new()
        .header_read_timeout(None)
        .max_header_size(header_size)
        .max_buf_size(header_size.max(BUFFER_SIZE))
        .serve_connection(io, service.clone());
    let ending = supervise(
        &mut connection,
        service,
        http1::Connection::graceful_shutdown,
    )
    .await;
    let parts = connection.into_parts();
    let mut transport = parts.io.into_inner().transport;
    let must_linger = match (&ending, client.tunnel.take()) {
        (Ending::Closed(Ok(())), Some(upstream)) => {
            _ = Box::pin(
                Tunnel {
                    transport,
                    unread: parts.read_buf,
                }
                .join(*upstream),
            )
            .await;
            return;
        }
        _ if client.needs_reset.get() => return transport.socket().abort(),
        (Ending::Unresponsive, _) => return transport.socket().abort(),
        (Ending::Closed(Ok(())), None) => client.has_unread_input.get(),
        (Ending::Closed(Err(error)), _) => error.is_parse(),
        (Ending::SlowHead, _) => true,
    };
    if must_linger {
        let linger = async {
            if matches!(ending, Ending::SlowHead) {
                transport.write_all(REQUEST_TIMEOUT).await?;
            }
            _ = transport.shutdown().await;
            copy(&mut transport, &mut sink()).await
        };
        _ = timeout(LINGER, linger).await;
    }
}

/// Gives back the bytes that told the version, and tells `client` when any arrive or leave.
struct ClientIo {
    transport: Transport,
    start: Bytes,
    /// `None` for HTTP/2, where bytes need not be a request.
    client: Option<Rc<Client>>,
}

impl AsyncRead for ClientIo {
    fn poll_read(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        buffer: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        let before = buffer.filled().len();
        if !self.start.is_empty() {
            let length = self.start.len().min(buffer.remaining());
            buffer.put_slice(&self.start.split_to(length));
        } else if buffer.remaining() > MAX_READ {
            ready!(pin!((&mut self.transport).take(MAX_READ as u64)).poll_read(cx, buffer))?;
        } else {
            ready!(Pin::new(&mut self.transport).poll_read(cx, buffer))?;
        }
        // Some clients send a line break after a body, which starts no request.
        if let Some(client) = &self.client
            && !buffer.filled()[before..].trim_ascii_start().is_empty()
        {
            client.note_input();
        }
        Poll::Ready(Ok(()))
    }
}

impl AsyncWrite for ClientIo {
    fn poll_write(
        self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        bytes: &[u8],
    ) -> Poll<io::Result<usize>> {
        self.poll_write_vectored(cx, &[IoSlice::new(bytes)])
    }

    fn poll_write_vectored(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        slices: &[IoSlice<'_>],
    ) -> Poll<io::Result<usize>> {
        let written = Pin::new(&mut self.transport).poll_write_vectored(cx, slices);
        if let Some(client) = &self.client {
            client.note_output(written.is_ready());
        }
        written
    }

    fn is_write_vectored(&self) -> bool {
        true
    }

    fn poll_flush(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.transport).poll_flush(cx)
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.transport).poll_shutdown(cx)
    }
}
