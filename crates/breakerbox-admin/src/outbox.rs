//! Large replies that viewers have yet to collect.
//!
//! A scrape can be tens of megabytes, and a viewer that stops reading would hold on to all of it.
//! So connections get copies of small pieces, and the oldest replies are dropped to make room.

use std::collections::VecDeque;
use std::io;
use std::pin::Pin;
use std::sync::{Arc, Mutex, Weak};
use std::task::{Context, Poll};

use bytes::{Buf, Bytes};
use http_body::{Body, Frame, SizeHint};

use crate::lock;

const PIECE_BYTES: usize = 64 * 1024;
const MAX_BYTES: usize = 64 * 1024 * 1024;
/// The newest replies stay whatever their size, so that scrapers of a huge registry can overlap.
const ALWAYS_KEPT: usize = 4;

/// What is left of a reply, or `None` once it has been dropped.
type Rest = Mutex<Option<Bytes>>;

#[derive(Default)]
pub(crate) struct Outbox {
    /// Oldest first, each with its full size.
    replies: Mutex<VecDeque<(usize, Weak<Rest>)>>,
}

impl Outbox {
    pub(crate) fn post(&self, content: Bytes) -> Delivery {
        let size = content.len();
        let rest = Arc::new(Mutex::new(Some(content)));
        let mut replies = lock(&self.replies);
        replies.retain(|(_, rest)| rest.strong_count() > 0);
        replies.push_back((size, Arc::downgrade(&rest)));
        let mut total: usize = replies.iter().map(|(size, _)| size).sum();
        while total > MAX_BYTES
            && replies.len() > ALWAYS_KEPT
            && let Some((size, oldest)) = replies.pop_front()
        {
            total -= size;
            if let Some(oldest) = oldest.upgrade() {
                *lock(&oldest) = None;
            }
        }
        Delivery { rest, left: size }
    }
}

/// The body of a reply in the outbox.
pub(crate) struct Delivery {
    rest: Arc<Rest>,
    left: usize,
}

impl Body for Delivery {
    type Data = Bytes;
    type Error = io::Error;

    fn poll_frame(
        mut self: Pin<&mut Self>,
        _: &mut Context<'_>,
    ) -> Poll<Option<io::Result<Frame<Bytes>>>> {
        let length = self.left.min(PIECE_BYTES);
        if length == 0 {
            return Poll::Ready(None);
        }
        let piece = lock(&self.rest).as_mut().map(|rest| {
            // A slice would keep the whole reply alive.
            let piece = Bytes::copy_from_slice(&rest[..length]);
            rest.advance(length);
            Frame::data(piece)
        });
        self.left -= length;
        let dropped = || io::Error::other("the viewer was too slow, and its reply was dropped");
        Poll::Ready(Some(piece.ok_or_else(dropped)))
    }

    fn is_end_stream(&self) -> bool {
        self.left == 0
    }

    fn size_hint(&self) -> SizeHint {
        SizeHint::with_exact(self.left as u64)
    }
}
