//! A breaker's permit, from admission until the reply's body takes it over.

use std::pin::Pin;
use std::time::Duration;

use breakerbox::internals::rejection;
use breakerbox::{Breaker, Outcome, OwnedPermit};
use breakerbox_tower::HttpClassifier;
use breakerbox_tower::internals::BodyJudge;
use tokio::time::timeout;

use super::reply::Answer;
use super::state::Exchange;

/// A call that a breaker has admitted. Dropped unfinished, it is a failure if its time ran out,
/// and otherwise, as a hedge's loser for one, it is ignored.
pub(crate) struct Admitted<'a> {
    permit: Option<OwnedPermit>,
    exchange: &'a Exchange,
    outlives_client: bool,
}

impl<'a> Admitted<'a> {
    /// With `outlives_client`, the call goes on when the client leaves.
    pub(crate) fn new(permit: OwnedPermit, exchange: &'a Exchange, outlives_client: bool) -> Self {
        exchange
            .waiting_breakers
            .update(|count| count + u32::from(outlives_client));
        Self {
            permit: Some(permit),
            exchange,
            outlives_client,
        }
    }

    /// Awaits `call`, but gives the permit back if the client is still uploading after `patience`.
    /// The answer is then judged on a new one, so a slow client is no slow call and holds no probe.
    pub(crate) async fn during_upload(
        &mut self,
        breaker: &Breaker,
        patience: Duration,
        mut call: Pin<&mut impl Future<Output = Answer>>,
    ) -> Answer {
        if let Ok(answer) = timeout(patience, call.as_mut()).await {
            return answer;
        }
        let Some(permit) = self.permit.take_if(|_| !self.exchange.upload.has_ended()) else {
            return call.await;
        };
        permit.record(Outcome::Ignore);
        let answer = call.await;
        if rejection(breaker).is_none() {
            self.permit = breaker.try_acquire_owned().ok();
        }
        answer
    }

    /// Records what is known by now, and leaves the rest to the reply's body.
    pub(crate) fn judge(mut self, classifier: &HttpClassifier, answer: &mut Answer) {
        let Some(permit) = self.permit.take() else {
            return;
        };
        match answer {
            Ok(reply) => {
                let judge = BodyJudge::new(classifier, reply, permit);
                reply.body_mut().add_judge(judge);
            }
            Err(failure) => permit.record(failure.kind.fault().outcome()),
        }
    }
}

impl Drop for Admitted<'_> {
    fn drop(&mut self) {
        self.exchange
            .waiting_breakers
            .update(|count| count - u32::from(self.outlives_client));
        if let Some(permit) = self.permit.take() {
            permit.record(if self.exchange.is_timing_out() {
                Outcome::Failure
            } else {
                Outcome::Ignore
            });
        }
    }
}
