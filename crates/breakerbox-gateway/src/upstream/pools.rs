//! One worker's view of the clusters, with its pool for each instance.

use std::cell::RefCell;
use std::collections::HashMap;
use std::rc::{Rc, Weak};
use std::sync::Arc;

use super::cluster::{Cluster, Endpoint, EndpointKey, Instances};
use super::pool::Pool;
use crate::net::tls::Connectors;

/// The upstreams of one configuration, and how they are connected to.
#[derive(Clone)]
pub(crate) struct Upstreams {
    /// Empty until the commit.
    pub(crate) clusters: Vec<Arc<Cluster>>,
    pub(crate) connectors: Connectors,
}

/// A cluster's instances as one worker holds them, so that a request writes no reference count that
/// threads share.
pub(super) struct View {
    generation: u64,
    pub(super) instances: Arc<Instances>,
    /// For each of their endpoints.
    pub(super) pools: Vec<Rc<Pool>>,
}

pub(crate) struct Pools {
    pub(super) upstreams: Arc<Upstreams>,
    /// For each cluster.
    views: Vec<RefCell<Rc<View>>>,
    /// Through all plans. A pool lasts while a view has it.
    all: Rc<AllPools>,
}

type AllPools = RefCell<HashMap<EndpointKey, Weak<Pool>>>;

impl Pools {
    /// Keeps the connections of `earlier` to the instances that stay.
    pub(crate) fn new(upstreams: &Arc<Upstreams>, earlier: Option<&Self>) -> Self {
        let all = earlier.map(|it| Rc::clone(&it.all)).unwrap_or_default();
        let views = upstreams.clusters.iter().map(|it| View::new(it, &all));
        Self {
            views: views.map(RefCell::new).collect(),
            upstreams: Arc::clone(upstreams),
            all,
        }
    }

    pub(super) fn view(&self, number: usize) -> Rc<View> {
        let (cluster, mut view) = (
            &self.upstreams.clusters[number],
            self.views[number].borrow_mut(),
        );
        if view.generation != cluster.generation() {
            *view = View::new(cluster, &self.all);
        }
        Rc::clone(&view)
    }

    /// Lets go of the pools of instances that are gone, and of connections that are of no more use.
    pub(crate) fn sweep(&self) {
        (0..self.views.len()).for_each(|number| drop(self.view(number)));
        let max_idle = self.upstreams.connectors.idle_timeout;
        (self.all.borrow_mut())
            .retain(|_, pool| pool.upgrade().inspect(|it| it.sweep(max_idle)).is_some());
    }
}

impl View {
    fn new(cluster: &Cluster, all: &AllPools) -> Rc<Self> {
        // In this order, so that a change between the two is noticed.
        let (generation, instances) = (cluster.generation(), cluster.instances());
        let mut all = all.borrow_mut();
        let pool = |endpoint: &Endpoint| {
            let known = all.entry(endpoint.key()).or_default();
            known.upgrade().unwrap_or_else(|| {
                let pool = Rc::new(Pool::new(endpoint));
                *known = Rc::downgrade(&pool);
                pool
            })
        };
        Rc::new(Self {
            generation,
            pools: instances.endpoints.iter().map(pool).collect(),
            instances,
        })
    }
}
