//! Plays a scenario with workers, where what a policy admits decides how later calls go.

mod dependency;

use std::collections::VecDeque;
use std::task::{Context, Poll, Waker};

use breakerbox::adapter::Permits;
use breakerbox::internals::Claim;
use breakerbox::{BulkheadPermit, Outcome};
use fastrand::Rng;

use super::contenders::Contender;
use super::engine::Comparison;
use super::goodput::LoadScore;
use super::in_flight::check_in_flight;
use super::policies::{BulkheadHints, ClientPolicies, SlotWait};
use super::progress::{CALLS_A_STEP, Progress};
use super::scenario::{Callers, Scenario, ScenarioPhase};
use super::score::{RunScore, Score, Scorer};
use super::traffic::{CallCounts, seconds};
use crate::output::CommandError;
use dependency::{Dependency, Job};

/// A call, through all its attempts.
struct LoadCall {
    at: u64,
    client: usize,
    group: usize,
    claim: Claim,
    job: Job,
    retries_left: u32,
    is_scored: bool,
}

/// One contender's run, against a dependency of its own.
struct LoadRun<'a> {
    callers: Callers,
    scenario: &'a Scenario,
    clients: Vec<ClientPolicies>,
    /// Scores each client's transitions. The first client's scorer also has the timeline, with all clients' calls.
    scorers: Vec<Scorer>,
    /// The calls that wait for a slot, oldest first.
    waiting: VecDeque<(LoadCall, SlotWait)>,
    dependency: Dependency<'a>,
    /// The attempts from the oldest unanswered attempt on, each with its deadline. An attempt's number is its index
    /// plus `first_number`.
    attempts: VecDeque<(u64, Option<(LoadCall, Permits)>)>,
    first_number: u64,
    score: Score,
    load: LoadScore,
}

/// Each contender gets the same calls, and each call costs the same whoever admits it.
pub(super) fn play(
    scenario: &Scenario,
    callers: Callers,
    comparison: &Comparison<'_>,
    contender: &Contender,
    random: &Rng,
    progress: &Progress,
) -> Result<RunScore, CommandError> {
    let mut random = random.clone();
    let hints = BulkheadHints {
        timeout: Some(callers.timeout),
        sized_limit: (2 * callers.usual_workers).div_ceil(callers.clients),
    };
    let clients =
        (0..callers.clients).map(|_| ClientPolicies::new(contender, random.u64(..), hints));
    let scorer = |client| {
        Scorer::new(
            comparison.break_even,
            comparison.keep_timelines && client == 0,
        )
    };
    let mut run = LoadRun {
        callers,
        scenario,
        waiting: VecDeque::new(),
        clients: clients.collect::<Result<_, _>>()?,
        scorers: (0..callers.clients).map(scorer).collect(),
        dependency: Dependency::new(),
        attempts: VecDeque::new(),
        first_number: 0,
        score: Score::default(),
        load: LoadScore::default(),
    };
    for group in &scenario.groups {
        (run.load.groups).push((group.name.clone(), CallCounts::default()));
    }
    let (mut start, mut calls) = (0, 0);
    for phase in scenario.phases() {
        run.dependency.change(start, phase);
        let (mut at, end) = (start, start + phase.duration);
        while let Some(next) = phase.next_arrival(at, end, &mut random) {
            at = next;
            run.advance(at);
            run.arrive(at, phase, &mut random);
            calls += 1;
            if calls % CALLS_A_STEP == 0 {
                check_in_flight(run.attempts.len().max(run.dependency.len()))?;
                run.note_transitions();
                progress.advance(CALLS_A_STEP);
            }
        }
        run.advance(end);
        if phase.is_scored {
            run.score.duration += seconds(phase.duration);
        }
        start = end;
    }
    run.note_transitions();
    Ok(run.finish(start))
}

impl LoadRun<'_> {
    fn arrive(&mut self, at: u64, phase: &ScenarioPhase, random: &mut Rng) {
        let (group, claim) = self.draw_claim(phase, random);
        let call = LoadCall {
            at,
            group,
            claim,
            client: random.u32(..self.callers.clients) as usize,
            job: Job::draw(phase, random),
            retries_left: self.callers.retries,
            is_scored: phase.is_scored,
        };
        match (call.is_scored, call.job.fails_in(phase)) {
            (true, true) => self.load.bound_to_fail += 1,
            (true, false) => self.load.possible += phase.share_within_capacity(),
            (false, _) => {}
        }
        if let Some(timeline) = &mut self.scorers[0].timeline {
            timeline.sample(at, self.clients[0].limit(), Some(phase.capacity()));
        }
        // Only the oldest wait can have run out.
        self.resume_waiting(at, 1);
        self.attempt(at, call);
    }

    fn draw_claim(&self, phase: &ScenarioPhase, random: &mut Rng) -> (usize, Claim) {
        let (groups, mut claim) = (&self.scenario.groups, Claim::default());
        if groups.is_empty() {
            return (0, claim);
        }
        let number = phase.group_of(groups, random.f64());
        claim.priority = groups[number].priority;
        if let senders @ 1.. = groups[number].senders {
            claim.client = (number as u64) << u32::BITS | u64::from(random.u32(1..=senders));
        }
        (number, claim)
    }

    fn attempt(&mut self, now: u64, call: LoadCall) {
        let client = &self.clients[call.client];
        client.clock.set(now);
        match client.ask_for_slot(call.claim) {
            Ok(slot) => self.send(now, call, slot),
            Err(wait) => {
                let still_waiting = self.resume(now, call, wait);
                self.waiting.extend(still_waiting);
            }
        }
    }

    /// Polls the `count` oldest waits.
    fn resume_waiting(&mut self, now: u64, count: usize) {
        let oldest = Vec::from_iter(self.waiting.drain(..count.min(self.waiting.len())));
        for (call, wait) in oldest.into_iter().rev() {
            if let Some(still_waiting) = self.resume(now, call, wait) {
                self.waiting.push_front(still_waiting);
            }
        }
    }

    /// Polls a call's wait for a slot, and returns the call if it must keep waiting.
    fn resume(
        &mut self,
        now: u64,
        call: LoadCall,
        mut wait: SlotWait,
    ) -> Option<(LoadCall, SlotWait)> {
        self.clients[call.client].clock.set(now);
        match wait.as_mut().poll(&mut Context::from_waker(Waker::noop())) {
            Poll::Pending => return Some((call, wait)),
            Poll::Ready(Ok(slot)) => self.send(now, call, Some(slot)),
            Poll::Ready(Err(_)) => self.refuse(&call),
        }
        None
    }

    fn refuse(&mut self, call: &LoadCall) {
        let outcome = outcome(!call.job.fails_in(self.dependency.phase));
        self.count(call, outcome, false);
    }

    fn send(&mut self, now: u64, call: LoadCall, slot: Option<BulkheadPermit>) {
        let Ok(permits) = self.clients[call.client].admit_with(slot) else {
            return self.refuse(&call);
        };
        let number = self.first_number + self.attempts.len() as u64;
        self.dependency.take(now, number, call.job);
        let deadline = now + self.callers.timeout;
        self.attempts.push_back((deadline, Some((call, permits))));
    }

    /// Plays all replies and timeouts up to `until`.
    fn advance(&mut self, until: u64) {
        loop {
            let deadline = self.attempts.front().map_or(u64::MAX, |first| first.0);
            if let Some((at, number, is_good)) = self.dependency.next_reply(deadline.min(until)) {
                self.end_attempt(at, number, is_good);
            } else if deadline <= until {
                self.end_attempt(deadline, self.first_number, false);
            } else {
                return;
            }
        }
    }

    /// Does nothing if the caller has given up already.
    fn end_attempt(&mut self, now: u64, number: u64, is_good: bool) {
        let place = number.checked_sub(self.first_number);
        let attempt = place.and_then(|place| self.attempts[place as usize].1.take());
        let Some((mut call, mut permits)) = attempt else {
            return;
        };
        while let Some((_, None)) = self.attempts.front() {
            self.attempts.pop_front();
            self.first_number += 1;
        }
        self.clients[call.client].clock.set(now);
        permits.record(outcome(is_good));
        self.resume_waiting(now, usize::MAX);
        if !is_good && call.retries_left > 0 {
            call.retries_left -= 1;
            call.claim.is_repeat = true;
            return self.attempt(now, call);
        }
        if is_good && call.is_scored {
            self.load.add_good_reply(now - call.at);
        }
        self.count(&call, outcome(is_good), true);
    }

    fn count(&mut self, call: &LoadCall, outcome: Outcome, admitted: bool) {
        if call.is_scored {
            self.score.counts.count(outcome, admitted);
            if let Some((_, counts)) = self.load.groups.get_mut(call.group) {
                counts.count(outcome, admitted);
            }
        }
        if let Some(timeline) = &mut self.scorers[0].timeline {
            timeline.slice_at(call.at).counts.count(outcome, admitted);
        }
    }

    fn note_transitions(&mut self) {
        for (client, scorer) in self.clients.iter().zip(&mut self.scorers) {
            scorer.note_transitions(client, u64::MAX);
        }
    }

    /// Calls that are still in flight at `end` are played until they finish.
    fn finish(mut self, end: u64) -> RunScore {
        while let Some(&(deadline, _)) = self.attempts.back() {
            self.advance(deadline);
        }
        for (call, _) in std::mem::take(&mut self.waiting) {
            self.refuse(&call);
        }
        let mut timeline = None;
        for client in self.scorers.into_iter().map(|scorer| scorer.finish(end)) {
            self.score.openings += client.score.openings;
            self.score.time_not_closed += client.score.time_not_closed / self.clients.len() as f64;
            timeline = timeline.or(client.timeline);
        }
        RunScore {
            score: self.score,
            load: Some(self.load),
            timeline,
            ..RunScore::default()
        }
    }
}

fn outcome(is_good: bool) -> Outcome {
    match is_good {
        true => Outcome::Success,
        false => Outcome::Failure,
    }
}
