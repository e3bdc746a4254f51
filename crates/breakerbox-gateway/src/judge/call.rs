//! An admitted call, and how its verdict reaches the breakers and the limit.

use std::sync::Arc;
use std::time::Duration;

use breakerbox::internals::{Held, now, rejection};
use breakerbox::{Breaker, BulkheadPermit, Outcome, OwnedPermit, Rejected, RetryDecision, State};
use breakerbox_tower::internals::Blame;

use super::records::{Keys, Part};
use super::{Instance, Judge, Scope};
use crate::lock::lock;

/// Timers and schedulers may add this much to a call that is as quick as usual.
const MARGIN: Duration = Duration::from_millis(20);

/// A shorter deadline says nothing of an endpoint whose usual duration is not known yet.
const FAIR_DEADLINE: Duration = Duration::from_millis(900);

/// A call whose client still waits has hung after this many times the usual duration, and this long.
const OVERDUE: (u32, Duration) = (10, Duration::from_secs(1));

const LONG_POLL_MEMORY: Duration = Duration::from_secs(5);

/// The places in [`Held::permits`] of the endpoint's or instance's permit, and of the route's.
const OWN: usize = 0;
const ROUTE: usize = 1;

/// What has become of the client of a call that has no reply yet.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Patience {
    /// The client still waits.
    Waiting,
    /// The client has left, or another attempt has won.
    Left,
    /// The deadline that the client gave has passed.
    MissedDeadline,
}

/// A call that a judge has admitted. The breakers ignore a call that is dropped unsettled.
pub struct Call {
    judge: Arc<Judge>,
    keys: Keys,
    began: Duration,
    /// Set once a failure has been counted. A call that was counted as hung may still end later.
    charged: Option<Part>,
    /// Whether a breaker has admitted it as a probe.
    pub(crate) is_probe: bool,
    /// The permits that remain after a success are for the reply's body to end.
    pub held: Held,
}

impl Call {
    /// Takes a permit from each breaker, or from none.
    pub(super) fn admit(
        judge: &Arc<Judge>,
        keys: Keys,
        breakers: [Option<&Breaker>; 2],
        slot: Option<BulkheadPermit>,
    ) -> Result<Self, Rejected> {
        let mut held = Held {
            slot,
            ..Held::default()
        };
        held.admit(breakers, Some(Outcome::Ignore))?;
        Ok(Self {
            judge: Arc::clone(judge),
            keys,
            began: now(&judge.registry),
            charged: None,
            is_probe: breakers
                .iter()
                .flatten()
                .any(|it| it.state() == State::HalfOpen),
            held,
        })
    }

    /// Counts the call's duration from `ago`, when the last of its request went out.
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

    fn has_hung(&self, patience: Patience) -> bool {
        let now = self.now();
        let waited = now.saturating_sub(self.began);
        let records = &mut lock(&self.judge.results.0);
        let endpoint = records.endpoints.get(self.keys.endpoint);
        let standing = match self.judge.scope {
            Scope::Route { .. } => endpoint.standing,
            Scope::Service(_) => endpoint.members.get(self.keys.member),
        };
        let usual = match (patience, endpoint.latency.usual()) {
            (Patience::MissedDeadline, usual) => {
                return waited >= usual.map_or(FAIR_DEADLINE, |it| it + MARGIN);
            }
            // While no call has ended, all may be long polls.
            (_, None) => return false,
            (_, Some(usual)) => usual,
        };
        // A call that goes on while later calls succeed is a long poll, and shows how long those can be.
        let (age, seen_at) = endpoint.long_poll;
        let long_poll = if now < seen_at + LONG_POLL_MEMORY {
            age
        } else {
            Duration::ZERO
        };
        if waited >= long_poll / 2
            && standing.succeeded_at() > self.began + (usual + MARGIN).max(waited / 2)
        {
            endpoint.long_poll = (waited.max(long_poll), now);
        }
        let limit = match patience {
            Patience::Waiting => (usual * OVERDUE.0).max(OVERDUE.1),
            _ => usual + MARGIN,
        };
        waited >= limit.max(long_poll * 3) && standing.succeeded_at() <= self.began
    }

    /// Records the verdict, and returns the part that a failure was charged to.
    pub fn settle(&mut self, blame: Blame, retry_after: Option<Duration>) -> Option<Part> {
        match blame {
            Blame::Nobody => self.settle_success(),
            _ if self.charged.is_some() => {}
            Blame::Deadline if !self.has_hung(Patience::MissedDeadline) => {
                self.held.record(Outcome::Ignore)
            }
            Blame::Caller => self.held.record(Outcome::Ignore),
            Blame::Deadline | Blame::Server | Blame::Connection => {
                let (part, breakers) = self.charge(blame, retry_after.is_some());
                // One URL's pause must not hold for all the URLs that are folded into its endpoint.
                let is_one_path = || {
                    lock(&self.judge.results.0)
                        .endpoints
                        .get(self.keys.endpoint)
                        .is_one_path()
                };
                let retry_after = retry_after.filter(|_| part != Part::Endpoint || is_one_path());
                self.settle_failure(part, breakers, retry_after);
            }
        }
        self.charged
    }

    /// Records a failure that the judge of the route's service has charged to an instance.
    pub fn settle_as_instances_fault(&mut self) {
        self.settle_failure(Part::Instance, [None, None], None);
    }

    /// A call that was counted as hung counts as a success too, so that long polls make no streak.
    fn settle_success(&mut self) {
        let (now, mut records) = (self.now(), lock(&self.judge.results.0));
        records.add_success(self.keys, now.saturating_sub(self.began), now);
        let endpoint = records.endpoints.breaker(self.keys.endpoint);
        drop(records);
        self.charged = None;
        let breakers = match self.instance() {
            Some(instance) => [Some(&instance.breaker), None],
            None => [endpoint.as_ref(), self.judge.route_breaker()],
        };
        let lacking = [OWN, ROUTE].map(|place| {
            breakers[place]
                .filter(|_| self.held.permits[place].is_none())
                .and_then(late_permit)
        });
        for (held, late) in self.held.permits.iter_mut().zip(lacking) {
            *held = held.take().or(late);
        }
        self.held.answer(Outcome::Success, true);
    }

    fn settle_failure(
        &mut self,
        part: Part,
        breakers: [Option<Breaker>; 2],
        retry_after: Option<Duration>,
    ) {
        self.charged = Some(part);
        for (permit, breaker) in self.held.permits.iter_mut().zip(breakers) {
            match (permit.take(), breaker) {
                (held, Some(breaker)) => *permit = held.or_else(|| late_permit(&breaker)),
                (Some(spared), None) => spared.record(Outcome::Ignore),
                (None, None) => {}
            }
        }
        let wait = retry_after.map_or(RetryDecision::Stop, RetryDecision::After);
        match part {
            Part::Client => self.held.record(Outcome::Ignore),
            _ => self.held.record((Outcome::Failure, wait)),
        }
    }

    /// Records a failure, and gives the part at fault and the breaker that must count it, at the place of its permit.
    pub(crate) fn charge(
        &self,
        blame: Blame,
        asks_for_pause: bool,
    ) -> (Part, [Option<Breaker>; 2]) {
        let (judge, now) = (&*self.judge, self.now());
        if let Some(instance) = self.instance() {
            let siblings = Vec::from_iter(
                judge
                    .instances()
                    .iter()
                    .filter(|it| it.can_relieve(instance))
                    .map(Instance::key),
            );
            let part =
                lock(&judge.results.0).charge_in_service(self.keys, siblings.into_iter(), now);
            return match (blame, part) {
                // The request moves on, so the route hears of this only if no instance is left.
                (Blame::Connection, _) => (Part::Route, [Some(instance.breaker.clone()), None]),
                (_, Part::Instance) => (part, [Some(instance.breaker.clone()), None]),
                _ => (part, [None, None]),
            };
        }
        let (isolating, records) = (judge.isolating_breaker(), &mut lock(&judge.results.0));
        let part = match records.charge_on_route(self.keys, isolating.is_some(), now) {
            _ if blame == Blame::Connection => Part::Route,
            // A `Retry-After` speaks of its own URL, until other endpoints fail too.
            Part::Route
                if asks_for_pause
                    && isolating.is_some()
                    && !records.do_other_endpoints_fail(self.keys, now) =>
            {
                Part::Endpoint
            }
            part => part,
        };
        let own = isolating.filter(|_| part == Part::Endpoint);
        let own = own.map(|route| {
            records
                .endpoints
                .breaker_for_failure(self.keys.endpoint, route, &judge.registry, now)
        });
        (
            part,
            [
                own,
                judge
                    .route_breaker()
                    .filter(|_| part == Part::Route)
                    .cloned(),
            ],
        )
    }

    fn instance(&self) -> Option<&Instance> {
        self.judge
            .instances()
            .iter()
            .find(|it| it.key() == self.keys.member)
    }

    fn now(&self) -> Duration {
        now(&self.judge.registry)
    }
}

/// For a result whose call has no permit: the breaker is newer than the call, or the permit was given back.
pub(crate) fn late_permit(breaker: &Breaker) -> Option<OwnedPermit> {
    rejection(breaker)
        .is_none()
        .then(|| breaker.try_acquire_owned().ok())?
}
