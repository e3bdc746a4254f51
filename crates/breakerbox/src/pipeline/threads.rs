//! Blocking calls on tokio's threads, so that a timeout can leave them behind.

use std::panic::resume_unwind;
use std::sync::atomic::Ordering::Relaxed;

use tokio::task::{JoinHandle, spawn_blocking};

use super::work::{RepeatMode, Start};
use crate::bulkhead::SlotEnd;
use crate::{BulkheadPermit, Classifier, Error, Judgement, Pipeline};

impl<C> Pipeline<C> {
    /// Runs a blocking `call` on tokio's blocking threads, under the policies, and judges its
    /// result as [`run`](Self::run) does. Each attempt runs a clone of `call`.
    ///
    /// A timeout frees the caller, but cannot stop a thread. So an attempt keeps its bulkhead slot
    /// until the thread is done with it, and the bulkhead bounds the threads that a hang can take.
    /// An adaptive bulkhead with no ceiling allows 128 threads.
    ///
    /// ```
    /// # #[tokio::main(flavor = "current_thread")] async fn main() -> anyhow::Result<()> {
    /// use breakerbox::{Breaker, Bulkhead, Error, Pipeline};
    /// use std::time::Duration;
    ///
    /// let pipeline = Pipeline::builder()
    ///     .bulkhead(Bulkhead::new(4)?)
    ///     .breaker(Breaker::new())
    ///     .timeout(Duration::from_secs(30))
    ///     .build()?;
    /// let prices = pipeline.run_blocking(|| std::fs::read("no such file")).await;
    /// assert!(matches!(prices, Err(Error::Inner(_))));
    /// # Ok(()) }
    /// ```
    ///
    /// # Errors
    ///
    /// As for [`run`](Self::run).
    ///
    /// # Panics
    ///
    /// Outside a tokio runtime, and if `call` panics while it is awaited.
    pub async fn run_blocking<T: Send + 'static, E: Send + 'static>(
        &self,
        call: impl FnOnce() -> Result<T, E> + Clone + Send + 'static,
    ) -> Result<T, Error<E>>
    where
        C: Classifier<T, E>,
    {
        self.run_blocking_with(call, self.classify()).await
    }

    /// Like [`run_blocking`](Self::run_blocking), with a classifier as for
    /// [`run_with`](Self::run_with).
    ///
    /// # Errors
    ///
    /// As for [`run`](Self::run).
    pub async fn run_blocking_with<T: Send + 'static, E: Send + 'static, J: Into<Judgement>>(
        &self,
        call: impl FnOnce() -> Result<T, E> + Clone + Send + 'static,
        classify: impl FnMut(&Result<T, E>) -> J,
    ) -> Result<T, Error<E>> {
        let start = move |start: Start<'_>| on_thread(call.clone(), start.slot.take());
        self.run_classified(RepeatMode::OnThreads, start, classify)
            .await
    }
}

async fn on_thread<R: Send + 'static>(
    call: impl FnOnce() -> R + Send + 'static,
    slot: Option<BulkheadPermit>,
) -> R {
    let slot = slot.map(ThreadSlot::new);
    let mut task = AbortOnDrop(spawn_blocking(move || {
        let _slot = slot;
        call()
    }));
    match (&mut task.0).await.map_err(|error| error.try_into_panic()) {
        Ok(result) => result,
        Err(Ok(panic)) => resume_unwind(panic),
        // The runtime is shutting down, and is about to drop this future too.
        Err(Err(_)) => std::future::pending().await,
    }
}

/// A slot that counts among the threads of its bulkhead until it is dropped.
struct ThreadSlot(BulkheadPermit);

impl ThreadSlot {
    fn new(mut slot: BulkheadPermit) -> Self {
        // An adaptive limit measures how long the thread took, even if the caller has stopped waiting.
        slot.on_drop(SlotEnd::Success);
        if let Some(threads) = slot.threads() {
            threads.fetch_add(1, Relaxed);
        }
        Self(slot)
    }
}

impl Drop for ThreadSlot {
    fn drop(&mut self) {
        if let Some(threads) = self.0.threads() {
            threads.fetch_sub(1, Relaxed);
        }
    }
}

/// A call that is still waiting for a thread when its caller gives up is never made.
struct AbortOnDrop<R>(JoinHandle<R>);

impl<R> Drop for AbortOnDrop<R> {
    fn drop(&mut self) {
        self.0.abort();
    }
}
