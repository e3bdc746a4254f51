//! Workers behind a queue, first in, first out. The workers cannot tell that a caller has given up.

use std::cmp::Reverse;
use std::collections::{BinaryHeap, VecDeque};

use fastrand::Rng;

use crate::simulate::scenario::ScenarioPhase;
use crate::simulate::traffic::{MAX_TIME, standard_normal};

/// The cost and outcome of a call, which are the same in each of its attempts.
#[derive(Clone, Copy)]
pub(super) struct Job {
    /// The cost, as a multiple of the mean service time.
    cost: f64,
    /// The call fails while the phase's failure rate is above this number.
    fails_above: f64,
}

impl Job {
    pub(super) fn draw(phase: &ScenarioPhase, random: &mut Rng) -> Self {
        // Log-normal, with a mean of 1 and a standard deviation of `spread`.
        let variance = phase.spread.powi(2).ln_1p();
        let cost = (standard_normal(random) * variance.sqrt() - variance / 2.0).exp();
        let is_heavy = random.f64() < phase.heavy_share;
        Self {
            cost: cost * if is_heavy { phase.heavy_cost } else { 1.0 },
            fails_above: random.f64(),
        }
    }

    pub(super) fn fails_in(self, phase: &ScenarioPhase) -> bool {
        self.fails_above < phase.failure_rate
    }
}

/// When a reply reaches its caller, the number of the attempt, and whether the attempt succeeded.
type WorkerReply = (u64, u64, bool);

pub(super) struct Dependency<'a> {
    pub(super) phase: &'a ScenarioPhase,
    /// The number of each waiting attempt, its cost, and whether it will succeed.
    queue: VecDeque<(u64, f64, bool)>,
    /// When each busy worker is done.
    busy: BinaryHeap<Reverse<u64>>,
    replies: BinaryHeap<Reverse<WorkerReply>>,
}

impl<'a> Dependency<'a> {
    pub(super) fn new() -> Self {
        Self {
            phase: &ScenarioPhase::USUAL,
            queue: VecDeque::new(),
            busy: BinaryHeap::new(),
            replies: BinaryHeap::new(),
        }
    }

    /// The number of unanswered attempts.
    pub(super) fn len(&self) -> usize {
        self.queue.len() + self.replies.len()
    }

    /// Starts a new phase, which does not affect work that has already begun.
    pub(super) fn change(&mut self, now: u64, phase: &'a ScenarioPhase) {
        self.phase = phase;
        self.start_work(now);
    }

    pub(super) fn take(&mut self, now: u64, number: u64, job: Job) {
        let (phase, fails) = (self.phase, job.fails_in(self.phase));
        if fails && let Some(latency) = phase.failure_latency {
            self.reply(now + latency, number, false);
        } else if !self.has_free_worker() && self.queue.len() >= phase.queue as usize {
            self.reply(now + self.phase.latency, number, false);
        } else {
            self.queue.push_back((number, job.cost, !fails));
            self.start_work(now);
        }
    }

    /// Works until the next reply reaches its caller, but no further than `until`.
    pub(super) fn next_reply(&mut self, until: u64) -> Option<WorkerReply> {
        loop {
            let reply = self.replies.peek().map_or(u64::MAX, |Reverse(it)| it.0);
            match self.busy.peek() {
                Some(&Reverse(done)) if done <= reply.min(until) => {
                    self.busy.pop();
                    self.start_work(done);
                }
                _ if reply <= until => return self.replies.pop().map(|reply| reply.0),
                _ => return None,
            }
        }
    }

    fn has_free_worker(&self) -> bool {
        self.busy.len() < self.phase.workers as usize
    }

    fn start_work(&mut self, now: u64) {
        let phase = self.phase;
        while self.has_free_worker()
            && let Some((number, cost, is_good)) = self.queue.pop_front()
        {
            let slowdown =
                1.0 + phase.thrashing * self.queue.len() as f64 / f64::from(phase.workers);
            let done = now + ((phase.service_time as f64 * cost * slowdown) as u64).min(MAX_TIME);
            self.busy.push(Reverse(done));
            self.reply(done + self.phase.latency, number, is_good);
        }
    }

    fn reply(&mut self, at: u64, number: u64, is_good: bool) {
        self.replies.push(Reverse((at, number, is_good)));
    }
}
