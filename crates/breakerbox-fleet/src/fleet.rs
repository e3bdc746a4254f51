//! The handle to a node's background thread.

use std::sync::{Arc, Mutex};
use std::thread::{self, JoinHandle};
use std::time::Duration;
use std::{fmt, io};

use breakerbox::internals::fleet::{claim_status, status};
use breakerbox::{KeyedRateLimiter, Registry};

use crate::limiter::Limits;
use crate::store::{Address, Keys};
use crate::task::{Inbox, Task};
use crate::{Error, FleetBuilder, FleetRateLimiter, unpoisoned};

/// A registry's membership of a fleet. Dropping it [leaves](Self::leave), without waiting.
#[must_use = "the registry leaves the fleet when this is dropped"]
pub struct Fleet {
    registry: Registry,
    inbox: Arc<Inbox>,
    limits: Arc<Limits>,
    thread: Mutex<Option<JoinHandle<()>>>,
}

impl Fleet {
    /// Starts setting up a fleet on the store at `redis://[[user]:password@]host[:port][/database]`.
    ///
    /// `rediss://` is TLS, `valkey://` and `valkeys://` mean the same, and `redis+unix:///path` is a
    /// socket. For a cluster, name any of its servers.
    pub fn builder(url: impl Into<String>) -> FleetBuilder {
        FleetBuilder::new(url.into())
    }

    pub(crate) fn start(
        registry: &Registry,
        address: Address,
        keys: Keys,
        quorum: f64,
        rate_limit_timeout: Duration,
    ) -> Result<Self, Error> {
        let no_thread =
            |error: io::Error| Error::new(format!("cannot start the fleet's thread: {error}"));
        // Listeners run on the thread that decides. Sockets and timers have another, so that a slow
        // listener delays no rate limit.
        let runtime = tokio::runtime::Builder::new_multi_thread()
            .worker_threads(1)
            .thread_name("breakerbox-store")
            .enable_all()
            .build();
        let runtime = Background(Some(runtime.map_err(no_thread)?));
        if !claim_status(registry) {
            return Err(Error::new("the registry is attached to a fleet already"));
        }
        let limits = Arc::new(Limits::new(
            runtime.get().handle().clone(),
            keys.clone(),
            rate_limit_timeout,
        ));
        let inbox = Arc::<Inbox>::default();
        let task = Task::new(
            registry,
            address,
            keys,
            quorum,
            Arc::clone(&inbox),
            Arc::clone(&limits),
        );
        let log = tracing::dispatcher::get_default(Clone::clone);
        let thread = thread::Builder::new()
            .name("breakerbox-fleet".into())
            .spawn(move || {
                // With no subscriber yet, a global one that is set later must still be found.
                let has_log = !log.is::<tracing::subscriber::NoSubscriber>();
                let _log = has_log.then(|| tracing::dispatcher::set_default(&log));
                runtime.get().block_on(task.run());
            });
        Ok(Self {
            registry: registry.clone(),
            inbox,
            limits,
            thread: Mutex::new(Some(thread.map_err(no_thread)?)),
        })
    }

    /// A rate limit that all nodes share under this name. It has the rate of `local`, also after
    /// [`set_rate`](KeyedRateLimiter::set_rate), and falls back on `local` without the store.
    pub fn rate_limiter(&self, name: &str, local: KeyedRateLimiter) -> FleetRateLimiter {
        FleetRateLimiter::new(name, local, Arc::clone(&self.limits))
    }

    /// Whether the last exchange with the store succeeded. It turns true only once the node has joined, so
    /// a program can wait for this in order to start with the fleet's overrides in force.
    pub fn is_store_reachable(&self) -> bool {
        !self.inbox.is_leaving()
            && status(&self.registry).is_some_and(|status| status.store_reachable)
    }

    /// Sends any last commands, takes this node's votes back, and stops the thread. Breakers that
    /// only the fleet had opened close, overrides stay, and rate limits become local.
    ///
    /// It blocks for two exchanges with the store, and for at most 5 s if the store hangs.
    pub fn leave(&self) {
        self.inbox.ask_to_leave();
        // A listener that calls this runs on the fleet's thread, which cannot wait for itself.
        let elsewhere =
            |thread: &mut JoinHandle<()>| thread.thread().id() != thread::current().id();
        let thread = unpoisoned(self.thread.lock()).take_if(elsewhere);
        if let Some(thread) = thread {
            // The panic hook has reported a panic already.
            let _ = thread.join();
        }
    }
}

impl Drop for Fleet {
    fn drop(&mut self) {
        self.inbox.ask_to_leave();
    }
}

impl fmt::Debug for Fleet {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Fleet")
            .field("store_reachable", &self.is_store_reachable())
            .finish_non_exhaustive()
    }
}

/// A runtime that can be dropped inside another, and waits for no name lookup when it is.
struct Background(Option<tokio::runtime::Runtime>);

impl Background {
    fn get(&self) -> &tokio::runtime::Runtime {
        self.0.as_ref().expect("taken only on drop")
    }
}

impl Drop for Background {
    fn drop(&mut self) {
        if let Some(runtime) = self.0.take() {
            runtime.shutdown_background();
        }
    }
}
