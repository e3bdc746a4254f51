//! A pipeline with a breaker, on a manual clock.

use breakerbox::{
    Breaker, Error, ManualClock, Pipeline, PipelineBuilder, Rate, RateLimiter, RejectedKind, Retry,
    TimedOutKind,
};

use crate::support::{Script, drive, ms};

pub(crate) struct Rig {
    pub(crate) clock: ManualClock,
    pub(crate) breaker: Breaker,
}

/// A result with its error cut down to what a test can write.
#[derive(Debug, PartialEq)]
pub(crate) enum Got {
    Value(usize),
    Failed(usize),
    Rejected(RejectedKind),
    TimedOut(TimedOutKind),
}

impl Rig {
    pub(crate) fn new() -> Self {
        let clock = ManualClock::new();
        Self {
            breaker: Breaker::builder().clock(clock.clone()).build().unwrap(),
            clock,
        }
    }

    pub(crate) fn pipeline(&self) -> PipelineBuilder {
        Pipeline::builder()
            .breaker(self.breaker.clone())
            .timer(self.clock.clone())
    }

    pub(crate) fn retry(&self) -> Retry {
        Retry::builder()
            .backoff(ms(100))
            .clock(self.clock.clone())
            .build()
            .unwrap()
    }

    pub(crate) fn limiter(&self, per_second: u32, burst: u32, max_wait: u64) -> RateLimiter {
        let builder = RateLimiter::builder(Rate::per_second(per_second).with_burst(burst));
        builder
            .max_wait(ms(max_wait))
            .clock(self.clock.clone())
            .build()
            .unwrap()
    }

    /// The result, its time and the start of each attempt.
    pub(crate) fn run(
        &self,
        pipeline: PipelineBuilder,
        attempts: &[(u64, bool)],
    ) -> (Got, u64, Vec<u64>) {
        let script = Script::new(&self.clock, attempts);
        let (result, time) = drive(&self.clock, pipeline.build().unwrap().run(|| script.call()));
        let got = match result {
            Ok(attempt) => Got::Value(attempt),
            Err(Error::Inner(attempt)) => Got::Failed(attempt),
            Err(Error::Rejected(rejected)) => Got::Rejected(rejected.kind()),
            Err(Error::TimedOut(timed_out)) => Got::TimedOut(timed_out.kind()),
        };
        (got, time, script.starts())
    }

    /// Successes, failures, ignored and refused.
    pub(crate) fn totals(&self) -> [u64; 4] {
        let s = self.breaker.snapshot();
        [
            s.total_successes,
            s.total_failures,
            s.total_ignored,
            s.total_rejected,
        ]
    }
}
