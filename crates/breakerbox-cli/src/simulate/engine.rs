//! Plays the same calls through each breaker.

use std::collections::BTreeSet;

use breakerbox::adapter::Permits;
use breakerbox::{Outcome, Permit, Settings, State};

use super::contenders::Contender;
use super::gate::{Gate, Plain};
use super::goodput::LoadScore;
use super::policies::{BulkheadHints, Policies};
use super::replay::Replay;
use super::routes::Guarded;
use super::score::{Score, Scorer};
use super::status::UNKNOWN;
use super::timeline::Timeline;
use super::traffic::{Call, Sink, Truth};
use super::unknown::Unknowns;
use crate::Failure;

const MAX_IN_FLIGHT: usize = 1_000_000;

/// The contenders and options that all runs of one command share.
pub(super) struct Comparison<'a> {
    pub(super) contenders: &'a [Contender],
    pub(super) break_even: f64,
    pub(super) keep_timelines: bool,
    /// The config's settings for the breakers of instances.
    pub(super) instance_breaker: Option<&'a Settings>,
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Playback {
    Scenario,
    /// A log that is played through a plain breaker.
    Calls,
    /// A log that is played through the gateway's judge.
    Requests,
}

/// How one breaker did in one run.
#[derive(Default)]
pub(super) struct RunScore {
    pub(super) score: Score,
    pub(super) load: Option<LoadScore>,
    pub(super) endpoints_cut_off: BTreeSet<String>,
    pub(super) timeline: Option<Timeline>,
}

pub(super) struct Engine<'a>(Vec<Box<dyn AnyLane + 'a>>);

trait AnyLane: Sink {
    fn finish(self: Box<Self>, end: u64) -> RunScore;
}

struct Lane<'a, G> {
    policies: &'a Policies,
    gate: G,
    is_log: bool,
    guarded: Option<&'a Guarded>,
    scorer: Scorer,
    unknowns: Unknowns,
    timeline: Option<Timeline>,
}

impl Comparison<'_> {
    /// Runs fresh breakers on the traffic of `play`, which returns the time at which it ends.
    pub(super) fn run(
        &self,
        seed: u64,
        traffic: Playback,
        play: impl FnOnce(&mut Engine<'_>) -> Result<u64, Failure>,
    ) -> Result<Vec<RunScore>, Failure> {
        let subjects = self
            .contenders
            .iter()
            .map(|contender| Policies::new(contender, seed, BulkheadHints::default()));
        let subjects: Vec<_> = subjects.collect::<Result<_, _>>()?;
        let lanes = subjects.iter().zip(self.contenders);
        let lanes = lanes.map(|(policies, contender)| {
            let is_log = traffic != Playback::Scenario;
            let guarded = contender.guarded.as_ref().filter(|_| is_log);
            if traffic == Playback::Requests {
                let gate = Replay::new(policies, guarded, self.instance_breaker, seed);
                self.lane(policies, gate, guarded, is_log)
            } else if policies.has_bulkhead() {
                self.lane(policies, Plain::<Permits>::new(policies), guarded, is_log)
            } else {
                self.lane(
                    policies,
                    Plain::<Permit<'_>>::new(policies),
                    guarded,
                    is_log,
                )
            }
        });
        let mut engine = Engine(lanes.collect());
        let end = play(&mut engine)?;
        Ok(engine.0.into_iter().map(|lane| lane.finish(end)).collect())
    }

    fn lane<'a>(
        &self,
        policies: &'a Policies,
        gate: impl Gate + 'a,
        guarded: Option<&'a Guarded>,
        is_log: bool,
    ) -> Box<dyn AnyLane + 'a> {
        Box::new(Lane {
            policies,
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
        self.0.iter_mut().for_each(|lane| lane.phase(at, truth));
    }

    fn calls(&mut self, calls: &[Call<'_>]) -> Result<(), Failure> {
        self.0.iter_mut().try_for_each(|lane| lane.calls(calls))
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
        self.policies.set_time(call.at);
        let (is_admitted, outcome) = match call.status {
            UNKNOWN => (self.offer_unknown(*call), Outcome::Ignore),
            _ => (self.gate.offer(call), call.outcome),
        };
        self.scorer.call(outcome, is_admitted);
        if let Some(timeline) = &mut self.timeline {
            timeline.call(call.at, outcome, is_admitted);
            timeline.sample(call.at, self.policies.limit(), None);
        }
    }

    #[cold]
    fn offer_unknown(&mut self, mut call: Call<'_>) -> bool {
        let score = &mut self.scorer.score;
        if !self.unknowns.arrive(call.at, score) {
            call.outcome = Outcome::Ignore;
        }
        score.unknown_probes += u64::from(self.policies.breaker.state() == State::HalfOpen);
        let is_admitted = self.gate.offer(&call);
        score.unknown_admitted += u64::from(is_admitted);
        score.unknown_refused += u64::from(!is_admitted);
        (self.unknowns).count(is_admitted, call.outcome == Outcome::Failure);
        is_admitted
    }

    /// Scores the breaker's new transitions. A transition after `end` counts as made at `end`.
    fn note_transitions(&mut self, end: u64) {
        for (at, state) in self.policies.transitions() {
            let at = at.min(end);
            self.scorer.enter(at, state);
            if let Some(timeline) = &mut self.timeline {
                timeline.enter(at, state);
            }
        }
    }
}

impl<G: Gate> AnyLane for Lane<'_, G> {
    fn finish(mut self: Box<Self>, end: u64) -> RunScore {
        // Finish all of a log's calls: the log may end precisely because they opened a circuit.
        self.gate.advance(if self.is_log { u64::MAX } else { end });
        self.note_transitions(end);
        let mut score = self.scorer.finish(end);
        self.unknowns.end_episode(&mut score);
        RunScore {
            endpoints_cut_off: self.gate.add_parts(&mut score),
            score,
            load: None,
            timeline: self.timeline.map(|timeline| timeline.finish(end)),
        }
    }
}
