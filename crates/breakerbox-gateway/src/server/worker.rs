//! What the connections of one worker share.

use std::cell::{Cell, RefCell};
use std::rc::Rc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Mutex};

use tokio::sync::watch;

use super::limit_log::LimitLog;
use crate::exchange::{ClientRules, Exchange};
use crate::filter::Chain;
use crate::lock::lock;
use crate::metrics::Counters;
use crate::plan::Plan;
use crate::upstream::Pools;

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Phase {
    Serving,
    Draining,
    Stopped,
}

/// The plan that new requests follow. All workers share this.
pub(super) struct CurrentPlan {
    plan: Mutex<Arc<Plan>>,
    /// This rises with each plan, so that workers notice a new plan without taking the lock.
    generation: AtomicU64,
    pub(super) limit_log: Arc<LimitLog>,
}

impl CurrentPlan {
    pub(super) fn new(plan: Plan) -> Self {
        Self {
            plan: Mutex::new(Arc::new(plan)),
            generation: AtomicU64::new(0),
            limit_log: Arc::default(),
        }
    }

    fn get(&self) -> Arc<Plan> {
        Arc::clone(&lock(&self.plan))
    }

    pub(super) fn set(&self, plan: Plan) {
        *lock(&self.plan) = Arc::new(plan);
        self.generation.fetch_add(1, Ordering::Release);
    }
}

/// A plan as one worker holds it, so that a request writes no reference count that threads share.
pub(super) struct LocalPlan {
    pub(super) plan: Arc<Plan>,
    pub(super) pools: Pools,
    pub(super) rules: Rc<ClientRules>,
    /// Each call that goes on after its client has left holds a clone, so the reference count counts such calls.
    pub(super) orphans: Rc<()>,
}

impl LocalPlan {
    fn new(plan: Arc<Plan>, earlier: Option<&Self>) -> Rc<Self> {
        Rc::new(Self {
            pools: Pools::new(&plan.upstreams, earlier.map(|it| &it.pools)),
            rules: Rc::new(plan.client_rules.clone()),
            orphans: earlier.map(|it| Rc::clone(&it.orphans)).unwrap_or_default(),
            plan,
        })
    }

    pub(super) fn route_of(&self, exchange: &Exchange) -> Option<&Chain> {
        Some(&self.plan.router.routes.chains[exchange.route.get()?])
    }

    pub(super) fn counters_of(&self, exchange: &Exchange) -> &Counters {
        let metrics = (self.route_of(exchange)).map_or(&self.plan.unrouted, |it| &it.metrics);
        metrics.of_worker(exchange.client.worker)
    }
}

pub(super) struct Worker {
    pub(super) number: usize,
    pub(super) current: Arc<CurrentPlan>,
    generation: Cell<u64>,
    local: RefCell<Rc<LocalPlan>>,
    phase: watch::Receiver<Phase>,
}

impl Worker {
    pub(super) fn new(
        number: usize,
        current: Arc<CurrentPlan>,
        phase: watch::Receiver<Phase>,
    ) -> Self {
        Self {
            number,
            generation: Cell::new(current.generation.load(Ordering::Acquire)),
            local: RefCell::new(LocalPlan::new(current.get(), None)),
            current,
            phase,
        }
    }

    pub(super) fn local(&self) -> Rc<LocalPlan> {
        let generation = self.current.generation.load(Ordering::Acquire);
        if self.generation.replace(generation) != generation {
            (self.local).replace_with(|earlier| LocalPlan::new(self.current.get(), Some(earlier)));
        }
        Rc::clone(&self.local.borrow())
    }

    pub(super) async fn draining(&self) {
        self.reaches(Phase::Draining).await;
    }

    /// This is cheaper than polling [`draining`](Self::draining), which takes a lock that workers share.
    pub(super) fn is_draining(&self) -> bool {
        self.phase.has_changed().unwrap_or(true)
    }

    pub(super) async fn reaches(&self, phase: Phase) {
        // An error means that the gateway has been dropped, which counts as having reached every phase.
        _ = self.phase.clone().wait_for(|now| *now >= phase).await;
    }
}
