//! Accepts connections, and hands each to the worker that has the fewest.

use std::io;
use std::net::{SocketAddr, TcpStream};
use std::rc::Rc;
use std::sync::Arc;
use std::time::Duration;

use breakerbox_admin::internals::BACKLOG;
use tokio::net::TcpListener;
use tokio::sync::mpsc::{UnboundedReceiver, UnboundedSender, unbounded_channel};

use super::worker::Worker;
use crate::config::Limits;
use crate::net::descriptors::{self, Descriptor};
use crate::throttle::Throttle;

/// When the process is out of file descriptors, accepting again at once would only spin.
const PAUSE_AFTER_ERROR: Duration = Duration::from_millis(50);

/// Each connection holds a clone, so the reference count gives a worker's number of connections.
pub(super) type OpenConnection = Arc<()>;

pub(super) struct Accepted {
    pub(super) socket: TcpStream,
    pub(super) descriptor: Descriptor,
    pub(super) address: SocketAddr,
    pub(super) counted: OpenConnection,
}

/// The channel that hands connections to one worker.
pub(super) struct Inbox {
    sender: UnboundedSender<Accepted>,
    open: OpenConnection,
}

impl Inbox {
    pub(super) fn new() -> (Self, UnboundedReceiver<Accepted>) {
        let (sender, receiver) = unbounded_channel();
        let open = OpenConnection::default();
        (Self { sender, open }, receiver)
    }

    fn connections(&self) -> usize {
        Arc::strong_count(&self.open) - 1
    }
}

pub(super) struct Acceptor {
    listener: TcpListener,
    inboxes: Vec<Inbox>,
    /// How many clients' connections the limit on open files allows.
    room: usize,
}

impl Acceptor {
    pub(super) fn new(listener: TcpListener, inboxes: Vec<Inbox>, limits: &Limits) -> Self {
        let room = descriptors::share_out(inboxes.len());
        if room < limits.connections {
            tracing::warn!(target: "breakerbox_gateway", connections = room, "the limit on open files lowers breakerbox.limits.connections; raise it with ulimit -n or LimitNOFILE");
        }
        Self {
            listener,
            inboxes,
            room,
        }
    }

    /// Ends when the gateway starts to drain, which closes the port and the workers' inboxes.
    pub(super) async fn run(self, worker: Rc<Worker>) {
        let Self {
            listener,
            inboxes,
            room,
        } = self;
        let throttle = Throttle::new();
        let hand_over = |socket, address: SocketAddr| {
            let limit = worker.local().rules.limits.connections.min(room);
            let open: usize = inboxes.iter().map(Inbox::connections).sum();
            let Some(descriptor) = (open < limit).then(Descriptor::take).flatten() else {
                if throttle.allows() {
                    tracing::warn!(target: "breakerbox_gateway", open, limit, "connection refused at breakerbox.limits.connections, or for lack of descriptors");
                }
                return;
            };
            if let Some(inbox) = inboxes.iter().min_by_key(|inbox| inbox.connections()) {
                let address = SocketAddr::new(address.ip().to_canonical(), address.port());
                _ = inbox.sender.send(Accepted {
                    socket,
                    descriptor,
                    address,
                    counted: Arc::clone(&inbox.open),
                });
            }
        };
        loop {
            let accepted = tokio::select! {
                accepted = listener.accept() => accepted,
                () = worker.draining() => break,
            };
            match accepted.and_then(|(socket, address)| Ok((socket.into_std()?, address))) {
                Ok((socket, address)) => hand_over(socket, address),
                Err(error) if error.kind() == io::ErrorKind::ConnectionAborted => {}
                Err(error) => {
                    if throttle.allows() {
                        tracing::error!(target: "breakerbox_gateway", %error, "cannot accept a connection");
                    }
                    tokio::time::sleep(PAUSE_AFTER_ERROR).await;
                }
            }
        }
        // Closing the port would reset the connections in the kernel's backlog, so they are accepted first.
        let Ok(listener) = listener.into_std() else {
            return;
        };
        for (socket, address) in (0..BACKLOG).map_while(|_| listener.accept().ok()) {
            if socket.set_nonblocking(true).is_ok() {
                hand_over(socket, address);
            }
        }
    }
}
