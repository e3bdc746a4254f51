//! Goodput, and the latency of good replies.

use super::scenario::Group;
use super::traffic::SECOND;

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
    pub(super) groups: Vec<GroupScore>,
}

/// How the calls of one group have ended.
#[derive(Clone, Default)]
pub(super) struct GroupScore {
    pub(super) name: String,
    pub(super) calls: u64,
    pub(super) good: u64,
    pub(super) refused: u64,
}

impl LoadScore {
    pub(super) fn of_groups(groups: &[Group]) -> Self {
        let score = |group: &Group| GroupScore {
            name: group.name.clone(),
            ..GroupScore::default()
        };
        Self {
            groups: groups.iter().map(score).collect(),
            ..Self::default()
        }
    }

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
        for group in &other.groups {
            match self.groups.iter_mut().find(|own| own.name == group.name) {
                Some(own) => {
                    own.calls += group.calls;
                    own.good += group.good;
                    own.refused += group.refused;
                }
                None => self.groups.push(group.clone()),
            }
        }
        for (step, count) in other.good.iter().enumerate() {
            self.add_good_replies(step, *count);
        }
    }

    pub(super) fn goodput(&self) -> Option<f64> {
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
