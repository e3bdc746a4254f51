//! Tracks whether a reply's body is waiting for the client or for the upstream, and limits the upstream's silences.

use std::rc::Rc;
use std::task::{Context, Poll};
use std::time::Duration;

use breakerbox_tower::internals::{AttemptFault, Blame, HttpAttempt};
use breakerbox_tower::{BoxError, HttpClassifier};
use tokio::time::Instant;

use super::state::Exchange;
use crate::ending::FailureKind;
use crate::net::timer::DeadlineTimer;

/// A shorter gap between reads is taken for the gateway's own work, and not for a pause of the client.
const MIN_PAUSE: Duration = Duration::from_millis(20);

/// An upstream may give up on a client that has paused its reading for this long in all.
const LONG_PAUSE: Duration = Duration::from_millis(500);

/// If the client then waits this long for the upstream, the client has caught up and its pauses are forgotten.
const CAUGHT_UP: Duration = Duration::from_secs(1);

/// How long an upstream may be silent in a reply's body.
#[derive(Clone, Copy, Default)]
pub(crate) struct IdleLimits {
    /// The limit while the client waits. `None` means no limit.
    pub(crate) with_client: Option<Duration>,
    /// The limit for a silence in which the client leaves. With `None`, the body is dropped when the client leaves.
    pub(crate) without_client: Option<Duration>,
}

pub(super) struct Download {
    exchange: Rc<Exchange>,
    pub(super) limits: IdleLimits,
    pub(super) has_stalled: bool,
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
    pub(super) fn new(exchange: &Rc<Exchange>, limits: IdleLimits) -> Self {
        Self {
            exchange: Rc::clone(exchange),
            limits,
            has_stalled: false,
            timer: DeadlineTimer::default(),
            waiting_for: None,
            paused: Duration::ZERO,
        }
    }

    /// Call this when the upstream has no data. It is ready once the silence has exceeded the idle limit.
    pub(super) fn poll_stalled(&mut self, cx: &mut Context<'_>) -> Poll<BoxError> {
        let since = match self.waiting_for {
            Some((WaitingFor::Upstream, since)) => since,
            _ => self.begin_wait(WaitingFor::Upstream),
        };
        let Some(limit) = self.limits.with_client else {
            return Poll::Pending;
        };
        let start = self.exchange.upload.start_of_limit(since);
        self.timer.poll(cx, start + limit).map(|()| self.stall())
    }

    /// Records that the body has stalled, and returns the error that ends the body.
    pub(super) fn stall(&mut self) -> BoxError {
        // A slow client cannot have caused a stall, so its pauses are forgotten.
        (self.has_stalled, self.waiting_for, self.paused) = (true, None, Duration::ZERO);
        "the upstream's body stalled".into()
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

    /// The reason to report for a body that has failed.
    pub(super) fn failure(&self) -> FailureKind {
        match self.has_stalled {
            true => FailureKind::ResponseTimeout,
            false => FailureKind::Reset,
        }
    }

    pub(super) fn waits_for_upstream(&self) -> bool {
        matches!(self.waiting_for, Some((WaitingFor::Upstream, _)))
    }
}
