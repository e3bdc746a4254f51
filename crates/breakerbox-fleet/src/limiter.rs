//! A rate limit that the whole fleet shares.

use std::fmt;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, RwLock};
use std::time::Duration;

use breakerbox::{KeyedRateLimiter, Rate, RateLimiter, Rejected};
use tokio::runtime::Handle;

use crate::store::{self, StoreConnection, StoreKeys};
use crate::unpoisoned;

/// After this many failed requests in a row, the limiters decide locally, and send the store only
/// [`PROBE_RATE`] requests until it answers.
const MAX_FAILURES: u64 = 3;
const PROBE_RATE: Rate = Rate::per_second(1);

/// A token bucket for each key, shared by all nodes, from [`Fleet::rate_limiter`](crate::Fleet::rate_limiter).
///
/// ```no_run
/// use breakerbox::{Rate, RateLimiter, Registry};
/// use breakerbox_fleet::Fleet;
///
/// # async fn example() -> Result<(), Box<dyn std::error::Error>> {
/// let fleet = Fleet::builder("redis://store.internal:6379").attach(&Registry::new())?;
/// let local = RateLimiter::builder(Rate::per_second(100)).build_keyed(100_000)?;
/// let limiter = fleet.rate_limiter("search", local);
///
/// limiter.try_acquire("tenant-a", 1).await.result?;
/// # Ok(())
/// # }
/// ```
#[derive(Clone)]
pub struct FleetRateLimiter {
    key_prefix: Arc<str>,
    local: KeyedRateLimiter,
    store: Arc<LimiterStore>,
}

/// The answer of a [`FleetRateLimiter`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[must_use]
#[non_exhaustive]
pub struct Allowance {
    /// Whether the permits were taken.
    pub result: Result<(), Rejected>,
    /// How many permits the key has left.
    pub available: u32,
}

impl FleetRateLimiter {
    pub(crate) fn new(name: &str, local: KeyedRateLimiter, store: Arc<LimiterStore>) -> Self {
        let key_prefix = store.keys.bucket_prefix(name).into();
        Self {
            key_prefix,
            local,
            store,
        }
    }

    /// Takes permits from the key's bucket in the store. If the store is unavailable, or does not
    /// answer within the [timeout](crate::FleetBuilder::rate_limit_timeout), the local limiter
    /// decides.
    ///
    /// The future can be awaited on any runtime. The store sees only a hash of the key. The local
    /// limiter keeps the totals and emits the events, also when the store decides.
    pub async fn try_acquire(&self, key: impl AsRef<[u8]>, permits: u32) -> Allowance {
        let key = key.as_ref();
        let shared = self.ask_store(key, permits).await;
        shared.unwrap_or_else(|| Allowance {
            result: self.local.try_acquire(key, permits),
            available: self.local.available(key),
        })
    }

    async fn ask_store(&self, key: &[u8], permits: u32) -> Option<Allowance> {
        let current = unpoisoned(self.store.current.read()).clone()?;
        if current.is_failing() {
            current.probes.try_acquire(1).ok()?;
        }
        let bucket = StoreKeys::bucket(&self.key_prefix, key);
        let (interval, burst) = self.local.interval_and_burst();
        let timeout = self.store.timeout;
        let ask = async move {
            let mut connection = current.connection.clone();
            let take = store::take(&mut connection, &bucket, interval, burst, permits);
            let answer = tokio::time::timeout(timeout, take)
                .await
                .ok()
                .and_then(Result::ok);
            match answer {
                Some(_) => current.failures.store(0, Relaxed),
                None => {
                    current.failures.fetch_add(1, Relaxed);
                    current.has_recent_failure.store(true, Relaxed);
                }
            }
            answer
        };
        let reply = self.store.runtime.spawn(ask).await.ok()??;
        let wait = (permits <= burst).then_some(reply.wait);
        let decided = reply.is_granted.then_some(()).ok_or(wait);
        Some(Allowance {
            result: self.local.follow_fleet(key, permits, decided),
            available: reply.available,
        })
    }
}

impl fmt::Debug for FleetRateLimiter {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("FleetRateLimiter")
            .field("key_prefix", &self.key_prefix)
            .finish_non_exhaustive()
    }
}

/// The access to the store that all rate limiters of one node share.
pub(crate) struct LimiterStore {
    runtime: Handle,
    keys: StoreKeys,
    pub(crate) timeout: Duration,
    current: RwLock<Option<Arc<LimiterConnection>>>,
}

/// A connection with its count of failures in a row. A circuit breaker is not used here, because it
/// would log each probe as a transition.
struct LimiterConnection {
    connection: StoreConnection,
    failures: AtomicU64,
    /// Whether a request has failed since the last check. The streak would not show one dead shard
    /// among many, because the other shards' answers end it.
    has_recent_failure: AtomicBool,
    probes: RateLimiter,
}

impl LimiterConnection {
    fn is_failing(&self) -> bool {
        self.failures.load(Relaxed) >= MAX_FAILURES
    }
}

impl LimiterStore {
    pub(crate) fn new(runtime: Handle, keys: StoreKeys, timeout: Duration) -> Self {
        Self {
            runtime,
            keys,
            timeout,
            current: RwLock::default(),
        }
    }

    /// Gives the limiters a connection that has just worked. With `None`, the limiters decide
    /// locally.
    pub(crate) fn set_connection(&self, connection: Option<StoreConnection>) {
        let current = connection.map(|connection| LimiterConnection {
            connection,
            failures: AtomicU64::new(0),
            has_recent_failure: AtomicBool::new(false),
            probes: RateLimiter::builder(PROBE_RATE)
                .name("probes of the fleet's store")
                .build()
                .expect("the rate is a constant"),
        });
        *unpoisoned(self.current.write()) = current.map(Arc::new);
    }

    /// Whether a limiter's request has failed since the last call of this method.
    pub(crate) fn take_recent_failure(&self) -> bool {
        let current = unpoisoned(self.current.read());
        (current.as_ref()).is_some_and(|current| current.has_recent_failure.swap(false, Relaxed))
    }

    /// Whether the limiters have a connection, but decide locally because their requests keep
    /// failing.
    pub(crate) fn is_failing(&self) -> bool {
        let current = unpoisoned(self.current.read());
        current.as_ref().is_some_and(|current| current.is_failing())
    }
}
