//! Large replies that viewers have yet to read.
//!
//! A scrape can be tens of megabytes, and a viewer that stops reading would hold on to all of it.
//! So connections get copies of small chunks, and the oldest replies are dropped to make room.

use std::collections::VecDeque;
use std::io;
use std::pin::Pin;
use std::sync::{Arc, Mutex, Weak};
use std::task::{Context, Poll};

use bytes::{Buf, Bytes};
use http_body::{Body, Frame, SizeHint};

use crate::lock::lock;

const CHUNK_BYTES: usize = 64 * 1024;
const MAX_BYTES: usize = 64 * 1024 * 1024;
/// The newest replies stay whatever their size, so that scrapers of a huge registry can overlap.
const ALWAYS_KEPT: usize = 4;

/// What is left of a reply, or `None` once it has been dropped.
type Unsent = Mutex<Option<Bytes>>;

#[derive(Default)]
pub(crate) struct PendingReplies {
    /// Oldest first, each with its full size.
    replies: Mutex<VecDeque<(usize, Weak<Unsent>)>>,
}

impl PendingReplies {
    pub(crate) fn add(&self, content: Bytes) -> PendingBody {
        let size = content.len();
        let unsent = Arc::new(Mutex::new(Some(content)));
        let mut replies = lock(&self.replies);
        replies.retain(|(_, unsent)| unsent.strong_count() > 0);
        replies.push_back((size, Arc::downgrade(&unsent)));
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
        PendingBody { unsent, left: size }
    }
}

/// The body of a pending reply.
pub(crate) struct PendingBody {
    unsent: Arc<Unsent>,
    left: usize,
}

impl Body for PendingBody {
    type Data = Bytes;
    type Error = io::Error;

    fn poll_frame(
        mut self: Pin<&mut Self>,
        _: &mut Context<'_>,
    ) -> Poll<Option<io::Result<Frame<Bytes>>>> {
        let length = self.left.min(CHUNK_BYTES);
        if length == 0 {
            return Poll::Ready(None);
        }
        let chunk = lock(&self.unsent).as_mut().map(|unsent| {
            // A slice would keep the whole reply alive.
            let chunk = Bytes::copy_from_slice(&unsent[..length]);
            unsent.advance(length);
            Frame::data(chunk)
        });
        self.left -= length;
        let dropped = || io::Error::other("the viewer was too slow, and its reply was dropped");
        Poll::Ready(Some(chunk.ok_or_else(dropped)))
    }

    fn is_end_stream(&self) -> bool {
        self.left == 0
    }

    fn size_hint(&self) -> SizeHint {
        SizeHint::with_exact(self.left as u64)
    }
}
