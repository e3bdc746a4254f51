//! One thread of the traffic port.

use std::io;
use std::rc::Rc;
use std::time::Duration;

use tokio::runtime::{Builder, LocalOptions};
use tokio::sync::mpsc::UnboundedReceiver;
use tokio::task::{JoinSet, spawn_local};
use tokio::time::{sleep, timeout};

use super::accept::{Accepted, Acceptor};
use super::connection;
use super::worker::{Phase, Worker};
use crate::net::socket;

const SWEEP_INTERVAL: Duration = Duration::from_secs(1);

/// Reports whether the thread could start, and then serves until the gateway has drained or stopped.
pub(super) fn run(
    worker: Rc<Worker>,
    inbox: UnboundedReceiver<Accepted>,
    acceptor: Option<Acceptor>,
    report: &std::sync::mpsc::Sender<io::Result<()>>,
) {
    let served = Builder::new_current_thread()
        .enable_all()
        .build_local(LocalOptions::default())
        .and_then(|runtime| {
            let served = runtime.block_on(async {
                if let Some(acceptor) = acceptor {
                    spawn_local(acceptor.start(Rc::clone(&worker))?);
                }
                spawn_local(sweep(Rc::clone(&worker)));
                spawn_local(socket::send_batches());
                _ = report.send(Ok(()));
                tokio::select! {
                    () = serve(&worker, inbox) => {}
                    () = worker.reaches(Phase::Stopped) => {}
                }
                Ok(())
            });
            runtime.shutdown_background();
            served
        });
    _ = report.send(served);
}

async fn serve(worker: &Rc<Worker>, mut inbox: UnboundedReceiver<Accepted>) {
    let mut connections = JoinSet::new();
    loop {
        tokio::select! {
            accepted = inbox.recv() => match accepted {
                Some(accepted) => drop(connections.spawn_local(connection::serve(accepted, Rc::clone(worker)))),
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

async fn sweep(worker: Rc<Worker>) {
    loop {
        worker.local().pools.sweep();
        sleep(SWEEP_INTERVAL).await;
    }
}
