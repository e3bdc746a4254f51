//! A request's body, which any number of attempts may ask for.

use std::cell::RefCell;
use std::pin::Pin;
use std::rc::Rc;
use std::task::{Context, Poll};

use breakerbox_tower::internals::Replay;
use breakerbox_tower::{BoxError, ReplayBody};
use bytes::Bytes;
use http_body::{Body, Frame, SizeHint};

use super::client_body::ClientBody;
use super::state::Exchange;
use crate::net::incoming::Incoming;

/// A handle to the request's body. The default is an empty body. Nothing is read until an attempt has a connection,
/// and the body is recorded only if another handle exists by then.
#[derive(Clone, Default)]
pub(crate) struct RequestBody(Option<Rc<SharedBody>>);

struct SharedBody {
    source: RefCell<BodyProgress>,
    length: Option<u64>,
    exchange: Rc<Exchange>,
}

enum BodyProgress {
    Unread(ClientBody),
    Recorded(Replay<ClientBody>),
    Spent,
}

impl RequestBody {
    pub(super) fn new(incoming: Incoming, awaits_continue: bool, exchange: &Rc<Exchange>) -> Self {
        Self((!incoming.is_end_stream()).then(|| {
            let length = incoming.size_hint().exact();
            let source = BodyProgress::Unread(ClientBody::new(incoming, awaits_continue, exchange));
            Rc::new(SharedBody {
                source: RefCell::new(source),
                length,
                exchange: Rc::clone(exchange),
            })
        }))
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.0.is_none()
    }

    /// The length that the client declared.
    pub(crate) fn length(&self) -> Option<u64> {
        self.0.as_ref().map_or(Some(0), |shared| shared.length)
    }

    /// Whether the body can be sent again after an attempt has ended.
    pub(crate) fn can_be_resent(&self) -> bool {
        self.0
            .as_ref()
            .is_none_or(|shared| match &*shared.source.borrow() {
                BodyProgress::Unread(_) => true,
                BodyProgress::Recorded(replay) => replay.is_intact(),
                BodyProgress::Spent => false,
            })
    }

    /// Whether the body can be sent by a second attempt while the first is still in flight.
    pub(crate) fn can_be_duplicated(&self) -> bool {
        self.0
            .as_ref()
            .is_none_or(|shared| match &*shared.source.borrow() {
                BodyProgress::Unread(_) => {
                    let limit = shared.exchange.rules.limits.replay_per_request;
                    shared.length.is_some_and(|length| length <= limit as u64)
                }
                BodyProgress::Recorded(replay) => replay.is_repeatable(),
                BodyProgress::Spent => false,
            })
    }

    /// The body from its start. Returns `None` if an earlier attempt has read more than could be recorded.
    pub(crate) fn for_attempt(self) -> Option<AttemptBody> {
        self.can_be_resent().then_some(AttemptBody {
            handle: self,
            reader: None,
        })
    }

    fn open(self) -> Option<Box<BodyReader>> {
        let shared = self.0?;
        let mut source = shared.source.borrow_mut();
        let body = match std::mem::replace(&mut *source, BodyProgress::Spent) {
            BodyProgress::Unread(body) if Rc::strong_count(&shared) == 1 => ReplayBody::from(body),
            BodyProgress::Unread(body) => {
                let rules = &shared.exchange.rules;
                let (replay, first) = Replay::new(
                    body,
                    rules.limits.replay_per_request,
                    Some(&rules.replay_budget),
                );
                *source = BodyProgress::Recorded(replay);
                first
            }
            BodyProgress::Recorded(replay) => {
                let again = replay.again()?;
                *source = BodyProgress::Recorded(replay);
                again
            }
            BodyProgress::Spent => return None,
        };
        Some(Box::new(BodyReader {
            body,
            exchange: Rc::clone(&shared.exchange),
        }))
    }
}

/// The body as one attempt sends it. Until the first read, it is only a handle that can be given back.
pub(crate) struct AttemptBody {
    handle: RequestBody,
    reader: Option<Box<BodyReader>>,
}

impl AttemptBody {
    /// Gives the handle back, for an attempt that has sent nothing.
    pub(crate) fn into_handle(self) -> RequestBody {
        self.handle
    }
}

struct BodyReader {
    body: ReplayBody<ClientBody>,
    exchange: Rc<Exchange>,
}

impl Drop for BodyReader {
    fn drop(&mut self) {
        self.exchange.upload.stop_awaiting();
    }
}

impl Body for AttemptBody {
    type Data = Bytes;
    type Error = BoxError;

    fn poll_frame(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
    ) -> Poll<Option<Result<Frame<Bytes>, BoxError>>> {
        if !self.handle.is_empty() {
            self.reader = Some(
                std::mem::take(&mut self.handle)
                    .open()
                    .ok_or("another attempt has taken the body")?,
            );
        }
        self.reader.as_mut().map_or(Poll::Ready(None), |reader| {
            Pin::new(&mut reader.body).poll_frame(cx)
        })
    }

    fn is_end_stream(&self) -> bool {
        self.reader
            .as_ref()
            .map_or(self.handle.is_empty(), |reader| reader.body.is_end_stream())
    }

    fn size_hint(&self) -> SizeHint {
        match &self.reader {
            Some(reader) => reader.body.size_hint(),
            None => self
                .handle
                .length()
                .map(SizeHint::with_exact)
                .unwrap_or_default(),
        }
    }
}
