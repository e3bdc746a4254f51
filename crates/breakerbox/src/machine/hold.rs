//! A verdict that waits for the calls in flight.
//!
//! Failures are often quicker than successes. So when traffic starts or jumps, the first results are
//! nearly all failures, however few of the calls will fail.

use std::time::Duration;

use super::counts::Sample;

/// So few calls cannot hide a low failure rate, and other breakers' verdicts are matched exactly.
const FEW_IN_FLIGHT: u64 = 24;
/// Results that outnumber the calls in flight by this much are a fair sample already.
const FAIR_SAMPLE: u64 = 4;
/// After this many new calls, those alone are judged, so that an outage is not diluted.
const ENOUGH_NEW_CALLS: u64 = 32;
const MIN_TERM: Duration = Duration::from_secs(2);
const TERM_WITHOUT_LATENCY: Duration = Duration::from_secs(10);

/// Failures among calls, where those in flight are taken to succeed.
#[derive(Clone, Copy, Default)]
struct Share {
    failures: u64,
    calls: u64,
}

pub(super) struct Hold {
    since: Duration,
    /// `None` if only `awaited` holds the verdict.
    overall: Option<Share>,
    /// What has failed, and what has been admitted, since the hold began.
    recent: Share,
    /// Calls that were in flight when a hang was presumed. One success among them disproves it.
    awaited: u64,
    pub(super) has_success: bool,
}

impl Hold {
    /// For a rule that `failures` among `results` have met.
    pub(super) fn for_rate(failures: u64, results: u64, in_flight: u64, now: Duration) -> Self {
        let is_warranted = in_flight > FEW_IN_FLIGHT && in_flight >= results / FAIR_SAMPLE;
        let calls = results + in_flight;
        Self {
            overall: is_warranted.then_some(Share { failures, calls }),
            ..Self::awaiting(0, now)
        }
    }

    pub(super) fn awaiting(in_flight: u64, now: Duration) -> Self {
        Self {
            since: now,
            overall: None,
            recent: Share::default(),
            awaited: in_flight,
            has_success: false,
        }
    }

    pub(super) fn add_call(&mut self) {
        self.recent.calls += 1;
        self.overall.iter_mut().for_each(|share| share.calls += 1);
    }

    /// `sample` is `None` for an ignored call, and `age` for one that was not timed.
    pub(super) fn add_end(&mut self, sample: Option<Sample>, age: Option<Duration>, now: Duration) {
        if age.is_none_or(|age| age >= now - self.since) {
            self.awaited = self.awaited.saturating_sub(1);
        }
        for share in self.overall.iter_mut().chain([&mut self.recent]) {
            match sample {
                Some(sample) => share.failures += u64::from(sample.failed),
                None => share.calls = share.calls.saturating_sub(1),
            }
        }
        self.has_success |= sample.is_some_and(|sample| !sample.failed);
    }

    /// Whether the calls in flight have had time to succeed. While the rule is met, it also waits
    /// for a fair sample: a hold that began anew too often would never find an outage.
    pub(super) fn is_over(
        &self,
        usual: Option<Duration>,
        is_rule_met: bool,
        now: Duration,
    ) -> bool {
        let term = usual.map_or(TERM_WITHOUT_LATENCY, |usual| usual * 2);
        let has_sample = self.has_success && self.recent.calls >= 8 * ENOUGH_NEW_CALLS;
        let may_be_short = (!is_rule_met || has_sample) && !self.awaits_calls();
        now - self.since
            >= if may_be_short {
                term
            } else {
                term.max(MIN_TERM)
            }
    }

    pub(super) fn has_ground(&self) -> bool {
        self.overall.is_some() || self.awaits_calls()
    }

    pub(super) fn awaits_calls(&self) -> bool {
        self.awaited > 0
    }

    /// Whether the failure rate may yet turn out to be below the threshold.
    pub(super) fn is_rate_in_doubt(&self, threshold: f64) -> bool {
        let is_under = |share: Share, margin: f64| {
            (share.failures as f64) < threshold * share.calls as f64 + margin
        };
        self.overall.is_some_and(|overall| match self.recent.calls {
            // These are looked at again and again, so chance alone would soon reach the threshold.
            calls @ ENOUGH_NEW_CALLS.. => {
                is_under(self.recent, 2.0 * (1.0 - threshold) * (calls as f64).sqrt())
            }
            _ => is_under(overall, 0.0),
        })
    }
}
