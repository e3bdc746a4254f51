//! One worker's view of the clusters, with its pool for each instance.

use std::cell::RefCell;
use std::collections::HashMap;
use std::rc::{Rc, Weak};
use std::sync::Arc;

use super::cluster::{Cluster, Destination, DestinationKey, Instances};
use super::pool::Pool;
use crate::net::tls::Connectors;

/// The upstreams of one configuration, and the connectors for reaching them.
#[derive(Clone)]
pub(crate) struct Upstreams {
    /// This is empty until the plan is committed.
    pub(crate) clusters: Vec<Arc<Cluster>>,
    pub(crate) connectors: Connectors,
}

/// A cluster's instances as one worker holds them, so that a request writes no reference count that
/// threads share.
pub(super) struct ClusterView {
    version: u64,
    pub(super) instances: Arc<Instances>,
    /// One pool for each instance, in the same order.
    pub(super) pools: Vec<Rc<Pool>>,
}

pub(crate) struct Pools {
    pub(super) upstreams: Arc<Upstreams>,
    /// One view for each cluster.
    views: Vec<RefCell<Rc<ClusterView>>>,
    /// The pools of all plans. A pool lasts for as long as any view holds it.
    all: Rc<AllPools>,
}

type AllPools = RefCell<HashMap<DestinationKey, Weak<Pool>>>;

impl Pools {
    /// Keeps the connections of `earlier` to the instances that stay.
    pub(crate) fn new(upstreams: &Arc<Upstreams>, earlier: Option<&Self>) -> Self {
        let all = earlier.map(|it| Rc::clone(&it.all)).unwrap_or_default();
        let views = upstreams
            .clusters
            .iter()
            .map(|it| ClusterView::new(it, &all));
        Self {
            views: views.map(RefCell::new).collect(),
            upstreams: Arc::clone(upstreams),
            all,
        }
    }

    pub(super) fn view(&self, number: usize) -> Rc<ClusterView> {
        let cluster = &self.upstreams.clusters[number];
        let mut view = self.views[number].borrow_mut();
        if view.version != cluster.instances.version() {
            *view = ClusterView::new(cluster, &self.all);
        }
        Rc::clone(&view)
    }

    /// Drops the pools of instances that are gone, and the connections that can no longer be used.
    pub(crate) fn sweep(&self) {
        (0..self.views.len()).for_each(|number| drop(self.view(number)));
        let max_idle = self.upstreams.connectors.idle_timeout;
        (self.all.borrow_mut())
            .retain(|_, pool| pool.upgrade().inspect(|it| it.sweep(max_idle)).is_some());
    }
}

impl ClusterView {
    fn new(cluster: &Cluster, all: &AllPools) -> Rc<Self> {
        let (version, instances) = (cluster.instances.version(), cluster.instances.get());
        let mut all = all.borrow_mut();
        let pool = |destination: &Destination| {
            let known = all.entry(destination.key()).or_default();
            known.upgrade().unwrap_or_else(|| {
                let pool = Rc::new(Pool::new(destination));
                *known = Rc::downgrade(&pool);
                pool
            })
        };
        Rc::new(Self {
            version,
            pools: instances.destinations.iter().map(pool).collect(),
            instances,
        })
    }
}
