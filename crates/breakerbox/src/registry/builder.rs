//! Building a registry.

use std::sync::Arc;

use super::{BreakerTable, RegistryState, Sharded};
use crate::circuit::CircuitOptions;
use crate::clock::Time;
use crate::config_error::require_count;
use crate::listeners::{Listeners, OnTransition};
use crate::{Clock, ConfigError, Registry, Settings};

const DEFAULT_CAPACITY: u32 = 10_000;
const MAX_CAPACITY: u32 = 10_000_000;

/// Builds a [`Registry`].
#[derive(Clone, Debug, Default)]
#[must_use]
pub struct RegistryBuilder {
    defaults: Option<Settings>,
    configured: Vec<(String, Settings)>,
    capacity: Option<u32>,
    options: CircuitOptions,
}

impl RegistryBuilder {
    /// Sets the settings of breakers that have none of their own.
    pub fn defaults(mut self, settings: Settings) -> Self {
        self.defaults = Some(settings);
        self
    }

    /// Adds a breaker with settings of its own, as [`Registry::configure`] does.
    pub fn configure(mut self, name: impl Into<String>, settings: Settings) -> Self {
        self.configured.push((name.into(), settings));
        self
    }

    /// Sets the most breakers that the registry holds: 10,000 by default, and up to 10,000,000.
    pub fn capacity(mut self, breakers: u32) -> Self {
        self.capacity = Some(breakers);
        self
    }

    /// Sets the clock of all the registry's breakers.
    pub fn clock(mut self, clock: impl Clock) -> Self {
        self.options.time = Time::custom(clock);
        self
    }

    /// Makes jitter repeatable. The jitter still differs from one name to another.
    pub fn seed(mut self, seed: u64) -> Self {
        self.options.seed = Some(seed);
        self
    }

    /// Makes all the registry's breakers [`timed`](crate::BreakerBuilder::timed).
    pub fn timed(mut self, timed: bool) -> Self {
        self.options.timed = timed;
        self
    }

    /// Builds the registry and its configured breakers.
    ///
    /// # Errors
    ///
    /// Names a setting that is out of its range, or the capacity if the configured breakers exceed it.
    pub fn build(self) -> Result<Registry, ConfigError> {
        let capacity = self.capacity.unwrap_or(DEFAULT_CAPACITY);
        require_count("capacity", capacity, MAX_CAPACITY)?;
        self.defaults.iter().try_for_each(Settings::validate)?;
        let listeners = Arc::<Listeners<OnTransition>>::default();
        let shared = Arc::new(RegistryState {
            table: Sharded::new(BreakerTable::new(capacity as usize, self.defaults)),
            listeners: Arc::clone(&listeners),
            forward: Arc::new(move |transition| listeners.notify(transition)),
            options: self.options,
            fleet_status: Default::default(),
        });
        let registry = Registry { shared };
        for (name, settings) in self.configured {
            registry.configure(&name, settings)?;
        }
        Ok(registry)
    }
}
