//! A rate limit that the whole fleet shares.

use std::fmt;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, RwLock};
use std::time::Duration;

use breakerbox::internals::fleet::{follow_limit, interval_and_burst};
use breakerbox::{KeyedRateLimiter, Rate, RateLimiter, Rejected};
use tokio::runtime::Handle;

use crate::store::{self, Connection, Keys};
use crate::unpoisoned;

/// After this many failures in a row, callers stop waiting for the store, but for a few that try it.
const FAILURES: u64 = 3;
const TRIES: Rate = Rate::per_second(1);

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
    limits: Arc<Limits>,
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
    pub(crate) fn new(name: &str, local: KeyedRateLimiter, limits: Arc<Limits>) -> Self {
        let key_prefix = limits.keys.bucket_prefix(name).into();
        Self {
            key_prefix,
            local,
            limits,
        }
    }

    /// Takes permits from the key's bucket in the store. If the store is away, or does not answer
    /// within the [timeout](crate::FleetBuilder::rate_limit_timeout), the local limiter decides.
    ///
    /// It can be awaited on any runtime. The store sees only a hash of the key. Whichever decides,
    /// the local limiter has the totals and the events.
    pub async fn try_acquire(&self, key: impl AsRef<[u8]>, permits: u32) -> Allowance {
        let key = key.as_ref();
        let shared = self.ask_store(key, permits).await;
        shared.unwrap_or_else(|| Allowance {
            result: self.local.try_acquire(key, permits),
            available: self.local.available(key),
        })
    }

    async fn ask_store(&self, key: &[u8], permits: u32) -> Option<Allowance> {
        let link = unpoisoned(self.limits.link.read()).clone()?;
        if link.is_failing() {
            link.tries.try_acquire(1).ok()?;
        }
        let bucket = Keys::bucket(&self.key_prefix, key);
        let (interval, burst) = interval_and_burst(&self.local);
        let timeout = self.limits.timeout;
        let ask = async move {
            let mut connection = link.connection.clone();
            let take = store::take(&mut connection, &bucket, interval, burst, permits);
            let answer = tokio::time::timeout(timeout, take)
                .await
                .ok()
                .and_then(Result::ok);
            match answer {
                Some(_) => link.failures.store(0, Relaxed),
                None => {
                    link.failures.fetch_add(1, Relaxed);
                    link.has_missed.store(true, Relaxed);
                }
            }
            answer
        };
        let taken = self.limits.runtime.spawn(ask).await.ok()??;
        let wait = (permits <= burst).then_some(taken.wait);
        let decided = taken.is_granted.then_some(()).ok_or(wait);
        Some(Allowance {
            result: follow_limit(&self.local, key, permits, decided),
            available: taken.available,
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

/// What the rate limiters of one node have in common.
pub(crate) struct Limits {
    runtime: Handle,
    keys: Keys,
    pub(crate) timeout: Duration,
    link: RwLock<Option<Arc<Link>>>,
}

/// Not a breaker, which would log each try as a transition.
struct Link {
    connection: Connection,
    failures: AtomicU64,
    /// Whether any has failed since the last look. One dead shard of many makes few failures in a row.
    has_missed: AtomicBool,
    tries: RateLimiter,
}

impl Link {
    fn is_failing(&self) -> bool {
        self.failures.load(Relaxed) >= FAILURES
    }
}

impl Limits {
    pub(crate) fn new(runtime: Handle, keys: Keys, timeout: Duration) -> Self {
        Self {
            runtime,
            keys,
            timeout,
            link: RwLock::default(),
        }
    }

    /// Gives the limiters a connection that has just worked, or takes it away.
    pub(crate) fn set_connection(&self, connection: Option<Connection>) {
        let link = connection.map(|connection| Link {
            connection,
            failures: AtomicU64::new(0),
            has_missed: AtomicBool::new(false),
            tries: RateLimiter::builder(TRIES)
                .name("tries of the fleet's store")
                .build()
                .expect("the rate is a constant"),
        });
        *unpoisoned(self.link.write()) = link.map(Arc::new);
    }

    /// Whether the store has left a limiter without an answer since this was last asked.
    pub(crate) fn take_missed(&self) -> bool {
        let link = unpoisoned(self.link.read());
        (link.as_ref()).is_some_and(|link| link.has_missed.swap(false, Relaxed))
    }

    /// Whether the limiters have a connection, and yet have given up on it for now.
    pub(crate) fn are_failing(&self) -> bool {
        let link = unpoisoned(self.link.read());
        link.as_ref().is_some_and(|link| link.is_failing())
    }
}
