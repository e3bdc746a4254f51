//! An admitted call, and how its verdict reaches the breakers and the limit.

use std::fmt::Display;
use std::sync::{Arc, MutexGuard};
use std::time::Duration;

use breakerbox::adapter::Permits;
use breakerbox::{Breaker, BulkheadPermit, Outcome, OwnedPermit, Rejected, RetryDecision, State};
use breakerbox_tower::internals::Blame;

use super::causes::{BadCall, Causes};
use super::records::{Keys, Part, Records};
use super::{Instance, Judge, Patience};
use crate::ending::AttemptResult;
use crate::lock::lock;

/// An endpoint's calls can count as hung only after this many successes. Before that, unanswered calls may be
/// watches or long polls.
const MIN_SUCCESSES: u32 = 5;

/// More successes are needed while other calls of the route succeed, since the upstream as a whole has not hung.
const MIN_SUCCESSES_WHILE_SERVING: u32 = 32;

/// For this long after a body has stalled, the other silent bodies of its endpoint are likely to stall too.
const STALL_MEMORY: Duration = Duration::from_secs(60);

/// Breakers in the order of a call's permits: the endpoint's or the instance's, and then the route's.
type Breakers = [Option<Breaker>; 2];

/// A call that a judge has admitted. The breakers ignore a call that is dropped unsettled.
pub struct JudgedCall {
    judge: Arc<Judge>,
    keys: Keys,
    began: Duration,
    /// The part that a failure was charged to. A call that was counted as hung may still end later.
    charged: Option<Part>,
    /// The call's success or failure, until it is added to the totals of the call's instance. The outcome may
    /// change meanwhile: a hung call can succeed, and a successful reply's body can break.
    uncounted_outcome: Option<Outcome>,
    /// Whether the call has been seen to take far longer than its endpoint usually does.
    was_overdue: bool,
    /// Set for a 4xx, which is a success that does not show that the upstream works.
    pub is_client_error: bool,
    /// Whether a breaker has admitted the call as a probe.
    pub is_probe: bool,
    /// How the call has failed, for the log. This is `None` for a call that has had no answer.
    pub(crate) result: Option<AttemptResult>,
    /// Permits that remain after a successful head are settled when the reply's body ends.
    pub held: Permits,
}

impl JudgedCall {
    /// Takes a permit from each breaker, or from none.
    pub(super) fn admit(
        judge: &Arc<Judge>,
        keys: Keys,
        breakers: [Option<&Breaker>; 2],
        slot: Option<BulkheadPermit>,
    ) -> Result<Self, Rejected> {
        let mut held = Permits {
            slot,
            ..Permits::default()
        };
        held.admit(breakers, Some(Outcome::Ignore))?;
        let mut states = breakers.iter().flatten().map(|it| it.state());
        Ok(Self {
            judge: Arc::clone(judge),
            keys,
            began: judge.registry.now(),
            charged: None,
            uncounted_outcome: None,
            was_overdue: false,
            is_client_error: false,
            result: None,
            is_probe: states.any(|it| it == State::HalfOpen),
            held,
        })
    }

    /// Restarts the call's duration at the upload's latest progress, which was `ago`.
    pub fn note_upload(&mut self, ago: Duration) {
        self.began = self.began.max(self.now().saturating_sub(ago));
    }

    /// Counts the call as a failure if it has taken longer than its endpoint usually does.
    pub fn settle_if_hung(&mut self, patience: Patience) -> Option<Part> {
        if self.charged.is_none() && self.has_hung(patience) {
            self.settle(Blame::Server, None);
        }
        self.charged
    }

    fn has_hung(&mut self, patience: Patience) -> bool {
        let waited = self.now().saturating_sub(self.began);
        let mut records = lock(&self.judge.results.0);
        let others_succeed = records.served_at > self.began;
        let endpoint = records.endpoints.get(self.keys.endpoint);
        let (standing, fewest) = match (self.keys.instance, patience) {
            (Some(instance), _) => (endpoint.instances.get(instance), 0),
            _ if others_succeed => (endpoint.standing, MIN_SUCCESSES_WHILE_SERVING),
            (_, Patience::MissedDeadline) => (endpoint.standing, 0),
            _ => (endpoint.standing, MIN_SUCCESSES),
        };
        let durations = &mut endpoint.durations;
        let served_after = standing.succeeded_at().saturating_sub(self.began);
        let is_long_poll = patience != Patience::MissedDeadline
            && durations.may_be_long_poll(waited, served_after);
        let is_overdue = durations.is_overdue(patience, waited);
        self.was_overdue |= is_overdue;
        is_overdue && !is_long_poll && durations.successes >= fewest
    }

    /// Records the verdict, and returns the part that a failure was charged to.
    pub fn settle(&mut self, blame: Blame, retry_after: Option<Duration>) -> Option<Part> {
        let is_too_short = blame == Blame::Deadline && !self.has_hung(Patience::MissedDeadline);
        if blame == Blame::Nobody {
            self.settle_success();
        } else if self.charged.is_some() || blame == Blame::Caller || is_too_short {
            self.held.record(Outcome::Ignore);
        } else {
            let (part, breakers) = self.charge(blame, retry_after.is_some());
            // One URL's pause must not hold for all the URLs that are folded into its endpoint.
            let is_one_url = || self.records().endpoints.get(self.keys.endpoint).is_one_url;
            let retry_after = retry_after.filter(|_| part != Part::Endpoint || is_one_url());
            self.settle_failure(part, breakers, retry_after);
        }
        self.charged
    }

    /// Records a failure that the judge of the route's service has charged to an instance.
    pub fn settle_as_instances_fault(&mut self) {
        self.settle_failure(Part::Instance, [None, None], None);
    }

    /// A call that was counted as hung counts as a success too, so that long polls make no streak.
    fn settle_success(&mut self) {
        let now = self.now();
        let (took, mut records) = (now.saturating_sub(self.began), self.records());
        if self.is_client_error {
            let endpoint = records.endpoints.get(self.keys.endpoint);
            endpoint.clients.forget_if_waiting(self.keys.client);
        } else {
            records
                .add_success(self.keys, now)
                .add_success(took, self.was_overdue, now);
        }
        let endpoint = records.endpoints.breaker(self.keys.endpoint);
        drop(records);
        let instance = self.judge.instance(self.keys).map(|it| &it.breaker);
        let breakers = [instance.or(endpoint.as_ref()), self.judge.route_breaker()];
        for (place, breaker) in breakers.into_iter().enumerate() {
            if self.held.breakers[place].is_none() {
                self.held.breakers[place] = breaker.and_then(|it| self.late_permit(it));
            }
        }
        self.charged = None;
        self.uncounted_outcome = Some(Outcome::Success);
        self.held.answer(Outcome::Success, true);
    }

    fn settle_failure(&mut self, part: Part, breakers: Breakers, pause: Option<Duration>) {
        self.charged = Some(part);
        for (place, breaker) in breakers.into_iter().enumerate() {
            match (self.held.breakers[place].take(), breaker) {
                (held, Some(breaker)) => {
                    self.held.breakers[place] = held.or_else(|| self.late_permit(&breaker));
                }
                (Some(spared), None) => spared.record(Outcome::Ignore),
                (None, None) => {}
            }
        }
        let wait = pause.map_or(RetryDecision::Stop, RetryDecision::After);
        match part {
            Part::Client => self.held.record(Outcome::Ignore),
            _ => self.held.record((Outcome::Failure, wait)),
        }
    }

    /// Records a failure. Returns the part at fault, and the breakers that must count the failure.
    pub fn charge(&mut self, blame: Blame, asks_for_pause: bool) -> (Part, Breakers) {
        self.uncounted_outcome = Some(Outcome::Failure);
        let (part, breakers) = self.find_part(blame, asks_for_pause);
        for breaker in breakers.iter().flatten() {
            match &self.result {
                Some(result) => self.add_cause(breaker, result),
                None => self.add_cause(breaker, &"hung"),
            }
        }
        (part, breakers)
    }

    /// Adds the call's outcome to the totals of its instance, unless that outcome has been added already.
    pub(crate) fn count_attempt(&mut self) {
        let outcome = self.uncounted_outcome.take();
        if let Some((instance, outcome)) = self.judge.instance(self.keys).zip(outcome) {
            instance.health.count_attempt(outcome == Outcome::Failure);
        }
    }

    /// Records how the body's silence ended after the client had left.
    pub(crate) fn note_end_of_silence(&self, has_stalled: bool) {
        let stalled_at = has_stalled.then(|| self.now());
        self.records().endpoints.get(self.keys.endpoint).stalled_at = stalled_at;
    }

    /// Whether the last of this endpoint's bodies that the gateway waited for, after the client had left, has
    /// stalled recently.
    pub(crate) fn is_likely_to_stall(&self) -> bool {
        let stalled_at = self.records().endpoints.get(self.keys.endpoint).stalled_at;
        stalled_at.is_some_and(|it| self.now() < it + STALL_MEMORY)
    }

    /// Remembers a successful call as slow if it took longer than `limit`, for the log of a circuit's opening.
    pub(crate) fn note_if_slow(&self, limit: Duration) {
        if self.now().saturating_sub(self.began) > limit
            && let Some(breaker) = self.judge.route_breaker()
        {
            self.add_cause(breaker, &"slow");
        }
    }

    /// Keeps the call for the line that is logged if `breaker` opens.
    fn add_cause(&self, breaker: &Breaker, result: &dyn Display) {
        if tracing::enabled!(target: "breakerbox_gateway", tracing::Level::WARN) {
            let mut records = self.records();
            let endpoint = records.endpoints.get(self.keys.endpoint).name();
            let call = BadCall {
                breaker: breaker.name().to_owned(),
                description: format!("{endpoint} {result}"),
                at: self.now(),
            };
            let causes = &mut records.causes;
            (causes.get_or_insert_with(|| Causes::new(&self.judge.registry))).add(call);
        }
    }

    fn find_part(&self, blame: Blame, asks_for_pause: bool) -> (Part, Breakers) {
        let (judge, keys, now) = (&*self.judge, self.keys, self.now());
        let is_unreachable = blame == Blame::Connection;
        if let Some(instance) = judge.instance(keys) {
            let siblings = (judge.instances().iter()).filter(|it| it.can_relieve(instance));
            let siblings = Vec::from_iter(siblings.map(Instance::key));
            let is_worse = self
                .records()
                .is_instances_fault(keys, instance.key(), &siblings, now);
            let breaker = (is_worse || is_unreachable).then(|| instance.breaker.clone());
            // A request that could not connect moves on, so it fails only if no instance is left.
            return match is_worse && !is_unreachable {
                true => (Part::Instance, [breaker, None]),
                false => (Part::Route, [breaker, None]),
            };
        }
        let (isolating, mut records) = (judge.isolating_breaker(), self.records());
        let part = records.charge_on_route(keys, isolating.is_some(), asks_for_pause, now);
        match (part, isolating) {
            _ if is_unreachable => (Part::Route, [None, judge.route_breaker().cloned()]),
            (Part::Route, _) => (part, [None, judge.route_breaker().cloned()]),
            (Part::Endpoint, Some(route)) => {
                let (endpoints, registry) = (&mut records.endpoints, &judge.registry);
                let own = endpoints.breaker_for_failure(keys.endpoint, route, registry, now);
                (part, [Some(own), None])
            }
            _ => (part, [None, None]),
        }
    }

    /// Takes a permit to record the result of a call that has none. Either the breaker is newer than the call, or the
    /// call gave its permit back. A call that began before the breaker's latest transition gets no permit, since
    /// its result would be taken for that of a probe, or of a call after the recovery.
    pub(crate) fn late_permit(&self, breaker: &Breaker) -> Option<OwnedPermit> {
        let (age, snapshot) = (self.now().saturating_sub(self.began), breaker.snapshot());
        let is_current = snapshot.reason.is_none() || snapshot.time_in_state >= age;
        let is_admitted = is_current && breaker.would_reject().is_none();
        is_admitted.then(|| breaker.try_acquire_owned().ok())?
    }

    fn records(&self) -> MutexGuard<'_, Records> {
        lock(&self.judge.results.0)
    }

    fn now(&self) -> Duration {
        self.judge.registry.now()
    }
}

/// The instance counts the call when the call is dropped, because the outcome can no longer change.
impl Drop for JudgedCall {
    fn drop(&mut self) {
        self.count_attempt();
    }
}
