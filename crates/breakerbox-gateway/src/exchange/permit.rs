//! A breaker's permit and an adaptive limit's slot, from admission until the reply's head.

use std::future::pending;
use std::pin::Pin;
use std::sync::Arc;
use std::time::Duration;

use breakerbox::internals::{Held, rejection};
use breakerbox::{Breaker, Bulkhead, BulkheadPermit, Outcome, State};
use breakerbox_tower::internals::BodyJudge;
use tokio::time::{Instant, timeout};

use super::blame::{Blame, Statuses};
use super::failure::{Failure, FailureKind};
use super::reply::{Answer, Reply};
use super::state::Exchange;
use super::witnesses::{Visit, Witnesses};

/// How long an upload may keep an adaptive limit's slot.
const SLOT_UPLOAD: Duration = Duration::from_millis(10);

/// Until a success shows how long calls take, a shorter deadline says nothing of the upstream.
const FAIR_DEADLINE: Duration = Duration::from_secs(1);

/// How long a probe's body must keep coming to pass before its end.
const PROBATION: Duration = Duration::from_secs(1);

/// A call that has been admitted. Dropped unfinished, it is a failure if its time ran out, and
/// otherwise, as a hedge's loser for one, a breaker ignores it.
pub(crate) struct Admitted<'a> {
    held: Held,
    witnesses: &'a Arc<Witnesses>,
    exchange: &'a Exchange,
    outlives_client: bool,
}

impl<'a> Admitted<'a> {
    /// The slot comes first, so that its limit hears of an open circuit.
    pub(crate) fn new(
        slot: Option<BulkheadPermit>,
        breaker: Option<&Breaker>,
        witnesses: &'a Arc<Witnesses>,
        exchange: &'a Exchange,
    ) -> Result<Self, Box<Failure>> {
        let permits = [None, None];
        let mut held = Held { permits, slot };
        if let Err(rejected) = held.admit([breaker, None], None) {
            let is_open = breaker.is_some_and(|breaker| breaker.state() == State::Open);
            witnesses.add_rejection(Visit::now(exchange.client_id()), is_open);
            return Err(Failure::rejected(rejected));
        }
        Ok(Self {
            held,
            witnesses,
            exchange,
            outlives_client: false,
        })
    }

    /// Has the call go on when the client leaves.
    pub(crate) fn outlive_client(&mut self) {
        self.outlives_client = true;
        self.exchange.waiting_breakers.update(|count| count + 1);
    }

    /// Awaits `call`, but gives back what a slow client would hold up: the limit's slot almost at
    /// once, and the breaker's permit after the time that comes with it. What follows the upload is
    /// judged on new ones, so a slow client is no slow call and holds no probe.
    pub(crate) async fn during_upload(
        &mut self,
        limit: Option<&Bulkhead>,
        breaker: Option<(&Breaker, Duration)>,
        call: Pin<&mut impl Future<Output = Answer>>,
    ) -> Answer {
        let upload = &self.exchange.upload;
        let ([permit, _], slot) = (&mut self.held.permits, &mut self.held.slot);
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
        let pause_permit = async {
            let Some((_, patience)) = breaker else { return };
            tokio::time::sleep(patience).await;
            if let Some(held) = permit.take_if(|_| !upload.has_ended()) {
                held.record(Outcome::Ignore);
            }
        };
        let pause = async {
            tokio::join!(pause_slot, pause_permit);
            pending().await
        };
        let answer = tokio::select! {
            biased;
            answer = call => answer,
            never = pause => never,
        };
        if let Some((breaker, _)) = breaker
            && permit.is_none()
            && rejection(breaker).is_none()
        {
            *permit = breaker.try_acquire_owned().ok();
        }
        answer
    }

    /// Whose doing `answer` is. Ask once.
    pub(crate) fn blame(&self, answer: &Answer, statuses: &Statuses) -> Blame {
        match answer.as_ref().map_err(|failure| failure.kind) {
            // Nothing in a request can cause these.
            Err(FailureKind::Unreachable | FailureKind::NoInstance) => Blame::Upstream,
            _ => self.among_clients(Blame::of(answer, statuses, self.exchange)),
        }
    }

    pub(crate) fn among_clients(&self, blame: Blame) -> Blame {
        blame.among(self.witnesses, self.exchange)
    }

    /// Records what is known by now for a route, and leaves the rest to the reply's body.
    pub(crate) fn judge(mut self, statuses: &Statuses, answer: &mut Answer) {
        let blame = self.blame(answer, statuses);
        self.spare_route_if_one_instance_failed(blame);
        self.record(blame, statuses, answer);
    }

    fn spare_route_if_one_instance_failed(&mut self, blame: Blame) {
        if blame != Blame::Nobody && self.exchange.has_sick_instance.get() {
            self.record_permit(Outcome::Ignore);
        }
    }

    pub(crate) fn record(mut self, blame: Blame, statuses: &Statuses, answer: &mut Answer) {
        match (blame, answer) {
            (Blame::Nobody | Blame::Upstream, Ok(reply)) => {
                let outcome = match blame {
                    Blame::Nobody => Outcome::Success,
                    _ => Outcome::Failure,
                };
                self.held.answer(outcome, true);
                if let Some(permit) = self.held.permits[0].take() {
                    let judge = BodyJudge::new(&statuses.classifier, reply, permit);
                    reply.body_mut().add_judge(judge, self.witnesses, None);
                }
            }
            (blame, _) => self.end(blame),
        }
        self.held = Held::default();
    }

    /// Leaves the whole verdict on a good head to its body, which may yet stall.
    pub(crate) fn record_by_body(mut self, statuses: &Statuses, reply: &mut Reply) {
        if let Some(permit) = self.held.permits[0].take() {
            let judge = BodyJudge::unconfirmed(&statuses.classifier, reply, permit);
            let probation_end = Some(Instant::now() + PROBATION);
            (reply.body_mut()).add_judge(judge, self.witnesses, probation_end);
        }
    }

    /// Ends a call that has no reply to follow.
    pub(crate) fn end(&mut self, blame: Blame) {
        let is_fair =
            || self.witnesses.has_seen_success() || self.exchange.deadline >= Some(FAIR_DEADLINE);
        match blame {
            Blame::Upstream => self.held.record(Outcome::Failure),
            // The breaker's rule for dropped calls weighs the wait against what calls usually take.
            Blame::Deadline if is_fair() => self.held = Held::default(),
            Blame::Deadline | Blame::NotUpstream | Blame::Nobody => {
                self.held.record(Outcome::Ignore)
            }
        }
    }

    pub(crate) fn is_unfinished(&self) -> bool {
        self.held.permits[0].is_some() || self.held.slot.is_some()
    }

    fn record_permit(&mut self, outcome: Outcome) {
        if let Some(permit) = self.held.permits[0].take() {
            permit.record(outcome);
        }
    }
}

impl Drop for Admitted<'_> {
    fn drop(&mut self) {
        self.exchange
            .waiting_breakers
            .update(|count| count - u32::from(self.outlives_client));
        if self.is_unfinished() && self.exchange.is_timing_out() {
            let blame = self.among_clients(Blame::Upstream);
            self.spare_route_if_one_instance_failed(blame);
            self.end(blame);
        }
        self.record_permit(Outcome::Ignore);
    }
}
