//! The idle connections to one instance, and how long that instance keeps them open.
//!
//! A request fails if the upstream closes the connection just as the request is sent, which is called a *crossing*.
//! A `POST` cannot then be sent again. So the pool learns the idle time after which the upstream last closed a
//! connection, and does not use a connection that is close to that time. Such a connection is still kept: if it
//! stays open, the learned time is raised, since that time may have come from a restart. A time that was learned
//! from a crossing is not raised, since an upstream may have several idle times.

use std::cell::{Cell, RefCell};
use std::time::Duration;

use tokio::time::Instant;

use super::Http1;
use crate::net::descriptors;

/// A connection is not used this long before the upstream would close it. The margin is at most half the idle time.
const MARGIN: Duration = Duration::from_secs(1);

/// A connection that is closed sooner than this was not closed for being idle.
const MIN_IDLE_TIME: Duration = Duration::from_millis(100);

/// How long the idle time of a crossing is remembered.
const CROSSING_MEMORY: Duration = Duration::from_secs(300);

#[derive(Default)]
pub(in crate::upstream) struct IdleConnections {
    /// The newest connection is used first, so that spare connections expire.
    #[expect(
        clippy::vec_box,
        reason = "a connection travels through futures in its box"
    )]
    connections: RefCell<Vec<Box<Http1>>>,
    closes_after: Cell<Option<Duration>>,
    /// The idle time at the latest crossing, and when that crossing happened.
    crossing: Cell<Option<(Duration, Instant)>>,
}

impl IdleConnections {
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
        if let Some(woken_at) = connection.idle_waker.take_time()
            && !connection.is_open()
        {
            self.note_closing(woken_at - connection.read_at);
            return false;
        }
        now - connection.read_at < max_idle
            && !connection.is_about_to_close(connection.keep_alive)
            && !connection.is_about_to_close(self.crossing.get().map(|(time, _)| time))
    }

    /// Records that the upstream closed a connection just as a request was sent, after being idle for `time`.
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
    /// Whether the connection is close to `idle_time`. The time counts from the last reply's head, since the end of
    /// that reply may have waited in the kernel for a slow client.
    pub(super) fn is_about_to_close(&self, idle_time: Option<Duration>) -> bool {
        idle_time.is_some_and(|time| self.answered_at.elapsed() >= time - MARGIN.min(time / 2))
    }
}
