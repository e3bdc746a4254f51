//! Limits calls that neither end nor time out, and so never produce a result. All times are seconds.

/// Fewer hung calls than this do no harm, and get no limit.
const PILE: f64 = 100.0;
/// A hang is timed from when this many calls wait, so that a pause in traffic is not counted.
const FEW: f64 = 10.0;
/// If traffic has grown by this factor, earlier latencies no longer apply. An example is real calls
/// that follow health checks.
const NEW_TRAFFIC: f64 = 2.0;
/// How long calls may take while no latency is known.
pub(super) const FIRST_PATIENCE: f64 = 60.0;
/// One more call is let through each time that a hang has grown longer by this share.
const PROBE_EVERY: f64 = 0.125;

/// Tracks the calls that have piled up since the last success.
#[derive(Default)]
pub(super) struct HangDetector {
    /// The fewest calls that were in flight since the last success.
    floor: Option<f64>,
    since: f64,
    /// The limit that stops more calls from piling up, and when that limit was set.
    stop: Option<(f64, f64)>,
    /// The calls in flight when a limit was first set.
    first_pile: f64,
}

impl HangDetector {
    pub(super) fn limit(&self) -> Option<f64> {
        self.stop.map(|(limit, _)| limit)
    }

    /// Hung calls never give their slots back, so calls of higher priority may at most double the
    /// calls in flight.
    pub(super) fn lends_up_to(&self) -> Option<f64> {
        self.stop.map(|_| 2.0 * self.first_pile)
    }

    /// Sets a limit once piled-up calls have waited for `patience`. `rate` is the calls a second before
    /// the hang. Hung calls may never end, so the limit rises by one now and then to admit a probe.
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
