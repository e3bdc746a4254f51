//! What every policy but the breaker has for being watched: a name, totals and listeners.

mod counters;
mod event;
mod nesting;
pub(crate) mod observe;
mod snapshots;
#[cfg(feature = "tracing")]
pub(crate) mod trace;

use std::fmt;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::{Arc, OnceLock};

use crate::{Bulkhead, Hedge, KeyedRateLimiter, RateLimiter, Retry, RetryBudget, Timeout};
use counters::{Counters, TOTALS};
pub use event::{GiveUpReason, PolicyEvent, PolicyEventKind, RetryCause};
use nesting::run_unless_nested;
pub use observe::Observable;
pub use snapshots::{
    BudgetSnapshot, BulkheadSnapshot, HedgeSnapshot, PipelineSnapshot, RateLimiterSnapshot,
    RetrySnapshot, TimeoutSnapshot,
};

/// A listener, for all the policies that it is added to.
pub type PolicyListener = Arc<dyn Fn(&PolicyEvent<'_>) + Send + Sync>;

/// A policy's name, totals and listeners. Clones share them.
///
/// A policy that a pipeline names, or copies for a key, gets a child of its reporter. The child has
/// totals and listeners of its own, and passes all on: so the original covers every use.
#[derive(Clone)]
pub struct Reporter(Arc<Shared>);

struct Shared {
    counters: Counters,
    parent: Option<Reporter>,
    listeners: Listeners,
    name: Arc<str>,
}

impl Shared {
    #[inline(always)]
    fn is_heard(&self) -> bool {
        #[cfg(feature = "tracing")]
        if trace::is_enabled() {
            return true;
        }
        self.listeners.0.get().is_some()
    }
}

/// A list that only grows, and so is read with no lock.
#[derive(Default)]
struct Listeners(OnceLock<Box<(PolicyListener, Listeners)>>);

// A listener's panic is contained, and leaves nothing here half changed.
impl std::panic::RefUnwindSafe for Listeners {}
impl std::panic::UnwindSafe for Listeners {}

impl Reporter {
    /// One that has counted nothing.
    pub fn new(name: impl Into<Arc<str>>) -> Self {
        Self::assemble(name.into(), None, true)
    }

    fn assemble(name: Arc<str>, parent: Option<Self>, may_spread: bool) -> Self {
        Self(Arc::new(Shared {
            counters: Counters::new(may_spread),
            parent,
            listeners: Listeners::default(),
            name,
        }))
    }

    pub(crate) fn rename(&mut self, name: Arc<str>) {
        *self = Self::assemble(name, Some(self.clone()), true);
    }

    pub(crate) fn name_if_unnamed(&mut self, name: &Arc<str>) {
        if self.name().is_empty() && !name.is_empty() {
            self.rename(Arc::clone(name));
        }
    }

    /// Keys are many, so theirs stay small. Finding a key's pipeline is a shared write anyway.
    pub(crate) fn name_for_key(&mut self, key: &Arc<str>) {
        *self = Self::assemble(Arc::clone(key), Some(self.clone()), false);
    }

    /// The policy's name.
    #[inline]
    pub fn name(&self) -> &str {
        &self.0.name
    }

    /// The same for clones, and for no other that is alive.
    pub fn id(&self) -> usize {
        Arc::as_ptr(&self.0).addr()
    }

    fn lineage(&self) -> impl Iterator<Item = &Shared> {
        std::iter::successors(Some(&*self.0), |child| Some(&*child.parent.as_ref()?.0))
    }

    /// Adds one to the total at this place of [`totals`](Self::totals).
    #[inline(always)]
    pub(crate) fn count(&self, total: usize) {
        self.0.counters.add(total);
        if let Some(parent) = &self.0.parent {
            parent.count_for_child(total);
        }
    }

    #[inline(never)]
    fn count_for_child(&self, total: usize) {
        self.count(total);
    }

    /// Counts, and tells whoever listens. No lock may be held.
    #[inline(always)]
    pub(crate) fn report(&self, total: usize, kind: impl FnOnce() -> PolicyEventKind) {
        self.0.counters.add(total);
        if self.0.parent.is_some() || self.0.is_heard() {
            self.pass_on(total, kind());
        }
    }

    #[cold]
    #[inline(never)]
    fn pass_on(&self, total: usize, kind: PolicyEventKind) {
        self.0.parent.iter().for_each(|parent| parent.count(total));
        if !self.lineage().any(Shared::is_heard) {
            return;
        }
        let name = self.name();
        let event = PolicyEvent { name, kind };
        #[cfg(feature = "tracing")]
        run_unless_nested(trace::LISTENER_ID, || trace::trace(&event));
        for shared in self.lineage() {
            let mut rest = &shared.listeners;
            while let Some((listener, next)) = rest.0.get().map(Box::as_ref) {
                run_unless_nested(Arc::as_ptr(listener).addr(), || listener(&event));
                rest = next;
            }
        }
    }

    pub(crate) fn totals(&self) -> [u64; TOTALS] {
        self.0.counters.read()
    }

    /// Adds a listener, unless it has that one.
    pub(crate) fn listen(&self, listener: &PolicyListener) {
        let mut rest = &self.0.listeners;
        loop {
            let append = || Box::new((Arc::clone(listener), Listeners::default()));
            let (known, next) = &**rest.0.get_or_init(append);
            if Arc::ptr_eq(known, listener) {
                return;
            }
            rest = next;
        }
    }
}

impl Default for Reporter {
    fn default() -> Self {
        Self::new(Arc::default())
    }
}

impl fmt::Debug for Reporter {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.name().fmt(f)
    }
}

/// The panic hook has reported the panic by the time it is caught here.
pub(crate) fn contain_panic(user_code: impl FnOnce()) {
    if let Err(payload) = catch_unwind(AssertUnwindSafe(user_code)) {
        // Dropping the payload is user code too.
        std::mem::forget(catch_unwind(AssertUnwindSafe(|| drop(payload))));
    }
}

/// A policy with a [`Reporter`].
pub trait Reports {
    /// For replacing it with that of the policy before a reload.
    fn reporter_mut(policy: &mut Self) -> &mut Reporter;
}

macro_rules! reports {
    ($($policy:ty),*) => {$(
        impl $policy {
            /// Its name, which is empty if it has none.
            pub fn name(&self) -> &str {
                self.reporter.name()
            }

            /// Adds a listener for good, to it and to its clones and copies, in pipelines too.
            ///
            /// It runs within the call that causes the event, with no lock held, and so on several
            /// threads at once. If it panics, the call goes on. It does not hear of events that its
            /// own calls cause.
            pub fn on_event(&self, listener: impl Fn(&PolicyEvent<'_>) + Send + Sync + 'static) {
                self.reporter.listen(&(Arc::new(listener) as PolicyListener));
            }
        }

        #[doc(hidden)]
        impl Reports for $policy {
            fn reporter_mut(policy: &mut Self) -> &mut Reporter {
                &mut policy.reporter
            }
        }
    )*};
}

reports!(
    Bulkhead,
    Hedge,
    KeyedRateLimiter,
    RateLimiter,
    Retry,
    RetryBudget,
    Timeout
);
