//! What the connections of one worker share.

use std::cell::{Cell, RefCell};
use std::rc::Rc;
use std::sync::Arc;

use tokio::sync::watch;

use super::limit_log::LimitLog;
use crate::exchange::{ClientRules, Exchange};
use crate::filter::Chain;
use crate::metrics::Counters;
use crate::plan::Plan;
use crate::upstream::Pools;
use crate::versioned::Versioned;

#[derive(Clone)]
pub(super) struct SharedByWorkers {
    /// The plan that new requests follow.
    pub(super) plan: Arc<Versioned<Plan>>,
    pub(super) limit_log: Arc<LimitLog>,
    /// The sender is dropped when the gateway starts to drain.
    pub(super) serving: watch::Receiver<()>,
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
    pub(super) shared: SharedByWorkers,
    plan_version: Cell<u64>,
    local: RefCell<Rc<LocalPlan>>,
}

impl Worker {
    pub(super) fn new(number: usize, shared: SharedByWorkers) -> Rc<Self> {
        Rc::new(Self {
            number,
            plan_version: Cell::new(shared.plan.version()),
            local: RefCell::new(LocalPlan::new(shared.plan.get(), None)),
            shared,
        })
    }

    pub(super) fn local(&self) -> Rc<LocalPlan> {
        let plan = &self.shared.plan;
        let version = plan.version();
        if self.plan_version.replace(version) != version {
            (self.local).replace_with(|earlier| LocalPlan::new(plan.get(), Some(earlier)));
        }
        Rc::clone(&self.local.borrow())
    }

    /// Waits until the gateway starts to drain.
    pub(super) async fn draining(&self) {
        _ = self.shared.serving.clone().changed().await;
    }

    /// This is cheaper than polling [`draining`](Self::draining), which takes a lock that workers share.
    pub(super) fn is_draining(&self) -> bool {
        self.shared.serving.has_changed().is_err()
    }
}
