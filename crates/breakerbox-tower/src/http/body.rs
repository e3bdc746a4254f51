//! A response body that carries its call's permits and slot.

use std::pin::Pin;
use std::task::{Context, Poll};

use breakerbox::{BulkheadPermit, CallOptions, Outcome, OwnedPermit};
use http::Response;
use http_body::{Body, Frame, SizeHint};
use pin_project_lite::pin_project;

use super::idle::IdleTimeout;
use super::judge::BodyJudge;
use super::{BodyError, HttpClassifier};
use crate::BoxError;
use crate::replay::UploadStatus;

pin_project! {
    /// A response body that tells the breaker if it breaks off, stalls or ends in a bad `grpc-status`.
    ///
    /// Frames and the length pass through unchanged, and errors inside a [`BodyError`].
    #[derive(Debug)]
    pub struct JudgedBody<B> {
        #[pin]
        body: Option<B>,
        pub(super) watch: BodyState,
    }
}

/// The state that is kept for as long as the body lasts.
#[derive(Debug, Default)]
pub(super) struct BodyState {
    pub(super) judges: [BodyJudge; 2],
    pub(super) slot: Option<BulkheadPermit>,
    pub(super) idle: Option<IdleTimeout>,
    pub(super) upload: UploadStatus,
    pub(super) options: CallOptions,
}

impl BodyState {
    fn end(&mut self, outcome: Outcome) {
        self.judges
            .iter_mut()
            .for_each(|judge| judge.record(outcome));
        *self = Self::default();
    }
}

impl<B> JudgedBody<B> {
    /// Wraps the body of a response, with no permit or slot attached yet.
    #[inline]
    pub(crate) fn wrap(response: Response<B>) -> Response<Self> {
        response.map(|body| Self {
            body: Some(body),
            watch: BodyState::default(),
        })
    }

    /// Records what the head of `response` shows, and leaves the permit in the body to record the rest.
    #[inline]
    pub(crate) fn judge(
        classifier: &HttpClassifier,
        response: Response<B>,
        permit: OwnedPermit,
    ) -> Response<Self>
    where
        B: Body,
    {
        let judge = BodyJudge::judging_drops(classifier, &response, permit);
        let mut response = Self::wrap(response);
        response.body_mut().watch.judges[0] = judge;
        response
    }
}

/// An empty body.
impl<B> Default for JudgedBody<B> {
    fn default() -> Self {
        Self {
            body: None,
            watch: BodyState::default(),
        }
    }
}

impl<B: Body<Error: Into<BoxError>>> Body for JudgedBody<B> {
    type Data = B::Data;
    type Error = BodyError;

    #[inline]
    fn poll_frame(
        self: Pin<&mut Self>,
        cx: &mut Context<'_>,
    ) -> Poll<Option<Result<Frame<B::Data>, BodyError>>> {
        let this = self.project();
        let (mut inner, watch) = (this.body, this.watch);
        let Some(mut body) = inner.as_mut().as_pin_mut() else {
            return Poll::Ready(None);
        };
        let Poll::Ready(polled) = body.as_mut().poll_frame(cx) else {
            // The server may be waiting for the rest of the request, in which case the wait is not
            // its fault.
            let is_senders_fault = watch.upload.is_waiting() || watch.upload.has_failed();
            if !is_senders_fault {
                watch.judges.iter_mut().for_each(BodyJudge::observe_wait);
            }
            let Some(Poll::Ready(timed_out)) = watch.idle.as_mut().map(|idle| idle.poll(cx)) else {
                return Poll::Pending;
            };
            watch.end(if is_senders_fault {
                Outcome::Ignore
            } else {
                Outcome::Failure
            });
            inner.set(None);
            return Poll::Ready(Some(Err(BodyError::stalled(timed_out))));
        };
        let is_over = body.is_end_stream();
        for judge in &mut watch.judges {
            // A server may end a response at the deadline that the caller gave it.
            if watch.upload.has_failed()
                || (judge.would_fail(&polled, is_over) && watch.options.is_due())
            {
                judge.record(Outcome::Ignore);
            }
            judge.observe(&polled, is_over);
        }
        watch.idle.iter_mut().for_each(IdleTimeout::restart);
        if is_over || !matches!(&polled, Some(Ok(frame)) if frame.is_data()) {
            watch.slot = None;
        }
        Poll::Ready(polled.map(|frame| frame.map_err(BodyError::new)))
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
