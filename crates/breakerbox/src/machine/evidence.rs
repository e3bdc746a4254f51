//! The evidence that the failure rate is above the threshold, or below it: a cumulative-sum test
//! while the circuit is closed, and a sequential test on the probes while it is half-open.
//!
//! Both tests weigh a success against a failure as the odds of the threshold, so that results at
//! exactly that rate cancel out. Weights are integers, so a batch of successes weighs exactly as
//! much as the same successes one by one.

// False alarms: at the threshold 0.5 and the limit n, calls that fail with probability p = 1 − q
// open the circuit after (((q/p)ⁿ − 1) × q / (q − p) − n) / (q − p) calls on average. So at 5%,
// each step of the limit makes that 19 times rarer.

use crate::Settings;

/// The weight of either result at a threshold of one half.
const UNIT: u64 = 1 << 30;
/// How far the probes must be ahead to close the circuit, and behind to open it again.
const LEAD_TO_CLOSE: i128 = 3 * UNIT as i128;
const DEFICIT_TO_REOPEN: i128 = UNIT as i128;
/// A threshold of 1 has infinite odds, and no number of failures would then be enough.
const MAX_ODDS: f64 = 100.0;
/// A threshold near 0 has odds near 0, and no number of good probes would then be enough.
const MIN_PROBE_ODDS: f64 = 1e-4;

struct Weights {
    failure: u64,
    success: u64,
}

impl Weights {
    /// Gives a stream of results at the threshold the same variance whatever the threshold is.
    fn for_probes(threshold: f64) -> Self {
        let odds = odds(threshold).max(MIN_PROBE_ODDS);
        Self::new(1.0 / odds.sqrt(), odds)
    }

    /// Like `for_probes`, but a failure weighs at most 1. Otherwise a low threshold would open the
    /// circuit on two or three failures.
    fn for_opening(threshold: f64) -> Self {
        let odds = odds(threshold);
        Self::new(1.0 / odds.sqrt().max(1.0), odds)
    }

    fn new(failure: f64, odds: f64) -> Self {
        // Round up, so that three thirds reach one. The subtraction keeps a float's error from
        // rounding up.
        let parts = |weight: f64| (weight * UNIT as f64 - 1e-3).ceil().max(1.0) as u64;
        Self {
            failure: parts(failure),
            success: parts(failure * odds),
        }
    }
}

fn odds(threshold: f64) -> f64 {
    (threshold / (1.0 - threshold)).min(MAX_ODDS)
}

fn limit(settings: &Settings) -> Option<u64> {
    settings.evidence().map(|limit| u64::from(limit) * UNIT)
}

/// The cumulative sum of a closed circuit. The sum stays at zero while the evidence rule is off.
#[derive(Default)]
pub(super) struct Evidence {
    sum: u64,
    /// The sum has not been down to zero since probes closed the circuit.
    on_probation: bool,
}

impl Evidence {
    /// The sum after a few probes have closed the circuit. The sum starts halfway to the limit, so
    /// that the circuit soon reopens if the closing was a mistake.
    pub(super) fn on_probation(settings: &Settings) -> Self {
        let started = |limit| Self {
            sum: limit / 2,
            on_probation: true,
        };
        limit(settings).map_or_else(Self::default, started)
    }

    pub(super) fn is_on_probation(&self) -> bool {
        self.on_probation
    }

    /// A `follow_up` also takes back its stream's success. Otherwise the success and the failure of
    /// each broken stream would cancel out.
    pub(super) fn add_failure(&mut self, follow_up: bool, settings: &Settings) {
        if let Some(limit) = limit(settings) {
            self.sum = self.after_failure(follow_up, settings).min(limit);
        }
    }

    pub(super) fn add_successes(&mut self, successes: u64, settings: &Settings) {
        if self.sum > 0 {
            let weight = Weights::for_opening(settings.threshold()).success;
            self.sum = self.sum.saturating_sub(weight.saturating_mul(successes));
            self.on_probation &= self.sum > 0;
        }
    }

    /// Keeps the sum, capped at the new limit.
    pub(super) fn reconfigure(&mut self, settings: &Settings) {
        match limit(settings) {
            Some(limit) => self.sum = self.sum.min(limit),
            None => *self = Self::default(),
        }
    }

    pub(super) fn is_at_limit(&self, settings: &Settings) -> bool {
        limit(settings).is_some_and(|limit| self.sum >= limit)
    }

    pub(super) fn is_one_failure_from_limit(&self, settings: &Settings) -> bool {
        limit(settings).is_some_and(|limit| self.after_failure(true, settings) >= limit)
    }

    pub(super) fn share_of_limit(&self, settings: &Settings) -> Option<f64> {
        limit(settings).map(|limit| self.sum as f64 / limit as f64)
    }

    fn after_failure(&self, follow_up: bool, settings: &Settings) -> u64 {
        let Weights { failure, success } = Weights::for_opening(settings.threshold());
        self.sum + failure + if follow_up { success } else { 0 }
    }
}

/// What the probes so far say of a rate.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Finding {
    Above,
    Undecided,
    Below,
}

/// Tests `bad` among `results` probes against `threshold`.
pub(super) fn weigh_probes(bad: u64, results: u64, threshold: f64) -> Finding {
    let Weights { failure, success } = Weights::for_probes(threshold);
    let lead =
        i128::from(results - bad) * i128::from(success) - i128::from(bad) * i128::from(failure);
    if lead >= LEAD_TO_CLOSE {
        Finding::Below
    } else if lead <= -DEFICIT_TO_REOPEN {
        Finding::Above
    } else {
        Finding::Undecided
    }
}
