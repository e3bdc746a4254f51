//! Plays one draw through one contender's real policies.

use std::cmp::Reverse;
use std::collections::{BinaryHeap, VecDeque};

use breakerbox::Outcome;
use breakerbox::adapter::Permits;
use fastrand::Rng;

use super::draw::{Arrivals, Draw, TROUBLE, TimeoutOwner, TroubleKind};
use super::record::RunRecord;
use crate::output::CommandError;
use crate::simulate::contenders::Contender;
use crate::simulate::policies::{BulkheadHints, ClientPolicies};
use crate::simulate::traffic::{SECOND, seconds};

/// How long an error takes that comes at once, in seconds.
const AT_ONCE: f64 = 0.0002;

/// The number in an event is an index into [`RandomRun::calls`].
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum RunEvent {
    WorkerIsFree,
    Reply(usize, bool),
    Timeout(usize),
    CallerLeaves(usize),
    /// Lost workers come back.
    TroubleEnds,
    Arrival,
}

/// An admitted call whose caller is still waiting.
struct WaitingCall {
    at: f64,
    permits: Permits,
}

/// A call's number, its cost, and whether it will succeed.
type QueuedCall = (usize, f64, bool);

struct RandomRun<'a> {
    draw: &'a Draw,
    policies: ClientPolicies,
    random: Rng,
    now: f64,
    events: BinaryHeap<Reverse<(u64, RunEvent)>>,
    calls: Vec<Option<WaitingCall>>,
    has_timeout: bool,
    queue: VecDeque<QueuedCall>,
    busy_workers: u32,
    record: RunRecord,
}

/// With the same `random`, each contender is offered the same calls, unless callers wait for replies.
pub(super) fn play(
    draw: &Draw,
    contender: &Contender,
    mut random: Rng,
) -> Result<RunRecord, CommandError> {
    let hints = BulkheadHints {
        timeout: (draw.timeout_owner == TimeoutOwner::Pipeline).then(|| nanos(draw.timeout)),
        sized_limit: (draw.workers_at(TROUBLE.start * draw.duration)).saturating_mul(2),
    };
    let mut run = RandomRun {
        draw,
        policies: ClientPolicies::new(contender, random.u64(..), hints)?,
        random,
        now: 0.0,
        events: BinaryHeap::new(),
        calls: Vec::new(),
        has_timeout: false,
        queue: VecDeque::new(),
        busy_workers: 0,
        record: RunRecord::new(draw),
    };
    run.schedule(TROUBLE.end * draw.duration + AT_ONCE, RunEvent::TroubleEnds);
    match draw.arrivals {
        Arrivals::Callers(callers) => {
            (0..callers).for_each(|_| run.schedule(0.0, RunEvent::Arrival))
        }
        _ => run.schedule(0.0, RunEvent::Arrival),
    }
    while let Some(Reverse((at, event))) = run.events.pop()
        && seconds(at) < draw.duration
    {
        run.now = seconds(at);
        run.policies.clock.set(at);
        run.handle(event);
    }
    Ok(run.record)
}

impl RandomRun<'_> {
    fn handle(&mut self, event: RunEvent) {
        match event {
            RunEvent::Arrival => self.arrive(),
            RunEvent::WorkerIsFree => {
                self.busy_workers -= 1;
                self.start_work();
            }
            RunEvent::TroubleEnds => self.start_work(),
            RunEvent::Reply(number, true) => self.end(number, Some(Outcome::Success)),
            RunEvent::Reply(number, false) => self.end(number, Some(Outcome::Failure)),
            RunEvent::Timeout(number) => {
                let is_dropped = self.draw.timeout_owner == TimeoutOwner::Caller;
                self.end(number, (!is_dropped).then_some(Outcome::Failure));
                self.time_next_call(number + 1);
            }
            RunEvent::CallerLeaves(number) => self.end(number, None),
        }
    }

    fn arrive(&mut self) {
        let calls = match self.draw.arrivals {
            Arrivals::Callers(_) => return self.call(),
            Arrivals::Batches(calls) => calls,
            _ => 1,
        };
        (0..calls).for_each(|_| self.call());
        let next = self.draw.next_arrival(self.now, &mut self.random);
        self.schedule(next, RunEvent::Arrival);
    }

    fn call(&mut self) {
        let (draw, now) = (self.draw, self.now);
        let cost = draw.cost(now, &mut self.random);
        let fails = self.random.f64() < draw.error_share;
        // Below 1, this is the part of its call's cost after which the caller leaves.
        let interest = self.random.f64() / draw.leaving_share;
        let admitted = self.policies.admit();
        self.record.add_call(now, admitted.as_ref().err());
        let Ok(permits) = admitted else {
            return self.call_again(now, now + cost);
        };
        let number = self.calls.len();
        self.calls.push(Some(WaitingCall { at: now, permits }));
        if draw.timeout_owner != TimeoutOwner::Nobody && !self.has_timeout {
            self.time_next_call(number);
        }
        if interest < 1.0 {
            self.schedule(now + interest * cost, RunEvent::CallerLeaves(number));
        }
        let fails_after = match draw.trouble {
            TroubleKind::FailsAtOnce if draw.is_troubled_at(now) => AT_ONCE,
            TroubleKind::Hangs if draw.is_troubled_at(now) => draw.timeout + AT_ONCE,
            TroubleKind::Overload(it) if it.queue.is_some_and(|most| self.queue.len() >= most) => {
                AT_ONCE
            }
            _ if fails && draw.errors_come_at_once => AT_ONCE,
            _ => {
                self.queue.push_back((number, cost, !fails));
                return self.start_work();
            }
        };
        self.schedule(now + fails_after, RunEvent::Reply(number, false));
    }

    /// Calls time out in the order in which they began, so only the oldest needs an event.
    fn time_next_call(&mut self, from: usize) {
        let waiting = |number: usize| Some((number, self.calls[number].as_ref()?.at));
        let oldest = (from..self.calls.len()).find_map(waiting);
        self.has_timeout = oldest.is_some();
        if let Some((number, began)) = oldest {
            self.schedule(began + self.draw.timeout, RunEvent::Timeout(number));
        }
    }

    fn start_work(&mut self) {
        let draw = self.draw;
        let skips = matches!(draw.trouble, TroubleKind::Overload(it) if it.skips_abandoned);
        while self.busy_workers < draw.workers_at(self.now)
            && let Some((number, cost, is_good)) = self.queue.pop_front()
        {
            if skips && self.calls[number].is_none() {
                continue;
            }
            if matches!(draw.trouble, TroubleKind::Overload(_)) {
                self.busy_workers += 1;
                self.schedule(self.now + cost, RunEvent::WorkerIsFree);
            }
            self.schedule(
                draw.after_pause(self.now + cost),
                RunEvent::Reply(number, is_good),
            );
        }
    }

    /// With no outcome, the call is dropped. Does nothing if the call has ended already.
    fn end(&mut self, number: usize, outcome: Option<Outcome>) {
        let Some(WaitingCall { at, mut permits }) = self.calls[number].take() else {
            return;
        };
        if let Some(outcome) = outcome {
            permits.record(outcome);
        }
        drop(permits);
        let is_good = outcome == Some(Outcome::Success);
        self.record.add_end(at, self.now, is_good);
        self.record.note_limit(self.now, || self.policies.limit());
        self.call_again(at, self.now);
    }

    /// A waiting caller that last called at `last` calls again, no sooner than `earliest`.
    fn call_again(&mut self, last: f64, earliest: f64) {
        if let Arrivals::Callers(callers) = self.draw.arrivals {
            self.schedule(
                earliest.max(last + self.draw.rest(callers)),
                RunEvent::Arrival,
            );
        }
    }

    fn schedule(&mut self, at: f64, event: RunEvent) {
        self.events.push(Reverse((nanos(at), event)));
    }
}

fn nanos(seconds: f64) -> u64 {
    (seconds * SECOND as f64).ceil() as u64
}
