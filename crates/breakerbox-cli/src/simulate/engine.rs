//! Plays the same calls through each breaker.

use breakerbox::adapter::Permits;
use breakerbox::{Outcome, Permit};

use super::contenders::Contender;
use super::in_flight::{Flight, InFlight};
use super::load::LoadScore;
use super::routes::Guarded;
use super::score::{Score, Scorer};
use super::subject::{Guidance, Subject};
use super::timeline::Timeline;
use super::traffic::{CLIENT_LEFT, Call, Sink, Truth};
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

impl Admission<'_> for Permits {
    fn ask(subject: &Subject) -> Option<Self> {
        subject.admit().ok()
    }

    fn end(mut self, outcome: Outcome) {
        self.record(outcome);
    }
}

struct Lane<'a, P> {
    subject: &'a Subject,
    is_log: bool,
    guarded: Option<&'a Guarded>,
    in_flight: InFlight<P>,
    scorer: Scorer,
    timeline: Option<Timeline>,
}

impl Bench<'_> {
    /// Runs fresh breakers on the traffic of `play`, which returns the time at which it ends.
    pub(super) fn run(
        &self,
        seed: u64,
        is_log: bool,
        play: impl FnOnce(&mut Engine<'_>) -> Result<u64, Failure>,
    ) -> Result<Vec<Finish>, Failure> {
        let subjects = self
            .contenders
            .iter()
            .map(|contender| Subject::new(contender, seed, Guidance::default()));
        let subjects: Vec<_> = subjects.collect::<Result<_, _>>()?;
        let lanes = subjects.iter().zip(self.contenders);
        let lanes = lanes.map(|(subject, contender)| self.lane(subject, contender, is_log));
        let mut engine = Engine {
            lanes: lanes.collect(),
        };
        let end = play(&mut engine)?;
        Ok(engine
            .lanes
            .into_iter()
            .map(|lane| lane.finish(end))
            .collect())
    }

    fn lane<'a>(
        &self,
        subject: &'a Subject,
        contender: &'a Contender,
        is_log: bool,
    ) -> Box<dyn AnyLane + 'a> {
        match subject.has_bulkhead() {
            true => Box::new(Lane::<Permits>::new(self, subject, contender, is_log)),
            false => Box::new(Lane::<Permit<'a>>::new(self, subject, contender, is_log)),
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
        self.note_transitions(at);
        self.scorer.phase(at, truth);
    }

    fn calls(&mut self, calls: &[Call]) -> Result<(), Failure> {
        for &call in calls {
            if let Some(call) = self.guarded.map_or(Some(call), |it| it.judge(call)) {
                self.offer(&call);
            }
        }
        self.note_transitions(u64::MAX);
        check_in_flight(self.in_flight.len())
    }
}

impl<'a, P: Admission<'a>> Lane<'a, P> {
    fn new(
        bench: &Bench<'_>,
        subject: &'a Subject,
        contender: &'a Contender,
        is_log: bool,
    ) -> Self {
        Self {
            subject,
            is_log,
            guarded: contender.guarded.as_ref().filter(|_| is_log),
            in_flight: InFlight::new(),
            scorer: Scorer::new(bench.break_even),
            timeline: bench.keep_timelines.then(Timeline::new),
        }
    }

    #[inline(always)]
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
                outcome: (call.status != CLIENT_LEFT).then_some(call.outcome),
            });
        }
    }

    #[inline(always)]
    fn end_calls(&mut self, now: u64) {
        while let Some(flight) = self.in_flight.pop_ended(now) {
            self.subject.set_time(flight.end);
            if let Some(outcome) = flight.outcome {
                flight.permit.end(outcome);
            }
        }
    }

    /// Those after `end` count as made then.
    fn note_transitions(&mut self, end: u64) {
        for (at, state) in self.subject.transitions() {
            let at = at.min(end);
            self.scorer.enter(at, state);
            if let Some(timeline) = &mut self.timeline {
                timeline.enter(at, state);
            }
        }
    }
}

impl<'a, P: Admission<'a>> AnyLane for Lane<'a, P> {
    fn finish(mut self: Box<Self>, end: u64) -> Finish {
        // A log's last calls did end, and may be its last because they opened a circuit.
        self.end_calls(if self.is_log { u64::MAX } else { end });
        self.note_transitions(end);
        Finish {
            score: self.scorer.finish(end),
            load: None,
            timeline: self.timeline.map(|timeline| timeline.finish(end)),
        }
    }
}
