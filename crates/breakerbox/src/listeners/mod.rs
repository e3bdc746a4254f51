//! The listeners of a breaker, a registry or any other policy.

pub(crate) mod nesting;
#[cfg(feature = "tracing")]
pub(crate) mod trace;

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, RwLock, Weak};

use crate::{PolicyEvent, Transition, unpoisoned};

pub(crate) type OnTransition = dyn Fn(&Transition) + Send + Sync;
pub(crate) type OnEvent = dyn Fn(&PolicyEvent<'_>) + Send + Sync;

/// A listener, for all the policies that it is added to.
pub type PolicyListener = Arc<OnEvent>;

/// Listeners of the kind `F`, in the order in which they were added.
pub(crate) struct Listeners<F: ?Sized> {
    /// The list is replaced and never changed, so that listeners run with no lock held.
    list: RwLock<Arc<[Arc<F>]>>,
    /// Mirrors the list, so that a call which nobody listens to takes no lock.
    is_empty: AtomicBool,
}

impl<F: ?Sized> Default for Listeners<F> {
    fn default() -> Self {
        Self {
            list: RwLock::default(),
            is_empty: AtomicBool::new(true),
        }
    }
}

impl<F: ?Sized> Listeners<F> {
    #[inline]
    pub(crate) fn is_empty(&self) -> bool {
        self.is_empty.load(Relaxed)
    }

    /// Adds a listener, unless the list already has that listener.
    pub(crate) fn add(&self, listener: &Arc<F>) {
        self.change(|list| {
            if !list.iter().any(|known| Arc::ptr_eq(known, listener)) {
                list.push(Arc::clone(listener));
            }
        });
    }

    fn change(&self, change: impl FnOnce(&mut Vec<Arc<F>>)) {
        let mut list = unpoisoned(self.list.write());
        let mut changed = list.to_vec();
        change(&mut changed);
        self.is_empty.store(changed.is_empty(), Relaxed);
        *list = changed.into();
    }

    fn for_each(&self, run: impl FnMut(&Arc<F>)) {
        if !self.is_empty() {
            let list = unpoisoned(self.list.read()).clone();
            list.iter().for_each(run);
        }
    }
}

impl Listeners<OnTransition> {
    pub(crate) fn subscribe(self: &Arc<Self>, listener: &Arc<OnTransition>) -> Subscription {
        self.add(listener);
        Subscription {
            listeners: Arc::downgrade(self),
            listener: Arc::downgrade(listener),
        }
    }

    /// Tells every listener. The breaker keeps the order of transitions, and limits their nesting.
    pub(crate) fn notify(&self, transition: &Transition) {
        self.for_each(|listener| contain_panic(|| listener(transition)));
    }
}

impl Listeners<OnEvent> {
    /// Tells every listener, except a listener whose own call has caused the event.
    pub(crate) fn notify(&self, event: &PolicyEvent<'_>) {
        self.for_each(|listener| {
            let id = Arc::as_ptr(listener).addr();
            nesting::unless_running(id, || contain_panic(|| listener(event)));
        });
    }
}

/// The way to remove a listener from a [`Breaker`](crate::Breaker) or a
/// [`Registry`](crate::Registry). Dropping this leaves the listener in place.
pub struct Subscription {
    listeners: Weak<Listeners<OnTransition>>,
    listener: Weak<OnTransition>,
}

impl Subscription {
    /// Removes the listener. The listener may still get a transition that another thread is delivering.
    pub fn cancel(self) {
        // This strong reference makes sure that the listener is dropped after the lock is released.
        if let Some((listeners, listener)) = self.listeners.upgrade().zip(self.listener.upgrade()) {
            listeners.change(|list| list.retain(|other| !Arc::ptr_eq(other, &listener)));
        }
    }
}

opaque_debug!(Subscription);

/// Runs user code and swallows any panic, which the panic hook has already reported.
fn contain_panic(user_code: impl FnOnce()) {
    if let Err(payload) = catch_unwind(AssertUnwindSafe(user_code)) {
        // Dropping the payload is user code too.
        std::mem::forget(catch_unwind(AssertUnwindSafe(|| drop(payload))));
    }
}
