//! Follows the body of a reply whose head was a success, since the body may still fail.

use std::time::Duration;

use breakerbox::Outcome;
use breakerbox_tower::internals::{Blame, BodyJudge};
use breakerbox_tower::{BoxError, HttpClassifier};
use bytes::Bytes;
use http::Response;
use http_body::{Body, Frame};
use tokio::time::Instant;

use crate::ending::{AttemptResult, FailureKind};
use crate::judge::{JudgedCall, Part};

/// A body that keeps arriving for this long counts as a success without having ended, both for a probe and in
/// the totals of its instance.
const LASTING_BODY: Duration = Duration::from_secs(1);

pub(crate) type Polled = Option<Result<Frame<Bytes>, BoxError>>;

pub(super) struct FollowedCall {
    pub(super) call: Box<JudgedCall>,
    /// Each of the call's two permits has a judge.
    judges: [BodyJudge; 2],
    head_arrived_at: Instant,
    /// Whether the judges see only the body's end or its failure, and not its data, until `LASTING_BODY` has passed.
    awaits_body: bool,
}

impl FollowedCall {
    pub(super) fn new(
        mut call: Box<JudgedCall>,
        classifier: &HttpClassifier,
        reply: &Response<impl Body>,
        awaits_body: bool,
    ) -> Self {
        let follow = |permit| match awaits_body {
            true => BodyJudge::unconfirmed(classifier, reply, permit),
            false => BodyJudge::new(classifier, reply, permit),
        };
        let judges =
            std::mem::take(&mut call.held.breakers).map(|it| it.map(follow).unwrap_or_default());
        Self {
            call,
            judges,
            head_arrived_at: Instant::now(),
            awaits_body,
        }
    }

    /// Whether a breaker is still waiting to learn how the body ends.
    pub(super) fn has_permit(&self) -> bool {
        let broken = Some(Err::<Frame<Bytes>, ()>(()));
        self.judges.iter().any(|it| it.would_fail(&broken, false))
    }

    /// Records the result of `poll_frame` on `body`. A failure counts only if `upstreams_fault` returns its kind.
    /// Returns the part that such a failure was charged to.
    pub(super) fn observe(
        &mut self,
        polled: &Polled,
        body: &(impl Body + ?Sized),
        upstreams_fault: impl Fn() -> Option<FailureKind>,
    ) -> Option<Part> {
        let is_over = body.is_end_stream();
        // An HTTP/2 stream may end after its last byte, and by then the client's connection has dropped the body.
        let has_more = !is_over && body.size_hint().exact() != Some(0);
        let goes_on = has_more && matches!(polled, Some(Ok(frame)) if frame.is_data());
        if goes_on && self.head_arrived_at.elapsed() >= LASTING_BODY {
            self.call.count_attempt();
        } else if goes_on && self.awaits_body {
            return None;
        }
        if !self.judges.iter().any(|it| it.would_fail(polled, is_over)) {
            (self.judges.iter_mut()).for_each(|it| it.observe(polled, is_over));
            return None;
        }
        let judges = std::mem::take(&mut self.judges);
        let trailers = polled.iter().flatten().find_map(Frame::trailers_ref);
        let code = trailers.and_then(AttemptResult::of_grpc);
        let kind = upstreams_fault()?;
        self.call.result = code.or(Some(AttemptResult::Failed(kind)));
        let (part, breakers) = self.call.charge(Blame::Server, false);
        for (mut judge, breaker) in judges.into_iter().zip(breakers) {
            match breaker {
                Some(_) if judge.would_fail(polled, is_over) => judge.record(Outcome::Failure),
                Some(newer) => {
                    if let Some(permit) = self.call.late_permit(&newer) {
                        permit.record(Outcome::Failure);
                    }
                }
                None => {}
            }
        }
        Some(part)
    }
}
