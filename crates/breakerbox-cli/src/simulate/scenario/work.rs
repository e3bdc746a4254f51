//! What a scenario with workers says of the dependency and its callers.

use breakerbox::Priority;

use super::Phase;
use crate::simulate::traffic::{SECOND, seconds};

#[derive(Clone, Copy)]
pub(in crate::simulate) struct Work {
    pub(in crate::simulate) workers: u32,
    /// The mean, for a call that is not heavy.
    pub(in crate::simulate) service_time: u64,
    /// The standard deviation, as a share of the mean.
    pub(in crate::simulate) spread: f64,
    pub(in crate::simulate) heavy_share: f64,
    pub(in crate::simulate) heavy_cost: f64,
    pub(in crate::simulate) queue: u32,
    /// How much longer work takes for each call that waits for each worker.
    pub(in crate::simulate) thrashing: f64,
    pub(in crate::simulate) failures_skip_workers: bool,
}

impl Work {
    pub(super) const USUAL: Self = Self {
        workers: 0,
        service_time: SECOND / 100,
        spread: 0.5,
        heavy_share: 0.0,
        heavy_cost: 10.0,
        queue: u32::MAX,
        thrashing: 0.0,
        failures_skip_workers: false,
    };
}

#[derive(Clone, Copy)]
pub(in crate::simulate) struct Callers {
    pub(in crate::simulate) timeout: u64,
    pub(in crate::simulate) retries: u32,
    pub(in crate::simulate) clients: u32,
    /// The number of workers that the callers expect the dependency to have.
    pub(in crate::simulate) usual_workers: u32,
}

/// A part of the traffic, with a priority of its own.
#[derive(Clone)]
pub(in crate::simulate) struct Group {
    pub(in crate::simulate) name: String,
    pub(in crate::simulate) priority: Priority,
    /// Calls a second. The last group has `None`, and takes what is left of each phase's rate.
    pub(in crate::simulate) rate: Option<f64>,
    /// The number of client addresses. With 0 the senders are unknown, as in the library.
    pub(in crate::simulate) senders: u32,
}

impl Phase {
    /// The number of the group that a call belongs to, given a `draw` from 0 to 1. If the groups'
    /// rates are more than the phase's, they all shrink in proportion.
    pub(in crate::simulate) fn group_of(&self, groups: &[Group], draw: f64) -> usize {
        let rates = groups.iter().filter_map(|group| group.rate);
        let mut left = draw * self.rate.max(rates.clone().sum());
        let is_before = |rate: &f64| {
            left -= rate;
            left >= 0.0
        };
        rates.take_while(is_before).count()
    }

    /// The calls a second that the workers can do.
    pub(in crate::simulate) fn capacity(&self) -> f64 {
        let work = &self.work;
        let mean_cost = 1.0 + work.heavy_share * (work.heavy_cost - 1.0);
        f64::from(work.workers) / (seconds(work.service_time) * mean_cost)
    }

    /// Of the calls that need a worker, the share that the workers can serve.
    pub(in crate::simulate) fn share_within_capacity(&self) -> f64 {
        let demand = match self.work.failures_skip_workers {
            true => self.rate * (1.0 - self.failure_rate),
            false => self.rate,
        };
        (self.capacity() / demand).min(1.0)
    }
}
