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

/// A claim on the body; the default is an empty one. Nothing is read until an attempt has a
/// connection, and nothing is recorded unless another claim exists by then.
#[derive(Clone, Default)]
pub(crate) struct RequestBody(Option<Rc<Shared>>);

struct Shared {
    source: RefCell<Source>,
    length: Option<u64>,
    exchange: Rc<Exchange>,
}

enum Source {
    Unread(ClientBody),
    Recorded(Replay<ClientBody>),
    Spent,
}

impl RequestBody {
    pub(super) fn new(incoming: Incoming, awaits_continue: bool, exchange: &Rc<Exchange>) -> Self {
        Self((!incoming.is_end_stream()).then(|| {
            let length = incoming.size_hint().exact();
            let source = Source::Unread(ClientBody::new(incoming, awaits_continue, exchange));
            Rc::new(Shared {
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

    /// Whether another attempt could follow one that has ended.
    pub(crate) fn can_be_resent(&self) -> bool {
        self.0
            .as_ref()
            .is_none_or(|shared| match &*shared.source.borrow() {
                Source::Unread(_) => true,
                Source::Recorded(replay) => replay.is_intact(),
                Source::Spent => false,
            })
    }

    /// Whether another attempt could run beside one that goes on.
    pub(crate) fn can_be_duplicated(&self) -> bool {
        self.0
            .as_ref()
            .is_none_or(|shared| match &*shared.source.borrow() {
                Source::Unread(_) => {
                    let limit = shared.exchange.rules.limits.replay_per_request;
                    shared.length.is_some_and(|length| length <= limit as u64)
                }
                Source::Recorded(replay) => replay.is_repeatable(),
                Source::Spent => false,
            })
    }

    /// The body from its start, unless an earlier attempt took more than could be kept.
    pub(crate) fn for_attempt(self) -> Option<AttemptBody> {
        self.can_be_resent().then_some(AttemptBody {
            claim: self,
            reading: None,
        })
    }

    fn open(self) -> Option<Box<Reading>> {
        let shared = self.0?;
        let mut source = shared.source.borrow_mut();
        let body = match std::mem::replace(&mut *source, Source::Spent) {
            Source::Unread(body) if Rc::strong_count(&shared) == 1 => ReplayBody::from(body),
            Source::Unread(body) => {
                let rules = &shared.exchange.rules;
                let (replay, first) = Replay::new(
                    body,
                    rules.limits.replay_per_request,
                    Some(&rules.replay_budget),
                );
                *source = Source::Recorded(replay);
                first
            }
            Source::Recorded(replay) => {
                let again = replay.again()?;
                *source = Source::Recorded(replay);
                again
            }
            Source::Spent => return None,
        };
        Some(Box::new(Reading {
            body,
            exchange: Rc::clone(&shared.exchange),
        }))
    }
}

/// The body as one attempt sends it. It stays a claim until it is first read.
pub(crate) struct AttemptBody {
    claim: RequestBody,
    reading: Option<Box<Reading>>,
}

impl AttemptBody {
    /// For a request of which nothing was sent.
    pub(crate) fn into_claim(self) -> RequestBody {
        self.claim
    }
}

struct Reading {
    body: ReplayBody<ClientBody>,
    exchange: Rc<Exchange>,
}

impl Drop for Reading {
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
        if !self.claim.is_empty() {
            self.reading = Some(
                std::mem::take(&mut self.claim)
                    .open()
                    .ok_or("another attempt has taken the body")?,
            );
        }
        self.reading.as_mut().map_or(Poll::Ready(None), |reading| {
            Pin::new(&mut reading.body).poll_frame(cx)
        })
    }

    fn is_end_stream(&self) -> bool {
        self.reading
            .as_ref()
            .map_or(self.claim.is_empty(), |reading| {
                reading.body.is_end_stream()
            })
    }

    fn size_hint(&self) -> SizeHint {
        match &self.reading {
            Some(reading) => reading.body.size_hint(),
            None => self
                .claim
                .length()
                .map(SizeHint::with_exact)
                .unwrap_or_default(),
        }
    }
}
