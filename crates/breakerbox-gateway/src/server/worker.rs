//! One thread of the traffic port.

use std::cell::{Cell, RefCell};
use std::collections::HashMap;
use std::io;
use std::rc::Rc;
use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::Duration;

use tokio::runtime::{Builder, LocalOptions};
use tokio::sync::{mpsc, watch};
use tokio::task::{JoinSet, spawn_local};
use tokio::time::{sleep, timeout};

use super::accept::{Acceptor, Arrival};
use super::{Current, Phase, connection};
use crate::plan::Plan;
use crate::socket;
use crate::upstream::Pool;

const SWEEP_INTERVAL: Duration = Duration::from_secs(1);

/// A plan with this worker's connections to its upstreams.
pub(crate) struct Site {
    pub(crate) plan: Arc<Plan>,
    /// One for each of the plan's addresses.
    pub(crate) pools: Vec<Rc<Pool>>,
}

impl Site {
    fn new(plan: Arc<Plan>, earlier: &[Rc<Pool>]) -> Rc<Self> {
        let earlier: HashMap<_, _> = earlier.iter().map(|pool| (pool.address(), pool)).collect();
        let pool = |address| {
            earlier
                .get(address)
                .map_or_else(|| Rc::new(Pool::new(address)), |pool| Rc::clone(pool))
        };
        Rc::new(Self {
            pools: plan.addresses.iter().map(pool).collect(),
            plan,
        })
    }
}

pub(crate) struct Worker {
    current: Arc<Current>,
    generation: Cell<u64>,
    site: RefCell<Rc<Site>>,
    phase: watch::Receiver<Phase>,
    /// Each call that goes on after its client has left holds a clone.
    pub(super) orphans: Rc<()>,
}

impl Worker {
    pub(crate) fn site(&self) -> Rc<Site> {
        let generation = self.current.generation.load(Ordering::Acquire);
        if self.generation.replace(generation) != generation {
            self.site
                .replace_with(|earlier| Site::new(self.current.plan(), &earlier.pools));
        }
        Rc::clone(&self.site.borrow())
    }

    pub(super) async fn draining(&self) {
        self.reaches(Phase::Draining).await;
    }

    /// Cheaper than polling [`draining`](Self::draining), which takes a lock that workers share.
    pub(super) fn is_draining(&self) -> bool {
        self.phase.has_changed().unwrap_or(true)
    }

    async fn reaches(&self, phase: Phase) {
        // An error means that the gateway is gone, which is past every phase.
        _ = self.phase.clone().wait_for(|now| *now >= phase).await;
    }

    async fn serve(self: &Rc<Self>, mut inbox: mpsc::UnboundedReceiver<Arrival>) {
        let mut connections = JoinSet::new();
        loop {
            tokio::select! {
                arrival = inbox.recv() => match arrival {
                    Some(arrival) => drop(connections.spawn_local(connection::serve(arrival, Rc::clone(self)))),
                    None => break,
                },
                Some(_) = connections.join_next() => {}
            }
        }
        let limit = self.site().plan.limits.drain_timeout;
        if timeout(limit, async {
            while connections.join_next().await.is_some() {}
        })
        .await
        .is_err()
        {
            tracing::warn!(target: "breakerbox_gateway", connections = connections.len(), "cut off at breakerbox.limits.drain-timeout");
        }
    }

    async fn sweep(self: Rc<Self>) {
        loop {
            sleep(SWEEP_INTERVAL).await;
            let site = self.site();
            site.pools
                .iter()
                .for_each(|pool| pool.sweep(site.plan.upstream.idle_timeout));
        }
    }
}

/// Reports whether it could start, then serves until the gateway has drained or stopped.
pub(super) fn run(
    current: Arc<Current>,
    phase: watch::Receiver<Phase>,
    inbox: mpsc::UnboundedReceiver<Arrival>,
    acceptor: Option<Acceptor>,
    report: &std::sync::mpsc::Sender<io::Result<()>>,
) {
    let generation = Cell::new(current.generation.load(Ordering::Acquire));
    let site = RefCell::new(Site::new(current.plan(), &[]));
    let worker = Rc::new(Worker {
        current,
        generation,
        site,
        phase,
        orphans: Rc::default(),
    });
    let served = Builder::new_current_thread()
        .enable_all()
        .build_local(LocalOptions::default())
        .and_then(|runtime| {
            let served = runtime.block_on(async {
                if let Some(acceptor) = acceptor {
                    spawn_local(acceptor.start(Rc::clone(&worker))?);
                }
                spawn_local(Rc::clone(&worker).sweep());
                spawn_local(socket::send_batches());
                _ = report.send(Ok(()));
                tokio::select! {
                    () = worker.serve(inbox) => {}
                    () = worker.reaches(Phase::Stopped) => {}
                }
                Ok(())
            });
            // A name look-up that hangs must not hold up the end.
            runtime.shutdown_background();
            served
        });
    _ = report.send(served);
}
