//! Serves the admin service on a port of its own.

use std::collections::VecDeque;
use std::io;
use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use derive_more::Debug;
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper_util::rt::{TokioIo, TokioTimer};
use tokio::net::TcpListener;
use tokio::task::{AbortHandle, JoinSet};

use crate::endpoints::{self, ServiceState};
use crate::listen::listen;

const MAX_CONNECTIONS: usize = 256;
/// Bounds a request's head, and what is queued for a viewer that has stopped reading.
const BUFFER_BYTES: usize = 64 * 1024;
const HEADER_TIMEOUT: Duration = Duration::from_secs(30);
const ACCEPT_PAUSE: Duration = Duration::from_millis(100);

/// An open port, from [`Admin::bind`](crate::Admin::bind).
#[must_use = "nothing is answered until `serve` is awaited"]
#[derive(Debug)]
#[debug("AdminServer {{ address: {address}, .. }}")]
pub struct AdminServer {
    state: Arc<ServiceState>,
    listener: TcpListener,
    address: SocketAddr,
}

impl AdminServer {
    pub(crate) fn bind(state: Arc<ServiceState>, address: SocketAddr) -> io::Result<Self> {
        let listener = TcpListener::from_std(listen(address)?)?;
        Ok(Self {
            state,
            address: listener.local_addr()?,
            listener,
        })
    }

    /// The address, with the port that the system chose if 0 was asked for.
    pub fn local_addr(&self) -> SocketAddr {
        self.address
    }

    /// Serves HTTP/1.1 for ever. Dropping the future closes the port and its connections.
    ///
    /// At most 256 connections stay open. A further connection closes the oldest, so that stalled viewers lock nobody
    /// out.
    pub async fn serve(self) {
        let mut http = http1::Builder::new();
        http.timer(TokioTimer::new())
            .header_read_timeout(HEADER_TIMEOUT)
            .max_buf_size(BUFFER_BYTES);
        let mut tasks = JoinSet::new();
        let mut by_age = VecDeque::<AbortHandle>::new();
        loop {
            let Ok((socket, _)) = self.listener.accept().await else {
                // The process has most likely run out of file descriptors, so an immediate retry would fail too.
                tokio::time::sleep(ACCEPT_PAUSE).await;
                continue;
            };
            while tasks.try_join_next().is_some() {}
            by_age.retain(|task| !task.is_finished());
            if by_age.len() >= MAX_CONNECTIONS
                && let Some(oldest) = by_age.pop_front()
            {
                oldest.abort();
            }
            let state = Arc::clone(&self.state);
            let service =
                service_fn(move |request| endpoints::respond(Arc::clone(&state), request));
            let connection = http.serve_connection(TokioIo::new(socket), service);
            by_age.push_back(tasks.spawn(connection));
        }
    }
}
