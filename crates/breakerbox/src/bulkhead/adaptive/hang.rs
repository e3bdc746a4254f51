//! Calls that neither end nor time out, which no result would ever show. All times are seconds.

/// Fewer calls than this are no burden, however long they hang.
const PILE: f64 = 100.0;
/// A silence is timed from when this many calls wait, so that a pause in traffic is no part of it.
const FEW: f64 = 10.0;
/// Earlier calls say nothing of traffic that is this many times busier, such as real calls after
/// health checks.
const NEW_TRAFFIC: f64 = 2.0;
/// How long calls may take when nothing is known of them.
pub(super) const FIRST_PATIENCE: f64 = 60.0;
/// One more call is let through each time that a hang has grown longer by this share.
const PROBE_EVERY: f64 = 0.125;

/// The time since a call last succeeded.
#[derive(Default)]
pub(super) struct Silence {
    /// The fewest calls that were in flight during the silence.
    floor: Option<f64>,
    since: f64,
    /// The limit that stops the pile, and when it was set.
    stop: Option<(f64, f64)>,
    /// The calls in flight when the pile was first stopped.
    first_pile: f64,
}

impl Silence {
    pub(super) fn limit(&self) -> Option<f64> {
        self.stop.map(|(limit, _)| limit)
    }

    /// Hung calls never give their slots back, so important calls may only double the pile.
    pub(super) fn lends_up_to(&self) -> Option<f64> {
        self.stop.map(|_| 2.0 * self.first_pile)
    }

    /// Stops calls piling up once they have waited for `patience`. `rate` is the calls a second before
    /// the silence. Hung calls may never end, so probes must find out when the hang is over.
    pub(super) fn update(&mut self, now: f64, in_flight: f64, patience: f64, rate: f64) {
        let floor = self.floor.get_or_insert(in_flight);
        *floor = floor.min(in_flight);
        let pile = in_flight - *floor;
        if pile < FEW {
            self.since = now;
        }
        if pile < PILE {
            self.stop = None;
            return;
        }
        let age = now - self.since;
        let is_due = match self.stop {
            Some((_, set_at)) => now - set_at >= PROBE_EVERY * age,
            None if pile > NEW_TRAFFIC * rate * age => age >= patience.max(FIRST_PATIENCE),
            None => age >= patience,
        };
        if is_due {
            if self.stop.is_none() {
                self.first_pile = in_flight;
            }
            self.stop = Some((in_flight + 1.0, now));
        }
    }
}
