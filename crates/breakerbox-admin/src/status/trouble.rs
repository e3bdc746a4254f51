//! Follows each period in which a unit loses requests, and decides whether the period is an outage.

use std::ops::Range;
use std::time::Duration;

use breakerbox::Reason;
use jiff::Timestamp;

use super::outages::Outage;
use super::totals::{Counter, Totals};
use super::unit::StatusUnit;
use super::words::reason;
use crate::events::EventLog;
use crate::reading::ShownState;

/// A unit is in trouble while it loses more than this share of its requests.
pub(super) const TROUBLE_SHARE: f64 = 0.05;
/// Trouble becomes an outage when this share of the recent requests is lost, and at least [`MIN_LOSSES`] in all.
const OUTAGE_SHARE: f64 = 0.1;
pub(super) const MIN_LOSSES: u64 = 5;
/// A unit whose latest requests all failed counts as down for this long, or until it serves a request.
const ASSUMED_DOWN_FOR: Duration = Duration::from_secs(600);
/// A unit is recovering once its last bad second is this long ago, and it has served a request since.
const RECOVERING_AFTER: Duration = Duration::from_secs(3);

pub(super) struct UnitSample<'a> {
    pub(super) unit: &'a StatusUnit,
    /// The counts since the last sample.
    pub(super) counts: Totals,
    pub(super) recent: Totals,
    /// The time in which the requests in `counts` were made.
    pub(super) time: Range<Duration>,
    pub(super) events: &'a EventLog,
}

/// A period of trouble. It lasts from a unit's first bad second until at most [`TROUBLE_SHARE`] of the recent requests
/// are lost. A second is bad if a circuit is open, or if more than that share of its requests are lost.
#[derive(Default)]
pub(super) struct TroublePeriod {
    /// The outage as of the last bad second. It is reported only if `is_outage` is set.
    outage: Outage,
    counts: Totals,
    is_outage: bool,
    /// Whether the latest requests failed, with none served.
    is_down: bool,
    was_open: bool,
}

impl TroublePeriod {
    /// Begins, continues or ends a unit's trouble. Returns an outage that has ended.
    pub(super) fn follow(slot: &mut Option<Box<Self>>, sample: &UnitSample<'_>) -> Option<Outage> {
        let is_bad =
            sample.unit.open_circuit().is_some() || sample.counts.lost_share() > TROUBLE_SHARE;
        if is_bad && slot.is_none() {
            *slot = Some(Box::new(Self::begin(sample)));
        }
        let trouble = slot.as_mut()?;
        trouble.count(sample, is_bad);
        trouble.note_circuits(sample);

        let recent = sample.recent.lost_share();
        let good_for = sample.time.end - trouble.outage.until;
        let is_severe = trouble.is_down || recent >= OUTAGE_SHARE;
        trouble.is_outage |= trouble.was_open || (is_severe && trouble.counts.lost() >= MIN_LOSSES);
        let has_served = trouble.counts[Counter::Served] > trouble.outage.counts[Counter::Served];
        trouble.outage.is_ongoing = !has_served || good_for < RECOVERING_AFTER;
        let goes_on =
            is_bad || recent > TROUBLE_SHARE || (trouble.is_down && good_for < ASSUMED_DOWN_FOR);
        // An outage that began with a circuit being forced open ends when an operator closes the circuit, so that
        // later trouble is listed with its own cause.
        let is_override_over =
            trouble.outage.began_forced_open && trouble.outage.was_closed_by_operator;
        slot.take_if(|_| !goes_on || is_override_over)?.end()
    }

    fn begin(sample: &UnitSample<'_>) -> Self {
        let Range { start, end: now } = sample.time;
        // A circuit may have opened before the admin service was built.
        let circuit = sample.unit.open_circuit();
        let began = circuit.map_or(start, |it| sample.events.since(it, now).0.min(start));
        let at = Timestamp::now().checked_sub(now - began);
        let mut trouble = Self::default();
        (trouble.outage.at, trouble.outage.began) = (at.unwrap_or_default(), began);
        trouble
    }

    fn count(&mut self, UnitSample { counts, time, .. }: &UnitSample<'_>, is_bad: bool) {
        self.counts += *counts;
        if counts.requests() > 0 {
            self.is_down = counts[Counter::Served] == 0 && counts.failed() > 0;
        }
        if is_bad {
            (self.outage.counts, self.outage.until) = (self.counts, time.end);
        }
    }

    /// Notes why the first circuit opened, and what operators have done.
    fn note_circuits(&mut self, sample: &UnitSample<'_>) {
        let (unit, outage) = (sample.unit, &mut self.outage);
        let (circuit, endpoint) = (unit.open_circuit(), unit.cut_off().next());
        if let Some(breaker) = circuit.or(endpoint.map(|it| &it.1)) {
            let (since, why) = sample.events.since(breaker, sample.time.end);
            let why = reason(why);
            if breaker.status() == ShownState::ForcedOpen {
                // The override is the cause of the outage only if few requests had failed before the override.
                outage.began_forced_open |= !self.is_outage && self.counts.failed() < MIN_LOSSES;
                outage.held_open += sample.time.end.saturating_sub(since.max(sample.time.start));
                outage.forced_by = Some(match breaker.is_overruled() {
                    true => "an operator",
                    false => "its configuration",
                });
            } else if circuit.is_some() && !outage.has_tripped {
                outage.has_tripped = true;
                outage.opening = Some(format!("the circuit opened because {why}"));
            } else if outage.opening.is_none() {
                outage.opening =
                    endpoint.map(|(name, _)| format!("{name} was cut off because {why}"));
            }
        }
        if self.was_open && circuit.is_none() {
            let mut reasons = unit.circuits.iter().filter_map(|it| it.snapshot.reason);
            outage.was_closed_by_operator =
                reasons.any(|it| matches!(it, Reason::Reset | Reason::ModeChanged));
            self.is_down = false;
        }
        self.was_open = circuit.is_some();
        outage.was_closed_by_operator &= !self.was_open;
    }

    /// The outage so far, if the trouble has become one.
    pub(super) fn outage(&self) -> Option<&Outage> {
        self.is_outage.then_some(&self.outage)
    }

    /// Whether a circuit of the unit itself has been open.
    pub(super) fn has_opened(&self) -> bool {
        self.outage.has_tripped || self.outage.forced_by.is_some()
    }

    pub(super) fn is_recovering(&self) -> bool {
        !self.outage.is_ongoing
    }

    pub(super) fn end(mut self) -> Option<Outage> {
        self.outage.is_ongoing = false;
        self.is_outage.then_some(self.outage)
    }
}
