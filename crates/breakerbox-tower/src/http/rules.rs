//! What a pipeline makes of one HTTP attempt.

use std::time::Duration;

use breakerbox::internals::{Held, timer_and_timeout};
use breakerbox::{Judgement, Outcome, Pipeline, RetryDecision};
use http::{HeaderMap, Response, StatusCode};
use http_body::Body;

use super::body::Watch;
use super::idle::IdleTimeout;
use super::judge::{BodyJudge, has_known_length};
use super::retry_after::parse_retry_after;
use super::{HttpClassifier, JudgedBody};
use crate::BoxError;
use crate::replay::Upload;

/// The settings that the HTTP pipeline layer, the server layer and the middleware have in common.
#[derive(Clone, Debug)]
pub(crate) struct Rules {
    pub(crate) classifier: HttpClassifier,
    pub(crate) max_retry_after: Option<Duration>,
    pub(crate) replay_limit: usize,
    /// Off for a server, whose clients must not be able to open its circuit by leaving.
    pub(crate) judges_drops: bool,
    has_timer: bool,
    body_idle_timeout: Option<Duration>,
}

impl Rules {
    pub(crate) fn new(pipeline: &Pipeline) -> Self {
        Self {
            classifier: HttpClassifier::new(),
            max_retry_after: None,
            replay_limit: 1024 * 1024,
            judges_drops: true,
            has_timer: timer_and_timeout(pipeline).is_some(),
            body_idle_timeout: None,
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
}

/// Why an attempt got no response.
#[derive(Clone, Copy)]
pub(crate) enum Fault {
    Transport,
    /// The request was malformed, or a policy further in refused it.
    Local,
}

impl Rules {
    /// Tells the breaker about an attempt, or leaves that to the body, and returns what it means for
    /// retries and hedges. To them a failure is any result that another attempt could improve on,
    /// whatever the breaker was told.
    pub(crate) fn settle<B: Body<Error: Into<BoxError>>>(
        &self,
        pipeline: &Pipeline,
        result: Result<&mut Response<JudgedBody<B>>, Fault>,
        upload: &Upload,
        held: Held,
    ) -> Judgement {
        match (result, upload.has_failed()) {
            (Err(Fault::Local), _) | (_, true) => {
                held.record(Outcome::Ignore);
                Outcome::Ignore.into()
            }
            (Err(Fault::Transport), _) => {
                held.record(Outcome::Failure);
                Outcome::Failure.into()
            }
            (Ok(response), _) => {
                let follow = |permit| {
                    let judge = BodyJudge::new(&self.classifier, response, permit);
                    match self.judges_drops {
                        true => judge.judging_drops(response),
                        false => judge,
                    }
                };
                let judges = held
                    .permits
                    .map(|permit| permit.map(follow).unwrap_or_default());
                let judged = self.judge(response.status(), response.headers());
                if !response.body().is_end_stream() {
                    response.body_mut().watch = Watch {
                        judges,
                        // A hedge keeps a failed response while it starts a backup, which needs the slot.
                        slot: held.slot.filter(|_| judged.outcome == Outcome::Success),
                        idle: self.idle_timeout(pipeline, response),
                        upload: upload.clone(),
                    };
                }
                judged
            }
        }
    }

    fn idle_timeout(
        &self,
        pipeline: &Pipeline,
        response: &Response<impl Body>,
    ) -> Option<IdleTimeout> {
        let (timer, timeout) = timer_and_timeout(pipeline)?;
        let usual = || timeout.filter(|_| has_known_length(response));
        let limit = self.body_idle_timeout.or_else(usual);
        let limit = limit.filter(|limit| *limit != Duration::MAX)?;
        Some(IdleTimeout::new(timer.clone(), limit))
    }

    fn judge(&self, status: StatusCode, headers: &HeaderMap) -> Judgement {
        // As in gRPC's own retries, a call is committed once its headers have come.
        let outcome = self.classifier.outcome(status, headers);
        let outcome = outcome.unwrap_or(Outcome::Success);
        if outcome != Outcome::Failure && status != StatusCode::TOO_MANY_REQUESTS {
            return outcome.into();
        }
        let retry = parse_retry_after(headers).map_or(RetryDecision::Retry, RetryDecision::After);

        (Outcome::Failure, retry).into()
    }
}
