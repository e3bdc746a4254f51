//! The permit that travels with a response body.
//!
//! A response is judged as early as it can be. If long ones were judged at their end, quick failures
//! would arrive minutes before any success, and a healthy circuit would open.

use std::pin::Pin;
use std::task::{Context, Poll, ready};

use breakerbox::{BulkheadPermit, Outcome, OwnedPermit};
use bytes::Buf;
use http::Response;
use http_body::{Body, Frame, SizeHint};
use pin_project_lite::pin_project;

use super::HttpClassifier;
use super::grpc::{self, FailureCodes};
use crate::replay::Upload;

/// Follows a response body and tells the breaker how it went. The default follows nothing.
/// Dropping it records nothing more.
#[derive(Debug, Default)]
pub struct BodyJudge {
    permit: Option<OwnedPermit>,
    /// Set if a gRPC status is to come in the trailers.
    grpc_codes: Option<FailureCodes>,
}

impl BodyJudge {
    /// Records what the head of `response` shows, and keeps the permit if the body can add to it.
    #[inline]
    pub fn new<B: Body>(
        classifier: &HttpClassifier,
        response: &Response<B>,
        mut permit: OwnedPermit,
    ) -> Self {
        let is_over = response.body().is_end_stream();
        let grpc_codes = match classifier.outcome(response.status(), response.headers()) {
            Some(Outcome::Success) if !is_over => {
                permit.confirm();
                None
            }
            None if !is_over => Some(classifier.grpc_codes()),
            outcome => {
                // A gRPC response that ends without a status is broken.
                permit.record(outcome.unwrap_or(Outcome::Failure));
                return Self::default();
            }
        };
        permit.on_drop(Outcome::Ignore);
        Self {
            permit: Some(permit),
            grpc_codes,
        }
    }

    /// Takes note of what `poll_frame` gave. `is_over` is the body's `is_end_stream()` afterwards,
    /// since a reader that sees it true need not poll again.
    #[inline]
    pub fn observe<D: Buf, E>(&mut self, polled: &Option<Result<Frame<D>, E>>, is_over: bool) {
        let Some(permit) = &mut self.permit else {
            return;
        };
        let trailers = match polled {
            Some(Err(_)) => return self.record(Outcome::Failure),
            Some(Ok(frame)) => {
                if frame.data_ref().is_some_and(Buf::has_remaining) {
                    permit.confirm();
                }
                if !frame.is_trailers() && !is_over {
                    return;
                }
                frame.trailers_ref()
            }
            None => None,
        };
        self.record(match (self.grpc_codes, trailers.and_then(grpc::status)) {
            (None, _) => Outcome::Success,
            (Some(codes), Some(code)) => codes.outcome(code),
            (Some(_), None) => Outcome::Failure,
        });
    }

    /// Ends the call now, as when the body stalls for too long.
    #[inline]
    pub fn record(&mut self, outcome: Outcome) {
        if let Some(permit) = self.permit.take() {
            permit.record(outcome);
        }
    }
}

pin_project! {
    /// A response body that tells the breaker if it breaks off or ends in a bad `grpc-status`.
    ///
    /// Frames, errors and the length pass through unchanged. Dropping it adds no result.
    #[derive(Debug)]
    pub struct JudgedBody<B> {
        #[pin]
        body: Option<B>,
        judge: BodyJudge,
        slot: Option<BulkheadPermit>,
        upload: Upload,
    }
}

impl<B> JudgedBody<B> {
    #[inline]
    pub(crate) fn new(body: B, judge: BodyJudge) -> Self {
        Self {
            body: Some(body),
            judge,
            ..Self::default()
        }
    }

    /// A response that nothing follows yet.
    pub(crate) fn wrap(response: Response<B>) -> Response<Self> {
        response.map(|body| Self::new(body, BodyJudge::default()))
    }

    /// Lets `judge` follow the body, unless `upload` fails first.
    pub(crate) fn follow(&mut self, judge: BodyJudge, upload: &Upload) {
        self.judge = judge;
        self.upload = upload.clone();
    }

    /// Keeps a bulkhead's slot until the body is over or dropped.
    pub(crate) fn hold(&mut self, slot: Option<BulkheadPermit>) {
        self.slot = slot;
    }
}

/// An empty body.
impl<B> Default for JudgedBody<B> {
    fn default() -> Self {
        Self {
            body: None,
            judge: BodyJudge::default(),
            slot: None,
            upload: Upload::default(),
        }
    }
}

impl<B: Body> Body for JudgedBody<B> {
    type Data = B::Data;
    type Error = B::Error;

    #[inline]
    fn poll_frame(
        self: Pin<&mut Self>,
        cx: &mut Context<'_>,
    ) -> Poll<Option<Result<Frame<B::Data>, B::Error>>> {
        let this = self.project();
        let Some(mut body) = this.body.as_pin_mut() else {
            return Poll::Ready(None);
        };
        let polled = ready!(body.as_mut().poll_frame(cx));
        let is_over = body.is_end_stream();
        if this.upload.has_failed() {
            this.judge.record(Outcome::Ignore);
        }
        this.judge.observe(&polled, is_over);
        if is_over || !matches!(&polled, Some(Ok(frame)) if frame.is_data()) {
            *this.slot = None;
        }
        Poll::Ready(polled)
    }

    #[inline]
    fn is_end_stream(&self) -> bool {
        self.body.as_ref().is_none_or(B::is_end_stream)
    }

    #[inline]
    fn size_hint(&self) -> SizeHint {
        let empty = || SizeHint::with_exact(0);
        self.body.as_ref().map_or_else(empty, B::size_hint)
    }
}
