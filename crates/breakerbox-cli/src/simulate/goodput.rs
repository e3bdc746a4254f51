//! Goodput, and the latency of good replies.

use super::traffic::{CallCounts, SECOND};

/// Latencies are counted in buckets that are 1% wide, so this many buckets span a factor of e.
const STEPS_TO_E: f64 = 100.0;

/// Sums, so that the scores of several runs add up.
#[derive(Clone, Default)]
pub(super) struct LoadScore {
    /// The good replies that demand and capacity allow.
    pub(super) possible: f64,
    /// Calls that fail whatever the load.
    pub(super) bound_to_fail: u64,
    /// Good replies, by the step of their latency.
    good: Vec<u64>,
    /// Each group's name and calls.
    pub(super) groups: Vec<(String, CallCounts)>,
    /// In a total, the goodput of each scenario. Each scenario weighs the same, however many calls it has.
    pub(super) goodput_of_each: Vec<f64>,
}

impl LoadScore {
    pub(super) fn add_good_reply(&mut self, latency: u64) {
        let step = ((latency as f64).ln() * STEPS_TO_E).round() as usize;
        self.add_good_replies(step, 1);
    }

    fn add_good_replies(&mut self, step: usize, count: u64) {
        if step >= self.good.len() {
            self.good.resize(step + 1, 0);
        }
        self.good[step] += count;
    }

    pub(super) fn add(&mut self, other: &Self) {
        self.possible += other.possible;
        self.bound_to_fail += other.bound_to_fail;
        for (name, counts) in &other.groups {
            match self.groups.iter_mut().find(|own| own.0 == *name) {
                Some((_, own)) => *own += *counts,
                None => self.groups.push((name.clone(), *counts)),
            }
        }
        for (step, count) in other.good.iter().enumerate() {
            self.add_good_replies(step, *count);
        }
    }

    pub(super) fn goodput(&self) -> Option<f64> {
        if let scenarios @ 1.. = self.goodput_of_each.len() {
            return Some(self.goodput_of_each.iter().sum::<f64>() / scenarios as f64);
        }
        (self.possible > 0.0).then(|| self.good.iter().sum::<u64>() as f64 / self.possible)
    }

    /// The seconds within which this share of the good replies came.
    pub(super) fn latency(&self, share: f64) -> Option<f64> {
        let (rank, mut seen) = (share * self.good.iter().sum::<u64>() as f64, 0);
        let step = self.good.iter().position(|count| {
            seen += count;
            seen as f64 >= rank
        })?;
        Some((step as f64 / STEPS_TO_E).exp() / SECOND as f64)
    }
}
