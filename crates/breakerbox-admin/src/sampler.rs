//! The one thread that samples totals, for the dashboard's history and for the Hystrix stream.
//! It tells the time by the registry's clock.

use std::sync::mpsc::{self, RecvTimeoutError, Sender};
use std::sync::{Arc, Mutex, MutexGuard};
use std::thread::{self, JoinHandle};
use std::time::Duration;

use tokio::sync::watch;

use crate::hystrix::{EventBatch, HystrixFeed};
use crate::lock::lock;
use crate::status::{History, Sources};

/// The Hystrix stream gets a sample at each tick, and the history gets a sample at each whole second.
const TICK_MS: u64 = 500;
/// The most breakers sampled in a second. A larger registry is sampled less often, to bound the CPU time.
const SAMPLED_PER_SECOND: usize = 50_000;

pub(crate) struct Sampler {
    pub(crate) batches: watch::Sender<EventBatch>,
    samples: Arc<Mutex<SamplerState>>,
    /// Dropping the sender stops the thread.
    thread: Option<(Sender<()>, JoinHandle<()>)>,
}

pub(crate) struct SamplerState {
    pub(crate) history: History,
    feed: HystrixFeed,
    sources: Arc<Sources>,
    /// The time of the next tick.
    due: Duration,
}

impl Sampler {
    /// Starts the sampling thread. A tokio task would not do, since there may be no runtime yet.
    pub(crate) fn start(sources: Arc<Sources>) -> Self {
        let (history, feed) = (History::new(&sources), HystrixFeed::new());
        let (batches, due) = (feed.batches.clone(), history.origin);
        let samples = Arc::new(Mutex::new(SamplerState {
            history,
            feed,
            sources,
            due,
        }));

        let ((stop, stopped), sampled) = (mpsc::channel(), Arc::clone(&samples));
        let thread = thread::Builder::new().name("breakerbox-sampler".into());
        let thread = thread.spawn(move || {
            let pause = || lock(&sampled).pause();
            while stopped.recv_timeout(pause()) == Err(RecvTimeoutError::Timeout) {
                lock(&sampled).take_if_due();
            }
        });
        if let Err(error) = &thread {
            tracing::warn!(target: "breakerbox_admin", %error, "cannot start the sampling thread; samples are taken only when /status is requested");
        }
        Self {
            batches,
            samples,
            thread: thread.ok().map(|thread| (stop, thread)),
        }
    }

    /// Returns the samples, and first takes any sample that the thread is late with.
    pub(crate) fn samples(&self) -> MutexGuard<'_, SamplerState> {
        let mut samples = lock(&self.samples);
        samples.take_if_due();
        samples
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

impl SamplerState {
    /// How long the thread sleeps before the next sample.
    fn pause(&self) -> Duration {
        let registry = &self.sources.registry;
        let left = self.due.saturating_sub(registry.now());
        let skipped = Duration::from_secs((registry.len() / SAMPLED_PER_SECOND) as u64);
        // The minimum pause prevents a busy loop when a manual clock stands just before a tick.
        left.max(Duration::from_millis(20)) + skipped
    }

    fn take_if_due(&mut self) {
        let (now, origin) = (self.sources.registry.now(), self.history.origin);
        if now >= self.due {
            let ticks = (now - origin).as_millis() as u64 / TICK_MS;
            // A sample is dated by its tick, so that every 10 s hold the same number of samples.
            let tick = origin + Duration::from_millis(ticks * TICK_MS);
            self.due = tick + Duration::from_millis(TICK_MS);
            self.history.record(&self.sources, tick);
            self.feed.record(&self.sources.registry, tick);
        }
    }
}
