//! What a pipeline makes of one HTTP attempt.

use std::time::Duration;

use breakerbox::adapter::Permits;
use breakerbox::{Judgement, Outcome, Pipeline, Timeout};
use http::Response;
use http_body::Body;

use super::attempt::{AttemptFault, HttpAttempt, ResponseHead};
use super::body::BodyState;
use super::idle::IdleTimeout;
use super::judge::{BodyJudge, is_stream};
use super::{HttpClassifier, JudgedBody};
use crate::BoxError;
use crate::replay::UploadStatus;

/// The settings that the HTTP pipeline layer, the server layer and the middleware have in common.
#[derive(Clone, Debug)]
pub(crate) struct HttpRules {
    pub(crate) classifier: HttpClassifier,
    pub(crate) max_retry_after: Option<Duration>,
    pub(crate) replay_limit: usize,
    /// A server's clients must not be able to open its circuit by leaving, so for a server a dropped
    /// call is never a failure.
    pub(crate) is_server: bool,
    has_timer: bool,
    body_idle_timeout: Option<Duration>,
}

impl HttpRules {
    pub(crate) fn new(pipeline: &Pipeline) -> Self {
        Self {
            classifier: HttpClassifier::new(),
            max_retry_after: None,
            replay_limit: 1024 * 1024,
            is_server: false,
            has_timer: pipeline.timer().is_some(),
            body_idle_timeout: None,
        }
    }

    pub(crate) fn for_server(pipeline: &Pipeline) -> Self {
        Self {
            is_server: true,
            ..Self::new(pipeline)
        }
    }

    #[track_caller]
    pub(crate) fn set_body_idle_timeout(&mut self, limit: Duration) {
        assert!(
            !limit.is_zero(),
            "the body idle timeout must be longer than 0"
        );
        assert!(
            self.has_timer,
            "a body idle timeout needs a pipeline with a timer"
        );
        self.body_idle_timeout = Some(limit);
    }

    /// Reports an attempt to the breakers, or moves their permits into the body. Returns the
    /// judgement for retries and hedges.
    pub(crate) fn settle<B: Body<Error: Into<BoxError>>>(
        &self,
        pipeline: &Pipeline,
        mut result: Result<&mut Response<JudgedBody<B>>, AttemptFault>,
        upload: &UploadStatus,
        permits: &mut Permits,
    ) -> Judgement {
        if upload.has_failed() {
            result = Err(AttemptFault::Local);
        } else if self.is_server {
            // To an adaptive limit, a handler's error is work done like any other answer.
            permits.answer(Outcome::Success, false);
        }
        let ending = result
            .as_ref()
            .map(|it| ResponseHead::of(it))
            .map_err(|fault| *fault);
        let verdict = HttpAttempt::new(ending).judge(&self.classifier);
        let judged = verdict.for_repeats;
        match result {
            Err(_) => permits.record(verdict.outcome()),
            Ok(response) => {
                permits.answer(judged.outcome, verdict.outcome() == judged.outcome);
                let permits = std::mem::take(permits);
                let follow = |permit| match self.is_server {
                    true => BodyJudge::new(&self.classifier, response, permit),
                    false => BodyJudge::judging_drops(&self.classifier, response, permit),
                };
                let judges = permits
                    .breakers
                    .map(|permit| permit.map(follow).unwrap_or_default());
                if !response.body().is_end_stream() {
                    response.body_mut().watch = BodyState {
                        judges,
                        // A hedge keeps a failed response while it starts a backup, which needs the slot.
                        slot: permits.slot.filter(|_| judged.outcome == Outcome::Success),
                        idle: self.idle_timeout(pipeline, response),
                        upload: upload.clone(),
                        options: pipeline.options().clone(),
                    };
                }
            }
        }
        judged
    }

    fn idle_timeout(
        &self,
        pipeline: &Pipeline,
        response: &Response<impl Body>,
    ) -> Option<IdleTimeout> {
        let timeout = pipeline.timeout().map(Timeout::limit);
        let usual = || timeout.filter(|_| !is_stream(response));
        let limit = self.body_idle_timeout.or_else(usual);
        let limit = limit.filter(|limit| *limit != Duration::MAX)?;
        Some(IdleTimeout::new(pipeline.clone(), limit))
    }
}
