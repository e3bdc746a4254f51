//! The listeners of a breaker, or of every breaker of a registry.

use std::sync::{Arc, Mutex, Weak};

use crate::report::contain_panic;
use crate::{Transition, unpoisoned};

pub(crate) type Listener = Arc<dyn Fn(&Transition) + Send + Sync>;

/// The list is replaced, never changed, so that listeners run with no lock held.
#[derive(Default)]
pub(crate) struct Subscribers(Mutex<Arc<[Listener]>>);

impl Subscribers {
    pub(super) fn new(listeners: Vec<Listener>) -> Self {
        Self(Mutex::new(listeners.into()))
    }

    pub(crate) fn add(self: &Arc<Self>, listener: Listener) -> Subscription {
        let subscription = Subscription {
            subscribers: Arc::downgrade(self),
            listener: Arc::downgrade(&listener),
        };
        let mut list = unpoisoned(self.0.lock());
        *list = list.iter().cloned().chain([listener]).collect();
        subscription
    }

    pub(crate) fn notify(&self, transition: &Transition) {
        let list = unpoisoned(self.0.lock()).clone();
        for listener in list.iter() {
            contain_panic(|| listener(transition));
        }
    }
}

/// The way to remove a listener from a [`Breaker`](crate::Breaker) or a
/// [`Registry`](crate::Registry). Dropping this leaves the listener in place.
pub struct Subscription {
    subscribers: Weak<Subscribers>,
    listener: Weak<dyn Fn(&Transition) + Send + Sync>,
}

impl Subscription {
    /// Removes the listener. The listener may still get a transition that another thread is delivering.
    pub fn cancel(self) {
        // This strong reference makes sure that the listener is dropped after the lock is released.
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

opaque_debug!(Subscription);
