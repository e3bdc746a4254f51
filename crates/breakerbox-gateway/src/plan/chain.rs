//! Starts the filters of one route.

use std::sync::Arc;

use crate::filter::{Chain, Filter, ForwardTarget, Handover, NoOp, StartingRoute};
use crate::load::{Route, Target};
use crate::lock::lock;
use crate::metrics::{GatewayMetrics, SharedPolicies};
use crate::predicate::Predicate;
use crate::upstream::{Options, Service, Upstreams};

pub(super) fn start(
    route: &Route,
    upstreams: &Upstreams,
    metrics: &GatewayMetrics,
    handover: &mut Handover<'_>,
) -> Chain {
    let (id, timeouts) = (&*route.id, route.timeouts);
    let shared = handover.share(("policies", id), SharedPolicies::default(), |_, _| ());
    let policies = &mut *lock(&shared);
    let mut chain = Chain::new(id, metrics.route(id));
    let mut starting = StartingRoute {
        id,
        timeouts,
        policies,
        handover,
    };
    (route.filters.iter()).for_each(|filter| filter.start(&mut chain, &mut starting));
    match &route.target {
        Target::Forward(path) => chain.push_wrap(Box::new(ForwardTarget(path.clone()))),
        Target::NoOp => chain.push_edit(Arc::new(NoOp)),
        Target::Address(_) | Target::Service(_) => {}
    }
    let cluster = handover.clusters.get(&route.target.to_string()).copied();
    policies.cluster = cluster.map(|number| Arc::clone(&upstreams.clusters[number]));
    if let Some(cluster) = cluster {
        // A breaker's time limit has the route's name by default, and two timeouts must not share a name.
        let name = match policies.timeouts.iter().any(|it| it.name() == id) {
            true => &format!("{id}/response"),
            false => id,
        };
        let timeout = handover.timeout(name, timeouts.response);
        (policies.others).extend(timeout.clone().map(|it| Box::new(it) as _));
        let options = Options {
            timeouts,
            introduces_clients: route.introduces_clients,
        };
        chain.service = Some((Service::new(cluster, options), timeout));
    }
    let is_host = |it: &Predicate| matches!(it, Predicate::Host(_));
    let sends_host = |it: &Filter| it.name == "PreserveHostHeader";
    chain.depends_on_host =
        route.predicates.iter().any(is_host) || route.filters.iter().any(sends_host);
    let wraps = Vec::from_iter(route.filters.iter().filter(|it| it.is_wrap()).cloned());
    policies.describe = Some(Box::new(move || {
        (wraps.iter().map(|it| (it.name, it.describe().into()))).collect()
    }));
    chain.metrics.set_policies(Arc::clone(&shared));
    chain
}
