//! Request bodies that can be sent again.

mod budget;
mod recording;
mod upload;

use std::pin::Pin;
use std::sync::{Arc, Mutex};
use std::task::{Context, Poll};

use bytes::{Buf, Bytes};
use http_body::{Body, Frame, SizeHint};
use pin_project_lite::pin_project;

use crate::BoxError;
use budget::Buffer;
pub use budget::ReplayBudget;
use recording::{Position, Recording, lock};
pub(crate) use upload::UploadStatus;

/// Gives out a request's body again for each further attempt.
///
/// Drop the `Replay` once no attempt can follow. Recording then stops, and the memory is freed as
/// soon as the last attempt has read it.
pub struct Replay<B>(ReplaySource<B>);

enum ReplaySource<B> {
    Empty,
    Nothing,
    Recording(Arc<Mutex<Recording<B>>>),
}

impl<B: Body<Error: Into<BoxError>>> Replay<B> {
    /// Returns the first attempt's body, which streams while up to `limit` bytes are recorded.
    /// A body for which the limit or the budget is too small is still sent whole, but only once.
    /// Nothing is allocated for an empty body, or for a body that is known to be too long.
    pub fn new(body: B, limit: usize, budget: Option<&ReplayBudget>) -> (Self, ReplayBody<B>) {
        if body.is_end_stream() {
            return (Self(ReplaySource::Empty), ReplayBody::default());
        }
        let size = body.size_hint();
        let mut buffer = Buffer::new(limit, budget);
        if !usize::try_from(size.lower()).is_ok_and(|least| buffer.reserve(least)) {
            return (Self(ReplaySource::Nothing), ReplayBody::from(body));
        }
        let mut recording = Recording::new(body, buffer, size.exact().is_some());
        let position = recording.add_reader();
        let recording = Arc::new(Mutex::new(recording));
        let first = ReplayBody::reading(&recording, position);
        (Self(ReplaySource::Recording(recording)), first)
    }
}

impl<B> Replay<B> {
    /// The body from its start, or `None` unless the recording [is intact](Self::is_intact).
    ///
    /// If the body [is repeatable](Self::is_repeatable), earlier attempts can keep reading beside the
    /// new attempt. Otherwise they get an error, and the new attempt takes over the rest of the stream.
    pub fn again(&self) -> Option<ReplayBody<B>> {
        match &self.0 {
            ReplaySource::Empty => Some(ReplayBody::default()),
            ReplaySource::Nothing => None,
            ReplaySource::Recording(shared) => {
                let mut recording = lock(shared);
                let position = recording.is_intact().then(|| recording.add_reader())?;
                Some(ReplayBody::reading(shared, position))
            }
        }
    }

    /// Whether all that attempts have read so far was kept.
    pub fn is_intact(&self) -> bool {
        self.ask(Recording::is_intact)
    }

    /// Whether the recording is intact, and another attempt would cut off no stream. That holds if
    /// the body's length is known to fit, if the body has ended, or if the earlier attempts ended
    /// without reading.
    pub fn is_repeatable(&self) -> bool {
        self.ask(Recording::is_repeatable)
    }

    fn ask(&self, question: fn(&Recording<B>) -> bool) -> bool {
        match &self.0 {
            ReplaySource::Empty => true,
            ReplaySource::Nothing => false,
            ReplaySource::Recording(shared) => question(&lock(shared)),
        }
    }
}

impl<B> Drop for Replay<B> {
    fn drop(&mut self) {
        if let ReplaySource::Recording(shared) = &self.0 {
            lock(shared).forbid_restart();
        }
    }
}

opaque_debug!(Replay<B>);

pin_project! {
    /// The request body of one attempt: the caller's bytes and trailers, with their length if that
    /// was known. It streams, so a request is never held back to be buffered.
    pub struct ReplayBody<B> {
        #[pin]
        source: BodySource<B>,
        upload: UploadStatus,
    }
}

pin_project! {
    #[project = BodySourceProjection]
    enum BodySource<B> {
        Empty,
        Once { #[pin] body: B },
        Recorded { reader: RecordingReader<B> },
    }
}

struct RecordingReader<B> {
    recording: Arc<Mutex<Recording<B>>>,
    position: Position,
}

impl<B> Drop for RecordingReader<B> {
    fn drop(&mut self) {
        lock(&self.recording).remove_reader();
    }
}

impl<B> ReplayBody<B> {
    fn of(source: BodySource<B>) -> Self {
        let upload = UploadStatus::default();
        Self { source, upload }
    }

    /// Reports this body's errors and waits to `upload`.
    pub(crate) fn reporting_to(mut self, upload: &UploadStatus) -> Self {
        self.upload = upload.clone();
        self
    }

    fn reading(recording: &Arc<Mutex<Recording<B>>>, position: Position) -> Self {
        let reader = RecordingReader {
            recording: Arc::clone(recording),
            position,
        };
        Self::of(BodySource::Recorded { reader })
    }
}

/// A body that is passed through, and not recorded.
impl<B> From<B> for ReplayBody<B> {
    fn from(body: B) -> Self {
        Self::of(BodySource::Once { body })
    }
}

/// An empty body.
impl<B> Default for ReplayBody<B> {
    fn default() -> Self {
        Self::of(BodySource::Empty)
    }
}

impl<B: Body<Error: Into<BoxError>>> Body for ReplayBody<B> {
    type Data = Bytes;
    type Error = BoxError;

    fn poll_frame(
        self: Pin<&mut Self>,
        cx: &mut Context<'_>,
    ) -> Poll<Option<Result<Frame<Bytes>, BoxError>>> {
        let this = self.project();
        let polled = match this.source.project() {
            BodySourceProjection::Empty => Poll::Ready(None),
            BodySourceProjection::Once { body } => {
                body.poll_frame(cx).map_ok(into_bytes).map_err(Into::into)
            }
            BodySourceProjection::Recorded { reader } => {
                lock(&reader.recording).poll_frame(&mut reader.position, cx)
            }
        };
        this.upload.observe(&polled);
        polled
    }

    fn is_end_stream(&self) -> bool {
        match &self.source {
            BodySource::Empty => true,
            BodySource::Once { body } => body.is_end_stream(),
            BodySource::Recorded { reader } => {
                lock(&reader.recording).is_end_stream(&reader.position)
            }
        }
    }

    fn size_hint(&self) -> SizeHint {
        match &self.source {
            BodySource::Empty => SizeHint::with_exact(0),
            BodySource::Once { body } => body.size_hint(),
            BodySource::Recorded { reader } => lock(&reader.recording).size_hint(&reader.position),
        }
    }
}

opaque_debug!(ReplayBody<B>);

/// Copies nothing if the data is `Bytes` already.
fn into_bytes(frame: Frame<impl Buf>) -> Frame<Bytes> {
    frame.map_data(|mut data| data.copy_to_bytes(data.remaining()))
}
