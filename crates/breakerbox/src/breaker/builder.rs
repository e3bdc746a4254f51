//! Building a breaker.

use std::fmt;
use std::sync::Arc;

use crate::circuit::CircuitOptions;
use crate::clock::Time;
use crate::config_error::validate_name;
use crate::listeners::OnTransition;
use crate::{Breaker, Clock, ConfigError, Settings, Transition};

/// Builds a [`Breaker`].
///
/// ```
/// use breakerbox::{Breaker, Settings};
///
/// let breaker = Breaker::builder()
///     .name("orders")
///     .settings(Settings::default().with_threshold(0.3))
///     .on_state_change(|t| println!("{}: {} -> {} ({})", t.name, t.from, t.to, t.reason))
///     .build()?;
/// assert_eq!(breaker.name(), "orders");
/// # Ok::<(), breakerbox::ConfigError>(())
/// ```
#[derive(Clone, Default)]
#[must_use]
pub struct BreakerBuilder {
    name: String,
    settings: Settings,
    pub(crate) options: CircuitOptions,
    listeners: Vec<Arc<OnTransition>>,
}

impl BreakerBuilder {
    /// Sets the name that transitions carry, of up to 1,024 bytes. It is empty by default.
    pub fn name(mut self, name: impl Into<String>) -> Self {
        self.name = name.into();
        self
    }

    /// Sets the settings, in place of [`Settings::default`].
    pub fn settings(mut self, settings: Settings) -> Self {
        self.settings = settings;
        self
    }

    /// Adds a listener, which gets each transition once and in order.
    ///
    /// The listener runs with no lock held, on the thread of a call that made a transition, so it
    /// should be quick. The listener may call the breaker, and any transition that it causes is
    /// delivered after it returns. If it panics, the breaker and the other listeners carry on.
    pub fn on_state_change(
        mut self,
        listener: impl Fn(&Transition) + Send + Sync + 'static,
    ) -> Self {
        self.listeners.push(Arc::new(listener));
        self
    }

    /// Sets the clock, in place of the system's.
    pub fn clock(mut self, clock: impl Clock) -> Self {
        self.options.time = Time::custom(clock);
        self
    }

    /// Makes the jitter of cooldowns repeatable.
    pub fn seed(mut self, seed: u64) -> Self {
        self.options.seed = Some(seed);
        self
    }

    /// Keeps durations and concurrency, for [`Snapshot::timings`](crate::Snapshot::timings) and
    /// [`Breaker::latencies`]. Each call then reads the precise clock twice and writes shared counters.
    pub fn timed(mut self, timed: bool) -> Self {
        self.options.timed = timed;
        self
    }

    /// Builds the breaker, closed.
    ///
    /// # Errors
    ///
    /// Names a setting that is out of its range.
    pub fn build(self) -> Result<Breaker, ConfigError> {
        validate_name(&self.name)?;
        self.settings.validate()?;
        let now = self.options.time.now();
        let breaker = Breaker::assemble(&self.name, self.settings, self.options, now);
        for listener in &self.listeners {
            breaker.circuit.subscribe(listener);
        }
        Ok(breaker)
    }
}

impl fmt::Debug for BreakerBuilder {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("BreakerBuilder")
            .field("name", &self.name)
            .field("settings", &self.settings)
            .finish_non_exhaustive()
    }
}
