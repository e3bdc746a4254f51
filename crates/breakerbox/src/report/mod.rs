//! The name, totals and listeners of every policy except the breaker.

mod counters;
mod event;
mod nesting;
mod snapshots;
#[cfg(feature = "tracing")]
pub(crate) mod trace;

use std::fmt;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::{Arc, OnceLock};

use counters::{StripedTotals, TOTALS};
pub use event::{GiveUpReason, PolicyEvent, PolicyEventKind, RetryCause};
use nesting::run_unless_nested;
pub(crate) use snapshots::Named;
pub use snapshots::{
    BudgetSnapshot, BulkheadSnapshot, HedgeSnapshot, PipelineSnapshot, RateLimiterSnapshot,
    RetrySnapshot, TimeoutSnapshot,
};

/// A listener, for all the policies that it is added to.
pub type PolicyListener = Arc<dyn Fn(&PolicyEvent<'_>) + Send + Sync>;

/// A policy's name, totals and listeners. Clones share them.
///
/// When a pipeline names a policy or copies it for a key, the copy gets a child of the original's
/// reporter. The child has totals and listeners of its own, and also passes every count and event
/// to its parent. So the original's totals cover every use.
#[derive(Clone)]
pub struct Reporter(Arc<ReporterState>);

struct ReporterState {
    counters: StripedTotals,
    parent: Option<Reporter>,
    listeners: Listeners,
    name: Arc<str>,
}

impl ReporterState {
    #[inline(always)]
    fn has_listener(&self) -> bool {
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
    /// A reporter with no parent, no listeners and totals of zero.
    pub fn new(name: impl Into<Arc<str>>) -> Self {
        Self::assemble(name.into(), None, true)
    }

    fn assemble(name: Arc<str>, parent: Option<Self>, may_spread: bool) -> Self {
        Self(Arc::new(ReporterState {
            counters: StripedTotals::new(may_spread),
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

    /// Replaces this reporter with a child for one key. There can be many keys, so the child's
    /// totals are never striped. Finding a key's pipeline already writes shared memory, so stripes
    /// would gain little.
    pub(crate) fn name_for_key(&mut self, key: &Arc<str>) {
        *self = Self::assemble(Arc::clone(key), Some(self.clone()), false);
    }

    /// The policy's name.
    #[inline]
    pub fn name(&self) -> &str {
        &self.0.name
    }

    /// A number that clones of a reporter share, and that no other live reporter has.
    pub fn id(&self) -> usize {
        Arc::as_ptr(&self.0).addr()
    }

    fn self_and_parents(&self) -> impl Iterator<Item = &ReporterState> {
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

    /// Adds one to a total, and sends the event to any listeners. The caller must hold no lock.
    #[inline(always)]
    pub(crate) fn report(&self, total: usize, kind: impl FnOnce() -> PolicyEventKind) {
        self.0.counters.add(total);
        if self.0.parent.is_some() || self.0.has_listener() {
            self.pass_on(total, kind());
        }
    }

    #[cold]
    #[inline(never)]
    fn pass_on(&self, total: usize, kind: PolicyEventKind) {
        self.0.parent.iter().for_each(|parent| parent.count(total));
        if !self.self_and_parents().any(ReporterState::has_listener) {
            return;
        }
        let name = self.name();
        let event = PolicyEvent { name, kind };
        #[cfg(feature = "tracing")]
        run_unless_nested(trace::LISTENER_ID, || trace::trace(&event));
        for shared in self.self_and_parents() {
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

    /// Adds a listener, unless the reporter already has that listener.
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

/// Runs user code and swallows any panic, which the panic hook has already reported.
pub(crate) fn contain_panic(user_code: impl FnOnce()) {
    if let Err(payload) = catch_unwind(AssertUnwindSafe(user_code)) {
        // Dropping the payload is user code too.
        std::mem::forget(catch_unwind(AssertUnwindSafe(|| drop(payload))));
    }
}
