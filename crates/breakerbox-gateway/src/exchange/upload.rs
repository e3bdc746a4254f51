//! Tracks the progress of a client's body, and decides which failures are the client's fault.

use std::cell::Cell;
use std::future::poll_fn;
use std::task::{Poll, Waker};
use std::time::Duration;

use http::StatusCode;
use tokio::time::Instant;

use super::failure::Failure;

/// An upstream may give up on a body for which it has waited this long in all.
const LONG_WAIT: Duration = Duration::from_millis(100);

/// If the upstream hangs up after the client has been silent for this long, the client gets a 408.
const LONG_SILENCE: Duration = Duration::from_millis(500);

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum UploadFault {
    Broken,
    Stalled,
    TooLarge,
}

#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub(super) enum UploadStage {
    /// The body has been read to its end, or is small enough that it will be.
    #[default]
    Settled,
    Unfinished,
    Abandoned,
}

/// The state of a request's body. The default suits a request that has no body.
#[derive(Default)]
pub(crate) struct Upload {
    pub(super) stage: Cell<UploadStage>,
    pub(super) fault: Cell<Option<UploadFault>>,
    /// Since when an attempt has been waiting for more of the body.
    awaited_since: Cell<Option<Instant>>,
    may_pause: Cell<bool>,
    has_ended: Cell<bool>,
    /// The task to wake when the body ends.
    watcher: Cell<Option<Waker>>,
    progressed_at: Cell<Option<Instant>>,
    /// When the current wait for the client began. `waited` is the sum of the earlier waits.
    silent_since: Cell<Option<Instant>>,
    waited: Cell<Duration>,
    pub(super) max_size: Cell<Option<u64>>,
}

impl Upload {
    /// The failure to answer with, if the client's body is broken, stalled or too large.
    pub(crate) fn failure(&self) -> Option<Box<Failure>> {
        Some(match self.fault.get()? {
            UploadFault::Broken => {
                Failure::bad_request("the request body is malformed or cut short")
            }
            UploadFault::Stalled => Failure::request_timeout("the request body stalled"),
            UploadFault::TooLarge => Failure::too_large(),
        })
    }

    /// Whether the gateway is waiting for the client, so that `limits.body-timeout` is running.
    pub(crate) fn is_paused(&self) -> bool {
        self.awaited_since.get().is_some() && !self.may_pause.get()
    }

    pub(crate) fn has_ended(&self) -> bool {
        self.has_ended.get()
    }

    pub(crate) fn is_under_way(&self) -> bool {
        self.has_begun() && !self.has_ended()
    }

    pub(super) fn has_begun(&self) -> bool {
        self.progressed_at.get().is_some() || self.silent_since.get().is_some()
    }

    /// Waits for the body's end. Only one task may wait at a time.
    pub(super) fn end(&self) -> impl Future<Output = ()> {
        poll_fn(|cx| {
            if self.has_ended() {
                return Poll::Ready(());
            }
            self.watcher.set(Some(cx.waker().clone()));
            Poll::Pending
        })
    }

    /// Records that an attempt is waiting for more of the body, and returns when that wait began.
    pub(super) fn begin_awaiting(&self) -> Instant {
        let since = self.awaited_since.get().unwrap_or_else(Instant::now);
        self.awaited_since.set(Some(since));
        self.silent_since.update(|earlier| earlier.or(Some(since)));
        since
    }

    pub(super) fn note_progress(&self) {
        let now = Instant::now();
        self.stop_awaiting();
        self.progressed_at.set(Some(now));
        if let Some(since) = self.silent_since.take() {
            self.waited.update(|waited| waited + (now - since));
        }
    }

    pub(super) fn note_end(&self) {
        self.stage.set(UploadStage::Settled);
        self.has_ended.set(true);
        self.watcher.take().into_iter().for_each(Waker::wake);
    }

    /// How long the client has been silent, if more of the body is due. In a conversation, such as a gRPC stream,
    /// only the first piece is ever due.
    fn silence(&self, is_conversation: bool) -> Option<Duration> {
        let is_due = match is_conversation {
            true => self.progressed_at().is_none(),
            false => !self.has_ended(),
        };
        is_due.then(|| (self.silent_since.get()).map_or(Duration::ZERO, |since| since.elapsed()))
    }

    /// Whether the client is so slow that the upstream may have given up on it.
    pub(crate) fn holds_up(&self, is_conversation: bool) -> bool {
        (self.silence(is_conversation)).is_some_and(|now| self.waited.get() + now >= LONG_WAIT)
    }

    /// Blames a client that has long been silent. Call this when the upstream has hung up.
    pub(crate) fn blame_if_stalled(&self, is_conversation: bool) {
        if self.silence(is_conversation) >= Some(LONG_SILENCE) {
            self.blame_for_stall();
        }
    }

    /// Blames a client that has sent none of its body. Call this after a timeout. A client that has sent something
    /// is not blamed, because a stream may stay open on purpose.
    pub(crate) fn blame_if_silent(&self) {
        if self.awaited_since.get().is_some() && self.progressed_at.get().is_none() {
            self.blame_for_stall();
        }
    }

    fn blame_for_stall(&self) {
        (self.fault).update(|earlier| earlier.or(Some(UploadFault::Stalled)));
    }

    pub(super) fn stop_awaiting(&self) {
        self.awaited_since.set(None);
    }

    /// The start of a time limit on a wait that `began`. Each piece of the body restarts such a limit, because the
    /// upstream may be waiting for the rest of the request.
    pub(crate) fn start_of_limit(&self, began: Instant) -> Instant {
        self.progressed_at().map_or(began, |at| at.max(began))
    }

    pub(super) fn progressed_at(&self) -> Option<Instant> {
        self.progressed_at.get()
    }

    pub(crate) fn limit_size(&self, bytes: u64) {
        self.max_size.set(Some(
            self.max_size.get().map_or(bytes, |limit| limit.min(bytes)),
        ));
    }

    /// Lifts the limit on pauses, for a body that is one direction of a two-way stream.
    pub(crate) fn allow_pauses(&self) {
        self.may_pause.set(true);
    }

    /// Whether an HTTP/1.1 connection has to close after a reply with this status, because the
    /// rest of the body will not be read.
    pub(crate) fn spoils_connection(&self, status: StatusCode) -> bool {
        self.fault.get().is_some()
            || match self.stage.get() {
                UploadStage::Settled => false,
                UploadStage::Unfinished => !status.is_success(),
                UploadStage::Abandoned => true,
            }
    }
}
