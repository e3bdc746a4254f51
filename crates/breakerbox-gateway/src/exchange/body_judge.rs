//! Follows the body of a reply whose head was a success, since the body may still fail.

use std::time::Duration;

use breakerbox::Outcome;
use breakerbox_tower::internals::{Blame, BodyJudge};
use breakerbox_tower::{BoxError, HttpClassifier};
use bytes::Bytes;
use http::Response;
use http_body::{Body, Frame};
use tokio::time::Instant;

use crate::ending::{Attempted, FailureKind};
use crate::judge::{Call, Part, late_permit};

/// How long a probe's body must keep coming to pass before its end.
const PROBATION: Duration = Duration::from_secs(1);

pub(super) type Polled = Option<Result<Frame<Bytes>, BoxError>>;

pub(super) struct FollowedCall {
    call: Box<Call>,
    /// One for each of the call's permits.
    judges: [BodyJudge; 2],
    /// Until then the judges are shown only the body's end.
    probation_end: Option<Instant>,
}

impl FollowedCall {
    pub(super) fn new(
        mut call: Box<Call>,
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
            probation_end: awaits_body.then(|| Instant::now() + PROBATION),
        }
    }

    /// Takes note of what `poll_frame` gave. A failure counts only if `is_upstreams_fault` says so,
    /// and then the part at fault is returned.
    pub(super) fn observe(
        &mut self,
        polled: &Polled,
        is_over: bool,
        is_upstreams_fault: impl Fn() -> bool,
    ) -> Option<Part> {
        let goes_on = !is_over && matches!(polled, Some(Ok(frame)) if frame.is_data());
        if goes_on && self.probation_end.is_some_and(|end| Instant::now() < end) {
            return None;
        }
        if !self.judges.iter().any(|it| it.would_fail(polled, is_over)) {
            (self.judges.iter_mut()).for_each(|it| it.observe(polled, is_over));
            return None;
        }
        let judges = std::mem::take(&mut self.judges);
        let trailers = polled.iter().flatten().find_map(Frame::trailers_ref);
        let code = trailers.and_then(Attempted::of_grpc);
        self.call.result = code.or(Some(Attempted::Failed(FailureKind::Reset)));
        let (part, breakers) =
            is_upstreams_fault().then(|| self.call.charge(Blame::Server, false))?;
        for (mut judge, breaker) in judges.into_iter().zip(breakers) {
            match breaker {
                Some(_) if judge.would_fail(polled, is_over) => judge.record(Outcome::Failure),
                Some(newer) => _ = late_permit(&newer).map(|it| it.record(Outcome::Failure)),
                None => {}
            }
        }
        Some(part)
    }
}
