//! Tracks whether a reply's body is waiting for the client or for the upstream, and limits the upstream's silences.

use std::rc::Rc;
use std::task::{Context, Poll};
use std::time::Duration;

use breakerbox_tower::HttpClassifier;
use breakerbox_tower::internals::{AttemptFault, Blame, HttpAttempt};
use tokio::time::Instant;

use super::state::Exchange;
use crate::net::timer::DeadlineTimer;

/// A shorter gap between reads is taken for the gateway's own work, and not for a pause of the client.
const MIN_PAUSE: Duration = Duration::from_millis(20);

/// An upstream may give up on a client that has paused its reading for this long in all.
const LONG_PAUSE: Duration = Duration::from_millis(500);

/// If the client then waits this long for the upstream, the client has caught up and its pauses are forgotten.
const CAUGHT_UP: Duration = Duration::from_secs(1);

const LONG_SILENCE: Duration = Duration::from_millis(500);

pub(super) struct Download {
    exchange: Rc<Exchange>,
    idle_limit: Option<Duration>,
    timer: DeadlineTimer,
    waiting_for: Option<(WaitingFor, Instant)>,
    paused: Duration,
}

#[derive(Clone, Copy)]
enum WaitingFor {
    Client,
    Upstream,
}

impl Download {
    pub(super) fn new(exchange: &Rc<Exchange>, idle_limit: Option<Duration>) -> Self {
        Self {
            exchange: Rc::clone(exchange),
            idle_limit,
            timer: DeadlineTimer::default(),
            waiting_for: None,
            paused: Duration::ZERO,
        }
    }

    /// Call this when the upstream has no data. It is ready once the silence has exceeded the idle limit.
    pub(super) fn poll_stalled(&mut self, cx: &mut Context<'_>) -> Poll<()> {
        let since = match self.waiting_for {
            Some((WaitingFor::Upstream, since)) => since,
            _ => self.begin_wait(WaitingFor::Upstream),
        };
        let Some(limit) = self.idle_limit else {
            return Poll::Pending;
        };
        let start = self.exchange.upload.start_of_limit(since);
        self.timer.poll(cx, start + limit)
    }

    /// Records that the upstream has sent a frame or has broken off.
    pub(super) fn note_frame(&mut self) {
        self.begin_wait(WaitingFor::Client);
    }

    fn begin_wait(&mut self, to: WaitingFor) -> Instant {
        let now = Instant::now();
        match self.waiting_for.replace((to, now)) {
            Some((WaitingFor::Client, since)) if now - since >= MIN_PAUSE => {
                self.paused += now - since
            }
            Some((WaitingFor::Upstream, since)) if now - since >= CAUGHT_UP => {
                self.paused = Duration::ZERO;
            }
            _ => {}
        }
        now
    }

    /// Attributes a failed body to the client or the upstream. An upstream may give up on a client that reads
    /// slowly.
    pub(super) fn blame(&self) -> Blame {
        let attempt = HttpAttempt {
            ending: Err(AttemptFault::Transport),
            is_held_up: self.paused >= LONG_PAUSE || self.exchange.is_held_up(),
            is_past_deadline: self.exchange.is_past_deadline(),
        };
        attempt.judge(&HttpClassifier::new()).blame
    }

    /// Whether the upstream has been silent for long enough to explain a client's leaving.
    pub(super) fn is_silent(&self) -> bool {
        matches!(self.waiting_for, Some((WaitingFor::Upstream, since)) if since.elapsed() >= LONG_SILENCE)
    }

    /// Call this after a stall, which a slow client cannot have caused.
    pub(super) fn forget_pauses(&mut self) {
        self.paused = Duration::ZERO;
    }
}
