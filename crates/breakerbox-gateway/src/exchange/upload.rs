//! How a client's body is coming along, and what is the client's fault.

use std::cell::Cell;

use http::StatusCode;
use tokio::time::Instant;

use super::failure::Failure;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Fault {
    Broken,
    Stalled,
    TooLarge,
}

#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub(super) enum Stage {
    /// Read to its end, or small enough that it will be.
    #[default]
    Settled,
    Unfinished,
    Abandoned,
}

/// The default suits a request without one.
#[derive(Default)]
pub(crate) struct Upload {
    pub(super) stage: Cell<Stage>,
    pub(super) fault: Cell<Option<Fault>>,
    pub(super) is_awaited: Cell<bool>,
    pub(super) may_pause: Cell<bool>,
    pub(super) has_ended: Cell<bool>,
    pub(super) progressed_at: Cell<Option<Instant>>,
    pub(super) max_size: Cell<Option<u64>>,
}

impl Upload {
    /// The answer for a client whose body has gone wrong.
    pub(crate) fn failure(&self) -> Option<Box<Failure>> {
        Some(match self.fault.get()? {
            Fault::Broken => Failure::bad_request("the request body is malformed or cut short"),
            Fault::Stalled => {
                Failure::refused(StatusCode::REQUEST_TIMEOUT, "the request body stalled")
            }
            Fault::TooLarge => Failure::too_large(),
        })
    }

    /// Whether the next move is the client's, and `limits.body-timeout` is running.
    pub(crate) fn is_paused(&self) -> bool {
        self.is_awaited.get() && !self.may_pause.get()
    }

    pub(crate) fn has_ended(&self) -> bool {
        self.has_ended.get()
    }

    /// Call when time has run out. A conversation stays open, so its client is at fault only if it
    /// has said nothing yet.
    pub(crate) fn blame_if_silent(&self) {
        if self.is_awaited.get() && self.progressed_at.get().is_none() && self.fault.get().is_none()
        {
            self.fault.set(Some(Fault::Stalled));
        }
    }

    pub(super) fn stop_awaiting(&self) {
        self.is_awaited.set(false);
    }

    pub(crate) fn progressed_at(&self) -> Option<Instant> {
        self.progressed_at.get()
    }

    pub(crate) fn limit_size(&self, bytes: u64) {
        self.max_size.set(Some(
            self.max_size.get().map_or(bytes, |limit| limit.min(bytes)),
        ));
    }

    /// Lifts the limit on pauses, for a body that is one side of a conversation.
    pub(crate) fn allow_pauses(&self) {
        self.may_pause.set(true);
    }

    /// Whether an HTTP/1.1 connection has to close after a reply with this status, because the
    /// rest of the body will not be read.
    pub(crate) fn spoils_connection(&self, status: StatusCode) -> bool {
        self.fault.get().is_some()
            || match self.stage.get() {
                Stage::Settled => false,
                Stage::Unfinished => !status.is_success(),
                Stage::Abandoned => true,
            }
    }
}
