//! Follows an admitted call from the client's upload to the reply's head, and reports to the call's judge.

use std::future::poll_fn;
use std::pin::Pin;
use std::time::Duration;

use breakerbox::{Bulkhead, Outcome};
use breakerbox_tower::HttpClassifier;
use breakerbox_tower::internals::{Blame, HttpAttempt, is_grpc};
use tokio::time::timeout;

use super::body_judge::FollowedCall;
use super::reply::{Answer, attempt_of, is_instances_fault, result_of};
use super::state::Exchange;
use crate::judge::{JudgedCall, Part, Patience};

/// How long an upload may keep an adaptive limit's slot.
const SLOT_UPLOAD: Duration = Duration::from_millis(10);

/// How long an upload may keep the permit of a probe.
const PROBE_UPLOAD: Duration = Duration::from_secs(1);

/// A call in flight. If it is dropped unsettled, it counts as a failure only if it timed out or had hung.
pub(crate) struct Admitted<'a> {
    /// This is `None` once the call has been settled. The call is boxed, so that moving a future stays cheap.
    call: Option<Box<JudgedCall>>,
    classifier: &'a HttpClassifier,
    exchange: &'a Exchange,
    /// Whether the call goes on after its client has left. With `None`, the outer breakers decide.
    outlives_client: Option<bool>,
}

impl<'a> Admitted<'a> {
    pub(crate) fn new(
        call: JudgedCall,
        classifier: &'a HttpClassifier,
        exchange: &'a Exchange,
    ) -> Self {
        Self {
            call: Some(Box::new(call)),
            classifier,
            exchange,
            outlives_client: None,
        }
    }

    /// Sets whether the call goes on when the client leaves. If it does not go on, it ends uncounted.
    pub(crate) fn outlive_client(&mut self, outlives: bool) {
        self.outlives_client = Some(outlives);
        (self.exchange.waiting_breakers).update(|count| count + u32::from(outlives));
    }

    /// Awaits the answer to a request whose body may still be arriving. `slow_call` is the duration from which the
    /// breaker counts a call as slow.
    pub(crate) async fn run(
        &mut self,
        has_body: bool,
        limit: Option<&Bulkhead>,
        slow_call: Option<Duration>,
        mut running: Pin<&mut impl Future<Output = Answer>>,
    ) -> Answer {
        let is_probe = self.call.as_ref().is_some_and(|it| it.is_probe);
        let limits = [is_probe.then_some(PROBE_UPLOAD), slow_call.map(|it| it / 2)];
        let patience = limits.into_iter().flatten().min();
        if has_body && (limit.is_some() || patience.is_some()) {
            let uploading = Box::pin(self.during_upload(limit, patience, running.as_mut()));
            if let Some(answer) = uploading.await {
                return answer;
            }
        }
        let answer = self.watch(running).await;
        if let (Some(limit), Ok(reply)) = (slow_call, &answer)
            && self.classifier.outcome(reply.status(), reply.headers()) != Some(Outcome::Failure)
            && let Some(call) = self.call()
        {
            call.note_if_slow(limit);
        }
        answer
    }

    /// Awaits the end of the upload, or an earlier answer. Meanwhile it releases what a slow client would hold: the
    /// slot of `limit` almost at once, and the breakers' permits after `patience`. The rest of the call is judged
    /// on new permits, so a slow client neither causes a slow call nor holds a probe's slot.
    async fn during_upload(
        &mut self,
        limit: Option<&Bulkhead>,
        patience: Option<Duration>,
        running: Pin<&mut impl Future<Output = Answer>>,
    ) -> Option<Answer> {
        let (upload, held) = (&self.exchange.upload, &mut self.call.as_mut()?.held);
        let (permits, slot) = (&mut held.breakers, &mut held.slot);
        let pause_slot = async {
            let Some(limit) = limit else { return };
            while timeout(SLOT_UPLOAD, upload.end()).await.is_err() {
                if let Some(held) = slot.take_if(|_| upload.has_begun()) {
                    held.record(Outcome::Ignore);
                    upload.end().await;
                    *slot = limit.try_acquire().ok();
                }
            }
        };
        let pause_permits = async {
            let Some(patience) = patience else { return };
            if timeout(patience, upload.end()).await.is_err() {
                let held = permits.iter_mut().filter_map(Option::take);
                held.for_each(|permit| permit.record(Outcome::Ignore));
            }
        };
        tokio::select! {
            biased;
            answer = running => Some(answer),
            _ = async { tokio::join!(pause_slot, pause_permits) } => None,
        }
    }

    /// Awaits the answer. If the client leaves meanwhile, the client's wait decides whether the call has hung.
    pub(crate) async fn watch(
        &mut self,
        mut running: Pin<&mut impl Future<Output = Answer>>,
    ) -> Answer {
        let mut had_left = self.exchange.has_client_left.get();
        poll_fn(|cx| {
            if self.exchange.has_client_left.get() && !std::mem::replace(&mut had_left, true) {
                self.settle_if_hung(Patience::Left);
            }
            running.as_mut().poll(cx)
        })
        .await
    }

    pub(crate) fn settle_if_hung(&mut self, patience: Patience) {
        let is_excused =
            self.exchange.is_held_up() || self.exchange.waits_for_gateway() || self.is_uncounted();
        if let Some(call) = self.call().filter(|_| !is_excused) {
            call.settle_if_hung(patience);
        }
    }

    fn is_uncounted(&self) -> bool {
        self.outlives_client == Some(false) && self.exchange.has_client_left.get()
    }

    /// Records what the reply's head shows, and leaves the rest of the verdict to the body. With `awaits_body`, a
    /// probe succeeds only once its body has kept arriving for a while.
    pub(crate) fn settle(&mut self, answer: &mut Answer, awaits_body: bool) {
        self.call();
        let Some(mut call) = self.call.take().filter(|_| !self.is_uncounted()) else {
            return;
        };
        // A timeout is never excused by a slow upload, because time limits do not count the client's pauses.
        let is_timeout = answer.as_ref().is_err_and(|it| it.kind.is_timeout());
        let attempt = HttpAttempt {
            is_held_up: !is_timeout && self.exchange.is_held_up(),
            is_past_deadline: self.exchange.is_past_deadline(),
            ..attempt_of(answer)
        };
        let verdict = attempt.judge(self.classifier);
        if *is_instances_fault(answer) && verdict.blame != Blame::Nobody {
            return call.settle_as_instances_fault();
        }
        call.is_client_error = (answer.as_ref()).is_ok_and(|it| it.status().is_client_error());
        call.result = (verdict.blame != Blame::Nobody).then(|| result_of(answer));
        let part = call.settle(verdict.blame, verdict.retry_after);
        match answer {
            // A gRPC reply without a status in its head fails at its end unless trailers come.
            Ok(reply)
                if verdict.blame == Blame::Nobody
                    && reply.body().is_whole()
                    && !is_grpc(reply.headers()) =>
            {
                call.held.record(Outcome::Success);
            }
            Ok(reply) if verdict.blame == Blame::Nobody => {
                let followed = FollowedCall::new(call, self.classifier, reply, awaits_body);
                reply.body_mut().add_call(followed);
                if self.outlives_client == Some(false) {
                    reply.body_mut().cancel_on_disconnect();
                }
            }
            _ => *is_instances_fault(answer) |= part == Some(Part::Instance),
        }
    }

    /// Returns the call, after moving its start to the upload's latest progress.
    fn call(&mut self) -> Option<&mut JudgedCall> {
        let call = self.call.as_mut()?;
        if let Some(at) = self.exchange.upload.progressed_at() {
            call.note_upload(at.elapsed());
        }
        Some(call)
    }
}

impl Drop for Admitted<'_> {
    fn drop(&mut self) {
        let (exchange, outlives) = (self.exchange, self.outlives_client == Some(true));
        (exchange.waiting_breakers).update(|count| count - u32::from(outlives));
        match exchange.timeout.take() {
            Some(failure) => {
                let mut answer = Err(failure);
                self.settle(&mut answer, false);
                exchange.timeout.replace(answer.err());
            }
            None if self.call.is_none() => {}
            None if exchange.is_past_deadline() => self.settle_if_hung(Patience::MissedDeadline),
            None => self.settle_if_hung(Patience::Left),
        }
    }
}
