//! Tracks a node's recent successes. A node whose own calls succeed does not follow the fleet.

use std::time::Duration;

use breakerbox::internals::fleet::View;

/// How long a success keeps the node from following the fleet.
const SUCCESS_COUNTS_FOR: Duration = Duration::from_secs(10);
/// This many failures in a row outweigh any success. Healthy nodes have shorter streaks too.
const FAILURE_STREAK: u64 = 5;

#[derive(Default)]
pub(super) struct RecentSuccesses {
    succeeded_at: Option<Duration>,
    /// The last time that the fleet was seen open, if a call has succeeded during that outage. Such
    /// a success shows that the outage does not affect this node, however old the success is.
    healthy_in_outage_at: Option<Duration>,
}

impl RecentSuccesses {
    /// `in_outage` is whether the fleet was open already at the time of `before`.
    pub(super) fn observe(&mut self, before: &View, view: &View, in_outage: bool, now: Duration) {
        let has_succeeded = view.successes != before.successes;
        if has_succeeded {
            self.succeeded_at = Some(now);
        }
        if in_outage && (has_succeeded || is_recent(self.healthy_in_outage_at, now)) {
            self.healthy_in_outage_at = Some(now);
        }
    }

    pub(super) fn is_succeeding(&self, view: &View, now: Duration) -> bool {
        (view.streak < FAILURE_STREAK && is_recent(self.succeeded_at, now))
            || (view.streak == 0 && is_recent(self.healthy_in_outage_at, now))
    }
}

fn is_recent(time: Option<Duration>, now: Duration) -> bool {
    time.is_some_and(|time| now < time + SUCCESS_COUNTS_FOR)
}
