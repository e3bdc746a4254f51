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
mod orphans;
mod recipient;
#[cfg(feature = "traces")]
mod request_span;
mod service;
mod watchdog;
mod worker;

use std::io;
use std::net::{SocketAddr, TcpListener};
use std::rc::Rc;
use std::sync::Arc;
use std::time::Duration;

use tokio::sync::mpsc::UnboundedReceiver;
use tokio::sync::watch;
use tokio::task::{JoinSet, spawn_local};
use tokio::time::{sleep, timeout};

use crate::plan::Plan;
use crate::thread::{Task, TaskThread};
use crate::versioned::Versioned;
use accept::{Accepted, Acceptor, Inbox};
use worker::{SharedByWorkers, Worker};

const SWEEP_INTERVAL: Duration = Duration::from_secs(1);

/// The traffic port and its workers. Dropping the server closes every connection at once.
pub(crate) struct Server {
    pub(crate) address: SocketAddr,
    /// Requests follow the plan that is set when they start.
    pub(crate) plan: Arc<Versioned<Plan>>,
    workers: Vec<(Task, TaskThread)>,
    serving: watch::Sender<()>,
}

impl Server {
    pub(crate) fn start(listener: TcpListener, plan: Plan, workers: usize) -> io::Result<Self> {
        let threads = (0..workers).map(|number| TaskThread::start(&format!("gateway-{number}")));
        let threads = threads.collect::<io::Result<Vec<_>>>()?;
        let listener =
            threads[0].block_on(async { tokio::net::TcpListener::from_std(listener) })?;
        let address = listener.local_addr()?;
        let (inboxes, receivers): (Vec<_>, Vec<_>) = (0..workers).map(|_| Inbox::new()).unzip();
        let mut acceptor = Some(Acceptor::new(listener, inboxes, &plan.client_rules.limits));
        let serving = watch::Sender::new(());
        let shared = SharedByWorkers {
            plan: Arc::new(Versioned::new(plan)),
            limit_log: Arc::default(),
            serving: serving.subscribe(),
        };
        let start = |(number, (thread, inbox)): (usize, (TaskThread, _))| {
            let (shared, acceptor) = (shared.clone(), acceptor.take());
            let task = thread.spawn(move || serve(Worker::new(number, shared), inbox, acceptor));
            (task, thread)
        };
        Ok(Self {
            address,
            workers: threads
                .into_iter()
                .zip(receivers)
                .enumerate()
                .map(start)
                .collect(),
            plan: shared.plan,
            serving,
        })
    }

    /// Closes the port, and blocks until the requests in flight have finished or `limits.drain-timeout` has passed.
    pub(crate) fn drain(self) {
        drop(self.serving);
        for (task, thread) in self.workers {
            thread.block_on(task.finished());
        }
    }
}

/// Serves the connections that a worker is handed, until the gateway has drained.
async fn serve(
    worker: Rc<Worker>,
    mut inbox: UnboundedReceiver<Accepted>,
    acceptor: Option<Acceptor>,
) {
    if let Some(acceptor) = acceptor {
        spawn_local(acceptor.run(Rc::clone(&worker)));
    }
    spawn_local(sweep_pools(Rc::clone(&worker)));
    let mut connections = JoinSet::new();
    loop {
        tokio::select! {
            accepted = inbox.recv() => match accepted {
                Some(accepted) => drop(connections.spawn_local(connection::serve(accepted, Rc::clone(&worker)))),
                None => break,
            },
            Some(_) = connections.join_next() => {}
        }
    }
    let limit = worker.local().rules.limits.drain_timeout;
    let drained = async { while connections.join_next().await.is_some() {} };
    if timeout(limit, drained).await.is_err() {
        tracing::warn!(target: "breakerbox_gateway", connections = connections.len(), "connections closed at breakerbox.limits.drain-timeout");
    }
}

async fn sweep_pools(worker: Rc<Worker>) {
    loop {
        worker.local().pools.sweep();
        sleep(SWEEP_INTERVAL).await;
    }
}
