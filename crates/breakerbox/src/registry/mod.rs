//! Breakers by name.

mod builder;
mod entry;
pub(crate) mod fleet;
mod sharded;
mod table;

use std::any::Any;
use std::fmt;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use crate::circuit::CircuitOptions;
use crate::clock::Time;
use crate::config_error::{MAX_NAME_BYTES, validate_name};
use crate::listeners::{Listeners, OnTransition};
use crate::random::seed_for;
use crate::{Breaker, ConfigError, Settings, Subscription, Transition};
pub use builder::RegistryBuilder;
use entry::RegistryEntry;
use sharded::Sharded;
use table::BreakerTable;

/// Breakers by name: one per dependency, host or tenant. Clones share their breakers.
///
/// ```
/// use breakerbox::{Registry, Settings};
///
/// let registry = Registry::builder()
///     .defaults(Settings::hystrix())
///     .configure("payments", Settings::default().with_threshold(0.2))
///     .build()?;
/// registry.subscribe(|t| eprintln!("{} is now {}", t.name, t.to));
///
/// assert_eq!(registry.get("payments").settings().threshold(), 0.2);
/// assert_eq!(registry.get("eu.example.com").settings(), Settings::hystrix());
/// assert_eq!(registry.len(), 2);
/// # Ok::<(), breakerbox::ConfigError>(())
/// ```
///
/// # Capacity
///
/// A registry never holds more breakers than its [capacity](RegistryBuilder::capacity). At
/// capacity, a new name evicts the breaker that has been idle longest, in whatever state. A breaker
/// is idle from its last [`get`](Self::get), unless it is being called through a clone that someone
/// keeps. Configured breakers, and breakers in a mode other than `Auto`, are never evicted.
///
/// If no breaker can be evicted, or the name is longer than 1,024 bytes, `get` returns a fresh
/// breaker that the registry does not keep. Calls through that breaker go ahead, so the failures of
/// one name never affect another.
#[derive(Clone)]
pub struct Registry {
    shared: Arc<RegistryState>,
}

struct RegistryState {
    table: Sharded<BreakerTable>,
    listeners: Arc<Listeners<OnTransition>>,
    /// The listener that each breaker has, which passes its transitions on to `listeners`.
    forward: Arc<OnTransition>,
    options: CircuitOptions,
    fleet_status: Mutex<Option<Arc<fleet::Status>>>,
}

/// The settings and the clock for a new breaker, each used only if the user has not set the
/// registry's own.
pub(crate) struct Preference {
    pub(crate) settings: Settings,
    pub(crate) time: Time,
}

impl Registry {
    /// An empty registry with [`Settings::default`] and room for 10,000 breakers.
    pub fn new() -> Self {
        Self::builder().build().expect("the defaults are valid")
    }

    /// Starts building a registry with other defaults, configured breakers, a capacity or a clock.
    pub fn builder() -> RegistryBuilder {
        RegistryBuilder::default()
    }

    /// The breaker of this name, which is created with the default settings on first use.
    pub fn get(&self, name: &str) -> Breaker {
        self.with_entry(name, None, RegistryEntry::handle)
    }

    /// The copy of `original` that is kept beside the breaker of this name, and made on first use.
    /// `copy` runs under a lock, so it must run no user code.
    pub(crate) fn attached<T: Any + Send + Sync>(
        &self,
        name: &str,
        preference: Option<&Preference>,
        original: &Arc<T>,
        copy: fn(&T, &Breaker) -> T,
    ) -> Arc<T> {
        self.with_entry(name, preference, |entry| entry.attached(original, copy))
    }

    /// All the copies of `original`. Listing them does not delay their eviction.
    pub(crate) fn all_attached<T: Any + Send + Sync>(&self, original: &Arc<T>) -> Vec<Arc<T>> {
        let find = |entry: &RegistryEntry| entry.find_attached(original);
        self.shared.table.read().all().filter_map(find).collect()
    }

    #[inline]
    fn with_entry<T>(
        &self,
        name: &str,
        preference: Option<&Preference>,
        read: impl FnOnce(&RegistryEntry) -> T,
    ) -> T {
        if let Some(entry) = self.shared.table.read().touch(name) {
            return read(entry);
        }
        let time = match (&self.shared.options.time, preference) {
            (Time::System, Some(preference)) => &preference.time,
            (own, _) => own,
        };
        let now = time.now();
        let mut evicted = None;
        let mut table = self.shared.table.write();
        if let Some(entry) = table.touch(name) {
            return read(entry);
        }
        let settings = table
            .defaults
            .as_ref()
            .or(preference.map(|it| &it.settings));
        let breaker = self.make(name, settings.cloned().unwrap_or_default(), time, now);
        let is_kept = name.len() <= MAX_NAME_BYTES && table.insert(&breaker, &mut evicted);
        match is_kept.then(|| table.touch(name)).flatten() {
            Some(entry) => read(entry),
            None => read(&RegistryEntry::new(breaker)),
        }
    }

    /// The breaker of this name, if it exists. Finding a breaker does not delay its eviction.
    pub fn find(&self, name: &str) -> Option<Breaker> {
        self.shared.table.read().peek(name).cloned()
    }

    /// Gives a name settings of its own, and exempts it from eviction. A breaker that exists is
    /// [reconfigured](Breaker::reconfigure), and keeps its state.
    ///
    /// # Errors
    ///
    /// Names a setting that is out of its range, or the capacity if no room can be made.
    pub fn configure(&self, name: &str, settings: Settings) -> Result<Breaker, ConfigError> {
        validate_name(name)?;
        settings.validate()?;
        let time = &self.shared.options.time;
        let now = time.now();
        let mut evicted = None;
        let table = &mut *self.shared.table.write();
        let breaker = if let Some(breaker) = table.peek(name) {
            breaker.apply(settings, time, now);
            breaker.clone()
        } else {
            let breaker = self.make(name, settings, time, now);
            if !table.insert(&breaker, &mut evicted) {
                let range = "larger than the number of configured and overridden breakers";
                return Err(ConfigError::new("capacity", table.capacity, range));
            }
            breaker
        };
        table.pin(name);
        Ok(breaker)
    }

    /// Changes the default settings, and reconfigures every breaker whose name was not
    /// [configured](Self::configure).
    ///
    /// # Errors
    ///
    /// Names a setting that is out of its range. Nothing has then changed.
    pub fn set_defaults(&self, settings: Settings) -> Result<(), ConfigError> {
        settings.validate()?;
        let time = &self.shared.options.time;
        let now = time.now();
        let mut table = self.shared.table.write();
        table
            .unconfigured()
            .for_each(|breaker| breaker.apply(settings.clone(), time, now));
        table.defaults = Some(settings);
        Ok(())
    }

    /// Forgets a breaker and any settings of its own. Handles to it keep working.
    pub fn remove(&self, name: &str) -> Option<Breaker> {
        // The listeners of attached policies may call the registry, so they are dropped after the lock.
        let entry = self.shared.table.write().remove(name)?;
        Some(entry.breaker)
    }

    /// All breakers, sorted by name.
    pub fn breakers(&self) -> Vec<Breaker> {
        let mut breakers: Vec<Breaker> = self
            .shared
            .table
            .read()
            .all()
            .map(|entry| entry.breaker.clone())
            .collect();
        breakers.sort_unstable_by(|a, b| a.name().cmp(b.name()));
        breakers
    }

    /// How many breakers the registry holds.
    pub fn len(&self) -> usize {
        self.shared.table.read().len()
    }

    /// Whether the registry holds no breaker.
    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    /// Adds a listener to the transitions of all the registry's breakers, present and future.
    ///
    /// The listener has the guarantees of [a breaker's own
    /// listener](crate::BreakerBuilder::on_state_change), and may call the registry. Transitions of
    /// different breakers can reach it on several threads at once.
    pub fn subscribe(
        &self,
        listener: impl Fn(&Transition) + Send + Sync + 'static,
    ) -> Subscription {
        self.shared.listeners.subscribe(&(Arc::new(listener) as _))
    }

    /// Keeps a breaker that was built elsewhere as if it had been configured here, unless it has no
    /// name, its name is taken, or there is no room.
    #[doc(hidden)]
    pub fn adopt(&self, breaker: &Breaker) {
        let mut evicted = None;
        let (name, table) = (breaker.name(), &mut *self.shared.table.write());
        if !name.is_empty() && table.peek(name).is_none() && table.insert(breaker, &mut evicted) {
            table.pin(name);
            breaker.circuit.subscribe(&self.shared.forward);
        }
    }

    /// The time on the registry's clock.
    #[doc(hidden)]
    pub fn now(&self) -> Duration {
        self.shared.options.time.now()
    }

    /// Takes the time as an argument because a clock can be user code, and the lock is held.
    fn make(&self, name: &str, settings: Settings, time: &Time, now: Duration) -> Breaker {
        let mut options = self.shared.options.clone();
        options.time = time.clone();
        options.seed = options.seed.map(|seed| seed_for(seed, name));
        let breaker = Breaker::assemble(name, settings, options, now);
        breaker.circuit.subscribe(&self.shared.forward);
        breaker
    }
}

impl Default for Registry {
    fn default() -> Self {
        Self::new()
    }
}

impl fmt::Debug for Registry {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Registry")
            .field("len", &self.len())
            .finish_non_exhaustive()
    }
}
