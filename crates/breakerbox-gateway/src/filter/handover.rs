//! The state that filters take over from those that they replace.

use std::any::{Any, type_name};
use std::collections::HashMap;
use std::sync::Arc;

use breakerbox::internals::report::{Reporter, Reports};
use breakerbox::{Breaker, Registry};
use breakerbox_fleet::Fleet;

use crate::judge::{Judge, Results};
use crate::upstream::Upstreams;

/// Buckets, slots and the like, by their kind and name.
pub(crate) type Kept = HashMap<(&'static str, String), Box<dyn Any + Send>>;

/// What a prepared filter gets when its configuration comes into force.
pub(crate) struct Handover<'a> {
    pub(crate) registry: &'a Registry,
    pub(crate) fleet: Option<&'a Fleet>,
    pub(crate) upstreams: &'a Upstreams,
    pub(crate) running: Kept,
    /// All that is kept this time. The rest of `running` ends with its last request.
    pub(crate) next: Kept,
    /// How many rate limiters each route id has had so far.
    pub(crate) limiters: HashMap<String, usize>,
}

impl Handover<'_> {
    /// Like `share`, for state that has no settings.
    pub(crate) fn keep<T: Any + Clone + Send>(&mut self, key: (&'static str, &str), state: &mut T) {
        self.share(key, state, T::clone_from);
    }

    /// The judge of the `kind` of filter that has this name. It takes over what its forerunner has seen.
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

    /// Names a policy, and has it count on from the totals of its kind and name.
    pub(crate) fn keep_totals<P: Reports>(&mut self, name: &str, policy: &mut P) {
        let reporter = P::reporter_mut(policy);
        *reporter = Reporter::new(name);
        self.keep((type_name::<P>(), name), reporter);
    }

    /// Makes `prepared` one with all else of its kind and name. The first to ask is given the
    /// running one, if there is one, to `take_over`.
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
