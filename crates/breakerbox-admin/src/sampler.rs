//! The one thread that samples totals, for the dashboard's history and for the Hystrix stream.
//! It tells the time by the registry's clock.

use std::sync::mpsc::{self, RecvTimeoutError, Sender};
use std::sync::{Arc, Mutex, MutexGuard};
use std::thread::{self, JoinHandle};
use std::time::Duration;

use breakerbox::internals::now;
use tokio::sync::watch;

use crate::hystrix::{Batch, Feed};
use crate::lock::lock;
use crate::status::{History, Sources};

/// The stream gets a sample at each tick, and the history at each whole second.
const TICK_MS: u64 = 500;
/// A larger registry is sampled less often, so that sampling takes a small part of one core.
const SAMPLED_PER_SECOND: usize = 50_000;

pub(crate) struct Sampler {
    pub(crate) batches: watch::Sender<Batch>,
    shared: Arc<Shared>,
    /// Dropping the sender stops the thread.
    thread: Option<(Sender<()>, JoinHandle<()>)>,
}

struct Shared {
    sources: Arc<Sources>,
    samples: Mutex<Samples>,
}

pub(crate) struct Samples {
    pub(crate) history: History,
    feed: Feed,
    due: Duration,
}

impl Sampler {
    /// It is a thread and not a task, since there may be no runtime yet.
    pub(crate) fn start(sources: Arc<Sources>) -> Self {
        let (history, feed) = (History::new(&sources), Feed::new());
        let (batches, due) = (feed.batches.clone(), history.origin);
        let samples = Mutex::new(Samples { history, feed, due });
        let shared = Arc::new(Shared { sources, samples });

        let ((stop, stopped), sampled) = (mpsc::channel(), Arc::clone(&shared));
        let thread = thread::Builder::new().name("breakerbox-sampler".into());
        let thread = thread.spawn(move || {
            while stopped.recv_timeout(sampled.rest()) == Err(RecvTimeoutError::Timeout) {
                drop(sampled.sample());
            }
        });
        if let Err(error) = &thread {
            tracing::warn!(target: "breakerbox_admin", %error, "no thread for sampling; figures are taken only when the dashboard asks");
        }
        Self {
            batches,
            shared,
            thread: thread.ok().map(|thread| (stop, thread)),
        }
    }

    /// The samples up to the last tick, even if the thread is late.
    pub(crate) fn samples(&self) -> MutexGuard<'_, Samples> {
        self.shared.sample()
    }
}

impl Drop for Sampler {
    fn drop(&mut self) {
        if let Some((stop, thread)) = self.thread.take() {
            drop(stop);
            _ = thread.join();
        }
    }
}

impl Shared {
    fn rest(&self) -> Duration {
        let registry = &self.sources.registry;
        let left = lock(&self.samples).due.saturating_sub(now(registry));
        let skipped = Duration::from_secs((registry.len() / SAMPLED_PER_SECOND) as u64);
        // The floor keeps a clock that stands just short of a tick from making this a busy loop.
        left.max(Duration::from_millis(20)) + skipped
    }

    fn sample(&self) -> MutexGuard<'_, Samples> {
        let mut samples = lock(&self.samples);
        let now = now(&self.sources.registry);
        if now >= samples.due {
            let origin = samples.history.origin;
            let ticks = (now - origin).as_millis() as u64 / TICK_MS;
            // Samples are dated by their ticks, so that a window always holds equally many of them.
            let tick = origin + Duration::from_millis(ticks * TICK_MS);
            samples.due = tick + Duration::from_millis(TICK_MS);
            samples.history.record(&self.sources, tick);
            samples.feed.record(&self.sources.registry, tick);
        }
        samples
    }
}
