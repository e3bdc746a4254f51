//! What a result does to a half-open circuit.

use std::time::Duration;

use super::counts::Sample;
use super::round::{RoundEnd, WatchedStream};
use super::{CallPart, CallReport, Machine, Phase};
use crate::{Outcome, Reason};

impl Machine {
    pub(super) fn record_probe(&mut self, report: &CallReport, mut sample: Option<Sample>) {
        let wait = self.stream_wait();
        let Phase::HalfOpen(round) = &mut self.phase else {
            return;
        };
        let mut holds_slot = report.epoch == self.epoch;
        let id = (report.epoch, report.stream_id);
        match (report.part, sample.zip(wait)) {
            (CallPart::StreamStart, Some((sample, first_wait))) => {
                return round.watch(WatchedStream {
                    id,
                    sample,
                    started: self.now,
                    first_wait,
                });
            }
            (CallPart::StreamEnd, _) => {
                if let Some(stream) = round.unwatch(|stream| stream.id == id) {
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

    /// Counts the probes that have lasted longer than the broken streams did, and so are good. Streams
    /// that break while a probe runs lengthen that probe's wait, and nothing shortens the wait.
    pub(super) fn count_lasting_probes(&mut self) {
        while let wait = self.stream_wait().unwrap_or_default()
            && let Phase::HalfOpen(round) = &mut self.phase
            && let Some(stream) =
                round.unwatch(|it| self.now - it.started >= wait.max(it.first_wait))
        {
            let holds_slot = stream.id.0 == self.epoch;
            let decision = round.finish(Some(stream.sample), holds_slot);
            self.apply(decision);
        }
    }

    fn apply(&mut self, decision: Option<RoundEnd>) {
        match decision {
            Some(RoundEnd::Close) => self.start_afresh(self.mode, Reason::ProbesSucceeded),
            Some(RoundEnd::CloseOnProbation) => self.close_on_probation(),
            Some(RoundEnd::Reopen(reason)) => self.open(self.now, reason),
            None => {}
        }
    }
}
