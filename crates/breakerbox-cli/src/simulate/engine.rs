//! Plays the same calls through each breaker.

use breakerbox::adapter::Permits;
use breakerbox::{Outcome, Permit, Settings};

use super::contenders::Contender;
use super::gate::{Gate, Plain};
use super::load::LoadScore;
use super::replay::Replay;
use super::routes::Guarded;
use super::score::{Score, Scorer};
use super::status::UNKNOWN;
use super::subject::{Guidance, Subject};
use super::timeline::Timeline;
use super::traffic::{Call, Sink, Truth};
use super::unknown::Unknowns;
use crate::Failure;

const MAX_IN_FLIGHT: usize = 1_000_000;

/// What is the same for every run of one command.
pub(super) struct Bench<'a> {
    pub(super) contenders: &'a [Contender],
    pub(super) break_even: f64,
    pub(super) keep_timelines: bool,
    /// The config's settings for the breakers of instances.
    pub(super) instance_breaker: Option<&'a Settings>,
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Traffic {
    Scenario,
    /// A log that is played through a plain breaker.
    Calls,
    /// A log that is played through the gateway's judge.
    Requests,
}

/// How one breaker did in one run.
pub(super) struct Finish {
    pub(super) score: Score,
    pub(super) load: Option<LoadScore>,
    pub(super) endpoints_cut_off: Vec<String>,
    pub(super) timeline: Option<Timeline>,
}

pub(super) struct Engine<'a> {
    lanes: Vec<Box<dyn AnyLane + 'a>>,
}

trait AnyLane: Sink {
    fn finish(self: Box<Self>, end: u64) -> Finish;
}

struct Lane<'a, G> {
    subject: &'a Subject,
    gate: G,
    is_log: bool,
    guarded: Option<&'a Guarded>,
    scorer: Scorer,
    unknowns: Unknowns,
    timeline: Option<Timeline>,
}

impl Bench<'_> {
    /// Runs fresh breakers on the traffic of `play`, which returns the time at which it ends.
    pub(super) fn run(
        &self,
        seed: u64,
        traffic: Traffic,
        play: impl FnOnce(&mut Engine<'_>) -> Result<u64, Failure>,
    ) -> Result<Vec<Finish>, Failure> {
        let subjects = self
            .contenders
            .iter()
            .map(|contender| Subject::new(contender, seed, Guidance::default()));
        let subjects: Vec<_> = subjects.collect::<Result<_, _>>()?;
        let lanes = subjects.iter().zip(self.contenders);
        let lanes = lanes.map(|(subject, contender)| {
            let is_log = traffic != Traffic::Scenario;
            let guarded = contender.guarded.as_ref().filter(|_| is_log);
            if traffic == Traffic::Requests {
                let gate = Replay::new(subject, guarded, self.instance_breaker, seed);
                self.lane(subject, gate, guarded, is_log)
            } else if subject.has_bulkhead() {
                self.lane(subject, Plain::<Permits>::new(subject), guarded, is_log)
            } else {
                self.lane(subject, Plain::<Permit<'_>>::new(subject), guarded, is_log)
            }
        });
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
        gate: impl Gate + 'a,
        guarded: Option<&'a Guarded>,
        is_log: bool,
    ) -> Box<dyn AnyLane + 'a> {
        Box::new(Lane {
            subject,
            gate,
            is_log,
            guarded,
            scorer: Scorer::new(self.break_even),
            unknowns: Unknowns::default(),
            timeline: self.keep_timelines.then(Timeline::new),
        })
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

    fn calls(&mut self, calls: &[Call<'_>]) -> Result<(), Failure> {
        self.lanes.iter_mut().try_for_each(|lane| lane.calls(calls))
    }
}

impl<G: Gate> Sink for Lane<'_, G> {
    fn phase(&mut self, at: u64, truth: Truth) {
        self.gate.advance(at);
        self.note_transitions(at);
        self.scorer.phase(at, truth);
    }

    fn calls(&mut self, calls: &[Call<'_>]) -> Result<(), Failure> {
        for &call in calls {
            if let Some(call) = self.guarded.map_or(Some(call), |it| it.judge(call)) {
                self.offer(&call);
            }
        }
        self.note_transitions(u64::MAX);
        check_in_flight(self.gate.in_flight())
    }
}

impl<G: Gate> Lane<'_, G> {
    #[inline(always)]
    fn offer(&mut self, call: &Call<'_>) {
        self.gate.advance(call.at);
        self.subject.set_time(call.at);
        let (is_admitted, outcome) = match call.status {
            UNKNOWN => (self.offer_unknown(*call), Outcome::Ignore),
            _ => (self.gate.offer(call), call.outcome),
        };
        self.scorer.call(outcome, is_admitted);
        if let Some(timeline) = &mut self.timeline {
            timeline.call(call.at, outcome, is_admitted);
            timeline.sample(call.at, self.subject.limit(), None);
        }
    }

    #[cold]
    fn offer_unknown(&mut self, mut call: Call<'_>) -> bool {
        if !self.unknowns.arrive(call.at) {
            call.outcome = Outcome::Ignore;
        }
        let state = self.subject.breaker.state();
        let is_admitted = self.gate.offer(&call);
        (self.unknowns).count(is_admitted, call.outcome == Outcome::Failure, state);
        is_admitted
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

impl<G: Gate> AnyLane for Lane<'_, G> {
    fn finish(mut self: Box<Self>, end: u64) -> Finish {
        // A log's last calls did end, and may be its last because they opened a circuit.
        self.gate.advance(if self.is_log { u64::MAX } else { end });
        self.note_transitions(end);
        let mut score = self.scorer.finish(end);
        self.unknowns.finish(&mut score);
        Finish {
            endpoints_cut_off: self.gate.add_parts(&mut score),
            score,
            load: None,
            timeline: self.timeline.map(|timeline| timeline.finish(end)),
        }
    }
}
