//! The handle to a node's background thread.

use std::sync::{Arc, Mutex};
use std::thread::{self, JoinHandle};
use std::{fmt, io};

use breakerbox::{KeyedRateLimiter, Registry};

use crate::limiter::LimiterStore;
use crate::store::StoreKeys;
use crate::task::{FleetTask, TaskInbox};
use crate::{Error, FleetBuilder, FleetRateLimiter, unpoisoned};

/// A registry's membership of a fleet. Dropping it [leaves](Self::leave), without waiting.
#[must_use = "the registry leaves the fleet when this is dropped"]
pub struct Fleet {
    registry: Registry,
    inbox: Arc<TaskInbox>,
    limiter_store: Arc<LimiterStore>,
    thread: Mutex<Option<JoinHandle<()>>>,
}

impl FleetBuilder {
    /// Joins the fleet with the registry's breakers, present and future. This method returns at
    /// once, whether or not the store is up, and needs no async runtime.
    ///
    /// A mode that was set before this call stays local. An override from the fleet replaces such a
    /// mode.
    ///
    /// # Errors
    ///
    /// Names the setting that is invalid, or says that the registry has a fleet already.
    pub fn attach(self, registry: &Registry) -> Result<Fleet, Error> {
        let address = self.checked_address()?;
        let keys = StoreKeys::new(&self.namespace);
        let no_thread =
            |error: io::Error| Error::new(format!("cannot start the fleet's thread: {error}"));
        // The breakers' listeners run on the fleet's thread. Sockets and timers get a second
        // thread, so that a slow listener delays no rate limit.
        let runtime = tokio::runtime::Builder::new_multi_thread()
            .worker_threads(1)
            .thread_name("breakerbox-store")
            .enable_all()
            .build();
        let runtime = BackgroundRuntime(Some(runtime.map_err(no_thread)?));
        if !registry.claim_for_fleet() {
            return Err(Error::new("the registry is attached to a fleet already"));
        }
        let limiter_store = Arc::new(LimiterStore::new(
            runtime.get().handle().clone(),
            keys.clone(),
            self.rate_limit_timeout,
        ));
        let inbox = Arc::<TaskInbox>::default();
        let task = FleetTask::new(
            registry,
            address,
            keys,
            self.quorum,
            Arc::clone(&inbox),
            Arc::clone(&limiter_store),
        );
        let log = tracing::dispatcher::get_default(Clone::clone);
        let thread = thread::Builder::new()
            .name("breakerbox-fleet".into())
            .spawn(move || {
                // If there is no subscriber yet, set none, so that the thread uses a global
                // subscriber that is installed later.
                let has_log = !log.is::<tracing::subscriber::NoSubscriber>();
                let _log = has_log.then(|| tracing::dispatcher::set_default(&log));
                runtime.get().block_on(task.run());
            });
        Ok(Fleet {
            registry: registry.clone(),
            inbox,
            limiter_store,
            thread: Mutex::new(Some(thread.map_err(no_thread)?)),
        })
    }
}

impl Fleet {
    /// Starts setting up a fleet on the store at `redis://[[user]:password@]host[:port][/database]`.
    ///
    /// `rediss://` uses TLS, and `redis+unix:///path` uses a Unix socket. `valkey://` and
    /// `valkeys://` mean the same as `redis://` and `rediss://`. For a cluster, name any of its
    /// servers.
    pub fn builder(url: impl Into<String>) -> FleetBuilder {
        FleetBuilder::new(url.into())
    }

    /// Returns a rate limit that all nodes share under this name. The limit has the rate of
    /// `local`, also after [`set_rate`](KeyedRateLimiter::set_rate). While the store is
    /// unavailable, `local` decides.
    pub fn rate_limiter(&self, name: &str, local: KeyedRateLimiter) -> FleetRateLimiter {
        FleetRateLimiter::new(name, local, Arc::clone(&self.limiter_store))
    }

    /// Whether the last exchange with the store succeeded. The result is false until the node has
    /// joined, so a program can wait for true in order to start with the fleet's overrides in
    /// force.
    pub fn is_store_reachable(&self) -> bool {
        !self.inbox.is_leaving()
            && self
                .registry
                .fleet_status()
                .is_some_and(|status| status.store_reachable)
    }

    /// Sends any last commands, takes this node's votes back, and stops the thread. Breakers that
    /// only the fleet had opened close, overrides stay, and rate limits become local.
    ///
    /// This method blocks for two exchanges with the store, and for at most 5 s if the store hangs.
    pub fn leave(&self) {
        self.inbox.ask_to_leave();
        // A listener that calls `leave` runs on the fleet's thread, which cannot wait for itself.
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

/// A runtime that can be dropped inside another runtime. Dropping it does not wait for DNS lookups.
struct BackgroundRuntime(Option<tokio::runtime::Runtime>);

impl BackgroundRuntime {
    fn get(&self) -> &tokio::runtime::Runtime {
        self.0.as_ref().expect("taken only on drop")
    }
}

impl Drop for BackgroundRuntime {
    fn drop(&mut self) {
        if let Some(runtime) = self.0.take() {
            runtime.shutdown_background();
        }
    }
}
