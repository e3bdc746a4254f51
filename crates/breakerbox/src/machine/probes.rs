//! What a result does to a half-open circuit.

use std::time::Duration;

use super::counts::Sample;
use super::round::{Decision, Stream};
use super::{CallPart, CallReport, Machine, Phase};
use crate::{Outcome, Reason};

impl Machine {
    pub(super) fn record_probe(&mut self, report: &CallReport, mut sample: Option<Sample>) {
        let wait = self.stream_wait();
        let Phase::HalfOpen(round) = &mut self.phase else {
            return;
        };
        let mut holds_slot = report.epoch == self.epoch;
        match (report.part, sample.zip(wait)) {
            (CallPart::StreamStart(id), Some((sample, wait))) => {
                return round.watch(Stream {
                    id: (report.epoch, id),
                    sample,
                    good_from: self.now.saturating_add(wait),
                });
            }
            (CallPart::StreamEnd(id), _) => {
                if let Some(stream) = round.unwatch(|stream| stream.id == (report.epoch, id)) {
                    let with_end = |end: Sample| Sample {
                        failed: end.failed,
                        ..stream.sample
                    };
                    sample = sample.map(with_end);
                } else if report.outcome == Outcome::Failure {
                    holds_slot = false;
                } else {
                    return;
                }
            }
            _ => {}
        }
        let decision = round.finish(sample, holds_slot);
        self.apply(decision);
    }

    /// How long a probe that has started well must last, unless it ends sooner.
    fn stream_wait(&self) -> Option<Duration> {
        let wait = self.rare.broken_streams.wait()?;
        // Probes may go one after another, and all must fit in the round.
        let timeout = self.settings_in_force().half_open_timeout();
        Some(timeout.map_or(wait, |timeout| wait.min(timeout / 4)))
    }

    /// Counts the probes that have lasted longer than the broken streams did, and so are good.
    pub(super) fn count_lasting_probes(&mut self) {
        while let Phase::HalfOpen(round) = &mut self.phase
            && let Some(stream) = round.unwatch(|stream| stream.good_from <= self.now)
        {
            let holds_slot = stream.id.0 == self.epoch;
            let decision = round.finish(Some(stream.sample), holds_slot);
            self.apply(decision);
        }
    }

    fn apply(&mut self, decision: Option<Decision>) {
        match decision {
            Some(Decision::Close) => self.start_afresh(self.mode, Reason::ProbesSucceeded),
            Some(Decision::CloseOnProbation) => self.close_on_probation(),
            Some(Decision::Reopen(reason)) => self.open(self.now, reason),
            None => {}
        }
    }
}
