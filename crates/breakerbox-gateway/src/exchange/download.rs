//! How a reply's body is coming along: who keeps whom waiting, and for how long the upstream may.

use std::pin::Pin;
use std::rc::Rc;
use std::task::{Context, Poll, ready};
use std::time::Duration;

use breakerbox_tower::HttpClassifier;
use breakerbox_tower::internals::{AttemptFault, Blame, HttpAttempt};
use tokio::time::{Instant, Sleep, sleep_until};

use super::state::Exchange;

/// A shorter gap between reads is the gateway's own work.
const MIN_PAUSE: Duration = Duration::from_millis(20);

/// An upstream may give up on a reader who has paused for this long in all.
const LONG_PAUSE: Duration = Duration::from_millis(500);

/// One that then keeps the reader waiting for this long has outlived those pauses.
const CAUGHT_UP: Duration = Duration::from_secs(1);

const LONG_SILENCE: Duration = Duration::from_millis(500);

pub(super) struct Download {
    exchange: Rc<Exchange>,
    idle_limit: Option<Duration>,
    /// It may be that of an earlier wait, so that most waits set no timer.
    timer: Option<Pin<Box<Sleep>>>,
    turn: Option<(Turn, Instant)>,
    paused: Duration,
}

#[derive(Clone, Copy)]
enum Turn {
    Client,
    Upstream,
}

impl Download {
    pub(super) fn new(exchange: &Rc<Exchange>, idle_limit: Option<Duration>) -> Self {
        Self {
            exchange: Rc::clone(exchange),
            idle_limit,
            timer: None,
            turn: None,
            paused: Duration::ZERO,
        }
    }

    /// The upstream has nothing yet. Ready once that has lasted too long.
    pub(super) fn poll_stalled(&mut self, cx: &mut Context<'_>) -> Poll<()> {
        let since = match self.turn {
            Some((Turn::Upstream, since)) => since,
            _ => self.pass_turn(Turn::Upstream),
        };
        let Some(limit) = self.idle_limit else {
            return Poll::Pending;
        };
        let start = || Box::pin(sleep_until(since + limit));
        let timer = self.timer.get_or_insert_with(start);
        loop {
            ready!(timer.as_mut().poll(cx));
            // A reply may be waiting for the rest of its request.
            let uploaded = self.exchange.upload.progressed_at();
            match uploaded.map_or(since, |at| at.max(since)) + limit {
                later if later > timer.deadline() => timer.as_mut().reset(later),
                _ => return Poll::Ready(()),
            }
        }
    }

    /// The upstream has given something, or has broken off.
    pub(super) fn note_frame(&mut self) {
        self.pass_turn(Turn::Client);
    }

    fn pass_turn(&mut self, to: Turn) -> Instant {
        let now = Instant::now();
        match self.turn.replace((to, now)) {
            Some((Turn::Client, since)) if now - since >= MIN_PAUSE => self.paused += now - since,
            Some((Turn::Upstream, since)) if now - since >= CAUGHT_UP => {
                self.paused = Duration::ZERO;
            }
            _ => {}
        }
        now
    }

    /// Whose fault it is that the body has failed. An upstream may give up on a client that reads slowly.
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
        matches!(self.turn, Some((Turn::Upstream, since)) if since.elapsed() >= LONG_SILENCE)
    }

    /// For a stall, which no reader causes.
    pub(super) fn forget_pauses(&mut self) {
        self.paused = Duration::ZERO;
    }
}
