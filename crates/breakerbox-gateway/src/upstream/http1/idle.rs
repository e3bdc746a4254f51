//! The idle connections to one instance, and how long that instance keeps them open.
//!
//! A request that crosses the upstream's closing fails, and a `POST` cannot be sent again. So a
//! connection is not used shortly before the idle time at which the upstream last closed one. It is
//! kept, though: if it stays open for longer, that corrects a time which was learned from a restart.
//! A time that has cost a request is not corrected, since an upstream may have several idle times.

use std::cell::{Cell, RefCell};
use std::time::Duration;

use tokio::time::Instant;

use super::Http1;
use crate::net::descriptors;

/// How long before an upstream would close a connection it is last used, or half of a shorter time.
const MARGIN: Duration = Duration::from_secs(1);

/// A connection that is closed sooner than this was not closed for being idle.
const MIN_IDLE_TIME: Duration = Duration::from_millis(100);

/// How long the idle time of a connection that was closed under a request is remembered.
const CROSSING_MEMORY: Duration = Duration::from_secs(300);

#[derive(Default)]
pub(in crate::upstream) struct Idle {
    /// The newest is used first, so that spare ones expire.
    #[expect(
        clippy::vec_box,
        reason = "a connection travels through futures in its box"
    )]
    connections: RefCell<Vec<Box<Http1>>>,
    closes_after: Cell<Option<Duration>>,
    /// The idle time at which a request last crossed a closing, and when that was.
    crossing: Cell<Option<(Duration, Instant)>>,
}

impl Idle {
    pub(super) fn put(&self, mut connection: Box<Http1>) {
        if connection.is_open() && !descriptors::are_scarce() {
            self.connections.borrow_mut().push(connection);
        }
    }

    /// An open connection that was last used less than `max_idle` before `now`.
    pub(in crate::upstream) fn take(&self, now: Instant, max_idle: Duration) -> Option<Box<Http1>> {
        let mut connections = self.connections.borrow_mut();
        loop {
            let is_safe = |it: &Http1| !it.is_about_to_close(self.closes_after.get());
            let place = connections.iter().rposition(|it| is_safe(it))?;
            let mut connection = connections.remove(place);
            if self.is_worth_keeping(&mut connection, now, max_idle) {
                return Some(connection);
            }
        }
    }

    pub(in crate::upstream) fn sweep(&self, now: Instant, max_idle: Duration) {
        (self.crossing).update(|crossing| crossing.filter(|(_, at)| now - *at < CROSSING_MEMORY));
        let keeps_any = !descriptors::are_scarce();
        (self.connections.borrow_mut()).retain_mut(|it| {
            let is_kept = keeps_any && self.is_worth_keeping(it, now, max_idle);
            if is_kept {
                (self.closes_after).update(|time| time.map(|time| time.max(now - it.read_at)));
            }
            is_kept
        });
    }

    fn is_worth_keeping(&self, connection: &mut Http1, now: Instant, max_idle: Duration) -> bool {
        if let Some(rang_at) = connection.alarm.take_time()
            && !connection.is_open()
        {
            self.note_closing(rang_at - connection.read_at);
            return false;
        }
        now - connection.read_at < max_idle
            && !connection.is_about_to_close(connection.keep_alive)
            && !connection.is_about_to_close(self.crossing.get().map(|(time, _)| time))
    }

    /// Records that a connection which had been idle for `time` was closed under a request.
    pub(super) fn note_crossing(&self, time: Duration) {
        if time >= MIN_IDLE_TIME {
            self.crossing.set(Some((time, Instant::now())));
        }
        self.note_closing(time);
    }

    /// Records that the upstream has closed a connection which had been idle for `time`.
    fn note_closing(&self, time: Duration) {
        if time >= MIN_IDLE_TIME {
            self.closes_after.set(Some(time));
        }
    }
}

impl Http1 {
    /// Counts from the last reply's head, since its end may have waited in the kernel for a slow client.
    pub(super) fn is_about_to_close(&self, idle_time: Option<Duration>) -> bool {
        idle_time.is_some_and(|time| self.answered_at.elapsed() >= time - MARGIN.min(time / 2))
    }
}
