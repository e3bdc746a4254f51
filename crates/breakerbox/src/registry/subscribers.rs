//! Listeners to every breaker of a registry.

use std::fmt;
use std::sync::{Arc, Mutex, Weak};

use crate::circuit::listeners::{Listener, notify};
use crate::{Transition, unpoisoned};

/// The list is replaced, never changed, so that listeners run with no lock held.
#[derive(Default)]
pub(super) struct Subscribers(Mutex<Arc<[Listener]>>);

impl Subscribers {
    pub(super) fn add(self: &Arc<Self>, listener: Listener) -> Subscription {
        let subscription = Subscription {
            subscribers: Arc::downgrade(self),
            listener: Arc::downgrade(&listener),
        };
        let mut list = unpoisoned(self.0.lock());
        *list = list.iter().cloned().chain([listener]).collect();
        subscription
    }

    pub(super) fn notify(&self, transition: &Transition) {
        let list = unpoisoned(self.0.lock()).clone();
        notify(list.iter(), transition);
    }
}

/// The way to remove a listener from a [`Registry`](crate::Registry). Dropping this leaves the
/// listener in place.
pub struct Subscription {
    subscribers: Weak<Subscribers>,
    listener: Weak<dyn Fn(&Transition) + Send + Sync>,
}

impl Subscription {
    /// Removes the listener. A transition that another thread is delivering may still reach it.
    pub fn cancel(self) {
        // Holding the listener here keeps its destructor out of the lock.
        if let Some((subscribers, listener)) =
            self.subscribers.upgrade().zip(self.listener.upgrade())
        {
            let mut list = unpoisoned(subscribers.0.lock());
            *list = list
                .iter()
                .filter(|other| !Arc::ptr_eq(other, &listener))
                .cloned()
                .collect();
        }
    }
}

impl fmt::Debug for Subscription {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Subscription").finish_non_exhaustive()
    }
}
