//! A read-write lock whose readers do not contend, because each thread locks a shard of its own.

use std::ops::{Deref, DerefMut};
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, LazyLock, RwLock, RwLockReadGuard, RwLockWriteGuard};

use crate::unpoisoned;

/// The number of shards. A writer takes every shard's lock, so the number is capped.
pub(super) static SHARDS: LazyLock<usize> = LazyLock::new(|| {
    let cores = std::thread::available_parallelism().map_or(1, usize::from);
    cores.clamp(4, 32).next_power_of_two()
});

/// The calling thread's shard. Threads that start together get different shards.
#[inline]
pub(super) fn own_shard() -> usize {
    static THREADS: AtomicUsize = AtomicUsize::new(0);
    thread_local! {
        static SHARD: usize = THREADS.fetch_add(1, Relaxed) % *SHARDS;
    }
    SHARD.with(|shard| *shard)
}

/// Each shard has a reference to the value. A writer takes all the references, and so has exclusive
/// access.
pub(super) struct Sharded<T>(Box<[Shard<T>]>);

#[repr(align(128))]
struct Shard<T>(RwLock<Option<Arc<T>>>);

pub(super) struct ReadGuard<'a, T>(RwLockReadGuard<'a, Option<Arc<T>>>);

pub(super) struct WriteGuard<'a, T> {
    value: Arc<T>,
    shards: Vec<RwLockWriteGuard<'a, Option<Arc<T>>>>,
}

const IN_PLACE: &str = "a writer puts the value back";

impl<T> Sharded<T> {
    pub(super) fn new(value: T) -> Self {
        let value = Arc::new(value);
        let shard = |_| Shard(RwLock::new(Some(Arc::clone(&value))));
        Self((0..*SHARDS).map(shard).collect())
    }

    #[inline]
    pub(super) fn read(&self) -> ReadGuard<'_, T> {
        ReadGuard(unpoisoned(self.0[own_shard()].0.read()))
    }

    pub(super) fn write(&self) -> WriteGuard<'_, T> {
        let mut shards = Vec::from_iter(self.0.iter().map(|shard| unpoisoned(shard.0.write())));
        let references = shards.iter_mut().filter_map(|shard| shard.take());
        let value = references.reduce(|kept, _| kept).expect(IN_PLACE);
        WriteGuard { value, shards }
    }
}

impl<T> Deref for ReadGuard<'_, T> {
    type Target = T;

    #[inline]
    fn deref(&self) -> &T {
        self.0.as_deref().expect(IN_PLACE)
    }
}

impl<T> Deref for WriteGuard<'_, T> {
    type Target = T;

    fn deref(&self) -> &T {
        &self.value
    }
}

impl<T> DerefMut for WriteGuard<'_, T> {
    fn deref_mut(&mut self) -> &mut T {
        Arc::get_mut(&mut self.value).expect("every other reference was dropped")
    }
}

impl<T> Drop for WriteGuard<'_, T> {
    fn drop(&mut self) {
        for shard in &mut self.shards {
            **shard = Some(Arc::clone(&self.value));
        }
    }
}
