//! The traffic port. Each worker is a thread with a runtime and upstream pools of its own, and a
//! connection stays with one worker, so nothing on a request's path waits for another thread.

mod accept;
mod client;
mod connection;
mod service;
mod watchdog;
mod worker;

use std::io;
use std::net::{SocketAddr, TcpListener};
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Mutex, PoisonError};
use std::thread::{self, JoinHandle};

use tokio::sync::{mpsc, watch};

use crate::plan::Plan;
pub(crate) use accept::listen;
use accept::{Acceptor, Lane};
pub(crate) use client::Client;
pub(crate) use worker::Site;

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Phase {
    Serving,
    Draining,
    Stopped,
}

/// The plan in force.
struct Current {
    plan: Mutex<Arc<Plan>>,
    /// Goes up with each plan, so that workers see a new one without taking the lock.
    generation: AtomicU64,
}

impl Current {
    fn plan(&self) -> Arc<Plan> {
        Arc::clone(&self.plan.lock().unwrap_or_else(PoisonError::into_inner))
    }
}

/// Dropping it closes every connection at once.
pub(crate) struct Server {
    address: SocketAddr,
    current: Arc<Current>,
    phase: watch::Sender<Phase>,
    threads: Vec<JoinHandle<()>>,
}

impl Server {
    pub(crate) fn start(listener: TcpListener, plan: Plan, workers: usize) -> io::Result<Self> {
        let current = Arc::new(Current {
            plan: Mutex::new(Arc::new(plan)),
            generation: AtomicU64::new(0),
        });
        let phase = watch::Sender::new(Phase::Serving);
        let mut server = Self {
            address: listener.local_addr()?,
            current,
            phase,
            threads: Vec::new(),
        };
        let (lanes, inboxes): (Vec<_>, Vec<_>) = (0..workers)
            .map(|_| mpsc::unbounded_channel())
            .map(|(sender, inbox)| (Lane::new(sender), inbox))
            .unzip();
        let mut acceptor = Some(Acceptor { listener, lanes });
        for (number, inbox) in inboxes.into_iter().enumerate() {
            let (current, phase, acceptor) = (
                Arc::clone(&server.current),
                server.phase.subscribe(),
                acceptor.take(),
            );
            let (report, started) = std::sync::mpsc::channel();
            let thread = thread::Builder::new().name(format!("gateway-{number}"));
            server
                .threads
                .push(thread.spawn(move || worker::run(current, phase, inbox, acceptor, &report))?);
            started.recv().map_err(io::Error::other)??;
        }
        Ok(server)
    }

    pub(crate) fn address(&self) -> SocketAddr {
        self.address
    }

    /// Requests that start from now on follow `plan`.
    pub(crate) fn switch_to(&self, plan: Plan) {
        *self
            .current
            .plan
            .lock()
            .unwrap_or_else(PoisonError::into_inner) = Arc::new(plan);
        self.current.generation.fetch_add(1, Ordering::Release);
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
