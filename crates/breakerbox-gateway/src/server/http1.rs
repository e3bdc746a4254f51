//! Serves a client's HTTP/1 connection with hyper. hyper's state is rebuilt after a large upload, since hyper never
//! shrinks its buffer.

use std::pin::Pin;
use std::task::{Context, Poll};

use bytes::Bytes;
use hyper::server::conn::http1::{Builder, Connection};
use hyper_util::rt::TokioIo;

use super::client_io::ClientIo;
use super::service::ClientService;
use crate::net::transport::BUFFER_SIZE;

pub(super) struct Http1Connection<'a> {
    /// This is `None` once the socket has been taken back.
    connection: Option<Connection<TokioIo<ClientIo>, ClientService>>,
    service: &'a ClientService,
    header_size: usize,
}

impl<'a> Http1Connection<'a> {
    pub(super) fn new(io: ClientIo, service: &'a ClientService, header_size: usize) -> Self {
        let connection = Builder::new()
            .header_read_timeout(None)
            .max_header_size(header_size)
            .max_buf_size(header_size.max(BUFFER_SIZE))
            .serve_connection(TokioIo::new(io), service.clone());
        Self {
            connection: Some(connection),
            service,
            header_size,
        }
    }

    fn connection(&mut self) -> Pin<&mut Connection<TokioIo<ClientIo>, ClientService>> {
        Pin::new(self.connection.as_mut().expect("it has its socket"))
    }

    /// Finishes the request under way, and takes no more.
    pub(super) fn close(&mut self) {
        self.connection().graceful_shutdown();
    }

    /// Takes the socket back, with the bytes that hyper has read ahead.
    pub(super) fn take_io(&mut self) -> (ClientIo, Bytes) {
        let parts = (self.connection.take().expect("it has its socket")).into_parts();
        (parts.io.into_inner(), parts.read_buf)
    }
}

impl Future for Http1Connection<'_> {
    type Output = hyper::Result<()>;

    fn poll(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Self::Output> {
        let client = &self.service.client;
        // Poll twice before rebuilding, since hyper may have yielded just before it would close the connection.
        for _ in 0..2 {
            let polled = self.connection().poll(cx);
            if polled.is_ready() || !client.has_large_buffer.get() || !client.is_between_requests()
            {
                return polled;
            }
        }
        let (mut io, unread) = self.take_io();
        io.start = [unread, io.start].concat().into();
        client.has_large_buffer.set(false);
        *self = Self::new(io, self.service, self.header_size);
        self.connection().poll(cx)
    }
}
