//! The name, totals and listeners of every policy except the breaker.

mod counters;
pub(crate) mod snapshots;

use std::fmt;
use std::sync::Arc;

use crate::listeners::{Listeners, OnEvent, PolicyListener};
use crate::{PolicyEvent, PolicyEventKind};
use counters::StripedTotals;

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
    listeners: Listeners<OnEvent>,
    name: Arc<str>,
}

impl ReporterState {
    #[inline(always)]
    fn has_listener(&self) -> bool {
        #[cfg(feature = "tracing")]
        if crate::listeners::trace::wants_events() {
            return true;
        }
        !self.listeners.is_empty()
    }
}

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

    /// Adds one to a total. Each snapshot has an enum that names its totals.
    #[inline(always)]
    pub(crate) fn count(&self, total: impl Into<usize>) {
        self.add(total.into(), 1);
    }

    /// Subtracts one from a gauge, such as the number of waiting calls.
    pub(crate) fn uncount(&self, total: impl Into<usize>) {
        self.add(total.into(), -1);
    }

    #[inline(always)]
    fn add(&self, total: usize, amount: i64) {
        self.0.counters.add(total, amount);
        if let Some(parent) = &self.0.parent {
            parent.add_for_child(total, amount);
        }
    }

    #[inline(never)]
    fn add_for_child(&self, total: usize, amount: i64) {
        self.add(total, amount);
    }

    /// Adds one to a total, and sends the event to any listeners. The caller must hold no lock.
    #[inline(always)]
    pub(crate) fn report(&self, total: impl Into<usize>, kind: impl FnOnce() -> PolicyEventKind) {
        let total = total.into();
        self.0.counters.add(total, 1);
        if self.0.parent.is_some() || self.0.has_listener() {
            self.pass_on(total, kind());
        }
    }

    #[cold]
    #[inline(never)]
    fn pass_on(&self, total: usize, kind: PolicyEventKind) {
        self.0.parent.iter().for_each(|parent| parent.count(total));
        self.announce(kind);
    }

    /// Sends an event to the listeners of this reporter and of its parents.
    pub(crate) fn announce(&self, kind: PolicyEventKind) {
        if !self.self_and_parents().any(ReporterState::has_listener) {
            return;
        }
        let name = self.name();
        let event = PolicyEvent { name, kind };
        #[cfg(feature = "tracing")]
        crate::listeners::trace::event(&event);
        (self.self_and_parents()).for_each(|state| state.listeners.notify(&event));
    }

    /// Adds a listener, unless the reporter already has that listener.
    pub(crate) fn listen(&self, listener: &PolicyListener) {
        self.0.listeners.add(listener);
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
