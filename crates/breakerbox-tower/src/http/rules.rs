//! What a pipeline makes of one HTTP attempt.

use std::time::Duration;

use breakerbox::internals::Held;
use breakerbox::{Judgement, Outcome, RetryDecision};
use http::{HeaderMap, Response, StatusCode};
use http_body::Body;

use super::body::BodyJudge;
use super::retry_after::parse_retry_after;
use super::{HttpClassifier, JudgedBody};
use crate::replay::Upload;

/// The settings that the HTTP pipeline layer, the server layer and the middleware have in common.
#[derive(Clone, Debug)]
pub(crate) struct Rules {
    pub(crate) classifier: HttpClassifier,
    pub(crate) max_retry_after: Duration,
    pub(crate) replay_limit: usize,
}

impl Default for Rules {
    fn default() -> Self {
        Self {
            classifier: HttpClassifier::new(),
            max_retry_after: Duration::from_secs(30),
            replay_limit: 1024 * 1024,
        }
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
    pub(crate) fn settle<B: Body>(
        &self,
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
                if let Some(permit) = held.permit {
                    let judge = BodyJudge::new(&self.classifier, response, permit);
                    response.body_mut().follow(judge, upload);
                }
                let judged = self.judge(response.status(), response.headers());
                // A hedge keeps a failed response while it starts a backup, which needs the slot.
                if judged.outcome == Outcome::Success && !response.body().is_end_stream() {
                    response.body_mut().hold(held.slot);
                }
                judged
            }
        }
    }

    fn judge(&self, status: StatusCode, headers: &HeaderMap) -> Judgement {
        // As in gRPC's own retries, a call is committed once its headers have come.
        let outcome = self.classifier.outcome(status, headers);
        let outcome = outcome.unwrap_or(Outcome::Success);
        if outcome != Outcome::Failure && status != StatusCode::TOO_MANY_REQUESTS {
            return outcome.into();
        }
        let retry = match parse_retry_after(headers) {
            None => RetryDecision::Retry,
            Some(wait) if wait <= self.max_retry_after => RetryDecision::After(wait),
            Some(_) => RetryDecision::Stop,
        };
        (Outcome::Failure, retry).into()
    }
}
