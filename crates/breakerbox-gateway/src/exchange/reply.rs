//! What a request comes to: a reply with what travels in its body, or the reason why there is none.

use std::pin::Pin;
use std::rc::Rc;
use std::sync::Arc;
use std::task::{Context, Poll, ready};
use std::time::Duration;

use breakerbox::BulkheadPermit;
use breakerbox_tower::BoxError;
use breakerbox_tower::internals::BodyJudge;
use bytes::Bytes;
use http::HeaderMap;
use http_body::{Body, Frame, SizeHint};
use http_body_util::{BodyExt, Full};
use tokio::time::Instant;

use super::blame::Blame;
use super::download::Download;
use super::failure::Failure;
use super::state::Exchange;
use super::witnesses::Witnesses;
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

type Polled = Option<Result<Frame<Bytes>, BoxError>>;

/// In a box, since a reply is moved at each filter on its way out.
pub(crate) struct ReplyBody(Box<Parts<dyn Body<Data = Bytes, Error = hyper::Error> + Unpin>>);

struct Parts<B: ?Sized> {
    /// Most replies have one judge at most, which then takes no allocation.
    judge: Option<Judge>,
    more_judges: Vec<Judge>,
    spares_later_judges: bool,
    /// `None` for a body of the gateway's own.
    download: Option<Download>,
    slots: Vec<BulkheadPermit>,
    tunnel: Option<Box<Tunnel>>,
    source: B,
}

struct Judge {
    body: BodyJudge,
    /// `None` if no failure in the body counts for this breaker.
    witnesses: Option<Arc<Witnesses>>,
    /// Until then it is shown only the end.
    probation_end: Option<Instant>,
}

impl ReplyBody {
    pub(crate) fn new(
        source: impl Body<Data = Bytes, Error = hyper::Error> + Unpin + 'static,
    ) -> Self {
        Self(Box::new(Parts {
            judge: None,
            more_judges: Vec::new(),
            spares_later_judges: false,
            download: None,
            slots: Vec::new(),
            tunnel: None,
            source,
        }))
    }

    pub(crate) fn whole(bytes: impl Into<Bytes>) -> Self {
        Self::new(Full::new(bytes.into()).map_err(|never| match never {}))
    }

    /// Marks it as an upstream's, which may be silent for `idle_limit`.
    pub(crate) fn watch(&mut self, exchange: &Rc<Exchange>, idle_limit: Option<Duration>) {
        self.0.download = Some(Download::new(exchange, idle_limit));
    }

    /// Keeps a failure in it from the breakers further out: its instance has siblings that serve.
    pub(crate) fn spare_later_judges(&mut self) {
        self.0.spares_later_judges = true;
    }

    pub(super) fn add_judge(
        &mut self,
        body: BodyJudge,
        witnesses: &Arc<Witnesses>,
        probation_end: Option<Instant>,
    ) {
        let witnesses = (!self.0.spares_later_judges).then(|| Arc::clone(witnesses));
        let judge = Judge {
            body,
            witnesses,
            probation_end,
        };
        if let Some(earlier) = self.0.judge.replace(judge) {
            self.0.more_judges.push(earlier);
        }
    }

    /// Shows the breakers what `poll_frame` gave, unless it is a failure that is not the upstream's.
    pub(crate) fn show_judges(&mut self, polled: &Polled) {
        let (is_over, parts) = (self.is_end_stream(), &mut *self.0);
        let goes_on = !is_over && matches!(polled, Some(Ok(frame)) if frame.is_data());
        for judge in parts.judge.iter_mut().chain(&mut parts.more_judges) {
            if goes_on && judge.probation_end.is_some_and(|end| Instant::now() < end) {
                continue;
            }
            let (body, witnesses) = (&mut judge.body, &judge.witnesses);
            let counts = |(download, witnesses): (&Download, &Witnesses)| {
                let exchange = &download.exchange;
                !download.is_held_up()
                    && Blame::of_failure(exchange) == Blame::Upstream
                    && Blame::Upstream.among(witnesses, exchange) == Blame::Upstream
            };
            let evidence = parts.download.as_ref().zip(witnesses.as_deref());
            if body.would_fail(polled, is_over) && !evidence.is_some_and(counts) {
                *body = BodyJudge::default();
            }
            body.observe(polled, is_over);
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

/// Clients that leave before the idle limit must not hide a stall.
impl Drop for ReplyBody {
    fn drop(&mut self) {
        let parts = &mut *self.0;
        if let Some(download) = &mut parts.download
            && parts
                .source
                .size_hint()
                .exact()
                .is_some_and(|left| left > 0)
            && download.is_silent()
        {
            let polled = stall(download);
            self.show_judges(&polled);
        }
    }
}

fn stall(download: &mut Download) -> Polled {
    download.forget_pauses();
    Some(Err("the upstream's body stalled".into()))
}

impl Default for ReplyBody {
    fn default() -> Self {
        Self::whole(Bytes::new())
    }
}

impl Body for ReplyBody {
    type Data = Bytes;
    type Error = BoxError;

    fn poll_frame(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Polled> {
        let parts = &mut *self.0;
        let polled = Pin::new(&mut parts.source).poll_frame(cx);
        match &mut parts.download {
            Some(download) if polled.is_pending() => {
                ready!(download.poll_stalled(cx));
                return Poll::Ready(stall(download));
            }
            Some(download) if !parts.source.is_end_stream() => download.note_frame(),
            _ => {}
        }
        polled.map_err(BoxError::from)
    }

    fn is_end_stream(&self) -> bool {
        self.0.source.is_end_stream()
    }

    fn size_hint(&self) -> SizeHint {
        self.0.source.size_hint()
    }
}
