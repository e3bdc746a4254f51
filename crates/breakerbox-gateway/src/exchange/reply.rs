//! The answer to a request: a reply, whose body carries the request's permits, or a failure.

use std::pin::Pin;
use std::rc::Rc;
use std::task::{Context, Poll};

use breakerbox::BulkheadPermit;
use breakerbox_tower::BoxError;
use breakerbox_tower::internals::{Blame, HttpAttempt, ResponseHead};
use bytes::Bytes;
use http::HeaderMap;
use http_body::{Body, SizeHint};
use http_body_util::{BodyExt, Full};

use super::body_judge::{FollowedCall, Polled};
use super::download::{Download, IdleLimits};
use super::failure::Failure;
use super::state::Exchange;
use crate::ending::{AttemptResult, FailureKind};
use crate::judge::Part;
use crate::net::tunnel::Tunnel;

pub(crate) type Reply = http::Response<ReplyBody>;

pub(crate) type Answer = Result<Reply, Box<Failure>>;

/// The headers that the client will get, whether the answer is a reply or a failure.
pub(crate) fn headers_of(answer: &mut Answer) -> &mut HeaderMap {
    match answer {
        Ok(reply) => reply.headers_mut(),
        Err(failure) => &mut failure.headers,
    }
}

/// Describes the answer for a classifier. The client's delays and deadline are not filled in.
pub(crate) fn attempt_of(answer: &Answer) -> HttpAttempt<'_> {
    let head = answer.as_ref().map(ResponseHead::of);
    HttpAttempt::new(head.map_err(|it| it.kind.fault()))
}

/// The answer as logs and traces show it.
pub(crate) fn result_of(answer: &Answer) -> AttemptResult {
    match answer {
        Ok(reply) => {
            let code = AttemptResult::of_grpc(reply.headers()).filter(|_| reply.status() == 200);
            code.unwrap_or(AttemptResult::Status(reply.status().as_u16()))
        }
        Err(failure) => AttemptResult::Failed(failure.kind),
    }
}

/// Whether the failure was charged to an instance whose siblings succeed. The outer breakers then ignore the
/// failure.
pub(crate) fn is_instances_fault(answer: &mut Answer) -> &mut bool {
    match answer {
        Ok(reply) => &mut reply.body_mut().0.is_instances_fault,
        Err(failure) => &mut failure.is_instances_fault,
    }
}

/// A reply's body. It is boxed, since each filter moves the reply on its way out.
pub(crate) struct ReplyBody(Box<BodyParts<dyn Body<Data = Bytes, Error = BoxError> + Unpin>>);

struct BodyParts<B: ?Sized> {
    /// The calls that the body can still fail, the innermost first.
    calls: Vec<FollowedCall>,
    is_instances_fault: bool,
    /// Whether all of the body is in memory, so that it cannot fail.
    is_whole: bool,
    /// This is `None` for a body that the gateway has made itself.
    download: Option<Download>,
    slots: Vec<BulkheadPermit>,
    tunnel: Option<Box<Tunnel>>,
    source: B,
}

impl ReplyBody {
    pub(crate) fn new(source: impl Body<Data = Bytes, Error = BoxError> + Unpin + 'static) -> Self {
        Self(Box::new(BodyParts {
            calls: Vec::new(),
            is_instances_fault: false,
            is_whole: false,
            download: None,
            slots: Vec::new(),
            tunnel: None,
            source,
        }))
    }

    pub(crate) fn whole(bytes: impl Into<Bytes>) -> Self {
        let mut body = Self::new(Full::new(bytes.into()).map_err(|never| match never {}));
        body.0.is_whole = true;
        body
    }

    pub(super) fn is_whole(&self) -> bool {
        self.0.is_whole
    }

    /// The empty body of a 101, which carries the connection to the upstream.
    pub(crate) fn of_tunnel(tunnel: Tunnel) -> Self {
        let mut body = Self::default();
        body.0.tunnel = Some(Box::new(tunnel));
        body
    }

    /// Marks the body as coming from an upstream, whose silences have these limits.
    pub(crate) fn watch(&mut self, exchange: &Rc<Exchange>, limits: IdleLimits) {
        self.0.download = Some(Download::new(exchange, limits));
    }

    /// Has the body dropped as soon as its client leaves.
    pub(super) fn cancel_on_disconnect(&mut self) {
        if let Some(download) = &mut self.0.download {
            download.limits.without_client = None;
        }
    }

    /// Whether the upstream is silent, and a breaker must learn how that silence ends even if the client leaves.
    pub(crate) fn outlives_client(&self) -> bool {
        let is_silent =
            |it: &Download| it.waits_for_upstream() && it.limits.without_client.is_some();
        self.0.download.as_ref().is_some_and(is_silent)
            && self.0.calls.iter().any(FollowedCall::has_permit)
    }

    /// Waits for the next frame after the client has left. The wait takes none of the bulkheads' slots.
    pub(crate) async fn end_of_silence(&mut self) -> Polled {
        self.0.slots.clear();
        if let Some(Download { limits, .. }) = &mut self.0.download {
            limits.with_client = limits.without_client;
        }
        let polled = self.frame().await;
        let has_stalled = self.0.download.as_ref().is_some_and(|it| it.has_stalled);
        for followed in &self.0.calls {
            followed.call.note_end_of_silence(has_stalled);
        }
        polled
    }

    /// Stands in for [`end_of_silence`](Self::end_of_silence) when the gateway cannot wait for one more body. If the
    /// endpoint's other silent bodies are stalling, this body stalls now, and its error is returned.
    pub(crate) fn presume_stall(&mut self) -> Option<BoxError> {
        let is_likely = self.0.calls.iter().any(|it| it.call.is_likely_to_stall());
        let download = self.0.download.as_mut().filter(|_| is_likely)?;
        Some(download.stall())
    }

    /// The reason to report if the body has failed.
    pub(crate) fn failure(&self) -> FailureKind {
        (self.0.download.as_ref()).map_or(FailureKind::Reset, Download::failure)
    }

    /// Whether the gateway has made the body itself.
    pub(crate) fn is_own(&self) -> bool {
        self.0.download.is_none()
    }

    pub(super) fn add_call(&mut self, call: FollowedCall) {
        if !self.is_end_stream() {
            self.0.calls.push(call);
        }
    }

    /// Passes the result of `poll_frame` to the judges of the calls that the body can still fail.
    pub(crate) fn show_judges(&mut self, polled: &Polled) {
        let parts = &mut *self.0;
        for call in &mut parts.calls {
            let is_upstreams =
                |it: &&Download| !parts.is_instances_fault && it.blame() == Blame::Server;
            let part = call.observe(polled, &parts.source, || {
                (parts.download.as_ref().filter(is_upstreams)).map(Download::failure)
            });
            parts.is_instances_fault |= part == Some(Part::Instance);
        }
    }

    /// The bulkheads' slots, which are kept until the body has been sent or dropped.
    pub(crate) fn slots(&mut self) -> &mut Vec<BulkheadPermit> {
        &mut self.0.slots
    }

    /// The connection to the upstream, if the reply accepts a WebSocket.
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
    type Error = BoxError;

    fn poll_frame(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Polled> {
        let parts = &mut *self.0;
        let polled = Pin::new(&mut parts.source).poll_frame(cx);
        match &mut parts.download {
            Some(download) if polled.is_pending() => {
                return download.poll_stalled(cx).map(|error| Some(Err(error)));
            }
            Some(download) if !parts.source.is_end_stream() => download.note_frame(),
            _ => {}
        }
        polled
    }

    fn is_end_stream(&self) -> bool {
        self.0.source.is_end_stream()
    }

    fn size_hint(&self) -> SizeHint {
        self.0.source.size_hint()
    }
}
