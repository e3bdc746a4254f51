//! Building a bulkhead.

use std::time::Duration;

use super::permit::BulkheadState;
use crate::clock::Time;
use crate::config_error::{require, require_count, require_positive, validate_name};
use crate::report::Reporter;
use crate::{Bulkhead, Clock, ConfigError, Priority};

/// Builds a [`Bulkhead`].
#[derive(Clone, Debug)]
#[must_use]
pub struct BulkheadBuilder {
    name: String,
    max_concurrent: u32,
    queue: u32,
    max_wait: Option<Duration>,
    is_adaptive: bool,
    pub(crate) time: Time,
}

impl Bulkhead {
    /// Starts building a bulkhead with a queue.
    pub fn builder(max_concurrent: u32) -> BulkheadBuilder {
        BulkheadBuilder {
            name: String::new(),
            max_concurrent,
            queue: 0,
            max_wait: None,
            is_adaptive: false,
            time: Time::System,
        }
    }
}

impl BulkheadBuilder {
    /// Sets the name that the bulkhead's refusals, events and metrics carry, of up to 1,024 bytes.
    /// The name is empty by default.
    pub fn name(mut self, name: impl Into<String>) -> Self {
        self.name = name.into();
        self
    }

    /// Makes the bulkhead [find its own limit](Bulkhead::adaptive), with `max_concurrent` as the
    /// ceiling.
    pub fn adaptive(mut self) -> Self {
        self.is_adaptive = true;
        self
    }

    /// Sets the most calls that may run at once. For an adaptive bulkhead that is its ceiling.
    pub fn max_concurrent(mut self, calls: u32) -> Self {
        self.max_concurrent = calls;
        self
    }

    /// Sets the clock by which an adaptive bulkhead times calls, in place of the system's.
    pub fn clock(mut self, clock: impl Clock) -> Self {
        self.time = Time::custom(clock);
        self
    }

    /// Lets up to this many calls wait for a slot. They are served by [`Priority`], and then in the order
    /// of their arrival. There is no queue by default.
    pub fn queue(mut self, calls: u32) -> Self {
        self.queue = calls;
        self
    }

    /// Refuses a call that has waited this long. By default a queued call waits until it gets a slot.
    pub fn max_wait(mut self, limit: Duration) -> Self {
        self.max_wait = Some(limit);
        self
    }

    /// Builds the bulkhead.
    ///
    /// # Errors
    ///
    /// Names a setting that is out of its range.
    pub fn build(self) -> Result<Bulkhead, ConfigError> {
        validate_name(&self.name)?;
        require_count("max_concurrent", self.max_concurrent, u32::MAX)?;
        if let Some(limit) = self.max_wait {
            require_positive("max_wait", limit)?;
            let range = "at least 1 for max_wait to apply";
            require(self.queue > 0, "queue", self.queue, range)?;
        }
        Ok(Bulkhead {
            shared: BulkheadState::share(
                self.max_concurrent,
                self.is_adaptive.then_some(self.time),
            ),
            reporter: Reporter::new(self.name),
            priority: Priority::Normal,
            max_concurrent: self.max_concurrent,
            queue: self.queue,
            max_wait: self.max_wait,
        })
    }
}
