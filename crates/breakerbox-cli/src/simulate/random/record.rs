//! What happened in one run, and whether that was wrong.

use std::ops::Range;

use breakerbox::{Rejected, RejectedKind};
use serde::Serialize;

use super::draw::{Condition, Draw, TROUBLE};
use crate::simulate::goodput::LoadScore;
use crate::simulate::traffic::SECOND;
use crate::text::percent;

/// A run is counted in this many equal parts. The ranges below are of those parts.
const PARTS: usize = 20;
const BEFORE_TROUBLE: Range<usize> = 0..6;
const LAST_TWO_THIRDS_OF_TROUBLE: Range<usize> = 8..12;
const END: Range<usize> = 17..PARTS;

/// The share of calls that may be refused while the dependency is healthy.
const MAX_REFUSED: f64 = 0.01;
/// A dead dependency must be cut off once this many calls have failed and this many seconds have passed.
const FAILURES_TO_NOTICE: u64 = 30;
const SECONDS_TO_NOTICE: f64 = 15.0;
const MIN_CUT_OFF: f64 = 0.5;
/// The least goodput, as a share of the goodput behind a bulkhead of twice the workers.
const MIN_GOODPUT: f64 = 0.85;
/// Latency is measured once an overload has lasted this many timeouts.
const TIMEOUTS_TO_SETTLE: f64 = 10.0;

/// One part of a run. A call counts in the part where it begins, and its result in the part where it ends.
#[derive(Clone, Copy, Default, Serialize)]
pub(super) struct Interval {
    pub(super) start_s: f64,
    pub(super) calls: u64,
    pub(super) refused_by_breaker: u64,
    pub(super) refused_by_limit: u64,
    pub(super) good: u64,
    /// Failed, timed out or dropped.
    pub(super) lost: u64,
    /// The limit when the first call of the part ended.
    pub(super) limit: Option<u32>,
}

pub(super) struct RunRecord {
    pub(super) parts: [Interval; PARTS],
    duration: f64,
    trouble: Range<f64>,
    settled_at: f64,
    healthy_mean: f64,
    lost_in_trouble: u64,
    /// The calls that came once the trouble should have been noticed.
    noticed: Interval,
    settled: LoadScore,
}

/// The figures by which a run is judged. Figures that do not apply to the run's condition are `None`.
#[derive(Serialize)]
pub(super) struct RunFigures {
    /// The share of calls refused while the dependency was healthy. In a run with trouble, this is the greater of the
    /// shares before the trouble and at the end of the run.
    pub(super) refused_in_health: f64,
    pub(super) refused_while_dead: Option<f64>,
    /// The goodput, as a share of the sized bulkhead's goodput.
    pub(super) goodput: Option<f64>,
    /// The median of good replies in a settled overload, as a multiple of the healthy mean.
    pub(super) latency: Option<f64>,
}

impl Interval {
    fn add_call(&mut self, refusal: Option<&Rejected>) {
        self.calls += 1;
        match refusal.map(Rejected::kind) {
            Some(RejectedKind::BulkheadFull) => self.refused_by_limit += 1,
            Some(_) => self.refused_by_breaker += 1,
            None => {}
        }
    }
}

impl RunRecord {
    pub(super) fn new(draw: &Draw) -> Self {
        let trouble = TROUBLE.start * draw.duration..TROUBLE.end * draw.duration;
        Self {
            parts: std::array::from_fn(|index| Interval {
                start_s: draw.duration * index as f64 / PARTS as f64,
                ..Interval::default()
            }),
            duration: draw.duration,
            settled_at: trouble.start + TIMEOUTS_TO_SETTLE * draw.timeout,
            trouble,
            healthy_mean: draw.mean_latency(),
            lost_in_trouble: 0,
            noticed: Interval::default(),
            settled: LoadScore::default(),
        }
    }

    fn part(&mut self, now: f64) -> &mut Interval {
        &mut self.parts[((now / self.duration * PARTS as f64) as usize).min(PARTS - 1)]
    }

    pub(super) fn add_call(&mut self, now: f64, refusal: Option<&Rejected>) {
        self.part(now).add_call(refusal);
        let noticed = self.trouble.start + SECONDS_TO_NOTICE..self.trouble.end;
        if self.lost_in_trouble >= FAILURES_TO_NOTICE && noticed.contains(&now) {
            self.noticed.add_call(refusal);
        }
    }

    pub(super) fn add_end(&mut self, began: f64, now: f64, is_good: bool) {
        if !is_good {
            self.part(now).lost += 1;
            self.lost_in_trouble += u64::from(self.trouble.contains(&began));
            return;
        }
        self.part(now).good += 1;
        if (self.settled_at..self.trouble.end).contains(&now) {
            let latency = (now - began) * SECOND as f64;
            self.settled.add_good_reply(latency as u64);
        }
    }

    pub(super) fn note_limit(&mut self, now: f64, limit: impl FnOnce() -> Option<u32>) {
        let part = self.part(now);
        if part.good + part.lost == 1 {
            part.limit = limit();
        }
    }

    fn good_in_overload(&self) -> f64 {
        let parts = self.parts[LAST_TWO_THIRDS_OF_TROUBLE].iter();
        parts.map(|part| part.good).sum::<u64>() as f64
    }

    /// In an overload, `sized` is the same run behind a bulkhead of twice the workers.
    pub(super) fn figures(&self, condition: Condition, sized: Option<&Self>) -> RunFigures {
        let refused = |parts: Range<usize>| refused_share(&self.parts[parts]).unwrap_or(0.0);
        let median = self.settled.latency(0.5).filter(|_| sized.is_some());
        RunFigures {
            refused_in_health: match condition {
                Condition::Healthy => refused(0..PARTS),
                Condition::Dead | Condition::Overloaded => {
                    refused(BEFORE_TROUBLE).max(refused(END))
                }
            },
            refused_while_dead: refused_share(&[self.noticed])
                .filter(|_| condition == Condition::Dead),
            goodput: sized.map(|sized| self.good_in_overload() / sized.good_in_overload().max(1.0)),
            latency: median.map(|median| median / self.healthy_mean),
        }
    }
}

fn refused_share(parts: &[Interval]) -> Option<f64> {
    let sum = |count: fn(&Interval) -> u64| parts.iter().map(count).sum::<u64>() as f64;
    let calls = sum(|part| part.calls);
    (calls > 0.0).then(|| sum(|part| part.refused_by_breaker + part.refused_by_limit) / calls)
}

impl RunFigures {
    /// Why the run is wrong, if it is.
    pub(super) fn fault(&self) -> Option<String> {
        let in_health = Some(self.refused_in_health).filter(|share| *share > MAX_REFUSED);
        let while_dead = self.refused_while_dead.filter(|share| *share < MIN_CUT_OFF);
        let goodput = self.goodput.filter(|share| *share < MIN_GOODPUT);
        let faults = [
            (in_health, "refused in health"),
            (while_dead, "refused while dead"),
            (goodput, "of the sized bulkhead's goodput"),
        ];
        let faults = faults.iter().filter(|(share, _)| share.is_some());
        let faults =
            Vec::from_iter(faults.map(|(share, what)| format!("{} {what}", percent(*share))));
        (!faults.is_empty()).then(|| faults.join(", "))
    }
}
