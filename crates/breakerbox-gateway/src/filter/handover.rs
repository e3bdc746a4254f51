//! Connects filters to the running gateway, and carries their state across a reload.

use std::any::{Any, type_name};
use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use breakerbox::internals::report::{Reporter, Reports};
use breakerbox::{Registry, Timeout};
use breakerbox_fleet::Fleet;

use crate::config::Timeouts;
use crate::judge::{Judge, Results};
use crate::metrics::RoutePolicies;

/// The kind and the name of some state, such as a rate limiter's buckets.
pub(super) type StateKey<'a> = (&'static str, &'a str);

pub(crate) type SharedState = HashMap<(&'static str, String), Box<dyn Any + Send>>;

/// The running gateway's state, while a new configuration comes into force.
pub(crate) struct Handover<'a> {
    pub(crate) registry: &'a Registry,
    pub(crate) fleet: Option<&'a Fleet>,
    /// Each cluster's index in `Upstreams::clusters`, by its URI.
    pub(crate) clusters: &'a HashMap<String, usize>,
    pub(crate) running: SharedState,
    /// The state of the new configuration. The rest of `running` is dropped when its last request ends.
    pub(crate) next: SharedState,
    /// How many rate limiters each route id has had so far.
    pub(crate) limiters: HashMap<String, usize>,
}

impl Handover<'_> {
    /// Gives one state to all filters that use the same key. The first such filter gets `fresh`, into
    /// which `take_over` merges the state from before the reload, if there is any.
    pub(crate) fn share<T: Any + Clone + Send>(
        &mut self,
        (kind, name): StateKey<'_>,
        mut fresh: T,
        take_over: impl FnOnce(&mut T, &T),
    ) -> T {
        let key = (kind, name.to_owned());
        if let Some(first) = self.next.get(&key).and_then(|it| it.downcast_ref::<T>()) {
            return first.clone();
        }
        if let Some(running) = self.running.get(&key).and_then(|it| it.downcast_ref()) {
            take_over(&mut fresh, running);
        }
        self.next.insert(key, Box::new(fresh.clone()));
        fresh
    }

    /// Names a policy, and continues the totals of the earlier policy with the same kind and name.
    pub(crate) fn keep_totals<P: Reports>(&mut self, name: &str, mut policy: P) -> P {
        let (key, fresh) = ((type_name::<P>(), name), Reporter::new(name));
        *P::reporter_mut(&mut policy) = self.share(key, fresh, Reporter::clone_from);
        policy
    }

    /// Makes the policy that counts the calls under a time limit, and their timeouts.
    pub(crate) fn timeout(&mut self, name: &str, limit: Option<Duration>) -> Option<Timeout> {
        Some(self.keep_totals(name, Timeout::new(limit?).ok()?))
    }

    /// Makes the judge for a filter's kind and name. The results from before the reload are kept.
    pub(super) fn judge(
        &mut self,
        key: StateKey<'_>,
        breaker: Option<&str>,
        isolates: bool,
    ) -> Arc<Judge> {
        let results = self.share(key, Results::default(), Results::clone_from);
        let breaker = breaker.map(|name| self.registry.get(name));
        Judge::of_route(self.registry, breaker, isolates, results)
    }
}

/// A route whose filters are being started.
pub(crate) struct StartingRoute<'r, 'a> {
    pub(crate) id: &'r str,
    pub(crate) timeouts: Timeouts,
    /// Each filter adds its policies here, for the admin port.
    pub(crate) policies: &'r mut RoutePolicies,
    pub(crate) handover: &'r mut Handover<'a>,
}
