//! Carries the filters' state across a reload.

use std::any::{Any, type_name};
use std::collections::HashMap;
use std::sync::Arc;

use breakerbox::internals::report::{Reporter, Reports};
use breakerbox::{Breaker, Registry};
use breakerbox_fleet::Fleet;

use crate::judge::{Judge, Results};
use crate::upstream::Upstreams;

/// State such as rate limiters and bulkheads, by kind and name.
pub(crate) type SharedState = HashMap<(&'static str, String), Box<dyn Any + Send>>;

/// What a prepared filter gets when its configuration comes into force.
pub(crate) struct Handover<'a> {
    pub(crate) registry: &'a Registry,
    pub(crate) fleet: Option<&'a Fleet>,
    pub(crate) upstreams: &'a Upstreams,
    pub(crate) running: SharedState,
    /// The state of the new configuration. The rest of `running` is dropped when its last request ends.
    pub(crate) next: SharedState,
    /// How many rate limiters each route id has had so far.
    pub(crate) limiters: HashMap<String, usize>,
}

impl Handover<'_> {
    /// Like `share`, for state that has no settings.
    pub(crate) fn keep<T: Any + Clone + Send>(&mut self, key: (&'static str, &str), state: &mut T) {
        self.share(key, state, T::clone_from);
    }

    /// Makes the judge for a filter's kind and name. The results from before the reload are kept.
    pub(crate) fn judge(
        &mut self,
        key: (&'static str, &str),
        breaker: Option<Breaker>,
        isolates: bool,
    ) -> Arc<Judge> {
        let mut results = Results::default();
        self.keep(key, &mut results);
        Judge::of_route(self.registry, breaker, isolates, results)
    }

    /// Names a policy, and continues the totals of the earlier policy with the same kind and name.
    pub(crate) fn keep_totals<P: Reports>(&mut self, name: &str, policy: &mut P) {
        let reporter = P::reporter_mut(policy);
        *reporter = Reporter::new(name);
        self.keep((type_name::<P>(), name), reporter);
    }

    /// Makes all filters that use the same kind and name share one state. For the first such
    /// filter, `take_over` merges in the state from before the reload, if there is any.
    pub(crate) fn share<T: Any + Clone + Send>(
        &mut self,
        (kind, name): (&'static str, &str),
        prepared: &mut T,
        take_over: impl FnOnce(&mut T, &T),
    ) {
        let key = (kind, name.to_owned());
        if let Some(first) = self.next.get(&key).and_then(|it| it.downcast_ref()) {
            return prepared.clone_from(first);
        }
        if let Some(running) = self.running.get(&key).and_then(|it| it.downcast_ref()) {
            take_over(prepared, running);
        }
        self.next.insert(key, Box::new(prepared.clone()));
    }
}
