//! The state of one client's connection, which its requests share.

use std::cell::{Cell, RefCell};
use std::net::SocketAddr;
use std::rc::Rc;

use tokio::time::Instant;

use super::forwarded::Hop;
use crate::net::timer::DeadlineTimer;
use crate::net::tunnel::Tunnel;

pub(crate) struct Client {
    /// The number of the worker that serves the connection.
    pub(crate) worker: usize,
    pub(crate) address: SocketAddr,
    pub(crate) is_tls: bool,
    /// The forwarding headers that the gateway added to the connection's last request.
    pub(crate) hop: RefCell<Option<Box<Hop>>>,
    /// The timers of finished requests. They stay registered with the runtime, so a later request reuses them
    /// cheaply.
    pub(super) spare_timers: RefCell<Vec<DeadlineTimer>>,
    /// Whether the client may still be sending a body that nobody reads.
    pub(crate) has_unread_input: Cell<bool>,
    /// The connection to the upstream, once a WebSocket has been accepted.
    pub(crate) tunnel: Cell<Option<Box<Tunnel>>>,
    /// Set when a reply to an HTTP/1.0 client has broken off. A clean close would make that reply look complete.
    pub(crate) needs_reset: Cell<bool>,
    /// Whether a request's head has begun to arrive and is not complete yet.
    pub(crate) is_sending_head: Cell<bool>,
    pub(crate) has_large_buffer: Cell<bool>,
    /// Whether all output has been flushed, and the shutdown of the socket has not begun.
    pub(crate) is_flushed: Cell<bool>,
    requests: Cell<u64>,
    open_requests: Cell<u32>,
    /// How many open requests are waiting for the gateway, and not for the client.
    pending_replies: Cell<u32>,
    last_served: Cell<Instant>,
    /// The time since which the socket has accepted no more bytes.
    full_since: Cell<Option<Instant>>,
}

impl Client {
    pub(crate) fn new(worker: usize, address: SocketAddr, is_tls: bool) -> Rc<Self> {
        Rc::new(Self {
            worker,
            address,
            is_tls,
            hop: RefCell::default(),
            spare_timers: RefCell::default(),
            has_unread_input: Cell::new(false),
            tunnel: Cell::new(None),
            needs_reset: Cell::new(false),
            is_sending_head: Cell::new(false),
            has_large_buffer: Cell::new(false),
            is_flushed: Cell::new(true),
            requests: Cell::new(0),
            open_requests: Cell::new(0),
            pending_replies: Cell::new(0),
            last_served: Cell::new(Instant::now()),
            full_since: Cell::new(None),
        })
    }

    pub(crate) fn begin_request(&self) {
        self.open_requests.update(|open| open + 1);
        self.is_sending_head.set(false);
        self.requests.update(|count| count + 1);
    }

    pub(crate) fn end_request(&self) {
        self.open_requests.update(|open| open - 1);
    }

    pub(crate) fn has_open_request(&self) -> bool {
        self.open_requests.get() > 0
    }

    /// Whether each request so far has been read and answered whole.
    pub(crate) fn is_between_requests(&self) -> bool {
        !self.has_open_request() && !self.has_unread_input.get() && self.is_flushed.get()
    }

    pub(crate) fn note_input(&self) {
        if !self.has_open_request() {
            self.is_sending_head.set(true);
        }
    }

    /// Records whether the socket accepted a write. Only the socket shows whether the client is reading, because
    /// hyper may buffer a frame while the socket is full.
    pub(crate) fn note_output(&self, is_taken: bool) {
        match (is_taken, self.full_since.get()) {
            (false, None) => self.full_since.set(Some(Instant::now())),
            (true, Some(_)) => {
                self.full_since.set(None);
                self.last_served.set(Instant::now());
            }
            (false, Some(_)) | (true, None) => {}
        }
    }

    pub(crate) fn requests_so_far(&self) -> u64 {
        self.requests.get()
    }

    /// The time since which the gateway has been waiting for the client to send a request or to read more.
    pub(crate) fn idle_since(&self) -> Option<Instant> {
        let served = (self.pending_replies.get() == 0).then(|| self.last_served.get());
        self.full_since.get().or(served)
    }
}

/// Whether the client is waiting for the reply to one request. A connection with a pending reply is not idle.
#[derive(Default)]
pub(crate) struct PendingReply(bool);

impl PendingReply {
    pub(crate) fn begin(&mut self, client: &Client) {
        client
            .pending_replies
            .update(|count| count + u32::from(!std::mem::replace(&mut self.0, true)));
    }

    pub(crate) fn end(&mut self, client: &Client, now: Instant) {
        client
            .pending_replies
            .update(|count| count - u32::from(std::mem::take(&mut self.0)));
        client.last_served.set(now);
    }

    pub(crate) fn is_pending(&self) -> bool {
        self.0
    }
}
