//! Connections with or without TLS, to clients and upstreams alike.

use tokio_rustls::TlsStream;
use tokio_util::either::Either;

use super::socket::Socket;

/// The most that one HTTP/1.1 connection buffers in each direction, unless its headers may be larger.
pub(crate) const BUFFER_SIZE: usize = 128 << 10;

/// The most that an HTTP/2 peer may send on one stream before the gateway has passed the data on.
pub(crate) const STREAM_WINDOW: u32 = 512 << 10;

pub(crate) type Transport = Either<Socket, Box<TlsStream<Socket>>>;

pub(crate) fn with_tls(stream: impl Into<TlsStream<Socket>>) -> Transport {
    Either::Right(Box::new(stream.into()))
}

pub(crate) fn has_negotiated_http2(transport: &Transport) -> bool {
    matches!(transport, Either::Right(tls) if tls.get_ref().1.alpn_protocol() == Some(b"h2"))
}

pub(crate) fn socket_of(transport: &Transport) -> &Socket {
    match transport {
        Either::Left(socket) => socket,
        Either::Right(tls) => tls.get_ref().0,
    }
}

/// Runs HTTP/2's tasks on the worker that owns the connection.
#[derive(Clone, Copy)]
pub(crate) struct LocalExecutor;

impl<F: Future + 'static> hyper::rt::Executor<F> for LocalExecutor {
    fn execute(&self, task: F) {
        tokio::task::spawn_local(task);
    }
}
