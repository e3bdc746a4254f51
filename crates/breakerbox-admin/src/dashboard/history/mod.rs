//! What the server remembers for the page, whether or not anybody is looking.
//!
//! A thread samples the breakers once a second, and a listener notes where outages begin and end.
//! Both tell the time by the registry's clock. `traffic` is locked before `outages`.

mod late;
mod outages;
mod series;
#[cfg(test)]
mod tests;
mod traffic;

use std::sync::mpsc::{self, RecvTimeoutError, Sender};
use std::sync::{Arc, Mutex, MutexGuard};
use std::thread::{self, JoinHandle};
use std::time::Duration;

use breakerbox::internals::fleet;
use breakerbox::{Registry, Subscription, Transition};
use jiff::Timestamp;

use super::Limits;
use crate::lock::lock;
use crate::reading::Status;
pub(super) use outages::{Outage, Outages};
pub(super) use series::{Chart, Range};
pub(super) use traffic::Traffic;

/// A larger registry is sampled less often, so that sampling takes a small part of one core.
const SAMPLED_PER_SECOND: usize = 50_000;

pub(crate) struct History {
    pub(super) started: Timestamp,
    shared: Arc<Shared>,
    subscription: Option<Subscription>,
    /// Dropping the sender stops the thread.
    sampler: Option<(Sender<()>, JoinHandle<()>)>,
}

struct Shared {
    registry: Registry,
    limits: Arc<Limits>,
    traffic: Mutex<Traffic>,
    outages: Mutex<Outages>,
}

impl History {
    /// The sampler is a thread and not a task, since there may be no runtime yet.
    pub(crate) fn start(registry: &Registry, limits: Arc<Limits>) -> Self {
        let breakers = registry.breakers();
        let shared = Arc::new(Shared {
            registry: registry.clone(),
            limits,
            traffic: Mutex::new(Traffic::new(&breakers, fleet::now(registry))),
            outages: Mutex::default(),
        });
        let listener = Arc::clone(&shared);
        let subscription = registry.subscribe(move |transition| listener.note(transition));
        for breaker in &breakers {
            lock(&shared.outages).adopt(breaker, fleet::now(registry));
        }

        let (stop, stopped) = mpsc::channel();
        let sampled = Arc::clone(&shared);
        let thread = thread::Builder::new().name("breakerbox-history".into());
        let thread = thread.spawn(move || {
            while stopped.recv_timeout(sampled.rest()) == Err(RecvTimeoutError::Timeout) {
                drop(sampled.sample());
            }
        });
        if let Err(error) = &thread {
            tracing::warn!(target: "breakerbox_admin", %error, "no thread for the dashboard's charts; they are averages between visits");
        }
        Self {
            started: Timestamp::now(),
            shared,
            subscription: Some(subscription),
            sampler: thread.ok().map(|thread| (stop, thread)),
        }
    }

    /// Up to the last whole second, even if the thread is late.
    pub(super) fn traffic(&self) -> MutexGuard<'_, Traffic> {
        self.shared.sample()
    }

    /// A call that opens or closes a circuit waits for this lock, so hold it only to copy.
    pub(super) fn outages(&self) -> MutexGuard<'_, Outages> {
        lock(&self.shared.outages)
    }
}

impl Drop for History {
    fn drop(&mut self) {
        if let Some(subscription) = self.subscription.take() {
            subscription.cancel();
        }
        if let Some((stop, thread)) = self.sampler.take() {
            drop(stop);
            _ = thread.join();
        }
    }
}

impl Shared {
    fn rest(&self) -> Duration {
        let due = lock(&self.traffic).next_due();
        let skipped = Duration::from_secs((self.registry.len() / SAMPLED_PER_SECOND) as u64);
        // The floor keeps a clock that stands just short of a second from making this a busy loop.
        let left = due.saturating_sub(fleet::now(&self.registry));
        left.clamp(Duration::from_millis(20), Duration::from_secs(1)) + skipped
    }

    fn sample(&self) -> MutexGuard<'_, Traffic> {
        let mut traffic = lock(&self.traffic);
        let now = fleet::now(&self.registry);
        if now >= traffic.next_due() {
            let limits = self.limits.get().map(|limits| limits()).unwrap_or_default();
            lock(&self.outages).refresh(&self.registry, &traffic, &limits, now);
            traffic.record(&self.registry.breakers(), &limits, now);
        }
        traffic
    }

    fn note(&self, transition: &Transition) {
        let before = Status::of(transition.from, transition.from_mode);
        let after = Status::of(transition.to, transition.to_mode);
        // Rounds of probes, which are most transitions, take no lock.
        if before.rejects() == after.rejects() {
            return;
        }
        let Some(breaker) = self.registry.find(&transition.name) else {
            return;
        };
        let now = fleet::now(&self.registry);
        let mut outages = lock(&self.outages);
        if after.rejects() {
            let cause = after.is_tripped().then_some(transition.reason);
            outages.begin(&breaker, cause, Duration::ZERO, now);
        } else {
            outages.end(&breaker, transition.reason, now);
        }
    }
}
