//! Choosing among a service's instances, and judging each against its siblings.

use std::future::poll_fn;
use std::pin::Pin;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicU32, AtomicUsize};
use std::sync::{Arc, LazyLock};
use std::time::Duration;

use breakerbox::{Breaker, Mode, Outcome, State};
use http_body::Body;
use tokio::time::{Instant, timeout};

use super::attempt::Options;
use super::health::{Health, Verdict};
use crate::exchange::{Admitted, Answer, Blame, Exchange, FailureKind, Reply, Statuses};

/// A call that is given up has hung, if it had waited this much longer than siblings take.
const MARGIN: Duration = Duration::from_millis(20);

/// One that goes on has hung after this many times what siblings take, and this long.
const OVERDUE: (u32, Duration) = (10, Duration::from_secs(1));

/// How often a call that goes on is looked at.
const LOOK_INTERVAL: Duration = Duration::from_millis(500);

static STATUSES: LazyLock<Statuses> = LazyLock::new(Statuses::default);

pub(super) struct Member {
    pub(super) breaker: Breaker,
    pub(super) health: Arc<Health>,
}

impl Member {
    /// It stays the same while instances come and go.
    fn id(&self) -> usize {
        Arc::as_ptr(&self.health).addr()
    }
}

pub(super) struct Balancer {
    members: Vec<Member>,
    /// The first among equals.
    turn: AtomicUsize,
    draws: AtomicU32,
}

/// The least is chosen.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct Rank {
    is_out: bool,
    verdict: Verdict,
    tries: usize,
    /// It is new or back, and has had its share for now.
    is_held_back: bool,
    busy: u32,
    has_whole_share: bool,
}

impl Balancer {
    pub(super) fn new(members: Vec<Member>) -> Self {
        Self {
            members,
            turn: AtomicUsize::new(0),
            draws: AtomicU32::new(0),
        }
    }

    /// Begins a call to the best instance whose place is not among `failed`.
    ///
    /// If no breaker admits it or none is well, they are tried all the same, bar those forced open. Whether the
    /// service as a whole is called is for the route's breaker to say, and its probes must get through.
    pub(super) fn choose<'a>(
        &'a self,
        failed: &[usize],
        exchange: &'a Exchange,
    ) -> Option<Call<'a>> {
        let (count, first) = (self.members.len(), self.turn.load(Relaxed));
        let mut tried = exchange.tried.borrow_mut();
        let mut without_probe = Vec::new();
        loop {
            let rank = |place: usize| {
                let member = &self.members[place];
                let has_probe = !without_probe.contains(&place);
                let tries = tried.iter().filter(|id| **id == member.id()).count();
                Some((self.rank(member, tries, has_probe)?, place))
            };
            let places = (first..count).chain(0..first);
            let ranks = places.filter(|it| !failed.contains(it)).filter_map(rank);
            let (rank, place) = ranks.min_by(|one, other| one.0.cmp(&other.0))?;
            let member = &self.members[place];
            let breaker = Some(&member.breaker).filter(|_| !rank.is_out);
            let Ok(admitted) = Admitted::new(None, breaker, &member.health.witnesses, exchange)
            else {
                without_probe.push(place);
                continue;
            };
            self.turn.store((place + 1) % count, Relaxed);
            tried.push(member.id());
            member.health.busy.fetch_add(1, Relaxed);
            return Some(Call {
                balancer: self,
                member,
                place,
                admitted: Some(admitted),
                is_probe: member.breaker.state() == State::HalfOpen,
                is_busy: true,
                is_long: false,
                exchange,
                started: Instant::now(),
                successes_before: member.health.successes.load(Relaxed),
            });
        }
    }

    fn rank(&self, member: &Member, tries: usize, has_probe: bool) -> Option<Rank> {
        let state = member.breaker.state();
        if state != State::Closed {
            member.health.note_out();
        }
        let is_out = state == State::Open || !has_probe;
        if is_out && member.breaker.mode() == Mode::ForcedOpen {
            return None;
        }
        let weight = member.health.weight().filter(|_| state == State::Closed);
        Some(Rank {
            is_out,
            verdict: member.health.verdict(),
            tries,
            is_held_back: weight.is_some_and(|weight| !self.draw(weight)),
            busy: member.health.busy.load(Relaxed),
            has_whole_share: weight.is_none(),
        })
    }

    /// True as often as an instance of this weight is due. The golden ratio spreads that evenly.
    fn draw(&self, weight: f64) -> bool {
        let number = self.draws.fetch_add(1, Relaxed).wrapping_mul(0x9e37_79b9);
        let share = weight / (weight + (self.members.len() - 1) as f64);
        f64::from(number) < share * f64::from(u32::MAX)
    }
}

/// One attempt at an instance, until its reply's head.
pub(super) struct Call<'a> {
    balancer: &'a Balancer,
    member: &'a Member,
    pub(super) place: usize,
    /// `None` once it has been judged.
    admitted: Option<Admitted<'a>>,
    is_probe: bool,
    /// Whether it is among its instance's `busy`, and its `long_calls`.
    is_busy: bool,
    is_long: bool,
    exchange: &'a Exchange,
    started: Instant,
    successes_before: u32,
}

impl Call<'_> {
    pub(super) async fn run(
        mut self,
        mut attempt: Pin<&mut impl Future<Output = Answer>>,
        options: &Options,
    ) -> Answer {
        let mut answer = loop {
            let polled = poll_fn(|cx| {
                if self.exchange.has_client_left.get() {
                    self.abandon();
                }
                attempt.as_mut().poll(cx)
            });
            match timeout(LOOK_INTERVAL, polled).await {
                Ok(answer) => break answer,
                Err(_) => self.look(),
            }
        };
        let Some(admitted) = self.admitted.take() else {
            let has_failed = Blame::of(&answer, &STATUSES, self.exchange) != Blame::Nobody;
            (self.exchange.has_sick_instance).set(has_failed && self.siblings_serve());
            if !has_failed && self.is_busy {
                self.acquit();
            }
            return answer;
        };
        let mut blame = admitted.blame(&answer, &STATUSES);
        match blame {
            Blame::Nobody => self.member.health.add_success(self.waited()),
            Blame::Deadline if self.has_hung(|usual| usual + MARGIN) => blame = Blame::Upstream,
            Blame::Deadline => blame = Blame::NotUpstream,
            Blame::Upstream | Blame::NotUpstream => {}
        }
        if blame == Blame::Upstream {
            // Where all answer alike, it is for the route's breaker to decide.
            match (self.note_failure(), &answer) {
                (false, Ok(_)) => blame = Blame::NotUpstream,
                // The request moves on, so the route hears of this only if no instance is left.
                (_, Err(failure)) if failure.kind == FailureKind::Unreachable => {
                    self.exchange.has_sick_instance.set(false);
                }
                _ => {}
            }
        }
        let may_stall =
            |reply: &Reply| !reply.is_end_stream() && options.idle_limit(reply).is_some();
        match &mut answer {
            Ok(reply) if self.is_probe && blame == Blame::Nobody && may_stall(reply) => {
                admitted.record_by_body(&STATUSES, reply);
            }
            answer => admitted.record(blame, &STATUSES, answer),
        }
        if let Ok(reply) = &mut answer
            && self.siblings_serve()
        {
            reply.body_mut().spare_later_judges();
        }
        answer
    }

    /// Tells a hang from a long poll. Instances get those alike, so each sibling would have some too.
    fn look(&mut self) {
        if !self.is_long
            && self.waited() >= LOOK_INTERVAL
            && !self.exchange.upload.holds_up(self.exchange.is_grpc)
        {
            self.is_long = true;
            self.member.health.long_calls.fetch_add(1, Relaxed);
        }
        let is_usual = (self.serving_siblings()).all(|it| it.long_calls.load(Relaxed) > 0);
        if !is_usual && self.has_hung(|usual| (usual * OVERDUE.0).max(OVERDUE.1)) {
            self.give_up();
        }
    }

    /// It was counted as hung, and has ended well for its client. Such calls must not add up to a streak.
    fn acquit(&self) {
        let breaker = &self.member.breaker;
        if breaker.state() == State::Closed
            && let Ok(permit) = breaker.try_acquire()
        {
            permit.record(Outcome::Success);
        }
    }

    /// Nobody waits for it any more, though it may go on for a route's breaker. If it stayed busy,
    /// a quiet service would send the instance nothing else, and never learn how that is.
    fn abandon(&mut self) {
        if std::mem::take(&mut self.is_busy) {
            self.member.health.busy.fetch_sub(1, Relaxed);
            if self.admitted.is_some() && self.has_hung(|usual| usual + MARGIN) {
                self.give_up();
            }
        }
    }

    /// Since the last of the request went out.
    fn waited(&self) -> Duration {
        let uploaded = self.exchange.upload.progressed_at();
        (uploaded.map_or(self.started, |at| at.max(self.started))).elapsed()
    }

    fn serving_siblings(&self) -> impl Iterator<Item = &Health> {
        let siblings = self.balancer.members.iter();
        let siblings = siblings.filter(|it| it.id() != self.member.id() && it.health.is_trusted());
        // One that the checks keep from requests is no relief.
        let siblings = siblings.filter(|it| it.health.verdict() <= self.member.health.verdict());
        (siblings.filter(|it| it.breaker.state() == State::Closed)).map(|it| &*it.health)
    }

    fn siblings_serve(&self) -> bool {
        self.serving_siblings().next().is_some()
    }

    /// Whether the instance has served nothing since this call began, and `patience`, which is given
    /// the time that siblings take, has run out.
    fn has_hung(&self, patience: impl Fn(Duration) -> Duration) -> bool {
        let usual = self.serving_siblings().filter_map(Health::latency).max();
        self.member.health.successes.load(Relaxed) == self.successes_before
            && !self.exchange.upload.holds_up(self.exchange.is_grpc)
            && usual.is_some_and(|usual| self.waited() >= patience(usual))
    }

    /// Returns whether siblings serve.
    fn note_failure(&self) -> bool {
        self.member.health.add_failure();
        self.exchange.has_sick_instance.set(self.siblings_serve());
        self.exchange.has_sick_instance.get()
    }

    /// Counts it as hung.
    fn give_up(&mut self) {
        if let Some(mut admitted) = self.admitted.take() {
            let blame = admitted.among_clients(Blame::Upstream);
            admitted.end(blame);
            if blame == Blame::Upstream {
                self.member.health.add_failure();
            }
        }
    }
}

impl Drop for Call<'_> {
    fn drop(&mut self) {
        self.abandon();
        if self.is_long {
            self.member.health.long_calls.fetch_sub(1, Relaxed);
        }
        if self.exchange.is_timing_out() {
            self.give_up();
            self.exchange.has_sick_instance.set(self.siblings_serve());
        }
    }
}
