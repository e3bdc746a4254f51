//! Plays the same calls through each breaker.

use super::contenders::Contender;
use super::in_flight::{Flight, InFlight};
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
    pub(super) timeline: Option<Timeline>,
}

pub(super) struct Engine<'a> {
    lanes: Vec<Lane<'a>>,
}

struct Lane<'a> {
    subject: &'a Subject,
    in_flight: InFlight<'a>,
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
            .map(|contender| Subject::new(contender, seed));
        let subjects: Vec<_> = subjects.collect::<Result<_, _>>()?;
        let lane = |subject| Lane {
            subject,
            in_flight: InFlight::default(),
            scorer: Scorer::new(self.break_even),
            timeline: self.keep_timelines.then(Timeline::new),
        };
        let mut engine = Engine {
            lanes: subjects.iter().map(lane).collect(),
        };
        let end = play(&mut engine)?;
        Ok(engine
            .lanes
            .into_iter()
            .map(|lane| lane.finish(end))
            .collect())
    }
}

impl Sink for Engine<'_> {
    fn phase(&mut self, at: u64, truth: Truth) {
        for lane in &mut self.lanes {
            lane.end_calls(at);
            lane.note_transitions();
            lane.scorer.phase(at, truth);
        }
    }

    fn calls(&mut self, calls: &[Call]) -> Result<(), Failure> {
        for lane in &mut self.lanes {
            calls.iter().for_each(|call| lane.offer(call));
            lane.note_transitions();
            if lane.in_flight.len() > MAX_IN_FLIGHT {
                return Err(Failure::Input(format!(
                    "more than {MAX_IN_FLIGHT} calls are in flight at once, which is the limit; \
                     check the rate, and the units of times and latencies"
                )));
            }
        }
        Ok(())
    }
}

impl Lane<'_> {
    fn offer(&mut self, call: &Call) {
        self.end_calls(call.at);
        self.subject.set_time(call.at);
        let permit = self.subject.breaker.try_acquire().ok();
        self.scorer.call(call.outcome, permit.is_some());
        if let Some(timeline) = &mut self.timeline {
            timeline.call(call, permit.is_some());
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
            flight.permit.record(flight.outcome);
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

    /// Calls that are still in flight at `end` decide nothing.
    fn finish(mut self, end: u64) -> Finish {
        self.end_calls(end);
        self.note_transitions();
        Finish {
            score: self.scorer.finish(end),
            timeline: self.timeline.map(|timeline| timeline.finish(end)),
        }
    }
}
