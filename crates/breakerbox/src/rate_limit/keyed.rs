//! A token bucket for each key, in bounded memory.

use std::cmp::Reverse;
use std::collections::{BinaryHeap, HashMap};
use std::fmt;
use std::hash::{BuildHasher, Hash, RandomState};
use std::ops::Range;
use std::sync::{Arc, Mutex, MutexGuard};
use std::time::Duration;

use super::gaps::Gaps;
use super::rate::{Grant, Quota, Shortfall};
use super::timing::LimiterClock;
use super::waiting;
use crate::clock::saturating_nanos;
use crate::report::Reporter;
use crate::{ConfigError, Rate, RateLimiterSnapshot, Rejected, Timer, unpoisoned};

/// A rate limit for each client, tenant or other key, from
/// [`build_keyed`](crate::RateLimiterBuilder::build_keyed). Clones share their buckets.
///
/// The limiter keeps a 64-bit hash of each key, with a secret seed, so a key takes the same memory
/// however long it is. At capacity, a new key evicts the bucket that is nearest to full. Forgetting
/// a full bucket changes nothing, and any number of light users cannot evict a heavy user.
///
/// ```
/// use breakerbox::{Rate, RateLimiter};
/// use std::time::Duration;
///
/// let limiter = RateLimiter::builder(Rate::new(1, Duration::from_secs(60))).build_keyed(100_000)?;
/// assert!(limiter.try_acquire("tenant-a", 1).is_ok());
/// assert!(limiter.try_acquire("tenant-a", 1).is_err());
/// assert!(limiter.try_acquire("tenant-b", 1).is_ok());
/// # Ok::<(), breakerbox::ConfigError>(())
/// ```
#[derive(Clone)]
pub struct KeyedRateLimiter {
    buckets: Arc<Mutex<Buckets>>,
    hasher: RandomState,
    timing: LimiterClock,
    pub(crate) reporter: Reporter,
}

struct Buckets {
    quota: Quota,
    capacity: usize,
    full_at: HashMap<u64, u64>,
    /// Each key appears once, with a `full_at` that may be out of date.
    fullest: BinaryHeap<Reverse<(u64, u64)>>,
    gaps: Gaps,
}

impl KeyedRateLimiter {
    pub(super) fn assemble(
        quota: Quota,
        timing: LimiterClock,
        reporter: Reporter,
        capacity: usize,
    ) -> Self {
        let buckets = Buckets {
            quota,
            capacity,
            full_at: HashMap::new(),
            fullest: BinaryHeap::new(),
            gaps: Gaps::default(),
        };
        Self {
            buckets: Arc::new(Mutex::new(buckets)),
            hasher: RandomState::new(),
            timing,
            reporter,
        }
    }

    /// Like [`RateLimiter::try_acquire`](crate::RateLimiter::try_acquire), for one key.
    ///
    /// # Errors
    ///
    /// The key has too few permits.
    pub fn try_acquire(&self, key: impl Hash, permits: u32) -> Result<(), Rejected> {
        self.take(self.hash(key), permits, 0).map(drop)
    }

    /// Like [`RateLimiter::acquire`](crate::RateLimiter::acquire), for one key.
    ///
    /// # Errors
    ///
    /// The key will not have the permits within `max_wait`.
    pub fn acquire(&self, key: impl Hash, permits: u32) -> Result<(), Rejected> {
        let (grant, _) = self.take(self.hash(key), permits, self.timing.max_wait)?;
        grant.block(&self.reporter, &self.timing.time);
        Ok(())
    }

    /// Like [`RateLimiter::acquire_async`](crate::RateLimiter::acquire_async), for one key.
    ///
    /// # Errors
    ///
    /// The key will not have the permits within `max_wait`.
    pub async fn acquire_async(
        &self,
        timer: &dyn Timer,
        key: impl Hash,
        permits: u32,
    ) -> Result<(), Rejected> {
        let key = self.hash(key);
        let (grant, generation) = self.take(key, permits, self.timing.max_wait)?;
        let give_back = |stretch| self.buckets().give_back(key, stretch, generation);
        grant.wait_on(&self.reporter, timer, give_back).await;
        Ok(())
    }

    /// How many permits the key could take now.
    pub fn available(&self, key: impl Hash) -> u32 {
        let (key, now) = (self.hash(key), self.timing.now());
        let buckets = self.buckets();
        buckets
            .quota
            .available(buckets.full_at.get(&key).copied().unwrap_or(0), now)
    }

    /// Changes the rate. Each remembered key keeps its permits, up to the new burst.
    ///
    /// # Errors
    ///
    /// Names the part of the rate that is out of its range. Nothing has then changed.
    pub fn set_rate(&self, rate: Rate) -> Result<(), ConfigError> {
        let (new, now) = (rate.quota()?, self.timing.now());
        let Buckets {
            quota,
            full_at,
            fullest,
            gaps,
            ..
        } = &mut *self.buckets();
        gaps.start_over();
        full_at
            .values_mut()
            .for_each(|full_at| *full_at = quota.carry_over(*full_at, now, new));
        *fullest = full_at
            .iter()
            .map(|(key, full_at)| Reverse((*full_at, *key)))
            .collect();
        *quota = new;
        Ok(())
    }

    /// The limiter's totals, over all keys.
    pub fn snapshot(&self) -> RateLimiterSnapshot {
        RateLimiterSnapshot::of(&self.reporter)
    }

    pub(crate) fn state_id(&self) -> usize {
        Arc::as_ptr(&self.buckets).addr()
    }

    /// How many keys the limiter remembers.
    pub fn len(&self) -> usize {
        self.buckets().full_at.len()
    }

    /// Whether the limiter remembers no key.
    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    /// The nanoseconds in which one permit comes back, and the burst.
    #[doc(hidden)]
    pub fn interval_and_burst(&self) -> (u64, u32) {
        let Quota { interval, depth } = self.buckets().quota;
        (interval, (depth / interval) as u32)
    }

    /// Counts a decision that the fleet made. For a refusal, `decided` holds the wait. Granted permits
    /// are also taken locally, so that losing the store does not give every key a fresh burst.
    #[doc(hidden)]
    pub fn follow_fleet(
        &self,
        key: impl Hash,
        permits: u32,
        decided: Result<(), Option<Duration>>,
    ) -> Result<(), Rejected> {
        if decided.is_ok() {
            _ = self.decide(self.hash(key), permits, 0);
        }
        let refusal = |wait: Option<Duration>| Shortfall(wait.map(saturating_nanos));
        waiting::report(&self.reporter, decided.map_err(refusal))
    }

    fn hash(&self, key: impl Hash) -> u64 {
        self.hasher.hash_one(key)
    }

    fn take(&self, key: u64, permits: u32, max_wait: u64) -> Result<(Grant, u64), Rejected> {
        waiting::report(&self.reporter, self.decide(key, permits, max_wait))
    }

    /// Takes permits, and returns the grant with the generation that it belongs to.
    fn decide(&self, key: u64, permits: u32, max_wait: u64) -> Result<(Grant, u64), Shortfall> {
        let now = self.timing.now();
        let mut buckets = self.buckets();
        let (quota, generation) = (buckets.quota, buckets.gaps.generation);
        if let Some(grant) = buckets.gaps.fill(key, quota, now, permits, max_wait) {
            return Ok((grant, generation));
        }
        let known = buckets.full_at.get(&key).copied();
        let grant = quota.take(known.unwrap_or(0), now, permits, max_wait)?;
        if known.is_none() {
            buckets.make_room();
            buckets.fullest.push(Reverse((grant.full_at, key)));
        }
        buckets.full_at.insert(key, grant.full_at);
        Ok((grant, generation))
    }

    fn buckets(&self) -> MutexGuard<'_, Buckets> {
        unpoisoned(self.buckets.lock())
    }
}

impl Buckets {
    fn give_back(&mut self, key: u64, stretch: Range<u64>, generation: u64) {
        let full_at = self.full_at.get_mut(&key);
        // The key may have been evicted and added again, with a bucket that lacks this reservation.
        let Some(full_at) = full_at.filter(|full_at| **full_at >= stretch.end) else {
            return;
        };
        if generation == self.gaps.generation {
            self.gaps.add(key, stretch, |gap| {
                let is_last = *full_at == gap.end;
                if is_last {
                    *full_at = gap.start;
                }
                is_last
            });
        }
    }

    fn make_room(&mut self) {
        while self.full_at.len() >= self.capacity
            && let Some(Reverse((queued, key))) = self.fullest.pop()
        {
            match self.full_at[&key] {
                current if current <= queued => {
                    self.full_at.remove(&key);
                    self.gaps.forget(key);
                }
                current => self.fullest.push(Reverse((current, key))),
            }
        }
    }
}

impl fmt::Debug for KeyedRateLimiter {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("KeyedRateLimiter")
            .field("len", &self.len())
            .finish_non_exhaustive()
    }
}
