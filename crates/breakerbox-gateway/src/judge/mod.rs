//! Decides which part a failure is charged to: a client, an instance, an endpoint, or the whole route.
//!
//! Nothing here touches a socket, and all time comes from the registry's clock.

#![allow(
    missing_debug_implementations,
    reason = "only tests and this crate use these types"
)]

mod balancer;
mod call;
mod causes;
mod durations;
mod endpoints;
mod instance;
mod records;
mod request;
mod standing;

use std::sync::{Arc, Mutex};

use breakerbox::{Breaker, BulkheadPermit, Mode, Registry, Rejected, State};

use crate::lock::lock;
use records::{Keys, Records};

pub use balancer::{Balancer, Choice};
pub use call::JudgedCall;
pub use durations::Patience;
pub use instance::{Check, Health, Instance};
pub use records::Part;
pub use request::JudgedRequest;

/// Admits the calls of one breaker or one service, and compares their results.
pub struct Judge {
    registry: Registry,
    scope: Scope,
    results: Results,
}

/// The results that a judge has seen. After a reload, the new judge gets a clone.
#[derive(Clone, Default)]
pub struct Results(Arc<Mutex<Records>>);

/// Why a judge has not admitted a request.
#[derive(Debug)]
pub struct Refusal {
    pub(crate) rejected: Rejected,
    pub(crate) breaker: Breaker,
    /// Whether the breaker is that of the request's endpoint, and not the route's.
    pub(crate) is_endpoints: bool,
}

/// Whether `rejected` comes from the breaker `name`. A rejection keeps only the two ends of a long name.
fn is_named(rejected: &Rejected, name: &str) -> bool {
    let ends = rejected.name().split_once('…');
    rejected.name() == name
        || ends.is_some_and(|(start, end)| name.starts_with(start) && name.ends_with(end))
}

enum Scope {
    /// The breaker is `None` for an adaptive limit that has no breaker beside it.
    Route {
        breaker: Option<Breaker>,
        isolates: bool,
    },
    Service(Vec<Instance>),
}

impl Judge {
    /// Makes the judge of a route's breaker. With `isolates`, endpoints get their own breakers in `registry`.
    pub fn of_route(
        registry: &Registry,
        breaker: Option<Breaker>,
        isolates: bool,
        results: Results,
    ) -> Arc<Self> {
        (lock(&results.0).endpoints).follow(breaker.as_ref().filter(|_| isolates));
        Self::new(registry, Scope::Route { breaker, isolates }, results)
    }

    fn new(registry: &Registry, scope: Scope, results: Results) -> Arc<Self> {
        Arc::new(Self {
            registry: registry.clone(),
            scope,
            results,
        })
    }

    /// Admits a request to a route. The caller takes the limit's `slot` first, so that the limit learns of an open
    /// circuit.
    ///
    /// # Errors
    ///
    /// The circuit of the route or of the request's endpoint is open.
    pub fn admit(
        self: &Arc<Self>,
        request: &JudgedRequest<'_>,
        slot: Option<BulkheadPermit>,
    ) -> Result<JudgedCall, Refusal> {
        let (keys, endpoint) = self.look_up(request, None);
        let endpoint = endpoint.filter(|_| self.isolating_breaker().is_some());
        let breakers = [endpoint.as_ref(), self.route_breaker()];
        JudgedCall::admit(self, keys, breakers, slot).map_err(|rejected| {
            let own = breakers[0].filter(|it| is_named(&rejected, it.name()));
            let breaker = own.or(breakers[1]).expect("only breakers refuse").clone();
            let (is_open, now) = (breaker.state() == State::Open, self.registry.now());
            lock(&self.results.0).add_refusal(keys, own.is_none(), is_open, now);
            Refusal {
                rejected,
                breaker,
                is_endpoints: own.is_some(),
            }
        })
    }

    /// Returns the keys of the request's results, and the endpoint's breaker if there is one.
    fn look_up(
        &self,
        request: &JudgedRequest<'_>,
        instance: Option<u64>,
    ) -> (Keys, Option<Breaker>) {
        let (key, now) = (request.endpoint_key(None), self.registry.now());
        let endpoints = &mut lock(&self.results.0).endpoints;
        let endpoint = endpoints.find(key, request, now);
        let keys = Keys {
            endpoint,
            client: request.client_key(),
            instance,
        };
        (keys, endpoints.breaker(endpoint))
    }

    /// The endpoints that have a breaker, each with its method and path.
    pub(crate) fn endpoint_breakers(&self) -> Vec<(String, Breaker)> {
        lock(&self.results.0).endpoints.breakers().collect()
    }

    pub(crate) fn route_breaker(&self) -> Option<&Breaker> {
        match &self.scope {
            Scope::Route { breaker, .. } => breaker.as_ref(),
            Scope::Service(_) => None,
        }
    }

    /// The route's breaker, if endpoints may be cut off separately. An operator's override applies to the whole
    /// route.
    fn isolating_breaker(&self) -> Option<&Breaker> {
        let isolates = matches!(self.scope, Scope::Route { isolates: true, .. });
        (self.route_breaker()).filter(|it| isolates && it.mode() == Mode::Auto)
    }

    fn instance(&self, keys: Keys) -> Option<&Instance> {
        (self.instances().iter()).find(|it| Some(it.key()) == keys.instance)
    }

    pub(crate) fn instances(&self) -> &[Instance] {
        match &self.scope {
            Scope::Route { .. } => &[],
            Scope::Service(instances) => instances,
        }
    }
}
