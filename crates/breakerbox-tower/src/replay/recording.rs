//! One body, what has been read of it, and the attempts that read it.

use std::pin::Pin;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::task::{Context, Poll, Wake, Waker, ready};

use bytes::{Buf, Bytes};
use http::HeaderMap;
use http_body::{Body, Frame, SizeHint};

use super::budget::Buffer;
use super::into_bytes;
use crate::BoxError;

/// The most that is copied out of the buffer for one frame.
const MAX_CHUNK: usize = 64 * 1024;

type PolledFrame = Poll<Option<Result<Frame<Bytes>, BoxError>>>;

pub(super) struct Recording<B> {
    source: Pin<Box<B>>,
    progress: SourceState,
    /// All bytes taken from the source. `None` once they exceed the limit, or no attempt can need
    /// them again.
    buffer: Option<Buffer>,
    taken: u64,
    trailers: Option<HeaderMap>,
    /// Whether the length was known, and room for all of it was reserved.
    is_reserved: bool,
    may_restart: bool,
    readers: usize,
    /// Counts how often a new reader has cut off the earlier readers. Only readers of this round
    /// may read.
    round: u64,
    waiting: Arc<WaitingReaders>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum SourceState {
    Streaming,
    Ended,
    Failed,
}

/// How far one reader has come.
pub(super) struct Position {
    round: u64,
    offset: u64,
    has_trailers: bool,
}

pub(super) fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

impl<B> Recording<B> {
    pub(super) fn is_intact(&self) -> bool {
        self.buffer.is_some() && self.progress != SourceState::Failed
    }

    /// Whether the whole body is sure to fit in the buffer.
    fn fits(&self) -> bool {
        self.is_reserved || self.progress == SourceState::Ended
    }

    pub(super) fn is_repeatable(&self) -> bool {
        self.is_intact() && (self.fits() || (self.readers == 0 && self.taken == 0))
    }

    pub(super) fn add_reader(&mut self) -> Position {
        if !self.fits() && self.readers > 0 {
            // An earlier reader could take the chunk that overflows the buffer, and the new reader
            // would never get that chunk.
            self.round += 1;
            self.waiting.wake_by_ref();
        }
        self.readers += 1;
        Position {
            round: self.round,
            offset: 0,
            has_trailers: false,
        }
    }

    pub(super) fn remove_reader(&mut self) {
        self.readers -= 1;
    }

    pub(super) fn forbid_restart(&mut self) {
        self.may_restart = false;
    }
}

impl<B: Body<Error: Into<BoxError>>> Recording<B> {
    pub(super) fn new(source: B, buffer: Buffer, is_reserved: bool) -> Self {
        Self {
            source: Box::pin(source),
            progress: SourceState::Streaming,
            buffer: Some(buffer),
            taken: 0,
            trailers: None,
            is_reserved,
            may_restart: true,
            readers: 0,
            round: 0,
            waiting: Arc::default(),
        }
    }

    pub(super) fn poll_frame(&mut self, at: &mut Position, cx: &mut Context<'_>) -> PolledFrame {
        let fail = |why: &str| Poll::Ready(Some(Err(why.into())));
        if at.round != self.round {
            return fail("the request body has gone to a later attempt");
        }
        if at.offset < self.taken {
            let Some(buffer) = &self.buffer else {
                return fail("the request body is longer than it declared");
            };
            let rest = &buffer.bytes()[at.offset as usize..];
            let chunk = Bytes::copy_from_slice(&rest[..rest.len().min(MAX_CHUNK)]);
            at.offset += chunk.len() as u64;
            return Poll::Ready(Some(Ok(Frame::data(chunk))));
        }
        if !self.may_restart && self.readers == 1 {
            self.buffer = None;
        }
        match self.progress {
            SourceState::Streaming => self.poll_source(at, cx),
            SourceState::Failed => fail("the request body failed in another attempt"),
            SourceState::Ended if std::mem::replace(&mut at.has_trailers, true) => {
                Poll::Ready(None)
            }
            SourceState::Ended => Poll::Ready(self.trailers.clone().map(Frame::trailers).map(Ok)),
        }
    }

    fn poll_source(&mut self, at: &mut Position, cx: &mut Context<'_>) -> PolledFrame {
        self.waiting.add(cx.waker());
        let everyone = Waker::from(Arc::clone(&self.waiting));
        let cx = &mut Context::from_waker(&everyone);
        // If the source panics, the state stays `Failed`, so that no attempt takes half a body for
        // the whole.
        self.progress = SourceState::Failed;
        let polled = self.source.as_mut().poll_frame(cx);
        self.progress = SourceState::Streaming;
        let frame = match ready!(polled) {
            Some(Ok(frame)) => into_bytes(frame),
            Some(Err(error)) => {
                self.progress = SourceState::Failed;
                self.buffer = None;
                return Poll::Ready(Some(Err(error.into())));
            }
            None => {
                self.progress = SourceState::Ended;
                return Poll::Ready(None);
            }
        };
        if let Some(chunk) = frame.data_ref() {
            self.taken += chunk.remaining() as u64;
            at.offset = self.taken;
            self.buffer.take_if(|buffer| !buffer.push(chunk));
        }
        if let Some(trailers) = frame.trailers_ref() {
            self.trailers = Some(trailers.clone());
            at.has_trailers = true;
        }
        if frame.is_trailers() || self.source.is_end_stream() {
            self.progress = SourceState::Ended;
        }
        Poll::Ready(Some(Ok(frame)))
    }

    pub(super) fn is_end_stream(&self, at: &Position) -> bool {
        self.progress == SourceState::Ended
            && at.round == self.round
            && at.offset == self.taken
            && (at.has_trailers || self.trailers.is_none())
    }

    /// The hint is the same for every attempt. A body of unknown length gets no length from being
    /// recorded, because HTTP/1.1 would then drop its trailers.
    pub(super) fn size_hint(&self, at: &Position) -> SizeHint {
        let behind = self.taken - at.offset;
        let ahead = match self.progress {
            SourceState::Streaming => self.source.size_hint().exact(),
            SourceState::Ended => Some(0),
            SourceState::Failed => None,
        };
        match ahead {
            Some(ahead) if self.is_reserved => SizeHint::with_exact(behind.saturating_add(ahead)),
            _ => SizeHint::new(),
        }
    }
}

/// The readers that wait for the source, which itself remembers only one waker.
#[derive(Default)]
struct WaitingReaders(Mutex<Vec<Waker>>);

impl WaitingReaders {
    fn add(&self, waker: &Waker) {
        let mut wakers = lock(&self.0);
        if !wakers.iter().any(|known| known.will_wake(waker)) {
            wakers.push(waker.clone());
        }
    }
}

impl Wake for WaitingReaders {
    fn wake(self: Arc<Self>) {
        self.wake_by_ref();
    }

    fn wake_by_ref(self: &Arc<Self>) {
        let wakers = std::mem::take(&mut *lock(&self.0));
        wakers.into_iter().for_each(Waker::wake);
    }
}
