//! With a limit in force: keeping the queue short, and testing what the usual latency really is.

use super::tally::Tally;
use super::usual::{SLACK, TARGET, Usual};

const MIN_LIMIT: f64 = 1.0;
const MAX_GROWTH: f64 = 2.0;
/// Rounds between tests, while they find nothing new.
const TEST_INTERVAL: (u32, u32) = (6, 96);
const QUIET_ROUNDS_TO_LET_GO: u32 = 4;

pub(super) struct Limited {
    pub(super) limit: f64,
    /// The most that the limit may grow by in a round, as a share. Failures make it small.
    growth: f64,
    /// A throughput well below this is a loss that needs explaining.
    expected: f64,
    test: Option<Test>,
    test_interval: u32,
    rounds_to_test: u32,
    quiet_rounds: u32,
}

/// A cut to below what the throughput needs. While throughput holds, the delay was a queue. Once it
/// falls there is none left, and what calls then take is the usual latency.
#[derive(Clone, Copy)]
struct Test {
    throughput: f64,
    concurrency: f64,
    /// Other clients' queues look like a slower dependency, so it takes a loss to believe in one.
    may_raise: bool,
}

impl Limited {
    pub(super) fn new(limit: f64, usual: &Usual) -> Self {
        let test_interval = if usual.is_settled { TEST_INTERVAL.1 } else { 0 };
        Self {
            limit: limit.max(MIN_LIMIT),
            growth: MAX_GROWTH - 1.0,
            expected: usual.throughput,
            test: None,
            test_interval,
            rounds_to_test: test_interval,
            quiet_rounds: 0,
        }
    }

    pub(super) fn is_round_over(&self, round: &Tally, usual: &Usual) -> bool {
        let latency = round.latency().max(0.005);
        if round.fails_more_than(usual.failure_share)
            && round.failures >= 6.0
            && self.test.is_none()
        {
            return round.elapsed >= latency.max(usual.latency);
        }
        round.samples >= usual.sample_size().min(8.0 * self.limit) && round.elapsed >= 1.5 * latency
    }

    pub(super) fn has_ended(&self) -> bool {
        self.quiet_rounds >= QUIET_ROUNDS_TO_LET_GO
    }

    /// `floor` is the fewest calls that were in flight in the round, which includes any that hang.
    pub(super) fn adjust(&mut self, round: &Tally, floor: f64, usual: &mut Usual) {
        let concurrency = round.concurrency().max(floor);
        if round.samples == 0.0 {
            // Errors that come at once, and no success, are an outage and no queue.
            if concurrency > self.limit / 2.0 {
                self.limit = (self.limit / 2.0).max(MIN_LIMIT);
            }
            return;
        }
        if let Some(test) = self.test.take() {
            return self.conclude(test, round, concurrency, usual);
        }
        let is_failing = round.fails_more_than(usual.failure_share);
        let room = usual.times(TARGET) / round.latency();
        let is_quiet = !round.has_refused && !is_failing && room > 1.0;
        self.quiet_rounds = if is_quiet { self.quiet_rounds + 1 } else { 0 };

        let has_lost = (is_failing || room < 1.0) && round.throughput() < 0.7 * self.expected;
        self.rounds_to_test = self.rounds_to_test.saturating_sub(round.has_refused.into());
        if (has_lost || self.rounds_to_test == 0) && round.has_refused {
            return self.start_test(round, concurrency, has_lost, usual);
        }
        usual.learn(round);
        // Shares shift between clients, so a peak is not expected back.
        self.expected = self.expected.max(usual.throughput / 2.0);
        let wanted = concurrency * room + SLACK;
        if is_failing {
            self.growth = 0.05;
            self.limit = self.limit.min(wanted).min(round.good_concurrency().ceil());
        } else if room < 1.0 || round.has_refused {
            self.limit = wanted.min(self.limit + (self.limit * self.growth).max(1.0));
            self.growth = (2.0 * self.growth).min(MAX_GROWTH - 1.0);
        }
        if !is_failing {
            usual.learn_failures(round);
        }
        self.limit = self.limit.max(MIN_LIMIT);
    }

    fn start_test(&mut self, round: &Tally, concurrency: f64, may_raise: bool, usual: &Usual) {
        let throughput = round.throughput();
        self.test = Some(Test {
            throughput,
            concurrency,
            may_raise,
        });
        let share = (0.7 * usual.latency / round.latency()).clamp(0.4, 0.6);
        self.limit = (concurrency * share).round().max(MIN_LIMIT);
    }

    fn conclude(&mut self, test: Test, round: &Tally, concurrency: f64, usual: &mut Usual) {
        let holds = round.throughput() > 0.82 * test.throughput;
        let latency = usual.latency;
        if round.latency() < latency || (test.may_raise && !holds) {
            usual.restart(round);
        }
        if holds && self.limit > MIN_LIMIT && round.has_refused {
            return self.start_test(round, concurrency, test.may_raise, usual);
        }
        if test.may_raise {
            usual.failure_share = round.failure_share();
        }
        let has_changed = !(0.75..1.33).contains(&(usual.latency / latency));
        let (shortest, longest) = TEST_INTERVAL;
        self.test_interval = if has_changed {
            shortest
        } else {
            (4 * self.test_interval).clamp(4 * shortest, longest)
        };
        self.rounds_to_test = self.test_interval;
        (self.expected, usual.throughput) = (self.expected.min(test.throughput), test.throughput);
        self.limit = usual
            .limit_for(test.throughput)
            .min(MAX_GROWTH * test.concurrency + SLACK);
    }
}
