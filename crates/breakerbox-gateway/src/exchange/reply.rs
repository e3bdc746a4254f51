//! What a request comes to: a reply with what travels in its body, or the reason why there is none.

use std::pin::Pin;
use std::task::{Context, Poll};

use breakerbox::BulkheadPermit;
use breakerbox_tower::internals::BodyJudge;
use bytes::Bytes;
use http::HeaderMap;
use http_body::{Body, Frame, SizeHint};
use http_body_util::{BodyExt, Full};

use super::failure::Failure;
use crate::net::tunnel::Tunnel;

pub(crate) type Reply = http::Response<ReplyBody>;

pub(crate) type Answer = Result<Reply, Box<Failure>>;

/// The headers that the client will get, whichever way it went.
pub(crate) fn headers_of(answer: &mut Answer) -> &mut HeaderMap {
    match answer {
        Ok(reply) => reply.headers_mut(),
        Err(failure) => &mut failure.headers,
    }
}

type Polled = Option<Result<Frame<Bytes>, hyper::Error>>;

/// In a box, since a reply is moved at each filter on its way out.
pub(crate) struct ReplyBody(Box<Parts<dyn Body<Data = Bytes, Error = hyper::Error> + Unpin>>);

struct Parts<B: ?Sized> {
    /// Most replies have one judge at most, which then takes no allocation.
    judge: Option<BodyJudge>,
    more_judges: Vec<BodyJudge>,
    slots: Vec<BulkheadPermit>,
    tunnel: Option<Box<Tunnel>>,
    source: B,
}

impl ReplyBody {
    pub(crate) fn new(
        source: impl Body<Data = Bytes, Error = hyper::Error> + Unpin + 'static,
    ) -> Self {
        Self(Box::new(Parts {
            judge: None,
            more_judges: Vec::new(),
            slots: Vec::new(),
            tunnel: None,
            source,
        }))
    }

    pub(crate) fn whole(bytes: impl Into<Bytes>) -> Self {
        Self::new(Full::new(bytes.into()).map_err(|never| match never {}))
    }

    pub(crate) fn add_judge(&mut self, judge: BodyJudge) {
        if let Some(earlier) = self.0.judge.replace(judge) {
            self.0.more_judges.push(earlier);
        }
    }

    /// Shows the breakers what `poll_frame` gave. That is left to the reader, which knows whether
    /// an error is the upstream's fault.
    pub(crate) fn show_judges(&mut self, polled: &Polled) {
        let is_over = self.is_end_stream();
        for judge in self.0.judge.iter_mut().chain(&mut self.0.more_judges) {
            judge.observe(polled, is_over);
        }
    }

    /// The bulkheads' slots, which are kept until the body has been sent or dropped.
    pub(crate) fn slots(&mut self) -> &mut Vec<BulkheadPermit> {
        &mut self.0.slots
    }

    /// The upstream's end of a WebSocket.
    pub(crate) fn tunnel(&mut self) -> &mut Option<Box<Tunnel>> {
        &mut self.0.tunnel
    }
}

impl Default for ReplyBody {
    fn default() -> Self {
        Self::whole(Bytes::new())
    }
}

impl Body for ReplyBody {
    type Data = Bytes;
    type Error = hyper::Error;

    fn poll_frame(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Polled> {
        Pin::new(&mut self.0.source).poll_frame(cx)
    }

    fn is_end_stream(&self) -> bool {
        self.0.source.is_end_stream()
    }

    fn size_hint(&self) -> SizeHint {
        self.0.source.size_hint()
    }
}
