//! Calls that neither end nor time out, which no round would ever show.

use super::usual::Usual;

/// Calls that give no success for this many usual latencies, and this many seconds, have hung.
const PATIENCE: (f64, f64) = (12.0, 1.0);
/// Before any success, calls may just be slow. They get this long, or a sixth of it if they are many.
const FIRST_PATIENCE: f64 = 60.0;
const MANY: f64 = 500.0;

#[derive(Default)]
pub(super) struct Hang {
    /// Since when calls have crowded with no success.
    since: Option<f64>,
    /// The limit, and when it was set.
    stop: Option<(f64, f64)>,
}

impl Hang {
    pub(super) fn limit(&self) -> Option<f64> {
        self.stop.map(|(limit, _)| limit)
    }

    /// Stops calls piling up. Hung ones may never end, so one more is let through each time that the
    /// hang has grown by an eighth, to find out whether it is over.
    pub(super) fn update(&mut self, now: f64, in_flight: f64, crowd: f64, usual: &Usual) {
        if in_flight < crowd {
            return *self = Self::default();
        }
        let age = now - *self.since.get_or_insert(now);
        let patience = match (usual.is_known(), in_flight >= MANY) {
            (true, _) => usual.times(PATIENCE.0).max(PATIENCE.1),
            (false, true) => FIRST_PATIENCE / 6.0,
            (false, false) => FIRST_PATIENCE,
        };
        if age >= patience
            && self
                .stop
                .is_none_or(|(_, set_at)| now - set_at >= age / 8.0)
        {
            self.stop = Some((in_flight + 1.0, now));
        }
    }
}
