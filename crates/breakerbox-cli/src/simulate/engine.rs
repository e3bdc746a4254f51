//! Plays the same calls through each breaker.

use breakerbox::internals::Held;
use breakerbox::{Outcome, Permit};

use super::contenders::Contender;
use super::in_flight::{Flight, InFlight};
use super::load::LoadScore;
use super::score::{Score, Scorer};
use super::subject::Subject;
use super::timeline::Timeline;
use super::traffic::{Call, Sink, Truth};
use crate::Failure;

const MAX_IN_FLIGHT: usize = 1_000_000;

/// What is the same for every run of one command.
pub(super) struct Bench<'a> {
    pub(super) contenders: &'a [Contender],
    pub(super) break_even: f64,
    pub(super) keep_timelines: bool,
}

/// How one breaker did in one run.
pub(super) struct Finish {
    pub(super) score: Score,
    pub(super) load: Option<LoadScore>,
    pub(super) timeline: Option<Timeline>,
}

pub(super) struct Engine<'a> {
    lanes: Vec<Box<dyn AnyLane + 'a>>,
}

trait AnyLane: Sink {
    /// Calls that are still in flight at `end` decide nothing.
    fn finish(self: Box<Self>, end: u64) -> Finish;
}

/// What an admitted call holds. A breaker alone is much faster through a borrowed permit.
trait Admission<'a>: Sized {
    fn ask(subject: &'a Subject) -> Option<Self>;
    fn end(self, outcome: Outcome);
}

impl<'a> Admission<'a> for Permit<'a> {
    fn ask(subject: &'a Subject) -> Option<Self> {
        subject.breaker.try_acquire().ok()
    }

    fn end(self, outcome: Outcome) {
        self.record(outcome);
    }
}

impl Admission<'_> for Held {
    fn ask(subject: &Subject) -> Option<Self> {
        subject.admit()
    }

    fn end(mut self, outcome: Outcome) {
        self.record(outcome);
    }
}

struct Lane<'a, P> {
    subject: &'a Subject,
    in_flight: InFlight<P>,
    scorer: Scorer,
    timeline: Option<Timeline>,
}

impl Bench<'_> {
    /// Runs fresh breakers on the traffic of `play`, which returns the time at which it ends.
    pub(super) fn run(
        &self,
        seed: u64,
        play: impl FnOnce(&mut Engine<'_>) -> Result<u64, Failure>,
    ) -> Result<Vec<Finish>, Failure> {
        let subjects = self
            .contenders
            .iter()
            .map(|contender| Subject::new(contender, seed, None));
        let subjects: Vec<_> = subjects.collect::<Result<_, _>>()?;
        let mut engine = Engine {
            lanes: subjects.iter().map(|subject| self.lane(subject)).collect(),
        };
        let end = play(&mut engine)?;
        Ok(engine
            .lanes
            .into_iter()
            .map(|lane| lane.finish(end))
            .collect())
    }

    fn lane<'a>(&self, subject: &'a Subject) -> Box<dyn AnyLane + 'a> {
        match subject.has_bulkhead() {
            true => Box::new(Lane::<Held>::new(self, subject)),
            false => Box::new(Lane::<Permit<'a>>::new(self, subject)),
        }
    }
}

pub(super) fn check_in_flight(calls: usize) -> Result<(), Failure> {
    if calls > MAX_IN_FLIGHT {
        return Err(Failure::Input(format!(
            "more than {MAX_IN_FLIGHT} calls are in flight at once, which is the limit; \
             check the rate, and the units of times and latencies"
        )));
    }
    Ok(())
}

impl Sink for Engine<'_> {
    fn phase(&mut self, at: u64, truth: Truth) {
        self.lanes.iter_mut().for_each(|lane| lane.phase(at, truth));
    }

    fn calls(&mut self, calls: &[Call]) -> Result<(), Failure> {
        self.lanes.iter_mut().try_for_each(|lane| lane.calls(calls))
    }
}

impl<'a, P: Admission<'a>> Sink for Lane<'a, P> {
    fn phase(&mut self, at: u64, truth: Truth) {
        self.end_calls(at);
        self.note_transitions();
        self.scorer.phase(at, truth);
    }

    fn calls(&mut self, calls: &[Call]) -> Result<(), Failure> {
        calls.iter().for_each(|call| self.offer(call));
        self.note_transitions();
        check_in_flight(self.in_flight.len())
    }
}

impl<'a, P: Admission<'a>> Lane<'a, P> {
    fn new(bench: &Bench<'_>, subject: &'a Subject) -> Self {
        Self {
            subject,
            in_flight: InFlight::new(),
            scorer: Scorer::new(bench.break_even),
            timeline: bench.keep_timelines.then(Timeline::new),
        }
    }

    fn offer(&mut self, call: &Call) {
        self.end_calls(call.at);
        self.subject.set_time(call.at);
        let permit = P::ask(self.subject);
        self.scorer.call(call.outcome, permit.is_some());
        if let Some(timeline) = &mut self.timeline {
            timeline.call(call.at, call.outcome, permit.is_some());
            timeline.sample(call.at, self.subject.limit(), None);
        }
        if let Some(permit) = permit {
            let end = call.at + call.latency;
            self.in_flight.push(Flight {
                end,
                permit,
                outcome: call.outcome,
            });
        }
    }

    fn end_calls(&mut self, now: u64) {
        while let Some(flight) = self.in_flight.pop_ended(now) {
            self.subject.set_time(flight.end);
            flight.permit.end(flight.outcome);
        }
    }

    fn note_transitions(&mut self) {
        for (at, state) in self.subject.transitions() {
            self.scorer.enter(at, state);
            if let Some(timeline) = &mut self.timeline {
                timeline.enter(at, state);
            }
        }
    }
}

impl<'a, P: Admission<'a>> AnyLane for Lane<'a, P> {
    fn finish(mut self: Box<Self>, end: u64) -> Finish {
        self.end_calls(end);
        self.note_transitions();
        Finish {
            score: self.scorer.finish(end),
            load: None,
            timeline: self.timeline.map(|timeline| timeline.finish(end)),
        }
    }
}
