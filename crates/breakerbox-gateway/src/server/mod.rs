//! The traffic port. Each worker is a thread with a runtime and upstream pools of its own, and a
//! connection stays with one worker, so nothing on a request's path waits for another thread.

mod accept;
mod access_log;
mod client_io;
mod connection;
mod error_reply;
mod http1;
mod http2;
mod limit_log;
mod recipient;
#[cfg(feature = "traces")]
mod request_span;
mod service;
mod thread;
mod watchdog;
mod worker;

use std::io;
use std::net::{SocketAddr, TcpListener};
use std::rc::Rc;
use std::sync::Arc;
use std::thread::{Builder, JoinHandle};

use tokio::sync::{mpsc, watch};

use crate::plan::Plan;

use accept::{Acceptor, Inbox};
use worker::{CurrentPlan, Phase, Worker};

/// The traffic port and its workers. Dropping the server closes every connection at once.
pub(crate) struct Server {
    address: SocketAddr,
    current: Arc<CurrentPlan>,
    phase: watch::Sender<Phase>,
    threads: Vec<JoinHandle<()>>,
}

impl Server {
    pub(crate) fn start(listener: TcpListener, plan: Plan, workers: usize) -> io::Result<Self> {
        let mut server = Self {
            address: listener.local_addr()?,
            current: Arc::new(CurrentPlan::new(plan)),
            phase: watch::Sender::new(Phase::Serving),
            threads: Vec::new(),
        };
        let (inboxes, receivers): (Vec<_>, Vec<_>) = (0..workers)
            .map(|_| mpsc::unbounded_channel())
            .map(|(sender, inbox)| (Inbox::new(sender), inbox))
            .unzip();
        let mut acceptor = Some(Acceptor { listener, inboxes });
        for (number, inbox) in receivers.into_iter().enumerate() {
            let (current, phase) = (Arc::clone(&server.current), server.phase.subscribe());
            let acceptor = acceptor.take();
            let (report, started) = std::sync::mpsc::channel();
            let thread = Builder::new().name(format!("gateway-{number}"));
            server.threads.push(thread.spawn(move || {
                let worker = Rc::new(Worker::new(number, current, phase));
                thread::run(worker, inbox, acceptor, &report);
            })?);
            started.recv().map_err(io::Error::other)??;
        }
        Ok(server)
    }

    pub(crate) fn address(&self) -> SocketAddr {
        self.address
    }

    /// Requests that start from now on follow `plan`.
    pub(crate) fn switch_to(&self, plan: Plan) {
        self.current.set(plan);
    }

    pub(crate) fn drain(&mut self) {
        self.end(Phase::Draining);
    }

    fn end(&mut self, phase: Phase) {
        self.phase.send_replace(phase);
        for thread in self.threads.drain(..) {
            // A worker's panic has been reported where it happened.
            _ = thread.join();
        }
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        self.end(Phase::Stopped);
    }
}
