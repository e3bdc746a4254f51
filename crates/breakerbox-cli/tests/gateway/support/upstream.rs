//! HTTP/1.1 upstreams that do as a test tells them.

use std::fmt;
use std::net::{SocketAddr, TcpListener};
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::SeqCst};
use std::sync::{Arc, Mutex};
use std::thread;

use socket2::{Domain, Socket, Type};

use super::{Message, Wire, wait_until};

pub(crate) fn reply(status: u16, body: &str) -> String {
    format!(
        "HTTP/1.1 {status} X\r\ncontent-length: {}\r\n\r\n{body}",
        body.len()
    )
}

fn any_port() -> TcpListener {
    TcpListener::bind("127.0.0.1:0").unwrap()
}

#[derive(Default)]
struct Seen {
    requests: Mutex<Vec<Message>>,
    opened: AtomicUsize,
    closed: AtomicUsize,
}

/// Displays as its URL.
pub(crate) struct Upstream {
    pub(crate) address: SocketAddr,
    seen: Arc<Seen>,
}

impl Upstream {
    /// `respond` gets each whole request and its number, from 0.
    pub(crate) fn new(
        respond: impl Fn(&Message, usize, &mut Wire) + Send + Sync + 'static,
    ) -> Self {
        Self::serve(any_port(), Wire::read, respond)
    }

    pub(crate) fn on(
        listener: TcpListener,
        respond: impl Fn(&Message, usize, &mut Wire) + Send + Sync + 'static,
    ) -> Self {
        Self::serve(listener, Wire::read, respond)
    }

    /// `respond` gets each request's head, and reads the body itself.
    pub(crate) fn streaming(
        respond: impl Fn(&Message, usize, &mut Wire) + Send + Sync + 'static,
    ) -> Self {
        Self::serve(any_port(), Wire::read_head, respond)
    }

    pub(crate) fn sending(bytes: impl Into<String>) -> Self {
        let bytes = bytes.into();
        Self::new(move |_, _, wire| _ = wire.write(&bytes))
    }

    pub(crate) fn answering(status: u16, body: &str) -> Self {
        Self::sending(reply(status, body))
    }

    pub(crate) fn ok() -> Self {
        Self::answering(200, "ok")
    }

    pub(crate) fn hanging() -> Self {
        Self::new(|_, _, _| {})
    }

    /// Answers once `gate` is open.
    pub(crate) fn behind(gate: &Gate) -> Self {
        let gate = gate.clone();
        Self::new(move |_, _, wire| {
            gate.pass();
            wire.write(reply(200, "late"));
        })
    }

    fn serve(
        listener: TcpListener,
        read: fn(&mut Wire) -> std::io::Result<Message>,
        respond: impl Fn(&Message, usize, &mut Wire) + Send + Sync + 'static,
    ) -> Self {
        let upstream = Self {
            address: listener.local_addr().unwrap(),
            seen: Arc::default(),
        };
        let (seen, respond) = (Arc::clone(&upstream.seen), Arc::new(respond));
        thread::spawn(move || {
            for socket in listener.incoming() {
                let (seen, respond) = (Arc::clone(&seen), Arc::clone(&respond));
                seen.opened.fetch_add(1, SeqCst);
                thread::spawn(move || {
                    let mut wire = Wire::new(socket.unwrap());
                    while let Ok(request) = read(&mut wire) {
                        let mut requests = seen.requests.lock().unwrap();
                        let number = requests.len();
                        requests.push(request.clone());
                        drop(requests);
                        respond(&request, number, &mut wire);
                    }
                    seen.closed.fetch_add(1, SeqCst);
                });
            }
        });
        upstream
    }

    pub(crate) fn requests(&self) -> Vec<Message> {
        self.seen.requests.lock().unwrap().clone()
    }

    pub(crate) fn count(&self) -> usize {
        self.seen.requests.lock().unwrap().len()
    }

    pub(crate) fn last(&self) -> Message {
        self.requests()
            .pop()
            .expect("the upstream has had no request")
    }

    #[track_caller]
    pub(crate) fn wait_for(&self, requests: usize) {
        wait_until("the upstream has the requests", || self.count() >= requests);
    }

    pub(crate) fn opened(&self) -> usize {
        self.seen.opened.load(SeqCst)
    }

    pub(crate) fn closed(&self) -> usize {
        self.seen.closed.load(SeqCst)
    }
}

impl fmt::Display for Upstream {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "http://{}", self.address)
    }
}

/// A port that refuses connections, and that no other test can take meanwhile.
pub(crate) struct Refusing(Socket);

impl Refusing {
    pub(crate) fn new() -> Self {
        let socket = Socket::new(Domain::IPV4, Type::STREAM, None).unwrap();
        socket
            .bind(&SocketAddr::from(([127, 0, 0, 1], 0)).into())
            .unwrap();
        Self(socket)
    }

    pub(crate) fn address(&self) -> SocketAddr {
        self.0.local_addr().unwrap().as_socket().unwrap()
    }
}

impl fmt::Display for Refusing {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "http://{}", self.address())
    }
}

/// Holds an upstream back until the test lets it go on.
#[derive(Clone, Default)]
pub(crate) struct Gate(Arc<AtomicBool>);

impl Gate {
    pub(crate) fn open(&self) {
        self.0.store(true, SeqCst);
    }

    pub(crate) fn is_open(&self) -> bool {
        self.0.load(SeqCst)
    }

    pub(crate) fn pass(&self) {
        wait_until("the gate opens", || self.is_open());
    }
}
