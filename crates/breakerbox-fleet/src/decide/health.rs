//! Whether a node's own calls speak against the fleet's opening.

use std::time::Duration;

use breakerbox::internals::fleet::View;

/// How long a success counts.
const RECENT: Duration = Duration::from_secs(10);
/// This many failures in a row outweigh any success. Fewer happen to healthy nodes.
const STREAK: u64 = 5;

#[derive(Default)]
pub(super) struct Health {
    succeeded_at: Option<Duration>,
    /// The last sight of an outage during which a call succeeded. Such a success shows that the
    /// outage is not this node's, however long ago it was.
    spared_at: Option<Duration>,
}

impl Health {
    /// `in_outage` is whether the fleet was open already at the time of `before`.
    pub(super) fn observe(&mut self, before: &View, view: &View, in_outage: bool, now: Duration) {
        let has_succeeded = view.successes != before.successes;
        if has_succeeded {
            self.succeeded_at = Some(now);
        }
        if in_outage && (has_succeeded || is_recent(self.spared_at, now)) {
            self.spared_at = Some(now);
        }
    }

    pub(super) fn is_succeeding(&self, view: &View, now: Duration) -> bool {
        (view.streak < STREAK && is_recent(self.succeeded_at, now))
            || (view.streak == 0 && is_recent(self.spared_at, now))
    }
}

fn is_recent(time: Option<Duration>, now: Duration) -> bool {
    time.is_some_and(|time| now < time + RECENT)
}
