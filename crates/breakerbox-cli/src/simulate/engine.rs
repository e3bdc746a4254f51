//! Offers the same calls to each contender.

use breakerbox::adapter::Permits;
use breakerbox::{Outcome, Permit, Settings, State};

use super::contenders::Contender;
use super::in_flight::{InFlight, check_in_flight};
use super::policies::{BulkheadHints, ClientPolicies};
use super::progress::CALLS_A_STEP;
use super::replay::GatewayReplay;
use super::routes::RulesByRoute;
use super::score::{RunScore, Scorer};
use super::status::{CLIENT_LEFT, UNKNOWN};
use super::traffic::{OfferedCall, TrueRates};
use super::unknown::Unknowns;
use crate::output::CommandError;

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

/// Takes traffic in the order of time.
pub(super) struct Engine<'a> {
    runs: Vec<ContenderRun<'a>>,
    calls: usize,
}

struct ContenderRun<'a> {
    policies: &'a ClientPolicies,
    guarded: Option<&'a RulesByRoute>,
    /// If there is a replay, the calls go to the replay and `in_flight` stays empty.
    replay: Option<GatewayReplay<'a>>,
    /// A call without an outcome is dropped, for the breaker to judge.
    in_flight: InFlight<(HeldPermit<'a>, Option<Outcome>)>,
    scorer: Scorer,
    unknowns: Unknowns,
}

/// What an admitted call holds. A breaker alone is much faster through a borrowed permit.
enum HeldPermit<'a> {
    Breaker(Permit<'a>),
    WithBulkhead(Box<Permits>),
}

impl Comparison<'_> {
    /// Runs fresh policies on the traffic of `play`, which returns the time at which the traffic ends.
    pub(super) fn run(
        &self,
        seed: u64,
        playback: Playback,
        play: impl FnOnce(&mut Engine<'_>) -> Result<u64, CommandError>,
    ) -> Result<Vec<RunScore>, CommandError> {
        let build = |contender| ClientPolicies::new(contender, seed, BulkheadHints::default());
        let all: Vec<_> = Result::from_iter(self.contenders.iter().map(build))?;
        let is_log = playback != Playback::Scenario;
        let runs = all
            .iter()
            .zip(self.contenders)
            .map(|(policies, contender)| {
                let guarded = contender.guarded.as_ref().filter(|_| is_log);
                let replay = || GatewayReplay::new(policies, guarded, self.instance_breaker, seed);
                ContenderRun {
                    policies,
                    guarded,
                    replay: (playback == Playback::Requests).then(replay),
                    in_flight: InFlight::new(),
                    scorer: Scorer::new(self.break_even, self.keep_timelines),
                    unknowns: Unknowns::default(),
                }
            });
        let runs = runs.collect();
        let mut engine = Engine { runs, calls: 0 };
        let end = play(&mut engine)?;
        for run in &mut engine.runs {
            // Finish all of a log's calls: the log may end precisely because they opened a circuit.
            run.advance(if is_log { u64::MAX } else { end });
        }
        Ok(engine.runs.into_iter().map(|run| run.finish(end)).collect())
    }
}

impl Engine<'_> {
    /// Announces the true rates from `at` on.
    pub(super) fn phase(&mut self, at: u64, truth: TrueRates) {
        for run in &mut self.runs {
            run.advance(at);
            run.scorer.note_transitions(run.policies, at);
            run.scorer.phase(at, truth);
        }
    }

    #[inline]
    pub(super) fn offer(&mut self, call: OfferedCall<'_>) -> Result<(), CommandError> {
        self.calls += 1;
        for run in &mut self.runs {
            if let Some(call) = run.guarded.map_or(Some(call), |it| it.judge(call)) {
                run.offer(call);
            }
            if self.calls.is_multiple_of(CALLS_A_STEP) {
                run.scorer.note_transitions(run.policies, call.at);
                check_in_flight(
                    (run.replay.as_ref()).map_or(run.in_flight.len(), GatewayReplay::len),
                )?;
            }
        }
        Ok(())
    }
}

impl ContenderRun<'_> {
    #[inline(always)]
    fn offer(&mut self, call: OfferedCall<'_>) {
        self.advance(call.at);
        self.policies.clock.set(call.at);
        let (is_admitted, outcome) = match call.status {
            UNKNOWN => (self.admit_unknown(call), Outcome::Ignore),
            _ => (self.admit(&call), call.outcome),
        };
        self.scorer.call(call.at, outcome, is_admitted);
        if let Some(timeline) = &mut self.scorer.timeline {
            timeline.sample(call.at, self.policies.limit(), None);
        }
    }

    /// Returns whether the call is admitted. A call whose outcome is unknown is no use as a probe,
    /// so a half-open circuit refuses that call and waits for a call with a known outcome.
    #[inline(always)]
    fn admit(&mut self, call: &OfferedCall<'_>) -> bool {
        if let Some(replay) = &mut self.replay {
            return replay.admit(call);
        }
        let policies = self.policies;
        if call.status == UNKNOWN && policies.breaker.state() != State::Closed {
            return false;
        }
        let admission = match policies.bulkhead {
            Some(_) => policies.admit().map(Box::new).map(HeldPermit::WithBulkhead),
            None => policies.breaker.try_acquire().map(HeldPermit::Breaker),
        };
        let (end, has_left) = (call.at + call.latency, call.status == CLIENT_LEFT);
        let outcome = (!has_left).then_some(call.outcome);
        let begin = |admission| self.in_flight.push(end, (admission, outcome));
        admission.map(begin).is_ok()
    }

    #[cold]
    fn admit_unknown(&mut self, mut call: OfferedCall<'_>) -> bool {
        if !self.unknowns.arrive(call.at, &mut self.scorer.score) {
            call.outcome = Outcome::Ignore;
        }
        let is_half_open = self.policies.breaker.state() == State::HalfOpen;
        let is_admitted = self.admit(&call);
        let score = &mut self.scorer.score;
        score.unknown_probes += u64::from(is_half_open);
        score.unknown_admitted += u64::from(is_admitted);
        score.unknown_refused += u64::from(!is_admitted);
        (self.unknowns).count(is_admitted, call.outcome == Outcome::Failure);
        is_admitted
    }

    /// Ends the calls that are over by `now`.
    #[inline(always)]
    fn advance(&mut self, now: u64) {
        if let Some(replay) = &mut self.replay {
            return replay.advance(now);
        }
        while let Some((end, call)) = self.in_flight.pop_ended(now) {
            self.policies.clock.set(end);
            match call {
                (HeldPermit::Breaker(permit), Some(outcome)) => permit.record(outcome),
                (HeldPermit::WithBulkhead(mut permits), Some(outcome)) => permits.record(outcome),
                (_, None) => {}
            }
        }
    }

    fn finish(mut self, end: u64) -> RunScore {
        self.scorer.note_transitions(self.policies, end);
        self.unknowns.end_episode(&mut self.scorer.score);
        let mut result = self.scorer.finish(end);
        if let Some(replay) = &self.replay {
            replay.add_parts(&mut result);
        }
        result
    }
}
